"""Observations as arrays, by attempt: as objects they would take five times the memory."""

from __future__ import annotations

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ..data.arrays import Floats, Ints, Mask
from ..data.records import Observation

FIELDS = ("seen", "loss", "score", "has_loss", "lr", "train_loss", "seconds", "recorded")
_ROW_OF = {name: row for row, name in enumerate(FIELDS)}
# Enough to make numpy's overhead vanish, and few enough to stay in the processor's cache as objects.
PACKED_AT = 1_000


class Rows(Struct, frozen=True, eq=False, gc=False):
    """Observations sorted by `seen`. `values` has a row for each of FIELDS and then of `metrics`."""

    values: Floats
    metrics: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.values.shape[1]  # type: ignore[no-any-return]

    def __getitem__(self, field: str) -> Floats:
        return self.values[_ROW_OF[field]]  # type: ignore[no-any-return]

    def where(self, chosen: Mask | Ints) -> Rows:
        return Rows(self.values[:, chosen], self.metrics)

    def with_fields(self, **fields: Floats | float) -> Rows:
        values = self.values.copy()
        for name, column in fields.items():
            values[_ROW_OF[name]] = column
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
        return Rows(np.concatenate([part._with(metrics) for part in parts], axis=1), metrics)

    def _with(self, metrics: tuple[str, ...]) -> Floats:
        if metrics == self.metrics:
            return self.values
        known, gap = self.by_metric, np.full(len(self), np.nan)
        return np.vstack([self.values[: len(FIELDS)], *(known.get(name, gap) for name in metrics)])


def joined_field(parts: list[Rows], field: str) -> Floats:
    """One field at a time, since a study's rows take much memory and most fields are empty."""
    row = _ROW_OF[field]
    return np.concatenate([[], *[part.values[row] for part in parts]])


def joined_metrics(parts: list[Rows]) -> dict[str, Floats]:
    names = sorted({name for part in parts for name in part.metrics})
    joined, start = {name: np.full(sum(map(len, parts)), np.nan) for name in names}, 0
    for part in parts if names else ():
        for name, values in part.by_metric.items():
            joined[name][start : start + len(part)] = values
        start += len(part)
    return joined


NO_ROWS = Rows(np.empty((len(FIELDS), 0)))


class Observations:
    def __init__(self) -> None:
        self._unpacked: list[Observation] = []
        self._by_attempt: dict[str, list[Rows]] = {}
        self._unsorted: set[str] = set()  # attempts whose rows are in several parts, or out of order

    def add(self, observations: list[Observation]) -> None:
        self._unpacked += observations
        if len(self._unpacked) >= PACKED_AT:
            self._pack()

    def of(self, attempt: str) -> Rows:
        """With what was sent twice counted once."""
        if self._unpacked:
            self._pack()
        if attempt in self._unsorted:
            self._unsorted.remove(attempt)
            self._by_attempt[attempt] = [_sorted_once(Rows.join(self._by_attempt[attempt]))]
        return self._by_attempt[attempt][0] if attempt in self._by_attempt else NO_ROWS

    def _pack(self) -> None:
        unpacked, self._unpacked = self._unpacked, []
        if not any([row.metrics for row in unpacked]):  # noqa: C419  # a list is twice as fast
            self._pack_alike(unpacked, ())
            return
        groups: dict[tuple[str, ...], list[Observation]] = {}
        for row in unpacked:
            groups.setdefault(tuple(row.metrics), []).append(row)
        for metrics, rows in groups.items():
            self._pack_alike(rows, metrics)

    def _pack_alike(self, rows: list[Observation], metrics: tuple[str, ...]) -> None:
        # Spelled out, in the order of FIELDS, since looking fields up by name takes twice as long.
        columns: list[list[Any]] = [
            [row.seen for row in rows],
            [row.loss for row in rows],
            [row.score for row in rows],
            [row.has_loss for row in rows],
            [row.lr for row in rows],
            [row.train_loss for row in rows],
            [row.seconds for row in rows],
            [row.recorded for row in rows],
            *([row.metrics[name] for row in rows] for name in metrics),
        ]
        attempts = [row.attempt for row in rows]
        codes = {attempt: code for code, attempt in enumerate(dict.fromkeys(attempts))}
        owners = np.fromiter(map(codes.__getitem__, attempts), int, len(rows))
        values = np.array([_floats(column) for column in columns]).take(owners.argsort(kind="stable"), axis=1)
        setbacks = np.append(0, np.diff(values[_ROW_OF["seen"]]) <= 0).cumsum()
        start = 0
        for attempt, length in zip(codes, np.bincount(owners).tolist(), strict=True):
            parts, end = self._by_attempt.setdefault(attempt, []), start + length
            if parts or setbacks[end - 1] > setbacks[start]:
                self._unsorted.add(attempt)
            parts.append(Rows(values[:, start:end], metrics))
            start = end


def _floats(column: list[Any]) -> Floats:
    """None becomes NaN. Most columns hold one value throughout, or none."""
    if column[0] is column[-1] and column.count(column[0]) == len(column):
        return np.full(len(column), column[0], float)
    return np.fromiter(column, float, len(column))


def _sorted_once(rows: Rows) -> Rows:
    seen = rows["seen"]
    if (seen[1:] > seen[:-1]).all():
        return rows
    # Of rows that tell of one result, the fullest is kept: a later import may have brought more metrics.
    rows = rows.where(np.lexsort([*rows.values[::-1], np.isnan(rows.values).sum(axis=0)]))
    return rows.where(np.unique(rows.results, return_index=True)[1])
