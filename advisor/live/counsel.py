"""What a run is advised, from its own curve and the latest that its study knows."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..advice.allocation.recommendation import Recommendation
from ..advice.stopping.policy import RunAdvisor
from ..advice.stopping.study_forecast import PlannedRun, StudyForecast, forecast_run
from ..advice.stopping.verdict import Advice, Verdict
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
    study: StudyForecast | None = None

    def with_shared(self, published: bytes, run: Run, study: StudyForecast | None = None) -> Knowledge:
        shared = serialization.decode(published, SharedFit)
        return replace(self, fit=shared.open(), name=shared.renamed.get(run.run), study=study)

    def curve(self, run: Run, evaluations: Evaluations) -> Curve:
        convention = (self.fit or self).settings.params_convention
        return evaluations.curve(run, self.name or run.name or run.run, convention)

    def advise(self, curve: Curve, monitor: str, schedule: Schedule | None, per_step: float | None) -> Advice:
        if not is_loss(monitor, curve):
            return Advice(
                Verdict.UNKNOWN,
                f"{monitor} is recorded, but scaling laws need a positive loss; monitor one to get advice.",
            )
        tolerance = self.settings.tolerance
        if tolerance is None and self.fit:
            tolerance = self.fit.settings.tolerance
        study = self.study or (forecast_run(self.fit, PlannedRun.of(curve)) if self.fit else None)
        return RunAdvisor(schedule, tolerance, monitor, per_step).advise(curve, study)
