"""A mixture's loss against the weight of each scarce source, for each size and length."""

from __future__ import annotations

import numpy as np

from ...advice.allocation.fitted import Fitted
from ...advice.allocation.recommendation import Recommendation
from ...data.arrays import Floats, Ints, Points, Share, rough_logs
from ...data.quantities import epochs_text, format_quantity
from ..content import Chart, Section
from ..plotting import (
    GREY_WASH,
    INK,
    Spec,
    band,
    dots,
    escaped,
    evenly,
    figure,
    line,
    linear_axis,
    log_axis,
    metric_axis,
    star,
)
from ..results import Results
from .epochs import MOST_PANELS, against, model_looks

WEIGHTS = 41
# Weights that span more than this ratio are drawn in logs.
_WIDE = 20
# A chart reaches this ratio above the worst of its lines' best losses: to show the bowls, not every failure.
_HEADROOM = 1.12
# One size has one colour, so its lengths are told apart by these.
_LOOKS = (("circle", "solid"), ("square", "dash"), ("triangle-up", "dot"), ("diamond", "dashdot"))
MOST_LINES = 8


class Weights:
    """A line is a group of runs that differ only in their weights."""

    def __init__(self, fit: Fitted, results: Results) -> None:
        self._fit, self._results = fit, results
        model, self._looks = model_looks(Points.join(results.points, fit.evidence.points))
        self._model = model[: len(results.points)]
        self._fitted: dict[tuple[str, int], tuple[Floats, Floats, list[str]]] = {}
        self._lines = {
            name: self._groups(source)
            for name, source in results.points.sources.items()
            if np.isfinite(source.unique).any()
        }

    def section(self, best: Recommendation, cap: float | None) -> Section:
        """The recommended run at other weights, over the costliest runs."""
        charts = []
        for name in (name for name in self._lines if name in best.point.sources):
            weight = float(best.point.sources[name].weight[0])
            place = _place(name, weight, best.sources[name].epochs)
            hover = f"<b>recommended</b><br>{place}<br>{best.forecast.text()}"
            mark = star(weight, best.forecast.loss, "recommended", [hover])
            charts.append(self.chart(name, best.point, "the recommended size and length", mark))
        text = (
            "The bold line is the forecast for the recommended size and length at each weight, with its 90% "
            "band. Beside it are the costliest sizes and lengths that were tried."
        )
        title = against(self._fit.scale, "weight")
        return Section("weights", "Weights", title, text, tuple(charts), "half" if charts[1:] else "wide")

    def chart(self, name: str, run: Points, label: str, mark: Spec) -> Chart:
        """The forecast for this `run` at each weight of one source."""
        lines, (own,) = self._lines.get(name, [])[-len(_LOOKS) :], run.sources[name].weight
        tried = [self._results.points.sources[name].weight[rows] for rows in lines]
        asked = _at_weights(run, name, np.concatenate([[own / 2, own, min(1.5 * own, 1)], *tried]))
        said, x = self._fit.predict_at(asked), asked.sources[name].weight
        rows = zip(x.tolist(), asked.source_epochs[name].tolist(), said.loss.tolist(), strict=True)
        hover = [f"{_place(name, weight, epochs)}<br>forecast {y:.4g}" for weight, epochs, y in rows]
        traces = [
            band(x, said.low, said.high, GREY_WASH),
            line(x, said.loss, INK, label, hover, width=2.5),
            mark,
        ]
        drawn = self._figure(
            name, lines, traces, x, self._fit.scale.to_loss([*said.loss, *said.low, *said.high, *mark["y"]])
        )
        return Chart(f"weights/{name}", against(self._fit.scale, f"the weight of {name}"), drawn)

    def tried_section(self) -> Section | None:
        charts = []
        for name, lines in self._lines.items():
            models = np.unique([self._model[rows[0]] for rows in lines])
            for model in models[evenly(len(models), max(MOST_PANELS // len(self._lines), 2))].tolist():
                own = [rows for rows in lines if self._model[rows[0]] == model]
                size, drawn = self._looks[model][0], [own[at] for at in evenly(len(own), MOST_LINES)]
                title = f"The weight of {name} at {size}"
                charts.append(Chart(f"weights/{name}/{size}", title, self._figure(name, drawn, [], [], [])))
        text = "Each size has a panel, and each length a line. Dots are results, and lines the fit."
        title = "Each size and length against weight"
        crowded = any(len(chart.figure["data"]) > 2 * len(_LOOKS) for chart in charts)
        section = Section("mixtures", "Mixtures", title, text, tuple(charts), "half" if crowded else "medium")
        return section if charts else None

    def _groups(self, source: Share) -> list[Ints]:
        """The cheapest first."""
        points, rows = self._results.points, np.flatnonzero(np.isfinite(source.weight * source.unique))
        keys = np.array([rough_logs(x[rows]) for x in (points.work, source.unique)] + [self._model[rows]])
        group = np.unique(keys, axis=1, return_inverse=True)[1].ravel()
        return [rows[group == number] for number in range(group.max(initial=-1) + 1)]

    def _line(self, name: str, rows: Ints) -> tuple[Floats, Floats, list[str]]:
        """Weights, the fit at each and the runs' texts, which every answer's chart shares."""
        if (name, rows[0]) not in self._fitted:
            results = self._results
            best = results.points[[rows[results.loss[rows].argmin()]]]
            asked = _at_weights(best, name, results.points.sources[name].weight[rows])
            fitted = results.scale.from_loss(np.exp(self._fit.surface.log_loss(asked)))
            self._fitted[name, rows[0]] = asked.sources[name].weight, fitted, list(map(results.hover, rows))
        return self._fitted[name, rows[0]]

    def _figure(
        self,
        name: str,
        lines: list[Ints],
        over: list[Spec],
        x: Floats | list[float],
        loss: Floats | list[float],
    ) -> Spec:
        """`over` are further traces, with these weights and losses."""
        results, scale, source = self._results, self._fit.scale, self._results.points.sources[name]
        sizes = len({size for rows in lines for size in source.unique[rows].tolist()})
        models = len({self._model[rows[0]] for rows in lines})
        traces, weights, losses = [], [x], [loss][: len(loss)]
        for place, rows in enumerate(lines):
            model, colour, _ = self._looks[self._model[rows[0]]]
            (symbol, dash), hollow = _LOOKS[place % len(_LOOKS)], "-open" * (place >= len(_LOOKS))
            label = f"{model}, " if models > 1 or over else ""
            label += f"{format_quantity(results.points.seen[rows[0]])} seen"
            label += f", {format_quantity(source.unique[rows[0]])} unique" * (sizes > 1)
            (swept, fitted, hover), marker = self._line(name, rows), symbol + hollow
            traces += [
                line(swept, fitted, colour, width=1.3, dash=dash),
                dots(
                    source.weight[rows],
                    scale.from_loss(results.loss[rows]),
                    colour,
                    label,
                    hover,
                    symbol=marker,
                ),
            ]
            weights.append(source.weight[rows])
            losses.append(results.loss[rows])
        every = np.concatenate(losses)
        levels = scale.from_loss(every.clip(None, _HEADROOM * max(map(np.min, losses))))
        return figure(
            over[:1] + traces + over[1:], _axis(name, np.concatenate(weights)), metric_axis(scale, levels)
        )


def _place(name: str, weight: float, epochs: float) -> str:
    return f"weight {weight:.3g}, {epochs_text(epochs)} of {escaped(name)}"


def _at_weights(run: Points, name: str, weights: Floats) -> Points:
    """Over the range of these weights, as far as the run's other scarce sources leave room."""
    others = {other: x for other, x in run.sources.items() if other != name and np.isfinite(x.unique[0])}
    room = 1 - sum(np.nan_to_num(x.weight[0]) for x in others.values())
    low, high = np.clip([weights.min() / 1.3, weights.max() * 1.3], 0, room)
    x = np.geomspace(low, high, WEIGHTS) if low > 0 else high * np.linspace(0, 1, WEIGHTS) ** 2
    sources = {**others, name: Share(run.sources[name].unique, np.union1d(x, weights.clip(0, room)))}
    return Points.of(run.params, None, run.seen, sources, run.choice)


def _axis(name: str, weights: Floats) -> Spec:
    low, high, title = weights.min(), weights.max(), f"weight of {name}"
    if high > _WIDE * low > 0:
        return log_axis(title, weights, write="{:g}".format)
    return linear_axis(title, low - 0.04 * high, 1.04 * high or 1, nticks=6)
