"""Training curves, each with its forecast, its best epoch and its planned end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...advice.allocation.recommendation import loss_text
from ...advice.stopping.verdict import Advice, Band, Cooldown
from ...data.arrays import Floats, Ints
from ...data.curves import Curve
from ...data.quantities import format_quantity
from ..content import Chart, RunDetail, Section
from ..plotting import (
    BLUE,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    ORANGE_WASH,
    Spec,
    area,
    band,
    dots,
    escaped,
    figure,
    hover_name,
    line,
    linear_axis,
)
from ..run_summary import RunSummary, Series, series_of

# What a reader will look through; the table of runs opens any other.
FEWEST_CHARTS, MOST_CHARTS = 6, 12
# About one for each pixel of a panel.
MOST_POINTS = 400
# The steep fall over this first share of a run would flatten the part that matters.
OPENING_SHARE = 0.08


def curves_section(runs: Sequence[RunSummary], details: Sequence[RunDetail]) -> Section | None:
    """Both are in the order of the table of runs."""
    drawable = [row for row, own in enumerate(details) if own.draw]
    live = [row for row in drawable if runs[row].under_way][:MOST_CHARTS]
    room = max(FEWEST_CHARTS - len(live), 0)
    ended = [row for row in drawable if not runs[row].under_way]
    worst = sorted((row for row in ended if runs[row].overfitted), key=lambda i: -runs[i].judged.given_back)
    chosen = live + list(dict.fromkeys(ended[: (room + 1) // 2] + worst + ended))[:room]
    if not chosen:
        return None
    if len(chosen) == 1:  # a lone run has room for both its score and its loss
        (row,) = chosen
        own = [replace(chart, key=f"curves/{n}", run=row) for n, chart in enumerate(details[row].charts, 1)]
        return Section("curves", "Curve", "Training curve", _caption(runs[row]), tuple(own), "wide")
    shown = [
        replace(details[row].charts[0], key=f"curves/{number}", caption=_caption(runs[row]), run=row)
        for number, row in enumerate(chosen, 1)
    ]
    text = ["A run under way shows the forecast of the rest, with its 90% band."] if live else []
    text += _hindsight(runs)
    if len(chosen) < len(drawable):
        which = ["runs under way"] * bool(live) + ["the best"] * bool(room)
        which += ["the most overfitted"] * bool(worst and room > 1)
        kinds = " and ".join(filter(None, (", ".join(which[:-1]), which[-1])))
        text.append(f"Of {len(drawable):,} curves, these are {kinds}. The table of runs opens any other.")
    return Section("curves", "Curves", "Training curves", " ".join(text), tuple(shown))


def curve_charts(curve: Curve, advice: Advice | None, state: str) -> tuple[Chart, ...]:
    """The score's chart if there is a score, then the loss's. Without advice, what was observed."""
    loss, score = series_of(curve)
    advice = None if curve.finished else advice
    cooldown = advice.cooldown if advice and advice.cooldown and advice.cooldown.worthwhile else None
    figures = {}
    if score:
        figures["score"] = curve_figure(
            curve, score, advice.score.band if advice and advice.score else None, cooldown
        )
    if loss:
        figures["curve"] = curve_figure(
            curve, loss, advice.band if advice else None, None if score else cooldown
        )
    return tuple(Chart(key, curve.run, drawn, badge=state) for key, drawn in figures.items())


def curve_figure(curve: Curve, series: Series, ahead: Band | None, cooldown: Cooldown | None) -> Spec:
    planned = curve.planned and curve.planned / curve.unique
    shown = _thinned(series.values)
    epochs, values = series.epochs[shown], series.values[shown]
    hover = f"epoch %{{x:.3~r}}<br>{escaped(series.name)} %{{y:.4~g}}"
    observed = line(epochs, values, INK, "observed", hover, width=1.6)
    traces = [observed | {"mode": "lines+markers", "marker": {"size": 4}} if len(values) < 40 else observed]
    end = max(float(epochs[-1]), planned or 0.0)
    levels = [values[epochs >= OPENING_SHARE * epochs[-1]], np.array([series.best])]
    if ahead is not None and len(ahead.epochs):
        # Drawn from the last observation, so that the curve reads as one line.
        x = np.append(epochs[-1], ahead.epochs)
        centre, lower, upper = (np.append(values[-1], y) for y in (ahead.loss, ahead.low, ahead.high))
        forecast = line(x, centre, BLUE, "forecast", f"forecast at {hover}", dash="dash")
        traces = [band(x, lower, upper), *traces, forecast]
        reach = 0.5 * np.abs(ahead.loss).max()
        levels += [ahead.loss, np.clip([*ahead.low, *ahead.high], centre.min() - reach, centre.max() + reach)]
        end = max(end, float(ahead.epochs[-1]))
    if cooldown:
        levels.append(np.array([cooldown.forecast.low, cooldown.forecast.high]))
        end = max(end, cooldown.end_epoch)
    low, high = _span(np.concatenate(levels))
    if cooldown:
        traces += _cooldown(cooldown, low, high)
    if np.isfinite(series.best):
        name = "best" if ahead is None else "best so far"
        traces.append(dots([series.best_epoch], [series.best], GREEN, name, hover, size=11, symbol="diamond"))
    if curve.trunk and curve.branched_at:
        at = curve.branched_at / curve.unique
        text = f"branched from {hover_name(curve.trunk)}<br>at epoch {format_quantity(at)}"
        traces.append(dots([at], np.interp([at], epochs, values), MUTED, "branch point", [text], size=9))
    if planned:
        traces.append(line([planned, planned], [low, high], MUTED, "planned end", width=1.2, dash="dot"))
    return figure(
        traces, linear_axis("epochs", 0, 1.04 * end or 1.0), linear_axis(series.name, low, high, nticks=6)
    )


def _cooldown(cooldown: Cooldown, low: float, high: float) -> list[Spec]:
    """The stretch over which to decay the rate, and where the run would then end."""
    start, end, forecast = cooldown.start_epoch, cooldown.end_epoch, cooldown.forecast
    text = (
        f"decay from epoch {format_quantity(start)} to {format_quantity(end)}"
        f"<br>{escaped(cooldown.metric)} {loss_text(forecast)}"
    )
    return [
        area([start, end, end, start], [low, low, high, high], ORANGE_WASH),
        line([end, end], [forecast.low, forecast.high], ORANGE),
        dots([end], [forecast.loss], ORANGE, "cooldown", [text], size=9),
    ]


def _caption(run: RunSummary) -> str:
    params, unique = map(format_quantity, (run.curve.params, run.curve.unique))
    # The whole advice would not fit under a chart. It is in the run's details.
    return f"{params} parameters, {unique} unique. {run.advice.reason if run.advice else run.sentence}"


def _hindsight(runs: Sequence[RunSummary]) -> list[str]:
    ended = [run for run in runs if not run.under_way]
    overfitted = [run for run in ended if run.overfitted]
    if not overfitted:
        return []
    spent = sum(run.curve.params * _own(run.curve, 0) for run in ended)
    wasted = sum(run.curve.params * _own(run.curve, run.judged.best_epoch) for run in overfitted)
    return [
        f"{len(overfitted):,} of {len(ended):,} ended runs overfitted, and the epochs after their best "
        f"checkpoints took {wasted / (spent or 1):.0%} of the compute."
    ]


def _own(curve: Curve, epoch: float) -> float:
    """What a run saw after this epoch, without the start that it shares with its trunk."""
    return max(float(curve.seen[-1]) - max(epoch * curve.unique, curve.branched_at or 0), 0)


def _span(levels: Floats) -> tuple[float, float]:
    finite = levels[np.isfinite(levels)]
    if not len(finite):
        return 0.0, 1.0
    low, high = float(finite.min()), float(finite.max())
    room = 0.08 * (high - low) or 0.05 * abs(high) or 1.0
    return low - room, high + room


def _thinned(values: Floats) -> Ints | slice:
    """The lowest and highest point of each stretch, so that neither the best nor a spike goes missing."""
    if len(values) <= MOST_POINTS:
        return slice(None)
    stretches = np.array_split(np.arange(len(values)), MOST_POINTS // 2)
    ranked = np.nan_to_num(values, nan=np.inf)
    picks = [rows[pick(ranked[rows])] for rows in stretches for pick in (np.argmin, np.argmax)]
    return np.unique([0, *picks, len(values) - 1])
