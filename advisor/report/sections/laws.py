"""One law's forecasts of runs that were hidden from it, against what those runs reached."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...data.arrays import Floats
from ...data.quantities import metric_text
from ...data.scales import MetricScale
from ...fitting.holdout import HeldOut
from ..content import Chart, Section
from ..plotting import BLUE, FAINT, MUTED, Spec, dots, evenly, figure, line, metric_axis

MOST_DOTS = 150


def holdout_figure(truth: Floats, forecast: Floats, scale: MetricScale, own: bool) -> Spec:
    """All laws share the axes, which the truth sets; a forecast beyond them is a triangle on the edge."""
    shown = np.argsort(truth)[evenly(len(truth), MOST_DOTS)]
    room = max((truth.max() / truth.min()) ** 0.25, 1.04)
    ends = np.array([truth.min() / room, truth.max() * room])
    truth, forecast = truth[shown], np.nan_to_num(forecast[shown], nan=np.inf)
    truth, forecast, ends = scale.from_loss(truth), scale.from_loss(forecast), np.sort(scale.from_loss(ends))
    symbols = np.select([forecast > ends[1], forecast < ends[0]], ["triangle-up", "triangle-down"], "circle")
    hover = "reached %{x:.4~g}<br>forecast %{text}"
    marks = dots(truth, forecast.clip(*ends), BLUE if own else MUTED, "", hover, size=5, opacity=0.7)
    marks["marker"]["symbol"] = symbols.tolist()
    marks |= {"text": [metric_text(value) for value in forecast.tolist()], "cliponaxis": False}
    x, y = (metric_axis(scale, ends, title=title, pad=0.01, ticks=4) for title in ("reached", "forecast"))
    return figure([line(ends, ends, FAINT, width=1), marks], x, y)


def _error(score: HeldOut, scale: MetricScale) -> float:
    """A share of a loss, or an amount of any other metric."""
    misses = scale.from_loss(score.forecast) - scale.from_loss(score.loss)
    error = score.error if scale.is_identity else float(np.sqrt(np.mean(misses**2)))
    return error if np.isfinite(error) else np.inf


def _error_text(error: float, scale: MetricScale) -> str:
    if scale.is_identity:
        return f"error {error:.1%}" if error < 1 else "error over 100%"
    return f"error {error:.2g}" if error < np.inf else "no forecast"


def holdout_section(held_out: Mapping[str, HeldOut], law: str, scale: MetricScale) -> Section | None:
    title = "How well each law forecasts"
    if not held_out:
        return None
    charts = [
        Chart(
            f"held_out/{name}",
            name,
            holdout_figure(score.loss, score.forecast, scale, own=name == law),
            _error_text(_error(score, scale), scale),
        )
        for name, score in sorted(held_out.items(), key=lambda item: _error(item[1], scale))
    ]
    text = (
        "Each law was fitted without the costliest runs, then asked to forecast them. "
        "A perfect law lies on the diagonal, and the error is a typical miss. "
        f"This report uses {law}."
    )
    return Section("laws", "Laws", title, text, tuple(charts), "small")
