"""The learning rate at each point of a run, and what was known by then of the rate to come."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Mask
from ...data.curves import FINISHED_SHARE
from ..schedule import SHAPES, Schedule
from .history import History, filled

# Reduce-on-plateau is taken to start at this share of a run, and to cut by this many e-folds over a run's
# length, which is on the mild side of real runs.
PLATEAU_START, PLATEAU_DECAY = 0.3, 3.0
# A logged rate under this share of its peak has begun to decay.
DECAYING = 0.98
# Added to the rate, so that the clock still ticks once the rate is zero.
IDLE_RATE = 0.02
# The coming rate is read at these shares of what is left of the run.
AHEAD = (np.arange(8) + 0.5) / 8
# These names fix the rate at every step; under others, the study's runs show when the decay comes.
FIXED = ("constant", "cosine", "linear")

_NAMED: dict[str, Callable[[Floats], Floats]] = SHAPES | {
    "plateau": lambda progress: np.exp(-PLATEAU_DECAY * np.maximum(progress - PLATEAU_START, 0)),
    # PyTorch's defaults.
    "onecycle": lambda progress: np.where(
        progress < 0.3,
        1 - 0.96 * SHAPES["cosine"](progress / 0.3),
        SHAPES["cosine"]((progress - 0.3) / 0.7),
    ),
}


@dataclass(frozen=True, eq=False)
class RateFeatures:
    """One row a point. Rates are shares of the peak so far, and the clock is the summed rate."""

    now: Floats
    peak: Floats  # in the unit of the first rate
    ahead: Floats  # (point, AHEAD)
    log_clock: Floats
    # How much the log clock has still to advance.
    clock_ahead: Floats
    on_plateau: bool
    # Neither a name nor samples tell the rate to come.
    guessed: bool

    def whole_run(self, history: History) -> tuple[Floats, Floats, Floats]:
        """Shares of the run from 0 to 1, with the rate and the clock's share there."""
        now, ticks = history.progress[-1], np.cumsum(self.ahead[-1] + IDLE_RATE)
        clock = np.exp(self.log_clock - self.log_clock[-1] - self.clock_ahead[-1])
        coming = now + (1 - now) * np.arange(1, len(AHEAD) + 1) / len(AHEAD)
        return (
            np.concatenate([[0], history.progress, coming]),
            np.concatenate([self.now[:1], self.now, self.ahead[-1]]),
            np.concatenate([[0], clock, clock[-1] + (1 - clock[-1]) * ticks / ticks[-1]]),
        )


def rates_of(history: History, schedule: Schedule | None = None) -> RateFeatures:
    """`schedule` overrides the history's own."""
    progress, name = history.progress, schedule.name if schedule else history.schedule or ""
    sampled = schedule is not None and schedule.rates is not None
    # A shape means nothing without the length that it is stretched over.
    shape = _shape(schedule or Schedule(name)) if history.planned else None
    coming = progress[:, None] + (1 - progress[:, None]) * AHEAD
    if history.lr is None or (sampled and shape):
        rate = shape(progress) if shape and name != "plateau" else np.ones(len(progress))
    else:
        logged = filled(np.where(history.lr >= 0, history.lr, np.nan)[None])[0]
        rate = logged / logged[(logged > 0).argmax()]
    peak = np.maximum(np.maximum.accumulate(rate), 1e-6)
    # With no logged rate to show that a plateau schedule has made any cut, its cuts are all still to come.
    uncut = name == "plateau" and history.lr is None
    if shape and (sampled or uncut):
        ahead = shape(coming)
    else:
        ahead = rate[:, None] * (
            shape(coming) / (shape(progress)[:, None] + 1e-9) if shape else np.ones_like(coming)
        )
        if history.planned and (shape is None or name == "wsd"):
            falling = _heading_for_zero(rate, peak, announced=shape is not None)
            ahead[falling] = rate[falling, None] * (1 - AHEAD)
    ticking = rate + IDLE_RATE * peak
    ticks = ticking * history.seen
    ticks[1:] = (ticking[1:] + ticking[:-1]) / 2 * (history.seen[1:] - history.seen[:-1])
    clock = ticks.cumsum()
    to_come = (ahead.sum(axis=1) / len(AHEAD) + IDLE_RATE * peak) * history.seen * (1 / progress - 1)
    ahead = np.minimum(ahead / peak[:, None], 20)
    return RateFeatures(
        rate / peak,
        peak,
        ahead,
        np.log(clock),
        np.log1p(to_come / clock),
        name == "plateau" and not uncut,
        shape is None and name not in ("constant", "plateau"),
    )


def logged_schedule(history: History) -> Schedule | None:
    """The rates of a finished run, which another run under the same schedule will follow."""
    if history.lr is None or history.schedule == "plateau" or history.progress[-1] < FINISHED_SHARE - 0.03:
        return None
    known = history.lr >= 0
    return Schedule(
        history.schedule or "", history.progress[known], history.lr[known] / history.lr[known].max()
    )


def _shape(schedule: Schedule) -> Callable[[Floats], Floats] | None:
    progress, rates = schedule.progress, schedule.rates
    if progress is not None and rates is not None:
        return lambda at: np.asarray(np.interp(at, progress, rates))
    return _NAMED.get(schedule.name.replace("one_cycle", "onecycle").partition("_")[0])


def _heading_for_zero(rate: Floats, peak: Floats, *, announced: bool) -> Mask:
    """One fall is enough where a decay was announced; otherwise it may be a single step down."""
    fell = np.append(False, rate[1:] < rate[:-1])
    return np.asarray(fell & (announced | np.append(False, fell[:-1])) & (rate < DECAYING * peak))
