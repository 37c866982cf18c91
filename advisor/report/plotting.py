"""The look that all figures share: colours, axes and the simple traces."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.quantities import format_quantity

Spec = dict[str, Any]

INK, MUTED, RULE = "#1c2430", "#66707f", "#e8ebf0"
BLUE, BLUE_WASH = "#2458d3", "rgba(36,88,211,0.13)"
RED, RED_WASH = "#c8372d", "rgba(200,55,45,0.10)"
GOLD, GREEN = "#ffc233", "#12805c"
# Small to large; ordered in lightness as well as hue, so that it reads without colour vision.
_RAMP = np.array([(240, 170, 40), (226, 96, 70), (170, 52, 130), (88, 62, 180), (20, 40, 100)])
_MANTISSAS = ((1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))


def figure(traces: Sequence[Spec], x: Spec, y: Spec, *, legend: bool = True, **layout: Any) -> Spec:
    return {
        "data": list(traces),
        "layout": {
            "template": {},
            "font": {
                "family": "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif",
                "size": 12,
                "color": MUTED,
            },
            "paper_bgcolor": "white",
            "plot_bgcolor": "white",
            "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
            "hovermode": "closest",
            "hoverlabel": {"bgcolor": "white", "bordercolor": RULE, "font": {"color": INK}},
            "showlegend": legend,
            "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "font": {"size": 11}},
            "xaxis": x,
            "yaxis": y,
            **layout,
        },
    }


def linear_axis(title: str, low: float, high: float, **more: Any) -> Spec:
    return {
        "title": {"text": title, "standoff": 6, "font": {"size": 12}},
        "range": [float(low), float(high)],
        "gridcolor": RULE,
        "zeroline": False,
        "tickangle": 0,
        "automargin": True,
        "ticklabelstandoff": 4,
        **more,
    }


def log_axis(title: str, values: ArrayLike, *, pad: float = 0.05, ticks: int = 6, **more: Any) -> Spec:
    """Covers `values`, with labels as people write them."""
    low, high = math.log10(np.min(values)), math.log10(np.max(values))
    room = pad * (high - low) if high - low > 1e-3 else 0.1
    low, high = low - room, high + room
    marks = round_values(10**low, 10**high, ticks)
    if len(marks) > 2:  # over a narrower range, Plotly's own even ticks do better
        more |= {"tickvals": marks, "ticktext": [format_quantity(mark) for mark in marks]}
    return linear_axis(title, low, high, type="log", exponentformat="B", nticks=ticks, **more)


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
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in np.ravel(values).tolist()]


def line(x: ArrayLike, y: ArrayLike, colour: str, name: str = "", hover: str = "", **style: Any) -> Spec:
    return _trace(x, y, name, hover, mode="lines", line={"color": colour, "width": 2, **style})


def dots(x: ArrayLike, y: ArrayLike, colour: str, name: str = "", hover: str = "", **style: Any) -> Spec:
    return _trace(x, y, name, hover, mode="markers", marker={"color": colour, "size": 7, **style})


def star(x: float, y: float, name: str, hover: str = "") -> Spec:
    edge = {"color": INK, "width": 1.2}
    return dots(x, y, GOLD, name, hover, symbol="star", size=18, line=edge) | {"cliponaxis": False}


def area(x: ArrayLike, y: ArrayLike, colour: str, name: str = "") -> Spec:
    return line(x, y, colour, name, width=0) | {"fill": "toself", "fillcolor": colour}


def band(x: ArrayLike, low: ArrayLike, high: ArrayLike, name: str = "") -> Spec:
    return area(np.r_[x, np.flip(x)], np.r_[low, np.flip(high)], BLUE_WASH, name)


def ramp(share: float) -> str:
    place = share * (len(_RAMP) - 1)
    red, green, blue = (round(float(np.interp(place, range(len(_RAMP)), channel))) for channel in _RAMP.T)
    return f"rgb({red},{green},{blue})"


def evenly(count: int, most: int) -> list[int]:
    """At most `most` of `count` positions, with both ends."""
    return sorted(set(np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()))


def _trace(x: ArrayLike, y: ArrayLike, name: str, hover: str, **rest: Any) -> Spec:
    hovering = {"hovertemplate": f"{hover}<extra></extra>"} if hover else {"hoverinfo": "skip"}
    named = {"name": name, "showlegend": bool(name)}
    return {"type": "scatter", "x": numbers(x), "y": numbers(y), **named, **hovering, **rest}
