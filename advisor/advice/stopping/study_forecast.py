"""What a study's other runs say of one run: where it will end, and the length it should be planned for."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ...data.arrays import Floats, Points
from ...data.curves import Curve
from ...data.intervals import Forecast
from ...errors import AdvisorError
from ...forecast.curve.history import standing_plan
from ...forecast.curve.memory import Memory
from ...forecast.curve.outlook import StudyCurves
from ...forecast.hyperparameters.space import OTHER_VALUE, REGULARISERS, stated
from ...forecast.surface.base import Surface, forecast
from ...forecast.surface.named import NamedSurface
from ...threads import one_thread
from ..allocation.fitted import Fitted
from ..allocation.recommendation import Recommendation
from ..allocation.search import best_epochs
from ..tuning.retuning import Retuning, retuning


@dataclass(frozen=True)
class RunSpec:
    """All of a run that its study's forecast depends on."""

    run: str
    params: float
    unique: float
    planned: float | None
    score_name: str | None = None
    config: tuple[tuple[str, float], ...] = ()

    @classmethod
    def of(cls, curve: Curve) -> RunSpec:
        config = tuple(stated(curve.config).items())
        return cls(curve.run, curve.params, curve.unique, standing_plan(curve), curve.score_name, config)


@dataclass(frozen=True)
class BestLength:
    """The epochs that `recommend` gives this size, and the log loss that the planned ones give up."""

    epochs: float
    excess: float
    excess_spread: float
    # No run has shown the turn that the surface foresees.
    rests_on_form: bool


@dataclass(frozen=True, eq=False)
class StudyForecast:
    """It holds for every validation of the run, until the next refit."""

    curves: StudyCurves
    uninformed_loss: float | None
    # The final loss by the fitted surface. Bare constants, or a law blind to a rise, say nothing of a curve.
    final: Forecast[float] | None
    final_is_evidence: bool
    # None where the study knows of no best length.
    best_length: BestLength | None
    # Whether the fit is of a score, rather than of the loss.
    is_of_score: bool
    # Finds `recommendation`, which takes longer than all the rest and which most advice has no use for.
    recommend: Callable[[], Recommendation | None]
    retuning: Retuning | None = None

    @cached_property
    def recommendation(self) -> Recommendation | None:
        """The best run on the same data for no more compute."""
        return self.recommend()


@one_thread()
def forecast_run(fit: Fitted, run: RunSpec, memory: Memory | None = None) -> StudyForecast:
    """The run's own points are left out of the fit, so that they count once.

    `memory` stands in for the curves of the fit.
    """
    scale, end = fit.scale, Points.of(run.params, run.unique, run.planned or run.unique)
    surface = fit.surface_for(_settings(fit, run)).without(run.run)
    length = _best_length(fit, run, surface)
    final, is_evidence, retuned = None, False, None
    if run.planned and scale.is_run_loss and _applies(fit, run):
        band = forecast(surface, end)
        final = Forecast(*(float(x[0]) for x in scale.interval(band.loss, band.low, band.high)))
        blind = isinstance(fit.surface, NamedSurface) and not fit.surface.law.turns_upward
        is_evidence = bool(len(fit.evidence)) and not (blind and run.planned > run.unique)
    if run.planned and fit.response and _applies(fit, run):
        shortening = length.excess if length and length.epochs < end.epochs[0] else 0.0
        tolerance = fit.settings.effective_tolerance
        retuned = retuning(fit.response, end, dict(run.config), shortening, tolerance, scale.loss_noun)
    nearest = (memory or fit.memory).nearest(run.run, run.params, run.unique, run.planned)
    return StudyForecast(
        curves=StudyCurves.of(nearest),
        uninformed_loss=fit.settings.uninformed_loss if scale.is_run_loss and scale.is_identity else None,
        final=final,
        final_is_evidence=is_evidence,
        best_length=length,
        is_of_score=not scale.is_run_loss,
        recommend=partial(_best_run, fit, run),
        retuning=retuned,
    )


@one_thread()
def _best_run(fit: Fitted, run: RunSpec) -> Recommendation | None:
    try:
        return fit.recommend(run.unique, work=run.planned and run.params * run.planned)
    except AdvisorError:  # nothing is affordable
        return None


def _settings(fit: Fitted, run: RunSpec) -> dict[str, Floats]:
    """A rate or batch size that no run varied is taken to follow the study's own rule for a new size."""
    axes = (*REGULARISERS, *fit.varied)
    return {name: np.asarray(value) for name, value in run.config if name in axes}


def _applies(fit: Fitted, run: RunSpec) -> bool:
    same_metric = fit.scale.is_run_loss or fit.scale.name in ("score", run.score_name)
    return same_metric and not fit.evidence.disagreement


def _best_length(fit: Fitted, run: RunSpec, surface: Surface) -> BestLength | None:
    settings = _settings(fit, run)
    # A study says nothing of the best length under regularisation that it never tried.
    if not _applies(fit, run) or fit.untried(settings) >= OTHER_VALUE:
        return None
    epochs = best_epochs(fit, run.params, run.unique, fit.surface_for(settings))
    if epochs is None:
        return None
    both = Points.of(run.params, run.unique, [epochs * run.unique, run.planned or run.unique])
    difference = np.array([-1, 1])
    variance = difference @ surface.covariance(both, both) @ difference
    shown = len(fit.evidence) and not fit.overfitting_unseen
    excess = float(difference @ surface.log_loss(both))
    return BestLength(epochs, excess, math.sqrt(max(variance, 0)), rests_on_form=not shown)
