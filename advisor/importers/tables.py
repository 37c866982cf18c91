"""The one way in for every source that is not a store."""

from __future__ import annotations

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.safe_text import printable
from ..errors import AdvisorError
from .evaluations import complete_rows, evaluation_rows
from .fields import CONFIG, squash
from .gaps import require_loss, require_sizes
from .grouping import group_runs, name_runs
from .locations import WANDB_SCHEME
from .logs import blaming, read_path
from .options import ReadOptions
from .reading import Reading
from .sheet import Sheet, listed
from .sizes import derive_sizes
from .supplied import supply

COLUMNS = (
    *("run", "params", "unique", "seen", "loss", "planned", "schedule", "lr", "train_loss"),
    *("seconds", "devices", "status", "recipe", "classes", "unit"),
)


@dataclass(frozen=True)
class Imported:
    """`notes` tell of every column renamed, row left out and assumption made."""

    table: pd.DataFrame
    notes: tuple[str, ...]


def read_table(location: str | Path, **options: Any) -> pd.DataFrame:
    """A file, a folder of logs or wandb://ENTITY/PROJECT[/SWEEP], with one row for each evaluation.

    `options` are the fields of `ReadOptions`. Notes are logged as warnings.
    """
    imported = read_source(location, ReadOptions(**options))
    for message in imported.notes:
        logging.getLogger("advisor").warning("%s", printable(message))
    return imported.table


def read_source(location: str | Path, options: ReadOptions) -> Imported:
    with blaming(location):
        if str(location).startswith(WANDB_SCHEME):
            from .wandb_api import read_project

            return _tidy(read_project(str(location), options), options)
        return _tidy(read_path(Path(location).expanduser(), options.sheet), options)


def _tidy(sheet: Sheet, options: ReadOptions) -> Imported:
    reading = Reading(sheet, options)
    require_loss(reading)
    supply(reading)
    rows = evaluation_rows(reading)
    if not rows.any():
        raise AdvisorError(
            f"no row has a value for {reading.columns['loss']}; name another with --column loss=NAME"
        )
    group_runs(reading)
    complete_rows(reading, rows)
    frame = derive_sizes(reading.frame[reading.sound(rows)], reading)
    frame = require_sizes(frame, reading)
    frame = _one_row_a_point(frame.assign(run=name_runs(frame), unit=_unit(frame, reading)), reading)
    config = reading.config(frame.index) | {
        name: frame[name] for name in frame if str(name).startswith(CONFIG)
    }
    if _is_peak_rate(frame, reading) and "config.lr" not in config:
        config["config.lr"] = frame.pop("lr")
    table = frame.reindex(columns=COLUMNS).dropna(axis=1, how="all").assign(loss=frame["loss"])
    table = pd.concat([table, pd.DataFrame(config, index=frame.index)], axis=1).reset_index(drop=True)
    for name in table.columns[table.dtypes == "string"]:  # to the type that pandas itself gives text
        codes, words = table[name].factorize()
        table[name] = pd.Series([*words, None]).take(codes).set_axis(table.index)
    return Imported(table, (*_describe(frame, reading), *reading.notes))


def _one_row_a_point(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    point = ["run", "params", "unique", "seen"]
    again = frame.duplicated(point, keep="last")
    if not again.any():
        return frame
    clashes = frame.drop_duplicates([*point, "loss"])
    clashes = clashes[clashes.duplicated(point, keep=False)].sort_values(point, kind="stable")
    if len(clashes) and not reading.sheet.is_log:
        first, second = map(reading.sheet.place, clashes.index[:2])
        raise AdvisorError(
            f"{first} and {second} give run {clashes['run'].iloc[0]} two losses at one point; "
            "tell the runs apart with --column run=NAME+OTHER, or remove one"
        )
    superseded = again.reindex(reading.frame.index, fill_value=False).to_numpy()
    reading.note_left_out(superseded, "that a later row repeats or replaces")
    return frame[~again]


def _unit(frame: pd.DataFrame, reading: Reading) -> str | None:
    """From a `unit` column, the option, or names such as `tokens_seen`, which must all agree."""
    signs = dict.fromkeys(frame["unit"].dropna().unique(), "column unit") if "unit" in frame else {}
    for name in reading.unit_hints:
        if found := re.search("token|example|sample|image", name.lower()):
            signs["tokens" if found[0] == "token" else "examples"] = f"column {name}"
    if reading.options.unit:
        signs[reading.options.unit] = "--unit"
    if len(signs) > 1:
        raise AdvisorError(
            f"{signs['tokens']} says tokens but {signs['examples']} says examples; give all sizes in one unit"
        )
    return next(iter(signs), None)


def _is_peak_rate(frame: pd.DataFrame, reading: Reading) -> bool:
    """A rate that never changes along a run is its setting, unless a curve has it under our own name."""
    name = squash(reading.columns.get("lr", ""))
    if name not in ("lr", "learningrate") or reading.sheet.is_log:
        return False
    runs = frame.groupby("group")["lr"]
    return bool(runs.ngroups == len(frame) or (name != "lr" and runs.nunique().max() <= 1))


def _describe(frame: pd.DataFrame, reading: Reading) -> list[str]:
    notes = []
    renamed = [f"{field} from {name}" for field, name in reading.columns.items() if field != name.lower()]
    if renamed:
        notes.append(f"Read {', '.join(renamed)}.")
    if unused := [name for name in reading.sheet.cells if name not in reading.used]:
        notes.append(f"Columns not used: {listed(unused)}.")
    if reading.sheet.is_log and "status" not in frame and np.isnan(frame["planned"]).any():
        notes.append("Runs with no stated length count as finished; --set planned_epochs=COUNT gives one.")
    return notes
