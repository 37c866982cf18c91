"""Array types, and the points at which a loss is observed or forecast."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def rough_logs(values: Floats) -> Floats:
    """The same for near-equal values; digitised sizes differ in their last digits."""
    return np.log(values).round(1)


@dataclass(frozen=True, eq=False)
class Points:
    """Runs of `params` parameters on `unique` data that end at `seen`; three flat arrays of one length."""

    params: Floats
    unique: Floats
    seen: Floats

    @classmethod
    def of(cls, params: ArrayLike, unique: ArrayLike, seen: ArrayLike) -> Points:
        """Broadcast the three against each other and flatten them."""
        columns = np.broadcast_arrays(*(np.asarray(x, dtype=float) for x in (params, unique, seen)))
        return cls(*(column.ravel() for column in columns))

    @classmethod
    def join(cls, *parts: Points) -> Points:
        return cls(*np.hstack([(part.params, part.unique, part.seen) for part in parts]))

    def __len__(self) -> int:
        return len(self.params)

    def __getitem__(self, rows: Ints | Mask | slice | list[int]) -> Points:
        return Points(self.params[rows], self.unique[rows], self.seen[rows])

    @property
    def used(self) -> Floats:
        """The unique data met so far, which during a first pass is less than `unique`."""
        return np.minimum(self.unique, self.seen)

    @property
    def epochs(self) -> Floats:
        return self.seen / self.unique

    @property
    def work(self) -> Floats:
        """Compute, up to the study's `flops_factor`."""
        return self.params * self.seen
