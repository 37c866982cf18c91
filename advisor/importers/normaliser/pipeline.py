"""The normaliser's steps, in order. Each takes values and returns new ones, with notes for the user."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...data.arrays import Mask
from ...data.curves import CONFIG, METRIC
from ..fields import squash
from ..options import ReadOptions
from ..sheet import NothingToImport, Sheet, listed
from .cells import SIZES, left_out, parse_cells, read_config, sound_rows, unreadable_rows
from .columns import Columns, choose_columns, merge_spellings, require_metric
from .counters import (
    at_start,
    count_epochs,
    count_steps,
    find_epochs_from_zero,
    outside_training,
    split_restarts,
)
from .evaluations import complete_rows, evaluation_rows
from .runs import QUALIFIERS, find_branch_points, group_runs, name_runs, one_row_a_point
from .scores import name_metrics
from .sizes import derive_sizes, find_unit, missing_sizes
from .supplied import RunsFile, supply

COLUMNS = (
    *("run", "params", "unique", "seen", "loss", "planned", "schedule", "lr", "train_loss"),
    *("seconds", "devices", "status", "recipe", "classes", "unit"),
    *("loss_name", "score", "score_name", "mode", "trunk", "branched_at"),
)


def normalise(
    sheet: Sheet, options: ReadOptions, runs_file: RunsFile | None
) -> tuple[pd.DataFrame, list[str]]:
    """A table with a row for each evaluation, and a note of all that was renamed, assumed or left out."""
    unread = unreadable_rows(sheet, options.skip_bad_rows)
    sheet = merge_spellings(sheet, options)
    columns = choose_columns(sheet, options)
    require_metric(sheet, columns, options)
    parsed = parse_cells(sheet, columns, options)
    frame, supplied = supply(parsed.frame, runs_file, options.values)

    rows, unevaluated = evaluation_rows(frame, parsed.has_loss, sheet, columns)
    frame, rows, counted = _place_in_training(frame, rows, sheet, columns)
    frame, grouped = group_runs(frame, rows, sheet, columns, parsed.mark)
    frame = count_epochs(complete_rows(frame, rows), rows)
    rows, flawed = sound_rows(rows, parsed.flaws, sheet, options.skip_bad_rows)
    if not rows.any():
        raise NothingToImport("none of its rows can be read; leave out --skip-bad-rows to see why")

    frame, scored = name_metrics(frame[rows], columns, options)
    frame, derived = derive_sizes(frame, sheet, columns, options.one_epoch)
    rows, unsized = sound_rows(rows, missing_sizes(frame, sheet, columns), sheet, options.skip_bad_rows)
    frame = frame[rows[frame.index]]
    if "loss" not in frame:
        frame = frame.assign(loss=np.nan)
    size_columns = [columns.names[field] for field in SIZES if field in columns.names]
    unit = find_unit(frame, [*size_columns, *(runs_file.size_columns if runs_file else ())], options)
    frame, repeated = one_row_a_point(frame.assign(run=name_runs(frame), unit=unit), sheet)

    table = _as_table(find_branch_points(frame), sheet, columns, parsed.mark)
    notes = [*_describe(table, sheet, columns), *derived, *sheet.notes, *parsed.notes, *supplied, *unread]
    return table, [*notes, *unevaluated, *counted, *grouped, *flawed, *scored, *unsized, *repeated]


def _place_in_training(
    frame: pd.DataFrame, rows: Mask, sheet: Sheet, columns: Columns
) -> tuple[pd.DataFrame, Mask, list[str]]:
    """Read the counters. Of a log, keep the evaluations that lie on the path that training took."""
    frame = find_epochs_from_zero(frame, sheet, columns)
    name = columns.names.get("epoch_index", columns.names.get("epochs")) if "epoch_index" in frame else None
    frame, notes = count_steps(frame, rows, sheet)
    if name:
        notes.append(f"The epochs in {name!r} count from 0, so one is added to them.")
    if not sheet.is_log:
        return frame, rows, notes
    frame, before, after = outside_training(frame, rows, columns)
    before = before | rows & at_start(frame, sheet)
    rows = rows & ~before & ~after
    if not rows.any():
        raise NothingToImport("nothing was trained: its only evaluations come before the first step")
    notes += left_out(sheet, before, "evaluated before anything was trained")
    notes += left_out(sheet, after, "logged by validate() or test() after training")
    frame, rows, restarts = split_restarts(frame, rows, sheet)
    return frame, rows, notes + restarts


def _as_table(frame: pd.DataFrame, sheet: Sheet, columns: Columns, mark: str | None) -> pd.DataFrame:
    config = read_config(sheet, columns.names, frame.index, mark)
    config |= {name: frame[name].array for name in frame.columns if name.startswith(CONFIG)}
    if _is_peak_rate(frame, sheet, columns) and "config.lr" not in config:
        config["config.lr"], frame = frame["lr"].array, frame.drop(columns="lr")
    names = [name for name in COLUMNS if name in frame] + [n for n in frame.columns if n.startswith(METRIC)]
    kept = {name: frame[name].array for name in names}
    kept = {name: cells for name, cells in kept.items() if name == "loss" or not np.all(cells.isna())}
    return pd.DataFrame(
        {name: _plain(cells) for name, cells in (kept | config).items()}, pd.RangeIndex(len(frame))
    )


def _plain(cells: Any) -> Any:
    """Text in the type that pandas itself gives it."""
    return cells.to_numpy(object, na_value=None) if isinstance(cells.dtype, pd.StringDtype) else cells


def _is_peak_rate(frame: pd.DataFrame, sheet: Sheet, columns: Columns) -> bool:
    """A rate that never changes along a run is its setting, unless a curve has it under our own name."""
    name = columns.spelling("lr")
    if name not in ("lr", "learningrate") or sheet.is_log:
        return False
    runs = frame.groupby("group")["lr"]
    return bool(runs.ngroups == len(frame) or (name != "lr" and runs.nunique().max() <= 1))


def _describe(table: pd.DataFrame, sheet: Sheet, columns: Columns) -> list[str]:
    notes = []
    renamed = [
        f"{field} from {name}"
        for field, name in columns.names.items()
        if field not in (name.lower(), name, f"{name}_index", "tokens") and not field.startswith(METRIC)
    ]
    if renamed:
        notes.append(f"Read {', '.join(renamed)}.")
    if "loss" not in columns.names:
        notes.append(
            "It has no validation loss, so its runs have only a score; --column loss=NAME names one."
        )
    used = {*columns.names.values(), *columns.name_parts}
    if unused := [name for name in sheet.logged if name not in used and squash(name) not in QUALIFIERS]:
        notes.append(f"Columns not used: {listed(unused)}.")
    if sheet.is_log and "status" not in table and ("planned" not in table or table["planned"].isna().any()):
        notes.append("Runs with no stated length count as finished; --set planned_epochs=COUNT gives one.")
    return notes
