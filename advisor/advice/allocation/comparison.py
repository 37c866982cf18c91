"""Recipes side by side: how each stands repetition, and the compute at which one overtakes another."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ...data.arrays import Floats, Points
from ...data.display import Displayed, Summary, grouped
from ...data.intervals import Forecast, Interval
from ...data.quantities import format_quantity
from ...data.scales import MetricScale
from .costs import Budget, CostUnit, cost_number, cost_text, unit_text
from .recommendation import Recommendation
from .search import Search

# Budgets scanned for a change of lead; the gap between recipes is near linear from one to the next.
STEPS = 24
# Up to this many recipes, every crossover and every finding is shown.
_FEW = 3


@dataclass(frozen=True)
class RecipeSummary:
    recipe: str
    runs: int
    overfitting: Interval[float] | None
    """`penalty1`'s P; None if no run of the recipe repeated its data."""
    one_epoch: Forecast[float]
    """Of the comparison's model on its data."""
    best: Recommendation
    rank: int = 1
    """By the forecast of `best`, from 1."""


@dataclass(frozen=True)
class Crossover:
    before: str
    after: str
    compute: Interval[float]
    """Between its ends the fits cannot tell the two apart; 0 or infinity if that outlasts the scan."""
    takes_lead: bool = True
    """Whether `after` is then the best of all the recipes."""

    def text(self, unit: CostUnit) -> str:
        low, high = self.compute.low, self.compute.high
        since, until = cost_number(low, unit), cost_number(high, unit)
        change = f"{self.after} overtakes {self.before} at {cost_text(self.compute.value, unit)}"
        if low and high < math.inf:
            return f"{change} ({since} to {until})."
        if low:
            return f"{change}, but the runs cannot tell them apart from {since} on."
        if high < math.inf:
            return f"{change}, but the runs cannot tell them apart below {until}."
        return f"{change}, but the runs cannot tell them apart at any budget."


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    unique: float
    params: float
    recipes: tuple[RecipeSummary, ...]
    crossovers: tuple[Crossover, ...]
    scanned: tuple[float, float]
    cost_unit: CostUnit
    notes: tuple[str, ...] = ()

    def summary(self) -> Summary:
        unit, (low, high) = self.cost_unit, self.scanned
        # Among many recipes, only a change at the top bears on what to train.
        changes = [x.text(unit) for x in self.crossovers if x.takes_lead or len(self.recipes) <= _FEW]
        steady = f"The best recipe stays the same from {cost_number(low, unit)} to {cost_text(high, unit)}."
        data = f"Each recipe's best run on {format_quantity(self.unique)} unique {self.recipes[0].best.unit}."
        rows = [
            {"recipe": x.recipe, "runs": x.runs, "overfitting P": x.overfitting}
            | {f"1 epoch of {format_quantity(self.params)}": x.one_epoch, **x.best.row}
            | {unit_text(unit): cost_number(x.best.cost, unit)}
            for x in self.recipes
        ]
        leaders = sorted(self.recipes, key=lambda x: x.rank)[:_FEW]
        notes = [*self.notes, *grouped({x.recipe: x.best.findings for x in leaders})]
        return Summary(" ".join([data, *(changes or [steady])]), rows, notes)


def crossovers(searches: Mapping[str, Search], budgets: list[Budget]) -> tuple[Crossover, ...]:
    """Every change of lead between two recipes, each at its own best size and length for the budget."""
    log_amounts = np.log([budget.amount for budget in budgets])
    first_metric = next(iter(searches.values())).fit.scale
    traces = {name: _trace(search, budgets, first_metric) for name, search in searches.items()}
    leader = [list(traces)[at] for at in np.argmin([loss for loss, _ in traces.values()], axis=0)]
    sure = Interval.normal(0, 1, next(iter(searches.values())).level).high
    found = []
    for first, second in combinations(traces, 2):
        gap = traces[first][0] - traces[second][0]
        doubt = np.sqrt(traces[first][1] + traces[second][1])
        decided = np.abs(gap) > sure * doubt
        for step in np.flatnonzero(gap[:-1] * gap[1:] < 0):
            share = gap[step] / (gap[step] - gap[step + 1])
            amount = math.exp(log_amounts[step] + share * (log_amounts[step + 1] - log_amounts[step]))
            low = max(np.exp(log_amounts[: step + 1][decided[: step + 1]]), default=0.0)
            high = min(np.exp(log_amounts[step + 1 :][decided[step + 1 :]]), default=math.inf)
            before, after = (first, second) if gap[step] < 0 else (second, first)
            takes_lead = [before, after] == leader[step : step + 2]
            found.append(Crossover(before, after, Interval(amount, float(low), float(high)), takes_lead))
    return tuple(found)


def _trace(search: Search, budgets: list[Budget], metric: MetricScale) -> tuple[Floats, Floats]:
    """The best log loss at each budget, on the scale that all recipes share, and its variance."""
    optima = Points.join(*map(search.best, budgets))
    centre, variance = search.surface.moments(optima)
    return np.log(metric.to_loss(search.fit.scale.from_loss(np.exp(centre)))), variance
