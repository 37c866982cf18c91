"""Which runs to buy, and in what order.

The budget is dealt out in shares that grow from each run to the next, and each share buys the most telling
run that it can. So cheap results come in time to steer the dear runs, and the dear runs are always reached:
most gain per cost would fill a sweep with tiny runs. Where a few large runs pin an extrapolation better than
any ladder, they are set aside first as anchors, and come last.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.arrays import Floats, Ints, Points
from .belief import Believed
from .goals import Goal

# The ratios of one share to the one before that are tried, and the most runs that are set aside first.
_GROWTHS, _MOST_ANCHORS = (1.15, 1.5), 3
# A run that removes less of the remaining variance than this is not worth launching. For a choice, runs
# count as noisier, and so remove less.
LEAST_GAIN, LEAST_GAIN_FOR_CHOICE = 0.005, 0.001
# Runs are alike if their sizes are within these e-folds, and the earlier is at most this many times shorter.
_SAME_SIZE, _AS_LONG = 0.2, 5.0


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """What is unknown about candidates and a goal. Updates are kept as factors, never applied to `joint`."""

    joint: Floats  # (candidates, candidates), noise included
    cross: Floats  # (candidates, quantities), after the runs bought
    spread: Floats  # (candidates,) the diagonal of `joint`, after the runs bought
    factors: Floats  # (bought, candidates)
    left: float  # the summed variance of the quantities

    @classmethod
    def of(cls, goal: Goal, runs: Believed) -> Uncertainty:
        joint = goal.belief.covariance(runs, runs) + np.diag(runs.noise + 1e-12)
        return cls(joint, goal.cross(runs) @ goal.mixing, joint.diagonal(), joint[:0], goal.variance)

    def noisier(self, variance: Floats) -> Uncertainty:
        """Before any run is bought."""
        return replace(self, joint=self.joint + np.diag(variance), spread=self.spread + variance)

    @property
    def gains(self) -> Floats:
        """The variance that each candidate would remove."""
        return np.asarray(np.vecdot(self.cross, self.cross) / self.spread)

    def after(self, *bought: int) -> Uncertainty:
        known = self
        for run in bought:
            scale = np.sqrt(known.spread[run])
            factor = (known.joint[run] - known.factors[:, run] @ known.factors) / scale
            shift = known.cross[run] / scale
            known = Uncertainty(
                known.joint,
                known.cross - np.outer(factor, shift),
                np.maximum(known.spread - factor**2, 1e-12),
                np.vstack([known.factors, factor]),
                max(known.left - float(shift @ shift), 1e-12),
            )
        return known


@dataclass(frozen=True)
class Limits:
    budget: float
    least: int  # runs, where the budget allows
    most: int
    gain: float = LEAST_GAIN


@dataclass(frozen=True, eq=False)
class Crowding:
    """A formula would learn all about size from one size. So a run's gain is shared with those like it."""

    alike: Floats  # (candidates, candidates)
    runs: Floats  # (candidates,) how many like each the sweep has

    @classmethod
    def of(cls, candidates: Points, bought: Points) -> Crowding:
        def alike(others: Points) -> Floats:
            same_size = np.abs(np.log(others.params[:, None] / candidates.params)) < _SAME_SIZE
            same_size &= others.choices[:, None] == candidates.choices
            return np.asarray(same_size & (_AS_LONG * others.seen[:, None] >= candidates.seen), float)

        return cls(alike(candidates), alike(bought).sum(axis=0))

    def among(self, gains: Floats, bought: list[int]) -> Floats:
        return np.asarray(gains / (1 + self.runs + self.alike[bought].sum(axis=0)))


def shortlist(goal: Goal, runs: Believed, costs: Floats, each: int) -> Ints:
    """The `each` runs that tell most alone in every octave of cost, taken from each size in turn."""
    gains = np.square(goal.cross(runs) @ goal.mixing).sum(axis=1) / (
        runs.variance + runs.noise + goal.remoteness(runs) + 1e-12
    )
    octave = np.floor(np.log2(costs))
    turn = _ranks(octave + 1j * np.log(runs.points.params).round(1), -gains)
    return np.flatnonzero(_ranks(octave, -gains, turn) < each)


def _ranks(groups: NDArray[Any], *keys: Floats | Ints) -> Ints:
    """Within each group, by the last key first."""
    group = np.unique(groups, return_inverse=True)[1]
    order, ranks = np.lexsort((*keys, group)), np.empty(len(group), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    return ranks


def best_sweep(
    known: Uncertainty,
    costs: Floats,
    limits: Limits,
    crowding: Crowding | None = None,
    *,
    anchored: bool = True,
) -> list[int]:
    """In the order of launching. A candidate that cannot be bought has an infinite cost."""

    least = limits.least

    def merit(sweep: tuple[list[int], float]) -> tuple[int, float]:
        return max(least - len(sweep[0]), 0), math.log(sweep[1]) + limits.gain * len(sweep[0])

    sweeps: list[tuple[list[int], float]] = []
    anchors: list[int] = []
    for _ in range(1 + _MOST_ANCHORS * anchored):
        for growth in _GROWTHS:
            runs, left = _paced(known, costs, limits, growth, crowding)
            sweeps.append((runs + anchors[::-1], left))
        gains = np.where(costs <= limits.budget, known.gains, 0)
        if gains.max() <= 0 or not limits.most:
            break
        anchors.append(run := int(gains.argmax()))
        limits = Limits(limits.budget - costs[run], limits.least - 1, limits.most - 1, limits.gain)
        known, costs = known.after(run), np.where(np.arange(len(costs)) == run, np.inf, costs)
    return min(sweeps, key=merit)[0]


def _paced(
    known: Uncertainty, costs: Floats, limits: Limits, growth: float, crowding: Crowding | None
) -> tuple[list[int], float]:
    """The runs, and the variance that they leave. What a share does not spend goes to those after it."""
    bought: list[int] = []
    costs, room = costs.copy(), limits.budget
    for shares in range(limits.most, 0, -1):
        share, gains, owed = (
            room / np.power(growth, np.arange(min(shares, 200))).sum(),
            known.gains,
            limits.least - len(bought),
        )
        if owed >= shares:
            worthwhile = costs <= min(max(share, costs.min()), room)
        else:
            worthwhile = (costs <= share) & (gains > limits.gain * known.left)
        if worthwhile.any():
            gains = crowding.among(gains, bought) if crowding else gains
            bought.append(run := int(np.argmax(np.where(worthwhile, gains, -1))))
            known, room = known.after(run), room - costs[run]
            costs[run] = np.inf
    return bought, known.left
