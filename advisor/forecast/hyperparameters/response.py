"""The fitted response of the loss to hyperparameters: their best values, and what any others give up."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats, Points
from ...fitting.gaussian_process import JITTER, Prior, squared_distances
from ...fitting.regression import Regression
from ...fitting.solver import spread_evenly
from ..surface.evidence import same_point
from .divergence import Divergence
from .form import ResponseForm
from .space import Space, Trials

# The search for the best values starts from this many for each axis, judged by the form alone.
STARTS_PER_AXIS = 8
# It then steps by these e-folds; the finer ones are for advice on a few runs.
STEPS, FINE_STEPS, FEW = (1.0, 0.6, 0.3, 0.12), (0.12, 0.05, 0.02), 4
# The parts of the process that differ between runs of one size, data and length.
_WITHIN_CELL = ("tuning",)
CLEAR_OVERFITTING = 0.1
_BEND_DRAWS = 40


@dataclass(frozen=True, eq=False)
class Response:
    """A Gaussian belief about the log loss of runs with given hyperparameters."""

    form: ResponseForm
    regression: Regression
    divergence: Divergence | None
    # Every result that the fit saw.
    trials: Trials
    loss: Floats

    def without(self, run: str) -> Response:
        """The belief had this run not been seen, so that a live run's checkpoints count once."""
        return replace(self, regression=self.regression.without(run))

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
        shares = self.form.sensitivity(self.regression.posterior.observed, ["height"])
        return bool((shares > CLEAR_OVERFITTING).any())

    def at(self, points: Points, coordinates: Floats) -> Prior:
        return self.regression.prior(self.form, self.form.inputs(points, coordinates))

    def mean(self, at: Prior, *, level: bool = True) -> Floats:
        """Without `level`, up to a shift for each size, data and length."""
        return self.regression.posterior.mean(at if level else at.only(_WITHIN_CELL)) + self._rise(at.inputs)

    def bend(self, at: Prior) -> Floats:
        """What doubt about the constants adds to the expected log loss, which `mean` leaves out.

        Too high a rate or decay costs far more than too low a one, so a doubtful best value should err low.
        """
        posterior, values = self.regression.posterior, self.regression.values
        explained = posterior.whitener @ posterior.observed.slopes.T
        root = np.linalg.cholesky((1 + JITTER) * np.eye(len(values)) - explained.T @ explained)
        moves = np.random.default_rng(0).standard_normal((_BEND_DRAWS, len(values))) @ root.T
        constants = self.form.mean + self.form.spread * (values + np.vstack([moves, -moves]))
        drawn = np.asarray(self.form.formula(self.form.symbols(constants.T[:, :, None]), at.inputs))
        return np.asarray(drawn.mean(axis=0) - self.form.log_loss(values, at.inputs))

    def covariance(self, a: Prior, b: Prior, *, level: bool = True) -> Floats:
        """Without `level` it holds only for differences between runs of one size, data and length."""
        return self.regression.posterior.covariance(
            *((a, b) if level else (x.only(_WITHIN_CELL) for x in (a, b)))
        )

    def variance(self, at: Prior) -> Floats:
        return self.regression.posterior.moments(at)[1]

    def noise(self, at: Prior) -> Floats:
        """The variance between seeds, the chance of blowing up included."""
        noise: Floats = at.noises.sum(axis=0)
        return noise + self.divergence.variance(at.inputs) if self.divergence else noise

    def excess(self, at: Prior, best: Prior) -> tuple[Floats, Floats]:
        """The log loss of each run above that of its counterpart in `best`, and the variance of that."""
        mean, variance = self.regression.posterior.difference(at.only(_WITHIN_CELL), best.only(_WITHIN_CELL))
        return mean + self._rise(at.inputs) - self._rise(best.inputs), variance

    def remoteness(self, at: Prior) -> Floats:
        """The mean distance in e-folds of size, data and length to the three nearest fitted runs."""
        squared = squared_distances(at.inputs[:, :3], self.regression.rows.inputs[:, :3])
        return np.asarray(np.sqrt(np.sort(squared, axis=1)[:, :3]).mean(axis=1))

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
        scale, had = self.form.scale(points), self.regression.rows.inputs[:, :3]
        nearest = np.clip(scale, had.min(axis=0), had.max(axis=0)) if len(had) else scale
        drift = self.form.drift(self.regression.values, scale - nearest)
        low, high = self.space.ends
        return low + np.minimum(drift, 0), high + np.maximum(drift, 0)

    def _rise(self, inputs: Floats) -> Floats | float:
        """What the chance of blowing up adds to the mean."""
        return self.divergence.mean(inputs) if self.divergence else 0.0

    def _search(self, points: Points, given: Floats) -> Floats:
        """A pattern search over the coordinates that are NaN in `given`."""
        count, axes = given.shape
        low, high = (np.where(np.isnan(given), end, given)[:, None] for end in self.bounds(points))

        def lowest(options: Floats, *, rough: bool = False) -> Floats:
            inputs = self.form.inputs(
                points[np.arange(count).repeat(options.shape[1])], options.reshape(-1, axes)
            )
            if rough:
                loss = self.form.log_loss(self.regression.values, inputs) + self._rise(inputs)
            else:
                loss = self.mean(self.regression.prior(self.form, inputs), level=False)
            return np.asarray(options[np.arange(count), loss.reshape(options.shape[:2]).argmin(axis=1)])

        best = lowest(low + (high - low) * spread_evenly(STARTS_PER_AXIS * axes, axes), rough=True)
        # Rate, decay and batch size trade against each other, so steps along two axes at once are needed too.
        moves = np.array(
            [move for move in itertools.product((0, -1, 1), repeat=axes) if np.abs(move).sum() <= 2]
        )
        for step in STEPS + FINE_STEPS * (count <= FEW):
            best = lowest(np.clip(best[:, None] + step * moves, low, high))
        return best
