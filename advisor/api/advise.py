"""Advice for one run, from its rows so far."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from ..advice.stopping.judge import judge
from ..advice.stopping.options import Options
from ..advice.stopping.verdict import Advice, Verdict
from ..data.curves import Curve, split_curves
from ..errors import AdvisorError
from ..forecast.curve.run_spec import RunSpec
from ..forecast.schedule import Schedule

if TYPE_CHECKING:
    import pandas as pd

    from .fit import Fit


def advise(
    curve: pd.DataFrame | Curve,
    fit: Fit | None = None,
    schedule: Schedule | str | None = None,
    tolerance: float | None = None,
    *,
    metric: str | None = None,
    seen_per_step: float | None = None,
) -> Advice:
    """Judge one run from its rows so far and from `fit`, which may be None, without refitting.

    `schedule` overrides the table's. `tolerance` is the share of the loss that going on must be expected
    to buy. `metric` names the `loss` column, and `seen_per_step` gives `Advice.max_steps`.
    """
    options = Options(
        schedule=None if schedule is None else Schedule.of(schedule),
        tolerance=fit.settings.tolerance if fit and tolerance is None else tolerance,
        seen_per_step=seen_per_step,
    )
    if (run := _only_run(curve)) is None:
        return Advice(Verdict.UNKNOWN, "The table has no rows yet.")
    run = replace(run, loss_name=metric or run.loss_name)
    return judge(run, fit._forecast_run(RunSpec.of(run)) if fit else None, options)


def _only_run(curve: pd.DataFrame | Curve) -> Curve | None:
    if isinstance(curve, Curve):
        return curve
    if not hasattr(curve, "columns"):
        raise AdvisorError(f"advise takes one run's rows as a DataFrame, not {type(curve).__name__}")
    runs = split_curves(curve)
    if len(runs) > 1:
        raise AdvisorError(f"advise takes one run's rows, and these hold {len(runs)} runs; select one")
    return runs[0] if runs else None
