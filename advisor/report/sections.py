"""The sections that show a study as a whole, each with the words that explain its figures."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from ..advice.allocation.frontier import Frontier
from ..advice.allocation.recommendation import Recommendation, loss_text
from ..advice.planning.next_runs import Plan
from ..data.arrays import Floats, Points
from ..data.quantities import format_quantity
from ..data.settings import Settings
from ..fitting.holdout import repeats_data
from ..forecast.surface.base import Surface
from ..forecast.surface.evidence import Evidence
from .figures.drawing import evenly
from .figures.epochs import MOST_SIZES, alike, epochs_figure
from .figures.frontier import frontier_charts
from .figures.holdout import holdout_figure
from .figures.landscape import landscape_figure
from .parts import Cell, Chart, Listing, Section, count_cell

# A screen of panels; one with fewer results than this is drawn only if none has more.
MOST_BUDGETS, FEWEST_RESULTS = 9, 4


class Scored(Protocol):
    """A law's forecasts of runs that were hidden from it."""

    @property
    def loss(self) -> Floats: ...
    @property
    def forecast(self) -> Floats: ...
    @property
    def error(self) -> float: ...


def map_section(surface: Surface, runs: Points, best: Recommendation, settings: Settings) -> Section:
    data = f"{format_quantity(best.unique)} unique {best.unit}"
    text = (
        f"The forecast loss of every size and length on {data}. Darker is better. "
        "Runs on one slanted line cost the same; in any hatched region, stopping earlier gives a lower loss. "
        "Far from the runs, the map is a guess."
    )
    if not repeats_data(runs).any():
        text += " No run has repeated its data, so nothing past one epoch has been tested."
    chart = Chart("map", f"Forecast loss on {data}", landscape_figure(surface, runs, best, settings))
    return Section("map", "Size against epochs", text, (chart,), "wide")


def epochs_section(evidence: Evidence, surface: Surface | None, unit: str) -> Section | None:
    if not len(evidence):
        return None
    points, budget = evidence.points, alike(evidence.points.unique)
    repeated = np.unique(budget[repeats_data(points)])
    results = np.bincount(budget)[repeated]
    rich = repeated[results >= min(FEWEST_RESULTS, results.max(initial=0))]
    masks = [budget == group for group in rich[evenly(len(rich), MOST_BUDGETS)]]
    charts = [
        Chart(
            f"epochs/{(data := format_quantity(np.median(points.unique[rows])))}",
            f"{data} unique {unit}",
            epochs_figure(evidence, surface, rows),
        )
        for rows in masks
    ]
    if (once := ~np.isin(budget, repeated)).any():
        charts.append(Chart("epochs/once", "Runs of one pass", epochs_figure(evidence, surface, once, unit)))
    text = "One colour for each model size. Dots are results" + (" and lines the fit." if surface else ".")
    if evidence.doubt.any():
        text += (
            " A hollow dot estimates, from the middle of a run, how a run of that length would have ended."
        )
    if len(masks) < len(repeated):
        text += f" These are {len(masks)} of the {len(repeated)} amounts of data that were repeated."
    if alike(points.params).max() >= MOST_SIZES:
        text += f" A panel shows at most {MOST_SIZES} sizes."
    title = "Loss against epochs" if masks else "Loss against data"
    return Section("epochs", title, text, tuple(charts), "medium" if len(charts) > 1 else "wide")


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


def holdout_section(held_out: Mapping[str, Scored], law: str) -> Section:
    title = "How well each law forecasts"
    if not held_out:
        return Section("laws", title, "There are too few runs yet to hide some and fit the rest.")
    charts = [
        Chart(
            f"held_out/{name}",
            name,
            holdout_figure(score.loss, score.forecast, own=name == law),
            f"error {score.error:.1%}" if score.error < 1 else "error over 100%",
        )
        for name, score in sorted(held_out.items(), key=lambda item: np.nan_to_num(item[1].error, nan=np.inf))
    ]
    text = (
        "Each law was fitted without the dearest runs, then asked to forecast them. "
        "A perfect law lies on the diagonal; the error is the root mean square of log loss. "
        f"This report uses {law}."
    )
    return Section("laws", title, text, tuple(charts), "small")


def plan_section(plan: Plan) -> Section:
    rows: list[tuple[Cell, ...]] = [
        (
            Cell(f"{run.size} ({format_quantity(run.params)})", run.params)
            if run.size
            else count_cell(run.params),
            *map(count_cell, (run.unique, run.epochs, run.cost)),
            Cell(loss_text(run.forecast), run.forecast.loss) if run.forecast else Cell(""),
            Cell(run.reason),
        )
        for run in plan
    ]
    text = f"{plan.message} `advisor plan` takes a budget and exports these for a launcher."
    if not rows:
        return Section("next", "Next runs", plan.message)
    header: tuple[str, ...] = ("params", "unique", "epochs", plan[0].cost_unit, "forecast", "why")
    if plan[0].forecast is None:
        header, rows = (*header[:4], header[5]), [(*row[:4], row[5]) for row in rows]
    return Section("next", "Next runs", text, listing=Listing(header, rows))
