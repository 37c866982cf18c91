"""Parquet files, and Arrow tables in general."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import AdvisorError
from ..limits import check_bytes, check_rows
from ..sheet import Sheet
from .header import name_columns


def read_parquet(path: Path) -> Sheet:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_rows(file.metadata.num_rows)
            check_bytes(sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)))
            return Sheet(from_arrow(file.read()))
    except pa.ArrowException as error:
        raise AdvisorError(f"it is not a Parquet file ({error}); write it again") from None


def from_arrow(table: pa.Table) -> pd.DataFrame:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return name_columns(map(_cells, table.columns), table.column_names, range(1, len(table) + 1))


def _cells(column: pa.ChunkedArray) -> Any:
    if pa.types.is_nested(column.type):
        column = pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], pa.string())
    # As text, a NaN stays apart from a blank.
    is_float = pa.types.is_floating(column.type) and not pc.any(pc.is_nan(column)).as_py()
    if is_float or pa.types.is_integer(column.type):
        return column.to_pandas().array
    return pd.arrays.ArrowStringArray(column.cast(pa.large_string()))
