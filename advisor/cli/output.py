"""What commands print. Nothing here reads markup, and control characters are spelled out."""

from __future__ import annotations

import dataclasses
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Annotated, Any

import typer

from ..data.intervals import Forecast
from ..data.safe_text import printable

Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def say(*lines: object) -> None:
    """Print each argument on a line of its own."""
    print("\n".join(map(printable, lines)), flush=True)


def note(message: object) -> None:
    """Tell the user something without mixing it into the result."""
    print(printable(message), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    """Dataclasses, tables and arrays are unpacked; a number that is not finite becomes null."""
    print(json.dumps(_plain(value), indent=2, allow_nan=False, default=str), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Aligned columns, never cut or wrapped. Those that hold only numbers are set flush right."""
    from rich.cells import cell_len

    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    columns = []
    for cells in zip(*lines, strict=True):
        width = max(map(cell_len, cells))
        flush_right = all(cell[:1] in "0123456789+-." for cell in cells[1:])
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append([g + c if flush_right else c + g for c, g in zip(cells, gaps, strict=True)])
    say(*([title] if title else []), *("  ".join(row).rstrip() for row in zip(*columns, strict=True)))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.4g}"
    return "-" if value is None else printable(value)


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Enum):
        return value.value
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        if isinstance(value, Forecast):
            names[0] = "loss"
        return {name: _plain(getattr(value, name)) for name in names}
    if hasattr(value, "columns"):
        return _plain(value.astype(object).where(value.notna(), None).to_dict("records"))
    return _plain(value.tolist()) if hasattr(value, "tolist") else value
