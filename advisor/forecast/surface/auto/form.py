"""The form of `auto`, in logs centred on the study: n of params, u of unique data met, t of data seen.

L = ((E + g)^-m + L0^-m)^(-1/m) + height ln(1 + pressure)

g        = core + steps                      the loss still to be learned away; L0 caps it
core     = (size / N^alpha + data / D'^beta)^k   D' counts repeats at a falling worth
steps    = steps / (T^omega N^eta)           the steep start of training
pressure = 1 / (1 / exposure + 1 / capacity) overfitting needs both repeats and room to memorise
exposure = R^delta N^kappa / D^gamma,  capacity = (N / D)^lambda
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy import exp, log, log1p

from ....data.arrays import Floats, Points
from ....fitting.tracing import differentiate
from ....laws.law import Symbols, Term
from .calibration import CONSTANTS, Calibration

# The repeats at which `exposure` is the constant of that name.
TYPICAL_REPEATS = 16
# Classes fix the uninformed loss to about this share: untrained models are slightly off uniform.
CEILING_SPREAD = 0.05
# Priors pass from those of small models to those of large ones around 3M parameters, in ln params.
LARGE_MODEL, LARGE_MODEL_WIDTH = 15.0, 3.0
# The median log loss of a typical sweep is this far above its low ones.
TYPICAL_STEEPNESS = 0.15


def formula(c: Symbols, n: Floats, u: Floats, t: Floats, centre_epochs: float) -> tuple[Term, Term, Term]:
    """The logs of the loss, of `steps` and of `pressure`. Constants that must be positive are logs."""
    R = np.expm1(np.maximum(t - u, 0.0)) + 1e-9
    reuse = exp(c.reuse)
    effective = u + log1p(R * reuse / (R + reuse))
    core = exp(
        c.core + exp(c.k) * log(exp(c.size - exp(c.alpha) * n) + exp(c.data - exp(c.beta) * effective))
    )
    steps = c.steps - exp(c.omega) * (t - centre_epochs) - c.eta * n
    m = exp(c.m)
    capped = -np.logaddexp(-m * log(exp(c.floor) + core + exp(steps)), -m * c.ceiling) / m
    exposure = c.exposure + exp(c.delta) * log(R / TYPICAL_REPEATS) + exp(c.kappa) * n - c.gamma * u
    capacity = c.capacity + exp(c.lambda_) * (n - u)
    pressure = -np.logaddexp(-exposure, -capacity)
    height = exp(c.height + c.height_n * n + c.height_u * u)
    return (
        log(exp(capped) + height * log1p(exp(pressure))),
        steps,
        pressure,
    )


@dataclass(frozen=True, eq=False)
class Form:
    """The form placed on one study. Values are in prior standard deviations from the prior mean."""

    centre: Floats  # ln of params, unique and seen
    level: float  # ln of a low loss
    ceiling: float | None
    mean: Floats
    spread: Floats
    traits: Floats

    @classmethod
    def around(cls, points: Points, loss: Floats, ceiling: float | None, calibration: Calibration) -> Form:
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
        return cls(centre, level, ceiling, mean, spread, traits)

    def inputs(self, points: Points) -> Floats:
        """n, u and t, (3, points). Seen shares unique's centre, so that t - u is ln epochs."""
        inputs: Floats = log([points.params, points.used, points.seen]) - self.centre[[0, 1, 1], None]
        return inputs

    def evaluate(self, values: Floats, inputs: Floats) -> tuple[Floats, Floats, Floats]:
        """For a batch of values: log loss, its Jacobian by the constants, and ln `steps` and `pressure`."""
        inner: list[Any] = []

        def log_loss(columns: Sequence[Term]) -> Term:
            result, *terms = self._formula(columns, inputs)
            inner.extend(terms)
            return result

        fitted, jacobian = differentiate(log_loss, list((self.mean + self.spread * values).T[:, :, None]))
        return fitted + self.level, jacobian, np.array([term.value for term in inner])

    def log_loss(self, values: Floats, inputs: Floats) -> Floats:
        log_loss: Floats = self._formula(list(self.mean + self.spread * values), inputs)[0] + self.level
        return log_loss

    def _formula(self, constants: Sequence[Term], inputs: Floats) -> tuple[Term, Term, Term]:
        symbols = SimpleNamespace(**dict(zip(CONSTANTS, constants, strict=True)))
        n, u, t = inputs
        return formula(symbols, n, u, t, self.centre[2] - self.centre[1])


def largeness(log_params: float) -> float:
    """From -1 for toy models to 1 for large ones."""
    return float(np.tanh((log_params - LARGE_MODEL) / LARGE_MODEL_WIDTH))


def _traits(centre: Floats, points: Points, above_level: Floats) -> Floats:
    """As named in `TRAITS`. All but ln params per unique lie between -1 and 1."""
    repeats = 2 * np.tanh(centre[2] - centre[1]) - 1
    rise = np.median(above_level) + 0.01 if len(above_level) > 3 else TYPICAL_STEEPNESS
    steepness, one_size = np.tanh(log(rise / TYPICAL_STEEPNESS)), exp(-4 * np.ptp(log(points.params)))
    return np.array([1.0, largeness(centre[0]), centre[0] - centre[1], repeats, steepness, one_size])
