"""What a run has shown by each of its points. No feature looks at a later point.

The shipped weights are trained on these: after changing one, run `benchmarks.training.forecaster`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.arrays import Floats
from .history import LOSS, MOST_AVERAGED, ONE_PASS, SCORE, TRAIN, History, filled
from .rates import RateFeatures

# Trends weight a validation by its number to these powers: the last spans a few percent of the run so far.
POWERS = np.array([1.0, 3.0, 8.0, 20.0])
# A change in log loss, or in a score, that is small but not negligible.
SMALL = 0.003
# A training loss with less noise than this is always read.
QUIET = 0.01
# Forecasts are for these shares of the way to the end, in log length, so they are closer together at first.
HORIZONS = np.array([0.08, 0.2, 0.35, 0.55, 0.78, 1.0])

SERIES_CHANGES = (
    *("last_step", "second_last_step", "third_last_step"),
    *(f"slope_{power:.0f}" for power in POWERS),
    *("trend_3_less_last", "trend_8_less_last", "last_less_best", "trend_8_less_best", "first_less_last"),
    *("surprise", "typical_rise", "typical_step", "slope_change"),
    *(f"bend_{power:.0f}" for power in POWERS[1:]),
    "gain_from_cuts",
    *(f"extrapolated_gain_{power:.0f}" for power in POWERS[1:]),
)
SERIES_SHAPES = (
    "share_rising",
    "relative_step",
    "relative_slope",
    "since_best",
    "length_since_best",
    "rate_since_best",
    "known",
)
GAP = ("gap", "gap_growth", "gap_slope_3", "gap_slope_8", "gap_slope_20", "gap_share")
MOMENT = (
    *("error", "log_error", "progress", "log_progress", "log_remaining", "log_count", "few_points"),
    *("validations_left", "averaged", "epochs", "first_epoch", "planned_epochs"),
    *("rate", "rate_step", "mean_rate_ahead", "rate_halfway", "rate_at_end", "highest_rate_ahead"),
    *("clock_ahead", "log_clock_ahead", "cuts_on_plateau", "unknown_schedule"),
)
FEATURES = (
    *(f"{series}.{name}" for name in SERIES_CHANGES + SERIES_SHAPES for series in ("loss", "score", "train")),
    *GAP,
    *MOMENT,
)
# A forecast is a mix of these changes, so that it is as fine or as steep as the curve itself.
TRENDS = (
    "slope_3",
    "slope_8",
    "slope_20",
    "gap_slope_8",
    "trend_3_less_last",
    "surprise",
    "constant",
    "decay",
    "cuts",
)


class Features(NamedTuple):
    inputs: Floats  # (point, FEATURES)
    trends: Floats  # (point, loss or score, TRENDS)
    last: Floats  # (point, loss or score): the latest value, from which changes are measured


def squashed(changes: Floats) -> Floats:
    return np.arcsinh(changes / SMALL) / 3


def features_of(history: History, rates: RateFeatures) -> Features:
    """Arrays within are shaped (series, point), or (power, series, point)."""
    known, started = ~np.isnan(history.values), history.measured > 0
    points = np.arange(len(history.seen))
    previous = np.maximum(points - 1, 0)

    def before(x: NDArray[Any]) -> NDArray[Any]:
        return x.take(previous, axis=-1)

    values = filled(history.values)  # points before a series starts are masked below
    gap, wobble = values[LOSS] - values[TRAIN], history.wobble
    # A training loss that is mostly noise would pass for a noisy run.
    started[TRAIN] &= wobble[TRAIN] < np.maximum(QUIET + 2 * wobble[LOSS], (gap - gap[0]) / 4)
    size = np.maximum(history.count - before(history.count), 1)
    weights = known * (size * history.count ** POWERS[:, None])[:, None] + 1e-30
    total = weights.cumsum(axis=2)

    level, slope = _lines(rates.log_clock - rates.log_clock[0], values, weights, total)
    step = values - before(values)
    second_step = before(step)
    third_step = before(second_step)
    expected = before(level[2]) + before(slope[2]) * (rates.log_clock - before(rates.log_clock))
    jolts = np.array([abs(values - expected), abs(step), np.maximum(step, 0), step > 0])
    surprise, typical_step, typical_rise, share_rising = (weights[1] * jolts).cumsum(axis=2) / total[1]
    best = np.minimum.accumulate(values, axis=1)
    at_best = np.maximum.accumulate(points * ((best < before(best)) | ~before(started)), axis=1)
    best[:2] = np.fmin(best[:2], history.lowest)
    reach = rates.clock_ahead / (1 + rates.clock_ahead / 2)

    # What sudden cuts of the rate have bought for each e-fold, beyond the step before them.
    log_rate = np.log(rates.now + 0.02)
    fall = before(log_rate) - log_rate
    cut = np.maximum(fall - 2 * np.maximum(before(fall), 0) - 0.2, 0) * (points > 3)
    bought = (cut > 0) * (second_step - step) + before(cut > 0) * (third_step - step)
    from_cuts = bought.cumsum(axis=1) / (cut.cumsum() + 0.5)

    changes = [
        *(step, second_step, third_step, *slope, *(level[1:3] - values)),
        *(values - best, level[2] - best, values[:, :1] - values),
        *(surprise, typical_rise, typical_step, slope[3] - before(slope[3])),
        *(slope[1:] - slope[:-1]),
        from_cuts,
        *(best - level[1:] - slope[1:] * reach),
    ]
    shapes = [
        2 * share_rising,
        np.tanh(step / (typical_step + 1e-5) / 2),
        np.tanh(slope[2] / (abs(slope[1]) + 1e-4) / 2),
        np.log1p(points - at_best) / 2,
        np.tanh(np.log(history.seen / history.seen[at_best])),
        2 * (rates.now - rates.now[at_best] * rates.peak[at_best] / rates.peak),
        known,
    ]
    by_series = np.concatenate([squashed(np.array(changes)), shapes]) * started
    widening = (slope[1:, LOSS] - slope[1:, TRAIN]) * started[TRAIN]
    gaps = np.array([*squashed(np.array([gap, gap - gap[0], *widening])), 2 * np.tanh(gap / 2)])
    error = values[SCORE].clip(0, 1)
    errors = (
        np.array([2 * error - 1, np.log(error + 0.005) / 2 + 1]) * started[SCORE] * history.has_floor(SCORE)
    )
    moment = _moment(history, rates, size, log_rate, fall)
    inputs = np.concatenate([by_series.reshape(-1, len(points)), gaps * started[TRAIN], errors, moment])

    trends = np.empty((len(TRENDS), 2, len(points)))
    trends[:3], trends[3] = slope[1:, :2] * reach, np.tanh(widening[1]) * reach / 5
    trends[4], trends[5], trends[6] = level[1, :2] - values[:2], surprise[:2], 0.03 * np.sqrt(reach)
    decay = np.maximum(1 - rates.ahead[:, -1] / (rates.now + 0.02), 0) * np.sqrt(rates.now)
    trends[7], trends[8] = 0.03 * decay, from_cuts[:2] * decay / 2
    return Features(inputs.T, trends.T, values[:2].T)


def _lines(x: Floats, values: Floats, weights: Floats, total: Floats) -> tuple[Floats, Floats]:
    """The height and slope at each point of a weighted line through the points so far."""
    y = values - values[:, :1]
    # A spike is known to be one only at the next point, so it counts in full until then.
    calm = y.copy()
    calm[:, 1:-1] = np.minimum(y[:, 1:-1], np.maximum(y[:, :-2], y[:, 2:]))
    terms = np.empty((4, 1, *y.shape))
    terms[0], terms[1], terms[2], terms[3] = x, x * x, calm, x * calm
    mean_x, mean_xx, mean_y, mean_xy = (weights * terms).cumsum(axis=3) / total
    spike = weights * (y - calm) / total
    mean_y, mean_xy = mean_y + spike, mean_xy + spike * x
    slope = (mean_xy - mean_x * mean_y) / (np.abs(mean_xx - mean_x**2) + 1e-9)
    return values[:, :1] + mean_y + slope * (x - mean_x), slope.clip(-20, 20)


def _moment(history: History, rates: RateFeatures, size: Floats, log_rate: Floats, fall: Floats) -> Floats:
    progress, count, epochs = history.progress, history.count, history.seen / history.epoch_size
    ahead = (np.log(rates.ahead + 0.02) - log_rate[:, None]) / 2
    return np.array(
        [
            2 * progress - 1,
            np.log(progress + 0.005) / 2 + 1,
            np.log(1.02 - progress) / 2 + 0.5,
            np.log(np.minimum(count, 1000)) / 2 - 1,
            2 / count,
            np.log1p(np.minimum(count * (1 - progress) / progress, 1000)) / 2 - 1,
            np.log(np.minimum(size, MOST_AVERAGED)) / 2,
            2 * np.tanh(np.log(epochs) / 3 - 0.6),
            epochs < ONE_PASS,
            2 * np.tanh(np.log(epochs / progress) / 3 - 0.8),
            2 * rates.now - 1,
            np.tanh(-3 * fall),
            ahead.sum(axis=1) / ahead.shape[1],
            ahead[:, ahead.shape[1] // 2],
            ahead[:, -1],
            ahead.max(axis=1),
            np.minimum(rates.clock_ahead, 5) / 2,
            np.log(rates.clock_ahead + 0.003) / 2 + 0.5,
            np.full(len(count), rates.on_plateau),
            np.full(len(count), rates.guessed),
        ]
    )
