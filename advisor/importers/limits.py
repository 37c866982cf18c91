"""The size past which a source is refused unread: ten times the largest study we design for."""

from ..errors import AdvisorError

MAX_BYTES = 2_000_000_000
# What a cell counts for even when it is blank, and a column even when it has no rows.
CELL_BYTES, COLUMN_BYTES = 20, 20_000


def check_size(size: int = 0, rows: int = 0, columns: int = 0, cell_bytes: int = CELL_BYTES) -> None:
    """`size` is in bytes, and comes on top of the grid's."""
    if size + columns * (COLUMN_BYTES + rows * cell_bytes) <= MAX_BYTES:
        return
    extent = f"its cells reach to row {rows:,} and column {columns:,}, so " if rows and columns else ""
    stray = "delete any stray cell far from the table, " if extent else ""
    raise AdvisorError(
        f"{extent}it is over the limit of {MAX_BYTES / 1e9:g} GB when unpacked; "
        f"{stray}keep only the evaluations and the settings that matter, or import it in parts"
    )
