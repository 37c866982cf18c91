"""The best run on given data at every budget at once, along which the size grows steadily.

A fitted surface has flat valleys with shallow dips in them. Searching each budget alone would hop between
the dips, so the sizes are chosen together: the path with the lowest total score that never shrinks the
model, and never more than triples it when the budget doubles.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...data.arrays import Floats, Ints, Points
from .costs import Budget
from .search import REACH, Region, Score, whole_epochs

# The most that the size grows when the budget doubles.
GROWTH = 2.8
# In e-folds: the spacing of scored runs among those tried, how it widens outside them, and the spacing
# to which their scores are interpolated.
SPACING, WIDENING, RESOLUTION = 0.45, 0.3, 0.05
# In log loss: what it is worth that a size has been built before, and the cost of the square of the e-folds
# by which whole epochs move a size, which keeps the answers to near budgets in one dip.
FAMILIAR, STRAYING = 0.0005, 0.004


@dataclass(frozen=True, eq=False)
class Expansion:
    """Scores on a grid of log sizes and log lengths."""

    unique: float
    sizes: Floats
    lengths: Floats
    scores: Floats  # (sizes, lengths)
    whole: bool = False  # whether a budget buys only whole epochs

    @classmethod
    def of(cls, score: Score, region: Region, runs: Points, most_epochs: float) -> Expansion:
        """`region` is that of given data and no budget."""
        assert region.unique is not None
        more_data = max(1.0, region.unique / float(runs.used.max()))
        largest = max(float(region.params[-1]), REACH / 10 * more_data * float(runs.params.max()))
        longest = min(region.max_seen, most_epochs * region.unique)
        sizes, by_size = _axis(region.params[0], largest, runs.params.min(), runs.params.max())
        usual = min(float(runs.seen.min()), region.unique), longest / 3
        lengths, by_length = _axis(region.min_seen, longest, *usual)
        scores = score(Points.of(np.exp(sizes)[:, None], region.unique, np.exp(lengths))).reshape(
            len(sizes), -1
        )
        # Hopeless runs would make the interpolation ring.
        scores = np.fmin(scores, np.nanmin(scores) + 5)
        return cls(region.unique, by_size @ sizes, by_length @ lengths, by_size @ scores @ by_length.T)

    def runs(self, meter: Budget, amounts: Floats) -> Points:
        """The best run for each amount of the meter's unit, with no rounding. An amount may be infinite."""
        ladder = self._ladder(meter, 0.0)
        size = np.interp(np.log(amounts), ladder, self.sizes[self._path(meter, ladder)])
        return self._best_lengths(meter, amounts, size)

    def whole_run(self, meter: Budget, amount: float, tried: Floats) -> Points:
        """The best run for one amount, in whole epochs and of a round size or one of those `tried`.

        The path is found again, through this very amount, since one more epoch may call for a smaller model.
        """
        ladder = self._ladder(meter, math.log(amount) if amount < math.inf else 0.0)
        smooth = np.log(self.runs(meter, np.exp(ladder)).params)
        params = np.array([math.exp(self.sizes[0]), *(float(f"{x:.3g}") for x in np.exp(self.sizes[1:]))])
        nearest = np.abs(np.log(tried)[:, None] - self.sizes).argmin(axis=1)
        params[nearest] = tried
        handicaps = STRAYING * (self.sizes - smooth[:, None]) ** 2
        handicaps[:, nearest] -= FAMILIAR
        lengths = np.unique(np.log(whole_epochs(np.exp(self.lengths), self.unique)))
        whole = Expansion(self.unique, np.log(params), lengths, self._at(lengths), whole=True)
        size = whole._path(meter, ladder, handicaps)[
            np.abs(ladder - min(math.log(amount), ladder[-1])).argmin()
        ]
        seen = whole._best_lengths(meter, np.array([amount]), whole.sizes[[size]]).seen
        return Points.of(params[size], self.unique, whole_epochs(seen, self.unique))

    def _ladder(self, meter: Budget, through: float) -> Floats:
        """Logs of budgets that double, from the cost of the cheapest run to past that of the dearest."""
        low, high = np.log(meter.rate(np.exp(self.sizes[[0, -1]]))) + self.lengths[[0, -1]]
        return np.arange(low + (through - low) % math.log(2), high + 1, math.log(2))

    def _at(self, lengths: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """The scores at other log lengths."""
        place = np.interp(lengths, self.lengths, np.arange(len(self.lengths)))
        before = np.minimum(place.astype(int), len(self.lengths) - 2)
        below, above = self.scores[rows, before], self.scores[rows, before + 1]
        return np.asarray(below + (place - before) * (above - below))

    def _path(self, meter: Budget, ladder: Floats, handicaps: Floats | float = 0.0) -> list[int]:
        """The index of the size to train at each budget."""
        affordable = ladder[:, None] - np.log(meter.rate(np.exp(self.sizes)))
        if self.whole:
            affordable = np.log(whole_epochs(np.exp(affordable), self.unique))
        rows, last = np.arange(len(self.sizes)), np.searchsorted(self.lengths, affordable + 1e-9) - 1
        within = np.minimum(
            self._at(affordable, rows), np.minimum.accumulate(self.scores, axis=1)[rows, last]
        )
        return _steady_path(
            np.where(last < 0, np.inf, within) + handicaps, int(math.log(GROWTH) / RESOLUTION)
        )

    def _best_lengths(self, meter: Budget, amounts: Floats, size: Floats) -> Points:
        most = amounts / meter.rate(np.exp(size)) * (1 - 1e-12)  # rounding must not cross the cap
        scores = self.scores[np.abs(size[:, None] - self.sizes).argmin(axis=1)]
        # One step past the budget stands for spending all of it.
        allowed = np.append(-np.inf, self.lengths[:-1]) < np.log(most)[:, None]
        seen = np.exp(self.lengths[np.where(allowed, scores, np.inf).argmin(axis=1)])
        return Points.of(np.exp(size), self.unique, np.minimum(seen, most))


def _steady_path(scores: Floats, reach: int) -> list[int]:
    """A column for each row, at most `reach` past the one before, with the lowest sum."""
    totals = np.full((len(scores), reach + scores.shape[1]), np.inf)
    before = sliding_window_view(totals, reach + 1, axis=1)
    totals[0, reach:] = scores[0]
    for row in range(1, len(scores)):
        totals[row, reach:] = scores[row] + before[row - 1].min(axis=1)
    path = [int(totals[-1, reach:].argmin())]
    for row in range(len(scores) - 2, -1, -1):
        path.append(path[-1] - reach + int(before[row, path[-1]].argmin()))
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
