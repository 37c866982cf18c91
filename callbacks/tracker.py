"""One call of a Trainer's `fit` or `train`, on one rank. Both callbacks pass their events on to this.

Every rank counts, and rank 0 also keeps a `Recorder` up to date. Calls in which the ranks meet stand outside
any guard, so that one rank's failure strands no other.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from advisor.advice.stopping.verdict import Advice
from advisor.data.sources import FROM_SOURCES
from advisor.errors import AdvisorError
from advisor.live.console import Notices
from advisor.live.recorder import Recorder, ending_of
from advisor.live.resume import same_sources

from . import base_models, naming
from .counting.batches import BatchCounter, Count
from .counting.flops import FlopMeter
from .counting.horizon import Horizon
from .counting.length import Length, plan_cautions
from .counting.loaders import global_batch_size, validation_size
from .counting.params import Model
from .counting.tally import Tally
from .counting.unique import Unique
from .loggers import Publisher, key_prefix
from .monitor import Monitor
from .options import Options
from .schedule.cooldown import Decay, obstacle, set_rates
from .schedule.rates import SAME_PEAK, Rates
from .trainers.loop import Checkpoint, Loop

# An estimate is stored again only when it has moved by this share.
REVISED_SHARE = 0.005
# Among the metrics that the ranks average, under a name that no user's metric can have.
_TRAINING_LOSS = ""
_READ_SCHEDULE = "read the coming schedule; pass `schedule=`"


class Tracker:
    """`saved` is the checkpoint's `state()`, and `logged` names the metrics that are known to come."""

    def __init__(self, loop: Loop, options: Options, saved: dict[str, Any], logged: Iterable[str]) -> None:
        self.loop, self.notices, self._start = loop, Notices(), loop.position
        self._options = options
        self._may_cool = (options.stop == "cooldown" or bool(options.cooldown)) and self._can_set_rates()
        saved = loop.broadcast(saved)  # under ZeRO-3, each rank loads a state of its own
        # The Tuner and `validate` load state too, and one callback may serve many Trainers in turn.
        resumes = self._start.batches and saved.get("step") == self._start.step
        self._saved: dict[str, Any] = saved if resumes else {}
        if resumes:  # the first release's state does not name its metric
            self._saved = {"loss_name": options.monitor or loop.usual_loss} | saved
            loop.recall([Checkpoint(*each) for each in saved.get("checkpoints", [])])
        self._checkpoints: list[Checkpoint] = []

        self.monitor = Monitor(options.monitor, options.mode, loop.followed, loop.usual_loss)
        #: The names of the validation metrics so far, the same on all ranks.
        self.logged = dict.fromkeys(
            [*logged, *filter(None, map(self._saved.get, ("loss_name", "score_name")))]
        )
        self._counter = BatchCounter(loop, options.count, options.settings.get("unit"), self.notices)
        self._tally, self._rates = Tally(loop), Rates(loop)
        self._batch_count: Count | None = None
        self._meter = FlopMeter(loop)
        #: Whether a batch has been trained on.
        self.begun = False
        #: On rank 0, once the run has been measured and its study can be named.
        self.recorder: Recorder | None = None
        self._measured = self._has_values = False

        self.decay = self._resume_decay()
        self._cooled_before = self._cooled
        if self._cooled_before:
            loop.stop()

    @property
    def advice(self) -> Advice | None:
        return self.recorder.advice if self.recorder else None

    def before_batch(self, batch: Any) -> None:
        """The batch is counted here, since the step may cut it up or take things out of it."""
        if self.decay:
            self.decay.apply()
        self._rates.note()
        self._batch_count = None if self.loop.draws_freely else self._counter.count(batch)
        # Tokens that we count ourselves are known to follow 6 * params * seen.
        if not self.begun and self.loop.is_main and self._options.count != "tokens":
            self._meter.start()

    def before_step(self) -> None:
        """The user's code may have set the rate since the batch began."""
        if self.loop.automatic:  # Hugging Face would not tell us of a failure in the optimizer
            self._meter.stop()
        if self.decay:
            self.decay.apply()
        self._rates.note(in_step=True)

    def after_batch(self, loss: Tensor | None, drawn: list[Any] | None = None) -> None:
        """`drawn` are the batches of a step that draws its own."""
        self._tally.add(self._batch_count if drawn is None else self._counter.count_all(drawn), loss)
        self._rates.batch_ended()
        if not self.begun:
            self.begun = True
            self._meter.stop()
            counted = self._tally.agree()
            if self.loop.is_main and not self._cooled_before:
                with self.notices.surviving("describe this run, so it is not recorded"):
                    self._measure(counted)
                self._open()
        if self.decay:
            self.decay.batch_ended()

    def validated(self, metrics: dict[str, float], train_loss: float | None = None) -> None:
        """This rank's fresh metrics. `train_loss` replaces our own average. Every rank must call this."""
        own = self._tally.take_loss()
        if (train_loss := own if train_loss is None else train_loss) is not None:
            metrics = metrics | {_TRAINING_LOSS: train_loss}
        counted, metrics = self._tally.agree(), dict(self.loop.mean(metrics))
        train_loss = metrics.pop(_TRAINING_LOSS, None)
        self.logged |= dict.fromkeys(metrics)
        if self._measured:
            self._length.update(counted)
            self._open()
        if recorder := self.recorder:
            with self.notices.surviving("work out the rest of the plan"):
                self._rates.update()
                self._revise(recorder)
            with self.notices.surviving("record a validation"):
                self._record(recorder, metrics, train_loss)
        if self._options.stop:
            self._act()

    def check_metrics(self) -> None:
        """Call it when no more can come with a validation."""
        if self.recorder and not self._has_values and (mistake := self.monitor.missing(self.logged)):
            self.notices.once("metric", f"{mistake}. Training goes on.")

    def epoch_ended(self) -> None:
        """Every rank must call this."""
        counted = self._tally.agree()
        if not self._measured:
            return
        with self.notices.surviving("check the count of a pass over the data"):
            self._length.update(counted)
            if shortfall := self._length.epoch_ended():
                self.notices.once("length", shortfall)
            if mismatch := self._unique.pass_ended():
                self.notices.once("pass", mismatch)
            if self.recorder:
                self._revise_data(self.recorder)

    def agree(self) -> None:
        """Make the count in the next `state` exact. Every rank must call this."""
        self._tally.agree()

    def state(self) -> dict[str, Any]:
        """For a checkpoint, which may be saved in a signal handler: this meets no other rank."""
        state = dict(self._saved)
        with self.notices.surviving("save the advisor's state"):
            if self._measured:
                self._length.update(self._tally.estimate())
                state |= self._length.state() | self._unique.state() | {"held": self._model.held}
            if recorder := self.recorder:
                measured = {
                    key: recorder.run.config.get(key) for key in ("lr", "batch_size", "seen_per_step")
                }
                state |= recorder.state_dict(self._length.seen) | self._rates.state()
                state |= {"recipe": recorder.run.recipe, "measured": measured, "named": self._named}
                state["checkpoints"] = list(map(list, self._checkpoints))
        decay = self.decay.state() if self.decay else None
        return state | {"step": self.loop.position.step, "decay": decay} if state else {}

    def end(self, error: BaseException | None) -> None:
        self._meter.stop()
        if self.decay:
            self.decay.lift()
        self.loop.release()
        counted = self._tally.agree() if error is None else None
        if recorder := self.recorder:
            with self.notices.surviving("end the run's record"):
                if counted is None:
                    recorder.close(*ending_of(error))
                else:
                    self._length.update(counted)
                    self._close(recorder)
                self._publisher.publish()
        if error is None and self.loop.world_size > 1:
            self.loop.sum([0])  # a launcher may kill rank 0, still closing, once another rank has left

    # Stopping and cooling down, on every rank.

    def _can_set_rates(self) -> bool:
        if not (reason := obstacle(self.loop)):
            return True
        if self._options.cooldown:
            raise AdvisorError(
                f"`cooldown=` cannot take over the learning rate, since {reason}; leave it out"
            )
        if self.loop.is_main:
            self.notices.once(
                "cooldown",
                f"stop='cooldown' cannot take over the learning rate, since {reason}. "
                "The run will be stopped without a decay, as with stop=True.",
            )
        return False

    def _resume_decay(self) -> Decay | None:
        saved, steps = self._saved.get("decay"), self._options.cooldown
        if saved:  # a checkpoint that was saved inside a step, or by DeepSpeed, holds decayed rates
            set_rates(self.loop.param_groups, saved["rates"] or [])
        if saved and self._may_cool and steps in (None, tuple(saved["steps"])):
            return Decay(self.loop, tuple(saved["steps"]), saved["start"])
        return Decay(self.loop, steps) if steps else None

    @property
    def _cooled(self) -> bool:
        return self.decay is not None and self.decay.is_over

    def _act(self) -> None:
        """The one place where advice changes a run: rank 0 decides, and every rank follows."""
        stop, steps = False, None
        if recorder := self.recorder:
            with self.notices.surviving("act on the advice"):
                stop = recorder.should_stop
                if (span := recorder.cooling.span) and self._length.per_step:
                    step = self.loop.position.step
                    steps = step, max(self._length.step_at(span[1]), step + 1)
        stop, steps = self.loop.broadcast((stop, steps))
        if steps and not self.decay:
            self.decay = Decay(self.loop, steps)
        if stop:
            self.loop.stop()

    # The record, on rank 0.

    def _measure(self, counted: int) -> None:
        """The first batch shows what is counted, and gives lazy modules their size."""
        loop, options, saved = self.loop, self._options, self._saved
        self._rates.update()
        self._model = model = Model.of(loop.model, loop.param_groups)
        self._horizon = Horizon(loop, self._start)
        self._length = length = Length(loop, self._horizon, counted)
        self._unique = Unique(loop, length, self._counter, options.unique, options.sources)
        self._params = options.params or model.total
        self._base_model = options.base_model
        if self._base_model is None and not loop.built_afresh:
            self._base_model = base_models.base_model(loop.model)
        self._warm = bool(self._base_model)
        if identity := saved.get("identity"):
            # The same networks keep the size that they were first given.
            if not options.params and model.held == saved.get("held", identity[0]):
                self._params = identity[0]
            alike = [self._params, self._counter.unit] == identity[::2] and same_sources(
                saved, options.sources
            )
            if not (alike and self._unique.resume(saved)):
                self.notices.once("state", "the checkpoint had other params or data, so this is a new run.")
                self._saved, self._warm = {}, True
        elif self._start.batches and not saved:
            self.notices.once("state", "the checkpoint has no count of the data seen; steps stand in for it.")
            self._saved = {"seen": length.estimate_before()}
        if options.base_model is None:  # a resume may load its model from the checkpoint's folder
            self._base_model = self._saved.get("base_model", self._base_model)
        length.resume(self._saved)
        self._rates.resume(self._saved)
        self._schedule = options.schedule
        with self.notices.surviving(_READ_SCHEDULE):
            self._schedule = self._schedule or self._rates.read(self._horizon)
        self._family = options.schedule.name if options.schedule else self._rates.family(self._schedule)
        self._flops_factor = self._meter.factor(model, self._params, self._counter.first)
        self._measured = True

    def _open(self) -> None:
        """Start the record as soon as the study can be named."""
        if self.recorder or not self._measured:
            return
        loop, options, saved = self.loop, self._options, self._saved
        with self.notices.surviving("describe this run, so it is not recorded"):
            label, unit, pretrained = self.monitor.label, self._counter.unit, bool(self._base_model)
            self._named = None if options.study else naming.study(loop, label, unit, pretrained=pretrained)
            # Default names have changed between releases, and a resume stays where its run is.
            stays = saved.get("named", self._named) == self._named and saved.get("study")
            if study := options.study or stays or self._named:
                self._start_recorder(study)
            return
        self._measured = False  # it failed, and is not tried again

    def _start_recorder(self, study: str) -> None:
        loop, options, saved, model, length = self.loop, self._options, self._saved, self._model, self._length
        self._watched = self.monitor.choose(self.logged)
        self._has_values = "trace" in saved
        config, loggers = self._config(), loop.loggers()
        recipe = naming.recipe(loop, self._family, config, model.tuning, warm=self._warm)
        prefix = key_prefix(self.monitor.label, is_first=loop.is_first_advisor)
        self.recorder = recorder = Recorder(
            options.address,
            study,
            params=self._params,
            unique=None if self._unique.source == FROM_SOURCES else self._unique.size,
            sources=options.sources,
            base_model=self._base_model or None,
            validation_size=validation_size(loop),
            planned=length.plan(),
            schedule=self._schedule,
            recipe=options.recipe or saved.get("recipe") or recipe,
            name=options.name,
            default_name=loggers.run_name() or loop.run_name,
            monitor=self._watched.loss,
            score=self._watched.score,
            mode=self._watched.mode,
            state=saved,
            cooldown=self._may_cool and not options.cooldown,
            details={
                "trainable_params": None if options.params else model.trainable,
                "embedding_params": None if options.params else model.embedding,
                "flops_factor": self._flops_factor,
                "unique_source": self._unique.source,
                "tuning": model.tuning if self._base_model else None,
                "devices": loop.world_size,
                "warm_start": self._warm,
                "config": config,
            },
            seen_per_step=length.per_step,
            length_option="max_steps" if loop.ends_by_steps else loop.epochs_option,
            seen_per_length=length.per_option,
            prefix=prefix,
            under_way=True,
            **options.settings | {"unit": self._counter.unit},
        )
        self._publisher = Publisher(loggers, recorder, prefix, overview=options.overview)
        with self.notices.surviving("check the run's plan"):
            self._revise_data(recorder)
            self._revise_cooldown(recorder)
            averaged = any(isinstance(each, AveragedModel) for each in loop.model.modules())
            recorder.averaging = None if averaged else loop.averaging
            for caution in self._cautions():
                self.notices.once(caution, caution)
            self._publisher.publish()

    def _cautions(self) -> Iterator[str]:
        yield from plan_cautions(self.loop, self._horizon)
        yield from self._unique.cautions()
        watched = self._watched
        metric, mode = (watched.score, watched.mode) if watched.score else (watched.loss, "min")
        fix = self.loop.how_to_keep_best(metric or self.monitor.label, mode or "min")
        if fix and self._options.stop and not self._may_cool:  # a cooldown's result is its last weights
            yield f"`stop=True` ends a run past its best weights, and nothing saves those. To do so, {fix}."

    def _config(self) -> dict[str, Any]:
        """What is measured overrules a hyperparameter of its name, which may be per device or scaled."""
        measured = {
            "lr": self._rates.peak(),
            "batch_size": global_batch_size(self.loop),
            "seen_per_step": self._length.per_step if self._counter.unit == "tokens" else None,
        }
        # A resume with other settings is a branch, so a second estimate of the same one must not differ.
        earlier = self._saved.get("measured", {"lr": self._rates.earlier_peak})
        if math.isclose(measured["lr"] or 0, earlier["lr"] or 0, rel_tol=SAME_PEAK):
            measured["lr"] = earlier["lr"]
        if earlier.get("seen_per_step") and earlier["batch_size"] == measured["batch_size"]:
            measured["seen_per_step"] = earlier["seen_per_step"]
        amounts = naming.regularisation(self.loop, self._model.layers)
        return amounts | self.loop.hyperparameters() | {k: x for k, x in (amounts | measured).items() if x}

    def _record(self, recorder: Recorder, metrics: dict[str, float], train_loss: float | None) -> None:
        # Without a sanity check, only the validations show what the module logs.
        if not self.monitor.missing(self.logged):
            chosen = self.monitor.choose(self.logged)
            if (watched := self._watched.filled(chosen) if self._has_values else chosen) != self._watched:
                self._watched = watched
                recorder.revise(monitor=watched.loss, score=watched.score, mode=watched.mode)
        loss, score = (metrics.get(name) if name else None for name in self._watched[:2])
        self._has_values |= loss is not None or score is not None
        if metrics:
            seen, lr = self._length.seen, self._rates.now
            recorder.record(seen, loss, score=score, lr=lr, train_loss=train_loss, metrics=metrics)
            self._publisher.publish()

    def _revise(self, recorder: Recorder) -> None:
        """Streams, masks, time limits and rates that are set by hand show a run's facts only gradually."""
        self._unique.update()
        self._revise_data(recorder)
        self._revise_cooldown(recorder)
        if not recorder.run.validation_size and (size := validation_size(self.loop)):
            recorder.revise(validation_size=size)
        recorder.seen_per_step, recorder.seen_per_length = self._length.per_step, self._length.per_option
        if not recorder.cooling.span:
            planned, before = self._length.plan(), recorder.run.planned
            if planned and _moved(planned, before, REVISED_SHARE):
                recorder.revise(planned=planned)
            if not self._options.schedule:
                with self.notices.surviving(_READ_SCHEDULE):
                    self._revise_schedule(recorder, newly_planned=bool(planned and not before))
        if (peak := self._rates.peak()) and _moved(peak, recorder.run.config.get("lr"), SAME_PEAK):
            recorder.revise(config=recorder.run.config | {"lr": peak})

    def _revise_data(self, recorder: Recorder) -> None:
        unique, run = self._unique, recorder.run
        if problem := self._counter.problem or unique.problem:
            recorder.keep_out(problem)
        if unique.source == FROM_SOURCES:  # the recorder works it out
            return
        # No fit may take the rest of the first pass for repeats.
        moved = _moved(unique.size, run.unique, REVISED_SHARE) or run.unique < min(
            unique.size, self._length.seen
        )
        if moved or unique.source != run.unique_source:
            per_step = {"seen_per_step": self._length.per_step} if "seen_per_step" in run.config else {}
            recorder.revise(unique=unique.size, unique_source=unique.source, config=run.config | per_step)

    def _revise_schedule(self, recorder: Recorder, *, newly_planned: bool) -> None:
        rates, recipe = self._rates, recorder.run.recipe
        schedule = rates.revised(recorder.schedule, self._horizon, newly_planned=newly_planned)
        if schedule is recorder.schedule:
            return
        # Only the steps show whether a rate with no scheduler is constant.
        if recipe and not (self._options.recipe or rates.has_scheduler):
            recipe = recipe.replace(f"-{self._family}", f"-{rates.family(None)}", 1)
            self._family = rates.family(None)
        recorder.schedule = schedule
        recorder.revise(schedule=schedule.name if schedule else None, recipe=recipe)

    def _revise_cooldown(self, recorder: Recorder) -> None:
        """Tell the recorder, in data seen, what the Trainer and the user give in steps."""
        loop, length, cooling = self.loop, self._length, recorder.cooling
        if not length.per_step:
            return
        if self._options.cooldown and not cooling.span:
            start, end = map(length.seen_at, self._options.cooldown)
            recorder.cool(max(start, 0), end)
        self._checkpoints = checkpoints = loop.checkpoints()
        recorder.saved = {length.seen_at(each.step): each.path for each in checkpoints}
        cooling.options = replace(
            cooling.options,
            least_seen=max(loop.min_steps * length.per_step, loop.min_epochs * (length.per_epoch or 0)),
            checkpoints={length.seen_at(each.step): each.path for each in checkpoints if each.has_optimizer},
        )

    def _close(self, recorder: Recorder) -> None:
        length = self._length
        if self.loop.ended_early and not (self._cooled or length.reached(recorder.run.planned)):
            ours = self._options.stop and recorder.should_stop
            # A warning is given once, so after a resume it may be in an earlier job's log.
            if ours and recorder.advice and not (recorder.advice.warns and recorder.news):
                self.notices.once("stop", f"The run was stopped. {recorder.sentence}")
            recorder.close("stopped", recorder.sentence if ours else "the Trainer was told to stop")
            return
        if recorder.run.planned != length.seen > 0:
            recorder.revise(planned=length.seen)
        recorder.close("finished")


def _moved(value: float, before: object, share: float) -> bool:
    return not (isinstance(before, int | float) and before and abs(value / before - 1) < share)
