"""What a study's other runs say of one run: where it will end, and the length it should be planned for."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...data.arrays import Floats, Points
from ...data.curves import Curve
from ...data.scales import MetricScale
from ...data.settings import Settings
from ...errors import AdvisorError
from ...forecast.curve.history import standing_plan
from ...forecast.curve.neighbours import Memory
from ...forecast.curve.outlook import Reading, StudyCurves, shipped_weights
from ...forecast.hyperparameters.response import Response
from ...forecast.hyperparameters.space import OTHER_VALUE, REGULARISERS, stated
from ...forecast.surface.base import Forecast, Surface, forecast
from ...forecast.surface.evidence import Evidence
from ...forecast.surface.named import NamedSurface
from ..allocation.recommendation import Recommendation
from ..findings import Finding
from ..tuning.retuning import Retuning, retuning
from .rules import CLEAR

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
    def scale(self) -> MetricScale: ...
    @property
    def findings(self) -> tuple[Finding, ...]: ...
    @property
    def response(self) -> Response | None: ...
    def surface_for(self, config: Mapping[str, Floats]) -> Surface: ...
    def untried(self, config: Mapping[str, Floats]) -> Floats: ...
    def recommend(self, unique: float, *, work: float | None) -> Recommendation: ...


@dataclass(frozen=True)
class PlannedRun:
    """All of a run that its study's forecast depends on."""

    run: str
    params: float
    unique: float
    planned: float | None
    score_name: str | None = None
    config: tuple[tuple[str, float], ...] = ()

    @classmethod
    def of(cls, curve: Curve) -> PlannedRun:
        config = tuple(stated(curve.config, curve.recipe).items())
        return cls(curve.run, curve.params, curve.unique, standing_plan(curve), curve.score_name, config)


@dataclass(frozen=True)
class BestLength:
    """The best epochs to plan, and how much log loss the planned ones give up against them."""

    epochs: float
    excess: float
    excess_spread: float  # worked out only where the plan is clearly too long
    # No run has shown the turn that the surface foresees.
    rests_on_form: bool


@dataclass(frozen=True, eq=False)
class StudyForecast:
    """Plain data that holds until the next refit, so the refit process can work it out for a live run."""

    curves: StudyCurves
    uninformed_loss: float | None
    # The final loss by the fitted surface. Bare constants, or a law blind to a rise, say nothing of a curve.
    final: Forecast[float] | None
    final_is_evidence: bool
    # None where the loss is still falling at the longest length searched.
    best_length: BestLength | None
    # Whether the fit is of a score, rather than of the loss.
    is_of_score: bool
    # The best run on the same data for no more compute.
    recommendation: Recommendation | None
    retuning: Retuning | None = None


def forecast_run(
    fit: Fitted,
    run: PlannedRun,
    *,
    curves: StudyCurves | None = None,
    recommend: bool = True,
    final: bool = True,
) -> StudyForecast:
    """The run's own points are left out of the fit, so that they count once.

    `curves` replaces the fit's memory. Verdicts need neither a recommendation nor the final loss.
    """
    # A rate or batch size that no run varied is taken to follow the study's own rule for a new size.
    axes = (*REGULARISERS, *(fit.response.space.names if fit.response else ()))
    config = {name: np.asarray(value) for name, value in run.config if name in axes}
    scale, surface = fit.scale, fit.surface_for(config).without(run.run)
    if curves is None:
        nearest = fit.memory.nearest(run.run, run.params, run.unique, run.planned)
        curves = StudyCurves.of([Reading.of_earlier_run(history, shipped_weights()) for history in nearest])
    end = Points.of(run.params, run.unique, run.planned or run.unique)
    ending = recommendation = None
    if final and run.planned and scale.is_run_loss:
        band = forecast(surface, end)
        ending = Forecast(*(float(x[0]) for x in scale.interval(band.loss, band.low, band.high)))
    applies = scale.is_run_loss or scale.name in ("score", run.score_name)
    length = change = None
    # A study says nothing of the best length under regularisation that it never tried.
    if applies and fit.untried(config) < OTHER_VALUE:
        length = _best_length(fit, surface, end)
    if recommend and applies and run.planned and fit.response:
        shortening = length.excess if length and length.epochs < end.epochs[0] else 0.0
        lowers = "loss" if scale.is_run_loss else "error"
        change = retuning(
            fit.response, end, dict(run.config), shortening, fit.settings.effective_tolerance, lowers
        )
    if recommend:
        with suppress(AdvisorError):  # nothing is affordable
            recommendation = fit.recommend(run.unique, work=run.planned and run.params * run.planned)
    blind = isinstance(fit.surface, NamedSurface) and not fit.surface.law.turns_upward
    return StudyForecast(
        curves,
        fit.settings.uninformed_loss if scale.is_run_loss and scale.is_identity else None,
        ending,
        bool(len(fit.evidence)) and not (blind and end.epochs[0] > 1),
        length,
        not scale.is_run_loss,
        recommendation,
        change,
    )


def _best_length(fit: Fitted, surface: Surface, end: Points) -> BestLength | None:
    longest = max(LONGEST_FACTOR * end.epochs[0], LONGEST_EPOCHS)
    lengths = Points.of(end.params, end.unique, end.unique * np.geomspace(1, longest, LENGTHS))
    losses = surface.log_loss(Points.join(lengths, end))
    best = int(losses[:-1].argmin())
    if losses[-2] - losses[best] < 1e-6:
        return None
    excess, spread = losses[-1] - losses[best], 0.0
    if excess > CLEAR and lengths.epochs[best] < end.epochs[0]:
        pair, contrast = Points.join(lengths[[best]], end), np.array([-1, 1])
        spread = np.sqrt(max(contrast @ surface.covariance(pair, pair) @ contrast, 0))
    shown = len(fit.evidence) and all(finding.code != "no-overfitting-seen" for finding in fit.findings)
    return BestLength(float(lengths.epochs[best]), float(excess), float(spread), not shown)
