"""All of a run that its study's forecast depends on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.arrays import Points
from ...data.curves import Curve, as_numbers
from ...data.sources import Source, epoch_size
from .history import standing_plan


@dataclass(frozen=True)
class RunSpec:
    run: str
    params: float
    unique: float
    planned: float | None
    score_name: str | None = None
    config: tuple[tuple[str, float], ...] = ()
    schedule: str | None = None
    sources: tuple[tuple[str, Source], ...] = ()
    choice: str | None = None

    @classmethod
    def of(cls, curve: Curve) -> RunSpec:
        numbers = as_numbers(list(curve.config.values())).tolist()
        return cls(
            curve.run,
            curve.params,
            curve.unique,
            standing_plan(curve),
            curve.score_name,
            tuple((name, x) for name, x in zip(curve.config, numbers, strict=True) if 0 <= x < np.inf),
            curve.schedule,
            tuple(curve.sources.items()),
            curve.choice,
        )

    @property
    def epoch_size(self) -> float:
        return epoch_size(self.unique, dict(self.sources))

    @property
    def end(self) -> Points:
        sources = {name: (x.unique or np.inf, x.weight) for name, x in self.sources}
        return Points.of(self.params, self.unique, self.planned or self.unique, sources, self.choice)
