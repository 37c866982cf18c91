"""The least compute, or the least data, that reaches a given loss."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...data.arrays import Floats, Points
from ...data.intervals import Interval
from ...data.quantities import format_quantity
from ...errors import AdvisorError, NotEnoughData
from ...fitting.holdout import repeats_data
from ...forecast.surface.base import departures
from .costs import Budget
from .optimiser import VARIED, Optimiser
from .recommendation import Recommendation
from .search import REACH, ROUGH, Optimum, round_epochs

# Budgets in one scan, and how often a scan is repeated between the two that bracket the answer.
BUDGETS, ZOOMS = 12, 3
# Amounts of data are scanned at this ratio, from this far below the least tried.
DATA_RATIO, BELOW_TRIED = 2.0, 4.0


class OutOfReach(AdvisorError):
    """No run reaches the target loss; `best` comes closest."""

    best: Recommendation


def least_compute(optimiser: Optimiser, loss: float, cap: Budget | None) -> Recommendation:
    """The least costly run whose central forecast reaches `loss`, in the cap's unit."""
    meter = cap or Budget.compute(1.0, optimiser.settings)
    found = least_budget(optimiser, math.log(loss), cap, meter)
    if found is None:
        raise _out_of_reach(optimiser, loss, cap)
    budget, run = found
    region = optimiser.search(budget).region
    if region.rounded and not region.snapped and run.epochs[0] > 1:
        run = _in_round_epochs(optimiser, run, loss, cap, meter)
        region = optimiser.search(replace(meter, amount=float(meter.cost(run)[0]))).region
    return optimiser.describe(Optimum.of(region, run))


def _in_round_epochs(
    optimiser: Optimiser, run: Points, loss: float, cap: Budget | None, meter: Budget
) -> Points:
    """The cheapest such run near this one that reaches the loss too, or this one if there is none."""
    params = [float(f"{x:.3g}") for x in run.params[0] * np.geomspace(0.5, 2, 140)]
    lengths = np.unique(round_epochs(run.seen * np.geomspace(1, 1.25, 12), run.unique[0]))
    near = Points.of(params, run.unique, lengths[:, None])
    costs = np.where(optimiser.surface.log_loss(near) <= math.log(loss), meter.cost(near), np.inf)
    return near[[int(costs.argmin())]] if costs.min() < (cap.amount if cap else np.inf) else run


def least_budget(
    optimiser: Optimiser, log_loss: float, cap: Budget | None, meter: Budget
) -> tuple[Budget, Points] | None:
    """The least that reaches this log loss, in the meter's unit, and its run; None if the cap does not."""
    run = optimiser.optimum(cap)
    if optimiser.surface.log_loss(run)[0] > log_loss:
        return None
    low, high = (float(meter.cost(x)[0]) for x in (optimiser.cheapest, run))
    if optimiser.cautious:  # a run cheaper than any result may learn nothing, whatever is forecast for it
        low = max(low, float(meter.cost(optimiser.scale).min()))
    for _ in range(ZOOMS + 1):
        if high <= 1.001 * low:
            break
        amounts = np.geomspace(low, high, BUDGETS + 1)[1:-1]
        runs = optimiser.optima(meter, amounts)
        first = int(np.append(optimiser.surface.log_loss(runs) <= log_loss, True).argmax())
        low = amounts[first - 1] if first else low
        if first < len(amounts):
            high, run = amounts[first], runs[[first]]
    return replace(meter, amount=min(float(high) * (1 + 1e-9), cap.amount if cap else math.inf)), run


def least_data(optimiser: Optimiser, loss: float, cap: Budget | None) -> Recommendation:
    """The best run on the least data whose central forecast reaches `loss`, with that amount's interval."""
    runs, surface, target = optimiser.scale, optimiser.surface, math.log(loss)
    if runs.used.max() < VARIED * runs.used.min():
        raise NotEnoughData(
            "every run has the same amount of data, so they cannot tell how much is needed; add a run on "
            f"{format_quantity(runs.used.max() / 3)}, or give `unique=` to ask for the least compute"
        )
    if optimiser.cautious and not repeats_data(runs).any():
        optimiser = replace(optimiser, epochs=1.0)  # nothing shows how much data repeats would save

    def best_on(unique: float) -> Points:
        return replace(optimiser, unique=unique).optimum(cap, ROUGH if optimiser.cautious else None)

    low, high = max(1.0, runs.used.min() / BELOW_TRIED), REACH * runs.used.max()
    amounts = np.geomspace(low, high, min(math.ceil(math.log(high / low, DATA_RATIO)), 24) + 1)
    path = Points.join(*map(best_on, amounts.tolist()))
    centre = surface.log_loss(path)
    shown = _least_shown(optimiser, loss, cap)
    if centre.min() > target and shown == math.inf:
        raise _out_of_reach(replace(optimiser, unique=float(amounts[centre.argmin()])), loss, cap)

    unique = shown
    if centre.min() <= target:
        first = int((centre <= target).argmax())
        low, unique = amounts[max(first - 1, 0)], amounts[first]
        while unique > 1.01 * low:
            middle = math.sqrt(low * unique)
            low, unique = (
                (low, middle) if surface.log_loss(best_on(middle))[0] <= target else (middle, unique)
            )
    unique = math.ceil(min(unique, shown))
    luck = np.random.default_rng(1).standard_normal((200, 1)) * np.sqrt(surface.noise(path))
    draws = np.minimum(crossings(centre + departures(surface, path) + luck, amounts, target), shown)
    best = replace(optimiser, unique=unique).recommend(cap)
    needed = Interval.around(unique, draws, optimiser.level)
    return replace(best, target=float(optimiser.metric.from_loss(loss)), least_data=needed)


def crossings(curves: Floats, amounts: Floats, level: float) -> Floats:
    """Where each row first falls to the level, interpolated in log amounts; infinite if it never does."""
    rising = -np.minimum.accumulate(curves, axis=1)
    return np.exp([np.interp(-level, row, np.log(amounts), right=np.inf) for row in rising])


def _least_shown(optimiser: Optimiser, loss: float, cap: Budget | None) -> float:
    """The least data on which an allowed run has in fact reached the loss."""
    found = optimiser.checkpoints
    if found is None:
        return math.inf
    reached = (found.loss <= loss) & optimiser.allows(found.points.params)
    if cap:
        reached &= cap.cost(found.points) <= cap.amount
    return float(found.points.used[reached].min(initial=math.inf))


def _out_of_reach(optimiser: Optimiser, loss: float, cap: Budget | None) -> OutOfReach:
    best, metric = optimiser.recommend(cap), optimiser.metric
    within = f" within {cap}" if cap else " within the search" if best.edges else ""
    target = f"{'a loss of' if metric.name == 'loss' else metric.name} {float(metric.from_loss(loss)):g}"
    verb = "is expected to reach" if optimiser.cautious else "reaches"
    error = OutOfReach(f"no run{within} {verb} {target}. The closest: {best.message}")
    error.best = best
    return error
