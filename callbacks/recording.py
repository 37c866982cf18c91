"""Rank 0's part: describing the Trainer's run to a `Recorder`, and keeping that description true."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from advisor.advice.stopping.sentences import too_short
from advisor.data.curves import FINISHED_SHARE
from advisor.live.console import Notices
from advisor.live.recorder import Recorder, ending_of

from . import naming
from .counting.batches import on_device
from .counting.loaders import global_batch_size
from .loggers import Publisher, key_prefix
from .loop import Loop
from .monitor import Monitor
from .options import Options
from .schedule.rates import SAME_PEAK, Rates
from .start import Start

# An estimate of the planned length is stored again only when it has moved by this share.
REVISED_SHARE = 0.005
_READ_SCHEDULE = "read the coming schedule; pass schedule="


class Recording:
    """Make it once `start` is ready. `state` is from the checkpoint."""

    def __init__(
        self,
        loop: Loop,
        options: Options,
        start: Start,
        state: dict[str, Any],
        monitor: Monitor,
        logged: Iterable[str],
        rates: Rates,
        notices: Notices,
    ) -> None:
        self._loop, self._options, self._start, self._monitor = loop, options, start, monitor
        self._rates, self._notices, self._horizon, self._length = rates, notices, start.horizon, start.length
        self._logged = dict.fromkeys(logged)
        self._watched = monitor.choose(self._logged)

        unit, unique, counted = start.counting.unit, start.unique.result(), start.params
        self._length.estimate(unique.per_example)
        params = options.params or counted.total
        # The same networks keep the size that they were first given. Older releases counted all of them.
        if state and not options.params and start.held_params == state.get("held", state["identity"][0]):
            params = state["identity"][0]
        self._params = params
        self._identity = [float(params), float(unique.size), unit]
        state, self._origin = self._resume(state)
        #: Whether the run has a value of its loss or its score.
        self.has_values = "trace" in state
        self._regularisation = naming.regularisation(loop, start.layers)

        read = None
        with notices.surviving(_READ_SCHEDULE):
            read = rates.read()
        self._family = options.schedule.name if options.schedule else rates.family(read)
        loggers, prefix = loop.loggers(), key_prefix(monitor.label, is_first=loop.is_first_advisor)
        self.recorder = Recorder(
            options.address,
            start.study.result(),
            params=params,
            unique=unique.size,
            planned=self._length.plan(),
            schedule=options.schedule or read,
            recipe=options.recipe or state.get("recipe") or self._default_recipe(),
            name=options.name,
            default_name=loggers.run_name(),
            monitor=self._watched.loss,
            score=self._watched.score,
            mode=self._watched.mode,
            state=state | {"seconds": state.get("seconds", 0) + time.monotonic() - start.time},
            cooldown=options.stop == "cooldown" and not options.cooldown,
            details={
                "trainable_params": None if options.params else counted.trainable,
                "embedding_params": None if options.params else counted.embedding,
                "flops_factor": None if on_device(start.counting.first) else self._flops_factor(),
                "unique_source": unique.source,
                "devices": loop.world_size,
                "warm_start": self._origin is not None,
                "config": self._config(unit, state),
            },
            seen_per_step=self._length.per_step,
            prefix=prefix,
            **self._length_option(),
            unit=unit,
            **{name: value for name, value in options.settings.items() if name != "unit"},
        )
        self._publisher = Publisher(loggers, self.recorder, prefix)
        with notices.surviving("check the run's plan"):
            self._revise_cooldown()
            self._check_plan()
            self._publisher.publish()

    def validated(self, counted: int, metrics: dict[str, float], train_loss: float | None) -> None:
        self._length.update(counted)
        self._rates.update()
        with self._notices.surviving("work out the rest of the plan"):
            self._revise_cooldown()
            self._revise_plan()
            self._revise_details()
        if not (self.has_values and metrics.keys() <= self._logged.keys()):
            self._revise_watched(metrics)
        loss, score = (metrics.get(name) if name else None for name in self._watched[:2])
        self.has_values |= loss is not None or score is not None
        if metrics:
            seen, lr = self._length.seen, self._rates.now
            self.recorder.record(seen, loss, score=score, lr=lr, train_loss=train_loss, metrics=metrics)
            self._publisher.publish()

    def orders(self) -> tuple[bool, tuple[int, int] | None]:
        """Whether to stop, and the steps of a cooldown that the recorder has committed to."""
        recorder, step, each = self.recorder, self._loop.position.step, self._length.per_step
        if not (recorder.cooling.span and each):
            return recorder.should_stop, None
        left = round((recorder.cooling.span[1] - self._length.seen) / each)
        return recorder.should_stop, (step, step + max(left, 1))

    def epoch_ended(self) -> None:
        """A stream may turn out to be shorter than its length had promised."""
        loop, horizon = self._loop, self._horizon
        if loop.at_last_batch or loop.told_to_stop or horizon.left() == 0 or not horizon.place:
            return
        promised = horizon.has_epochs and horizon.epoch == loop.epoch_batches
        horizon.epoch_ended()
        if promised:
            validations = loop.validations(None, horizon.epoch)
            outcome = ", so the run never validates" if validations and not validations.number else ""
            self._notices.once(
                "length",
                f"the training data ended after {horizon.place:,} of the {loop.epoch_batches:,.0f} batches "
                f"that its length promised{outcome}. Correct the dataset's __len__, or remove it.",
            )

    def state(self, counted: int) -> dict[str, Any]:
        self._length.update(counted)
        self._remember_weights()
        run = self.recorder.run
        own = {
            "held": self._start.held_params,
            "step": self._loop.position.step,
            "recipe": run.recipe,
            "measured": {key: run.config.get(key) for key in ("lr", "batch_size", "seen_per_step")},
        }
        return self.recorder.state_dict(self._length.seen) | self._rates.state() | own

    def end(self, counted: int, error: BaseException | None, *, cooled: bool) -> None:
        recorder, length = self.recorder, self._length
        length.update(counted)
        if error is not None:
            recorder.close(*ending_of(error))
        elif self._loop.told_to_stop and not (cooled or length.reached(recorder.run.planned)):
            ours = self._options.stop and recorder.should_stop
            # A warning is given once, so after a resume it may be in an earlier job's log.
            if ours and recorder.advice and not (recorder.advice.warns and recorder.news):
                self._notices.once("stop", f"The run was stopped. {recorder.sentence}")
            recorder.close("stopped", recorder.sentence if ours else "the Trainer was told to stop")
        else:
            if recorder.run.planned != length.seen > 0:
                recorder.revise(planned=length.seen)
            recorder.close("finished")
        self._publisher.publish()
        self._remember_weights()

    def _resume(self, state: dict[str, Any]) -> tuple[dict[str, Any], str | None]:
        """The recorder's state, and the word that a new recipe gets if the weights were not fresh."""
        start, length = self._start, self._length
        warm = "warm" if start.warm else None
        if state.get("identity") == self._identity:
            length.before = state["seen"]
            self._rates.resume(state)
            return state, warm
        if state:  # of another model or other data, which the recorder points out
            return {"identity": state["identity"]}, "warm"
        if start.position.batches:
            length.estimate_before()
            self._notices.once(
                "state", "the checkpoint has no count of the data seen; steps stand in for it."
            )
            return {"seen": length.before}, warm
        if start.weights and (seen := start.weights.seen_before(self._identity)):
            length.before = seen
            if length.per_step:
                self._rates.earlier = seen / (length.per_step * self._horizon.steps_per_batch)
            return {"seen": seen}, "continued"
        return {}, warm

    def _remember_weights(self) -> None:
        if weights := self._start.weights:
            with self._notices.surviving("note the trained weights"):
                weights.remember(self._identity, self._length.seen)

    def _default_recipe(self) -> str:
        endings = self._start.tuning, self._origin
        return naming.recipe_name(self._loop, self._family, self._regularisation, *endings)

    def _config(self, unit: str, state: dict[str, Any]) -> dict[str, Any]:
        """The rate and batch size as measured, since hyperparameters may be per device or scaled."""
        loop = self._loop
        measured = {
            "lr": self._rates.peak(),
            "batch_size": global_batch_size(loop),
            "seen_per_step": self._length.per_step if unit == "tokens" else None,
        }
        # A resume with other settings is a branch, so a second estimate of the same one must not differ.
        earlier = state.get("measured", {"lr": max((rate for _, rate in state.get("rates", ())), default=0)})
        if math.isclose(measured["lr"] or 0, earlier.get("lr") or 0, rel_tol=SAME_PEAK):
            measured["lr"] = earlier.get("lr")
        if earlier.get("seen_per_step") and earlier.get("batch_size") == measured["batch_size"]:
            measured["seen_per_step"] = earlier["seen_per_step"]
        # A default recipe says by its name that there is none.
        regularisation = {k: v for k, v in self._regularisation.items() if v or self._options.recipe}
        return regularisation | loop.hyperparameters() | {k: v for k, v in measured.items() if v}

    def _length_option(self) -> dict[str, Any]:
        """The option that ends this run, in whose terms a shorter one is advised."""
        loop, length = self._loop, self._length
        if loop.ends_by_steps:
            return {"length_option": "max_steps", "seen_per_length": length.per_step}
        return {"length_option": loop.epochs_option, "seen_per_length": length.per_epoch}

    def _revise_watched(self, metrics: dict[str, float]) -> None:
        """Without a sanity check, only the validations show what the module logs."""
        self._logged |= dict.fromkeys(metrics)
        if self._monitor.missing(self._logged):
            return
        watched = self._monitor.choose(self._logged)
        if (watched := self._watched.filled(watched) if self.has_values else watched) != self._watched:
            self._watched = watched
            self.recorder.revise(monitor=watched.loss, score=watched.score, mode=watched.mode)

    def _revise_details(self) -> None:
        run, peak = self.recorder.run, self._rates.peak()
        if peak and _moved(peak, run.config.get("lr"), SAME_PEAK):
            self.recorder.revise(config=run.config | {"lr": peak})
        if run.flops_factor is None and (factor := self._flops_factor()):
            self.recorder.revise(flops_factor=factor)

    def _flops_factor(self) -> float | None:
        """This reads the count of the first batch, which may be on a device."""
        start = self._start
        if not start.flops or (start.counting.unit == "tokens" and not callable(self._options.count)):
            return None
        return start.flops / float(self._params) / first if (first := int(start.counting.first)) else None

    def _revise_cooldown(self) -> None:
        """Tell the recorder, in data seen, what the Trainer and the user give in steps."""
        loop, length, cooling = self._loop, self._length, self.recorder.cooling
        if not (each := length.per_step):
            return
        step = loop.position.step

        def seen_at(other: int) -> float:
            return round(length.seen + (other - step) * each)

        if self._options.cooldown and not cooling.span:
            start, end = map(seen_at, self._options.cooldown)
            self.recorder.cool(max(start, 0), end)
        cooling.options = replace(
            cooling.options,
            least_seen=max(loop.min_steps * each, loop.min_epochs * (length.per_epoch or 0)),
            checkpoints={seen_at(other): path for other, path in loop.checkpoints().items()},
        )

    def _revise_plan(self) -> None:
        recorder, planned = self.recorder, self._length.plan()
        before, schedule = recorder.run.planned, recorder.schedule
        recorder.seen_per_step = self._length.per_step
        recorder.seen_per_length = self._length_option()["seen_per_length"]
        if recorder.cooling.span:
            return
        if planned and _moved(planned, before, REVISED_SHARE):
            recorder.revise(planned=planned)
        if self._options.schedule:
            return
        with self._notices.surviving(_READ_SCHEDULE):
            schedule = self._rates.revised(
                schedule, self._horizon, newly_planned=bool(planned and not before)
            )
        if schedule is not recorder.schedule:
            recorder.schedule = schedule
            recorder.revise(schedule=schedule.name if schedule else None, recipe=self._revised_recipe())

    def _revised_recipe(self) -> str | None:
        """Only the steps show whether a rate with no scheduler is constant."""
        recipe, was = self.recorder.run.recipe, self._family
        if self._options.recipe or recipe is None or self._rates.has_scheduler:
            return recipe
        self._family = self._rates.family(None)
        return recipe.replace(f"-{was}", f"-{self._family}", 1)

    def _check_plan(self) -> None:
        loop, horizon, say = self._loop, self._horizon, self._notices.once
        if loop.replays:
            say(
                "replay",
                "this resume inside an epoch starts the loader again, so the epoch repeats some examples and "
                "skips others, and less unique data is seen than is recorded. Resume from the end of an "
                "epoch, or with a loader that keeps its place.",
            )
        total = None if (left := horizon.left()) is None else horizon.done + left
        validations = loop.validations(total, horizon.epoch)
        if validations and not validations.number:
            but = "only what on_train_epoch_end logs" if loop.logs_at_epoch_end else "nothing"
            say("validation", f"this run never validates, so there will be {but} to record.")
        elif validations and total and validations.last < FINISHED_SHARE * total:
            say(
                "validation",
                f"the last validation comes after batch {validations.last:,} of {total:,}, so the final "
                "weights are never validated; make the run's length a multiple of the validation interval.",
            )
        elif validations and (advice := too_short(validations.number)):
            say("validation", f"{advice} The option for that is {loop.validation_option}.")


def _moved(value: float, before: object, share: float) -> bool:
    return not (isinstance(before, int | float) and before and abs(value / before - 1) < share)
