"""The next runs of a sweep, each with its reason, and whether more would still change anything."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ...data.arrays import Floats, Mask, Points
from ...data.display import Displayed, Summary, attributes
from ...data.quantities import counted, format_quantity
from ...errors import AdvisorError
from ...forecast.distances import Reach
from ...forecast.surface.base import Forecast, Surface
from ..allocation.costs import Budget, CostUnit
from ..allocation.optimiser import forecasts
from ..allocation.recommendation import Uncertain
from .candidates import Candidates, l_shape, matches
from .selection import Limits, Uncertainty, best_basket, rank, shortlist

Design = Literal["informative", "l-shape"]

# Runs planned ahead when the user sets no cap; the plan is made again long before so many have finished.
HORIZON = 32
# Targets weighed; more are thinned evenly, since near neighbours ask for the same runs.
_MOST_TARGETS = 64
# Runs in progress that are weighed, dearest first; memory is quadratic in this.
_MOST_RUNNING = 256
# With fewer runs than this the belief is mostly its prior: a plan makes up the number, and settles nothing.
_ENOUGH_RUNS = 6
# The chance that the planned runs change the choice, under which it is called settled.
_SETTLED_CHANCE = 0.1


class NothingAffordable(AdvisorError):
    """Every candidate costs more than the budget."""


@dataclass(frozen=True, repr=False)
class PlannedRun(Displayed):
    """`forecast` is None until some run has finished."""

    params: float
    unique: float
    seen: float
    epochs: float
    cost: float
    cost_unit: CostUnit
    forecast: Forecast[float] | None
    gain: float
    """The share of the variance at the target that it removes, given the runs ranked above it."""
    reason: str
    size: str | None = None
    config: dict[str, Any] = field(default_factory=dict)

    def _summary(self) -> Summary:
        shown = ("size", "params", "unique", "epochs", "config", "cost", "forecast")
        return Summary(self.reason, [attributes(self, *shown)])


class Plan(Displayed, list[PlannedRun]):
    """The runs to launch now, best value first. The rest of the budget is kept for those in `later`."""

    def __init__(
        self,
        runs: Sequence[PlannedRun],
        later: Sequence[PlannedRun] = (),
        *,
        settled: bool = False,
        message: str = "",
    ) -> None:
        super().__init__(runs)
        self.later, self.settled, self.message = list(later), settled, message

    def _summary(self) -> Summary:
        later = f" Launch these {len(self)} now; the rest are in `later`." if self.later else ""
        return Summary(
            self.message + later, [{**run._summary().rows[0], "reason": run.reason} for run in self]
        )


@dataclass(frozen=True, eq=False)
class Sweep:
    """Where a sweep stands: the belief, the runs that ended, and those in progress, as planned."""

    surface: Surface
    ended: Points
    running: Points
    fitted: int  # runs that the belief rests on


def next_runs(
    sweep: Sweep,
    candidates: Candidates,
    targets: Points,
    budget: Budget,
    *,
    count: int,
    most: int,
    design: Design,
    tolerance: float,
) -> Plan:
    costs = budget.cost(candidates.points)
    if costs.min() > budget.amount:
        raise NothingAffordable(
            f"no candidate fits in {budget}; the cheapest costs {format_quantity(costs.min())}, "
            "so raise the budget or add smaller ones"
        )
    bought = Points.join(sweep.ended, sweep.running)
    open_ = (costs <= budget.amount) & (matches(candidates.points, bought) == 0)
    if not open_.any():
        return Plan([], message="Every candidate within the budget has been run or is running.")
    targets = targets[:: math.ceil(len(targets) / _MOST_TARGETS)]
    if design == "l-shape":
        rows = np.array(_l_basket(candidates.points, costs, open_, budget.amount, most))
    else:
        rows = np.flatnonzero(open_)
        rows = rows[shortlist(sweep.surface, candidates.points[rows], targets, costs[rows])]
    running = sweep.running[np.argsort(-sweep.running.work)[:_MOST_RUNNING]]
    known = Uncertainty.of(sweep.surface, Points.join(candidates.points[rows], running), targets)
    known = known.after(*range(len(rows), len(rows) + len(running)))
    prices = np.r_[costs[rows], np.full(len(running), np.inf)]
    basket = list(range(len(rows)))
    if design == "informative":
        limits = Limits(budget.amount, max(1, _ENOUGH_RUNS - sweep.fitted - len(running)), most)
        basket = rank(known, best_basket(known, prices, limits), prices)

    runs, start = [], known
    expected = forecasts(sweep.surface, candidates.points[rows[basket]])
    for place, row, loss in zip(basket, rows[basket], expected, strict=True):
        point, before, known = candidates.points[[row]], known, known.after(place)
        runs.append(
            PlannedRun(
                params=float(point.params[0]),
                unique=float(point.unique[0]),
                seen=float(point.seen[0]),
                epochs=float(point.epochs[0]),
                cost=float(costs[row]),
                cost_unit=budget.unit,
                forecast=loss if sweep.fitted else None,
                gain=1 - known.left / before.left if before.left else 0.0,
                reason=f"{_novelty(point, bought)}; narrows the target {_narrowing(before, known)}",
                size=candidates.names[row],
                config=dict(candidates.configs[row]),
            )
        )
        bought = Points.join(bought, point)

    unchanged = _chance_of_change(sweep.surface, targets, known.shifts, tolerance) < _SETTLED_CHANCE
    settled = unchanged and sweep.fitted >= _ENOUGH_RUNS
    message = (
        f"{counted(len(runs), 'run')} costing {format_quantity(costs[rows[basket]].sum())} "
        f"of {budget} would narrow the forecast at the target {_narrowing(start, known)}."
    )
    if not sweep.fitted:
        message = f"No run has finished, so this starting design rests on priors alone. {message}"
    if settled:
        message += " More runs within this budget are unlikely to change the recommendation."
    return Plan(runs[:count], runs[count:], settled=settled, message=message)


def _l_basket(points: Points, costs: Floats, open_: Mask, budget: float, most: int) -> list[int]:
    """Layer by layer, so a larger budget buys a thicker L."""
    basket: list[int] = []
    for row in np.lexsort((costs, l_shape(points))).tolist():
        if open_[row] and costs[row] <= budget and len(basket) < most:
            basket.append(row)
            budget -= costs[row]
    return basket


def _chance_of_change(surface: Surface, targets: Points, lessons: Floats, tolerance: float) -> float:
    """That the coming results put another target clearly ahead of today's best on the same data.

    Where no two targets share their data there is no choice, so: that a forecast moves by the tolerance.
    """
    now = surface.log_loss(targets)
    shifts = np.random.default_rng(0).standard_normal((500, len(lessons))) @ lessons
    all_fresh = (targets.unique == targets.seen).all()
    data = np.zeros(len(targets)) if all_fresh else targets.unique
    choices = [rows for value in np.unique(data) if len(rows := np.flatnonzero(data == value)) > 1]
    if not choices:
        return float(np.mean(np.abs(shifts).max(axis=1) > tolerance))
    then = now + shifts
    behind = [then[:, rows[now[rows].argmin()]] - then[:, rows].min(axis=1) for rows in choices]
    return float(np.mean(np.max(behind, axis=0) > tolerance))


def _novelty(point: Points, bought: Points) -> str:
    if not len(bought):
        return "Anchors the level of the loss"
    params, unique, seen, epochs, compute = Reach.of(bought).beyond(point)[:, 0]
    firsts = {
        "Largest model so far": params,
        "Smallest model so far": -params,
        "Most data so far": unique,
        "Least data so far": -unique,
        "Most epochs so far": epochs,
        "Longest run so far": seen * 0.99,  # ties go to data or epochs, which say more
        "Most compute so far": compute / 2,
    }
    first = max(firsts, key=firsts.__getitem__)
    return first if firsts[first] > 0.05 else "Fills a gap between runs"


def _narrowing(before: Uncertainty, after: Uncertainty) -> str:
    """Of half the 90% interval at the targets, as a share of the loss."""
    wide, narrow = (100 * Uncertain.normal(0, known.left, 0.9).high for known in (before, after))
    return f"from ±{wide:.3g}% to ±{narrow:.3g}%"
