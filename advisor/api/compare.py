"""Compare the recipes of a study."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..advice.allocation.comparison import STEPS, Comparison, RecipeSummary, crossovers
from ..advice.allocation.costs import Budget
from ..advice.allocation.frontier import default_works
from ..advice.allocation.optimiser import forecasts
from ..advice.allocation.recommendation import Uncertain
from ..data.arrays import Points
from ..data.quantities import Quantity, format_quantity
from ..data.settings import Settings
from ..errors import AdvisorError, NotEnoughData
from ..laws.law import Law
from .arguments import one_budget, optional
from .fit import Fit, fit, judged, optimiser
from .tables import Table, load_table


def compare(
    recipes: Table | Mapping[str, Table | Fit],
    unique: Quantity | None = None,
    compute: Quantity | None = None,
    *,
    params: Quantity | None = None,
    law: str | Law = "auto",
    settings: Settings | None = None,
    level: float = 0.9,
) -> Comparison:
    """`recipes` is a table with a `recipe` column, or a table or a fit for each recipe's name.

    They are compared on `unique` data: by default the study's target, else the most that all were trained on.
    `params` is the model whose loss at one epoch is shown; by default the largest that all were trained at.
    """
    fits, penalties, notes = {}, {}, []
    for name, given in _by_recipe(recipes).items():
        try:
            fits[name] = given if isinstance(given, Fit) else fit(given, law, settings=settings)
        except NotEnoughData as error:
            notes.append(f"{name} is left out: {error}.")
        else:
            penalties[name] = _penalty(given, settings, level)
    if len(fits) < 2:
        raise NotEnoughData(" ".join([f"a comparison needs two recipes, and there is {len(fits)}.", *notes]))
    first = next(iter(fits.values()))
    if len({(each.settings.unit or "tokens", each.settings.classes) for each in fits.values()}) > 1:
        raise AdvisorError("these recipes differ in unit or classes, so their losses are not comparable")

    if unique is None and compute is None:
        unique, compute = first.settings.target_unique, first.settings.target_compute
    data = optional(unique, "unique") or _shared(fits, "used")
    optimisers = {name: optimiser(each, data, level=level) for name, each in fits.items()}
    cap = one_budget(first.settings, None, flops=compute, gpu_hours=None)
    best = {name: judged(fits[name], asked.recommend(cap), level) for name, asked in optimisers.items()}
    size = optional(params, "params") or _shared(fits, "params", min(each.params for each in best.values()))
    works = np.array([default_works(asked) for asked in optimisers.values()])
    budgets = [Budget.compute(w, first.settings) for w in np.geomspace(works[:, 0].max(), works.max(), STEPS)]
    changes = crossovers(optimisers, budgets)
    largest = Budget.compute(_shared(fits, "work", np.inf), first.settings).amount
    notes += [
        f"The crossover at {format_quantity(change.compute.value)} lies beyond the runs of some recipe."
        for change in changes
        if change.compute.value > largest
    ]
    once = Points.of(size, data, data)
    summaries = tuple(
        RecipeSummary(
            name,
            len(each.evidence.names),
            penalties[name],
            forecasts(each.surface, once, level)[0],
            best[name],
        )
        for name, each in fits.items()
    )
    scanned = budgets[0].amount, budgets[-1].amount
    return Comparison(data, size, summaries, changes, scanned, budgets[0].unit, tuple(notes))


def _by_recipe(recipes: Table | Mapping[str, Table | Fit]) -> Mapping[str, Table | Fit]:
    if isinstance(recipes, Mapping):
        return {
            name: given if isinstance(given, Fit) else load_table(given) for name, given in recipes.items()
        }
    table = load_table(recipes)
    if "recipe" not in table:
        raise AdvisorError("these runs name no recipe; add a recipe column, or give a table for each recipe")
    return {str(name): rows for name, rows in table.groupby("recipe", sort=False, observed=True)}


def _penalty(given: Table | Fit, settings: Settings | None, level: float) -> Uncertain | None:
    if not isinstance(given, Fit):
        try:
            given = fit(given, "penalty1", settings=settings)
        except NotEnoughData:
            return None
    if given.law != "penalty1":
        return None
    value = given.constants["P"]
    return Uncertain(value, *given.constant_intervals(level).get("P", (value, value)))


def _shared(fits: Mapping[str, Fit], axis: str, otherwise: float | None = None) -> float:
    """The furthest that every recipe's runs reach along an axis."""
    reached = [getattr(each.evidence.points, axis).max() for each in fits.values() if len(each.evidence)]
    if reached:
        return float(min(reached))
    if otherwise is None:
        raise AdvisorError("give the unique data on which to compare these recipes")
    return otherwise
