"""The rows that hold an evaluation, completed from the rows around them."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from ..data.arrays import Mask
from .fields import squash
from .reading import Reading
from .sheet import listed

_SUMMARY_LABEL = re.compile("(grand )?(total|sum|average|mean|median)s?:?", re.IGNORECASE)
# How far apart the bounds on an epoch's length in steps may lie, for it to count as known.
EPOCH_LENGTH_SLACK = 1.05


def evaluation_rows(reading: Reading) -> Mask:
    frame, cells = reading.frame, reading.sheet.cells
    rows = reading.has_loss.copy()
    if "status" in frame:
        # pandas writes NaN as a blank, so a diverged run's last rows may look unevaluated.
        rows |= (frame["status"] == "diverged").fillna(False).to_numpy(dtype=bool) & (
            not reading.sheet.is_log
        )
    if reading.sheet.is_log:
        if skipped := int((~rows).sum()):
            reading.notes.append(
                f"{skipped:,} rows hold no {reading.columns['loss']}, so they are not evaluations."
            )
        silent = frame["run"][~frame["run"].isin(frame["run"][rows].unique())].unique()
        if len(silent):
            reading.notes.append(f"Left out runs with no {reading.columns['loss']}: {listed(silent)}.")
        afterwards = rows & _is_after_training(frame)
        reading.note_left_out(afterwards, "logged by validate() after training")
        return rows & ~afterwards
    reading.note_left_out(~rows & cells.notna().any(axis=1).to_numpy(), f"with no {reading.columns['loss']}")
    name = reading.columns["loss"]
    repeated = np.zeros_like(rows)
    if (unread := rows & frame["loss"].isna().to_numpy()).any():
        repeated[unread] = [squash(str(cell)) == squash(name) for cell in reading.sheet.column(name)[unread]]
    summary = _is_summary(cells.iloc[:, 0], rows)
    reading.note_left_out(repeated, "that repeat the header")
    reading.note_left_out(summary, "that sum up the others")
    return rows & ~repeated & ~summary


def _is_after_training(frame: pd.DataFrame) -> Mask:
    """Lightning then logs one step and one epoch past the end, perhaps for an earlier checkpoint."""
    if "epoch_index" not in frame or "step_index" not in frame:
        return np.zeros(len(frame), dtype=bool)
    run, epoch, step = frame["run"], frame["epoch_index"], frame["step_index"]
    is_last = (epoch == epoch.groupby(run).transform("max")) & (step == step.groupby(run).transform("max"))
    before = frame[["epoch_index", "step_index"]].mask(is_last).groupby(run).transform("max")
    follows = (epoch == before["epoch_index"] + 1) & (step == before["step_index"] + 1)
    return (is_last & follows & (step > epoch)).to_numpy()


def _is_summary(first_cells: pd.Series[Any], rows: Mask) -> Mask:
    """A row of totals closes the table, under a label that no other row has."""
    summary = np.zeros_like(rows)
    for position in np.flatnonzero(rows)[::-1]:
        label = first_cells.iloc[position]
        if not _SUMMARY_LABEL.fullmatch(str(label).strip()) or (first_cells == label).sum() > 1:
            break
        summary[position] = True
    return summary


def complete_rows(reading: Reading, rows: Mask) -> None:
    """Logs put the rate, the training loss and the counters on other rows than the validation loss."""
    frame = reading.frame
    if "step_index" in frame:
        frame["step"] = frame["step_index"] + 1
    if not rows.all():
        loose = [f for f in ("train_loss", "lr", "seen", "tokens", "epochs", "epoch_index") if f in frame]
        if "step" in frame and loose and frame["step"].notna().any():
            frame[loose] = frame[loose].fillna(frame.groupby(["group", "step"])[loose].transform("last"))
        evaluated = pd.Series(rows).groupby(frame["group"]).cumsum() - rows
        since_last = frame.groupby(["group", evaluated])
        if "train_loss" in frame:
            frame["train_loss"] = frame["train_loss"].fillna(since_last["train_loss"].transform("mean"))
        if "lr" in frame:
            frame["lr"] = frame["lr"].fillna(since_last["lr"].transform("last"))
    if "epoch_index" in frame:
        frame["epochs"] = _epochs_done(reading, rows).fillna(frame.get("epochs", np.nan))


def _epochs_done(reading: Reading, rows: Mask) -> pd.Series[float]:
    """From epochs that count from 0; unknown for a run that validates mid-epoch and shows no epoch's end."""
    frame = reading.frame
    run, index = frame["group"], frame["epoch_index"]
    repeats = (
        frame[rows]
        .drop_duplicates(["group", "step" if "step" in frame else "loss"])
        .duplicated(["group", "epoch_index"])
    )
    by_count = (index + 1).mask(run.isin(run[repeats.index[repeats]]))
    reading.notes.append(f"Column {reading.columns['epoch_index']} counts from 0, so one is added to it.")
    if "step" not in frame:
        return by_count
    shortest = (frame["step"] / (index + 1)).groupby(run).transform("max")
    longest = (frame["step"] / index.where(index > 0)).groupby(run).transform("min")
    known = longest.between(shortest, EPOCH_LENGTH_SLACK * shortest)
    return (frame["step"] / shortest).where(known, by_count)
