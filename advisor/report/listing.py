"""Tables of runs, by column, and how their numbers are written."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from numbers import Real
from typing import Any

from ..data.quantities import format_quantity


@dataclass(frozen=True)
class Column:
    """A column of numbers also has `values`, by which it sorts and which W&B's tables hold."""

    texts: list[str]
    values: list[float | None] | None = None

    @classmethod
    def of(cls, values: Iterable[float | None], write: Callable[[float], str] = format_quantity) -> Column:
        """None leaves a blank."""
        numbers, write = [None if x is None else float(x) for x in values], cache(write)
        texts = ["" if x is None else write(x) for x in numbers]
        return cls(texts, [x if x is not None and math.isfinite(x) else None for x in numbers])

    @classmethod
    def of_setting(cls, values: list[Any]) -> Column:
        if all(value is None or _is_number(value) for value in values):
            return cls.of(values, setting_text)
        return cls([setting_text(value) for value in values])


@dataclass(frozen=True)
class Listing:
    """The `details` are further columns, which a search reads and which a row shows when it is opened."""

    columns: dict[str, Column]
    details: dict[str, Column] = field(default_factory=dict)


def filled(columns: Mapping[str, Column]) -> dict[str, Column]:
    return {name: column for name, column in columns.items() if any(column.texts)}


def setting_columns(configs: list[dict[str, Any]], taken: Iterable[str]) -> dict[str, Column]:
    """A column for each setting, under its own name unless that is `taken`."""
    names, taken = dict.fromkeys(name for config in configs for name in config), set(taken)
    return {
        f"config.{name}" if name in taken else name: Column.of_setting([x.get(name) for x in configs])
        for name in names
    }


def setting_text(value: Any) -> str:
    """With enough digits to tell a momentum of 0.9999 from 1."""
    if not _is_number(value):
        return "" if value is None else str(value)
    return f"{value:.0f}" if value % 1 == 0 and abs(value) < 1e15 else f"{value:.5g}"


def settings_text(config: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={setting_text(value)}" for name, value in config.items())


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
