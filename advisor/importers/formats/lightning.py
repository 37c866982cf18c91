"""The metrics.csv of Lightning's CSVLogger, with the hparams.yaml beside it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...data.numbers import read_numbers
from ..fields import find_column, squash
from ..locations import LIGHTNING_LOG, run_name
from ..sheet import Log, Sheet, as_log
from .text import read_yaml

HPARAMS = "hparams.yaml"


def is_lightning_log(sheet: Sheet, path: Path) -> bool:
    """Under another name, it is known by epochs from 0 and by metrics that take turns on the rows."""
    keys = {squash(name) for name in sheet.names}
    if "step" not in keys or keys & {"run", "runname", "runid", "name", "model"}:
        return False
    if path.name.lower() == LIGHTNING_LOG:
        return True
    if "epoch" not in keys:
        return False
    epochs = read_numbers(sheet.cells[find_column("epoch", sheet.names)]).values
    epochs = epochs[np.isfinite(epochs)]
    takes_turns = sheet.cells.isna().any(axis=1).mean() > 0.5
    return bool((epochs == 0).any() and (epochs % 1 == 0).all() and takes_turns)


def read_lightning_log(sheet: Sheet, path: Path) -> Log:
    config = read_yaml(path.with_name(HPARAMS)) if path.name.lower() == LIGHTNING_LOG else {}
    columns = {"step_index": find_column("step", sheet.names)}
    return as_log(replace(sheet, steps_may_be_epochs=True), run_name(path), config, columns)
