"""The weights that a search may give to scarce sources."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data.arrays import Floats, Points, Share
from ...data.sources import SourceArrays
from ...errors import AdvisorError

# A source's weight and epochs are searched down to this many times less than any run gave it.
BELOW_TRIED = 4.0
# Runs that leave less than this weight to data that never repeats have none.
NO_FRESH_DATA = 0.01


def scarce_names(runs: Points) -> list[str]:
    """The named sources that can run out."""
    return [name for name, x in runs.sources.items() if (np.isfinite(x.unique) & (x.weight >= 0)).any()]


def check_names(sources: Collection[str], runs: Points) -> None:
    """Bare constants, which have no runs, take any."""
    if len(runs) and (unknown := [name for name in sources if name not in runs.sources]):
        known = f"they have {', '.join(runs.sources)}" if runs.sources else "record them as mixtures first"
        raise AdvisorError(f"no run has a source named {unknown[0]!r}; {known}")


@dataclass(frozen=True, eq=False)
class Mixture:
    """`sizes` has every source, infinite if it never repeats. `held` are the weights that were given."""

    sizes: dict[str, float]
    held: dict[str, float]
    runs: Points

    @classmethod
    def of(cls, sources: Mapping[str, SourceArrays], runs: Points) -> Mixture:
        """By default, the scarce sources of the largest mixed run, each at the largest size tried."""
        if not sources:
            weights = runs.scarce[1]
            largest = runs[[int((runs.work * (weights[:-1].sum(axis=0) > 0)).argmax())]]
            tried = {name: runs.sources[name].unique for name in scarce_names(largest)}
            return cls({name: float(x[np.isfinite(x)].max()) for name, x in tried.items()}, {}, runs)
        if any(x.unique.ndim or x.weight.ndim for x in sources.values()):
            raise AdvisorError("a recommendation is for one size and at most one weight of each source")
        named = {name: float(np.nan_to_num(x.unique, nan=np.inf)) for name, x in sources.items()}
        held = {name: float(x.weight) for name, x in sources.items() if x.weight >= 0}
        if len(open_ended := [name for name in named if named[name] == np.inf and name not in held]) > 1:
            raise AdvisorError(
                f"{' and '.join(open_ended)} have no unique, so they never repeat, and choosing among such "
                "sources is left out; give each its size or its weight"
            )
        if not np.isfinite(list(named.values())).any():
            raise AdvisorError(f"give the size of a scarce source, such as the unique of {next(iter(named))}")
        return cls(named, held, runs)

    @cached_property
    def free(self) -> list[str]:
        """The scarce sources whose weight is to be chosen."""
        return [name for name, size in self.sizes.items() if size < np.inf and name not in self.held]

    @cached_property
    def fills(self) -> bool:
        """Whether the scarce sources must take all the weight, as they did in every run."""
        has_rest = any(size == np.inf for size in self.sizes.values())
        return (
            bool(self.runs.sources)
            and not has_rest
            and self.runs.scarce[1].sum(axis=0).min() > 1 - NO_FRESH_DATA
        )

    @property
    def length_matters(self) -> bool:
        """Whether a longer run must repeat more, so that it may be worse."""
        return self.fills or any(self.sizes[name] < np.inf and x for name, x in self.held.items())

    @property
    def room(self) -> float:
        return max(1 - sum(self.held.values()), 0.0)

    def bounds(self, name: str, seen: Floats, most_epochs: float) -> tuple[Floats, Floats]:
        """The least and the most weight of a free source, in runs of these lengths."""
        weights, one_epoch = self.runs.share(name).weight, self.sizes[name] / seen
        epochs = weights * self.runs.seen / self.runs.share(name).unique
        least_weight, least_epochs = (x[x > 0].min(initial=1.0) for x in (weights, epochs))
        high = np.minimum(max(self.room, 1e-9), most_epochs * one_epoch)
        return np.minimum(np.minimum(least_weight, least_epochs * one_epoch), high) / BELOW_TRIED, high

    def runs_with(self, runs: Points, weights: Mapping[str, Floats], *, rounded: bool = False) -> Points:
        """These runs with these free weights, scaled down together where they would not fit."""
        free = np.array([weights[name] for name in self.free]).reshape(len(self.free), len(runs))
        total = free.sum(axis=0)
        scaled = (total > self.room) | self.fills
        free = free * np.divide(self.room, total, out=np.ones(len(runs)), where=scaled & (total > 0))
        if rounded and len(free):  # down to two digits
            digit = 10.0 ** (np.floor(np.log10(np.maximum(free, 1e-12))) - 1)
            free = np.floor(free / digit + 1e-9) * digit
            free[free.argmax(axis=0), np.arange(len(runs))] += self.fills * (self.room - free.sum(axis=0))
        shares = self.held | dict(zip(self.free, free.round(12), strict=True))
        rest = np.maximum(self.room - free.sum(axis=0), 0).round(12)
        sources = {
            name: Share(np.asarray(x), np.asarray(shares.get(name, rest))) for name, x in self.sizes.items()
        }
        return Points.of(runs.params, None, runs.seen, sources, runs.choice)

    def moved(self, runs: Points, name: str, weight: Floats) -> Points:
        """With this weight for one source."""
        return self.runs_with(runs, self.weights(runs) | {name: weight})

    def weights(self, runs: Points) -> dict[str, Floats]:
        return {name: runs.sources[name].weight for name in self.free}
