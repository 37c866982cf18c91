"""Tables as JSON: an object a line, a list of objects, or an object of columns."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.json

from ...errors import AdvisorError
from ..limits import check_rows
from ..sheet import NothingToImport, Sheet, from_records
from .header import name_columns
from .parquet import from_arrow

_TOO_DEEP = "is too deep or long to be a row; remove it"


def read_json_lines(text: str) -> Sheet:
    check_rows(text.count("\n"))
    try:
        table = _as_arrow(text.encode())
        if table.num_rows == text.rstrip().count("\n") + 1:
            return Sheet(from_arrow(table), row_word="line")
    except pa.ArrowException:
        pass
    # Arrow takes one type a column and counts no blank lines; the rest goes line by line.
    lines, bad_rows = {}, {}
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                lines[number] = json.loads(line)
        except json.JSONDecodeError as error:
            bad_rows[f"line {number}, column {error.colno}"] = _not_json(error)
        except (RecursionError, ValueError):
            bad_rows[f"line {number}"] = _TOO_DEEP
    return _from_objects(lines, "line", bad_rows)


def _as_arrow(lines: bytes) -> pa.Table:
    """Arrow takes text such as 2024-01-31 for a time, but it may be a run's name."""
    table = pyarrow.json.read_json(pa.BufferReader(lines))
    if dated := [(field.name, pa.string()) for field in table.schema if pa.types.is_timestamp(field.type)]:
        as_text = pyarrow.json.ParseOptions(explicit_schema=pa.schema(dated))
        return pyarrow.json.read_json(pa.BufferReader(lines), parse_options=as_text).select(
            table.column_names
        )
    return table


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise AdvisorError(f"line {error.lineno}, column {error.colno} {_not_json(error)}") from None
    except (RecursionError, ValueError):
        raise AdvisorError(f"the JSON {_TOO_DEEP}") from None


def read_json_rows(document: Any) -> Sheet:
    rows = _rows_in(document) if isinstance(document, dict) else document
    if not isinstance(rows, list):
        raise NothingToImport(
            "it holds no list of rows; give a list of objects, JSON lines or a trainer_state.json"
        )
    check_rows(len(rows))
    return _from_objects(dict(enumerate(rows, 1)), "item", {})


def _rows_in(document: dict[str, Any]) -> list[Any] | None:
    """The only list in an object; or its values as columns, as Keras's history and pandas write them."""
    lists = [value for value in document.values() if isinstance(value, list)]
    if len(lists) == 1:
        return lists[0]
    columns = [list(value.values()) if isinstance(value, dict) else value for value in document.values()]
    by_row = all(key.isdigit() for value in document.values() if isinstance(value, dict) for key in value)
    if by_row and all(isinstance(column, list) for column in columns) and len(set(map(len, columns))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    return None


def _not_json(error: json.JSONDecodeError) -> str:
    return f"is not JSON ({error.msg}); correct or remove it"


def _from_objects(values: dict[int, Any], row_word: str, bad_rows: Mapping[str, str]) -> Sheet:
    objects = {number: value for number, value in values.items() if isinstance(value, dict)}
    fault = "is not an object of names and values; correct or remove it"
    others = {f"{row_word} {number}": fault for number in values if number not in objects}
    body = from_records(objects.values(), list(objects))
    cells = name_columns((body[name].array for name in body), list(body), body.index)
    return Sheet(cells, bad_rows={**bad_rows, **others}, row_word=row_word)
