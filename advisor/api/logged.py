"""What a table logs beside its losses: how fast runs went, and how their settings bear on the loss."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..advice.allocation.costs import Throughput
from ..advice.findings import Finding
from ..advice.tuning.confounds import Confound, find_confounds
from ..advice.tuning.trends import Trend, trends_of
from ..data.arrays import Floats
from ..errors import NotComparable
from ..forecast.hyperparameters.response import Response
from ..forecast.surface.auto.posterior import AutoSurface
from ..forecast.surface.base import Surface
from ..forecast.surface.consistency import departures_from_trend
from ..forecast.surface.evidence import Evidence

if TYPE_CHECKING:
    from .tables import Runs

# The latest runs whose settings are set against their misses; more would only slow each refit.
MOST_EXAMINED = 500
_NAMES_A_TASK = re.compile(r"(.*[._/])?(task|dataset|corpus)(_?(name|id|path))?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Logged:
    throughput: Throughput | None = None
    confounds: tuple[Finding, ...] = ()
    # The lowest and highest value of each hyperparameter that the runs have tried.
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    # How the loss depends on those that they vary, if they vary any.
    response: Response | None = None

    @classmethod
    def of(cls, runs: Runs, confounds: Iterable[Finding] = (), response: Response | None = None) -> Logged:
        known = {name: x for name, values in runs.tried.items() if len(x := values[np.isfinite(values)])}
        ranges = {name: (float(x.min()), float(x.max())) for name, x in known.items()}
        return cls(measure_throughput(runs), tuple(confounds), ranges, response)

    @cached_property
    def trends(self) -> tuple[Trend, ...]:
        """Of the learning rate and the batch size, where the runs vary them."""
        return trends_of(self.response) if self.response else ()


def measure_throughput(runs: Runs) -> Throughput | None:
    curves = runs.curves
    if "seconds" not in curves.series or not len(curves):
        return None
    seconds = curves.series["seconds"]
    last = np.maximum.reduceat(np.where(np.isnan(seconds), -1, np.arange(len(seconds))), curves.first)
    hours = seconds[last] * np.where(curves.devices > 0, curves.devices, 1.0) / 3600
    timed = np.flatnonzero((last >= 0) & (hours > 0) & (curves.seen[last] > 0))
    if not len(timed):
        return None
    timed = timed[np.argsort(curves.params[timed])]
    sizes, starts = np.unique(curves.params[timed], return_index=True)
    rates = np.split(hours[timed] / curves.seen[last[timed]], starts[1:])
    return Throughput(sizes, np.array([np.median(group) for group in rates]))


def require_one_task(runs: Runs, evidence: Evidence) -> None:
    """Losses on different data sets are not comparable, so the lowest is not the best way to train."""
    names = [name for name in runs.curves.config if _NAMES_A_TASK.fullmatch(name)]
    for found in _confounds(runs, evidence, names, departures_from_trend):
        raise NotComparable(
            f"runs {found.contrast}, so one law cannot describe them; "
            f"give each {found.name} its own table or study"
        )


def confounds_in(
    runs: Runs, evidence: Evidence, surface: Surface, axes: Iterable[str] = ()
) -> list[Confound]:
    """The one of most effect first. `axes` are the hyperparameters that the fit models."""
    # The residual process has partly absorbed each run, so auto is judged by its form.
    forecast = surface.form_alone if isinstance(surface, AutoSurface) else surface.log_loss
    names = [name for name in runs.curves.config if name not in axes]
    found = _confounds(runs, evidence, names, lambda ends: np.log(ends.loss) - forecast(ends.points))
    return sorted(found, key=lambda each: -max(each.trails.values()))


def at_best_value(runs: Runs, evidence: Evidence, confound: Confound) -> Evidence:
    """The evidence as it would be had every run used the best value of this setting."""
    values = runs.curves.config[confound.name][evidence.positions_in(runs.curves)]
    trails = np.array([confound.trails.get(str(value), 0.0) for value in values])
    return replace(evidence, loss=evidence.loss * np.exp(-trails))


def _confounds(
    runs: Runs, evidence: Evidence, names: list[str], misses: Callable[[Evidence], Floats]
) -> list[Confound]:
    if not names or evidence.doubt.all():
        return []
    observed = evidence[evidence.doubt == 0]
    ends = observed[len(observed) - 1 - np.unique(observed.run[::-1], return_index=True)[1][-MOST_EXAMINED:]]
    rows = ends.positions_in(runs.curves)
    settings = {name: list(map(str, runs.curves.config[name][rows])) for name in names}
    return list(find_confounds(settings, ends.points, misses(ends)))
