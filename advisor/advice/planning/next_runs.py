"""The next runs of a sweep, each with its reason, and whether more would still change anything."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ...data.arrays import Floats, Mask, Points
from ...data.display import Displayed, Row, Summary
from ...data.intervals import Forecast, Interval
from ...data.quantities import counted, format_quantity
from ...errors import AdvisorError
from ...forecast.distances import Reach
from ...forecast.hyperparameters.space import Trials
from ..allocation.costs import Budget, CostUnit, cost_number, unit_text
from ..allocation.recommendation import plain_epochs
from .candidates import SAME_RUN, Candidates, l_shape, matches
from .goals import Goal
from .selection import Limits, Uncertainty, best_basket, rank, shortlist

Design = Literal["informative", "l-shape"]

# Runs planned ahead when the user sets no cap; the plan is made again long before so many have finished.
HORIZON = 32
# Runs in progress that are weighed, dearest first; memory is quadratic in this.
_MOST_RUNNING = 256
# With fewer runs than this the belief is mostly its prior: a plan makes up the number, and settles nothing.
_ENOUGH_RUNS, _RUNS_PER_AXIS = 6, 2
# A plan that narrows the interval by less than this share is of no help, and with plenty of runs, empty.
_LEAST_NARROWING, _PLENTY_OF_RUNS = 0.02, 12
# The chance that the planned runs change the choice, under which it is called settled.
_SETTLED_CHANCE = 0.1


class NothingAffordable(AdvisorError):
    """Every candidate costs more than the budget."""


@dataclass(frozen=True, repr=False)
class PlannedRun(Displayed):
    """`forecast` is None until enough runs have finished for a fit."""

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
    trunk: str | None = None
    """For a cooldown branch, the run to resume at `branched_at`. `cost` is then that of the decay."""
    branched_at: float | None = None

    @property
    def row(self) -> Row:
        config = {f"config.{name}": value for name, value in self.config.items()}
        what = {"size": self.size, "params": self.params, "unique": self.unique, "epochs": self.epochs}
        cost = {unit_text(self.cost_unit): cost_number(self.cost, self.cost_unit)}
        return what | config | cost | {"forecast": self.forecast, "reason": self.reason}

    def summary(self) -> Summary:
        return Summary(self.reason, [{**self.row, "reason": None}])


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

    def summary(self) -> Summary:
        more = f"Plan again as these finish, or launch {counted(len(self.later), 'more run')} now"
        notes = [f"{more} with a higher `count=`."] if self.later else []
        return Summary(self.message, [run.row for run in self], notes)


@dataclass(frozen=True, eq=False)
class Sweep:
    """Where a sweep stands. Runs are as they were planned, with the hyperparameters that it tunes."""

    ended: Trials
    running: Trials
    fitted: int  # runs that the belief rests on
    forecast: Callable[[Trials], list[Forecast[float]]] | None  # None while they are too few

    @property
    def owed(self) -> int:
        """How many more runs a fit will need."""
        enough = _ENOUGH_RUNS + _RUNS_PER_AXIS * len(self.ended.config)
        return max(0, enough - self.fitted - len(self.running))

    def only(self, names: Sequence[str]) -> Sweep:
        return replace(self, ended=self.ended.only(names), running=self.running.only(names))

    def has(self, candidates: Candidates) -> Mask:
        return matches(candidates.trials(self.ended.config), Trials.join(self.ended, self.running)) > 0


def affordable(candidates: Candidates, budget: Budget) -> Candidates:
    costs = candidates.costs(budget)
    if costs.min() > budget.amount:
        raise NothingAffordable(
            f"no candidate fits in {budget}; the cheapest costs {cost_number(costs.min(), budget.unit)}, "
            "so raise `budget=` or offer smaller runs"
        )
    return candidates[np.flatnonzero(costs <= budget.amount)]


def next_runs(
    sweep: Sweep,
    candidates: Candidates,
    goal: Goal,
    budget: Budget,
    *,
    count: int,
    most: int,
    design: Design,
    tolerance: float,
) -> Plan:
    trials, costs = candidates.trials(sweep.ended.config), candidates.costs(budget)
    bought = so_far = Trials.join(sweep.ended, sweep.running)
    open_ = ~sweep.has(candidates)
    if not open_.any():
        return Plan([], message="Every candidate within the budget has been run or is running.")
    if design == "l-shape":
        rows = np.array(_l_basket(candidates.points, costs, open_, budget.amount, most))
    else:
        rows = np.flatnonzero(open_)
        rows = rows[shortlist(goal, trials[rows], costs[rows])]
    running = sweep.running[sweep.running.known]
    running = running[np.argsort(-running.points.work)[:_MOST_RUNNING]]
    start = Uncertainty.of(goal, Trials.join(trials[rows], running))
    start = start.after(*range(len(rows), len(rows) + len(running)))
    prices = np.r_[costs[rows], np.full(len(running), np.inf)]
    basket = list(range(len(rows)))
    if design == "informative":
        limits = Limits(budget.amount, max(1, sweep.owed), most)
        basket = rank(start, best_basket(start, prices, limits), prices)

    runs, known = [], start
    expected = sweep.forecast(trials[rows[basket]]) if sweep.forecast else [None] * len(basket)
    for place, row, loss in zip(basket, rows[basket].tolist(), expected, strict=True):
        run, before, known = trials[[row]], known, known.after(place)
        gain = 1 - known.left / before.left if before.left else 0.0
        narrowing = 1 - (1 - gain) ** 0.5
        reason = f"{_novelty(run, so_far, bought)}; narrows the target's interval by {_share(narrowing)}"
        if branch := candidates.branches[row] if candidates.branches else None:
            epoch = format_quantity(branch.start / run.points.unique[0])
            reason += f"; branch from {branch.trunk} at epoch {epoch} and decay to the end"
        runs.append(
            PlannedRun(
                params=float(run.points.params[0]),
                unique=float(run.points.unique[0]),
                seen=float(run.points.seen[0]),
                epochs=plain_epochs(run.points.epochs[0]),
                cost=float(costs[row]),
                cost_unit=budget.unit,
                forecast=loss,
                gain=gain,
                reason=reason,
                size=candidates.names[row],
                config=dict(candidates.configs[row]),
                trunk=branch.trunk if branch else None,
                branched_at=branch.start if branch else None,
            )
        )
        bought = Trials.join(bought, run)

    spending = (
        f"{counted(len(runs), 'run')}, for {_share(costs[rows[basket]].sum() / budget.amount)} of the budget"
    )
    if not sweep.forecast:
        basis = "priors alone" if not sweep.fitted else f"priors and {counted(sweep.fitted, 'finished run')}"
        return Plan(runs[:count], runs[count:], message=f"A starting design, from {basis}: {spending}.")
    shifts = np.random.default_rng(0).standard_normal((500, len(known.shifts))) @ known.shifts
    settled = sweep.fitted >= _ENOUGH_RUNS and goal.chance_of_change(shifts, tolerance) < _SETTLED_CHANCE
    wide, narrow = (Interval.normal(0, each.left, 0.9).high for each in (start, known))
    if narrow <= (1 - _LEAST_NARROWING) * wide:
        message = f"{spending}, would narrow {goal.subject} from ±{100 * wide:.3g}% to ±{100 * narrow:.3g}%."
        these = "More runs within this budget" if design == "informative" else "They"
        message += f" {these} are unlikely to change the recommendation." * settled
    else:
        unchanged = f"{goal.subject} would stay near ±{100 * wide:.2g}%"
        if design == "informative" and sweep.fitted >= _PLENTY_OF_RUNS:
            runs, message = [], f"No affordable run would help: {unchanged}."
        else:
            message = f"{spending}, would only check the fit: {unchanged}."
        message += " It takes runs nearer to the target, and so a larger budget, to narrow it."
    return Plan(runs[:count], runs[count:], settled=settled, message=message)


def _l_basket(points: Points, costs: Floats, open_: Mask, budget: float, most: int) -> list[int]:
    """Layer by layer, so a larger budget buys a thicker L."""
    basket: list[int] = []
    for row in np.lexsort((costs, l_shape(points))).tolist():
        if open_[row] and costs[row] <= budget and len(basket) < most:
            basket.append(row)
            budget -= costs[row]
    return basket


def _novelty(run: Trials, so_far: Trials, bought: Trials) -> str:
    """`bought` are the runs so far, and those ranked above this one."""
    if not len(bought):
        return "Anchors the level of the loss"
    beyond = len(so_far) and _record(run, so_far)
    return _record(run, bought) or (
        "Also lies beyond the runs so far" if beyond else "Fills a gap between runs"
    )


def _record(run: Trials, bought: Trials) -> str | None:
    params, unique, seen, epochs, compute = Reach.of(bought.points).beyond(run.points)[:, 0]
    firsts = {
        "Largest model so far": params,
        "Smallest model so far": -params,
        "Most data so far": unique,
        "Least data so far": -unique,
        "Most epochs so far": epochs,
        "Fewest epochs so far": -epochs,
        "Longest run so far": seen * 0.99,  # ties go to data or epochs, which say more
        "Shortest run so far": -seen * 0.99,
        "Most compute so far": compute / 2,
        "Least compute so far": -compute / 2,
    }
    for name, (value,) in run.config.items():
        tried = bought.config[name]
        firsts[f"Highest {name} so far"] = 0.1 * (value > np.nanmax(tried, initial=-np.inf) > -np.inf)
        firsts[f"Lowest {name} so far"] = 0.1 * (value < np.nanmin(tried, initial=np.inf) < np.inf)
    first = max(firsts, key=firsts.__getitem__)
    return first if firsts[first] > SAME_RUN / 2 else None


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"
