"""All of a run's dealings with its study. Threads do them, and the run waits for those only briefly."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ..api.fit import Fit
from ..data import serialization
from ..data.background import in_background
from ..data.curves import Curve, rows_of
from ..data.recipes import family
from ..data.records import Configure, Label, Record, Run
from ..data.settings import Settings
from ..errors import AdvisorError
from ..forecast.curve.history import standing_plan
from ..store import Store, StoreUnavailable
from ..store.contract import check_name_to_write
from ..store.history import other_loss, require_loss, same_loss
from ..store.outbox import Outbox
from ..store.study_settings import fold_settings, require_same_meaning, require_unit, settings_change
from .alerts import Said
from .console import Notices, say
from .joining import read_study, said_name
from .messages import Job, Reply, Request
from .refit_client import RefitClient
from .shared_fit import Outline, SharedFit, StudyAdvice, fit_name

# What a run waits at most for a database and for advice: at its start, and at its start and end together.
STARTING_SECONDS, WAITING_SECONDS = 0.08, 0.11
# A store that does not answer in this time is away. A folder is given all of it, since it has no queue.
JOINING_SECONDS = 5.0
# For the lease and the refit process to end. The study can do without either.
LEAVING_SECONDS, ENDING_SECONDS = 0.5, 0.05
# On busy cores the refit process may take a minute to start. After this long, a run does without it.
FIRST_REPLY_SECONDS = 5.0


class StudyClient:
    """`on_change` is called from a thread with new `advice`, and is told if that has the first forecast."""

    def __init__(
        self, store: Store, study: str, run: Run, notices: Notices, on_change: Callable[[bool], None]
    ) -> None:
        self._store, self._study, self._run = store, check_name_to_write(study), run
        self._notices, self._on_change = notices, on_change
        self._began, self._waited = time.monotonic(), 0.0
        self.advice = StudyAdvice(Settings())
        #: The study's figures from the refit process; and the fit, if this process had to read it.
        self.figures: dict[str, dict[str, str]] | None = None
        self.fit: Fit | None = None
        self._outline: Outline | None = None
        self._said: Said | None = None
        self._unchecked = Settings()  # what the run gave, if the study could not be asked at the start
        self._recorded = self._excluded = self._replied = self._left = False
        self._subject: tuple[object, ...] = ()
        self._served = threading.Event()  # set by a reply, or by the run's end
        self._lock = threading.RLock()
        self._change: list[Configure] = []  # what the run adds to the settings
        self._tasks: list[Future[Any]] = []

    def join(self, settings: Mapping[str, Any], curve: Curve) -> None:
        """Raises for a mistake of the user's, such as another unit than the study's, if it shows in time."""
        run = self._run
        change, events = settings_change(self._study, [], settings, attempt=run.attempt), []
        self._reading = reading = in_background(partial(read_study, self._store, self._study, run))
        try:
            found = reading.result(STARTING_SECONDS if self._store.may_queue else JOINING_SECONDS)
        except (TimeoutError, StoreUnavailable):
            self._unchecked = fold_settings(filter(None, [change]))
        else:
            events, self._outline, self._said = found.events, found.outline, found.said
            change = settings_change(self._study, events, settings, attempt=run.attempt)
            require_unit(self._study, found.outline.unit, run.unit)
            require_loss(self._study, found.outline.loss_name, run.loss_name)
        self._change += filter(None, [change])
        loss_name = self._outline.loss_name if self._outline else None
        self.advice = StudyAdvice(fold_settings(events + self._change), loss_name=loss_name)
        self._outbox = Outbox(self._store, self._study, say)
        self._outbox.put(run, *self._change)
        self._request = self._request_for(curve, draws=False)
        self._refits = RefitClient.serving(self._request, self._take_reply, self._notices)

    def start_forecast(self) -> None:
        """Waits for it if the start has time to spare, since a short run may be over before it otherwise."""
        deadline = self._began + STARTING_SECONDS
        self._forecasting = in_background(self._forecast)
        busy = time.monotonic() - self._began > STARTING_SECONDS / 2  # so it would not be ready in time
        if self._outline and self._outline.runs_are_short and not busy:
            wait([self._forecasting], deadline - time.monotonic())
        if self._change:  # so that a run started just after finds the settings
            self._outbox.flush(deadline - time.monotonic())
        self._waited = time.monotonic() - self._began

    def put(self, record: Record) -> None:
        self._outbox.put(record)
        with self._lock:
            if isinstance(record, Run):
                self._run, self.advice = record, self._checked(self.advice, record)
            else:
                self._recorded = True
            self._exclude_if_foreign()

    def follow(self, curve: Curve, *, draws: bool) -> None:
        """Tell the refit process of the run as it now stands, if that changes its replies."""
        subject = curve.params, standing_plan(curve), curve.recipe, curve.config, curve.score_name, draws
        known, self._subject = self._subject or subject, subject
        if subject != known and curve.status == "running":
            self._request = self._request_for(curve, draws=draws)
            self._refits.ask(self._request)

    def note(self, said: Said) -> None:
        """Keep what was said where a resume from an older checkpoint will find it."""
        earlier = self._tasks[-1:]

        def publish() -> None:
            wait(earlier)
            self._store.publish(self._study, said_name(self._run), serialization.encode(said))

        self._tasks = [in_background(publish)]

    def take_said(self) -> Said | None:
        """What earlier attempts at the run were told; once."""
        said, self._said = self._said, None
        return said

    def leave(self, *, orderly: bool) -> None:
        """Returns once the records are in the store or a spool. The process does not exit before the rest."""
        deadline = time.monotonic() + WAITING_SECONDS - self._waited
        self._left = True
        self._served.set()
        # Runs that are shorter than a refit would otherwise never leave one for those that follow.
        last_refit = orderly and not self._replied and (self._outline is None or self._outline.has_runs)
        if not last_refit:
            self._refits.close()
        with suppress(RuntimeError):  # no thread can start while Python shuts down
            if not last_refit and (holder := self._refits.holder):
                release = partial(self._store.release, self._study, fit_name(self._run.recipe), holder)
                self._tasks.append(in_background(release))
        # A process that was interrupted or has failed may be killed at any moment.
        if orderly and self._store.may_queue:
            if not self._outbox.flush(deadline - time.monotonic()):
                self._outbox.hurry()
                self._outbox.flush()
        else:
            self._close_outbox()
        if last_refit:
            self._refits.finish(replace(self._request, last=True))
        else:
            self._refits.wait(min(ENDING_SECONDS, deadline - time.monotonic()) if orderly else ENDING_SECONDS)
        rest = threading.Thread(target=self._finish, name="advisor-leaving", daemon=False)
        try:
            rest.start()
        except RuntimeError:
            self._finish()
        else:
            rest.join(deadline - time.monotonic())

    def _close_outbox(self) -> None:
        self._outbox.close()
        wait(self._tasks, LEAVING_SECONDS)

    def _finish(self) -> None:
        wait([self._forecasting], LEAVING_SECONDS)  # it may yet find a refusal
        self._close_outbox()
        self._refits.wait(JOINING_SECONDS)

    def _forecast(self) -> None:
        """From the published fit, for a run whose refit process would come too late."""
        with self._notices.surviving("read the study's fit"), suppress(StoreUnavailable):
            found = self._reading.result()
            if self._outline is None:
                self._outline, self._said = found.outline, found.said
                self._take(
                    StudyAdvice(fold_settings(found.events + self._change), loss_name=found.outline.loss_name)
                )
            if not found.outline.runs_are_short and self._served.wait(FIRST_REPLY_SECONDS):
                return
            published = self._store.fetch(self._study, fit_name(self._run.recipe))
            if published and (shared := SharedFit.read(published.data)) and shared.fit:
                advice, self.fit = shared.advice_for(self._run.attempt, self._request.curve), shared.fit
                self._take(replace(self.advice, forecast=advice.forecast, target=advice.target))

    def _take_reply(self, reply: Reply) -> None:
        if reply.failure and not self._left:
            self._notices.failed(*reply.failure)
        self.figures = reply.figures or self.figures
        if reply.study:
            self._take(reply.study, replied=True)
            self._served.set()

    def _take(self, advice: StudyAdvice, *, replied: bool = False) -> None:
        with self._lock:
            if self._replied and not replied:  # the refit process has the fresher word
                return
            first = advice.forecast is not None and self.advice.forecast is None
            self.advice, self._replied = self._checked(advice, self._run), replied
            self._exclude_if_foreign()
        self._on_change(first)

    def _checked(self, advice: StudyAdvice, run: Run) -> StudyAdvice:
        """Without the forecast, if the run turns out not to belong in the study."""
        try:
            require_unit(self._study, advice.settings.unit, run.unit)
            require_loss(self._study, advice.loss_name, run.loss_name)
            require_same_meaning(self._study, advice.settings, self._unchecked)
        except AdvisorError as error:
            self._notices.once("refusal", f"{error}. This run is recorded, and kept out of the study's fits.")
            return StudyAdvice(advice.settings, loss_name=advice.loss_name)
        return advice

    def _exclude_if_foreign(self) -> None:
        """A study's loss is that of most of its runs, so runs that escaped refusal could outvote the rest."""
        run, stored = self._run, self._outline.loss_name if self._outline else None
        if self._recorded and not (self._excluded or run.parent or same_loss(stored, run.loss_name)):
            self._excluded = True
            self._outbox.put(Label(run=run.run, excluded=True, reason=other_loss(stored, run.loss_name)))

    def _request_for(self, curve: Curve, *, draws: bool) -> Request:
        job = Job(self._store.address, self._study, family(self._run.recipe, self._run.config))
        return Request(job, self._run.attempt, rows_of(curve, slice(-1, None)), draws)
