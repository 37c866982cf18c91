"""The demo's sweep: real runs, told to the user as they happen."""

import logging
import os
import time
import warnings
from itertools import product
from pathlib import Path
from typing import Never

import torch
import wandb
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger
from tqdm import tqdm

from ..callbacks import ScalingAdvisor  # type: ignore[import-not-found]
from ..data.quantities import format_quantity
from .model import CharModel
from .text import CLASSES, loaders

WIDTHS = (16, 48, 160, 480)
UNIQUES = (4_096, 12_288, 36_864)
EPOCHS = 16


class Progress(Callback):
    """One bar for a whole run. Lightning's own would take longer to draw than these batches take to train."""

    def __init__(self, bar: "tqdm[Never]") -> None:
        self._bar = bar
        self.losses: list[float] = []

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.losses.append(float(trainer.callback_metrics["val_loss"]))
        self._bar.set_postfix_str(f"val_loss {self.losses[-1]:.3f}", refresh=False)
        self._bar.update()


def train_sweep(store: Path, study: str, logs: Path) -> None:
    """Small runs first, so that costlier ones start with what those have taught. The last is cooled."""
    _quieten()
    runs, losses = list(product(UNIQUES, WIDTHS)), []
    for number, (unique, width) in enumerate(runs, start=1):
        tqdm.write(f"\nRun {number} of {len(runs)}")
        losses.append(_train(ScalingAdvisor(store, study, classes=CLASSES), unique, width, number, logs))

    twin, (unique, width), number = losses[-1], runs[-1], len(runs)
    tqdm.write(f'\nRun {number} again, from the same seed, with stop="cooldown"')
    advisor = ScalingAdvisor(store, study, classes=CLASSES, stop="cooldown")
    cooled = _train(advisor, unique, width, number, logs, suffix="-cooled")
    tqdm.write(
        f"The cooled run's best was {min(cooled):.3f}, in {len(cooled)} epochs. Its twin's best checkpoint "
        f"was {min(twin):.3f}, and it ended at {twin[-1]:.3f} after {len(twin)}."
    )


def _train(
    advisor: Callback, unique: int, width: int, seed: int, logs: Path, suffix: str = ""
) -> list[float]:
    """The validation loss after each epoch."""
    name, began = f"width{width}-data{format_quantity(unique)}{suffix}", time.monotonic()
    logged = wandb.init(project="advisor-demo", name=name, dir=logs, mode="offline")
    torch.manual_seed(seed)
    with logged, tqdm(total=EPOCHS, unit="epoch", leave=False, disable=None) as bar:
        progress = Progress(bar)
        trainer = Trainer(
            accelerator="cpu",
            max_epochs=EPOCHS,
            callbacks=[advisor, progress],
            logger=WandbLogger(experiment=logged),
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        trainer.fit(CharModel(width), *loaders(unique))
    tqdm.write(f"Ended at val_loss {progress.losses[-1]:.3f} after {time.monotonic() - began:.0f} s.")
    return progress.losses


def _quieten() -> None:
    os.environ.update(
        WANDB_MODE="offline", WANDB_SILENT="true", WANDB_ERROR_REPORTING="false", WANDB_CONSOLE="off"
    )
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="lightning")
    # These models gain nothing from a second thread, and the refits get its core.
    torch.set_num_threads(1)
