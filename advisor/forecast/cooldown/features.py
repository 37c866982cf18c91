"""What a run showed up to some of its points, as the inputs of the network that forecasts a decay's end.

After changing a feature, rebuild the weights with `python -m benchmarks.training.cooldown`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Ints
from ..curve.history import LOSS, TRAIN, History, filled

# How far back, in log length, each trend looks.
_SPANS, REACHES = ("short", "middle", "long"), np.array([0.1, 0.25, 0.6])
# A small change in log loss, and little noise; they bring the inputs near 1.
SMALL, QUIET = 0.02, 0.002
# Beyond these counts of validations and of epochs, and this multiple of the run so far, all runs are alike.
MOST_POINTS, MOST_EPOCHS, MOST_AHEAD = 40, 40, 4


class State(NamedTuple):
    """One row for each point that was asked for. All but the first two are of the followed series."""

    inputs: dict[str, Floats]
    seen: Floats
    last: Floats
    best: Floats
    level: Floats
    slope: Floats
    noise: Floats


def state_at(history: History, series: int, points: Ints) -> State:
    """A row uses no later point. `series` is the loss or the score, and has a value at each of `points`."""
    seen, rows = history.seen, [series, LOSS, TRAIN]
    values, known = filled(history.values[rows]), history.measured[rows][:, points] > 0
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
    jitter, recent = abs(np.diff(values[0], 3)) / 3.6, weights[:, 1, 3:]
    noise = recent @ jitter / (recent.sum(axis=1) + 1e-9)

    level, last, lowest = levels[0, 0], values[0, points], np.minimum.accumulate(values[0])
    best = np.maximum.accumulate(np.where(values[0] <= lowest, np.arange(len(seen)), 0))[points]
    logged = np.ones(len(seen)) if history.lr is None else history.lr
    rate = filled(logged[None])[0] + 1e-12
    rate, climb = rate / np.maximum.accumulate(rate), np.log(np.fmax(logged, 1e-12))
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
        "epochs": np.log(np.clip(seen[points] / history.epoch_size, 1, MOST_EPOCHS)) - 2,
        "plan ahead": np.log(np.clip((history.planned or np.inf) / seen[points], 1, MOST_AHEAD)),
        "rate": rate[points],
        "rate slope": np.tanh(to_slope[:, 0] @ climb),
    }
    recently = values[:, [earlier, before, points]]
    steps, trends = _squashed(2 * np.diff(recently, axis=1) * known[:, None]), _squashed(slopes / 2)
    for index, name in enumerate(("followed", "loss", "training")):
        inputs[f"{name} step"], inputs[f"{name} step before"] = steps[index, 1], steps[index, 0]
        inputs |= {f"{name} slope {span}": trends[index, row] for row, span in enumerate(_SPANS)}
    # The share of the training loss's fall that still reaches the validation loss.
    transfer = 2 * np.tanh(slopes[1] / (abs(slopes[2]) + SMALL)) * paired
    flattening = np.tanh(slopes[0] / (values[0, 0] - lowest[points] + SMALL) * 3)
    for row, span in enumerate(_SPANS):
        inputs[f"transfer {span}"], inputs[f"flattening {span}"] = transfer[row], flattening[row]
    return State(inputs, seen[points], last, lowest[points], level, slopes[0, 1], noise)


def decay_inputs(
    history: History, series: int, state: State, start: Floats, end: Floats, now: Floats | float
) -> tuple[dict[str, Floats], Floats, Floats]:
    """For decays between these lengths; and the level from which their outcomes count, and its scale.

    `state` is at each start, or at `now` where that comes first. A branch from the past is measured against
    what its trunk went on to do, which says more than any trend at its start.
    """
    known = ~np.isnan(history.values[series])
    seen, values = history.seen[known], history.values[series, known]
    passed = np.clip((now - start) / (end - start), 0, 1)
    shares = np.minimum(np.array([0.25, 0.5, 0.75, 1])[:, None], passed)
    went = np.where(passed > 0, np.interp(start + shares * (end - start), seen, values), state.level)
    level, wait, length = went[1:].min(axis=0), np.log(start / state.seen).clip(0), np.log(end / start)
    travelled, later = np.append(0, abs(values[1:] - values[:-1]).cumsum()), np.minimum(2 * end - start, now)
    way, points = (
        np.interp(later, seen, x) - np.interp(start, seen, x) for x in (travelled, np.arange(len(seen)))
    )
    noise = np.where(passed > 0, np.minimum(state.noise + 0.01, way / np.maximum(points, 1e-9)), state.noise)
    ahead = wait + length * (1 - passed)
    scale = 0.004 + noise / 2 + abs(state.slope) * ahead / 4 + wait / 20 + (went[1:].max(axis=0) - level) / 4
    own = {"wait": 3 * wait, "length": 3 * np.minimum(length, 1), "passed": passed}
    own |= {
        "slope in scales": np.arcsinh(state.slope * (wait + length / 2) / scale),
        "noise in scales": np.arcsinh(state.noise / scale),
        "start in scales": np.arcsinh((state.level - level) / scale),
        "last in scales": np.arcsinh((state.last - level) / scale),
        "best in scales": np.arcsinh((state.best - level) / scale),
    }
    own |= {f"trunk went on {index}": x for index, x in enumerate(np.arcsinh((went - level) / scale))}
    return state.inputs | own, level, scale


def _squashed(changes: Floats) -> Floats:
    return np.arcsinh(changes / SMALL) / 2
