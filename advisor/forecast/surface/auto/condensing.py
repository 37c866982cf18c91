"""A bounded number of rows for a study of any size, since conditioning is cubic in them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ....data.arrays import Floats, Ints
from ..evidence import Evidence
from .form import Form

# Past this, a refit and the shared fit grow costly while forecasts hardly improve.
MOST_ROWS = 400
# Cells start this narrow, in e-folds, and widen by this factor until few enough remain.
FINEST_CELL, CELL_GROWTH = 0.02, 1.2
# Runs in one cell are not true replicates, so pooling them cuts the noise by at most this factor.
MOST_POOLED = 9


@dataclass(frozen=True, eq=False)
class Observed:
    inputs: Floats  # (3, rows)
    log_loss: Floats
    doubt: Floats  # added variance
    shared: Floats  # errors that rows have in common; (rows, errors)
    pooled: Floats  # divides the noise
    runs: tuple[str, ...]
    # The form's values that ranked the rows of each cell. A refit reuses them, so that rows stay put.
    pooled_by: Floats

    def __getitem__(self, rows: Ints) -> Observed:
        columns = self.log_loss[rows], self.doubt[rows], self.shared[rows], self.pooled[rows]
        return Observed(self.inputs[:, rows], *columns, tuple(self.runs[row] for row in rows), self.pooled_by)

    @property
    def names(self) -> list[tuple[str, float]]:
        return list(zip(self.runs, self.inputs[2].tolist(), strict=True))


def condense(evidence: Evidence, form: Form, values: Floats) -> Observed:
    """Nearby rows become one of their number, carrying their median departure from the form."""
    inputs, log_loss = form.inputs(evidence.points), np.log(evidence.loss)
    shared = np.zeros((len(evidence), 0)) if evidence.shared is None else evidence.shared
    if len(evidence) <= MOST_ROWS:
        return Observed(
            inputs, log_loss, evidence.doubt**2, shared, np.ones(len(evidence)), tuple(evidence.runs), values
        )
    cell = _cells(inputs)
    # An estimate from mid-run says little where the cell also holds finished runs.
    exact = evidence.doubt == 0
    rows = np.flatnonzero(exact | (np.bincount(cell, exact) == 0)[cell])
    departure = log_loss[rows] - form.log_loss(values, inputs[:, rows])
    counts = np.bincount(cell[rows])
    middle = rows[np.lexsort((departure, cell[rows]))[np.cumsum(counts) - counts + (counts - 1) // 2]]
    runs = tuple(evidence.names[run] for run in evidence.run[middle])
    pooled = np.minimum((counts + 1.0) / 2, MOST_POOLED)  # a median is about half as efficient as a mean
    return Observed(
        inputs[:, middle], log_loss[middle], evidence.doubt[middle] ** 2, shared[middle], pooled, runs, values
    )


def _cells(inputs: Floats) -> Ints:
    axes = np.array([inputs[0], inputs[1], inputs[2] - inputs[1]])
    width = FINEST_CELL
    while True:
        keys = np.array([1 << 32, 1 << 16, 1]) @ np.round(axes / width).astype(int)
        if len(np.unique(keys[:: 1 + len(keys) // (10 * MOST_ROWS)])) <= MOST_ROWS:
            cells, labels = np.unique(keys, return_inverse=True)
            if len(cells) <= MOST_ROWS:
                return labels
        width *= CELL_GROWTH
