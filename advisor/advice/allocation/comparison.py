"""Recipes side by side: how each stands repetition, and the compute at which one overtakes another."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ...data.arrays import Floats, Points
from ...forecast.surface.base import Forecast
from .costs import Budget, CostUnit
from .optimiser import Optimiser
from .recommendation import Recommendation, Uncertain

# Budgets scanned for a change of lead; the gap between recipes is near linear from one to the next.
STEPS = 48


@dataclass(frozen=True)
class RecipeSummary:
    recipe: str
    runs: int
    overfitting: Uncertain | None
    """`penalty1`'s P; None if no run of the recipe repeated its data."""
    one_epoch: Forecast[float]
    """Of the comparison's model on its data."""
    best: Recommendation


@dataclass(frozen=True)
class Crossover:
    before: str
    after: str
    compute: Uncertain
    """Between its ends the fits cannot tell the two apart; 0 or infinity if that outlasts the scan."""


@dataclass(frozen=True)
class Comparison:
    unique: float
    params: float
    recipes: tuple[RecipeSummary, ...]
    crossovers: tuple[Crossover, ...]
    scanned: tuple[float, float]
    cost_unit: CostUnit
    notes: tuple[str, ...] = ()


def crossovers(optimisers: Mapping[str, Optimiser], budgets: list[Budget]) -> tuple[Crossover, ...]:
    """Every change of lead between two recipes, each at its own best size and length for the budget."""
    log_amounts = np.log([budget.amount for budget in budgets])
    traces = {name: _trace(optimiser, budgets) for name, optimiser in optimisers.items()}
    found = []
    for first, second in combinations(traces, 2):
        gap = traces[first][0] - traces[second][0]
        doubt = np.sqrt(traces[first][1] + traces[second][1])
        decided = np.abs(gap) > Uncertain.normal(0, 1, optimisers[first].level).high * doubt
        for step in np.flatnonzero(gap[:-1] * gap[1:] < 0):
            share = gap[step] / (gap[step] - gap[step + 1])
            amount = math.exp(log_amounts[step] + share * (log_amounts[step + 1] - log_amounts[step]))
            low = max(np.exp(log_amounts[: step + 1][decided[: step + 1]]), default=0.0)
            high = min(np.exp(log_amounts[step + 1 :][decided[step + 1 :]]), default=math.inf)
            before, after = (first, second) if gap[step] < 0 else (second, first)
            found.append(Crossover(before, after, Uncertain(amount, float(low), float(high))))
    return tuple(found)


def _trace(optimiser: Optimiser, budgets: list[Budget]) -> tuple[Floats, Floats]:
    """The best log loss at each budget, and its variance."""
    optima = Points.join(*map(optimiser.optimum, budgets))
    return optimiser.surface.log_loss(optima), optimiser.surface.variance(optima)
