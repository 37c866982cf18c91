"""The learning rate over a whole run, the part still to come included."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Floats
from ..errors import AdvisorError

# The usual share of a warmup-stable-decay run that is spent decaying.
WSD_DECAY_SHARE = 0.2

SHAPES: dict[str, Callable[[Floats], Floats]] = {
    "constant": np.ones_like,
    "cosine": lambda progress: (1 + np.cos(np.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
    "wsd": lambda progress: np.minimum(1, (1 - progress) / WSD_DECAY_SHARE),
}
NAMES = (*SHAPES, "plateau")
# Under these the rate does not depend on the planned length, so a checkpoint is a finished shorter run.
OPEN_ENDED = ("constant", "plateau")
# The schedule that a run is stored under once a cooldown has taken over its rate.
COOLDOWN = "cooldown"


@dataclass(frozen=True, eq=False)
class Schedule:
    """A shape by name, such as `Schedule("cosine")`, or the very rates, from `Schedule.sampled`."""

    name: str
    progress: Floats | None = None
    rates: Floats | None = None

    @classmethod
    def sampled(cls, progress: ArrayLike, rates: ArrayLike, name: str = "custom") -> Schedule:
        """Rates in any unit, at rising shares of the planned length from 0 to 1."""
        shares, values = np.asarray(progress, dtype=float), np.asarray(rates, dtype=float)
        if shares.ndim != 1 or shares.shape != values.shape or not len(shares):
            raise AdvisorError("a sampled schedule needs one rate for each share of the run")
        if not (np.all(np.diff(shares) > 0) and np.all(np.isfinite(values) & (values >= 0)) and values.any()):
            raise AdvisorError("a sampled schedule needs rising shares of the run and finite rates from 0 up")
        return cls(name, shares, values / values.max())

    @classmethod
    def of(cls, schedule: Schedule | str) -> Schedule:
        """Check what a user gave as `schedule=`."""
        if isinstance(schedule, Schedule):
            return schedule
        if str(schedule).lower() not in NAMES:
            raise AdvisorError(
                f"schedule is {schedule!r}; give one of {', '.join(NAMES)}, or use Schedule.sampled"
            )
        return cls(schedule.lower())
