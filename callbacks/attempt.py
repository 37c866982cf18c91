"""One call of `Trainer.fit`, on one rank. Every rank counts; rank 0 also records."""

from __future__ import annotations

from typing import Any

from lightning.pytorch import Trainer

from advisor.advice.stopping.verdict import Advice
from advisor.errors import AdvisorError
from advisor.live.console import Notices, describe

from . import metrics
from .counting.batches import Counter, on_device
from .counting.data import measure_data
from .counting.flops import FlopMeter
from .counting.seen import Tally
from .naming import validation_mark
from .options import Options
from .recording import Recording, Start
from .schedule.rates import Rates


class Attempt:
    """Calls that all ranks must make stand outside any guard, so that one rank's failure strands no other."""

    def __init__(self, trainer: Trainer, options: Options, state: dict[str, Any]) -> None:
        self._trainer, self._options = trainer, options
        # The Tuner and `validate` load state too, and one callback may serve many Trainers in turn.
        under_way = trainer.fit_loop.epoch_loop.total_batch_idx >= 0
        self._state = state if under_way and state.get("step") == trainer.global_step else {}
        self._first_step = trainer.global_step
        self._validation = validation_mark(trainer) if options.study is None else ""
        self.rates = Rates(trainer)
        self._tally, self._monitor = Tally(trainer), metrics.Monitor(options.monitor)
        self._count: Counter | None = None
        self._recording: Recording | None = None
        self._meter = FlopMeter(trainer.lightning_module) if trainer.is_global_zero else None
        self.notices = Notices()

    @property
    def advice(self) -> Advice | None:
        return self._recording.recorder.advice if self._recording else None

    def after_batch(self, batch: Any) -> None:
        if self._count is None:
            self._begin(batch)
            return
        tally = self._tally
        try:
            tally.local = tally.local + self._count(batch)
        except Exception as error:
            tally.missed += 1
            self.notices.failed("count a batch, so it counts as an average one", describe(error))
        tally.batches += 1

    def validated(self) -> None:
        trainer, monitor = self._trainer, self._options.monitor
        if self._count is None:  # Lightning is finishing a validation that a checkpoint interrupted
            return
        loss = train_loss = None
        with self.notices.surviving("read the logged losses"):
            loss, train_loss = self._monitor.read(trainer)
        counted = self._agree()
        loss, train_loss = metrics.mean_over_ranks(trainer, loss, train_loss)
        with self.notices.surviving("record a validation"):
            if self._recording and loss is not None:
                self._recording.validated(counted, loss, train_loss)
            elif self._recording and monitor not in (logged := metrics.logged_names(trainer)):
                self.notices.once("metric", f"{metrics.missing_metric(monitor, logged)}. Training goes on.")
        if self._options.stop:
            wanted = self._recording is not None and self._recording.recorder.should_stop
            trainer.should_stop |= trainer.strategy.reduce_boolean_decision(wanted, all=False)

    def state(self) -> dict[str, Any] | None:
        with self.notices.surviving("save the advisor's state"):
            return self._recording.state(self._tally.estimate()) if self._recording else None
        return None

    def end(self, error: BaseException | None) -> None:
        if self._meter:
            self._meter.stop()
        counted = self._tally.agreed if error else self._agree()
        if self._recording:
            with self.notices.surviving("end the run's record"):
                self._recording.end(counted, error)
        if error is None:  # a launcher may kill rank 0, still closing, once another rank has left
            self._trainer.strategy.barrier()

    def _begin(self, batch: Any) -> None:
        """The first batch shows what to count, and gives lazy modules their size. Mistakes raise here."""
        if self._meter:
            self._meter.stop()
        trainer, options = self._trainer, self._options
        measure = measure_data(trainer, batch, options.count, options.settings.get("unit"), options.unique)
        self._count = measure.count
        first = self._tally.local = measure.count(batch)
        self._tally.batches = 1
        if self._meter:  # rank 0
            counted, flops = None if on_device(first) else int(first), self._meter.flops
            start = Start(self._state, self._first_step, self._validation, measure, counted, flops)
            try:
                self._recording = Recording(trainer, options, start, self.rates, self.notices)
            except AdvisorError:
                raise
            except Exception as error:
                self.notices.failed("describe this run, so it is not recorded", describe(error))

    def _agree(self) -> int:
        local, self._tally.local = self._tally.local, 0
        with self.notices.surviving("read the count of data from the device"):
            self._tally.local = int(local)
        return self._tally.agree()
