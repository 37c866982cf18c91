"""The rest of one running curve, as it could be foreseen at each point so far."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.arrays import Floats, Mask
from ..schedule import Schedule
from . import network
from .features import HORIZONS, Features, features_of
from .history import LOSS, SCORE, History
from .neighbours import Neighbours, hindsight, state_of
from .network import GAINS, RISES, TURNS, Prediction, Weights
from .rates import FIXED, RateFeatures, logged_schedule, rates_of

TARGETS = {LOSS: "loss", SCORE: "score"}
# The networks' intervals hold on the runs that they were trained on. Others' runs need this much more.
WIDER_ALONE, WIDER_IN_A_STUDY = 1.45, 1.15
# For the loss and the score, the steps between `GAINS` in the unit of `Outlook.expected_gain`.
_GAIN_STEPS = np.diff([-np.expm1(-GAINS), GAINS])


@cache
def shipped_weights() -> Weights:
    with (files(__package__) / "weights.npz").open("rb") as file:
        return MappingProxyType(dict(np.load(file)))


@dataclass(frozen=True, eq=False)
class Outlook:
    """For the loss or the score, in the units of `History.values`. Row i is for point `start + i`."""

    history: History
    target: int
    start: int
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

    def gain_quantiles(self, point: int, shares: Sequence[float]) -> Floats:
        return np.asarray(np.interp(shares, 1 - self.gains[point - self.start], GAINS))

    def turn_quantile(self, point: int, share: float) -> float | None:
        """The share of the run at which its best will come; None where, by this quantile, it has come."""
        later = self.turns[point - self.start]
        if 1 - later[0] >= share:
            return None
        way = np.interp(share, 1 - later, TURNS, right=1)
        return float(self.history.progress[point] ** (1 - way))

    def band(self, point: int, progress: Floats) -> Floats:
        """The median and the ends of the interval at these later shares of the run, (3, len(progress))."""
        row, now = point - self.start, self.history.progress[point]
        way = 1 - np.log(progress) / np.log(now) if now < 1 else np.ones(len(progress))
        centre, below, above = (
            np.interp(way, HORIZONS, x[row]) for x in (self.centre, self.below, self.above)
        )
        # No value to come is better than the best to come, and this keeps the two forecasts from disagreeing.
        floor = self.history.lowest[self.target, point] - WIDER_ALONE * self.gain_quantiles(point, [0.975])
        low = np.minimum(np.maximum(floor, centre - below), centre - below / 4)
        return np.array([centre, low, centre + above])


class EarlierRun(NamedTuple):
    """As much of a run as the forecasts of its neighbours need."""

    history: History
    schedule: Schedule | None
    hindsight: dict[int, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class StudyCurves:
    """A run's nearest neighbours, ready to forecast it from. Plain data."""

    neighbours: dict[int, Neighbours]
    # The rates that finished runs logged, by the name of their schedule.
    schedules: dict[str, Schedule]

    @classmethod
    def of(cls, nearest: Sequence[EarlierRun]) -> StudyCurves:
        """The nearest comes first."""
        known = {
            target: [(x.history, x.hindsight[target]) for x in nearest if target in x.hindsight]
            for target in TARGETS
        }
        schedules = {x.schedule.name: x.schedule for x in reversed(nearest) if x.schedule}
        return cls({target: Neighbours.of(runs) for target, runs in known.items() if runs}, schedules)

    def schedule_for(self, history: History, schedule: Schedule | None) -> Schedule | None:
        """Where a name leaves the rates open, they are taken to be those of the study's runs of that name."""
        if schedule is not None and schedule.rates is not None:
            return schedule
        return self.schedules.get(schedule.name if schedule else history.schedule or "", schedule)


class EncodedRun:
    """One run as the first network sees it, which is all that there is to go by without a study."""

    def __init__(self, history: History, schedule: Schedule | None, weights: Weights) -> None:
        self.history, self.schedule, self.weights = history, schedule, weights
        self.rates: RateFeatures = rates_of(history, schedule)
        self.features = features_of(history, self.rates)
        self.targets = [target for target in TARGETS if history.has(target)]

    @classmethod
    def of_earlier_run(cls, history: History, weights: Weights) -> EncodedRun:
        return cls(history, None if history.schedule in FIXED else logged_schedule(history), weights)

    def in_hindsight(self) -> EarlierRun:
        features, _, alone = self._whole
        missed = {x: hindsight(self.history, features, alone[x], x).astype(np.float32) for x in self.targets}
        return EarlierRun(self.history, self.schedule, missed)

    def outlooks(self, study: StudyCurves | None = None, start: int = 0) -> dict[int, Outlook]:
        """For the loss and the score, if the run has them, from point `start` on."""
        features, hidden, alone = self._encoded(start) if start else self._whole
        outlooks = {}
        for target, said in alone.items():
            informed = np.zeros(len(hidden), bool)
            if study and target in study.neighbours:
                state = state_of(features, said, target)
                others = study.neighbours[target].at(self.history, slice(start, None), state)
                said = network.correct(said, hidden, others, self.weights, TARGETS[target])
                informed = others.known.any(axis=1)
            outlooks[target] = self._outlook(target, start, said, informed)
        return outlooks

    @cached_property
    def _whole(self) -> tuple[Features, Floats, dict[int, Prediction]]:
        return self._encoded(0)

    def _encoded(self, start: int) -> tuple[Features, Floats, dict[int, Prediction]]:
        features = Features(*(x[start:] for x in self.features))
        hidden = network.encode(features.inputs.astype(np.float32), self.weights)
        alone = {
            target: network.predict(hidden, features.trends[:, target], self.weights, TARGETS[target])
            for target in self.targets
        }
        return features, hidden, alone

    def _outlook(self, target: int, start: int, said: Prediction, informed: Mask) -> Outlook:
        history, chances = self.history, network.chances(said.odds.astype(float))
        gains, rises, turns = (
            np.minimum.accumulate(chances[:, first:last], axis=1)
            for first, last in ((0, len(GAINS)), (len(GAINS), -len(TURNS)), (-len(TURNS), None))
        )
        if history.has_floor(target):
            gains *= history.lowest[target, start:, None] > GAINS
        wider = np.where(informed, WIDER_IN_A_STUDY, WIDER_ALONE)[:, None]
        below, above = wider * np.exp(np.array([said.log_below, said.log_above]).clip(-9, 2))
        last = self.features.last[start:, target, None]
        centre = last + said.change.clip(-10, 10)
        if history.progress[-1] >= 1:  # nothing is left to forecast
            gains[-1] = turns[-1] = below[-1] = above[-1] = 0
            centre[-1], rises[-1] = last[-1], last[-1] - np.fmin.reduce(history.values[target]) > RISES
        expected_gain = (gains[:, 1:] + gains[:, :-1]) @ _GAIN_STEPS[target] / 2
        # The chances and the median come from different outputs, and must not contradict each other.
        by_median = (history.lowest[target, start:] - centre.min(axis=1)) * (gains[:, 0] > 0)
        expected_gain = np.fmax(expected_gain, by_median if target == SCORE else -np.expm1(-by_median))
        return Outlook(
            history, target, start, centre, below, above, gains, rises, turns, informed, expected_gain
        )
