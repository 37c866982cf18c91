"""The fitted surface of `auto`: the linearised form and its residual, conditioned on the runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ....data.arrays import Floats, Points
from .condensing import Observed
from .form import Form
from .process import Features, Process

# Errors on repeated data have heavier tails than the model has. The variance grows by up to this share,
# which restores coverage on sweeps left out of the calibration.
REPEAT_WIDENING = 0.8
# Points are answered in blocks whose covariance with the runs stays in the processor's cache.
BLOCK = 128


def widening(points: Points) -> Floats:
    return 1 + REPEAT_WIDENING * (1 - points.used / points.seen)


@dataclass(frozen=True, eq=False)
class AutoSurface:
    form: Form
    values: Floats
    process: Process
    features: Features
    observed: Observed
    outlier_variance: Floats
    whitener: Floats  # the inverse Cholesky factor of the rows' covariance
    surprise: Floats  # the rows' departures from the prior mean, whitened
    # Rows added since the constants and variances were last estimated.
    unsettled: int = 0
    # An orthonormal basis for the whitened directions of a forgotten run.
    forgotten: Floats | None = None

    def log_loss(self, points: Points) -> Floats:
        return self._in_blocks(
            points, lambda at: at.prior_mean + self.pull @ self.process.covariance(self.features, at)
        )

    def variance(self, points: Points) -> Floats:
        left = self._in_blocks(
            points, lambda at: self.process.variance(at) - (self._explained(at) ** 2).sum(axis=0)
        )
        return widening(points) * np.maximum(left, 0.0)

    def covariance(self, a: Points, b: Points) -> Floats:
        first, second = self.features_at(a), self.features_at(b)
        explained = self._explained(first)
        shared = explained.T @ (explained if a is b else self._explained(second))
        return np.sqrt(np.outer(widening(a), widening(b))) * (self.process.covariance(first, second) - shared)

    def noise(self, points: Points) -> Floats:
        return widening(points) * self.process.noise(self.features_at(points))

    def without(self, run: str) -> AutoSurface:
        rows = [row for row, name in enumerate(self.observed.runs) if name == run]
        return replace(self, forgotten=np.linalg.qr(self.whitener[:, rows])[0]) if rows else self

    def form_alone(self, points: Points) -> Floats:
        """The log loss without the residual process."""
        return self.form.log_loss(self.values, self.form.inputs(points))

    def features_at(self, points: Points) -> Features:
        return Features.of(self.form, self.values, self.form.inputs(points))

    @cached_property
    def pull(self) -> Floats:
        """Each row's weight in a forecast: the inverse covariance times the departures."""
        return self._forget(self.surprise) @ self.whitener

    def _in_blocks(self, points: Points, answer: Callable[[Features], Floats]) -> Floats:
        at = self.features_at(points)
        return np.concatenate([answer(at[row : row + BLOCK]) for row in range(0, len(points) or 1, BLOCK)])

    def _explained(self, at: Features) -> Floats:
        return self._forget(self.whitener @ self.process.covariance(self.features, at))

    def _forget(self, whitened: Floats) -> Floats:
        return (
            whitened if self.forgotten is None else whitened - self.forgotten @ (self.forgotten.T @ whitened)
        )
