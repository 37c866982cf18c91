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
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray
from pandas.arrays import ArrowStringArray

from ...data.arrays import Ints, Mask
from ...errors import AdvisorError
from ..fields import is_known
from ..limits import check_size
from ..sheet import EMPTY, NothingToImport, Sheet, listed, named_columns

SEPARATORS = ",;\t|"
# Room for a title, a few remarks and the first rows of data.
ROWS_SEARCHED = 50
# In bytes. Arrow parses a block at a time, and no row may be longer.
LONGEST_ROW = 1 << 26
# What a workbook's cell takes in memory even when it is blank.
XLSX_CELL_BYTES = 100
# The two halves of a cell's address in a sheet's XML.
_COLUMN, _ROW = re.compile(rb"""r=["']([A-Z]{1,3})\d"""), re.compile(rb"""r=["'][A-Z]{1,3}(\d{1,9})""")


def read_csv(text: str) -> Sheet:
    separator = _separator(text)
    grid, widths = _split(text, separator)
    head = np.array([column[:ROWS_SEARCHED].to_pylist() for column in grid], object).T
    top, filled = _header_row(head), np.array([column.is_valid() for column in grid]).T
    # The cells of a row that is longer than the header may have shifted, so none of them is read.
    long = [at for at in np.flatnonzero(filled[:, widths[top] :].any(axis=1)) if at > top]
    bad_rows = {
        f"row {at + 1}": f"has {np.flatnonzero(filled[at])[-1] + 1} cells but the header has {widths[top]}; "
        f"put quotes around any value that holds {separator!r}"
        for at in long
        if not str(grid[0][at]).startswith("#")
    }
    filled[long] = False
    rows = _body(filled, top)
    cells = named_columns(head[top], (ArrowStringArray(column.take(rows)) for column in grid))
    return Sheet(pd.DataFrame(cells, index=rows + 1), bad_rows=bad_rows, semicolons=separator == ";")


def _split(text: str, separator: str) -> tuple[list[pa.ChunkedArray], Ints]:
    """The columns of text, with blanks missing, and the number of cells in each row."""
    bare = text = text.removesuffix("\n")
    if '"' in text:
        # Until it is parsed, a line end between quotes is a \r, of which reading the file has left none.
        quoted = re.compile(rf'(^|[{separator}\n]) *((?:"[^"]*")+)')
        text = quoted.sub(lambda cell: cell[1] + cell[2].replace("\n", "\r"), text)
        bare = quoted.sub("\\1\0", text)
        if opened := re.search(rf'(?:^|[{separator}\n]) *\0?"', bare):
            row = bare.count("\n", 0, opened.end()) + 1
            raise AdvisorError(f"row {row} opens a quote that is never closed; close it")
    widths = np.fromiter(map(str.count, bare.split("\n"), repeat(separator)), int) + 1
    check_size(len(text), len(widths), width := int(widths.max()))
    if widths.min() < width:
        text = "\n".join(
            line + separator * (width - x) for line, x in zip(text.split("\n"), widths, strict=True)
        )
    names, data = list(map(str, range(width))), f"{text}\n".encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=LONGEST_ROW, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        raise AdvisorError(f"it is not a table of text ({str(error)[:100]}); save it as CSV") from None
    if " " not in text and "\r" not in text:
        return table.columns, widths
    columns = (pc.utf8_ltrim(pc.replace_substring(column, "\r", "\n"), " ") for column in table.columns)
    return [pc.if_else(pc.equal(column, ""), None, column) for column in columns], widths


def _separator(text: str) -> str:
    """The one that splits some line into the likeliest header."""
    head = "\n".join(text.split("\n", ROWS_SEARCHED)[:ROWS_SEARCHED])
    lines = re.sub('"[^"]*"', lambda cell: re.sub(r"\W", "", cell[0]), head).split("\n")
    marks = [mark for mark in SEPARATORS if mark in head] or [","]
    if len(marks) == 1:
        return marks[0]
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
    top, filled = _header_row(grid), grid != ""
    body = _body(filled, top)
    grid[~filled] = None
    cells = pd.DataFrame(named_columns(grid[top], grid[body].T), index=body + 1, dtype=object).infer_objects()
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


def _body(filled: Mask, top: int) -> Ints:
    """The rows under the header that are not blank."""
    return top + 1 + np.flatnonzero(filled[top + 1 :].any(axis=1))


def _header_score(row: Iterable[object]) -> tuple[int, int]:
    """Higher for a likelier header: first by names that we know, then by cells that are not numbers."""
    words = [cell.strip() for cell in row if isinstance(cell, str) and cell.strip()]
    if len(words) < 2:
        return 0, 0
    names = [word for word in words if not word.lstrip("+-.")[:1].isdigit()]
    known = sum(map(is_known, set(names)))
    return known if known > 1 else 0, len(names)
