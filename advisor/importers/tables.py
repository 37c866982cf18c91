"""The one way in for every source that is not a store: a format's reader, then the normaliser."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ..data.progress import working
from ..data.safe_text import printable
from ..data.settings import Unit
from ..errors import AdvisorError
from .formats.detect import read_cells, read_file
from .formats.folders import read_logs
from .locations import WANDB_SCHEME, LogFormat, find_logs, is_event_file, is_mlflow_database, local_path
from .normaliser.pipeline import normalise
from .normaliser.planned import normalise_planned
from .normaliser.supplied import RunsFile, parse_runs_file
from .options import ReadOptions
from .sheet import Log, NothingToImport, Sheet, blaming, join_logs, listed


@dataclass(frozen=True)
class Imported:
    """`notes` tell of every column renamed, row left out and assumption made."""

    table: pd.DataFrame
    notes: tuple[str, ...]


def read_table(
    location: str | Path,
    *,
    columns: Mapping[str, str] | None = None,
    values: Mapping[str, str | float] | None = None,
    runs_file: str | Path | None = None,
    unit: Unit | None = None,
    one_epoch: bool = False,
    perplexity: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
    skip_bad_rows: bool = False,
    experiment: str | None = None,
) -> pd.DataFrame:
    """A file, a folder of logs or wandb://ENTITY/PROJECT[/SWEEP], with one row for each evaluation.

    The options are those of the command line, with `columns` for --column and `values` for --set.
    Notes are logged as warnings.
    """
    options = ReadOptions(
        columns or {},
        values or {},
        runs_file,
        unit,
        one_epoch,
        perplexity,
        decimal,
        sheet,
        skip_bad_rows,
        experiment,
    )
    imported = read_source(location, options)
    for message in imported.notes:
        logging.getLogger("advisor").warning("%s", printable(message))
    return imported.table


def read_source(location: str | Path, options: ReadOptions) -> Imported:
    runs_file = None
    if options.runs_file is not None:
        with blaming(options.runs_file):
            runs_file = parse_runs_file(read_cells(options.runs_file), str(options.runs_file), options)
    with blaming(location):
        if str(location).startswith(WANDB_SCHEME):
            from .formats.wandb_api import read_project

            # It shows its own progress, once W&B's client has had the chance to ask for a key.
            return _normalise_all([read_project(str(location), options)], options, runs_file)
        with working(f"Reading {location}"):
            return _normalise_all(_read_path(local_path(location), options), options, runs_file)


def _read_path(path: Path, options: ReadOptions) -> list[Sheet]:
    """One sheet; or, from a folder that several loggers wrote to, one for each of them."""
    if not path.exists():
        raise AdvisorError("there is no such file or folder; check the path")
    if path.is_dir():
        logs, folder = list(find_logs(path)), path
    elif is_event_file(path.name):
        logs, folder = [(LogFormat.TENSORBOARD, path)], path.parent
    elif is_mlflow_database(path):
        logs, folder = [(LogFormat.MLFLOW, path)], path.parent
    else:
        read = read_file(path, options)
        return [join_logs([read]) if isinstance(read, Log) else read]
    return read_logs(logs, folder, options)


def _normalise_all(sheets: list[Sheet], options: ReadOptions, runs_file: RunsFile | None) -> Imported:
    tables, notes, empty = [], [], []
    for sheet in sheets:
        others = [name for other in sheets if other is not sheet for name in other.facts.index]
        try:
            table, own = normalise(sheet, options, runs_file and runs_file.without(others, sheet.facts.index))
        except NothingToImport as error:
            empty.append(error)
            notes += [*sheet.notes, f"Left out {listed(sheet.facts.index)}: {error}."]
        else:
            tables.append(table)
            notes += own
    if not tables:
        raise empty[0]
    table, twins = _without_twins(tables)
    return Imported(table, tuple(dict.fromkeys([*notes, *twins])))


def _without_twins(tables: list[pd.DataFrame]) -> tuple[pd.DataFrame, list[str]]:
    """A run that went to two loggers is read once, from the first."""
    if len(tables) == 1:
        return tables[0], []
    known: set[bytes] = set()
    kept, twins = [], []
    for table in tables:
        values = table.reindex(columns=["params", "unique", "seen", "loss", "score"]).to_numpy(np.float32)
        curves = {name: values[at].tobytes() for name, at in table.groupby("run").indices.items()}
        again = [name for name, curve in curves.items() if curve in known]
        known |= set(curves.values())
        kept.append(table[~table["run"].isin(again)])
        twins += again
    notes = [f"Left out runs that another logger also recorded: {listed(twins)}."] if twins else []
    return pd.concat([table for table in kept if len(table)], ignore_index=True), notes


def read_planned_runs(path: str | Path) -> pd.DataFrame:
    """A table of runs that are not trained yet: sizes under our names, and any other column as it is."""
    with blaming(path):
        return normalise_planned(read_cells(path))
