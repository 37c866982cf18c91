"""When a forecast warrants a stop, an alarm, or word that the plan is too long."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Mask
from ...data.metrics import CLEAR
from ...data.settings import TOLERANCE
from ...forecast.curve.history import LOSS, SCORE, TRAIN, History, filled
from ...forecast.curve.outlook import Outlook
from .verdict import FEWEST_VALIDATIONS, SPREAD, Verdict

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
# Under a decaying rate, a run that is doing no harm gets the whole tolerance while this share of it is left,
# and then less, down to the second share: a late stop saves little, and forgoes the end of the decay.
WORTH_LEAVING, LEAST_TOLERANCE = 0.3, 0.1
# The rate is still warming up while it grows by this factor from one point to the next.
WARMING = 1.002
# A best that was set at under this share of the present rate may be met again as the rate falls, unless the
# loss has since parted from the training loss by this much.
COOLER, PARTED = 0.6, 0.2
# By luck alone, a value may be this many standard deviations above the best of a level curve.
LUCK = 3.0
# A training loss that has lately outrun the validation loss by this much shows overfitting through any noise.
MEMORISING = 0.05
# A run is not learning if its loss has stayed within this range, for this share of its plan and these points.
FLAT, FLAT_FOR, FLAT_POINTS = 0.002, 0.25, 6
# Only so many of the latest points are ruled on, which bounds the work at each validation.
LOOK_BACK = 40


class Rulings(NamedTuple):
    """At each row of an outlook: whether to stop, going on harms, and the run will overfit."""

    stop: Mask
    harmful: Mask
    rises: Mask
    # Whether a rise can be told from noise: the curve is quiet, has risen by more, or is memorising.
    credible: Mask
    # Whether a high rate hides what its decay will bring.
    hot: Mask
    # At the last row.
    verdict: Verdict


def rulings_of(outlooks: Mapping[int, Outlook], target: int, tolerance: float) -> Rulings:
    outlook = outlooks[target]
    history, rows = outlook.history, slice(-len(outlook.gains), None)
    values = history.values[target]
    enough = history.measured[target, rows] >= FEWEST_VALIDATIONS
    above_best = (filled(values[None])[0] - np.fmin.accumulate(values))[rows]
    past_best, steps = above_best > 0, np.append([0, 0], np.diff(values))
    step, step_before = steps[1:][rows], steps[:-1][rows]
    # No warning starts while the run is on its way back down from a jump, or where the metric has a gap.
    settled = enough & ~(past_best & (np.maximum(step, step_before) < -CLEAR)) & ~np.isnan(values[rows])
    last_rate, rate = outlook.rates.ahead[rows, -1], outlook.rates.now[rows]
    cools = outlook.rates.guessed | (last_rate < COOLER)
    hot = _is_hot(outlook)[rows]
    if target == SCORE and LOSS in outlooks:  # a rising score follows a loss that the decay is still lowering
        falling = (last_rate < COOLER * rate) & (outlooks[LOSS].expected_gain > tolerance)
        hot |= falling & (_lately_gained(history, SCORE)[rows] > CLEAR / 2)
    settled &= ~hot
    # A difference that chance could undo shows no harm, be it the curve's noise or the draw of its examples.
    noise = np.maximum(LUCK * history.wobble[target], sampling_noise(history, target))[rows]
    noise = np.maximum(noise, CLEAR / 2)
    slipped = above_best - np.maximum(step, 0) / 2 * (noise > LARGE_RISE) > noise
    memorising = (_lately_gained(history, TRAIN) - _lately_gained(history, LOSS))[rows] > MEMORISING
    sampled = sampling_noise(history, target)[rows] > LARGE_RISE
    credible = slipped | (noise < LARGE_RISE) | (memorising & (history.measured[TRAIN, rows] > 0) & ~sampled)
    progress = history.progress[rows]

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

    climbing = settled & slipped & (above_best > LARGE_RISE) & (step > 0) & (climb <= 1) & (target != SCORE)
    climbed = _standing(climbing, past_best & (climb <= STUBBORNNESS))
    left = np.clip((1 - progress) / WORTH_LEAVING, LEAST_TOLERANCE, 1)
    allowance = np.where(cools & ~(slipped & (doubt <= 1)), left, 1)
    spent = _standing(settled & (worth <= allowance), worth <= STUBBORNNESS)
    turned = spent & past_best
    spent |= _not_learning(history)[rows]
    shown = slipped & (outlook.informed | (above_best > CLEAR))
    harmful = climbed | _standing(turned & shown & (doubt <= 1), turned & (doubt <= STUBBORNNESS))
    will_rise = settled & ((slipped & (sure <= 1)) | ((foreseen <= 1) & credible))
    rises = _standing(will_rise, np.minimum(sure, foreseen) <= STUBBORNNESS)

    if harmful[-1]:
        verdict = Verdict.COUNTERPRODUCTIVE
    elif spent[-1]:
        verdict = Verdict.PLATEAUED
    else:
        verdict = Verdict.IMPROVING if enough[-1] else Verdict.UNKNOWN
    return Rulings(spent | climbed, harmful, rises, credible, hot, verdict)


def sampling_noise(history: History, target: int) -> Floats:
    """At each point, how far a bounded score's best may be off by the choice of examples; 0 if unknown."""
    size = history.validation_size
    if not (size and target == SCORE and history.scales[SCORE].is_bounded):
        return np.zeros(len(history.seen))
    return share_noise(history.lowest[SCORE], size)


def share_noise(share: Floats, size: float) -> Floats:
    """Half the 90% interval of Agresti and Coull."""
    share = (share.clip(0, 1) * size + 2) / (size + 4)
    return np.asarray(SPREAD * np.sqrt(share * (1 - share) / (size + 4)))


def _lately_gained(history: History, target: int) -> Floats:
    """By each point: its last quarter of the points so far, over the quarter before."""
    sums, ends = np.append(0, filled(history.values)[target].cumsum()), np.arange(1, len(history.seen) + 1)
    quarter = ends // 4
    return np.asarray(
        (2 * sums[ends - quarter] - sums[ends - 2 * quarter] - sums[ends]) / np.maximum(quarter, 1)
    )


def _is_hot(outlook: Outlook) -> Mask:
    history, rates = outlook.history, outlook.rates
    values, rate = filled(history.values), rates.now * rates.peak
    followed, gap = values[outlook.target], values[LOSS] - values[TRAIN]
    # The first point to come near the best so far.
    lowest = np.minimum.accumulate(followed)
    best = np.searchsorted(-lowest, -lowest - CLEAR / 2)
    decays = rates.guessed | (rates.ahead[:, -1] < COOLER * rates.now)
    warming = np.append(False, rates.peak[1:] > WARMING * rates.peak[:-1])
    return np.asarray((warming | (decays & (rate[best] < COOLER * rate))) & (gap - gap[best] < PARTED))


def _not_learning(history: History) -> Mask:
    """The luck of a noisy score would keep such a run going."""
    values = filled(history.values)
    flat = np.maximum.accumulate(values[LOSS]) - np.minimum.accumulate(values[LOSS]) < FLAT
    flat &= (values[:, :1] - values < np.array([[1], [5], [2]]) * CLEAR).all(axis=0)
    waited = (history.measured[LOSS] >= FLAT_POINTS) & (history.progress >= FLAT_FOR)
    return np.asarray(flat & waited & bool(history.planned))


def _standing(given: Mask, upheld: Mask) -> Mask:
    """Where a warning was given, and has been upheld ever since."""
    stands = given.copy()
    for row in range(1, len(stands)):
        stands[row] |= stands[row - 1] and upheld[row]
    return stands
