"""The runs that could be launched, and the runs that they should teach us about."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...data.arrays import Floats, Ints, Points, rough_logs
from ...data.curves import as_numbers
from ...data.settings import Settings, Size
from ...fitting.solver import spread_evenly
from ...forecast.hyperparameters.space import NAMES, Axis, Trials
from ...forecast.surface.base import Surface
from ..allocation.costs import Budget

# Whole epochs, which any Trainer can be told to run.
EPOCHS: Floats = 2.0 ** np.arange(7.0)
# Subsets and unnamed sizes are the target's, halved up to this many times.
HALVINGS = 8
_BELOW_TRIED = 3.0
# A recorded run is a candidate that was launched if they agree this closely: batches and shapes round both.
SAME_RUN = 0.03
# The recommendation's rivals: models this many times its size, and runs this many times its length.
_RIVAL_FACTORS = np.geomspace(1 / 3, 3, 5)
# A run forecast this much worse in log loss is no rival, and a plan should not pay to learn how bad it is.
_OUTCLASSED = 0.05
# Each size, data and length is offered with so many sets of hyperparameters, towards this many in all.
_FEWEST_CONFIGS, _MOST_CONFIGS, _MOST_TUNED = 4, 64, 1500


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
    def grid(cls, sizes: Sequence[Size], subsets: Floats, epochs: Floats) -> Candidates:
        size, unique, passes = (x.ravel() for x in np.meshgrid(range(len(sizes)), subsets, epochs))
        params = np.array([size.params for size in sizes])[size]
        chosen = [sizes[index] for index in size]
        points = Points.of(params, unique, np.ceil(unique * passes))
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

    def tuned(self, ranges: Mapping[str, Floats], skip: int) -> Candidates:
        """Each several times over, with hyperparameters spread evenly over `ranges`.

        A range is its two ends, or the values to choose from. Another `skip` gives other values.
        """
        each = int(np.clip(_MOST_TUNED // len(self.points), _FEWEST_CONFIGS, _MOST_CONFIGS))
        rows = np.arange(len(self.points)).repeat(each)
        shares = spread_evenly(skip + len(rows), len(ranges))[skip:]
        drawn = [_spread(name, ranges[name], column) for name, column in zip(ranges, shares.T, strict=True)]
        distinct = dict.fromkeys(zip(rows.tolist(), *drawn, strict=True))
        chosen = self[np.array([row for row, *_ in distinct])]
        values = (dict(zip(ranges, values, strict=True)) for _, *values in distinct)
        return replace(chosen, configs=[x | y for x, y in zip(chosen.configs, values, strict=True)])


def _spread(name: str, given: Floats, shares: Floats) -> list[float]:
    if name == "batch_size" and len(given) == 2:
        octaves = 2.0 ** np.arange(np.ceil(np.log2(given[0])), np.log2(given[1]))
        given = np.union1d(given, octaves)
    if len(given) != 2 or name == "batch_size":
        values: list[float] = given[(shares * len(given)).astype(int)].tolist()
        return list(map(round, values)) if name == "batch_size" else values
    axis = Axis.of(name, given)
    low, high = axis.ends
    rounded = [float(f"{x:.2g}") for x in axis.value(low + (high - low) * (1.1 * shares - 0.05)).round(12)]
    return np.clip(rounded, *given).tolist()  # type: ignore[no-any-return]


def halvings(largest: float, tried: Floats) -> Floats:
    """Never far below the least that the user has tried, since a toy run may not train at all."""
    ladder = np.unique(np.ceil(largest / 2.0 ** np.arange(HALVINGS + 1)))
    return ladder[ladder >= min(largest, tried.min() / _BELOW_TRIED)] if len(tried) else ladder


def unnamed_sizes(runs: Points, target_params: float) -> list[Size]:
    """The sizes trained so far, then halvings of the target's wherever those leave a gap."""
    trained = np.unique(runs.params)
    trained = trained[np.unique(np.round(np.log(trained) * 4), return_index=True)[1]]
    ladder = [
        size for size in halvings(target_params, trained) if (np.abs(np.log2(size / trained)) > 0.75).all()
    ]
    return [Size("", float(params)) for params in sorted([*trained, *ladder])]


def rivals(best: Points, surface: Surface, settings: Settings, budget: Budget | None) -> Points:
    """The best run for the target, then the other choices that more evidence could favour."""
    params = best.params * _RIVAL_FACTORS
    if settings.sizes:
        sizes = np.unique([size.params for size in settings.sizes])
        at = int(np.searchsorted(sizes, best.params[0]))
        params = sizes[max(0, at - 1) : at + 2]
    seen = best.seen * _RIVAL_FACTORS[:, None]
    if budget is not None:
        seen = np.minimum(seen, budget.amount / budget.rate(params))
    others = Points.of(params, settings.target_unique or seen, seen)
    close = surface.log_loss(others) < surface.log_loss(best) + _OUTCLASSED
    return Points.join(best, others[close & (matches(Trials(others, {}), Trials(best, {})) == 0)])


def matches(candidates: Trials, runs: Trials) -> Ints:
    """How many of the runs each candidate is. A hyperparameter that either lacks tells nothing apart."""
    asked, had = (np.log([x.params, x.used, x.seen]) for x in (candidates.points, runs.points))
    order = np.argsort(had.sum(axis=0))
    start, stop = np.searchsorted(
        had.sum(axis=0)[order], asked.sum(axis=0) + np.array([[-3], [3]]) * SAME_RUN
    )
    candidate = np.repeat(np.arange(len(candidates)), stop - start)
    run = order[np.arange(len(candidate)) + np.repeat(stop - np.cumsum(stop - start), stop - start)]
    same = (np.abs(asked[:, candidate] - had[:, run]) <= SAME_RUN).all(axis=0)
    for name in candidates.config.keys() & runs.config.keys():
        wanted, used = candidates.config[name][candidate], runs.config[name][run]
        same &= ~(np.abs(wanted - used) > SAME_RUN * wanted)
    return np.bincount(candidate[same], minlength=len(candidates))


def l_shape(points: Points) -> Ints:
    """Each run's layer in Videau et al.'s design: 0 for the smallest size and each size's shortest length."""
    size = np.unique(rough_logs(points.params), return_inverse=True)[1]
    order = np.lexsort((points.seen, size))
    lengths = np.cumsum(np.r_[0, np.diff(points.seen[order]) != 0])
    length = np.empty_like(size)
    length[order] = lengths - lengths[np.searchsorted(size[order], size[order])]
    return np.minimum(size, length)
