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


def scalar_log(scalars: Sequence[Scalar], run: str, config: Mapping[str, Any]) -> Sheet:
    """A row for each stretch of scalars that were logged together at one step, in the order of logging."""
    check_rows(len(scalars) // 10)
    events = pd.DataFrame(scalars, columns=Scalar._fields).sort_values(["time", "step"], kind="stable")
    names = set(events["name"].unique())
    is_trainer = bool(names & {"eval/runtime", "eval_runtime", "train/epoch"})
    # A Hugging Face summary gives its `train_loss` over the whole run.
    summary = ("train_loss", "train/train_loss") if is_trainer else ()
    events = events[~events["name"].isin(["hp_metric", STEP, "run", *summary])]
    stretch = (events["step"].diff() != 0).cumsum()
    repeat = events.groupby([stretch, "name"]).cumcount()
    rows = events.groupby([stretch, repeat]).ngroup().to_numpy()
    steps = np.zeros(rows.max(initial=-1) + 1, dtype=int)
    steps[rows] = events["step"]
    cells: dict[str, Any] = {STEP: steps}
    for name, at in events.groupby("name", sort=False).indices.items():
        values = events["value"].to_numpy()[at]
        # As text, a NaN stays apart from a blank.
        column = np.full(len(steps), np.nan, dtype=object if np.isnan(values).any() else float)
        column[rows[at]] = values
        if column.dtype == object:
            column[rows[at][np.isnan(values)]] = "nan"
        cells[str(name)] = column
    frame = pd.DataFrame(cells, index=steps)
    if (
        "epoch" in frame
        and not is_trainer
        and frame["epoch"].dropna().eq(frame[STEP][frame["epoch"].notna()]).all()
    ):
        frame = frame.drop(columns="epoch")  # it only repeats the step, which may count from 0 or from 1
    if is_trainer:
        columns = {"step": STEP, "epochs": "train/epoch" if "train/epoch" in frame else "epoch"}
    else:
        columns = {"step_index" if _counts_from_zero(frame) else "step": STEP}
    sheet = Sheet(frame, row_word="step", steps_may_be_epochs=not is_trainer)
    return as_log(sheet, run, one_limit(config), columns)


def _counts_from_zero(cells: pd.DataFrame) -> bool:
    """Lightning ends its epochs at steps such as 99 and 199, and a loop of one's own at 100 and 200."""
    if "epoch" not in cells or cells["epoch"].dtype == object or (cells["epoch"].dropna() % 1 != 0).any():
        return False
    ends = cells.groupby("epoch")[STEP].max()
    epochs, steps = ends.index.to_numpy(), ends.to_numpy()
    from_zero = ((steps + 1) % (epochs + 1) == 0).sum()
    from_one = max((steps % np.maximum(epochs + shift, 1) == 0).sum() for shift in (0, 1))
    return bool(from_zero >= from_one or (epochs[0] == 0 and cells.isna().any(axis=None)))
