"""Runs' evaluations as arrays, from the table that holds them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import AdvisorError
from .arrays import Floats, Ints, Mask

if TYPE_CHECKING:
    import pandas as pd

REQUIRED_COLUMNS = ("params", "unique", "seen", "loss")
# Validation rarely falls on the very last step.
FINISHED_SHARE = 0.98

_ENDED_WELL = (None, "finished")
_SERIES = ("lr", "train_loss", "seconds")


@dataclass(frozen=True, eq=False)
class Curve:
    """Arrays are sorted by `seen`. `loss` may hold NaN or infinity; the optional arrays have NaN for gaps."""

    run: str
    params: float
    unique: float
    seen: Floats
    loss: Floats
    planned: float | None = None
    schedule: str | None = None
    status: str | None = None
    lr: Floats | None = None
    train_loss: Floats | None = None
    seconds: Floats | None = None

    @property
    def finished(self) -> bool:
        return bool(_finished(self.seen[-1], self.planned or np.nan, self.status in _ENDED_WELL))


@dataclass(frozen=True, eq=False)
class Curves(Sequence[Curve]):
    """Many runs by column, so that a grid of end points needs no object for each."""

    names: list[str]
    params: Floats
    unique: Floats
    planned: Floats  # NaN where unknown
    schedule: NDArray[np.object_]
    status: NDArray[np.object_]
    # Each run's first and last row in `seen`, `loss` and `series`.
    first: Ints
    last: Ints
    seen: Floats
    loss: Floats
    series: dict[str, Floats]
    _made: dict[int, Curve] = field(default_factory=dict)

    @classmethod
    def empty(cls) -> Curves:
        none, labels, rows = np.empty(0), np.empty(0, dtype=object), np.empty(0, dtype=int)
        return cls([], none, none, none, labels, labels, rows, rows, none, none, {})

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        if isinstance(index, range):
            return [self[each] for each in index]
        if index not in self._made:
            rows, planned = slice(self.first[index], self.last[index] + 1), float(self.planned[index])
            self._made[index] = Curve(
                self.names[index],
                float(self.params[index]),
                float(self.unique[index]),
                self.seen[rows],
                self.loss[rows],
                planned if planned > 0 else None,
                self.schedule[index],
                self.status[index],
                **{name: x[rows] for name, x in self.series.items() if not np.isnan(x[rows]).all()},
            )
        return self._made[index]

    @property
    def finished(self) -> Mask:
        return _finished(self.seen[self.last], self.planned, among(self.status, _ENDED_WELL))

    def with_history(self) -> list[Curve]:
        """The runs that were evaluated more than once."""
        return [self[index] for index in np.flatnonzero(self.last > self.first)]


def rows_of(curve: Curve, rows: slice | Mask) -> Curve:
    series = {name: getattr(curve, name) for name in ("seen", "loss", *_SERIES)}
    return replace(curve, **{name: values[rows] for name, values in series.items() if values is not None})


def usable(curve: Curve) -> Mask:
    return np.isfinite(curve.loss) & (curve.loss > 0) & (curve.seen > 0)


def among(labels: NDArray[np.object_], wanted: tuple[str | None, ...]) -> Mask:
    return np.array([label in wanted for label in labels.tolist()], dtype=bool)


def _finished(seen: ArrayLike, planned: Floats | float, ended_well: Mask | bool) -> Mask:
    return np.where(planned > 0, np.greater_equal(seen, FINISHED_SHARE * planned), ended_well)


def split_curves(table: pd.DataFrame) -> Curves:
    """The runs of a table, in order of first appearance.

    Rows that share a name but differ in `params` or `unique` are different runs.
    """
    columns = set(table.columns.tolist())
    if missing := [name for name in REQUIRED_COLUMNS if name not in columns]:
        raise AdvisorError(f"the table lacks {', '.join(missing)}; its columns are {list(table.columns)}")
    if not len(table):
        return Curves.empty()
    params, unique, seen, loss = (_numbers(table, name) for name in REQUIRED_COLUMNS)
    _require_positive(table, "params", params)
    _require_positive(table, "unique", unique)
    _require_positive(table, "seen", seen + (seen == 0))  # a validation may come before the first step
    if "planned" in columns:
        _require_positive(table, "planned", np.nan_to_num(_numbers(table, "planned"), nan=1.0))

    codes, names = (
        table["run"].array.factorize() if "run" in columns else (np.full(len(table), -1), np.empty(0))
    )
    keys = np.array([seen, unique, params, codes])
    order = np.lexsort(keys)
    first = np.flatnonzero(np.append(True, np.diff(keys[1:, order]).any(axis=0)))
    last = np.append(first[1:], len(order)) - 1
    labels, heads = [*map(str, names.tolist()), ""], order[first]

    def latest(name: str) -> Any:
        """Each run's last stated value."""
        values = np.full(len(first), np.nan if name == "planned" else None)
        if name in columns:
            stated = np.where(table[name].notna().to_numpy()[order], np.arange(len(order)), -1)
            rows = np.maximum.reduceat(stated, first)
            column = _numbers(table, name) if name == "planned" else table[name].array
            values[rows >= first] = column[order[rows[rows >= first]]]
        return values

    return Curves(
        [labels[code] for code in codes[heads].tolist()],
        params[heads],
        unique[heads],
        latest("planned"),
        latest("schedule"),
        latest("status"),
        first,
        last,
        seen[order],
        loss[order],
        {name: _numbers(table, name)[order] for name in _SERIES if name in columns},
    )


def _numbers(table: pd.DataFrame, name: str) -> Floats:
    try:
        return table[name].to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise AdvisorError(f"column {name} must hold numbers: {error}") from None


def _require_positive(table: pd.DataFrame, name: str, values: Floats) -> None:
    bad = np.flatnonzero(~(np.isfinite(values) & (values > 0)))
    if len(bad):
        raise AdvisorError(
            f"{name} must be a positive number, but row {table.index[bad[0]]} has {values[bad[0]]}"
        )
