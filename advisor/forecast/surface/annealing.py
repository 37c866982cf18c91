"""Mid-run points of runs whose rate decays, corrected to stand for finished shorter runs.

A finished run ends about where a longer one stands once both have summed the same rate, less the loss
that the longer one has still to shed by cooling down.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats
from ...data.curves import Curve, Curves, among, rows_of, usable
from ..curve.history import LOSS, history_of, validations
from ..curve.rates import rates_of
from ..schedule import OPEN_ENDED, Schedule

# The shorter runs, as shares of the summed rate. They reach far down, as a run's best point may.
SHARES = 2.0 ** np.array([-7, -6, -5.25, -4.5, -3.75, -3, -2.5, -2, -1.5, -1, -0.5])
# A finished run speaks for the lengths up to this many times its own.
COVERED = 1.5
FEWEST_POINTS = 4
# Only this many runs are corrected. A larger study whose plans span this ratio has end points enough.
MOST_RUNS, MANY_LENGTHS = 100, 8.0
# Points are smoothed over this many e-folds of the clock, and slopes are taken over this many each way.
SMOOTHING, SLOPE_REACH = 0.1, 0.3

# The rest were measured against real shorter runs, in the tuning sweeps of benchmarks/sweeps.
# Log loss shed by cooling from the peak rate, and its spread, until finished runs show their own.
USUAL_COOLING = (0.01, 0.02)
# A curve that jitters sheds this many times its jitter, give or take as much again.
COOLING_PER_JITTER = 0.8
# The clock's error, in e-folds: for each point, for a whole study, and for one whose schedule is unknown.
OWN_CLOCK, SHARED_CLOCK, UNKNOWN_CLOCK = 0.08, 0.15, 0.4
LEAST_SPREAD = 0.006
# The errors that a study's corrections share: of cooling, and of the clock while the loss falls and rises.
SHARED_ERRORS = 3


@dataclass(frozen=True, eq=False)
class Annealed:
    """Errors are standard deviations of log loss. `shared` is (points, SHARED_ERRORS), and signed."""

    index: int
    seen: Floats
    loss: Floats
    own: Floats
    shared: Floats

    @property
    def spread(self) -> Floats:
        return np.asarray(np.sqrt(self.own**2 + (self.shared**2).sum(axis=1)))


@dataclass(frozen=True, eq=False)
class _Clocked:
    progress: Floats
    log_loss: Floats
    rate: Floats
    clock: Floats  # the share of the whole plan's summed rate
    clock_error: float


def as_if_finished(curves: Curves) -> list[Annealed]:
    least = _least_shares(curves)
    clocked = {index: found for index in least if (found := _clocked(curves[index]))}
    cooling = _cooling([found for index, found in clocked.items() if curves[index].finished])
    corrected = []
    for index, found in clocked.items():
        shares = SHARES if curves[index].finished else np.unique(np.r_[SHARES, found.clock[-1]])
        shares = shares[(shares >= max(found.clock[0], least[index])) & (shares <= found.clock[-1])]
        log_loss, own, shared = _correct(found, shares, *cooling)
        corrected.append(Annealed(index, shares * _plan(curves[index]), np.exp(log_loss), own, shared))
    return corrected


def _plan(curve: Curve) -> float:
    return curve.planned or float(curve.seen[-1])


def _least_shares(curves: Curves) -> dict[int, float]:
    """The latest runs worth correcting, each with the share below which a shorter finished run says more."""
    finished, plans = curves.finished, np.where(curves.planned > 0, curves.planned, curves.seen[curves.last])
    lone = curves.first == curves.last
    epochs = np.sort((plans / curves.unique)[finished & ~lone])
    enough = (
        len(epochs) > MOST_RUNS and epochs[-len(epochs) // 10] >= MANY_LENGTHS * epochs[len(epochs) // 10]
    )
    wanted = (curves.last - curves.first + 1 >= FEWEST_POINTS) & ~(finished & enough)
    least: dict[int, float] = {}
    for index in np.flatnonzero(wanted & ~among(curves.schedule, OPEN_ENDED))[::-1].tolist():
        alike = (
            finished
            & ~lone
            & (curves.params == curves.params[index])
            & (curves.unique == curves.unique[index])
        )
        share = COVERED * plans[alike & (plans < plans[index] / 1.1)].max(initial=0.0) / plans[index]
        if share <= SHARES[-1] or not finished[index]:
            least[index] = float(share)
        if len(least) == MOST_RUNS:
            break
    return dict(reversed(least.items()))


def _clocked(curve: Curve) -> _Clocked | None:
    """None where the rate is known to stay as it is."""
    known = usable(curve)
    if known.sum() < FEWEST_POINTS or not (curve.planned or curve.finished):
        return None
    plan = max(_plan(curve), float(curve.seen[-1]))
    run = history_of(validations(replace(rows_of(curve, known), planned=plan, score=None, loss_name=None)))
    rates = rates_of(run)
    unknown = run.lr is None and (rates.guessed or run.schedule == "plateau")
    if unknown:
        # Midway between a constant rate and one that decays to nothing.
        rates = rates_of(run, Schedule.sampled([0, 1], [1, 0.35]))
    _, rate, clock = rates.whole_run(run)
    if rate.min() > 0.99 * rate.max():
        return None
    points = slice(1, len(run.seen) + 1)
    error = UNKNOWN_CLOCK if unknown else SHARED_CLOCK
    return _Clocked(run.progress, run.values[LOSS], rate[points], clock[points], error)


def _correct(found: _Clocked, shares: Floats, cooling: float, doubt: float) -> tuple[Floats, Floats, Floats]:
    """The log loss of runs planned for these shares, with each one's own error and the shared ones."""
    clock, log_loss, at = np.log(found.clock), found.log_loss, np.log(shares)
    near = np.minimum(SMOOTHING, np.minimum(at - clock[0], clock[-1] - at))
    level = np.interp(at + np.outer(np.linspace(-1.5, 1.5, 7), near), clock, log_loss).mean(axis=0)
    ends = np.clip([at - SLOPE_REACH, at + SLOPE_REACH], clock[0], clock[-1])
    before, after = np.interp(ends, clock, log_loss)
    # Scaled by how far the clock has to be trusted, which is not at all for the run's own length.
    slope = (after - before) / np.maximum(ends[1] - ends[0], 1e-9) * np.sqrt(np.abs(at))

    hot = log_loss[: max(5, np.count_nonzero(found.progress <= 0.6))]
    # Third differences are blind to the curve's own bend; 0.55 puts them on the scale of second ones.
    jitter = 0.55 * float(np.median(np.abs(np.diff(hot, 3)))) if len(hot) > 3 else 0.0
    rate = np.interp(at, clock, found.rate)
    shed = np.maximum(cooling * rate, COOLING_PER_JITTER * jitter)
    own = np.sqrt(LEAST_SPREAD**2 + (0.6 * jitter) ** 2 + (OWN_CLOCK * slope) ** 2)
    by_clock = found.clock_error * np.array([np.minimum(slope, 0), np.maximum(slope, 0)])
    return level - shed, own, np.vstack([np.hypot(doubt * rate, COOLING_PER_JITTER * jitter), by_clock]).T


def _cooling(finished: Sequence[_Clocked]) -> tuple[float, float]:
    """The part of log loss that goes with the rate rather than the clock: its median over runs, and doubt."""
    found = []
    for each in finished:
        late, log_loss = each.progress >= 0.15, each.log_loss
        # Overfitting follows the clock in a way that these terms cannot.
        if late.sum() >= 6 and log_loss[-1] < log_loss.min() + 0.005 and each.clock_error == SHARED_CLOCK:
            clock = each.clock[late]
            terms = np.c_[each.rate[late], np.ones_like(clock), clock**-0.5, clock]
            found.append(np.linalg.lstsq(terms, log_loss[late])[0][0])
    if len(found) < 3:
        return USUAL_COOLING
    cooling = max(float(np.median(found)), 0.0)
    return 0.9 * cooling, max(0.4 * cooling, LEAST_SPREAD)
