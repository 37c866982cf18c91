"""What a study's other runs say of one run: where it will end, and the length it should be planned for."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ...data.arrays import Floats, Points
from ...data.intervals import Forecast
from ...data.sources import Source, scarcest
from ...errors import AdvisorError
from ...forecast.curve.course import FEWEST_RUNS, Course, Ending, course_of, guides
from ...forecast.curve.memory import Memory
from ...forecast.curve.outlook import PastRun, StudyCurves
from ...forecast.curve.run_spec import RunSpec
from ...forecast.hyperparameters.space import OTHER_VALUE, REGULARISERS, stated
from ...forecast.surface.base import Surface, forecast
from ...forecast.surface.named import NamedSurface
from ...threads import one_thread
from ..allocation.fitted import Fitted
from ..allocation.recommendation import Recommendation
from ..allocation.search import best_epochs
from ..tuning.retuning import Retuning, retuning
from .verdict import SPREAD

# The surface's doubt about a run's end is rescaled by its errors on so many of the nearest finished runs:
# to this multiple of their median, and at least this share of what it states.
TRACK_RECORD, MISSED, LEAST_SHARE = 5, 2.1, 0.1
# A scarce source's weight is sought among these multiples of its own.
WEIGHTS = np.geomspace(1 / 32, 4, 57)


@dataclass(frozen=True)
class BestLength:
    """The epochs that `recommend` gives this size, and the log loss that the planned ones give up.

    In a mixture they are the scarcest source's, at the run's own length.
    """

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
    # The final loss by the fitted surface, and the same as evidence about a curve, which bare constants and a
    # law that is blind to a rise are not.
    final: Forecast[float] | None
    ending: Ending | None
    # The way there, once enough runs have gone it.
    course: Course | None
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
    scale, end, loss = fit.scale, run.end, fit.of_loss
    nearest = (memory or fit.memory).nearest(run.run, run.params, run.epoch_size, run.planned)
    surface, config = _surface(fit, run), stated(dict(run.config))
    length = _best_length(fit, run, surface)
    final, ending, course, retuned = None, None, None, None
    if run.planned and loss and _applies(loss, run):
        band = forecast(surface if loss is fit else _surface(loss, run), end)
        final = Forecast(*(float(x[0]) for x in loss.scale.interval(band.loss, band.low, band.high)))
        blind = isinstance(loss.surface, NamedSurface) and not loss.surface.law.turns_upward
        if len(loss.evidence) and loss.scale.link != "exp" and not (blind and end.epochs[0] > 1):
            ending = Ending(math.log(band.loss[0]), math.log(band.loss[0] / band.low[0]) / SPREAD)
            if len(others := guides(run, nearest)) >= FEWEST_RUNS:
                course = course_of(run, others, _by_track_record(ending, loss, run, others), list(config))
    if run.planned and fit.response and _applies(fit, run):
        shortening = length.excess if length and length.epochs < end.epochs[0] else 0.0
        tolerance = fit.settings.effective_tolerance
        retuned = retuning(fit.response, end, config, shortening, tolerance, scale.loss_noun)
    return StudyForecast(
        curves=StudyCurves.of(nearest),
        uninformed_loss=loss.settings.uninformed_loss if loss and loss.scale.is_identity else None,
        final=final,
        ending=ending,
        course=course,
        best_length=length,
        is_of_score=not scale.is_run_loss,
        recommend=partial(_best_run, fit, run),
        retuning=retuned,
    )


@one_thread()
def _best_run(fit: Fitted, run: RunSpec) -> Recommendation | None:
    if run.sources:  # its cure is a weight
        return None
    try:
        return fit.recommend(run.unique, work=run.planned and run.params * run.planned)
    except AdvisorError:  # nothing is affordable
        return None


def scarce_source(sources: Mapping[str, Source]) -> str | None:
    """The most repeated source, if the run has other data to give its weight to."""
    name = scarcest(sources)
    return name if name and sources[name].weight < 1 else None


def _surface(fit: Fitted, run: RunSpec) -> Surface:
    return fit.surface_for(_settings(fit, run)).without(run.run)


def _by_track_record(ending: Ending, fit: Fitted, run: RunSpec, others: Sequence[PastRun]) -> Ending:
    """Weighing the surface against a curve takes its real error, which may be far under its stated doubt."""
    misses = []
    for other in others[:TRACK_RECORD]:
        surface = _surface(fit, other.spec).without(run.run)
        centre, variance = surface.moments(other.spec.end, noise=True)
        misses.append(abs(other.last_loss - centre[0]) / math.sqrt(variance[0]))
    least = 1.0 if fit.untried(_settings(fit, run)) >= OTHER_VALUE else LEAST_SHARE
    return Ending(ending.centre, ending.doubt * math.hypot(MISSED * np.median(misses), least))


def _settings(fit: Fitted, run: RunSpec) -> dict[str, Floats]:
    """A rate or batch size that no run varied is taken to follow the study's own rule for a new size."""
    axes = (*REGULARISERS, *fit.varied)
    return {name: np.asarray(value) for name, value in stated(dict(run.config)).items() if name in axes}


def _applies(fit: Fitted, run: RunSpec) -> bool:
    same_metric = fit.scale.is_run_loss or fit.scale.name in ("score", run.score_name)
    return same_metric and not fit.evidence.disagreement


def _best_length(fit: Fitted, run: RunSpec, surface: Surface) -> BestLength | None:
    settings = _settings(fit, run)
    # A study says nothing of the best length under regularisation that it never tried.
    if not _applies(fit, run) or fit.untried(settings) >= OTHER_VALUE:
        return None
    if name := scarce_source(dict(run.sources)):
        if not run.planned:
            return None
        sources = {each: (x.unique or np.inf, np.full(1, x.weight)) for each, x in run.sources}
        size, own = sources[name]
        room = 1 - sum(x.weight for _, x in run.sources if x.unique) + own
        sources[name] = (size, np.append(np.minimum(own * WEIGHTS, room), own))
        tried = Points.of(run.params, None, run.planned, sources, run.choice)
        best = int(fit.surface_for(settings).log_loss(tried).argmin())
        both, epochs = tried[[best, -1]], float(sources[name][1][best] * run.planned / size)
    elif found := best_epochs(fit, run.params, run.unique, fit.surface_for(settings)):
        both, epochs = run.end.at(seen=[found * run.epoch_size, run.planned or run.unique]), found
    else:
        return None
    difference = np.array([-1, 1])
    variance = difference @ surface.covariance(both, both) @ difference
    shown = len(fit.evidence) and not fit.overfitting_unseen
    excess = float(difference @ surface.log_loss(both))
    return BestLength(epochs, excess, math.sqrt(max(variance, 0)), rests_on_form=not shown)
