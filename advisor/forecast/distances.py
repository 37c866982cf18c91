"""How far a run lies outside a study."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.arrays import Floats, Points

AXES = ("params", "unique", "seen", "epochs", "compute")


def _logs(points: Points) -> Floats:
    epochs = np.maximum(points.epochs, 1)
    return np.log([points.params, points.used, points.seen, epochs, points.work])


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
