"""Sizes past which a source is refused before it is read: ten times the largest study we design for."""

from ..errors import AdvisorError

MAX_BYTES = 2_000_000_000
MAX_ROWS = 10_000_000
_FIX = "keep only the evaluation rows, or import it in parts"


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise AdvisorError(f"it holds {count / 1e9:.1f} GB, over the limit of {MAX_BYTES / 1e9:g} GB; {_FIX}")


def check_grid(rows: int, columns: int, bytes_a_cell: int) -> None:
    if rows * columns * bytes_a_cell > MAX_BYTES:
        raise AdvisorError(
            f"its cells reach to row {rows:,} and column {columns:,}, which would take over "
            f"{MAX_BYTES / 1e9:g} GB; delete any stray cell far from the table, or {_FIX}"
        )


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise AdvisorError(f"it holds {count:,} rows, over the limit of {MAX_ROWS:,}; {_FIX}")
