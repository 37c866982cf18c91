"""Write a study's report."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

from ..data.settings import Settings
from ..errors import AdvisorError
from ..report.page import render_page
from ..report.parts import Overview
from ..store.files import replacing
from .overview import overview_of
from .tables import Table, load_table

DEFAULT_PATH = "advisor-report.html"


def write_report(
    table: Table,
    path: str | PathLike[str] | None = None,
    *,
    settings: Settings | None = None,
    name: str = "runs",
    **question: Any,
) -> Path:
    """Write one HTML file that works offline. `question` may hold `unique`, `compute`, `law` and `recipe`."""
    return write_page(overview_of(load_table(table), settings, name, **question), page_path(path))


def page_path(path: str | PathLike[str] | None) -> Path:
    target = Path(path or DEFAULT_PATH).expanduser().absolute()
    # Above all, a slip such as `-o runs.csv` must not replace the runs.
    if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
        raise AdvisorError(f"the report is one HTML file, so name one such as {DEFAULT_PATH}, not {path}")
    return target


def write_page(overview: Overview, path: Path, refresh: float | None = None) -> Path:
    with replacing(path) as file:  # a browser that is watching never meets half a page
        file.write(render_page(overview, refresh).encode())
    return path
