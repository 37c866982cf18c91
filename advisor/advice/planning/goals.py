"""The choice that a sweep prepares: Thompson draws of which run is best, and what a wrong one gives up.

The regret of a choice comes from the doubt about how far each contender leads or trails the others. So a run
is worth what it takes off the variance of those leads, each weighed by what it adds to the regret.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Ints, Points
from ...forecast.hyperparameters.space import Trials
from .belief import Belief, Believed

_DRAWS = 400
# Options that are drawn jointly, and the likeliest winners among them that a plan weighs.
_MOST_OPTIONS, _MOST_CONTENDERS = 150, 40
# An option forecast this much worse in log loss is uncertain mostly in how bad it is.
_OUTCLASSED = 0.15
# The share of a sweep's effort that goes to forecasting the loss, where there is also a choice to make.
_LEVEL_SHARE = 0.15

# A formula links a run to the big one too surely when the two are unlike, so such a run counts as noisy.
# These were chosen on the tuning tasks of benchmarks.whole_sweep.
# The share of the gap between their log losses that counts as noise.
_OTHER_REGIME = 0.3
# Its variance counts twice when it has this many e-folds fewer epochs, or another ratio of size to length,
# or hyperparameters that give up this much log loss.
_HASTY, _LOPSIDED, _MISTUNED = 1.2, 1.2, 0.03
# Likewise when it repeats a subset in place of reading this many e-folds more data. That is for a subset of
# this size, and grows as this power of it: a large one is much like the whole, and a toy one is not.
_WITHHELD, _TOY_DATA, _LESS_TOY = 0.2, 4096, 0.22


@dataclass(frozen=True)
class Outlook:
    """What some runs should do for the choice."""

    # The mean variance of the chosen runs' log loss, before and after them.
    variance: tuple[float, float]
    # The best run under each draw, today and were their results as forecast.
    winners: tuple[Points, Points]
    # The chance that they put another choice clearly ahead or, with none to make, clearly move a forecast.
    chance_of_change: float


@dataclass(frozen=True, eq=False)
class Goal:
    belief: Belief
    options: Believed
    group: Ints  # one option is chosen from each group
    covariance: Floats
    chances: Floats  # of being the best of its group
    mixing: Floats  # (options, quantities): the levels and leads whose summed variance a plan lowers

    @classmethod
    def of(cls, belief: Belief, options: Trials, group: Ints) -> Goal:
        every = belief.about(options)
        gap = every.mean - every.mean[_winners(every.mean[None], group)[0]][group]
        hopeful = np.flatnonzero(gap < _OUTCLASSED)
        kept = hopeful[np.argsort((gap / np.sqrt(every.variance + 1e-12))[hopeful])[:_MOST_OPTIONS]]
        believed, group = every[kept], np.unique(group[kept], return_inverse=True)[1]
        covariance = belief.covariance(believed, believed)
        winners = _winners(believed.mean + _draws(covariance), group)
        chances = np.bincount(winners.ravel(), minlength=len(group)) / _DRAWS
        return cls(belief, believed, group, covariance, chances, _mixing(chances, group, covariance))

    @property
    def variance(self) -> float:
        return float((self.mixing * (self.covariance @ self.mixing)).sum())

    @property
    def has_choice(self) -> bool:
        return len(self.group) > int(self.group.max()) + 1

    def likeliest(self, count: int) -> Points:
        order = np.argsort(-self.chances, kind="stable")
        return self.options.points[order[self.chances[order] > 0][:count]]

    def remoteness(self, runs: Believed) -> Floats:
        """The variance that each run is given for being unlike the big one. A forecast alone needs none."""
        if not self.has_choice:
            return np.zeros(len(runs.mean))
        points, big, chances = runs.points, self.options.points, self.chances / self.chances.sum()
        gap = np.maximum(runs.mean - chances @ self.options.mean, 0)
        withheld = np.log(np.minimum(big.used.max(), points.seen) / points.used).clip(0)
        apart = [
            (chances @ np.log(big.epochs.clip(1)) - np.log(points.epochs.clip(1))).clip(0) / _HASTY,
            (np.log(points.params / points.seen) - chances @ np.log(big.params / big.seen)) / _LOPSIDED,
            runs.excess / _MISTUNED,
            withheld / (_WITHHELD * (points.used / _TOY_DATA) ** _LESS_TOY),
        ]
        return np.asarray((_OTHER_REGIME * gap) ** 2 + runs.variance * np.square(apart).sum(axis=0))

    def cross(self, runs: Believed) -> Floats:
        """The covariance of these runs' results with the options; (runs, options)."""
        return self.belief.covariance(runs, self.options)

    def outlook(self, running: Floats, planned: Floats, tolerance: float) -> Outlook:
        """Of runs in progress and planned ones: how far one standard surprise in each moves each option."""
        shifts = np.vstack([running, planned])
        mean, left = self.options.mean, self.covariance - shifts.T @ shifts
        before = self.covariance.diagonal() - np.square(running).sum(axis=0)
        surprises = np.random.default_rng(1).standard_normal((_DRAWS // 2, len(shifts)))
        learned, unknown = mean + np.vstack([surprises, -surprises]) @ shifts, _draws(left)
        today, truth = _winners(mean[None], self.group)[0], learned + unknown
        winners = [_winners(x, self.group) for x in (truth, learned, mean + unknown)]
        chosen = np.take_along_axis(learned, winners[1], axis=1)
        moves = learned[:, today] - chosen if self.has_choice else np.abs(learned - mean)
        return Outlook(
            (float(before[today].mean()), max(float(left.diagonal()[today].mean()), 0.0)),
            (self.options.points[winners[0][:, 0]], self.options.points[winners[2][:, 0]]),
            float(np.mean(moves.max(axis=1) > tolerance)),
        )


def _draws(covariance: Floats) -> Floats:
    """In opposite pairs, so that their mean is exact. Options that are nearly alike rule out Cholesky."""
    spreads, directions = np.linalg.eigh(covariance)
    root = (directions * np.sqrt(np.maximum(spreads, 0))) @ directions.T
    half = np.random.default_rng(0).standard_normal((_DRAWS // 2, len(root))) @ root
    return np.vstack([half, -half])


def _winners(draws: Floats, group: Ints) -> Ints:
    """The lowest option of each group; (draws, groups)."""
    members = (np.flatnonzero(group == each) for each in range(group.max() + 1))
    return np.column_stack([rows[draws[:, rows].argmin(axis=1)] for rows in members])


def _mixing(chances: Floats, group: Ints, covariance: Floats) -> Floats:
    levels = (group[:, None] == np.arange(group.max() + 1)) * chances[:, None]
    contenders = np.argsort(-chances, kind="stable")[:_MOST_CONTENDERS]
    contenders = contenders[(chances[contenders] > 0) & (chances[contenders] < 1)]
    leads = np.eye(len(group))[:, contenders] - levels[:, group[contenders]]
    of_levels, of_leads = ((x * (covariance @ x)).sum(axis=0) + 1e-12 for x in (levels, leads))
    # A contender adds to the regret as its chance times its standard deviation; this is the slope of that.
    weights = chances[contenders] / np.sqrt(of_leads)
    leads *= np.sqrt((1 - _LEVEL_SHARE) * weights / (weights @ of_leads))
    return np.hstack([levels * np.sqrt(_LEVEL_SHARE / of_levels.sum()), leads])
