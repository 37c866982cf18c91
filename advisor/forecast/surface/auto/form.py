"""The form of `auto`, in logs centred on the study: n of params, u of unique data met, t of data seen.

L = ((E + g)^-m + L0^-m)^(-1/m) + height ln(1 + pressure)

g        = core + steps                      the loss still to be learned away; L0 caps it
core     = (size / N^alpha + data / D'^beta)^k   D' counts repeats at a falling worth
steps    = steps / (T^omega N^eta)           the steep start of training
pressure = 1 / (1 / exposure + 1 / capacity) overfitting needs both repeats and room to memorise
exposure = R^delta N^kappa / D^gamma,  capacity = (N / D)^lambda
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy import exp, log, log1p

from ....data.arrays import Floats, Points
from ....fitting.gaussian_process import Part, Prior
from ....fitting.regression import Form
from ....laws.law import Symbols, Term
from .calibration import CONSTANTS, PARTS, TERMS, Calibration

# The repeats at which `exposure` is the constant of that name.
TYPICAL_REPEATS = 16
# Classes fix the uninformed loss to about this share: untrained models are slightly off uniform.
CEILING_SPREAD = 0.05
# Priors pass from those of small models to those of large ones around 3M parameters, in ln params.
LARGE_MODEL, LARGE_MODEL_WIDTH = 15.0, 3.0
# The median log loss of a typical sweep is this far above its low ones.
TYPICAL_STEEPNESS = 0.15
# Below this ln pressure nothing overfits, so such runs are alike in that respect.
NO_PRESSURE = -8.0


@dataclass(frozen=True, eq=False)
class AutoForm(Form):
    """The form placed on one study. Constants that must be positive are logs."""

    calibration: Calibration
    centre: Floats  # ln of params, unique and seen
    level: float  # ln of a low loss
    ceiling: float | None
    traits: Floats

    @classmethod
    def around(
        cls, points: Points, loss: Floats, ceiling: float | None, calibration: Calibration
    ) -> AutoForm:
        # Questions are about large runs, so the priors are anchored among the largest.
        weights = (1.0 + np.searchsorted(np.sort(points.work), points.work)) ** 2
        centre = log([points.params, points.used, points.seen]) @ weights / weights.sum()
        level = float(np.quantile(log(loss), 0.1)) if len(loss) else 0.0
        traits = _traits(centre, points, log(loss) - level)
        mean, spread = calibration.priors[:, :-1] @ traits, calibration.priors[:, -1].copy()
        # A ceiling under the best losses belongs to another scale of loss, such as nats against bits.
        if ceiling and len(loss) and log(ceiling) > level - CEILING_SPREAD:
            top = CONSTANTS.index("ceiling")
            mean[top], spread[top] = log(ceiling) - level, CEILING_SPREAD
        return cls(CONSTANTS, mean, spread, calibration, centre, level, ceiling, traits)

    def inputs(self, points: Points) -> Floats:
        """n, u and t; (points, 3). Seen shares unique's centre, so that t - u is ln epochs."""
        inputs: Floats = log([points.params, points.used, points.seen]).T - self.centre[[0, 1, 1]]
        return inputs

    def formula(self, c: Symbols, inputs: Floats) -> Term:
        n, u, t = inputs.T
        repeats, reuse, m = _repeats(u, t), exp(c.reuse), exp(c.m)
        effective = u + log1p(repeats * reuse / (repeats + reuse))
        bottlenecks = exp(c.size - exp(c.alpha) * n) + exp(c.data - exp(c.beta) * effective)
        core = exp(c.core + exp(c.k) * log(bottlenecks))
        uncapped = log(exp(c.floor) + core + exp(self._log_steps(c, n, t)))
        capped = -np.logaddexp(-m * uncapped, -m * c.ceiling) / m
        height = exp(c.height + c.height_n * n + c.height_u * u)
        return self.level + log(exp(capped) + height * log1p(exp(_log_pressure(c, n, u, t))))

    def with_errors(self, linear: Prior, values: Floats) -> Prior:
        shares, where = self.shares(linear), self.coordinates(values, linear.inputs)
        tables = zip(PARTS, self.calibration.inverse_lengths, self.calibration.amplitudes, strict=True)
        parts = {name: Part(where * scale, (weights @ shares)[None]) for name, scale, weights in tables}
        return replace(linear, parts=parts, noises=self.calibration.noise**2 @ shares**2)

    def shares(self, at: Prior) -> Floats:
        """What the errors' amplitudes multiply, as named in `SHARES`; (shares, points)."""
        n, _, t = at.inputs.T
        cheapness = np.logaddexp(0, self._epochs - n - t)
        falling = self.sensitivity(at, ("core", "steps")).sum(axis=0)
        return np.vstack([np.ones(len(at)), self.sensitivity(at, TERMS), falling * cheapness])

    def coordinates(self, values: Floats, inputs: Floats) -> Floats:
        """The logs along which the errors vary, as named in `COORDINATES`; (points, coordinates)."""
        c, (n, u, t) = self.symbols(self.mean + self.spread * values), inputs.T
        pressure = np.maximum(_log_pressure(c, n, u, t), NO_PRESSURE)
        return np.column_stack([n, u, t, t - u, self._log_steps(c, n, t), pressure])

    def study_traits(self, rows: int) -> Floats:
        """The columns of `Calibration.log_factors`. Params per unique has no bound, so it is squashed."""
        _, large, ratio, *others = self.traits
        return np.array([1.0, large, np.tanh(ratio / 3), *others, log(max(rows, 5) / 40)])

    @property
    def _epochs(self) -> float:
        """The log of those at the study's centre."""
        return float(self.centre[2] - self.centre[1])

    def _log_steps(self, c: Symbols, n: Floats, t: Floats) -> Term:
        return c.steps - exp(c.omega) * (t - self._epochs) - c.eta * n


def _repeats(u: Floats, t: Floats) -> Floats:
    return np.expm1(np.maximum(t - u, 0.0)) + 1e-9


def _log_pressure(c: Symbols, n: Floats, u: Floats, t: Floats) -> Term:
    passes = log(_repeats(u, t) / TYPICAL_REPEATS)
    exposure = c.exposure + exp(c.delta) * passes + exp(c.kappa) * n - c.gamma * u
    capacity = c.capacity + exp(c.lambda_) * (n - u)
    return -np.logaddexp(-exposure, -capacity)


def largeness(log_params: float) -> float:
    """From -1 for toy models to 1 for large ones."""
    return float(np.tanh((log_params - LARGE_MODEL) / LARGE_MODEL_WIDTH))


def _traits(centre: Floats, points: Points, above_level: Floats) -> Floats:
    """As named in `TRAITS`. All but ln params per unique lie between -1 and 1."""
    repeats = 2 * np.tanh(centre[2] - centre[1]) - 1
    rise = np.median(above_level) + 0.01 if len(above_level) > 3 else TYPICAL_STEEPNESS
    steepness, one_size = np.tanh(log(rise / TYPICAL_STEEPNESS)), exp(-4 * np.ptp(log(points.params)))
    return np.array([1.0, largeness(centre[0]), centre[0] - centre[1], repeats, steepness, one_size])
