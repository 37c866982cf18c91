"""What more compute buys: the best size, epochs and loss at each budget."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...advice.allocation.recommendation import Recommendation
from ...data.quantities import format_quantity, metric_text
from ...data.scales import MetricScale
from ..content import Chart, ComputeScale, Section, expected_label
from ..plotting import BLUE, band, escaped, figure, line, log_axis, metric_axis, star


class FrontierCharts:
    """The recommendations on one amount of data, by their cap on params x seen. None stands for no cap."""

    def __init__(
        self,
        steps: Mapping[float | None, Recommendation],
        scale: ComputeScale,
        metric: MetricScale,
        data: str,
        *,
        fresh: bool,
    ) -> None:
        self._steps, self._scale, self._data = steps, scale, data
        self._metric, unit = metric, next(iter(steps.values())).unit
        # Each panel's title and axis.
        self._panels = {
            "size": ("Best size", "parameters"),
            **({"seen": ("Best amount of data", unit)} if fresh else {"epochs": ("Best epochs", "epochs")}),
            "loss": (expected_label(metric.name), metric.name),
        }
        if all("params" in step.held for step in steps.values()):
            del self._panels["size"]
        self._caps = sorted(cap for cap in steps if cap)
        self._charts = [self._chart(key) for key in self._panels] if len(self._caps) > 1 else []

    def section(self, cap: float | None) -> Section | None:
        if not self._charts:
            return None
        best, charts = self._steps[cap], []
        for key, chart in zip(self._panels, self._charts, strict=True):
            work = cap or _work(best)
            mark = star(self._scale.shown(work), _figures(best, key)[0], "", [self._hover(key, work, best)])
            charts.append(replace(chart, figure=chart.figure | {"data": [*chart.figure["data"], mark]}))
        text = (
            f"The recommended run on {self._data} at each limit on compute, with 90% bands. "
            "The star is the recommendation above."
        )
        return Section("frontier", "Compute", "What more compute buys", text, tuple(charts))

    def _chart(self, key: str) -> Chart:
        title, axis = self._panels[key]
        x = [self._scale.shown(cap) for cap in self._caps]
        centre, low, high = np.array([_figures(self._steps[cap], key) for cap in self._caps]).T
        hover = [self._hover(key, cap, self._steps[cap]) for cap in self._caps]
        traces = [band(x, low, high), line(x, centre, BLUE, "", hover) | {"mode": "lines+markers"}]
        unlimited = [self._steps[None]] if None in self._steps else []
        x += [self._scale.shown(_work(run)) for run in unlimited]
        levels = [*low, *high, *(_figures(run, key)[0] for run in unlimited)]
        y = metric_axis(self._metric, levels) if key == "loss" else log_axis(axis, levels, pad=0.08)
        axes = log_axis(f"compute ({self._scale.unit})", x, ticks=5, write=self._scale.write), y
        return Chart(f"frontier/{key}", title, figure(traces, *axes))

    def _hover(self, key: str, work: float, run: Recommendation) -> str:
        axis, write = escaped(self._panels[key][1]), metric_text if key == "loss" else format_quantity
        value, low, high = map(write, _figures(run, key))
        return f"within {self._scale.text(work)}<br>{axis} {value} ({low} to {high})"


def _work(run: Recommendation) -> float:
    return run.params * run.seen


def _figures(run: Recommendation, key: str) -> tuple[float, float, float]:
    if key == "loss":
        return run.forecast.loss, run.forecast.low, run.forecast.high
    axis = {"size": "params", "epochs": "epochs", "seen": "unique"}[key]
    span = getattr(run.interval, axis)
    return getattr(run, axis), span.low, span.high
