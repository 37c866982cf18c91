"""The fitted surface of `auto`: the regression on the runs, and the doubt that grows beyond them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ....data.arrays import Floats, Points
from ....fitting.gaussian_process import Prior, squared_distances
from ....fitting.regression import Regression
from .calibration import DIRECTIONS, DRIFTS, FACTORS
from .form import CEILING_SPREAD, CHOICE, AutoForm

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
# From the first inputs to the logs of size, data, epochs and weight.
_PLACE = np.array([DIRECTIONS[name] for name in ("params", "unique", "epochs", "weight")]).T


@dataclass(frozen=True, eq=False)
class AutoSurface:
    form: AutoForm
    regression: Regression

    def log_loss(self, points: Points) -> Floats:
        at = self.at(points)
        return self.regression.posterior.mean(at) - self._levelling(at)

    def moments(self, points: Points, *, noise: bool = False) -> tuple[Floats, Floats]:
        at = self.at(points)
        centre, variance = self.regression.posterior.moments(at)
        variance += (self._drifts(at) ** 2).sum(axis=0) + (self._noise(at) if noise else 0.0)
        return centre - self._levelling(at), self._widening(points) * variance

    def covariance(self, a: Points, b: Points) -> Floats:
        first = self.at(a)
        second = first if a is b else self.at(b)
        left = self.regression.posterior.covariance(first, second)
        left += self._drifts(first).T @ self._drifts(second)
        left *= np.outer(np.sqrt(self._widening(a)), np.sqrt(self._widening(b)))
        return left

    def noise(self, points: Points) -> Floats:
        return self._widening(points) * self._noise(self.at(points))

    def without(self, run: str) -> AutoSurface:
        return replace(self, regression=self.regression.without(run))

    def form_alone(self, points: Points) -> Floats:
        """The log loss without the Gaussian process, except for each choice's own level."""
        alone = self.form.log_loss(self.regression.values, self.form.inputs(points))
        if not self.form.choices:
            return alone
        posterior, own = self.regression.posterior, self.at(points).parts["choice"]
        return alone + posterior.pull @ posterior.observed.parts["choice"].covariance(own)

    def at(self, points: Points) -> Prior:
        return self.regression.prior(self.form, self.form.inputs(points))

    def beyond(self, at: Prior) -> Floats:
        """E-folds outside the runs, as named in `DRIFTS`; (drifts, points)."""
        both = np.vstack([_DIRECTIONS, -_DIRECTIONS])
        had = both @ self.regression.rows.inputs.T[:CHOICE]
        limits = had.max(axis=1, keepdims=True) if had.size else np.inf
        return np.asarray(np.maximum(both @ at.inputs.T[:CHOICE] - limits, 0))

    def inherited(self, at: Prior) -> Floats:
        """The doubt of the nearest rows. Estimates along one curve agree too well to show how runs vary."""
        rows = self.regression.rows
        if not rows.shared.size:
            return np.zeros(len(at))
        apart = (
            squared_distances(at.inputs[:, :CHOICE] @ _PLACE, rows.inputs[:, :CHOICE] @ _PLACE) / NEARBY**2
        )
        weights = np.exp(apart.min(axis=1, keepdims=True) - apart)
        return np.asarray(weights @ (rows.doubt + (rows.shared**2).sum(axis=1)) / weights.sum(axis=1))

    @cached_property
    def _factors(self) -> dict[str, float]:
        """By which a study of these traits widens its intervals."""
        logs = self.form.calibration.log_factors @ self.form.study_traits(len(self.regression.rows.runs))
        return dict(zip(FACTORS, np.exp(logs), strict=True))

    def _drifts(self, at: Prior) -> Floats:
        """No run has any, so however well the form fits them, this doubt stays."""
        form, beyond, shorter = self.form, self.beyond(at), DRIFTS.index("less seen")
        drifts = beyond * (form.calibration.drift @ form.shares(at)) * self._factors["drift"]
        # A ceiling that was fitted may be no more than a plateau of these runs.
        is_known = form.spread[form.constants.index("ceiling")] == CEILING_SPREAD
        uncapped = 1 - is_known * form.sensitivity(at, ["ceiling"])[0]
        drifts[shorter] += uncapped * np.minimum(UNLEARNED * np.maximum(beyond[shorter] - 1, 0) ** 2, 1)
        return np.vstack([drifts, self._levelling(at)])

    def _levelling(self, at: Prior) -> Floats:
        above = self.beyond(at)[: DRIFTS.index("more weight")].max(axis=0)
        overfitting = self.form.sensitivity(at, ["height"])[0]
        return np.asarray(LEVELLING * overfitting**4 * 2 * np.tanh(above / 2))

    def _noise(self, at: Prior) -> Floats:
        return np.asarray(at.noises.sum(axis=0) + self._factors["estimates"] * self.inherited(at))

    def _widening(self, points: Points) -> Floats:
        repeated = 1 - 1 / np.maximum(points.epochs, 1)
        return np.asarray(self._factors["variance"] * self._factors["variance of repeats"] ** repeated)
