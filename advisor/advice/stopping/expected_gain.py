"""What going on is expected to buy one run, and the verdict that follows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.curves import Curve
from ...forecast.curve.paths import PATHS, Outlook
from ...forecast.curve.smoothing import Trace, rolling_median
from ...forecast.surface.base import Forecast
from .verdict import Verdict

# A change in log loss that is more than a wobble.
CLEAR = 0.01
# More epochs are called harmful only at this chance of a clear rise, and under this chance of a clear gain.
HARM_LIKELY, RECOVERY_UNLIKELY = 0.8, 0.04
# A verdict stands until the evidence against it is this many times what would have kept it from being given.
STUBBORNNESS = 3.0
_RANKS = [int(share * PATHS) for share in (0.95, 0.5, 0.05)]


@dataclass(frozen=True)
class Prospects:
    """Chances are from 0 to 1; `gain` is a share of the best loss so far."""

    gain: float
    recovery: float
    harm: float
    best: Forecast[float]
    best_progress: float

    @classmethod
    def of(cls, curve: Curve, run: Trace, outlook: Outlook) -> Prospects:
        """`curve` holds usable rows only."""
        best_so_far = run.log_loss.min()
        ahead = outlook.measured.min(axis=1)
        gains = np.maximum(best_so_far - ahead, 0) * (run.progress[-1] < 1)
        # One lucky validation must not make an ordinary ending look like a rise.
        bottom = np.minimum(rolling_median(run.log_loss, 3).min(), outlook.paths.min(axis=1))
        low, middle, high = (curve.loss.min() * np.exp(-np.sort(gains)[_RANKS])).tolist()
        to_come = middle < curve.loss.min()
        reached = curve.seen[curve.loss.argmin()] / np.exp(run.place[2])
        return cls(
            gain=float(np.mean(1 - np.exp(-gains))),
            recovery=float(np.mean(gains > CLEAR)),
            harm=float(np.mean(outlook.paths[:, -1] > bottom + CLEAR)),
            best=Forecast(middle, low, high),
            best_progress=float(outlook.progress[outlook.centre.argmin()] if to_come else reached),
        )

    def verdicts(self, tolerance: float) -> tuple[Verdict, Verdict]:
        """What this evidence alone warrants, and the gravest warning that it would let stand."""
        return self._verdict(tolerance, 1), self._verdict(tolerance, STUBBORNNESS)

    def _verdict(self, tolerance: float, slack: float) -> Verdict:
        if self.gain > tolerance * slack:
            return Verdict.IMPROVING
        harmful = 1 - self.harm <= (1 - HARM_LIKELY) * slack and self.recovery <= RECOVERY_UNLIKELY * slack
        return Verdict.COUNTERPRODUCTIVE if harmful else Verdict.PLATEAUED
