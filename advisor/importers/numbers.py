"""Whole columns of numbers as people type them: 124M, 1.5e9, 1,000,000, 2,95."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..data.arrays import Floats, Mask
from ..data.quantities import parse_quantity

BLANKS = ("", "-", "--", "\u2013", "\u2014", "n/a", "na", "#n/a", "<na>", "null", "none")
# A file keeps to one decimal mark, so its first rows show which.
ROWS_SAMPLED = 1000

_WORDS = {"thousand": "k", "million": "m", "billion": "b", "bn": "b", "trillion": "t"}
_SCALES = {word: parse_quantity(f"1{_WORDS.get(word, word)}") for word in ("", *"kmbgt", *_WORDS)}
_TYPED = (
    rf"^'?(?P<number>.*?)\s*(?P<scale>{'|'.join(_SCALES)})"
    r"\s*(?:tokens|examples|samples|images|params|parameters|epochs|steps)?$"
)
_SPELLINGS = (
    ("\u2212", "-"),
    (r"(\d)[\pZ_'\x{2019}](\d{3})", r"\1\2"),
    (r"(\d)[\pZ_'\x{2019}](\d{3})", r"\1\2"),  # again, since neighbouring groups share a digit
    (r"\pZ*[x*\x{d7}]\pZ*10\^", "e"),
    (r"\pZ", " "),
)
_NUMBER = (
    r"^[+-]?((([1-9]\d{0,2}(G\d{3})+|[1-9]\d?(G\d\d)+G\d{3}|\d+)(D\d*)?|D\d+)(e[+-]?\d+)?|nan|inf(inity)?)$"
)
_WITH_DOT = _NUMBER.replace("G", ",").replace("D", r"\.")
_WITH_COMMA = _NUMBER.replace("G", r"\.").replace("D", ",")


@dataclass(frozen=True)
class Numbers:
    """`values` is NaN in a cell that is blank, bad or doubtful, and in one that says NaN."""

    values: Floats
    blank: Mask
    bad: Mask
    doubtful: Mask


@dataclass(frozen=True)
class _Spelling:
    digits: pa.Array
    scale: Floats
    blank: Mask
    dot: Mask  # a number if the decimal mark is a dot
    comma: Mask

    @property
    def marks(self) -> str:
        """The decimal marks without which some cell is no number."""
        return "." * bool((self.dot & ~self.comma).any()) + "," * bool((self.comma & ~self.dot).any())


def decimal_mark(columns: Iterable[pd.Series[Any]], semicolons: bool) -> str | None:
    """The mark that the cells show. Failing any sign, commas between semicolons are decimal."""
    heads = [as_text(cells.head(ROWS_SAMPLED)) for cells in columns if not _is_numeric(cells)]
    if not heads:
        return None
    text = pa.concat_arrays(heads)
    marks = _spell(text).marks
    if not marks and semicolons and pc.any(pc.match_substring(text, ",")).as_py():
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
        return Numbers(_scaled(values, _SCALES[scale]), np.isnan(values), none, none)
    text = as_text(cells)
    if mark == ".":
        try:
            return Numbers(_scaled(_floats(text), _SCALES[scale]), _mask(text.is_null()), none, none)
        except pa.ArrowInvalid:
            pass
    distinct = pc.dictionary_encode(text.fill_null(""))
    spelling = _spell(distinct.dictionary)
    scales = np.where(spelling.scale == 1, _SCALES[scale], spelling.scale)
    values, doubtful = _resolve(spelling, mark, told, whole & (scales == 1))
    bad = ~(spelling.blank | spelling.dot | spelling.comma)
    rows = distinct.indices.to_numpy()
    return Numbers(_scaled(values, scales)[rows], spelling.blank[rows], bad[rows], doubtful[rows])


def as_text(cells: pd.Series[Any]) -> pa.Array:
    text = pa.array(cells.astype("string[pyarrow]"))
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def _spell(text: pa.Array) -> _Spelling:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text.fill_null("")))
    blank = _mask(pc.is_in(text, pa.array(BLANKS, text.type)))
    scale = np.ones(len(text))
    if pc.any(pc.match_substring_regex(text, r"[^\d.,e+-]")).as_py():
        for pattern, replacement in _SPELLINGS:
            text = pc.replace_substring_regex(text, pattern, replacement)
        parts = pc.extract_regex(text, f"(?s){_TYPED}")
        text = parts.field("number")
        scale = np.array([*_SCALES.values()])[
            pc.index_in(parts.field("scale"), pa.array([*_SCALES], text.type))
        ]
    dot, comma = (_mask(pc.match_substring_regex(text, pattern)) for pattern in (_WITH_DOT, _WITH_COMMA))
    return _Spelling(text, scale, blank, dot, comma)


def _resolve(spelling: _Spelling, mark: str | None, told: bool, whole: Mask) -> tuple[Floats, Mask]:
    digits = spelling.digits
    by_dot = _floats(pc.if_else(spelling.dot, pc.replace_substring(digits, ",", ""), None))
    swapped = pc.replace_substring(pc.replace_substring(digits, ".", ""), ",", ".")
    by_comma = _floats(pc.if_else(spelling.comma, swapped, None))
    either = spelling.dot & spelling.comma
    has_comma, has_dot = (either & _mask(pc.match_substring(digits, sign)) for sign in ",.")
    if told:
        take_comma, doubtful = either & (mark == ","), np.zeros_like(either)
    else:
        mark = spelling.marks if len(spelling.marks) == 1 else mark
        take_comma = np.where(whole, has_dot, has_comma) & (mark == ",")
        # A count is never 1,234 with a decimal comma; any other 1.234 among decimal commas may be a slip.
        doubtful = np.where(
            whole, has_dot & (mark is None), has_dot & (mark == ",") | has_comma & (mark is None)
        )
    values = np.where(take_comma | ~spelling.dot, by_comma, by_dot)
    return np.where(doubtful, np.nan, values), doubtful


def _scaled(values: Floats, scale: Floats | float) -> Floats:
    # 1.1 * 1e9 is not quite 1.1e9.
    unscaled = np.equal(scale, 1)
    return values if unscaled.all() else np.where(unscaled, values, np.round(values * scale))


def _is_numeric(cells: pd.Series[Any]) -> bool:
    return pd.api.types.is_any_real_numeric_dtype(cells)


def _floats(text: pa.Array) -> Floats:
    return np.asarray(pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False))


def _mask(flags: pa.Array) -> Mask:
    return np.asarray(flags.to_numpy(zero_copy_only=False))
