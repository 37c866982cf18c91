"""The rows that hold an evaluation, and what the rows around them add to it."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from ...data.arrays import Mask
from ...data.curves import METRIC
from ...data.metrics import is_held_out
from ..fields import squash
from ..sheet import NothingToImport, listed
from .cells import anywhere, optional, read_labels
from .source import Source

_SUMMARY_LABEL = re.compile("(grand )?(total|sum|average|mean|median)s?:?", re.IGNORECASE)
# A logger may put these on another row of the evaluation's step.
_BY_STEP = ("train_loss", "lr", "seen", "tokens", "epochs", "epoch_index", "seconds", "score")
# Failing that, these come from the rows since the last evaluation.
_SINCE_LAST: dict[str, Any] = {"train_loss": "mean", "lr": "last"}
# A loop of one's own may write a row for each phase of an epoch.
_PHASE_COLUMNS = ("phase", "split", "stage", "set", "subset", "mode")


def evaluation_rows(frame: pd.DataFrame, source: Source) -> Mask:
    """Those with a loss; in a run that never has one, those with a score."""
    sheet, rows = source.sheet, frame["has_loss"].to_numpy(copy=True)
    scores = source.scores or ([] if "loss" in source.names else source.metrics)
    runs = frame.get("run", pd.Series("", frame.index))
    rows |= ~anywhere(rows, runs) & frame[scores].notna().to_numpy(bool).any(axis=1)
    if "status" in frame and not sheet.is_log:
        # pandas writes NaN as a blank, so a diverged run's last rows may look unevaluated.
        rows |= (frame["status"] == "diverged").fillna(False).to_numpy(dtype=bool)
    name = source.names["loss" if "loss" in source.names else scores[0]]
    if not rows.any():
        raise NothingToImport(f"no row has a value for {name}; name another column with --column loss=NAME")
    other_phases = rows & _of_other_phases(source)
    source.leave_out(other_phases, "that are not of the validation phase")
    if sheet.is_log:
        if len(silent := runs[~anywhere(rows, runs)].unique()):
            source.notes.append(f"Left out runs with no {name}: {listed(silent)}.")
        return rows & ~other_phases
    source.leave_out(~rows, f"with no {name}")
    rows &= ~other_phases
    repeated = np.zeros_like(rows)
    if "loss" in frame and (unread := rows & frame["loss"].isna().to_numpy()).any():
        repeated[unread] = [squash(str(cell)) == squash(name) for cell in sheet.column(name)[unread]]
    summary = is_summary(sheet.cells.iloc[:, 0], rows)
    source.leave_out(repeated, "that repeat the header")
    source.leave_out(summary, "that sum up the others")
    return rows & ~repeated & ~summary


def _of_other_phases(source: Source) -> Mask:
    """Where one column holds the loss of every phase, the rows that are not of validation (or else test)."""
    shared = not is_held_out(source.names.get("loss", ""))
    for name in (name for name in source.sheet.logged if shared and squash(name) in _PHASE_COLUMNS):
        phases = read_labels(source.sheet.cells[name]).fillna("").str.lower()
        training, validation, test = (
            phases.str.fullmatch(words).to_numpy(dtype=bool)
            for words in ("train(ing)?", "e?val(id|idation|uation)?|dev", "test(ing)?")
        )
        if training.any() and (validation | test).any():
            return np.asarray(training | test & validation.any())
    return np.zeros(len(source.sheet.cells), dtype=bool)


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
    logged = frame[[field for field in frame.columns if field in _BY_STEP or field.startswith(METRIC)]]
    # What was logged just before an evaluation is its own; what follows may be a later `evaluate()`.
    moments = logged.groupby([frame["group"], optional(frame, "logged_at")])
    completed = logged.fillna(moments.ffill()).fillna(moments.bfill())
    evaluations_before = pd.Series(rows).groupby(frame["group"]).cumsum() - rows
    for field, summary in _SINCE_LAST.items():
        if field in logged:
            since_last = logged[field].groupby([frame["group"], evaluations_before]).transform(summary)
            completed[field] = completed[field].fillna(since_last)
    return frame.assign(**{field: completed[field] for field in logged.columns})
