"""Observations as arrays: as objects they would take five times the memory."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from math import isnan
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from ..data.arrays import Floats, Ints, Mask
from ..data.curves import METRIC, SERIES, Curve
from ..data.records import Observation

FIELDS = ("seen", "loss", "score", "has_loss", "lr", "train_loss", "seconds", "recorded")


@dataclass(frozen=True, eq=False)
class Rows:
    """Observations. `values` has a row for each of FIELDS and then of `metrics`, with NaN for None."""

    values: Floats
    metrics: tuple[str, ...] = ()

    @classmethod
    def of(cls, observations: list[Observation]) -> Rows:
        metrics = tuple(sorted({name for each in observations for name in each.metrics}))
        cells = chain.from_iterable(map(attrgetter(*FIELDS), observations))
        fields = np.fromiter(cells, float).reshape(-1, len(FIELDS)).T
        others = [[each.metrics.get(name) for each in observations] for name in metrics]
        return cls(np.array([*fields, *others], float), metrics)

    @classmethod
    def of_curve(cls, curve: Curve) -> Rows:
        metrics = tuple(sorted(curve.metrics))
        columns = [getattr(curve, name, None) for name in FIELDS] + [curve.metrics[name] for name in metrics]
        return cls(np.array([np.full(len(curve.seen), column, float) for column in columns]), metrics)

    def observations(self, attempt: str) -> Iterator[Observation]:
        for row in self.values.T.tolist():
            fields = dict(zip(FIELDS, row, strict=False))
            fields["has_loss"] = fields["has_loss"] > 0
            metrics = zip(self.metrics, row[len(FIELDS) :], strict=True)
            yield Observation(
                attempt=attempt, metrics={name: x for name, x in metrics if not isnan(x)}, **fields
            )

    @classmethod
    def join(cls, parts: list[Rows]) -> Rows:
        """End to end, with NaN where a part lacks a metric."""
        if len(parts) == 1:
            return parts[0]
        metrics = tuple(sorted({name for part in parts for name in part.metrics}))
        return cls(np.concatenate([part._with(metrics) for part in parts or [NO_ROWS]], axis=1), metrics)

    def __len__(self) -> int:
        return self.values.shape[1]  # type: ignore[no-any-return]

    def __getitem__(self, field: str) -> Floats:
        return self.values[FIELDS.index(field)]  # type: ignore[no-any-return]

    def where(self, chosen: Mask | Ints | list[int]) -> Rows:
        return Rows(self.values[:, chosen], self.metrics)

    def with_fields(self, **fields: Floats | float) -> Rows:
        values = self.values.copy()
        for name, column in fields.items():
            values[FIELDS.index(name)] = column
        return Rows(values, self.metrics)

    @property
    def columns(self) -> dict[str, Floats]:
        """Those that a table shows, under their names there."""
        metrics = zip(self.metrics, self.values[len(FIELDS) :], strict=True)
        return {name: self[name] for name in ("seen", "loss", *SERIES)} | {
            METRIC + name: x for name, x in metrics
        }

    @property
    def results(self) -> NDArray[np.complex128]:
        """One number for each row that is equal where rows tell of the same result."""
        result = np.where(self["has_loss"] > 0, self["loss"], self["score"])
        return np.asarray(self["seen"] + 1j * np.nan_to_num(result, nan=np.finfo(float).max))

    def distinct(self) -> Rows:
        """One attempt's rows sorted by `seen`, with each point once: as last recorded, or at its fullest.

        A live run has one point at each `seen`. An imported table may hold several results there.
        """
        if (np.diff(self["seen"]) > 0).all():
            return self
        # The values break ties, so that the order of arrival never does.
        rows = self.where(np.lexsort([*self.values[::-1], self._gaps(), -self["recorded"]]))
        points = np.where(np.isnan(rows["recorded"]), rows.results, rows["seen"])
        rows = rows.where(np.unique(points, return_index=True)[1])
        # An import may repeat a live run's result, with more metrics.
        rows = rows.where(np.lexsort([*rows.values[::-1], rows._gaps()]))
        return rows.where(np.unique(rows.results, return_index=True)[1])

    def _gaps(self) -> Ints:
        return np.asarray(np.isnan(self.values).sum(axis=0))

    def _with(self, metrics: tuple[str, ...]) -> Floats:
        if metrics == self.metrics:
            return self.values
        known, gap = self.columns, np.full(len(self), np.nan)
        return np.vstack([self.values[: len(FIELDS)], *(known.get(METRIC + name, gap) for name in metrics)])


NO_ROWS = Rows.of([])
