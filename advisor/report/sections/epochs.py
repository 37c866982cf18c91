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
# And up to this far, where that shows its best length.
FURTHEST = 16.0
# Tell apart sizes whose colours are close, in a study of many.
_SYMBOLS = ("circle", "square", "triangle-up", "diamond")


def epochs_section(
    evidence: Evidence,
    surface: Surface | None,
    scale: MetricScale,
    unit: str,
    focus: Points | None = None,
    *,
    tuned: bool = False,
    alone: bool = False,
) -> Section | None:
    """Where there are too many to draw, the sizes and data nearest to the run `focus` are kept.

    `tuned` says that the evidence has been corrected for its runs' hyperparameters. `alone` asks for one
    chart, on the data nearest to `focus`.
    """
    if len(evidence.names) < 2:  # one run's curve says more
        return None
    points, amount = evidence.points, _alike(evidence.points.unique)
    by_size = _alike(points.params).max() > 0 and not any(points.choices)
    if by_size and amount.max() == _alike(points.seen).max() == 0:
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
        for place in _around(
            uniques, float(focus.unique[0]) if focus else None, 1 if alone else MOST_PANELS, nearest=1
        )
    ]
    link = "Epochs" if charts else "Data"
    title = against(scale, link.lower())
    text = f"Each {'model' if any(points.choices) else 'model size'} has a colour. Dots are results"
    text += ", and lines the fit." if surface else "."
    if tuned:
        text += " Each dot is the best run of its size and length, corrected to the best settings."
        text += " A hollow one is less certain." * bool(evidence.doubt.any())
    elif evidence.doubt.any():
        text += " A hollow dot estimates, from a checkpoint, how a run planned for that length would end."
    if len(charts) < len(repeated):
        text += f" These are {len(charts)} of the {len(repeated)} amounts of data that were repeated."
    if _alike(points.params).max() >= MOST_SIZES:
        text += f" A panel shows at most {MOST_SIZES} sizes."
    if (once := ~np.isin(amount, repeated)).any() and not (alone and charts):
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
    mark: Spec | None = None,
) -> Spec:
    """`rows` share their data. Given a `unit`, they are single passes, drawn against the data seen."""
    points, (size, models) = evidence.points, model_looks(evidence.points)
    unique, along = float(np.median(points.unique[rows])), points.seen if unit else points.epochs
    present = np.unique(size[rows])
    sizes = np.array([np.median(points.params[rows & (size == group)]) for group in present])
    chosen = _around(sizes, focus, MOST_SIZES, nearest=3)
    results, metric = scale.from_loss(evidence.loss), escaped(scale.name)

    def length_text(length: float) -> str:
        return f"{format_quantity(length)} {unit}" if unit else epochs_text(length)

    members = [np.flatnonzero(rows & (size == group)) for group in present[chosen]]
    traces, lengths, levels = [], [], []
    for place, own in enumerate(members):
        own = own[np.argsort(along[own])][evenly(len(own), MOST_DOTS)]
        (name, colour, symbol), estimated = models[present[chosen[place]]], evidence.doubt[own] > 0
        model = name if points.choices[own[0]] else f"{name} parameters"
        first, last = along[own[[0, -1]]]
        lengths += [first, last * BEYOND]
        levels += results[own].tolist()
        if surface:
            x = np.geomspace(first / BEYOND, last * FURTHEST, 48)
            asked = points[own[:1]].at(sizes[chosen[place]], x if unit else unique, x if unit else unique * x)
            y = np.exp(surface.log_loss(asked))
            turns = 0 < (best := int(y.argmin())) < len(x) - 1
            if turns:
                lengths += [x[best], x[best] * BEYOND]
            shown = x <= 1.1 * max(lengths[-1], last * BEYOND)
            levels.append(scale.from_loss(y[shown & (x >= first)].min()).item())
            hover = f"the fit for {model}<br>{metric} %{{y:.4~g}}"
            hover += f"<br>best at {length_text(x[best])}" * turns
            fitted = line(x[shown], scale.from_loss(y[shown]), colour, "", hover, width=1.6)
            traces.append(fitted | {"legendgroup": name})
        texts = [
            f"{hover_name(evidence.names[evidence.run[row]])}<br>{model}, {length_text(along[row])}"
            f"<br>{'estimated ' * guess}{metric} {metric_text(results[row])}{' if well tuned' * tuned}"
            for row, guess in zip(own.tolist(), estimated.tolist(), strict=True)
        ]
        look = {
            "symbol": np.where(estimated, f"{symbol}-open", symbol).tolist(),
            "size": np.where(estimated, 5, 7).tolist(),
            "line": {"width": 0},
        }
        traces.append(
            dots(along[own], results[own], colour, name, texts, opacity=1, **look) | {"legendgroup": name}
        )
    if mark:
        traces, lengths, levels = [*traces, mark], lengths + mark["x"], levels + mark["y"]
    return figure(traces, log_axis(f"{unit} seen" if unit else "epochs", lengths), metric_axis(scale, levels))


def model_looks(points: Points) -> tuple[Ints, list[tuple[str, str, str]]]:
    """The number of each point's model, ascending in size, and each model's name, colour and symbol.

    Given all of a study's points, a model looks the same in every figure.
    """
    _, first, choice = np.unique(points.choices, return_index=True, return_inverse=True)
    # One base model's runs may differ a little in size, as with another head or adapter.
    size = _alike(np.where(points.choices == "", points.params, points.params[first][choice]))
    model = np.unique(size * len(first) + choice, return_inverse=True)[1]
    looks, last = [], int(model.max())
    for number in range(last + 1):
        own = np.flatnonzero(model == number)
        name = escaped(str(points.choices[own[0]])) or format_quantity(float(np.median(points.params[own])))
        symbol = _SYMBOLS[number % len(_SYMBOLS) * (last >= MOST_SIZES)]
        looks.append((name, ramp(number / last if last else 1.0), symbol))
    return model, looks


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
    return Section("epochs", "Sizes", against(scale, "size"), text, (chart,), "wide")


def against(scale: MetricScale, axis: str) -> str:
    return f"{'Loss' if scale.name == 'loss' else scale.name} against {axis}"


def _alike(values: Floats) -> Ints:
    """Numbers groups of near-equal values in ascending order."""
    return np.unique(rough_logs(values), return_inverse=True)[1]


def _around(values: Floats, focus: float | None, most: int, nearest: int) -> list[int]:
    """Places of up to `most` ascending values: the `nearest` to `focus`, and the rest spread evenly."""
    near = np.argsort(np.abs(np.log(values / focus)))[:nearest].tolist() if focus else []
    rest = [place for place in range(len(values)) if place not in near]
    return sorted(near + [rest[place] for place in evenly(len(rest), most - len(near))])
