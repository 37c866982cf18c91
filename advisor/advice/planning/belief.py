"""One Gaussian belief about the log loss of any run, over size, data, length and hyperparameters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Ints, Points
from ...fitting.gaussian_process import Prior
from ...forecast.hyperparameters.response import Response
from ...forecast.hyperparameters.space import Trials
from ...forecast.surface.base import Surface


@dataclass(frozen=True, eq=False)
class Believed:
    """Some runs, with what is believed of each."""

    points: Points
    mean: Floats
    variance: Floats
    noise: Floats
    excess: Floats  # the part of `mean` that better hyperparameters would save
    # The response at each run's own hyperparameters, then at the best ones for its size, data and length.
    tuning: tuple[Prior, ...] = ()

    def __getitem__(self, rows: Ints) -> Believed:
        moments = self.mean[rows], self.variance[rows], self.noise[rows], self.excess[rows]
        return Believed(self.points[rows], *moments, tuple(at[rows] for at in self.tuning))


@dataclass(frozen=True, eq=False)
class Belief:
    """The surface of well-tuned runs plus the excess of their hyperparameters, as a fit forecasts them."""

    surface: Surface
    response: Response | None = None

    def about(self, runs: Trials) -> Believed:
        points, response = runs.points, self.response
        (mean, variance), noise = self.surface.moments(points), self.surface.noise(points)
        if response is None:
            return Believed(points, mean, variance, noise, np.zeros(len(points)))
        own = response.at(points, response.space.coordinates(runs.config))
        best = response.at(points, response.search(points))
        excess, doubt = response.excess(own, best)
        noise = np.maximum(noise, response.noise(own))
        return Believed(points, mean + excess, variance + doubt, noise, excess, (own, best))

    def covariance(self, a: Believed, b: Believed) -> Floats:
        """Without noise."""
        total = self.surface.covariance(a.points, b.points)
        if self.response:
            for i, j in np.ndindex(2, 2):
                total += (-1) ** (i + j) * self.response.covariance(a.tuning[i], b.tuning[j], level=False)
        return total
