"""What the refit process works out for its own run: recommendations, a survey and figures."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ..advice.allocation.recommendation import Recommendation
from ..advice.stopping.study_forecast import PlannedRun, forecast_run
from ..errors import AdvisorError
from .console import describe
from .messages import Answer, Question
from .sharing import Sharing

if TYPE_CHECKING:
    from ..api.fit import Fit


class Answering:
    def __init__(self, sharing: Sharing) -> None:
        self._sharing = sharing
        self._own: Recommendation | None = None
        self._target: Recommendation | None = None

    def answer(self, question: Question, age: float) -> Answer:
        """Each part is tried though another fails: figures need no store, and a fit needs no figures."""
        shared = survey = drawing = failure = None
        try:
            shared = self._sharing.look(age)
            if shared is not None:
                fit = self._sharing.fit
                survey = forecast_run(fit, PlannedRun.of(question.curve)) if fit else None
                self._own, self._target = survey.recommendation if survey else None, _for_target(fit)
        except Exception as error:
            failure = "refit the study", describe(error)
        if question.advice is not None:
            try:
                from ..report.wandb_panels import draw

                drawing = draw(question.curve, question.advice, self._sharing.fit, self._own)
            except Exception as error:
                failure = "draw the figures", describe(error)
        return Answer(shared, survey, self._own, self._target, drawing, failure, question.last)


def _for_target(fit: Fit | None) -> Recommendation | None:
    with suppress(AdvisorError):  # the study has no target
        return fit.recommend() if fit else None
    return None
