"""When a forecast warrants a stop, an alarm, or word that the plan is too long."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...data.arrays import Mask
from ...data.metrics import CLEAR
from ...data.settings import TOLERANCE
from ...forecast.curve.history import SCORE, filled
from ...forecast.curve.outlook import Outlook
from .verdict import FEWEST_VALIDATIONS, Verdict

# Besides a small expected gain, a stop needs this small a chance of a costly one, at the default tolerance.
COSTLY_LOSS, COSTLY_SCORE, COSTLY_CHANCE = 0.02, 0.01, 0.05
# A point of a score counts as this many percent of a loss.
SCORE_WORTH = 1.6
# More epochs are called harmful only at this chance of a clear rise, and under this chance of a clear gain.
HARM_LIKELY, RECOVERY_UNLIKELY = 0.8, 0.06
# A run's own curve shows its plan to be too long at this chance of a clear rise. Noise alone can leave a run
# above its best, so the chance of a clear gain must be under the second figure too.
RISE_SURE, BEST_TO_COME = 0.92, 0.1
# In a study, so sure a rise of this size shows it even before the run has turned.
LARGE_RISE = 0.03
# In a study, a loss that has risen that far and is still rising is stopped at this chance of staying so high,
# and under this chance of a clear gain. Lone runs recover from such a rise too often for that.
CLIMB_SURE, CLIMB_RECOVERY = 0.95, 0.12
# A warning stands until the evidence against it is this many times what would have kept it from being given.
STUBBORNNESS = 4.0
# It lapses once it has gone unconfirmed for this many points, which bounds the work at each validation.
LOOK_BACK = 40

# The point at which each of the four warnings lapses; None where that depends on points that were not read.
Lapses = tuple[int | None, ...]
NO_WARNINGS: Lapses = (0,) * 4
UNKNOWN_WARNINGS: Lapses = (None,) * 4


@dataclass(frozen=True, eq=False)
class Rulings:
    """One entry for each row of an outlook."""

    enough: Mask
    stop: Mask
    harmful: Mask
    rises: Mask
    # After the last row.
    lapses: Lapses

    @classmethod
    def of(cls, outlook: Outlook, tolerance: float, before: Lapses = NO_WARNINGS) -> Rulings:
        history, target, rows = outlook.history, outlook.target, slice(outlook.start, None)
        values = history.values[target]
        enough = history.measured[target, rows] >= FEWEST_VALIDATIONS
        above_best = (filled(values[None])[0] - np.fmin.accumulate(values))[rows]
        past_best, steps = above_best > 0, np.zeros(len(values) + 1)
        steps[2:] = values[1:] - values[:-1]
        step, step_before = steps[1:][rows], steps[:-1][rows]
        # No warning starts while the run is on its way back down from a jump, or where the metric has a gap.
        settled = enough & ~(past_best & (np.maximum(step, step_before) < -CLEAR)) & ~np.isnan(values[rows])

        # These say how far each point is from warranting a warning: 1 or less warrants it.
        caution = TOLERANCE / max(tolerance, 1e-12) * (SCORE_WORTH if target == SCORE else 1)
        costly = outlook.chance_of_gain(COSTLY_SCORE if target == SCORE else COSTLY_LOSS)
        worth = caution * np.maximum(outlook.expected_gain / TOLERANCE, costly / COSTLY_CHANCE)
        no_rise, recovery = 1 - outlook.chance_of_rise(CLEAR), outlook.chance_of_gain(CLEAR)
        doubt = np.maximum(no_rise / (1 - HARM_LIKELY), recovery / RECOVERY_UNLIKELY)
        sure = np.maximum(no_rise / (1 - RISE_SURE), recovery / BEST_TO_COME)
        no_large_rise = np.where(outlook.informed, 1 - outlook.chance_of_rise(LARGE_RISE), 1)
        foreseen = no_large_rise / (1 - RISE_SURE)
        climb = np.maximum(no_large_rise / (1 - CLIMB_SURE), caution * recovery / CLIMB_RECOVERY)

        climbing = settled & (above_best > LARGE_RISE) & (step > 0) & (climb <= 1) & (target != SCORE)
        climbed = _standing(climbing, past_best & (climb <= STUBBORNNESS), outlook.start, before[0])
        stop = _standing(settled & (worth <= 1), worth <= STUBBORNNESS, outlook.start, before[1])
        turned = stop.rows & past_best
        harmful = _standing(turned & (doubt <= 1), turned & (doubt <= STUBBORNNESS), outlook.start, before[2])
        given = settled & ((past_best & (sure <= 1)) | (foreseen <= 1))
        rises = _standing(given, np.minimum(sure, foreseen) <= STUBBORNNESS, outlook.start, before[3])
        lapses = climbed.lapses, stop.lapses, harmful.lapses, rises.lapses
        return cls(enough, stop.rows | climbed.rows, harmful.rows | climbed.rows, rises.rows, lapses)

    def verdict(self, row: int) -> Verdict:
        if not self.enough[row]:
            return Verdict.UNKNOWN
        if not self.stop[row]:
            return Verdict.IMPROVING
        return Verdict.COUNTERPRODUCTIVE if self.harmful[row] else Verdict.PLATEAUED


@dataclass
class StandingWarnings:
    """A live run's warnings at its latest point, which spares forecasting its earlier points again."""

    # All that they depend on besides the run's rows.
    basis: object = None
    point: int = -1
    lapses: Mapping[int, Lapses] = field(default_factory=dict)

    def before(self, point: int, target: int, basis: object) -> Lapses:
        # Judging a point a second time changes nothing.
        known = basis == self.basis and self.point in (point - 1, point)
        return self.lapses.get(target, NO_WARNINGS) if known else UNKNOWN_WARNINGS


class _Standing(NamedTuple):
    rows: Mask
    lapses: int | None


def _standing(given: Mask, upheld: Mask, start: int, lapses: int | None) -> _Standing:
    """Where a warning was given lately and has been upheld ever since. The rows begin at point `start`."""
    rows = []
    for point, (is_given, is_upheld) in enumerate(zip(given.tolist(), upheld.tolist(), strict=True), start):
        lapses = point + LOOK_BACK if is_given else lapses if is_upheld else 0
        rows.append(point < (lapses or 0))
    return _Standing(np.array(rows), lapses)
