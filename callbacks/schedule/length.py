"""A run's progress and planned length, as data seen. Streams, masks and time limits reveal it gradually."""

from __future__ import annotations

import time

from advisor.data.curves import FINISHED_SHARE

from ..counting.batches import Count, on_device
from ..loop import Loop
from .horizon import Horizon


class Length:
    """Made at the end of an attempt's first batch, of which `first` is this rank's count."""

    def __init__(self, loop: Loop, horizon: Horizon, first: Count) -> None:
        self._loop, self._horizon = loop, horizon
        self._began, self._open_ended, self._timed = time.monotonic(), True, False
        # Data seen by all ranks, for each unit of the horizon's weight.
        self._rate = None if on_device(first) else int(first) * loop.replicas / horizon.weight_done()
        #: Data seen before this attempt.
        self.before = 0.0
        self._counted = self._uncounted = 0.0

    def estimate(self, per_example: float | None) -> None:
        """Until the ranks first add up their counts. `per_example` is the dataset's mean, where known."""
        if per_example and self._horizon.weighs_examples:
            self._rate = per_example * self._loop.replicas
        self._counted = (self._rate or 0) * self._horizon.weight_done()

    def estimate_before(self) -> None:
        """For a checkpoint that has steps but no count. Counts on a device show a step's size only later."""
        self._uncounted = self._horizon.weight_before()
        self._settle()

    def update(self, counted: int) -> None:
        self._counted, self._rate = counted, counted / self._horizon.weight_done()
        self._timed = self._horizon.done_here > 1
        self._settle()

    @property
    def seen(self) -> float:
        return self.before + self._counted

    def plan(self) -> float | None:
        left = self._horizon.left()
        self._open_ended = left is None
        if left is not None and self._rate:
            return round(self.seen + self._rate * self._horizon.weight_of_next(left))
        seconds = self._loop.seconds_left
        if seconds is None or not self._timed:
            return None
        return round(self.seen + self._counted * max(seconds, 0) / (time.monotonic() - self._began))

    @property
    def per_step(self) -> float | None:
        steps = self._horizon.steps_per_batch
        return self._rate * self._horizon.mean_weight / steps if self._rate and steps else None

    @property
    def per_epoch(self) -> float | None:
        """In one of the Trainer's epochs, which need not be one pass over the distinct data."""
        horizon = self._horizon
        return self._rate * horizon.mean_weight * horizon.epoch if self._rate and horizon.has_epochs else None

    def reached(self, planned: float | None) -> bool:
        """Whether the run has come to its planned end, which is its time limit if it has no other."""
        seconds = self._loop.seconds_left
        if self._open_ended and seconds is not None:
            return seconds <= 0
        return planned is not None and self.seen >= FINISHED_SHARE * planned

    def _settle(self) -> None:
        if self._rate:
            self.before, self._uncounted = self.before + round(self._rate * self._uncounted), 0.0
