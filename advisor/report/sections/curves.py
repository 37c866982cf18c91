"""Training curves, each with its forecast, its best epoch and its planned end."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...advice.stopping.verdict import Cooldown
from ...data.arrays import Floats, Ints
from ...data.curves import Curve
from ...data.quantities import format_quantity
from ..content import Chart, Section
from ..plotting import (
    BLUE,
    GREEN,
    GREY_WASH,
    INK,
    MUTED,
    ORANGE,
    ORANGE_WASH,
    RED,
    Spec,
    area,
    band,
    dots,
    escaped,
    figure,
    hover_name,
    line,
    linear_axis,
    numbers,
)
from ..run_summary import RunSummary, Series

# What a reader will look through; the table of runs opens any other.
FEWEST_CHARTS, MOST_CHARTS = 6, 12
# About one for each pixel of a panel.
MOST_POINTS = 400
# The steep fall over this first share of a run would flatten the part that matters.
OPENING_SHARE = 0.08


def curves_section(runs: Sequence[RunSummary], unit: str, *, ranked: bool) -> Section | None:
    """The runs are in the order of their table. `ranked` is False where their results cannot be compared."""
    drawable = [row for row, run in enumerate(runs) if run.has_curve]
    live = [row for row in drawable if runs[row].under_way][:MOST_CHARTS]
    room = max(FEWEST_CHARTS - len(live), 0)
    ended = [row for row in drawable if not runs[row].under_way]
    worst = sorted((row for row in ended if runs[row].overfitted), key=lambda i: -runs[i].judged.given_back)
    chosen = live + list(dict.fromkeys(ended[: (room + 1) // 2 * ranked] + worst + ended))[:room]
    if not chosen:
        return None
    text = []
    if any(runs[row].band(runs[row].judged) for row in chosen):
        text.append("A dashed line is the forecast of a run's own curve, with its 90% band.")
    dotted = [runs[row].expected for row in chosen if _expected(runs[row], runs[row].judged) is not None]
    if dotted and dotted[0]:
        text.append(f"Blue dots forecast {dotted[0].subject} if planned for each length.")

    def chart(number: int, row: int, series: Series, caption: str = "") -> Chart:
        run = runs[row]
        return Chart(f"curves/{number}", run.name, curve_figure(run, series), caption, run.state, row)

    if len(chosen) == 1:  # a lone run has room for both its score and its loss
        (row,) = chosen
        own = tuple(chart(n, row, series) for n, series in enumerate(drawn_series(runs[row]).values(), 1))
        return Section(
            "curves", "Curve", "Training curve", " ".join(text), own, "half" if own[1:] else "wide"
        )
    shown = [chart(n, row, _telling(runs[row]), _caption(runs[row], unit)) for n, row in enumerate(chosen, 1)]
    text += _hindsight(runs)
    if len(chosen) < len(drawable):
        text.append(f"These are {len(chosen)} of {len(drawable):,} curves; the table of runs opens the rest.")
    return Section("curves", "Curves", "Training curves", " ".join(text), tuple(shown))


def _telling(run: RunSummary) -> Series:
    """It is the loss that shows a run to be off track."""
    return run.loss if run.loss and run.state == "off track" else run.judged


def drawn_series(run: RunSummary) -> dict[str, Series]:
    """By the key of each one's chart. The score comes first."""
    return {key: series for key, series in (("score", run.score), ("curve", run.loss)) if series}


def curve_figure(run: RunSummary, series: Series) -> Spec:
    curve, ahead, expected = run.curve, run.band(series), _expected(run, series)
    planned = curve.planned / curve.epoch_size if curve.planned and not run.finished else None
    cooldown = run.advice.cooldown if run.advice and run.under_way and series is run.judged else None
    cooldown = cooldown if cooldown and cooldown.worthwhile else None
    shown = _thinned(series.values)
    epochs, values = series.epochs[shown], series.values[shown]
    hover = f"epoch %{{x:.3~r}}<br>{escaped(series.name)} %{{y:.4~g}}"
    observed = line(epochs, values, INK, "observed", hover, width=1.6)
    traces = [observed | {"mode": "lines+markers", "marker": {"size": 4}} if len(values) < 40 else observed]
    end = max(float(epochs[-1]), planned or 0.0)
    levels: list[ArrayLike] = [values[epochs >= OPENING_SHARE * epochs[-1]], [series.best]]
    if ahead:
        # Drawn from the last observation, so that the curve reads as one line.
        x = np.append(epochs[-1], ahead.epochs)
        centre, lower, upper = (np.append(values[-1], y) for y in (ahead.loss, ahead.low, ahead.high))
        name = "forecast" if run.under_way else "had it gone on"
        forecast = line(x, centre, BLUE, name, f"forecast at {hover}", dash="dash")
        traces = [band(x, lower, upper), *traces, forecast]
        levels.append(_within_reach(centre, np.r_[centre, lower, upper]))
        end = max(end, float(ahead.epochs[-1]))
    if run.advice and series is run.loss and (foreseen := run.advice.foreseen):
        name = "foreseen by the study"
        traces.insert(0, band(foreseen.epochs, foreseen.low, foreseen.high, GREY_WASH, name))
        late = foreseen.epochs >= max(
            OPENING_SHARE * foreseen.epochs[-1], min(epochs[-1], foreseen.epochs[-1])
        )
        levels.append(_within_reach(foreseen.loss[late], np.r_[foreseen.low[late], foreseen.high[late]]))
    if expected is not None:
        traces.append(_expected_dots(expected, escaped(series.name)))
        levels.append(_within_reach(expected[:, 1], expected[:, 1:].ravel()))
        end = max(end, *expected[:, 0].tolist())
    if cooldown:
        levels.append([cooldown.forecast.low, cooldown.forecast.high])
        end = max(end, cooldown.end_epoch)
    low, high = _span(np.concatenate(levels))
    if cooldown:
        traces += _cooldown(cooldown, low, high)
    if np.isfinite(series.best):
        name = "best so far" if run.under_way else "best"
        traces.append(dots([series.best_epoch], [series.best], GREEN, name, hover, size=11, symbol="diamond"))
    if curve.trunk and curve.branched_at:
        at = curve.branched_at / curve.epoch_size
        text = f"branched from {hover_name(curve.trunk)}<br>at epoch {format_quantity(at)}"
        traces.append(dots([at], np.interp([at], epochs, values), MUTED, "branch point", [text], size=9))
    if run.advice and series is run.loss and (off := run.advice.off_track):
        traces.append(
            line([off.since_epoch] * 2, [low, high], RED, "off track since", width=1.4, dash="dash")
        )
    if planned:
        traces.append(line([planned, planned], [low, high], MUTED, "planned end", width=1.2, dash="dot"))
    return figure(
        traces, linear_axis("epochs", 0, 1.04 * end or 1.0), linear_axis(series.name, low, high, nticks=6)
    )


def _expected(run: RunSummary, series: Series) -> Floats | None:
    """The study's forecasts, if they are of this series."""
    if not (expected := run.expected):
        return None
    fitted = series.name == expected.scale.name or (expected.scale.is_run_loss and series is run.loss)
    return expected.rows if fitted else None


def _expected_dots(rows: Floats, metric: str) -> Spec:
    epochs, value, low, high = rows.T
    hover = f"planned for %{{x:.3~r}} epochs<br>forecast {metric} %{{y:.4~g}}"
    bars = {"array": numbers(high - value), "arrayminus": numbers(value - low), "thickness": 1, "width": 3}
    return dots(epochs, value, BLUE, "the study's forecast", hover) | {"error_y": bars | {"color": BLUE}}


def _cooldown(cooldown: Cooldown, low: float, high: float) -> list[Spec]:
    """The stretch over which to decay the rate, and where the run would then end."""
    start, end, forecast = cooldown.start_epoch, cooldown.end_epoch, cooldown.forecast
    text = (
        f"decay from epoch {format_quantity(start)} to {format_quantity(end)}"
        f"<br>{escaped(cooldown.metric)} {forecast.text()}"
    )
    return [
        area([start, end, end, start], [low, low, high, high], ORANGE_WASH),
        line([end, end], [forecast.low, forecast.high], ORANGE),
        dots([end], [forecast.loss], ORANGE, "cooldown", [text], size=9),
    ]


def _caption(run: RunSummary, unit: str) -> str:
    curve = run.curve
    model, data = curve.choice or f"{format_quantity(curve.params)} parameters", format_quantity(curve.unique)
    weights = " and ".join(f"{source.weight:.3g} {name}" for name, source in curve.sources.items())
    # The whole advice would not fit under a chart. It is in the run's details.
    return f"{model} {f'with weight {weights}' if weights else f'on {data} {unit}'}. {run.outcome}"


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
    return max(float(curve.seen[-1]) - max(epoch * curve.epoch_size, curve.branched_at or 0), 0)


def _within_reach(centre: Floats, bounds: Floats) -> Floats:
    """A very wide interval must not flatten the curve."""
    reach = 0.5 * np.abs(centre).max()
    return bounds.clip(centre.min() - reach, centre.max() + reach)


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
