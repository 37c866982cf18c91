"""Excel workbooks."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from ...errors import AdvisorError
from ..limits import check_bytes
from ..sheet import Sheet, listed
from .header import ROWS_SEARCHED, find_header, header_score, name_columns

# Calamine holds every cell between a sheet's corners in memory, blank or not. This many are always fine.
CELLS_ALLOWED = 1_000_000
ROWS_A_BATCH = 5000
_ADDRESS = re.compile(rb"""(<(?:\w+:)?(?:c|row)\s(?:[^>]*?\s)?r=["'])([A-Z]*)(\d+)""")
_ROW = re.compile(rb"""row\s(?:[^>]*?\s)?r=["'](\d+)""")
_FAR_COLUMN = re.compile(rb"""r=["']([A-Z]{2,})\d""")


def read_workbook(path: Path, wanted: str | None) -> Sheet:
    try:
        content, row_numbers = _without_empty_areas(path)
        page, notes = _read_page(content, wanted)
    except (zipfile.BadZipFile, zlib.error, CalamineError) as error:
        raise AdvisorError(f"it is not an xlsx workbook ({error}); save it again as xlsx or CSV") from None
    top = find_header(head := list(islice(_rows(page), ROWS_SEARCHED)))
    rows = islice(_rows(page), top + 1, None)
    # In batches, since a cell as a Python object takes several times its room in a column.
    batches = [pd.DataFrame(batch) for batch in iter(lambda: list(islice(rows, ROWS_A_BATCH)), [])]
    body = pd.concat(batches or [pd.DataFrame()], ignore_index=True)
    numbers = (row_numbers or range(1, top + 2 + len(body)))[top + 1 : top + 1 + len(body)]
    return Sheet(name_columns((_cells(body[at]) for at in body), head[top], numbers), notes=notes)


def _cells(column: pd.Series[Any]) -> Any:
    if column.dtype != object:
        return column.array
    return pd.Series([cell.value if isinstance(cell, CellError) else cell for cell in column]).array


def _read_page(content: bytes, wanted: str | None) -> tuple[CalamineSheet, tuple[str, ...]]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    titles = [page.name for page in book.sheets_metadata if page.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None and wanted not in titles:
        raise AdvisorError(f"it has no sheet {wanted!r}; choose with --sheet from {listed(titles)}")
    pages = {
        title: book.get_sheet_by_name(title, load_merged_cells=False)
        for title in ([wanted] if wanted else titles)
    }
    title = _choose(pages)
    return pages[title], (f"Read the sheet {title}.",) if len(pages) > 1 else ()


def _rows(page: CalamineSheet) -> Iterator[Sequence[Any]]:
    """From the sheet's first row, so that their numbers are the user's."""
    return page.iter_rows(preserve_errors=True, empty_as_none=True) if page.start else iter(())


def _choose(pages: dict[str, CalamineSheet]) -> str:
    heads = {title: islice(_rows(page), ROWS_SEARCHED) for title, page in pages.items()}
    scores = {title: max(map(header_score, rows), default=(0, 0)) for title, rows in heads.items()}
    tables = [title for title, (known, _) in scores.items() if known]
    tables = tables or [title for title, (_, words) in scores.items() if words] or list(scores)[:1]
    if len(tables) != 1:
        raise AdvisorError(f"several sheets hold tables; choose with --sheet from {listed(tables)}")
    return tables[0]


def _without_empty_areas(path: Path) -> tuple[bytes, list[int]]:
    """The workbook, closed up if a stray cell makes a sheet vast; and then its rows' true numbers."""
    content = path.read_bytes()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
        if not any(_is_vast(archive, member) for member in archive.infolist()):
            return content, []
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheets = [name for name, xml in parts.items() if b"sheetData" in xml]
    # One numbering of rows for all sheets, so that it holds for whichever is read.
    rows = sorted({int(row) for name in sheets for *_, row in _ADDRESS.findall(parts[name])})
    for name in sheets:
        parts[name] = _closed_up(parts[name], rows)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return buffer.getvalue(), rows


def _is_vast(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    height, width, xml = 0, len(ascii_uppercase), b""
    with archive.open(member) as stream:
        for piece in iter(partial(stream.read, 1 << 20), b""):
            xml = xml[-1000:] + piece  # a tag may straddle two pieces
            height = max([height, *map(int, _ROW.findall(xml))])
            width = max([width, *map(_column_number, set(_FAR_COLUMN.findall(xml)))])
    return height * width > _room(member.file_size)


def _room(xml_bytes: int) -> int:
    return max(CELLS_ALLOWED, xml_bytes // 2)


def _closed_up(xml: bytes, rows: list[int]) -> bytes:
    columns = sorted({column for _, column, _ in _ADDRESS.findall(xml) if column}, key=_column_number)
    new_row = {row: b"%d" % number for number, row in enumerate(rows, 1)}
    new_column = {b"": b""} | {column: _column_name(number) for number, column in enumerate(columns, 1)}
    if len(rows) * len(columns) > 10 * _room(len(xml)):
        raise AdvisorError(
            f"its cells are scattered over {len(rows):,} rows and {len(columns):,} columns; "
            "copy the table to a new workbook, or save it as CSV"
        )
    return _ADDRESS.sub(lambda found: found[1] + new_column[found[2]] + new_row[int(found[3])], xml)


def _column_number(name: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(name)))


def _column_name(number: int) -> bytes:
    rest, last = divmod(number - 1, 26)
    return (_column_name(rest) if rest else b"") + ascii_uppercase[last].encode()
