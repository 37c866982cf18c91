"""A finished run with the advice that it would have had at each of its rows."""

from dataclasses import dataclass
from unittest.mock import patch

import numpy as np

from advisor import Advice
from advisor.advice.stopping.hindsight import Judged, Outcome
from advisor.advice.stopping.judge import judge
from advisor.advice.stopping.options import Options
from advisor.advice.stopping.study_forecast import StudyForecast
from advisor.data.curves import Curve, rows_of
from advisor.forecast.curve import outlook


def using(weights):
    """Within this context the forecaster has these weights in place of those shipped."""
    return patch.object(outlook, "shipped_weights", lambda: weights)


@dataclass
class AdvisedRun:
    curve: Curve
    study: StudyForecast | None
    judged: Judged
    advice: list[Advice]

    @classmethod
    def of(cls, curve: Curve, study: StudyForecast | None = None) -> "AdvisedRun":
        advice = [judge(rows_of(curve, slice(row + 1)), study) for row in range(len(curve.seen))]
        return cls(curve, study, Judged.of(curve), advice)

    def first(self, condition) -> int | None:
        return next((row for row, advice in enumerate(self.advice) if condition(advice)), None)

    def outcome(self, stops) -> Outcome:
        row = self.first(stops)
        return self.judged.outcome(len(self.advice) - 1 if row is None else row)

    def with_tolerance(self, tolerance: float) -> Outcome:
        for row in range(len(self.advice)):
            if judge(
                rows_of(self.curve, slice(row + 1)), self.study, Options(tolerance=tolerance)
            ).should_stop:
                break
        return self.judged.outcome(row)

    @property
    def lifted(self) -> bool:
        """Whether a later validation, the last aside, took back a stop."""
        stops = np.array([advice.should_stop for advice in self.advice[:-1]])
        return bool((stops[:-1] & ~stops[1:]).any())
