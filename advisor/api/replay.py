"""Run the advisor over a finished sweep, as if it had been attached from the start."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..advice.stopping.hindsight import Judged, Outcome, Rule
from ..advice.stopping.policy import Assessment, RunAdvisor
from ..advice.stopping.rules import CLEAR
from ..advice.stopping.study_forecast import RunSpec, StudyForecast, brief_forecasts, forecast_run
from ..advice.stopping.verdict import FEWEST_VALIDATIONS, Advice, Verdict
from ..data.curves import Curve, Curves, rows_of
from ..data.metrics import diverged
from ..data.progress import tracked
from ..data.recipes import family
from ..data.settings import Settings
from ..errors import NotEnoughData
from ..forecast.curve.history import scales_of, standing_plan, validations, with_score
from ..forecast.curve.neighbours import MOST_REMEMBERED, Memory, place_of, remembered
from ..forecast.curve.network import Weights
from ..forecast.curve.outlook import EncodedRun, StudyCurves, shipped_weights
from .fit import fit
from .tables import Runs, Table, load_runs

PATIENCES = (3, 5, 10)
# A sweep of more runs is refitted only when it has grown by this factor, which keeps a replay linear. Its
# forecasts of the final loss then come from the curves alone; no verdict depends on that.
REFIT_EVERY_RUN_UP_TO, REFIT_GROWTH = 100, 1.5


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
    # The score that the run was judged by, or None for its loss.
    score_name: str | None = None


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
    advisor, replayed = RunAdvisor(tolerance=runs.settings.tolerance), list[ReplayedRun]()
    families = np.array([family(recipe) or "" for recipe in runs.curves.recipe.tolist()])
    for name in np.unique(families):
        turns = _turns(replace(runs, curves=runs.curves.select(families == name)), advisor.weights)
        replayed += [_replayed(advisor, *turn, patiences) for turn in turns]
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
    lengths = np.where(runs.curves.planned > 0, runs.curves.planned, runs.curves.seen[runs.curves.last])
    curves: Curves = runs.curves.select(np.argsort(runs.curves.params * lengths, kind="stable"))
    small = len(curves) <= REFIT_EVERY_RUN_UP_TO
    known, fitted, memory, encodings = None, 0, Memory(), dict[int, EncodedRun]()
    briefs: Iterator[StudyForecast] = iter(())
    turns = [(turn, curve) for turn, curve in enumerate(curves) if len(validations(curve).seen) >= 2]
    for index, (turn, curve) in enumerate(tracked(turns, "Runs")):
        if turn > fitted * (1 if small else REFIT_GROWTH):
            fitted = turn
            with suppress(NotEnoughData):
                known = fit(replace(runs, curves=curves.select(np.arange(turn))), previous=known)
                briefs = brief_forecasts(known, (RunSpec.of(later) for _, later in turns[index:]))
        study, history = None, remembered(curve)
        if known:
            nearest = memory.nearest(curve.run, curve.params, curve.unique, standing_plan(curve))
            others = StudyCurves.of([encodings[id(other)] for other in nearest])
            if final or small:
                study = forecast_run(known, RunSpec.of(curve), curves=others, recommend=False)
            else:
                study = replace(next(briefs), curves=others)
        if history is None:
            yield curve, study, None
            continue
        encodings[id(history)] = EncodedRun.of_earlier_run(history, weights)
        yield curve, study, encodings[id(history)] if standing_plan(curve) else None
        for forgotten in memory.histories[MOST_REMEMBERED - 1 :]:
            del encodings[id(forgotten)]
        places = np.vstack([place_of(history.params, history.unique, history.planned), memory.places])
        memory = Memory((history, *memory.histories)[:MOST_REMEMBERED], places[:MOST_REMEMBERED])


def _replayed(
    advisor: RunAdvisor,
    curve: Curve,
    study: StudyForecast | None,
    encoded: EncodedRun | None,
    patiences: Sequence[int],
) -> ReplayedRun:
    told: tuple[float | None, float | None] = (None, None)
    for count, advice in _turning_points(advisor, curve, study, encoded):
        if advice.early_word and told[0] is None:
            told = (float(curve.seen[count - 1] / curve.unique) if count else 0.0, advice.epochs_to_plan)
        if advice.should_stop:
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
    )


def _turning_points(
    advisor: RunAdvisor, curve: Curve, study: StudyForecast | None, encoded: EncodedRun | None
) -> Iterator[tuple[int, Advice]]:
    """What `advise` says of the first rows, at each count where it may first warn, and at the last."""

    def advised(count: int) -> tuple[int, Advice]:
        return count, advisor.advise(rows_of(curve, slice(count)), study)

    curve = with_score(replace(curve, status=None))  # how it ended was not known on the way
    if study and study.best_length and study.best_length.excess > CLEAR:
        yield advised(0)
    ceiling = study.uninformed_loss if study else None
    total = _rows_until_diverged(curve, ceiling)
    sound = validations(rows_of(curve, slice(total)))
    start = rows_of(sound, slice(FEWEST_VALIDATIONS))
    if not len(sound.seen) or (scales_of(start), standing_plan(start)) != (
        scales_of(sound),
        standing_plan(sound),
    ):
        # One pass would read the first rows by what later ones reveal, such as a loss that turns negative.
        yield from map(advised, np.unique(np.geomspace(1, total, 200).round().astype(int)).tolist())
        return
    whole = Assessment(
        advisor,
        replace(sound, planned=standing_plan(sound)),
        study,
        encoded=encoded if total == len(curve.seen) else None,
    )
    for point in whole.turning_points():
        rows = rows_of(whole.curve, slice(whole.history.count[point]))
        count = int(np.searchsorted(curve.seen, rows.seen[-1], "right"))
        if count < total:
            yield count, whole.advice(point, rows)
    yield (
        advised(total)
        if total < len(curve.seen) or curve.diverged(ceiling)
        else (total, whole.advice(-1, whole.curve))
    )


def _rows_until_diverged(curve: Curve, ceiling: float | None) -> int:
    loss = curve.loss
    suspects = diverged(loss[np.isfinite(loss).argmax()], np.append(loss[0], loss[:-1]), loss, ceiling)
    counts = (np.flatnonzero(suspects) + 1).tolist() if curve.has_loss else []
    return next((count for count in counts if rows_of(curve, slice(count)).diverged(ceiling)), len(loss))
