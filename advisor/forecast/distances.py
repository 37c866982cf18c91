"""Distances between runs: how alike two are, and how far one lies outside a study."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ..data.arrays import Floats, Points

AXES = ("params", "unique", "seen", "epochs", "compute")
# The correlation is under 1e-14 from here on, and further out its arithmetic would underflow, which is slow.
UNRELATED = 40


def _logs(points: Points) -> Floats:
    return np.log([points.params, points.used, points.seen, points.seen / points.used, points.work])


@dataclass(frozen=True, eq=False)
class Reach:
    """The range of a study's runs on each of `AXES`, in logs."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, points: Points) -> Reach:
        logs = _logs(points)
        return cls(logs.min(axis=1, keepdims=True), logs.max(axis=1, keepdims=True))

    def beyond(self, points: Points) -> Floats:
        """E-folds above the range, or negative below it; (axes, points)."""
        logs = _logs(points)
        return logs - np.clip(logs, self.low, self.high)

    def distance(self, points: Points) -> Floats:
        distance: Floats = np.abs(self.beyond(points)).max(axis=0)
        return distance


def matern(a: Floats, b: Floats, dtype: DTypeLike = float) -> Floats:
    """The Matérn 5/2 correlation between rows of coordinates that are in units of its length."""
    # One product gives 5 |a - b|^2, and the rest is done in place: every forecast spends its time here.
    left = np.column_stack([-10 * a, 5 * np.vecdot(a, a), np.full(len(a), 5.0)])
    squared: Floats = (left @ np.vstack([b.T, np.ones(len(b)), np.vecdot(b, b)])).astype(dtype, copy=False)
    distance = np.sqrt(squared.clip(0, UNRELATED**2, out=squared))
    squared *= 1 / 3
    squared += distance
    squared += 1
    squared *= np.exp(np.negative(distance, out=distance), out=distance)
    return squared
