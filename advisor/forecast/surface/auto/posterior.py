"""The fitted surface of `auto`: the linearised form and its residual, conditioned on the runs."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ....data.arrays import Floats, Points
from .calibration import CONSTANTS, DIRECTIONS, DRIFTS, SHARES
from .condensing import Observed
from .form import CEILING_SPREAD, Form
from .process import Process, SurfaceFeatures

# Points are answered in blocks whose covariance with the runs stays in the processor's cache.
BLOCK, BAND = 200, 100
# Rows within about this many e-folds of size, data and epochs are a point's nearest.
NEARBY = 0.7
# A run far shorter than any tried may have learned nothing, however flat the study's losses are. Past one
# e-fold its doubt grows by this much with the square, unless it is already forecast at the uninformed loss.
UNLEARNED = 0.07
# Past the runs, a loss that is mostly overfitting rises less than the form says, or descends again. For each
# of the first two e-folds it ends lower by this times the fourth power of that share, give or take as much.
# Fitted to the extrapolation errors on the tuning sweeps and the public grids.
LEVELLING = 0.4

_DIRECTIONS = np.array(list(DIRECTIONS.values()), dtype=float)
_CEILING, _SHORTER = CONSTANTS.index("ceiling"), DRIFTS.index("less seen")
_OVERFITTING = SHARES.index("height")


@dataclass(frozen=True, eq=False)
class AutoSurface:
    form: Form
    values: Floats
    process: Process
    features: SurfaceFeatures
    observed: Observed
    outlier_variance: Floats
    whitener: Floats  # the inverse Cholesky factor of the rows' covariance
    surprise: Floats  # the rows' departures from the prior mean, whitened
    drift: Floats  # amplitudes, per e-fold beyond the runs; (2 x directions, shares)
    widening: Floats  # logs of factors: on all variances, more where data repeats, and on `inherited`
    # Rows added since the constants and variances were last estimated.
    unsettled: int = 0
    # An orthonormal basis for the whitened directions of a forgotten run.
    forgotten: Floats | None = None

    def log_loss(self, points: Points) -> Floats:
        return self._in_blocks(points, lambda at: self._mean(at, self.process.covariance(self.features, at)))

    def moments(self, points: Points, *, noise: bool = False) -> tuple[Floats, Floats]:
        def both(at: SurfaceFeatures) -> Floats:
            covariance = self.process.covariance(self.features, at)
            explained = self._explained(covariance)
            left = np.maximum(self.process.variance(at) - np.einsum("ij,ij->j", explained, explained), 0)
            left += (self._drifts(at) ** 2).sum(axis=0) + (self._noise(at) if noise else 0.0)
            return np.column_stack([self._mean(at, covariance), left])

        centre, variance = self._in_blocks(points, both).T
        return centre, self._widened(points) * variance

    def covariance(self, a: Points, b: Points) -> Floats:
        first = self.features_at(a)
        second = first if a is b else self.features_at(b)
        left = self.process.covariance(first, second)
        left += self._drifts(first).T @ self._drifts(second)
        explained = self._explained(self.process.covariance(self.features, second))
        if a is b:
            left -= explained.T @ explained
        else:  # in this order it is cheap for many points against a few
            left -= self.process.covariance(first, self.features) @ (self.whitener.T @ explained)
        left *= np.sqrt(self._widened(a))[:, None]
        left *= np.sqrt(self._widened(b))
        return left

    def noise(self, points: Points) -> Floats:
        return self._widened(points) * self._noise(self.features_at(points))

    def without(self, run: str) -> AutoSurface:
        rows = [row for row, name in enumerate(self.observed.runs) if name == run]
        return replace(self, forgotten=np.linalg.qr(self.whitener[:, rows])[0]) if rows else self

    def roughly(self) -> AutoSurface:
        return replace(self, process=replace(self.process, rough=True))

    def form_alone(self, points: Points) -> Floats:
        """The log loss without the residual process."""
        return self.form.log_loss(self.values, self.form.inputs(points))

    def features_at(self, points: Points) -> SurfaceFeatures:
        return SurfaceFeatures.of(self.form, self.values, self.form.inputs(points))

    @cached_property
    def pull(self) -> Floats:
        """Each row's weight in a forecast: the inverse covariance times the departures."""
        return self._forget(self.surprise) @ self.whitener

    def beyond(self, at: SurfaceFeatures) -> Floats:
        """E-folds above the runs along each direction, then below them; (2 x directions, points)."""
        along = _DIRECTIONS @ at.where[:, :3].T
        return np.asarray(np.maximum(np.vstack([along, -along]) - self._limits, 0))

    def inherited(self, at: SurfaceFeatures) -> Floats:
        """The doubt of the nearest rows. Estimates along one curve agree too well to show how runs vary."""
        observed = self.observed
        if not observed.shared.size:
            return np.zeros(len(at.where))
        rows, asked = (where[:, [0, 1, 3]] / NEARBY for where in (self.features.where, at.where))
        closeness = 2 * asked @ rows.T - np.vecdot(rows, rows)
        weights = np.exp(closeness - closeness.max(axis=1, keepdims=True))
        return np.asarray(weights @ (observed.doubt + (observed.shared**2).sum(axis=1)) / weights.sum(axis=1))

    @cached_property
    def _limits(self) -> Floats:
        along = _DIRECTIONS @ self.observed.inputs
        return (
            np.vstack([along, -along]).max(axis=1, keepdims=True) if along.size else np.full((1, 1), np.inf)
        )

    def _drifts(self, at: SurfaceFeatures) -> Floats:
        """No run has any, so however well the form fits them, this doubt stays."""
        beyond = self.beyond(at)
        drifts: Floats = beyond * (self.drift @ at.shares)
        # A ceiling that was fitted may be no more than a plateau of these runs.
        uncapped = 1 - at.slopes[_CEILING] / CEILING_SPREAD * (self.form.spread[_CEILING] == CEILING_SPREAD)
        drifts[_SHORTER] += uncapped * np.minimum(UNLEARNED * np.maximum(beyond[_SHORTER] - 1, 0) ** 2, 1)
        return np.vstack([drifts, self._levelling(at)])

    def _mean(self, at: SurfaceFeatures, covariance: Floats) -> Floats:
        return at.prior_mean + self.pull @ covariance - self._levelling(at)

    def _levelling(self, at: SurfaceFeatures) -> Floats:
        above = self.beyond(at)[: len(DIRECTIONS)].max(axis=0)
        return np.asarray(LEVELLING * at.shares[_OVERFITTING] ** 4 * 2 * np.tanh(above / 2))

    def _noise(self, at: SurfaceFeatures) -> Floats:
        return self.process.noise(at) + math.exp(self.widening[2]) * self.inherited(at)

    def _widened(self, points: Points) -> Floats:
        return np.asarray(np.exp(self.widening[0] + self.widening[1] * (1 - points.used / points.seen)))

    def _in_blocks(self, points: Points, answer: Callable[[SurfaceFeatures], Floats]) -> Floats:
        at = self.features_at(points)
        return np.concatenate([answer(at[row : row + BLOCK]) for row in range(0, len(points) or 1, BLOCK)])

    def _explained(self, covariance: Floats) -> Floats:
        """From the points' covariance with the rows. Bands of the triangular whitener skip its zeros."""
        whitened = np.empty_like(covariance)
        for row in range(0, len(whitened), BAND):
            end = row + BAND
            np.matmul(self.whitener[row:end, :end], covariance[:end], out=whitened[row:end])
        return self._forget(whitened)

    def _forget(self, whitened: Floats) -> Floats:
        return (
            whitened if self.forgotten is None else whitened - self.forgotten @ (self.forgotten.T @ whitened)
        )
