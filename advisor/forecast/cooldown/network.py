"""The value at the end of a decay: a few small networks whose quantiles are averaged."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from ...data.arrays import Floats
from ..curve.history import History
from ..curve.outlook import TARGETS
from .features import decay_inputs, state_at

# One validation shows no trend.
FEWEST_POINTS = 2
# The networks' intervals hold on the runs that they were trained on. Other tasks need this much more.
WIDER = 1.15


@cache
def shipped_weights(series: int) -> dict[str, Floats]:
    with (files(__package__) / "weights.npz").open("rb") as file:
        stored, prefix = np.load(file), f"{TARGETS[series]}."
        return {name.removeprefix(prefix): stored[name] for name in stored if name.startswith(prefix)}


def apply(inputs: Any, weights: Mapping[str, Any], xp: Any = np) -> Any:
    """Shaped (member, row, quantile). `xp` is numpy, or torch while the weights are trained."""
    hidden = xp.tanh(inputs @ weights["first"] + weights["first.bias"])
    hidden = hidden + xp.tanh(hidden @ weights["second"] + weights["second.bias"])
    return hidden @ weights["output"] + weights["output.bias"]


def endings(history: History, series: int, starts: Floats, ends: Floats) -> Floats:
    """The median and the 90% interval of each decay's last value, (3, decay), on the history's scale."""
    points = np.minimum(np.searchsorted(history.seen, starts), len(history.seen) - 1)
    state = state_at(history, series, points)
    inputs, level, scale = decay_inputs(history, series, state, starts, ends, history.seen[-1])
    quantiles = apply(np.array(list(inputs.values()), np.float32).T, shipped_weights(series)).mean(axis=0)
    low, middle, high = np.sort(quantiles).T
    return np.asarray(level + scale * (middle + WIDER * (np.array([middle, low, high]) - middle)))
