"""Where a Trainer stands and where it will stop, in training batches."""

from __future__ import annotations

import math

from lightning.pytorch.utilities.types import LRSchedulerConfig

from ..trainers.loop import Loop, Position
from .loaders import batching


class Horizon:
    """Made at the end of the first batch. `start` is where the loop stood before that batch."""

    def __init__(self, loop: Loop, start: Position) -> None:
        self._loop = loop
        self._first_step, self._first_batch, self._first_place = start.step, self.done - 1, self.place - 1
        self._learned_epoch: float | None = None
        loaders = loop.training_loaders()
        # Examples of one rank in a batch and in a pass; without them, every batch counts as one.
        size, self._examples = batching(loaders[0])
        self._size = size or 1
        if len(loaders) > 1 or loop.draws_freely:
            self._examples = None

    @property
    def done(self) -> int:
        return self._loop.position.batches

    @property
    def done_here(self) -> int:
        """Batches done since the Trainer started."""
        return self.done - self._first_batch

    @property
    def place(self) -> int:
        """Batches done in this epoch."""
        return self._loop.position.place

    @property
    def epoch(self) -> float:
        """Batches in an epoch; infinite for a stream until it has ended once."""
        promised = self._loop.epoch_batches
        if math.isinf(promised) and self._loop.at_last_batch:
            self.epoch_ended()
        return self._learned_epoch or promised

    @property
    def has_epochs(self) -> bool:
        return math.isfinite(self.epoch)

    def epoch_ended(self) -> None:
        """The data has run out here, whatever its length had promised."""
        self._learned_epoch = self.place

    @property
    def weighs_examples(self) -> bool:
        """Whether `weight_done` and `weight_of_next` are in examples of one rank."""
        return self._examples is not None

    @property
    def steps_per_batch(self) -> float:
        """As `max_steps` counts them: two optimizers take two."""
        loop, epoch = self._loop, self.epoch
        if not loop.automatic:
            return (loop.position.step - self._first_step) / self.done_here
        return self._steps_in_epoch / epoch if math.isfinite(epoch) else 1 / loop.accumulation

    @property
    def mean_weight(self) -> float:
        return self._weight(0, int(self.epoch)) / self.epoch if self.weighs_examples else 1.0

    def left(self) -> int | None:
        """Batches until `max_steps` or `max_epochs`; None if neither says."""
        left = min(self._left_by_steps(), self._left_by_epochs())
        return int(left) if math.isfinite(left) else None

    def weight_done(self) -> float:
        """The data in the batches since the Trainer started, up to a constant factor."""
        return self._weight(self._first_place, self.done_here)

    def weight_before(self) -> float:
        return self._weight(0, self._first_batch)

    def weight_of_next(self, batches: int) -> float:
        return self._weight(self.place, batches)

    def scheduler_steps(self, config: LRSchedulerConfig, batches: int) -> int:
        """How often the Trainer will have stepped this scheduler after so many more batches."""
        loop, epoch, frequency = self._loop, self.epoch, config.frequency
        each, position = loop.accumulation, loop.position

        def since_this_epoch_began(done: int) -> int:
            whole, rest = divmod(done, int(epoch)) if math.isfinite(epoch) else (0, done)
            if config.interval == "epoch":
                return (position.epoch + whole) // frequency
            period = math.lcm(each, frequency)
            extra = loop.steps_at_epoch_end and epoch % each and not epoch % frequency
            return (whole * int(epoch // period + bool(extra)) if whole else 0) + rest // period

        return since_this_epoch_began(position.place + batches) - since_this_epoch_began(position.place)

    @property
    def _steps_in_epoch(self) -> int:
        rounded = math.ceil if self._loop.steps_at_epoch_end else math.floor
        return max(rounded(self.epoch / self._loop.accumulation), 1)

    def _left_by_epochs(self) -> float:
        limit = self._loop.max_epochs
        return math.inf if limit is None else (limit - self._loop.position.epoch) * self.epoch - self.place

    def _left_by_steps(self) -> float:
        loop = self._loop
        if loop.max_steps is None:
            return math.inf
        steps = max(loop.max_steps - loop.position.step, 0)
        if not (loop.automatic and steps):
            return math.ceil(steps / self.steps_per_batch) if self.steps_per_batch else math.inf
        each, epoch = loop.accumulation, self.epoch
        if not math.isfinite(epoch):
            return steps * each - self.place % each
        in_epoch = self._steps_in_epoch
        whole, rest = divmod(steps - 1 + (in_epoch if self.place >= epoch else self.place // each), in_epoch)
        return whole * epoch + min((rest + 1) * each, epoch) - self.place

    def _weight(self, place: int, batches: int) -> float:
        if self._examples is None:
            return batches
        epoch = self.epoch
        in_epoch = min(self._examples, epoch * self._size)
        (whole, rest), (whole_before, rest_before) = divmod(place + batches, epoch), divmod(place, epoch)
        return (whole - whole_before) * in_epoch + (rest - rest_before) * self._size
