"""What a run is worth choosing: its expected loss, with a price on doubt and on compute."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Points
from ...forecast.surface.base import Surface
from ...forecast.surface.evidence import same_point

# These were checked on the tuning sweeps of benchmarks/sweeps and on the public grids.
# Standard deviations of the forecast that are added to it. An optimiser seeks out the fit's errors, so the
# lowest plain forecast is usually too low.
RISK_PRICE = 1.0
# Tuned decay or dropout takes away the cliff of overfitting, so doubt then pays about as often as it costs.
RISK_PRICE_IF_REGULARISED = 0.2
# A loss that still falls at the end of the epochs or params tried may turn at any point after. The share of
# the forecast gain that is believed falls by e with each of this many e-folds past them.
BELIEF_LENGTH = 1.0
# What such a turn is expected to cost, in log loss, for the square of those e-folds.
TURN_COST = 0.01
# Runs on other amounts of data vouch for fewer epochs, by the ratio of the amounts to these powers. Less data
# overfits sooner, so what it stood is nearly safe.
MORE_DATA, LESS_DATA = 4.0, 0.25
# Even if no run repeats its data: Muennighoff et al. found a few epochs nearly as good as fresh data.
SAFE_EPOCHS = 2.0
# Models up to this many times the runs' sizes count as tried, and further ones in proportion to other data.
# Smaller ones do not: a loss can rise steeply where a model gets too small for its task.
LARGER = 4.0
# An e-fold of compute must buy this share of the study's tolerance, and with a bare law next to nothing.
THRIFT, LEAST_THRIFT = 0.5, 1e-5


@dataclass(frozen=True, eq=False)
class Objective:
    """With the defaults, a law's own forecast, of which the cheapest of equally good runs wins."""

    surface: Surface
    risk_price: float = 0.0
    thrift: float = 0.0
    epochs_tried: float = np.inf
    params_tried: tuple[float, float] = (0.0, np.inf)
    # Thrift is no reason to go below the least params and seen that were tried, or to leave such data unread.
    least: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def cautious(
        cls,
        surface: Surface,
        runs: Points,
        unique: float | None,
        tolerance: float,
        *,
        regularised: bool = False,
    ) -> Objective:
        sizes = 0.0, np.inf
        if unique:
            less, more = min(1.0, unique / runs.used.min()), max(1.0, unique / runs.used.max())
            sizes = float(runs.params.min() * less), float(runs.params.max() * more * LARGER)
        one_pass = min(unique or 0.0, float(runs.used.max()))
        least = float(runs.params.min()), max(float(runs.seen.min()), one_pass)
        price = RISK_PRICE_IF_REGULARISED if regularised else RISK_PRICE
        return cls(surface, price, THRIFT * tolerance, epochs_tried(runs, unique), sizes, least)

    def __call__(self, points: Points) -> Floats:
        return self.score(points, *self.assess(points))

    def score(self, points: Points, expected: Floats, spread: Floats) -> Floats:
        work = np.maximum(points.params, self.least[0]) * np.maximum(points.seen, self.least[1])
        return np.asarray(expected + self.risk_price * spread + max(self.thrift, LEAST_THRIFT) * np.log(work))

    def assess(self, points: Points) -> tuple[Floats, Floats]:
        """The log loss to expect, and the standard deviation of its forecast where that has a price."""
        if not self.risk_price:
            return self.surface.log_loss(points), np.zeros(len(points))
        params, longest = points.params.clip(*self.params_tried), points.epoch_size * self.epochs_tried
        if points.sources:  # a mixture repeats less by a lower weight
            most = self.epochs_tried / points.seen
            sources = {
                name: (x.unique, np.minimum(x.weight, most * x.unique)) for name, x in points.sources.items()
            }
            tried = Points.of(params, None, points.seen, sources, points.choice)
        else:
            tried = points.at(params, seen=points.seen.clip(points.unique, longest))
        beyond = np.abs(np.log(params / points.params)) + np.log(np.maximum(points.seen / longest, 1))
        unread = points.seen * (1 + 1e-9) < points.unique
        other = (beyond > 0) | unread
        (expected, variance), gain = self.surface.moments(points), np.zeros(len(points))
        if other.any():
            # Most of a grid is clipped to the same few runs.
            _, first, cell = np.unique(same_point(tried[other]), return_index=True, return_inverse=True)
            gain[other] = np.maximum(self.surface.log_loss(tried[other][first])[cell] - expected[other], 0)
        # Fresh data never hurts, so nothing is gained by stopping within the first pass.
        believed = np.exp(-beyond / BELIEF_LENGTH) * ~unread
        return expected + TURN_COST * beyond**2 + (1 - believed) * gain, np.sqrt(variance)


def epochs_tried(runs: Points, unique: float | None) -> float:
    """The most epochs that runs on about this much data have shown."""
    ratio = np.log(runs.used / unique) if unique else np.zeros(len(runs))
    apart = np.maximum(MORE_DATA * ratio, -LESS_DATA * ratio)
    return max(SAFE_EPOCHS, float((runs.epochs * np.exp(apart.min() - apart)).max()))
