"""One live run of any training loop: its validations go to the study, and advice comes back."""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from multiprocessing.util import Finalize
from typing import Any, Self

import msgspec

from ..advice.stopping.cooldown import rate_factor
from ..advice.stopping.judge import judge
from ..advice.stopping.options import OWN_AVERAGING, Options
from ..advice.stopping.verdict import Advice, Verdict
from ..api.claims import current_claim, sets_hyperparameters
from ..data.curves import Curve, rows_of
from ..data.quantities import Quantity, parse_quantity
from ..data.records import Observation, Run, Status, checked
from ..data.secrets import mask_label, safe_config
from ..data.settings import Unit
from ..data.sources import FROM_SOURCES, parse_sources
from ..errors import AdvisorError
from ..forecast.schedule import COOLDOWN, Schedule
from ..store import Location, open_store
from ..store.lineage import same_plan
from . import readout, tuners
from .alerts import Alert, Said, calls_for_a_stop, is_over, next_alert
from .console import Notices, describe, say
from .cooling import Cooling, parse_span
from .live_curve import LiveCurve
from .membership import Membership
from .metric_roles import MetricRoles
from .resume import identity, resume

# More points than a figure has pixels.
MOST_DRAWN = 2000


class Recorder:
    """Records one run of any training loop into a study, and advises it. Use it on one rank only.

    Mistakes raise here; once the run is under way, nothing does. A mistake that only a slow database can
    show, such as another unit than the study's, is then printed, and the run is kept out of the fits.

    Args:
        params: The model's size.
        unique: The distinct training data, in `unit`. Like `planned` and `seen`, it is summed over all ranks.
        sources: A mixture's scarce sources, as `{"code": {"unique": "2B", "weight": 0.2}}`. The rest of the
            weight is data that never repeats. With these, `unique` may be left out.
        base_model: The name of the pretrained model that the run starts from.
        validation_size: The number of examples in the validation set, which sets the noise of a score.
        monitor: The name of the loss, by default `val_loss`; or of a score, if the run is judged by that.
        score: The name of the score. With neither this nor `monitor`, a well-known one among `metrics`.
        mode: Whether the score's "max" or "min" is best. It is inferred for well-known names.
        state: The `state_dict()` in the checkpoint that the run resumes from.
        name: The run's name. A resume under a new one is a branch.
        default_name: The name if neither `name` nor `state` gives one; by default an Optuna trial's number.
        cooldown: Follow the advice on a cooldown: scale your rate by `rate_factor`, and end on `should_stop`.
        under_way: Training has begun, so a mismatch with the study is printed instead of raised.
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
        unit: Unit,
        unique: Quantity | None = None,
        sources: Mapping[str, Any] | None = None,
        base_model: str | None = None,
        validation_size: Quantity | None = None,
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
        under_way: bool = False,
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
        Options(seen_per_step=seen_per_step)  # it checks its values
        self.notices = Notices()
        #: Whether figures are drawn when the advice changes and at the end, into `drawing`.
        self.draws = False
        self.drawing: Any = None
        #: The paths of the saved weights by the data seen, and how to add weight averaging; see `Options`.
        self.saved: Mapping[float, str] | None = None
        self.averaging: str | None = OWN_AVERAGING
        #: By `time.monotonic`.
        self.closed_at: float | None = None
        self.advice: Advice | None = None
        self.news: list[Alert] = []

        self._roles = MetricRoles(monitor, score, mode)
        if unique is None and not sources:
            raise AdvisorError("give `unique=`, the distinct training data, or for a mixture `sources=`")
        sampled: dict[str, Any] = {}
        with self.notices.surviving("read the tuner's settings"):
            sampled, default_name = tuners.sampled_settings(), default_name or tuners.trial_name()
        facts: dict[str, Any] = {
            "unique_source": FROM_SOURCES if unique is None else None,
            "base_model": base_model,
            "validation_size": validation_size and parse_quantity(validation_size, "validation_size"),
            **(details or {}),
        }
        facts["config"] = sampled | dict(facts.get("config", {}))
        run = Run(
            params=parse_quantity(params, "params"),
            unique=1.0 if unique is None else parse_quantity(unique, "unique"),
            sources=parse_sources(sources),
            unit=unit,
            planned=None if planned is None else parse_quantity(planned, "planned"),
            schedule=self.schedule.name if self.schedule else None,
            recipe=recipe,
            claim=current_claim(),
            status="running",
            **self._roles.fields,
            **facts,
        )
        run, state = resume(_valid(run), state or {}, self.store, study, self.notices)
        self.cooling = Cooling.of(cooldown, state.get("cooldown"))
        if span := self.cooling.span:
            run = msgspec.structs.replace(run, planned=span[1], schedule=COOLDOWN)
        stem = (run.choice or "run").rpartition("/")[2].replace(" ", "")
        name = name or state.get("name") or default_name or f"{stem}-{run.run[-6:]}"
        self._live = LiveCurve(state.get("trace", {}))
        self._last_seen = max(state.get("trace", {}).get("seen", ()), default=None)
        self.run = _valid(msgspec.structs.replace(run, name=name).after(self._last_seen or 0.0))
        self._last_row: Observation | None = None  # of this attempt
        self._said = msgspec.convert(state.get("said", {}), Said)
        self._began = time.monotonic() - float(state.get("seconds", 0))
        # The thread judges the run too, when the study's forecast comes late.
        self._lock, self._open = threading.RLock(), False

        self._member = Membership(self.store, study, self.run, settings, self.notices)
        self._member.join(self.curve, self._forecast_arrived, under_way=under_way)
        with self._lock:
            say(readout.opening_line(study, self.run, self._member.outline))
            self._mention_withheld(sampled)
            if reason := state.get("kept_out"):
                self.keep_out(reason)
            self._open = True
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

        `metrics` are the validation's scalars by name, which may include the loss and the score. A second
        call with the same `seen` fills in that point.
        """
        with self._lock, self.notices.surviving("record a validation"):
            if not self._open:
                raise AdvisorError("the recorder is closed")
            seen, last = float(seen), self._last_seen
            if last is not None and seen < last:
                raise AdvisorError(f"seen went back from {last:g} to {seen:g}; give the total so far")
            # A resume may repeat its checkpoint's validation, or go on at rate 0 after its cooldown.
            if (seen != last or self._last_row) and not self.cooling.is_over(self.run.resumed_at):
                self._add(seen, loss, score, metrics or {}, lr=lr, train_loss=train_loss)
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
        """Correct what was said of the run at its start, such as `planned`, `unique` or `monitor`."""
        with self._lock, self.notices.surviving("revise the run"):
            if names := {key: changes.pop(key) for key in ("monitor", "score", "mode") if key in changes}:
                changes |= self._roles.revise(**names)
            self.run = _valid(self.run.revised(**changes).after(self._last_seen or 0.0))
            self._member.revise(self.run)

    def keep_out(self, reason: str) -> None:
        """Keep the run out of the study's fits, and say why. It is still recorded and judged by its curve."""
        with self._lock, self.notices.surviving("keep the run out of the fits"):
            self._member.keep_out(reason)

    def flush(self, seconds: float = 30.0) -> bool:
        """Wait until all that was recorded is in the store or its spool; False if time ran out."""
        return self._member.outbox.flush(seconds)

    def close(self, status: Status | None = None, reason: str | None = None) -> None:
        """End the run. It counts as stopped if it fell short of `planned`, and else as finished."""
        with self._lock:
            if not self._open:
                return
            self._open, self.closed_at = False, time.monotonic()
            self._at_exit.cancel()
            orderly = status not in ("failed", "preempted")
            if self.advice and self.advice.verdict == Verdict.DIVERGED and status != "preempted":
                status, reason = "diverged", self.advice.reason
            short = len(self._live) and self.run.planned and not self.curve.finished
            self.revise(status=status or ("stopped" if short else "finished"), reason=reason)
        with self.notices.surviving("close the run"):
            self._member.outbox.close()
        if orderly:
            self._draw()

    def state_dict(self, seen: float | None = None) -> dict[str, Any]:
        """Built-in types only, so that a checkpoint still loads with `weights_only`. It takes no lock."""
        run = self.run
        return {
            "run": run.run,
            "attempt": run.attempt,
            "name": run.name,
            "study": self.study,
            "claim": run.claim,
            "identity": identity(run),
            "unique_source": run.unique_source,
            "sources": msgspec.to_builtins(run.sources),
            "base_model": run.base_model,
            "kept_out": self._member.kept_out,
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
        cooled = self.cooling.ends_run(self.advice, max(self._last_seen or 0.0, self.run.resumed_at))
        return calls_for_a_stop(self.advice, self.curve) if cooled is None else cooled

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def curve(self) -> Curve:
        return self._live.curve(self.run, self._member.settings.params_convention)

    @property
    def sentence(self) -> str:
        return self.advice.message if self.advice else ""

    @property
    def scalars(self) -> dict[str, float]:
        """The advice as numbers for a logger, under `prefix`."""
        seen = self._last_seen or 0.0
        values = readout.scalars(self.advice, self._member.outlook) if self.advice else {}
        values |= {"T": seen, "epochs": seen / self.run.epoch_size}
        return {self.prefix + name: value for name, value in values.items()}

    @property
    def summary(self) -> dict[str, Any]:
        """The advice in words, and what the run is, under `prefix`."""
        run = self.run
        texts = readout.summary(self.advice, self._member.outlook) if self.advice else {}
        facts = {"study": self.study, "recipe": run.recipe, "params": run.params, "unique": run.unique}
        facts |= {"base_model": run.choice} if run.choice else {}
        return {self.prefix + name: value for name, value in (texts | facts).items()}

    def _mention_withheld(self, sampled: Mapping[str, Any]) -> None:
        kept = safe_config(sampled, self._member.settings.keep_text)
        names = [name for name, x in sampled.items() if isinstance(x, str) and mask_label(name) not in kept]
        if names:
            say(f"a tuner's text might be secret, so is left out. To store it, pass `keep_text={names}`.")

    def _add(
        self, seen: float, loss: float | None, score: float | None, metrics: Mapping[str, float], **more: Any
    ) -> None:
        earlier = self._last_row if seen == self._last_seen else None
        study_loss = self._member.outline.loss_name if self._member.outline else None
        named, loss, score, others = self._roles.sort(loss, score, metrics, study_loss)
        if named:
            self.revise(**named)
        values = {"loss": loss, "score": score, "seconds": self.seconds, **more}
        given: dict[str, Any] = {name: float(x) for name, x in values.items() if x is not None}
        row = earlier or Observation(attempt=self.run.attempt, seen=seen, loss=None, has_loss=False)
        row = msgspec.structs.replace(
            row,
            has_loss=row.has_loss or loss is not None,
            metrics=row.metrics | others,
            recorded=time.time(),
            **given,
        )
        self._member.add(row)
        self._last_seen, self._last_row, self.run = seen, row, self.run.after(seen)
        if loss is not None or score is not None or earlier:
            self._live.add(row)
            self._advise(just_validated=True)

    def _advise(self, *, just_validated: bool = False) -> None:
        with self.notices.surviving("work out advice"):
            curve, cooling = self.curve, self.cooling
            self._member.follow(curve)
            options = Options(
                schedule=cooling.schedule(curve) if cooling.span else self.schedule,
                tolerance=self._member.settings.tolerance,
                seen_per_step=self.seen_per_step,
                length_option=self.length_option,
                seen_per_length=self.seen_per_length,
                cooldown=cooling.options,
                saved=self.saved,
                averaging=self.averaging,
            )
            advice = judge(curve, None if cooling.span else self._member.outlook.forecast, options)
            if sets_hyperparameters(self.run.claim):  # the sweep chose them, to learn from them
                advice = replace(advice, retuning=None)
            if not just_validated:  # a resume may be past its last validation, or have a decay of its own
                advice = replace(advice, cooldown=None)
            elif span := cooling.begin(advice):
                self.cool(*span)
                curve = self.curve
            self.advice = cooling.applied_to(advice)
            self._speak(self.advice, curve)

    def _speak(self, advice: Advice, curve: Curve) -> None:
        if earlier := self._member.said_before:
            self._member.said_before = None
            if same_plan(earlier.planned, self.run.planned):
                self._said = earlier
        self._said, alert = next_alert(self._said, advice, curve)
        if alert:
            say(alert.message)
            self.news.append(alert)
            self._member.note(self._said)
            if not is_over(curve):
                self._draw()

    def _draw(self) -> None:
        if self.draws and self.advice and (rows := len(self._live)):
            with self.notices.surviving("draw the figures"):
                from ..report.wandb_panels import draw

                outlook, step = self._member.outlook, math.ceil(rows / MOST_DRAWN)
                thinned = rows_of(self.curve, slice((rows - 1) % step, None, step))
                self.drawing = draw(thinned, self.advice, outlook.fit, outlook.recommendation)

    def _forecast_arrived(self) -> None:
        """The first validation may be hours away, and advice on the plan should not wait for it."""
        with self._lock:
            if self._open and self._last_row is None:
                self._advise()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.close(*ending_of(error))


def _valid(run: Run) -> Run:
    """With all the text of its `config`, since the study has yet to say which of that may be stored."""
    return checked(run, keep_text=[str(name) for name in run.config])


def ending_of(error: BaseException | None) -> tuple[Status | None, str | None]:
    """Lightning, and handlers like its own, answer SIGTERM with a `SystemExit`."""
    if error is None:
        return None, None
    if isinstance(error, SystemExit | KeyboardInterrupt):
        return "preempted", type(error).__name__
    if (optuna := sys.modules.get("optuna")) and isinstance(error, optuna.TrialPruned):
        return "stopped", "pruned by Optuna"
    return "failed", describe(error)
