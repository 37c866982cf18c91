"""A bounded number of rows for a study of any size, since conditioning is cubic in them."""

from __future__ import annotations

import numpy as np

from ....data.arrays import Floats, Ints
from ....fitting.regression import MOST_ROWS, Rows
from ..evidence import Evidence
from .form import CHOICE, FIRST_SOURCE, SLIGHT_WEIGHT, AutoForm

# Cells start this narrow, in e-folds, and widen by this factor until few enough remain.
FINEST_CELL, CELL_GROWTH = 0.02, 1.2
# Runs in one cell are not true replicates, so pooling them cuts the noise by at most this factor.
MOST_POOLED = 9
# Choices share a cell only when there are too many for any other way; in e-folds.
CHOICES_APART = 100


def condense(evidence: Evidence, form: AutoForm, values: Floats) -> Rows:
    """Nearby rows become one of their number, carrying their median departure from the form."""
    inputs, log_loss = form.inputs(evidence.points), np.log(evidence.loss)
    shared = np.zeros((len(evidence), 0)) if evidence.shared is None else evidence.shared
    if len(evidence) <= MOST_ROWS:
        return Rows(inputs, log_loss, tuple(evidence.runs), evidence.doubt**2, shared, np.ones(len(evidence)))
    cell = _cells(inputs)
    # An estimate from mid-run says little where the cell also holds finished runs.
    exact = evidence.doubt == 0
    rows = np.flatnonzero(exact | (np.bincount(cell, exact) == 0)[cell])
    departure = log_loss[rows] - form.log_loss(values, inputs[rows])
    counts = np.bincount(cell[rows])
    middle = rows[np.lexsort((departure, cell[rows]))[np.cumsum(counts) - counts + (counts - 1) // 2]]
    runs = tuple(evidence.names[run] for run in evidence.run[middle])
    pooled = np.minimum((counts + 1.0) / 2, MOST_POOLED)  # a median is about half as efficient as a mean
    return Rows(inputs[middle], log_loss[middle], runs, evidence.doubt[middle] ** 2, shared[middle], pooled)


def _cells(inputs: Floats) -> Ints:
    (n, u, t), weights = inputs.T[:3], np.log(inputs.T[FIRST_SOURCE::2] + SLIGHT_WEIGHT)
    axes, width = np.array([n, u, t - u, CHOICES_APART * inputs[:, CHOICE], *weights]), FINEST_CELL
    strides = np.random.default_rng(0).integers(1 << 40, size=len(axes))
    while True:
        keys = strides @ np.round(axes / width).astype(int)
        if len(np.unique(keys)) <= MOST_ROWS:
            return np.unique(keys, return_inverse=True)[1]
        width *= CELL_GROWTH
