"""What more compute buys: the best size, epochs and loss at each budget."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...advice.allocation.recommendation import Recommendation, expected_label
from ...data.intervals import Forecast, Interval
from ...data.scales import MetricScale
from ..content import Chart, ComputeScale, Section, data_text
from ..plotting import banded_line, escaped, figure, log_axis, metric_axis, star


def frontier_sections(
    steps: Mapping[float | None, Recommendation],
    unique: float | None,
    scale: ComputeScale,
    metric: MetricScale,
) -> dict[float | None, Section]:
    """For each recommendation on this data, by its cap on params x seen. None stands for no cap."""
    caps = sorted(cap for cap in steps if cap)
    if len(caps) < 2:
        return {}
    unit = steps[caps[0]].unit
    # Each panel's title, axis and field.
    panels = {
        "size": ("Best size", "parameters", "params"),
        "epochs": ("Best epochs", "epochs", "epochs"),
        "seen": ("Best amount of data", unit, "unique"),
        "loss": (expected_label(metric.name), metric.name, "forecast"),
    }
    del panels["seen" if unique else "epochs"]
    if all("params" in step.held for step in steps.values()):
        del panels["size"]
    works = {cap: cap or step.params * step.seen for cap, step in steps.items()}
    x = log_axis(f"compute ({scale.unit})", [*map(scale.shown, works.values())], ticks=5, write=scale.write)
    charts: dict[float | None, list[Chart]] = {cap: [] for cap in steps}
    for key, (title, axis, field) in panels.items():
        values = {cap: _interval(step, field) for cap, step in steps.items()}
        hover = {cap: f"within {scale.text(works[cap])}<br>{escaped(axis)} {values[cap]}" for cap in steps}
        centre, low, high = np.array([(values[c].value, values[c].low, values[c].high) for c in caps]).T
        traces = banded_line([*map(scale.shown, caps)], centre, low, high, [hover[cap] for cap in caps])
        levels = [*low, *high, *(each.value for each in values.values())]
        y = metric_axis(metric, levels) if key == "loss" else log_axis(axis, levels, pad=0.08)
        shared = figure(traces, x, y)
        for cap in steps:
            mark = star(scale.shown(works[cap]), values[cap].value, "", [hover[cap]])
            charts[cap].append(Chart(f"frontier/{key}", title, shared | {"data": [*traces, mark]}))
    text = (
        f"The recommended run on {data_text(unique, unit)} at each limit on compute, with 90% bands. "
        "The star is the recommendation above."
    )
    return {
        cap: Section("frontier", "Compute", "What more compute buys", text, tuple(charts[cap]))
        for cap in steps
    }


def _interval(run: Recommendation, field: str) -> Interval[float] | Forecast[float]:
    if field == "forecast":
        return run.forecast
    span = getattr(run.interval, field)
    return Interval(getattr(run, field), span.low, span.high)
