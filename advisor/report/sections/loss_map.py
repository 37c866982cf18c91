"""The map of the forecast loss over size and length, at one amount of data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...advice.allocation.fitted import Fitted
from ...advice.allocation.recommendation import Recommendation
from ...data.arrays import Floats, Ints, Mask, Points
from ...data.quantities import epochs_text, format_quantity, metric_text
from ...fitting.holdout import repeats_data
from ..content import Chart, ComputeScale, Section, data_text
from ..plotting import (
    FAINT,
    INK,
    MUTED,
    PAPER,
    RED,
    RED_HATCH,
    RED_WASH,
    SHADES,
    VEIL,
    Spec,
    area,
    dots,
    escaped,
    evenly,
    figure,
    line,
    log_axis,
    numbers,
    round_values,
    star,
)
from ..results import Results

SIZES, LENGTHS = 32, 48
# The colour changes at this share above the recommended loss, and each time that doubles.
FIRST_LEVEL = 0.005
# The map reaches this far past the runs and the recommendations.
MARGIN = 2.5
# Runs longer or shorter than every recommendation by more than this fall off the map.
FURTHEST = 50
MOST_RUNS = 400


class LossMap:
    """One map for all the runs to be `marked` on `unique` data. Without that, its length is in data."""

    def __init__(self, fit: Fitted, runs: Results, unique: float | None, marked: Points) -> None:
        self._fit, self._unique, self._unit = fit, unique, fit.settings.effective_unit
        self._metric = escaped(fit.scale.name)
        self._scale = ComputeScale.of(fit.evidence.points, fit.settings)
        here = self._on_this_data(runs.points)
        length = np.where(here, runs.points.seen / (unique or 1), runs.points.epochs)
        near = here if here.sum() > 2 or not unique else np.ones_like(here)
        params, picked = np.append(runs.points.params[near], marked.params), marked.seen / (unique or 1)
        lengths = np.append(length[near].clip(picked.min() / FURTHEST, picked.max() * FURTHEST), picked)
        self._params = np.geomspace(params.min() / MARGIN, params.max() * MARGIN, SIZES)
        self._lengths = np.geomspace(
            min(lengths.min(), 1.2 if unique else np.inf) / 1.5, lengths.max() * MARGIN, LENGTHS
        )

        seen = self._lengths * (unique or 1)
        grid = Points.of(self._params[:, None], unique or seen, seen)
        self._grid = {"x": numbers(self._lengths), "y": numbers(self._params)}
        self._log_loss = fit.surface.log_loss(grid).reshape(SIZES, LENGTHS)
        turn = turning_epochs(self._lengths, self._log_loss, fit.settings.effective_tolerance)
        self._hurts = bool(unique and (turn < self._lengths[-1]).any())
        lines, labels = self._equal_compute()
        self._ground = [
            self._hover(turn),
            *(self._hatching(turn) if self._hurts else []),
            *lines,
        ]
        faint = {"symbol": "circle-open", "size": 5}
        solid = {"size": 7, "line": {"color": PAPER, "width": 1}}
        spot = np.unique(np.log([length, runs.points.params]).round(2), axis=1, return_inverse=True)[
            1
        ].ravel()
        # A run on other data would take the hover from one on this data at the same spot.
        others = ~np.isin(spot, spot[here]) & bool(unique)
        self._dots = [
            *self._runs(runs, length, spot, others, "runs on other data", FAINT, faint),
            *self._runs(runs, length, spot, here, "runs on this data" if unique else "runs", INK, solid),
        ]
        self._layout = figure(
            [],
            log_axis(
                "epochs" if unique else f"{self._unit} seen", self._lengths, pad=0, ticks=8, showgrid=False
            ),
            log_axis("parameters", self._params, pad=0, ticks=8, showgrid=False),
            annotations=labels,
        )["layout"]

    def section(self, best: Recommendation, cap: float | None) -> Section:
        """`cap` is the limit on params x seen under which `best` was chosen."""
        length = best.seen / (self._unique or 1)
        hover = (
            f"<b>recommended</b><br>{format_quantity(best.params)} parameters, {self._length_text(length)}"
            f"<br>{self._metric} {best.forecast.text()}"
        )
        limit = self._limit(cap) if cap else []
        chart = self.chart(best.forecast.loss, limit, star(length, best.params, "recommended", [hover]))
        text = (
            "Each point is a separate run, planned for that length and trained to its end. "
            f"The stronger the green, the better its forecast {self._fit.scale.name}."
        )
        caption = f"Runs on one slanted line cost the same, and its label counts {self._scale.unit}."
        if limit:
            caption += " The faded part is over the limit on compute."
        if self._hurts:
            caption += (
                " In the hatched region, a run planned for fewer epochs ends better. That is no reason to "
                "stop a run whose learning rate has yet to decay: go by its own verdict."
            )
        if "params" in best.held:
            caption += " The runs have one size, so nothing above or below them has been tested."
        caption += " Far from the runs the map is a guess, so the greenest spot need not be the wisest."
        title = "Size against epochs" if self._unique else "Size against data"
        return Section("map", "Map", title, text, (replace(chart, caption=caption),), "wide")

    def chart(self, level: float, limit: list[Spec], mark: Spec) -> Chart:
        """Shaded by the distance from this `level` of the metric, so that the colours tell most around it."""
        traces = [self._contours(level), *self._ground, *limit, *self._dots, mark]
        title = f"Forecast {self._fit.scale.name} on {data_text(self._unique, self._unit)}"
        return Chart("map", title, {"data": traces, "layout": self._layout})

    def _on_this_data(self, runs: Points) -> Mask:
        once = ~repeats_data(runs)
        if not self._unique:
            return once
        # One pass over less data is the same as part of a pass over this data.
        return (np.abs(np.log(runs.unique / self._unique)) < 0.1) | (once & (runs.seen <= self._unique))

    def _length_text(self, length: float) -> str:
        return epochs_text(length) if self._unique else f"{format_quantity(length)} {self._unit}"

    def _contours(self, level: float) -> Spec:
        steps, scale = len(SHADES) - 1, self._fit.scale
        levels = np.log(scale.to_loss(level)) + np.log1p(FIRST_LEVEL * 2.0 ** np.arange(-1, steps + 1))
        # A colour bar rises with its metric, so a score's best shade is at the top.
        order = slice(None, None, 1 if scale.mode == "min" else -1)
        return {
            "type": "contour",
            **self._grid,
            "z": np.interp(self._log_loss, levels, np.arange(-1, steps + 1)[order]).round(2).tolist(),
            "hoverinfo": "skip",
            "contours": {"start": 0, "end": steps - 1, "size": 1},
            "colorscale": [[index / steps, colour] for index, colour in enumerate(SHADES[order])],
            "line": {"color": VEIL, "width": 0.7},
            "colorbar": {
                "title": {"text": self._metric, "side": "right", "font": {"size": 11}},
                "tickvals": list(range(steps)),
                "ticktext": [metric_text(x) for x in scale.from_loss(np.exp(levels[1:-1][order])).tolist()],
                "tickfont": {"size": 10},
                **{"thickness": 9, "outlinewidth": 0, "x": 1, "xpad": 6, "ypad": 0},
            },
        }

    def _hover(self, turn: Floats) -> Spec:
        """An unseen layer, which every answer's map shares."""
        lengths = [self._length_text(length) for length in self._lengths.tolist()]
        shown, texts = self._fit.scale.from_loss(np.exp(self._log_loss)).tolist(), []
        for params, row, best, turns in zip(
            self._params, shown, self._log_loss.argmin(axis=1), turn, strict=True
        ):
            size = format_quantity(params)
            note = (
                f"<br>this size is best at {lengths[best]}"
                if self._unique and turns < self._lengths[-1]
                else ""
            )
            pairs = zip(lengths, row, strict=True)
            texts.append(
                [
                    f"{size} parameters, {x}<br>forecast {self._metric} {metric_text(y)}{note}"
                    for x, y in pairs
                ]
            )
        unseen = {"z": [[0] * LENGTHS] * SIZES, "opacity": 0, "showscale": False}
        return {"type": "heatmap", **self._grid, **unseen, "hovertext": texts, "hoverinfo": "text"}

    def _hatching(self, turn: Floats) -> list[Spec]:
        params, last = self._params, self._lengths[-1]
        pattern = {"shape": "/", "size": 9, "solidity": 0.1, "fgcolor": RED_HATCH, "bgcolor": RED_WASH}
        outline = np.r_[turn, last, last], np.r_[params, params[-1], params[0]]
        inside = np.convolve(turn < last, [1, 1, 1], "same") > 0
        return [
            area(*outline, RED_WASH, "more epochs hurt") | {"fillpattern": pattern},
            line(np.where(inside, turn, np.nan), params, RED, width=1.8),
        ]

    def _size_at(self, work: float, length: Floats | float) -> Floats:
        return np.asarray(work / (self._unique or 1) / length)

    def _limit(self, cap: float) -> list[Spec]:
        ends = self._lengths[[0, -1]]
        edge = self._size_at(cap, ends)
        if edge[1] >= self._params[-1]:
            return []
        top = max(edge[0], self._params[-1])
        return [
            area([*ends, *ends[::-1]], [*edge, top, top], VEIL),
            line(ends, edge, INK, "compute limit", width=1.4),
        ]

    def _equal_compute(self) -> tuple[list[Spec], list[Spec]]:
        params, lengths, scale = self._params, self._lengths, self._scale
        least, most = scale.per_work * (self._unique or 1) * params[[0, -1]] * lengths[[0, -1]]
        lines, labels = [], []
        for index, amount in enumerate(round_values(5 * least, most / 5, 6)):
            work, name = amount / scale.per_work, "" if index else "equal compute"
            ends = lengths[[0, -1]]
            lines.append(line(ends, self._size_at(work, ends), MUTED, name, width=1, dash="dot"))
            # Labelled just inside the edge at which the line enters the map.
            x = max(lengths[0], work / (self._unique or 1) / params[-1]) * (lengths[1] / lengths[0]) ** 3
            spot = {"x": float(np.log10(x)), "y": float(np.log10(self._size_at(work, x)))}
            look = {"showarrow": False, "font": {"size": 10}, "bgcolor": VEIL}
            labels.append({"text": scale.write(amount), **spot, **look})
        return lines, labels

    def _runs(
        self, runs: Results, length: Floats, spot: Ints, rows: Mask, name: str, colour: str, look: Spec
    ) -> list[Spec]:
        """Of the runs on one spot, the best is named."""
        order = np.flatnonzero(rows)[np.argsort(runs.loss[rows])]
        if not len(order):
            return []
        _, first, counts = np.unique(spot[order], return_index=True, return_counts=True)
        kept = evenly(len(first), MOST_RUNS)
        shown = order[first[kept]]
        hover = [
            runs.hover(row) + (f", the best of {count:,} here" if count > 1 else "")
            for row, count in zip(shown.tolist(), counts[kept].tolist(), strict=True)
        ]
        return [dots(length[shown], runs.points.params[shown], colour, name, hover, **look)]


def turning_epochs(epochs: Floats, log_loss: Floats, tolerance: float) -> Floats:
    """For each size, where the loss has risen by `tolerance` from its lowest, or else the last epoch."""
    turns = []
    for row in log_loss:
        lowest = int(row.argmin())
        rise = np.maximum.accumulate(row[lowest:]) - row[lowest]
        turns.append(np.interp(max(tolerance, 1e-6), rise, np.log(epochs[lowest:])))
    return np.where(np.isclose(turns, np.log(epochs[-1])), epochs[-1], np.exp(turns))
