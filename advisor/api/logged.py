"""What a table logs beside its losses: how fast runs went, and how their settings bear on the loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..advice.allocation.costs import Throughput
from ..advice.confounds import find_confounds
from ..advice.findings import Finding
from ..advice.tuning import Trend, fit_trend
from ..data.arrays import Floats, Points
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

    @classmethod
    def of(cls, runs: Runs, evidence: Evidence, surface: Surface) -> Logged:
        trends = [_trend(runs, name) for name in TUNED if f"config.{name}" in runs.table]
        return cls(
            measure_throughput(runs),
            tuple(trend for trend in trends if trend),
            _confounds(runs, evidence, surface),
        )


def measure_throughput(runs: Runs) -> Throughput | None:
    if "seconds" not in runs.table:
        return None
    timed = [curve for curve in runs.curves if curve.seconds is not None]
    devices = np.nan_to_num(_per_run(runs, "devices", timed), nan=1.0)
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
    ended = [curve for curve in runs.curves if curve.finished or curve.status == "diverged"]
    rows = [
        (c.params, c.unique, c.planned or c.seen[-1], c.loss[-1] if c.finished else np.inf) for c in ended
    ]
    params, unique, seen, loss = np.reshape(rows, (-1, 4)).T
    return fit_trend(name, Points(params, unique, seen), _per_run(runs, f"config.{name}", ended), loss)


def _confounds(runs: Runs, evidence: Evidence, surface: Surface) -> tuple[Finding, ...]:
    columns = [name for name in runs.table.columns.tolist() if str(name).startswith("config.")]
    if not columns:
        return ()
    observed = evidence[evidence.doubt == 0]
    ends = observed[len(observed) - 1 - np.unique(observed.run[::-1], return_index=True)[1][-MOST_EXAMINED:]]
    rows = runs.table.drop_duplicates("run")
    settings = rows[columns].set_axis(rows["run"].astype(str)).loc[ends.runs].map(str)
    # The residual process has partly absorbed each run, so auto is judged by its form.
    forecast = surface.form_alone if isinstance(surface, AutoSurface) else surface.log_loss
    named = {name.removeprefix("config."): settings[name].tolist() for name in columns}
    return find_confounds(named, ends.points, np.log(ends.loss) - forecast(ends.points))


def _per_run(runs: Runs, column: str, curves: list[Curve]) -> Floats:
    """The last number that each run logged in this column, or NaN."""
    import pandas as pd

    if column not in runs.table:
        return np.full(len(curves), np.nan)
    latest = pd.to_numeric(runs.table[column], errors="coerce").groupby(runs.table["run"]).last()
    return latest.set_axis(latest.index.astype(str)).reindex([c.run for c in curves]).to_numpy(dtype=float)
