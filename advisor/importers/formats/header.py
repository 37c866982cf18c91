"""Finding the table in a grid of cells, under any title and among blank rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ...data.safe_text import unquote_formula
from ..fields import is_known
from ..sheet import NothingToImport

# Room for a title, a few remarks and the first rows of data.
ROWS_SEARCHED = 50


def header_score(row: Sequence[object]) -> tuple[int, int]:
    """Higher for a likelier header: first by names that we know, then by cells that are not numbers."""
    words = [cell.strip() for cell in row if isinstance(cell, str) and cell.strip()]
    if len(words) < 2:
        return 0, 0
    names = [word for word in words if not word.lstrip("+-.")[:1].isdigit()]
    known = sum(map(is_known, set(names)))
    return known if known > 1 else 0, len(names)


def is_plain_header(row: Sequence[object]) -> bool:
    """Nothing but names, of which we know several: no title is like that. A saved index has no name."""
    known, names = header_score(row)
    return known > 2 and names >= len(row) - (not row[0])


def find_header(rows: Sequence[Sequence[object]]) -> int:
    if not rows:
        raise NothingToImport("it is empty; it needs a header and a row for each evaluation")
    if is_plain_header(rows[0]):
        return 0
    return max(range(min(len(rows), ROWS_SEARCHED)), key=lambda row: header_score(rows[row]))


def name_columns(body: Iterable[ExtensionArray], header: Sequence[object], rows: Any) -> pd.DataFrame:
    """The columns under `header`, without those that are blank or merely repeated."""
    given = [unquote_formula("" if cell is None else str(cell).strip()) for cell in header]
    columns: dict[str, Any] = {}
    counts: Counter[str] = Counter()
    for position, cells in enumerate(body):
        name = given[position] if position < len(given) and given[position] else f"column {position + 1}"
        if np.all(cells.isna()) or (name in columns and columns[name].equals(cells)):
            continue
        # Primes vanish when names are matched, so twins are reported as such rather than one winning.
        columns[name + "'" * counts[name]] = cells
        counts[name] += 1
    return pd.DataFrame(columns, index=rows, copy=False)
