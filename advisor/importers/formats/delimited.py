"""CSV and TSV, with whichever separator the file uses."""

from __future__ import annotations

import csv
import io
import re
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import AdvisorError
from ..limits import check_rows
from ..sheet import Sheet
from .header import ROWS_SEARCHED, find_header, header_score, is_plain_header, name_columns

SEPARATORS = ",;\t|"
# Holds the header of a chart export with thousands of runs, and some rows under it.
HEAD_CHARACTERS = 2_000_000
# A row must fit in a block, and in a wide table each block costs time for every column.
BLOCK_BYTES = 4_000_000
_EMPTY, _NULL = pa.scalar("", pa.large_string()), pa.scalar(None, pa.large_string())


def read_delimited(text: str) -> Sheet:
    check_rows(text.count("\n"))
    bad_rows: dict[str, str] = {}
    try:
        separator, top, header = _layout(text[:HEAD_CHARACTERS])
        columns = _even_rows(text, separator, top, len(header))
        if columns is None:
            columns, bad_rows = _ragged_rows(text, separator, top, len(header))
    except csv.Error as error:
        raise AdvisorError(f"it is not a table of text ({error}); save it as CSV") from None
    rows = range(top + 2, top + 2 + (len(columns[0]) if columns else 0))
    # One at a time, so that the file is never held twice.
    body = (_trimmed(columns.pop(0)) for _ in header) if _is_padded(text, separator) else columns
    cells = name_columns(map(pd.arrays.ArrowStringArray, body), header, rows)
    return Sheet(cells, bad_rows=bad_rows, semicolons=separator == ";")


def _layout(head: str) -> tuple[str, int, list[str]]:
    """The separator, and the position and cells of the header."""
    lines = head.split("\n", 2 * ROWS_SEARCHED)[: 2 * ROWS_SEARCHED]
    if is_plain_header(first := lines[0].split(",")) and '"' not in lines[0]:
        return ",", 0, first
    head = "\n".join(lines)
    heads = {mark: _rows(head, mark, ROWS_SEARCHED) for mark in SEPARATORS if mark == "," or mark in head}
    separator = max(heads, key=lambda mark: max(map(header_score, heads[mark]), default=(0, 0)))
    top = find_header(heads[separator])
    return separator, top, heads[separator][top]


def _rows(text: str, separator: str, count: int | None = None) -> list[list[str]]:
    return list(islice(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True), count))


def _even_rows(text: str, separator: str, top: int, width: int) -> list[pa.Array] | None:
    """The quick way, which needs every row to be as wide as the header."""
    if not width or ('"' in text and (re.search(f'[{separator}] +"', text) or text.count('"') % 2)):
        return None
    data, names = text.encode(), [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows_after_names=top + 1,
                use_threads=False,
                block_size=min(BLOCK_BYTES, len(data) + 1),
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns)


def _ragged_rows(text: str, separator: str, top: int, width: int) -> tuple[list[pa.Array], dict[str, str]]:
    """Short rows are padded. A long one is blanked and reported, since its cells may have shifted."""
    rows, bad_rows = _rows(text, separator)[top + 1 :], {}
    if rows and text.count('"') % 2 and any("\n" in cell for cell in rows[-1]):
        raise AdvisorError(f"row {top + 1 + len(rows)} opens a quote that is never closed; close it")
    for number, row in enumerate(rows, top + 2):
        if len(row) > width and any(map(str.strip, row[width:])):
            if not row[0].startswith("#"):
                bad_rows[f"row {number}"] = (
                    f"has {len(row)} cells but the header has {width}; "
                    f"put quotes around any value that holds {separator!r}"
                )
            row.clear()
        row += [""] * (width - len(row))
    return [pa.array([row[at] or None for row in rows], pa.large_string()) for at in range(width)], bad_rows


def _is_padded(text: str, separator: str) -> bool:
    return not text.isascii() or any(space in text for space in " \t".replace(separator, ""))


def _trimmed(cells: pa.Array) -> pa.Array:
    """A cell of spaces is as blank as an empty one."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(cells, _EMPTY), _NULL, cells)
