"""What the form gets wrong, as a Gaussian process whose amplitude follows the form's own terms."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Ints
from ..distances import matern
from .form import ResponseForm

# The form errs most where one of these constants matters most.
LEVEL_TERMS = ("steps", "data", "height")
TUNING_TERMS = ("slow", "low", "high", "critical", "small", "large", "shrink", "stale", "drop", "height")


@dataclass(frozen=True, eq=False)
class ResponseFeatures:
    """The form, linearised in its constants, at some runs."""

    inputs: Floats  # (runs, 3 + axes)
    prior_mean: Floats  # the log loss with every constant at its prior mean, on this linearisation
    slopes: Floats  # by each constant, per prior standard deviation; (constants, runs)
    level_terms: Floats  # (terms, runs)
    tuning_terms: Floats

    @classmethod
    def of(cls, form: ResponseForm, values: Floats, inputs: Floats) -> ResponseFeatures:
        fitted, jacobian = form.evaluate(values[None], inputs)
        level, tuning = (np.abs(jacobian[form.rows(names), 0]) for names in (LEVEL_TERMS, TUNING_TERMS))
        slopes = jacobian[:, 0] * form.spread[:, None]
        return cls(inputs, fitted[0] - values @ slopes, slopes, level, tuning)

    @property
    def overfitting(self) -> Floats:
        """The share of each run's loss that is owed to it."""
        return np.asarray(self.tuning_terms[-1])

    def most_telling(self, count: int, handicap: Floats) -> Ints:
        """A sample of the runs that favours large and well-tuned ones. `handicap` is in log loss."""
        mistuned = self.tuning_terms[:-1].sum(axis=0) + handicap
        rank = np.argsort(np.argsort(self.inputs[:, 0] + self.inputs[:, 2])) / len(self.inputs)
        waits = np.random.default_rng(0).exponential(size=len(rank)) * (0.01 + mistuned) / (0.3 + rank)
        return np.sort(np.argsort(waits)[:count])

    def __getitem__(self, rows: slice) -> ResponseFeatures:
        columns = (x[:, rows] for x in (self.slopes, self.level_terms, self.tuning_terms))
        return ResponseFeatures(self.inputs[rows], self.prior_mean[rows], *columns)


@dataclass(frozen=True)
class Part:
    """Standard deviations of log loss: `fixed`, and `share` of each term. Lengths are in e-folds."""

    fixed: float
    share: float
    scale_length: float
    tuning_length: float | None = None

    def covariance(self, a: ResponseFeatures, b: ResponseFeatures) -> Floats:
        covariance = matern(self._place(a), self._place(b))
        covariance *= self._loadings(a).T @ self._loadings(b)
        return covariance

    def paired(self, a: ResponseFeatures, b: ResponseFeatures) -> Floats:
        """The diagonal of `covariance`."""
        apart = np.linalg.norm(self._place(a) - self._place(b), axis=1, keepdims=True)
        return np.asarray(
            matern(apart, np.zeros((1, 1)))[:, 0] * (self._loadings(a) * self._loadings(b)).sum(0)
        )

    def _place(self, at: ResponseFeatures) -> Floats:
        scale = at.inputs[:, :3] / self.scale_length
        return np.hstack([scale, at.inputs[:, 3:] / self.tuning_length]) if self.tuning_length else scale

    def _loadings(self, at: ResponseFeatures) -> Floats:
        terms = at.tuning_terms if self.tuning_length else at.level_terms
        return np.vstack([np.full(len(at.inputs), self.fixed), self.share * terms])


# A trend across scales, each cell's own level, and the shape of the loss over the hyperparameters.
PARTS = [Part(0.015, 0.25, 3.3), Part(0.004, 0.1, 0.33), Part(0.006, 0.4, 2.8, 2.2)]
# Between seeds: a fixed standard deviation, and a share of each tuning term.
NOISE = [0.003, 0.06]


def noises(at: ResponseFeatures) -> Floats:
    """The two variances between seeds; (2, runs)."""
    return np.array(
        [np.full(len(at.inputs), NOISE[0] ** 2), NOISE[1] ** 2 * (at.tuning_terms**2).sum(axis=0)]
    )
