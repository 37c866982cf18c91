"""When a forecast warrants a stop, an alarm, or word that the plan is too long."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.arrays import Mask
from ...data.settings import TOLERANCE
from ...forecast.curve.history import SCORE
from ...forecast.curve.outlook import Outlook
from .verdict import FEWEST_VALIDATIONS, Verdict

# A change that is more than a wobble: 1% of a loss, or one point of a score.
CLEAR = 0.01
# Besides a small expected gain, a stop needs this small a chance of a costly one, at the default tolerance.
COSTLY_LOSS, COSTLY_SCORE, COSTLY_CHANCE = 0.02, 0.01, 0.05
# A point of a score counts as this many percent of a loss.
SCORE_WORTH = 2.0
# More epochs are called harmful only at this chance of a clear rise, and under this chance of a clear gain.
HARM_LIKELY, RECOVERY_UNLIKELY = 0.8, 0.06
# A run's own curve shows its plan to be too long at this chance of a clear rise. Noise alone can leave a run
# above its best, so the chance of a clear gain must be under the second figure too.
RISE_SURE, BEST_TO_COME = 0.92, 0.1
# In a study, so sure a rise of this size shows it even before the run has turned.
LARGE_RISE = 0.03
# A warning stands until the evidence against it is this many times what would have kept it from being given.
STUBBORNNESS = 4.0
# It lapses once it has gone unconfirmed for this many points, which bounds the work at each validation.
LOOK_BACK = 40


@dataclass(frozen=True, eq=False)
class Rulings:
    """One entry for each row of an outlook."""

    enough: Mask
    stop: Mask
    harmful: Mask
    rises: Mask

    @classmethod
    def of(cls, outlook: Outlook, tolerance: float) -> Rulings:
        history, target, rows = outlook.history, outlook.target, slice(outlook.start, None)
        values = history.values[target]
        enough = np.cumsum(~np.isnan(values))[rows] >= FEWEST_VALIDATIONS
        past_best = ~(values <= np.fmin.accumulate(values))[rows]
        # No warning starts while the run is on its way back down from a jump.
        falls = np.diff(values, prepend=np.nan) < -CLEAR
        settled = enough & ~((falls & np.append(False, falls[:-1]))[rows] & past_best)
        costly = outlook.chance_of_gain(COSTLY_SCORE if target == SCORE else COSTLY_LOSS)
        # How far each point is from warranting a stop: 1 or less warrants it.
        worth = np.maximum(outlook.expected_gain, TOLERANCE * costly / COSTLY_CHANCE)
        worth *= SCORE_WORTH if target == SCORE else 1
        stop = _standing(settled & (worth <= tolerance), worth <= STUBBORNNESS * tolerance)
        no_rise = 1 - outlook.chance_of_rise(CLEAR)
        doubt = np.maximum(no_rise / (1 - HARM_LIKELY), outlook.chance_of_gain(CLEAR) / RECOVERY_UNLIKELY)
        harmful = _standing(stop & past_best & (doubt <= 1), stop & past_best & (doubt <= STUBBORNNESS))
        sure = np.maximum(no_rise / (1 - RISE_SURE), outlook.chance_of_gain(CLEAR) / BEST_TO_COME)
        foreseen = np.where(
            outlook.informed, (1 - outlook.chance_of_rise(LARGE_RISE)) / (1 - RISE_SURE), np.inf
        )
        given = settled & ((past_best & (sure <= 1)) | (foreseen <= 1))
        rises = _standing(given, np.minimum(sure, foreseen) <= STUBBORNNESS)
        return cls(enough, stop, harmful, rises)

    def verdict(self, row: int) -> Verdict:
        if not self.enough[row]:
            return Verdict.UNKNOWN
        if not self.stop[row]:
            return Verdict.IMPROVING
        return Verdict.COUNTERPRODUCTIVE if self.harmful[row] else Verdict.PLATEAUED


def _standing(given: Mask, upheld: Mask) -> Mask:
    """Where a warning was given lately and has been upheld ever since."""
    rows = np.arange(len(given))
    last_given = np.maximum.accumulate(np.where(given, rows, -LOOK_BACK))
    last_lifted = np.maximum.accumulate(np.where(upheld, -1, rows))
    return np.asarray((last_given > last_lifted) & (rows - last_given < LOOK_BACK))
