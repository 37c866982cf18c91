"""The surface of a published law: its bootstrap, widened because the law itself is somewhat wrong."""

from __future__ import annotations

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

from ...data.arrays import Floats, Points
from ...fitting.estimation import Estimate
from ...fitting.gaussian_process import Part, Prior
from ...laws.law import Law
from ..distances import Reach
from .evidence import Evidence

# Even a law that passes through every run misses the next by about this much in log loss.
LEAST_MISFIT = 0.003
# The misfit grows by this many times itself for each e-fold outside the runs.
MISFIT_GROWTH = 1.5
# Misfit stays alike over this many e-folds of params, unique and seen.
MISFIT_LENGTH = 2.0


@dataclass(frozen=True, eq=False)
class NamedSurface:
    law: Law
    estimate: Estimate
    misfit: float = LEAST_MISFIT
    reach: Reach | None = None

    @classmethod
    def fitted(cls, law: Law, estimate: Estimate, evidence: Evidence) -> NamedSurface:
        surface = cls(law, estimate, reach=Reach.of(evidence.points))
        misses = surface.log_loss(evidence.points) - np.log(evidence.loss)
        misfit = np.sqrt(misses @ misses / max(len(misses) - len(law.constants), 1))
        return replace(surface, misfit=max(float(misfit), LEAST_MISFIT))

    def log_loss(self, points: Points) -> Floats:
        return self._evaluate(points, slice(1)).ravel()

    def moments(self, points: Points, *, noise: bool = False) -> tuple[Floats, Floats]:
        at = self._at(points)
        return at.mean, at.paired(at) + noise * at.noises[0]

    def covariance(self, a: Points, b: Points) -> Floats:
        return self._at(a).covariance(self._at(b))

    def noise(self, points: Points) -> Floats:
        return np.full(len(points), self.misfit**2 / 2)

    def without(self, run: str) -> NamedSurface:
        """A few constants shared by every run barely remember any one of them."""
        return self

    @np.errstate(all="ignore")
    def _evaluate(self, points: Points, draws: slice) -> Floats:
        symbols = SimpleNamespace(**{name: x[draws, None] for name, x in self.estimate.draws.items()})
        log_loss: Floats = np.log(self.law.formula(symbols, *self.law.arguments(points)))
        return log_loss

    def _at(self, points: Points) -> Prior:
        """A process whose linear model is spanned by the resamples, and whose one part is the misfit."""
        every = self._evaluate(points, slice(None))
        # One wild resample must not make the interval infinite.
        departures = np.clip(np.nan_to_num(every[1:] - every[0]), -3.0, 3.0)
        outside = np.zeros(len(points)) if self.reach is None else self.reach.distance(points)
        logs = np.log([points.params, points.used, points.seen]).T
        misfit = Part(logs / MISFIT_LENGTH, self.misfit * (1 + MISFIT_GROWTH * outside[None]) / np.sqrt(2))
        slopes = departures / np.sqrt(max(len(departures), 1))
        return Prior(logs, every[0], slopes, {"misfit": misfit}, self.noise(points)[None])
