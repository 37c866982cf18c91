"""What a study's other runs say of one run: where it will end, and the length it should be planned for."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Points
from ...data.curves import Curve
from ...data.intervals import Forecast
from ...data.metrics import CLEAR
from ...errors import AdvisorError
from ...forecast.curve.history import standing_plan
from ...forecast.curve.neighbours import Memory, remember
from ...forecast.curve.outlook import StudyCurves
from ...forecast.hyperparameters.space import OTHER_VALUE, REGULARISERS, stated
from ...forecast.surface.base import Surface, forecast
from ...forecast.surface.named import NamedSurface
from ...threads import one_thread
from ..allocation.recommendation import Recommendation
from ..fitted import Fitted
from ..tuning.retuning import Retuning, retuning

# Lengths are searched from one epoch to this many times the plan, or to this many epochs if that is more.
LONGEST_FACTOR, LONGEST_EPOCHS = 8.0, 256.0
# Of so many lengths, every few are tried first, and then those beside the best of them.
LENGTHS, STRIDE = 48, 4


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
    """It holds for every validation of the run, until the next refit."""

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


@one_thread()
def forecast_run(
    fit: Fitted, run: RunSpec, *, recommend: bool = True, memory: Memory | None = None, read: object = None
) -> StudyForecast:
    """The run's own points are left out of the fit, so that they count once.

    `memory` stands in for the curves of the fit.
    """
    scale, end = fit.scale, _ends([run])
    surface = fit.surface_for(_settings(fit, run)).without(run.run)
    (length,) = _best_lengths(fit, surface, [run])
    final, is_evidence, retuned, better = None, False, None, None
    if run.planned and scale.is_run_loss and _applies(fit, run):
        band = forecast(surface, end)
        final = Forecast(*(float(x[0]) for x in scale.interval(band.loss, band.low, band.high)))
        blind = isinstance(fit.surface, NamedSurface) and not fit.surface.law.turns_upward
        is_evidence = bool(len(fit.evidence)) and not (blind and run.planned > run.unique)
    if run.planned and fit.response and _applies(fit, run):
        shortening = length.excess if length and length.epochs < end.epochs[0] else 0.0
        tolerance = fit.settings.effective_tolerance
        retuned = retuning(fit.response, end, dict(run.config), shortening, tolerance, scale.loss_noun)
    if recommend:
        with suppress(AdvisorError):  # nothing is affordable
            better = fit.recommend(run.unique, work=run.planned and run.params * run.planned)
    nearest = remember(memory or fit.curves, scale).nearest(run.run, run.params, run.unique, run.planned)
    return StudyForecast(
        curves=StudyCurves.of(nearest),
        uninformed_loss=fit.settings.uninformed_loss if scale.is_run_loss and scale.is_identity else None,
        final=final,
        final_is_evidence=is_evidence,
        best_length=length,
        is_of_score=not scale.is_run_loss,
        recommendation=better,
        retuning=retuned,
    )


def _ends(runs: Sequence[RunSpec]) -> Points:
    return Points(*np.array([(run.params, run.unique, run.planned or run.unique) for run in runs], float).T)


def _settings(fit: Fitted, run: RunSpec) -> dict[str, Floats]:
    """A rate or batch size that no run varied is taken to follow the study's own rule for a new size."""
    axes = (*REGULARISERS, *fit.varied)
    return {name: np.asarray(value) for name, value in run.config if name in axes}


def _applies(fit: Fitted, run: RunSpec) -> bool:
    same_metric = fit.scale.is_run_loss or fit.scale.name in ("score", run.score_name)
    return same_metric and not fit.evidence.disagreement


def _best_lengths(fit: Fitted, surface: Surface, runs: Sequence[RunSpec]) -> list[BestLength | None]:
    """For runs that share their settings."""
    # A study says nothing of the best length under regularisation that it never tried.
    if not _applies(fit, runs[0]) or fit.untried(_settings(fit, runs[0])) >= OTHER_VALUE:
        return [None] * len(runs)
    ends, rows = _ends(runs), np.arange(len(runs))
    longest = np.maximum(LONGEST_FACTOR * ends.epochs, LONGEST_EPOCHS)

    def runs_of(epochs: Floats) -> Points:
        return Points.of(ends.params[:, None], ends.unique[:, None], ends.unique[:, None] * epochs)

    def tried(epochs: Floats) -> Floats:
        return surface.log_loss(runs_of(epochs)).reshape(epochs.shape)

    grid = longest[:, None] ** np.linspace(0, 1, LENGTHS)
    coarse = np.append(np.arange(0, LENGTHS, STRIDE), LENGTHS - 1)
    losses = tried(np.column_stack([grid[:, coarse], ends.epochs]))
    beside = coarse[losses[:, :-1].argmin(axis=1), None] + np.arange(1 - STRIDE, STRIDE)
    epochs = grid[rows[:, None], beside.clip(0, LENGTHS - 1)]
    closer = tried(epochs)
    lowest, best_epochs = closer.min(axis=1), epochs[rows, closer.argmin(axis=1)]
    excess, spread = losses[:, -1] - lowest, np.zeros(len(runs))
    if (too_long := (excess > CLEAR) & (best_epochs < ends.epochs)).any():
        pairs = Points.join(runs_of(best_epochs[:, None])[too_long], ends[too_long])
        covariance, count = surface.covariance(pairs, pairs), len(pairs) // 2
        variance = covariance.diagonal().reshape(2, count).sum(axis=0) - 2 * covariance.diagonal(count)
        spread[too_long] = np.sqrt(variance.clip(0))
    turns = losses[:, -2] - lowest >= 1e-6
    shown = turns.any() and len(fit.evidence) and not fit.overfitting_unseen
    figures = np.column_stack([best_epochs, excess, spread]).tolist()
    return [
        BestLength(x[0], x[1], x[2], not shown) if turn else None
        for x, turn in zip(figures, turns, strict=True)
    ]
