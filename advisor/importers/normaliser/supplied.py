"""Values that a source lacks and the user supplies, with --runs-file and --set."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ...data.curves import CONFIG, METRIC
from ...data.numbers import read_numbers
from ...data.quantities import parse_quantity
from ...data.sources import WEIGHT
from ...data.terms import TERMS
from ...errors import AdvisorError
from ..fields import PROGRESS, check_field
from ..options import ReadOptions
from ..sheet import Sheet, listed
from .cells import LABELS, SIZES, in_our_terms, parse_cells, read_config
from .columns import choose_columns
from .source import Source, unsplit_rows

_COUNTERS = {"epochs", "epoch_index", "step", "step_index"}


@dataclass(frozen=True)
class RunsFile:
    name: str
    rows: pd.DataFrame  # indexed by run
    size_columns: tuple[str, ...]
    notes: tuple[str, ...]

    def without(self, others: Collection[str], own: Iterable[str]) -> RunsFile | None:
        """Without the rows that are only for the runs of another logger; None if that leaves none."""
        theirs = set(map(self.row_for, others)) - set(map(self.row_for, own))
        rows = self.rows[~self.rows.index.isin(theirs)]
        return replace(self, rows=rows) if len(rows) or not others else None

    def row_for(self, run: str) -> str:
        """`version_0` will do for `experiment/version_0`."""
        return run if run in self.rows.index else run.rsplit("/", 1)[-1]


def parse_runs_file(sheet: Sheet, name: str, options: ReadOptions) -> RunsFile:
    unsplit = unsplit_rows(sheet, options.skip_bad_rows)
    source = choose_columns(sheet, ReadOptions(decimal=options.decimal, skip_bad_rows=options.skip_bad_rows))
    frame, flaws = parse_cells(source)
    if "run" not in frame:
        raise AdvisorError("it is matched by run name, so it needs a run column")
    rows = frame[source.sound_rows(frame["run"].notna().to_numpy(), flaws)].drop(columns="has_loss")
    rows = rows.assign(**read_config(source, rows.index)).set_index("run")
    if rows.index.has_duplicates:
        raise AdvisorError(f"it has several rows for {listed(rows.index[rows.index.duplicated()])}; keep one")
    fixed = [f for f in rows.columns if f == "epochs" or not (f in PROGRESS or f.startswith(METRIC))]
    sizes = tuple(source.names[field] for field in SIZES if field in source.names)
    return RunsFile(name, rows[fixed], sizes, (*source.notes, *unsplit))


def supply(frame: pd.DataFrame, runs_file: RunsFile | None, source: Source) -> pd.DataFrame:
    """A run's own row in the runs file outranks the source, and the source outranks --set."""
    frame = frame.copy(deep=False)
    if runs_file is not None:
        for name, given in _rows_by_run(runs_file, frame, source.notes).items():
            field = _target(str(name), frame)
            frame[field] = given.fillna(frame[field]) if field in frame else given
    for name, typed in source.options.values.items():
        check_field(name, "--set")
        if (name in PROGRESS and name not in ("run", "epochs")) or name.startswith(METRIC):
            raise AdvisorError(
                f"{name} changes along a run, so --set cannot give it; use --column {name}=NAME"
            )
        field, value = _target(name, frame), _read_value(name, typed)
        if field in ("run", "score_name", "mode") or field not in frame:
            frame[field] = value
        elif frame[field].isna().any():
            frame[field] = frame[field].fillna(value)
        else:
            source.notes.append(f"--set {name} was not needed; to overrule the source, add --column {field}=")
    return frame


def _target(field: str, frame: pd.DataFrame) -> str:
    """One number of epochs for a whole run is its plan, if the source counts progress itself."""
    return "planned_epochs" if field == "epochs" and _COUNTERS & set(frame) else field


def _read_value(field: str, typed: str | float) -> Any:
    if field.startswith(CONFIG):
        try:
            return float(typed)
        except ValueError:
            return typed
    if field.startswith(WEIGHT):
        if not 0 <= (share := read_numbers(pd.Series([typed]), ".").values[0]) <= 1:
            raise AdvisorError(f"--set {field} takes a share of the data seen, such as 0.2, not {typed!r}")
        return share
    if field not in LABELS:
        return parse_quantity(typed, f"--set {field}")
    label = in_our_terms(field, pd.Series([str(typed)])).iloc[0]
    if not str(typed) or (field in TERMS and pd.isna(label)):
        choices = f"one of {', '.join(TERMS[field])}" if field in TERMS else "a name"
        raise AdvisorError(f"--set {field} takes {choices}, not {typed!r}")
    return label


def _rows_by_run(given: RunsFile, frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The file's values, with a row for each of the source's."""
    if "run" not in frame:
        raise AdvisorError(
            f"{given.name} is matched by run name; name the source's runs with --column run=NAME"
        )
    rows = given.rows
    notes += given.notes
    names = frame["run"].dropna().unique()
    keys = frame["run"].map({name: given.row_for(name) for name in names})
    if not keys.isin(rows.index).any():
        raise AdvisorError(f"{given.name} names none of the source's runs, which are {listed(names)}")
    if len(strangers := rows.index.difference(keys.dropna().tolist())):
        notes.append(f"{given.name} names runs that the source lacks: {listed(strangers)}.")
    return rows.reindex(keys.tolist()).reset_index(drop=True)
