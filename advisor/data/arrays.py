"""Array types, and the points at which a loss is observed or forecast."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Names = NDArray[np.str_]


def rough_logs(values: Floats) -> Floats:
    """The same for near-equal values; digitised sizes differ in their last digits."""
    return np.log(values).round(1)


class Share(NamedTuple):
    """A source in each of some runs. One of infinite size never repeats; a run without it has weight NaN."""

    unique: Floats
    weight: Floats


@dataclass(frozen=True, eq=False)
class Points:
    """Runs of `params` parameters on `unique` data that end at `seen`; flat arrays of one length.

    A run with `sources` is described by those, not by `unique`; the weight that is left over never repeats.
    `choice` is the pretrained model that a run starts from and how it is tuned, or "" for none.
    """

    params: Floats
    unique: Floats
    seen: Floats
    sources: Mapping[str, Share] = field(default_factory=dict)
    choice: Names | None = None

    @classmethod
    def of(
        cls,
        params: ArrayLike,
        unique: ArrayLike | None,
        seen: ArrayLike,
        sources: Mapping[str, tuple[ArrayLike, ArrayLike]] | None = None,
        choice: ArrayLike | None = None,
    ) -> Points:
        """Broadcast all against each other and flatten them. Without `unique`, it is the data met."""
        sources = sources or {}
        numbers = [params, seen if unique is None else unique, seen, *chain(*sources.values())]
        arrays = [np.asarray(x, dtype=float) for x in numbers]
        label = np.asarray("" if choice is None else choice, dtype=str)
        *columns, label = (column.ravel() for column in np.broadcast_arrays(*arrays, label))
        shares = dict(zip(sources, map(Share, columns[3::2], columns[4::2]), strict=True))
        points = cls(columns[0], columns[1], columns[2], shares, None if choice is None else label)
        return replace(points, unique=points.used) if unique is None else points

    @classmethod
    def join(cls, *parts: Points) -> Points:
        params, unique, seen = np.hstack([(part.params, part.unique, part.seen) for part in parts])
        names = dict.fromkeys(name for part in parts for name in part.sources)
        sources = {name: Share(*np.hstack([part.share(name) for part in parts])) for name in names}
        chosen = any(part.choice is not None for part in parts)
        choice = np.concatenate([part.choices for part in parts]) if chosen else None
        return cls(params, unique, seen, sources, choice)

    def __len__(self) -> int:
        return len(self.params)

    def __getitem__(self, rows: Ints | Mask | slice | list[int]) -> Points:
        sources = {name: Share(x.unique[rows], x.weight[rows]) for name, x in self.sources.items()}
        choice = None if self.choice is None else self.choice[rows]
        return Points(self.params[rows], self.unique[rows], self.seen[rows], sources, choice)

    def at(
        self, params: ArrayLike | None = None, unique: ArrayLike | None = None, seen: ArrayLike | None = None
    ) -> Points:
        """With the same sources and choices, and these in place of its own; they broadcast."""
        params, seen = self.params if params is None else params, self.seen if seen is None else seen
        return Points.of(params, self.unique if unique is None else unique, seen, self.sources, self.choice)

    def share(self, source: str) -> Share:
        return self.sources.get(source) or Share(*np.full((2, len(self)), np.nan))

    @property
    def choices(self) -> Names:
        return np.full(len(self), "") if self.choice is None else self.choice

    @property
    def scarce(self) -> tuple[Floats, Floats]:
        """Size and weight of each source, and last of a plain run's only one; (sources + 1, points).

        What never repeats has weight 0 here.
        """
        sizes = np.array([*(x.unique for x in self.sources.values()), self.unique])
        named = np.array([x.weight for x in self.sources.values()]).reshape(len(sizes) - 1, len(self))
        weights = np.vstack([named, np.isnan(named).all(axis=0)])
        repeats = np.isfinite(sizes) & (weights > 0)
        return np.where(repeats, sizes, np.inf), np.where(repeats, weights, 0.0)

    @property
    def used(self) -> Floats:
        """The unique data met so far, which during a first pass is less than `unique`."""
        if not self.sources:
            return np.minimum(self.unique, self.seen)
        sizes, weights = self.scarce
        fresh = np.maximum(1 - weights.sum(axis=0), 0) * self.seen
        return np.asarray(np.minimum(sizes, weights * self.seen).sum(axis=0) + fresh)

    @property
    def epoch_size(self) -> Floats:
        """The data seen in one pass over the most repeated source; `seen` where none is scarce."""
        if not self.sources:
            return self.unique
        sizes, weights = self.scarce
        rate = (weights / sizes).max(axis=0)
        return np.asarray(np.divide(1, rate, out=self.seen.astype(float), where=rate > 0))

    @property
    def epochs(self) -> Floats:
        return self.seen / self.epoch_size

    @property
    def source_epochs(self) -> dict[str, Floats]:
        return {name: x.weight * self.seen / x.unique for name, x in self.sources.items()}

    @property
    def work(self) -> Floats:
        """Compute, up to the study's `flops_factor`."""
        return self.params * self.seen
