"""A history with a row an epoch and nothing but metrics, as Keras's CSVLogger and `History` give."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...data.metrics import mode_of
from ...data.numbers import read_numbers
from ..fields import is_known, squash
from ..locations import run_name
from ..sheet import Sheet, as_log

# What pandas calls a saved index, and we a column with no name.
_INDEX = re.compile(r"column \d+|unnamed: 0|index", re.IGNORECASE)
_BESIDE_METRICS = ("epoch", "lr", "learningrate", "time", "seconds")


def is_history(sheet: Sheet) -> bool:
    """Keras logs each metric bare and with `val_`. A size or a varied setting makes a table of runs."""
    keys = {squash(name): name for name in sheet.names if not _INDEX.fullmatch(name)}
    others = [
        name
        for key, name in keys.items()
        if key not in _BESIDE_METRICS
        and not key.startswith("val")
        and f"val{key}" not in keys
        and not mode_of(name)
    ]
    # Beside epochs, a column of numbers that we do not know is a metric of the user's own.
    if any(is_known(name) for name in others) or any(
        sheet.cells[name].nunique() > 1 and ("epoch" not in keys or _is_text(sheet, name)) for name in others
    ):
        return False
    if "epoch" in keys:  # without Keras's bare `loss`, it is open what the epochs count from
        return "loss" in keys and ("valloss" in keys or _first(sheet.cells[keys["epoch"]]) == 0)
    indexes = [name for name in sheet.names if _INDEX.fullmatch(name)]
    # A sweep's table starts with the rate, where Keras's history ends with it.
    if next(iter(keys), "") in ("lr", "learningrate") or any(_is_text(sheet, name) for name in indexes):
        return False
    return "valloss" in keys or ("loss" in keys and bool(indexes))


def _is_text(sheet: Sheet, name: str) -> bool:
    return bool(read_numbers(sheet.cells[name].dropna().head(1)).bad.any())


def _first(counter: pd.Series[Any]) -> float:
    return float(np.nanmin(read_numbers(counter).values, initial=np.inf))


def read_history(sheet: Sheet, path: Path) -> Sheet:
    cells, notes = sheet.cells.dropna(how="all"), sheet.notes
    counters = [name for name in sheet.names if squash(name) == "epoch"]
    if not counters:
        notes = (*notes, "It has no epoch column, so each row is taken for one epoch.")
        counters = [name for name in sheet.names if _INDEX.fullmatch(name)]
    if not counters:
        cells, counters = cells.assign(epoch=np.arange(1.0, len(cells) + 1)), ["epoch"]
    # People who number the epochs themselves start at 1. Keras starts at 0, or at its `initial_epoch`.
    columns = {"epochs" if _first(cells[counters[0]]) == 1 else "epoch_index": counters[0]}
    return as_log(replace(sheet, cells=cells, notes=notes), run_name(path), {}, columns)
