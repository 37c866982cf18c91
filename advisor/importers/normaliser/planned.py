"""A table of runs that are not trained yet, such as a plan's candidates: sizes and settings, and no loss."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...data.curves import CONFIG
from ...data.numbers import decimal_mark, read_numbers
from ...errors import AdvisorError
from ..fields import MIXTURE, match_columns, scale_word
from ..sheet import Sheet
from .cells import is_count, numbers_or_text, read_labels
from .evaluations import is_summary

_SIZES = ("params", "unique", "seen", "epochs")


def normalise_planned(sheet: Sheet) -> pd.DataFrame:
    """Its errors name no option, since those for reading files apply only to a command's source."""
    if sheet.bad_rows:
        raise AdvisorError(" ".join(next(iter(sheet.bad_rows.items()))))
    found = match_columns([n for n in sheet.names if not n.startswith(CONFIG)], {"run": "", "loss": ""})
    sizes = {name: field for field, name in found.items() if field in _SIZES or field.startswith(MIXTURE)}
    if "tokens" in found and len(lacking := {"unique", "seen"} - found.keys()) == 1:
        sizes[found["tokens"]] = lacking.pop()
    mark = decimal_mark([sheet.cells[name] for name in sheet.names], sheet.semicolons)
    if sizes:  # a row with none of them is a remark
        rows = np.any([~read_numbers(sheet.cells[name], mark).blank for name in sizes], axis=0)
        sheet = replace(sheet, cells=sheet.cells[rows & ~is_summary(sheet.cells.iloc[:, 0], rows)])
    table: dict[str, Any] = {}
    for name in sheet.names:
        if name not in sizes:
            table["size" if name.lower() == "size" else name] = _setting(sheet.cells[name], mark)
            continue
        numbers = read_numbers(sheet.cells[name], mark, whole=is_count(sizes[name]), scale=scale_word(name))
        if len(unread := np.flatnonzero(numbers.bad | numbers.doubtful)):
            raise AdvisorError(
                f"{sheet.place(unread[0], name)} is not a clear number; write it like 124M or 1.5e9"
            )
        table[sizes[name]] = numbers.values
    return pd.DataFrame(table).convert_dtypes()


def _setting(cells: pd.Series[Any], mark: str | None) -> Any:
    """A launcher gets it, so a name such as `7b` stays text where a count would be scaled."""
    words = cells.dropna().astype(str).str.strip().str.lower()
    if words.isin(["true", "false"]).all():
        return (words == "true").astype("boolean").reindex(cells.index).array
    if words.str.contains("[a-df-z]").any():
        return read_labels(cells).array
    return numbers_or_text(cells, mark)
