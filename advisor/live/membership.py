"""A run's place in its study: joining it, writing to it, and keeping the study's forecast fresh.

All that touches the store is done by the outbox's thread, between its writes.
"""

import time
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Event
from typing import Any

from ..advice.allocation.recommendation import Recommendation
from ..advice.stopping.study_forecast import StudyForecast, forecast_run
from ..api.fit import Fit
from ..data import serialization
from ..data.curves import Curve
from ..data.records import Configure, Label, Observation, Run, checked
from ..errors import AdvisorError
from ..forecast.curve.history import standing_plan
from ..forecast.curve.run_spec import RunSpec
from ..store import Store, StoreUnavailable
from ..store.history import other_loss, require_loss, same_loss
from ..store.lineage import same_plan
from ..store.outbox import WAIT_SECONDS, Chores, Outbox
from ..store.study_settings import (
    fold_settings,
    read_events,
    require_same_meaning,
    require_unit,
    settings_change,
)
from ..threads import beside_training, one_thread
from .alerts import Said
from .console import Notices, say
from .refits import LEASE_MARGIN_SECONDS, Outline, Refitter, pause

# A run that ends leaves refitting to the next at once, unless a refit takes more than so many CPU seconds.
COSTLY_SECONDS = 1.0
# A study of so many runs is read in about a tenth of a second.
QUICKLY_READ_RUNS = 1_000


@dataclass(frozen=True)
class Outlook:
    """What the study's fit says of the run as `spec` describes it."""

    fit: Fit | None = None
    spec: RunSpec | None = None
    forecast: StudyForecast | None = None
    target: Recommendation | None = None
    # For the run's own data and compute. It is found with the forecast, so that no validation waits for it.
    recommendation: Recommendation | None = None


class Membership:
    """`on_forecast` is called from the thread when a run that had no forecast gets one."""

    def __init__(
        self, store: Store, study: str, run: Run, settings: Mapping[str, Any], notices: Notices
    ) -> None:
        self._store, self._study, self._run, self._notices = store, study, run, notices
        self._given = {**settings, "unit": run.unit}
        self._change = settings_change(study, [], self._given, attempt=run.attempt)
        #: The study's, as far as they are known.
        self.settings = self._own_settings = fold_settings(filter(None, [self._change]))
        #: None until the store has answered.
        self.outline: Outline | None = None
        #: What earlier attempts at the run were told, and why the run is out of the fits.
        self.said_before: Said | None = None
        self.kept_out: str | None = None
        self._unpublished: Said | None = None
        self._joined = self._has_loss = self._misfit = self._labelled = False
        self._outlook, self._looked = Outlook(), Event()
        self._due = self._work = 0.0  # the time of the next look, and the CPU seconds of the last

    def join(self, curve: Curve, on_forecast: Callable[[], None], *, under_way: bool) -> None:
        """Waits for the study and its fit. A mismatch that shows in time raises, unless `under_way`."""
        self._curve, self._on_forecast, self._began = curve, on_forecast, time.monotonic()
        answer: Future[list[Configure]] = Future()
        self.outbox = Outbox(self._store, self._study, say, self._chores(answer))
        try:
            with suppress(TimeoutError, StoreUnavailable):  # `_check` makes up for it
                self._agree(answer.result(WAIT_SECONDS), under_way=under_way)
        except Exception:
            if not under_way:
                self.outbox.close()
                raise
        self.outbox.put(checked(self._run, self.settings.keep_text), *filter(None, [self._change]))
        self._joined = True
        self.outbox.wake()
        with one_thread():  # while training waits here, the first and longest fit can have the limit
            self._looked.wait(self._began + WAIT_SECONDS - time.monotonic())

    @property
    def outlook(self) -> Outlook:
        return Outlook() if self.kept_out or self._misfit else self._outlook

    def add(self, observation: Observation) -> None:
        self.outbox.put(observation)
        if observation.has_loss and not self._has_loss:
            self._has_loss = True
            self._check()

    def revise(self, run: Run) -> None:
        self.outbox.put(checked(run, self.settings.keep_text))
        before, self._run = self._run, run
        if run.recipe != before.recipe:
            self.outbox.wake()
        self._check()

    def follow(self, curve: Curve) -> None:
        """Have the forecast be for the run as it stands. After a revision that takes a moment."""
        self._curve, outlook = curve, self._outlook
        if (fit := outlook.fit) and outlook.spec and not _describes(outlook.spec, curve):
            spec = RunSpec.of(replace(curve, run=outlook.spec.run))
            self._outlook = outlook = replace(outlook, spec=spec, forecast=None, recommendation=None)
            with self._notices.surviving("forecast the run from its study"):
                forecast = forecast_run(fit, spec)
                self._outlook = replace(outlook, forecast=forecast, recommendation=forecast.recommendation)

    def note(self, said: Said) -> None:
        """Keep what was said where a resume from an older checkpoint will find it."""
        self._unpublished = said
        self.outbox.wake()

    def keep_out(self, reason: str) -> None:
        if not self.kept_out:
            self.kept_out = reason
            self._notices.kept_out(reason)
            self._label(reason)

    def _agree(self, events: list[Configure], *, under_way: bool) -> None:
        try:
            self._require_match(None if under_way else self._run.loss_name)
            self._change = settings_change(self._study, events, self._given, attempt=self._run.attempt)
        except AdvisorError as error:
            if not under_way:
                raise
            self._change = None
            self.keep_out(str(error))

    def _label(self, reason: str) -> None:
        run = self._run
        self.outbox.put(Label(run=run.attempt if run.parent else run.run, excluded=True, reason=reason))

    def _require_match(self, loss_name: str | None) -> None:
        outline = self.outline or Outline()
        for unit in (outline.unit, self.settings.unit):
            require_unit(self._study, unit, self._run.unit)
        require_loss(self._study, outline.loss_name, loss_name)
        require_same_meaning(self._study, self.settings, self._own_settings)

    def _check(self) -> None:
        """Readers set misfits aside, but go by the loss of most runs; a label keeps misfits from voting."""
        stored = self.outline.loss_name if self.outline else None
        own = self._run.loss_name if self._has_loss else None  # until then its name may be revised
        try:
            self._require_match(own)
            self._misfit = False
        except AdvisorError as error:
            self._misfit = True
            self._notices.kept_out(str(error))
        if not (self._labelled or self._run.parent or same_loss(stored, own)):
            self._labelled = True
            self._label(other_loss(stored, own))

    # What follows runs on the thread.

    def _chores(self, answer: Future[list[Configure]]) -> Chores:
        self._refitter = Refitter(self._store, self._study, self._family)
        try:
            answer.set_result((yield from self._first_reading()))
        except Exception as error:
            answer.set_exception(error)
        try:
            yield WAIT_SECONDS  # until `join` has put the run's record and its settings
            while True:
                with self._notices.surviving("refit the study"), suppress(StoreUnavailable):
                    if time.monotonic() >= self._due or self._refitter.family != self._family:
                        yield from self._look()
                    self._forecast()
                    self._publish_said()
                self._looked.set()
                yield self._due - time.monotonic()
        finally:
            with suppress(AdvisorError):
                self._publish_said()
                if self._work < COSTLY_SECONDS:
                    self._refitter.release()

    def _first_reading(self) -> Generator[float, None, list[Configure]]:
        events, refitter = read_events(self._store, self._study), self._refitter
        refitter.fetch()
        # A published outline may be old, so it neither refuses a run nor vouches that no loss has a name.
        stated, small = refitter.outline.loss_name, refitter.outline.runs <= QUICKLY_READ_RUNS
        if (stated is None and small) or not same_loss(stated, self._run.loss_name):
            yield from refitter.read()
        if self._run.parent and (published := self._store.fetch(self._study, self._said_name)):
            with suppress(ValueError):  # another release's
                self.said_before = serialization.decode(published.data, Said)
        with suppress(StoreUnavailable):  # records go to the spool
            self._store.check_writable()
        self._take(events, refitter.outline)
        if self._joined:  # the answer is late, and the run may even have ended
            self._check()
        return events

    def _look(self) -> Iterator[float]:
        """Fetch the shared fit, or make it if that falls to this run, and set the time of the next look."""
        began = time.thread_time()
        try:
            if self._refitter.family != self._family:
                left, self._refitter = self._refitter, Refitter(self._store, self._study, self._family)
                left.release()
            self._refitter.fetch()
            if self._refitter.hold(LEASE_MARGIN_SECONDS):
                yield from self._refitter.refit()
            self._take(read_events(self._store, self._study), self._refitter.outline)
            self._check()
            self._forecast()
        finally:
            self._work = time.thread_time() - began
            rest = pause(time.monotonic() - self._began, self._work)
            self._due = time.monotonic() + rest
        if self._refitter.holding:
            self._refitter.hold(rest + LEASE_MARGIN_SECONDS)

    def _take(self, events: list[Configure], outline: Outline) -> None:
        self.settings, self.outline = fold_settings([*events, *filter(None, [self._change])]), outline

    def _forecast(self) -> None:
        fit, curve, before = self._refitter.fit, self._curve, self.outlook
        name = self._refitter.outline.renamed.get(self._run.attempt, curve.run)
        spec = RunSpec.of(replace(curve, run=name))
        if fit is None:
            self._outlook = Outlook()
        elif fit is not self._outlook.fit or spec != self._outlook.spec:
            with beside_training():
                target = None
                with suppress(AdvisorError):  # the study has no target
                    target = fit.recommend()
                forecast = forecast_run(fit, spec)
                self._outlook = Outlook(fit, spec, forecast, target, forecast.recommendation)
                if before.forecast is None:
                    self._on_forecast()

    def _publish_said(self) -> None:
        said, self._unpublished = self._unpublished, None
        if said:
            self._store.publish(self._study, self._said_name, serialization.encode(said))

    @property
    def _family(self) -> str | None:
        return self._run.family

    @property
    def _said_name(self) -> str:
        return f"said/{self._run.run}/{self._run.name}"


def _describes(spec: RunSpec, curve: Curve) -> bool:
    """Estimates of the data and of the plan may waver a little."""
    alike = same_plan(spec.unique, curve.unique) and same_plan(spec.planned, standing_plan(curve))
    alike = alike and (dict(spec.sources), spec.choice) == (curve.sources, curve.choice)
    return alike and (spec.params, spec.score_name) == (curve.params, curve.score_name)
