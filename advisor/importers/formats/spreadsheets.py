"""CSV, TSV and Excel workbooks: a grid of cells, in which the table may lie under a title."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...data.arrays import Mask
from ...errors import AdvisorError
from ..fields import is_known
from ..limits import check_size
from ..sheet import EMPTY, NothingToImport, Sheet, listed, named_columns

SEPARATORS = ",;\t|"
# Room for a title, a few remarks and the first rows of data.
ROWS_SEARCHED = 50
# What a workbook's cell takes in memory even when it is blank.
XLSX_CELL_BYTES = 100
# The two halves of a cell's address in a sheet's XML.
_COLUMN, _ROW = re.compile(rb"""r=["']([A-Z]{1,3})\d"""), re.compile(rb"""r=["'][A-Z]{1,3}(\d{1,9})""")


def read_csv(text: str) -> Sheet:
    separator = _separator(text)
    # pandas must be told the longest row's width. Separators and line ends between quotes do not count.
    bare = re.sub(rf'(^|[{separator}\n]) *(?:"[^"]*")+', r"\1", text) if '"' in text else text
    lines = bare.split("\n")
    width = max(map(str.count, lines, repeat(separator))) + 1
    check_size(len(text), len(lines), width)
    try:
        grid = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).to_numpy()
    except pd.errors.ParserError as error:
        if found := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            raise AdvisorError(
                f"row {int(found[1]) + 1} opens a quote that is never closed; close it"
            ) from None
        raise AdvisorError(f"it is not a table of text ({str(error).strip()}); save it as CSV") from None
    top, filled = _header_row(grid), grid != ""
    # The cells of a row that is longer than the header may have shifted, so none of them is read.
    named = lines[top].count(separator) + 1
    long = [at for at in np.flatnonzero(filled[:, named:].any(axis=1)) if at > top]
    bad_rows = {
        f"row {at + 1}": f"has {np.flatnonzero(filled[at])[-1] + 1} cells but the header has {named}; "
        f"put quotes around any value that holds {separator!r}"
        for at in long
        if not grid[at, 0].startswith("#")
    }
    filled[long] = False
    return Sheet(_table(grid, filled, top), bad_rows=bad_rows, semicolons=separator == ";")


def _separator(text: str) -> str:
    """The one that splits some line into the likeliest header."""
    head = "\n".join(text.split("\n", ROWS_SEARCHED)[:ROWS_SEARCHED])
    lines = re.sub('"[^"]*"', lambda cell: re.sub(r"\W", "", cell[0]), head).split("\n")
    marks = [mark for mark in SEPARATORS if mark in head] or [","]
    return max(marks, key=lambda mark: max(_header_score(line.split(mark)) for line in lines))


def read_workbook(path: Path, wanted: str | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

    try:
        _check_extent(path)
        book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        titles = [page.name for page in book.sheets_metadata if page.typ == SheetTypeEnum.WorkSheet]
        if wanted is not None and wanted not in titles:
            raise AdvisorError(f"it has no sheet {wanted!r}; choose with --sheet from {listed(titles)}")
        pages = {
            title: book.get_sheet_by_name(title, load_merged_cells=False)
            for title in ([wanted] if wanted else titles)
        }
    except (zipfile.BadZipFile, zlib.error, CalamineError) as error:
        raise AdvisorError(f"it is not an xlsx workbook ({error}); save it again as xlsx or CSV") from None
    title = _choose({title: page.to_python(nrows=ROWS_SEARCHED) for title, page in pages.items()})
    rows = pages[title].to_python(skip_empty_area=False, preserve_errors=True)
    grid = np.array([[x.value if isinstance(x, CellError) else x for x in row] for row in rows], object)
    cells = _table(grid, grid != "", _header_row(grid)).infer_objects()
    notes = (f"Read the sheet {title}.",) if len(pages) > 1 else ()
    return Sheet(cells, notes=notes)


def _check_extent(path: Path) -> None:
    """Calamine holds every cell between a sheet's corners, and ends the process if they do not fit."""
    with zipfile.ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()))
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            xml = archive.read(name)
            last = max(set(_COLUMN.findall(xml)), key=lambda letters: (len(letters), letters), default=b"")
            width = sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(last)))
            check_size(0, max(map(int, _ROW.findall(xml)), default=0), width, XLSX_CELL_BYTES)


def _choose(heads: Mapping[str, Sequence[Sequence[object]]]) -> str:
    """The sheet with a header that we know; failing that, with any header."""
    scores = {title: max(map(_header_score, rows), default=(0, 0)) for title, rows in heads.items()}
    tables = [title for title, (known, _) in scores.items() if known]
    tables = tables or [title for title, (_, words) in scores.items() if words] or list(scores)[:1]
    if len(tables) != 1:
        raise AdvisorError(f"several sheets hold tables; choose with --sheet from {listed(tables)}")
    return tables[0]


def _header_row(grid: NDArray[Any]) -> int:
    if not grid.size:
        raise NothingToImport(EMPTY)
    scores = [_header_score(row) for row in grid[:ROWS_SEARCHED]]
    return scores.index(max(scores))


def _table(grid: NDArray[Any], filled: Mask, top: int) -> pd.DataFrame:
    """The rows under the header that are not blank, by the numbers that the user sees."""
    rows = top + 1 + np.flatnonzero(filled[top + 1 :].any(axis=1))
    columns = (np.where(has[rows], cells[rows], None) for has, cells in zip(filled.T, grid.T, strict=True))
    return pd.DataFrame(named_columns(grid[top], columns), index=rows + 1, dtype=object)


def _header_score(row: Iterable[object]) -> tuple[int, int]:
    """Higher for a likelier header: first by names that we know, then by cells that are not numbers."""
    words = [cell.strip() for cell in row if isinstance(cell, str) and cell.strip()]
    if len(words) < 2:
        return 0, 0
    names = [word for word in words if not word.lstrip("+-.")[:1].isdigit()]
    known = sum(map(is_known, set(names)))
    return known if known > 1 else 0, len(names)
