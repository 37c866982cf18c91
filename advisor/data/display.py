"""How results show in a notebook and at the prompt: as sentences and a small table."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from numbers import Real
from typing import Any

from .quantities import format_quantity, interval_text, range_text
from .safe_text import printable

# Rows that fit on a screen beside their code.
MOST_ROWS = 12


@dataclass(frozen=True)
class Summary:
    """The rows' keys are the attributes or columns under which a program finds the values."""

    sentence: str
    rows: Sequence[Mapping[str, Any]] = ()
    notes: Iterable[object] = ()


class Displayed:
    """For a class with a `_summary`. A dataclass must say `repr=False`."""

    def _summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        summary = self._summary()
        header, rows = _table(summary)
        lines = [
            ", ".join(f"{name}={text}" for name, text in zip(header, row, strict=True) if text)
            for row in rows
        ]
        return "\n".join(
            [f"{type(self).__name__}: {printable(summary.sentence)}", *(f"  {x}" for x in lines)]
        )

    def _repr_html_(self) -> str:
        summary = self._summary()
        header, rows = _table(summary)
        table = _tag("thead", _row("th", header)) + _tag("tbody", *(_row("td", row) for row in rows))
        notes = [_tag("li", _safe(note)) for note in summary.notes]
        return _tag(
            "div",
            _tag("p", _safe(summary.sentence)),
            _tag("table", table) if rows else "",
            _tag("ul", *notes) if notes else "",
            # Jupyter would read a user's dollar signs as mathematics.
            attributes=' class="tex2jax_ignore mathjax_ignore"',
        )


def attributes(source: object, *paths: str) -> dict[str, Any]:
    """A row of these attributes; a path such as "score.final" may lead through None."""
    row = {}
    for path in paths:
        value = source
        for name in path.split("."):
            value = None if value is None else getattr(value, name)
        row[path] = value
    return row


def _table(summary: Summary) -> tuple[list[str], list[list[str]]]:
    """Without its blank columns."""
    rows = [{name: _text(value) for name, value in row.items()} for row in summary.rows[:MOST_ROWS]]
    header = list(dict.fromkeys(name for row in rows for name, text in row.items() if text))
    cells = [[row.get(name, "") for name in header] for row in rows]
    if len(summary.rows) > MOST_ROWS:
        cells.append([f"and {len(summary.rows) - MOST_ROWS:,} more", *[""] * (len(header) - 1)])
    return [printable(name) for name in header], cells if header else []


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return " ".join(f"{printable(name)}={_text(item)}" for name, item in value.items())
    if hasattr(value, "high"):
        centre = getattr(value, "loss", getattr(value, "value", None))
        if centre is None:
            return range_text(value.low, value.high, _text)
        return interval_text(centre, value.low, value.high, _text)
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        return "" if math.isnan(number) else f"{number:.4g}" if abs(number) < 1e4 else format_quantity(number)
    return "" if value is None else printable(value)


def _row(kind: str, cells: Iterable[str]) -> str:
    return _tag("tr", *(_tag(kind, escape(text)) for text in cells))


def _safe(value: object) -> str:
    return escape(printable(value))


def _tag(name: str, *parts: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{''.join(parts)}</{name}>"
