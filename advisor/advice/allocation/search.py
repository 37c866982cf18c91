"""The lowest score among the allowed runs. It needs no derivatives, so it serves any law."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Points
from ...errors import AdvisorError
from .costs import Budget, cost_text

Score = Callable[[Points], Floats]

# The search reaches this factor beyond the runs seen; further out, an answer would be about the formula.
REACH = 100.0
# Of the sizes that a user names, this many of the most promising are searched to the end.
NAMED_BASINS = 8
# Under this many epochs, one is over a quarter of the run, which is too coarse a step.
FEW_EPOCHS = 4


@dataclass(frozen=True)
class Effort:
    """A grid, then windows around its best basins, which halve in each round."""

    grid: tuple[int, int, int]  # steps along each axis, when one, two or three are free
    window: int
    basins: tuple[int, ...]


# The penalty laws have one basin near a single epoch and another at many. These place an optimum to about
# 0.03% of its size; to 1%, which is far finer than any fit knows it; and to 10%, enough for its loss.
EXACT = Effort((48, 24, 11), 5, (3, 3, 3, 3, 1, 1, 1, 1, 1, 1, 1, 1))
FINE = Effort((32, 18, 9), 5, (2, 2, 1, 1, 1, 1, 1))
ROUGH = Effort((24, 14, 8), 3, (1, 1, 1, 1))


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
    # Whether every run spends the whole budget.
    spends_all: bool = False
    # Whether lengths are as `round_epochs` gives them.
    rounded: bool = False

    @classmethod
    def around(
        cls,
        runs: Points,
        *,
        unique: float | None,
        sizes: Floats,
        budget: Budget | None = None,
        seen: float | None = None,
    ) -> Region:
        """`sizes` are the only models allowed, unless there are none. `seen` fixes the length."""
        most_epochs = REACH * max(1.0, float(runs.epochs.max()))
        min_seen = seen or max(1.0, min(float(runs.seen.min()), unique or np.inf) / REACH)
        max_seen = seen or (unique * most_epochs if unique else REACH * float(runs.seen.max()))
        ends = np.array([max(1.0, runs.params.min() / REACH), runs.params.max() * REACH])
        params = np.unique(sizes) if len(sizes) else ends
        buys_data = unique is None and budget is not None and budget.data_price > 0
        if budget is not None:
            max_seen = seen or np.inf
            if not len(sizes):
                # A budget far beyond the sweep may need a model far beyond it: up to 0.01 seen a parameter.
                params = np.geomspace(ends[0], max(ends[1], np.sqrt(REACH * budget.work_at(ends[1]))), 1024)
            shortest = budget.cost(Points.of(params, min_seen, min_seen))
            if shortest[0] > budget.amount:
                raise AdvisorError(
                    f"a budget of {budget} buys no run that this study can speak for; even the smallest "
                    f"costs {cost_text(shortest[0], budget.unit)}, so raise the budget"
                )
            params = params[shortest <= budget.amount]
        params = params if len(sizes) else params[[0, -1]]
        return cls(
            params, bool(len(sizes)), unique, min_seen, max_seen, most_epochs if buys_data else 1.0, budget
        )

    @property
    def free(self) -> Floats:
        """1 for each axis along which there is a choice."""
        length = self.min_seen < self.max_seen and not self.spends_all
        return np.array([self.params[0] < self.params[-1], length, self.max_epochs > 1], dtype=float)

    def steps(self, effort: Effort) -> Floats:
        """The shape of a grid over the cube."""
        steps = np.where(self.free, effort.grid[int(self.free.sum()) - 1], 1)
        return np.r_[len(self.params), steps[1:]] if self.snapped else steps

    @property
    def cheapest(self) -> Points:
        return Points.of(self.params[0], self.unique or self.min_seen, self.min_seen)

    def place(self, cube: Floats, amounts: Floats | None = None) -> Points:
        """The runs at these coordinates, (..., 3). `amounts`, which broadcast, replace the budget's."""
        params, epochs, longest = self._axes(cube, amounts)
        seen = longest if self.spends_all else longest * (self.min_seen / longest) ** (1 - cube[..., 1])
        if self.rounded and self.unique:
            seen = round_epochs(seen, self.unique)
        return Points.of(params, self.unique or seen / epochs, seen)

    def relocate(self, cube: Floats, seen: Floats, amounts: Floats | None) -> Floats:
        """The coordinates at which these budgets give runs of the same size and length."""
        span = np.log(self._axes(cube, amounts)[2] / self.min_seen)
        length = np.clip(np.log(seen / self.min_seen) / np.maximum(span, 1e-12), 0, 1)
        return np.stack([cube[..., 0], length, cube[..., 2]], axis=-1)

    def locate(self, run: Points) -> Floats:
        """The coordinates of one allowed run on given data."""
        logs = np.log(self.params)
        size = np.interp(np.log(run.params[0]), logs, np.linspace(0, 1, len(logs)))
        return self.relocate(np.array([size, 0, 0]), run.seen[0], None)

    def edges(self, spot: Floats) -> tuple[str, ...]:
        """The limits of the search that this spot touches. The budget and one epoch are not such limits."""
        margin = np.array([0.5 / max(len(self.params) - 1, 1) if self.snapped else 1e-3, 1e-3, 1e-3])
        low, high = (spot < margin) & (self.free > 0), (spot > 1 - margin) & (self.free > 0)
        touched = {
            "smallest model": low[0],
            "largest model": high[0],
            "shortest run": low[1],
            "longest run": high[1] and self.budget is None,
            "most epochs": high[2],
        }
        return tuple(name for name, touches in touched.items() if touches)

    def _axes(self, cube: Floats, amounts: Floats | None) -> tuple[Floats, Floats, Floats]:
        """Params, epochs where data is bought, and the most that can be seen."""
        if self.snapped:
            params = self.params[np.rint(cube[..., 0] * (len(self.params) - 1)).astype(int)]
        else:
            params = self.params[0] * (self.params[1] / self.params[0]) ** cube[..., 0]
        epochs = self.max_epochs ** cube[..., 2]
        epochs = round_epochs(epochs, 1.0) if self.rounded else epochs
        if self.budget is None:
            return params, epochs, np.full_like(params, self.max_seen)
        price = self.budget.rate(params) + self.budget.data_price / epochs
        # Rounding must not cross the cap.
        affordable = (self.budget.amount if amounts is None else amounts) / price * (1 - 1e-12)
        return params, epochs, np.minimum(affordable, self.max_seen)


class Optimum(NamedTuple):
    region: Region
    spot: Floats
    run: Points

    @classmethod
    def of(cls, region: Region, run: Points) -> Optimum:
        return cls(region, region.locate(run), run)

    @property
    def edges(self) -> tuple[str, ...]:
        return self.region.edges(self.spot)


def round_epochs(seen: Floats, unique: float) -> Floats:
    """Rounded down to the end of an epoch, or in a short run to a tenth of one, once past the first."""
    epochs = seen / unique * (1 + 1e-11)  # a budget for exactly that many must not round down
    rounded = np.where(epochs < FEW_EPOCHS, np.floor(10 * epochs) / 10, np.floor(epochs))
    return np.where(epochs >= 1, rounded * unique, seen)


def lowest(score: Score, region: Region, effort: Effort, amounts: Floats | None = None) -> Floats:
    """The coordinates of the best run under the region's budget, or under each smaller one; (budgets, 3)."""
    steps = region.steps(effort)
    grid = lattice(steps).reshape(steps[0], -1, 3)
    if amounts is None:
        caps, (spots, scores) = None, _best_of_each(score, region, grid[None], None)
    else:
        caps, (spots, scores) = amounts[:, None, None], _starts(score, region, grid, amounts)
    padded = np.pad(scores, ((0, 0), (1, 1)), constant_values=np.inf)
    order = np.lexsort((scores, (scores > padded[:, :-2]) | (scores > padded[:, 2:])))
    free, rounds = region.free, effort.basins
    if region.snapped:  # the grid's lengths are too coarse to rank near sizes, so each is followed on its own
        order, free, rounds = np.argsort(scores), free * [0, 1, 1], (NAMED_BASINS,) * len(rounds)

    window = (2 * lattice(np.where(free, effort.window, 1)) - 1) * free
    window *= effort.window / 2 / steps * (0.5 if effort.window == 3 else 1)
    for basins in rounds:
        spots = np.take_along_axis(spots, order[:, :basins, None], axis=1)
        spots, scores = _best_of_each(score, region, np.clip(spots[:, :, None] + window, 0, 1), caps)
        order, window = np.argsort(scores), window / 2
    return np.asarray(spots[np.arange(len(spots)), order[:, 0]])


def scatter(region: Region, spot: Floats, count: int) -> Floats:
    """The spot, then others all over the cube but most of them close to it."""
    offsets = np.random.default_rng(0).uniform(-1, 1, (count, 3)) ** 3
    return np.vstack([spot, np.clip(spot + offsets * region.free, 0, 1)])


def around(region: Region, spots: Floats, effort: Effort) -> Floats:
    """A grid over the box that these spots fill, and a little beyond it."""
    margin = 0.25 * np.ptp(spots, axis=0) + 0.01 * region.free
    low, high = np.maximum(spots.min(axis=0) - margin, 0), np.minimum(spots.max(axis=0) + margin, 1)
    steps = region.steps(effort)
    return np.asarray(low + (high - low) * lattice(np.where(steps > 6, np.ceil(0.6 * steps), steps)))


def lattice(steps: Floats) -> Floats:
    axes = np.meshgrid(*(np.linspace(0, 1, int(count)) for count in steps), indexing="ij")
    return np.stack(axes, axis=-1).reshape(-1, 3)


def _best_of_each(score: Score, region: Region, cube: Floats, caps: Floats | None) -> tuple[Floats, Floats]:
    """The best spot and its score in each group of (budgets, groups, spots, 3)."""
    scores = _scores(score, region, region.place(cube, caps)).reshape(cube.shape[:-1])
    best = scores.argmin(axis=-1)[..., None, None]
    return np.take_along_axis(cube, best, axis=2)[:, :, 0], scores.min(axis=-1)


def _starts(score: Score, region: Region, grid: Floats, amounts: Floats) -> tuple[Floats, Floats]:
    """Each size's best spot under each budget, from one grid and the runs that spend each budget whole."""
    assert region.budget is not None
    face = np.where([False, True, False], 1.0, grid[:, grid[0, :, 1] == 0])
    cube = np.concatenate([grid, np.tile(face, (1, len(amounts), 1))], axis=1)
    spent = np.r_[np.full(grid.shape[1], region.budget.amount), np.repeat(amounts, face.shape[1])]
    points = region.place(cube, spent)
    costs, seen = region.budget.cost(points).reshape(cube.shape[:2]), points.seen.reshape(cube.shape[:2])
    scores = _scores(score, region, points).reshape(costs.shape)
    within = np.where(costs <= amounts[:, None, None], scores, np.inf)
    best = np.arange(len(cube)), within.argmin(axis=-1)
    return region.relocate(cube[best], seen[best], amounts[:, None]), within.min(axis=-1)


def _scores(score: Score, region: Region, points: Points) -> Floats:
    scores = score(points)
    return np.where(np.isfinite(scores) & (points.seen >= region.min_seen * (1 - 1e-9)), scores, np.inf)
