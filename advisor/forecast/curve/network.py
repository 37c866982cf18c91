"""The forecaster's two networks. Each function takes NumPy arrays, or torch tensors while it is trained.

The first reads one run alone. The second corrects it by what the first got wrong on the study's other runs,
carried over by a Gaussian process.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...data.arrays import Floats
from .features import HORIZONS, SMALL, TRENDS

Weights = Mapping[str, Any]

# The networks give the chance of passing each of these: in the gain on the best so far, in how far the run
# ends above its best, and in the share of the way to the end, in log length, at which that best comes.
GAINS = np.array([0, 0.001, 0.002, 0.004, 0.007, 0.01, 0.02, 0.035, 0.06, 0.1, 0.16, 0.25, 0.5, 1, 2])
RISES = np.array([0.003, 0.01, 0.03, 0.1])
TURNS = np.array([0.08, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97])
CHANCES = len(GAINS) + len(RISES) + len(TURNS)
# For each horizon, the weight of each trend and the log distance to either end of the interval.
PER_HORIZON = len(TRENDS) + 2
OUTPUTS = len(HORIZONS) * PER_HORIZON + CHANCES


class Prediction(NamedTuple):
    """One row a point, for the loss or for the score."""

    # The median change by each horizon, and the logs of how far below and above it the 90% interval ends.
    change: Any
    log_below: Any
    log_above: Any
    # Log odds, for GAINS, RISES and TURNS in turn.
    odds: Any


class Outcomes(NamedTuple):
    """What a run went on to do after each of its points, which a `Prediction` is of."""

    change: Floats  # (point, HORIZONS)
    # On the best so far; the end over the best of all; and where that best comes, as `HORIZONS` measures it.
    gain: Floats
    rise: Floats
    turn: Floats


class Precedents(NamedTuple):
    """The study's runs at the same share of their length; shaped (point, run, ...), the last run our own."""

    # How a run differs from ours in size, data and length, and how it stood then.
    place: Any
    state: Any
    # What the first network went on to miss.
    missed: Any
    # The share of its remaining way that the run went; 0 for our own, and for one that did not get this far.
    known: Any


def encode(inputs: Any, weights: Weights, xp: Any = np) -> Any:
    hidden = _smooth_ramp(_layer(inputs, weights, "first"), xp)
    return hidden + _smooth_ramp(_layer(hidden, weights, "second"), xp)


def predict(hidden: Any, trends: Any, weights: Weights, target: str, xp: Any = np) -> Prediction:
    output = _layer(hidden, weights, target)
    by_horizon = output[:, :-CHANCES].reshape(-1, len(HORIZONS), PER_HORIZON)
    change = (by_horizon[..., 2:] * trends[:, None]).sum(-1)
    widths = by_horizon[..., :2] + xp.log((trends**2).sum(-1) + SMALL**2)[:, None, None] / 2
    return Prediction(change, widths[..., 0], widths[..., 1], output[:, -CHANCES:])


def correct(
    alone: Prediction, hidden: Any, others: Precedents, weights: Weights, target: str, xp: Any = np
) -> Prediction:
    count, known = len(HORIZONS), others.known
    there = (known > 0) * 1.0
    # How far each run may be misjudged in common with the others, and on its own.
    sizes = xp.exp(_layer(others.state[..., :-1], weights, f"{target}.sizes").clip(-4, 4))
    common, own = sizes[..., 0], sizes[..., 1] ** 2 + (1 - known) * sizes[..., 2] ** 2
    covariance = _likeness(others, weights, target, xp) * common[:, None] * common[..., None]
    # A run that did not get this far is cut loose from the others.
    among = covariance * there[:, None] * there[..., None]
    among = among + xp.eye(known.shape[1]) * (own + 1e-3 * common**2 + 1 - there)[..., None]
    link, missed = covariance[..., -1] * there, others.missed * there[..., None]
    final = missed[..., 2 * count - 1]
    solved = xp.linalg.solve(among, xp.concatenate([link[..., None], final[..., None]], -1))
    shares = solved[..., 0]
    nearness = (link / common / common[:, -1:]) ** 3
    nearness = nearness / (abs(nearness).sum(1) + 1e-6)[:, None]
    carried, typical = (shares[:, None] @ missed)[:, 0], (nearness[:, None] @ missed)[:, 0]
    scatter = (abs(nearness)[:, None] @ abs(missed - typical[:, None]))[:, 0, : 2 * count]
    # Four guesses at the miss: by the process, in two units, and from what the runs did, by it or on average.
    scale, borrowed, others_there = spread(alone, xp), shares.sum(1), there.sum(1)
    guesses = xp.concatenate(
        [
            carried[:, count : 2 * count],
            carried[:, :count] * scale,
            carried[:, 2 * count : 3 * count] - alone.change * borrowed[:, None],
            typical[:, 2 * count : 3 * count] - alone.change,
        ],
        1,
    ).reshape(len(scale), -1, count)
    unexplained = abs(1 - (shares * link).sum(1) / covariance[:, -1, -1])
    surprise = (0.01 + abs((solved[..., 1] * final).sum(1))) / (1 + others_there)
    facts = [xp.log(unexplained + 0.01), xp.log(surprise) + 4, xp.log1p(known.sum(1)), 2 * borrowed]
    study = [
        xp.arcsinh(2 * guesses / scale[:, None]).reshape(len(scale), -1) / 2,
        xp.arcsinh(2 * carried[:, 3 * count :]),
        typical[:, 3 * count :],
        xp.log(scatter[:, count:] / scale + 0.05) / 2,
        xp.stack(facts, -1) / 2,
    ]
    mixed = _layer(xp.concatenate(study, -1), weights, f"{target}.study") + _times(
        hidden, weights[f"{target}.own"]
    )
    mixed = _smooth_ramp(mixed, xp)
    mixed = mixed + _smooth_ramp(_layer(mixed, weights, f"{target}.second"), xp)
    informed = (others_there > 0)[:, None]
    output = _layer(mixed, weights, f"{target}.output") * informed
    by_horizon = output[:, :-CHANCES].reshape(-1, 7, count)
    moved = (by_horizon[:, :4] * guesses).sum(1) + guesses[:, 0] + by_horizon[:, 4] * scale / 4
    return Prediction(
        alone.change + moved,
        alone.log_below + by_horizon[:, 5],
        alone.log_above + by_horizon[:, 6],
        alone.odds + 2 * output[:, -CHANCES:],
    )


def chances(odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(odds / 2)


def spread(prediction: Prediction, xp: Any = np) -> Any:
    """Half the width of the interval."""
    return (xp.exp(prediction.log_below) + xp.exp(prediction.log_above)) / 2


def horizons_after(progress: Floats) -> Floats:
    return np.asarray(progress[..., None] ** (1 - HORIZONS))


def outcomes_of(progress: Floats, values: Floats, lowest: Floats, last: Floats) -> Outcomes:
    """`values` may have gaps, and `last` is the latest value at each point."""
    known = ~np.isnan(values)
    at, seen = np.log(progress[known]), values[known]
    best = seen.argmin()
    return Outcomes(
        np.interp(np.log(horizons_after(progress)), at, seen) - last[:, None],
        np.fmax(lowest - lowest[-1], 0),
        np.full(len(progress), seen[-1] - seen[best]),
        (1 - at[best] / np.minimum(np.log(progress), -1e-9)).clip(0, 1),
    )


def _likeness(others: Precedents, weights: Weights, target: str, xp: Any) -> Any:
    """Runs are misjudged alike when they are near in size, data and length, or are in the same state."""

    def near(coordinates: Any) -> Any:
        lengths = (coordinates**2).sum(-1)
        squared = lengths[..., :, None] + lengths[..., None, :] - 2 * coordinates @ coordinates.mT
        distance = xp.sqrt(abs(squared) + 1e-3)
        return (1 + distance) * xp.exp(-distance)

    state = others.state - others.state[:, -1:]
    by_place, by_state = (
        near(others.place @ weights[f"{target}.place"]),
        near(state @ weights[f"{target}.state"]),
    )
    drifts = others.place @ weights[f"{target}.drift"], state @ weights[f"{target}.state_drift"]
    place, alike, both = xp.exp(weights[f"{target}.amplitudes"])
    return place * by_place + by_state * (alike + both * by_place) + sum(x @ x.mT for x in drifts)


def _layer(inputs: Any, weights: Weights, name: str) -> Any:
    return _times(inputs, weights[name]) + weights[f"{name}.bias"]


def _times(rows: Any, matrix: Any) -> Any:
    """Row by row: one larger product would wake NumPy's thread pool, which then spins beside the training."""
    return (rows[..., None, :] @ matrix)[..., 0, :]


def _smooth_ramp(x: Any, xp: Any) -> Any:
    return x * (0.5 + 0.5 * xp.tanh(0.8 * x))
