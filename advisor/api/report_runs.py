"""A verdict or a forecast for every run of a report."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from ..data.arrays import Points
from ..data.curves import Curve
from ..data.progress import tracked
from ..data.recipes import ANY
from ..errors import AdvisorError
from ..fitting.holdout import ONE_EPOCH, repeats_data
from ..forecast.schedule import OPEN_ENDED
from ..forecast.surface.branches import Decays
from ..report.run_summary import LONGER, Expected, RunSummary, in_table_order
from .advise import advise
from .fit import Fit, fit
from .tables import Runs

# Ended runs that are forecast from their own curves, which takes about 2 ms each.
MOST_CONTINUED = 500
# A named law evaluates every resample at once, so more runs than this would take much memory.
RUNS_AT_ONCE = 1000


def summarise(study: Runs, runs: Runs, fitted: Fit | None) -> list[RunSummary]:
    """Of all the `study`, in the order of its table. `fitted` is the report's fit, which is of `runs`."""
    curves = study.curves
    ends = zip(
        curves.finished.tolist(), curves.diverged(study.settings.uninformed_loss).tolist(), strict=True
    )
    summaries = [
        RunSummary.of(curve, finished=finished, diverged=diverged)
        for curve, (finished, diverged) in zip(curves, ends, strict=True)
    ]
    if live := [run for run in summaries if run.under_way]:
        _judge(live, study, runs, fitted)
    summaries = in_table_order(summaries)

    ended = [run for run in summaries if not (run.under_way or run.diverged) and run.epochs > 0]
    recipes = set(runs.curves.recipe.tolist()) if fitted and not fitted.evidence.disagreement else set()
    unforeseen = [
        run for run in ended if run.has_curve and not (run.finished and run.curve.recipe in recipes)
    ]
    for run in tracked(unforeseen[:MOST_CONTINUED], "Forecasting ended runs"):
        run.advice = advise(_with_plan_to_forecast(run), tolerance=study.settings.tolerance)
    if fitted:
        rest = [run for run in ended if not run.advice and run.curve.recipe in recipes]
        cooled = bool(Decays.of(runs.curves))
        for start in range(0, len(rest), RUNS_AT_ONCE):
            _expect(rest[start : start + RUNS_AT_ONCE], fitted, cooled=cooled)
    return summaries


def _judge(live: list[RunSummary], study: Runs, runs: Runs, fitted: Fit | None) -> None:
    """As their callbacks do: with the `auto` fit of each one's recipe."""
    main = next(filter(None, runs.curves.family), None)

    @cache
    def fit_of(recipe: str | None) -> Fit | None:
        if fitted and fitted.law == "auto" and fitted.is_default_metric and recipe == main:
            return fitted
        with suppress(AdvisorError):
            return fit(study, recipe=recipe and f"{recipe}{ANY}")
        return None

    for run in tracked(live, "Judging runs under way"):
        own = fit_of(run.curve.family or main)
        run.advice = advise(run.curve, own, tolerance=study.settings.tolerance)


def _with_plan_to_forecast(run: RunSummary) -> Curve:
    """A finished run is followed further only if it could have gone on as it was, and had yet to overfit."""
    curve = run.curve
    if not run.finished:
        return curve
    open_ended = curve.schedule in OPEN_ENDED or not (curve.schedule or curve.planned)
    return replace(curve, planned=None if open_ended and not run.overfitted else float(curve.seen[-1]))


def _expect(ended: list[RunSummary], fitted: Fit, *, cooled: bool) -> None:
    """At each run's own length, and at a longer one or, if it overfitted, a shorter."""
    own = Points.join(*(run.point for run in ended))
    other = own.seen * np.where([run.overfitted for run in ended], 1 / LONGER, LONGER)
    asked = Points.join(own, own.at(seen=other))
    said = fitted.predict_at(asked)
    table = np.stack([asked.epochs, said.loss, said.low, said.high], axis=1).reshape(2, -1, 4).swapaxes(0, 1)
    known = np.isfinite(table).all(axis=2)
    if not repeats_data(fitted.evidence.points).any():
        known &= table[:, :, 0] <= ONE_EPOCH
    for run, rows, kept in zip(ended, table, np.asarray(known), strict=True):
        if kept[0]:
            run.expected = Expected(fitted.scale, rows if kept[1] else rows[:1], cooled)
