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

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar.set_postfix_str(f"val_loss {trainer.callback_metrics['val_loss']:.3f}", refresh=False)
        self._bar.update()


def train_sweep(store: Path, study: str, logs: Path) -> None:
    """Small runs first, so that the dearer ones start with what those have taught."""
    _quieten()
    runs = list(product(UNIQUES, WIDTHS))
    for number, (unique, width) in enumerate(runs, start=1):
        torch.manual_seed(number)
        name, began = f"width{width}-data{format_quantity(unique)}", time.monotonic()
        tqdm.write(f"\nRun {number} of {len(runs)}")
        advisor = ScalingAdvisor(store, study, classes=CLASSES)
        logged = wandb.init(project="advisor-demo", name=name, dir=logs, mode="offline")
        with logged, tqdm(total=EPOCHS, unit="epoch", leave=False, disable=None) as bar:
            trainer = Trainer(
                accelerator="cpu",
                max_epochs=EPOCHS,
                callbacks=[advisor, Progress(bar)],
                logger=WandbLogger(experiment=logged),
                enable_checkpointing=False,
                enable_model_summary=False,
                enable_progress_bar=False,
            )
            trainer.fit(CharModel(width), *loaders(unique))
        loss, seconds = trainer.callback_metrics["val_loss"], time.monotonic() - began
        tqdm.write(f"Ended at val_loss {loss:.3f} after {seconds:.0f} s.")


def _quieten() -> None:
    os.environ.update(
        WANDB_MODE="offline", WANDB_SILENT="true", WANDB_ERROR_REPORTING="false", WANDB_CONSOLE="off"
    )
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="lightning")
    # These models gain nothing from a second thread, and the refits get its core.
    torch.set_num_threads(1)
