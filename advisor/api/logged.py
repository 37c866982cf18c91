"""What a table logs beside its losses: how fast runs went, and how their settings bear on the loss."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ..advice.allocation.costs import Throughput
from ..advice.findings import Finding
from ..advice.tuning.confounds import find_confounds
from ..advice.tuning.trends import Trend, fit_trend
from ..data.arrays import Points
from ..data.curves import Curve
from ..forecast.surface.auto.posterior import AutoSurface
from ..forecast.surface.base import Surface
from ..forecast.surface.evidence import Evidence

if TYPE_CHECKING:
    from .tables import Runs

TUNED = ("lr", "batch_size")
# The latest runs whose settings are set against their misses; more would only slow each refit.
MOST_EXAMINED = 500


@dataclass(frozen=True, eq=False)
class Logged:
    throughput: Throughput | None = None
    trends: tuple[Trend, ...] = ()
    confounds: tuple[Finding, ...] = ()
    # The lowest and highest value of each hyperparameter that the runs have tried.
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, runs: Runs, evidence: Evidence, surface: Surface, axes: tuple[str, ...] = ()) -> Logged:
        """`axes` are the hyperparameters that the fit models."""
        known = {name: x for name, values in runs.tried.items() if len(x := values[np.isfinite(values)])}
        trends = [_trend(runs, name) for name in TUNED if name in runs.curves.config]
        return cls(
            measure_throughput(runs),
            tuple(trend for trend in trends if trend),
            _confounds(runs, evidence, surface, axes),
            {name: (float(x.min()), float(x.max())) for name, x in known.items()},
        )


def measure_throughput(runs: Runs) -> Throughput | None:
    if "seconds" not in runs.curves.series:
        return None
    timed = [curve for curve in runs.curves if curve.seconds is not None]
    devices = np.array([curve.devices or 1.0 for curve in timed])
    params, seen, seconds = np.reshape([_last_timed(curve) for curve in timed], (-1, 3)).T
    usable = (seconds * devices > 0) & (seen > 0)
    hours = (seconds * devices)[usable] / seen[usable] / 3600
    order = np.argsort(params[usable])
    sizes, starts = np.unique(params[usable][order], return_index=True)
    if not len(sizes):
        return None
    return Throughput(sizes, np.array([np.median(group) for group in np.split(hours[order], starts[1:])]))


def _last_timed(curve: Curve) -> tuple[float, float, float]:
    assert curve.seconds is not None
    last = np.flatnonzero(~np.isnan(curve.seconds))[-1]
    return curve.params, curve.seen[last], curve.seconds[last]


def _trend(runs: Runs, name: str) -> Trend | None:
    """A diverged run counts: it shows that its value is past the best one."""
    ended = runs.curves.select(runs.curves.finished | (runs.curves.status == "diverged"))
    rows = [
        (c.params, c.unique, c.planned or c.seen[-1], c.loss[-1] if c.finished else np.inf) for c in ended
    ]
    params, unique, seen, loss = np.reshape(rows, (-1, 4)).T
    return fit_trend(name, Points(params, unique, seen), ended.numeric_config(name), loss)


def _confounds(
    runs: Runs, evidence: Evidence, surface: Surface, axes: tuple[str, ...]
) -> tuple[Finding, ...]:
    if not runs.curves.config or evidence.doubt.all():
        return ()
    observed = evidence[evidence.doubt == 0]
    ends = observed[len(observed) - 1 - np.unique(observed.run[::-1], return_index=True)[1][-MOST_EXAMINED:]]
    index = {name: position for position, name in enumerate(runs.curves.names)}
    rows = [index[name] for name in ends.runs]
    # The residual process has partly absorbed each run, so auto is judged by its form.
    forecast = surface.form_alone if isinstance(surface, AutoSurface) else surface.log_loss
    named = {
        name: list(map(str, values[rows])) for name, values in runs.curves.config.items() if name not in axes
    }
    return find_confounds(named, ends.points, np.log(ends.loss) - forecast(ends.points))
