"""The sources of a mixture. A plain run is the case of one source with all the weight."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import AdvisorError
from .arrays import Floats
from .quantities import parse_quantity

# Prefixes of a table's columns.
WEIGHT, UNIQUE = "weight.", "unique."
# Weights that were rounded to be typed may add up to a little over 1.
MOST_WEIGHT = 1.005
# The `unique_source` of a run whose `unique` is worked out from its sources.
FROM_SOURCES = "sources"

_EXAMPLE = "`sources={'code': {'unique': '2B', 'weight': 0.2}}`"


@dataclass(frozen=True)
class Source:
    """The weight that a run's sources leave over is data that never repeats."""

    unique: float | None  # its size; None if it never repeats
    weight: float  # its share of `seen`

    def epochs(self, seen: float) -> float:
        return self.weight * seen / self.unique if self.unique else 0.0


class SourceArrays(NamedTuple):
    """One source in many runs. NaN stands for a size or a weight that is not stated."""

    unique: Floats
    weight: Floats


def parse_source_arrays(sources: Any) -> dict[str, SourceArrays]:
    """Read `sources=`, in which a size or a weight may be an array or be left out."""
    if not isinstance(sources, Mapping | None):
        raise AdvisorError(f"`sources=` maps names to sizes and weights, as in {_EXAMPLE}, not {sources!r}")
    parsed = {}
    for name, source in (sources or {}).items():
        if hasattr(source, "weight"):  # such as a recommendation's
            source = {"unique": getattr(source, "unique", None), "weight": source.weight}
        if not (name and isinstance(name, str) and isinstance(source, Mapping)) or (
            source.keys() - {"unique", "weight"}
        ):
            raise AdvisorError(
                f"a source has a name, a unique and a weight, as in {_EXAMPLE}, not {name!r}: {source!r}"
            )
        sizes = np.vectorize(_size, [float])(np.asarray(source.get("unique"), object), name)
        try:
            parsed[name] = SourceArrays(sizes, np.asarray(source.get("weight"), float))
        except (TypeError, ValueError):
            raise AdvisorError(
                f"the weight of source {name!r} is a share such as 0.2, not {source['weight']!r}"
            ) from None
    check_sources(parsed)
    return parsed


def parse_sources(sources: Any) -> dict[str, Source]:
    """Read the `sources=` of one run."""
    parsed = parse_source_arrays(sources)
    for name, source in parsed.items():
        if source.unique.ndim or source.weight.ndim or np.isnan(source.weight):
            raise AdvisorError(f"source {name!r} needs one weight and at most one size, as in {_EXAMPLE}")
    return sources_at(parsed, ())


def check_sources(sources: Mapping[str, SourceArrays]) -> None:
    total = np.zeros(())
    for name, (unique, weight) in sources.items():
        if (bad := weight[(weight < 0) | (weight > 1)]).size:
            raise AdvisorError(
                f"the weight of source {name!r} is its share of the data seen, from 0 to 1, not {bad[0]:g}"
            )
        if (bad := unique[(unique <= 0) | np.isinf(unique)]).size:
            raise AdvisorError(
                f"the size of source {name!r} must be a positive number, not {bad[0]:g}; "
                "leave it out if the source never repeats"
            )
        try:
            total = total + np.nan_to_num(weight)
        except ValueError:
            raise AdvisorError("the sources' weights are arrays of different lengths") from None
    if (total > MOST_WEIGHT).any():
        raise AdvisorError(
            f"the weights of {', '.join(sources)} add up to {total.max():.3g}; "
            "they are shares of the data seen, so together at most 1"
        )


def sources_at(sources: Mapping[str, SourceArrays], index: Any) -> dict[str, Source]:
    """Those of one run."""
    return {
        name: Source(None if np.isnan(unique[index]) else float(unique[index]), float(weight[index]))
        for name, (unique, weight) in sources.items()
        if not np.isnan(weight[index])
    }


def source_columns(runs: list[dict[str, Source]]) -> dict[str, list[float | None]]:
    """A table's columns for runs with these sources."""
    return {
        prefix + name: [getattr(sources.get(name), part, None) for sources in runs]
        for name in dict.fromkeys(name for sources in runs for name in sources)
        for prefix, part in ((WEIGHT, "weight"), (UNIQUE, "unique"))
    }


def scarcest(sources: Mapping[str, Source]) -> str | None:
    """The name of the source that is repeated most, if any is drawn from and can run out."""
    scarce = sorted(name for name, source in sources.items() if source.unique and source.weight)
    return max(scarce, key=lambda name: sources[name].epochs(1.0), default=None)


def epoch_size(unique: float, sources: Mapping[str, Source]) -> float:
    """The data seen in one epoch: of the scarcest source, or else of all the run's data."""
    name = scarcest(sources)
    return unique if name is None else (sources[name].unique or 0.0) / sources[name].weight


def epoch_sizes(unique: Floats, sources: Mapping[str, SourceArrays]) -> Floats:
    """`epoch_size` of many runs."""
    fastest = np.fmax.reduce([np.zeros(len(unique)), *(x.weight / x.unique for x in sources.values())])
    return np.divide(1.0, fastest, out=unique.copy(), where=fastest > 0)


def distinct_data(sources: Mapping[str, Any], seen: Any) -> Any:
    """All that a mixture has shown after `seen`, without the repeats. It takes numbers or arrays."""
    drawn = [(np.nan_to_num(x.weight) * seen, np.asarray(x.unique, float)) for x in sources.values()]
    fresh = np.maximum(seen - sum(amount for amount, _ in drawn), 0.0)
    return fresh + sum(np.fmin(amount, size) for amount, size in drawn)


def _size(value: Any, name: str) -> float:
    blank = value is None or value != value
    return np.nan if blank else parse_quantity(value, f"the size of source {name!r}")
