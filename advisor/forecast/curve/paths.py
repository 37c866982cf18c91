"""The rest of one running curve, as a band and as paths drawn from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from ...data.arrays import Floats, Ints
from ..schedule import Schedule
from ..surface.base import Forecast
from .features import read_signs
from .neighbours import Memory
from .network import FREEDOM, predict, shipped_weights, skewed
from .smoothing import MOST_POINTS, Trace

# The forecast is made at no more than this many of the coming validations, and interpolated between them.
HORIZONS = 10
PATHS = 256
# The 95th percentile of Student's t with `FREEDOM` degrees of freedom.
HALF_WIDTH = 1.943
# The surface knows less of this run than of the runs it was fitted to: its variance is scaled by this.
SURFACE_DOUBT = 2.0


@dataclass(frozen=True, eq=False)
class Outlook:
    """Log losses at the validations still to come; at the end of a run, at its last one."""

    progress: Floats
    centre: Floats
    spread: Floats
    skew: Floats
    # (PATHS, validation): where the loss may go, and what validation would measure along the way.
    paths: Floats
    measured: Floats

    @property
    def band(self) -> Forecast[Floats]:
        """The loss and its 90% interval."""
        ends = (self.centre + self.spread * skewed(t, self.skew) for t in (-HALF_WIDTH, HALF_WIDTH))
        return Forecast(np.exp(self.centre), *map(np.exp, ends))


def look_ahead(
    run: Trace, memory: Memory, schedule: Schedule | None = None, ending: tuple[float, float] | None = None
) -> Outlook:
    """`ending` is the mean and variance of the final log loss by the surface, fitted without this run."""
    coming = coming_validations(run.progress)
    horizons = choose_horizons(run.progress[-1], coming)
    signs, level = read_signs(run, memory.neighbours(run), horizons, schedule)
    change, variance, noise, skew = predict(signs, shipped_weights())
    drift = np.sqrt(np.maximum(variance - noise, variance / 10))
    centre = level + change
    if ending is not None:
        centre = _joined(centre, drift, *ending)
    centre, drift, jitter, skew = (np.interp(coming, horizons, x) for x in (centre, drift, noise**0.5, skew))
    lasting, passing = _draws()
    paths = centre + skewed(lasting, skew) * drift
    measured = paths + passing[:, : len(coming)] * jitter
    return Outlook(coming, centre, np.hypot(drift, jitter), skew, paths, measured)


def coming_validations(progress: Floats) -> Floats:
    """As far apart as the latest ones were, and one at the end."""
    now, step = progress[-1], np.diff(progress, prepend=0)[-3:].max()
    count = int(np.clip(np.round((1 - now) / step), 1, MOST_POINTS))
    return np.linspace(now, 1, count + 1)[1:]


def choose_horizons(now: float, coming: Floats) -> Floats:
    """Closer together near the present, where a curve may be about to turn."""
    wanted = now ** (1 - np.linspace(0, 1, HORIZONS) ** 1.3)
    nearest: Ints = np.abs(coming - wanted[:, None]).argmin(axis=1)
    return coming[np.unique(nearest)]


def _joined(centre: Floats, drift: Floats, mean: float, variance: float) -> Floats:
    """Pull the end towards the surface, and earlier points by their share of the end's uncertainty.

    The interval stays as wide, since the surface and the memory have learned from the same runs.
    """
    apart = mean - centre[-1]
    # Far apart, this run is unlike the study's, and its own points win.
    weight = drift[-1] ** 2 / (drift[-1] ** 2 + SURFACE_DOUBT * variance + apart**2 / FREEDOM)
    return np.asarray(centre + weight * apart * np.minimum(drift / drift[-1], 1))


@cache
def _draws() -> tuple[Floats, Floats]:
    """The same at every validation, so that chance never moves a verdict."""
    random = np.random.default_rng(0)
    quantiles = np.sort(random.standard_t(FREEDOM, PATHS * 64))[32::64]
    lasting = (quantiles - quantiles[::-1]) / 2
    return lasting[:, None], random.standard_normal((PATHS, MOST_POINTS))
