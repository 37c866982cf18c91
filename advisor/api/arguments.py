"""Arguments as users give them, checked and made plain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..advice.allocation.costs import Budget, Throughput
from ..data.arrays import Floats
from ..data.quantities import Quantity, parse_quantity
from ..data.settings import Settings, Size, parse_sizes
from ..errors import AdvisorError

Sizes = Mapping[str, Any] | Sequence[Size | Mapping[str, Any] | Quantity]


def optional(value: Quantity | None, name: str) -> float | None:
    return None if value is None else parse_quantity(value, name)


def several(values: Sequence[Quantity], name: str) -> Floats:
    """The distinct ones, ascending."""
    if np.ndim(values) != 1 or not len(values):
        raise AdvisorError(f"{name} must be a list of one or more numbers, not {values!r}")
    return np.unique([parse_quantity(value, f"each of {name}") for value in values])


def checked_level(level: float) -> float:
    if not 0 < level < 1:
        raise AdvisorError(f"level must lie between 0 and 1, such as 0.9, not {level}")
    return level


def with_sizes(settings: Settings, sizes: Sizes | None) -> Settings:
    """Sizes are named as a study's are, or are bare parameter counts."""
    if sizes is None:
        return settings
    if not isinstance(sizes, Mapping):
        sizes = [s if isinstance(s, Size | Mapping) else Size("", parse_quantity(s, "a size")) for s in sizes]
    return replace(settings, sizes=parse_sizes(sizes))


def with_target(settings: Settings, unique: Quantity | None, compute: Quantity | None) -> Settings:
    """Either one replaces the whole of the study's target."""
    if unique is None and compute is None:
        return settings
    return replace(
        settings, target_unique=optional(unique, "unique"), target_compute=optional(compute, "compute")
    )


def one_budget(
    settings: Settings,
    throughput: Throughput | None,
    *,
    flops: Quantity | None,
    gpu_hours: Quantity | None,
    work: float | None = None,
    name: str = "compute",
) -> Budget | None:
    """`name` is the caller's argument for `flops`."""
    if sum(cap is not None for cap in (flops, gpu_hours, work)) > 1:
        raise AdvisorError("the budget is given twice; give it in FLOPs or as `gpu_hours=`")
    if flops is not None:
        return Budget.flops(parse_quantity(flops, "the budget"), settings)
    if gpu_hours is not None:
        instead = f"the budget in FLOPs as `{name}=`"
        return Budget.hours(parse_quantity(gpu_hours, "gpu_hours"), throughput, settings, instead)
    return None if work is None else Budget.work(parse_quantity(work, "work"))
