"""A run's rate from start to end, pieced together from its schedule, its log and the study's other runs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..data.arrays import Floats
from .curve.smoothing import Trace
from .schedule import SHAPES, Schedule

GRID = np.linspace(0, 1, 65)
# With no other run to go by, reduce-on-plateau is taken to start at this share of a run, and to cut by
# this many e-folds over a run's length, which is on the mild side of real runs.
PLATEAU_START, PLATEAU_DECAY = 0.3, 3.0
# A logged rate under this share of its peak has begun to decay.
DECAYING = 0.98
# Added to the rate, so that the clock still ticks once the rate is zero.
IDLE_RATE = 0.02
# These names fix the rate at every step; under others, the study's runs show when the decay comes.
_FIXED = ("constant", "cosine", "linear")


def rates_at(
    progress: Floats, run: Trace, schedule: Schedule | None = None, others: Sequence[Trace] = ()
) -> Floats:
    """Shares of the peak rate, at rising shares of the run."""
    if schedule is not None and schedule.progress is not None and schedule.rates is not None:
        return np.interp(progress, schedule.progress, schedule.rates)
    name = schedule.name if schedule else run.schedule
    now = float(run.progress[-1])
    if run.rate is None and (name != "plateau" or others or now >= progress[-1]):
        return _by_name(name, progress, others)
    # With nothing to show that a plateau schedule has cut the rate yet, its cuts are all still to come.
    rate = np.ones_like(run.progress) if run.rate is None else run.rate
    logged, ahead = np.interp(progress, run.progress, rate), np.maximum(progress, now)
    if now >= progress[-1]:
        return logged
    if name not in (*_FIXED, "plateau") and _heading_for_zero(rate, name):
        return np.asarray(logged * (1 - ahead) / (1 - now))
    shape = _by_name(name, np.r_[now, ahead], others)
    return np.asarray(logged * np.minimum(shape[1:] / max(shape[0], 1e-9), 1))


def summed(rates: Floats, progress: Floats = GRID) -> Floats:
    """The rate summed from the start, which is the clock that a loss follows."""
    steps = ((rates[..., 1:] + rates[..., :-1]) / 2 + IDLE_RATE) * np.diff(progress)
    return np.concatenate([np.zeros_like(steps[..., :1]), np.cumsum(steps, axis=-1)], axis=-1)


def _heading_for_zero(rate: Floats, name: str | None) -> bool:
    """One fall is enough where a decay was announced; otherwise it may be a single step down."""
    falls = np.diff(rate[-2 if name == "wsd" else -3 :]) < 0
    return len(rate) > 2 and bool(falls.all() and rate[-1] < DECAYING)


def _by_name(name: str | None, progress: Floats, others: Sequence[Trace]) -> Floats:
    alike = [
        np.interp(progress, other.progress, other.rate)
        for other in (() if name in _FIXED else others)
        if other.schedule == name and other.rate is not None and other.progress[-1] > 0.9
    ]
    if alike:
        return np.asarray(np.mean(alike, axis=0))
    if name == "plateau":
        return np.exp(-PLATEAU_DECAY * np.maximum(progress - PLATEAU_START, 0))
    return SHAPES.get((name or "").partition("_")[0], SHAPES["constant"])(progress)
