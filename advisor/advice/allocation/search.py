"""The lowest loss among the runs that a question allows. Needs no derivatives, so it serves any law."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Points
from ...data.quantities import format_quantity
from ...errors import AdvisorError
from ...forecast.surface.base import Surface
from .costs import Budget

# The search reaches this factor beyond the runs seen; further out, an answer would be about the formula.
REACH = 100.0
# Log loss that an e-fold of compute must buy, so that the cheapest of equally good runs wins.
THRIFT = 1e-5
# Log loss that an e-fold of epochs past the runs must buy: smaller gains out there are the form's tail.
DOUBT = 0.01
# Steps of the first grid along each free axis, by the number of such axes.
_GRID_STEPS = {1: 48, 2: 24, 3: 11}
# Basins refined in each round: the penalty laws have one near a single epoch and another at many.
# A round halves the window, so these place an optimum to about 0.03% of its size.
_BASINS = (3, 3, 3, 3, 1, 1, 1, 1, 1, 1, 1, 1)


@dataclass(frozen=True, eq=False)
class Region:
    """The allowed runs, as a unit cube over size, length and epochs. The budget is the far face of length.

    With `unique` given, epochs follow from length. Without it, data is bought as needed and read for one
    epoch or up to `max_epochs`. `params` holds the two ends of a range, or with `snapped` every choice.
    """

    params: Floats
    snapped: bool
    unique: float | None
    min_seen: float
    max_seen: float
    max_epochs: float
    budget: Budget | None
    trusted_epochs: float = np.inf

    @classmethod
    def around(
        cls, runs: Points, *, unique: float | None, sizes: Floats, budget: Budget | None = None
    ) -> Region:
        """`sizes` are the only models allowed, unless there are none."""
        most_epochs = REACH * max(1.0, float(runs.epochs.max()))
        min_seen = max(1.0, min(float(runs.seen.min()), unique or np.inf) / REACH)
        max_seen = unique * most_epochs if unique else REACH * float(runs.seen.max())
        ends = np.array([max(1.0, runs.params.min() / REACH), runs.params.max() * REACH])
        params = np.unique(sizes) if len(sizes) else ends
        buys_data = unique is None and budget is not None and budget.data_price > 0
        if budget is not None:
            max_seen = np.inf
            if not len(sizes):
                # A budget far beyond the sweep may need a model far beyond it: up to 0.01 seen a parameter.
                work = budget.work_at(ends[1])
                params = np.geomspace(ends[0], max(ends[1], np.sqrt(REACH * work)), 256)
            shortest = budget.cost(Points.of(params, min_seen, min_seen))
            if shortest[0] > budget.amount:
                raise AdvisorError(
                    f"{budget} buys no run that this study can speak for; even the smallest "
                    f"costs {format_quantity(shortest[0])}, so raise the budget"
                )
            params = params[shortest <= budget.amount]
        params = params if len(sizes) else params[[0, -1]]
        return cls(
            params, bool(len(sizes)), unique, min_seen, max_seen, most_epochs if buys_data else 1.0, budget
        )

    @property
    def free(self) -> Floats:
        """1 for each axis along which there is a choice."""
        return np.array([self.params[0] < self.params[-1], True, self.max_epochs > 1], dtype=float)

    @property
    def steps(self) -> Floats:
        """The shape of a grid over the cube."""
        steps = np.where(self.free, _GRID_STEPS[int(self.free.sum())], 1)
        return np.r_[len(self.params), steps[1:]] if self.snapped else steps

    @property
    def cheapest(self) -> Points:
        return self.place(np.zeros(3))

    def handicap(self, points: Points) -> Floats:
        """What a run must gain in log loss to be preferred to one within the trusted epochs."""
        return np.asarray(DOUBT * np.log(np.maximum(points.epochs / self.trusted_epochs, 1.0)))

    def place(self, cube: Floats) -> Points:
        """The runs at these coordinates, (..., 3)."""
        size, length, repeats = cube.reshape(-1, 3).T
        if self.snapped:
            params = self.params[np.rint(size * (len(self.params) - 1)).astype(int)]
        else:
            params = self.params[0] * (self.params[1] / self.params[0]) ** size
        epochs = self.max_epochs**repeats
        longest = np.full_like(params, self.max_seen)
        if self.budget is not None:
            price = self.budget.rate(params) + self.budget.data_price / epochs
            longest = self.budget.amount / price * (1 - 1e-12)  # rounding must not cross the cap
        seen = longest * (self.min_seen / longest) ** (1 - length)
        return Points.of(params, self.unique or seen / epochs, seen)

    def edges(self, spot: Floats) -> tuple[str, ...]:
        """The limits of the search that this spot touches. The budget and one epoch are not such limits."""
        margin = np.array([0.5 / max(len(self.params) - 1, 1) if self.snapped else 1e-3, 1e-3, 1e-3])
        low, high = spot < margin, spot > 1 - margin
        touched = {
            "smallest model": low[0] and self.free[0],
            "largest model": high[0] and self.free[0],
            "shortest run": low[1],
            "longest run": high[1] and self.budget is None,
            "most epochs": high[2] and self.free[2],
        }
        return tuple(name for name, touches in touched.items() if touches)


def lowest(surface: Surface, region: Region) -> Floats:
    """The coordinates of the best run: a grid, then shrinking windows on its best few sizes."""
    steps = region.steps
    grid = _lattice(steps).reshape(steps[0], -1, 3)
    spots, scores = _best_of_each(surface, region, grid)
    dips = (scores <= np.r_[np.inf, scores[:-1]]) & (scores <= np.r_[scores[1:], np.inf])
    spots = spots[np.lexsort((scores, ~dips))]

    window = (2 * _lattice(np.where(region.free, 5, 1)) - 1) * region.free * 2.5 / steps
    for basins in _BASINS:
        spots, scores = _best_of_each(surface, region, np.clip(spots[:basins, None] + window, 0, 1))
        spots, window = spots[np.argsort(scores)], window / 2
    return np.asarray(spots[0])


def least_cost(surface: Surface, region: Region, meter: Budget, log_loss: float, best: Floats) -> float:
    """Of a run that reaches this log loss, as the spot `best` does.

    Follows the line along which each size first reaches it, in grids that shrink around its cheapest part.
    """
    sizes, lengths = (np.union1d(np.linspace(0, 1, int(region.steps[axis])), best[axis]) for axis in (0, 1))
    step = 1 / _GRID_STEPS[2]
    for _ in range(10):
        cube = np.stack(np.broadcast_arrays(sizes[:, None], lengths, best[2]), axis=-1)
        points = region.place(cube)
        above = (surface.log_loss(points) - log_loss).reshape(cube.shape[:2])
        costs = np.log(meter.cost(points)).reshape(above.shape)
        rows = np.flatnonzero((above <= 0).any(axis=1))
        if not len(rows):  # the target is the lowest loss itself, to within rounding
            break
        after = (above[rows] <= 0).argmax(axis=1)
        before = np.maximum(after - 1, 0)
        share = above[rows, after] / np.minimum(above[rows, after] - above[rows, before], -1e-15)
        at = int(np.argmin(costs[rows, after] - share * (costs[rows, after] - costs[rows, before])))
        best = cube[rows[at], after[at]]
        sizes = np.unique(np.clip(best[0] + step * np.linspace(-1.5, 1.5, 7) * region.free[0], 0, 1))
        lengths = np.unique(np.clip(best[1] + step * np.linspace(-2.5, 2.5, 15), 0, 1))
        step *= 0.55
    return float(meter.cost(region.place(best))[0])


def scatter(region: Region, spot: Floats) -> Floats:
    """The spot, then others all over the cube but most of them close to it."""
    offsets = np.random.default_rng(0).uniform(-1, 1, (256, 3)) ** 3
    return np.vstack([spot, np.clip(spot + offsets * region.free, 0, 1)])


def within(surface: Surface, region: Region, spot: Floats, margin: float) -> Floats:
    """Spots whose log loss is within `margin` of this one's, traced by a grid over the box that they fill."""

    def score(spots: Floats) -> Floats:
        points = region.place(spots)
        return surface.log_loss(points) + region.handicap(points)

    spots = scatter(region, spot)
    centre = score(spots)
    near = spots[centre <= centre[0] + margin]
    for _ in range(2):
        low, high = near.min(axis=0), near.max(axis=0)
        spots = np.clip(low + (high - low) * (1.5 * _lattice(np.ceil(0.7 * region.steps)) - 0.25), 0, 1)
        near = np.vstack([near, spots[score(spots) <= centre[0] + margin]])
    return np.asarray(near)


def _lattice(steps: Floats) -> Floats:
    axes = np.meshgrid(*(np.linspace(0, 1, int(count)) for count in steps), indexing="ij")
    return np.stack(axes, axis=-1).reshape(-1, 3)


def _best_of_each(surface: Surface, region: Region, cube: Floats) -> tuple[Floats, Floats]:
    """The best spot and its score in each group of (groups, spots, 3)."""
    points = region.place(cube)
    scores = surface.log_loss(points) + region.handicap(points) + THRIFT * np.log(points.work)
    scores = np.where(np.isfinite(scores), scores, np.inf).reshape(cube.shape[:2])
    rows, best = np.arange(len(cube)), scores.argmin(axis=1)
    return cube[rows, best], scores[rows, best]
