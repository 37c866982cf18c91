"""What a run costs, in FLOPs, measured time or money, and the cap on it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...data.arrays import Floats, Points
from ...data.quantities import format_quantity
from ...data.settings import Settings
from ...errors import AdvisorError

CostUnit = Literal["FLOPs", "GPU-hours", "params x seen", "in money"]


@dataclass(frozen=True, eq=False)
class Throughput:
    """Measured device time for one unit of `seen`, at each size in ascending order."""

    params: Floats
    hours: Floats

    def __call__(self, params: Floats) -> Floats:
        # Both ends err on the dear side: a smaller model is no quicker, a larger one no more efficient.
        measured = np.exp(np.interp(np.log(params), np.log(self.params), np.log(self.hours)))
        return np.asarray(measured * np.maximum(1.0, params / self.params[-1]))


@dataclass(frozen=True)
class Budget:
    """`rate` is the cost of one unit of `seen` at each size; `data_price` that of one unit of `unique`."""

    amount: float
    unit: CostUnit
    rate: Callable[[Floats], Floats]
    data_price: float = 0.0

    @classmethod
    def work(cls, amount: float) -> Budget:
        """A cap on params x seen, which needs no `flops_factor`."""
        return cls(amount, "params x seen", lambda params: params)

    @classmethod
    def flops(cls, amount: float, settings: Settings) -> Budget:
        factor = settings.known_flops_factor
        if factor is None:
            raise AdvisorError(
                "this study counts examples, whose cost in FLOPs is unknown; "
                "set `flops_factor=`, or if the runs record their seconds, give the budget as `gpu_hours=`"
            )
        return cls(amount, "FLOPs", lambda params: factor * params)

    @classmethod
    def hours(cls, amount: float, throughput: Throughput | None, settings: Settings, instead: str) -> Budget:
        """`instead` is how the caller could have given it in FLOPs."""
        if throughput is None:
            factor = "" if settings.known_flops_factor else ", together with `flops_factor=`"
            raise AdvisorError(
                "no run has recorded its time, so GPU-hours cannot be priced; "
                f"add a seconds column, or give {instead}{factor}"
            )
        return cls(amount, "GPU-hours", throughput)

    @classmethod
    def compute(cls, work: float, settings: Settings) -> Budget:
        """A cap of this much params x seen, told in FLOPs where they are known."""
        factor = settings.known_flops_factor
        return cls.flops(factor * work, settings) if factor else cls.work(work)

    def cost(self, points: Points) -> Floats:
        return self.rate(points.params) * points.seen + self.data_price * points.unique

    def work_at(self, params: float) -> float:
        """The params x seen that it buys at this size."""
        return float(self.amount * params / self.rate(np.array([params]))[0])

    def __str__(self) -> str:
        return cost_text(self.amount, self.unit)


def unit_text(unit: CostUnit) -> str:
    """For a heading or an axis."""
    return {"params x seen": "parameters times data seen", "in money": "cost"}.get(unit, unit)


def cost_number(amount: float, unit: CostUnit) -> str:
    """Compute is written with a power of ten, as in 2.74e11, where a count would be 274B."""
    if unit in ("GPU-hours", "in money") or not 1e3 <= amount < np.inf:
        return format_quantity(amount)
    digits, power = f"{amount:.2e}".split("e")
    return f"{float(digits):g}e{int(power)}"


def cost_text(amount: float, unit: CostUnit) -> str:
    """For a sentence."""
    named = {"params x seen": f" ({unit_text(unit)})", "in money": ""}.get(unit, f" {unit}")
    return cost_number(amount, unit) + named
