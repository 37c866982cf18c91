"""Fitting a formula with Gaussian priors on its constants, under correlated errors of unknown size."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..data.arrays import Floats
from ..laws.law import Model
from .solver import Problem

# Constants stay within this many prior standard deviations.
FURTHEST = 8.0
# A log variance moves by at most this much in one step.
LONGEST_RESCALE = 1.5
# Keeps a covariance positive definite when a study has no noise at all.
JITTER = 1e-8
# Up to this many rows, NumPy's general inverse is as quick as splitting the matrix again.
SMALL_BLOCK = 40


def with_priors(model: Model, spread: Floats, wanted: Floats, whiten: Callable[[Floats], Floats]) -> Problem:
    """Whitened misses, followed by one residual for each constant's prior.

    `model` takes values in prior standard deviations, `spread`, and gives slopes by the raw constants.
    """
    count = len(spread)

    def residuals(values: Floats) -> tuple[Floats, Floats]:
        fitted, jacobian = model(values)
        whitened = whiten(jacobian.reshape(-1, len(wanted))).reshape(jacobian.shape)
        slopes = np.empty((count, len(values), len(wanted) + count))
        np.multiply(whitened, spread[:, None, None], out=slopes[:, :, :-count])
        slopes[:, :, -count:] = np.eye(count)[:, None]
        return np.hstack([whiten(fitted - wanted), values]), slopes

    return Problem(residuals, np.full(count, -FURTHEST), np.full(count, FURTHEST))


def variance_step(
    parts: Floats, precision: Floats, pull: Floats, log_factors: Floats, shared: float, own: float
) -> Floats:
    """One average-information step up the marginal likelihood, in the log variance of each part.

    The prior on those logs has a standard deviation that all parts share, and one of each part's own.
    """
    prior = np.linalg.inv(shared**2 + own**2 * np.eye(len(log_factors)))
    pushed = parts @ pull
    expected = parts.reshape(len(parts), -1) @ precision.ravel()
    slope = (pushed @ pull - expected) / 2
    # Average information understates the curvature of a variance that is too large.
    curvature = pushed @ precision @ pushed.T / 2 + np.diag(np.maximum(-slope / 2, 0)) + prior
    step: Floats = np.linalg.solve(curvature, slope - prior @ log_factors)
    return step.clip(-LONGEST_RESCALE, LONGEST_RESCALE)


def outlier_variance(precision: Floats, pull: Floats, present: Floats, limit: float) -> Floats:
    """Noise of its own for each row over `limit` standard deviations from what the others predict."""
    variance = 1 / precision.diagonal()
    return np.asarray(np.maximum((pull * variance) ** 2 - limit**2 * (variance - present), 0))


def inverse_root(covariance: Floats, noise: Floats) -> Floats:
    """The inverse Cholesky factor, with `noise` added to the diagonal. Overwrites `covariance`."""
    diagonal = np.einsum("ii->i", covariance)
    diagonal += noise + JITTER * (1 + diagonal)
    return _invert_lower(np.asarray(np.linalg.cholesky(covariance), dtype=float))


def _invert_lower(matrix: Floats) -> Floats:
    """In place, by halves. NumPy has no triangular inverse, and loading SciPy's takes longer than a fit."""
    if len(matrix) <= SMALL_BLOCK:
        matrix[:] = np.tril(np.linalg.inv(matrix))
    else:
        head, tail = slice(len(matrix) // 2), slice(len(matrix) // 2, None)
        first, second = _invert_lower(matrix[head, head]), _invert_lower(matrix[tail, tail])
        matrix[tail, head] = second @ -(matrix[tail, head] @ first)
    return matrix
