"""When a forecast warrants a stop, an alarm, or word that the plan is too long."""

from __future__ import annotations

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
# A rise that is large enough to act on before the run has turned: by a shorter plan, or by a cooldown.
LARGE_RISE = 0.03
# In a study, a loss that has risen that far and is still rising is stopped at this chance of staying so high,
# and under this chance of a clear gain. Lone runs recover from such a rise too often for that.
CLIMB_SURE, CLIMB_RECOVERY = 0.95, 0.12
# A warning stands until the evidence against it is this many times what would have kept it from being given.
STUBBORNNESS = 4.0
# Only so many of the latest points are ruled on, which bounds the work at each validation.
LOOK_BACK = 40


class Rulings(NamedTuple):
    """At each row of an outlook: whether to stop, going on harms, and the run will overfit."""

    stop: Mask
    harmful: Mask
    rises: Mask
    # At the last row.
    verdict: Verdict


def rulings_of(outlook: Outlook, tolerance: float) -> Rulings:
    history, target, rows = outlook.history, outlook.target, slice(-len(outlook.gains), None)
    values = history.values[target]
    enough = history.measured[target, rows] >= FEWEST_VALIDATIONS
    above_best = (filled(values[None])[0] - np.fmin.accumulate(values))[rows]
    past_best, steps = above_best > 0, np.append([0, 0], np.diff(values))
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
    climbed = _standing(climbing, past_best & (climb <= STUBBORNNESS))
    spent = _standing(settled & (worth <= 1), worth <= STUBBORNNESS)
    turned = spent & past_best
    harmful = climbed | _standing(turned & (doubt <= 1), turned & (doubt <= STUBBORNNESS))
    will_rise = settled & ((past_best & (sure <= 1)) | (foreseen <= 1))
    rises = _standing(will_rise, np.minimum(sure, foreseen) <= STUBBORNNESS)

    if harmful[-1]:
        verdict = Verdict.COUNTERPRODUCTIVE
    elif spent[-1]:
        verdict = Verdict.PLATEAUED
    else:
        verdict = Verdict.IMPROVING if enough[-1] else Verdict.UNKNOWN
    return Rulings(spent | climbed, harmful, rises, verdict)


def _standing(given: Mask, upheld: Mask) -> Mask:
    """Where a warning was given, and has been upheld ever since."""
    stands = given.copy()
    for row in range(1, len(stands)):
        stands[row] |= stands[row - 1] and upheld[row]
    return stands
