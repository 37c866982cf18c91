"""An overview as one HTML file that loads nothing from anywhere."""

from __future__ import annotations

import base64
import hashlib
from datetime import datetime
from functools import cache
from importlib.resources import files

import jinja2

from ..data.safe_text import printable
from .content import Listing, Report


def render_page(overview: Report, refresh: float | None = None) -> str:
    """With `refresh`, the page loads itself again after that many seconds."""
    charts = {chart.key: chart.figure for section in overview.sections for chart in section.charts}
    scripts = [*([_plotly()] if charts else []), _asset("page.js")]
    # The policy names our scripts by hash, so nothing else could run even if it reached the page.
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    return (
        _templates()
        .get_template("page.html")
        .render(
            overview=overview,
            charts=charts,
            style=_asset("page.css"),
            scripts=scripts,
            hashes=hashes,
            refresh=refresh,
            written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        )
    )


def render_card(sentence: str, listing: Listing) -> str:
    """A sentence and a small table, for a panel in W&B."""
    return (
        _templates()
        .get_template("card.html")
        .render(sentence=sentence, listing=listing, style=_asset("page.css"))
    )


@cache
def _templates() -> jinja2.Environment:
    def one_line(value: object) -> object:
        return printable(value) if type(value) is str else value

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        finalize=one_line,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return templates


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _plotly() -> str:
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())
