"""Values for each run, given back for each of its rows. On a short log pandas takes far longer for this."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...data.arrays import Floats, Ints, Mask


class Groups:
    """Missing values are passed over, and a run that has no others gets NaN."""

    def __init__(self, labels: pd.Series[Any]) -> None:
        codes, distinct = labels.array.factorize(use_na_sentinel=False)
        self.codes: Ints = codes
        self.count = len(distinct)

    def max(self, values: ArrayLike) -> Floats:
        found = np.full(self.count, np.nan)
        np.fmax.at(found, self.codes, np.asarray(values, dtype=float))
        return found[self.codes]

    def min(self, values: Floats) -> Floats:
        return -self.max(-values)

    def sum(self, rows: Mask) -> Ints:
        return np.bincount(self.codes[rows], minlength=self.count)[self.codes]

    def any(self, rows: Mask) -> Mask:
        return self.sum(rows) > 0

    def previous(self, values: Floats, rows: Mask) -> Floats:
        """For each of these rows, the value on the one before it in its run."""
        at = np.flatnonzero(rows)
        at = at[np.argsort(self.codes[at], kind="stable")]
        follows = self.codes[at[1:]] == self.codes[at[:-1]]
        found = np.full(len(rows), np.nan)
        found[at[1:][follows]] = values[at[:-1][follows]]
        return found

    def nearest(self, values: Floats) -> Floats:
        """With each gap filled from the closest earlier row of its group, or else the closest later one."""
        order, size = np.argsort(self.codes, kind="stable"), len(values)
        codes, known, found = self.codes[order], values[order], np.empty(size)
        earlier = np.maximum.accumulate(np.where(np.isnan(known), 0, np.arange(size)))
        later = np.minimum.accumulate(np.where(np.isnan(known), size - 1, np.arange(size))[::-1])[::-1]
        found[order] = filled(*(where(codes[at] == codes, known[at]) for at in (earlier, later)))
        return found

    def repeats(self, rows: Mask, *values: Floats) -> Mask:
        """Those of these rows whose values an earlier one of their run has too."""
        at = np.flatnonzero(rows)
        keys = np.array([self.codes[at], *(column[at] for column in values)])
        order = np.lexsort(keys)
        keys = np.nan_to_num(keys[:, order], nan=-np.inf)
        found = np.zeros_like(rows)
        found[at[order[1:]]] = (keys[:, 1:] == keys[:, :-1]).all(axis=0)
        return found


def numbers(frame: pd.DataFrame, field: str) -> Floats:
    return frame[field].to_numpy(dtype=float) if field in frame else np.full(len(frame), np.nan)


def filled(values: Floats, others: Floats) -> Floats:
    return np.where(np.isnan(values), others, values)


def where(rows: Mask, values: Floats) -> Floats:
    return np.where(rows, values, np.nan)
