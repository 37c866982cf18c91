"""Observations as arrays, by attempt: as objects they would take five times the memory."""

from __future__ import annotations

from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Floats, Ints, Mask
from ..data.records import Observation

FIELDS = ("seen", "loss", "score", "has_loss", "lr", "train_loss", "seconds", "recorded")
# Enough to make numpy's overhead vanish, and few enough to hold as objects.
PACKED_AT = 20_000


@dataclass(frozen=True, eq=False, slots=True)
class Rows:
    """Observations sorted by `seen`. `values` has a row for each of FIELDS and then of `metrics`."""

    values: Floats
    metrics: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def __getitem__(self, field: str) -> Floats:
        return self.values[FIELDS.index(field)]  # type: ignore[no-any-return]

    def where(self, chosen: Mask | Ints) -> Rows:
        return Rows(self.values[:, chosen], self.metrics)

    def with_fields(self, **fields: Floats | float) -> Rows:
        values = self.values.copy()
        for name, column in fields.items():
            values[FIELDS.index(name)] = column
        return Rows(values, self.metrics)

    @property
    def by_metric(self) -> dict[str, Floats]:
        return dict(zip(self.metrics, self.values[len(FIELDS) :], strict=True))

    @property
    def results(self) -> NDArray[np.complex128]:
        """One number for each row that is equal where rows tell of the same result."""
        result = np.where(self["has_loss"] > 0, self["loss"], self["score"])
        return np.asarray(self["seen"] + 1j * np.nan_to_num(result, nan=np.finfo(float).max))

    @staticmethod
    def join(parts: list[Rows]) -> Rows:
        """End to end, with NaN where a part lacks a metric."""
        metrics = tuple(sorted({name for part in parts for name in part.metrics}))
        return Rows(np.hstack([part._with(metrics) for part in parts]), metrics)

    def _with(self, metrics: tuple[str, ...]) -> Floats:
        if metrics == self.metrics:
            return self.values
        known, gap = self.by_metric, np.full(len(self), np.nan)
        return np.vstack([self.values[: len(FIELDS)], *(known.get(name, gap) for name in metrics)])


NO_ROWS = Rows(np.empty((len(FIELDS), 0)))


class Observations:
    def __init__(self) -> None:
        self._unpacked: list[Observation] = []
        self._codes: dict[str, int] = {}
        # By the names of their metrics: each observation's attempt as a code, and its values.
        self._packed: dict[tuple[str, ...], list[tuple[Ints, Floats]]] = {}
        self._by_attempt: dict[str, Rows] = {}

    def add(self, observations: list[Observation]) -> None:
        self._unpacked += observations
        if len(self._unpacked) >= PACKED_AT:
            self._pack()

    def of(self, attempt: str) -> Rows:
        """With what was sent twice counted once."""
        if self._unpacked or self._packed:
            self._pack()
            self._sort_in()
        return self._by_attempt.get(attempt, NO_ROWS)

    def _pack(self) -> None:
        groups: dict[tuple[str, ...], list[Observation]] = {}
        for row in self._unpacked:
            groups.setdefault(tuple(row.metrics), []).append(row)
        self._unpacked, codes = [], self._codes
        for metrics, rows in groups.items():
            owners = np.array([codes.setdefault(row.attempt, len(codes)) for row in rows], dtype=np.int64)
            columns = [list(map(attrgetter(name), rows)) for name in FIELDS]
            columns += [[row.metrics[name] for row in rows] for name in metrics]
            self._packed.setdefault(metrics, []).append((owners, np.array(columns, dtype=float)))

    def _sort_in(self) -> None:
        attempts, packed, self._codes, self._packed = list(self._codes), self._packed, {}, {}
        for metrics, packs in packed.items():
            owners, values = (np.hstack(parts) for parts in zip(*packs, strict=True))
            order = np.argsort(owners, kind="stable")
            for piece in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
                attempt, rows = attempts[owners[piece[0]]], Rows(values[:, piece], metrics)
                if attempt in self._by_attempt:
                    rows = Rows.join([self._by_attempt[attempt], rows])
                self._by_attempt[attempt] = _sorted_once(rows)


def _sorted_once(rows: Rows) -> Rows:
    seen = rows["seen"]
    if (seen[1:] > seen[:-1]).all():
        return rows
    # Of rows that tell of one result, the fullest is kept: a later import may have brought more metrics.
    rows = rows.where(np.lexsort([*rows.values[::-1], np.isnan(rows.values).sum(axis=0)]))
    return rows.where(np.unique(rows.results, return_index=True)[1])
