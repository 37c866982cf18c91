"""The look that all figures share: colours, axes and the simple traces."""

from __future__ import annotations

import html
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.quantities import format_quantity
from ..data.safe_text import printable
from ..data.scales import MetricScale
from .content import Chart

Spec = dict[str, Any]
Hover = str | list[str]
"""A template for all points, or a text for each."""

PAPER, INK, MUTED, FAINT, RULE = "#ffffff", "#1c2430", "#66707f", "#a9b1bd", "#e8ebf0"
BLUE, BLUE_WASH = "#2458d3", "rgba(36,88,211,0.13)"
RED, RED_HATCH, RED_WASH = "#c8372d", "rgba(200,55,45,0.45)", "rgba(200,55,45,0.08)"
GREY_WASH = "rgba(128,138,152,0.3)"
GOLD, GREEN, VEIL = "#ffc233", "#12805c", "rgba(255,255,255,0.6)"
ORANGE, ORANGE_WASH = "#e07b12", "rgba(224,123,18,0.12)"
SHADES = ("#3fa796", "#66bba8", "#8dcdba", "#b0ddcd", "#cde9de", "#e2f1eb", "#f1f6f4", "#fafbfb")
_DARK_SHADES = ("#2f9e8b", "#2a8878", "#267366", "#225f56", "#1f4d48", "#1c3d3c", "#1a2f33", "#18232b")
# What the page's dark theme puts in place of each colour.
DARK = {
    **{PAPER: "#171d26", INK: "#e7ebf1", MUTED: "#9ba6b6", FAINT: "#6b7686", RULE: "#2a3340"},
    **{BLUE: "#7aa5ff", BLUE_WASH: "rgba(122,165,255,0.18)", GREEN: "#3ed1a0"},
    **{RED: "#ff7d72", RED_HATCH: "rgba(255,125,114,0.45)", VEIL: "rgba(23,29,38,0.6)"},
    **dict(zip(SHADES, _DARK_SHADES, strict=True)),
}
# What every figure's layout is laid over.
LOOK: Spec = {
    "template": {},
    "font": {"family": "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif", "size": 12, "color": MUTED},
    "paper_bgcolor": PAPER,
    "plot_bgcolor": PAPER,
    "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
    "hovermode": "closest",
    "hoverlabel": {"bgcolor": PAPER, "bordercolor": FAINT, "font": {"color": INK}, "align": "left"},
    "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "font": {"size": 11}},
}

# Small to large; it falls in lightness, so that it reads without colour vision, yet shows on a dark page.
_RAMP = np.array([(240, 176, 40), (232, 110, 66), (200, 62, 130), (140, 84, 214), (52, 116, 226)])
_MANTISSAS = ((1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))
# Characters in a line of a hover label that fits on a phone.
_HOVER_WIDTH = 36
# And in a line of a legend that fits in one of W&B's panels.
_LEGEND_WIDTH = 72
SHAPES = {
    "star": "\u2605",
    "circle": "\u25cf",
    "diamond": "\u25c6",
    "square": "\u25a0",
    "triangle-up": "\u25b2",
}
SHAPES |= {
    "circle-open": "\u25cb",
    "diamond-open": "\u25c7",
    "square-open": "\u25a1",
    "triangle-up-open": "\u25b3",
}


def figure(traces: Sequence[Spec], x: Spec, y: Spec, **layout: Any) -> Spec:
    return {"data": list(traces), "layout": {"xaxis": x, "yaxis": y, **layout}}


def standalone(chart: Chart) -> Spec:
    """The figure with its look and its title, for where there is no page around it."""
    title = {
        "text": escaped(" \N{MIDDLE DOT} ".join(filter(None, (chart.title, chart.badge)))),
        **{"x": 0.01, "y": 1, "yref": "container", "yanchor": "top", "pad": {"t": 8}},
        **{"font": {"size": 13, "color": INK}, "automargin": True},
    }
    return chart.figure | {"layout": LOOK | chart.figure["layout"] | {"title": title}}


def panel(chart: Chart) -> Spec:
    """For W&B, whose panels are so small that Plotly's legend would take half. Ours is a line of text."""
    lines, width = [""], 0
    for trace in (trace for trace in chart.figure["data"] if trace.get("showlegend")):
        if (width := width + len(trace["name"]) + 4) > _LEGEND_WIDTH and lines[-1]:
            lines, width = [*lines, ""], len(trace["name"]) + 4
        lines[-1] += f"{_legend_key(trace)} {trace['name']}   "
    spec = standalone(chart)
    legend = {"text": "<br>".join(lines), "font": {"size": 10}, "align": "left", "showarrow": False}
    legend |= {"xref": "paper", "yref": "paper", "x": 0, "y": 1, "xanchor": "left", "yanchor": "bottom"}
    layout = {
        "title": spec["layout"]["title"] | {"automargin": False},
        "margin": LOOK["margin"] | {"t": 28 + 13 * len(lines)},
        "annotations": [*spec["layout"].get("annotations", ())[::2], legend | {"xshift": -36}],
        "showlegend": False,
    }
    return spec | {"layout": spec["layout"] | layout}


def _legend_key(trace: Spec) -> str:
    if trace["mode"] == "markers":
        colour, symbol = trace["marker"]["color"], trace["marker"].get("symbol", "circle")
        # A model's dots are some hollow and some solid.
        shape = SHAPES[symbol if isinstance(symbol, str) else symbol[0].removesuffix("-open")]
    elif "fill" in trace:
        colour, shape = (RED, "\u25a8") if "fillpattern" in trace else (FAINT, "\u25ac")
    else:
        colour, shape = trace["line"]["color"], "- -" if trace["line"].get("dash") else "\u2014"
    return f'<span style="color:{colour}">{shape}</span>'


def escaped(text: str) -> str:
    """A user's text, which Plotly would read as markup, as a hover template or as LaTeX."""
    return html.escape(printable(text), quote=False).replace("%{", "&#37;{").replace("$", "&#36;")


def hover_name(name: str) -> str:
    parts = [name[at : at + _HOVER_WIDTH] for at in range(0, len(name), _HOVER_WIDTH)]
    return f"<b>{'<br>'.join(map(escaped, parts))}</b>"


def linear_axis(title: str, low: float, high: float, **more: Any) -> Spec:
    return {
        "title": {"text": escaped(title), "standoff": 6, "font": {"size": 12}},
        "range": numbers([low, high]),
        "gridcolor": RULE,
        "zeroline": False,
        "tickangle": 0,
        "automargin": True,
        "ticklabelstandoff": 4,
        "exponentformat": "B",
        **more,
    }


def log_axis(
    title: str,
    values: ArrayLike,
    *,
    pad: float = 0.05,
    ticks: int = 6,
    write: Callable[[float], str] = format_quantity,
    **more: Any,
) -> Spec:
    """Covers `values`, with labels as people write them."""
    low, high = math.log10(np.min(values)), math.log10(np.max(values))
    room = pad * (high - low) if high - low > 1e-3 else 0.1
    low, high = low - room, high + room
    marks = round_values(10**low, 10**high, ticks)
    if len(marks) > 2 or high - low > 0.5:  # over a narrower range, Plotly's own even ticks do better
        more |= {"tickvals": marks, "ticktext": [write(mark) for mark in marks]}
    return linear_axis(title, low, high, type="log", nticks=ticks, **more)


def metric_axis(
    scale: MetricScale, values: ArrayLike, *, title: str = "", pad: float = 0.1, ticks: int = 6
) -> Spec:
    """In logs for a loss that varies much; a score, or a metric that may be negative, is drawn as it is."""
    low, high = float(np.min(values)), float(np.max(values))
    if scale.mode == "min" and scale.link != "exp" and high > 2 * low > 0:
        return log_axis(title or scale.name, values, pad=pad, ticks=ticks)
    room = pad * (high - low) if high > low else 0.1
    return linear_axis(title or scale.name, low - room, high + room, nticks=ticks)


def round_values(low: float, high: float, most: int) -> list[float]:
    """Up to `most` round numbers between the two, about evenly spaced in logs."""
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for mantissas in _MANTISSAS:
        marks = [
            mark for decade in decades for m in mantissas if low <= (mark := float(f"{m}e{decade}")) <= high
        ]
        if len(marks) <= most:
            return marks
    return marks[:: math.ceil(len(marks) / most)]


def numbers(values: ArrayLike) -> list[Any]:
    """Short JSON numbers; a value that is not finite leaves a gap."""
    plain = values if isinstance(values, list) else np.ravel(values).tolist()
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in plain]


def line(x: ArrayLike, y: ArrayLike, colour: str, name: str = "", hover: Hover = "", **style: Any) -> Spec:
    return _trace(x, y, name, hover, mode="lines", line={"color": colour, "width": 2, **style})


def dots(x: ArrayLike, y: ArrayLike, colour: str, name: str = "", hover: Hover = "", **style: Any) -> Spec:
    return _trace(x, y, name, hover, mode="markers", marker={"color": colour, "size": 7, **style})


def star(x: float, y: float, name: str, hover: Hover) -> Spec:
    edge = {"color": "#000", "width": 1}
    return dots(x, y, GOLD, name, hover, symbol="star", size=18, line=edge) | {"cliponaxis": False}


def own_run(x: float, y: float, hover: Hover) -> Spec:
    """On a run's own page, where a star would read as advice on another."""
    edge = {"color": PAPER, "width": 1.5}
    return dots(x, y, INK, "this run", hover, symbol="diamond", size=14, line=edge) | {"cliponaxis": False}


def area(x: ArrayLike, y: ArrayLike, colour: str, name: str = "") -> Spec:
    return line(x, y, colour, name, width=0) | {"fill": "toself", "fillcolor": colour}


def band(x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str = BLUE_WASH, name: str = "") -> Spec:
    return area(np.r_[x, np.flip(x)], np.r_[low, np.flip(high)], colour, name)


def banded_line(x: ArrayLike, y: ArrayLike, low: ArrayLike, high: ArrayLike, hover: Hover) -> list[Spec]:
    return [band(x, low, high), line(x, y, BLUE, "", hover) | {"mode": "lines+markers"}]


def ramp(share: float) -> str:
    place = share * (len(_RAMP) - 1)
    red, green, blue = (round(float(np.interp(place, range(len(_RAMP)), channel))) for channel in _RAMP.T)
    return f"rgb({red},{green},{blue})"


def evenly(count: int, most: int) -> list[int]:
    """At most `most` of `count` positions, with both ends."""
    return sorted(set(np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()))


def _trace(x: ArrayLike, y: ArrayLike, name: str, hover: Hover, **rest: Any) -> Spec:
    if isinstance(hover, list):
        rest |= {"hovertext": hover, "hoverinfo": "text"}
    else:
        rest |= {"hovertemplate": f"{hover}<extra></extra>"} if hover else {"hoverinfo": "skip"}
    return {
        "type": "scatter",
        "x": numbers(x),
        "y": numbers(y),
        "name": name,
        "showlegend": bool(name),
        **rest,
    }
