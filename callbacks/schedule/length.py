"""A run's progress and planned length, as data seen. Streams, masks and time limits reveal it gradually."""

from __future__ import annotations

import time

from lightning.pytorch import Trainer

from advisor.data.curves import FINISHED_SHARE

from ..counting.loaders import replicas
from ..trainers.lightning import TIMERS
from .horizon import Horizon


class Length:
    """`first` is this rank's count of the first batch and `per_example` the dataset's mean, where known."""

    def __init__(
        self, trainer: Trainer, horizon: Horizon, first: int | None, per_example: float | None
    ) -> None:
        self._trainer, self._horizon = trainer, horizon
        self._began, self._open_ended = time.monotonic(), True
        # Data seen by all ranks, for each unit of the horizon's weight.
        self._rate = None if first is None else first * replicas(trainer) / horizon.weight_done()
        if per_example and horizon.weighs_examples:
            self._rate = per_example * replicas(trainer)
        #: Data seen before this attempt, and in it.
        self.before, self._counted = 0.0, (self._rate or 0) * horizon.weight_done()

    def estimate_before(self) -> None:
        """For a checkpoint that has steps but no count."""
        self.before = round((self._rate or 0) * self._horizon.weight_before())

    def update(self, counted: int) -> None:
        self._counted, self._rate = counted, counted / self._horizon.weight_done()

    @property
    def seen(self) -> float:
        return self.before + self._counted

    def plan(self) -> float | None:
        left = self._horizon.left()
        self._open_ended = left is None
        if left is not None and self._rate:
            return round(self.seen + self._rate * self._horizon.weight_of_next(left))
        seconds = self._seconds_left()
        if seconds is None or self._horizon.done_here == 1:
            return None
        return round(self.seen + self._counted * max(seconds, 0) / (time.monotonic() - self._began))

    @property
    def per_step(self) -> float | None:
        steps = self._horizon.steps_per_batch
        return self._rate * self._horizon.mean_weight / steps if self._rate and steps else None

    def reached(self, planned: float | None) -> bool:
        """Whether the run has come to its planned end, which is its time limit if it has no other."""
        seconds = self._seconds_left()
        if self._open_ended and seconds is not None:
            return seconds <= 0
        return planned is not None and self.seen >= FINISHED_SHARE * planned

    def _seconds_left(self) -> float | None:
        callbacks = self._trainer.callbacks  # type: ignore[attr-defined]
        return next((each.time_remaining() for each in callbacks if isinstance(each, TIMERS)), None)
