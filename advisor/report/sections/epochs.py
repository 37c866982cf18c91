"""Loss against epochs for each size and amount of data, observed and fitted."""

from __future__ import annotations

import numpy as np

from ...data.arrays import Floats, Ints, Mask, Points, rough_logs
from ...data.quantities import epochs_text, format_quantity, metric_text
from ...data.scales import MetricScale
from ...fitting.holdout import repeats_data
from ...forecast.surface.base import Surface
from ...forecast.surface.evidence import Evidence
from ..content import Chart, Section
from ..plotting import (
    BLUE,
    INK,
    Spec,
    dots,
    escaped,
    evenly,
    figure,
    hover_name,
    line,
    log_axis,
    metric_axis,
    ramp,
)

# A screen of panels; one with fewer results than this is drawn only if none has more.
MOST_PANELS, FEWEST_RESULTS = 9, 4
# More lines than this cannot be told apart, and more dots on one only thicken it.
MOST_SIZES, MOST_DOTS = 8, 120
# A fitted line goes this far past its results, to show where it is heading.
BEYOND = 2.0


def epochs_section(
    evidence: Evidence,
    surface: Surface | None,
    scale: MetricScale,
    unit: str,
    focus: Points | None = None,
    *,
    tuned: bool = False,
) -> Section | None:
    """Where there are too many to draw, the sizes and data nearest to the run `focus` are kept.

    `tuned` says that the evidence has been corrected for its runs' hyperparameters.
    """
    if len(evidence.names) < 2:  # one run's curve says more
        return None
    points, amount = evidence.points, _alike(evidence.points.unique)
    if amount.max() == _alike(points.seen).max() == 0 < _alike(points.params).max():
        return _sizes_section(evidence, surface, scale, unit)
    repeated = np.unique(amount[repeats_data(points)])
    results = np.bincount(amount)[repeated]
    rich = repeated[results >= min(FEWEST_RESULTS, results.max(initial=0))]
    uniques = np.array([np.median(points.unique[amount == group]) for group in rich])
    params = float(focus.params[0]) if focus else None
    charts = [
        Chart(
            f"epochs/{format_quantity(uniques[place])}",
            f"{format_quantity(uniques[place])} unique {unit}",
            epochs_figure(evidence, surface, scale, amount == rich[place], params, tuned=tuned),
        )
        for place in _around(uniques, float(focus.unique[0]) if focus else None, MOST_PANELS, nearest=1)
    ]
    link = "Epochs" if charts else "Data"
    title = _title(scale, link.lower())
    text = "Each model size has a colour. Dots are results" + (", and lines the fit." if surface else ".")
    if tuned:
        text += " Each dot is the best run of its size and length, corrected to the best settings."
        text += " A hollow one is less certain." * bool(evidence.doubt.any())
    elif evidence.doubt.any():
        text += " A hollow dot estimates, from a checkpoint, how a run planned for that length would end."
    if len(charts) < len(repeated):
        text += f" These are {len(charts)} of the {len(repeated)} amounts of data that were repeated."
    if _alike(points.params).max() >= MOST_SIZES:
        text += f" A panel shows at most {MOST_SIZES} sizes"
        text += ", with those nearest to the recommendation." if focus else "."
    if (once := ~np.isin(amount, repeated)).any():
        charts.append(
            Chart(
                "epochs/once",
                "Runs of one epoch",
                epochs_figure(evidence, surface, scale, once, params, unit, tuned=tuned),
            )
        )
    return Section("epochs", link, title, text, tuple(charts), "medium" if len(charts) > 1 else "wide")


def epochs_figure(
    evidence: Evidence,
    surface: Surface | None,
    scale: MetricScale,
    rows: Mask,
    focus: float | None,
    unit: str | None = None,
    *,
    tuned: bool = False,
) -> Spec:
    """`rows` share their data. Given a `unit`, they are single passes, drawn against the data seen."""
    points, size = evidence.points, _alike(evidence.points.params)
    unique, along = float(np.median(points.unique[rows])), points.seen if unit else points.epochs
    present = np.unique(size[rows])
    sizes = np.array([np.median(points.params[rows & (size == group)]) for group in present])
    chosen = _around(sizes, focus, MOST_SIZES, nearest=3)
    results, metric = scale.from_loss(evidence.loss), escaped(scale.name)

    def length_text(length: float) -> str:
        return f"{format_quantity(length)} {unit}" if unit else epochs_text(length)

    members = [np.flatnonzero(rows & (size == group)) for group in present[chosen]]
    ends = np.array([(along[own].min() / BEYOND, along[own].max() * BEYOND) for own in members])
    xs = np.geomspace(ends[:, 0], ends[:, 1], 32, axis=1)
    asked = Points.of(sizes[chosen, None], xs if unit else unique, xs if unit else unique * xs)
    ys = np.exp(surface.log_loss(asked)).reshape(xs.shape) if surface else None
    # A size keeps its colour across panels, unless there are so many that neighbours would look alike.
    rank, last = (
        (present[chosen], size.max()) if size.max() < MOST_SIZES else (range(len(chosen)), len(chosen) - 1)
    )
    traces = []
    for place, own in enumerate(members):
        own = own[np.argsort(along[own])][evenly(len(own), MOST_DOTS)]
        name, colour = format_quantity(sizes[chosen[place]]), ramp(rank[place] / last if last else 1.0)
        estimated = evidence.doubt[own] > 0
        if ys is not None:
            x, y = xs[place], ys[place]
            turn = f"<br>best at {length_text(x[y.argmin()])}" if 0 < y.argmin() < len(x) - 1 else ""
            hover = f"the fit for {name} parameters<br>{metric} %{{y:.4~g}}{turn}"
            traces.append(line(x, scale.from_loss(y), colour, "", hover, width=1.6) | {"legendgroup": name})
        texts = [
            f"{hover_name(evidence.names[evidence.run[row]])}<br>{name} parameters, {length_text(along[row])}"
            f"<br>{'estimated ' * guess}{metric} {metric_text(results[row])}{' if well tuned' * tuned}"
            for row, guess in zip(own.tolist(), estimated.tolist(), strict=True)
        ]
        look = {
            "symbol": np.where(estimated, "circle-open", "circle").tolist(),
            "size": np.where(estimated, 4, 7).tolist(),
            "line": {"width": 0},
        }
        traces.append(
            dots(along[own], results[own], colour, name, texts, opacity=1, **look) | {"legendgroup": name}
        )
    rows = rows & np.isin(size, present[chosen])
    x_axis = log_axis(f"{unit} seen" if unit else "epochs", [along[rows].min(), along[rows].max() * BEYOND])
    return figure(traces, x_axis, metric_axis(scale, results[rows]))


def _sizes_section(evidence: Evidence, surface: Surface | None, scale: MetricScale, unit: str) -> Section:
    """For results that share their data and length."""
    rows = np.argsort(evidence.points.params)[evenly(len(evidence), MOST_DOTS)]
    points, results = evidence.points[rows], scale.from_loss(evidence.loss[rows])
    unique, seen = float(np.median(points.unique)), float(np.median(points.seen))
    texts = [
        f"{hover_name(evidence.names[run])}<br>{format_quantity(params)} parameters"
        f"<br>{escaped(scale.name)} {metric_text(result)}"
        for run, params, result in zip(evidence.run[rows], points.params, results, strict=True)
    ]
    traces, sizes, levels = [dots(points.params, results, INK, "results", texts)], points.params, results
    if surface:
        sizes = np.geomspace(sizes[0], sizes[-1] * BEYOND, 32)
        fitted = scale.from_loss(np.exp(surface.log_loss(Points.of(sizes, unique, seen))))
        traces, levels = [line(sizes, fitted, BLUE, "the fit", "%{y:.4~g}"), *traces], np.r_[results, fitted]
    title = f"{epochs_text(seen / unique)} on {format_quantity(unique)} unique {unit}"
    chart = Chart("sizes", title, figure(traces, log_axis("parameters", sizes), metric_axis(scale, levels)))
    text = "Every result is for the same data and length."
    return Section("epochs", "Sizes", _title(scale, "size"), text, (chart,), "wide")


def _title(scale: MetricScale, axis: str) -> str:
    return f"{'Loss' if scale.name == 'loss' else scale.name} against {axis}"


def _alike(values: Floats) -> Ints:
    """Numbers groups of near-equal values in ascending order."""
    return np.unique(rough_logs(values), return_inverse=True)[1]


def _around(values: Floats, focus: float | None, most: int, nearest: int) -> list[int]:
    """Places of up to `most` ascending values: the `nearest` to `focus`, and the rest spread evenly."""
    near = np.argsort(np.abs(np.log(values / focus)))[:nearest].tolist() if focus else []
    rest = [place for place in range(len(values)) if place not in near]
    return sorted(near + [rest[place] for place in evenly(len(rest), most - len(near))])
