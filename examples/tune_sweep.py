"""Find the size, epochs, learning rate and weight decay of a big run from small ones, then train it.

python examples/tune_sweep.py [STORE] [BUDGET] [RUNS]

Start it several times to train the sweep in parallel.
"""

import logging
import sys

import torch
from advisor.callbacks import ScalingAdvisor
from lightning.pytorch import Trainer

import advisor
from advisor.demo.model import CharModel
from advisor.demo.text import CLASSES, count_tokens, loaders

STUDY, BATCH = "tuning", 128
TUNE = {"lr": [1e-3, 5e-2], "weight_decay": [0.01, 3.0]}


class DecayedModel(CharModel):
    def __init__(self, width: int, lr: float, weight_decay: float) -> None:
        super().__init__(width, lr)
        self.weight_decay = weight_decay

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), self.lr, weight_decay=self.weight_decay, fused=True)
        cosine = torch.optim.lr_scheduler.CosineAnnealingLR(
            optimizer, self.trainer.estimated_stepping_batches
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cosine, "interval": "step"}}


def train(store: str, run: advisor.PlannedRun | advisor.Recommendation) -> float:
    trainer = Trainer(
        max_epochs=round(run.epochs),
        callbacks=[ScalingAdvisor(store, STUDY, count=count_tokens, unit="tokens")],
        accelerator="cpu",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(DecayedModel(**run.config), *loaders(int(run.unique), BATCH))
    return trainer.callback_metrics["val_loss"].item()


def main(store: str = "advisor_runs", budget: str = "1e11", runs: str = "24") -> None:
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    study = advisor.Study(store, STUDY)
    study.configure(
        unit="tokens",
        classes=CLASSES,
        target_unique=16384,
        target_compute=float(budget),
        sizes={f"w{w}": {"params": CharModel.params_at(w), "width": w} for w in (16, 32, 64, 128, 256, 512)},
    )
    options = {"tune": TUNE, "batch_size": BATCH, "subsets": [1024, 2048, 4096, 8192, 16384]}
    # The whole sweep costs no more than the big run.
    while run := study.ask(budget, max_runs=int(runs), **options):
        with run:
            loss = train(store, run)
        print(f"{run.config} on {run.unique:,.0f} tokens for {run.epochs:g} epoch(s): {loss:.3f}", flush=True)
    best = study.recommend()
    print(best)
    print(f"Trained, it ends at {train(store, best):.3f}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
