"""How the best learning rate and batch size move with size and length."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.arrays import Points
from ...data.intervals import Interval
from ...forecast.hyperparameters.response import Response
from .best_values import Rivals

TRENDING = ("lr", "batch_size")
# An axis needs this many e-folds between those two before it has an exponent.
_LEAST_SPAN = 0.5
# The best value is searched for to about this many e-folds, however sure the fit is.
_LEAST_DOUBT = 0.05


@dataclass(frozen=True)
class Trend:
    name: str
    # By "params" and "seen": the exponent and its variance.
    slopes: dict[str, tuple[float, float]]

    def exponents(self, level: float = 0.9) -> dict[str, Interval[float]]:
        """The best value grows as each of these to its power. Axes that the runs do not vary are left out."""
        return {axis: Interval.normal(*slope, level) for axis, slope in self.slopes.items()}


def trends_of(response: Response) -> tuple[Trend, ...]:
    """From the best values a standard deviation to each side of the middle of the runs."""
    runs = response.trials.points
    params, seen, epochs = (np.exp(np.log(x).mean()) for x in (runs.params, runs.seen, runs.epochs))
    sizes, lengths = (
        centre * np.exp(np.log(x).std() * np.array([-1, 1]))
        for centre, x in ((params, runs.params), (seen, runs.seen))
    )
    one_amount = np.ptp(np.log(runs.unique)) < _LEAST_SPAN
    ends = {
        "params": Points.of(sizes, seen / epochs, seen),
        "seen": Points.of(params, seen / epochs if one_amount else lengths / epochs, lengths),
    }
    trends = {name: Trend(name, {}) for name in response.space.names if name in TRENDING}
    for axis, pair in ends.items():
        if trends and (span := float(np.ptp(np.log(getattr(pair, axis))))) >= _LEAST_SPAN:
            low, high = (Rivals.of(response, pair[[end]]) for end in (0, 1))
            slopes = (high.coordinates[0] - low.coordinates[0]) / span
            variances = (low.doubt**2 + high.doubt**2 + 2 * _LEAST_DOUBT**2) / span**2
            for name, slope, variance in zip(response.space.names, slopes, variances, strict=True):
                if name in trends:
                    trends[name].slopes[axis] = float(slope), float(variance)
    return tuple(trends.values())
