"""The fitted response of the loss to hyperparameters: their best values, and what any others give up."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...data.arrays import Floats, Points
from ...fitting.solver import spread_evenly
from ..surface.evidence import same_point
from .divergence import Divergence
from .form import ResponseForm
from .residual import PARTS, ResponseFeatures, noises
from .space import Space, Trials

# The search for the best values starts from this many for each axis, judged by the form alone.
STARTS_PER_AXIS = 8
# It then steps by these e-folds; the finer ones are for advice on a few runs.
STEPS, FINE_STEPS, FEW = (1.0, 0.6, 0.3, 0.12), (0.12, 0.05, 0.02), 4
# Runs are answered in blocks whose covariance with the fitted runs stays in the processor's cache.
BLOCK = 128
CLEAR_OVERFITTING = 0.1


@dataclass(frozen=True, eq=False)
class Response:
    """A Gaussian belief about the log loss of runs with given hyperparameters."""

    form: ResponseForm
    values: Floats
    factors: Floats  # on the variance of each of `PARTS`, then of the two noises
    observed: ResponseFeatures
    whitener: Floats  # its square is the inverse of the observed runs' covariance
    departures: Floats  # of the observed runs from the prior mean
    runs: list[str]  # their names
    divergence: Divergence | None
    # Every result that the fit saw.
    trials: Trials
    loss: Floats
    # How many results there were when the constants were last estimated from nothing.
    started_from: int

    @cached_property
    def pull(self) -> Floats:
        """Each observed run's weight in a forecast."""
        return self.whitener @ self.departures @ self.whitener

    def without(self, run: str) -> Response:
        """The belief had this run not been seen, so that a live run's checkpoints count once."""
        if not (rows := [row for row, name in enumerate(self.runs) if name == run]):
            return self
        forgotten = np.linalg.qr(self.whitener[:, rows])[0]
        return replace(self, whitener=self.whitener - forgotten @ (forgotten.T @ self.whitener))

    @property
    def space(self) -> Space:
        return self.form.space

    @property
    def distinct(self) -> int:
        """How many results differ in size, data, length or hyperparameters."""
        columns = [same_point(self.trials.points), *self.trials.config.values()]
        return len(np.unique(np.transpose(columns), axis=0))

    @property
    def shows_overfitting(self) -> bool:
        """Whether some run did, which its well-tuned twin may not."""
        return bool((self.observed.overfitting > CLEAR_OVERFITTING).any())

    def at(self, points: Points, coordinates: Floats) -> ResponseFeatures:
        return ResponseFeatures.of(self.form, self.values, self.form.inputs(points, coordinates))

    def mean(self, at: ResponseFeatures, *, level: bool = True) -> Floats:
        """Without `level`, up to a shift for each size, data and length, which is quicker."""
        mean: Floats = at.prior_mean + (self.observed.slopes @ self.pull) @ at.slopes
        for factor, part in zip(self.factors, PARTS, strict=False):
            if level or part.tuning_length:
                for row in range(0, len(mean), BLOCK):
                    covariance = part.covariance(self.observed, at[row : row + BLOCK])
                    mean[row : row + BLOCK] += factor * (self.pull @ covariance)
        return np.asarray(mean + self.divergence.mean(at.inputs) if self.divergence else mean)

    def covariance(self, a: ResponseFeatures, b: ResponseFeatures, *, level: bool = True) -> Floats:
        """Without `level` it holds only for differences between runs of one size, data and length."""
        first = self._explained(a, level)
        return self._prior(a, b, level) - first.T @ (first if a is b else self._explained(b, level))

    def variance(self, at: ResponseFeatures) -> Floats:
        left: Floats = self._paired(at, at, True) - (self._explained(at, True) ** 2).sum(axis=0)
        return np.maximum(left, 0.0)

    def noise(self, at: ResponseFeatures) -> Floats:
        """The variance between seeds, the chance of blowing up included."""
        noise: Floats = self.factors[-2:] @ noises(at)
        return noise + self.divergence.variance(at.inputs) if self.divergence else noise

    def excess(self, at: ResponseFeatures, best: ResponseFeatures) -> tuple[Floats, Floats]:
        """The log loss of each run above that of its counterpart in `best`, and the variance of that."""
        prior = self._paired(at, at) + self._paired(best, best) - 2 * self._paired(at, best)
        explained = ((self._explained(at) - self._explained(best)) ** 2).sum(axis=0)
        return self.mean(at, level=False) - self.mean(best, level=False), np.maximum(prior - explained, 0.0)

    def remoteness(self, at: ResponseFeatures) -> Floats:
        """The mean distance in e-folds of size, data and length to the three nearest fitted runs."""
        asked, had = at.inputs[:, :3], self.observed.inputs[:, :3]
        squared = np.vecdot(asked, asked)[:, None] - 2 * asked @ had.T + np.vecdot(had, had)
        return np.asarray(np.sqrt(np.abs(np.sort(squared, axis=1)[:, :3])).mean(axis=1))

    def complete(self, points: Points, config: Mapping[str, Floats]) -> Floats:
        """Coordinates for these runs, with the best value wherever `config` has none or NaN."""
        unknown = np.full(len(points), np.nan)
        given = self.space.coordinates({name: config.get(name, unknown) for name in self.space.names})
        rows = np.flatnonzero(np.isnan(given).any(axis=1))
        if len(rows):
            given[rows] = self._search(points[rows], given[rows])
        return given

    def search(self, points: Points) -> Floats:
        """The best coordinates within `bounds`; (points, axes)."""
        _, first, cell = np.unique(same_point(points), return_index=True, return_inverse=True)
        return self._search(points[first], np.full((len(first), len(self.space.axes)), np.nan))[cell]

    def bounds(self, points: Points) -> tuple[Floats, Floats]:
        """The values tried. For a run beyond those fitted, the range follows the best rate and batch size."""
        scale = self.form.inputs(points, np.empty((len(points), 0)))
        drift = self.form.drift(self.values, scale - np.clip(scale, *self._reach))
        low, high = self.space.ends
        return low + np.minimum(drift, 0), high + np.maximum(drift, 0)

    @cached_property
    def _reach(self) -> tuple[Floats, Floats]:
        scale = self.observed.inputs[:, :3]
        return (
            (scale.min(axis=0), scale.max(axis=0))
            if len(scale)
            else (np.full(3, -np.inf), np.full(3, np.inf))
        )

    def _search(self, points: Points, given: Floats) -> Floats:
        """A pattern search over the coordinates that are NaN in `given`."""
        count, axes = given.shape
        low, high = (np.where(np.isnan(given), end, given)[:, None] for end in self.bounds(points))
        scale = self.form.inputs(points, given[:, :0])

        def lowest(options: Floats, *, rough: bool = False) -> Floats:
            inputs = np.hstack([scale.repeat(options.shape[1], axis=0), options.reshape(-1, axes)])
            if rough:
                loss = self.form.log_loss(self.values, inputs)
                loss += self.divergence.mean(inputs) if self.divergence else 0.0
            else:
                loss = self.mean(ResponseFeatures.of(self.form, self.values, inputs), level=False)
            return np.asarray(options[np.arange(count), loss.reshape(options.shape[:2]).argmin(axis=1)])

        best = lowest(low + (high - low) * spread_evenly(STARTS_PER_AXIS * axes, axes), rough=True)
        # Rate, decay and batch size trade against each other, so steps along two axes at once are needed too.
        moves = np.array(
            [move for move in itertools.product((0, -1, 1), repeat=axes) if np.abs(move).sum() <= 2]
        )
        for step in STEPS + FINE_STEPS * (count <= FEW):
            best = lowest(np.clip(best[:, None] + step * moves, low, high))
        return best

    def _prior(self, a: ResponseFeatures, b: ResponseFeatures, level: bool) -> Floats:
        total = a.slopes.T @ b.slopes
        for factor, part in zip(self.factors, PARTS, strict=False):
            if level or part.tuning_length:
                total += factor * part.covariance(a, b)
        return total

    def _paired(self, a: ResponseFeatures, b: ResponseFeatures, level: bool = False) -> Floats:
        total: Floats = (a.slopes * b.slopes).sum(axis=0)
        for factor, part in zip(self.factors, PARTS, strict=False):
            if level or part.tuning_length:
                total += factor * part.paired(a, b)
        return total

    def _explained(self, at: ResponseFeatures, level: bool = False) -> Floats:
        return self.whitener @ self._prior(self.observed, at, level)
