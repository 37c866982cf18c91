"""Values that a source lacks and the user supplies, with --runs-file and --set."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data.quantities import parse_quantity
from ..errors import AdvisorError
from .fields import CONFIG, PROGRESS, check_field
from .files import read_file
from .labels import LABELS
from .logs import blaming
from .options import ReadOptions
from .reading import Reading
from .sheet import listed

_COUNTERS = {"epochs", "epoch_index", "step", "step_index"}


def supply(reading: Reading) -> None:
    """A run's own row in the runs file outranks the source, and the source outranks --set."""
    frame, options = reading.frame, reading.options
    if options.runs_file is not None:
        with blaming(options.runs_file):
            by_run = _rows_by_run(Path(options.runs_file), reading)
        for name, values in by_run.items():
            field = _target(str(name), frame)
            frame[field] = values.fillna(frame[field]) if field in frame else values
    for name, typed in options.values.items():
        check_field(name, "--set")
        if name in PROGRESS and name not in ("run", "epochs"):
            raise AdvisorError(
                f"{name} changes along a run, so --set cannot give it; use --column {name}=NAME"
            )
        field, value = _target(name, frame), _read_value(name, typed)
        if field == "run" or field not in frame:
            frame[field] = value
        elif frame[field].isna().any():
            frame[field] = frame[field].fillna(value)
        else:
            reading.notes.append(
                f"--set {name} was not needed; to overrule the source, add --column {field}="
            )


def _target(field: str, frame: pd.DataFrame) -> str:
    """One number of epochs for a whole run is its plan, if the source counts progress itself."""
    return "planned_epochs" if field == "epochs" and _COUNTERS & set(frame) else field


def _read_value(field: str, typed: str | float) -> Any:
    if field.startswith(CONFIG):
        try:
            return float(typed)
        except ValueError:
            return typed
    if field not in LABELS:
        return parse_quantity(typed, f"--set {field}")
    label = LABELS[field](pd.Series([str(typed)])).iloc[0]
    if pd.isna(label) or not label:
        raise AdvisorError(f"{typed!r} is no {field}; correct --set {field}")
    return label


def _rows_by_run(path: Path, reading: Reading) -> pd.DataFrame:
    """The file's values, with a row for each of the source's."""
    given = Reading(read_file(path), ReadOptions(decimal=reading.options.decimal))
    if "run" not in given.frame or "run" not in reading.frame:
        raise AdvisorError("it is matched by run name, so both it and the source need a run column")
    rows = given.frame[given.sound(given.frame["run"].notna().to_numpy())]
    rows = rows.assign(**given.config(rows.index)).set_index("run")
    if rows.index.has_duplicates:
        raise AdvisorError(f"it has several rows for {listed(rows.index[rows.index.duplicated()])}; keep one")
    codes, names = reading.frame["run"].factorize()
    # `version_0` will do for `experiment/version_0`.
    keys = pd.Index([name if name in rows.index else name.rsplit("/", 1)[-1] for name in names])
    if not keys.isin(rows.index).any():
        raise AdvisorError(f"it names none of the source's runs, which are {listed(names)}")
    if len(strangers := rows.index.difference(keys)):
        reading.notes.append(f"{path} names runs that the source lacks: {listed(strangers)}.")
    reading.notes += given.notes
    reading.unit_hints += given.unit_hints
    kept = rows[[name for name in rows if name not in PROGRESS or name == "epochs"]]
    positions = np.r_[rows.index.get_indexer(keys), -1][codes]
    return kept.reset_index(drop=True).reindex(positions).reset_index(drop=True)
