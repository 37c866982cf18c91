"""The best run on given data at every budget at once, along which the size grows steadily.

A fitted surface has flat valleys with shallow dips in them. Searching each budget alone would hop between
the dips, so the sizes are chosen together: the path with the lowest total score that never shrinks the
model, and never more than triples it when the budget doubles.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...data.arrays import Floats, Ints, Points
from .costs import Budget, CostUnit
from .risk import Objective
from .search import REACH, Region, round_epochs

# The most that the size grows when the budget doubles.
GROWTH = 2.8
# In e-folds: the spacing of scored runs among those tried, how it widens outside them, and the spacing
# to which their scores are interpolated.
SPACING, WIDENING, RESOLUTION = 0.45, 0.3, 0.05
# In log loss: what it is worth that a size has been built before, and the cost of the square of the e-folds
# by which round epochs move a size, which keeps the answers to near budgets in one dip.
FAMILIAR, STRAYING = 0.0005, 0.004


@dataclass(frozen=True, eq=False)
class Expansion:
    """An objective tabulated on given data. Tables are (sizes, lengths), and both axes are in logs."""

    grid: ScoreGrid
    expected: Floats
    spread: Floats
    tried: Floats  # the sizes that runs have had
    _paths: dict[CostUnit, tuple[Floats, Floats]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, objective: Objective, region: Region, runs: Points, most_epochs: float) -> Expansion:
        """`region` is that of given data and no budget."""
        assert region.unique is not None
        more_data = max(1.0, region.unique / float(runs.used.max()))
        largest = max(float(region.params[-1]), REACH / 10 * more_data * float(runs.params.max()))
        longest = min(region.max_seen, most_epochs * region.unique)
        sizes, by_size = _axis(region.params[0], largest, runs.params.min(), runs.params.max())
        usual = min(float(runs.seen.min()), region.unique), longest / 3
        lengths, by_length = _axis(region.min_seen, longest, *usual)
        points = Points.of(np.exp(sizes)[:, None], region.unique, np.exp(lengths))
        assessed = objective.assess(points)
        scores, expected, spread = (
            # Hopeless runs would make the interpolation ring.
            by_size @ np.fmin(values, np.nanmin(values) + 5).reshape(len(sizes), -1) @ by_length.T
            for values in (objective.score(points, *assessed), *assessed)
        )
        grid = ScoreGrid(region.unique, by_size @ sizes, by_length @ lengths, scores)
        return cls(grid, expected, spread, np.unique(runs.params))

    def assess(self, points: Points) -> tuple[Floats, Floats]:
        """As `Objective.assess`, from the tables. Runs outside them are expected to end infinitely high."""
        sizes, lengths, (size, length) = (
            self.grid.sizes,
            self.grid.lengths,
            np.log([points.params, points.seen]),
        )
        (row, down), (column, right) = _place(size, sizes), _place(length, lengths)
        expected, spread = (
            (1 - down) * _between(table, row, column, right) + down * _between(table, row + 1, column, right)
            for table in (self.expected, self.spread)
        )
        outside = (size > sizes[-1] + RESOLUTION) | (length > lengths[-1] + RESOLUTION)
        return np.where(outside, np.inf, expected), spread

    def runs(self, meter: Budget, amounts: Floats) -> Points:
        """The best run for each amount of the meter's unit, with no rounding. An amount may be infinite."""
        return self.grid.best_lengths(meter, amounts, self._smooth_sizes(meter, np.log(amounts)))

    def rounded_run(self, meter: Budget, amount: float) -> Points:
        """The best run for one amount, in round epochs and of a round size or one that was tried.

        The path is found again, through this very amount, since one more epoch may call for a smaller model.
        """
        params, bonus, grid = self._rounded
        ladder = self.grid.ladder(meter, math.log(amount) if amount < math.inf else 0.0)
        straying = STRAYING * (grid.sizes - self._smooth_sizes(meter, ladder)[:, None]) ** 2
        path = _steady_path(grid.best_within(meter, ladder) + straying - bonus)
        size = path[np.abs(ladder - min(math.log(amount), ladder[-1])).argmin()]
        seen = grid.best_lengths(meter, np.array([amount]), grid.sizes[[size]]).seen
        return Points.of(params[size], grid.unique, round_epochs(seen, grid.unique))

    @cached_property
    def _rounded(self) -> tuple[Floats, Floats, ScoreGrid]:
        """Sizes as one would build them, what each gains if familiar, and their scores at round epochs."""
        grid, params = self.grid, np.exp(self.grid.sizes)
        params[1:] = [float(f"{x:.3g}") for x in params[1:]]
        nearest = np.rint(np.add(*_place(np.log(self.tried), grid.sizes))).astype(int)
        bonus = np.zeros(len(params))
        params[nearest], bonus[nearest] = self.tried, FAMILIAR
        lengths = np.unique(np.log(round_epochs(np.exp(grid.lengths), grid.unique)))
        scores = _between(grid.scores, slice(None), *_place(lengths, grid.lengths))
        return params, bonus, ScoreGrid(grid.unique, np.log(params), lengths, scores, rounded=True)

    def _smooth_sizes(self, meter: Budget, log_amounts: Floats) -> Floats:
        if meter.unit not in self._paths:
            ladder = self.grid.ladder(meter, 0.0)
            self._paths[meter.unit] = (
                ladder,
                self.grid.sizes[_steady_path(self.grid.best_within(meter, ladder))],
            )
        return np.interp(log_amounts, *self._paths[meter.unit])


@dataclass(frozen=True, eq=False)
class ScoreGrid:
    unique: float
    sizes: Floats
    lengths: Floats
    scores: Floats
    rounded: bool = False  # whether a budget buys only round lengths

    def ladder(self, meter: Budget, through: float) -> Floats:
        """Logs of budgets that double, from the cost of the cheapest run to past that of the dearest."""
        low, high = np.log(meter.rate(np.exp(self.sizes[[0, -1]]))) + self.lengths[[0, -1]]
        return np.arange(low + (through - low) % math.log(2), high + 1, math.log(2))

    def best_within(self, meter: Budget, ladder: Floats) -> Floats:
        """The lowest score that each budget buys at each size; (budgets, sizes)."""
        affordable = ladder[:, None] - np.log(meter.rate(np.exp(self.sizes)))
        if self.rounded:
            affordable = np.log(round_epochs(np.exp(affordable), self.unique))
        rows, (before, share) = np.arange(len(self.sizes)), _place(affordable, self.lengths)
        within = np.minimum(_between(self.scores, rows, before, share), self._lowest_so_far[rows, before])
        return np.where(affordable < self.lengths[0] - 1e-9, np.inf, within)

    def best_lengths(self, meter: Budget, amounts: Floats, size: Floats) -> Points:
        """The best run of each log size under its amount."""
        most = amounts / meter.rate(np.exp(size)) * (1 - 1e-12)  # rounding must not cross the cap
        scores = self.scores[np.abs(size[:, None] - self.sizes).argmin(axis=1)]
        # One step past the budget stands for spending all of it.
        allowed = np.append(-np.inf, self.lengths[:-1]) < np.log(most)[:, None]
        seen = np.exp(self.lengths[np.where(allowed, scores, np.inf).argmin(axis=1)])
        return Points.of(np.exp(size), self.unique, np.minimum(seen, most))

    @cached_property
    def _lowest_so_far(self) -> Floats:
        return np.minimum.accumulate(self.scores, axis=1)


def _place(values: Floats, axis: Floats) -> tuple[Ints, Floats]:
    """The step of the axis in which each value lies, and how far along it."""
    place = np.interp(values, axis, np.arange(len(axis)))
    before = np.minimum(place.astype(int), len(axis) - 2)
    return before, place - before


def _between(table: Floats, rows: Ints | slice, before: Ints, share: Floats) -> Floats:
    return np.asarray((1 - share) * table[rows, before] + share * table[rows, before + 1])


def _steady_path(scores: Floats) -> list[int]:
    """A column for each row, from the one before it to `GROWTH` times its size, with the lowest sum."""
    reach = int(math.log(GROWTH) / RESOLUTION)
    totals = np.full((len(scores), reach + scores.shape[1]), np.inf)
    # Each shift of the row before is contiguous, which makes their minimum quick.
    before = np.lib.stride_tricks.sliding_window_view(totals, scores.shape[1], axis=1)
    totals[0, reach:] = scores[0]
    for row in range(1, len(scores)):
        np.add(scores[row], np.minimum.reduce(before[row - 1]), out=totals[row, reach:])
    path = [int(totals[-1, reach:].argmin())]
    for row in range(len(scores) - 2, -1, -1):
        path.append(path[-1] - reach + int(before[row, :, path[-1]].argmin()))
    return path[::-1]


def _axis(low: float, high: float, dense_from: float, dense_to: float) -> tuple[Floats, Floats]:
    """Logs at which to score, and the weights that interpolate them by local cubics onto an even grid."""
    fine = np.linspace(math.log(low), math.log(high), math.ceil(math.log(high / low) / RESOLUTION) + 1)
    outside = np.abs(fine - np.clip(fine, math.log(dense_from), math.log(max(dense_to, dense_from))))
    place = np.cumsum(RESOLUTION / (SPACING + WIDENING * outside))
    nodes = np.interp(np.linspace(place[0], place[-1], max(4, math.ceil(np.ptp(place)) + 1)), place, fine)
    near = np.clip(np.searchsorted(nodes, fine) - 2, 0, len(nodes) - 4)[:, None] + np.arange(4)
    same = np.eye(4, dtype=bool)
    gaps = nodes[near][:, :, None] - nodes[near][:, None] + same
    weights = np.zeros((len(fine), len(nodes)))
    np.put_along_axis(
        weights, near, np.where(same, 1, (fine[:, None] - nodes[near])[:, None] / gaps).prod(2), 1
    )
    return nodes, weights
