"""A finished run with the advice that it would have had at each of its rows."""

from dataclasses import dataclass

import numpy as np

from advisor import Advice, Verdict
from advisor.advice.stopping.hindsight import Judged, Outcome
from advisor.advice.stopping.policy import Assessment, RunAdvisor
from advisor.advice.stopping.rules import Rulings
from advisor.data.curves import Curve, rows_of
from advisor.forecast.curve.history import validations


@dataclass
class AdvisedRun:
    curve: Curve
    judged: Judged
    assessment: Assessment
    advice: list[Advice]

    @classmethod
    def of(cls, advisor: RunAdvisor, curve: Curve, study=None) -> "AdvisedRun":
        """As `advise` would give it, but from one pass of the networks; a test shows that they agree."""
        whole, advice = Assessment(advisor, validations(curve), study), []
        for count in range(1, len(curve.seen) + 1):
            rows = rows_of(curve, slice(count))
            sound = validations(rows)
            if not len(sound.seen) or rows.diverged(study and study.uninformed_loss):
                advice.append(advisor.advise(rows, study))
            else:
                advice.append(
                    whole.advice(np.searchsorted(whole.history.count, len(sound.seen), "right") - 1, sound)
                )
        return cls(curve, Judged.of(curve), whole, advice)

    def first(self, condition) -> int | None:
        return next((row for row, advice in enumerate(self.advice) if condition(advice)), None)

    def outcome(self, stops) -> Outcome:
        row = self.first(stops)
        return self.judged.outcome(len(self.advice) - 1 if row is None else row)

    def with_tolerance(self, tolerance: float) -> Outcome:
        whole = self.assessment
        stops = whole.history.seen[Rulings.of(whole.outlooks[max(whole.outlooks)], tolerance).stop]
        rows = [
            *np.searchsorted(self.curve.seen, stops[:1]),
            self.first(lambda x: x.verdict == Verdict.DIVERGED),
        ]
        return self.judged.outcome(
            min((row for row in rows if row is not None), default=len(self.advice) - 1)
        )

    @property
    def lifted(self) -> bool:
        """Whether a later validation, the last aside, took back a stop."""
        stops = np.array([advice.should_stop for advice in self.advice[:-1]])
        return bool((stops[:-1] & ~stops[1:]).any())
