"""A study as its records tell it, kept up to date by reading only what is new."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from ..data.arrays import Floats
from ..data.records import Configure, Label, Observation, Record, Run, Status, in_order
from ..data.settings import Settings, Unit
from .contract import LOGS, Cursor, Store, check_study_name
from .lineage import follow_lineage
from .observations import VALUES, Observations
from .study_settings import fold_settings

# A run that was killed cannot say so. It counts as failed after this many of its usual gaps in silence,
SILENT_GAPS = 10
# but not within a pause such as a slow checkpoint, or before its gaps are known.
SHORTEST_SILENCE_SECONDS = 3600.0
FIRST_SILENCE_SECONDS = 48 * 3600.0


@dataclass(frozen=True, eq=False)
class RunState:
    """A run as it stands: its latest attempt, the user's labels, and the observations of its lineage."""

    name: str  # distinct within the study
    latest: Run
    recipe: str | None
    status: Status | None
    reason: str | None
    excluded: str | None  # why, if it is
    attempts: int
    values: Floats  # [len(VALUES), observations], sorted by `seen`


class History:
    def __init__(self, store: Store, study: str) -> None:
        self.store, self.study = store, check_study_name(study)
        self.labels: list[Label] = []
        self.changes: list[Configure] = []
        self._cursors: dict[str, Cursor] = {log: {} for log in LOGS}
        self._attempts: dict[str, dict[str, Run]] = {}  # by run, then attempt
        self._observations = Observations()

    def refresh(self) -> int:
        """Read what is new, and return the number of records."""
        count = 0
        for log in LOGS:
            for batch in self.store.read(self.study, self._cursors[log], log):
                self._take(batch)
                count += len(batch)
        return count

    @property
    def settings(self) -> Settings:
        """Unless set, the unit is the first run's and `flops_factor` the median of those measured."""
        settings = fold_settings(self.changes)
        runs = [run for attempts in self._attempts.values() for run in attempts.values()]
        first = min((run for run in runs if run.unit), key=attrgetter("started", "attempt"), default=None)
        unit = settings.unit or (first.unit if first else None)
        measured = [run.flops_factor for run in runs if run.flops_factor and run.unit == unit]
        factor = settings.flops_factor or (float(np.median(measured)) if measured else None)
        return replace(settings, unit=unit, flops_factor=factor)

    def runs(self) -> list[RunState]:
        """Every run, in the order in which they began."""
        labels: dict[str, list[Label]] = {}
        for label in sorted(self.labels, key=in_order):
            labels.setdefault(label.run, []).append(label)
        began = {run: min(a.started for a in attempts.values()) for run, attempts in self._attempts.items()}
        unit = self.settings.unit
        runs = sorted(began, key=lambda run: (began[run], run))
        return _named_apart([self._state(run, labels.get(run, []), unit) for run in runs])

    def _take(self, batch: list[Record]) -> None:
        observations = []
        for record in batch:
            if isinstance(record, Observation):
                observations.append(record)
            elif isinstance(record, Run):
                attempts = self._attempts.setdefault(record.run, {})
                attempts[record.attempt] = max(attempts.get(record.attempt, record), record, key=_precedence)
            elif isinstance(record, Label):
                self.labels.append(record)
            else:
                self.changes.append(record)
        self._observations.add(observations)

    def _state(self, run: str, labels: list[Label], unit: Unit | None) -> RunState:
        lineage = follow_lineage(self._attempts[run])
        latest = lineage[0][0]
        values = own = self._observations.of(latest.attempt)
        for ancestor, limit in lineage[1:]:
            earlier = self._observations.of(ancestor.attempt)
            counts = (earlier[0] <= limit) & (earlier[0] < values[0].min(initial=np.inf))
            values = np.hstack([earlier[:, counts], values])

        name, recipe, excluded = latest.name or run, latest.recipe, None
        for label in labels:
            name, recipe = label.name or name, label.recipe or recipe
            if label.excluded is not None:
                excluded = (label.reason or "excluded by hand") if label.excluded else None
        if latest.unit not in (None, unit):
            excluded = f"counted in {latest.unit}, but the study is in {unit}"
        status, reason = latest.status, latest.reason
        if status == "running" and _fell_silent(latest, own[VALUES.index("recorded")]):
            status, reason = "failed", "fell silent without ending"
        return RunState(name, latest, recipe, status, reason, excluded, len(self._attempts[run]), values)


def _precedence(run: Run) -> tuple[int, float, str]:
    """Two imports at once may write the same revision, and every reader must keep the same one."""
    return run.revision, -run.started, run.status or ""


def _fell_silent(attempt: Run, recorded: Floats) -> bool:
    last = float(np.fmax.reduce(recorded, initial=attempt.started))
    patience = FIRST_SILENCE_SECONDS
    if last > attempt.started and len(recorded) > 1:
        patience = max(SHORTEST_SILENCE_SECONDS, SILENT_GAPS * (last - attempt.started) / len(recorded))
    return time.time() - last > patience


def _named_apart(runs: list[RunState]) -> list[RunState]:
    """Later runs of one name become "name (2)" and so on, since a table tells runs apart by name."""
    taken = {run.name for run in runs}
    uses: Counter[str] = Counter()
    named = []
    for run in runs:
        uses[run.name] += 1
        if uses[run.name] > 1:
            while (name := f"{run.name} ({uses[run.name]})") in taken:
                uses[run.name] += 1
            run = replace(run, name=name)
        named.append(run)
    return named
