"""The least compute, or the least data, that reaches a given loss."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...data.arrays import Floats, Points
from ...data.intervals import Interval
from ...data.quantities import format_quantity
from ...errors import AdvisorError, NotEnoughData
from ...fitting.holdout import repeats_data
from ...forecast.surface.base import departures, forecast
from .costs import Budget
from .recommendation import Recommendation
from .recommender import is_allowed, recommend
from .search import REACH, Search, never_varied

# So many amounts of data are scanned, from this far below the least tried, until the whole of a
# forecast's interval at this level is under the target.
AMOUNTS, BELOW_TRIED, SURELY = 16, 4.0, 0.999


class OutOfReach(AdvisorError):
    """No run reaches the target loss; `best` comes closest."""

    best: Recommendation


def least_compute(search: Search, loss: float, cap: Budget | None) -> Recommendation:
    """The least costly run whose central forecast reaches `loss`, in the cap's unit."""
    if search.mixture and not cap:  # fresh data would take any budget
        cap = Budget.compute(REACH**2 * float(search.runs.work.max()), search.settings)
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

    amounts = np.geomspace(max(1.0, runs.used.min() / BELOW_TRIED), REACH * runs.used.max(), AMOUNTS)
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
        raise _out_of_reach(replace(search, unique=float(amounts[centre.argmin()])), loss, cap)

    unique = math.ceil(unique)
    luck = np.random.default_rng(1).standard_normal((200, 1)) * np.sqrt(surface.noise(path))
    draws = np.minimum(crossings(centre + departures(surface, path) + luck, amounts, target), shown)
    needed = Interval.around(unique, draws, search.level)
    best = recommend(replace(search, unique=unique), cap)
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


def _out_of_reach(search: Search, loss: float, cap: Budget | None) -> OutOfReach:
    best, metric = recommend(search, cap), search.fit.scale
    within = f" within {cap}" if cap else " within the search" if best.edges else ""
    target = f"{'a loss of' if metric.name == 'loss' else metric.name} {float(metric.from_loss(loss)):g}"
    verb = "is expected to reach" if search.cautious else "reaches"
    error = OutOfReach(f"no run{within} {verb} {target}. The closest: {best.message}")
    error.best = best
    return error
