"""The allocation frontier: the best size, epochs and loss at each compute."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...advice.allocation.frontier import Frontier
from ...advice.allocation.recommendation import Recommendation
from ...data.quantities import format_quantity
from ..content import Chart, Section
from ..plotting import BLUE, band, figure, line, log_axis, star


def frontier_charts(
    budgets: Sequence[float], steps: Sequence[Recommendation], best: Recommendation
) -> tuple[Chart, ...]:
    def figures(run: Recommendation) -> list[tuple[float, float, float]]:
        return [
            (run.params, run.interval.params.low, run.interval.params.high),
            (run.epochs, run.interval.epochs.low, run.interval.epochs.high),
            (run.forecast.loss, run.forecast.low, run.forecast.high),
        ]

    panels = {
        "size": ("Best size", "parameters"),
        "epochs": ("Best epochs", "epochs"),
        "loss": ("Loss to expect", "loss"),
    }
    columns = np.array([figures(step) for step in steps]).transpose(1, 2, 0)
    charts = []
    for (key, (title, axis)), (centre, low, high), own in zip(
        panels.items(), columns, figures(best), strict=True
    ):
        hover = f"%{{x:.2~e}} {best.cost_unit}<br>%{{y:.3~{'s' if centre.max() > 1e4 else 'r'}}} {axis}"
        traces = [
            band(budgets, low, high),
            line(budgets, centre, BLUE, "", hover),
            star(best.cost, own[0], "", hover),
        ]
        x = log_axis(f"compute ({best.cost_unit})", [*budgets, best.cost], ticks=4)
        y = log_axis(axis, [*low, *high, own[0]], pad=0.08)
        charts.append(Chart(f"frontier/{key}", title, figure(traces, x, y, legend=False)))
    return tuple(charts)


def frontier_section(frontier: Frontier, best: Recommendation) -> Section:
    text = (
        f"The best run on {format_quantity(best.unique)} unique {best.unit} at each budget, with a 90% band; "
        f"the star is the recommendation. {frontier.message}"
    )
    said = {finding.code for finding in best.findings}
    if doubts := [finding.message for finding in frontier.best.findings if finding.code not in said]:
        text += f" At the largest budgets: {' '.join(doubts)}"
    return Section(
        "frontier", "What more compute buys", text, frontier_charts(frontier.budgets, frontier.steps, best)
    )
