"""How far a run's log loss will move by each horizon.

A small network, trained on many sweeps, says how much of each present trend lasts and how unsure that is.
What it gets wrong on the study's other runs is carried over to this one by a Gaussian process.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from ...data.arrays import Floats
from .features import TYPICAL, Signs

# Errors follow Student's t with this many degrees of freedom, since curves spike and turn unannounced.
FREEDOM = 6
# The mean of sqrt(1 + t^2) for that t, by which skewing moves its mean.
MEAN_HYPOT = 1.455
# No forecast of log loss is surer than this variance.
LEAST_VARIANCE = 1e-6


class Prediction(NamedTuple):
    """The change in log loss, one value a horizon."""

    change: Any
    # The squared scale of the error, and the part of it that is noise.
    variance: Any
    noise: Any
    # Above 0, a miss upward can be larger than one downward, as where a curve may yet overfit.
    skew: Any


def skewed(t: Floats | float, skew: Floats) -> Floats:
    """Student's t leant to one side by sinh(arcsinh(t) + skew), and moved back to a mean of 0."""
    return np.asarray(t * np.cosh(skew) + (np.hypot(t, 1) - MEAN_HYPOT) * np.sinh(skew))


@cache
def shipped_weights() -> dict[str, Floats]:
    text = (files(__package__) / "prior.json").read_text("utf-8")
    return {name: np.array(values) for name, values in json.loads(text).items()}


def predict(signs: Signs, weights: Mapping[str, Any], xp: Any = np) -> Prediction:
    """For the last run of `signs`. `xp` is numpy, or torch while the weights are trained."""
    hidden = xp.tanh(signs.state @ weights["first"] + weights["first_bias"])
    hidden = hidden + xp.tanh(hidden @ weights["second"] + weights["second_bias"])
    output = hidden @ weights["output"] + weights["output_bias"]
    expected = (output[..., 5:] * signs.trends).sum(-1)
    shared, private = TYPICAL * xp.exp(output[..., 0]), TYPICAL / 3 * xp.exp(output[..., 1])
    noise = (signs.noise * xp.exp(output[..., 2])) ** 2

    identity = xp.eye(signs.known.shape[-1])
    covariance = (
        _outer(shared) * _likeness(signs, weights, xp)
        + _products(signs.trends @ weights["trend_mix"])
        + identity * (private**2 + noise + LEAST_VARIANCE / 10)[..., None]
    )
    # A run that did not reach a horizon is cut loose from the others there.
    among_known = covariance * _outer(signs.known) + identity * (1 - signs.known)[..., None]
    missed, link = (signs.change - expected) * signs.known, covariance[..., -1] * signs.known
    solved = xp.linalg.solve(among_known, xp.stack([missed, link], -1))
    change = expected[..., -1] + (link * solved[..., 0]).sum(-1)
    variance = abs(covariance[..., -1, -1] - (link * solved[..., 1]).sum(-1))
    # A study whose runs surprised the network gets wider intervals, and a predictable one narrower.
    trust = xp.exp(weights["trust"])
    surprise = (trust + (missed * solved[..., 0]).sum(-1)) / (trust + signs.known.sum(-1))
    unexplained = variance / covariance[..., -1, -1]
    skew = xp.tanh(output[..., -1, 3] * unexplained + output[..., -1, 4])
    return Prediction(change, variance * surprise + LEAST_VARIANCE, noise[..., -1] * surprise, skew)


def _likeness(signs: Signs, weights: Mapping[str, Any], xp: Any) -> Any:
    """Runs err alike when they are near in size, data and length, or are in the same state."""

    def near(coordinates: Any) -> Any:
        lengths = (coordinates**2).sum(-1)
        squared = lengths[..., :, None] + lengths[..., None, :] - 2 * _products(coordinates)
        distance = xp.sqrt(abs(squared) + 1e-4)
        return (1 + distance) * xp.exp(-distance)

    by_place = near(signs.place * xp.exp(weights["place_scales"]))
    by_state = near((signs.state - signs.state[..., -1:, :]) * xp.exp(weights["state_scales"]))
    place, state, both = xp.exp(weights["amplitudes"])
    drift = _products(signs.place * xp.exp(weights["drift_scales"]))
    return place * by_place + state * by_state + both * by_place * by_state + drift


def _outer(values: Any) -> Any:
    return values[..., :, None] * values[..., None, :]


def _products(rows: Any) -> Any:
    return rows @ rows.mT
