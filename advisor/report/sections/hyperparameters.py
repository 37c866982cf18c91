"""How the loss depends on each hyperparameter that the runs vary, and how its best value moves with scale."""

from __future__ import annotations

import numpy as np

from ...advice.allocation.fitted import Fitted
from ...advice.allocation.recommendation import Recommendation
from ...advice.allocation.search import VARIED
from ...data.arrays import Floats
from ...data.intervals import Interval
from ...data.quantities import epochs_text, format_quantity, value_text
from ...forecast.hyperparameters.response import Response
from ...forecast.hyperparameters.space import Axis
from ..content import Chart, Section
from ..plotting import (
    BLUE,
    Spec,
    band,
    banded_line,
    dots,
    evenly,
    figure,
    line,
    linear_axis,
    log_axis,
    ramp,
    star,
)
from ..results import Results

VALUES, SCALES, MOST_DOTS = 17, 5, 400
# A chart reaches this many percent above the best loss: far enough to show the bowl, but not every failure.
LEAST_EXCESS, MOST_EXCESS = 2.0, 40.0
_TICKS = 6


def sensitivity_section(fit: Fitted, results: Results, best: Recommendation) -> Section | None:
    if not (charts := sensitivity_charts(fit, results, best)):
        return None
    text = (
        f"How much higher the {fit.scale.loss_noun} ends than with the best value. "
        "The line is the forecast for the run that this page opened with, with a 90% band and any other "
        "settings at their best. Each dot sets a run against a well-tuned one of its own size and length, "
        "so it also lies high if another of its settings was off."
    )
    return Section("settings", "Settings", "What each setting costs", text, charts)


def sensitivity_charts(fit: Fitted, results: Results, best: Recommendation) -> tuple[Chart, ...]:
    if fit.response is None:
        return ()
    rows = np.argsort(results.loss)[evenly(len(results.loss), MOST_DOTS)]
    points, hover = results.points[rows], np.array([results.hover(row) for row in rows.tolist()])
    excess = _percent(np.log(results.loss[rows]) - fit.surface.log_loss(points))
    cheap = points.work < np.median(points.work if len(rows) else 0)
    halves = [(cheap, "cheaper runs", 0.0), (~cheap, "costlier runs" if cheap.any() else "runs", 0.55)]
    charts = []
    for axis in fit.response.space.axes:
        chosen = float(axis.coordinate(np.array(best.tuned[axis.name].value)))
        x = np.union1d(np.linspace(min(axis.ends[0], chosen), max(axis.ends[1], chosen), VALUES), chosen)
        centre, low, high = _excess(fit.response, axis, x, best)
        texts = [
            f"{axis.name}={value_text(value)}<br>{share:.1f}% above the best"
            for value, share in zip(axis.value(x).tolist(), centre.tolist(), strict=True)
        ]
        tried = axis.coordinate(results.config[axis.name][rows])
        traces = [
            band(x, low, high),
            *(
                dots(tried[half], excess[half], ramp(shade), name, hover[half].tolist(), size=5, opacity=0.6)
                for half, name, shade in halves
                if half.any()
            ),
            line(x, centre, BLUE, "", texts),
            star(chosen, 0, "", [f"recommended: {axis.name}={best.tuned[axis.name].text(value_text)}"]),
        ]
        top = float(np.clip(1.2 * centre.max(), LEAST_EXCESS, MOST_EXCESS))
        y = linear_axis("above the best", -0.1 * top, top, ticksuffix="%", nticks=6)
        charts.append(Chart(f"settings/{axis.name}", axis.name, figure(traces, _axis(axis, x), y)))
    return tuple(charts)


def trends_section(fit: Fitted, unit: str) -> Section | None:
    """Around a typical run, since along a line through a far-off one the fit would only be guessing."""
    if fit.response is None:
        return None
    runs = fit.response.trials.points
    tried = {"parameters": runs.params, "data": runs.used, "epochs": runs.seen / runs.used}
    typical = np.array([np.quantile(values, 0.5, method="higher") for values in tried.values()])
    paths = {}
    for place, (along, values) in enumerate(tried.items()):
        if values.max() >= VARIED * values.min():
            x = np.geomspace(values.min(), values.max(), SCALES)
            moved = np.where(np.arange(3) == place, x[:, None], typical).tolist()
            paths[along] = x, [fit.tuned(params, unique, unique * epochs) for params, unique, epochs in moved]
    charts = [
        Chart(
            f"settings/{axis.name}/{along}",
            f"Best {axis.name} against {along}",
            _trend(
                axis, f"unique {unit}" if along == "data" else along, x, [each[axis.name] for each in tuned]
            ),
        )
        for axis in fit.response.space.axes
        for along, (x, tuned) in paths.items()
    ]
    params, unique, epochs = typical.tolist()
    text = (
        f"Each chart starts from a typical run of yours, {format_quantity(params)} parameters for "
        f"{epochs_text(epochs)} on {format_quantity(unique)} unique {unit}, and changes one of the three. "
        "The band is the 90% range of the best value."
    )
    return Section("trends", "Trends", "How the best settings move", text, tuple(charts)) if charts else None


def _excess(response: Response, axis: Axis, coordinates: Floats, best: Recommendation) -> Floats:
    """Rows of the forecast and its bounds, in percent."""
    runs = best.point[[0] * len(coordinates)]
    given = response.at(runs, response.complete(runs, {axis.name: axis.value(coordinates)}))
    mean, variance = response.excess(given, response.at(runs, response.search(runs)))
    bounds = [Interval.normal(*pair, 0.9) for pair in zip(np.maximum(mean, 0), variance, strict=True)]
    return _percent(_columns(bounds))


def _trend(axis: Axis, along: str, x: Floats, values: list[Interval[float]]) -> Spec:
    centre, low, high = axis.coordinate(_columns(values))
    hover = [
        f"{format_quantity(amount)} {along}<br>{axis.name}={value.text(value_text)}"
        for amount, value in zip(x.tolist(), values, strict=True)
    ]
    traces = banded_line(x, centre, low, high, hover)
    return figure(traces, log_axis(along, x, ticks=5), _axis(axis, np.r_[low, high, axis.ends]))


def _axis(axis: Axis, coordinates: Floats) -> Spec:
    """In the fit's own coordinate, which for most settings is nearly a log, with room for 0."""
    low, high = coordinates.min(), coordinates.max()
    ticks = axis.tried
    if len(ticks) > _TICKS:
        spaced = axis.value(np.linspace(low, high, _TICKS))
        nearest = ticks[np.abs(axis.coordinate(ticks) - axis.coordinate(spaced)[:, None]).argmin(axis=1)]
        # A grid's own values, or round ones where the runs are scattered.
        ticks = np.unique(nearest if len(ticks) <= 3 * _TICKS else [float(f"{x:.1g}") for x in spaced])
    labels = [format_quantity(tick) if tick >= 1e4 else value_text(tick) for tick in ticks.tolist()]
    room = 0.06 * (high - low)
    return linear_axis(
        axis.name, low - room, high + room, tickvals=axis.coordinate(ticks).tolist(), ticktext=labels
    )


def _columns(figures: list[Interval[float]]) -> Floats:
    return np.array([(each.value, each.low, each.high) for each in figures]).T


def _percent(log_ratio: Floats) -> Floats:
    return np.asarray(100 * np.expm1(np.minimum(log_ratio, 5)))
