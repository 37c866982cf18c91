"""Advice in the user's loggers. W&B also gets the summary, alerts and figures."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from advisor.live.recorder import Recorder

# MLflow refuses a longer tag.
LONGEST_TAG = 5000


class Logger(NamedTuple):
    """Any logger but W&B. `text` takes a key and its text, where the logger has a place for one."""

    name: str
    scalars: Callable[[dict[str, float]], object]
    text: Callable[[str, str], object] | None = None


class Loggers(NamedTuple):
    # Functions, since a run may be made, or may fail, on first use.
    wandb_runs: Sequence[Callable[[], Any]]
    others: Sequence[Logger]

    def run_name(self) -> str | None:
        """The name in W&B, so that a run can be found in both places."""
        with suppress(Exception):  # W&B's failures are reported where advice is logged
            return next(name for run in self.wandb_runs if isinstance(name := run().name, str))
        return None


def key_prefix(label: str, *, is_first: bool) -> str:
    """Each further callback on one Trainer has keys of its own."""
    return "advisor/" if is_first else f"advisor/{re.sub(r'[^A-Za-z0-9_]+', '_', label)}/"


class Publisher:
    def __init__(self, loggers: Loggers, recorder: Recorder, prefix: str, *, overview: bool = True) -> None:
        self._loggers, self._recorder, self._prefix = loggers, recorder, prefix
        self._owes_overview = overview
        self._axis = f"{prefix}T"
        self._defined: set[tuple[int, str]] = set()
        self._news_sent = 0
        self._last_row: dict[str, float] = {}
        self._last_summary: dict[str, Any] = {}
        recorder.draws = bool(loggers.wandb_runs)

    def publish(self) -> None:
        """Send what is new. Call it from hooks only: W&B's rows belong to the training thread."""
        if not any(self._loggers):
            return
        recorder = self._recorder
        scalars, summary = recorder.scalars, recorder.summary
        row = scalars if scalars[self._axis] and scalars != self._last_row else {}
        changed = {key: value for key, value in summary.items() if value != self._last_summary.get(key)}
        self._last_row, self._last_summary = scalars, summary
        news = recorder.news[self._news_sent :]
        self._news_sent += len(news)
        drawing, recorder.drawing = recorder.drawing, None

        for logger in self._loggers.others:
            with recorder.notices.surviving(f"log to {logger.name}"):
                if row:
                    logger.scalars(dict(row))
                for key, text in changed.items():
                    if logger.text and isinstance(text, str):
                        logger.text(key, text[:LONGEST_TAG])
        for wandb_run in self._loggers.wandb_runs:
            with recorder.notices.surviving("log to W&B"):
                run = wandb_run()
                self._log(run, row)
                run.summary.update(summary)
                for item in news:
                    level = "WARN" if item.is_warning else "INFO"
                    run.alert(title=item.title, text=item.message, level=level, wait_duration=0)
            if drawing is not None:
                with recorder.notices.surviving("log figures to W&B"):
                    from advisor.report.wandb_panels import log_panels

                    log_panels(wandb_run(), drawing, prefix=self._prefix)
        # A run that failed or was pre-empted brings no result, and its process is wanted gone.
        if self._owes_overview and recorder.run.status in ("finished", "stopped", "diverged"):
            self._owes_overview = False
            self._update_overview()

    def _update_overview(self) -> None:
        recorder = self._recorder
        for wandb_run in self._loggers.wandb_runs[:1]:
            with recorder.notices.surviving("log to W&B"):
                from advisor.live.overview import update_overview

                if not (run := wandb_run()).disabled:
                    ended = recorder.closed_at or 0.0
                    update_overview(run, recorder.store.address, recorder.study, recorder.notices, ended)

    def _log(self, run: Any, row: dict[str, float]) -> None:
        for key in row:
            # By name, because a pattern loses to the one that the Trainer defines.
            if (id(run), key) not in self._defined and key != self._axis:
                self._defined.add((id(run), key))
                run.define_metric(key, step_metric=self._axis, step_sync=False)
        if row:
            run.log(dict(row), commit=False)  # it joins the user's next row, so their steps are unchanged
