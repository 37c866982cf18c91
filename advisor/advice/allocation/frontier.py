"""How the best run changes with compute."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats, Points
from ...data.intervals import Interval
from ...fitting.holdout import ONE_EPOCH
from ...forecast.surface.base import departures
from .costs import Budget, cost_text
from .optimiser import Optimiser
from .recommendation import Recommendation
from .search import REACH

# Budgets along a frontier: enough for a smooth line over its three to six decades.
STEPS = 16
# Epochs must fall to this share of their peak to count as turning back: in a bare law, and in a fit to runs,
# whose surface wobbles.
_TURN, _FITTED_TURN = 0.98, 0.8
# "Larger is worse" is checked at this many times the best size, with this many standard deviations to spare.
_LARGER, _SURE = 3.0, 1.28


@dataclass(frozen=True)
class Frontier:
    """`budgets` and `threshold` are in the steps' `cost_unit`."""

    budgets: tuple[float, ...]
    steps: tuple[Recommendation, ...]
    best: Recommendation
    """The best that the data allows, at any compute."""
    threshold: Interval[float] | None
    """The compute past which epochs should fall; None unless the runs show that."""
    largest_params: Interval[float] | None
    """The size past which a larger model is worse; None unless the runs show that."""

    overfitting_seen: bool = False

    @property
    def message(self) -> str:
        best, sentences = self.best, []
        if self.threshold:
            amount = cost_text(self.threshold.value, best.cost_unit)
            sentences.append(f"Past {amount}, put further compute into size and train for fewer epochs.")
        if self.largest_params:
            sentences.append(f"Past {self.largest_params} parameters, a larger model is worse on this data.")
        elif self.overfitting_seen:
            sentences.append("The runs do not show a size past which a larger model is worse on this data.")
        if best.edges:
            sentences.append("More compute helps over this whole range.")
        else:
            sentences.append(f"There is no known gain from more than {cost_text(best.cost, best.cost_unit)}.")
        return " ".join(sentences)


def frontier(optimiser: Optimiser, works: Floats | None, overfitting_seen: bool) -> Frontier:
    """The best run at each ascending cap on params x seen; by default up to past the last useful one."""
    best = optimiser.recommend(None)
    works = default_works(optimiser, best.point) if works is None else works
    budgets = [Budget.compute(float(work), optimiser.settings) for work in works]
    steps = [optimiser.recommend(budget) for budget in budgets]
    supported = overfitting_seen or not len(optimiser.runs)
    return Frontier(
        budgets=tuple(budget.amount for budget in budgets),
        steps=tuple(steps),
        best=best,
        threshold=_threshold(optimiser, works, steps, best) if supported else None,
        largest_params=_largest_params(optimiser, steps, best) if supported else None,
        overfitting_seen=overfitting_seen and bool(len(optimiser.runs)),
    )


def default_works(optimiser: Optimiser, best: Points) -> Floats:
    """`best` is the run to choose with no budget."""
    runs, top = optimiser.scale, float(best.work[0])
    last = min(3 * top, REACH * float(runs.params.max() * max(runs.seen.max(), optimiser.unique or 0)))
    first = min(float(runs.params.min()) * (optimiser.unique or float(runs.seen.min())), last / 1000)
    least = 2 * float(optimiser.cheapest.work[0])
    return np.geomspace(max(first, least), max(last, 2 * least), STEPS)


def ratio_exponent(optimiser: Optimiser) -> Interval[float] | None:
    """With fresh data, the best seen per parameter grows as compute to this power.

    Taken from a tenth to ten times the largest run. None where size never varied, or there is no optimum.
    """
    works = float(optimiser.scale.work.max()) * np.array([0.1, 10.0])
    # The exponent describes the fit, so doubt must not tilt it.
    found = [replace(optimiser, cautious=False).search(Budget.work(work)) for work in works]
    if optimiser.holds_size or any(each.edges for each in found):
        return None
    optima = Points.join(*(each.run for each in found))
    decades = math.log(works[1] / works[0])
    exponent = float(np.diff(np.log(optima.seen / optima.params))[0]) / decades

    # An error that tilts an equal-compute line moves its lowest point by the tilt over the curvature.
    steps = np.linspace(-1, 1, 7)
    seen = optima.seen[:, None] * np.exp(-steps)
    lines = Points.of(optima.params[:, None] * np.exp(steps), seen, seen)
    centre = optimiser.surface.log_loss(lines)
    curvature = 2 * np.polyfit(steps, centre.reshape(2, -1).T, 2)[0]
    tilts = departures(optimiser.surface, lines).reshape(-1, 2, len(steps)) @ steps / (steps @ steps)
    shifts = 2 * tilts / np.maximum(curvature, 1e-12)
    return Interval.around(exponent, exponent + (shifts[:, 1] - shifts[:, 0]) / decades, optimiser.level)


def _threshold(
    optimiser: Optimiser, works: Floats, steps: list[Recommendation], best: Recommendation
) -> Interval[float] | None:
    epochs, runs = np.array([step.epochs for step in steps]), optimiser.runs
    peak = int(np.argmax(epochs > epochs.max() * (1 - 1e-3)))
    # Rounding alone can make two neighbours one epoch apart.
    last = max(epochs[-1], best.epochs)
    fallen = last < (_FITTED_TURN if len(runs) else _TURN) * epochs[peak] and (
        not optimiser.cautious or last < epochs[peak] - 1
    )
    if not fallen or peak == 0 or epochs[peak] <= ONE_EPOCH or (len(runs) and works[peak] > runs.work.max()):
        return None
    finer = np.geomspace(float(works[peak - 1]), float(works[peak + 1]), 33)
    lengths = optimiser.optima(Budget.work(1.0), finer).epochs
    amount = Budget.compute(float(finer[lengths.argmax()]), optimiser.settings).amount
    # The peak may be at any budget whose own best epochs could be as many.
    rivals = [step.cost for step in steps if step.interval.epochs.high >= lengths.max() * (1 + 1e-3)]
    return Interval(amount, min([amount, *rivals]), max([amount, *rivals])) if amount < best.cost else None


def _largest_params(
    optimiser: Optimiser, steps: list[Recommendation], best: Recommendation
) -> Interval[float] | None:
    if any("model" in edge for edge in best.edges) or optimiser.holds_size:
        return None
    params, runs, surface = max(step.params for step in (best, *steps)), optimiser.runs, optimiser.surface
    if len(runs):
        pair = Points.join(best.point, replace(optimiser, params=_LARGER * params).optimum(None))
        contrast = np.array([-1.0, 1.0])
        doubt = math.sqrt(max(contrast @ surface.covariance(pair, pair) @ contrast, 0))
        if 2 * params > runs.params.max() or contrast @ surface.log_loss(pair) <= _SURE * doubt:
            return None
    return Interval(params, best.interval.params.low, max(params, best.interval.params.high))
