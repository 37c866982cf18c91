"""The map of size against epochs at one amount of data."""

from __future__ import annotations

import numpy as np

from ...advice.allocation.recommendation import Recommendation
from ...data.arrays import Floats, Points
from ...data.quantities import epochs_text, format_quantity
from ...data.settings import Settings
from ...fitting.holdout import repeats_data
from ...forecast.surface.base import Surface
from ..content import Chart, Section
from ..plotting import (
    INK,
    MUTED,
    RED,
    RED_WASH,
    Spec,
    area,
    dots,
    evenly,
    figure,
    line,
    log_axis,
    numbers,
    round_values,
    star,
)

GRID = 56
# The colour changes at this share above the recommended loss, and again each time that doubles.
FIRST_LEVEL = 0.005
_SHADES = ("#3fa796", "#66bba8", "#8dcdba", "#b0ddcd", "#cde9de", "#e2f1eb", "#f1f6f4", "#fafbfb")
# The map reaches this far past the runs and the recommendation.
MARGIN = 2.5
# Runs longer or shorter than the recommendation by more than this fall off the map.
FURTHEST = 50
MOST_RUNS = 400
_HOVER = "%{y:.3~s} parameters<br>%{x:.3~r} epochs"


def map_figure(surface: Surface, runs: Points, best: Recommendation, settings: Settings) -> Spec:
    """`runs` has each run once, at its end."""
    # One pass over less data is the same as part of a pass over this data.
    partial = ~repeats_data(runs) & (runs.seen <= best.unique)
    runs = Points(runs.params, np.where(partial, best.unique, runs.unique), runs.seen)
    here = np.abs(np.log(runs.unique / best.unique)) < 0.1
    near = runs[here] if here.sum() > 2 else runs
    shown = Points.join(near, best.point)
    params = np.geomspace(shown.params.min() / MARGIN, shown.params.max() * MARGIN, GRID)
    shortest = min(max(shown.epochs.min(), best.epochs / FURTHEST), best.epochs / MARGIN, 1.0)
    longest = max(min(shown.epochs.max(), best.epochs * FURTHEST), 2.0)
    epochs = np.geomspace(shortest / 1.25, longest * MARGIN, GRID)
    log_loss = surface.log_loss(Points.of(params[:, None], best.unique, best.unique * epochs)).reshape(
        GRID, GRID
    )

    traces = [_contours(epochs, params, log_loss, best.forecast.loss)]
    turn = turning_epochs(epochs, log_loss, settings.effective_tolerance)
    if (turn < epochs[-1]).any():
        outline = np.r_[turn, epochs[-1], epochs[-1]], np.r_[params, params[-1], params[0]]
        hatching = {
            "shape": "/",
            "size": 9,
            "solidity": 0.1,
            "fgcolor": "rgba(200,55,45,0.45)",
            "bgcolor": RED_WASH,
        }
        traces.append(area(*outline, RED_WASH, "more epochs hurt") | {"fillpattern": hatching})
        inside = np.convolve(turn < epochs[-1], [1, 1, 1], "same") > 0
        traces.append(line(np.where(inside, turn, np.nan), params, RED, width=1.8))
    lines, labels = _equal_compute(epochs, params, best.unique, settings)
    same_cost = best.params * best.epochs / epochs
    traces += [*lines, line(epochs, same_cost, INK, "the recommendation's compute", width=1)]
    for rows, name, style in (
        (~here, "runs on other data", {"colour": "rgba(28,36,48,0.35)", "symbol": "circle-open", "size": 5}),
        (here, "runs on this data", {"colour": INK, "size": 7, "line": {"color": "white", "width": 1}}),
    ):
        if rows.any():
            spots = np.unique(np.c_[runs.epochs[rows], runs.params[rows]], axis=0)
            x, y = spots[evenly(len(spots), MOST_RUNS)].T
            traces.append(dots(x, y, name=name, hover=_HOVER, **style))  # type: ignore[arg-type]
    answer = f"{format_quantity(best.params)} for {epochs_text(best.epochs)}"
    traces.append(star(best.epochs, best.params, "recommended", answer))
    return figure(
        traces,
        log_axis("epochs", epochs, pad=0, ticks=8, showgrid=False),
        log_axis("parameters", params, pad=0, ticks=8, showgrid=False),
        annotations=labels,
    )


def turning_epochs(epochs: Floats, log_loss: Floats, tolerance: float) -> Floats:
    """For each size, where the loss has risen by `tolerance` from its lowest, or else the last epoch."""
    turns = []
    for row in log_loss:
        lowest = int(row.argmin())
        rise = np.maximum.accumulate(row[lowest:]) - row[lowest]
        turns.append(np.interp(max(tolerance, 1e-6), rise, np.log(epochs[lowest:])))
    return np.where(np.isclose(turns, np.log(epochs[-1])), epochs[-1], np.exp(turns))


def _contours(epochs: Floats, params: Floats, log_loss: Floats, recommended: float) -> Spec:
    excess = np.expm1(np.minimum(log_loss - np.log(recommended), 5))
    shade = np.log2(np.maximum(excess / FIRST_LEVEL, 0.25))
    levels = range(len(_SHADES) - 1)
    return {
        "type": "contour",
        "x": numbers(epochs),
        "y": numbers(params),
        "z": shade.round(3).tolist(),
        "text": [[f"{loss:.4g}" for loss in row] for row in np.exp(log_loss).tolist()],
        "hovertemplate": f"{_HOVER}<br>loss %{{text}}<extra></extra>",
        "contours": {"start": 0, "end": levels[-1], "size": 1},
        "colorscale": [[index / (len(_SHADES) - 1), colour] for index, colour in enumerate(_SHADES)],
        "line": {"color": "rgba(255,255,255,0.7)", "width": 0.7},
        "colorbar": {
            "title": {"text": "loss above the recommended", "side": "right", "font": {"size": 11}},
            "tickvals": list(levels),
            "ticktext": [f"{100 * FIRST_LEVEL * 2**level:g}%" for level in levels],
            "tickfont": {"size": 10},
            "thickness": 9,
            "outlinewidth": 0,
            "x": 1,
            "xpad": 6,
            "ypad": 0,
        },
    }


def _equal_compute(
    epochs: Floats, params: Floats, unique: float, settings: Settings
) -> tuple[list[Spec], list[Spec]]:
    per_epoch = (settings.known_flops_factor or 1.0) * unique
    unit = "FLOPs" if settings.known_flops_factor else "params x seen"
    least, most = per_epoch * params[[0, -1]] * epochs[[0, -1]]
    lines, labels = [], []
    for index, compute in enumerate(round_values(3 * least, most / 3, 7)):
        ends = epochs[[0, -1]]
        name = f"equal compute ({unit})" if index == 0 else ""
        lines.append(line(ends, compute / per_epoch / ends, MUTED, name, width=1, dash="dot"))
        # Labelled just inside the edge at which the line enters the map.
        x = max(epochs[0], compute / per_epoch / params[-1]) * (epochs[1] / epochs[0]) ** 4
        spot = {"x": float(np.log10(x)), "y": float(np.log10(compute / per_epoch / x))}
        look = {"showarrow": False, "font": {"size": 10}, "bgcolor": "rgba(255,255,255,0.75)"}
        labels.append({"text": format_quantity(compute), **spot, **look})
    return lines, labels


def map_section(surface: Surface, runs: Points, best: Recommendation, settings: Settings) -> Section:
    data = f"{format_quantity(best.unique)} unique {best.unit}"
    text = (
        f"The forecast loss of every size and length on {data}. Darker is better. "
        "Runs on one slanted line cost the same; in any hatched region, stopping earlier gives a lower loss. "
        "Far from the runs, the map is a guess."
    )
    if not repeats_data(runs).any():
        text += " No run has repeated its data, so nothing past one epoch has been tested."
    chart = Chart("map", f"Forecast loss on {data}", map_figure(surface, runs, best, settings))
    return Section("map", "Size against epochs", text, (chart,), "wide")
