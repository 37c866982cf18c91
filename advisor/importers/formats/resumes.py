"""A resumed Trainer logs to a new folder, where its steps go on from its checkpoint's. This joins the two."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...data.arrays import Floats
from ..locations import is_dated
from ..sheet import Log

# What people change in order to resume.
_NOT_THE_MODEL = re.compile("epochs|max_steps|max_time|ckpt|checkpoint|resume|_dir$|workers")
# A log surely starts late if this many of the longest gaps between its steps lie before its first row.
LATE = 1.5


class _Run:
    """Logs in order, with the step of each row that the Trainer numbered itself and NaN for the others."""

    def __init__(self, folder: Path, log: Log) -> None:
        cells, number = log.sheet.cells, re.fullmatch(r"version_(\d+)", folder.name)
        self.folder, self.name, self.logs = folder, log.run, [log]
        self.version = int(number[1]) if number else None
        self.steps = _counter(cells[log.sheet.columns.get("step_index", "step")])
        self.first_epoch = np.nan
        if "epoch" in cells:
            epochs = _counter(cells["epoch"])
            self.steps = np.where(np.isnan(epochs), np.nan, self.steps)
            self.first_epoch = next(iter(epochs[self.steps > 0]), np.nan)
        # Without step 0, where a `validate()` before training is logged.
        self.logged = np.unique(self.steps[self.steps > 0])

    @property
    def gap(self) -> float:
        """The most steps between two rows."""
        return float(np.diff(self.logged).max(initial=0))

    def go_on(self, new: _Run) -> None:
        (log,) = new.logs
        sheet = log.sheet.noting(f"{new.name} resumes {self.name}, so they are one run.")
        self.logs.append(replace(log, run=self.name, sheet=sheet, origin=new.name))
        self.steps, self.logged = np.r_[self.steps, new.steps], np.union1d(self.logged, new.logged)


def _counter(cells: pd.Series[Any]) -> Floats:
    return np.asarray(pd.to_numeric(cells.to_numpy(), errors="coerce"), dtype=float)


def join_resumed(logs: Mapping[Path, Log]) -> list[Log]:
    """`logs` are by folder. Those of one run come back under its name."""
    if len(logs) < 2:
        return list(logs.values())
    attempts = [_Run(folder, log) for folder, log in logs.items()]
    by_settings: dict[frozenset[tuple[str, str]], list[_Run]] = {}
    for new in sorted(attempts, key=lambda each: (each.logged[:1].tolist(), each.version or 0, each.folder)):
        facts = new.logs[0].facts.items()
        settings = frozenset((name, str(x)) for name, x in facts if not _NOT_THE_MODEL.search(name))
        runs = by_settings.setdefault(settings, [])
        at = _resumed_from(new, runs, has_settings=bool(settings))
        if at is None:
            runs.append(new)
        elif new.logged[-1] > runs[at].logged[-1]:
            runs[at].go_on(new)
        else:
            runs.append(_branched(runs[at], new))
    runs = [run for alike in by_settings.values() for run in alike]
    runs.sort(key=lambda run: (run.folder.parent, run.version or 0, run.folder))
    return [log for run in runs for log in run.logs]


def _resumed_from(new: _Run, earlier: list[_Run], has_settings: bool) -> int | None:
    """Among runs with the same settings, the one that got to where this log starts."""
    own, misses = new.logged, {}
    if not len(own) or own[0] + 1 <= new.gap:
        return None
    for at, run in enumerate(earlier):
        if not len(theirs := run.logged) or "trunk" in run.logs[-1].facts:
            continue
        if theirs[0] == own[0]:  # they are in order of their start, so the rest start no sooner
            break
        is_sibling = run.folder.parent == new.folder.parent
        if is_sibling and run.version is not None and new.version is not None:
            is_kin = run.version < new.version
        else:  # nothing but their hyperparameters ties other folders together
            is_kin = has_settings or (is_sibling and is_dated(new.folder))
        gap = max(theirs[0] + 1, run.gap, new.gap)
        # A lone row just after another run's end is a validate() or a test().
        is_late = own[0] + 1 > LATE * gap and (len(own) > 1 or own[0] > theirs[-1] + 1)
        # To replace rows it must be surely late; to follow on, starting in a later epoch is enough.
        follows = len(own) > 1 and own[0] >= theirs[-1] and new.first_epoch > run.first_epoch
        if is_kin and (is_late or follows) and own[0] - theirs[-1] < 2 * gap:
            misses[at] = (not is_sibling, max(theirs[-1] - own[0], -1))
    least = min(misses.values(), default=None)
    nearest = [at for at, miss in misses.items() if miss == least]
    return nearest[0] if len(nearest) == 1 else None


def _branched(trunk: _Run, new: _Run) -> _Run:
    """It ends no later than its trunk, so it replaces nothing: it is a run that shares the first rows."""
    before = pd.Series(trunk.steps).ffill().fillna(0).to_numpy() < new.logged[0]
    ends = np.cumsum([len(log.sheet.cells) for log in trunk.logs])
    shared = [
        Log(new.name, replace(log.sheet, cells=log.sheet.cells[rows], bad_rows={}), {}, log.origin or log.run)
        for log, rows in zip(trunk.logs, np.split(before, ends[:-1]), strict=True)
        if rows.any()
    ]
    (log,) = new.logs
    sheet = log.sheet.noting(f"{new.name} branches from {trunk.name}.")
    new.logs = [*shared, Log(new.name, sheet, {**log.facts, "trunk": trunk.name})]
    return new
