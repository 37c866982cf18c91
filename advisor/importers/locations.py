"""Telling a source to import from a store, and finding the logs in a folder, with no table library loaded."""

import os
import re
from collections.abc import Iterator
from contextlib import closing
from enum import StrEnum
from pathlib import Path

WANDB_SCHEME = "wandb://"
SQLITE_SCHEME = "sqlite:///"
LIGHTNING_LOG = "metrics.csv"
TRAINER_STATE = "trainer_state.json"
ULTRALYTICS_LOG = "results.csv"
# Deep enough for outputs/DATE/TIME/lightning_logs/version_0/, and no walk through a data set.
SEARCH_DEPTH = 6

NO_LOGS = (
    "has no log that can be read: no metrics.csv, trainer_state.json or results.csv, no Keras history, "
    "and no TensorBoard or MLflow files; to read a table, name its file"
)

_HEADER_BYTES, _TITLE_LINES = 65_536, 8
# Folders that a tool names for itself, so that only the one above tells runs apart.
_CHECKPOINT = re.compile(r"checkpoint-.*|last-checkpoint")
_VERSION = re.compile(r"version_.*")
# What people call the log of any run.
_ANY_RUN = re.compile("(train(ing)?_)?history|training(_log)?")


class LogFormat(StrEnum):
    """What wrote a log. Where two logged one run, the earlier here is read."""

    LIGHTNING = "Lightning"
    HUGGING_FACE = "Hugging Face"
    ULTRALYTICS = "Ultralytics"
    KERAS = "Keras"
    TENSORBOARD = "TensorBoard"
    MLFLOW = "MLflow"


def is_importable(location: str) -> bool:
    if location.startswith(WANDB_SCHEME):
        return True
    path = local_path(location)
    if "://" in location:
        return location.startswith(SQLITE_SCHEME) and is_mlflow_database(path)
    if path.is_dir():
        return is_other_folder(location) and any(find_logs(path))
    return path.exists()


def is_other_folder(location: str) -> bool:
    """A folder that holds something, and is not a store."""
    path = local_path(location)
    if "://" in location or not path.is_dir() or (path / "store.json").exists():
        return False
    return any(not entry.name.startswith(".") for entry in path.iterdir())


def local_path(location: str | Path) -> Path:
    return Path(str(location).removeprefix(SQLITE_SCHEME)).expanduser()


def find_logs(folder: Path) -> Iterator[tuple[LogFormat, Path]]:
    """The logs under a folder. An MLflow run in a file store is a folder; every other log is a file."""
    root, met = folder.resolve(), set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        home = Path(parent)
        if "meta.yaml" in files and "metrics" in folders:
            folders.clear()  # its artifacts may hold copies of other logs
            yield LogFormat.MLFLOW, home
            continue
        depth = len(home.parts) - len(folder.parts)
        folders[:] = sorted(
            name
            for name in folders
            if depth < SEARCH_DEPTH and not name.startswith(".") and _is_searched(home / name, root, depth)
        )
        for name in sorted(name for name in files if not name.startswith(".")):
            # W&B's folder, for one, holds links to a run's files.
            if (logger := _logger_of(home, name)) and (real := os.path.realpath(home / name)) not in met:
                met.add(real)
                yield logger, home / name


def _is_searched(place: Path, root: Path, depth: int) -> bool:
    """A folder of links is a choice of runs. A link further down leads to a data set, or is a `latest`."""
    return not place.is_symlink() or (depth == 0 and not place.resolve().is_relative_to(root))


def _logger_of(folder: Path, given: str) -> LogFormat | None:
    name = given.lower()
    if name == LIGHTNING_LOG:
        return LogFormat.LIGHTNING
    if name == TRAINER_STATE:
        return LogFormat.HUGGING_FACE
    if is_event_file(name):
        return LogFormat.TENSORBOARD
    if name.endswith((".db", ".sqlite")):
        return LogFormat.MLFLOW if is_mlflow_database(folder / given) else None
    if name.endswith((".csv", ".tsv", ".log")):
        # The letters of each cell, in lines enough for a title above the header.
        for line in _start(folder / given).lower().splitlines()[:_TITLE_LINES]:
            cells = set(re.split(rb"[,;\t|]", re.sub(rb"[^a-z,;\t|]", b"", line)))
            if name == ULTRALYTICS_LOG and any(cell.startswith(b"metrics") for cell in cells):
                return LogFormat.ULTRALYTICS
            if b"valloss" in cells and cells & {b"loss", b"epoch"} and not re.search(rb"\d\.\d", line):
                return LogFormat.KERAS
    is_history = name.endswith(".json") and "history" in name
    return LogFormat.KERAS if is_history and b'"loss"' in _start(folder / given) else None


def _start(file: Path) -> bytes:
    if not file.is_file() or not os.access(file, os.R_OK):  # a pipe would be drained
        return b""
    with file.open("rb") as stream:
        return stream.read(_HEADER_BYTES)


def is_event_file(name: str) -> bool:
    return ".tfevents." in name


def is_sqlite(file: Path) -> bool:
    return _start(file).startswith(b"SQLite format 3")


def is_mlflow_database(file: Path) -> bool:
    if not is_sqlite(file):
        return False
    import sqlite3

    try:
        with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    except sqlite3.Error:
        return False
    return {"experiments", "runs", "metrics", "params"} <= tables


def is_dated(folder: Path) -> bool:
    """Whether it has the default name of a folder of event files, such as Jan02_08-30-00_HOST."""
    return bool(re.fullmatch(r"[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_.*", folder.name))


def file_stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def run_folder(log: Path) -> Path:
    """The folder of the run that wrote a log; each checkpoint holds a copy of the Trainer's."""
    folder = log.resolve().parent
    return folder.parent if _CHECKPOINT.fullmatch(folder.name) else folder


def run_name(log: Path) -> str:
    """The same whether the log is imported alone or with its folder, so that it is stored once."""
    is_fixed = log.name.lower() in (LIGHTNING_LOG, TRAINER_STATE, ULTRALYTICS_LOG)
    if is_fixed or _ANY_RUN.fullmatch(file_stem(log)):
        return folder_name(run_folder(log))
    return file_stem(log)


def folder_name(folder: Path) -> str:
    if not _VERSION.fullmatch(folder.name):
        return folder.name
    experiment = folder.parent.parent if folder.parent.name == "lightning_logs" else folder.parent
    return f"{experiment.name}/{folder.name}"
