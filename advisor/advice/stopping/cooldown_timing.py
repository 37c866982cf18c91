"""The moment to start a cooldown: late enough to give up nothing, and yet before the run overfits.

The thresholds were chosen with benchmarks/training/cooldown.py. A pair is for the loss, in shares of it, and
for the score, in shares of its range.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...forecast.curve.history import LOSS, TRAIN, History
from ...forecast.curve.outlook import Outlook
from .rules import CLEAR

# A decay lasts one of these shares of the run so far. The longer one makes up for an early start.
SHORT, LONG = 0.25, 0.6
# A run overfits if it ends this far above its best.
OVERFIT = 0.03
# The chances of that which are needed for an early decay, for the usual one, after a long wait for a new
# best, and for a message.
POSSIBLE, PROBABLE, STALE, LIKELY = 0.6, 0.75, 0.8, 0.9
# The usual decay starts when this quantile of the best checkpoint's length is within reach, as a multiple
# of the run so far, unless going on has the second chance of a gain of the first size.
TURN_QUANTILE, REACH, LARGE_GAIN = (0.6, 0.4), 1.4, ((0.06, 0.3), (0.01, 0.45))
# The same veto on an early decay.
HUGE_GAIN = (0.1, 0.55)
# A long wait is this many points, and this multiple of the best checkpoint's length.
PATIENCE, WAITED = 3, 1.15
# Slopes of log loss against log length are taken between points at least this ratio apart.
STRETCH = 1.16
# The validation loss has flattened when its last two slopes are under these, and the training loss's is over
# the third. It has then made at most these shares of the latter's fall, over one stretch and over both.
FLAT, STEEP, TRANSFER = np.array([0.35, 0.14]), 0.17, (0.33, 0.5)
# A run that should stop has turned if it ends clearly above its best with this chance.
TURNED = 0.5


class Timing(NamedTuple):
    due: bool
    length: float
    turned: bool
    # Whether the run is sure enough to overfit for a message.
    likely: bool


def timing(outlooks: Mapping[int, Outlook], series: int, point: int, *, should_stop: bool) -> Timing:
    """`series` is the one to follow. A score may only level off while the loss beside it does the rising."""
    outlook = outlooks[series]
    history, row = outlook.history, point - outlook.start

    def rises(size: float) -> float:
        return max(float(each.chance_of_rise(size)[row]) for each in outlooks.values())

    def unlikely_to_gain(size: float, chance: float) -> bool:
        return bool(outlook.chance_of_gain(size)[row] < chance)

    overfits, turned = rises(OVERFIT), bool(should_stop and rises(CLEAR) >= TURNED)
    likely = turned or overfits >= LIKELY
    near = (outlook.turn_quantile(point, TURN_QUANTILE[series]) or 0.0) <= REACH * history.progress[point]
    if turned or (overfits >= PROBABLE and near and unlikely_to_gain(*LARGE_GAIN[series])):
        return Timing(True, SHORT, turned, likely)
    if series != LOSS:
        return Timing(False, SHORT, turned, likely)
    if overfits >= POSSIBLE and unlikely_to_gain(*HUGE_GAIN) and _has_flattened(history, point):
        return Timing(True, LONG, turned, likely)
    return Timing(overfits >= STALE and _has_waited(history, point), SHORT, turned, likely)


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
    best = int(np.nan_to_num(history.values[LOSS, : point + 1], nan=np.inf).argmin())
    return bool(point - best >= PATIENCE and history.seen[point] >= WAITED * history.seen[best])
