"""The loss as a formula of size, data, length and hyperparameters.

Hyperparameters act in three ways. A low rate, a large batch and dropout waste steps, so the run is in effect
shorter. Each has a direct cost, away from a best value that moves with scale. And decay and dropout relieve
the pressure to overfit, decay through rate x decay x steps, which is how much of its past AdamW forgets.

Constants that must be positive are logs. A suffix names what a constant multiplies: the centred log of params
(n), unique data (u), data seen (t), repeats (e), rate (r), batch size (b), decay (w) or dropout (p).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np
from numpy import exp, log, log1p, logaddexp

from ...data.arrays import Floats, Ints, Points
from ...fitting.gaussian_process import Part, Prior
from ...fitting.regression import Form
from ...laws.law import Symbols, Term
from ..surface.auto.form import CEILING_SPREAD, TYPICAL_REPEATS, largeness
from .space import Space

Priors = Mapping[str, Mapping[str, tuple[float, float, float]]]

# The form errs most where one of these constants matters most.
LEVEL_TERMS = ("steps", "data", "height")
MISTUNING_TERMS = ("slow", "low", "high", "critical", "small", "large", "shrink", "stale", "drop")
# Its errors: a trend across scales, each cell's own level, and the loss's shape over hyperparameters.
# Each has a fixed standard deviation of log loss, a share of each term, and a length in e-folds of scale.
TREND, CELL, TUNING = (0.015, 0.25, 3.3), (0.004, 0.1, 0.33), (0.006, 0.4, 2.8)
# The last also varies over this many e-folds of the hyperparameters.
TUNING_LENGTH = 2.2
# Between seeds: a fixed standard deviation, and a share of each term.
NOISE = (0.003, 0.06)

# How far a base model's own level and best rate may lie from the study's, in logs.
OWN = {"level": 0.4, "rate": 1.0}

_TINY = 1e-9


def _ramp(x: Term) -> Term:
    """A smooth max(x, 0)."""
    return logaddexp(0.0, 2 * x) / 2


def _formula(c: Symbols, x: Symbols) -> Term:
    """The log loss. `x` holds n, u, t, repeats, and the coordinate of each hyperparameter that varies."""
    n, u, t = x.n, x.u, x.t
    r, b = getattr(x, "lr", 0.0), getattr(x, "batch_size", 0.0)
    waste: Term = 1.0  # a run's length over its useful length
    cost: Term = 0.0
    relief: Term = 0.0  # of the pressure to overfit
    data: Term = c.data
    passes: Term = log(x.repeats / TYPICAL_REPEATS)
    rate_shift: Term = 0.0
    high_shift: Term = 0.0
    if hasattr(x, "batch_size"):
        over = b - (c.batch + c.batch_t * t + c.batch_n * n)
        waste = waste + exp(c.critical + over)
        cost = cost + exp(c.small) * _ramp(-over) ** 2 + exp(c.large) * _ramp(over) ** 2
        rate_shift, high_shift = c.rate_b * b, c.high_b * over
        relief = relief - c.pressure_b * b
    if hasattr(x, "lr"):
        over = r - (c.rate + c.rate_n * n + c.rate_t * t + rate_shift)
        waste = waste + exp(c.slow + c.slow_n * n + c.slow_t * t - exp(c.slow_r) * over)
        high = c.high + c.high_n * n + c.high_t * t + high_shift
        low = c.low + c.low_n * n + c.low_t * t
        cost = cost + exp(low) * _ramp(-over) ** 2 + exp(high + exp(c.steep) * log(_ramp(over) + _TINY))
        relief = relief - c.pressure_r * over
        passes = passes - c.exposure_slow * log(waste / 1.5)
    if hasattr(x, "weight_decay"):
        w, summed_rate = x.weight_decay, r + t - b
        # Decay costs more as a run goes on, until the weights' norm has settled.
        settled = -logaddexp(0.0, -(c.settle + summed_rate)) / 2
        shrink = c.shrink + exp(c.shrink_w) * w + c.shrink_r * (r - b) + c.shrink_n * n + c.shrink_t * t
        # With too little, the weights keep their start and their early noise.
        cost = cost + exp(shrink + settled) + exp(c.stale) / (1 + exp(c.forget + w + summed_rate))
        data = data + exp(c.loose) / (1 + exp(c.forget + w + r - b + c.forget_t * t))
        guard = c.guard + w + c.guard_r * (r - b) + c.guard_t * t + c.guard_n * n
        relief = relief + exp(c.guard_power) * logaddexp(0.0, guard)
    useful = t - log(waste)
    if hasattr(x, "dropout"):
        p = x.dropout
        cost = cost + exp(c.drop + exp(c.drop_p) * log(p + _TINY) + c.drop_n * n + c.drop_t * t)
        useful = useful - exp(c.drop_slow) * p
        relief = relief + exp(c.drop_guard) * p

    reuse = exp(c.reuse)
    fresh = u + log1p(x.repeats * reuse / (x.repeats + reuse))
    unlearned = (
        exp(c.size - exp(c.size_n) * n)
        + exp(data - exp(c.data_u) * fresh)
        + exp(c.steps - exp(c.steps_t) * useful + c.steps_n * n)
        + cost
    )
    exposure = c.exposure + c.exposure_n * n + c.exposure_u * u + exp(c.exposure_e) * passes
    pressure = -logaddexp(-exposure, -(c.capacity + exp(c.capacity_n) * (n - u))) - relief
    height = exp(c.height + c.height_n * n + c.height_u * u - c.height_relief * relief)
    learned = (exp(c.floor) + unlearned) / (1 + unlearned * exp(-c.ceiling))
    return log(learned + height * logaddexp(0.0, pressure))


@dataclass(frozen=True, eq=False)
class ResponseForm(Form):
    """The formula placed on one study."""

    space: Space
    centre: Floats  # ln of params, unique and seen
    level: float  # ln of a low loss
    ceiling: float | None
    # For each of several base models or ways to tune them, the mean coordinate of the rates that it tried.
    choices: dict[str, float] = field(default_factory=dict)

    @classmethod
    def around(
        cls,
        space: Space,
        points: Points,
        loss: Floats,
        ceiling: float | None,
        priors: Priors,
        choices: dict[str, float],
    ) -> ResponseForm:
        # Questions are about large runs, so the priors are anchored among the larger ones.
        weights = 1.0 + np.searchsorted(np.sort(points.work), points.work)
        centre = log([points.params, points.used, points.seen]) @ weights / weights.sum()
        level = float(np.quantile(log(loss), 0.15)) if len(loss) else 0.0
        used = {name: prior for group in ("always", *space.names) for name, prior in priors[group].items()}
        if ceiling and len(loss) and log(ceiling) > level:
            used["ceiling"] = (log(ceiling) - level, 0.0, CEILING_SPREAD)
        used |= {f"own_{x}{index}": (0.0, 0.0, OWN[x]) for index in range(len(choices)) for x in OWN}
        mean, trend, spread = np.array(list(used.values())).T
        return cls(
            tuple(used), mean + trend * largeness(centre[0]), spread, space, centre, level, ceiling, choices
        )

    def inputs(self, points: Points, coordinates: Floats) -> Floats:
        """A row for each run: n, u, t, its hyperparameters' coordinates, then a 1 under its choice."""
        if not self.choices:
            return np.column_stack([self.scale(points), coordinates])
        names, index = np.unique(points.choices, return_inverse=True)
        usual = np.array([self._usual_rate(name) for name in names.tolist()])[index]
        relative = coordinates - np.outer(usual, np.array(self.space.names) == "lr")
        return np.column_stack([self.scale(points), relative, points.choices[:, None] == list(self.choices)])

    def scale(self, points: Points) -> Floats:
        return np.asarray(log([points.params, points.used, points.seen]).T - self.centre)

    def _usual_rate(self, choice: str) -> float:
        """A model that was not tried starts from the rates of those that were tuned in the same way."""
        alike = [
            x for name, x in self.choices.items() if name.partition(" + ")[2] == choice.partition(" + ")[2]
        ]
        return self.choices.get(choice, float(np.mean(alike or 0.0)))

    def formula(self, c: Symbols, inputs: Floats) -> Term:
        n, u, t, *coordinates = np.ascontiguousarray(inputs.T)
        repeats = np.expm1(np.maximum(t - u + self.centre[2] - self.centre[1], 0.0)) + _TINY
        varied: dict[str, Term] = dict(zip(self.space.names, coordinates, strict=False))
        level: Term = self.level
        for index, chosen in enumerate(coordinates[len(varied) :]):
            level = level + getattr(c, f"own_level{index}") * chosen
            if "lr" in varied:
                varied["lr"] = varied["lr"] - getattr(c, f"own_rate{index}") * chosen
        return level + _formula(c, SimpleNamespace(n=n, u=u, t=t, repeats=repeats, **varied))

    def with_errors(self, linear: Prior, values: Floats) -> Prior:
        level, tuning = (
            self.sensitivity(linear, LEVEL_TERMS),
            self.sensitivity(linear, (*MISTUNING_TERMS, "height")),
        )
        scale, coordinates, ones = linear.inputs[:, :3], linear.inputs[:, 3:], np.ones(len(linear))

        def part(fixed: float, share: float, length: float, terms: Floats, *further: Floats) -> Part:
            return Part(np.hstack([scale / length, *further]), np.vstack([fixed * ones, share * terms]))

        parts = {
            "trend": part(*TREND, level),
            "cell": part(*CELL, level),
            "tuning": part(*TUNING, tuning, coordinates / TUNING_LENGTH),
        }
        noises = np.array([NOISE[0] ** 2 * ones, NOISE[1] ** 2 * (tuning**2).sum(axis=0)])
        return replace(linear, parts=parts, noises=noises)

    def most_telling(self, at: Prior, count: int, handicap: Floats) -> Ints:
        """A sample of the runs that favours large and well-tuned ones. `handicap` is in log loss."""
        mistuned = self.sensitivity(at, MISTUNING_TERMS).sum(axis=0) + handicap
        rank = np.argsort(np.argsort(at.inputs[:, 0] + at.inputs[:, 2])) / len(at)
        waits = np.random.default_rng(0).exponential(size=len(rank)) * (0.01 + mistuned) / (0.3 + rank)
        return np.sort(np.argsort(waits)[:count])

    def drift(self, values: Floats, steps: Floats) -> Floats:
        """How far these steps in n, u and t move the best rate and batch size; (runs, axes)."""
        c = dict(zip(self.constants, self.mean + self.spread * values, strict=True))
        n, _, t = steps.T
        batch = c.get("batch_n", 0.0) * n + c.get("batch_t", 0.0) * t
        rate = c.get("rate_n", 0.0) * n + c.get("rate_t", 0.0) * t + c.get("rate_b", 0.0) * batch
        return np.transpose([{"lr": rate, "batch_size": batch}.get(name, 0 * n) for name in self.space.names])
