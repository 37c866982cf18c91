"""What a run's points so far show, beside what its neighbours showed at the same share of their length.

The prior's weights are trained on these columns: after changing one, run `benchmarks.train_prior`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...data.arrays import Floats
from ...data.curves import FINISHED_SHARE
from ..rates import GRID, IDLE_RATE, rates_at, summed
from ..schedule import Schedule
from .smoothing import Trace

# How far back, in log progress, the short, middle and long trends look.
REACHES = np.array([0.12, 0.35, 0.9])
# A typical change in log loss, and typical noise; they bring the prior's inputs near 1.
TYPICAL, TYPICAL_NOISE = 0.03, 0.003


class Signs(NamedTuple):
    """Arrays or tensors shaped (horizon, run, ...); the last run is the one to forecast."""

    # Pure numbers that describe the moment and the horizon.
    state: Any
    # Changes in log loss by the horizon, were one trend to go on alone.
    trends: Any
    # How each run differs from the last in size, data, length and loss.
    place: Any
    noise: Any
    # The change in log loss that each run went on to have, and 1 where it got that far.
    change: Any
    known: Any


def read_signs(
    own: Trace, others: Sequence[Trace], horizons: Floats, schedule: Schedule | None = None
) -> tuple[Signs, float]:
    """Also gives the run's smoothed log loss now, from which changes are measured."""
    runs, count = [*others, own], len(own.progress)
    times = np.log(np.r_[own.progress, horizons])
    history, future = np.hsplit(np.array([_resampled(times, run) for run in runs]), [count])
    gaps, has_gap = _gaps(runs)
    rates, clocks = _rates_and_clocks(own, others, horizons, schedule)

    to_level, to_slope = _local_lines(times[:count])
    level, middle_level, _ = (history @ to_level).T
    pace = np.maximum(clocks[:, :count] @ to_slope, IDLE_RATE)
    slopes, widening = (history @ to_slope / pace).T, (gaps @ to_slope / pace).T
    gap, noise = gaps @ to_level[:, 0], _noise(times[:count], history)
    rate, rate_ahead = rates[:, count - 1], rates[:, count:].T
    ahead = clocks[:, count:].T - clocks[:, count - 1]
    reach = ahead / (1 + ahead / 2)
    params, unique, planned = np.array([run.place for run in runs]).T
    epochs = planned - unique + times[count - 1 :, None]

    state = _stacked(
        *_squashed(np.r_[slopes, widening]),
        _squashed(gap) / 2,
        gap * 2,
        has_gap,
        _squashed(level - history.min(axis=1)),
        _squashed(history[:, -2:][:, 0] - history[:, -1]) / 2,
        np.log(noise / TYPICAL_NOISE + 0.1) / 2,
        np.tanh(epochs[0] / 2 - 1) * 2,
        np.tanh(epochs[1:] / 2 - 1) * 2,
        np.log(ahead + 0.01) / 2 + 0.5,
        np.minimum(ahead, 4),
        rate,
        np.sqrt(rate_ahead),
        np.tanh(rates[:, :count] @ to_slope[:, 1]),
        2 / count,
        shape=ahead.shape,
    )
    trends = _stacked(
        *(slopes[:, None] * reach),
        *(widening[:, None] * reach / 3),
        TYPICAL * reach,
        np.maximum(gap, 0) * reach / 5,
        TYPICAL * (rate - rate_ahead),
        TYPICAL * (np.sqrt(rate) - np.sqrt(rate_ahead)),
        noise * (rate - rate_ahead),
        history[:, -1] - level,
        middle_level - level,
        shape=ahead.shape,
    )
    place = _stacked(params, unique, planned, epochs[0], params - unique, level * 10, shape=ahead.shape)
    known = horizons[:, None] * FINISHED_SHARE <= np.array([*(run.progress[-1] for run in others), 0])
    lately = rates[:, :count] @ to_level[:, 1].clip(0)
    noise_ahead = noise * np.sqrt((rate_ahead + IDLE_RATE) / (lately + IDLE_RATE))
    change = np.where(known, future.T - level, 0)
    return Signs(state, trends, place - place[:, -1:], noise_ahead, change, known * 1.0), float(level[-1])


def _stacked(*columns: Floats | float, shape: tuple[int, ...]) -> Floats:
    result = np.empty((*shape, len(columns)))
    for index, column in enumerate(columns):
        result[..., index] = column
    return result


def _squashed(changes: Floats) -> Floats:
    return np.arcsinh(changes / TYPICAL) / 2


def _resampled(times: Floats, run: Trace) -> Floats:
    """Linear in log progress, also before the run's first point."""
    at, values = np.log(run.progress), run.log_loss
    result = np.interp(times, at, values)
    if times[0] < at[0] and len(at) > 1:
        result += np.minimum(times - at[0], 0) * (values[1] - values[0]) / (at[1] - at[0])
    return result


def _gaps(runs: Sequence[Trace]) -> tuple[Floats, Floats]:
    """Neighbours' train losses are of use only if the last run has its own."""
    own = runs[-1]
    gaps, has_gap = np.zeros((len(runs), len(own.progress))), np.zeros(len(runs))
    for row, run in enumerate(runs):
        if own.gap is not None and run.gap is not None:
            gaps[row], has_gap[row] = np.interp(own.progress, run.progress, run.gap), 1
    return gaps, has_gap


def _rates_and_clocks(
    own: Trace, others: Sequence[Trace], horizons: Floats, schedule: Schedule | None
) -> tuple[Floats, Floats]:
    """Each run's rate and log summed rate, at the last run's points and then at the horizons."""
    progress = np.minimum(np.r_[own.progress, horizons], 1)
    grid = np.union1d(GRID, progress)
    rates = np.array([*(rates_at(grid, run) for run in others), rates_at(grid, own, schedule, others)])
    columns = np.searchsorted(grid, progress)
    return rates[:, columns], np.log(summed(rates, grid)[:, columns])


def _local_lines(times: Floats) -> tuple[Floats, Floats]:
    """Weights, (point, reach), that give the height and the slope of a line through the latest points."""
    back = (times - times[-1])[:, None]
    # The point before the last always counts, however sparse validation is.
    weights = np.exp(back / np.maximum(REACHES, -back[-2:][0] / 4))
    weights /= weights.sum(axis=0)
    centre = (weights * back).sum(axis=0)
    slope = weights * (back - centre) / ((weights * (back - centre) ** 2).sum(axis=0) + 1e-12)
    return weights - centre * slope, slope


def _noise(times: Floats, history: Floats) -> Floats:
    """The scatter of the latest points, from third differences, which a smooth bend does not feed."""
    count = len(times)
    if count < 4:
        return np.full(len(history), TYPICAL_NOISE)
    rows = np.arange(max(0, count - 20), count - 3)[:, None] + np.arange(4)
    contrast = 1 / (times[rows][:, :, None] - times[rows][:, None, :] + np.eye(4)).prod(axis=2)
    contrast /= np.linalg.norm(contrast, axis=1, keepdims=True)
    weights = np.exp(2 * (times[rows[:, 0]] - times[rows[-1, 0]]))
    typical = np.abs((history[:, rows] * contrast).sum(axis=2)) @ weights / weights.sum()
    return np.asarray(np.sqrt(np.pi / 2) * typical)
