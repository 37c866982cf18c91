"""The moment to start a cooldown: late enough to give up nothing, and yet before the run overfits.

The thresholds were chosen with benchmarks/training/cooldown.py. A pair is for the loss, in shares of it, and
for the score, in shares of its range.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...data.metrics import CLEAR
from ...forecast.cooldown.network import FEWEST_POINTS
from ...forecast.curve.history import LOSS, TRAIN, History
from ...forecast.curve.outlook import Outlook

# A decay lasts this share of the run so far.
DECAY_SHARE = 0.25
# A run overfits if it ends this far above its best.
OVERFIT = 0.03
# The chances of that which are needed for a decay, and for an early one.
PROBABLE, VERY_PROBABLE = 0.8, 0.85
# A decay is due once going on has under the second chance of a gain of the first size.
LITTLE_GAIN = ((0.02, 0.1), (0.01, 0.4))
# The same for an early one, on a loss that has flattened.
NO_LARGE_GAIN = (0.06, 0.25)
# A long wait is this many points, and this multiple of the best checkpoint's length.
PATIENCE, WAITED = 3, 1.15
# Slopes of log loss against log length are taken between points at least this ratio apart.
STRETCH = 1.16
# The validation loss has flattened when its last two slopes are under these, and the training loss's is over
# the third. It has then made at most these shares of the latter's fall, over one stretch and over both.
FLAT, STEEP, TRANSFER = np.array([0.35, 0.14]), 0.17, (0.33, 0.5)


class Timing(NamedTuple):
    due: bool
    # Whether the run should stop, and will probably end clearly worse than its best.
    turned: bool
    # The chance that it overfits; 1 once it has turned.
    overfits: float


def timing(outlooks: Mapping[int, Outlook], series: int, point: int, *, should_stop: bool) -> Timing:
    """`series` is the one to follow. A score may only level off while the loss beside it does the rising."""
    outlook = outlooks[series]
    history, row = outlook.history, point - outlook.start

    def rises(size: float) -> float:
        return max(float(each.chance_of_rise(size)[row]) for each in outlooks.values())

    def unlikely_to_gain(size: float, chance: float) -> bool:
        return bool(outlook.chance_of_gain(size)[row] < chance)

    if should_stop and rises(CLEAR) >= PROBABLE:
        return Timing(due=True, turned=True, overfits=1.0)
    if (overfits := rises(OVERFIT)) < PROBABLE or history.measured[series, point] < FEWEST_POINTS:
        return Timing(due=False, turned=False, overfits=overfits)
    due = unlikely_to_gain(*LITTLE_GAIN[series])
    if series == LOSS and not due:
        early = overfits >= VERY_PROBABLE and unlikely_to_gain(*NO_LARGE_GAIN)
        due = (early and _has_flattened(history, point)) or _has_waited(history, point)
    return Timing(due, turned=False, overfits=overfits)


def _has_flattened(history: History, point: int) -> bool:
    """Whether the validation loss, though still falling, has parted from the training loss."""
    points = [point]
    for _ in range(2):
        points.insert(0, int(np.searchsorted(history.seen, history.seen[points[0]] / STRETCH, "right")) - 1)
        if points[0] < 0:
            return False
    falls, training = -np.diff(history.values[[LOSS, TRAIN]][:, points])
    stretches = np.diff(np.log(history.seen[points]))
    # A noisy curve, or one that was steep a moment ago, flattens by chance.
    smooth = (np.diff(history.values[LOSS, max(points[0] - 1, 0) : point + 1]) < 0).all()
    flat = (falls < FLAT * stretches).all() and falls[1] < falls[0]
    parted = falls[1] < TRANSFER[0] * training[1] and falls.sum() < TRANSFER[1] * training.sum()
    return bool(smooth and flat and parted and training[1] > STEEP * stretches[1])


def _has_waited(history: History, point: int) -> bool:
    best = int(np.fmin(history.values[LOSS, : point + 1], np.inf).argmin())
    return bool(point - best >= PATIENCE and history.seen[point] >= WAITED * history.seen[best])
