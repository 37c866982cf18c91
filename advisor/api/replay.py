"""Run the advisor over a finished sweep, as if it had been attached from the start."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..advice.stopping.hindsight import Outcome, Rule, patience_stop
from ..advice.stopping.policy import RunAdvisor
from ..advice.stopping.study_forecast import PlannedRun, forecast_run
from ..advice.stopping.verdict import Advice, Verdict
from ..data.curves import Curve, rows_of, split_curves, usable
from ..data.settings import Settings
from ..errors import NotEnoughData
from .fit import fit
from .tables import Table, load_table

if TYPE_CHECKING:
    import pandas as pd

    from .fit import Fit

PATIENCES = (3, 5, 10)
# A large study is refitted only once it has grown by this share, which keeps a replay linear in its size.
REFIT_EVERY_RUN_UP_TO, REFIT_GROWTH = 100, 0.1
# A longer curve is judged at this many of its validations.
MOST_VERDICTS = 600


@dataclass(frozen=True)
class ReplayedRun:
    run: str
    params: float
    unique: float
    epochs: float
    # The verdict that would have stopped the run, or else its last.
    verdict: Verdict
    reason: str
    # When the run was first told that its plan was too long, 0 being its start, and what to plan instead.
    early_word_epoch: float | None
    epochs_to_plan: float | None
    advisor: Outcome
    patience: dict[int, Outcome]


@dataclass(frozen=True)
class Replay:
    runs: list[ReplayedRun]
    rules: list[Rule]


def replay(table: Table, settings: Settings | None = None, patiences: Sequence[int] = PATIENCES) -> Replay:
    """Each run sees a fit of the cheaper runs of its recipe, and its own rows so far."""
    frame = load_table(table)
    recipes = [part for _, part in frame.groupby("recipe", dropna=False)] if "recipe" in frame else [frame]
    tolerance = settings.tolerance if settings else None
    runs = [
        _replayed(curve, known, tolerance, patiences)
        for part in recipes
        for curve, known in in_turn(part, settings)
    ]
    if not runs:
        raise NotEnoughData("a replay needs curves, and no run has two validations with a positive loss")
    rules = [Rule.of("advisor", [run.advisor for run in runs])]
    rules += [Rule.of(f"patience {count}", [run.patience[count] for run in runs]) for count in patiences]
    return Replay(runs, rules)


def in_turn(table: pd.DataFrame, settings: Settings | None = None) -> Iterator[tuple[Curve, Fit | None]]:
    """Curves in order of planned compute, each with a fit of the runs before it."""
    table = table.assign(run=table["run"].astype(str))
    curves = sorted(split_curves(table), key=lambda curve: curve.params * (curve.planned or curve.seen[-1]))
    turns = {(curve.run, curve.params, curve.unique): turn for turn, curve in enumerate(curves)}
    keys = zip(table["run"], table["params"].astype(float), table["unique"].astype(float), strict=True)
    turn_of_row = np.array([turns[key] for key in keys])
    known, fitted = None, 0
    for turn, curve in enumerate(curves):
        if usable(curve).sum() < 2:
            continue
        if turn and (turn <= REFIT_EVERY_RUN_UP_TO or turn >= fitted * (1 + REFIT_GROWTH)):
            fitted = turn
            with suppress(NotEnoughData):
                known = fit(table[turn_of_row < turn], previous=known, settings=settings)
        yield curve, known


def verdicts(
    curve: Curve, known: Fit | None, tolerance: float | None = None, most: int = MOST_VERDICTS
) -> Iterator[tuple[int, Advice]]:
    """The advice with each count of rows seen, from none to all."""
    counts = np.unique(np.linspace(0, len(curve.seen), most + 1).round().astype(int))
    advisor = RunAdvisor(tolerance=tolerance)
    study = forecast_run(known, PlannedRun.of(curve), recommend=False) if known else None
    for count in counts.tolist():
        yield count, advisor.advise(rows_of(curve, slice(count)), study)


def _replayed(
    curve: Curve, known: Fit | None, tolerance: float | None, patiences: Sequence[int]
) -> ReplayedRun:
    told: tuple[float | None, float | None] = (None, None)
    for count, advice in verdicts(curve, known, tolerance):
        if advice.early_word and told[0] is None:
            told = (float(curve.seen[count - 1] / curve.unique) if count else 0.0, advice.epochs_to_plan)
        if advice.should_stop:
            break
    return ReplayedRun(
        curve.run,
        curve.params,
        curve.unique,
        float(curve.seen[-1] / curve.unique),
        advice.verdict,
        advice.reason,
        *told,
        Outcome.of(curve, count - 1),
        {patience: Outcome.of(curve, patience_stop(curve.loss, patience)) for patience in patiences},
    )
