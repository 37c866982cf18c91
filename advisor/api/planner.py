"""From a study's runs, their fit and a request that has been read, to the plan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..advice.allocation.costs import Budget
from ..advice.allocation.fitted import Fitted
from ..advice.allocation.recommendation import Recommendation
from ..advice.allocation.recommender import recommend
from ..advice.allocation.search import Search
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
from ..data.settings import Settings
from ..data.sources import SourceArrays
from ..errors import AdvisorError
from ..forecast.hyperparameters.space import Trials
from ..forecast.hyperparameters.tuned import planned_points
from ..forecast.surface.base import Surface
from ..forecast.surface.branches import Decays
from ..forecast.surface.evidence import gather_evidence
from .evidence import evidence_for
from .hyperparameters import varied_config
from .logged import Logged
from .proposals import tuning_of, well_tuned_candidates
from .tables import Runs

# With no budget given, a sweep may cost this share of the run that it prepares.
DEFAULT_SHARE = 0.1
# Hyperparameters are weighed for this many of the likeliest big runs, and of candidates in an octave of cost.
_MOST_FINALS, _CELLS = 16, 8
# A sparse sweep's runs may seem to disagree until more fill it in: by this log loss, up to this many runs.
_HOPELESS, _DENSE = 0.5, 48
_TOO_SHORT = (
    "No affordable run would help: at this batch size, each would end after too few optimizer steps to say "
    "anything about the target. Raise the budget, or allow more data or epochs."
)


@dataclass(frozen=True, eq=False)
class Request:
    """The options of `plan`. `settings` holds the target and the sizes."""

    settings: Settings
    sources: Mapping[str, SourceArrays]
    cap: Budget | None = None
    offered: Candidates | None = None
    aims: Points | None = None
    subsets: Floats | None = None
    epochs: Floats | None = None
    tune: dict[str, Floats] = field(default_factory=dict)
    batch_size: float | None = None
    branches: bool | None = None
    count: int = 4
    max_runs: int | None = None
    max_run_cost: float | None = None
    design: Design = "informative"
    pending: Trials | None = None


def next_plan(runs: Runs, fit: Fitted | None, logged: Logged, asked: Request) -> Plan:
    settings, offered, aims = asked.settings, asked.offered, asked.aims
    if (
        fit
        and not (fit.response or asked.tune)
        and (fit.evidence.disagreement > _HOPELESS or len(runs.curves) > _DENSE)
    ):
        require_comparable(fit.evidence)
    sweep = _sweep(runs, fit, logged, asked.pending)
    big = BigRun.of(settings, planned_points(runs.curves), asked.sources)

    guess = aims or big.guess()
    around = Points.join(guess, offered.points if offered else _below(guess))
    steering = None if sweep.is_opening else fit
    surface = steering.surface if steering else _prior(runs, around, alone=sweep.is_opening)
    best = _recommended(steering, big.settings, asked.sources) if steering and not aims else None
    likely = best.point if best and (big.sizes or not (best.edges or "params" in best.held)) else guess
    finals = aims or big.options(likely)
    # Each of the user's targets is a question of its own; otherwise one run is chosen from them all.
    goal = Goal.of(Belief(surface), Trials(finals, {}), np.arange(len(finals)) * bool(aims))
    whole = float((guess if settings.target_compute else likely).work.max())
    cap = asked.cap or Budget.compute(DEFAULT_SHARE * whole, settings)

    choices = offered or big.stand_ins(likely, sweep.steering_runs, asked.subsets, asked.epochs)
    choices = affordable(_with_branches(runs, choices, asked), cap, asked.max_run_cost)
    ranges: dict[str, Floats] = {}
    response = None
    if asked.design == "informative":
        ranges, response = tuning_of(
            runs, steering, choices, offered, asked.tune, likely, around, alone=sweep.is_opening
        )
    elif logged.response:
        choices = well_tuned_candidates(choices, logged.response)
    sweep = sweep.only(response.space.names if response else ())

    batches = Batches.of(runs.curves.params, runs.seen_per_step, runs.config["batch_size"])
    batches = batches.holding(asked.batch_size) if asked.batch_size else batches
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
        count=asked.count,
        most=asked.max_runs or max(asked.count, ahead(len(sweep.ended) + len(sweep.running))),
        design=asked.design,
        tolerance=settings.effective_tolerance,
    )


def _with_branches(runs: Runs, choices: Candidates, asked: Request) -> Candidates:
    if not _may_branch(runs, asked.branches, tunes=bool(asked.tune) or _sets_hyperparameters(asked.offered)):
        return choices
    trunks = trunks_among(runs.curves, asked.settings.uninformed_loss)
    if not asked.offered and asked.subsets is None:
        epochs = np.unique(choices.points.epochs.round(2))
        choices = with_trunks(choices, trunks, epochs, asked.settings.sizes)
    return as_branches(choices, trunks)


def _sweep(runs: Runs, fit: Fitted | None, logged: Logged, pending: Trials | None) -> Sweep:
    curves, trials = runs.curves, Trials(planned_points(runs.curves), runs.config)
    # A run that crashed or was pre-empted may be tried again.
    ended = trials[curves.finished | among(curves.status, ("stopped", "diverged"))]
    running = trials[~curves.finished & among(curves.status, (None, "running"))]
    fitted = len(fit.evidence.names) if fit and not fit.response else len(ended)
    forecast = partial(_forecasts, fit, logged) if fit else None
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


def _recommended(
    fit: Fitted, settings: Settings, sources: Mapping[str, SourceArrays]
) -> Recommendation | None:
    if fit.evidence.disagreement:
        return None
    cap = Budget.flops(settings.target_compute, settings) if settings.target_compute else None
    return recommend(replace(Search.of(fit, settings.target_unique), settings=settings, sources=sources), cap)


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


def _forecasts(fit: Fitted, logged: Logged, runs: Trials) -> list[Forecast[float]]:
    stated = {name: x for name, x in runs.config.items() if name in logged.ranges and fit.law == "auto"}
    joint = fit.predict_at(runs.points, config=stated)
    return [Forecast(*row) for row in np.c_[joint.loss, joint.low, joint.high].tolist()]
