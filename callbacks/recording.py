"""Rank 0's part: describing the Trainer's run to a `Recorder`, and keeping that description true."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lightning.pytorch import Trainer

from advisor.data.curves import FINISHED_SHARE
from advisor.forecast.schedule import Schedule
from advisor.live.console import Notices
from advisor.live.recorder import Recorder, ending_of

from . import naming
from .counting.data import Measure
from .counting.loaders import global_batch_size
from .counting.params import count_params
from .loggers import Publisher
from .options import Options
from .schedule.horizon import Horizon
from .schedule.length import Length
from .schedule.rates import Rates

# An estimate of the planned length is stored again only when it has moved by this share.
REVISED_SHARE = 0.005


@dataclass(frozen=True)
class Start:
    """What an attempt has learned by the end of its first batch."""

    state: dict[str, Any]
    first_step: int
    validation_mark: str
    measure: Measure
    counted: int | None  # on this rank; None if reading it would wait for a device
    flops: float | None


class Recording:
    def __init__(
        self, trainer: Trainer, options: Options, start: Start, rates: Rates, notices: Notices
    ) -> None:
        self._trainer, self._options, self._rates, self._notices = trainer, options, rates, notices
        module, measure = trainer.lightning_module, start.measure
        self._horizon = Horizon(trainer, start.first_step)
        self._length = Length(trainer, self._horizon, start.counted, measure.per_example)
        default = naming.study_name(module, options.monitor, measure.unit, start.validation_mark)
        self._study = options.study or default
        details = self._sizes(start)
        params = details.pop("params")
        self._identity = [float(params), float(measure.unique), measure.unit]
        state = self._resume(start.state)

        read = self._read_schedule()
        schedule = options.schedule or read
        family = options.schedule.name if options.schedule else rates.family(schedule)
        tuning = {"lr": rates.peak, "batch_size": global_batch_size(trainer)}
        details["config"] = naming.hyperparameters(trainer) | {k: v for k, v in tuning.items() if v}
        self.recorder = Recorder(
            options.address,
            self._study,
            params=params,
            unique=measure.unique,
            planned=self._length.plan(),
            schedule=schedule,
            recipe=options.recipe or state.get("recipe") or naming.recipe_name(trainer, family),
            name=options.name or state.get("name") or naming.run_name(trainer),
            monitor=options.monitor,
            state=state,
            details=details,
            seen_per_step=self._length.per_step,
            unit=measure.unit,
            **{name: value for name, value in options.settings.items() if name != "unit"},
        )
        self._publisher = Publisher(trainer, self.recorder)
        with notices.surviving("publish the early word"):
            self._check_last_validation()
            self._publisher.publish()

    def validated(self, counted: int, loss: float, train_loss: float | None) -> None:
        self._length.update(counted)
        with self._notices.surviving("work out the rest of the plan"):
            self._revise_plan()
        self.recorder.record(self._length.seen, loss, lr=self._rates.now, train_loss=train_loss)
        self._publisher.publish()

    def state(self, counted: int) -> dict[str, Any]:
        return self.recorder.state_dict(self._length.before + counted) | {
            "study": self._study,
            "identity": self._identity,
            "step": self._trainer.global_step,
            "recipe": self.recorder.run.recipe,
            "rates": self._rates.known,
        }

    def end(self, counted: int, error: BaseException | None) -> None:
        recorder, length = self.recorder, self._length
        length.update(counted)
        if error is not None:
            recorder.close(*ending_of(error))
        elif self._trainer.should_stop and not length.reached(recorder.run.planned):
            ours = self._options.stop and recorder.should_stop
            recorder.close("stopped", recorder.sentence if ours else "the Trainer was told to stop")
        else:
            if recorder.run.planned != length.seen > 0:
                recorder.revise(planned=length.seen)
            recorder.close("finished")
        self._publisher.publish()

    def _sizes(self, start: Start) -> dict[str, Any]:
        given, counted = self._options.params, count_params(self._trainer.lightning_module)
        params = given or counted.total
        # Tokens that we count ourselves are known to follow 6 * params * seen.
        flops = start.flops if start.measure.unit == "examples" or callable(self._options.count) else None
        return {
            "params": params,
            "trainable_params": None if given else counted.trainable,
            "embedding_params": None if given else counted.embedding,
            "flops_factor": flops / (params * start.counted) if flops and start.counted else None,
            "unique_source": start.measure.unique_source,
            "devices": self._trainer.world_size,
        }

    def _resume(self, state: dict[str, Any]) -> dict[str, Any]:
        """The recorder's state. A checkpoint that goes on with other data or params starts a new run."""
        if state.get("identity") == self._identity:
            self._length.before, self._rates.known = state["seen"], state["rates"]
            return state if state["study"] == self._study else {"seen": state["seen"]}
        if state:
            self._notices.once(
                "state", "the checkpoint had other params or unique data, so this is a new run."
            )
        elif self._horizon.done > 1:
            self._length.estimate_before()
            self._notices.once(
                "state", "the checkpoint has no count of the data seen; steps stand in for it."
            )
        return {"seen": self._length.before}

    def _revise_plan(self) -> None:
        recorder, planned = self.recorder, self._length.plan()
        before, schedule = recorder.run.planned, recorder.schedule
        recorder.seen_per_step = self._length.per_step
        if planned and not (before and abs(planned / before - 1) < REVISED_SHARE):
            recorder.revise(planned=planned)
        if self._options.schedule is not None:
            return
        if self._rates.surprising(self._horizon.done - 1):
            schedule = None
        elif schedule is None and planned and not before:
            schedule = self._read_schedule()
        if schedule is not recorder.schedule:
            recorder.schedule = schedule
            recorder.revise(schedule=schedule.name if schedule else None)

    def _read_schedule(self) -> Schedule | None:
        with self._notices.surviving("read the coming schedule; pass schedule="):
            return self._rates.read(self._horizon)
        return None

    def _check_last_validation(self) -> None:
        last, total = self._horizon.last_validation(), self._horizon.done + (self._horizon.left() or 0)
        if last == 0:
            self._notices.once("validation", "this run never validates, so there will be nothing to record.")
        elif last is not None and last < FINISHED_SHARE * total:
            self._notices.once(
                "validation",
                f"the last validation comes after batch {last:,} of {total:,}, so the final loss will not be "
                "recorded; make the run's length a multiple of the validation interval.",
            )
