"""Which runs to buy so that the least uncertainty is left at the targets: a knapsack over a Gaussian belief.

Taking the most gain per cost, again and again, fills the budget with tiny runs and leaves no room for the one
large run that pins the extrapolation. So whole baskets are built under several attitudes to cost, the best is
improved by exchanges, and only then are its runs ranked by gain per cost.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Ints
from ...forecast.hyperparameters.space import Trials
from .goals import Goal

# A basket is filled by gain / cost**exponent: 0 ignores cost, 1 is the usual greedy rule.
_COST_EXPONENTS = (0.0, 0.25, 0.5, 0.75, 1.0)
# A run that removes less of the remaining variance than this is not worth launching.
_LEAST_GAIN = 0.005
# Candidates weighed jointly; memory is quadratic in this, so longer lists are screened one by one first.
_SHORTLIST = 400


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """What is unknown about candidates and targets. Updates are kept as factors, never applied to `joint`."""

    joint: Floats  # (candidates, candidates), noise included
    cross: Floats  # (candidates, targets), after the runs bought
    spread: Floats  # (candidates,) the diagonal of `joint`, after the runs bought
    factors: Floats  # (bought, candidates)
    shifts: Floats  # (bought, targets): how far one standard surprise in each run moves each target
    left: float  # the mean variance at the targets

    @classmethod
    def of(cls, goal: Goal, candidates: Trials) -> Uncertainty:
        joint, cross = goal.joint(candidates), goal.cross(candidates)
        return cls(joint, cross, joint.diagonal() + 1e-12, joint[:0], cross[:0], goal.variance)

    @property
    def gains(self) -> Floats:
        """The mean variance at the targets that each candidate would remove."""
        return np.asarray(np.einsum("ct,ct->c", self.cross, self.cross) / self.cross.shape[1] / self.spread)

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
                np.vstack([known.shifts, shift]),
                max(known.left - float(np.mean(shift**2)), 0.0),
            )
        return known


@dataclass(frozen=True)
class Limits:
    budget: float
    least: int  # runs, where the budget allows
    most: int


def shortlist(goal: Goal, candidates: Trials, costs: Floats) -> Ints:
    """The candidates that rank best alone under any attitude to cost."""
    if len(candidates) <= _SHORTLIST:
        return np.arange(len(candidates))
    gains = (goal.cross(candidates) ** 2).sum(axis=1) / (goal.spread(candidates) + 1e-12)
    # The cheapest stay too: they are what the end of a budget can buy.
    ranks = [np.argsort(np.argsort(costs)) * 10] + [
        np.argsort(np.argsort(-gains / costs**exponent)) for exponent in _COST_EXPONENTS
    ]
    return np.sort(np.argsort(np.min(ranks, axis=0))[:_SHORTLIST])


def best_basket(known: Uncertainty, costs: Floats, limits: Limits) -> list[int]:
    """A candidate that cannot be bought has an infinite cost."""

    def merit(filled: tuple[list[int], float]) -> tuple[int, float]:
        return max(limits.least - len(filled[0]), 0), filled[1]

    baskets = [_fill(known, [], costs, limits, exponent) for exponent in _COST_EXPONENTS]
    best = min(baskets, key=merit)
    # Only giving up a dear run frees enough of the budget to matter.
    for dropped in sorted(best[0], key=lambda run: -costs[run])[:4]:
        kept = [run for run in best[0] if run != dropped]
        start, others = known.after(*kept), costs.copy()
        others[dropped] = np.inf
        for exponent in _COST_EXPONENTS[::2]:
            best = min(best, _fill(start, kept, others, limits, exponent), key=merit)
    return best[0]


def rank(known: Uncertainty, basket: list[int], costs: Floats) -> list[int]:
    """By gain per cost, each given those before it; so cheap results come in time to steer the dear runs."""
    ranked: list[int] = []
    waiting = list(basket)
    while waiting:
        ranked.append(waiting.pop(int(np.argmax(known.gains[waiting] / costs[waiting]))))
        known = known.after(ranked[-1])
    return ranked


def _fill(
    known: Uncertainty, bought: list[int], costs: Floats, limits: Limits, exponent: float
) -> tuple[list[int], float]:
    """Add to the runs that `known` already counts; returns them all, and the variance left."""
    basket, open_ = list(bought), np.isfinite(costs)
    open_[basket] = False
    weights = costs**-exponent
    while len(basket) < limits.most:
        gains, room, owed = known.gains, limits.budget - costs[basket].sum(), limits.least - len(basket)
        if owed > 0:
            # Leave enough for the cheapest of the runs still owed, or as many of them as can be had.
            cheapest = np.sort(costs[open_])[:owed]
            cheapest = cheapest[np.cumsum(cheapest) <= room]
            worthwhile = open_ & (costs <= max(room - cheapest[:-1].sum(), cheapest.max(initial=0)))
        else:
            worthwhile = open_ & (costs <= room) & (gains > _LEAST_GAIN * known.left)
        if not worthwhile.any():
            break
        run = int(np.argmax(np.where(worthwhile, gains * weights, -1)))
        basket.append(run)
        open_[run] = False
        known = known.after(run)
    return basket, known.left
