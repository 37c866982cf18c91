"""The normaliser's steps, in order. Each takes a frame of fields and returns a new one."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...data.curves import CONFIG, METRIC
from ..fields import MIXTURE, squash
from ..options import ReadOptions
from ..sheet import NothingToImport, Sheet, listed
from .cells import optional, parse_cells, read_config
from .columns import choose_columns, merge_spellings, require_metric
from .counters import (
    count_epochs,
    count_steps,
    find_epochs_from_zero,
    place_results,
    split_restarts,
    within_training,
)
from .evaluations import complete_rows, evaluation_rows
from .runs import QUALIFIERS, find_branch_points, group_runs, name_runs, one_row_a_point, without_templates
from .scores import name_metrics
from .sizes import derive_sizes, find_unit, missing_sizes
from .source import Source, unsplit_rows
from .supplied import RunsFile, supply

COLUMNS = (
    *("run", "params", "unique", "seen", "loss", "planned", "schedule", "lr", "train_loss"),
    *("seconds", "devices", "status", "recipe", "classes", "unit"),
    *("loss_name", "score", "score_name", "mode", "trunk", "branched_at"),
    *("base_model", "tuning", "validation_size"),
)


def normalise(
    sheet: Sheet, options: ReadOptions, runs_file: RunsFile | None
) -> tuple[pd.DataFrame, list[str]]:
    """A table with a row for each evaluation, and a note of all that was renamed, assumed or left out."""
    unsplit = unsplit_rows(sheet, options.skip_bad_rows)
    source = choose_columns(merge_spellings(sheet, options), options)
    require_metric(source)
    frame, flaws = parse_cells(source)
    frame = supply(frame, runs_file, source)
    source.notes.extend(unsplit)

    rows = evaluation_rows(frame, source)
    logged = find_epochs_from_zero(frame, source)
    frame = count_steps(place_results(logged, rows, source) if sheet.is_log else logged, rows, source)
    if "epoch_index" in logged:
        name = source.names.get("epoch_index") or source.names["epochs"]
        source.notes.append(f"The epochs in {name!r} count from 0, so one is added to them.")
    if sheet.is_log:
        frame, rows = split_restarts(*within_training(frame, rows, source), source)
    frame = count_epochs(complete_rows(group_runs(frame, rows, source), rows), rows)
    rows = source.sound_rows(rows, flaws)
    if not rows.any():
        raise NothingToImport("none of its rows can be read; leave out --skip-bad-rows to see why")

    frame = derive_sizes(name_metrics(frame[rows], source), source)
    frame = frame[source.sound_rows(rows, missing_sizes(frame, source))[frame.index]]
    frame = frame.assign(loss=optional(frame, "loss"), unit=find_unit(frame, runs_file, source))
    frame = one_row_a_point(frame.assign(run=name_runs(frame)), source)
    table = _as_table(find_branch_points(without_templates(frame, source)), source)
    return table, [*_describe(table, source), *source.notes]


def _as_table(frame: pd.DataFrame, source: Source) -> pd.DataFrame:
    config = read_config(source, frame.index)
    config |= {name: frame[name].array for name in frame.columns if name.startswith(CONFIG)}
    if _is_peak_rate(frame, source) and "config.lr" not in config:
        config["config.lr"], frame = frame["lr"].array, frame.drop(columns="lr")
    names = [name for name in COLUMNS if name in frame]
    names += [name for name in frame.columns if name.startswith((*MIXTURE, METRIC))]
    kept = {name: frame[name].array for name in names}
    kept = {name: cells for name, cells in kept.items() if name == "loss" or not np.all(cells.isna())}
    return pd.DataFrame(
        {name: _plain(cells) for name, cells in (kept | config).items()}, pd.RangeIndex(len(frame))
    )


def _plain(cells: Any) -> Any:
    """Text in the type that pandas itself gives it."""
    if not isinstance(cells.dtype, pd.StringDtype):
        return cells
    rows, distinct = cells.factorize()
    return pd.Series([*distinct.to_numpy(object), None]).array[rows]


def _is_peak_rate(frame: pd.DataFrame, source: Source) -> bool:
    """A rate that never changes along a run is its setting, unless a curve has it under our own name."""
    name = source.spelling("lr")
    if name not in ("lr", "learningrate") or source.sheet.is_log:
        return False
    runs = frame.groupby("group")["lr"]
    return bool(runs.ngroups == len(frame) or (name != "lr" and runs.nunique().max() <= 1))


def _describe(table: pd.DataFrame, source: Source) -> list[str]:
    notes = []
    renamed = [
        f"{field} from {name}"
        for field, name in source.names.items()
        if field not in (name.lower(), name, f"{name}_index", "tokens") and not field.startswith(METRIC)
    ]
    if renamed:
        notes.append(f"Read {', '.join(renamed)}.")
    if "loss" not in source.names and "score" in table:
        notes.append(
            "It has no validation loss, so its runs have only a score; --column loss=NAME names one."
        )
    elif "loss" not in source.names:
        metrics = listed([source.names[field] for field in source.metrics])
        notes.append(f"It has no validation loss; --column score=NAME says which to judge by, of {metrics}.")
    used = {*source.names.values(), *source.name_parts}
    if unused := [
        name for name in source.sheet.logged if name not in used and squash(name) not in QUALIFIERS
    ]:
        notes.append(f"Columns not used: {listed(unused)}.")
    if (
        source.sheet.is_log
        and "status" not in table
        and ("planned" not in table or table["planned"].isna().any())
    ):
        notes.append("Runs with no stated length count as finished; --set planned_epochs=COUNT gives one.")
    return notes
