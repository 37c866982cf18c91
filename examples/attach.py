"""Attach the advisor to a Trainer. This model is too large for its data, and is told so within seconds."""

from advisor.callbacks import ScalingAdvisor
from lightning.pytorch import Trainer

from advisor.demo.model import CharModel
from advisor.demo.text import loaders

advisor = ScalingAdvisor(stop=True)
Trainer(max_epochs=40, callbacks=[advisor]).fit(CharModel(width=256), *loaders(unique=16_384))
print(advisor.advice.verdict, "with its best checkpoint at epoch", advisor.advice.best_checkpoint_epoch)
