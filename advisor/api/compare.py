"""Compare the recipes of a study."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..advice.allocation.base_models import models_of, tried_models
from ..advice.allocation.comparison import STEPS, Comparison, RecipeSummary, crossovers
from ..advice.allocation.costs import Budget, cost_text
from ..advice.allocation.frontier import default_works
from ..advice.allocation.recommender import forecast_of, recommend
from ..advice.findings import require_comparable
from ..data.arrays import Points
from ..data.intervals import Interval
from ..data.progress import tracked
from ..data.quantities import Quantity
from ..data.settings import Settings, Size
from ..errors import AdvisorError, NotEnoughData
from ..laws.law import Law
from .arguments import one_budget, optional
from .evidence import evidence_for
from .fit import DRAWS, Fit, fit, fit_evidence, search_for
from .tables import Runs, Table, load_runs, select_runs


def compare(
    recipes: Table | Runs | Mapping[str, Table | Runs | Fit],
    unique: Quantity | None = None,
    compute: Quantity | None = None,
    *,
    params: Quantity | None = None,
    law: str | Law = "auto",
    settings: Settings | None = None,
    level: float = 0.9,
    metric: str | None = None,
    mode: str | None = None,
) -> Comparison:
    """`recipes` is a table with a `recipe` column, or a table or a fit for each recipe's name.

    They are compared on `unique` data: by default the study's target, else the most that all were trained on.
    `params` is the model whose loss at one epoch is shown; by default the largest that all were trained at.
    """
    fits, penalties, notes = {}, {}, []
    for name, given in tracked(
        list(_by_recipe(recipes, settings, metric, mode, law).items()), "Fitting recipes"
    ):
        try:
            fitted = given if isinstance(given, Fit) else fit(given, law)
            require_comparable(fitted.evidence)
        except NotEnoughData as error:
            notes.append(f"{name} is left out: {error}.")
        else:
            fits[name], penalties[name] = fitted, _penalty(given, level)
    if len(fits) < 2:
        usable = "only one" if fits else "none"
        raise NotEnoughData(
            " ".join([f"a comparison needs two recipes, and {usable} can be fitted.", *notes])
        )
    if metric is None and len({each.scale.name for each in fits.values()}) > 1:
        fits = {name: x.meant_by_loss for name, x in fits.items()}
    first = next(iter(fits.values()))
    if len({(each.settings.effective_unit, each.settings.classes) for each in fits.values()}) > 1:
        raise AdvisorError("these recipes differ in unit or classes, so their losses are not comparable")

    if len({each.scale.name for each in fits.values()}) > 1:
        raise AdvisorError("these recipes were fitted to different metrics; name one with `metric=`")

    if unique is None and compute is None:
        unique, compute = first.settings.target_unique, first.settings.target_compute
    if any(each.is_mixture for each in fits.values()):
        raise AdvisorError(
            "recipes are compared on one source; for mixtures, ask `recommend` of each `recipe=`"
        )
    data = optional(unique, "unique") or _shared(fits, "used")
    searches = {name: search_for(each, data, level=level) for name, each in fits.items()}
    cap = one_budget(first.settings, None, flops=compute, gpu_hours=None)
    best = {name: recommend(asked, cap) for name, asked in searches.items()}
    size = optional(params, "params") or _shared(fits, "params", min(each.params for each in best.values()))
    ample = {name: asked.best(None) if cap else best[name].point for name, asked in searches.items()}
    works = np.array([default_works(asked, ample[name]) for name, asked in searches.items()])
    budgets = [Budget.compute(w, first.settings) for w in np.geomspace(works[:, 0].max(), works.max(), STEPS)]
    changes = crossovers(searches, budgets)
    largest = Budget.compute(_shared(fits, "work", np.inf), first.settings).amount
    notes += [
        f"The crossover at {cost_text(change.compute.value, budgets[0].unit)} lies beyond some recipe's runs."
        for change in changes
        if change.compute.value > largest and change.takes_lead
    ]
    ranked = sorted(best, key=lambda name: best[name].forecast.loss, reverse=first.scale.mode == "max")
    summaries = tuple(
        RecipeSummary(
            name,
            len(each.evidence.names),
            penalties[name],
            forecast_of(each, _one_epoch(each, size, data, best[name].choice), level),
            best[name],
            ranked.index(name) + 1,
        )
        for name, each in fits.items()
    )
    scanned = budgets[0].amount, budgets[-1].amount
    return Comparison(data, size, summaries, changes, scanned, budgets[0].unit, tuple(notes))


def _by_recipe(
    recipes: Table | Runs | Mapping[str, Table | Runs | Fit],
    settings: Settings | None,
    metric: str | None,
    mode: str | None,
    law: str | Law,
) -> dict[str, Runs | Fit]:
    if isinstance(recipes, Mapping):
        return {
            name: given
            if isinstance(given, Fit)
            else select_runs(given, None, settings, metric=metric, mode=mode, law=law)
            for name, given in recipes.items()
        }
    logged = load_runs(recipes, settings)
    runs = logged.of_metric(metric, mode, law)
    if not runs.recipes:
        raise AdvisorError("these runs name no recipe; add a recipe column, or give a table for each recipe")

    def only(runs: Runs, name: str) -> Runs:
        return replace(runs, curves=runs.curves.select(runs.curves.recipe == name), recipe=name)

    return {str(name): replace(only(runs, name), as_logged=only(logged, name)) for name in runs.recipes}


def _one_epoch(fitted: Fit, params: float, unique: float, best: str | None) -> Points:
    """Among base models, it is of one that has this size: the recommended one if that does."""
    choices = [x.choice for x in models_of(Size("", params), tried_models(fitted.evidence.points))]
    return Points.of(params, unique, unique, choice=best and (best if best in choices else choices[0]))


def _penalty(given: Runs | Fit, level: float) -> Interval[float] | None:
    if not isinstance(given, Fit):
        try:
            given = fit_evidence(
                given, evidence_for(given, "penalty1"), None, "penalty1", draws=DRAWS, protocol=None
            )
        except NotEnoughData:
            return None
    if given.law != "penalty1" or np.isnan(given.constants["P"]):
        return None
    value = given.constants["P"]
    return Interval(value, *given.constant_intervals(level).get("P", (value, value)))


def _shared(fits: Mapping[str, Fit], axis: str, otherwise: float | None = None) -> float:
    """The furthest that every recipe's runs reach along an axis."""
    reached = [getattr(each.evidence.points, axis).max() for each in fits.values() if len(each.evidence)]
    if reached:
        return float(min(reached))
    if otherwise is None:
        raise AdvisorError("give the unique data on which to compare these recipes, with `unique=`")
    return otherwise
