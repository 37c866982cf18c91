"""What commands print. Nothing here reads markup, and control characters are spelled out."""

from __future__ import annotations

import dataclasses
import json
import math
import sys
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from ..data.display import Summary, aligned, in_options, table_texts
from ..data.safe_text import printable

Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


def say(*lines: object) -> None:
    """Print each argument on a line of its own."""
    print("\n".join(map(printable, lines)), flush=True)


def note(message: object) -> None:
    """Tell the user something without mixing it into the result."""
    print(printable(message), file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(_plain(value), indent=2, allow_nan=False, default=str), flush=True)


def show(*summaries: Summary) -> None:
    """Results as text, with a blank line between their parts."""
    lines: list[str] = []
    for summary in summaries:
        notes = [f"Note: {in_options(each)}" for each in summary.notes]
        for part in ([summary.text], aligned(table_texts(summary.rows)), notes):
            lines += ["", *part] if any(part) else []
    say(*lines[1:])


def _plain(value: Any) -> Any:
    """For JSON. Dataclasses, tables and arrays are unpacked; a number that is not finite becomes null."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "columns"):
        return _plain(value.astype(object).where(value.notna(), None).to_dict("records"))
    return _plain(value.tolist()) if hasattr(value, "tolist") else value
