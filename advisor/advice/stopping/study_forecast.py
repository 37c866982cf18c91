"""What a study's other runs say of one run: where it will end, and the length it should be planned for."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...data.arrays import Points
from ...data.curves import FINISHED_SHARE, Curve
from ...data.settings import Settings
from ...errors import AdvisorError
from ...forecast.curve.neighbours import Memory
from ...forecast.surface.base import Forecast, Surface, forecast
from ...forecast.surface.evidence import Evidence
from ...forecast.surface.named import NamedSurface
from ..allocation.recommendation import Recommendation
from ..findings import Finding

# Lengths are searched from one epoch to this many times the plan, or to this many epochs if that is more.
LONGEST_FACTOR, LONGEST_EPOCHS = 8.0, 256.0
LENGTHS = 48


class Fitted(Protocol):
    """What advice on one run needs of a fit."""

    @property
    def surface(self) -> Surface: ...
    @property
    def evidence(self) -> Evidence: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def memory(self) -> Memory: ...
    @property
    def findings(self) -> tuple[Finding, ...]: ...
    def recommend(self, unique: float, *, work: float | None) -> Recommendation: ...


@dataclass(frozen=True)
class PlannedRun:
    """All of a run that its study's forecast depends on."""

    run: str
    params: float
    unique: float
    planned: float | None

    @classmethod
    def of(cls, curve: Curve) -> PlannedRun:
        return cls(curve.run, curve.params, curve.unique, standing_plan(curve))


@dataclass(frozen=True)
class BestLength:
    """The best epochs to plan, and how much log loss the planned ones give up against them."""

    epochs: float
    excess: float
    excess_spread: float
    # No run has shown the turn that the surface foresees.
    rests_on_form: bool


@dataclass(frozen=True, eq=False)
class StudyForecast:
    """Plain data that holds until the next refit, so the refit process can work it out for a live run."""

    memory: Memory
    uninformed_loss: float | None
    final: Forecast[float] | None
    # The mean and variance of the final log loss; None from bare constants or a law blind to a rise.
    ending: tuple[float, float] | None
    # None where the loss is still falling at the longest length searched.
    best_length: BestLength | None
    # The best run on the same data for no more compute.
    recommendation: Recommendation | None


def standing_plan(curve: Curve) -> float | None:
    """A run that is well past its plan evidently has none."""
    planned, seen = curve.planned, curve.seen[-1] if len(curve.seen) else 0
    return planned if planned and 0 < planned < np.inf and seen * FINISHED_SHARE <= planned else None


def forecast_run(fit: Fitted, run: PlannedRun, *, recommend: bool = True) -> StudyForecast:
    """The run's own points are left out of the fit, so that they count once."""
    surface = fit.surface.without(run.run)
    end = Points.of(run.params, run.unique, run.planned or run.unique)
    final = ending = recommendation = None
    if run.planned:
        band = forecast(surface, end)
        final = Forecast(float(band.loss[0]), float(band.low[0]), float(band.high[0]))
        blind = isinstance(surface, NamedSurface) and not surface.law.turns_upward
        if len(fit.evidence) and not (blind and run.planned > run.unique):
            ending = float(np.log(final.loss)), float((surface.variance(end) + surface.noise(end))[0])
    if recommend:
        with suppress(AdvisorError):  # nothing is affordable
            recommendation = fit.recommend(run.unique, work=run.planned and run.params * run.planned)
    best_length = _best_length(fit, surface, end)
    return StudyForecast(fit.memory, fit.settings.uninformed_loss, final, ending, best_length, recommendation)


def _best_length(fit: Fitted, surface: Surface, end: Points) -> BestLength | None:
    longest = max(LONGEST_FACTOR * end.epochs[0], LONGEST_EPOCHS)
    lengths = Points.of(end.params, end.unique, end.unique * np.geomspace(1, longest, LENGTHS))
    losses = surface.log_loss(Points.join(lengths, end))
    best = int(losses[:-1].argmin())
    if losses[-2] - losses[best] < 1e-6:
        return None
    pair, contrast = Points.join(lengths[[best]], end), np.array([-1, 1])
    spread = np.sqrt(max(contrast @ surface.covariance(pair, pair) @ contrast, 0))
    shown = len(fit.evidence) and all(finding.code != "no-overfitting-seen" for finding in fit.findings)
    return BestLength(float(lengths.epochs[best]), float(losses[-1] - losses[best]), float(spread), not shown)
