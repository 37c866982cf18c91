"""A stream of (name, step, value), as TensorBoard and MLflow keep metrics, laid out as a log."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ...data.arrays import Floats, Ints
from ..limits import check_size
from ..sheet import Log, Sheet, as_log, with_gaps
from .huggingface import one_limit

STEP = "step"
_EVENT = ["time", STEP, "value"]
# By name: the time, step and value of each event, one after another. A long log has millions.
Scalars: TypeAlias = "defaultdict[str, array[float]]"


def new_scalars() -> Scalars:
    return defaultdict(lambda: array("d"))


def scalar_log(scalars: Scalars, run: str, config: Mapping[str, Any], is_lightning: bool = False) -> Log:
    is_trainer = not scalars.keys().isdisjoint(["eval/runtime", "eval_runtime", "train/epoch"])
    # A Hugging Face summary gives its `train_loss` over the whole run.
    unwanted = ("hp_metric", STEP, "run", *(("train_loss", "train/train_loss") if is_trainer else ()))
    wanted = (name for name in scalars if name not in unwanted and not name.startswith("system/"))
    cells = _as_rows({name: scalars[name] for name in wanted})
    notes: tuple[str, ...] = ()
    if is_trainer and (strays := _of_an_earlier_run(cells, has_arguments=bool(config))):
        cells, notes = (
            cells.iloc[strays:],
            (f"{run} has an evaluate() of an earlier run, which is left out.",),
        )
    if is_trainer:
        columns = {"step": STEP, "epochs": "train/epoch" if "train/epoch" in cells else "epoch"}
    elif is_lightning:
        columns = {"step_index": STEP}
    else:
        cells, columns = _counters(cells)
    sheet = Sheet(cells, notes=notes, row_word="step", steps_may_be_epochs=not is_trainer)
    return as_log(sheet, run, one_limit(config), columns)


def _of_an_earlier_run(cells: pd.DataFrame, has_arguments: bool) -> int:
    """How many rows a Trainer logged here after its own run had ended.

    MLflow then opens another run, with no arguments, which the next Trainer in that process goes on with.
    """
    steps = cells[STEP].to_numpy()
    count = int((steps == steps[0]).cumprod().sum())
    is_trained = (
        cells.head(count).filter(regex="^(train.)?(loss|train_runtime|runtime)$").notna().any(axis=None)
    )
    is_apart = not has_arguments if count == len(steps) else steps[count] < steps[0]
    return count if steps[0] > 0 and is_apart and not is_trained else 0


def _as_rows(scalars: Mapping[str, array[float]]) -> pd.DataFrame:
    """A row for each stretch of scalars that were logged together at one step, in the order of logging."""
    events = pd.DataFrame(np.concatenate([[], *scalars.values()]).reshape(-1, len(_EVENT)), columns=_EVENT)
    events["name"] = np.repeat(list(scalars), [len(logged) // len(_EVENT) for logged in scalars.values()])
    events["stretch"] = events.sort_values(["time", STEP])[STEP].diff().ne(0).cumsum()
    # A name that comes again within a stretch starts another row.
    events["repeat"] = events.groupby(["stretch", "name"]).cumcount()
    events["row"] = events.groupby(["stretch", "repeat"]).ngroup()
    steps = events.groupby("row")[STEP].first().to_numpy(dtype=np.int64)
    check_size(rows=len(steps), columns=len(scalars))
    columns = {
        name: with_gaps(own["value"].to_numpy(), own["row"].to_numpy(), len(steps))
        for name, own in events.groupby("name", sort=False)
    }
    return pd.DataFrame({STEP: steps, **columns}, index=steps)


def _counters(cells: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Lightning counts steps and epochs from 0. A loop of one's own may count either from 1."""
    if "epoch" not in cells or cells["epoch"].dtype == object or (cells["epoch"] % 1 > 0).any():
        return cells, {"step": STEP}
    ends = cells.groupby("epoch")[STEP].max()
    epochs, steps = ends.index.to_numpy(), ends.to_numpy()
    if len(ends) > 1 and (epochs == steps).all():  # the step is the epoch, and is read as such later
        return cells.drop(columns="epoch"), {"step": STEP}
    epochs, steps = epochs[steps > 0], steps[steps > 0]
    if _is_even(steps, epochs + 1):
        return cells, {"step": STEP, "epoch_index": "epoch"}
    from_one = _is_even(steps, epochs) or (epochs[:1].tolist() == [1] and not _is_even(steps + 1, epochs + 1))
    return cells, {"step" if from_one else "step_index": STEP}


def _is_even(steps: Ints, epochs: Floats) -> bool:
    """Whether, counted so, the first two epochs in the log are equally long."""
    return len(steps) > 1 and bool(steps[0] * epochs[1] == steps[1] * epochs[0])
