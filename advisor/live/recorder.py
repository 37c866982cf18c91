"""One live run: its records, its refit process and its advice."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from multiprocessing.util import Finalize
from typing import Any, Self

import msgspec

from ..advice.stopping.verdict import Advice, Verdict
from ..data.curves import Curve
from ..data.quantities import Quantity, parse_quantity
from ..data.records import Observation, Run, Status, checked, new_id
from ..data.settings import Unit
from ..errors import AdvisorError
from ..forecast.schedule import Schedule
from ..store import Location, open_store
from ..store.outbox import CLOSING_SECONDS, Outbox
from . import readout
from .announcer import News, Said, announce, calls_for_a_stop
from .console import Notices, describe, say
from .counsel import Knowledge, is_loss
from .evaluations import Evaluations
from .membership import Membership
from .messages import Answer, Job, Question
from .refits import Refits

# Runs that were imported have no fit yet. The first run to follow them waits this long at most for one.
FIRST_REFIT_SECONDS = 5.0
# A run that ends waits this long at most for its figures, or for a first recommendation.
LAST_REFIT_SECONDS = 10.0


class Recorder:
    """Records one run of any training loop into a study, and advises it. Use it on one rank only.

    `unique`, `planned` and `seen` are in `unit`, summed over all ranks. `state` is the `state_dict()` in the
    checkpoint that the run resumes from. Other keywords are the study's settings, such as `classes`.
    Mistakes raise here; once the run is under way, nothing does.
    """

    def __init__(
        self,
        store: Location,
        study: str,
        *,
        params: Quantity,
        unique: Quantity,
        unit: Unit,
        planned: Quantity | None = None,
        schedule: Schedule | str | None = None,
        recipe: str | None = None,
        name: str | None = None,
        monitor: str = "val_loss",
        state: Mapping[str, Any] | None = None,
        details: Mapping[str, Any] | None = None,
        seen_per_step: float | None = None,
        **settings: Any,
    ) -> None:
        """`details` are further fields of `records.Run`, such as `config` and `devices`."""
        self.store, self.study, self.monitor = open_store(store), study, monitor
        self.schedule = None if schedule is None else Schedule.of(schedule)
        self.seen_per_step = seen_per_step
        self.notices = Notices()
        #: Whether the refit process draws figures when the advice changes and at the end, into `drawing`.
        self.draws = False
        self.drawing: Any = None
        self.advice: Advice | None = None
        self.news: list[News] = []

        state = state or {}
        run = state.get("run") or new_id()
        self.run = checked(
            Run(
                run=run,
                parent=state.get("attempt"),
                resumed_at=state.get("seen", 0.0),
                name=name or state.get("name") or f"run-{run[-6:]}",
                params=parse_quantity(params, "params"),
                unique=parse_quantity(unique, "unique"),
                unit=unit,
                planned=None if planned is None else parse_quantity(planned, "planned"),
                schedule=self.schedule.name if self.schedule else None,
                recipe=recipe,
                monitor=monitor,
                status="running",
                **(details or {}),
            )
        )
        self._membership = Membership(self.store, study, self.run)
        welcome = self._membership.join({**settings, "unit": unit})
        self._said = welcome.said or msgspec.convert(state.get("said", {}), Said)
        self._evaluations = Evaluations(state.get("trace"))
        self._knowledge = Knowledge(welcome.settings)
        self._began = time.monotonic() - float(state.get("seconds", 0))
        self._lock, self._joined_runs = threading.RLock(), welcome.has_runs

        self._outbox = Outbox(self.store, study, say)
        self._outbox.put(self.run, *filter(None, [welcome.unsent]))
        say(readout.opening_line(study, self.run))
        if welcome.shared:
            with suppress(ValueError):  # damaged, or another release's; the refit process will replace it
                self._knowledge = self._knowledge.with_shared(welcome.shared, self.run)
        self._refits: Refits | None = None
        self._advise()
        if is_loss(monitor, self.curve):
            job = Job(self.store.address, study, recipe, self.run.attempt)
            self._refits = Refits(job, Question(self.curve), self._take_answer, self.notices)
            if self._refits and self._joined_runs and self._knowledge.fit is None:
                self._refits.await_first(FIRST_REFIT_SECONDS)
        # Unlike atexit, this also runs in a rank that multiprocessing started, and never in a fork of ours.
        self._at_exit = Finalize(None, self.close, ("failed", "its process ended"), exitpriority=0)

    def record(
        self, seen: float, loss: float, *, lr: float | None = None, train_loss: float | None = None
    ) -> Advice:
        """Store a validation and judge the run with it. This waits for neither the store nor a refit."""
        with self._lock, self.notices.surviving("record a validation"):
            if self.run.status != "running":
                raise AdvisorError("the recorder is closed")
            last = self._evaluations.last("seen")
            if last is not None and seen < last:
                raise AdvisorError(f"seen went back from {last:g} to {seen:g}; give the total so far")
            if seen != last:
                values = {"seen": seen, "loss": loss, "lr": lr, "train_loss": train_loss}
                numbers: dict[str, Any] = {k: None if v is None else float(v) for k, v in values.items()}
                observation = Observation(attempt=self.run.attempt, seconds=self.seconds, **numbers)
                self._outbox.put(observation)
                self._evaluations.add(observation)
                self._advise()
        return self.advice or Advice(Verdict.UNKNOWN, "No advice could be worked out.")

    def revise(self, **changes: Any) -> None:
        """Correct what was said of the run at its start, such as `planned`."""
        with self._lock, self.notices.surviving("revise the run"):
            self.run = checked(self.run.revised(**changes))
            self._outbox.put(self.run)
            if self._refits and "planned" in changes:
                self._refits.ask(Question(self.curve))

    def close(self, status: Status | None = None, reason: str | None = None) -> None:
        """End the run. It counts as stopped if it fell short of `planned`, and else as finished."""
        if self.run.status != "running":
            return
        self._at_exit.cancel()
        orderly = status not in ("failed", "preempted")
        if self.advice and self.advice.verdict == Verdict.DIVERGED and status != "preempted":
            status, reason = "diverged", self.advice.reason
        short = len(self._evaluations) and self.run.planned and not self.curve.finished
        self.revise(status=status or ("stopped" if short else "finished"), reason=reason)
        with self.notices.surviving("close the run"):
            began = time.monotonic()
            self._outbox.close()
            # A store that hangs holds up the refit too.
            patient = orderly and time.monotonic() - began < CLOSING_SECONDS and self._needs_last_answer
            if self._refits:
                self._refits.close(self._question(), LAST_REFIT_SECONDS if patient else 0)
            self._membership.leave()

    def state_dict(self, seen: float | None = None) -> dict[str, Any]:
        """Built-in types only, so that a checkpoint still loads with `weights_only`. It takes no lock."""
        return {
            "run": self.run.run,
            "attempt": self.run.attempt,
            "name": self.run.name,
            "seen": float(seen or self._evaluations.last("seen") or self.run.resumed_at),
            "seconds": self.seconds,
            "said": msgspec.to_builtins(self._said),
            "trace": self._evaluations.saved(),
        }

    @property
    def should_stop(self) -> bool:
        """The advice's, but for a run that has merely reached its end."""
        return self.advice is not None and calls_for_a_stop(self.advice, self.curve)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def curve(self) -> Curve:
        return self._knowledge.curve(self.run, self._evaluations)

    @property
    def sentence(self) -> str:
        return readout.sentence(self.advice, self._knowledge.own) if self.advice else ""

    @property
    def scalars(self) -> dict[str, float]:
        """The advice as numbers for a logger, under `advisor/`."""
        seen, known = self._evaluations.last("seen") or 0.0, self._knowledge
        values = readout.scalars(self.advice, known.own, known.target) if self.advice else {}
        values |= {"T": seen, "epochs": seen / self.run.unique}
        return {f"advisor/{name}": value for name, value in values.items()}

    @property
    def summary(self) -> dict[str, Any]:
        """The advice in words, and what the run is, under `advisor/`."""
        run, known = self.run, self._knowledge
        texts = readout.summary(self.advice, known.own, known.target) if self.advice else {}
        facts = {"study": self.study, "recipe": run.recipe, "params": run.params, "unique": run.unique}
        return {f"advisor/{name}": value for name, value in (texts | facts).items()}

    @property
    def _needs_last_answer(self) -> bool:
        """Otherwise the next run's refit will take in this one's end. Short runs would never get theirs."""
        return self.draws or (self._joined_runs and self._knowledge.own is None)

    def _advise(self) -> None:
        with self._lock, self.notices.surviving("work out advice"):
            curve = self.curve
            self.advice = self._knowledge.advise(curve, self.monitor, self.schedule, self.seen_per_step)
            if not is_loss(self.monitor, curve):
                self.notices.once("monitor", self.advice.reason)
            self._said, news = announce(self._said, self.advice, curve, self.sentence)
            if news:
                self._tell(news)

    def _tell(self, news: News) -> None:
        say(news.message)
        self.news.append(news)
        self._membership.note(self._said)
        if self.draws and self._refits:
            self._refits.ask(self._question())

    def _question(self) -> Question:
        return Question(self.curve, self.advice if self.draws and len(self._evaluations) else None)

    def _take_answer(self, answer: Answer) -> None:
        if answer.failure:
            self.notices.failed(*answer.failure)
        knowledge = replace(self._knowledge, own=answer.own, target=answer.target)
        if answer.shared:
            knowledge = knowledge.with_shared(answer.shared, self.run, answer.survey)
        self._knowledge = knowledge
        if answer.drawing is not None:
            self.drawing = answer.drawing
        # The first validation may be hours away, and the early word should not wait for it.
        if answer.shared and not len(self._evaluations) and self.run.status == "running":
            self._advise()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.close(*ending_of(error))


def ending_of(error: BaseException | None) -> tuple[Status | None, str | None]:
    """Lightning, and handlers like its own, answer SIGTERM with a `SystemExit`."""
    if error is None:
        return None, None
    if isinstance(error, SystemExit | KeyboardInterrupt):
        return "preempted", type(error).__name__
    return "failed", describe(error)
