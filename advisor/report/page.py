"""A report as one HTML file that loads nothing from anywhere."""

from __future__ import annotations

import base64
import re
import secrets
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from ..data.progress import tracked
from ..data.safe_text import printable
from .content import Chart, Report, Section
from .listing import Column, Listing
from .plotting import DARK, LOOK
from .run_summary import RunSummary
from .sections.curves import curve_figure, drawn_series

# More warnings than this would push the advice off the first screen; the table of runs has the rest.
MOST_WARNINGS = 3
# Runs' curves are compressed this many together, and the page unpacks only those of a run that is opened.
RUNS_IN_PACK = 100
# Our own sentences put a command between backticks. Any others are the user's, and stay as they are.
_COMMAND = re.compile(r"`(advisor [\w -]+)`")


def render_page(report: Report, watching: tuple[float, float] | None = None) -> Iterator[bytes]:
    """In parts. `watching` is the seconds between an open page's looks at its file, and until it stalls."""
    answers = report.controls.answers if report.controls else {(0, 0): report.answer}
    pool, starts = _Pool(), range(0, len(report.runs), RUNS_IN_PACK)
    data = {
        "written": time.time(),
        "watching": watching,
        "look": LOOK,
        "dark": DARK,
        "charts": pool.charts(report.study_sections),
        "answers": {f"{i}-{j}": pool.charts(answer.sections) for (i, j), answer in answers.items()},
        "tables": {part.key: _table(part.listing) for part in report.study_sections if part.listing},
        "runsInPack": RUNS_IN_PACK,
        "packs": [_pack(report.runs[at : at + RUNS_IN_PACK]) for at in tracked(starts, "Drawing curves")],
        "pool": pool.items,
    }
    page = _template().render(
        report=report,
        answers=answers,
        watched=bool(watching),
        warnings=list(report.warnings.items()),
        most_warnings=MOST_WARNINGS,
        written=data["written"],
        assets={name: Markup(_asset(name)) for name in ("page.css", "page.js", "probe.js")},
        # Only scripts that bear this may run, so nothing else could even if it reached the page.
        nonce=secrets.token_hex(16),
        commands=_COMMAND.split,
    )
    # The two large parts bypass the template. Users' text cannot hold the marker's "<".
    head, middle, tail = page.encode().split(b"<!--large-->")
    yield from (head, msgspec.json.encode(data).replace(b"<", rb"\u003c"), middle)
    if pool.items:
        yield _plotly()
    yield tail


class _Pool:
    """Traces and layouts, each written once, however many answers' figures share it."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self._places: dict[int, int] = {}

    def figure(self, chart: Chart) -> list[int]:
        """The places of its layout, then of its traces."""
        parts = [chart.figure["layout"], *chart.figure["data"]]
        for part in parts:
            if self._places.setdefault(id(part), len(self.items)) == len(self.items):
                self.items.append(part)
        return [self._places[id(part)] for part in parts]

    def charts(self, sections: Iterable[Section]) -> dict[str, list[int]]:
        return {chart.key: self.figure(chart) for section in sections for chart in section.charts}


def _table(listing: Listing) -> dict[str, Any]:
    def encoded(columns: dict[str, Column]) -> list[msgspec.Raw]:
        return [_column(name, column) for name, column in columns.items()]

    return {"columns": encoded(listing.columns), "details": encoded(listing.details)}


def _column(name: str, column: Column) -> msgspec.Raw:
    """Encoded at once, so that the copies of a long table are not all in memory together."""
    texts = column.texts if column.values else [printable(text) for text in column.texts]
    values = column.values and [x and float(f"{x:.9g}") for x in column.values]
    return msgspec.Raw(msgspec.json.encode({"name": printable(name), "texts": texts, "values": values}))


def _pack(runs: Sequence[RunSummary]) -> str:
    details = [
        {
            "sentence": printable(run.sentence),
            "figures": [curve_figure(run, series) for series in drawn_series(run).values() if run.has_curve],
        }
        for run in runs
    ]
    return base64.b64encode(zlib.compress(msgspec.json.encode(details))).decode()


@cache
def _template() -> jinja2.Template:
    def one_line(value: object) -> object:
        return printable(value) if type(value) is str else value

    return jinja2.Environment(
        autoescape=True,
        finalize=one_line,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    ).from_string(_asset("page.html"))


def _plotly() -> bytes:
    """The file of `plotly.offline.get_plotlyjs`, without an import that takes longer than the whole page."""
    package = find_spec("plotly")
    assert package and package.origin
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_bytes()


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")
