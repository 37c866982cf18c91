"""A result describes itself once, as a `Summary`, which the terminal, notebooks and the report show."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from numbers import Integral, Real
from typing import Any

from .quantities import format_quantity
from .safe_text import printable

Row = Mapping[str, Any]
"""Cells by their column's heading: texts, numbers, intervals or None."""

# Rows that fit on a screen beside their code.
MOST_ROWS = 12


@dataclass(frozen=True)
class Summary:
    """Sentences, then a small table, then reasons for doubt."""

    text: str
    rows: Sequence[Row] = ()
    notes: Sequence[object] = ()


class Displayed:
    """For a class with a `summary`. A dataclass must say `repr=False`."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        summary = self.summary()
        table = aligned(_first_rows(summary.rows))
        return "\n".join([f"{type(self).__name__}: {printable(summary.text)}", *table])

    def _repr_html_(self) -> str:
        summary = self.summary()
        rows = [
            "".join(_tag("td" if place else "th", text) for text in texts)
            for place, texts in enumerate(_first_rows(summary.rows))
        ]
        table = f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>" if rows else ""
        notes = f"<ul>{''.join(_tag('li', note) for note in summary.notes)}</ul>" if summary.notes else ""
        # Jupyter would read a user's dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{_tag("p", summary.text)}{table}{notes}</div>'


def attributes(source: object, *paths: str) -> dict[str, Any]:
    """A row of these attributes; a path such as "score.final" may lead through None."""
    row = {}
    for path in paths:
        value = source
        for name in path.split("."):
            value = None if value is None else getattr(value, name)
        row[path] = value
    return row


def grouped(notes: Mapping[str, Sequence[object]]) -> list[str]:
    """Each note once, after the names that it concerns, unless it concerns them all."""
    concerned: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in own:
            concerned.setdefault(str(note), []).append(name)
    return [x if len(names) == len(notes) else f"{', '.join(names)}: {x}" for x, names in concerned.items()]


def cell_text(value: Any) -> str:
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value)
        return "" if math.isnan(number) else f"{number:.4g}" if abs(number) < 1e4 else format_quantity(number)
    return "" if value is None else printable(value)


def headings(rows: Sequence[Row]) -> list[str]:
    """Of the columns that are not blank."""
    names = dict.fromkeys(name for row in rows for name in row)
    return [name for name in names if any(cell_text(row.get(name)) for row in rows)]


def table_texts(rows: Sequence[Row]) -> list[list[str]]:
    """The headings, then each row's cells."""
    if not (names := headings(rows)):
        return []
    return [[printable(name) for name in names], *([cell_text(row.get(x)) for x in names] for row in rows)]


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    """Lines that are never cut or wrapped. A column that holds only numbers is set flush right."""
    from rich.cells import cell_len

    columns = []
    for heading, *texts in zip(*table, strict=True):
        cells = [heading, *(text or "-" for text in texts)]
        width, flush_right = max(map(cell_len, cells)), all(text[:1] in "0123456789+-." for text in texts)
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append([g + c if flush_right else c + g for c, g in zip(cells, gaps, strict=True)])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def option_name(argument: str) -> str:
    return f"--{argument.replace('_', '-')}"


def in_options(message: object, options: Collection[str] | None = None) -> str:
    """Arguments such as `gpu_hours=` as options; as plain words where a command's `options` lack them."""

    def spelled(found: re.Match[str]) -> str:
        option = option_name(found[1])
        if options is None or option in options:
            return option
        return option[:-1] if option.removesuffix("s") in options else found[1].replace("_", " ")

    return re.sub(r"`(\w+)=`", spelled, str(message))


def as_sentence(error: Exception) -> str:
    """An error's message, for where it is shown as an answer."""
    text = in_options(error)
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def _first_rows(rows: Sequence[Row]) -> list[list[str]]:
    table = table_texts(rows[:MOST_ROWS])
    if len(rows) > MOST_ROWS:
        table.append([f"and {len(rows) - MOST_ROWS:,} more", *[""] * (len(table[0]) - 1)])
    return table


def _tag(name: str, text: object) -> str:
    return f"<{name}>{escape(printable(text))}</{name}>"
