"""From one run's rows, and its study's forecast for it, to advice."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...data.curves import Curve
from ...data.metrics import CLEAR
from ...data.settings import Settings
from ...errors import AdvisorError
from ...forecast.curve.history import (
    LOSS,
    OPEN_HORIZON,
    SCORE,
    history_of,
    standing_plan,
    validations,
    with_score,
)
from ...forecast.curve.network import Weights
from ...forecast.curve.outlook import EncodedRun, shipped_weights
from ...forecast.schedule import Schedule
from ...threads import one_thread
from ..allocation.recommendation import Recommendation
from .cooldown import CooldownAdvisor, CooldownOptions
from .cooldown_timing import timing
from .metric_state import MetricState, metric_state, row_of_best
from .rules import LOOK_BACK, NO_WARNINGS, Rulings, StandingWarnings
from .sentences import LengthOption, Wording
from .study_forecast import StudyForecast
from .verdict import Advice, Cooldown, ScoreOutlook, ShorterPlan, Verdict

# A plan is called too long only if it is this many times the best length; the optimum is no sharper.
TOO_LONG = 1.25
# By the study's fit the shorter run must win clearly, with this many standard deviations to spare.
SURE = 1.28
# Under this chance of a clear rise, a run's own curve overrules a study that finds its plan too long.
RISE_DOUBTFUL = 0.3
# A stop is worth a warning if this share of the run is left; twice as much if going on does no harm.
WORTH_SAVING = 0.15


@dataclass(frozen=True)
class RunAdvisor:
    """How one run is to be judged. The advice depends on these options and on the arguments alone."""

    schedule: Schedule | None = None
    tolerance: float | None = None
    # The name of the curve's loss.
    metric: str | None = None
    seen_per_step: float | None = None
    # The option that sets the run's length, and how much is seen in one unit of it if not `unique`.
    length_option: str = "max_epochs"
    seen_per_length: float | None = None
    cooldown: CooldownOptions = field(default_factory=CooldownOptions)
    weights: Weights = field(default_factory=shipped_weights, repr=False, compare=False)

    def __post_init__(self) -> None:
        Settings(tolerance=self.tolerance)
        if self.seen_per_step is not None and not 0 < self.seen_per_step < math.inf:
            raise AdvisorError(f"seen_per_step must be a positive, finite number, not {self.seen_per_step}")

    def advise(
        self, curve: Curve, study: StudyForecast | None = None, standing: StandingWarnings | None = None
    ) -> Advice:
        """A growing run may pass the same `standing` to each call. That saves time, and changes no advice."""
        advice = self._judge(curve, study, standing or StandingWarnings())
        return replace(advice, retuning=study.retuning) if study and study.retuning else advice

    def _judge(self, curve: Curve, study: StudyForecast | None, standing: StandingWarnings) -> Advice:
        planned, name = standing_plan(curve), self.metric or curve.loss_name
        if (planned, name) != (curve.planned, curve.loss_name):
            curve = replace(curve, planned=planned, loss_name=name)
        curve = with_score(curve)
        if curve.diverged(study.uninformed_loss if study else None):
            return Advice(Verdict.DIVERGED, self.wording(curve).diverged(), warns=True)
        curve = validations(curve)
        if not len(curve.seen):
            return self.before_validation(curve, study)
        assessment = Assessment(self, curve, study, 1, standing=standing)
        if any(None in rulings.lapses for rulings in assessment.rulings.values()):
            # One point's products are too small to wake a pool, and setting a limit after a fork wakes it.
            with one_thread():
                assessment = Assessment(self, curve, study, LOOK_BACK, assessment.encoded)
        standing.basis, standing.point = assessment.basis, len(assessment.history.seen) - 1
        standing.lapses = {target: rulings.lapses for target, rulings in assessment.rulings.items()}
        advice = assessment.advice(-1, curve)
        if (cooldown := assessment.cooldown(advice)) is None:
            return advice
        in_time = cooldown.worthwhile and cooldown.moment != "passed"
        return replace(advice, cooldown=cooldown, action=None if in_time else advice.action)

    def before_validation(self, curve: Curve, study: StudyForecast | None) -> Advice:
        advice = Advice(Verdict.UNKNOWN, self.wording(curve).too_few(0), study.final if study else None)
        return self.with_length(
            advice, curve, study, *self.length_by_study(curve, study, scored=curve.is_scored)
        )

    def length_by_study(
        self, curve: Curve, study: StudyForecast | None, *, scored: bool
    ) -> tuple[float | None, bool]:
        """The best epochs to plan, and whether the plan is too long. A loss says little of a score."""
        best = study.best_length if study and study.is_of_score == scored else None
        if best is None:
            return None, False
        wins = best.excess > max(self.effective_tolerance, CLEAR) + SURE * best.excess_spread
        too_long = bool(wins and curve.planned and curve.planned > TOO_LONG * best.epochs * curve.unique)
        return None if best.rests_on_form and not too_long else best.epochs, too_long

    def with_length(
        self,
        advice: Advice,
        curve: Curve,
        study: StudyForecast | None,
        epochs: float | None,
        too_long: bool,
        chance: float | None = None,
    ) -> Advice:
        """`chance` is that of a clear rise, where the run's own curve is the reason."""
        if epochs is None:
            return advice
        steps = max(1, round(epochs * curve.unique / self.seen_per_step)) if self.seen_per_step else None
        shorter = None
        if too_long and curve.planned:
            words, needless = self.wording(curve), curve.planned - epochs * curve.unique
            better = _better_run(curve, study)
            on_form = chance is None and bool(study and study.best_length and study.best_length.rests_on_form)
            shorter = ShorterPlan(
                words.shorter_plan(epochs, chance, better, on_form=on_form, warned=advice.warns),
                needless / curve.planned,
                words.seconds_for(needless),
                *((better.params, better.epochs) if better else ()),
            )
        return replace(advice, epochs_to_plan=epochs, max_steps=steps, early_word=shorter)

    def wording(self, curve: Curve) -> Wording:
        length = LengthOption(self.length_option, self.seen_per_length or curve.unique, self.seen_per_step)
        return Wording(curve, length)

    @cached_property
    def effective_tolerance(self) -> float:
        return Settings(tolerance=self.tolerance).effective_tolerance


class Assessment:
    """A run's forecasts and rulings at its latest `points`, or at all of them; no point sees a later one."""

    def __init__(
        self,
        advisor: RunAdvisor,
        curve: Curve,
        study: StudyForecast | None,
        points: int | None = None,
        encoded: EncodedRun | None = None,
        standing: StandingWarnings | None = None,
    ) -> None:
        """`curve` holds `validations`. `encoded` spares a pass, where this very curve has been read."""
        self.advisor, self.curve, self.study = advisor, curve, study
        self.history = history = encoded.history if encoded else history_of(curve)
        others = study.curves if study else None
        schedule = others.schedule_for(history, advisor.schedule) if others else advisor.schedule
        if encoded is None or encoded.schedule is not schedule:
            encoded = EncodedRun(history, schedule, advisor.weights)
        self.encoded = encoded
        self.start = max(0, len(history.seen) - points) if points else 0
        self.outlooks = encoded.outlooks(others, self.start)
        tolerance, self.rulings = advisor.effective_tolerance, dict[int, Rulings]()
        self.basis = study, schedule, tolerance, history.planned, history.schedule, history.scales
        for target, outlook in self.outlooks.items():
            before = standing.before(self.start, target, self.basis) if standing else NO_WARNINGS
            self.rulings[target] = Rulings.of(outlook, tolerance, before)

    def turning_points(self) -> list[int]:
        """The first point that advises a shorter plan in time, that stops, and at which a cooldown is due."""
        first: dict[str, int] = {}
        for point in range(self.start, len(self.history.seen) if self.outlooks else 0):
            target, row = self._judged_at(point), point - self.start
            rulings = self.rulings[target]
            if rulings.stop[row]:
                first.setdefault("stop", point)
            elif first.keys().isdisjoint(("stop", "plan")) and (rulings.rises[row] or self.study):
                first |= {"plan": point} if self.length(point, target)[1] else {}
            if "cooldown" not in first and self.cooldown_is_due(point):
                first["cooldown"] = point
            if "stop" in first and "cooldown" in first:
                break
        return sorted(set(first.values()))

    def cooldown_is_due(self, point: int) -> bool:
        target = self._judged_at(point)
        stops = self.rulings[target].stop[point - self.start]
        return timing(self.outlooks, target, point, should_stop=stops).due

    def _judged_at(self, point: int) -> int:
        return SCORE if self.history.measured[SCORE, point] else min(self.outlooks)

    def advice(self, point: int, curve: Curve) -> Advice:
        """`curve` holds the validations up to this point, and any that have yet to fill the next."""
        point %= len(self.history.seen)
        states = {
            target: metric_state(
                outlook, point, self.rulings[target].verdict(point - self.start), curve, self.study
            )
            for target, outlook in self.outlooks.items()
            if self.history.measured[target, point]
        }
        if not states:
            return self.advisor.before_validation(curve, self.study)
        loss, score, target = states.get(LOSS), states.get(SCORE), max(states)
        judged, words = states[target], self.advisor.wording(curve)
        left = 1 - curve.seen[-1] / curve.planned if curve.planned else 1
        harmless = judged.verdict == Verdict.PLATEAUED
        warns = judged.verdict.should_stop and bool(left >= WORTH_SAVING * (1 + harmless))
        advice = Advice(
            judged.verdict,
            words.verdict(judged, loss),
            final=loss.final if loss else None,
            best=loss.best if loss else None,
            expected_gain=loss.gain if loss else None,
            best_checkpoint_epoch=judged.best_epoch,
            band=loss.band if loss else None,
            warns=warns,
            score=_score_outlook(score, loss) if score else None,
        )
        advice = self.advisor.with_length(advice, curve, self.study, *self.length(point, target))
        if warns:
            better = None if advice.early_word else _better_run(curve, self.study)
            advice = replace(advice, action=words.action(judged, better))
        return advice

    def cooldown(self, advice: Advice) -> Cooldown | None:
        """At the latest point, whose advice is given."""
        if not self.outlooks:
            return None
        each, options = self.advisor.seen_per_step, self.advisor.cooldown
        cooling = CooldownAdvisor(self.curve, self.outlooks, max(self.outlooks), each, options)
        return cooling.advise(should_stop=advice.should_stop)

    def length(self, point: int, target: int) -> tuple[float | None, bool, float | None]:
        """The best epochs to plan, whether the plan is too long, and the chance of a rise if that is why."""
        outlook, rulings, row = self.outlooks[target], self.rulings[target], point - self.start
        chance = float(outlook.chance_of_rise(CLEAR)[row])
        if not (rulings.rises[row] or rulings.harmful[row]):
            epochs, too_long = self.advisor.length_by_study(self.curve, self.study, scored=target == SCORE)
            return (None, False, None) if too_long and chance < RISE_DOUBTFUL else (epochs, too_long, None)
        # Too short a plan costs more than too long a one, so a best that may yet come is waited for.
        progress, history = outlook.turn_quantile(point, 0.7), self.history
        horizon = history.planned or OPEN_HORIZON * history.seen[point]
        if progress is None:
            progress = history.seen[row_of_best(history.values[target, : point + 1], "min")] / horizon
        # A schedule planned afresh ends about where this curve stands once both have summed the same rate.
        shares, _, clock = self.encoded.rates.whole_run(history, point)
        share = np.interp(progress, shares, clock) if history.planned else progress
        too_long = bool(rulings.rises[row] and history.planned and share * TOO_LONG < 1)
        return float(share * horizon / history.unique), too_long, chance


def _score_outlook(score: MetricState, loss: MetricState | None) -> ScoreOutlook:
    gain = score.gain * (score.points or score.best_so_far)
    by_loss = loss.verdict if loss else Verdict.UNKNOWN
    return ScoreOutlook(score.name, score.mode, score.final, score.best, gain, score.band, by_loss)


def _better_run(curve: Curve, study: StudyForecast | None) -> Recommendation | None:
    """The run with the lowest loss is often too short for the best score."""
    return study.recommendation if study and study.is_of_score == curve.is_scored else None
