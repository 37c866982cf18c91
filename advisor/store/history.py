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
from msgspec import Struct
from msgspec.structs import replace

from ..data.arrays import Floats
from ..data.metrics import is_score, metric_key, mode_of
from ..data.recipes import family
from ..data.records import Configure, Label, Observation, Record, Run, Status, in_order, next_clock
from ..data.secrets import mask_credentials
from ..data.settings import Settings
from ..errors import AdvisorError
from .contract import LOGS, Cursor, Store, check_study_name
from .lineage import Lineage, StoredAttempt, split_runs
from .observations import FIELDS, Observations, Rows
from .study_settings import fold_settings, overruled_attempts

# A run that was killed cannot say so. It counts as failed after this many of its usual gaps in silence,
SILENT_GAPS = 10
# but not within a pause such as a slow checkpoint, or before its gaps are known.
SHORTEST_SILENCE_SECONDS = 3600.0
FIRST_SILENCE_SECONDS = 48 * 3600.0


# Not a dataclass: these are ten times quicker to make, and a study may have 100,000.
class StoredRun(Struct, frozen=True, eq=False, gc=False):
    """A run as it stands, with the user's labels."""

    id: str
    name: str  # distinct within the study
    record: Run  # of the attempt that describes it
    rows: Rows
    recipe: str | None
    status: Status | None
    reason: str | None = None
    excluded: str | None = None  # why, if it is
    attempts: tuple[str, ...] = ()
    trunk: str | None = None  # by name
    branched_at: float | None = None
    warm_start: bool = False

    @property
    def family(self) -> str | None:
        return family(self.recipe, self.record.config)


class StudyHistory:
    def __init__(self, store: Store, study: str) -> None:
        self.store, self.study = store, check_study_name(study)
        self.labels: list[Label] = []
        self.changes: list[Configure] = []
        self._cursors: dict[str, Cursor] = {log: {} for log in LOGS}
        self._attempts: dict[str, dict[str, Run]] = {}  # by run, then attempt
        self._first_planned: dict[str, float | None] = {}  # by attempt
        self._observations = Observations()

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
        lineages = [
            lineage
            for attempts in self._attempts.values()
            for lineage in split_runs([self._attempt(record) for record in attempts.values()])
        ]
        labels: dict[str, list[Label]] = {}
        for label in sorted(self.labels, key=in_order):
            labels.setdefault(label.run, []).append(label)
        lineages.sort(key=attrgetter("started", "id"))
        runs = [_labelled(run, labels.get(run.id, ())) for run in lineages]

        unit, loss_name = self.settings.unit, study_loss(runs)
        included = {key for key, given in labels.items() if any(x.excluded is False for x in given)}
        overruled = overruled_attempts(self.changes)
        names = dict(zip((run.id for run in runs), _named_apart([run.name for run in runs]), strict=True))
        for index, run in enumerate(runs):
            own, excluded = run.record, run.excluded
            if own.unit not in (None, unit):
                excluded = f"counted in {own.unit}, but the study is in {unit}"
            elif overruled and (why := next(filter(None, map(overruled.get, run.attempts)), None)):
                excluded = excluded or (None if run.id in included else why)
            elif own.format == 1 and own.score_name and not (loss_name or run.rows["has_loss"].any()):
                run = _with_score_as_loss(run)
            elif not (excluded or run.id in included or same_loss(own.loss_name, loss_name)):
                excluded = other_loss(loss_name, own.loss_name)
            if run.trunk or (names[run.id], excluded) != (run.name, run.excluded):
                run = replace(run, name=names[run.id], excluded=excluded, trunk=names.get(run.trunk or ""))
            runs[index] = run
        return runs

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
        observations = []
        for record in batch:
            if type(record) is Observation:
                observations.append(record)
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
        self._observations.add(observations)

    def _attempt(self, record: Run) -> StoredAttempt:
        rows = self._observations.of(record.attempt)
        if record.format == 1 and (name := record.loss_name) and is_score(name):
            # Format 1 kept whatever was monitored as the loss.
            record = record.revised(loss_name=None, score_name=name, mode=mode_of(name))
            rows = rows.with_fields(score=rows["loss"], loss=np.nan, has_loss=0.0)
        planned = self._first_planned.get(record.attempt, record.planned)
        if record.status == "running" and _fell_silent(record, rows["recorded"]):
            return StoredAttempt(record, rows, "failed", "fell silent without ending", planned)
        return StoredAttempt(record, rows, record.status, record.reason, planned)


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


def _labelled(lineage: Lineage, labels: Sequence[Label]) -> StoredRun:
    head, rows = lineage.head, lineage.rows
    record = head.record
    name, recipe, excluded = record.name or record.run, record.recipe, None
    for label in labels:
        name, recipe = label.name or name, label.recipe or recipe
        if label.excluded is not None:
            excluded = (label.reason or "excluded by hand") if label.excluded else None
    if np.count_nonzero(rows["has_loss"]) < len(rows):
        # A last loss of NaN means that the run diverged, so the curve ends at the last loss that was logged.
        has_loss, has_score = rows["has_loss"] > 0, ~np.isnan(rows["score"])
        if not has_loss.any():
            record = record.revised(loss_name=None)
        end = rows["seen"][has_loss if has_loss.any() else has_score].max(initial=-1)
        has_others = ~np.isnan(rows.values[len(FIELDS) :]).all(axis=0)
        rows = rows.where((has_loss | has_score | has_others) & (rows["seen"] <= end))
    return StoredRun(
        lineage.id,
        name,
        record,
        rows,
        recipe,
        head.status,
        head.reason,
        excluded,
        lineage.attempts,
        lineage.trunk,
        lineage.branched_at,
        lineage.warm_start,
    )


def _with_score_as_loss(run: StoredRun) -> StoredRun:
    """A study of format 1 that has no true loss keeps the table that it had."""
    record = run.record.revised(loss_name=run.record.score_name)
    return replace(run, record=record, rows=run.rows.with_fields(loss=run.rows["score"]))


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
    if len(taken := set(names)) == len(names):
        return names
    uses: Counter[str] = Counter()
    distinct = []
    for given in names:
        uses[given] += 1
        name = given
        while uses[given] > 1 and (name := f"{given} ({uses[given]})") in taken:
            uses[given] += 1
        distinct.append(name)
    return distinct
