"""Tables of runs that have not been trained: a plan's candidates and targets."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from ..advice.planning.candidates import Candidates
from ..data.arrays import Floats, Points
from ..data.quantities import parse_quantity
from ..data.settings import Settings
from ..errors import AdvisorError
from .tables import Table

# Columns that describe a run or its results. Any other is config for the launcher.
_NOT_CONFIG = {
    *("run", "size", "params", "unique", "seen", "epochs", "planned", "compute", "cost"),
    *("loss", "train_loss", "seconds", "status", "classes", "unit"),
}


def read_points(table: Table, name: str) -> Points:
    frame = _frame(table, name)
    length = "seen" if "seen" in frame or "epochs" not in frame else "epochs"
    if missing := [column for column in ("params", "unique", length) if column not in frame]:
        raise AdvisorError(f"{name} lack {', '.join(missing)}; they need params, unique, and seen or epochs")
    params, unique, seen = (_counts(frame[column], name) for column in ("params", "unique", length))
    return Points(params, unique, seen if length == "seen" else seen * unique)


def read_candidates(table: Table, settings: Settings) -> Candidates:
    """A candidate whose params are a named size's takes that size's name and config, under its own."""
    frame = _frame(table, "candidates")
    points = read_points(frame, "candidates")
    named = {size.params: size for size in settings.sizes}
    names, configs = [], []
    extra = [column for column in frame if column == "size" or column not in _NOT_CONFIG]
    rows = frame[extra].to_dict("records") or [{}] * len(frame)
    for params, row in zip(points.params.tolist(), rows, strict=True):
        own = {str(key).removeprefix("config."): x for key, x in row.items() if pd.isna(x) is not True}
        size = named.get(params)
        names.append(str(own.pop("size", size.name if size else "")) or None)
        configs.append((size.config if size else {}) | own)
    return Candidates(points, names, configs)


def _frame(table: Table, name: str) -> pd.DataFrame:
    if isinstance(table, str | PathLike):
        from ..importers.tables import read_planned_runs

        table = read_planned_runs(Path(table))
    try:
        frame = pd.DataFrame(table)
    except ValueError as error:
        raise AdvisorError(f"{name} must be a table or a file: {str(error).strip()}") from None
    if not len(frame):
        raise AdvisorError(f"there are no {name}; give at least one row of params, unique and seen")
    return frame


def _counts(column: pd.Series, name: str) -> Floats:
    values = column.astype(object).where(column.notna(), np.nan).tolist()
    return np.array([parse_quantity(value, f"{column.name} in {name}") for value in values])
