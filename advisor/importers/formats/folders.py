"""The logs of a folder: each run once, under a name of its own."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...data.metrics import is_validation, mode_of, pick_loss
from ...data.numbers import read_numbers
from ...data.progress import tracked
from ...errors import AdvisorError
from ..limits import check_size
from ..locations import NO_LOGS, LogFormat, run_folder
from ..options import ReadOptions
from ..sheet import Guard, Log, NothingToImport, Sheet, blaming, join_logs, one_of_many
from .detect import read_file
from .resumes import join_resumed
from .tensorboard import read_runs

# Where people save a model besides its checkpoints.
_SAVED_COPY = re.compile("best|final|last", re.IGNORECASE)


def read_logs(found: Sequence[tuple[LogFormat, Path]], folder: Path, options: ReadOptions) -> list[Sheet]:
    """A sheet for each kind of log."""
    if not found:
        raise AdvisorError(f"it {NO_LOGS}")
    kinds: dict[tuple[object, ...], list[Log]] = {}
    problems: list[str] = []
    read: set[Path] = set()
    each = partial(one_of_many, problems, options.skip_bad_rows)
    for logger in LogFormat:
        if not (files := [path for kind, path in found if kind == logger]):
            continue
        try:
            if logger == LogFormat.TENSORBOARD:
                # A framework's own file is exact, where event files hold 32-bit numbers.
                logs = _event_files(files, set(map(run_folder, read)), folder, each)
            elif logger == LogFormat.MLFLOW:
                from .mlflow import read_mlflow

                logs = read_mlflow(files, options.experiment, each)
            else:
                logs, files = _tables(files, folder, options, each)
        except NothingToImport as error:
            problems.append(str(error))
            continue
        read.update(files)
        for log in logs:
            if log.sheet.cells.empty and not log.sheet.bad_rows:
                problems += log.sheet.notes or [f"{log.run} has no rows"]
            else:
                kinds.setdefault((logger, *sorted(log.sheet.columns.items())), []).append(log)
    if not kinds:
        raise NothingToImport(problems[0] if problems else "its logs have no rows yet")
    first, *others = map(join_logs, kinds.values())
    return [first.noting(*(f"Left out a log: {problem.rstrip('.')}." for problem in problems)), *others]


def _tables(
    files: list[Path], folder: Path, options: ReadOptions, each: Guard
) -> tuple[list[Log], list[Path]]:
    """The logs among these files, and the files that could be read."""
    check_size(sum(path.stat().st_size for path in files))
    logs = {}
    for path in tracked(files, "Logs"):
        place = path.relative_to(folder)
        with each(), blaming(place):
            log = read_file(path, options)
            if isinstance(log, Sheet):
                why = "has no rows yet" if log.cells.empty else "is in no logger's format; import it alone"
                raise NothingToImport(f"it {why}")
            bad_rows = {f"{place}: {row}": why for row, why in log.sheet.bad_rows.items()}
            logs[path] = replace(log, sheet=replace(log.sheet, bad_rows=bad_rows))
    versions = {path: log for path, log in logs.items() if "step_index" in log.sheet.columns}
    others = _without_copies({path: log for path, log in logs.items() if path not in versions})
    named = _with_distinct_names(versions | others, folder)
    joined = join_resumed({path.parent: named[path] for path in versions})
    return [*joined, *(named[path] for path in others)], list(logs)


def _without_copies(logs: dict[Path, Log]) -> dict[Path, Log]:
    """One run may leave several logs in its folder and its checkpoints. The fullest stands for them all."""
    curves = {path: _validations(log.sheet) for path, log in logs.items()}
    kept: dict[Path, list[Path]] = {}

    def is_copy(path: Path, other: Path) -> bool:
        own, theirs = curves[path], curves[other]
        # A checkpoint holds the log so far. Beside a CSVLogger's file, a `History` holds the last `fit`.
        part = theirs[-len(own) :] if path.parent == other.parent else theirs[: len(own)]
        return own == part and (bool(own) or logs[path].run == logs[other].run)

    def fullest_first(path: Path) -> tuple[int, ...]:
        sheet = logs[path].sheet
        return -len(curves[path]), -len(sheet.cells), len(sheet.notes), len(path.parts)

    for path in sorted(logs, key=fullest_first):
        folder = run_folder(path)
        home = folder.parent if _SAVED_COPY.search(folder.name) else folder
        related = (other for place in {folder, home, folder.parent} for other in kept.get(place, ()))
        if not any(is_copy(path, other) for other in related):
            for place in {folder, home}:
                kept.setdefault(place, []).append(path)
    originals = {path for paths in kept.values() for path in paths}
    return {path: log for path, log in logs.items() if path in originals}


def _validations(sheet: Sheet) -> list[float]:
    """One metric's values, to the 32 bits that every form of a log keeps."""
    names = [name for name in sheet.logged if is_validation(name) and mode_of(name)]
    values = read_numbers(sheet.cells[pick_loss(names) or min(names)]).values if names else np.empty(0)
    return list(values[np.isfinite(values)].astype(np.float32).tolist())


def _event_files(files: list[Path], read_already: set[Path], folder: Path, each: Guard) -> list[Log]:
    logs = {home / "events": log for home, log in read_runs(files, read_already, each).items()}
    logs = _with_distinct_names(logs, folder.resolve())
    return join_resumed({path.parent: log for path, log in logs.items()})


def _with_distinct_names(logs: dict[Path, Log], folder: Path) -> dict[Path, Log]:
    """Logs that would share a name are named by their place in the folder."""
    names, crowds = Counter(log.run for log in logs.values()), Counter(path.parent for path in logs)
    named = dict(logs)
    for path, log in logs.items():
        if names[log.run] > 1:
            place = Path(os.path.relpath(path if crowds[path.parent] > 1 else path.parent, folder))
            named[path] = replace(log, run=place.as_posix() if place.parts else log.run)
    return named
