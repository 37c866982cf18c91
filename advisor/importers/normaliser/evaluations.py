"""The rows that hold an evaluation, and what the rows around them add to it."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from ...data.arrays import Mask
from ...data.curves import METRIC
from ..fields import squash
from ..sheet import NothingToImport, Sheet, listed
from .cells import left_out
from .columns import Columns

_SUMMARY_LABEL = re.compile("(grand )?(total|sum|average|mean|median)s?:?", re.IGNORECASE)
# A logger may put these on another row of the evaluation's step.
_BY_STEP = ("train_loss", "lr", "seen", "tokens", "epochs", "epoch_index", "seconds", "score")


def evaluation_rows(
    frame: pd.DataFrame, has_loss: Mask, sheet: Sheet, columns: Columns
) -> tuple[Mask, list[str]]:
    """Those with a loss; in a run that never has one, those with a score."""
    rows = has_loss.copy()
    scores = columns.scores or ([] if "loss" in columns.names else columns.metrics)
    if scores and not rows.all():
        runs = frame["run"].factorize()[0] if "run" in frame else np.zeros(len(frame), dtype=int)
        rows |= ~np.isin(runs, runs[has_loss]) & frame[scores].notna().any(axis=1).to_numpy()
    if "status" in frame and not sheet.is_log:
        # pandas writes NaN as a blank, so a diverged run's last rows may look unevaluated.
        rows |= (frame["status"] == "diverged").fillna(False).to_numpy(dtype=bool)
    name = columns.names["loss" if "loss" in columns.names else scores[0]]
    if not rows.any():
        raise NothingToImport(f"no row has a value for {name}; name another column with --column loss=NAME")
    if sheet.is_log:
        silent = frame["run"][~frame["run"].isin(frame["run"][rows].unique())].unique()
        return rows, [f"Left out runs with no {name}: {listed(silent)}."] if len(silent) else []
    notes = left_out(sheet, ~rows & sheet.cells.notna().any(axis=1).to_numpy(), f"with no {name}")
    repeated = np.zeros_like(rows)
    if "loss" in frame and (unread := rows & frame["loss"].isna().to_numpy()).any():
        repeated[unread] = [squash(str(cell)) == squash(name) for cell in sheet.column(name)[unread]]
    summary = is_summary(sheet.cells.iloc[:, 0], rows)
    notes += left_out(sheet, repeated, "that repeat the header")
    return rows & ~repeated & ~summary, notes + left_out(sheet, summary, "that sum up the others")


def is_summary(first_cells: pd.Series[Any], rows: Mask) -> Mask:
    """A row of totals closes the table, under a label that no other row has."""
    summary = np.zeros_like(rows)
    for position in np.flatnonzero(rows)[::-1]:
        label = first_cells.iloc[position]
        if not _SUMMARY_LABEL.fullmatch(str(label).strip()) or (first_cells == label).sum() > 1:
            break
        summary[position] = True
    return summary


def complete_rows(frame: pd.DataFrame, rows: Mask) -> pd.DataFrame:
    """Logs put the rate, the training loss, the counters and other metrics on rows of their own."""
    if rows.all():
        return frame
    frame = frame.copy(deep=False)
    loose = [field for field in frame.columns if field in _BY_STEP or field.startswith(METRIC)]
    if loose and (step := frame.get("logged_at")) is not None and step.notna().any():
        # What was logged just before an evaluation is its own; what follows may be a later `evaluate()`.
        same_step = frame.groupby(["group", "logged_at"])[loose]
        frame[loose] = frame[loose].fillna(same_step.ffill()).fillna(same_step.bfill())
    evaluated = pd.Series(rows).groupby(frame["group"]).cumsum() - rows
    since_last = frame.groupby(["group", evaluated])
    if "train_loss" in frame:
        frame["train_loss"] = frame["train_loss"].fillna(since_last["train_loss"].transform("mean"))
    if "lr" in frame:
        frame["lr"] = frame["lr"].fillna(since_last["lr"].transform("last"))
    return frame
