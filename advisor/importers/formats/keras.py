"""A history with a row an epoch and nothing but metrics, as Keras's CSVLogger and `History` give."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data.metrics import mode_of
from ...data.numbers import read_numbers
from ..fields import is_known, squash
from ..locations import run_name
from ..sheet import Sheet, as_log

# What pandas calls a saved index.
_INDEX = re.compile(r"column 1|unnamed: 0|index", re.IGNORECASE)
_BESIDE_METRICS = ("epoch", "lr", "learningrate", "time", "seconds")


def is_history(sheet: Sheet) -> bool:
    """Keras logs each metric bare and with `val_`. Any size or setting makes this a table of runs instead."""
    keys = {squash(name): name for name in sheet.names if not _INDEX.fullmatch(name)}
    others = [
        name
        for key, name in keys.items()
        if key not in _BESIDE_METRICS and f"val{key}" not in keys and not key.startswith("val")
    ]
    if "epoch" in keys:  # without Keras's pair of losses, it is open what the epochs count from
        plain = all(mode_of(name) or not is_known(name) for name in others)
        return {"loss", "valloss"} <= keys.keys() and plain and _holds_numbers(sheet, others)
    # A sweep's table starts with the rate, where Keras's history ends with it.
    is_sweep = next(iter(keys), "") in ("lr", "learningrate")
    indexes = [name for name in sheet.names if _INDEX.fullmatch(name)]
    return "valloss" in keys and not is_sweep and all(map(mode_of, others)) and _holds_numbers(sheet, indexes)


def _holds_numbers(sheet: Sheet, names: list[str]) -> bool:
    return not any(read_numbers(sheet.cells[name].dropna().head(1)).bad.any() for name in names)


def read_history(sheet: Sheet, path: Path) -> Sheet:
    cells, notes = sheet.cells.dropna(how="all"), sheet.notes
    counters = [name for name in sheet.names if squash(name) == "epoch"]
    if not counters:
        notes = (*notes, "It has no epoch column, so each row is taken for one epoch.")
        counters = [name for name in sheet.names if _INDEX.fullmatch(name)]
    if not counters:
        cells, counters = cells.assign(epoch=np.arange(1.0, len(cells) + 1)), ["epoch"]
    # People who number the epochs themselves start at 1. Keras starts at 0, or at its `initial_epoch`.
    first = np.nanmin(read_numbers(cells[counters[0]]).values, initial=np.inf)
    columns = {"epochs" if first == 1 else "epoch_index": counters[0]}
    return as_log(replace(sheet, cells=cells, notes=notes), run_name(path), {}, columns)
