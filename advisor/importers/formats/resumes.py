"""A resumed Trainer logs to a new folder, where its steps go on from its checkpoint's. This joins the two."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from ...data.arrays import Floats
from ...data.numbers import read_numbers
from ..locations import is_dated
from ..sheet import ORIGIN, Sheet, join_logs, renamed

# What people change in order to resume.
_NOT_THE_MODEL = re.compile("epochs|max_steps|max_time|ckpt|checkpoint|resume|_dir$|workers")
# A log surely starts late if this many of the longest gaps between its steps lie before its first row.
LATE = 1.5


@dataclass(frozen=True)
class _AttemptLog:
    """A log, with the step of each row that the Trainer numbered itself and NaN for the others."""

    folder: Path
    log: Sheet
    steps: Floats
    settings: dict[str, str]

    @classmethod
    def of(cls, folder: Path, log: Sheet) -> _AttemptLog:
        steps = read_numbers(log.cells[log.columns.get("step_index", "step")]).values
        numbered = log.cells["epoch"].notna().to_numpy() if "epoch" in log.cells else True
        facts = log.facts.iloc[0].items()
        settings = {str(name): str(value) for name, value in facts if not _NOT_THE_MODEL.search(str(name))}
        return cls(folder, log, np.where(numbered, steps, np.nan), settings)

    @property
    def name(self) -> str:
        return str(self.log.facts.index[0])

    @cached_property
    def logged(self) -> Floats:
        """Without step 0, where a `validate()` before training is logged."""
        return np.unique(self.steps[self.steps > 0])

    @property
    def first_epoch(self) -> float:
        epochs = self.log.cells.get("epoch", pd.Series(np.nan, self.log.cells.index))
        return float(read_numbers(epochs[self.steps > 0].head(1)).values[0])

    @property
    def version(self) -> int | None:
        found = re.fullmatch(r"version_(\d+)", self.folder.name)
        return int(found[1]) if found else None


def join_resumed(logs: Mapping[Path, Sheet]) -> list[Sheet]:
    """`logs` are by folder."""
    attempts = [_AttemptLog.of(folder, log) for folder, log in logs.items()]
    runs: list[_AttemptLog] = []
    for attempt in sorted(
        attempts, key=lambda each: (each.logged[:1].tolist(), each.version or 0, each.folder)
    ):
        at = _resumed_from(attempt, runs)
        if at is None:
            runs.append(attempt)
        elif attempt.logged[-1] > runs[at].logged[-1]:
            runs[at] = _continued(runs[at], attempt)
        else:
            runs.append(_branched(runs[at], attempt))
    return [
        run.log for run in sorted(runs, key=lambda run: (run.folder.parent, run.version or 0, run.folder))
    ]


def _resumed_from(attempt: _AttemptLog, earlier: list[_AttemptLog]) -> int | None:
    """The one earlier run that has the same settings and got to where this log starts."""
    own, misses = attempt.logged, {}
    own_gap = np.diff(own).max(initial=0)
    if not len(own) or own[0] + 1 <= own_gap:
        return None
    for at, run in enumerate(earlier):
        if run.settings != attempt.settings or not len(theirs := run.logged) or "trunk" in run.log.facts:
            continue
        is_sibling = run.folder.parent == attempt.folder.parent
        if is_sibling and run.version is not None and attempt.version is not None:
            is_kin = run.version < attempt.version
        else:  # nothing but their hyperparameters ties other folders together
            is_kin = bool(attempt.settings) or (is_sibling and is_dated(attempt.folder))
        gap = max(np.diff(theirs, prepend=-1).max(), own_gap)
        # A lone row just after another run's end is a validate() or a test().
        is_late = own[0] + 1 > LATE * gap and (len(own) > 1 or own[0] > theirs[-1] + 1)
        # To replace rows it must be surely late; to follow on, starting in a later epoch is enough.
        follows = len(own) > 1 and own[0] >= theirs[-1] and attempt.first_epoch > run.first_epoch
        if is_kin and (is_late or follows) and own[0] - theirs[-1] < 2 * gap:
            misses[at] = (not is_sibling, max(theirs[-1] - own[0], -1))
    nearest = [at for at, miss in misses.items() if miss == min(misses.values())]
    return nearest[0] if len(nearest) == 1 else None


def _continued(run: _AttemptLog, attempt: _AttemptLog) -> _AttemptLog:
    rest = replace(attempt.log, cells=attempt.log.cells.assign(**{ORIGIN: attempt.name}))
    joined = join_logs([run.log, renamed(rest, run.name)])
    note = f"{attempt.name} resumes {run.name}, so they are one run."
    return replace(
        run, log=replace(joined, notes=(*joined.notes, note)), steps=np.r_[run.steps, attempt.steps]
    )


def _branched(trunk: _AttemptLog, attempt: _AttemptLog) -> _AttemptLog:
    """It ends no later than its trunk, so it replaces nothing: it is a run that shares the first rows."""
    before = pd.Series(trunk.steps).ffill().fillna(0).to_numpy() < attempt.logged[0]
    prefix = replace(trunk.log, cells=trunk.log.cells[before].assign(**{ORIGIN: trunk.name}), bad_rows={})
    joined = join_logs([renamed(prefix, attempt.name), attempt.log])
    note = f"{attempt.name} branches from {trunk.name}."
    log = replace(joined, facts=joined.facts.assign(trunk=trunk.name), notes=(*joined.notes, note))
    return replace(attempt, log=log)
