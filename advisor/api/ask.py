"""Hand parallel workers distinct runs."""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from ..advice.allocation.costs import Budget
from ..advice.planning.candidates import SAME_RUN, matches
from ..advice.planning.next_runs import HORIZON, NothingAffordable, PlannedRun, ahead
from ..data.arrays import Floats, Points, Share
from ..data.curves import as_numbers
from ..data.quantities import Quantity, parse_quantity
from ..data.recipes import ANY, choice
from ..data.secrets import mask_label
from ..data.sources import Source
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
# Less of a budget than this share is what a complete sweep leaves over.
_SCRAPS = 0.1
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
                max_runs=int(room) if max_runs else ahead(ledger.count),
                pending=ledger.pending,
                branches=False,  # a worker may not have another's checkpoints
                **options,
            )
        except NothingAffordable:
            if not len(ledger.bought):
                raise
            logger.info(_SPENT)
            return None
        if not choices and cap and left < _SCRAPS * cap.amount:
            logger.info(_SPENT)
            return None
        if not choices or (choices.settled and cap is None and max_runs is None):
            logger.log(logging.INFO if choices else logging.WARNING, "advisor: %s", choices.message)
            return None
        for run in choices:
            lease = ClaimLease(history.store, history.study, ledger.key(run), wait, heartbeat)
            if not lease.take(wait):
                continue
            # Others claim at the same moment, so what is left is known only once ours is visible to them.
            if min(_Ledger.read(history, recipe).left(cap, max_runs)) < 0:
                lease.release()
                break
            return Claim(run, lease)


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
        variants = [_variant(run.record.sources, run.record.choice) for run in runs]
        numbers = np.column_stack([params, unique, planned, np.zeros(len(runs)), *config.values()])
        built = _trials(numbers, variants)
        aims, counted = _aims(runs, numbers, variants, claims, prefix), ~failed & ~preempted

        keys = np.reshape([_claimed(claim.key, prefix) for claim in claims], (-1, _KEY))
        claimed = _trials(keys, [_variant_in(claim.key) for claim in claims])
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
        variant = _variant(run.sources, choice(run.base_model, run.tuning))
        asked = _trials(np.array([[run.params, run.unique, run.seen, 0, *config]]), [variant])
        failures = matches(asked, self.failed)[0]
        tuned = "" if np.isnan(config).all() else "".join(f",{value!r}" for value in config)
        numbers = f"{run.params!r},{run.unique!r},{run.seen!r},{failures}{tuned}"
        return f"{self.prefix}{numbers}|{variant}" if variant else self.prefix + numbers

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
    start, _, tail = (key or "").rpartition("/")
    numbers = tail.partition("|")[0]
    with suppress(ValueError):
        if start + "/" == prefix and len(numbers.split(",")) in (KEY_NUMBERS, _KEY):
            return ([float(number) for number in numbers.split(",")] + [math.nan] * len(NAMES))[:_KEY]
    return []


def _variant(sources: Mapping[str, Source], model: str | None) -> str:
    """What tells apart runs of one size and length, as text with no slash or comma."""
    shares = {
        name: [x.unique and float(f"{x.unique:.3g}"), float(f"{x.weight:.3g}")]
        for name, x in sorted(sources.items())
    }
    return quote(json.dumps([model or "", shares]), safe="") if shares or model else ""


def _variant_in(key: str | None) -> str:
    return (key or "").rpartition("/")[2].partition("|")[2]


def _trials(keys: Floats, variants: list[str]) -> Trials:
    read: list[Any] = [json.loads(unquote(x)) if x else ["", {}] for x in variants]
    sources = {}
    for name in dict.fromkeys(name for _, shares in read for name in shares):
        size, weight = np.array([shares.get(name, [None, None]) for _, shares in read], float).T
        sources[name] = Share(np.nan_to_num(size, nan=np.inf), weight)
    models = np.array([model for model, _ in read], str)
    points = Points(keys[:, 0], keys[:, 1], keys[:, 2], sources, models if any(models) else None)
    return Trials(points, dict(zip(NAMES, keys[:, 4:].T, strict=True)))


def _aims(
    runs: list[StoredRun], built: Floats, variants: list[str], claims: list[Lease], prefix: str
) -> Trials:
    """What each run was asked to be. A real model is rarely quite its nominal size."""
    aims, variants = built.copy(), list(variants)
    free = np.ones(len(runs), bool)
    for index, run in enumerate(runs):
        if claimed := _claimed(run.record.claim, prefix):
            aims[index], free[index] = claimed, False
            variants[index] = _variant_in(run.record.claim) or variants[index]
    named = {run.record.claim for run in runs}
    claims = [claim for claim in claims if claim.key not in named]
    asked = np.reshape([_claimed(claim.key, prefix) for claim in claims], (-1, _KEY))
    distance = np.abs(np.log(asked[:, None, :3] / aims[:, :3])).max(axis=2)
    distance[(np.abs(asked[:, None, 4:] - aims[:, 4:]) > SAME_RUN * aims[:, 4:]).any(axis=2)] = np.inf
    wanted = np.array([_variant_in(claim.key) for claim in claims], str)[:, None]
    distance[(wanted != "") & (wanted != np.array(variants, str))] = np.inf
    since = np.array([float(claim.note or "inf") for claim in claims])[:, None]
    later = np.array([run.record.started for run in runs]) >= since
    distance[~(free & (distance <= np.where(later, np.log(NEAR_CLAIM), SAME_RUN)))] = np.inf
    while np.isfinite(distance).any():
        claim, nearest = np.unravel_index(distance.argmin(), distance.shape)
        aims[nearest] = asked[claim]
        distance[claim] = distance[:, nearest] = np.inf
    return _trials(aims, variants)
