"""A stream of (name, step, value), as TensorBoard and MLflow keep metrics, laid out as a log."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..limits import check_rows
from ..sheet import Sheet, as_log
from .huggingface import one_limit

STEP = "step"


class Scalar(NamedTuple):
    time: float
    step: int
    name: str
    value: float


def scalar_log(
    scalars: Sequence[Scalar], run: str, config: Mapping[str, Any], is_lightning: bool = False
) -> Sheet:
    events = pd.DataFrame(scalars, columns=Scalar._fields).sort_values(["time", "step"], kind="stable")
    is_trainer = bool(events["name"].isin(["eval/runtime", "eval_runtime", "train/epoch"]).any())
    # A Hugging Face summary gives its `train_loss` over the whole run.
    summary = ("train_loss", "train/train_loss") if is_trainer else ()
    cells = _as_rows(events[~events["name"].isin(["hp_metric", STEP, "run", *summary])])
    if is_trainer:
        columns = {"step": STEP, "epochs": "train/epoch" if "train/epoch" in cells else "epoch"}
    elif is_lightning:
        columns = {"step_index": STEP}
    else:
        cells, columns = _counters(cells)
    sheet = Sheet(cells, row_word="step", steps_may_be_epochs=not is_trainer)
    return as_log(sheet, run, one_limit(config), columns)


def _as_rows(events: pd.DataFrame) -> pd.DataFrame:
    """A row for each stretch of scalars that were logged together at one step, in the order of logging."""
    stretch = (events["step"].diff() != 0).cumsum()
    repeat = events.groupby([stretch, "name"]).cumcount()
    rows = events.groupby([stretch, repeat]).ngroup().to_numpy()
    check_rows(count := rows.max(initial=-1) + 1)
    steps = np.zeros(count, dtype=int)
    steps[rows] = events["step"]
    cells: dict[str, Any] = {STEP: steps}
    for name, at in events.groupby("name", sort=False).indices.items():
        values = events["value"].to_numpy()[at]
        # As text, a NaN stays apart from a blank.
        column = np.full(count, np.nan, dtype=object if np.isnan(values).any() else float)
        column[rows[at]] = values
        if column.dtype == object:
            column[rows[at][np.isnan(values)]] = "nan"
        cells[str(name)] = column
    return pd.DataFrame(cells, index=steps)


def _counters(cells: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Lightning ends its epochs at steps such as 99 and 199, and a loop of one's own at 100 and 200."""
    if "epoch" not in cells or cells["epoch"].dtype == object or (cells["epoch"].dropna() % 1 != 0).any():
        return cells, {"step": STEP}
    counted = cells.dropna(subset="epoch")
    ends = counted.groupby("epoch")[STEP].max()
    epochs, steps = ends.index.to_numpy(), ends.to_numpy()
    if len(ends) > 1 and (epochs == steps).all():  # either may count from 0 or from 1
        return cells.drop(columns="epoch"), {"step": STEP}
    from_zero = ((steps + 1) % (epochs + 1) == 0).sum()
    from_one = max((steps % np.maximum(epochs + shift, 1) == 0).sum() for shift in (0, 1))
    ends_in_nine = ((counted[STEP] + 1) % 10 == 0).mean() > 0.5
    if from_zero >= from_one or (ends_in_nine and from_one < len(ends)):
        return cells, {"step_index": STEP}
    return cells, {"step": STEP} | ({"epoch_index": "epoch"} if epochs[0] == 0 and steps[0] > 0 else {})
