"""What the form gets wrong, as a Gaussian process whose amplitude follows the form's own terms."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ....data.arrays import Floats
from ...distances import matern
from .calibration import CONSTANTS, TERMS
from .form import Form

# Below this ln pressure nothing overfits, so such runs are alike in that respect.
NO_PRESSURE = -8.0
BLOCK_ENTRIES = 80_000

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
    # Whether the residual's covariance is worked out in single precision, at a third of the cost.
    rough: bool = False

    def scaled(self, log_factors: Floats) -> Process:
        """With each part's variance, and last the noise's, multiplied."""
        factors = np.exp(log_factors / 2)
        return Process(
            self.amplitudes * factors[:-1, None], self.inverse_lengths, self.noise_amplitudes * factors[-1]
        )

    def fill(self, parts: Floats, at: SurfaceFeatures) -> None:
        """With the points' covariance under each part of the residual."""
        for rows, columns in _blocks(at, at):
            for whole, block in zip(parts, self._parts(at[rows], at[columns]), strict=True):
                whole[rows, columns], whole[columns, rows] = block, block.T

    def covariance(self, a: SurfaceFeatures, b: SurfaceFeatures) -> Floats:
        """Before any run is seen: the doubt about the constants, plus the residual."""
        total = a.slopes.T @ b.slopes
        for rows, columns in _blocks(a, b):
            total[rows, columns] += reduce(operator.iadd, self._parts(a[rows], b[columns]))
            if a is b:
                total[columns, rows] = total[rows, columns].T
        return total

    def variance(self, at: SurfaceFeatures) -> Floats:
        variance: Floats = (at.slopes**2).sum(axis=0) + ((self.amplitudes @ at.shares) ** 2).sum(axis=0)
        return variance

    def noise(self, at: SurfaceFeatures) -> Floats:
        return self.noise_amplitudes**2 @ at.shares**2

    def _parts(self, a: SurfaceFeatures, b: SurfaceFeatures) -> Iterator[Floats]:
        dtype = np.float32 if self.rough else float
        left, right = ((self.amplitudes @ x.shares).astype(dtype) for x in (a, b))
        for scale, of_a, of_b in zip(self.inverse_lengths, left, right, strict=True):
            part = matern(a.where * scale, b.where * scale, dtype)
            part *= of_a[:, None]
            part *= of_b
            yield part


def _blocks(a: SurfaceFeatures, b: SurfaceFeatures) -> Iterator[tuple[slice, slice]]:
    """Rows and columns that stay in the processor's cache. Of a symmetric matrix, only the lower half."""
    height = max(BLOCK_ENTRIES // max(len(b.where), 1), 1)
    for row in range(0, len(a.where), height):
        yield slice(row, row + height), slice(row + height if a is b else None)
