"""What more compute buys: the best size, epochs and loss at each budget."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...advice.allocation.recommendation import Recommendation, expected_label
from ...data.intervals import Forecast, Interval
from ...data.scales import MetricScale
from ..content import Chart, ComputeScale, Section
from ..plotting import banded_line, escaped, figure, linear_axis, log_axis, metric_axis, star


def frontier_sections(
    steps: Mapping[float | None, Recommendation],
    data: str,
    scale: ComputeScale,
    metric: MetricScale,
    *,
    fresh: bool,
) -> dict[float | None, Section]:
    """For each recommendation on this `data`, by its cap on params x seen. None stands for no cap."""
    works = {cap: cap or step.params * step.seen for cap, step in steps.items()}
    caps = sorted(steps, key=works.__getitem__)
    if len(caps) < 2:
        return {}
    first = steps[caps[0]]
    # Each panel's title, axis and field.
    panels = {
        "size": ("Best base model", "", "params") if first.choice else ("Best size", "parameters", "params")
    }
    if all("params" in step.held for step in steps.values()):
        panels.clear()
    if scarce := [name for name, source in first.sources.items() if source.unique]:
        panels |= {f"weight/{name}": (f"Best weight of {name}", "weight", name) for name in scarce}
    elif fresh:
        panels["seen"] = ("Best amount of data", first.unit, "unique")
    else:
        panels["epochs"] = ("Best epochs", "epochs", "epochs")
    panels["loss"] = (expected_label(metric.name), metric.name, "forecast")
    names = list(dict.fromkeys(step.choice or "" for step in sorted(steps.values(), key=lambda x: x.params)))
    x = log_axis(f"compute ({scale.unit})", [*map(scale.shown, works.values())], ticks=5, write=scale.write)
    charts: dict[float | None, list[Chart]] = {cap: [] for cap in steps}
    for key, (title, axis, field) in panels.items():
        by_name = key == "size" and bool(first.choice)
        values = {
            cap: Interval(*[float(names.index(step.choice or ""))] * 3)
            if by_name
            else _interval(step, key, field)
            for cap, step in steps.items()
        }
        said = {cap: step.model if by_name else f"{axis} {values[cap]}" for cap, step in steps.items()}
        hover = {cap: f"within {scale.text(works[cap])}<br>{escaped(said[cap])}" for cap in steps}
        centre, low, high = np.array([(values[c].value, values[c].low, values[c].high) for c in caps]).T
        traces = banded_line(
            [scale.shown(works[cap]) for cap in caps], centre, low, high, [hover[cap] for cap in caps]
        )
        levels = [*low, *high, *centre]
        if by_name:
            labels = [escaped(name.rpartition("/")[2]) for name in names]
            y = linear_axis(axis, -0.5, len(names) - 0.5, tickvals=list(range(len(names))), ticktext=labels)
            y |= {"ticklabelposition": "inside top", "automargin": False}
        elif key.startswith("weight/"):
            y = linear_axis(axis, 0, 1.08 * max(levels) or 1)
        else:
            y = metric_axis(metric, levels) if key == "loss" else log_axis(axis, levels, pad=0.08)
        shared = figure(traces, x, y)
        for cap in steps:
            mark = star(scale.shown(works[cap]), values[cap].value, "", [hover[cap]])
            charts[cap].append(Chart(f"frontier/{key}", title, shared | {"data": [*traces, mark]}))
    text = (
        f"The recommended run on {data} at each limit on compute, with 90% bands. "
        "The star is the recommendation above."
    )
    return {
        cap: Section("frontier", "Compute", "What more compute buys", text, tuple(charts[cap]))
        for cap in steps
    }


def _interval(run: Recommendation, key: str, field: str) -> Interval[float] | Forecast[float]:
    if key.startswith("weight/"):
        return run.sources[field].interval
    if field == "forecast":
        return run.forecast
    span = getattr(run.interval, field)
    return Interval(getattr(run, field), span.low, span.high)
