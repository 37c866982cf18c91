"""From one run's rows, and its study's forecast for it, to advice."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...data.curves import Curve
from ...forecast.curve.course import SURE, Departure, Ending
from ...forecast.curve.history import LOSS, SCORE, history_of, standing_plan, validations, with_score
from ...forecast.curve.outlook import Outlook, foresee
from . import sentences
from .cooldown import CooldownAdvisor
from .length import better_run, length_by_study, length_to_plan, with_length
from .metric_state import MetricState, metric_state
from .off_track import foreseen_band, may_be_overfitting, off_track
from .options import Options
from .remedies import averaging, train_longer
from .rules import LOOK_BACK, rulings_of
from .study_forecast import StudyForecast
from .verdict import Advice, Band, ScoreOutlook, Verdict

# A stop is worth a warning if this share of the run is left; twice as much if going on does no harm.
WORTH_SAVING = 0.15


def judge(curve: Curve, study: StudyForecast | None = None, options: Options | None = None) -> Advice:
    """The advice at a run's latest row. It depends on the arguments alone."""
    curve, options = with_score(replace(curve, planned=standing_plan(curve))), options or Options()
    if curve.diverged(study.uninformed_loss if study else None):
        advice = Advice(Verdict.DIVERGED, sentences.diverged(curve), warns=True)
    else:
        advice = _by_forecast(validations(curve), study, options)
    # A hint for the loss may be wrong for the score that the run is judged by.
    same_metric = study and study.is_of_score == curve.is_scored
    return replace(advice, retuning=study.retuning) if study and same_metric else advice


def _by_forecast(curve: Curve, study: StudyForecast | None, options: Options) -> Advice:
    others = study.curves if study else None
    outlooks = foresee(history_of(curve), options.schedule, others, LOOK_BACK) if len(curve.seen) else {}
    if not outlooks:
        advice = Advice(Verdict.UNKNOWN, sentences.too_few(curve, 0), study.final if study else None)
        length = length_by_study(curve, study, options, scored=curve.is_scored)
        return with_length(advice, length, curve, study, options)

    rulings = {x: rulings_of(outlooks, x, options.effective_tolerance) for x in outlooks}
    verdicts = {x: each.verdict for x, each in rulings.items()}
    if _has_ended(curve):
        verdicts = {
            x: each if each == Verdict.COUNTERPRODUCTIVE else Verdict.FINISHED for x, each in verdicts.items()
        }
    ending, departure, foreseen = _beside_study(outlooks.get(LOSS), study)
    if departure and rulings[LOSS].rises[-1] and may_be_overfitting(departure, curve):
        ending = departure = None  # it is told that it overfits
    ceiling = study.uninformed_loss if study else None
    states = {
        x: metric_state(outlook, verdicts[x], curve, ending, ceiling) for x, outlook in outlooks.items()
    }
    followed = SCORE if SCORE in outlooks else LOSS
    judged, loss = states[followed], states.get(LOSS)
    left = 1 - curve.seen[-1] / curve.planned if curve.planned else 1
    harmless = judged.verdict == Verdict.PLATEAUED
    advice = Advice(
        judged.verdict,
        sentences.reason(curve, judged, loss),
        final=loss.final if loss else None,
        best=loss.best if loss else None,
        expected_gain=loss.gain if loss else None,
        best_checkpoint_epoch=judged.best_epoch,
        band=loss.band if loss else None,
        warns=judged.verdict.should_stop and bool(left >= WORTH_SAVING * (1 + harmless)),
        score=_score_outlook(judged, loss) if followed == SCORE else None,
        not_learning=judged.stuck,
        foreseen=foreseen,
        off_track=off_track(departure, curve, options.seen_per_step) if departure else None,
        averaging=None if departure else averaging(curve, outlooks, states, options),
    )
    length = length_to_plan(curve, outlooks[followed], rulings[followed], study, options)
    # A faulty run's curve says nothing of how to plan a sound one.
    advice = with_length(advice, None if departure else length, curve, study, options)

    cooling = CooldownAdvisor(
        curve, outlooks, rulings, followed, judged, options.seen_per_step, options.cooldown
    )
    cooldown, action = cooling.advise(), None
    if judged.verdict == Verdict.FINISHED:
        action = train_longer(curve, outlooks[followed], judged, study, options)
    elif advice.warns and not (cooldown and cooldown.worthwhile and cooldown.moment != "passed"):
        better = None if advice.early_word else better_run(curve, study)
        action = sentences.action(curve, options, judged, better)
    return replace(advice, cooldown=cooldown, action=action)


def _beside_study(
    loss: Outlook | None, study: StudyForecast | None
) -> tuple[Ending | None, Departure | None, Band | None]:
    """The study's word on the final loss, which does not hold for a run that has left its foreseen band."""
    if not (study and study.course and loss and loss.history.scales[LOSS].link != "exp"):
        return study.ending if study else None, None, None
    corrected, departure = study.course.follow(loss.history)
    # A level that differs from the first point on may be the surface's own error, up to its stated doubt.
    if departure and not departure.since and study.ending and departure.excess < SURE * study.ending.doubt:
        return study.ending, None, foreseen_band(study.course, loss.history)
    ending = corrected if study.course.is_sharp else study.ending
    return None if departure else ending, departure, foreseen_band(study.course, loss.history)


def _has_ended(curve: Curve) -> bool:
    """Validation rarely falls on the very last step, so it is enough that no further one fits the plan."""
    before, latest = np.append(0, curve.seen[-2:])[-2:]
    return bool(curve.planned and curve.finished and curve.planned - latest < 0.99 * (latest - before))


def _score_outlook(score: MetricState, loss: MetricState | None) -> ScoreOutlook:
    gain = score.gain * (score.points or score.best_so_far)
    by_loss = loss.verdict if loss else Verdict.UNKNOWN
    return ScoreOutlook(score.name, score.mode, score.final, score.best, gain, score.band, by_loss)
