"""`lightning.pytorch` and `pytorch_lightning` are two copies of every class, and users have either."""

from typing import TYPE_CHECKING, Any

import lightning.pytorch as unified
import pytorch_lightning as standalone

WANDB_LOGGERS = (unified.loggers.WandbLogger, standalone.loggers.WandbLogger)
TIMERS = (unified.callbacks.Timer, standalone.callbacks.Timer)
MODULES = (unified.LightningModule, standalone.LightningModule)
_PER_BATCH_HOOKS = (
    "on_before_zero_grad",
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
    "on_validation_batch_start",
    "on_validation_batch_end",
)


if TYPE_CHECKING:
    from lightning.pytorch import Callback as Callback
else:

    class Callback(unified.Callback, standalone.Callback):
        pass


def drop_idle_hooks(callback: Callback) -> None:
    """Lightning pays for its profiler around even an empty hook, but skips a hook that is None."""
    for hook in _PER_BATCH_HOOKS:
        if getattr(type(callback), hook) is getattr(unified.Callback, hook):
            vars(callback).setdefault(hook, None)


def overrides(module: Any, hook: str) -> bool:
    return all(getattr(type(module), hook) is not getattr(base, hook) for base in MODULES)
