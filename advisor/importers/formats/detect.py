"""Choosing the reader for a file, and for each log in a folder. A new format is added here."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ...data.progress import tracked, working
from ...errors import AdvisorError
from ..limits import check_bytes
from ..locations import (
    NO_LOGS,
    WANDB_SCHEME,
    LogFormat,
    find_logs,
    is_event_file,
    is_mlflow_database,
    is_sqlite,
    local_path,
    run_folder,
)
from ..options import ReadOptions
from ..sheet import NothingToImport, Sheet, blaming, join_logs, renamed
from . import huggingface, keras, lightning, tensorboard, ultralytics, wandb_exports
from .delimited import read_delimited
from .json_rows import parse_json, read_json_lines, read_json_rows
from .parquet import read_parquet
from .resumes import join_resumed
from .text import read_text

_OBJECT_A_LINE = re.compile(r"\s*\{.*\}\s*\n\s*\{")


def read_sheets(location: str | Path, options: ReadOptions) -> list[Sheet]:
    """One sheet; or, from a folder that several loggers wrote to, one for each of them."""
    if str(location).startswith(WANDB_SCHEME):
        from .wandb_api import read_project

        return [read_project(str(location), options)]
    with working(f"Reading {location}"):
        return _read_path(local_path(location), options)


def _read_path(path: Path, options: ReadOptions) -> list[Sheet]:
    if not path.exists():
        raise AdvisorError("there is no such file or folder; check the path")
    if path.is_dir():
        return _read_logs(list(find_logs(path)), path, options)
    if is_event_file(path.name):
        return _read_logs([(LogFormat.TENSORBOARD, path)], path.parent, options)
    if is_mlflow_database(path):
        return _read_logs([(LogFormat.MLFLOW, path)], path.parent, options)
    return [_recognise(read_file(path, options), path, options)]


def read_file(path: Path, options: ReadOptions) -> Sheet:
    """The cells of one file, by its container alone."""
    check_bytes(path.stat().st_size)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xlsm"):
        from .xlsx import read_workbook

        return read_workbook(path, options.sheet)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path)
    if suffix in (".xls", ".ods", ".numbers"):
        raise AdvisorError(f"{suffix} files cannot be read; save it as xlsx or CSV")
    if is_sqlite(path):
        raise AdvisorError(
            f"it is a SQLite file but not MLflow's; if it is a store, name it as sqlite:///{path}"
        )
    text = read_text(path)
    has_lines = _OBJECT_A_LINE.match(text) or (
        suffix in (".jsonl", ".ndjson") and not re.match(r"\s*\[", text)
    )
    if not has_lines and suffix in (".json", ".jsonl", ".ndjson"):
        document = parse_json(text)
        if huggingface.is_trainer_state(document):
            return huggingface.read_trainer_state(document, path)
        return read_json_rows(document)
    text = text[: text.rfind("\n") + 1] if options.growing else text
    return read_json_lines(text) if has_lines else read_delimited(text)


def _recognise(sheet: Sheet, path: Path, options: ReadOptions) -> Sheet:
    """A table that a known tool wrote is read by that tool's conventions."""
    if sheet.is_log or sheet.cells.empty:
        return sheet
    if wandb_exports.is_chart(sheet):
        return wandb_exports.read_chart(sheet)
    if wandb_exports.is_runs_table(sheet):
        return wandb_exports.read_runs_table(sheet)
    if lightning.is_lightning_log(sheet, path):
        return lightning.read_lightning_log(sheet, path)
    if ultralytics.is_ultralytics_log(sheet):
        return ultralytics.read_ultralytics_log(sheet, path)
    describes_runs = options.columns.keys() & {
        "run",
        "params",
        "unique",
        "seen",
        "tokens",
        "epochs",
        "epoch_index",
    }
    return keras.read_history(sheet, path) if not describes_runs and keras.is_history(sheet) else sheet


def _read_logs(found: Sequence[tuple[LogFormat, Path]], folder: Path, options: ReadOptions) -> list[Sheet]:
    if not found:
        raise AdvisorError(f"it {NO_LOGS}")
    paths = {logger: [path for kind, path in found if kind == logger] for logger in LogFormat}
    # A framework's own file is exact, where event files hold 32-bit numbers.
    homes = {
        run_folder(path) for kind, path in found if kind not in (LogFormat.TENSORBOARD, LogFormat.MLFLOW)
    }
    readers: dict[LogFormat, Callable[[list[Path]], list[Sheet]]] = {
        LogFormat.HUGGING_FACE: lambda files: _trainer_states(files, folder),
        LogFormat.TENSORBOARD: lambda files: _event_files(files, homes, folder),
        LogFormat.MLFLOW: lambda places: _mlflow_runs(places, options),
    }
    kinds: dict[tuple[object, ...], list[Sheet]] = {}
    problems = []
    for logger, files in paths.items():
        try:
            logs = readers.get(logger, lambda files: _tables(files, folder, options))(files) if files else []
        except NothingToImport as error:
            logs = []
            problems.append(str(error))
        for log in logs:
            if log.cells.empty:
                problems += log.notes or [f"{log.facts.index[0]} has no rows"]
            else:
                kinds.setdefault((logger, *sorted(log.columns.items())), []).append(log)
    if not kinds:
        raise NothingToImport(problems[0] if problems else "its logs have no rows yet")
    first, *others = map(join_logs, kinds.values())
    notes = [f"Left out a log: {problem}." for problem in problems]
    return [replace(first, notes=(*notes, *first.notes)), *others]


def _tables(files: list[Path], folder: Path, options: ReadOptions) -> list[Sheet]:
    check_bytes(sum(path.stat().st_size for path in files))
    logs, unread = {}, []
    for path in tracked(files, "Reading logs"):
        place = path.relative_to(folder)
        with blaming(place):
            try:
                log = _recognise(read_file(path, options), path, options)
            except NothingToImport:
                log = Sheet(pd.DataFrame())
        if log.is_log:
            logs[path] = replace(log, bad_rows={f"{place}: {row}": why for row, why in log.bad_rows.items()})
        else:
            why = "has no rows yet" if log.cells.empty else "is no training log; import it on its own"
            unread.append(Sheet(pd.DataFrame(), notes=(f"{place} {why}",)))
    logs = _with_distinct_names(logs, folder)
    versions = {path.resolve().parent: log for path, log in logs.items() if "step_index" in log.columns}
    others = [log for log in logs.values() if "step_index" not in log.columns]
    return [*join_resumed(versions), *others, *unread]


def _trainer_states(files: list[Path], folder: Path) -> list[Sheet]:
    states = {}
    for path in tracked([path for path in files if path.stat().st_size], "Reading logs"):
        with blaming(path.relative_to(folder)):
            check_bytes(path.stat().st_size)
            states[path] = huggingface.checked_state(parse_json(read_text(path)))
    logs = {
        path: huggingface.read_trainer_state(states[path], path)
        for path in huggingface.without_copies(states)
    }
    return list(_with_distinct_names(logs, folder).values())


def _event_files(files: list[Path], read_already: set[Path], folder: Path) -> list[Sheet]:
    runs = [
        (home, own)
        for home, own in tensorboard.group_event_files(files).items()
        if not {home, tensorboard.home_of(home)} & read_already
    ]
    logs = {
        home / "events": tensorboard.read_events(home, own) for home, own in tracked(runs, "Reading logs")
    }
    logs = _with_distinct_names(logs, folder.resolve())
    return join_resumed({path.parent: log for path, log in logs.items()})


def _mlflow_runs(places: list[Path], options: ReadOptions) -> list[Sheet]:
    from .mlflow import read_mlflow

    return read_mlflow(places, options.experiment)


def _with_distinct_names(logs: dict[Path, Sheet], folder: Path) -> dict[Path, Sheet]:
    """Logs that would share a name are named by their place in the folder."""
    names = Counter(log.facts.index[0] for log in logs.values())
    places = {path: path.parent.relative_to(folder).as_posix() for path in logs}
    shared = Counter(places.values())
    return {
        path: log
        if names[log.facts.index[0]] == 1 or places[path] == "."
        else renamed(log, places[path] + f"/{path.stem}" * (shared[places[path]] > 1))
        for path, log in logs.items()
    }
