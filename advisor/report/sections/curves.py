"""One run's curve, with its forecast, its best epoch and its planned end."""

from __future__ import annotations

import numpy as np

from ...advice.stopping.verdict import Advice
from ...data.arrays import Floats, Ints
from ...data.curves import Curve
from ..plotting import BLUE, GREEN, INK, MUTED, Spec, band, dots, figure, line, linear_axis

# About one for each pixel of a panel.
MOST_POINTS = 400
# The steep fall over this first share of a run would flatten the part that matters.
OPENING_SHARE = 0.08
_HOVER = "epoch %{x:.3~f}<br>loss %{y:.4~g}"


def curve_figure(curve: Curve, advice: Advice | None) -> Spec:
    """Without advice, the curve as it was observed."""
    shown = _thinned(curve.loss)
    epochs, loss = curve.seen[shown] / curve.unique, curve.loss[shown]
    observed = line(epochs, loss, INK, "observed", _HOVER, width=1.6)
    traces = [observed | {"mode": "lines+markers", "marker": {"size": 4}} if len(loss) < 40 else observed]
    levels, ends = [loss[epochs >= OPENING_SHARE * epochs.max(initial=0)]], [epochs]
    path = epochs[np.isfinite(loss)], loss[np.isfinite(loss)]
    ahead = advice.band if advice and not curve.finished else None
    if ahead is not None and len(ahead.epochs):
        # Drawn from the last observation, so that the curve reads as one line.
        x = np.r_[path[0][-1:], ahead.epochs]
        centre, lower, upper = (np.r_[path[1][-1:], y] for y in (ahead.loss, ahead.low, ahead.high))
        traces = [band(x, lower, upper), *traces, line(x, centre, BLUE, "forecast", _HOVER, dash="dash")]
        levels += [ahead.loss, ahead.low, np.minimum(ahead.high, 1.5 * ahead.loss.max())]
        ends.append(ahead.epochs)
        path = np.r_[path[0], ahead.epochs], np.r_[path[1], ahead.loss]
    low, high = _span(np.concatenate(levels + ([[path[1].min()]] if len(path[1]) else [])))
    if len(path[1]):
        best = advice.best_checkpoint_epoch if advice else None
        at = int(path[1].argmin() if best is None else np.abs(path[0] - best).argmin())
        traces.append(dots(path[0][at], path[1][at], GREEN, "best", _HOVER, size=11, symbol="diamond"))
    if curve.planned:
        ends.append(np.array([end := curve.planned / curve.unique]))
        traces.append(line([end, end], [low, high], MUTED, "planned end", width=1.2, dash="dot"))
    last = np.concatenate(ends).max(initial=0) or 1.0
    return figure(traces, linear_axis("epochs", 0, 1.04 * last), linear_axis("loss", low, high, nticks=6))


def _span(levels: Floats) -> tuple[float, float]:
    finite = levels[np.isfinite(levels)]
    if not len(finite):
        return 0.0, 1.0
    low, high = float(finite.min()), float(finite.max())
    room = 0.08 * (high - low) or 0.05 * abs(high) or 1.0
    return low - room, high + room


def _thinned(loss: Floats) -> Ints:
    """The lowest and highest point of each stretch, so that neither the best nor a spike goes missing."""
    if len(loss) <= MOST_POINTS:
        return np.arange(len(loss))
    stretches = np.array_split(np.arange(len(loss)), MOST_POINTS // 2)
    ranked = np.nan_to_num(loss, nan=np.inf)
    picks = [rows[pick(ranked[rows])] for rows in stretches for pick in (np.argmin, np.argmax)]
    return np.unique([0, *picks, len(loss) - 1])
