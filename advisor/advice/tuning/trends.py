"""How the best learning rate and batch size move with size and length, read off the runs alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Points
from ...forecast.surface.evidence import same_point
from ..allocation.recommendation import Uncertain

# An axis needs this many e-folds of spread, apart from the other's, before its exponent is worth fitting.
_LEAST_SPREAD = 0.25
# A best value read off a grid of doublings is no surer than this, in logs.
_LEAST_SCATTER = 0.2


@dataclass(frozen=True, eq=False)
class Trend:
    """log(best value) = weights . (1, log params - centre[0], log seen - centre[1])."""

    name: str
    centre: Floats
    weights: Floats
    covariance: Floats
    scatter: float
    cells: int
    """Sizes and lengths at which two or more values were tried."""
    bracketed: int
    """Those in which the best value lay between others, and so is known to be an optimum."""

    def exponents(self, level: float = 0.9) -> dict[str, Uncertain]:
        """Of the axes that the tuned runs vary."""
        axes = zip(("params", "seen"), np.eye(3)[1:], strict=True)
        return {name: self._along(row, 0.0, level) for name, row in axes if row @ self.covariance @ row}

    def at(self, params: float, seen: float, level: float = 0.9) -> Uncertain:
        logs = self._along(np.r_[1, np.log([params, seen]) - self.centre], self.scatter**2, level)
        return Uncertain(*np.exp([logs.value, logs.low, logs.high]).tolist())

    def _along(self, row: Floats, noise: float, level: float) -> Uncertain:
        return Uncertain.normal(float(row @ self.weights), float(row @ self.covariance @ row) + noise, level)


def fit_trend(name: str, points: Points, values: Floats, loss: Floats) -> Trend | None:
    """From finished runs, one row each. None unless some size and length was tried with several values."""
    known = np.isfinite(values) & (values > 0)
    points, values, loss = points[known], np.log(values[known]), loss[known]
    cell = same_point(points)
    order = np.argsort(cell, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(cell[order])) + 1)
    tuned = [
        rows for rows in groups if len(rows) > 1 and np.ptp(values[rows]) and np.isfinite(loss[rows]).any()
    ]
    if not tuned:
        return None
    best, bracketed = np.array([_best_value(values[rows], loss[rows]) for rows in tuned]).T
    places = points[[rows[0] for rows in tuned]]
    logs = np.log([places.params, places.seen]).T
    design = np.c_[np.ones(len(logs)), logs - logs.mean(axis=0)]
    for axis in (1, 2):
        earlier = design[:, :axis]
        apart = design[:, axis] - earlier @ np.linalg.lstsq(earlier, design[:, axis])[0]
        design[:, axis] *= apart.std() > _LEAST_SPREAD
    fitted = design.any(axis=0)
    inverse = np.linalg.pinv(design.T @ design) * np.outer(fitted, fitted)
    weights = inverse @ design.T @ best
    misses = best - design @ weights
    scatter = max(_LEAST_SCATTER, float(np.sqrt(misses @ misses / max(1, len(best) - fitted.sum()))))
    return Trend(
        name, logs.mean(axis=0), weights, inverse * scatter**2, scatter, len(best), int(bracketed.sum())
    )


def _best_value(values: Floats, loss: Floats) -> tuple[float, bool]:
    """The lowest point of a parabola through the best value and its neighbours, and whether it has both."""
    tried, which = np.unique(values, return_inverse=True)
    lowest = np.full(len(tried), np.inf)
    np.fmin.at(lowest, which, loss)
    best = int(lowest.argmin())
    around = slice(best - 1, best + 2)
    inside = 0 < best < len(tried) - 1
    if not inside or not np.isfinite(lowest[around]).all():
        return float(tried[best]), inside
    bend, slope, _ = np.polyfit(tried[around], lowest[around], 2)
    return float(-slope / (2 * bend)), True
