"""One law's forecasts of runs that were hidden from it, against what those runs reached."""

from __future__ import annotations

import numpy as np

from ...data.arrays import Floats
from .drawing import BLUE, MUTED, Spec, dots, evenly, figure, line, log_axis

MOST_DOTS = 150


def holdout_figure(truth: Floats, forecast: Floats, own: bool) -> Spec:
    """All laws share the axes, which the truth sets; a forecast beyond them is a triangle on the edge."""
    shown = np.argsort(truth)[evenly(len(truth), MOST_DOTS)]
    room = max((truth.max() / truth.min()) ** 0.25, 1.04)
    ends = np.array([truth.min() / room, truth.max() * room])
    truth, forecast = truth[shown], np.nan_to_num(forecast[shown], nan=np.inf)
    symbols = np.select([forecast > ends[1], forecast < ends[0]], ["triangle-up", "triangle-down"], "circle")
    hover = "reached %{x:.4~g}<br>forecast %{text}"
    marks = dots(truth, forecast.clip(*ends), BLUE if own else MUTED, "", hover, size=5, opacity=0.7)
    marks["marker"]["symbol"] = symbols.tolist()
    marks |= {"text": [f"{value:.4g}" for value in forecast.tolist()], "cliponaxis": False}
    x, y = (log_axis(title, ends, pad=0, ticks=3) for title in ("reached", "forecast"))
    return figure([line(ends, ends, "#b9c0cb", width=1), marks], x, y, legend=False)
