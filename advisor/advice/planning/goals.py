"""What a sweep is to learn: the loss at its targets, and their best hyperparameters where those are tuned."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...data.arrays import Floats, Points
from ...fitting.gaussian_process import Prior
from ...forecast.hyperparameters.response import Response
from ...forecast.hyperparameters.space import Trials
from ...forecast.surface.base import Surface
from ..tuning.best_values import Rivals

# Targets weighed; more are thinned evenly, since near neighbours ask for the same runs.
_MOST_TARGETS, _MOST_TUNED_TARGETS = 64, 3
# The likeliest rivals of each target's best hyperparameters.
_MOST_RIVALS = 24
# The share of a tuning sweep's effort that goes to the loss itself; more where size is to be chosen too.
LEVEL_SHARE, LEVEL_SHARE_OF_A_CHOICE = 0.1, 0.4


class Goal(Protocol):
    """Some unknown quantities, in log loss, whose mean variance a plan lowers."""

    @property
    def variance(self) -> float:
        """That mean, before the plan."""

    @property
    def subject(self) -> str:
        """What they are, in a few words."""

    def cross(self, runs: Trials) -> Floats:
        """The covariance of these runs' results with them; (runs, quantities)."""

    def spread(self, runs: Trials) -> Floats:
        """The diagonal of `joint`."""

    def joint(self, runs: Trials) -> Floats:
        """The covariance of these runs' results, noise included."""

    def chance_of_change(self, shifts: Floats, tolerance: float) -> float:
        """That results which move the quantities by these draws put another choice clearly ahead."""


@dataclass(frozen=True, eq=False)
class ForecastGoal:
    surface: Surface
    targets: Points
    variance: float
    subject: str = "the forecast at the target"

    @classmethod
    def of(cls, surface: Surface, targets: Points) -> ForecastGoal:
        targets = targets[:: math.ceil(len(targets) / _MOST_TARGETS)]
        return cls(surface, targets, float(surface.moments(targets)[1].mean()))

    def cross(self, runs: Trials) -> Floats:
        return self.surface.covariance(runs.points, self.targets)

    def spread(self, runs: Trials) -> Floats:
        return self.surface.moments(runs.points, noise=True)[1]

    def joint(self, runs: Trials) -> Floats:
        return self.surface.covariance(runs.points, runs.points) + np.diag(self.surface.noise(runs.points))

    def chance_of_change(self, shifts: Floats, tolerance: float) -> float:
        """Where no two targets share their data there is no choice, so: that a forecast moves that much."""
        targets, now = self.targets, self.surface.log_loss(self.targets)
        data = np.zeros(len(targets)) if (targets.unique == targets.seen).all() else targets.unique
        choices = [rows for value in np.unique(data) if len(rows := np.flatnonzero(data == value)) > 1]
        if not choices:
            return float(np.mean(np.abs(shifts).max(axis=1) > tolerance))
        then = now + shifts
        behind = [then[:, rows[now[rows].argmin()]] - then[:, rows].min(axis=1) for rows in choices]
        return float(np.mean(np.max(behind, axis=0) > tolerance))


@dataclass(frozen=True, eq=False)
class TuningGoal:
    """The targets' losses, and how far each rival of their best hyperparameters trails them."""

    response: Response
    at: Prior  # the first target at its best hyperparameters, its rivals, the next target...
    mixing: Floats  # (rows of `at`, quantities)
    variance: float
    subject: str
    # For each quantity: its weight, and how far it trails today's choice. Infinite for a level.
    weights: Floats
    trails: Floats

    @classmethod
    def of(cls, response: Response, targets: Points) -> TuningGoal:
        targets = targets[:: math.ceil(len(targets) / _MOST_TUNED_TARGETS)]
        places, owner, chances = [], [], []
        for index in range(len(targets)):
            rivals = Rivals.of(response, targets[[index]])
            likely = np.r_[0, 1 + np.argsort(-rivals.chances[1:], kind="stable")[:_MOST_RIVALS]]
            places.append(rivals.coordinates[likely])
            chances.append(rivals.chances[likely] + 1e-3)
            owner += [index] * len(likely)
        at = response.at(targets[owner], np.vstack(places))
        first = np.searchsorted(owner, owner)
        level = first == np.arange(len(owner))
        mixing = np.eye(len(owner))
        mixing[first[~level], ~level] = -1
        variances = np.maximum((mixing * (response.covariance(at, at) @ mixing)).sum(axis=0), 1e-12)

        # The level is far less certain than any difference, so each is weighed against its own variance.
        weights = np.where(level, 1 / level.sum(), np.concatenate(chances))
        weights[~level] /= weights[~level].sum()
        of_levels, of_rivals = (weights[rows] @ variances[rows] for rows in (level, ~level))
        share = LEVEL_SHARE if len(targets) == 1 else LEVEL_SHARE_OF_A_CHOICE
        weights *= np.where(level, share * (of_rivals or of_levels) / of_levels, 1 - share)
        scales = np.sqrt(weights * len(owner))
        trails = np.where(level, np.inf, response.mean(at) @ mixing)
        *others, last = response.space.names
        subject = f"the doubt about the target's best {', '.join(others)}{' and ' * bool(others)}{last}"
        return cls(response, at, mixing * scales, float(weights @ variances), subject, scales, trails)

    def cross(self, runs: Trials) -> Floats:
        return self.response.covariance(self._at(runs), self.at) @ self.mixing

    def spread(self, runs: Trials) -> Floats:
        at = self._at(runs)
        return self.response.variance(at) + self.response.noise(at)

    def joint(self, runs: Trials) -> Floats:
        at = self._at(runs)
        return self.response.covariance(at, at) + np.diag(self.response.noise(at))

    def chance_of_change(self, shifts: Floats, tolerance: float) -> float:
        return float(np.mean((self.trails + shifts / self.weights).min(axis=1) < -tolerance))

    def _at(self, runs: Trials) -> Prior:
        return self.response.at(runs.points, self.response.space.coordinates(runs.config))
