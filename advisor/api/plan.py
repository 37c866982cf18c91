"""Choose the next runs of a sweep."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from ..advice.allocation.costs import Budget
from ..advice.allocation.search import Search
from ..advice.findings import require_comparable
from ..advice.planning.branches import as_branches, trunks_among, with_trunks
from ..advice.planning.candidates import EPOCHS, Candidates, halvings, rivals, unnamed_sizes
from ..advice.planning.goals import ForecastGoal, TuningGoal
from ..advice.planning.next_runs import HORIZON, Design, Plan, Sweep, affordable, next_runs
from ..advice.planning.steps import Batches, assumed_batch, long_enough
from ..data.arrays import Points
from ..data.curves import Curves, among
from ..data.intervals import Forecast
from ..data.quantities import Quantity
from ..data.settings import Settings
from ..errors import AdvisorError, NotComparable, NotEnoughData
from ..forecast.hyperparameters.space import Trials
from ..forecast.hyperparameters.tuned import planned_points
from ..forecast.surface.base import Surface
from ..forecast.surface.branches import Decays
from ..laws.law import Law
from .arguments import Sizes, one_budget, optional, several, with_sizes, with_target
from .evidence import evidence_for
from .fit import Fit
from .fit import fit as fit_runs
from .hyperparameters import read_ranges, varied_config
from .logged import measure_throughput
from .proposals import read_candidates, read_points, vary_hyperparameters, well_tuned_candidates
from .tables import Runs, Table, select_runs

# With no budget given, a sweep may cost this share of the run that it prepares.
DEFAULT_SHARE = 0.1
# Before any run exists, the target is placed by Chinchilla's rule of thumb.
SEEN_PER_PARAM = 20.0
_TOO_SHORT = (
    "No affordable run would help: at this batch size, each would end after too few optimizer steps to say "
    "anything about the target. Raise the budget, or allow more data or epochs."
)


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
    tune: Mapping[str, Sequence[float]] | None = None,
    batch_size: Quantity | None = None,
    branches: bool | None = None,
    max_runs: int | None = None,
    design: Design = "informative",
    law: str | Law = "auto",
    recipe: str | None = None,
    metric: str | None = None,
    mode: str | None = None,
    ceiling: float | None = None,
    settings: Settings | None = None,
    pending: Trials | None = None,
    fit: Fit | None = None,
) -> Plan:
    """The `count` runs to launch now, out of the best set of new runs that `budget` (FLOPs) can buy.

    The target is `targets`, or the best run for `unique` and `compute`, or the study's stored one.
    Without `candidates`, they are made from `sizes`, `subsets` of the data and `epochs`.

    The runs also vary the hyperparameters that the study or the candidates vary, and those in `tune`: for
    each, its lowest and highest value, or three or more values to choose from. `batch_size`, in the study's
    unit, keeps out runs of too few steps; by default it is that of the runs so far.

    With `branches`, a run may be a cooldown from a checkpoint of an earlier one, at the cost of the decay
    alone. That is the default in a study that has cooldown branches and varies no hyperparameter.

    `max_runs` caps the whole set. `pending` are runs in progress that the table does not show yet. `fit`, of
    the same runs, spares fitting them again.
    """
    if design not in get_args(Design):
        raise AdvisorError(
            f"there is no design {design!r}; give `design=` as {' or '.join(get_args(Design))}"
        )
    for name, number in (("count", count), ("max_runs", max_runs)):
        if number is not None and number < 1:
            raise AdvisorError(f"`{name}=` must be at least 1, not {number}")
    table = Runs(Curves.of([]), Settings()) if table is None else table
    runs = select_runs(
        table, recipe, settings, metric=metric, mode=mode, law=law, classes=classes, ceiling=ceiling
    )
    settings = with_target(with_sizes(runs.settings, sizes), unique, compute)
    cap = one_budget(settings, measure_throughput(runs), flops=budget, gpu_hours=gpu_hours, name="budget")
    offered = None if candidates is None else read_candidates(candidates, settings)
    aims = None if targets is None else read_points(targets, "targets")
    guess, wanted = aims or _rough_target(settings), read_ranges(tune or {})
    if wanted and design != "informative":
        raise AdvisorError(f"the {design} design varies only size and length; leave out `tune=`")

    if fit is None:
        fit = _fit_if_possible(runs, law)
    if fit:
        require_comparable(fit.evidence)
    around = Points.join(guess, offered.points) if offered else _below(guess)
    surface, sweep = fit.surface if fit else _prior(runs, around), _sweep(runs, fit, pending)
    aims = aims or _targets(fit, surface, settings, guess)
    cap = cap or Budget.compute(DEFAULT_SHARE * float(aims.work.max()), settings)

    choices = offered or _generate(settings, sweep.ended.points, aims, subsets, epochs)
    if _may_branch(runs, branches, tunes=bool(wanted) or _sets_hyperparameters(offered)):
        trunks = trunks_among(runs.curves, settings.uninformed_loss)
        if not offered and subsets is None:
            choices = with_trunks(choices, trunks, np.unique(choices.points.epochs.round(2)), settings.sizes)
        choices = as_branches(choices, trunks)
    choices = affordable(choices, cap)
    response = None
    if design == "informative":
        fitted = fit.response if fit else None
        choices, response = vary_hyperparameters(runs, fitted, choices, offered, wanted, aims)
    elif fit and fit.logged.response:
        choices = well_tuned_candidates(choices, fit.logged.response)
    sweep = sweep.only(response.space.names if response else ())
    batch_size = optional(batch_size, "batch_size")
    choices = _long_enough(runs, sweep, choices, aims, cap, batch_size, assume=not offered)
    if not len(choices.points):
        return Plan([], message=_TOO_SHORT)
    return next_runs(
        sweep,
        choices,
        TuningGoal.of(response, aims) if response else ForecastGoal.of(surface, aims),
        cap,
        count=count,
        most=max_runs or max(count, HORIZON),
        design=design,
        tolerance=settings.effective_tolerance,
    )


def _fit_if_possible(runs: Runs, law: str | Law) -> Fit | None:
    try:
        return fit_runs(runs, law)
    except NotComparable:
        raise  # no further run would mend that
    except NotEnoughData:
        return None


def _sweep(runs: Runs, fit: Fit | None, pending: Trials | None) -> Sweep:
    curves, trials = runs.curves, Trials(planned_points(runs.curves), runs.config)
    # A run that crashed or was pre-empted may be tried again.
    ended = trials[curves.finished | among(curves.status, ("stopped", "diverged"))]
    running = trials[~curves.finished & among(curves.status, (None, "running"))]
    fitted = len(fit.evidence.names) if fit and not fit.response else len(ended)
    forecast = partial(_forecasts, fit) if fit else None
    return Sweep(ended, Trials.join(running, pending) if pending else running, fitted, forecast)


def _sets_hyperparameters(offered: Candidates | None) -> bool:
    return offered is not None and any(np.isfinite(x).any() for x in offered.trials().config.values())


def _may_branch(runs: Runs, asked: bool | None, *, tunes: bool) -> bool:
    """A branch has its trunk's hyperparameters, so it cannot try others."""
    if not (any(runs.curves.trunk) and Decays.of(runs.curves) if asked is None else asked):
        return False
    tunes = tunes or bool(varied_config(runs))
    if asked and tunes:
        raise AdvisorError(
            "a branch cannot try other hyperparameters than its trunk's; leave out `branches=`"
        )
    return not tunes


def _rough_target(settings: Settings) -> Points:
    unique, compute = settings.target_unique, settings.target_compute
    sizes = [size.params for size in settings.sizes]
    if compute is not None:
        work = Budget.flops(compute, settings).work_at(1.0)
        ideal = math.sqrt(work / SEEN_PER_PARAM)
        params = min(sizes, key=lambda size: abs(math.log(size / ideal)), default=ideal)
        return Points.of(params, unique or work / params, work / params)
    if unique is None:
        raise AdvisorError("say which run to plan for: give its `unique=` and `compute=`, or store a target")
    seen = unique * float(np.median(EPOCHS))
    return Points.of(max(sizes, default=seen / SEEN_PER_PARAM), unique, seen)


def _targets(fit: Fit | None, surface: Surface, settings: Settings, guess: Points) -> Points:
    """Around the recommendation, once there is one."""
    cap = Budget.flops(settings.target_compute, settings) if settings.target_compute else None
    if fit:
        search = Search(fit, surface, settings, cautious=True, unique=settings.target_unique)
        best = search.best(cap)
        if settings.sizes or not search.edges(best, cap):
            guess = best
    return rivals(guess, surface, settings, cap)


def _below(target: Points) -> Points:
    """Where a sweep for this target will lie."""
    return Points.join(target, Points(target.params / 30, target.unique / 30, target.seen / 30))


def _prior(runs: Runs, around: Points) -> Surface:
    """Only auto has priors to start a sweep from."""
    from ..forecast.surface.auto.inference import belief

    return belief(evidence_for(runs, "auto"), around, runs.settings.uninformed_loss)


def _long_enough(
    runs: Runs,
    sweep: Sweep,
    choices: Candidates,
    aims: Points,
    cap: Budget,
    batch_size: float | None,
    *,
    assume: bool,
) -> Candidates:
    """`assume` a usual batch size where none is known, unless that leaves no run."""
    batches = Batches.of(runs.curves.params, runs.seen_per_step, runs.config["batch_size"])
    guessed = assume and batch_size is None and not len(batches.params)
    if batch_size or guessed:
        usual = batch_size or assumed_batch(runs.settings.unit, float(aims.seen.max()))
        batches = replace(batches, params=np.ones(1), seen_per_step=np.array([usual]))
    steps = batches.steps(choices.trials(["batch_size"]))
    target = batches.steps(Trials(aims, {"batch_size": np.full(len(aims), np.nan)})).max()
    shares = np.where(sweep.has(choices), np.inf, choices.costs(cap) / cap.amount)
    kept = long_enough(steps, target, shares, sweep.owed)
    return choices if guessed and not kept.any() else choices[np.flatnonzero(kept)]


def _forecasts(fit: Fit, runs: Trials) -> list[Forecast[float]]:
    points, stated = runs.points, {name: x for name, x in runs.config.items() if name in fit.logged.ranges}
    joint = fit.predict_at(points, config=stated if fit.law == "auto" else None)
    return [Forecast(*row) for row in np.c_[joint.loss, joint.low, joint.high].tolist()]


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
