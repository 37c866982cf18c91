"""The form of `auto`, in logs centred on the study: n of params, t of data seen, u of the data in an epoch.

L = (g^-m + L0^-m)^(-1/m) + height ln(1 + pressure)

g        = (E + core + steps)^contrast       L0 caps it; the contrast is small once little is left to learn
core     = (size / N^alpha + data / (D_prior + D'^beta))^k   D_prior is what pretraining is worth
steps    = steps / (T^omega N^eta)           the steep start of training
pressure = 1 / (1 / exposure + 1 / capacity) overfitting needs both repeats and room to memorise
exposure = R^delta N^kappa / D^gamma,  capacity = (N / D)^lambda

D' counts repeats at a falling worth. In a mixture it sums the scarce sources, each at a worth of its own, and
the fresh data. Each scarce source has its own pressure, with D the data seen between its repeats. The focus
is the mean worth of what is seen: less of it leaves less of the model for what the loss measures.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from zlib import crc32

import numpy as np
from numpy import exp, log, log1p

from ....data.arrays import Floats, Points
from ....fitting.gaussian_process import Part, Prior
from ....fitting.regression import Form
from ....laws.law import Symbols, Term
from .calibration import (
    CONSTANTS,
    COORDINATES,
    OF_EACH_SOURCE,
    OF_MIXTURES,
    PARTS,
    TERMS,
    TRAITS,
    Calibration,
)

# The repeats at which `exposure` is the constant of that name.
TYPICAL_REPEATS = 16
# Classes fix the uninformed loss to about this share: untrained models are slightly off uniform.
CEILING_SPREAD = 0.05
# Priors pass from those of small models to those of large ones around 3M parameters, in ln params.
LARGE_MODEL, LARGE_MODEL_WIDTH = 15.0, 3.0
# Runs with thousands of parameters for each example get the priors of fine-tunes; in ln params per unique.
PRETRAINED, PRETRAINED_WIDTH = 7.5, 1.0
# The median log loss of a typical sweep is this far above its low ones.
TYPICAL_STEEPNESS = 0.15
# A typical fine-tune's log loss falls by this for each e-fold of data.
TYPICAL_PACE = 0.1
# Below this ln pressure nothing overfits, so such runs are alike in that respect.
NO_PRESSURE = -8.0
# Weights below this are alike in their errors.
SLIGHT_WEIGHT = 0.02
# Other data holds overfitting back even at a weight as low as this.
SLIGHT_REPLAY = 0.1
# A study at its floor has a `spent` this many prior standard deviations up, where no usual start leads.
AT_FLOOR = 2.2
# Likewise the `worth` of the scarce sources, to a loss that is measured on the fresh data.
OF_FRESH_DATA = -1.4
# The columns of the inputs. Two more follow for each scarce source: its weight and its own u.
N, U, T, WEIGHT, CHOICE, FIRST_SOURCE = range(6)


@dataclass(frozen=True, eq=False)
class AutoForm(Form):
    """The form placed on one study. Constants that must be positive are logs."""

    calibration: Calibration
    centre: Floats  # ln of params, epoch size and seen
    level: float  # ln of a low loss
    ceiling: float | None
    traits: Floats
    sources: dict[str, float]  # the scarce ones, each with its weight at the centre
    choices: tuple[str, ...]

    @classmethod
    def around(
        cls, points: Points, loss: Floats, ceiling: float | None, calibration: Calibration
    ) -> AutoForm:
        # Questions are about large runs, so the priors are anchored among the largest.
        weights = (1.0 + np.searchsorted(np.sort(points.work), points.work)) ** 2
        weights /= weights.sum()
        centre, (names, choices) = _logs(points) @ weights, cast_of(points)
        sources = {name: float(weight @ weights) for name, (weight, _) in _drawn(points, names).items()}
        level = float(np.quantile(log(loss), 0.1)) if len(loss) else 0.0
        traits = _traits(centre, points, log(loss) - level)
        constants = [x for x in CONSTANTS if x not in OF_EACH_SOURCE and (names or x not in OF_MIXTURES)]
        constants += [f"{x}:{index}" for x in OF_EACH_SOURCE for index in range(len(names))]
        priors = calibration.priors[prior_rows(constants)]
        mean, spread = priors[:, :-1] @ traits, priors[:, -1]
        # A ceiling under the best losses belongs to another scale of loss, such as nats against bits.
        if ceiling and len(loss) and log(ceiling) > level - CEILING_SPREAD:
            top = constants.index("ceiling")
            mean[top], spread[top] = log(ceiling) - level, CEILING_SPREAD
        return cls(
            tuple(constants), mean, spread, calibration, centre, level, ceiling, traits, sources, choices
        )

    def inputs(self, points: Points) -> Floats:
        """Seen shares the centre of u, so that t - u is ln epochs; (points, columns)."""
        weight = log((points.scarce[1].sum(axis=0) + SLIGHT_WEIGHT) / (1 + SLIGHT_WEIGHT))
        columns = [*(_logs(points) - self.centre[[0, 1, 1], None]), weight, self._numbered(points)]
        for share, size in _drawn(points, self.sources).values():
            columns += [share, log(np.fmin(size / (share + 1e-30), points.seen)) - self.centre[1]]
        return np.array(columns).T

    def formula(self, c: Symbols, inputs: Floats) -> Term:
        n, t, m, beta = inputs[:, N], inputs[:, T], exp(c.m), exp(c.beta)
        effective, size, floor = self._data(c, inputs)
        rectified = (1 + (prior := exp(c.prior))) / (prior + exp(beta * effective))
        core = exp(c.core + exp(c.k) * log(exp(size - exp(c.alpha) * n) + exp(c.data) * rectified))
        uncapped = log(exp(floor) + core + exp(self._log_steps(c, n, t))) / (1 + exp(c.spent))
        loss = exp(-np.logaddexp(-m * uncapped, -m * c.ceiling) / m)
        for u, pressure in self._pressures(c, inputs):
            loss = loss + exp(c.height + c.height_n * n + c.height_u * u) * log1p(exp(pressure))
        return self.level + log(loss)

    def starts(self) -> Floats:
        starts = super().starts()
        starts[-2:, self.constants.index("spent")] = AT_FLOOR
        starts[-4:-2, [name.startswith("worth") for name in self.constants]] = OF_FRESH_DATA
        return starts

    def with_errors(self, linear: Prior, values: Floats) -> Prior:
        shares, where = self.shares(linear), self.coordinates(values, linear.inputs)
        scales, amplitudes = self.calibration.inverse_lengths[:, self.axes], self.calibration.amplitudes
        parts = {
            PARTS[row]: Part((where * scales[row])[:, scales[row] > 0], (amplitudes[row] @ shares)[None])
            for row in self.parts
        }
        return replace(linear, parts=parts, noises=self.calibration.noise**2 @ shares**2)

    @cached_property
    def parts(self) -> list[int]:
        """Those of `PARTS` that the study has."""
        has = {"choice": self.choices, "weight": self.sources}
        return [row for row, name in enumerate(PARTS) if has.get(name, True)]

    @cached_property
    def axes(self) -> list[int]:
        """Which of `COORDINATES` each column of `coordinates` is."""
        return [*range(len(COORDINATES) - 1), *[len(COORDINATES) - 1] * len(self.sources)]

    def shares(self, at: Prior) -> Floats:
        """What the errors' amplitudes multiply, as named in `SHARES`; (shares, points)."""
        n, t = at.inputs[:, N], at.inputs[:, T]
        cheapness, shortness = np.logaddexp(0, [self._epochs - n - t, self._epochs - t - 2])
        terms = self.sensitivity(at, TERMS)
        falling = terms[0] + terms[1]
        transfer = self.traits[TRAITS.index("pretrained")] + self.traits[TRAITS.index("pace")]
        return np.vstack([np.ones(len(at)), terms, *(falling * x for x in (cheapness, shortness, transfer))])

    def coordinates(self, values: Floats, inputs: Floats) -> Floats:
        """The logs along which the errors vary; (points, `axes`)."""
        c, (n, u, t, _, choice) = self.symbols(self.mean + self.spread * values), inputs.T[:FIRST_SOURCE]
        pressure = np.max([x for _, x in self._pressures(c, inputs)], axis=0, initial=NO_PRESSURE)
        weights = log(inputs[:, FIRST_SOURCE::2] + SLIGHT_WEIGHT)
        steps, lone = self._log_steps(c, n, t), t * self.traits[TRAITS.index("one size")]
        return np.column_stack([n, u, t, t - u, steps, pressure, lone, choice, weights])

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

    def _data(self, c: Symbols, inputs: Floats) -> tuple[Term, Term, Term]:
        """ln D', and `size` and `floor` at this focus. Worth and focus are relative to the centre's."""
        t, reuse = inputs[:, T], exp(c.reuse)

        def effective(u: Floats) -> Term:
            repeats = _repeats(u, t)
            return u + log1p(repeats * reuse / (repeats + reuse))

        if not self.sources:
            return effective(inputs[:, U]), c.size, c.floor
        focus = np.maximum(1 - inputs[:, FIRST_SOURCE::2].sum(axis=1), 0)
        total, usual = focus * exp(t), max(1 - sum(self.sources.values()), 0)
        for index, ((weight, u), central) in enumerate(
            zip(_each(inputs), self.sources.values(), strict=True)
        ):
            worth = exp(getattr(c, f"worth:{index}"))
            total = total + worth * weight * exp(effective(u))
            focus, usual = focus + worth * weight, usual + worth * central
        focus = log(focus / usual)
        return log(total / usual), c.size - exp(c.dilution) * focus, c.floor - exp(c.gap) * focus

    def _pressures(self, c: Symbols, inputs: Floats) -> Iterator[tuple[Floats, Term]]:
        """Each scarce source's u and ln pressure."""
        n, t = inputs[:, N], inputs[:, T]
        for index, (weight, u) in enumerate(list(_each(inputs)) or [(np.ones(1), inputs[:, U])]):
            passes = log(_repeats(u, t) / TYPICAL_REPEATS)
            exposure = c.exposure + exp(c.delta) * passes + exp(c.kappa) * n - c.gamma * u
            capacity = c.capacity + exp(c.lambda_) * (n - u)
            pressure = -np.logaddexp(-exposure, -capacity)
            if self.sources:
                relief = c.replay * log1p((1 - np.minimum(weight, 1)) / SLIGHT_REPLAY)
                pressure = pressure + getattr(c, f"harm:{index}") + c.crowding * log(weight + 1e-6) - relief
            yield u, pressure

    def _numbered(self, points: Points) -> Floats:
        """Each choice's place among the study's. Others get a place of their own, past those."""
        if not self.choices:
            return np.zeros(len(points))
        names, which = np.unique(points.choices, return_inverse=True)
        places = {x: len(self.choices) + crc32(x.encode()) % 997 for x in names.tolist()}
        places |= {name: place for place, name in enumerate(self.choices)}
        return np.array([places[name] for name in names.tolist()], float)[which]


def cast_of(points: Points) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The scarce sources of these runs, and their choices if any is pretrained."""
    sources = (name for name, x in points.sources.items() if np.isfinite(x.unique + x.weight).any())
    choices = tuple(np.unique(points.choices).tolist())
    return tuple(sorted(sources)), choices if any(choices) else ()


def prior_rows(constants: Iterable[str]) -> list[int]:
    return [CONSTANTS.index(name.partition(":")[0]) for name in constants]


def _logs(points: Points) -> Floats:
    return log([points.params, np.minimum(points.epoch_size, points.seen), points.seen])


def _drawn(points: Points, sources: Iterable[str]) -> dict[str, tuple[Floats, Floats]]:
    """The weight and size of each. A plain run has all its weight on the first."""
    drawn: dict[str, tuple[Floats, Floats]] = {}
    plain = points.scarce[1][-1] > 0
    for name in sources:
        size, weight = points.share(name)
        drawn[name] = np.where(plain, not drawn, np.nan_to_num(weight)), np.where(plain, points.unique, size)
    return drawn


def _each(inputs: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Each scarce source's weight and u."""
    return zip(inputs.T[FIRST_SOURCE::2], inputs.T[FIRST_SOURCE + 1 :: 2], strict=True)


def _repeats(u: Floats, t: Floats) -> Floats:
    return np.expm1(np.maximum(t - u, 0.0)) + 1e-9


def largeness(log_params: float) -> float:
    """From -1 for toy models to 1 for large ones."""
    return float(np.tanh((log_params - LARGE_MODEL) / LARGE_MODEL_WIDTH))


def _pace(points: Points, log_loss: Floats) -> float:
    """The fall of the log loss for each e-fold of data, drawn towards the typical one."""
    if not len(log_loss):
        return TYPICAL_PACE
    data = log(points.used) - log(points.used).mean()
    return max(float((TYPICAL_PACE - data @ log_loss) / (1 + data @ data)), TYPICAL_PACE / 10)


def _traits(centre: Floats, points: Points, above_level: Floats) -> Floats:
    """As named in `TRAITS`. All but ln params per unique lie between -1 and 1."""
    rise = np.median(above_level) + 0.01 if len(above_level) > 3 else TYPICAL_STEEPNESS
    (sources, choices), ratio = cast_of(points), log(points.params / points.used).mean()
    pretrained = 1.0 if choices else (1 + np.tanh((ratio - PRETRAINED) / PRETRAINED_WIDTH)) / 2
    traits = {
        "base": 1.0,
        "large models": largeness(centre[0]),
        "params per unique": min(centre[0] - centre[1], PRETRAINED),
        "repeats": 2 * np.tanh(centre[2] - centre[1]) - 1,
        "steepness": np.tanh(log(rise / TYPICAL_STEEPNESS)),
        "one size": (1 - pretrained) * exp(-4 * np.ptp(log(points.params))),
        "pretrained": pretrained,
        "pace": pretrained * np.tanh(log(_pace(points, above_level) / TYPICAL_PACE)),
        "mixture": bool(sources),
    }
    return np.array([traits[name] for name in TRAITS])
