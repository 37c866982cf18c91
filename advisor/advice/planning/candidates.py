"""The runs that could be launched, and the runs that they should teach us about."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.arrays import Floats, Ints, Points
from ...data.settings import Size
from ..allocation.costs import Budget
from ..allocation.optimiser import Optimiser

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


@dataclass(frozen=True, eq=False)
class Candidates:
    points: Points
    names: Sequence[str | None]
    configs: Sequence[dict[str, Any]]

    @classmethod
    def grid(cls, sizes: Sequence[Size], subsets: Floats, epochs: Floats) -> Candidates:
        size, unique, passes = (x.ravel() for x in np.meshgrid(range(len(sizes)), subsets, epochs))
        params = np.array([size.params for size in sizes])[size]
        chosen = [sizes[index] for index in size]
        points = Points.of(params, unique, np.ceil(unique * passes))
        return cls(points, [size.name or None for size in chosen], [size.config for size in chosen])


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


def rivals(best: Points, optimiser: Optimiser, budget: Budget | None) -> Points:
    """The best run for the target, then the other choices that more evidence could favour."""
    params = best.params * _RIVAL_FACTORS
    if optimiser.settings.sizes:
        sizes = np.unique([size.params for size in optimiser.settings.sizes])
        at = int(np.searchsorted(sizes, best.params[0]))
        params = sizes[max(0, at - 1) : at + 2]
    seen = best.seen * _RIVAL_FACTORS[:, None]
    if budget is not None:
        seen = np.minimum(seen, budget.amount / budget.rate(params))
    others = Points.of(params, optimiser.unique or seen, seen)
    close = optimiser.surface.log_loss(others) < optimiser.surface.log_loss(best) + _OUTCLASSED
    return Points.join(best, others[close & (matches(others, best) == 0)])


def matches(candidates: Points, runs: Points) -> Ints:
    """How many of the runs each candidate is."""
    from scipy.spatial import KDTree

    asked, had = (np.log([x.params, x.used, x.seen]).T for x in (candidates, runs))
    return np.asarray(KDTree(had).query_ball_point(asked, SAME_RUN, p=np.inf, return_length=True))


def l_shape(points: Points) -> Ints:
    """Each run's layer in Videau et al.'s design: 0 for the smallest size and each size's shortest length."""
    size = np.unique(np.log(points.params).round(1), return_inverse=True)[1]
    order = np.lexsort((points.seen, size))
    lengths = np.cumsum(np.r_[0, np.diff(points.seen[order]) != 0])
    length = np.empty_like(size)
    length[order] = lengths - lengths[np.searchsorted(size[order], size[order])]
    return np.minimum(size, length)
