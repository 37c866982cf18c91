"""Advice in the user's loggers. W&B also gets the summary, alerts and figures."""

from typing import Any

from lightning.pytorch import Trainer

from advisor.live.alerts import Alert
from advisor.live.recorder import Recorder

from .trainers.lightning import WANDB_LOGGERS

AXIS = "advisor/T"


class Publisher:
    def __init__(self, trainer: Trainer, recorder: Recorder) -> None:
        self._trainer, self._recorder = trainer, recorder
        self._wandb = [logger for logger in trainer.loggers if isinstance(logger, WANDB_LOGGERS)]
        self._others = [logger for logger in trainer.loggers if logger not in self._wandb]
        self._defined: set[tuple[int, str]] = set()
        self._news_sent = 0
        self._last_row: dict[str, float] = {}
        self._step = 0
        recorder.draws = bool(self._wandb)

    def publish(self) -> None:
        """Send what is new. Call it from hooks only: W&B's rows belong to the training thread."""
        recorder = self._recorder
        scalars = recorder.scalars
        row = scalars if scalars[AXIS] and scalars != self._last_row else {}
        if scalars[AXIS] != self._last_row.get(AXIS):
            self._step = (
                self._trainer.fit_loop.epoch_loop._batches_that_stepped
            )  # that of the validation's row
        self._last_row = scalars
        news = recorder.news[self._news_sent :]
        self._news_sent += len(news)
        drawing, recorder.drawing = recorder.drawing, None

        for logger in self._others if row else []:
            with recorder.notices.surviving(f"log to {type(logger).__name__}"):
                logger.log_metrics(dict(row), step=self._step)
        for logger in self._wandb:
            with recorder.notices.surviving("log to W&B"):
                self._log(logger.experiment, row)
                self._summarise(logger.experiment, news)
            if drawing is not None:
                with recorder.notices.surviving("log figures to W&B"):
                    from advisor.report.wandb_panels import log_panels

                    log_panels(logger.experiment, drawing)

    def _log(self, run: Any, row: dict[str, float]) -> None:
        for key in row:
            # By name, because a pattern loses to the one that Lightning defines.
            if (id(run), key) not in self._defined and key != AXIS:
                self._defined.add((id(run), key))
                run.define_metric(key, step_metric=AXIS, step_sync=False)
        if row:
            run.log(dict(row), commit=False)  # it joins the user's next row, so their steps are unchanged

    def _summarise(self, run: Any, news: list[Alert]) -> None:
        run.summary.update(self._recorder.summary)
        for item in news:
            level = "WARN" if item.is_warning else "INFO"
            run.alert(title=item.title, text=item.message, level=level, wait_duration=0)
