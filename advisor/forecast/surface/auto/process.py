"""What the form gets wrong, as a Gaussian process whose amplitude follows the form's own terms."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....data.arrays import Floats
from ...distances import matern
from .calibration import CONSTANTS, TERMS
from .form import Form

# Below this ln pressure nothing overfits, so such runs are alike in that respect.
NO_PRESSURE = -8.0

_TERM_ROWS = [CONSTANTS.index(name) for name in TERMS]


@dataclass(frozen=True, eq=False)
class SurfaceFeatures:
    """The form, linearised in its constants, at some points."""

    prior_mean: Floats  # the log loss with every constant at its prior mean, on this linearisation
    slopes: Floats  # by each constant, per prior standard deviation; (constants, points)
    shares: Floats  # what the amplitudes multiply; (terms + 2, points)
    where: Floats  # (points, 6)

    @classmethod
    def of(cls, form: Form, values: Floats, inputs: Floats) -> SurfaceFeatures:
        fitted, jacobian, inner = form.evaluate(values[None], inputs)
        slopes = jacobian[:, 0] * form.spread[:, None]
        terms = np.abs(jacobian[_TERM_ROWS, 0])
        cheapness = np.logaddexp(0, form.centre[2] - form.centre[1] - inputs[0] - inputs[2])
        shares = np.vstack([np.ones_like(fitted), terms, (terms[0] + terms[1]) * cheapness])
        where = np.vstack([inputs, inputs[2] - inputs[1], inner[0], np.maximum(inner[1], NO_PRESSURE)]).T
        return cls(fitted[0] - values @ slopes, slopes, shares, where)

    def __getitem__(self, rows: slice) -> SurfaceFeatures:
        return SurfaceFeatures(
            self.prior_mean[rows], self.slopes[:, rows], self.shares[:, rows], self.where[rows]
        )


@dataclass(frozen=True, eq=False)
class Process:
    amplitudes: Floats
    inverse_lengths: Floats
    noise_amplitudes: Floats

    def scaled(self, log_factors: Floats) -> Process:
        """With each part's variance, and last the noise's, multiplied."""
        factors = np.exp(log_factors / 2)
        return Process(
            self.amplitudes * factors[:-1, None], self.inverse_lengths, self.noise_amplitudes * factors[-1]
        )

    def parts(self, a: SurfaceFeatures, b: SurfaceFeatures) -> Iterator[Floats]:
        for amplitudes, scale in zip(self.amplitudes, self.inverse_lengths, strict=True):
            part = matern(a.where * scale, b.where * scale)
            part *= (amplitudes @ a.shares)[:, None]
            part *= amplitudes @ b.shares
            yield part

    def covariance(self, a: SurfaceFeatures, b: SurfaceFeatures) -> Floats:
        """Before any run is seen: the doubt about the constants, plus the residual."""
        total = a.slopes.T @ b.slopes
        for part in self.parts(a, b):
            total += part
        return total

    def variance(self, at: SurfaceFeatures) -> Floats:
        variance: Floats = (at.slopes**2).sum(axis=0) + ((self.amplitudes @ at.shares) ** 2).sum(axis=0)
        return variance

    def noise(self, at: SurfaceFeatures) -> Floats:
        return self.noise_amplitudes**2 @ at.shares**2
