"""Tables whose cells come with their names: JSON, JSON lines and Parquet."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ...data.numbers import TEXT
from ...errors import AdvisorError
from ..limits import check_bytes, check_rows
from ..sheet import NothingToImport, Sheet, from_records, named_columns

_TOO_DEEP = "is too deep or long to be a row; remove it"
# NaN becomes text, to stay apart from a blank.
_DECODER = json.JSONDecoder(parse_constant=str)


def read_parquet(path: Path) -> Sheet:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_rows(file.metadata.num_rows)
            check_bytes(sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)))
            table = file.read()
    except pa.ArrowException as error:
        raise AdvisorError(f"it is not a Parquet file ({error}); write it again") from None
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    columns = named_columns(table.column_names, map(_cells, table.columns))
    return Sheet(pd.DataFrame(columns, index=range(1, len(table) + 1)))


def _cells(column: pa.ChunkedArray) -> Any:
    """Numbers, or else text, in which a NaN stays apart from a blank."""
    is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    if is_number and not column.drop_null().to_pandas().hasnans:
        return column.to_numpy()
    return pd.array([None if cell is None else str(cell) for cell in column.to_pylist()], TEXT)


def read_json_lines(text: str) -> Sheet:
    check_rows(text.count("\n"))
    lines, bad_rows = {}, {}
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                lines[number] = _DECODER.decode(line)
        except json.JSONDecodeError as error:
            bad_rows[f"line {number}, column {error.colno}"] = _not_json(error)
        except (RecursionError, ValueError):
            bad_rows[f"line {number}"] = _TOO_DEEP
    return _from_objects(lines, "line", bad_rows)


def parse_json(text: str) -> Any:
    try:
        return _DECODER.decode(text)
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
    cells = pd.DataFrame(named_columns(body.columns, (body[name].array for name in body)), index=body.index)
    return Sheet(cells, bad_rows={**bad_rows, **others}, row_word=row_word)
