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
from ..fields import is_known, match_sources, squash
from ..limits import check_size
from ..locations import run_name
from ..sheet import Log, NothingToImport, Sheet, as_log

# What pandas calls a saved index, and we a column with no name.
_INDEX = re.compile(r"column \d+|unnamed: 0|index", re.IGNORECASE)
_LOSSES = ("loss", "val_loss")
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
    if match_sources(others, is_log=True):
        return False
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


def read_history(sheet: Sheet, path: Path) -> Log:
    counters = [name for name in sheet.names if squash(name) == "epoch"]
    if not counters:
        counters = [name for name in sheet.names if _INDEX.fullmatch(name)]
        cells = sheet.cells
        if not counters:
            cells, counters = cells.assign(epoch=np.arange(1.0, len(cells) + 1)), ["epoch"]
        sheet = replace(sheet, cells=cells).noting(
            "It has no epoch column, so each row is taken for one epoch."
        )
    # People who number the epochs themselves start at 1. Keras starts at 0, or at its `initial_epoch`.
    columns = {"epochs" if _first(sheet.cells[counters[0]]) == 1 else "epoch_index": counters[0]}
    return as_log(sheet, run_name(path), {}, columns)


def with_every_epoch(document: Any) -> Any:
    """Under `validation_freq`, a saved `History` has fewer validations than epochs. This leaves the gaps."""
    if not isinstance(document, dict) or not all(isinstance(document.get(key), list) for key in _LOSSES):
        return document
    epochs, validations = (len(document[key]) for key in _LOSSES)
    if epochs == validations:
        return document
    periods = [period for period in range(2, epochs + 1) if epochs // period == validations]
    if len(periods) != 1:
        raise NothingToImport(
            f"it has {epochs} epochs and {validations} validations, and does not say which epochs those "
            "followed; import the run's CSVLogger file or TensorBoard folder"
        )
    check_size(rows=epochs, columns=len(document))
    gap, rest = [None] * (periods[0] - 1), [None] * (epochs % periods[0])
    return document | {
        key: [cell for value in values for cell in (*gap, value)] + rest
        for key, values in document.items()
        if key.startswith("val_") and isinstance(values, list) and len(values) == validations
    }
