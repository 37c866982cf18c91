"""A Gaussian process: its kernel, conditioning on observed rows, and its marginal likelihood."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri

from ..data.arrays import Floats, Ints

# The correlation is under 1e-14 from here on, and further out its arithmetic would underflow, which is slow.
UNRELATED = 40
# Keeps a covariance positive definite when a study has no noise at all.
JITTER = 1e-8
# A log variance moves by at most this much in one step.
LONGEST_RESCALE = 1.5
# Points are answered this many at a time, which bounds the memory and stays in the processor's cache.
BLOCK = 200


def squared_distances(a: Floats, b: Floats) -> Floats:
    """Between rows of coordinates; (len(a), len(b)). As one product it is thrice as fast as `cdist`."""
    left = np.column_stack([-2 * a, np.vecdot(a, a), np.ones(len(a))])
    squared: Floats = left @ np.vstack([b.T, np.ones(len(b)), np.vecdot(b, b)])
    return np.abs(squared, out=squared)


def matern(squared: Floats) -> Floats:
    """The Matérn 5/2 correlation at these squared distances, which it overwrites for speed."""
    squared *= 5
    distance = np.sqrt(squared.clip(0, UNRELATED**2, out=squared))
    squared *= 1 / 3
    squared += distance
    squared += 1
    squared *= np.exp(np.negative(distance, out=distance), out=distance)
    return squared


@dataclass(frozen=True, eq=False)
class Part:
    """A smooth random function at some points: a sum of Matérn processes, each times its amplitude there."""

    where: Floats  # in units of the correlation length; (points, coordinates)
    amplitudes: Floats  # (processes, points)

    def covariance(self, other: Part) -> Floats:
        covariance = matern(squared_distances(self.where, other.where))
        covariance *= np.dot(self.amplitudes.T, other.amplitudes)
        return covariance

    def paired(self, other: Part) -> Floats:
        """The diagonal of `covariance`."""
        apart = self.where - other.where
        paired: Floats = matern(np.vecdot(apart, apart)) * (self.amplitudes * other.amplitudes).sum(axis=0)
        return paired


@dataclass(frozen=True, eq=False)
class Prior:
    """A process at some points, before any is observed: a mean, a linear model and smooth parts."""

    inputs: Floats  # (points, inputs)
    mean: Floats
    slopes: Floats  # by each coefficient of the linear model, per standard deviation; (coefficients, points)
    parts: dict[str, Part]
    noises: Floats  # variances from one observation to the next, which add up; (kinds, points)

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, rows: slice | Ints) -> Prior:
        parts = {name: Part(x.where[rows], x.amplitudes[:, rows]) for name, x in self.parts.items()}
        return Prior(self.inputs[rows], self.mean[rows], self.slopes[:, rows], parts, self.noises[:, rows])

    def only(self, names: Iterable[str]) -> Prior:
        return replace(self, parts={name: self.parts[name] for name in names})

    def scaled(self, log_factors: Floats) -> Prior:
        """With the variance of each part, and then of each noise, multiplied."""
        factors = np.exp(log_factors)
        parts = {
            name: Part(part.where, part.amplitudes * np.sqrt(factor))
            for (name, part), factor in zip(self.parts.items(), factors, strict=False)
        }
        return replace(self, parts=parts, noises=self.noises * factors[len(parts) :, None])

    def covariance(self, other: Prior) -> Floats:
        """Without noise, and over the parts that `other` has; (len(self), len(other))."""
        total = self.slopes.T @ other.slopes
        for name, part in other.parts.items():
            total += self.parts[name].covariance(part)
        return total

    def paired(self, other: Prior) -> Floats:
        """The diagonal of `covariance`."""
        total: Floats = (self.slopes * other.slopes).sum(axis=0)
        for name, part in other.parts.items():
            total += self.parts[name].paired(part)
        return total


@dataclass(frozen=True, eq=False)
class Posterior:
    """The process given some observed rows. Each question takes the prior at the points asked about."""

    observed: Prior
    whitener: Floats  # see `whitener_of`
    departures: Floats  # of the rows from the prior mean

    @cached_property
    def pull(self) -> Floats:
        """Each row's weight in a forecast: the inverse covariance times the departures."""
        return self.whitener @ self.departures @ self.whitener

    @property
    def surprises(self) -> Floats:
        """How many standard deviations each row lies from what the others predict."""
        return np.asarray(self.pull / np.linalg.norm(self.whitener, axis=0))

    def without(self, rows: Sequence[int]) -> Posterior:
        """As if these rows had not been observed."""
        forgotten = np.linalg.qr(self.whitener[:, rows])[0]
        return replace(self, whitener=self.whitener - forgotten @ (forgotten.T @ self.whitener))

    def mean(self, at: Prior) -> Floats:
        return at.mean + _in_blocks(lambda some: self.pull @ self.observed.covariance(some), at)

    def moments(self, at: Prior) -> tuple[Floats, Floats]:
        """The mean, and the variance without noise."""

        def learned(some: Prior) -> Floats:
            covariance = self.observed.covariance(some)
            return np.array([self.pull @ covariance, np.square(self.whitener @ covariance).sum(axis=0)])

        shift, explained = _in_blocks(learned, at)
        return at.mean + shift, np.maximum(at.paired(at) - explained, 0.0)

    def difference(self, a: Prior, b: Prior) -> tuple[Floats, Floats]:
        """The mean and variance of each point of `a` less its counterpart in `b`."""

        def learned(first: Prior, second: Prior) -> Floats:
            covariance = self.observed.covariance(first) - self.observed.covariance(second)
            return np.array([self.pull @ covariance, np.square(self.whitener @ covariance).sum(axis=0)])

        shift, explained = _in_blocks(learned, a, b)
        variance = a.paired(a) + b.paired(b) - 2 * a.paired(b)
        return a.mean - b.mean + shift, np.maximum(variance - explained, 0.0)

    def covariance(self, a: Prior, b: Prior) -> Floats:
        """Without noise. It is cheap for many points of `a` against a few of `b`."""
        explained = self.whitener @ self.observed.covariance(b)
        if a is b:
            return a.covariance(a) - explained.T @ explained
        return a.covariance(b) - self.observed.covariance(a).T @ (self.whitener.T @ explained)


def _in_blocks(answer: Callable[..., Floats], *priors: Prior) -> Floats:
    starts = range(0, len(priors[0]) or 1, BLOCK)
    return np.hstack([answer(*(prior[start : start + BLOCK] for prior in priors)) for start in starts])


def whitener_of(covariance: Floats, noise: Floats) -> Floats:
    """The inverse Cholesky factor, with `noise` added to the diagonal. Overwrites `covariance`."""
    covariance[np.diag_indices_from(covariance)] += noise + JITTER * (1 + covariance.diagonal())
    root = np.linalg.cholesky(covariance)
    return np.asarray(dtrtri(root.T, overwrite_c=True)[0].T if len(root) else root)


def variance_step(
    parts: Floats, precision: Floats, pull: Floats, log_factors: Floats, shared: float, own: float
) -> Floats:
    """One average-information step up the marginal likelihood, in the log variance of each part.

    `parts` are the rows' covariances. The prior on their `log_factors` has a standard deviation that all
    parts share, and one of each part's own.
    """
    prior = np.linalg.inv(shared**2 + own**2 * np.eye(len(log_factors)))
    pushed = parts @ pull
    expected = parts.reshape(len(parts), -1) @ precision.ravel()
    slope = (pushed @ pull - expected) / 2
    # Average information understates the curvature of a variance that is too large.
    curvature = pushed @ precision @ pushed.T / 2 + np.diag(np.maximum(-slope / 2, 0)) + prior
    step: Floats = np.linalg.solve(curvature, slope - prior @ log_factors)
    return step.clip(-LONGEST_RESCALE, LONGEST_RESCALE)
