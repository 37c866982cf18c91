"""What every fitted law offers: a belief about the log loss of finished runs."""

from __future__ import annotations

from statistics import NormalDist
from typing import Protocol

import numpy as np

from ...data.arrays import Floats, Points
from ...data.intervals import Forecast

# A model that has learned nothing may be this factor worse than guessing evenly.
UNTRAINED = 1.05


class Surface(Protocol):
    """Every answer is for a run that is planned for, and ends at, `seen`."""

    def log_loss(self, points: Points) -> Floats:
        """The central forecast; cheap enough for thousands of points."""

    def moments(self, points: Points, *, noise: bool = False) -> tuple[Floats, Floats]:
        """`log_loss` and the diagonal of `covariance`. With `noise`, the variance is that of one new run."""

    def covariance(self, a: Points, b: Points) -> Floats:
        """How errors in `log_loss` go together, without `noise`; (len(a), len(b))."""

    def noise(self, points: Points) -> Floats:
        """The variance of log loss from one run to its replicate."""

    def without(self, run: str) -> Surface:
        """The belief had this run not been seen, so that a live run's points count once."""


def forecast(
    surface: Surface, points: Points, level: float = 0.9, ceiling: float | None = None, scatter: float = 0.0
) -> Forecast[Floats]:
    """The loss of one new run at each point. Only one that overfits can end above `ceiling`.

    `scatter` is a further standard deviation of log loss, which the surface does not know of.
    """
    centre, variance = surface.moments(points, noise=True)
    half = NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(variance + scatter**2)
    loss, high = np.exp(centre), np.exp(centre + half)
    if ceiling and len(rows := np.flatnonzero((high > ceiling) & (loss < ceiling))):
        at = points[rows]
        shorter = surface.log_loss(at.at(seen=at.seen / 2))
        rows = rows[(at.epochs <= 1) | (centre[rows] <= shorter)]
        high[rows] = np.minimum(high[rows], np.maximum(ceiling, UNTRAINED * loss[rows]))
    return Forecast(loss, np.exp(centre - half), high)


def departures(surface: Surface, points: Points, count: int = 200) -> Floats:
    """Seeded joint draws of the error in log loss, (count, len(points)). The cost is cubic in points."""
    covariance = surface.covariance(points, points)
    jitter = 1e-9 * np.trace(covariance) / len(points) + 1e-14
    root = np.linalg.cholesky(covariance + jitter * np.eye(len(points)))
    return np.asarray(np.random.default_rng(0).standard_normal((count, len(points))) @ root.T)
