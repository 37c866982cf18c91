"""A report as one HTML file that loads nothing from anywhere."""

from __future__ import annotations

import base64
import re
import secrets
import time
import zlib
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from ..data.display import in_options
from ..data.progress import tracked
from ..data.safe_text import printable
from .content import MOST_WARNINGS, Chart, Column, Report, Section
from .plotting import DARK, LOOK, SHAPES
from .run_summary import RunSummary
from .sections.curves import curve_figure, drawn_series

# Runs' curves are compressed this many together, and the page unpacks only those of a run that is opened.
RUNS_IN_PACK = 100
# Our own sentences put a command between backticks, and give a Trainer's arguments as a call.
_COMMAND = re.compile(r"`?((?<=`)advisor [\w -]+(?=`)|(?:TrainingArguments|Trainer)\([^()]*\))`?")


def render_page(report: Report, watching: tuple[float, float] | None = None, *, private: bool = False) -> str:
    """`watching` is the seconds between an open page's looks at its file, and until it stalls.

    A `private` page leaves out the commands, which say where the runs are kept.
    """
    answers = report.controls.answers if report.controls else {(0, 0): report.answer}
    pool, starts = _Pool(), range(0, len(report.runs), RUNS_IN_PACK)
    data = {
        "written": time.time(),
        "watching": watching,
        "look": LOOK,
        "dark": DARK,
        "shapes": SHAPES,
        "charts": pool.charts(report.study_sections),
        "answers": {f"{i}-{j}": pool.charts(answer.sections) for (i, j), answer in answers.items()},
        "tables": {
            key: {"columns": _columns(table.columns), "details": _columns(table.details)}
            for key, table in report.listings.items()
        },
        "runsInPack": RUNS_IN_PACK,
        "packs": [_pack(report.runs[at : at + RUNS_IN_PACK]) for at in tracked(starts, "Drawing curves")],
        "pool": pool.items,
    }
    return _template("page.html").render(
        report=report,
        answers=answers,
        watched=bool(watching),
        private=private,
        warnings=list(report.warnings.items()),
        most_warnings=MOST_WARNINGS,
        written=data["written"],
        assets={name: Markup(_asset(name)) for name in ("page.css", "page.js", "probe.js")},
        content=Markup(msgspec.json.encode(data).decode().replace("<", r"\u003c")),
        plotly=Markup(_asset("plotly.min.js", "plotly", "package_data") if pool.items else ""),
        # Only scripts that bear this may run, so nothing else could even if it reached the page.
        nonce=secrets.token_hex(16),
    )


def render_card(report: Report) -> str:
    """The answer and the next runs alone, with no scripts."""
    return _template("card.html").render(report=report, private=True, style=Markup(_asset("page.css")))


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


def _columns(columns: dict[str, Column]) -> list[dict[str, Any]]:
    return [
        {"name": printable(name), "texts": [printable(text) for text in x.texts], "values": x.values}
        for name, x in columns.items()
    ]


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
def _template(name: str) -> jinja2.Template:
    def one_line(value: object) -> object:
        return printable(value) if type(value) is str else value

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        finalize=one_line,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"commands": _COMMAND.split, "in_options": in_options}
    return environment.get_template(name)


def _asset(name: str, package: str = __package__, folder: str = "assets") -> str:
    return (files(package) / folder / name).read_text(encoding="utf-8")
