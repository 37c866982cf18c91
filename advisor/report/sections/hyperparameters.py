"""How the loss depends on each hyperparameter that the runs vary, and how its best value moves with scale."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ...advice.allocation.fitted import Fitted
from ...advice.allocation.recommendation import Recommendation
from ...advice.allocation.search import VARIED
from ...data.arrays import Floats, Points
from ...data.intervals import Interval
from ...data.quantities import epochs_text, format_quantity, value_text
from ...forecast.hyperparameters.space import Axis
from ..content import Chart, Section
from ..plotting import (
    BLUE,
    FAINT,
    INK,
    Spec,
    band,
    banded_line,
    dots,
    evenly,
    figure,
    line,
    linear_axis,
    log_axis,
    own_run,
    star,
)
from ..results import Results

VALUES, SCALES, MOST_DOTS = 17, 5, 400
# A chart reaches this far from the best, in log loss: far enough to show the bowl, but not every failure.
LEAST_EXCESS, MOST_EXCESS = 0.02, 0.35
_TICKS = 6


class SettingCosts:
    """What a run gives up at each value of a setting: a share of a loss, or an amount of a score."""

    def __init__(self, fit: Fitted, results: Results) -> None:
        self._fit, self._results = fit, results
        self._in_percent = fit.scale.is_identity
        self._side = "above" if fit.scale.mode == "min" else "below"

    def section(self, best: Recommendation) -> Section | None:
        if not self._fit.response:
            return None
        text = (
            f"How far {self._side} its best the recommended run's {self._fit.scale.name} would end at each "
            "value, with a 90% band and any other settings as recommended. Each dot sets a run against a "
            "well-tuned one of its own size and length, so it also lies high if another setting was off."
        )
        charts = self.charts(best.point, {name: x.value for name, x in best.tuned.items()})
        return Section(
            "settings",
            "Settings",
            "What each setting costs",
            text,
            charts,
            "medium" if charts[2:] else "half",
        )

    def charts(
        self, run: Points, best: Mapping[str, float], own: Mapping[str, float] | None = None
    ) -> tuple[Chart, ...]:
        """For a `run` with these `best` values. Given its `own`, it marks those in place of the best."""
        response, charts = self._fit.response, []
        assert response is not None
        centre = response.space.coordinates({name: np.array([x]) for name, x in best.items()})
        level, at_best = self._fit.surface.log_loss(run), response.at(run, centre)
        for place, axis in enumerate(response.space.axes):
            value = (own or {}).get(axis.name, best[axis.name])
            marked = float(axis.coordinate(np.array(value)))
            ends = np.r_[axis.ends, centre[0, place], marked]
            x = np.union1d(np.linspace(ends.min(), ends.max(), VALUES), ends[2:])
            coordinates = np.where(np.arange(centre.size) == place, x[:, None], centre)
            mean, variance = response.excess(response.at(run[[0] * len(x)], coordinates), at_best)
            bounds = [Interval.normal(*pair, 0.9) for pair in zip(np.maximum(mean, 0), variance, strict=True)]
            cost, low, high = self._cost(level, _columns(bounds))
            unit = "%" * self._in_percent
            texts = [
                f"{axis.name}={value_text(each)}<br>{share:.2g}{unit} {self._side} the best"
                for each, share in zip(axis.value(x).tolist(), cost.tolist(), strict=True)
            ]
            at = int(np.searchsorted(x, marked))
            mark = (
                star(marked, 0, "recommended", [f"recommended: {axis.name}={value_text(value)}"])
                if own is None
                else own_run(marked, cost[at], [texts[at]])
            )
            traces = [band(x, low, high), *self._dots[axis.name], line(x, cost, BLUE, "", texts), mark]
            reach = np.clip(1.2 * mean.max(), LEAST_EXCESS, MOST_EXCESS)
            top = max(self._cost(level, reach).item(), 1.1 * cost[at])
            title = f"{self._fit.scale.name} {self._side} the best"
            lowest = min((y for each in self._dots[axis.name] for y in each["y"] if y is not None), default=0)
            y = linear_axis(
                title, np.clip(1.2 * lowest, -0.5 * top, -0.1 * top), top, ticksuffix=unit, nticks=6
            )
            charts.append(
                Chart(f"settings/{axis.name}", f"What {axis.name} costs", figure(traces, _axis(axis, x), y))
            )
        return tuple(charts)

    def _cost(self, level: Floats, excess: Floats) -> Floats:
        """From log losses."""
        excess, scale = np.minimum(excess, 5), self._fit.scale
        if self._in_percent:
            return np.asarray(100 * np.expm1(excess))
        change = scale.from_loss(np.exp(level + excess)) - scale.from_loss(np.exp(level))
        return change if scale.mode == "min" else -change

    @cached_property
    def _dots(self) -> dict[str, list[Spec]]:
        """The runs, which every answer's chart of a setting shares."""
        results, response = self._results, self._fit.response
        assert response is not None
        rows = np.argsort(results.loss)[evenly(len(results.loss), MOST_DOTS)]
        points, hover = results.points[rows], np.array([results.hover(row) for row in rows.tolist()])
        level = self._fit.surface.log_loss(points)
        cost = self._cost(level, np.log(results.loss[rows]) - level)
        cheap = points.work < np.median(points.work if len(rows) else 0)
        # In grey, since a colour stands for a size.
        halves = [(cheap, "cheaper runs", FAINT), (~cheap, "costlier runs" if cheap.any() else "runs", INK)]
        tried = {x.name: x.coordinate(results.config[x.name][rows]) for x in response.space.axes}
        return {
            setting: [
                dots(x[half], cost[half], colour, name, hover[half].tolist(), size=5, opacity=0.7)
                for half, name, colour in halves
                if half.any()
            ]
            for setting, x in tried.items()
        }


def trends_section(fit: Fitted, unit: str) -> Section | None:
    """Around a typical run, since along a line through a far-off one the fit would only be guessing."""
    if fit.response is None:
        return None
    runs = fit.response.trials.points
    tried = {"parameters": runs.params, "data": runs.used, "epochs": runs.seen / runs.used}
    typical = np.array([np.quantile(values, 0.5, method="higher") for values in tried.values()])
    paths, like = {}, runs[[int(np.argsort(runs.work)[len(runs) // 2])]]  # in its sources and base model
    for place, (along, values) in enumerate(tried.items()):
        if values.max() >= VARIED * values.min():
            x = np.geomspace(values.min(), values.max(), SCALES)
            moved = np.where(np.arange(3) == place, x[:, None], typical).tolist()
            paths[along] = (
                x,
                [fit.tuned_at(like.at(n, unique, unique * epochs)) for n, unique, epochs in moved],
            )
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
    values = axis.tried
    if axis.name != "batch_size" and any(x != float(f"{x:.2g}") for x in values.tolist()):
        # Round values where the runs are scattered, and else a grid's own.
        values = np.unique([float(f"{x:.1g}") for x in axis.value(np.linspace(low, high, 3 * _TICKS))])
    kept = values[:1].tolist()
    for value in values.tolist():  # Plotly draws every label, even one over another
        if np.ptp(axis.coordinate(np.array([kept[-1], value]))) >= (high - low) / _TICKS:
            kept.append(value)
    ticks = np.array(kept)
    labels = [format_quantity(tick) if tick >= 1e4 else value_text(tick) for tick in ticks.tolist()]
    room = 0.06 * (high - low)
    return linear_axis(
        axis.name, low - room, high + room, tickvals=axis.coordinate(ticks).tolist(), ticktext=labels
    )


def _columns(figures: list[Interval[float]]) -> Floats:
    return np.array([(each.value, each.low, each.high) for each in figures]).T
