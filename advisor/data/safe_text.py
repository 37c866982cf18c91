"""Users' text, made harmless to terminals and spreadsheets."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# Control characters, line separators and the marks that reorder what follows them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Leading apostrophes count too, so that taking one off is exact.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")


def printable(value: object) -> str:
    """One line in which control characters are spelled out, so that they cannot drive a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def quote_formula(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unquote_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def to_csv(table: pd.DataFrame) -> str:
    """CSV that a spreadsheet shows without running any of it, and that `read_table` reads back."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        cells = table[name].astype(object)
        quoted = {cell: quote_formula(cell) for cell in cells.unique() if isinstance(cell, str)}
        safe[name] = cells.map(quoted).where(cells.isin(quoted), cells)
    if "loss" in table and table["loss"].isna().any():
        # A blank would read back as "not evaluated" instead of "diverged".
        safe["loss"] = table["loss"].astype(object).fillna("nan")
    safe.columns = [quote_formula(str(name)) for name in table.columns]
    return safe.to_csv(index=False, lineterminator="\r\n")
