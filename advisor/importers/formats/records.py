"""Tables whose cells come with their names: JSON, JSON lines and Parquet."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.arrays import ArrowStringArray

from ...data.metrics import mode_of
from ...data.numbers import TEXT
from ...errors import AdvisorError
from ..fields import is_known, match_columns
from ..limits import CELL_BYTES, check_size
from ..sheet import NothingToImport, Sheet, flatten, from_records, listed, named_columns

_TOO_DEEP = "is too deep or long to be a row; remove it"
_COUNTERS = {"epochs", "epoch_index", "step", "step_index", "seen", "tokens"}
# NaN becomes text, to stay apart from a blank.
_DECODER = json.JSONDecoder(parse_constant=str)


def read_parquet(path: Path) -> Sheet:
    import pyarrow.parquet

    try:
        about = pyarrow.parquet.read_metadata(path)
        groups = map(about.row_group, range(about.num_row_groups))
        chunks = [group.column(n) for group in groups for n in range(about.num_columns)]
        check_size(sum(chunk.total_uncompressed_size + CELL_BYTES * chunk.num_values for chunk in chunks))
        # Text that repeats is stored once, and is kept so until it has been measured.
        packed = {chunk.path_in_schema for chunk in chunks}
        packed -= {chunk.path_in_schema for chunk in chunks if "DELTA" in str(chunk.encodings)}
        with pyarrow.parquet.ParquetFile(path, read_dictionary=packed) as file:
            groups = map(file.read_row_group, range(about.num_row_groups))
            table = pa.concat_tables([file.schema_arrow.empty_table(), *groups])
        check_size(sum(_size(part) for column in table.columns for part in column.chunks))
        check_size(rows=len(table), columns=table.num_columns)
    except pa.ArrowException as error:
        raise AdvisorError(f"it is not a Parquet file ({error}); write it again") from None
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    columns = named_columns(table.column_names, map(_cells, table.columns))
    return Sheet(pd.DataFrame(columns, index=range(1, len(table) + 1)))


def _size(cells: pa.Array) -> int:
    """Their bytes, with repeated text written out."""
    if pa.types.is_dictionary(cells.type):
        return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)
    if pa.types.is_struct(cells.type):
        return sum(map(_size, cells.flatten()))
    return _size(cells.values) if pa.types.is_nested(cells.type) else int(cells.nbytes)


def _cells(column: pa.ChunkedArray) -> Any:
    """Numbers, or else text, in which a NaN stays apart from a blank."""
    if pa.types.is_dictionary(column.type) and "string" in str(column.type.value_type):
        return ArrowStringArray(column.cast(pa.large_string()))
    is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    if is_number and not column.drop_null().to_pandas().hasnans:
        return column.to_numpy()
    return pd.array([None if cell is None else str(cell) for cell in column.to_pylist()], TEXT)


def read_json_lines(text: str) -> Sheet:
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
    if _is_keyed_by_run(document):
        return _read_runs(document)
    rows = _rows_in(document) if isinstance(document, dict) else document
    if not isinstance(rows, list):
        raise NothingToImport(
            "it holds no list of rows; give a list of objects, JSON lines or a trainer_state.json"
        )
    return _from_objects(dict(enumerate(rows, 1)), "item", {})


def _is_keyed_by_run(document: Any) -> bool:
    """Each key holds a run's metrics or its rows. A lone list is the table itself, whatever its key."""
    if not isinstance(document, dict) or [type(x) for x in document.values()] in ([], [list]):
        return False
    firsts = (value[0] if isinstance(value, list) and value else value for value in document.values())
    return all(isinstance(first, dict) and any(map(mode_of, first)) for first in firsts)


def _read_runs(document: dict[str, Any]) -> Sheet:
    rows: dict[Any, Any] = {}
    notes: tuple[str, ...] = ()
    for run, value in document.items():
        own = value if isinstance(value, list) else _history(run, value)
        if len(own) > 1 and not match_columns(list(own[0]), {"loss": ""}).keys() & _COUNTERS:
            own = [row | {"epoch": n} if isinstance(row, dict) else row for n, row in enumerate(own, 1)]
            notes = ("Where a run counts no epochs or steps, each of its rows is taken for one epoch.",)
        rows |= {
            f"{number} of {run}": {"run": run} | row if isinstance(row, dict) else row
            for number, row in enumerate(own, 1)
        }
    return _from_objects(rows, "item", {}).noting(*notes)


def _history(run: str, values: dict[str, Any]) -> list[dict[str, Any]]:
    """A row for each item of a run's lists of metrics, with its other values on every row."""
    series = {
        name: x for name, x in values.items() if isinstance(x, list) and (mode_of(name) or is_known(name))
    }
    if len(lengths := set(map(len, series.values()))) > 1:
        raise AdvisorError(f"the lists of {run} differ in length ({listed(series)}); give each an item a row")
    fixed = flatten({name: x for name, x in values.items() if name not in series})
    check_size(rows=max(lengths, default=1), columns=len(fixed))
    return [fixed | dict(zip(series, row, strict=True)) for row in zip(*series.values(), strict=True)] or [
        fixed
    ]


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


def _from_objects(values: dict[Any, Any], row_word: str, bad_rows: Mapping[str, str]) -> Sheet:
    objects = {number: value for number, value in values.items() if isinstance(value, dict)}
    fault = "is not an object of names and values; correct or remove it"
    others = {f"{row_word} {number}": fault for number in values if number not in objects}
    body = from_records(objects.values(), list(objects))
    cells = pd.DataFrame(named_columns(body.columns, (body[name].array for name in body)), index=body.index)
    return Sheet(cells, bad_rows={**bad_rows, **others}, row_word=row_word)
