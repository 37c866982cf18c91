"""The rest of one running curve, as it could be foreseen at each point so far."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from types import MappingProxyType

import numpy as np

from ...data.arrays import Floats, Mask
from ..schedule import Schedule
from . import network
from .features import HORIZONS, Features, features_of
from .history import LOSS, ONE_PASS, SCORE, History
from .neighbours import Neighbours, hindsight, state_of
from .network import GAINS, RISES, TURNS, Prediction, Weights
from .rates import FIXED, RateFeatures, logged_schedule, rates_of
from .run_spec import RunSpec

TARGETS = {LOSS: "loss", SCORE: "score"}
# The networks' intervals hold on the runs that they were trained on. Others' runs need this much more.
# A single pass, which has no turn to misjudge, needs no more than a run in a study.
WIDER_ALONE, WIDER_IN_A_STUDY = 1.45, 1.15
# With this much noise, the best to come is a matter of luck, of which other runs know nothing.
NOISY = 0.03
# For the loss and the score, the steps between `GAINS` in the unit of `Outlook.expected_gain`.
_GAIN_STEPS = np.diff([-np.expm1(-GAINS), GAINS])


@cache
def shipped_weights() -> Weights:
    with (files(__package__) / "weights.npz").open("rb") as file:
        return MappingProxyType(dict(np.load(file)))


@dataclass(frozen=True, eq=False)
class Outlook:
    """For the loss or the score, in the units of `History.values`, with a row for each of the latest points.

    Quantiles and the band are those at the last.
    """

    history: History
    target: int
    rates: RateFeatures
    # At each of `HORIZONS`: the median, and how far below and above it the 90% interval ends.
    centre: Floats
    below: Floats
    above: Floats
    # The chances of passing each of the network's `GAINS`, `RISES` and `TURNS`.
    gains: Floats
    rises: Floats
    turns: Floats
    # Where some other run of the study had got further.
    informed: Mask
    # As a share of the best loss so far, or of the score's full range.
    expected_gain: Floats

    def chance_of_gain(self, size: float) -> Floats:
        return self.gains[:, GAINS.searchsorted(size)]

    def chance_of_rise(self, size: float) -> Floats:
        """That the run ends this far above the best that it will have had."""
        return self.rises[:, RISES.searchsorted(size)]

    def gain_quantiles(self, shares: Sequence[float]) -> Floats:
        return np.asarray(np.interp(shares, 1 - self.gains[-1], GAINS))

    def turn_quantile(self, share: float) -> float | None:
        """The share of the run at which its best will come; None where, by this quantile, it has come."""
        later = self.turns[-1]
        if 1 - later[0] >= share:
            return None
        way = np.interp(share, 1 - later, TURNS, right=1)
        return float(self.history.progress[-1] ** (1 - way))

    def band(self, progress: Floats) -> Floats:
        """The median and the ends of the interval at these later shares of the run, (3, len(progress))."""
        now = self.history.progress[-1]
        way = 1 - np.log(progress) / np.log(now) if now < 1 else np.ones(len(progress))
        centre, below, above = (
            np.interp(way, HORIZONS, x[-1]) for x in (self.centre, self.below, self.above)
        )
        # No value to come is better than the best to come, and this keeps the two forecasts from disagreeing.
        floor = self.history.lowest[self.target, -1] - WIDER_ALONE * self.gain_quantiles([0.975])
        low = np.minimum(np.maximum(floor, centre - below), centre - below / 4)
        return np.array([centre, low, centre + above])


@dataclass(frozen=True, eq=False)
class PastRun:
    """A run of the study, as a precedent for the others."""

    history: History
    spec: RunSpec
    # The share of its plan at its last validation, and the log loss there. The last point may be a mean.
    ended: float
    last_loss: float

    @property
    def log_losses(self) -> tuple[Floats, Floats]:
        """The shares of its plan at which it has a loss, and those."""
        progress, values = self.history.progress, self.history.values[LOSS]
        known = ~np.isnan(values) & (progress < self.ended)
        return np.append(progress[known], self.ended), np.append(values[known], self.last_loss)

    @cached_property
    def schedule(self) -> Schedule | None:
        return None if self.history.schedule in FIXED else logged_schedule(self.history)

    @cached_property
    def hindsight(self) -> dict[int, Floats]:
        """For the loss and the score, if the run has them."""
        features = features_of(self.history, rates_of(self.history, self.schedule))
        said = _alone(self.history, features)[1]
        return {target: hindsight(self.history, features, alone, target) for target, alone in said.items()}


@dataclass(frozen=True, eq=False)
class StudyCurves:
    """A run's nearest neighbours, ready to forecast it from. Plain data."""

    neighbours: dict[int, Neighbours]
    # The rates that finished runs logged, by the name of their schedule.
    schedules: dict[str, Schedule]

    @classmethod
    def of(cls, nearest: Sequence[PastRun]) -> StudyCurves:
        """The nearest comes first."""
        neighbours = {}
        for target in TARGETS:
            if runs := [(x.history, x.hindsight[target]) for x in nearest if x.history.has(target)]:
                neighbours[target] = Neighbours.of(runs)
        return cls(neighbours, {x.schedule.name: x.schedule for x in reversed(nearest) if x.schedule})

    def schedule_for(self, history: History, schedule: Schedule | None) -> Schedule | None:
        """Where a name leaves the rates open, they are taken to be those of the study's runs of that name."""
        if schedule is not None and schedule.rates is not None:
            return schedule
        return self.schedules.get(schedule.name if schedule else history.schedule or "", schedule)


def foresee(
    history: History, schedule: Schedule | None, study: StudyCurves | None, points: int
) -> dict[int, Outlook]:
    """For the loss and the score, if the run has them, at its latest `points`. No point sees a later one."""
    rates = rates_of(history, study.schedule_for(history, schedule) if study else schedule)
    features = Features(*(x[-points:] for x in features_of(history, rates)))
    hidden, alone = _alone(history, features)
    outlooks = {}
    for target, said in alone.items():
        informed = np.zeros(len(hidden), bool)
        if study and target in study.neighbours:
            state = state_of(features, said, target)
            others = study.neighbours[target].at(history, slice(-points, None), state)
            corrected = network.correct(said, hidden, others, shipped_weights(), TARGETS[target])
            said = _no_worse(corrected, said, history.wobble[target, -points:])
            informed = others.known.any(axis=1)
        outlooks[target] = _outlook(history, target, rates, said, features.last[:, target, None], informed)
    return outlooks


def _no_worse(informed: Prediction, alone: Prediction, wobble: Floats) -> Prediction:
    """A study may rule out a gain only as far as the curve is free of noise."""
    unexplained = np.minimum(wobble / NOISY, 1)[:, None] ** 2
    least = np.clip(unexplained * network.chances(alone.odds[:, : len(GAINS)]), 1e-6, 1 - 1e-6)
    odds = informed.odds.copy()
    odds[:, : len(GAINS)] = np.maximum(odds[:, : len(GAINS)], np.log(least / (1 - least)))
    return informed._replace(odds=odds)


def _alone(history: History, features: Features) -> tuple[Floats, dict[int, Prediction]]:
    """The first network's reading of a run, and what it predicts from that with no study."""
    weights = shipped_weights()
    hidden = network.encode(features.inputs.astype(np.float32), weights)
    return hidden, {
        target: network.predict(hidden, features.trends[:, target], weights, name)
        for target, name in TARGETS.items()
        if history.has(target)
    }


def _outlook(
    history: History, target: int, rates: RateFeatures, said: Prediction, last: Floats, informed: Mask
) -> Outlook:
    chances = np.split(network.chances(said.odds.astype(float)), [len(GAINS), -len(TURNS)], axis=1)
    gains, rises, turns = (np.minimum.accumulate(each, axis=1) for each in chances)
    lowest = history.lowest[target, -len(last) :]
    if history.has_floor(target):
        gains *= lowest[:, None] > GAINS
    one_pass = (history.planned or np.inf) <= ONE_PASS * history.epoch_size
    wider = np.where(informed | one_pass, WIDER_IN_A_STUDY, WIDER_ALONE)[:, None]
    below, above = wider * np.exp(np.array([said.log_below, said.log_above]).clip(-9, 2))
    centre = last + said.change.clip(-10, 10)
    if history.progress[-1] >= 1:  # nothing is left to forecast
        gains[-1] = turns[-1] = below[-1] = above[-1] = 0
        centre[-1], rises[-1] = last[-1], last[-1] - np.fmin.reduce(history.values[target]) > RISES
    expected_gain = (gains[:, 1:] + gains[:, :-1]) @ _GAIN_STEPS[target] / 2
    # The chances and the median come from different outputs, and must not contradict each other.
    by_median = (lowest - centre.min(axis=1)) * (gains[:, 0] > 0)
    expected_gain = np.fmax(expected_gain, by_median if target == SCORE else -np.expm1(-by_median))
    return Outlook(history, target, rates, centre, below, above, gains, rises, turns, informed, expected_gain)
