"""The results.csv of Ultralytics YOLO, with the args.yaml beside it."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...data.numbers import decimal_mark, read_numbers
from ..locations import ULTRALYTICS_LOG, run_name
from ..sheet import Log, Sheet, as_log, with_gaps
from .text import read_yaml

# The metric that picks best.pt: of masks or poses where there are any, else of boxes or classes.
SCORES = ("metricsmap5095m", "metricsmap5095p", "metricsmap5095b", "metricsmap05095", "metricsaccuracytop1")
SETTINGS = (
    "model",
    "data",
    "imgsz",
    "batch",
    "lr0",
    "lrf",
    "weight_decay",
    "dropout",
    "optimizer",
    "seed",
    "fraction",
)
# The rate of the weights; that of the biases warms up from above.
RATES = ("lr/pg1", "x/lr1", "lr/pg0")
_OUR_NAMES = {"batch": "batch_size", "lr0": "lr"}


def is_ultralytics_log(sheet: Sheet) -> bool:
    names = [name.lower() for name in sheet.names]
    return (
        "epoch" in names
        and any(name.startswith("metrics/") for name in names)
        and bool(_parts(sheet, "train"))
    )


def read_ultralytics_log(sheet: Sheet, path: Path) -> Log:
    names = {name.lower(): name for name in sheet.names}
    mark = decimal_mark([sheet.cells[_parts(sheet, "train")[0]]], sheet.semicolons)
    # YOLOv5 and the first releases of YOLOv8 count epochs from 0, and later ones from 1.
    epochs = read_numbers(sheet.cells[names["epoch"]], mark).values
    derived: dict[str, Any] = {names["epoch"]: epochs + (epochs == 0).any()}
    columns = {"epochs": names["epoch"]}
    for field, split in (("loss", "val"), ("train_loss", "train")):
        if parts := _parts(sheet, split):
            columns[field] = f"{split}/loss"
            derived[columns[field]] = _total([sheet.cells[name] for name in parts], mark)
            if len(parts) > 1:
                sheet = sheet.noting(f"{split}/loss is the sum of {', '.join(parts)}.")
    if rates := [names[name] for name in RATES if name in names]:
        columns["lr"] = rates[0]
    if "time" in names:  # the clock starts again at a resume
        columns["seconds"] = names["time"]
        clock = read_numbers(sheet.cells[names["time"]], mark).values
        derived[names["time"]] = clock + np.r_[0, np.where(np.diff(clock) < 0, clock[:-1], 0)].cumsum()
    metrics = {re.sub(r"[\W_]", "", key): name for key, name in names.items()}
    score = next((metrics[key] for key in SCORES if key in metrics), None)
    config, plan = _arguments(path) if path.name.lower() == ULTRALYTICS_LOG else ({}, {})
    sheet = replace(sheet, cells=sheet.cells.assign(**derived))
    return as_log(sheet, run_name(path), config, columns, score_name=score, **plan)


def _parts(sheet: Sheet, split: str) -> list[str]:
    return [
        name for name in sheet.names if name.lower().startswith(f"{split}/") and name.lower().endswith("loss")
    ]


def _total(parts: list[pd.Series[str]], mark: str | None) -> NDArray[Any]:
    numbers = [read_numbers(cells, mark) for cells in parts]
    values = np.round(np.sum([part.values for part in numbers], axis=0), 10)
    # Without `val=True`, the columns hold zeros until the last epoch.
    unknown = np.any([part.blank for part in numbers], axis=0) | (values == 0)
    total = with_gaps(values[~unknown], ~unknown, len(values))
    for cells, part in zip(parts, numbers, strict=True):
        if part.bad.any():  # kept as it is, to be reported
            total[part.bad & ~unknown] = cells[part.bad & ~unknown]
    return total


def _arguments(log: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The main settings, and the plan."""
    arguments = read_yaml(log.with_name("args.yaml")) or read_yaml(log.with_name("opt.yaml"))
    if not arguments:
        return {}, {}
    config = {_OUR_NAMES.get(name, name): arguments[name] for name in SETTINGS if name in arguments}
    if config.get("optimizer") == "auto":  # which sets a rate of its own
        config.pop("lr", None)
    if arguments.get("resume") == config.get("model"):  # a resume puts its checkpoint in the model's place
        config.pop("model", None)
    return config, {
        "schedule": "cosine" if str(arguments.get("cos_lr")).lower() == "true" else "linear",
        # A limit in hours overrules the epochs.
        "planned_epochs": arguments.get("epochs") if arguments.get("time", "null") == "null" else None,
    }
