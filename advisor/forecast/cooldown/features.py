"""What a run showed up to some of its points, as the inputs of the network that forecasts a decay's end.

After changing a feature, rebuild the weights with `python -m benchmarks.training.cooldown`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Ints
from ..curve.history import LOSS, TRAIN, History

# How far back, in log length, the short, middle and long trends look.
REACHES = np.array([0.1, 0.25, 0.6])
# A small change in log loss, and little noise; they bring the inputs near 1.
SMALL, QUIET = 0.02, 0.002
# Beyond these counts of validations and of epochs, and this multiple of the run so far, all runs are alike.
MOST_POINTS, MOST_EPOCHS, MOST_AHEAD = 40, 40, 4


class State(NamedTuple):
    """One row for each point that was asked for. `level`, `slope` and `noise` are of the followed series."""

    inputs: dict[str, Floats]
    seen: Floats
    level: Floats
    slope: Floats
    noise: Floats


def state_at(history: History, series: int, points: Ints) -> State:
    """A row uses no later point. `series` is the loss or the score, and has a value at each of `points`."""
    seen, values = history.seen, _filled(history.values[[series, LOSS, TRAIN]])
    known = ~np.isnan(values[:, points])
    values = np.nan_to_num(_filled(values[:, ::-1])[:, ::-1])
    back = (np.log(seen) - np.log(seen[points, None]))[:, None]
    # The point before the last always counts, however sparse validation is.
    before, earlier = np.maximum(points - 1, 0), np.maximum(points - 2, 0)
    reaches = np.maximum(REACHES, np.log(seen[points] / seen[before])[:, None] * (0.25 + REACHES))[..., None]
    weights = np.exp(np.minimum(back, 0) / reaches) * (back <= 0)
    weights /= weights.sum(axis=2, keepdims=True)
    centre = (weights * back).sum(axis=2, keepdims=True)
    to_slope = (
        weights * (back - centre) / ((weights * (back - centre) ** 2).sum(axis=2, keepdims=True) + 1e-9)
    )
    # Both are shaped (series, reach, point).
    slopes, levels = (to_slope @ values.T).T, ((weights - centre * to_slope) @ values.T).T
    slopes *= known[:, None]
    # Third differences are blind to the curve's own bend.
    jitter = np.abs(np.r_[0, 0, 0, np.diff(values[0], 3)][: len(seen)]) / 3.6
    recent = weights[:, 1] * (np.arange(len(seen)) > 2)
    noise = recent @ jitter / (recent.sum(axis=1) + 1e-9)

    level, last, lowest = levels[0, 0], values[0, points], np.minimum.accumulate(values[0])
    best = np.maximum.accumulate(np.where(values[0] <= lowest, np.arange(len(seen)), 0))[points]
    rate = np.ones(len(seen)) if history.lr is None else np.nan_to_num(_filled(history.lr[None])[0])
    rate = (rate + 1e-12) / (np.maximum.accumulate(rate) + 1e-12)
    climb = np.zeros(len(seen)) if history.lr is None else np.log(np.nan_to_num(history.lr).clip(1e-12))
    paired = known[1] & known[2]
    inputs = {
        "above its best": _squashed(last - lowest[points]),
        "above its trend": _squashed(last - levels[0, 1]),
        "fall so far": _squashed((values[0, 0] - level) / 4),
        "time since best": 2 * np.minimum(np.log(seen[points] / seen[best]), 1),
        "points since best": np.minimum(points - best, 5) / 2,
        "noise": np.log1p(noise / QUIET) / 2,
        "gap": _squashed((levels[1, 0] - levels[2, 0]) * paired / 4),
        "has loss": 1.0 * known[1],
        "has training loss": 1.0 * paired,
        "points": np.log(np.minimum(points + 1, MOST_POINTS)) - 2,
        "epochs": np.log(np.clip(seen[points] / history.unique, 1, MOST_EPOCHS)) - 2,
        "plan ahead": np.log(np.clip((history.planned or np.inf) / seen[points], 1, MOST_AHEAD)),
        "rate": rate[points],
        "rate slope": np.tanh(to_slope[:, 0] @ climb),
    }
    for index, name in enumerate(("followed", "loss", "training")):
        step = values[index, points] - values[index, before]
        inputs[f"{name} step"] = _squashed(2 * step * known[index])
        inputs[f"{name} step before"] = _squashed(
            2 * (values[index, before] - values[index, earlier]) * known[index]
        )
        for reach, slope in zip(REACHES, slopes[index], strict=True):
            inputs[f"{name} slope {reach}"] = _squashed(slope / 2)
    for index, reach in enumerate(REACHES):
        # The share of the training loss's fall that still reaches the validation loss.
        inputs[f"transfer {reach}"] = 2 * np.tanh(slopes[1, index] / (abs(slopes[2, index]) + SMALL)) * paired
        inputs[f"flattening {reach}"] = np.tanh(
            slopes[0, index] / (values[0, 0] - lowest[points] + SMALL) * 3
        )
    return State(inputs, seen[points], level, slopes[0, 1], noise)


def decay_inputs(
    history: History, series: int, state: State, start: Floats, end: Floats, now: Floats | float
) -> tuple[dict[str, Floats], Floats]:
    """For decays between these lengths, and the scale of their outcomes.

    `state` is at each start, or at `now` where that comes first. A branch from the past also sees how the
    trunk went on.
    """
    known = ~np.isnan(history.values[series])
    passed = np.clip((now - start) / (end - start), 0, 1)
    shares = np.minimum(np.array([0.25, 0.5, 0.75, 1])[:, None], passed)
    went = np.interp(start + shares * (end - start), history.seen[known], history.values[series, known])
    went = (went - state.level) * (passed > 0)
    wait, length = np.log(start / state.seen).clip(0), np.log(end / start)
    scale = 0.004 + state.noise / 2 + abs(state.slope) * (wait + length) / 4 + wait / 20 + abs(went[1]) / 4
    own = {"wait": 3 * wait, "length": 3 * np.minimum(length, 1), "passed": passed}
    own |= {
        "slope in scales": np.arcsinh(state.slope * (wait + length / 2) / scale),
        "noise in scales": state.noise / scale,
    }
    own |= {f"trunk went on {index}": np.arcsinh(change / scale) for index, change in enumerate(went)}
    return state.inputs | own, scale


def _filled(values: Floats) -> Floats:
    """Each gap takes the value before it."""
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[1])), axis=1)
    return np.take_along_axis(values, latest, axis=1)


def _squashed(changes: Floats) -> Floats:
    return np.arcsinh(changes / SMALL) / 2
