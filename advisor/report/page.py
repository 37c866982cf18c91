"""A report as one HTML file that loads nothing from anywhere."""

from __future__ import annotations

import base64
import hashlib
import time
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from ..data.progress import tracked
from ..data.safe_text import printable
from .content import Chart, Listing, Report, RunDetail, Section
from .plotting import DARK, LOOK

# More warnings than this would push the advice off the first screen; the table of runs has the rest.
MOST_WARNINGS = 3


def render_page(report: Report, watching: tuple[float, float] | None = None) -> bytes:
    """`watching` is the seconds between an open page's looks at its file, and until it has stalled."""
    answers = report.controls.answers if report.controls else {(0, 0): report.answer}
    pool = _Pool()
    data = {
        "written": time.time(),
        "watching": watching,
        "look": LOOK,
        "dark": DARK,
        "charts": pool.charts(report.study_sections),
        "answers": {f"{i}-{j}": pool.charts(answer.sections) for (i, j), answer in answers.items()},
        "tables": {part.key: _table(part.listing) for part in report.study_sections if part.listing},
        "runs": [_run(run, pool) for run in tracked(report.runs, "Drawing curves")],
        "pool": pool.items,
    }
    scripts = {name: _asset(f"{name}.js") for name in ("probe", "page")}
    scripts["plotly"] = _plotly() if pool.items else ""
    # The policy names our scripts by hash, so nothing else could run even if it reached the page.
    hashes = [base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in scripts.values()]
    page = _template().render(
        report=report,
        answers=answers,
        watched=bool(watching),
        warnings=list(report.warnings.items())[:MOST_WARNINGS],
        written=data["written"],
        style=Markup(_asset("page.css")),
        scripts={name: Markup(text) for name, text in scripts.items()},
        hashes=hashes,
    )
    # Joined as bytes, since the content may be tens of megabytes. Users' text cannot hold the marker's "<".
    head, _, tail = page.encode().partition(b"<!--content-->")
    return b"".join([head, msgspec.json.encode(data).replace(b"<", rb"\u003c"), tail])


class _Pool:
    """Traces and layouts, each written once, however many answers' figures share it."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self._styles: dict[bytes, int] = {}
        self._places: dict[int, int] = {}

    def figure(self, chart: Chart) -> list[int]:
        """The places of its layout, then of its traces."""
        parts = [chart.figure["layout"], *chart.figure["data"]]
        for part in parts:
            if self._places.setdefault(id(part), len(self.items)) == len(self.items):
                self.items.append(part)
        return [self._places[id(part)] for part in parts]

    def styled(self, part: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        """The place of a trace's or axis's style, which runs' curves share, and its own numbers."""
        own: dict[str, Any] = {key: part[key] for key in ("x", "y", "range") if key in part}
        style = msgspec.json.encode(part | dict.fromkeys(own))
        if self._styles.setdefault(style, len(self.items)) == len(self.items):
            self.items.append(msgspec.Raw(style))
        return self._styles[style], own

    def charts(self, sections: Iterable[Section]) -> dict[str, list[int]]:
        return {chart.key: self.figure(chart) for section in sections for chart in section.charts}


def _table(listing: Listing) -> dict[str, Any]:
    return {
        "header": [printable(name) for name in listing.header],
        "numeric": listing.numeric,
        "rows": [_encoded([(printable(cell.text), cell.value) for cell in row]) for row in listing.rows],
    }


def _run(run: RunDetail, pool: _Pool) -> msgspec.Raw:
    figures = [chart.figure for chart in run.charts]
    detail = {
        **{field: printable(getattr(run, field)) for field in ("name", "state", "sentence")},
        "facts": [(printable(name), printable(text)) for name, text in run.facts.items()],
        "figures": [
            [pool.styled(part) for part in (each["layout"]["xaxis"], each["layout"]["yaxis"], *each["data"])]
            for each in figures
        ],
    }
    return _encoded(detail)


def _encoded(value: object) -> msgspec.Raw:
    """As JSON, what there is for every run takes far less memory."""
    return msgspec.Raw(msgspec.json.encode(value))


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


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _plotly() -> str:
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())
