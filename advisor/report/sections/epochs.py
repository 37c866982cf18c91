"""Loss against epochs for each size and data budget, observed and fitted."""

from __future__ import annotations

import numpy as np

from ...data.arrays import Floats, Ints, Mask, Points
from ...data.quantities import format_quantity
from ...fitting.holdout import repeats_data
from ...forecast.surface.base import Surface
from ...forecast.surface.evidence import Evidence
from ..content import Chart, Section
from ..plotting import Spec, dots, evenly, figure, line, log_axis, ramp

# More lines than this cannot be told apart, and more dots on one only thicken it.
MOST_SIZES, MOST_DOTS = 8, 120
# A fitted line goes this far past its results, to show where it is heading.
BEYOND = 2.0


def alike(values: Floats) -> Ints:
    """Numbers groups of near-equal values in ascending order; digitised sizes differ in their last digits."""
    return np.unique(np.log(values).round(1), return_inverse=True)[1]


def epochs_figure(evidence: Evidence, surface: Surface | None, rows: Mask, unit: str | None = None) -> Spec:
    """`rows` share a data budget. Given a `unit`, they are single passes, drawn against the data seen."""
    points, size = evidence.points, alike(evidence.points.params)
    unique = float(np.median(points.unique[rows]))
    along = points.seen if unit else points.epochs
    present = np.unique(size[rows])
    chosen = present[evenly(len(present), MOST_SIZES)]
    rows = rows & np.isin(size, chosen)
    traces = []
    for group in chosen.tolist():
        own = np.flatnonzero(rows & (size == group))
        own = own[np.argsort(along[own])][evenly(len(own), MOST_DOTS)]
        params, colour = float(np.median(points.params[own])), ramp(group / max(size.max(), 1))
        name = format_quantity(params)
        hover = (
            f"{name} parameters<br>%{{x:.3~{'s' if unit else 'r'}}} {unit or 'epochs'}<br>loss %{{y:.4~g}}"
        )
        estimated = evidence.doubt[own] > 0
        look = {
            "symbol": np.where(estimated, "circle-open", "circle").tolist(),
            "size": np.where(estimated, 4, 7).tolist(),
        }
        pair = [
            dots(along[own], evidence.loss[own], colour, name, hover, opacity=1, line={"width": 0}, **look)
        ]
        if surface is not None:
            x = np.geomspace(along[own].min() / BEYOND, along[own].max() * BEYOND, 48)
            asked = Points.of(params, x, x) if unit else Points.of(params, unique, unique * x)
            pair.insert(
                0, line(x, np.exp(surface.log_loss(asked)), colour, "", f"fitted: {hover}", width=1.6)
            )
        traces += [trace | {"legendgroup": name} for trace in pair]
    x_axis = log_axis(f"{unit} seen" if unit else "epochs", [along[rows].min(), along[rows].max() * BEYOND])
    return figure(traces, x_axis, log_axis("loss", evidence.loss[rows], pad=0.1))


# A screen of panels; one with fewer results than this is drawn only if none has more.
MOST_BUDGETS, FEWEST_RESULTS = 9, 4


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
