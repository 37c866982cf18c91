"""Which rows make one run, and what it is called."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from ..data.quantities import format_quantity
from .fields import squash
from .labels import read_labels
from .reading import JOINER, Reading

# Rows of one name that differ in one of these are different runs.
_QUALIFIERS = ("seed", "randomseed", "data", "dataset", "recipe")
_PLANS = ("planned", "planned_epochs", "planned_steps")


def group_runs(reading: Reading) -> None:
    """Give `reading.frame` a `group` column that numbers its runs."""
    frame = reading.frame
    named = _names_runs(reading)
    if "run" not in frame:
        frame["run"] = pd.Series(pd.NA, frame.index, dtype="string[pyarrow]")
    frame["named"] = named & frame["run"].notna()
    qualifiers = {
        name: read_labels(reading.sheet.cells[name]).str.lower()
        for name in reading.sheet.cells.columns
        if squash(name) in _QUALIFIERS
    }
    for name, labels in qualifiers.items():
        varies = frame["named"] & (labels.groupby(frame["run"]).transform("nunique") > 1)
        if varies.any():
            frame["run"] = frame["run"].mask(
                varies, frame["run"] + f"{JOINER}{name.lower()} " + labels.fillna("")
            )
            reading.used.add(name)
            reading.notes.append(f"Runs that share a name are told apart by {name}.")
    keys = [frame["run"]]
    if not frame["named"].all():
        fixed = [frame[field] for field in ("params", "unique", *_PLANS) if field in frame]
        config = [pd.Series(values) for values in reading.config(frame.index).values()]
        others = [*fixed, *config, *qualifiers.values()] if _is_curves(reading) else [frame.index.to_series()]
        keys += [key.mask(frame["named"]) for key in others]
        if not frame["named"][reading.has_loss].all():
            each = (
                "rows with equal sizes and settings form one run" if _is_curves(reading) else "each is a run"
            )
            reading.notes.append(f"Where rows have no run name, {each}; --column run=NAME says otherwise.")
    frame["group"] = frame.groupby(keys, sort=False, dropna=False).ngroup()


def name_runs(frame: pd.DataFrame) -> pd.Series[Any]:
    """A run without a name gets one from its own figures, so that importing it again finds it."""
    if frame["named"].all():
        return frame["run"]
    first = frame[~frame["named"]].sort_values("seen", kind="stable").drop_duplicates("group")
    digests = pd.util.hash_pandas_object(first[["params", "unique", "seen", "loss"]], index=False).tolist()
    labels = first["run"].fillna(_quantities(first["params"]) + " on " + _quantities(first["unique"]))
    names = labels + np.array([f" #{digest >> 32:08x}" for digest in digests])
    return frame["run"].where(frame["named"], frame["group"].map(names.set_axis(first["group"])))


def _quantities(values: pd.Series[float]) -> pd.Series[Any]:
    return values.map({value: format_quantity(value) for value in values.unique()})


def _names_runs(reading: Reading) -> bool:
    """A `model` column may instead name a size that many separate runs share."""
    if "run" in reading.options.columns or not squash(reading.columns.get("run", "")).startswith("model"):
        return True
    return _is_curves(reading) or squash(reading.columns.get("seen", "seen")) not in ("seen", "t")


def _is_curves(reading: Reading) -> bool:
    """`epoch` and `step` count along a run; `epochs` and `steps` give a finished run's length."""
    counters = [squash(reading.columns.get(field, "")) for field in ("epochs", "step")]
    singular = any(re.search("(epoch|step|iter|iteration)$", name) for name in counters)
    return singular or any(field in reading.columns for field in ("epoch_index", "step_index", "planned"))
