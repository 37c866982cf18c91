"""The length to plan next time, and whether this run's plan is too long."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.curves import Curve
from ...data.metrics import CLEAR
from ...forecast.curve.history import OPEN_HORIZON, SCORE
from ...forecast.curve.outlook import Outlook
from ..allocation.recommendation import Recommendation
from . import sentences
from .hindsight import overfitted
from .options import Options
from .rules import Rulings
from .study_forecast import StudyForecast, scarce_source
from .verdict import Advice, ShorterPlan

# A plan is called too long only if it is this many times the best length; the optimum is no sharper.
TOO_LONG = 1.25
# By the study's fit the shorter run must win clearly, with this many standard deviations to spare.
SURE = 1.28
# Under this chance of overfitting, a run's own curve overrules a study that finds its plan too long.
RISE_DOUBTFUL = 0.3


class Length(NamedTuple):
    epochs: float
    too_long: bool
    # The chance that the run ends overfitted, where its own curve is the reason.
    chance: float | None = None
    rests_on_form: bool = False


def length_to_plan(
    curve: Curve, outlook: Outlook, rulings: Rulings, study: StudyForecast | None, options: Options
) -> Length | None:
    """By the run's own curve once that shows a turn, and until then by the study."""
    history, chance = outlook.history, float(outlook.chance_of_rise(CLEAR)[-1])
    if not (rulings.rises[-1] or rulings.harmful[-1]):
        length = length_by_study(curve, study, options, scored=outlook.target == SCORE)
        return None if length and length.too_long and chance < RISE_DOUBTFUL else length
    # Too short a plan costs more than too long a one, so a best that may yet come is waited for.
    progress, horizon = outlook.turn_quantile(0.7), history.planned or OPEN_HORIZON * history.seen[-1]
    if progress is None:
        progress = history.seen[np.nanargmin(history.values[outlook.target])] / horizon
    # A schedule planned afresh ends about where this curve stands once both have summed the same rate.
    shares, _, clock = outlook.rates.whole_run(history)
    share = np.interp(progress, shares, clock) if history.planned else progress
    too_long = bool(rulings.rises[-1] and history.planned and share * TOO_LONG < 1)
    if history.progress[-1] >= 1:
        too_long &= overfitted(curve)
    return Length(float(share * horizon / history.epoch_size), too_long, chance)


def length_by_study(
    curve: Curve, study: StudyForecast | None, options: Options, *, scored: bool
) -> Length | None:
    """A study of the loss says little of a score."""
    best = study.best_length if study and study.is_of_score == scored else None
    if best is None:
        return None
    wins = best.excess > max(options.effective_tolerance, CLEAR) + SURE * best.excess_spread
    too_long = bool(wins and curve.planned and curve.planned > TOO_LONG * best.epochs * curve.epoch_size)
    if best.rests_on_form and not too_long:
        return None
    return Length(best.epochs, too_long, rests_on_form=best.rests_on_form)


def with_length(
    advice: Advice, length: Length | None, curve: Curve, study: StudyForecast | None, options: Options
) -> Advice:
    if length is None:
        return advice
    seen, shorter = length.epochs * curve.epoch_size, None
    source = scarce_source(curve.sources)
    if length.too_long and curve.planned:
        if source:
            weight = float(f"{curve.sources[source].weight * seen / curve.planned:.2g}")
            cure = sentences.lower_weight(curve, source, weight, length.epochs)
            shorter = ShorterPlan(cure, 0.0, weights={source: weight})
        else:
            better = better_run(curve, study)
            cure = sentences.next_time(curve, options, seen)
            shorter = ShorterPlan(
                f"{cure} {sentences.other_size(curve, options, better)}".rstrip(),
                1 - seen / curve.planned,
                sentences.seconds_for(curve, curve.planned - seen),
                *((better.params, better.epochs) if better else ()),
            )
        why = None if advice.warns else sentences.too_long(curve, length.chance)  # a warning has said why
        parts = [why, shorter.message, sentences.ON_FORM_ALONE if length.rests_on_form else None]
        shorter = replace(shorter, message=" ".join(filter(None, parts)))
    steps = max(1, round(seen / options.seen_per_step)) if options.seen_per_step and not source else None
    return replace(advice, epochs_to_plan=length.epochs, max_steps=steps, early_word=shorter)


def better_run(curve: Curve, study: StudyForecast | None) -> Recommendation | None:
    """The run with the lowest loss is often too short for the best score."""
    return study.recommendation if study and study.is_of_score == curve.is_scored else None
