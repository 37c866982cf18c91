"""The runs that could be launched, and their hyperparameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...data.arrays import Floats, Ints, Points, rough_logs
from ...data.curves import as_numbers
from ...data.settings import Size
from ...fitting.solver import spread_evenly
from ...forecast.hyperparameters.response import Response
from ...forecast.hyperparameters.space import NAMES, Axis, Trials
from ..allocation.costs import Budget

# A recorded run is a candidate that was launched if they agree this closely: batches and shapes round both.
SAME_RUN = 0.03
# Each size, data and length is offered with so many sets of hyperparameters, towards this many in all.
_FEWEST_CONFIGS, _MOST_CONFIGS, _MOST_TUNED = 6, 64, 500
# They lie within this share of each range from the best value known. At a range's far end a run learns
# nothing, and shows only that a formula is wrong there.
_TRUSTED = 0.25
# The best hyperparameters of a final run have rivals within this many e-folds.
_RIVALS_WITHIN = 1.2


class Branch(NamedTuple):
    """A run that resumes from the checkpoint of the run `trunk` that had seen `start`."""

    trunk: str
    start: float


@dataclass(frozen=True, eq=False)
class Candidates:
    points: Points
    names: Sequence[str | None]
    configs: Sequence[dict[str, Any]]
    # Empty if all start from nothing.
    branches: Sequence[Branch | None] = ()

    @classmethod
    def grid(
        cls, sizes: Sequence[Size], subsets: Floats, epochs: Floats, choices: Sequence[str] | None = None
    ) -> Candidates:
        size, unique, passes = (x.ravel() for x in np.meshgrid(range(len(sizes)), subsets, epochs))
        params = np.array([size.params for size in sizes])[size]
        chosen = [sizes[index] for index in size]
        points = Points.of(
            params, unique, np.ceil(unique * passes), choice=choices and np.array(choices)[size]
        )
        return cls(points, [size.name or None for size in chosen], [size.config for size in chosen])

    def __getitem__(self, rows: Ints) -> Candidates:
        kept = rows.tolist()
        columns: list[Any] = [x and [x[i] for i in kept] for x in (self.names, self.configs, self.branches)]
        return Candidates(self.points[rows], *columns)

    def __add__(self, other: Candidates) -> Candidates:
        points = Points.join(self.points, other.points)
        return Candidates(points, [*self.names, *other.names], [*self.configs, *other.configs])

    def costs(self, budget: Budget) -> Floats:
        """A branch costs only what it adds to its trunk."""
        shared = np.array([branch.start if branch else 0.0 for branch in self.branches] or 0.0)
        return budget.cost(replace(self.points, seen=self.points.seen - shared))

    def trials(self, names: Iterable[str] = NAMES) -> Trials:
        return Trials(self.points, {name: as_numbers([x.get(name) for x in self.configs]) for name in names})

    def tuned(self, ranges: Mapping[str, Floats], response: Response | None, turn: int) -> Candidates:
        """Each several times over, with hyperparameters from `ranges`: two ends, or the choices.

        Another `turn` gives other values.
        """
        each = int(np.clip(_MOST_TUNED // len(self.points), _FEWEST_CONFIGS, _MOST_CONFIGS))
        rows, points = np.arange(len(self.points)).repeat(each), self.points
        # A run's values depend on nothing but itself, so that it is offered again after others were bought.
        own = np.log([points.params, points.unique, points.seen]).T @ [3, 5, 7] + turn / np.pi
        shares = np.tile(spread_evenly(each, len(ranges)), (len(points), 1))
        shares = (shares + np.outer(own[rows], np.sqrt(2 + np.arange(len(ranges))))) % 1
        best = _values(response, response.search(points)[rows]) if response else {}
        drawn = [
            _spread(x, ranges[x], best.get(x), column) for x, column in zip(ranges, shares.T, strict=True)
        ]
        distinct = dict.fromkeys(zip(rows.tolist(), *drawn, strict=True))
        chosen = self[np.array([row for row, *_ in distinct])]
        values = (dict(zip(ranges, values, strict=True)) for _, *values in distinct)
        return replace(chosen, configs=[x | y for x, y in zip(chosen.configs, values, strict=True)])


def _spread(name: str, given: Floats, best: Floats | None, shares: Floats) -> list[float]:
    if name == "batch_size" and len(given) == 2:
        octaves = 2.0 ** np.arange(np.ceil(np.log2(given[0])), np.log2(given[1]))
        given = np.union1d(given, octaves)
    if len(given) != 2 or name == "batch_size" or best is None:
        values: list[float] = given[(shares * len(given)).astype(int)].tolist()
        return list(map(round, values)) if name == "batch_size" else values
    axis = Axis.of(name, given)
    low, high = axis.ends
    reach = max(_TRUSTED * (high - low), min(_RIVALS_WITHIN, (high - low) / 2))
    middle = axis.coordinate(best).clip(low + 0.8 * reach, high - 0.8 * reach)
    rounded = [float(f"{x:.2g}") for x in axis.value(middle + reach * (2 * shares - 1)).round(12)]
    return np.clip(rounded, *given).tolist()  # type: ignore[no-any-return]


def _values(response: Response, places: Floats) -> dict[str, Floats]:
    return {axis.name: axis.value(x) for axis, x in zip(response.space.axes, places.T, strict=True)}


def with_rival_settings(runs: Points, response: Response) -> tuple[Trials, Ints]:
    """Each run at its best hyperparameters and at others around those, and which of the runs each is."""
    best, axes = response.search(runs), len(response.space.axes)
    each = int(np.clip(_MOST_TUNED // 2 // len(runs), 4 * axes, _MOST_CONFIGS))
    rows = np.arange(len(runs)).repeat(each)
    moves = _RIVALS_WITHIN * (2 * spread_evenly(len(rows), axes) - 1)
    moves[::each] = 0
    places = np.clip(best[rows] + moves, *response.bounds(runs[rows]))
    return Trials(runs[rows], _values(response, places)), rows


def matches(candidates: Trials, runs: Trials) -> Ints:
    """How many of the runs each candidate is. A setting that either lacks tells nothing apart."""
    asked, had = (np.log([x.params, x.used, x.seen]) for x in (candidates.points, runs.points))
    order = np.argsort(had.sum(axis=0))
    start, stop = np.searchsorted(
        had.sum(axis=0)[order], asked.sum(axis=0) + np.array([[-3], [3]]) * SAME_RUN
    )
    candidate = np.repeat(np.arange(len(candidates)), stop - start)
    run = order[np.arange(len(candidate)) + np.repeat(stop - np.cumsum(stop - start), stop - start)]
    same = (np.abs(asked[:, candidate] - had[:, run]) <= SAME_RUN).all(axis=0)
    ours, theirs = candidates.points, runs.points
    pairs = [(candidates.config[x], runs.config[x]) for x in candidates.config.keys() & runs.config.keys()]
    pairs += [pair for x in ours.sources for pair in zip(ours.share(x), theirs.share(x), strict=True)]
    for wanted, used in pairs:
        same &= ~(wanted[candidate] > (1 + SAME_RUN) * used[run]) & ~(
            used[run] > (1 + SAME_RUN) * wanted[candidate]
        )
    if ours.choice is not None and theirs.choice is not None:
        same &= (ours.choice[candidate] == theirs.choice[run]) | (ours.choice[candidate] == "")
    return np.bincount(candidate[same], minlength=len(candidates))


def l_shape(points: Points) -> Ints:
    """Each run's layer in Videau et al.'s design: 0 for the smallest size and each size's shortest length."""
    size = np.unique(rough_logs(points.params), return_inverse=True)[1]
    order = np.lexsort((points.seen, size))
    lengths = np.cumsum(np.r_[0, np.diff(points.seen[order]) != 0])
    length = np.empty_like(size)
    length[order] = lengths - lengths[np.searchsorted(size[order], size[order])]
    return np.minimum(size, length)
