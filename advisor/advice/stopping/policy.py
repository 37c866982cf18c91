"""From one run's rows, and what its study knows, to advice."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats
from ...data.curves import FINISHED_SHARE, Curve, rows_of, usable
from ...forecast.curve.neighbours import Memory
from ...forecast.curve.paths import Outlook, look_ahead
from ...forecast.curve.smoothing import Trace, trace
from ...forecast.rates import GRID, rates_at, summed
from ...forecast.schedule import Schedule
from ...forecast.surface.base import Forecast, forecast
from .expected_gain import Prospects
from .run_length import TOO_LONG, StudyView
from .sentences import Wording
from .verdict import Advice, Band, EarlyWord, Verdict

# Two points cannot show a bend.
FEWEST_VALIDATIONS = 3
# A run with no planned end is judged as if it were to go on to this many times its length so far.
OPEN_HORIZON = 4.0
# How many points back a borderline verdict looks for a warning to keep.
LOOK_BACK = (1, 2, 4)
# The chance of a clear rise at which a run's own curve gives the early word, and under which it vetoes it.
RISE_SURE, RISE_DOUBTFUL = 0.95, 0.2
_SEVERITY = (Verdict.IMPROVING, Verdict.PLATEAUED, Verdict.COUNTERPRODUCTIVE)

#: What `Prospects.verdicts` gave for one run, by its count of rows. Each entry spares a forecast.
Leanings = dict[int, tuple[Verdict, Verdict]]


@dataclass(frozen=True)
class Judge:
    memory: Memory
    study: StudyView | None
    schedule: Schedule | None
    tolerance: float
    metric: str
    leanings: Leanings

    def advise(self, curve: Curve) -> Advice:
        words = Wording(curve, self.metric)
        ceiling = self.study.fit.settings.uninformed_loss if self.study else None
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
        final = _last(forecast(self.study.surface, self.study.end)) if curve.planned else None
        return replace(advice, final=final, epochs_to_plan=epochs, early_word=early_word)

    def _foresee(self, curve: Curve) -> tuple[Trace, Outlook, Prospects]:
        run = trace(curve, _horizon(curve))
        # A schedule's shape means nothing without the length that it is stretched over.
        schedule = self.schedule if curve.planned else Schedule("constant")
        outlook = look_ahead(run, self.memory, schedule, self.study.ending if self.study else None)
        return run, outlook, Prospects.of(curve, run, outlook)

    def _steady(self, curve: Curve, run: Trace, prospects: Prospects) -> Verdict:
        """A borderline case keeps the warning that the validations before it had."""
        mildest, gravest = self.leanings[len(curve.loss)] = prospects.verdicts(self.tolerance)
        # A curve that has fallen at every step had more to gain before than now.
        if (np.diff(run.log_loss[-1 - LOOK_BACK[-1] :]) < 0).all():
            return mildest
        for back in LOOK_BACK:
            rows = len(curve.loss) - back * (len(curve.loss) // len(run.progress))
            if mildest == gravest or rows < FEWEST_VALIDATIONS:
                break
            if rows not in self.leanings:
                self.leanings[rows] = self._foresee(rows_of(curve, slice(rows)))[2].verdicts(self.tolerance)
            earlier = self.leanings[rows]
            mildest, gravest = [sorted([mildest, x, gravest], key=_SEVERITY.index)[1] for x in earlier]
        return mildest

    def _length(
        self, curve: Curve, run: Trace, prospects: Prospects, verdict: Verdict
    ) -> tuple[float | None, EarlyWord | None]:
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

    def _length_by_study(self, curve: Curve) -> tuple[float | None, EarlyWord | None]:
        study = self.study
        if study is None or study.turn is None:
            return None, None
        if study.too_long(self.tolerance):
            return study.turn.epochs, self._early_word(curve, study.turn.epochs, on_form=study.rests_on_form)
        return None if study.rests_on_form else study.turn.epochs, None

    def _early_word(self, curve: Curve, epochs: float, *, on_form: bool) -> EarlyWord:
        assert curve.planned is not None
        needless = curve.planned - epochs * curve.unique
        words = Wording(curve, self.metric)
        params, better_epochs = (self.study and self.study.better_run) or (None, None)
        word = EarlyWord("", needless / curve.planned, words.seconds_for(needless), params, better_epochs)
        return replace(word, message=words.early(word, epochs, on_form=on_form))


def settled_plan(curve: Curve) -> Curve:
    """A run that is well past its plan evidently has none."""
    planned = curve.planned
    if planned is None or not 0 < planned < math.inf:
        return replace(curve, planned=None)
    seen = curve.seen[-1] if len(curve.seen) else 0
    return curve if seen * FINISHED_SHARE <= planned else replace(curve, planned=None)


def _horizon(curve: Curve) -> float:
    return float(max(curve.planned, curve.seen[-1]) if curve.planned else OPEN_HORIZON * curve.seen[-1])


def _last(band: Forecast[Floats]) -> Forecast[float]:
    return Forecast(float(band.loss[-1]), float(band.low[-1]), float(band.high[-1]))
