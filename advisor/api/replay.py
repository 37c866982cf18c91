"""Run the advisor over a finished sweep, as if it had been attached from the start."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..advice.stopping.cooldown import CooldownOptions
from ..advice.stopping.hindsight import Judged, Outcome, Rule
from ..advice.stopping.policy import Assessment, RunAdvisor
from ..advice.stopping.study_forecast import (
    RUNS_AT_ONCE,
    RunSpec,
    StudyForecast,
    brief_forecasts,
    forecast_run,
)
from ..advice.stopping.verdict import FEWEST_VALIDATIONS, Advice, Cooldown, Verdict
from ..data.curves import Curve, rows_of
from ..data.metrics import CLEAR, diverged
from ..data.progress import tracked
from ..data.settings import Settings
from ..errors import NotEnoughData
from ..forecast.curve.history import History, scales_of, standing_plan, validations, with_score
from ..forecast.curve.neighbours import Memory, remembered
from ..forecast.curve.network import Weights
from ..forecast.curve.outlook import EarlierRun, EncodedRun, StudyCurves, shipped_weights
from .fit import Fit, fit
from .tables import Runs, Table, load_runs

PATIENCES = (3, 5, 10)
# A sweep of more runs is refitted only when it has grown by this factor, which keeps a replay linear. Its
# forecasts of the final loss then come from the curves alone; no verdict depends on that.
REFIT_EVERY_RUN_UP_TO, REFIT_GROWTH = 100, 1.5


@dataclass(frozen=True, slots=True)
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
    # The score that the run was judged by, or None for its loss.
    score_name: str | None = None
    # The decay that `stop="cooldown"` would have begun. Its end is a forecast, since no row shows it.
    cooldown: Cooldown | None = None


@dataclass(frozen=True)
class Replay:
    runs: list[ReplayedRun]
    rules: list[Rule]


def replay(
    table: Table | Runs, settings: Settings | None = None, patiences: Sequence[int] = PATIENCES
) -> Replay:
    """Each run sees a fit of the cheaper runs of its recipe, and its own rows so far.

    A run that has a score is judged by it, by patience too.
    """
    runs = load_runs(table, settings)
    advisor = RunAdvisor(tolerance=runs.settings.tolerance, cooldown=CooldownOptions(automatic=True))
    families = np.array([name or "" for name in runs.curves.family])
    recipes = (replace(runs, curves=runs.curves.select(families == name)) for name in np.unique(families))
    turns = (turn for alike in recipes for turn in _turns(alike, advisor.weights))
    replayed = [_replayed(advisor, *turn, patiences) for turn in tracked(turns, "Runs", len(runs.curves))]
    if not replayed:
        raise NotEnoughData("a replay needs curves, and no run has two validations of a loss or a score")
    rules = [Rule.of("advisor", [run.advisor for run in replayed])]
    rules += [Rule.of(f"patience {count}", [run.patience[count] for run in replayed]) for count in patiences]
    return Replay(replayed, rules)


def in_turn(runs: Runs, weights: Weights | None = None) -> Iterator[tuple[Curve, StudyForecast | None]]:
    """Curves in order of planned compute, each with what the runs before it say of it."""
    return ((curve, study) for curve, study, _ in _turns(runs, weights or shipped_weights(), final=True))


def _turns(
    runs: Runs, weights: Weights, *, final: bool = False
) -> Iterator[tuple[Curve, StudyForecast | None, EncodedRun | None]]:
    """With each curve's encoding, which serves both its own verdicts and the later runs'."""
    memory, earlier = Memory(), dict[History, EarlierRun]()
    for curve, study in _with_fits(runs, final=final):
        if study:
            nearest = memory.nearest(curve.run, curve.params, curve.unique, standing_plan(curve))
            study = replace(study, curves=StudyCurves.of([earlier[other] for other in nearest]))
        if (history := remembered(curve)) is None:
            yield curve, study, None
            continue
        encoded = EncodedRun.of_earlier_run(history, weights)
        earlier[history] = encoded.in_hindsight()
        yield curve, study, encoded if standing_plan(curve) else None
        memory = memory.with_latest(history)
        if len(earlier) > len(memory.histories):
            del earlier[next(iter(earlier))]


def _with_fits(runs: Runs, *, final: bool) -> Iterator[tuple[Curve, StudyForecast | None]]:
    """Each curve with what the surface of the cheaper runs says of it, which leaves out their curves."""
    lengths = np.where(runs.curves.planned > 0, runs.curves.planned, runs.curves.seen[runs.curves.last])
    curves = runs.curves.select(np.argsort(runs.curves.params * lengths, kind="stable"))
    small, known, first = len(curves) <= REFIT_EVERY_RUN_UP_TO, None, 0
    while first < len(curves):
        last = min(int(first * (1 if small else REFIT_GROWTH)) + 1, len(curves))
        # Curves are made a few at a time, since those of a large sweep would fill the memory.
        for start in range(first, last, RUNS_AT_ONCE):
            some = curves.select(np.arange(start, min(start + RUNS_AT_ONCE, last)))
            usable = [curve for curve in some if len(validations(curve).seen) >= 2]
            if start == first > 0 and (usable or not small):
                with suppress(NotEnoughData):
                    known = fit(replace(runs, curves=curves.select(np.arange(first))), previous=known)
            yield from zip(usable, _forecasts(known, usable, final=final or small), strict=True)
        first = last


def _forecasts(known: Fit | None, curves: list[Curve], *, final: bool) -> Iterable[StudyForecast | None]:
    specs = [RunSpec.of(curve) for curve in curves]
    if known is None:
        return [None] * len(specs)
    if final:
        return [forecast_run(known, spec, curves=StudyCurves({}, {}), recommend=False) for spec in specs]
    return brief_forecasts(known, specs)


def _replayed(
    advisor: RunAdvisor,
    curve: Curve,
    study: StudyForecast | None,
    encoded: EncodedRun | None,
    patiences: Sequence[int],
) -> ReplayedRun:
    told: tuple[float | None, float | None] = (None, None)
    stopped, cooldown = False, None
    for rows, said in _turning_points(advisor, curve, study, encoded):
        if not stopped:
            count, advice, stopped = rows, said, said.should_stop
            if said.early_word and told[0] is None:
                told = (float(curve.seen[rows - 1] / curve.unique) if rows else 0.0, said.epochs_to_plan)
        if cooldown is None and said.cooldown and said.cooldown.moment == "now":
            cooldown = said.cooldown
        # A run that waits for its cooldown goes on while it has merely levelled off.
        if stopped and (cooldown or said.verdict in (Verdict.COUNTERPRODUCTIVE, Verdict.DIVERGED)):
            break
    judged = Judged.of(curve)
    return ReplayedRun(
        curve.run,
        curve.params,
        curve.unique,
        float(curve.seen[-1] / curve.unique),
        advice.verdict,
        advice.reason,
        *told,
        judged.outcome(count - 1),
        {patience: judged.by_patience(patience) for patience in patiences},
        judged.score_name,
        cooldown,
    )


def _turning_points(
    advisor: RunAdvisor, curve: Curve, study: StudyForecast | None, encoded: EncodedRun | None
) -> Iterator[tuple[int, Advice]]:
    """What `advise` says of the first rows, wherever it may first warn or cool, and else at the last."""

    def advised(count: int) -> tuple[int, Advice]:
        return count, advisor.advise(rows_of(curve, slice(count)), study)

    curve = with_score(replace(curve, status=None))  # how it ended was not known on the way
    if study and study.best_length and study.best_length.excess > CLEAR:
        yield advised(0)
    ceiling = study.uninformed_loss if study else None
    total = _rows_until_diverged(curve, ceiling)
    sound = validations(curve if total == len(curve.seen) else rows_of(curve, slice(total)))
    start = rows_of(sound, slice(FEWEST_VALIDATIONS))
    if not len(sound.seen) or (scales_of(start), standing_plan(start)) != (
        scales_of(sound),
        standing_plan(sound),
    ):
        # One pass would read the first rows by what later ones reveal, such as a loss that turns negative.
        yield from map(advised, np.unique(np.geomspace(1, total, 200).round().astype(int)).tolist())
        return
    sound, stopped = replace(sound, planned=standing_plan(sound)), False
    whole = Assessment(advisor, sound, study, encoded=encoded if total == len(curve.seen) else None)
    for point in whole.turning_points():
        rows = rows_of(sound, slice(whole.history.count[point]))
        count = int(curve.seen.searchsorted(rows.seen[-1], "right"))
        if count < total:
            advice = whole.advice(point, rows)
            stopped |= advice.should_stop
            yield advised(count) if whole.cooldown_is_due(point) else (count, advice)
    if not stopped:
        blew_up = total < len(curve.seen) or curve.diverged(ceiling)
        yield advised(total) if blew_up else (total, whole.advice(-1, sound))


def _rows_until_diverged(curve: Curve, ceiling: float | None) -> int:
    loss = curve.loss
    suspects = diverged(loss[np.isfinite(loss).argmax()], np.append(loss[0], loss[:-1]), loss, ceiling)
    suspects[: np.isfinite(loss).argmax()] = False  # it had yet to be measured
    counts = (np.flatnonzero(suspects) + 1).tolist() if curve.has_loss else []
    return next((count for count in counts if rows_of(curve, slice(count)).diverged(ceiling)), len(loss))
