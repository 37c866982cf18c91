"""The results.csv of Ultralytics YOLO, with the args.yaml beside it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ...data.numbers import decimal_mark, read_numbers
from ..fields import squash
from ..locations import ULTRALYTICS_LOG, run_name
from ..sheet import Sheet, as_log
from .text import read_yaml

# The metric that picks best.pt: of masks or poses where there are any, else of boxes or classes.
SCORES = ("metricsmap5095m", "metricsmap5095p", "metricsmap5095b", "metricsmap05095", "metricsaccuracytop1")
SETTINGS = ("model", "data", "imgsz", "batch", "lr0", "lrf", "weight_decay", "dropout", "optimizer", "seed")
_OUR_NAMES = {"batch": "batch_size", "lr0": "lr"}


def is_ultralytics_log(sheet: Sheet) -> bool:
    names = [name.lower() for name in sheet.names]
    return (
        "epoch" in names
        and any(name.startswith("metrics/") for name in names)
        and bool(_parts(sheet, "train"))
    )


def read_ultralytics_log(sheet: Sheet, path: Path) -> Sheet:
    mark = decimal_mark([sheet.cells[name] for name in sheet.names], sheet.semicolons)
    names = {name.lower(): name for name in sheet.names}
    # YOLOv5 and the first releases of YOLOv8 count epochs from 0, and later ones from 1.
    epochs = read_numbers(sheet.cells[names["epoch"]], mark).values
    cells = sheet.cells.drop(columns=names["epoch"]).assign(epoch=epochs + (epochs == 0).any())
    columns, notes = {"epochs": "epoch"}, sheet.notes
    for field, split in (("loss", "val"), ("train_loss", "train")):
        if parts := _parts(sheet, split):
            columns[field] = f"{split}/loss"
            cells[columns[field]] = _total([sheet.cells[name] for name in parts], mark)
            if len(parts) > 1:
                notes = (*notes, f"{split}/loss is the sum of {', '.join(parts)}.")
    for field, options in (("lr", ("lr/pg1", "x/lr1", "lr/pg0")), ("seconds", ("time",))):
        if found := [names[name] for name in options if name in names]:
            columns[field] = found[0]
    metrics = {squash(name.replace("(", "").replace(")", "")): name for name in sheet.names}
    score = next((metrics[key] for key in SCORES if key in metrics), None)
    arguments = _arguments(path) if path.name == ULTRALYTICS_LOG else {}
    config = {_OUR_NAMES.get(name, name): arguments[name] for name in SETTINGS if name in arguments}
    if config.get("optimizer") == "auto":  # which sets a rate of its own
        config.pop("lr", None)
    log = as_log(replace(sheet, cells=cells, notes=notes), run_name(path), config, columns)
    facts = {"score_name": score}
    if arguments:
        facts["schedule"] = "cosine" if str(arguments.get("cos_lr")).lower() == "true" else "linear"
        # A limit in hours overrules the epochs.
        facts["planned_epochs"] = arguments.get("epochs") if arguments.get("time", "null") == "null" else None
    return replace(log, facts=log.facts.assign(**facts).dropna(axis=1))


def _parts(sheet: Sheet, split: str) -> list[str]:
    return [
        name for name in sheet.names if name.lower().startswith(f"{split}/") and name.lower().endswith("loss")
    ]


def _total(parts: list[pd.Series[str]], mark: str | None) -> pd.Series[str]:
    """As text, so that a NaN stays apart from a blank, and a part that is no number is reported."""
    numbers = [read_numbers(cells, mark) for cells in parts]
    values = np.round(sum(part.values for part in numbers), 10)
    # Without `val=True`, the columns hold zeros until the last epoch.
    unknown = np.any([part.blank for part in numbers], axis=0) | (values == 0)
    total = pd.Series([f"{value:.10e}" for value in values], parts[0].index, dtype="string[pyarrow]")
    for cells, part in zip(parts, numbers, strict=True):
        total = total.mask(part.bad, cells.astype("string[pyarrow]"))
    return total.mask(unknown)


def _arguments(log: Path) -> dict[str, str]:
    return read_yaml(log.with_name("args.yaml")) or read_yaml(log.with_name("opt.yaml"))
