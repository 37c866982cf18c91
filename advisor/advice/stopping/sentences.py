"""Advice on one run, in sentences that a tired person can act on."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...data.curves import Curve
from ...data.metrics import CLEAR
from ...data.quantities import counted, epoch_text, epochs_text, format_quantity, metric_text
from ...forecast.curve.history import LOSS, SCORE
from ..allocation.recommendation import Recommendation
from ..findings import FindingCode
from ..tuning.best_values import config_text
from .hindsight import overfitted
from .metric_state import MetricState, logged, metric_name
from .options import Options
from .rules import HARM_LIKELY
from .study_forecast import scarce_source
from .verdict import FEWEST_VALIDATIONS, Verdict

# "Will" is for chances from here up.
NEARLY_SURE = 0.9
# Less time than this is not worth naming, nor a model whose size differs by less than this factor.
LEAST_SECONDS, OTHER_SIZE = 60.0, 1.3
# A length is rounded to whole epochs if that moves it by no more than this share.
ROUNDING = 0.25
# A checkpoint is that of a validation if it is within this share of the way to the next.
SAME_PLACE = 0.25
# Findings that keep a recommendation out of a warning, and those that mark it as tentative there.
_UNTESTED = {FindingCode.FAR_OUTSIDE_DATA, FindingCode.EDGE_OF_SEARCH}
_UNSETTLED = {
    FindingCode.UNSETTLED,
    FindingCode.NARROW_SIZES,
    FindingCode.NARROW_DATA,
    FindingCode.NO_OVERFITTING_SEEN,
}
ON_FORM_ALONE = "No run of this study has overfitted yet, so this rests on the law's form alone."


def reason(curve: Curve, judged: MetricState, loss: MetricState | None) -> str:
    """`judged` is the score where there is one, and otherwise the loss."""
    name = judged.name
    if judged.verdict == Verdict.UNKNOWN:
        return too_few(curve, judged.validations)
    best = f"Best was {metric_text(judged.best_so_far)} at epoch {epoch_text(judged.best_so_far_epoch)}"
    if judged.verdict == Verdict.FINISHED or (curve.planned and curve.seen[-1] >= curve.planned):
        return f"{_moment(curve)}the plan is complete, with {name} at {metric_text(judged.latest)}. {best}."
    ending = f"finishing would end near {judged.final.text()}" if judged.final else ""
    if judged.verdict == Verdict.IMPROVING:
        if judged.best.loss != judged.best_so_far:
            epoch = epoch_text(judged.best_epoch)
            best = f"Expect a best of {judged.best.text()} near epoch {epoch}"
        return f"{_moment(curve)}{_gain(judged, loss)}. {'; '.join(filter(None, [best, ending]))}."
    if judged.stuck:
        state = f"the model is not learning: {name} is no better than at its first validation"
    elif judged.verdict == Verdict.COUNTERPRODUCTIVE:
        will = "will" if judged.harm >= NEARLY_SURE else "will probably"
        state = f"more epochs {will} {'lower' if judged.mode == 'max' else 'raise'} {name}"
    else:
        past = judged.harm >= HARM_LIKELY and judged.has_slipped
        state = f"{name} {'is probably past its best' if past else 'has little left to gain'}"
    seconds = seconds_for(curve, curve.planned - curve.seen[-1]) if curve.planned else None
    if seconds and seconds >= LEAST_SECONDS:
        ending += f" and take another {_duration(seconds)}"
    doubt = f"the chance of beating that by {judged.amount(CLEAR)} is {_chance(judged.recovery)}"
    return f"{_moment(curve)}{state}. {best}; {doubt}{', and ' if ending else ''}{ending}."


def action(curve: Curve, options: Options, judged: MetricState, better: Recommendation | None) -> str:
    if judged.stuck:
        return (
            "Stop, and unless that is good enough, check the learning rate, the labels and that the "
            "weights are being updated."
        )
    return f"{_keep(curve, options.saved, judged)} {other_size(curve, options, better)}".rstrip()


def _keep(curve: Curve, saved: Mapping[float, str] | None, judged: MetricState) -> str:
    if judged.latest == judged.best_so_far:
        return "Stop now and keep these weights."
    if saved is None:
        epoch = epoch_text(judged.best_so_far_epoch)
        return f"Stop now, and use the weights of epoch {epoch} if you saved them."
    values = logged(curve, SCORE if judged.is_score else LOSS) * (-1 if judged.mode == "max" else 1)
    seen, values = curve.seen[~np.isnan(values)], values[~np.isnan(values)]
    for each, path in saved.items():
        if (abs(seen[values == values.min()] - each) < SAME_PLACE * np.diff(seen).min()).any():
            return f"Stop now and keep that checkpoint, {path}."
    nearest = min(saved, key=lambda each: np.interp(each, seen, values), default=None)
    instead = "" if nearest is None else f"; the best on disk is {saved[nearest]}"
    return (
        f"Stop now. Those weights were not saved{instead}. Have the Trainer keep the best by {judged.name}."
    )


def too_long(curve: Curve, chance: float | None) -> str:
    """`chance` is that of ending clearly worse than the best; None where the study is the reason."""
    assert curve.planned is not None
    name = metric_name(curve, scored=curve.is_scored if chance is None else curve.score is not None)
    if chance is None:
        cure = "a lower weight" if scarce_source(curve.sources) else "a shorter schedule"
        why = f"by the study's fit {cure} ends with a better {name.removeprefix('the ')}"
    elif curve.seen[-1] >= curve.planned and overfitted(curve):
        why = f"{name} ended clearly worse than its best"
    else:
        why = f"the chance that {name} ends clearly worse than its best is {_chance(chance)}"
    plan = f"{epoch_text(curve.planned / curve.epoch_size)} epochs{_of_source(curve)}"
    return f"This run is planned for {plan}, but {why}."


def next_time(curve: Curve, options: Options, seen: float) -> str:
    """What to write for a run of about this length, and what that saves."""
    assert curve.planned is not None
    unit, step = options.seen_per_length or curve.epoch_size, options.seen_per_step
    whole = max(1, round(seen / unit))
    if step and abs(whole * unit - seen) > ROUNDING * seen:
        steps = max(1, round(seen / step))
        setting, seen = f"max_steps={steps}", steps * step
    elif whole * unit >= curve.planned or whole * unit > 2 * seen:
        setting = f"a plan {max(seen / curve.planned, 0.01):.0%} as long"
    else:
        setting, seen = f"{options.length_option}={whole}", whole * unit
    seconds, share = seconds_for(curve, curve.planned - seen), min(1 - seen / curve.planned, 0.99)
    time = f", or {_duration(seconds)}" if seconds and seconds >= LEAST_SECONDS else ""
    return f"Next time try {setting}, which saves {share:.0%} of the run{time}."


def lower_weight(curve: Curve, source: str, weight: float, epochs: float) -> str:
    return (
        f"Next time keep the length and give {source} a weight of {weight:g} instead of "
        f"{curve.sources[source].weight:g}, which makes {epochs_text(epochs)} of it."
    )


def diverged(curve: Curve) -> str:
    if not (len(curve.loss) and curve.has_loss) or (
        curve.status == "diverged" and curve.loss[-1] <= curve.loss[0]
    ):
        return "The run has diverged. Restart from a good checkpoint with a lower rate."
    loss = curve.loss[-1]
    state = f"has blown up, to {metric_text(loss)}" if np.isfinite(loss) else f"is {loss}"
    name = metric_name(curve, scored=False)
    return f"{_moment(curve)}{name} {state}. Restart from a good checkpoint with a lower rate."


def too_few(curve: Curve, count: int) -> str:
    sentence = f"A verdict needs {FEWEST_VALIDATIONS} validations, and this run has had {count}."
    if count and curve.planned and (advice := too_short(round(count * curve.planned / curve.seen[-1]))):
        return advice
    return sentence


def seconds_for(curve: Curve, seen: float) -> float | None:
    """At the run's pace so far."""
    seconds = curve.seconds
    if seconds is None or not len(seconds):
        return None
    row = len(seconds) - 1 - int((seconds[::-1] > 0).argmax())
    return float(seen * seconds[row] / curve.seen[row]) if seconds[row] > 0 else None


def _gain(judged: MetricState, loss: MetricState | None) -> str:
    verb, moving = ("raise", "rising") if judged.mode == "max" else ("lower", "falling")
    amount = judged.amount(judged.gain)
    if loss is None or loss is judged or not (loss.has_slipped and loss.recovery < 0.5):
        return f"going on is expected to {verb} {judged.name} by {amount}"
    rising = not judged.has_slipped or judged.best.loss != judged.best_so_far
    past = "is past its best" if loss.recovery < 0.2 else "is probably past its best"
    state = f"is still {moving}" if rising else "may still improve"
    return f"{loss.name} {past}; {judged.name} {state}, and going on is expected to {verb} it by {amount}"


def other_size(curve: Curve, options: Options, better: Recommendation | None) -> str:
    if better is None or 1 / OTHER_SIZE < better.params / curve.params < OTHER_SIZE:
        return ""
    doubts = {finding.code for finding in better.findings}
    if doubts & _UNTESTED:
        return ""
    model = (
        better.model
        if better.size
        else f"a model of about {format_quantity(float(f'{better.params:.2g}'))} parameters"
    )
    settings = {name: best.value for name, best in better.tuned.items()}
    units = better.seen / (options.seen_per_length or curve.epoch_size)
    # Another model may take other batches, so a count of steps would not carry over.
    if options.length_option != "max_steps" and abs(round(units) - units) <= ROUNDING * units:
        settings = {options.length_option: round(units)} | settings
    else:
        model += f", trained for {epochs_text(better.epochs)}"
    how = f" with {config_text(settings)}" if settings else ""
    best = "may be" if doubts & _UNSETTLED else "is probably"
    return f"For this data and compute, the best choice {best} {model}{how}."


def _moment(curve: Curve) -> str:
    plan = f" of {epoch_text(curve.planned / curve.epoch_size)}" if curve.planned else ""
    return f"Epoch {epoch_text(curve.seen[-1] / curve.epoch_size)}{plan}{_of_source(curve)}: "


def _of_source(curve: Curve) -> str:
    return f" of {curve.scarcest}" if curve.scarcest else ""


def too_short(validations: float) -> str | None:
    """What to tell a run at its start, if it plans too few validations for a verdict before its end."""
    if validations > FEWEST_VALIDATIONS:
        return None
    return (
        f"This run will validate only {counted(max(int(validations), 0), 'time')}, and a verdict needs "
        f"{FEWEST_VALIDATIONS} before the end. Validate more often, such as four times an epoch."
    )


def _chance(chance: float) -> str:
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"


def _duration(seconds: float) -> str:
    if seconds < 5400:
        return counted(round(seconds / 60), "minute")
    return counted(round(seconds / 3600, 1 if seconds < 36000 else 0), "hour")
