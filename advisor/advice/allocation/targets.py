"""The least compute, or the least data, that reaches a given loss."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...data.arrays import Floats, Points
from ...data.intervals import Interval
from ...data.quantities import format_quantity
from ...data.run_text import point_text
from ...errors import AdvisorError, NotEnoughData
from ...fitting.holdout import repeats_data
from ...forecast.surface.base import departures, forecast
from ..findings import Finding, FindingCode
from .costs import Budget
from .recommendation import Recommendation
from .recommender import is_allowed, recommend
from .search import REACH, Search, never_varied

# So many amounts of data are scanned, from this far below the least tried, until the whole of a
# forecast's interval at this level is under the target.
AMOUNTS, BELOW_TRIED, SURELY = 16, 4.0, 0.999
# An amount of data is unsteady if leaving out one run at a time spreads it over this ratio.
UNSTEADY = 2.0
# A loss is levelling off once doubling the data gains at most this share of what it did at first.
LEVELLING = 0.7
# The run that would tell more has this many times the most data tried.
NEXT_STEP = 3.0


class OutOfReach(AdvisorError):
    """No run is expected to reach the target; `best` comes closest."""

    best: Recommendation


class ReachUnknown(OutOfReach):
    """The runs show neither that the target can be reached nor that it cannot. The message names a test."""


def least_compute(search: Search, loss: float, cap: Budget | None) -> Recommendation:
    """The least costly run whose central forecast reaches `loss`, in the cap's unit."""
    if search.mixture and not cap:  # fresh data would take any budget
        cap = Budget.compute(REACH * float(search.runs.work.max()), search.settings)
    budget = least_budget(search, math.log(loss), cap, cap or Budget.compute(1.0, search.settings))
    if budget is None:
        raise _out_of_reach(search, loss, cap)
    return replace(recommend(search, budget), unspent=0.0)


def least_budget(search: Search, log_loss: float, cap: Budget | None, meter: Budget) -> Budget | None:
    """The least whose best run reaches this log loss, in the meter's unit; None if the cap's does not."""
    best = search.best(cap)
    if search.surface.log_loss(best)[0] > log_loss:
        return None
    low = float(meter.cost(search.cheapest)[0])
    if search.cautious:  # a run cheaper than any result may learn nothing, whatever is forecast for it
        low = max(low, float(meter.cost(search.runs).min()))
    high = cap.amount if cap else REACH**3 * float(meter.cost(best)[0])  # as good as no cap

    def reaches(amount: float) -> bool:
        return bool(search.surface.log_loss(search.best(replace(meter, amount=amount)))[0] <= log_loss)

    return replace(meter, amount=_least(reaches, low, high, 0.001))


def least_data(search: Search, loss: float, cap: Budget | None) -> Recommendation:
    """The best run on the least data whose central forecast reaches `loss`, with that amount's interval."""
    runs, surface, target = search.runs, search.surface, math.log(loss)
    if never_varied(runs.used):
        raise NotEnoughData(
            "every run has the same amount of data, so they cannot tell how much is needed; add a run on "
            f"{format_quantity(runs.used.max() / 3)}, or give `unique=` to ask for the least compute"
        )
    if search.cautious and not repeats_data(runs).any():
        search = replace(search, epochs=1.0)  # nothing shows how much data repeats would save

    def best_on(unique: float) -> Points:
        return replace(search, unique=math.ceil(unique)).best(cap)

    least, most = float(runs.used.min()), float(runs.used.max())
    amounts = np.geomspace(max(1.0, least / BELOW_TRIED), REACH * most, AMOUNTS)
    path = best_on(amounts[0])
    while len(path) < AMOUNTS and forecast(surface, path[-1:], SURELY).high[0] > loss:
        path = Points.join(path, best_on(amounts[len(path)]))
    amounts, centre = amounts[: len(path)], surface.log_loss(path)
    unique = shown = _least_shown(search, loss, cap)
    if centre.min() <= target:
        first = int((centre <= target).argmax())
        bracket = amounts[max(first - 1, 0)], amounts[first]
        unique = min(shown, _least(lambda x: surface.log_loss(best_on(x))[0] <= target, *bracket, 0.01))
    if unique == math.inf:
        closest = replace(search, unique=float(math.ceil(amounts[centre.argmin()])))
        # A floor must show among the runs: their gains shrink, and even the last one kept up falls short.
        tried = surface.log_loss(Points.join(*map(best_on, (least, 2 * least, most / 2, most))))
        first_gain, last_gain = tried[::2] - tried[1::2]
        shrinks = last_gain <= max(LEVELLING * first_gain, search.settings.effective_tolerance)
        levels_off = shrinks and tried[-1] - last_gain * math.log2(REACH) > target
        raise _out_of_reach(closest, loss, cap, best_on(NEXT_STEP * most), levels_off=bool(levels_off))

    unique = math.ceil(unique)
    luck = np.random.default_rng(1).standard_normal((200, 1)) * np.sqrt(surface.noise(path))
    draws = np.minimum(crossings(centre + departures(surface, path) + luck, amounts, target), shown)
    needed = Interval.around(unique, draws, search.level)
    best = recommend(replace(search, unique=unique), cap)
    others = np.array([centre, *(x.log_loss(path) for x in search.fit.jackknife)])
    swing = Interval.around(unique, np.minimum(crossings(others, amounts, target), shown), 1.0)
    if swing.high > UNSTEADY * swing.low:
        test = best_on(min(max(unique, most), NEXT_STEP * most))
        high = format_quantity(swing.high) if swing.high < math.inf else "more than the runs can speak for"
        finding = Finding(
            FindingCode.UNSTEADY,
            f"Leaving out one run moves this amount between {format_quantity(swing.low)} and {high}.",
            f"Before collecting that much, add a run of {_test_text(search, test)}.",
        )
        best = replace(best, findings=(finding, *best.findings))
    needed = Interval(unique, min(needed.low, swing.low), max(needed.high, swing.high))
    return replace(best, target=float(search.fit.scale.from_loss(loss)), least_data=needed)


def crossings(curves: Floats, amounts: Floats, level: float) -> Floats:
    """Where each row first falls to the level, interpolated in log amounts; infinite if it never does."""
    rising = -np.minimum.accumulate(curves, axis=1)
    return np.exp([np.interp(-level, row, np.log(amounts), right=np.inf) for row in rising])


def _least(is_enough: Callable[[float], bool], low: float, high: float, precision: float) -> float:
    """Bisection that ends on an amount that is enough, as `high` is. A root finder may end just short."""
    while high > (1 + precision) * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return float(high)


def _least_shown(search: Search, loss: float, cap: Budget | None) -> float:
    """The least data on which an allowed run has in fact reached the loss."""
    found = search.fit.evidence.checkpoints
    if found is None:
        return math.inf
    reached = (found.loss <= loss) & is_allowed(search, found.points)
    if cap:
        reached &= cap.cost(found.points) <= cap.amount
    return float(found.points.used[reached].min(initial=math.inf))


def _out_of_reach(
    search: Search, loss: float, cap: Budget | None, test: Points | None = None, *, levels_off: bool = True
) -> OutOfReach:
    """It takes a floor to rule a target out. Short of one, `test` would tell, or else the closest run."""
    best, metric = recommend(search, cap), search.fit.scale
    within = f" within {cap}" if cap else " within the search" if best.edges else ""
    target = f"{'a loss of' if metric.name == 'loss' else metric.name} {float(metric.from_loss(loss)):g}"
    hope = float(metric.to_loss([best.forecast.low, best.forecast.high]).min())
    if search.cautious and (hope <= loss or not levels_off):
        run = _test_text(search, test or best.point)
        error: OutOfReach = ReachUnknown(
            f"it is unknown whether any run{within * bool(cap)} can reach {target}: none is forecast to, "
            f"but the runs show no floor that rules it out. A run of {run} would tell more"
        )
    else:
        verb = "is expected to reach" if search.cautious else "reaches"
        error = OutOfReach(f"no run{within} {verb} {target}. The closest: {best.message}")
    error.best = best
    return error


def _test_text(search: Search, run: Points) -> str:
    """Without the data that it would leave unread."""
    return point_text(run.at(unique=run.used), search.settings.effective_unit)
