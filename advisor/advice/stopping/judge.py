"""From one run's rows, and its study's forecast for it, to advice."""

from __future__ import annotations

from dataclasses import replace

from ...data.curves import Curve
from ...forecast.curve.history import LOSS, SCORE, history_of, standing_plan, validations, with_score
from ...forecast.curve.outlook import foresee
from . import sentences
from .cooldown import CooldownAdvisor
from .length import better_run, length_by_study, length_to_plan, with_length
from .metric_state import MetricState, metric_state
from .options import Options
from .rules import LOOK_BACK, rulings_of
from .study_forecast import StudyForecast
from .verdict import Advice, ScoreOutlook, Verdict

# A stop is worth a warning if this share of the run is left; twice as much if going on does no harm.
WORTH_SAVING = 0.15


def judge(curve: Curve, study: StudyForecast | None = None, options: Options | None = None) -> Advice:
    """The advice at a run's latest row. It depends on the arguments alone."""
    curve, options = with_score(replace(curve, planned=standing_plan(curve))), options or Options()
    if curve.diverged(study.uninformed_loss if study else None):
        advice = Advice(Verdict.DIVERGED, sentences.diverged(curve), warns=True)
    else:
        advice = _by_forecast(validations(curve), study, options)
    return replace(advice, retuning=study.retuning) if study else advice


def _by_forecast(curve: Curve, study: StudyForecast | None, options: Options) -> Advice:
    others = study.curves if study else None
    outlooks = foresee(history_of(curve), options.schedule, others, LOOK_BACK) if len(curve.seen) else {}
    if not outlooks:
        advice = Advice(Verdict.UNKNOWN, sentences.too_few(curve, 0), study.final if study else None)
        length = length_by_study(curve, study, options, scored=curve.is_scored)
        return with_length(advice, length, curve, study, options)

    rulings = {x: rulings_of(outlook, options.effective_tolerance) for x, outlook in outlooks.items()}
    states = {x: metric_state(outlook, rulings[x].verdict, curve, study) for x, outlook in outlooks.items()}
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
    )
    length = length_to_plan(curve, outlooks[followed], rulings[followed], study, options)
    advice = with_length(advice, length, curve, study, options)

    cooling = CooldownAdvisor(curve, outlooks, followed, judged, options.seen_per_step, options.cooldown)
    cooldown, action = cooling.advise(), None
    if advice.warns and not (cooldown and cooldown.worthwhile and cooldown.moment != "passed"):
        better = None if advice.early_word else better_run(curve, study)
        action = sentences.action(curve, options, judged, better)
    return replace(advice, cooldown=cooldown, action=action)


def _score_outlook(score: MetricState, loss: MetricState | None) -> ScoreOutlook:
    gain = score.gain * (score.points or score.best_so_far)
    by_loss = loss.verdict if loss else Verdict.UNKNOWN
    return ScoreOutlook(score.name, score.mode, score.final, score.best, gain, score.band, by_loss)
