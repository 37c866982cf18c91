"""What rank 0 learns from an attempt's first batch.

Training goes on while forks read the datasets and the user's schedulers, and the record starts after that.
"""

from __future__ import annotations

import time
from concurrent.futures import Future, wait
from typing import Any

from advisor.data.background import at_hand
from advisor.live.console import Notices

from . import naming
from .counting.auxiliary import Flow, find_model
from .counting.calls import CallWatcher, Observer
from .counting.data import Counting, count_unique
from .counting.flops import FlopMeter
from .counting.params import count_params, tuning_method, weights_of
from .loop import Loop
from .options import Options
from .schedule.horizon import Horizon
from .schedule.length import Length
from .schedule.rates import Rates
from .warm_start import Weights


class FirstBatch:
    """The run as it is before its first batch, and the calls that the model makes in it.

    `unsharded` are the weights before the Trainer sharded them or loaded a checkpoint.
    """

    def __init__(self, loop: Loop, unsharded: Weights | None, notices: Notices) -> None:
        self._loop, self.position, self.unsharded = loop, loop.position, unsharded
        self.weights: Weights | None = None
        with notices.surviving("tell whether the model starts from trained weights"):
            self.weights = Weights(loop.model)
        self.meter = FlopMeter()
        self.flow: Flow | None = None
        self._watcher: CallWatcher | None = None

    def watch(self, batch: Any, *, flops: bool) -> None:
        if self._watcher:  # the module skipped a batch
            return
        loop = self._loop
        observers: list[Observer] = [self.meter] if flops else []
        if loop.holds_networks and len((flow := Flow(loop, batch)).uses) > 1:
            self.flow = flow
            observers.append(flow)
        self._watcher = CallWatcher(loop.model, observers)

    def stop_watching(self) -> None:
        if self._watcher:
            self._watcher.stop()


class Start:
    """Made at the end of the first batch. It keeps nothing of that batch."""

    def __init__(
        self,
        loop: Loop,
        options: Options,
        first: FirstBatch,
        batch: Any,
        counting: Counting,
        rates: Rates,
        metric: str,
        notices: Notices,
    ) -> None:
        self.time, self.position, self.weights = time.monotonic(), first.position, first.weights
        self.counting = counting
        self.unique = count_unique(loop, batch, options.count, counting.unit, options.unique)
        self.horizon = Horizon(loop, first.position)
        self.length = Length(loop, self.horizon, counting.first)
        self.study = (
            at_hand(options.study)
            if options.study
            else naming.study_name(loop, metric, counting.unit, options.address, notices)
        )
        self._reading: list[Future[Any]] = [self.unique, self.study, rates.look_ahead(self.horizon)]

        marks = first.weights.marks if first.weights else {}
        self.layers, own = find_model(loop, marks, first.flow)
        self.params, self.held_params = count_params(own), count_params(weights_of(loop.model)).total
        self.tuning = tuning_method(self.layers, own)
        self.flops = first.meter.flops(self.layers)
        # A shard may be too small to show anything, and a checkpoint's weights are not the run's first.
        looks = [] if first.position.batches else [first.weights]
        looks += [first.unsharded] if first.position.batches or loop.world_size > 1 else []
        self.warm = False
        with notices.surviving("tell whether the model starts from trained weights"):
            self.warm = any(weights.were_trained(self.layers) for weights in looks if weights)

    def ready(self, seconds: float | None) -> bool:
        """Whether all is read, after waiting for so long at most."""
        if seconds != 0:
            wait(self._reading, seconds)
        return all(map(Future.done, self._reading))
