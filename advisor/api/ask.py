"""Hand parallel workers distinct runs."""

from __future__ import annotations

import logging
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..advice.allocation.costs import Budget
from ..advice.planning.candidates import SAME_RUN, matches
from ..advice.planning.next_runs import HORIZON, NothingAffordable, PlannedRun
from ..data.arrays import Floats, Points
from ..data.curves import as_numbers
from ..data.quantities import Quantity, parse_quantity
from ..data.recipes import ANY
from ..data.secrets import mask_label
from ..forecast.hyperparameters.space import NAMES, Trials
from ..store import Lease
from ..store.curves import curves_of
from ..store.history import StoredRun, StudyHistory
from .arguments import one_budget
from .claims import KEY_NUMBERS, Claim, ClaimLease
from .logged import measure_throughput
from .plan import plan
from .tables import Runs, select_runs

logger = logging.getLogger("advisor")

# A run that crashed this often, say out of memory, is not handed out again.
MOST_FAILURES = 2
# A run that names no claim, but began after one, is taken for it if it is the nearest within this factor.
NEAR_CLAIM = 1.5
# The numbers in a claim's key, with every hyperparameter.
_KEY = KEY_NUMBERS + len(NAMES)
_SPENT = "advisor: The sweep is complete: what is left of its budget buys no further run."


def ask(
    history: StudyHistory,
    budget: Quantity | None,
    *,
    gpu_hours: Quantity | None,
    max_runs: int | None,
    recipe: str | None,
    wait: float,
    heartbeat: float,
    **options: Any,
) -> Claim | None:
    """See `Study.ask`. `options` are those of `plan`."""
    wait, heartbeat = parse_quantity(wait, "wait"), parse_quantity(heartbeat, "heartbeat")
    while True:
        ledger, settings = _Ledger.read(history, recipe), history.settings
        fitted = _of_family(ledger.runs, recipe)
        curves = curves_of(fitted, settings.params_convention)
        runs = select_runs(
            Runs(curves, settings),
            metric=options.get("metric"),
            mode=options.get("mode"),
            law=options.get("law", "auto"),
        )
        cap = one_budget(
            runs.settings, measure_throughput(runs), flops=budget, gpu_hours=gpu_hours, name="budget"
        )
        left, room = ledger.left(cap, max_runs)
        if room <= 0:
            logger.info("advisor: The sweep is complete: it has its max_runs=%d runs.", max_runs)
            return None
        if left <= 0:
            logger.info(_SPENT)
            return None
        options |= {"gpu_hours" if gpu_hours else "budget": left if cap else None, "count": HORIZON}
        try:
            choices = plan(
                runs,
                settings=runs.settings,
                max_runs=int(min(room, HORIZON)),
                pending=ledger.pending,
                branches=False,  # a worker may not have another's checkpoints
                **options,
            )
        except NothingAffordable:
            if not len(ledger.bought):
                raise
            logger.info(_SPENT)
            return None
        if not choices or (choices.settled and cap is None and max_runs is None):
            logger.log(logging.INFO if choices else logging.WARNING, "advisor: %s", choices.message)
            return None
        for choice in choices:
            lease = ClaimLease(history.store, history.study, ledger.key(choice), wait, heartbeat)
            if not lease.take(wait):
                continue
            # Others claim at the same moment, so what is left is known only once ours is visible to them.
            if min(_Ledger.read(history, recipe).left(cap, max_runs)) < 0:
                lease.release()
                break
            return Claim(choice, lease)


def pending_in(history: StudyHistory, recipe: str | None) -> Trials:
    """Runs that are claimed or have yet to validate, and so are missing from the study's table."""
    return _Ledger.read(history, recipe).pending


@dataclass(frozen=True, eq=False)
class _Ledger:
    """What a sweep has bought, by its runs and its claims."""

    prefix: str
    runs: list[StoredRun]
    bought: Points  # as far as each run got, or will get
    pending: Trials  # not to be handed out, though the study's table does not say so
    failed: Trials  # as planned
    count: int  # runs that did or will give a result

    @classmethod
    def read(cls, history: StudyHistory, recipe: str | None) -> _Ledger:
        # Claims first: one that ends between the two reads is then found as a run.
        prefix = f"claim/{mask_label(recipe or '')}/"
        claims = [lease for lease in history.store.leases(history.study) if _claimed(lease.key, prefix)]
        history.refresh()
        convention = history.settings.params_convention
        included = [run for run in history.runs() if not run.excluded]
        own = {run.id for run in _of_family(included, recipe)}
        runs = [run for run in included if run.id in own or _claimed(run.record.claim, prefix)]
        facts = [
            (
                x.record.count_params(convention),
                x.record.unique,
                x.rows["seen"].max(initial=0),
                x.record.planned,
            )
            for x in runs
        ]
        params, unique, seen, planned = np.array(facts, float).reshape(-1, 4).T
        planned = np.maximum(np.where(np.isnan(planned), seen, planned), 1.0)
        running, failed, preempted = (
            np.array([run.status == status for run in runs], bool)
            for status in ("running", "failed", "preempted")
        )
        config = {name: as_numbers([run.record.config.get(name) for run in runs]) for name in NAMES}
        built = Trials(Points(params, unique, planned), config)
        aims, counted = _aims(runs, built, claims, prefix), ~failed & ~preempted

        keys = np.reshape([_claimed(claim.key, prefix) for claim in claims], (-1, _KEY))
        claimed = _trials(keys)
        # A claim is over once its run has started, and void once that run has failed.
        waiting = claimed[
            (matches(claimed, aims[counted]) == 0) & (matches(claimed, aims[failed]) <= keys[:, 3])
        ]
        hopeless = failed & (matches(aims, aims[failed]) >= MOST_FAILURES)
        otherwise_built = counted & (matches(aims, built[counted]) == 0)
        shared = np.array([run.branched_at or 0.0 for run in runs])
        return cls(
            prefix,
            runs,
            Points.join(
                Points(params, unique, np.maximum(np.where(running, planned, seen) - shared, 0)),
                waiting.points,
            ),
            Trials.join(aims[(running & (seen == 0)) | hopeless | otherwise_built], waiting),
            aims[failed],
            int(counted.sum()) + len(waiting),
        )

    def key(self, run: PlannedRun) -> str:
        """Each failure changes the key, which frees the run at once from the dead worker's claim."""
        config = as_numbers([run.config.get(name) for name in NAMES]).tolist()
        failures = matches(_trials(np.array([[run.params, run.unique, run.seen, 0, *config]])), self.failed)[
            0
        ]
        tuned = "" if np.isnan(config).all() else "".join(f",{value!r}" for value in config)
        return f"{self.prefix}{run.params!r},{run.unique!r},{run.seen!r},{failures}{tuned}"

    def left(self, cap: Budget | None, max_runs: int | None) -> tuple[float, float]:
        """Of the budget, and of the number of runs."""
        return (
            cap.amount - float(cap.cost(self.bought).sum()) if cap else math.inf,
            math.inf if max_runs is None else max_runs - self.count,
        )


def _of_family(runs: list[StoredRun], recipe: str | None) -> list[StoredRun]:
    if recipe is None:
        return runs
    shared = next((run.family for run in runs if run.recipe == recipe), recipe.removesuffix(ANY))
    return [run for run in runs if run.family == shared]


def _claimed(key: str | None, prefix: str) -> list[float]:
    """The numbers in the key of a claim of this sweep; else nothing."""
    start, _, numbers = (key or "").rpartition("/")
    with suppress(ValueError):
        if start + "/" == prefix and len(numbers.split(",")) in (KEY_NUMBERS, _KEY):
            return ([float(number) for number in numbers.split(",")] + [math.nan] * len(NAMES))[:_KEY]
    return []


def _trials(keys: Floats) -> Trials:
    return Trials(Points(*keys[:, :3].T), dict(zip(NAMES, keys[:, 4:].T, strict=True)))


def _aims(runs: list[StoredRun], built: Trials, claims: list[Lease], prefix: str) -> Trials:
    """What each run was asked to be. A real model is rarely quite its nominal size."""
    aims = np.column_stack(
        [
            built.points.params,
            built.points.unique,
            built.points.seen,
            np.zeros(len(runs)),
            *built.config.values(),
        ]
    )
    free = np.ones(len(runs), bool)
    for index, run in enumerate(runs):
        if claimed := _claimed(run.record.claim, prefix):
            aims[index], free[index] = claimed, False
    named = {run.record.claim for run in runs}
    claims = [claim for claim in claims if claim.key not in named]
    asked = np.reshape([_claimed(claim.key, prefix) for claim in claims], (-1, _KEY))
    distance = np.abs(np.log(asked[:, None, :3] / aims[:, :3])).max(axis=2)
    distance[(np.abs(asked[:, None, 4:] - aims[:, 4:]) > SAME_RUN * aims[:, 4:]).any(axis=2)] = np.inf
    since = np.array([float(claim.note or "inf") for claim in claims])[:, None]
    later = np.array([run.record.started for run in runs]) >= since
    distance[~(free & (distance <= np.where(later, np.log(NEAR_CLAIM), SAME_RUN)))] = np.inf
    while np.isfinite(distance).any():
        claim, nearest = np.unravel_index(distance.argmin(), distance.shape)
        aims[nearest] = asked[claim]
        distance[claim] = distance[:, nearest] = np.inf
    return _trials(aims)
