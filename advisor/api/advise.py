"""Advice for one run, from its rows so far."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from ..advice.stopping.policy import Judge, Leanings, settled_plan
from ..advice.stopping.run_length import StudyView, Survey
from ..advice.stopping.verdict import Advice, Verdict
from ..data.curves import Curve, split_curves
from ..data.settings import Settings
from ..errors import AdvisorError
from ..forecast.curve.neighbours import Memory
from ..forecast.schedule import Schedule

if TYPE_CHECKING:
    import pandas as pd

    from .fit import Fit

# A run asks the same fit the same questions at every validation.
_study_view = lru_cache(maxsize=2)(StudyView)


def advise(
    curve: pd.DataFrame | Curve,
    fit: Fit | None = None,
    schedule: Schedule | str | None = None,
    tolerance: float | None = None,
    *,
    metric: str = "the loss",
    seen_per_step: float | None = None,
    leanings: Leanings | None = None,
) -> Advice:
    """Judge one run from its rows so far and from `fit`, which may be None, without refitting.

    `schedule` overrides the table's. `tolerance` is the share of the loss that going on must be expected
    to buy. `metric` names the loss in sentences, and `seen_per_step` gives `Advice.max_steps`. `leanings`,
    an empty dict passed again at each validation of one run, spares forecasts at the earlier ones.
    """
    settings = fit.settings if fit and tolerance is None else Settings(tolerance=tolerance)
    if seen_per_step is not None and not 0 < seen_per_step < math.inf:
        raise AdvisorError(f"seen_per_step must be a positive, finite number, not {seen_per_step}")
    schedule = None if schedule is None else Schedule.of(schedule)
    if (run := _only_run(curve)) is None:
        return Advice(Verdict.UNKNOWN, "The table has no rows yet.")
    run = settled_plan(run)
    judge = Judge(
        fit.memory if fit else Memory(),
        study_view(fit, run) if fit else None,
        schedule,
        settings.effective_tolerance,
        metric,
        {} if leanings is None else leanings,
    )
    advice = judge.advise(run)
    if advice.epochs_to_plan and seen_per_step:
        return replace(advice, max_steps=max(1, round(advice.epochs_to_plan * run.unique / seen_per_step)))
    return advice


def study_view(fit: Fit, run: Curve) -> StudyView:
    return _study_view(fit, run.run, run.params, run.unique, run.planned)


def adopt_survey(fit: Fit, survey: Survey) -> None:
    """Spare `advise` the questions that another process has put to this fit."""
    _study_view(fit, *survey.subject).adopt(survey)


def _only_run(curve: pd.DataFrame | Curve) -> Curve | None:
    if isinstance(curve, Curve):
        return curve
    if not hasattr(curve, "columns"):
        raise AdvisorError(f"advise takes one run's rows as a DataFrame, not {type(curve).__name__}")
    runs = split_curves(curve)
    if len(runs) > 1:
        raise AdvisorError(f"advise takes one run's rows, and these hold {len(runs)} runs; select one")
    return runs[0] if runs else None
