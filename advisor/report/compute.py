"""How the report words an amount of compute."""

from __future__ import annotations

from dataclasses import dataclass

from ..data.arrays import Points
from ..data.quantities import format_quantity
from ..data.settings import Settings


@dataclass(frozen=True)
class ComputeScale:
    """In FLOPs where they are known, and else as a multiple of the costliest run. Work is params x seen."""

    flops_factor: float | None
    costliest: float

    @classmethod
    def of(cls, runs: Points, settings: Settings) -> ComputeScale:
        return cls(settings.known_flops_factor, float(runs.work.max(initial=1.0)))

    @property
    def per_work(self) -> float:
        return self.flops_factor or 1 / self.costliest

    @property
    def unit(self) -> str:
        return "FLOPs" if self.flops_factor else "times your costliest run"

    def shown(self, work: float) -> float:
        return work * self.per_work

    def text(self, work: float) -> str:
        amount = format_quantity(self.shown(work))
        if self.flops_factor:
            return f"{amount} FLOPs"
        return "your costliest run's compute" if amount == "1" else f"{amount} times your costliest run"
