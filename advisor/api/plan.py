"""Choose the next runs of a sweep."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import get_args

import numpy as np

from ..advice.allocation.costs import Budget
from ..advice.allocation.recommendation import Recommendation
from ..advice.allocation.recommender import recommend
from ..advice.findings import require_comparable
from ..advice.planning.belief import Belief
from ..advice.planning.big_run import BigRun
from ..advice.planning.branches import as_branches, trunks_among, with_trunks
from ..advice.planning.candidates import Candidates, with_rival_settings
from ..advice.planning.goals import Goal
from ..advice.planning.next_runs import Design, Plan, Sweep, affordable, ahead, next_runs
from ..advice.planning.selection import shortlist
from ..advice.planning.steps import Batches, assumed_batch, long_enough
from ..data.arrays import Floats, Points
from ..data.curves import Curves, among
from ..data.intervals import Forecast
from ..data.quantities import Quantity, parse_quantity
from ..data.settings import Settings
from ..errors import AdvisorError, NotComparable, NotEnoughData
from ..forecast.hyperparameters.space import Trials
from ..forecast.hyperparameters.tuned import planned_points
from ..forecast.surface.base import Surface
from ..forecast.surface.branches import Decays
from ..forecast.surface.evidence import gather_evidence
from ..laws.law import Law
from .arguments import Sizes, Sources, one_budget, optional, read_sources, several, with_sizes, with_target
from .evidence import evidence_for
from .fit import Fit, search_for
from .fit import fit as fit_runs
from .hyperparameters import read_ranges, varied_config
from .logged import measure_throughput
from .proposals import read_candidates, read_points, tuning_of, well_tuned_candidates
from .tables import Runs, Table, select_runs

# With no budget given, a sweep may cost this share of the run that it prepares.
DEFAULT_SHARE = 0.1
# Hyperparameters are weighed for this many of the likeliest big runs, and of candidates in an octave of cost.
_MOST_FINALS, _CELLS = 16, 8
# Like runs that end further apart than this in log loss are of different tasks. Less, more runs may explain.
_HOPELESS = 0.5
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
    sources: Sources | None = None,
    subsets: Sequence[Quantity] | None = None,
    epochs: Sequence[float] | None = None,
    tune: Mapping[str, Sequence[float]] | None = None,
    batch_size: Quantity | None = None,
    branches: bool | None = None,
    max_runs: int | None = None,
    max_run_cost: Quantity | None = None,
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
    Without `candidates`, they are made from `sizes`, `subsets` of the data and `epochs`. They also vary
    each weight that `sources` leaves out, and in a study of fine-tunes the base model.

    The runs also vary the hyperparameters that the study or the candidates vary, and those in `tune`: for
    each, its lowest and highest value, or three or more values to choose from. `batch_size`, in the study's
    unit, keeps out runs of too few steps; by default it is that of the runs so far.

    With `branches`, a run may be a cooldown from a checkpoint of an earlier one, at the cost of the decay
    alone. That is the default in a study that has cooldown branches and varies no hyperparameter.

    `max_runs` caps the whole set, and `max_run_cost` each run, in the budget's unit.

    `pending` are runs in progress that the table does not show yet. `fit`, of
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
    wanted = read_ranges(tune or {})
    if wanted and design != "informative":
        raise AdvisorError(f"the {design} design varies only size and length; leave out `tune=`")

    fit = fit or _fit_if_possible(runs, law)
    if fit and fit.evidence.disagreement > _HOPELESS and not (fit.response or wanted):
        require_comparable(fit.evidence)
    sweep, so_far = _sweep(runs, fit, pending), planned_points(runs.curves)
    big = BigRun.of(settings, so_far, read_sources(sources, unique, so_far))
    guess = aims or big.guess()
    around = Points.join(guess, offered.points if offered else _below(guess))
    steering = None if sweep.is_opening else fit
    surface = steering.surface if steering else _prior(runs, around, alone=sweep.is_opening)
    best = _recommended(steering, big.settings, sources) if steering and not aims else None
    likely = best.point if best and (big.sizes or not (best.edges or "params" in best.held)) else guess
    finals = aims or big.options(likely)
    goal = Goal.of(Belief(surface), Trials(finals, {}), np.arange(len(finals)) * bool(aims))
    cap = cap or Budget.compute(
        DEFAULT_SHARE * float((guess if settings.target_compute else likely).work.max()), settings
    )

    lists = (
        None if x is None else several(x, name) for name, x in (("subsets", subsets), ("epochs", epochs))
    )
    choices = offered or big.stand_ins(likely, sweep.steering_runs, *lists)
    if _may_branch(runs, branches, tunes=bool(wanted) or _sets_hyperparameters(offered)):
        trunks = trunks_among(runs.curves, settings.uninformed_loss)
        if not offered and subsets is None:
            choices = with_trunks(choices, trunks, np.unique(choices.points.epochs.round(2)), settings.sizes)
        choices = as_branches(choices, trunks)
    choices = affordable(choices, cap, optional(max_run_cost, "max_run_cost"))

    ranges: dict[str, Floats] = {}
    response = None
    if design == "informative":
        ranges, response = tuning_of(
            runs, steering, choices, offered, wanted, likely, around, alone=sweep.is_opening
        )
    elif fit and fit.logged.response:
        choices = well_tuned_candidates(choices, fit.logged.response)
    sweep = sweep.only(response.space.names if response else ())
    batches = Batches.of(runs.curves.params, runs.seen_per_step, runs.config["batch_size"])
    if batch_size is not None:
        batches = batches.holding(parse_quantity(batch_size, "batch_size"))
    lasting = partial(_long_enough, sweep, batches, likely, cap, settings, assume=not offered)
    if ranges and len((choices := choices if "batch_size" in ranges else lasting(choices)).points):
        if not offered:
            cells = goal.belief.about(Trials(choices.points, {}))
            choices = choices[shortlist(goal, cells, choices.costs(cap), _CELLS)]
        choices = choices.tuned(ranges, response, len(sweep.steering_runs))
    if not len(choices.points) or not len((choices := lasting(choices)).points):
        return Plan([], message=_TOO_SHORT)
    if response:
        options, rows = with_rival_settings(goal.likeliest(_MOST_FINALS), response)
        goal = Goal.of(Belief(surface, response), options, rows * bool(aims))
    return next_runs(
        sweep,
        choices,
        batches.steps(choices.trials(["batch_size"])),
        goal,
        best,
        cap,
        count=count,
        most=max_runs or max(count, ahead(len(sweep.ended) + len(sweep.running))),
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


def _recommended(fit: Fit, settings: Settings, sources: Sources | None) -> Recommendation | None:
    if fit.evidence.disagreement:
        return None
    cap = Budget.flops(settings.target_compute, settings) if settings.target_compute else None
    return recommend(search_for(fit, settings.target_unique, sizes=settings.sizes, sources=sources), cap)


def _below(target: Points) -> Points:
    """Where a sweep for this target will lie."""
    return target.at(target.params / 30, target.unique / 30, target.seen / 30)


def _prior(runs: Runs, around: Points, *, alone: bool) -> Surface:
    """Only auto has priors to start a sweep from."""
    from ..forecast.surface.auto.inference import belief

    evidence = gather_evidence(Curves.of([])) if alone else evidence_for(runs, "auto")
    return belief(evidence, around, runs.settings.uninformed_loss)


def _long_enough(
    sweep: Sweep,
    batches: Batches,
    likely: Points,
    cap: Budget,
    settings: Settings,
    choices: Candidates,
    *,
    assume: bool,
) -> Candidates:
    """`assume` a usual batch size where none is known, unless that leaves no run."""
    if guessed := assume and not len(batches.params):
        batches = batches.holding(assumed_batch(settings.unit, float(likely.seen.max())))
    steps = batches.steps(choices.trials(["batch_size"]))
    target = batches.steps(Trials(likely, {"batch_size": np.full(len(likely), np.nan)})).max()
    shares = np.where(sweep.has(choices), np.inf, choices.costs(cap) / cap.amount)
    kept = long_enough(steps, target, shares, sweep.owed)
    return choices if guessed and not kept.any() else choices[np.flatnonzero(kept)]


def _forecasts(fit: Fit, runs: Trials) -> list[Forecast[float]]:
    stated = {name: x for name, x in runs.config.items() if name in fit.logged.ranges and fit.law == "auto"}
    joint = fit.predict_at(runs.points, config=stated)
    return [Forecast(*row) for row in np.c_[joint.loss, joint.low, joint.high].tolist()]
