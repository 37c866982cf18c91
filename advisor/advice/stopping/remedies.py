"""What may buy more than a stop: averaging the weights of a noisy run, and a longer plan for a short one."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...data.curves import Curve
from ...data.metrics import CLEAR
from ...forecast.curve.history import LOSS, SCORE, filled
from ...forecast.curve.outlook import Outlook, foresee
from ...forecast.schedule import Schedule
from .metric_state import MetricState, logged
from .options import Options
from .rules import sampling_noise
from .study_forecast import StudyForecast
from .verdict import FEWEST_VALIDATIONS

# Noise is measured on so many of the latest validations, at least and at most.
FEWEST, MOST = 8, 16
# The median third difference of noise, in standard deviations. It is blind to the curve's own bend.
THIRD_DIFFERENCE = 3.0
# A rate that ends under this share of its peak takes the noise out by itself.
COOLED = 0.3
# An average reaches back over about this share of the run.
AVERAGED_SHARE, DECAYS = 0.03, np.array([0.9, 0.97, 0.99, 0.997, 0.999])
# A run is still learning fast if twice the length would buy this much of its loss, or of its score's range.
WORTH_DOUBLING = {LOSS: 0.05, SCORE: 0.02}


def averaging(
    curve: Curve, outlooks: Mapping[int, Outlook], states: Mapping[int, MetricState], options: Options
) -> str | None:
    """The loss shows the noise of the weights better than a score, which has that of its examples too."""
    target = min(outlooks)
    outlook, state, raw = outlooks[target], states[target], logged(curve, target)
    latest = raw[~np.isnan(raw)][FEWEST_VALIDATIONS:][-MOST:]
    cools = outlook.rates.ahead[-1, -1] < COOLED and state.harm < 0.5
    if options.averaging is None or len(latest) < FEWEST or cools:
        return None
    values = np.log(outlook.history.scales[target].to_loss(latest))
    noise = float(np.median(abs(np.diff(values, 3)))) / THIRD_DIFFERENCE
    if not noise > max(CLEAR, sampling_noise(outlook.history, target)[-1]):
        return None
    steps = (curve.planned or curve.seen[-1]) / options.seen_per_step if options.seen_per_step else 3000
    decay = DECAYS[abs(np.log((1 - DECAYS) * AVERAGED_SHARE * steps)).argmin()]
    return (
        f"From one validation to the next, {state.name} wanders by about {state.amount(noise)}, and "
        f"averaging the weights usually gains that much or more. "
        f"To add it, {options.averaging.format(decay=decay)}."
    )


def train_longer(
    curve: Curve, outlook: Outlook, state: MetricState, study: StudyForecast | None, options: Options
) -> str | None:
    """For a run that has finished."""
    history, target = outlook.history, outlook.target
    if state.validations < FEWEST_VALIDATIONS or state.has_slipped or state.stuck:
        return None
    # As if it went through its schedule once more.
    progress, rates = history.progress, outlook.rates.now
    again = Schedule("", np.append(progress, 1 + progress) / 2, np.tile(rates, 2))
    doubled = foresee(replace(history, planned=2 * float(curve.seen[-1])), again, None, 1)[target]
    # The next doubling seldom buys more than the last.
    values = filled(history.values)[target]
    second_half = np.interp(-math.log(2), np.log(progress), values) - values[-1]
    gain = float(min(doubled.gain_quantiles([0.5])[0], second_half))
    shortened = study and study.best_length and study.best_length.epochs * curve.epoch_size <= curve.seen[-1]
    if shortened or gain < max(WORTH_DOUBLING[target], sampling_noise(history, target)[-1]):
        return None
    units = round(2 * curve.seen[-1] / (options.seen_per_length or curve.epoch_size))
    longer = "A plan twice as long"
    # More epochs or steps of a mixture's loaders would repeat the data that is meant to be fresh.
    if not curve.sources and (options.seen_per_length or curve.seen[-1] >= 0.9 * curve.epoch_size):
        longer += f" ({options.length_option}={units})"
    verb = "raise" if state.mode == "max" else "lower"
    amount = state.amount(gain if state.points else -math.expm1(-gain))
    return (
        f"It was still learning fast. {longer} should {verb} {state.name} by roughly {amount} or more, and a "
        "higher learning rate may buy part of that at no cost."
    )
