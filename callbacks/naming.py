"""Default names. Runs that can be compared must get the same ones, whatever their size."""

import re
from contextlib import suppress
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from torch import nn
from torch.nn.modules.dropout import _DropoutNd
from torch.utils.data import Subset

from advisor.data.records import digest
from advisor.store import hide_password

from .counting.datasets import first_example
from .trainers.lightning import WANDB_LOGGERS

# Hyperparameters are stored to explain residuals, which long texts cannot, and secrets must not be.
LONGEST_TEXT = 80
_SECRET = re.compile("key|token|secret|pass|credential|auth", re.IGNORECASE)


def validation_mark(trainer: Trainer) -> str:
    """A few characters that tell one validation set from another. Every rank must call this."""
    if trainer.val_dataloaders is None and trainer.enable_validation:
        # Without a sanity check, Lightning would load them only for the first epoch that validates.
        trainer.validating = True
        trainer.fit_loop.epoch_loop.val_loop.setup_data()
        trainer.training = True
    combined = trainer.fit_loop.epoch_loop.val_loop._combined_loader
    marks = [_describe(loader) for loader in ([] if combined is None else combined.flattened)]
    return digest(repr((marks, trainer.limit_val_batches)).encode()).hex()[:6]


def study_name(module: LightningModule, monitor: str, unit: str, validation: str) -> str:
    return f"{type(module).__name__}-{monitor}-{unit}-{validation}"


def recipe_name(trainer: Trainer, shape: str) -> str:
    """The rate and the batch size are left out: a sweep sets them by model size."""
    optimizers = "+".join(sorted({type(each).__name__.lower() for each in trainer.optimizers})) or "none"
    decay = max(
        (g.get("weight_decay") or 0 for each in trainer.optimizers for g in each.param_groups), default=0
    )
    dropout = max(map(_dropout, trainer.lightning_module.modules()))
    regularisation = [f"{name}{value:.3g}" for name, value in (("wd", decay), ("dropout", dropout)) if value]
    return "-".join([optimizers, shape, *regularisation])


def run_name(trainer: Trainer) -> str | None:
    """The name in W&B, so that a run can be found in both places."""
    named = (logger.experiment.name for logger in trainer.loggers if isinstance(logger, WANDB_LOGGERS))
    with suppress(Exception):  # W&B's failures are reported where advice is logged
        return next((name for name in named if isinstance(name, str)), None)
    return None


def hyperparameters(trainer: Trainer) -> dict[str, Any]:
    data = getattr(trainer, "datamodule", None)
    logged = {**getattr(data, "hparams", {}), **trainer.lightning_module.hparams}
    return {str(name): value for name, value in logged.items() if _worth_keeping(str(name), value)}


def _worth_keeping(name: str, value: Any) -> bool:
    if type(value) is str:
        return (
            len(value) <= LONGEST_TEXT
            and "://" not in value
            and hide_password(value) == value
            and not (name.startswith("_") or _SECRET.search(name))
        )
    return type(value) in (bool, int, float) and abs(value) < 2**63


def _describe(loader: Any) -> tuple[object, ...]:
    dataset = getattr(loader, "dataset", loader)
    length, content = None, b""
    with suppress(Exception):  # a stream has neither, and a dataset may refuse to be read here in any way
        length = len(dataset)
        # Seeds that split one pool differently are replicates of one study.
        while type(dataset) is Subset:
            dataset = dataset.dataset
        content = first_example(dataset, loader.collate_fn)
    return type(dataset).__name__, length, content


def _dropout(layer: nn.Module) -> float:
    if isinstance(layer, _DropoutNd):
        return layer.p
    return float(layer.dropout) if isinstance(layer, nn.MultiheadAttention | nn.RNNBase) else 0.0
