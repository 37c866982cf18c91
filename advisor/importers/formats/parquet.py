"""Parquet files, and Arrow tables in general."""

from __future__ import annotations

from pathlib import Path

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
    columns = {}
    for position, column in enumerate(table.columns):
        if pa.types.is_nested(column.type):
            column = pa.array(
                [None if cell is None else str(cell) for cell in column.to_pylist()], pa.string()
            )
        # As text, a NaN stays apart from a blank.
        has_nan = pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py()
        if has_nan or not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
            columns[position] = column.cast(pa.string()).to_pandas(
                types_mapper=lambda _: pd.StringDtype("pyarrow")
            )
        else:
            columns[position] = column.to_pandas()
    cells = pd.DataFrame(columns)
    cells.index += 1
    return name_columns(cells, table.column_names)
