"""One live run: its records, its refit process and its advice."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from multiprocessing.util import Finalize
from typing import Any, Self

import msgspec

from ..advice.stopping.cooldown import rate_factor
from ..advice.stopping.policy import RunAdvisor
from ..advice.stopping.study_forecast import RunSpec
from ..advice.stopping.verdict import Advice, Verdict
from ..api.claims import current_claim
from ..data.curves import Curve, rows_of
from ..data.metrics import is_loss, is_score, mode_of, parse_mode
from ..data.quantities import Quantity, parse_quantity
from ..data.recipes import family
from ..data.records import Observation, Run, Status, checked
from ..data.settings import Unit
from ..errors import AdvisorError
from ..forecast.schedule import COOLDOWN, Schedule
from ..store import Location, open_store
from ..store.history import require_loss, same_loss
from ..store.lineage import same_plan
from ..store.outbox import Outbox
from . import readout
from .alerts import Alert, Said, calls_for_a_stop, is_over, next_alert
from .console import Notices, describe, say
from .cooling import Cooling, parse_span
from .live_curve import LiveCurve
from .messages import Job, Reply, Request
from .refit_client import RefitClient
from .shared_fit import StudyAdvice
from .study_client import StudyClient

DEFAULT_LOSS = "val_loss"
# A run that sets its study's settings waits this long at most, so that one started just after finds them.
SETTINGS_SECONDS = 0.1
# A run that ends waits this long at most for its figures.
FIGURES_SECONDS = 1.7
# A long curve is judged again once it has grown by this share, which keeps the cost of `record` flat.
REJUDGED_SHARE = 0.001
# More points than a figure has pixels.
MOST_DRAWN = 2000


class Recorder:
    """Records one run of any training loop into a study, and advises it. Use it on one rank only.

    Mistakes raise here; once the run is under way, nothing does.

    Args:
        params: The model's size.
        unique: The distinct training data, in `unit`. Like `planned` and `seen`, it is summed over all ranks.
        monitor: The name of the loss, by default `val_loss`; or of a score, if the run is judged by that.
        score: The name of the score. With neither this nor `monitor`, a well-known one among `metrics`.
        mode: Whether the score's "max" or "min" is best. It is inferred for well-known names.
        state: The `state_dict()` in the checkpoint that the run resumes from.
        name: The run's name. A resume under a new one is a branch.
        default_name: The name if neither `name` nor `state` gives one.
        cooldown: Follow the advice on a cooldown: scale your rate by `rate_factor`, and end on `should_stop`.
        details: Further fields of the run's record, such as `config` and `devices`.
        length_option: The option that advice on the run's length names, of which one is `seen_per_length`.
        prefix: That of the keys in `scalars` and `summary`.
        **settings: What holds for the whole study, such as `classes`.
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
        default_name: str | None = None,
        monitor: str | None = None,
        score: str | None = None,
        mode: str | None = None,
        state: Mapping[str, Any] | None = None,
        cooldown: bool = False,
        details: Mapping[str, Any] | None = None,
        seen_per_step: float | None = None,
        length_option: str = "max_epochs",
        seen_per_length: float | None = None,
        prefix: str = "advisor/",
        **settings: Any,
    ) -> None:
        self.store, self.study, self.prefix = open_store(store), study, prefix
        self.schedule = None if schedule is None else Schedule.of(schedule)
        self.seen_per_step, self.seen_per_length = seen_per_step, seen_per_length
        self.length_option = length_option
        self.notices = Notices()
        #: Whether the refit process draws figures when the advice changes and at the end, into `drawing`.
        self.draws = False
        self.drawing: Any = None
        self.advice: Advice | None = None
        self.news: list[Alert] = []

        self._picks_score = monitor is None and score is None
        run = Run(
            params=parse_quantity(params, "params"),
            unique=parse_quantity(unique, "unique"),
            unit=unit,
            planned=None if planned is None else parse_quantity(planned, "planned"),
            schedule=self.schedule.name if self.schedule else None,
            recipe=recipe,
            claim=current_claim(),
            status="running",
            **_metric_fields(DEFAULT_LOSS if self._picks_score else monitor, score, mode),
            **(details or {}),
        )
        self._monitors_score = monitor is not None and monitor == run.score_name
        run, state = self._resume(run, state or {})
        self.cooling = Cooling.of(cooldown, state.get("cooldown"))
        if span := self.cooling.span:
            run = msgspec.structs.replace(run, planned=span[1], schedule=COOLDOWN)
        name = name or state.get("name") or default_name or f"run-{run.run[-6:]}"
        self.run = checked(msgspec.structs.replace(run, name=name))
        self._client = StudyClient(self.store, study, self.run)
        self._start = start = self._client.join({**settings, "unit": unit})
        self._said = msgspec.convert(state.get("said", {}), Said)
        if start.said and same_plan(start.said.planned, self.run.planned):
            self._said = start.said
        self._live = LiveCurve(state.get("trace", {}))
        self._last_seen = max(state.get("trace", {}).get("seen", ()), default=None)
        self._judged, self._looked = 0, False
        self._began = time.monotonic() - float(state.get("seconds", 0))
        self._lock = threading.RLock()

        self._outbox = Outbox(self.store, study, say)
        self._outbox.put(self.run, *filter(None, [start.change]))
        if start.change:
            self._outbox.flush(SETTINGS_SECONDS)
        say(readout.opening_line(study, self.run))
        self._study_advice = StudyAdvice(start.settings)
        with self.notices.surviving("read the study's fit"):
            if shared := start.shared_fit:
                self._study_advice = replace(
                    shared.advice_for(run.attempt, self.curve), settings=start.settings
                )
        with self._lock:
            self._asked = self._subject()
            self._refits = RefitClient.serving(self._request(), self._take_reply, self.notices)
            self._advise()
        # Unlike atexit, this also runs in a rank that multiprocessing started, and never in a fork of ours.
        self._at_exit = Finalize(None, self.close, ("failed", "its process ended"), exitpriority=0)

    def record(
        self,
        seen: float,
        loss: float | None = None,
        *,
        score: float | None = None,
        metrics: Mapping[str, float] | None = None,
        lr: float | None = None,
        train_loss: float | None = None,
    ) -> Advice:
        """Store a validation and judge the run with it. This waits for neither the store nor a refit.

        `metrics` are the validation's scalars by name, which may include the loss and the score.
        """
        with self._lock, self.notices.surviving("record a validation"):
            if self.run.status != "running":
                raise AdvisorError("the recorder is closed")
            if self._last_seen is not None and (seen := float(seen)) < self._last_seen:
                raise AdvisorError(
                    f"seen went back from {self._last_seen:g} to {seen:g}; give the total so far"
                )
            if seen != self._last_seen:
                loss, score, others = self._sort_metrics(loss, score, metrics or {})
                values = {"seen": seen, "loss": loss, "score": score, "lr": lr, "train_loss": train_loss}
                numbers: dict[str, Any] = {k: None if v is None else float(v) for k, v in values.items()}
                observation = Observation(
                    attempt=self.run.attempt,
                    has_loss=loss is not None,
                    metrics=others,
                    seconds=self.seconds,
                    **numbers,
                )
                self._outbox.put(observation)
                self._live.add(observation)
                self._last_seen = observation.seen
                grown = len(self._live) - self._judged
                sudden = not math.isfinite(observation.loss or 0.0) or seen >= (self.run.planned or math.inf)
                if grown > REJUDGED_SHARE * self._judged or (grown and sudden and not self.should_stop):
                    self._advise(just_validated=True)
        return self.advice or Advice(Verdict.UNKNOWN, "No advice could be worked out.")

    def cool(self, start: Quantity, end: Quantity) -> None:
        """Commit the run to a decay between these amounts of data seen. Its plan then ends with the decay."""
        with self._lock:
            self.cooling.span = parse_span((start, end))
            self.revise(planned=self.cooling.span[1], schedule=COOLDOWN)

    def rate_factor(self, seen: float) -> float:
        """What to multiply the learning rate by for the step that comes after `seen`; 1 before a cooldown."""
        return rate_factor(seen, *self.cooling.span) if self.cooling.span else 1.0

    def revise(self, **changes: Any) -> None:
        """Correct what was said of the run at its start, such as `planned` or `monitor`."""
        with self._lock, self.notices.surviving("revise the run"):
            if names := {key: changes.pop(key) for key in ("monitor", "score", "mode") if key in changes}:
                was = {"monitor": self.run.loss_name, "score": self.run.score_name, "mode": None}
                if names.keys().isdisjoint(("score", "mode")) and self.run.score_name:
                    was["mode"] = self.run.mode
                changes |= _metric_fields(**was | names)
                self._picks_score = False
            self.run = checked(self.run.revised(**changes))
            self._outbox.put(self.run)
            self._inform_refits()
            try:
                require_loss(self.study, self._start.loss_name, self.run.loss_name)
            except AdvisorError as error:
                self.notices.once("loss", f"{error}. This run is recorded, and kept out of the study's fits.")

    def close(self, status: Status | None = None, reason: str | None = None) -> None:
        """End the run. It counts as stopped if it fell short of `planned`, and else as finished."""
        with self._lock:
            if self.run.status != "running":
                return
            self._at_exit.cancel()
            orderly = status not in ("failed", "preempted")
            if orderly and len(self._live) > self._judged:
                self._advise()
            if self.advice and self.advice.verdict == Verdict.DIVERGED and status != "preempted":
                status, reason = "diverged", self.advice.reason
            short = len(self._live) and self.run.planned and not self.curve.finished
            self.revise(status=status or ("stopped" if short else "finished"), reason=reason)
        with self.notices.surviving("close the run"):
            # Runs that are shorter than a refit would otherwise never leave one for those that follow.
            last_refit = orderly and self._start.has_runs and not self._looked
            if orderly and self.draws and len(self._live):
                self._refits.draw(self._request(figures=True), FIGURES_SECONDS)
            if not last_refit:
                self._refits.close()
            with self._client.leaving(self.run.recipe, None if last_refit else self._refits.holder):
                self._outbox.close()
            if last_refit:
                self._refits.finish(replace(self._request(), last=True))

    def state_dict(self, seen: float | None = None) -> dict[str, Any]:
        """Built-in types only, so that a checkpoint still loads with `weights_only`. It takes no lock."""
        run = self.run
        return {
            "run": run.run,
            "attempt": run.attempt,
            "name": run.name,
            "study": self.study,
            "claim": run.claim,
            "identity": _identity(run),
            "loss_name": run.loss_name,
            "score_name": run.score_name,
            "seen": float(seen or self._last_seen or run.resumed_at),
            "seconds": self.seconds,
            "said": msgspec.to_builtins(self._said),
            "trace": self._live.saved(),
            "cooldown": self.cooling.state(),
        }

    @property
    def should_stop(self) -> bool:
        """The advice's, but for a run that has merely reached its end or that waits for its cooldown's."""
        if self.advice is None:
            return False
        cooled = self.cooling.ends_run(self.advice, self._last_seen or 0.0)
        return calls_for_a_stop(self.advice, self.curve) if cooled is None else cooled

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def curve(self) -> Curve:
        return self._live.curve(self.run, self._study_advice.settings.params_convention)

    @property
    def sentence(self) -> str:
        return self.advice.message if self.advice else ""

    @property
    def scalars(self) -> dict[str, float]:
        """The advice as numbers for a logger, under `prefix`."""
        seen = self._last_seen or 0.0
        values = readout.scalars(self.advice, self._study_advice) if self.advice else {}
        values |= {"T": seen, "epochs": seen / self.run.unique}
        return {self.prefix + name: value for name, value in values.items()}

    @property
    def summary(self) -> dict[str, Any]:
        """The advice in words, and what the run is, under `prefix`."""
        run = self.run
        texts = readout.summary(self.advice, self._study_advice) if self.advice else {}
        facts = {"study": self.study, "recipe": run.recipe, "params": run.params, "unique": run.unique}
        return {self.prefix + name: value for name, value in (texts | facts).items()}

    def _resume(self, run: Run, state: Mapping[str, Any]) -> tuple[Run, Mapping[str, Any]]:
        """The run as a resume of `state`, and as much of the state as holds for it."""
        if state.get("identity", _identity(run)) != _identity(run):
            self.notices.once(
                "state", "the checkpoint had other params or unique data, so this is a new run."
            )
            return msgspec.structs.replace(run, warm_start=True), {}
        run = msgspec.structs.replace(run, resumed_at=state.get("seen", 0.0))
        trace = dict(state.get("trace", {}))
        # The first release named no metric in its state, and kept a monitored score as the loss.
        loss_name = state.get("loss_name", run.loss_name or run.score_name)
        if trace and "score" not in trace and loss_name is not None and loss_name == run.score_name:
            rows, loss_name = len(trace["seen"]), None
            trace |= {"score": trace["loss"], "loss": [math.nan] * rows, "has_loss": [0.0] * rows}
        if state.get("study", self.study) != self.study or not same_loss(loss_name, run.loss_name):
            return run, {}
        if run.score_name not in (None, state.get("score_name", run.score_name)):
            trace.pop("score", None)
        links = {"run": state.get("run", run.run), "parent": state.get("attempt")}
        run = msgspec.structs.replace(run, claim=run.claim or state.get("claim"), **links)
        return run, {**state, "trace": trace}

    def _sort_metrics(
        self, loss: float | None, score: float | None, metrics: Mapping[str, float]
    ) -> tuple[float | None, float | None, dict[str, float | None]]:
        """The loss, the score and the rest. A name that the run has not given yet is taken from `metrics`."""
        others: dict[str, float | None] = {}
        for key, value in metrics.items():
            with suppress(TypeError, ValueError, RuntimeError):  # not a scalar
                others[str(key)] = float(value)
        run = self.run
        candidates = [key for key in others if "train" not in key.lower()]
        if run.score_name is None and score is not None:
            raise AdvisorError("the score needs a name; give the Recorder score='val_acc', for example")
        if self._picks_score and (found := next(filter(is_score, candidates), None)):
            self.revise(score=found)
        score = others.pop(self.run.score_name or "", score)
        if run.loss_name is None:
            if (
                score is None and self._monitors_score
            ):  # the value that comes second is the one that is monitored
                return None, loss, others
            losses = sorted(
                filter(is_loss, candidates), key=lambda x: not same_loss(x, self._start.loss_name)
            )
            if found := DEFAULT_LOSS if loss is not None else next(iter(losses), None):
                self.revise(monitor=found)
        return others.pop(self.run.loss_name or "", loss), score, others

    def _advise(self, *, just_validated: bool = False) -> None:
        with self._lock, self.notices.surviving("work out advice"):
            curve, study = self.curve, self._study_advice
            self._judged = len(curve.seen)
            advisor = RunAdvisor(
                schedule=self.cooling.schedule(curve) if self.cooling.span else self.schedule,
                tolerance=study.settings.tolerance,
                metric=curve.loss_name,
                seen_per_step=self.seen_per_step,
                length_option=self.length_option,
                seen_per_length=self.seen_per_length,
                cooldown=self.cooling.options,
            )
            comparable = same_loss(self._start.loss_name, curve.loss_name)
            advice = advisor.advise(curve, study.forecast if comparable and not self.cooling.span else None)
            if not just_validated:  # a resume may be past its last validation, or have a decay of its own
                advice = replace(advice, cooldown=None)
            elif span := self.cooling.begin(advice):
                self.cool(*span)
            self.advice = self.cooling.applied_to(advice)
            self._said, alert = next_alert(self._said, self.advice, curve, self.sentence)
            if alert:
                say(alert.message)
                self.news.append(alert)
                self._client.note(self._said)
            self._inform_refits(figures=bool(alert and self.draws and not is_over(curve)))

    def _subject(self) -> tuple[object, ...]:
        """What the refit process's replies depend on."""
        return RunSpec.of(self.curve), self.run.recipe, self.run.config, self.run.score_name

    def _inform_refits(self, *, figures: bool = False) -> None:
        if self.run.status == "running" and (self._subject() != self._asked or figures):
            self._asked = self._subject()
            self._refits.ask(self._request(figures=figures))

    def _request(self, *, figures: bool = False) -> Request:
        curve = self.curve
        rows, advice = len(curve.seen), self.advice if figures and self.draws and len(curve.seen) else None
        step = math.ceil(rows / MOST_DRAWN) if advice else max(rows, 1)
        job = Job(self.store.address, self.study, family(self.run.recipe))
        thinned = rows_of(curve, slice((rows - 1) % step, None, step))
        return Request(job, self.run.attempt, thinned, advice)

    def _take_reply(self, reply: Reply) -> None:
        if reply.failure and (reply.drawn or self.run.status == "running"):
            self.notices.failed(*reply.failure)
        if reply.drawing is not None:
            self.drawing = reply.drawing
        if reply.study:
            with self._lock:
                first = reply.study.forecast and not self._study_advice.forecast
                self._study_advice, self._looked = reply.study, True
                # The next validation may be hours away, and advice on the plan should not wait for it.
                if (first or not len(self._live)) and self.run.status == "running":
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


def _identity(run: Run) -> list[Any]:
    return [run.params, run.unique, run.unit]


def _metric_fields(monitor: str | None, score: str | None, mode: str | None) -> dict[str, Any]:
    """Those of the run's record. A monitor that is no loss is the score."""
    mode = None if mode is None else parse_mode(mode)
    if monitor and score in (None, monitor) and (score or is_score(monitor) or mode == "max"):
        monitor, score = None, monitor
    if score and not (mode := mode or mode_of(score)):
        raise AdvisorError(f"is a higher or a lower {score} better? Give mode='max' or mode='min'")
    return {"loss_name": monitor, "score_name": score, "mode": mode if score else None}
