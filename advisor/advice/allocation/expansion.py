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

from ...data.arrays import Floats, Points
from .costs import Budget
from .search import REACH, Region, Score

# The most that the size grows when the budget doubles.
GROWTH = 2.8
# In e-folds: the spacing of scored runs among those tried, how it widens outside them, and the spacing
# to which their scores are interpolated.
SPACING, WIDENING, RESOLUTION = 0.45, 0.3, 0.05


@dataclass(frozen=True, eq=False)
class Expansion:
    """Scores on an even grid of log sizes and log lengths."""

    unique: float
    sizes: Floats
    lengths: Floats
    scores: Floats  # (sizes, lengths)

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
        """The best run for each amount of the meter's unit; an amount may be infinite."""
        rates = np.log(meter.rate(np.exp(self.sizes)))
        ladder = np.arange(rates[0] + self.lengths[0], rates[-1] + self.lengths[-1] + 1, math.log(2))
        last = np.searchsorted(self.lengths, ladder[:, None] - rates + 1e-9) - 1
        # The score of spending each budget whole lies between two lengths.
        affordable = np.clip(ladder[:, None] - rates, *self.lengths[[0, -1]])
        rows, before = np.arange(len(self.sizes)), np.clip(last, 0, len(self.lengths) - 2)
        share = (affordable - self.lengths[before]) / (self.lengths[1] - self.lengths[0])
        whole = (1 - share) * self.scores[rows, before] + share * self.scores[rows, before + 1]
        within = np.minimum(whole, np.minimum.accumulate(self.scores, axis=1)[rows, np.maximum(last, 0)])
        path = _steady_path(
            np.where(last < 0, np.inf, within), int(math.log(GROWTH) / np.diff(self.sizes[:2])[0])
        )

        size = np.interp(np.log(amounts), ladder, self.sizes[path])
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
