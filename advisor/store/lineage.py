"""From the attempts that descend from one start to runs: which resumes go on with a run, and which branch.

This is decided when reading, from what the attempts did, so it holds for stores of every format. A resume
takes the place of stored rows only if it is a requeue: the same plan and settings, after an interruption.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..data.recipes import family
from ..data.records import Run, Status
from ..data.sources import FROM_SOURCES
from .legacy import same_name
from .observations import NO_ROWS, Rows

# Two estimates of one plan, from the batches seen so far, differ by less than this.
SAME_PLAN = 0.02
# A change in one of these makes another run even where no row would be lost.
DEFINING = ("lr", "weight_decay", "dropout")
# A `unique` from these sources is corrected as a run goes on, so it may differ between attempts.
_REVISED_UNIQUE = ("estimated", "pass", "unknown", FROM_SOURCES)
_ENDED_BY_CHOICE = ("finished", "stopped", "diverged")
_CRASHED = ("failed", "preempted", "diverged")
_WITHOUT_AN_END = (None, "constant", "plateau")


@dataclass(frozen=True, eq=False)
class StoredAttempt:
    record: Run
    rows: Rows  # its own
    first_planned: float | None  # before any revision


@dataclass(eq=False)
class StoredRun:
    """A run as it stands. `StudyHistory` adds the user's labels."""

    id: str
    name: str  # distinct within the study
    record: Run  # of the attempt that describes it
    rows: Rows  # with those that it shares with its trunk
    started: float
    recipe: str | None = None
    excluded: str | None = None  # why, if it is
    attempts: tuple[str, ...] = ()
    trunk: str | None = None  # the run that it branched from: by id here, and by name in a history
    branched_at: float | None = None
    warm_start: bool = False

    @property
    def status(self) -> Status | None:
        return self.record.status

    @property
    def reason(self) -> str | None:
        return self.record.reason

    @property
    def family(self) -> str | None:
        return family(self.recipe, self.record.config, self.record.base_model, self.record.tuning)


def split_runs(attempts: list[StoredAttempt]) -> list[StoredRun]:
    """The first run has the id that all the attempts share, and a branch that of its first attempt."""
    tree = _Tree(attempts)
    runs: list[StoredRun] = []
    run_of: dict[str | None, StoredRun] = {}
    for attempt in tree.in_order():
        record, rows, parent = attempt.record, tree.rows(attempt), tree.parent(attempt)
        trunk = run_of[parent.record.attempt] if parent else None
        # A branch that was interrupted may start again from its trunk.
        near = [run for run in runs if trunk and (run is trunk or run.trunk == trunk.id)]
        run = next((run for run in near if _take_in(run, attempt, rows, tree)), None)
        if run is None:
            key = record.attempt if runs else record.run
            run = StoredRun(key, key, record, rows, record.started, warm_start=record.warm_start)
            if trunk:
                run.trunk, run.branched_at, run.warm_start = trunk.id, record.resumed_at, trunk.warm_start
            elif record.trunk:
                run.trunk, run.branched_at = record.trunk, record.resumed_at
            elif record.parent in tree.by_id:
                run.warm_start = True
            runs.append(run)
        run.attempts += (record.attempt,)
        run_of[record.attempt] = run
    for run in runs:
        run.name, run.recipe = run.record.name or run.record.run, run.record.recipe
        if run.trunk and not run.record.trunk and not (run.rows["seen"] > (run.branched_at or 0)).any():
            run.rows = NO_ROWS  # it has nothing of its own yet
    return runs


class _Tree:
    def __init__(self, attempts: list[StoredAttempt]) -> None:
        ordered = sorted(attempts, key=lambda each: (each.record.started, each.record.attempt))
        self.by_id = {each.record.attempt: each for each in ordered}

    def parent(self, attempt: StoredAttempt) -> StoredAttempt | None:
        """None too if that was another model or other data, whose rows are no part of this curve."""
        parent = self.by_id.get(attempt.record.parent or "")
        return parent if parent and _same_task(parent.record, attempt.record) else None

    def ancestry(self, attempt: StoredAttempt) -> Iterator[StoredAttempt]:
        link: StoredAttempt | None = attempt
        for _ in self.by_id:  # bounded, in case damage has made a circle
            if link is not None:
                yield link
                link = self.parent(link)

    def in_order(self) -> Iterable[StoredAttempt]:
        """By their start, but parents first whatever the clocks say."""
        lines = (reversed(list(self.ancestry(each))) for each in self.by_id.values())
        return dict.fromkeys(attempt for line in lines for attempt in line)

    def rows(self, attempt: StoredAttempt) -> Rows:
        """Its own, after those of its ancestors up to each checkpoint."""
        if attempt.record.parent is None:
            return attempt.rows
        parts, limit = [], math.inf
        for link in self.ancestry(attempt):
            parts.append(link.rows.where(link.rows["seen"] <= limit))
            first = parts[-1]["seen"].min(initial=math.inf)
            limit = min(limit, link.record.resumed_at, math.nextafter(first, -math.inf))
        return Rows.join(parts[::-1])

    def crashed(self, attempt: StoredAttempt) -> bool:
        """Whether it ended badly, and so did every resume of it."""
        name = attempt.record.name
        line = (x for x in self.by_id.values() if x.record.name == name and attempt in self.ancestry(x))
        return attempt.record.status in _CRASHED and all(each.record.status in _CRASHED for each in line)


def _take_in(run: StoredRun, attempt: StoredAttempt, rows: Rows, tree: _Tree) -> bool:
    """Make the attempt, whose whole curve is `rows`, part of the run, unless it is a branch of it."""
    old, new = run.record, attempt.record
    if not same_name(old.name, new.name):
        return False
    interrupted = old.status not in _ENDED_BY_CHOICE
    alike = _agree(old, new, ("schedule", "recipe")) and _same_config(old, new, DEFINING)
    one_plan = same_plan(old.planned, new.planned) or same_plan(old.planned, attempt.first_planned)
    requeue = alike and one_plan and _same_config(old, new, old.config.keys() - {"seen_per_step"})
    hides = not np.isin(run.rows.results, rows.results).all()
    repeats = np.isin(rows.results, run.rows.results).all()
    if (repeats and requeue) or (not len(attempt.rows) and (repeats or tree.crashed(attempt))):
        # It has nothing new to tell, so it cuts no row and cannot undo an orderly end.
        if interrupted and (requeue or (alike and not hides)):
            run.record = new
        return True
    if hides:
        # A scheduler may leave the old copy of a requeued job running, even to its end.
        overlapped = np.fmax.reduce(tree.by_id[old.attempt].rows["recorded"], initial=0.0) > new.started
        if old.status == "finished":  # only another finished result can stand in for it
            goes_on = requeue and overlapped and new.status == "finished"
        else:
            cut_short = (old.status == "stopped" or overlapped) and not tree.crashed(attempt)
            goes_on = requeue and (interrupted or cut_short)
    elif old.status == "finished":
        # The end of a decay is a result in its own right.
        goes_on = alike and old.schedule in _WITHOUT_AN_END and not tree.crashed(attempt)
    else:
        goes_on = alike
    if goes_on:
        run.record, run.rows = new, rows
    return goes_on


def _same_task(one: Run, other: Run) -> bool:
    counted = {one.unique_source, other.unique_source}.isdisjoint(_REVISED_UNIQUE)
    alike = _agree(one, other, ("params", "unit", "loss_name", "sources"))
    return alike and (one.unique == other.unique or not counted)


def _agree(one: Run, other: Run, fields: Iterable[str]) -> bool:
    """What one of them does not know is no difference."""
    pairs = ((getattr(one, name), getattr(other, name)) for name in fields)
    return all(a is None or b is None or a == b for a, b in pairs)


def _same_config(one: Run, other: Run, names: Iterable[str]) -> bool:
    return all(one.config[name] == other.config[name] for name in {*names} & {*one.config} & {*other.config})


def same_plan(one: float | None, other: float | None) -> bool:
    return math.isclose(one or 0.0, other or 0.0, rel_tol=SAME_PLAN)
