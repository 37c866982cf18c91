"""A study as its records tell it, kept up to date by reading only what is new."""

from __future__ import annotations

import dataclasses
import time
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec.structs import replace

from ..data.arrays import Floats
from ..data.metrics import is_score, metric_key
from ..data.records import Configure, Label, Observation, Record, Run, in_order, next_clock
from ..data.secrets import mask_credentials
from ..data.settings import Settings
from ..errors import AdvisorError
from . import legacy
from .contract import LOGS, Cursor, Store, check_study_name
from .lineage import StoredAttempt, StoredRun, split_runs
from .observations import FIELDS, Rows
from .study_settings import fold_settings, overruled_attempts

__all__ = ["StoredRun", "StudyHistory", "other_loss", "require_loss", "same_loss", "study_loss"]

# A run that was killed cannot say so. It counts as failed after this many of its usual gaps in silence,
SILENT_GAPS = 10
# but not within a pause such as a slow checkpoint, or before its gaps are known.
SHORTEST_SILENCE_SECONDS = 3600.0
FIRST_SILENCE_SECONDS = 48 * 3600.0


class StudyHistory:
    def __init__(self, store: Store, study: str) -> None:
        self.store, self.study = store, check_study_name(study)
        self.labels: list[Label] = []
        self.changes: list[Configure] = []
        self._cursors: dict[str, Cursor] = {log: {} for log in LOGS}
        self._attempts: dict[str, dict[str, Run]] = {}  # by run, then attempt
        self._first_planned: dict[str, float | None] = {}  # by attempt
        self._rows: dict[str, list[Rows]] = {}  # by attempt, in the parts in which they were read

    def refresh(self, enough: float = np.inf) -> int:
        """Read what is new, or stop after `enough` records of runs, and return the number of records."""
        count = 0
        for log in LOGS:
            for batch in self.store.read(self.study, self._cursors[log], log):
                self._take(batch)
                if (count := count + len(batch)) >= enough and log == "runs":
                    break
        return count

    @property
    def settings(self) -> Settings:
        """Unless set, the unit is the first run's and `flops_factor` the median of those measured."""
        settings = fold_settings(self.changes)
        runs = [run for attempts in self._attempts.values() for run in attempts.values()]
        stating = (run for run in runs if run.unit)
        first = None if settings.unit else min(stating, key=attrgetter("started", "attempt"), default=None)
        unit = first.unit if first else settings.unit
        measured = [run.flops_factor for run in runs if run.flops_factor and run.unit == unit]
        factor = settings.flops_factor or (float(np.median(measured)) if measured else None)
        return dataclasses.replace(settings, unit=unit, flops_factor=factor)

    def runs(self) -> list[StoredRun]:
        """Every run, in the order in which they began."""
        runs = [
            run
            for attempts in self._attempts.values()
            for run in split_runs([self._attempt(record) for record in attempts.values()])
        ]
        runs.sort(key=attrgetter("started", "id"))
        for run in runs:
            run.record = legacy.with_regularisation(run.record).after(run.rows["seen"].max(initial=0))
            _end_at_last_loss(run)
        included = _apply_labels(runs, self.labels)

        unit, loss_name = self.settings.unit, study_loss(runs)
        overruled = overruled_attempts(self.changes)
        names = dict(zip((run.id for run in runs), _named_apart([run.name for run in runs]), strict=True))
        for run in runs:
            run.name, run.trunk = names[run.id], names.get(run.trunk or "")
            if run.record.unit not in (None, unit):
                run.excluded = f"counted in {run.record.unit}, but the study is in {unit}"
                continue
            if not (run.excluded or run.id in included):
                run.excluded = next(filter(None, map(overruled.get, run.attempts)), None)
                if not (run.excluded or same_loss(run.record.loss_name, loss_name)):
                    run.excluded = other_loss(loss_name, run.record.loss_name)
            if loss_name is None:
                run.record, run.rows = legacy.with_score_as_loss(run.record, run.rows)
        return runs

    def as_written(self, run: StoredRun) -> Run:
        """The run's record without what reading infers, to build a revision on."""
        return self._attempts[run.record.run][run.record.attempt]

    def label(self, runs: Sequence[str], **changes: Any) -> None:
        """Apply the fields of a `Label` to runs given by name or id: to all of them, or to none."""
        if not runs:
            raise AdvisorError("name at least one run")
        stored = self.runs()
        ids = {run.id: run.id for run in stored} | {run.name: run.id for run in stored}
        runs = [run if run in ids else mask_credentials(str(run)) for run in runs]
        for run in runs:
            if run not in ids:
                close = get_close_matches(str(run), ids, n=1)
                fix = f"did you mean {close[0]!r}?" if close else "`advisor runs` lists them"
                raise AdvisorError(f"study {self.study!r} has no run {run!r}; {fix}")
        chosen = {ids[run] for run in runs}
        if (name := changes.get("name")) is not None:
            if len(chosen) > 1:
                raise AdvisorError("a name is for one run; rename them one at a time")
            if name in ids and ids[name] not in chosen:
                raise AdvisorError(f"another run is called {name!r}; choose another name")
        clock = next_clock(self.labels)
        self.store.append(self.study, [Label(run=run, clock=clock, **changes) for run in chosen], atomic=True)

    def _take(self, batch: list[Record]) -> None:
        observations: dict[str, list[Observation]] = {}
        for record in batch:
            if isinstance(record, Observation):
                observations.setdefault(record.attempt, []).append(record)
            elif isinstance(record, Run):
                attempts = self._attempts.setdefault(record.run, {})
                known = attempts.get(record.attempt)
                attempts[record.attempt] = max(known, record, key=_precedence) if known else record
                if record.parent and not record.revision:
                    self._first_planned[record.attempt] = record.planned
            elif isinstance(record, Label):
                self.labels.append(record)
            elif isinstance(record, Configure):
                self.changes.append(record)
        for attempt, new in observations.items():
            self._rows.setdefault(attempt, []).append(Rows.of(new))

    def _attempt(self, record: Run) -> StoredAttempt:
        rows = Rows.join(self._rows.get(record.attempt, [])).distinct()
        self._rows[record.attempt] = [rows]
        record, rows = legacy.with_score_apart(record, rows)
        if record.status == "running" and _fell_silent(record, rows["recorded"]):
            record = replace(record, status="failed", reason="fell silent without ending")
        return StoredAttempt(record, rows, self._first_planned.get(record.attempt, record.planned))


def study_loss(runs: list[StoredRun]) -> str | None:
    """The name of the loss that most runs have recorded; in a tie, the earliest."""
    names = Counter(run.record.loss_name for run in runs if len(run.rows) and not run.excluded)
    keys = {name: metric_key(name) for name in names if name and not is_score(name)}
    counts = Counter[str]()
    for name, key in keys.items():
        counts[key] += names[name]
    return max(keys, key=lambda name: counts[keys[name]], default=None)


def same_loss(one: str | None, other: str | None) -> bool:
    return one is None or other is None or metric_key(one) == metric_key(other)


def other_loss(stored: str | None, given: str | None) -> str:
    """The reason for excluding a run."""
    return f"its loss is {given}, but the study's is {stored}"


def require_loss(study: str, stored: str | None, given: str | None) -> None:
    if not same_loss(stored, given):
        raise AdvisorError(
            f"the loss of study {study!r} is {stored}, which cannot be compared with {given}; "
            f"use another study or, if they are the same quantity, call it {stored}"
        )


def _apply_labels(runs: list[StoredRun], labels: list[Label]) -> set[str]:
    """Returns the ids of the runs that were included by hand. A label may name a run by any attempt."""
    by_id = {key: run for run in runs for key in (*run.attempts, run.id)}
    included = set()
    for label in sorted(labels, key=in_order):
        if run := by_id.get(label.run):
            run.name, run.recipe = label.name or run.name, label.recipe or run.recipe
            if label.excluded:
                run.excluded = label.reason or "excluded by hand"
            elif label.excluded is False:
                run.excluded = None
                included.add(run.id)
    return included


def _end_at_last_loss(run: StoredRun) -> None:
    """A last loss of NaN means that the run diverged, so its curve ends at the last loss that was logged."""
    rows = run.rows
    if (has_loss := rows["has_loss"] > 0).all():
        return
    if not has_loss.any():
        run.record = replace(run.record, loss_name=None)
    has_score = ~np.isnan(rows["score"])
    end = rows["seen"][has_loss if has_loss.any() else has_score].max(initial=-1)
    has_others = ~np.isnan(rows.values[len(FIELDS) :]).all(axis=0)
    run.rows = rows.where((has_loss | has_score | has_others) & (rows["seen"] <= end))


def _precedence(run: Run) -> tuple[int, float, str]:
    """Two imports at once may write the same revision, and every reader must keep the same one."""
    return run.revision, -run.started, run.status or ""


def _fell_silent(attempt: Run, recorded: Floats) -> bool:
    last = float(np.fmax.reduce(recorded, initial=attempt.started))
    patience = FIRST_SILENCE_SECONDS
    if last > attempt.started and len(recorded) > 1:
        patience = max(SHORTEST_SILENCE_SECONDS, SILENT_GAPS * (last - attempt.started) / len(recorded))
    return time.time() - last > patience


def _named_apart(names: list[str]) -> list[str]:
    """Later runs of one name become "name (2)" and so on, since a table tells runs apart by name."""
    taken = set(names)
    uses: Counter[str] = Counter()
    distinct = []
    for given in names:
        uses[given] += 1
        name = given
        while uses[given] > 1 and (name := f"{given} ({uses[given]})") in taken:
            uses[given] += 1
        distinct.append(name)
    return distinct
