"""One call of a Trainer's `fit` or `train`, on one rank. Every rank counts; rank 0 also records.

Both callbacks only pass their framework's events on to this.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from torch import Tensor

from advisor.advice.stopping.verdict import Advice
from advisor.errors import AdvisorError
from advisor.live.console import Notices, describe

from .cooldown import RateController, obstacle
from .counting.batches import Counter
from .counting.data import choose_counting
from .counting.seen import MeanLoss, Seen
from .loop import Loop
from .monitor import Monitor
from .options import Options
from .recording import Recording
from .schedule.rates import Rates
from .start import FirstBatch, Start
from .warm_start import Weights

# Among the metrics that the ranks average, under a name that no user's metric can have.
_TRAINING_LOSS = ""
# A run that fails while its data is still being read waits this long to be recorded as failed.
FAILING_SECONDS = 2.0


class Attempt:
    """Calls that all ranks must make stand outside any guard, so that one rank's failure strands no other.

    `state` is from the checkpoint, and `logged` holds the metrics that are known to come. `unsharded`
    are the weights before the Trainer sharded them or loaded that checkpoint.
    """

    def __init__(
        self,
        loop: Loop,
        options: Options,
        state: dict[str, Any],
        logged: Iterable[str],
        unsharded: Weights | None,
    ) -> None:
        self.loop, self.notices = loop, Notices()
        self._options = options = self._feasible(options)
        self.monitor = Monitor(options.monitor, options.mode, loop.followed, loop.usual_loss)
        #: The names of the validation metrics so far, the same on all ranks.
        self.logged = dict.fromkeys(logged)
        position = loop.position
        # The Tuner and `validate` load state too, and one callback may serve many Trainers in turn.
        self._state = state if position.batches and state.get("step") == position.step else {}
        if self._state:  # the first release's does not name its metric
            self._state = {"loss_name": options.monitor or loop.usual_loss} | self._state
        self.logged |= {name: None for key in ("loss_name", "score_name") if (name := self._state.get(key))}
        self._rates, self._seen, self._loss = Rates(loop), Seen(loop), MeanLoss()
        self._count: Counter | None = None
        # Rank 0 has these in turn.
        self._first = FirstBatch(loop, unsharded, self.notices) if loop.is_main else None
        self._start: Start | None = None
        self._recording: Recording | None = None
        # Whether the ranks have yet to learn that the record has started, or why it was refused.
        self._starting = True
        self._refusal: AdvisorError | None = None
        saved = self._state.get("decay") if options.may_cool else None
        steps = options.cooldown or (saved and tuple(saved["steps"]))
        self._decay = RateController(loop, steps, saved) if steps else None
        if self._cooled:
            loop.stop()

    @property
    def advice(self) -> Advice | None:
        return self._recording.recorder.advice if self._recording else None

    @property
    def begun(self) -> bool:
        """Whether a batch has been trained on."""
        return self._count is not None

    @property
    def needs_batch_starts(self) -> bool:
        """Whether `before_batch` has anything to do after the first batch."""
        return self._options.may_cool or self._rates.by_batch

    @property
    def needs_steps(self) -> bool:
        """Whether `before_step` has anything to do."""
        return self._options.may_cool or not self._rates.notes_itself

    def before_batch(self, batch: Any) -> None:
        if self._decay:
            self._decay.set_rates()
        if self._rates.by_batch:
            self._rates.note()
        if self._first:
            with self.notices.surviving("watch the first batch"):
                # Tokens that we count ourselves are known to follow 6 * params * seen.
                self._first.watch(batch, flops=self._options.count != "tokens")

    def before_step(self) -> None:
        if self._decay:
            self._decay.set_rates()
        if not self._rates.notes_itself:
            self._rates.note()

    def stop_watching(self) -> None:
        if self._first:
            self._first.stop_watching()

    def after_batch(self, batch: Any, loss: Tensor | None, divided_by: int = 1) -> None:
        """`loss` is detached."""
        seen = self._seen
        if self._count is None:
            self._begin(batch)
        else:
            try:
                seen.local = seen.local + self._count(batch)
            except Exception as error:
                seen.missed += 1
                self.notices.failed("count a batch, so it counts as an average one", describe(error))
        seen.batches += 1
        if loss is not None:
            try:
                self._loss.add(loss, divided_by)
            except Exception as error:
                self.notices.failed("average the training loss", describe(error))
        # Ranks that meet wait for their devices, so they look only at batches 1, 2, 4 and so on.
        if self._starting and (self.loop.world_size == 1 or seen.batches.bit_count() == 1):
            self._look_at_start(0)
        if self._decay:
            self._decay.batch_ended()

    def validated(self, metrics: dict[str, float], train_loss: float | None = None) -> None:
        """This rank's fresh metrics. `train_loss` replaces our own average. Every rank must call this."""
        self._await_start()
        with self.notices.surviving("average the training loss"):
            own = self._loss.take()
            if (train_loss := own if train_loss is None else train_loss) is not None:
                metrics = metrics | {_TRAINING_LOSS: train_loss}
        counted, metrics = self.agree(), dict(self.loop.mean(metrics))
        train_loss = metrics.pop(_TRAINING_LOSS, None)
        self.logged |= dict.fromkeys(metrics)
        if self._recording:
            with self.notices.surviving("record a validation"):
                self._recording.validated(counted, metrics, train_loss)
        if self._options.stop:
            self._act()

    def check_metrics(self) -> None:
        """Call it when no more can come with a validation."""
        empty = self._recording and not self._recording.has_values
        if empty and (mistake := self.monitor.missing(self.logged)):
            self.notices.once("metric", f"{mistake}. Training goes on.")

    def epoch_ended(self) -> None:
        """Every rank must call this."""
        self._await_start()
        if self._recording:
            with self.notices.surviving("note the end of an epoch"):
                self._recording.epoch_ended()

    def _await_start(self) -> None:
        """Every rank must call this."""
        if self._starting and self.begun:
            self._look_at_start(None)

    def agree(self) -> int:
        """The exact count of the data seen in this attempt. Every rank must call this."""
        local, self._seen.local = self._seen.local, 0
        with self.notices.surviving("read the count of data from the device"):
            self._seen.local = int(local)
        return self._seen.agree()

    def state(self) -> dict[str, Any] | None:
        """For a checkpoint, which may be saved in a signal handler: this meets no other rank."""
        with self.notices.surviving("save the advisor's state"):
            self._record(None)
            decay = {"decay": self._decay.state()} if self._decay else {}
            return self._recording.state(self._seen.estimate()) | decay if self._recording else None
        return None

    def end(self, error: BaseException | None) -> None:
        self.stop_watching()
        self._rates.release()
        self.loop.release()
        self._record(FAILING_SECONDS if error else None)
        counted = self._seen.agreed if error else self.agree()
        if self._recording:
            with self.notices.surviving("end the run's record"):
                self._recording.end(counted, error, cooled=self._cooled)
        if error is None and self.loop.world_size > 1:
            self.loop.barrier()  # a launcher may kill rank 0, still closing, once another rank has left

    def _act(self) -> None:
        """The one place where advice changes a run: rank 0 decides, and every rank follows."""
        recording = self._recording
        stop, steps = self.loop.broadcast(recording.orders() if recording else (False, None))
        if steps and not self._decay:
            self._decay = RateController(self.loop, steps)
        if stop:
            self.loop.stop()

    @property
    def _cooled(self) -> bool:
        return self._decay is not None and self.loop.position.step >= self._decay.steps[1]

    def _feasible(self, options: Options) -> Options:
        if not options.may_cool or not (reason := obstacle(self.loop)):
            return options
        if options.cooldown:
            raise AdvisorError(f"cooldown= cannot take over the learning rate, since {reason}; leave it out")
        if self.loop.is_main:
            self.notices.once(
                "cooldown",
                f"stop='cooldown' cannot take over the learning rate, since {reason}. "
                "The run will be stopped without a decay, as with stop=True.",
            )
        return replace(options, stop=True)

    def _begin(self, batch: Any) -> None:
        """The first batch shows what to count, and gives lazy modules their size."""
        loop, options = self.loop, self._options
        self.stop_watching()
        first, self._first, self._count = self._first, None, lambda _: 0
        with self._describing():
            counting = choose_counting(loop, batch, options.count, options.settings.get("unit"))
            self._count, self._seen.local = counting.count, counting.first
            if first:
                self._rates.update()
                metric = self.monitor.label
                self._start = Start(loop, options, first, batch, counting, self._rates, metric, self.notices)

    def _record(self, seconds: float | None) -> None:
        """Start the record, if all is read within so long. This meets no other rank."""
        if (
            (start := self._start) and start.ready(seconds) and self._start
        ):  # a signal handler may have done it
            self._start, rest = None, (self._state, self.monitor, self.logged, self._rates, self.notices)
            with self._describing():
                self._recording = Recording(self.loop, self._options, start, *rest)

    def _look_at_start(self, seconds: float | None) -> None:
        """Mistakes raise here, and on every rank: one that raised alone would leave the others waiting."""
        loop = self.loop
        self._record(seconds)
        reading, refused = int(self._start is not None), int(self._refusal is not None)
        if loop.world_size > 1:
            reading, refused = loop.sum([reading, refused])
        self._starting = bool(reading and not refused)
        if refused:
            self._start, own = None, self._refusal
            said = loop.broadcast(str(own) if own else "another rank could not count its first batch")
            raise own or AdvisorError(said)

    @contextmanager
    def _describing(self) -> Iterator[None]:
        try:
            yield
        except AdvisorError as error:
            self._refusal = error
        except Exception as error:
            self.notices.failed("describe this run, so it is not recorded", describe(error))
