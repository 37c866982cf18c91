"""The best hyperparameters for a run, how sure that is, and whether they lie at the edge of those tried."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Points
from ...data.intervals import Interval, interval_tails
from ...data.quantities import value_text
from ...fitting.solver import spread_evenly
from ...forecast.hyperparameters.response import Response
from ...forecast.hyperparameters.space import Axis
from ..findings import Finding, FindingCode

# The best values' rivals: this many along each axis, and this many scattered over all of them.
_ALONG, _SCATTERED, _DRAWS = 11, 60, 300
_CLOSE = np.array([[-0.5], [-0.25], [0.25], [0.5]])
# The best values on average over the doubt are looked for within these e-folds of the likeliest, in turn.
_SAFER_WITHIN = (1.2, 0.3)
# A rival forecast this much worse, in log loss, is uncertain only in how bad it is.
_OUTCLASSED = 0.15
# A value within this many e-folds of another is the same one.
SAME = 0.15


@dataclass(frozen=True, eq=False)
class Rivals:
    """The hyperparameters that could be the best for one run. The first row is the expected best."""

    coordinates: Floats  # (rivals, axes)
    chances: Floats

    @property
    def doubt(self) -> Floats:
        """How far the true best is expected to lie from the first row, along each axis."""
        return np.asarray(np.sqrt(self.chances @ (self.coordinates - self.coordinates[0]) ** 2))

    @classmethod
    def of(cls, response: Response, run: Points, best: Floats | None = None) -> Rivals:
        best = response.search(run)[0] if best is None else best
        axes, (low, high) = len(best), (end[0] for end in response.bounds(run))
        along = np.vstack([np.linspace(low, high, _ALONG), np.clip(best + _CLOSE, low, high)])
        lines = [np.where(np.arange(axes) == axis, along, best) for axis in range(axes)]
        cube = spread_evenly(_SCATTERED * (axes > 1), axes)
        near = np.clip(best + 2.4 * (cube[::2] - 0.5), low, high)
        options = np.vstack([best, *lines, low + (high - low) * cube[1::2], near])
        at = response.at(run[[0] * len(options)], options)
        mean = response.mean(at, level=False)
        kept = np.flatnonzero(mean <= mean[0] + _OUTCLASSED)
        at = response.at(run[[0] * len(kept)], options[kept])
        spreads, directions = np.linalg.eigh(response.covariance(at, at, level=False))
        root = (directions * np.sqrt(np.maximum(spreads, 0))) @ directions.T
        draws = mean[kept] + np.random.default_rng(0).standard_normal((_DRAWS, len(kept))) @ root
        chances = np.bincount(draws.argmin(axis=1), minlength=len(kept)) / _DRAWS
        return cls(options[kept], chances)


def best_values(response: Response, run: Points, level: float) -> dict[str, Interval[float]]:
    """Each with the range in which the true best may lie, among the values tried."""
    rivals, found = Rivals.of(response, run, _best_on_average(response, run)), {}
    for axis, places in zip(response.space.axes, rivals.coordinates.T, strict=True):
        ends = np.quantile(places, interval_tails(level), weights=rivals.chances, method="inverted_cdf")
        # A rival that wins stands for the values around it too.
        low, high = np.clip(ends + np.array([-SAME, SAME]), places.min(), places.max())
        value, low, high = (usable(axis, place) for place in (places[0], low, high))
        found[axis.name] = Interval(value, min(value, low), max(value, high))
    return found


def _best_on_average(response: Response, run: Points) -> Floats:
    best, (low, high) = response.search(run)[0], (end[0] for end in response.bounds(run))
    for reach in _SAFER_WITHIN:
        near = np.clip(best + reach * (2 * spread_evenly(_SCATTERED, len(best)) - 1), low, high)
        at = response.at(run[[0] * len(near)], near)
        best = near[(response.mean(at, level=False) + response.bend(at)).argmin()]
    return np.asarray(best)


def usable(axis: Axis, place: float) -> float:
    """The value at this coordinate, as one would type it. A batch size is one tried, or 2^k or 3 x 2^k."""
    value = float(axis.value(np.asarray(place)))
    nearest = float(axis.tried[np.abs(axis.coordinate(axis.tried) - place).argmin()])
    apart = abs(float(axis.coordinate(np.asarray(nearest))) - place)
    if axis.name != "batch_size":
        return nearest if apart < 0.01 else float(f"{value:.3g}")
    octave = 2.0 ** np.floor(np.log2(value))
    plain = min((octave, 1.5 * octave, 2 * octave), key=lambda size: abs(np.log(size / value)))
    return max(1, round(nearest if apart < 2 * SAME else plain))


def edge_findings(response: Response, best: Mapping[str, Interval[float]]) -> list[Finding]:
    found = []
    for axis in response.space.axes:
        place, (low, high) = float(axis.coordinate(np.asarray(best[axis.name].value))), axis.ends
        above = place > high - SAME
        if not above and (place > low + SAME or not axis.tried[0]):
            continue
        edge, side = (axis.tried[-1], "high") if above else (axis.tried[0], "low")
        beyond = usable(axis, max(place, high) + 0.7 if above else min(place, low) - 0.7)
        where = "at" if min(abs(place - low), abs(place - high)) <= SAME else "above" if above else "below"
        message = (
            f"The best {axis.name} lies {where} the {side}est value tried, "
            f"{value_text(edge)}, so a {side}er one may do better."
        )
        remedy = f"Try {axis.name}={value_text(beyond)}."
        found.append(Finding(FindingCode.TUNING_AT_EDGE, message, remedy))
    return found


def config_text(config: Mapping[str, float]) -> str:
    *others, last = (f"{name}={value_text(value)}" for name, value in config.items())
    return f"{', '.join(others)} and {last}" if others else last
