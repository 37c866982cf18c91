"""What a run is advised, from its own curve and the latest that its study knows."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ..advice.allocation.recommendation import Recommendation
from ..advice.stopping.policy import Leanings
from ..advice.stopping.run_length import Survey
from ..advice.stopping.verdict import Advice, Verdict
from ..api.advise import adopt_survey, advise
from ..data import serialization
from ..data.curves import Curve
from ..data.records import Run
from ..data.settings import Settings
from ..forecast.schedule import Schedule
from .evaluations import Evaluations
from .sharing import SharedFit

if TYPE_CHECKING:
    from ..api.fit import Fit

# Scores that rise as a model improves. Read as losses, their progress would be called overfitting.
_SCORE = re.compile(
    r"(?<![a-z])(acc|accuracy|au(ro|pr)?c|bleu|dice|f1|m?iou|map|precision|psnr|r2|recall|reward|rouge|ssim)(?![a-z])"
)
_LOSS = re.compile("loss|err")


def is_loss(monitor: str, curve: Curve) -> bool:
    """Whether a scaling law can describe this metric."""
    is_score = _SCORE.search(monitor.lower()) and not _LOSS.search(monitor.lower())
    return not (is_score or (curve.loss <= 0).any())


@dataclass(frozen=True)
class Knowledge:
    """Replaced whole when a refit arrives, so that a reader on another thread never sees half of one."""

    settings: Settings
    fit: Fit | None = None
    name: str | None = None  # of this run in the fit, where that is not its own
    own: Recommendation | None = None
    target: Recommendation | None = None
    leanings: Leanings = field(default_factory=dict)  # outlasts the refits

    def with_shared(self, published: bytes, run: Run, survey: Survey | None = None) -> Knowledge:
        shared = serialization.decode(published, SharedFit)
        if (fit := shared.open()) and survey:
            adopt_survey(fit, survey)
        return replace(self, fit=fit, name=shared.renamed.get(run.run))

    def curve(self, run: Run, evaluations: Evaluations) -> Curve:
        convention = (self.fit or self).settings.params_convention
        return evaluations.curve(run, self.name or run.name or run.run, convention)

    def advise(self, curve: Curve, monitor: str, schedule: Schedule | None, per_step: float | None) -> Advice:
        if not is_loss(monitor, curve):
            return Advice(
                Verdict.UNKNOWN,
                f"{monitor} is recorded, but scaling laws need a positive loss; monitor one to get advice.",
            )
        fit, tolerance, leanings = self.fit, self.settings.tolerance, self.leanings
        return advise(
            curve, fit, schedule, tolerance, metric=monitor, seen_per_step=per_step, leanings=leanings
        )
