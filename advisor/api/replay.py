"""Run the advisor over a finished sweep, as if it had been attached from the start."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..advice.stopping.cooldown import CooldownOptions
from ..advice.stopping.cooldown_timing import PROBABLE
from ..advice.stopping.hindsight import Judged, Outcome, Rule
from ..advice.stopping.judge import judge
from ..advice.stopping.options import Options
from ..advice.stopping.rules import LARGE_RISE, rulings_of
from ..advice.stopping.study_forecast import StudyForecast, forecast_run
from ..advice.stopping.verdict import FEWEST_VALIDATIONS, Cooldown, OffTrack, Verdict
from ..data.curves import Curve, rows_of
from ..data.metrics import CLEAR, diverged
from ..data.progress import tracked
from ..data.settings import Settings
from ..errors import NotEnoughData
from ..forecast.curve.history import (
    LOSS,
    SCORE,
    history_of,
    scales_of,
    standing_plan,
    validations,
    with_score,
)
from ..forecast.curve.memory import Memory
from ..forecast.curve.outlook import foresee
from ..forecast.curve.run_spec import RunSpec
from .fit import fit
from .tables import Runs, Table, load_runs

PATIENCES = (3, 5, 10)
# A sweep of more runs is refitted only when it has grown by this factor, which keeps a replay linear.
REFIT_EVERY_RUN_UP_TO, REFIT_GROWTH = 100, 1.5
OFF_TRACK_CHECKS = 12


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
    # What `stop="cooldown"` would have saved and given up, by that forecast.
    cooled: Outcome | None = None
    # The first word that it was off track.
    off_track: OffTrack | None = None
    not_learning: bool = False


@dataclass(frozen=True)
class Replay:
    runs: list[ReplayedRun]
    rules: list[Rule]
    # Over the runs that would have had a cooldown.
    cooldowns: Rule | None = None


def replay(
    table: Table | Runs, settings: Settings | None = None, patiences: Sequence[int] = PATIENCES
) -> Replay:
    """Each run sees a fit of the cheaper runs of its recipe, and its own rows so far.

    A run that has a score is judged by it, by patience too.
    """
    runs = load_runs(table, settings)
    options = Options(tolerance=runs.settings.tolerance, cooldown=CooldownOptions(automatic=True))
    families = np.array([name or "" for name in runs.curves.family])
    recipes = (replace(runs, curves=runs.curves.select(families == name)) for name in np.unique(families))
    turns = (turn for alike in recipes for turn in in_turn(alike))
    replayed = [_replayed(*turn, options, patiences) for turn in tracked(turns, "Runs", len(runs.curves))]
    if not replayed:
        raise NotEnoughData("a replay needs curves, and no run has two validations of a loss or a score")
    rules = [Rule.of("advisor", [run.advisor for run in replayed])]
    rules += [Rule.of(f"patience {count}", [run.patience[count] for run in replayed]) for count in patiences]
    cooled = [run.cooled for run in replayed if run.cooled]
    return Replay(
        replayed, rules, Rule.of(f"cooldown, {len(cooled)} of the runs", cooled) if cooled else None
    )


def in_turn(runs: Runs) -> Iterator[tuple[Curve, StudyForecast | None]]:
    """Curves in order of planned compute, each with what the runs before it say of it."""
    lengths = np.where(runs.curves.planned > 0, runs.curves.planned, runs.curves.seen[runs.curves.last])
    curves = runs.curves.select(np.argsort(runs.curves.params * lengths, kind="stable"))
    growth = 1 if len(curves) <= REFIT_EVERY_RUN_UP_TO else REFIT_GROWTH
    known, fitted, memory = None, 0, Memory()
    for index, curve in enumerate(curves):
        if (count := len(validations(curve).seen)) < 2 and not (
            count and curve.diverged() and len(curve.seen) > 1
        ):
            continue
        if index > growth * fitted:
            fitted = index
            with suppress(NotEnoughData):
                known = fit(replace(runs, curves=curves.select(np.arange(index))), previous=known)
        study = forecast_run(known, RunSpec.of(curve), memory) if known else None
        yield curve, replace(study, recommend=lambda: None) if study else None  # a replay names no other size
        memory = memory.with_run(curve)


def _replayed(
    curve: Curve, study: StudyForecast | None, options: Options, patiences: Sequence[int]
) -> ReplayedRun:
    running = with_score(replace(curve, status=None))  # how it ended was not known on the way
    told: tuple[float | None, float | None] = (None, None)
    stopped, cooldown = False, None
    for_verdict, for_cooldown = _moments(running, study, options)
    for rows in sorted(for_verdict | for_cooldown):
        if not ((rows in for_verdict and not stopped) or (rows in for_cooldown and cooldown is None)):
            continue
        said = judge(rows_of(running, slice(rows)), study, options)
        if not stopped:
            count, advice, stopped = rows, said, said.should_stop
            if said.early_word and told[0] is None:
                told = (float(curve.seen[rows - 1] / curve.epoch_size) if rows else 0.0, said.epochs_to_plan)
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
        float(curve.seen[-1] / curve.epoch_size),
        advice.verdict,
        advice.reason,
        *told,
        judged.outcome(count - 1),
        {patience: judged.by_patience(patience) for patience in patiences},
        judged.score_name,
        cooldown,
        judged.cooled(cooldown.start, cooldown.end, cooldown.forecast.loss) if cooldown else None,
        _first_off_track(running, study),
        advice.not_learning,
    )


def _first_off_track(curve: Curve, study: StudyForecast | None) -> OffTrack | None:
    curve = validations(curve)
    if study and study.course and scales_of(curve)[LOSS].link != "exp":
        for rows in np.unique(np.linspace(1, len(curve.seen), OFF_TRACK_CHECKS).astype(int)):
            start = rows_of(curve, slice(rows))
            if study.course.follow(history_of(start))[1] and (fault := judge(start, study).off_track):
                return fault
    return None


def _moments(curve: Curve, study: StudyForecast | None, options: Options) -> list[set[int]]:
    """The counts of rows at which `judge` may have news of the verdict or the length, and of a cooldown.

    One pass over the whole run rules out the others.
    """
    sound, loss = validations(curve), curve.loss
    history, start = history_of(sound), rows_of(sound, slice(FEWEST_VALIDATIONS))
    stop, harmful, rises, may_rise, large_rise = np.zeros((5, len(history.seen)), bool)
    outlooks = foresee(history, options.schedule, study.curves if study else None, len(history.seen))
    for target, outlook in outlooks.items():
        followed = (history.measured[SCORE] > 0) == (target == SCORE)
        rulings = rulings_of(outlooks, target, options.effective_tolerance)
        stop |= followed & rulings.stop
        harmful |= followed & rulings.harmful
        rises |= followed & rulings.rises
        may_rise |= outlook.chance_of_rise(CLEAR) >= PROBABLE
        large_rise |= outlook.chance_of_rise(LARGE_RISE) >= PROBABLE
    news = np.array([stop | rises, harmful | (stop & may_rise) | large_rise])
    # The pass is no guide if later rows change how the first are read, as when a loss turns negative.
    news |= (scales_of(start), standing_plan(start)) != (history.scales, history.planned)
    counts = curve.seen.searchsorted(sound.seen[history.count - 1], "right")
    blown_up = diverged(loss[np.isfinite(loss).argmax()], np.append(loss[0], loss[:-1]), loss, None)
    suspects = np.flatnonzero(blown_up & (np.isfinite(loss).cumsum() > 0)).tolist()
    ceiling = study.uninformed_loss if study else None
    end = next((row + 1 for row in suspects if rows_of(curve, slice(row + 1)).diverged(ceiling)), len(loss))
    return [{0, *counts[each & (counts < end)].tolist(), end} for each in news]
