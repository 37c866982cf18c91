"""The length that a run should have been planned for, by the study's surface and by its own curve."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ...data.arrays import Floats, Points
from ...data.settings import Settings
from ...forecast.surface.base import Surface
from ...forecast.surface.evidence import Evidence
from ...forecast.surface.named import NamedSurface
from ..findings import Finding
from .expected_gain import CLEAR

# Lengths are searched from one epoch to this many times the plan, or to this many epochs if that is more.
LONGEST_FACTOR, LONGEST_EPOCHS = 8.0, 256.0
LENGTHS = 48
# A plan is called too long only if it is this many times the best length; the optimum is no sharper.
TOO_LONG = 1.25
# The shorter run must win clearly, with this many standard deviations to spare: nine times in ten.
SURE = 1.28
# Sizes tried for a better use of a run's compute, as multiples of its own; further off is for `recommend`.
SIZE_FACTORS = 2.0 ** np.arange(-4, 4.1, 0.5)


class Fitted(Protocol):
    """What advice on a length needs of a fit."""

    @property
    def surface(self) -> Surface: ...
    @property
    def evidence(self) -> Evidence: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def findings(self) -> tuple[Finding, ...]: ...


@dataclass(frozen=True)
class Turn:
    """The best length, and how much log loss the planned one gives up against it."""

    epochs: float
    log_loss: float
    excess: float
    excess_spread: float


@dataclass(frozen=True)
class Survey:
    """A view's answers as plain data, so that the refit process can work them out for a live run."""

    subject: tuple[str, float, float, float | None]  # the view's run, params, unique and planned
    ending: tuple[float, float] | None
    turn: Turn | None
    rests_on_form: bool
    better_run: tuple[float, float] | None


@dataclass(frozen=True, eq=False)
class StudyView:
    """What the study's other runs say of one run. It holds from one validation to the next."""

    fit: Fitted
    run: str
    params: float
    unique: float
    planned: float | None

    def survey(self) -> Survey:
        subject = self.run, self.params, self.unique, self.planned
        return Survey(subject, self.ending, self.turn, self.rests_on_form, self.better_run)

    def adopt(self, survey: Survey) -> None:
        """Fill the cached properties of the same names."""
        vars(self).update(vars(survey))

    @cached_property
    def surface(self) -> Surface:
        return self.fit.surface.without(self.run)

    @cached_property
    def end(self) -> Points:
        return Points.of(self.params, self.unique, self.planned or self.unique)

    @cached_property
    def ending(self) -> tuple[float, float] | None:
        """The mean and variance of the final log loss; None from bare constants or a law blind to a rise."""
        blind = isinstance(self.surface, NamedSurface) and not self.surface.law.turns_upward
        if self.planned is None or not len(self.fit.evidence) or (blind and self.planned > self.unique):
            return None
        variance = self.surface.variance(self.end) + self.surface.noise(self.end)
        return float(self.surface.log_loss(self.end)[0]), float(variance[0])

    @cached_property
    def turn(self) -> Turn | None:
        """None where the loss is still falling at the longest length searched."""
        longest = max(LONGEST_FACTOR * self.end.epochs[0], LONGEST_EPOCHS)
        lengths = Points.of(self.params, self.unique, self.unique * np.geomspace(1, longest, LENGTHS))
        losses = self.surface.log_loss(Points.join(lengths, self.end))
        best = int(losses[:-1].argmin())
        if losses[-2] - losses[best] < 1e-6:
            return None
        pair, contrast = Points.join(lengths[[best]], self.end), np.array([-1, 1])
        spread = np.sqrt(max(contrast @ self.surface.covariance(pair, pair) @ contrast, 0))
        return Turn(
            float(lengths.epochs[best]), float(losses[best]), float(losses[-1] - losses[best]), spread
        )

    def too_long(self, tolerance: float) -> bool:
        turn = self.turn
        return bool(
            self.planned
            and turn
            and self.end.epochs[0] > TOO_LONG * turn.epochs
            and turn.excess > max(tolerance, CLEAR) + SURE * turn.excess_spread
        )

    @cached_property
    def rests_on_form(self) -> bool:
        """No run has shown the turn that the surface foresees."""
        shown = all(finding.code != "no-overfitting-seen" for finding in self.fit.findings)
        return not (shown and len(self.fit.evidence))

    @cached_property
    def better_run(self) -> tuple[float, float] | None:
        """Params and epochs that do best on this data with no more compute, by a cautious forecast."""
        sizes: Floats = np.array(
            [size.params for size in self.fit.settings.sizes] or self.params * SIZE_FACTORS
        )
        seen = self.end.work / sizes[:, None] * np.geomspace(1 / 64, 1, 13)
        rivals = Points.of(sizes[:, None], self.unique, seen)
        rivals = rivals[rivals.epochs >= 1]
        if not len(rivals):
            return None
        centre = self.surface.log_loss(rivals)
        leading = np.argsort(centre)[:32]
        best = leading[np.argmin(centre[leading] + np.sqrt(self.surface.variance(rivals[leading])))]
        return float(rivals.params[best]), float(rivals.epochs[best])
