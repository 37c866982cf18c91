"""A curve made fit for forecasting: thinned, free of spikes, and in logs, so that its unit drops out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats
from ...data.curves import Curve, usable

# Longer curves are averaged down to this many points, which also bounds the cost of a forecast.
MOST_POINTS = 128
# A point this many typical steps above its neighbours' median is a spike.
SPIKE_STEPS = 4.0
# Overfitting bends a curve first. A jump of this much log loss out of a fall this steep is a spike too.
JUMP, STEEP = 0.05, 0.005


@dataclass(frozen=True, eq=False)
class Trace:
    """`progress` is the share of the planned length, `gap` is 1 - train/validation, `rate` peaks at 1."""

    run: str
    schedule: str | None
    place: Floats  # logs of params, unique and planned
    progress: Floats
    log_loss: Floats
    gap: Floats | None
    rate: Floats | None


def trace(curve: Curve, planned: float) -> Trace:
    """The curve must have a usable point."""
    keep = usable(curve)
    seen = curve.seen[keep]
    # Repeated validations of one step count as one.
    starts = np.flatnonzero(np.diff(seen, prepend=0))
    stride = -(-len(starts) // MOST_POINTS)
    starts = np.r_[0, starts[len(starts) % stride + stride :: stride]]
    sizes = np.diff(starts, append=len(seen))

    def thinned(values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, starts) / sizes)

    def filled(series: Floats | None) -> Floats | None:
        if series is None:
            return None
        values = series[keep]
        known = np.isfinite(values) & (values >= 0)
        return thinned(np.interp(seen, seen[known], values[known])) if values[known].any() else None

    log_loss = _without_spikes(_without_jump(thinned(np.log(curve.loss[keep]))))
    train, rate = filled(curve.train_loss), filled(curve.lr)
    return Trace(
        curve.run,
        None if curve.schedule is None else str(curve.schedule).lower(),
        np.log([curve.params, curve.unique, planned]),
        thinned(seen) / planned,
        log_loss,
        None if train is None else np.maximum(1 - train / np.exp(log_loss), -1),
        None if rate is None else rate / rate.max(),
    )


def rolling_median(values: Floats, width: int) -> Floats:
    """Windows keep their width at the ends."""
    width = min(width, len(values))
    first = np.clip(np.arange(len(values)) - width // 2, 0, len(values) - width)
    return np.sort(values[first[:, None] + np.arange(width)])[:, width // 2]


def _without_jump(values: Floats) -> Floats:
    """Hold the best loss for up to two validations after a jump from it, unless the rise goes on."""
    best = int(values.argmin())
    falls, since = -np.diff(values[max(best - 3, 0) : best + 1]), values[best + 1 :] - values[best]
    if not (len(falls) and 1 <= len(since) <= 2 and falls.min() > STEEP):
        return values
    jumped = since[0] > JUMP and since[-1] <= since[0]
    return np.r_[values[:best], np.full(len(since) + 1, values[best])] if jumped else values


def _without_spikes(values: Floats) -> Floats:
    if len(values) < 5:
        return values
    rows, usual = np.arange(len(values)), rolling_median(values, 5)
    step = rolling_median(np.abs(np.diff(values, prepend=values[1])), 9)
    # The first points fall steeply by nature.
    spike = (values > usual + SPIKE_STEPS * step) & (rows > 1)
    return np.interp(rows, rows[~spike], values[~spike])
