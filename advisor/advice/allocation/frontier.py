"""How the best run changes with compute."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats, Points
from ...data.quantities import format_quantity
from ...errors import AdvisorError
from ...forecast.surface.base import sample
from .costs import Budget
from .optimiser import Optimiser
from .recommendation import Recommendation, Uncertain
from .search import REACH, least_cost

# Budgets along a frontier: enough for a smooth line over its three to six decades.
STEPS = 16
# Epochs must fall this far from their peak to count as turning back; less is a wobble of the surface.
_TURN = 0.98


class OutOfReach(AdvisorError):
    """No run reaches the target loss; `best` comes closest."""

    best: Recommendation


@dataclass(frozen=True)
class Frontier:
    """`budgets` and `threshold` are in the steps' `cost_unit`."""

    budgets: tuple[float, ...]
    steps: tuple[Recommendation, ...]
    best: Recommendation
    """The best that the data allows, at any compute."""
    threshold: Uncertain | None
    """The compute past which epochs should fall; None if they never do."""
    largest_params: Uncertain | None
    """The size past which a larger model is worse; None if none within reach is."""

    @property
    def message(self) -> str:
        unit = self.best.cost_unit
        turn = (
            f"Past {self.threshold} {unit}, train for fewer epochs."
            if self.threshold
            else "The best number of epochs does not fall within this range of compute."
        )
        size = (
            f"Past {self.largest_params} parameters, a larger model is worse."
            if self.largest_params
            else "No model within reach is too large for this data."
        )
        enough = (
            "" if self.best.edges else f" More than {format_quantity(self.best.cost)} {unit} buys nothing."
        )
        return f"{turn} {size}{enough}"


def frontier(optimiser: Optimiser, works: Floats | None = None) -> Frontier:
    """The best run at each ascending cap on params x seen; by default up to past the last useful one."""
    best = optimiser.recommend(None)
    works = default_works(optimiser) if works is None else works
    budgets = [Budget.compute(float(work), optimiser.settings) for work in works]
    steps = [optimiser.recommend(budget) for budget in budgets]
    too_large = not any("model" in edge for edge in best.edges) and optimiser.params is None
    return Frontier(
        budgets=tuple(budget.amount for budget in budgets),
        steps=tuple(steps),
        best=best,
        threshold=_threshold(optimiser, works, steps),
        largest_params=Uncertain(best.params, best.interval.params.low, best.interval.params.high)
        if too_large
        else None,
    )


def default_works(optimiser: Optimiser) -> Floats:
    runs, top = optimiser.scale, float(optimiser.optimum(None).work[0])
    last = min(3 * top, REACH * float(runs.params.max() * max(runs.seen.max(), optimiser.unique or 0)))
    first = min(float(runs.params.min()) * (optimiser.unique or float(runs.seen.min())), last / 1000)
    least = 2 * float(optimiser.region(None).cheapest.work[0])
    return np.geomspace(max(first, least), max(last, 2 * least), STEPS)


def cheapest(optimiser: Optimiser, loss: float, cap: Budget | None) -> Recommendation:
    """The least costly run whose central forecast reaches `loss`, in the cap's unit."""
    budget = least_budget(optimiser, math.log(loss), cap, cap or Budget.compute(1.0, optimiser.settings))
    if budget is None:
        best = optimiser.recommend(cap)
        within = f" within {cap}" if cap else " within the search" if best.edges else ""
        error = OutOfReach(f"no run{within} reaches a loss of {loss:g}. The closest: {best.message}")
        error.best = best
        raise error
    best = optimiser.recommend(budget)
    return best if best.forecast.loss <= loss else replace(optimiser, cautious=False).recommend(budget)


def least_budget(optimiser: Optimiser, log_loss: float, cap: Budget | None, meter: Budget) -> Budget | None:
    """The least that reaches this log loss, in the meter's unit; None if nothing under the cap does."""
    surface, found = optimiser.surface, None
    floor = meter.cost(optimiser.region(None).cheapest)[0]
    while True:
        region, best = optimiser.search(cap)
        if surface.log_loss(region.place(best))[0] > log_loss:
            return found
        amount = least_cost(surface, region, meter, log_loss, best) * (1 + 1e-6)
        found = replace(meter, amount=min(amount, cap.amount) if cap else amount)
        # A long flat valley can hold several dips, so look for one that is clearly cheaper.
        cap = replace(meter, amount=0.95 * amount)
        if cap.amount <= floor:
            return found


def ratio_exponent(optimiser: Optimiser) -> Uncertain | None:
    """With fresh data, the best seen per parameter grows as compute to this power.

    Taken from a tenth to ten times the largest run. None if either optimum is on the edge of the search.
    """
    works = float(optimiser.scale.work.max()) * np.array([0.1, 10.0])
    found = [optimiser.search(Budget.work(work)) for work in works]
    if any(region.edges(spot) for region, spot in found):
        return None
    optima = Points.join(*(region.place(spot) for region, spot in found))
    decades = math.log(works[1] / works[0])
    exponent = float(np.diff(np.log(optima.seen / optima.params))[0]) / decades

    # An error that tilts an equal-compute line moves its lowest point by the tilt over the curvature.
    steps = np.linspace(-1, 1, 7)
    seen = optima.seen[:, None] * np.exp(-steps)
    lines = Points.of(optima.params[:, None] * np.exp(steps), seen, seen)
    centre = optimiser.surface.log_loss(lines)
    curvature = 2 * np.polyfit(steps, centre.reshape(2, -1).T, 2)[0]
    tilts = (sample(optimiser.surface, lines) - centre).reshape(-1, 2, len(steps)) @ steps / (steps @ steps)
    shifts = 2 * tilts / np.maximum(curvature, 1e-12)
    return Uncertain.around(exponent, exponent + (shifts[:, 1] - shifts[:, 0]) / decades, optimiser.level)


def _threshold(optimiser: Optimiser, works: Floats, steps: list[Recommendation]) -> Uncertain | None:
    from scipy.optimize import minimize_scalar

    epochs = np.array([step.epochs for step in steps])
    peak = int(np.argmax(epochs > epochs.max() * (1 - 1e-3)))
    if epochs[-1] > _TURN * epochs[peak] or peak == 0:
        return None
    turn = minimize_scalar(
        lambda log_work: -optimiser.optimum(Budget.work(math.exp(log_work))).epochs[0],
        bounds=tuple(np.log(works[[peak - 1, peak + 1]])),
        options={"xatol": 0.02},
    )
    # The peak may be at any budget whose own best epochs could be as many.
    rivals = [step.cost for step in steps if step.interval.epochs.high >= -turn.fun * (1 + 1e-3)]
    amount = Budget.compute(math.exp(turn.x), optimiser.settings).amount
    return Uncertain(amount, min([amount, *rivals]), max([amount, *rivals]))
