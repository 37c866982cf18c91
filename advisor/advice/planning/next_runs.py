"""The next runs of a sweep, each with its reason, and whether more would still change anything."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ...data.arrays import Floats, Ints, Mask, Points
from ...data.display import Displayed, Row, Summary
from ...data.intervals import Forecast
from ...data.quantities import counted, format_quantity
from ...data.recipes import parts_of
from ...data.sources import Source, SourceArrays, source_columns, sources_at
from ...errors import AdvisorError
from ...forecast.distances import Reach
from ...forecast.hyperparameters.space import Trials
from ..allocation.costs import Budget, CostUnit, cost_number, cost_text, unit_text
from ..allocation.recommendation import Recommendation, plain_epochs
from .candidates import SAME_RUN, Candidates, l_shape, matches
from .doubt import LEAST_NARROWING, doubt_text, reach_text
from .goals import Goal
from .selection import LEAST_GAIN, LEAST_GAIN_FOR_CHOICE, Crowding, Limits, Uncertainty, best_sweep, shortlist

Design = Literal["informative", "l-shape"]

# With no cap on the runs, a sweep is planned to have this many, or this many more than it has.
HORIZON, _LEAST_AHEAD = 32, 8
# Until this many runs have ended, their results would mislead more than steer: the opening plan stands.
OPENING_RUNS = 4
# A tuning sweep of up to this many runs starts with twins, whose values are at least these e-folds apart.
_SHORT_SWEEP, _OTHER_VALUE = 10, 0.2
# Candidates that are weighed jointly, in each octave of cost.
_SHORTLIST = 24
# Runs in progress that are weighed, dearest first; memory is quadratic in this.
_MOST_RUNNING = 256
# With fewer runs than this the belief is mostly its prior: a plan makes up the number, and settles nothing.
_ENOUGH_RUNS, _RUNS_PER_AXIS = 6, 2
# With this many runs, a plan that is of no help is empty.
_PLENTY_OF_RUNS = 12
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
    """The share of the variance about the big run that it removes, given the runs ranked above it."""
    reason: str
    size: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    trunk: str | None = None
    """For a cooldown branch, the run to resume at `branched_at`. `cost` is then that of the decay."""
    branched_at: float | None = None
    max_steps: int | None = None
    """Its optimizer steps, where the size of a batch is known."""
    sources: dict[str, Source] = field(default_factory=dict)
    base_model: str | None = None
    tuning: str | None = None
    """How the base model is tuned, such as "lora"; None for all of its weights."""

    @property
    def row(self) -> Row:
        config = {f"config.{name}": value for name, value in self.config.items()}
        what = {"size": self.size, "params": self.params, "unique": self.unique, "epochs": self.epochs}
        what |= {"base_model": self.base_model, "tuning": self.tuning} if self.base_model else {}
        what |= {name: column[0] for name, column in source_columns([self.sources]).items()}
        cost = {unit_text(self.cost_unit): cost_number(self.cost, self.cost_unit)}
        return what | config | cost | {"forecast": self.forecast, "reason": self.reason}

    def summary(self) -> Summary:
        return Summary(self.reason, [{**self.row, "reason": None}])


class Plan(Displayed, list[PlannedRun]):
    """The runs to launch now, in order. The rest of the budget is kept for those in `later`."""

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

    @property
    def is_opening(self) -> bool:
        return len(self.ended) < OPENING_RUNS

    @property
    def bought(self) -> Trials:
        return Trials.join(self.ended, self.running)

    @property
    def steering_runs(self) -> Points:
        return self.ended.points[: 0 if self.is_opening else None]

    @property
    def unweighed(self) -> Trials:
        """The dearest of the runs whose results the belief lacks."""
        runs = self.bought if self.is_opening else self.running
        runs = runs[runs.known]
        return runs[np.argsort(-runs.points.work)[:_MOST_RUNNING]]

    def only(self, names: Sequence[str]) -> Sweep:
        return replace(self, ended=self.ended.only(names), running=self.running.only(names))

    def has(self, candidates: Candidates) -> Mask:
        return matches(candidates.trials(self.ended.config), self.bought) > 0


def ahead(bought: int) -> int:
    """How many more runs to plan for, where the user sets no cap."""
    return max(HORIZON - bought, _LEAST_AHEAD)


def affordable(candidates: Candidates, budget: Budget, dearest: float | None) -> Candidates:
    costs, most = candidates.costs(budget), min(budget.amount, dearest or np.inf)
    if costs.min() > most:
        option = "budget" if costs.min() > budget.amount else "max_run_cost"
        raise NothingAffordable(
            f"no candidate fits in {cost_text(most, budget.unit)}; the cheapest costs "
            f"{cost_number(costs.min(), budget.unit)}, so raise `{option}=` or offer smaller runs"
        )
    return candidates[np.flatnonzero(costs <= most)]


def next_runs(
    sweep: Sweep,
    candidates: Candidates,
    steps: Floats,
    goal: Goal,
    best: Recommendation | None,
    budget: Budget,
    *,
    count: int,
    most: int,
    design: Design,
    tolerance: float,
) -> Plan:
    """`steps` are each candidate's, and `best` is what `recommend` names today."""
    trials, costs = candidates.trials(sweep.ended.config), candidates.costs(budget)
    if not (open_ := ~sweep.has(candidates)).any():
        return Plan([], message="Every candidate within the budget has been run or is running.")
    if design == "l-shape":
        rows = np.array(_l_basket(candidates.points, costs, open_, budget.amount, most), int)
    elif (rest := _rest_of_opening(sweep, trials, costs, goal, budget, most)) is not None:
        rows = rest
    else:
        rows = np.flatnonzero(open_)
        rows = rows[_most_telling(sweep, trials[rows], costs[rows], goal, budget.amount, most)]
    bought = so_far = sweep.bought
    pending = sweep.unweighed
    believed = goal.belief.about(Trials.join(pending, trials[rows]))
    start = Uncertainty.of(goal, believed).after(*range(len(pending)))

    runs, known = [], start
    expected = sweep.forecast(trials[rows]) if sweep.forecast else [None] * len(rows)
    for place, row, loss in zip(
        range(len(pending), len(believed.mean)), rows.tolist(), expected, strict=True
    ):
        before, known = known, known.after(place)
        gain = 1 - known.left / before.left
        narrowing = _share(1 - (1 - gain) ** 0.5)
        reason = (
            f"{_novelty(trials[[row]], so_far, bought)}; narrows the doubt about the big run by {narrowing}"
        )
        runs.append(_planned(candidates[np.array([row])], budget, steps[row], loss, gain, reason))
        bought = Trials.join(bought, trials[[row]])

    spending = f"{counted(len(runs), 'run')}, for {_share(costs[rows].sum() / budget.amount)} of the budget"
    shifts: Any = np.linalg.solve(np.linalg.cholesky(start.joint), goal.cross(believed))
    outlook = goal.outlook(shifts[: len(pending)], shifts[len(pending) :], tolerance)
    settled = (
        bool(sweep.forecast) and sweep.fitted >= _ENOUGH_RUNS and outlook.chance_of_change < _SETTLED_CHANCE
    )
    if sweep.is_opening or not sweep.forecast:
        basis = "alone" if sweep.is_opening else f"and {counted(len(sweep.ended), 'run')}"
        message = f"A starting design, from priors {basis}: {spending}."
    elif known.left <= (1 - LEAST_NARROWING) ** 2 * start.left:
        message = doubt_text(f"{spending},", outlook, best)
        these = "More runs within this budget" if design == "informative" else "They"
        message += f" {these} are unlikely to change the recommendation." * settled
    else:
        message = f"{spending}, would only check the fit."
        is_small = budget.amount < budget.cost(sweep.ended.points).max()
        if design == "informative" and sweep.fitted >= _PLENTY_OF_RUNS and (is_small or not runs):
            runs, message = [], "No affordable run would help."
        message += " It takes runs nearer to the big one, and so a larger budget, to narrow the doubt."
    if runs and goal.has_choice and not settled:
        message = f"{message} {reach_text(outlook.winners[0], bought.points, best)}".strip()
    return Plan(runs[:count], runs[count:], settled=settled, message=message)


def _most_telling(sweep: Sweep, trials: Trials, costs: Floats, goal: Goal, budget: float, most: int) -> Ints:
    """Of these candidates, in the order to launch them."""
    pending = len(sweep.unweighed)
    believed = goal.belief.about(Trials.join(sweep.unweighed, trials))
    kept = shortlist(goal, believed[pending + np.arange(len(trials))], costs, _SHORTLIST)
    believed = believed[np.r_[np.arange(pending), pending + kept]]
    chosen = best_sweep(
        Uncertainty.of(goal, believed).noisier(goal.remoteness(believed)).after(*range(pending)),
        np.r_[np.full(pending, np.inf), costs[kept]],
        Limits(budget, max(1, sweep.owed), most, LEAST_GAIN_FOR_CHOICE if goal.has_choice else LEAST_GAIN),
        Crowding.of(believed.points, sweep.bought.points) if goal.has_choice else None,
        anchored=not sweep.ended.config,  # it takes several large runs to show how hyperparameters act
    )
    rows: Ints = kept[np.array(chosen, int) - pending]
    is_short = len(rows) and len(sweep.bought) + len(rows) <= _SHORT_SWEEP
    return _with_twin(sweep.bought, trials, costs, rows) if trials.config and is_short else rows


def _with_twin(bought: Trials, trials: Trials, costs: Floats, rows: Ints) -> Ints:
    """So that two runs of the sweep differ in nothing but their hyperparameters.

    Otherwise a few runs' values may pass for a recipe that their scale sets, and go untuned by the fit.
    """
    if (matches(bought.only([]), bought) > 1).any():
        return rows
    head = rows[:0] if len(bought) else rows[[costs[rows].argmin()]]
    earlier, rest = Trials.join(bought, trials[head]), rows[~np.isin(rows, head)]
    twins = (matches(trials.only([]), earlier) > 0) & (costs <= costs[rest].max(initial=0))
    for name in trials.config:
        twins &= (
            np.abs(np.log((trials.config[name][:, None] + 1e-9) / (earlier.config[name] + 1e-9))).min(axis=1)
            > _OTHER_VALUE
        )
    if not twins.any():
        return rows
    twin = int(np.where(twins, costs, np.inf).argmin())
    replaced = twin if twin in rest else rest[(costs[rest] >= costs[twin]).argmax()]
    return np.array([*head, twin, *rest[rest != replaced]])


def _rest_of_opening(
    sweep: Sweep, trials: Trials, costs: Floats, goal: Goal, budget: Budget, most: int
) -> Ints | None:
    """If the runs so far are the first of the plan that the sweep began with, the others."""
    if not (sweep.is_opening and len(bought := sweep.bought)):
        return None
    unbegun = Sweep(bought[:0], bought[:0], 0, None)
    whole = budget.amount + float(budget.cost(bought.points).sum())
    rows = _most_telling(unbegun, trials, costs, goal, whole, most + len(bought))
    rest = rows[matches(trials[rows], bought) == 0]
    fits = len(rest) == len(rows) - len(bought) > 0 and costs[rest].sum() <= budget.amount
    return rest if fits else None


def _planned(
    run: Candidates, budget: Budget, steps: float, forecast: Forecast[float] | None, gain: float, reason: str
) -> PlannedRun:
    point, branch = run.points, run.branches[0] if run.branches else None
    if branch:
        epoch = format_quantity(branch.start / point.epoch_size[0])
        reason += f"; branch from {branch.trunk} at epoch {epoch} and decay to the end"
    sizes = {
        name: SourceArrays(np.where(np.isinf(x.unique), np.nan, x.unique), x.weight)
        for name, x in point.sources.items()
    }
    base_model, tuning = parts_of(str(point.choices[0]))
    return PlannedRun(
        params=float(point.params[0]),
        unique=float(point.unique[0]),
        seen=float(point.seen[0]),
        epochs=plain_epochs(point.epochs[0]),
        cost=float(run.costs(budget)[0]),
        cost_unit=budget.unit,
        forecast=forecast,
        gain=gain,
        reason=reason,
        size=run.names[0],
        config=dict(run.configs[0]),
        trunk=branch.trunk if branch else None,
        branched_at=branch.start if branch else None,
        max_steps=max(1, round(steps)) if np.isfinite(steps) else None,
        sources=sources_at(sizes, 0),
        base_model=base_model or None,
        tuning=tuning or None,
    )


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
