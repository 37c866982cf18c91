"""From one run's rows, and what its study knows, to advice."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats
from ...data.curves import Curve, rows_of, usable
from ...data.settings import Settings
from ...errors import AdvisorError
from ...forecast.curve.neighbours import Memory
from ...forecast.curve.paths import Outlook, look_ahead
from ...forecast.curve.smoothing import Trace, trace
from ...forecast.rates import GRID, rates_at, summed
from ...forecast.schedule import Schedule
from ...forecast.surface.base import Forecast
from .expected_gain import CLEAR, Prospects
from .sentences import Wording
from .study_forecast import StudyForecast, standing_plan
from .verdict import FEWEST_VALIDATIONS, Advice, Band, ShorterPlan, Verdict

# A run with no planned end is judged as if it were to go on to this many times its length so far.
OPEN_HORIZON = 4.0
# How many points back a borderline verdict looks for a warning to keep.
LOOK_BACK = (1, 2, 4)
# The chance of a clear rise at which a run's own curve gives the early word, and under which it vetoes it.
RISE_SURE, RISE_DOUBTFUL = 0.95, 0.2
_SEVERITY = (Verdict.IMPROVING, Verdict.PLATEAUED, Verdict.COUNTERPRODUCTIVE)

# A plan is called too long only if it is this many times the best length; the optimum is no sharper.
TOO_LONG = 1.25
# The shorter run must win clearly, with this many standard deviations to spare: nine times in ten.
SURE = 1.28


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

    def __post_init__(self) -> None:
        Settings(tolerance=self.tolerance)
        if self.seen_per_step is not None and not 0 < self.seen_per_step < math.inf:
            raise AdvisorError(f"seen_per_step must be a positive, finite number, not {self.seen_per_step}")

    def advise(self, curve: Curve, study: StudyForecast | None = None) -> Advice:
        tolerance = Settings(tolerance=self.tolerance).effective_tolerance
        judge = Judge(
            study.memory if study else Memory(), study, self.schedule, tolerance, self.metric or "the loss"
        )
        advice = judge.advise(replace(curve, planned=standing_plan(curve)))
        if advice.epochs_to_plan and self.seen_per_step:
            steps = max(1, round(advice.epochs_to_plan * curve.unique / self.seen_per_step))
            advice = replace(advice, max_steps=steps)
        left = 1 - curve.seen[-1] / curve.planned if curve.planned and len(curve.seen) else 1
        return replace(
            advice, warns=advice.verdict == Verdict.DIVERGED or bool(advice.should_stop and left >= 0.2)
        )


@dataclass(frozen=True)
class Judge:
    memory: Memory
    study: StudyForecast | None
    schedule: Schedule | None
    tolerance: float
    metric: str

    def advise(self, curve: Curve) -> Advice:
        words = Wording(curve, self.metric)
        ceiling = self.study.uninformed_loss if self.study else None
        if curve.diverged(ceiling):
            return Advice(Verdict.DIVERGED, words.diverged())
        if (curve.loss <= 0).any():
            return Advice(Verdict.UNKNOWN, words.not_positive())
        curve = rows_of(curve, usable(curve))
        if not len(curve.loss):
            return self._before_validation(curve)

        run, outlook, prospects = self._foresee(curve)
        words, horizon, band = Wording(curve, self.metric), _horizon(curve) / curve.unique, outlook.band
        final = _last(band) if curve.planned else None
        best_epoch = prospects.best_progress * horizon
        if len(run.progress) < FEWEST_VALIDATIONS:
            verdict, reason = Verdict.UNKNOWN, words.too_few(FEWEST_VALIDATIONS, len(run.progress))
        else:
            verdict = self._steady(curve, run, prospects)
            reason = words.verdict(verdict, final, prospects, best_epoch, self.tolerance)
        epochs, early_word = self._length(curve, run, prospects, verdict)
        return Advice(
            verdict,
            reason,
            final,
            prospects.best,
            prospects.gain,
            best_epoch,
            epochs,
            early_word=early_word,
            band=Band(outlook.progress * horizon, band.loss, band.low, band.high),
        )

    def _before_validation(self, curve: Curve) -> Advice:
        advice = Advice(Verdict.UNKNOWN, Wording(curve, self.metric).too_few(FEWEST_VALIDATIONS, 0))
        if self.study is None:
            return advice
        epochs, early_word = self._length_by_study(curve)
        return replace(advice, final=self.study.final, epochs_to_plan=epochs, early_word=early_word)

    def _foresee(self, curve: Curve) -> tuple[Trace, Outlook, Prospects]:
        run = trace(curve, _horizon(curve))
        # A schedule's shape means nothing without the length that it is stretched over.
        schedule = self.schedule if curve.planned else Schedule("constant")
        outlook = look_ahead(run, self.memory, schedule, self.study.ending if self.study else None)
        return run, outlook, Prospects.of(curve, run, outlook)

    def _steady(self, curve: Curve, run: Trace, prospects: Prospects) -> Verdict:
        """A borderline case keeps the warning that the validations before it had."""
        mildest, gravest = prospects.verdicts(self.tolerance)
        # A curve that has fallen at every step had more to gain before than now.
        if (np.diff(run.log_loss[-1 - LOOK_BACK[-1] :]) < 0).all():
            return mildest
        for back in LOOK_BACK:
            rows = len(curve.loss) - back * (len(curve.loss) // len(run.progress))
            if mildest == gravest or rows < FEWEST_VALIDATIONS:
                break
            earlier = self._foresee(rows_of(curve, slice(rows)))[2].verdicts(self.tolerance)
            mildest, gravest = [sorted([mildest, x, gravest], key=_SEVERITY.index)[1] for x in earlier]
        return mildest

    def _length(
        self, curve: Curve, run: Trace, prospects: Prospects, verdict: Verdict
    ) -> tuple[float | None, ShorterPlan | None]:
        rises = verdict == Verdict.COUNTERPRODUCTIVE or (
            verdict != Verdict.UNKNOWN and prospects.harm >= RISE_SURE
        )
        if not rises:
            epochs, early_word = self._length_by_study(curve)
            return (None, None) if early_word and prospects.harm < RISE_DOUBTFUL else (epochs, early_word)
        # A schedule planned afresh ends about where this curve stands once both have summed the same rate.
        clock = summed(rates_at(GRID, run, self.schedule)) if curve.planned else GRID
        share = float(np.interp(prospects.best_progress, GRID, clock / clock[-1]))
        epochs = share * _horizon(curve) / curve.unique
        too_long = curve.planned and share * TOO_LONG < 1
        return epochs, self._early_word(curve, epochs, on_form=False) if too_long else None

    def _length_by_study(self, curve: Curve) -> tuple[float | None, ShorterPlan | None]:
        best = self.study and self.study.best_length
        if not best:
            return None, None
        wins = best.excess > max(self.tolerance, CLEAR) + SURE * best.excess_spread
        if wins and curve.planned and curve.planned > TOO_LONG * best.epochs * curve.unique:
            return best.epochs, self._early_word(curve, best.epochs, on_form=best.rests_on_form)
        return None if best.rests_on_form else best.epochs, None

    def _early_word(self, curve: Curve, epochs: float, *, on_form: bool) -> ShorterPlan:
        assert curve.planned is not None
        needless = curve.planned - epochs * curve.unique
        words = Wording(curve, self.metric)
        better = self.study and self.study.recommendation
        params, better_epochs = (better.params, better.epochs) if better else (None, None)
        word = ShorterPlan("", needless / curve.planned, words.seconds_for(needless), params, better_epochs)
        return replace(word, message=words.early(word, epochs, on_form=on_form))


def _horizon(curve: Curve) -> float:
    return float(max(curve.planned, curve.seen[-1]) if curve.planned else OPEN_HORIZON * curve.seen[-1])


def _last(band: Forecast[Floats]) -> Forecast[float]:
    return Forecast(float(band.loss[-1]), float(band.low[-1]), float(band.high[-1]))
