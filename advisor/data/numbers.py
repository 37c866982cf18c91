"""Whole columns of numbers as people type them, under the decimal mark that the file shows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Floats, Mask
from .quantities import SCALES, read_number
from .terms import BLANKS

# A file keeps to one decimal mark, so its first rows show which.
ROWS_SAMPLED = 1000
# Cells whose mark can only be a decimal one. Most are like this, and need none of the grammar.
_PLAIN = r"^-?(\d+([.,](\d{1,2}|\d{4,}))?|0[.,]\d{3})([eE][+-]?\d+)?$"
TEXT = pd.StringDtype("pyarrow")


@dataclass(frozen=True)
class Numbers:
    """`values` is NaN in a cell that is blank, bad or doubtful, and in one that says NaN."""

    values: Floats
    blank: Mask
    bad: Mask
    doubtful: Mask


@dataclass(frozen=True)
class _Readings:
    """Cells under each decimal mark. `dot` and `comma` say where that gives a number."""

    by_dot: Floats
    by_comma: Floats
    dot: Mask
    comma: Mask
    scale: Floats
    blank: Mask

    @property
    def marks(self) -> str:
        """The decimal marks without which some cell is no number."""
        return "." * bool((self.dot & ~self.comma).any()) + "," * bool((self.comma & ~self.dot).any())


def decimal_mark(columns: Iterable[pd.Series[Any]], semicolons: bool) -> str | None:
    """The mark that the cells show. Failing any sign, commas between semicolons are decimal."""
    heads = (cells.head(ROWS_SAMPLED).dropna() for cells in columns if not _is_numeric(cells))
    text = pa.array({str(cell) for cells in heads for cell in cells.unique()}, pa.string())
    marks = _read(text).marks
    if not marks and semicolons and _holds(text, ",").any():
        return ","
    return marks if len(marks) == 1 else None


def read_numbers(
    cells: pd.Series[Any],
    mark: str | None = None,
    *,
    told: bool = False,
    whole: bool = False,
    scale: str = "",
) -> Numbers:
    """Only a cell such as 1,234 or 1.234 needs `mark`, which the user `told` us or the file suggests.

    `whole` says that the column holds counts, and `scale` is the one in its header.
    """
    none = np.zeros(len(cells), dtype=bool)
    if _is_numeric(cells):
        values = cells.to_numpy(dtype=float, na_value=np.nan)
        return Numbers(_scaled(values, SCALES[scale]), np.isnan(values), none, none)
    rows, distinct = cells.astype(TEXT).fillna("").factorize()
    text = pa.array(distinct)
    readings = _read(text)
    scales = np.where(readings.scale == 1, SCALES[scale], readings.scale)
    values, doubtful = _resolve(text, readings, mark, told, whole & (scales == 1))
    bad = ~(readings.blank | readings.dot | readings.comma)
    return Numbers(_scaled(values, scales)[rows], readings.blank[rows], bad[rows], doubtful[rows])


def _read(text: pa.Array) -> _Readings:
    clear = pc.if_else(pc.match_substring_regex(text, _PLAIN), text, "nan")
    by_dot = np.array(pc.replace_substring(clear, ",", ".").cast(pa.float64()))
    plain = ~np.isnan(by_dot)
    by_comma, scale, blank = by_dot.copy(), np.ones(len(text)), np.zeros_like(plain)
    dot, comma = plain & ~_holds(text, ","), plain & ~_holds(text, ".")
    for at in np.flatnonzero(~plain).tolist():
        cell = text[at].as_py().strip()
        number, share = read_number(cell.removesuffix("%")), 100 if cell.endswith("%") else 1
        blank[at], scale[at] = cell.lower() in BLANKS, number.scale
        if number.by_dot is not None:
            dot[at], by_dot[at] = True, number.by_dot / share
        if number.by_comma is not None:
            comma[at], by_comma[at] = True, number.by_comma / share
    return _Readings(by_dot, by_comma, dot, comma, scale, blank)


def _resolve(
    text: pa.Array, readings: _Readings, mark: str | None, told: bool, whole: Mask
) -> tuple[Floats, Mask]:
    either = readings.dot & readings.comma
    has_comma, has_dot = (either & _holds(text, sign) for sign in ",.")
    if told:
        take_comma, doubtful = either & (mark == ","), np.zeros_like(either)
    else:
        mark = readings.marks if len(readings.marks) == 1 else mark
        take_comma = np.where(whole, has_dot, has_comma) & (mark == ",")
        # A count is never 1,234 with a decimal comma; any other 1.234 among decimal commas may be a slip.
        doubtful = np.where(
            whole, has_dot & (mark is None), has_dot & (mark == ",") | has_comma & (mark is None)
        )
    values = np.where(take_comma | ~readings.dot, readings.by_comma, readings.by_dot)
    return np.where(doubtful, np.nan, values), doubtful


def _scaled(values: Floats, scale: Floats | float) -> Floats:
    # 1.1 * 1e9 is not quite 1.1e9.
    return np.where(np.equal(scale, 1), values, np.round(values * scale))


def _is_numeric(cells: pd.Series[Any]) -> bool:
    return pd.api.types.is_any_real_numeric_dtype(cells)


def _holds(text: pa.Array, sign: str) -> Mask:
    return np.array(pc.match_substring(text, sign), dtype=bool)
