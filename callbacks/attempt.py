"""One call of a Trainer's `fit` or `train`, on one rank. Every rank counts; rank 0 also records.

Both callbacks only pass their framework's events on to this.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from torch import Tensor

from advisor.advice.stopping.verdict import Advice
from advisor.errors import AdvisorError
from advisor.live.console import Notices, describe

from .cooldown import RateController, obstacle
from .counting.batches import Counter
from .counting.data import choose_counting
from .counting.flops import FlopMeter
from .counting.seen import MeanLoss, Seen
from .loop import Loop
from .monitor import Monitor
from .options import Options
from .recording import Recording, Start
from .schedule.rates import Rates
from .warm_start import Weights

# Among the metrics that the ranks average, under a name that no user's metric can have.
_TRAINING_LOSS = ""


class Attempt:
    """Calls that all ranks must make stand outside any guard, so that one rank's failure strands no other.

    `state` is from the checkpoint, and `logged` holds the metrics that are known to come. `warm` says that
    the weights looked trained before the Trainer sharded them or loaded that checkpoint.
    """

    def __init__(
        self, loop: Loop, options: Options, state: dict[str, Any], logged: Iterable[str], warm: bool
    ) -> None:
        self.loop, self.notices = loop, Notices()
        self._options = options = self._feasible(options)
        self.monitor = Monitor(options.monitor, options.mode, loop.followed, loop.usual_loss)
        #: The names of the validation metrics so far, the same on all ranks.
        self.logged = dict.fromkeys(logged)
        self._position, self._warm = loop.position, warm
        # The Tuner and `validate` load state too, and one callback may serve many Trainers in turn.
        self._state = state if self._position.batches and state.get("step") == self._position.step else {}
        if self._state:  # the first release's does not name its metric
            self._state = {"loss_name": options.monitor or loop.usual_loss} | self._state
        self.logged |= {name: None for key in ("loss_name", "score_name") if (name := self._state.get(key))}
        self._rates, self._seen, self._loss = Rates(loop), Seen(loop), MeanLoss()
        self._count: Counter | None = None
        self._recording: Recording | None = None
        self._meter: FlopMeter | None = None
        self._weights: Weights | None = None
        saved = self._state.get("decay") if options.may_cool else None
        steps = options.cooldown or (saved and tuple(saved["steps"]))
        self._decay = RateController(loop, steps, saved) if steps else None
        if self._cooled:
            loop.stop()
        if loop.is_main:
            with self.notices.surviving("tell whether the model starts from trained weights"):
                self._weights = Weights(loop.model)

    @property
    def advice(self) -> Advice | None:
        return self._recording.recorder.advice if self._recording else None

    @property
    def begun(self) -> bool:
        """Whether a batch has been trained on."""
        return self._count is not None

    def set_rates(self) -> None:
        if self._decay:
            self._decay.set_rates()

    def before_batch(self) -> None:
        self.set_rates()
        self._rates.note()
        # Tokens that we count ourselves are known to follow 6 * params * seen.
        if self._count is None and self.loop.is_main and self._options.count != "tokens":
            self._meter = FlopMeter.start(self.loop.model)

    def stop_measuring(self) -> None:
        if self._meter:
            self._meter.stop()

    def after_batch(self, batch: Any, loss: object) -> None:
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
        if self._decay:
            self._decay.batch_ended()
        if isinstance(loss, Tensor):
            try:
                self._loss.add(loss)
            except Exception as error:
                self.notices.failed("average the training loss", describe(error))

    def validated(self, metrics: dict[str, float], train_loss: float | None = None) -> None:
        """This rank's fresh metrics. `train_loss` replaces our own average. Every rank must call this."""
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

    def epoch_ended(self) -> None:
        if self._recording:
            with self.notices.surviving("note the end of an epoch"):
                self._recording.epoch_ended()

    def agree(self) -> int:
        """The exact count of the data seen in this attempt. Every rank must call this."""
        local, self._seen.local = self._seen.local, 0
        with self.notices.surviving("read the count of data from the device"):
            self._seen.local = int(local)
        return self._seen.agree()

    def state(self) -> dict[str, Any] | None:
        """For a checkpoint, which may be saved in a signal handler: this meets no other rank."""
        with self.notices.surviving("save the advisor's state"):
            decay = {"decay": self._decay.state()} if self._decay else {}
            return self._recording.state(self._seen.estimate()) | decay if self._recording else None
        return None

    def end(self, error: BaseException | None) -> None:
        self.stop_measuring()
        self.loop.release()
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
        """The first batch shows what to count, and gives lazy modules their size. Mistakes raise here."""
        loop, options, refusal = self.loop, self._options, None
        self.stop_measuring()
        self._count = lambda _: 0
        try:
            counting = choose_counting(loop, batch, options.count, options.settings.get("unit"))
            self._count, self._seen.local = counting.count, counting.first
            if loop.is_main:
                flops = self._meter.flops if self._meter else None
                start = Start(self._position, self._state, self._weights, self._warm, batch, counting, flops)
                monitor, rates = self.monitor, self._rates
                self._recording = Recording(loop, options, start, monitor, self.logged, rates, self.notices)
        except AdvisorError as error:
            refusal = error
        except Exception as error:
            self.notices.failed("describe this run, so it is not recorded", describe(error))
        # A rank that raised alone would leave the others waiting for it.
        if loop.world_size > 1 and loop.sum([int(refusal is not None)])[0]:
            said = loop.broadcast(str(refusal) if refusal else "another rank could not count its first batch")
            raise refusal or AdvisorError(said)
        if refusal:
            raise refusal
