"""Names for schedules: one for what the rates do in this run, and one that holds for a whole sweep."""

from typing import Any

import numpy as np
from torch.optim import lr_scheduler

from advisor.data.arrays import Floats
from advisor.forecast.schedule import SHAPES

# How far rates may lie from a shape, as a share of their fall, and still be given its name.
SHAPE_TOLERANCE = 0.06
# A rate that ends within this share of its peak has not decayed.
LEAST_DECAY = 0.1
# A decay that waits for this share of the run follows a stable phase.
STABLE_SHARE = 0.3
# A fall of more than this share at once is a cut.
CUT_SHARE = 0.4
# Their class says nothing of their shape.
_FREE_FORM = (
    lr_scheduler.LambdaLR,
    lr_scheduler.LinearLR,
    lr_scheduler.ConstantLR,
    lr_scheduler.PolynomialLR,
)
# A DeepSpeed configuration puts these in the place of the usual schedules.
_DEEPSPEED = {"WarmupLR": "constant", "WarmupDecayLR": "linear", "WarmupCosineLR": "cosine"}


def shape_of(progress: Floats, rates: Floats) -> str:
    """Whatever the warm-up and the floor. Rates that are held for an epoch count where they change."""
    peak = int(rates.argmax())
    progress, rates = progress[peak:], rates[peak:] / rates[peak]
    if rates.min() > 1 - LEAST_DECAY:
        return "constant"
    changes = np.r_[True, np.diff(rates) != 0]
    progress, rates = (progress[changes] - progress[0]) / (1 - progress[0]), rates[changes]
    if rates[-1] > rates.min() or progress[-1] < 1 - SHAPE_TOLERANCE:
        return "custom"
    height = (rates - rates[-1]) / (1 - rates[-1])
    for name in ("cosine", "linear"):
        if len(height) > 2 and np.abs(height - SHAPES[name](progress / progress[-1])).max() < SHAPE_TOLERANCE:
            return name
    return "wsd" if progress[1] > STABLE_SHARE and np.diff(height).min() > -CUT_SHARE else "custom"


def family_of(scheduler: Any, shape: str | None) -> str:
    """A short run may end before its scheduler's first cut, and is of the same recipe all the same."""
    while hasattr(scheduler, "_schedulers"):
        scheduler = scheduler._schedulers[-1]
    if isinstance(scheduler, _FREE_FORM) and shape:
        return shape
    if isinstance(scheduler, lr_scheduler.CosineAnnealingLR):
        return "cosine"
    name = type(scheduler).__name__
    if type(scheduler).__module__.startswith("deepspeed.") and name in _DEEPSPEED:
        return _DEEPSPEED[name]
    return name.removesuffix("LR").lower()
