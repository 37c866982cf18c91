"""Hand parallel workers distinct runs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..advice.allocation.costs import Budget
from ..advice.planning.candidates import matches
from ..advice.planning.next_runs import HORIZON, NothingAffordable, PlannedRun
from ..data.arrays import Points
from ..data.quantities import Quantity, parse_quantity
from .arguments import one_budget
from .claims import Claim, Hold
from .logged import measure_throughput
from .plan import plan
from .tables import select_runs

if TYPE_CHECKING:
    from .study import Study

# A claim outlasts a weekend in a cluster's queue.
QUEUE_SECONDS = 72 * 3600.0
# A worker that holds its claim in a `with` block counts as dead after this long without renewing it.
HEARTBEAT_SECONDS = 120.0
# A run that crashed this often, say out of memory, is not handed out again.
MOST_FAILURES = 2


def ask(
    study: Study,
    budget: Quantity | None = None,
    *,
    gpu_hours: Quantity | None = None,
    max_runs: int | None = None,
    recipe: str | None = None,
    wait: float = QUEUE_SECONDS,
    heartbeat: float = HEARTBEAT_SECONDS,
    **options: Any,
) -> Claim | None:
    """Claim the next run, or return None when the sweep is complete. `options` are those of `plan`.

    `budget`, `gpu_hours` and `max_runs` cap the whole sweep, runs so far included, so every worker can pass
    the same ones. With none of them, the sweep is complete once more runs would change nothing.
    """
    wait, heartbeat = parse_quantity(wait, "wait"), parse_quantity(heartbeat, "heartbeat")
    while True:
        ledger = _Ledger.read(study, recipe)
        table = study.table()
        if recipe is not None and "recipe" in table:
            table = table[table["recipe"] == recipe]
        runs = select_runs(table, settings=study.settings)
        cap = one_budget(runs.settings, measure_throughput(runs), flops=budget, gpu_hours=gpu_hours)
        left, room = ledger.left(cap, max_runs)
        if min(left, room) <= 0:
            return None
        options |= {"gpu_hours" if gpu_hours else "budget": left if cap else None, "count": HORIZON}
        try:
            choices = plan(
                runs,
                settings=runs.settings,
                max_runs=int(min(room, HORIZON)),
                pending=ledger.pending,
                **options,
            )
        except NothingAffordable:
            if not len(ledger.bought):
                raise
            return None
        if not choices or (choices.settled and cap is None and max_runs is None):
            return None
        for choice in choices:
            hold = Hold(study, ledger.key(choice), wait, heartbeat)
            if not hold.take(wait):
                continue
            # Others claim at the same moment, so what is left is known only once ours is visible to them.
            if min(_Ledger.read(study, recipe).left(cap, max_runs)) < 0:
                hold.release()
                break
            return Claim(choice, hold)


def pending_in(study: Study, recipe: str | None) -> Points:
    """Runs that are claimed or have yet to validate, and so are missing from the study's table."""
    return _Ledger.read(study, recipe).pending


@dataclass(frozen=True, eq=False)
class _Ledger:
    """What a sweep has bought, by its runs and its claims."""

    prefix: str
    bought: Points  # as far as each run got, or will get
    pending: Points  # not to be handed out, though the study's table does not say so
    failed: Points  # as planned
    count: int  # runs that did or will give a result

    @classmethod
    def read(cls, study: Study, recipe: str | None) -> _Ledger:
        # Claims first: one that ends between the two reads is then found as a run.
        prefix = f"claim/{recipe or ''}/"
        keys = [lease.key.rpartition("/") for lease in study.store.leases(study.name)]
        claims = np.reshape([key[2].split(",") for key in keys if key[0] + "/" == prefix], (-1, 4)).astype(
            float
        )
        runs = study.runs()
        runs = runs[~runs["excluded"].astype(bool) & (recipe is None or runs["recipe"] == recipe)]
        params, unique, seen, planned = runs[["params", "unique", "seen", "planned"]].to_numpy(float).T
        planned = np.maximum(np.where(np.isnan(planned), seen, planned), 1.0)
        running, failed, preempted = (
            runs["status"].isin([x]).to_numpy() for x in ("running", "failed", "preempted")
        )
        aims, counted = Points(params, unique, planned), ~failed & ~preempted

        claimed = Points.of(*claims[:, :3].T)
        # A claim is over once its run has started, and void once that run has failed.
        waiting = claimed[
            (matches(claimed, aims[counted]) == 0) & (matches(claimed, aims[failed]) <= claims[:, 3])
        ]
        hopeless = failed & (matches(aims, aims[failed]) >= MOST_FAILURES)
        return cls(
            prefix,
            Points.join(Points(params, unique, np.where(running, planned, seen)), waiting),
            Points.join(aims[(running & (seen == 0)) | hopeless], waiting),
            aims[failed],
            int(counted.sum()) + len(waiting),
        )

    def key(self, run: PlannedRun) -> str:
        """Each failure changes the key, which frees the run at once from the dead worker's claim."""
        failures = matches(Points.of(run.params, run.unique, run.seen), self.failed)[0]
        return f"{self.prefix}{run.params!r},{run.unique!r},{run.seen!r},{failures}"

    def left(self, cap: Budget | None, max_runs: int | None) -> tuple[float, float]:
        """Of the budget, and of the number of runs."""
        return (
            cap.amount - float(cap.cost(self.bought).sum()) if cap else math.inf,
            math.inf if max_runs is None else max_runs - self.count,
        )
