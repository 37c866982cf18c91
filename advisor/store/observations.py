"""Observations as arrays, by attempt: as objects they would take five times the memory."""

from operator import attrgetter

import numpy as np

from ..data.arrays import Floats, Ints
from ..data.records import Observation

VALUES = ("seen", "loss", "lr", "train_loss", "seconds", "recorded")
# Enough to make numpy's overhead vanish, and few enough to hold as objects.
PACKED_AT = 20_000

_NONE: Floats = np.empty((len(VALUES), 0))


class Observations:
    def __init__(self) -> None:
        self._unpacked: list[Observation] = []
        self._codes: dict[str, int] = {}
        self._packed: list[tuple[Ints, Floats]] = []  # each one's attempt as a code, and its values
        self._by_attempt: dict[str, Floats] = {}

    def add(self, observations: list[Observation]) -> None:
        self._unpacked += observations
        if len(self._unpacked) >= PACKED_AT:
            self._pack()

    def of(self, attempt: str) -> Floats:
        """[len(VALUES), observations], sorted by `seen`, with what was sent twice counted once."""
        if self._unpacked or self._packed:
            self._pack()
            self._sort_in()
        return self._by_attempt.get(attempt, _NONE)

    def _pack(self) -> None:
        rows, self._unpacked, codes = self._unpacked, [], self._codes
        owners = np.array([codes.setdefault(row.attempt, len(codes)) for row in rows], dtype=np.int64)
        values = np.array([list(map(attrgetter(name), rows)) for name in VALUES], dtype=float)
        self._packed.append((owners, values))

    def _sort_in(self) -> None:
        owners, values = (np.hstack(parts) for parts in zip(*self._packed, strict=True))
        attempts, self._codes, self._packed = self._codes, {}, []
        pieces = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
        for attempt, piece in zip(attempts, pieces, strict=True):
            joined = np.hstack([self._by_attempt.get(attempt, _NONE), values[:, piece]])
            self._by_attempt[attempt] = _sorted_once(joined)


def _sorted_once(values: Floats) -> Floats:
    if (values[0, 1:] > values[0, :-1]).all():
        return values
    values = values[:, np.lexsort(values[::-1])]
    seen, loss = values[0], np.nan_to_num(values[1], nan=np.inf)
    return values[:, np.r_[True, (seen[1:] != seen[:-1]) | (loss[1:] != loss[:-1])]]
