"""Advice on one run, in sentences that a tired person can act on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.curves import Curve
from ...data.quantities import counted, epochs_text, format_quantity
from ...forecast.surface.base import Forecast
from .expected_gain import HARM_LIKELY, Prospects
from .verdict import FEWEST_VALIDATIONS, ShorterPlan, Verdict


@dataclass(frozen=True)
class Wording:
    curve: Curve
    metric: str

    def verdict(
        self,
        verdict: Verdict,
        final: Forecast[float] | None,
        prospects: Prospects,
        best_epoch: float,
        tolerance: float,
    ) -> str:
        curve, metric = self.curve, self.metric
        best = f"Best was {curve.loss.min():.4g} at epoch {self._epochs(curve.seen[curve.loss.argmin()])}"
        if curve.planned and curve.seen[-1] >= curve.planned:
            harm = f"; the last epochs raised {metric}" if verdict == Verdict.COUNTERPRODUCTIVE else ""
            return f"{self._moment()}the plan is complete, at {curve.loss[-1]:.4g}{harm}. {best}."
        ending = f"; finishing would end near {_interval(final)}" if final else ""
        if verdict == Verdict.IMPROVING:
            ahead = prospects.best.loss < curve.loss.min()
            best = (
                f"Expect a best of {_interval(prospects.best)} near epoch {best_epoch:.3g}" if ahead else best
            )
            gain = f"going on is expected to lower {metric} by {prospects.gain:.1%}"
            return f"{self._moment()}{gain}. {best}{ending}."
        if curve.planned and (seconds := self.seconds_for(curve.planned - curve.seen[-1])):
            ending += f" and take another {_duration(seconds)}"
        if verdict == Verdict.COUNTERPRODUCTIVE:
            return f"{self._moment()}more epochs will raise {metric}. {best}{ending}."
        state = "is probably past its best" if prospects.harm >= HARM_LIKELY else "has levelled off"
        return (
            f"{self._moment()}{metric} {state}: going on is expected to gain {prospects.gain:.2%}, "
            f"against a tolerance of {tolerance:.2%}. {best}{ending}."
        )

    def early(self, word: ShorterPlan, epochs: float, *, on_form: bool) -> str:
        assert self.curve.planned is not None
        time = f", or {_duration(word.seconds_saved)}" if word.seconds_saved else ""
        message = (
            f"This run is planned for {self._epochs(self.curve.planned)} epochs, but {self.metric} is lowest "
            f"with a schedule planned for about {epochs:.3g}. "
            f"That would save {word.share_saved:.0%} of the run{time}."
        )
        if word.params and word.epochs and word.params != self.curve.params:
            size = format_quantity(word.params)
            message += (
                f" With this data and no more compute, try {size} parameters for {epochs_text(word.epochs)}."
            )
        if on_form:
            message += " No run of this study has overfitted yet, so this rests on the law's form alone."
        return message

    def diverged(self) -> str:
        loss = self.curve.loss[-1]
        state = f"has blown up, to {loss:.4g}" if np.isfinite(loss) else f"is {loss}"
        return f"{self._moment()}{self.metric} {state}. Restart from a good checkpoint with a lower rate."

    def not_positive(self) -> str:
        lowest = np.nanmin(self.curve.loss)
        return f"Advice needs a positive loss, and {self.metric} has been {lowest:.4g}; monitor one instead."

    def too_few(self, needed: int, count: int) -> str:
        return f"A verdict needs {needed} validations, and this run has had {count}."

    def seconds_for(self, seen: float) -> float | None:
        """At the run's pace so far."""
        seconds = self.curve.seconds
        if seconds is None or not (timed := seconds > 0).any():
            return None
        return float(seen * seconds[timed][-1] / self.curve.seen[timed][-1])

    def _moment(self) -> str:
        plan = f" of {self._epochs(self.curve.planned)}" if self.curve.planned else ""
        return f"Epoch {self._epochs(self.curve.seen[-1])}{plan}: "

    def _epochs(self, seen: float) -> str:
        epochs = seen / self.curve.unique
        return f"{epochs:.3g}" if epochs < 100 else f"{epochs:.0f}"


def _interval(forecast: Forecast[float]) -> str:
    return f"{forecast.loss:.4g} ({forecast.low:.4g}-{forecast.high:.4g})"


def _duration(seconds: float) -> str:
    size, unit = (3600, "hours") if seconds >= 5400 else (60, "minutes") if seconds >= 90 else (1, "seconds")
    return f"{seconds / size:.3g} {unit}"


def too_short(validations: float) -> str | None:
    """What to tell a run at its start, if it plans too few validations for a verdict before its end."""
    if validations > FEWEST_VALIDATIONS:
        return None
    return (
        f"This run will validate only {counted(max(int(validations), 0), 'time')}, and a verdict needs "
        f"{FEWEST_VALIDATIONS} before the end. Validate more often, such as four times an epoch."
    )
