"""The moment to start a cooldown: late enough to give up nothing, and yet before the run overfits.

The thresholds were chosen with benchmarks/training/cooldown.py. A pair is for the loss, in shares of it, and
for the score, in shares of its range.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...data.metrics import CLEAR
from ...forecast.curve.history import LOSS, TRAIN, History
from ...forecast.curve.outlook import Outlook
from .rules import LARGE_RISE, Rulings

# A decay lasts this share of the run so far.
DECAY_SHARE = 0.25
# The chances of a large rise that are needed for a decay, and for an early one.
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
    # The chance of a large rise; 1 once it has turned.
    large_rise: float


def timing(
    outlooks: Mapping[int, Outlook], rulings: Mapping[int, Rulings], series: int, *, should_stop: bool
) -> Timing:
    """`series` is the one to follow. A score may only level off while the loss beside it does the rising."""
    outlook = outlooks[series]
    history = outlook.history

    def rises(size: float) -> float:
        return max(
            float(each.chance_of_rise(size)[-1] * rulings[x].credible[-1]) for x, each in outlooks.items()
        )

    def unlikely_to_gain(size: float, chance: float) -> bool:
        return bool(outlook.chance_of_gain(size)[-1] < chance)

    if rulings[series].hot[-1]:
        return Timing(due=False, turned=False, large_rise=0.0)
    if should_stop and rises(CLEAR) >= PROBABLE:
        return Timing(due=True, turned=True, large_rise=1.0)
    if (large_rise := rises(LARGE_RISE)) < PROBABLE:
        return Timing(due=False, turned=False, large_rise=large_rise)
    due = unlikely_to_gain(*LITTLE_GAIN[series])
    if series == LOSS and not due:
        early = large_rise >= VERY_PROBABLE and unlikely_to_gain(*NO_LARGE_GAIN)
        due = (early and _has_flattened(history)) or _has_waited(history)
    return Timing(due, turned=False, large_rise=large_rise)


def _has_flattened(history: History) -> bool:
    """Whether the validation loss, though still falling, has parted from the training loss."""
    points = [len(history.seen) - 1]
    for _ in range(2):
        points.insert(0, int(np.searchsorted(history.seen, history.seen[points[0]] / STRETCH, "right")) - 1)
        if points[0] < 0:
            return False
    falls, training = -np.diff(history.values[[LOSS, TRAIN]][:, points])
    stretches = np.diff(np.log(history.seen[points]))
    # A noisy curve, or one that was steep a moment ago, flattens by chance.
    smooth = (np.diff(history.values[LOSS, max(points[0] - 1, 0) :]) < 0).all()
    flat = (falls < FLAT * stretches).all() and falls[1] < falls[0]
    parted = falls[1] < TRANSFER[0] * training[1] and falls.sum() < TRANSFER[1] * training.sum()
    return bool(smooth and flat and parted and training[1] > STEEP * stretches[1])


def _has_waited(history: History) -> bool:
    since_best = history.seen[np.nanargmin(history.values[LOSS]) :]
    return bool(len(since_best) > PATIENCE and since_best[-1] >= WAITED * since_best[0])
