"""Arguments as users give them, checked and made plain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..advice.allocation.base_models import choices_at, model_called, tried_models
from ..advice.allocation.costs import Budget, Throughput
from ..advice.allocation.mixture import check_names, scarce_names
from ..data.arrays import Floats, Points
from ..data.quantities import Quantity, parse_quantity
from ..data.settings import Settings, Size, parse_sizes
from ..data.sources import SourceArrays, parse_source_arrays
from ..errors import AdvisorError

Sizes = Mapping[str, Any] | Sequence[Size | Mapping[str, Any] | Quantity]
Sources = Mapping[str, Any]


def optional(value: Quantity | None, name: str) -> float | None:
    return None if value is None else parse_quantity(value, name)


def several(values: Sequence[Quantity], name: str) -> Floats:
    """The distinct ones, ascending."""
    if np.ndim(values) != 1 or not len(values):
        raise AdvisorError(f"{name} must be a list of one or more numbers, not {values!r}")
    return np.unique([parse_quantity(value, f"each of {name}") for value in values])


def read_sources(sources: Sources | None, unique: object, runs: Points) -> dict[str, SourceArrays]:
    """`runs` are the study's."""
    parsed = parse_source_arrays(sources)
    check_names(parsed, runs)
    if parsed and unique is not None:
        raise AdvisorError("a mixture's data is given by `sources=`; leave out `unique=`")
    if unique is not None and (names := scarce_names(runs)) and not runs.scarce[1][-1].any():
        raise AdvisorError(
            f"these runs repeat {' and '.join(names)} inside a mixture, so `unique=` does not describe their "
            "data; give `sources=` instead"
        )
    return parsed


def read_points(
    runs: Points,
    params: ArrayLike | None,
    unique: ArrayLike | None,
    seen: ArrayLike | None,
    sources: Sources | None,
    base_model: str | None,
    config: Mapping[str, Floats] | None = None,
) -> tuple[Points, tuple[int, ...]]:
    """The runs that are asked about, and the shape to which they and `config` broadcast."""
    mixed, choice = read_sources(sources, unique, runs), None
    if base_model is not None:
        known = None if params is None else float(_counts(params, "params").max(initial=1))
        size, choice = model_called(base_model, known, tried_models(runs))
        params = size if params is None else params
    if params is None:
        raise AdvisorError(f"give the run's `params=`{' or `base_model=`' * (runs.choice is not None)}")
    if seen is None:
        raise AdvisorError("give the run's `seen=`")
    if unique is None and not mixed:
        names = " and ".join(scarce_names(runs))
        raise AdvisorError(
            f"give the size and weight of {names} with `sources=`" if names else "give the run's `unique=`"
        )
    stated = {"params": params, "unique": unique, "seen": seen}
    given = {name: _counts(x, name) for name, x in stated.items() if x is not None} | dict(config or {})
    for name, (size_of, weight) in mixed.items():
        if np.isnan(weight).any():
            raise AdvisorError(f"a forecast needs the weight of {name}; `recommend` finds the best one")
        given |= {f"unique.{name}": np.nan_to_num(size_of, nan=np.inf), f"weight.{name}": weight}
    try:
        shape = np.broadcast_shapes(*(x.shape for x in given.values()))
    except ValueError:
        raise AdvisorError(
            f"{', '.join(given)} differ in shape: {[x.shape for x in given.values()]}"
        ) from None
    flat = {name: np.broadcast_to(x, shape).ravel() for name, x in given.items()}
    shares = {name: (flat[f"unique.{name}"], flat[f"weight.{name}"]) for name in mixed}
    chosen = choice or (None if runs.choice is None else choices_at(flat["params"], tried_models(runs)))
    return Points.of(flat["params"], flat.get("unique"), flat["seen"], shares, chosen), shape


def _counts(given: ArrayLike, name: str) -> Floats:
    values = np.asarray(given)
    if values.dtype.kind not in "iuf" or not ((values > 0) & np.isfinite(values)).all():
        return np.reshape([parse_quantity(value, name) for value in values.ravel().tolist()], values.shape)
    return values.astype(float)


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
