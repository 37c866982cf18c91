"""A stream of (name, step, value), as TensorBoard and MLflow keep metrics, laid out as a log."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..limits import check_rows
from ..sheet import Log, Sheet, as_log, with_gaps
from .huggingface import one_limit

STEP = "step"
# By name: the time, step and value of each event, one after another. A long log has millions.
Scalars: TypeAlias = "defaultdict[str, array[float]]"


def new_scalars() -> Scalars:
    return defaultdict(lambda: array("d"))


def scalar_log(scalars: Scalars, run: str, config: Mapping[str, Any], is_lightning: bool = False) -> Log:
    is_trainer = not scalars.keys().isdisjoint(["eval/runtime", "eval_runtime", "train/epoch"])
    # A Hugging Face summary gives its `train_loss` over the whole run.
    unwanted = ("hp_metric", STEP, "run", *(("train_loss", "train/train_loss") if is_trainer else ()))
    cells = _as_rows({name: events for name, events in scalars.items() if name not in unwanted})
    if is_trainer:
        columns = {"step": STEP, "epochs": "train/epoch" if "train/epoch" in cells else "epoch"}
    elif is_lightning:
        columns = {"step_index": STEP}
    else:
        cells, columns = _counters(cells)
    frame = pd.DataFrame(cells, index=cells[STEP])
    return as_log(
        Sheet(frame, row_word="step", steps_may_be_epochs=not is_trainer), run, one_limit(config), columns
    )


def _as_rows(scalars: Mapping[str, array[float]]) -> dict[str, NDArray[Any]]:
    """A row for each stretch of scalars that were logged together at one step, in the order of logging."""
    time, step, value = np.concatenate([[], *scalars.values()]).reshape(-1, 3).T
    order = np.lexsort((step, time))
    stretch = np.empty(len(order), dtype=np.int64)
    stretch[order] = np.cumsum(np.diff(step[order], prepend=np.nan) != 0)
    ends = np.cumsum([len(events) // 3 for events in scalars.values()], dtype=np.int64)
    # A name that comes again within a stretch starts another row.
    repeat = np.zeros_like(stretch)
    for own, again in zip(np.split(stretch, ends[:-1]), np.split(repeat, ends[:-1]), strict=True):
        ranked = np.argsort(own, kind="stable")
        again[ranked] = np.arange(len(own)) - np.searchsorted(own[ranked], own[ranked])
    _, first, rows = np.unique(stretch * len(stretch) + repeat, return_index=True, return_inverse=True)
    check_rows(len(first))
    columns = zip(scalars, np.split(value, ends[:-1]), np.split(rows, ends[:-1]), strict=False)
    return {STEP: step[first].astype(np.int64)} | {
        name: with_gaps(values, at, len(first)) for name, values, at in columns
    }


def _counters(cells: dict[str, NDArray[Any]]) -> tuple[dict[str, NDArray[Any]], dict[str, str]]:
    """Lightning ends its epochs at steps such as 99 and 199, and a loop of one's own at 100 and 200."""
    if "epoch" not in cells or cells["epoch"].dtype == object or (cells["epoch"] % 1 > 0).any():
        return cells, {"step": STEP}
    counted = ~np.isnan(cells["epoch"])
    epochs, which = np.unique(cells["epoch"][counted], return_inverse=True)
    steps = np.zeros(len(epochs))
    np.maximum.at(steps, which, cells[STEP][counted])
    if len(epochs) > 1 and (epochs == steps).all():  # either may count from 0 or from 1
        return {name: column for name, column in cells.items() if name != "epoch"}, {"step": STEP}
    from_zero = ((steps + 1) % (epochs + 1) == 0).sum()
    from_one = max((steps % np.maximum(epochs + shift, 1) == 0).sum() for shift in (0, 1))
    ends_in_nine = ((cells[STEP][counted] + 1) % 10 == 0).mean() > 0.5
    if from_zero >= from_one or (ends_in_nine and from_one < len(epochs)):
        return cells, {"step_index": STEP}
    return cells, {"step": STEP} | ({"epoch_index": "epoch"} if epochs[0] == 0 and steps[0] > 0 else {})
