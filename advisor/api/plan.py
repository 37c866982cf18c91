"""Choose the next runs of a sweep."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd

from ..advice.allocation.costs import Budget
from ..advice.allocation.optimiser import Optimiser
from ..advice.planning.candidates import EPOCHS, Candidates, halvings, rivals, unnamed_sizes
from ..advice.planning.next_runs import HORIZON, Design, Plan, Sweep, next_runs
from ..data.arrays import Points
from ..data.curves import Curve
from ..data.quantities import Quantity
from ..data.settings import Settings
from ..errors import AdvisorError, NotEnoughData
from ..forecast.surface.auto.inference import belief
from ..forecast.surface.base import Surface
from ..laws.law import Law
from .arguments import Sizes, one_budget, optional, several, with_sizes
from .fit import FEWEST_POINTS, evidence_for, fit_surface
from .logged import measure_throughput
from .proposals import read_candidates, read_points
from .tables import Runs, Table, select_runs

# With no budget given, a sweep may cost this share of the run that it prepares.
DEFAULT_SHARE = 0.1
# Before any run exists, the target is placed by Chinchilla's rule of thumb.
SEEN_PER_PARAM = 20.0


def plan(
    table: Table | Runs | None,
    candidates: Table | None = None,
    targets: Table | None = None,
    budget: Quantity | None = None,
    count: int = 4,
    classes: int | None = None,
    *,
    gpu_hours: Quantity | None = None,
    unique: Quantity | None = None,
    compute: Quantity | None = None,
    sizes: Sizes | None = None,
    subsets: Sequence[Quantity] | None = None,
    epochs: Sequence[float] | None = None,
    max_runs: int | None = None,
    design: Design = "informative",
    law: str | Law = "auto",
    recipe: str | None = None,
    ceiling: float | None = None,
    settings: Settings | None = None,
    pending: Points | None = None,
) -> Plan:
    """The `count` runs to launch now, out of the best set of new runs that `budget` (FLOPs) can buy.

    The target is `targets`, or the best run for `unique` and `compute`, or the study's stored one.
    Without `candidates`, they are made from `sizes`, `subsets` of the data and `epochs`.
    `max_runs` caps the whole set. `pending` are runs in progress that the table does not show yet.
    """
    if design not in get_args(Design):
        raise AdvisorError(f"there is no design {design!r}; use {' or '.join(get_args(Design))}")
    if count < 1 or (max_runs is not None and max_runs < 1):
        raise AdvisorError(f"the number of runs must be at least 1, not {min(count, max_runs or count, 0)}")
    table = pd.DataFrame() if table is None else table
    runs = select_runs(table, recipe, settings, classes=classes, ceiling=ceiling)
    settings = with_sizes(runs.settings, sizes)
    if unique is not None or compute is not None:
        unique, compute = optional(unique, "unique"), optional(compute, "compute")
        settings = replace(settings, target_unique=unique, target_compute=compute)
    cap = one_budget(settings, measure_throughput(runs), flops=budget, gpu_hours=gpu_hours)

    offered = None if candidates is None else read_candidates(candidates, settings)
    aims = None if targets is None else read_points(targets, "targets")
    guess = aims or _rough_target(settings)
    sweep = _sweep(runs, law, Points.join(guess, offered.points) if offered else _below(guess), pending)
    if aims is None:
        aims = _targets(sweep, settings, guess)
    return next_runs(
        sweep,
        offered or _generate(settings, sweep.ended, aims, subsets, epochs),
        aims,
        cap or Budget.compute(DEFAULT_SHARE * float(aims.work.max()), settings),
        count=count,
        most=max_runs or max(count, HORIZON),
        design=design,
        tolerance=settings.effective_tolerance,
    )


def _rough_target(settings: Settings) -> Points:
    unique, compute = settings.target_unique, settings.target_compute
    sizes = [size.params for size in settings.sizes]
    if compute is not None:
        work = Budget.flops(compute, settings).work_at(1.0)
        ideal = math.sqrt(work / SEEN_PER_PARAM)
        params = min(sizes, key=lambda size: abs(math.log(size / ideal)), default=ideal)
        return Points.of(params, unique or work / params, work / params)
    if unique is None:
        raise AdvisorError("say which run to plan for: give its unique and compute, or store a target")
    seen = unique * float(np.median(EPOCHS))
    return Points.of(max(sizes, default=seen / SEEN_PER_PARAM), unique, seen)


def _targets(sweep: Sweep, settings: Settings, guess: Points) -> Points:
    """Around the recommendation, once there is one."""
    optimiser = Optimiser(sweep.surface, sweep.ended or guess, settings, settings.target_unique)
    cap = Budget.flops(settings.target_compute, settings) if settings.target_compute else None
    if sweep.fitted >= FEWEST_POINTS:
        region, spot = optimiser.search(cap)
        if settings.sizes or not region.edges(spot):
            return rivals(region.place(spot), optimiser, cap)
    return rivals(guess, optimiser, cap)


def _below(target: Points) -> Points:
    """Where a sweep for this target will lie."""
    return Points.join(target, Points(target.params / 30, target.unique / 30, target.seen / 30))


def _sweep(runs: Runs, law: str | Law, around: Points, pending: Points | None) -> Sweep:
    evidence = evidence_for(runs, law)
    surface: Surface | None = None
    if law != "auto":
        with suppress(NotEnoughData):  # a named law has no priors to start a sweep from
            surface = fit_surface(evidence, law, runs.settings, draws=200)
    surface = surface or belief(evidence, around, runs.settings.uninformed_loss)
    running = [curve for curve in runs.curves if not curve.finished and curve.status in (None, "running")]
    # A run that crashed or was pre-empted may be tried again.
    ended = [curve for curve in runs.curves if curve.finished or curve.status in ("stopped", "diverged")]
    underway = Points.join(_as_planned(running), *([pending] if pending else []))
    return Sweep(surface, _as_planned(ended), underway, len(evidence.names))


def _as_planned(curves: list[Curve]) -> Points:
    rows = [(curve.params, curve.unique, curve.planned or max(curve.seen[-1], 1.0)) for curve in curves]
    return Points.of(*np.reshape(rows, (-1, 3)).T)


def _generate(
    settings: Settings,
    ended: Points,
    aims: Points,
    subsets: Sequence[Quantity] | None,
    epochs: Sequence[float] | None,
) -> Candidates:
    repeats = settings.target_unique is not None or bool((aims.epochs > 1).any())
    return Candidates.grid(
        settings.sizes or unnamed_sizes(ended, float(aims.params[0])),
        halvings(aims.unique.max(), ended.used) if subsets is None else several(subsets, "subsets"),
        (EPOCHS if repeats else EPOCHS[:1]) if epochs is None else several(epochs, "epochs"),
    )
