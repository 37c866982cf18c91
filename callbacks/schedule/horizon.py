"""Where a Trainer stands and where it will stop, in training batches."""

from __future__ import annotations

import math

from lightning.pytorch import Trainer

from ..counting.loaders import batching, training_loaders

# What Lightning sets when it is given no limit.
UNSET_EPOCHS = 1000


class Horizon:
    """Made at the end of an attempt's first batch. `first_step` is the global step before that batch."""

    def __init__(self, trainer: Trainer, first_step: int) -> None:
        self._trainer, self._loop = trainer, trainer.fit_loop.epoch_loop
        self._first_step, self._first_batch, self._first_place = first_step, self.done - 1, self.place - 1
        self._learned_epoch = math.inf
        loaders = training_loaders(trainer)
        # Examples of one rank in a batch and in a pass; without them, every batch counts as one.
        self._size, self._examples = (batching(loaders[0]) if len(loaders) == 1 else None) or (1, None)

    @property
    def done(self) -> int:
        return self._loop.total_batch_idx + 1

    @property
    def done_here(self) -> int:
        """Batches done in this attempt."""
        return self.done - self._first_batch

    @property
    def place(self) -> int:
        """Batches done in this epoch."""
        return self._loop.batch_idx + 1

    @property
    def epoch(self) -> float:
        """Batches in an epoch; infinite for a stream until it has ended once."""
        if self._trainer.is_last_batch:
            self._learned_epoch = self.place
        known = self._trainer.num_training_batches
        return known if math.isfinite(known) else self._learned_epoch

    @property
    def weighs_examples(self) -> bool:
        """Whether `weight_done` and `weight_of_next` are in examples of one rank."""
        return self._examples is not None

    @property
    def steps_per_batch(self) -> float:
        """As `max_steps` counts them: two optimizers take two."""
        trainer = self._trainer
        if not trainer.lightning_module.automatic_optimization:
            return (trainer.global_step - self._first_step) / self.done_here
        each, epoch = trainer.accumulate_grad_batches, self.epoch
        return math.ceil(epoch / each) / epoch if math.isfinite(epoch) else 1 / each

    @property
    def mean_weight(self) -> float:
        return self._weight(0, int(self.epoch)) / self.epoch if self.weighs_examples else 1.0

    def left(self) -> int | None:
        """Batches until `max_steps` or `max_epochs`; None if neither says."""
        left = min(self._left_by_steps(), self._left_by_epochs())
        return int(left) if math.isfinite(left) else None

    def weight_done(self) -> float:
        """The data in this attempt's batches, up to a constant factor."""
        return self._weight(self._first_place, self.done_here)

    def weight_before(self) -> float:
        return self._weight(0, self._first_batch)

    def weight_of_next(self, batches: int) -> float:
        return self._weight(self.place, batches)

    def last_validation(self) -> int | None:
        """The batch after which the run validates for the last time, 0 for never; None if it is not known."""
        trainer, left, epoch = self._trainer, self.left(), self.epoch
        if not trainer.enable_validation:
            return 0
        every, epochs = trainer.val_check_batch, trainer.check_val_every_n_epoch
        if left is None or every is None or not math.isfinite(every):
            return None
        total = self.done + left
        if epochs is None or not math.isfinite(epoch):
            return total - total % int(every) if epochs in (None, 1) else None
        whole, rest = divmod(total, int(epoch))
        if (whole + 1) % epochs == 0 and rest >= every:
            return int(whole * epoch + rest - rest % every)
        whole -= whole % epochs
        return int(whole * epoch - epoch % every) if whole else 0

    def _left_by_epochs(self) -> float:
        trainer, limit = self._trainer, self._trainer.max_epochs
        if limit is None or limit < 0 or (limit == UNSET_EPOCHS and not self._schedules_a_decay()):
            return math.inf
        return (limit - trainer.current_epoch) * self.epoch - self.place

    def _schedules_a_decay(self) -> bool:
        """Someone who schedules the rate in advance has chosen the run's length too."""
        return any(not config.reduce_on_plateau for config in self._trainer.lr_scheduler_configs)

    def _left_by_steps(self) -> float:
        trainer = self._trainer
        if trainer.max_steps < 0:
            return math.inf
        steps = max(trainer.max_steps - trainer.global_step, 0)
        if not trainer.lightning_module.automatic_optimization:
            return math.ceil(steps / self.steps_per_batch) if self.steps_per_batch else math.inf
        each, epoch = trainer.accumulate_grad_batches, self.epoch
        if not math.isfinite(epoch):
            return max(steps * each - self.place % each, 0)
        in_epoch = math.ceil(epoch / each)
        whole, rest = divmod(steps + (in_epoch if self.place >= epoch else self.place // each), in_epoch)
        return max(whole * epoch + rest * each - self.place, 0)

    def _weight(self, place: int, batches: int) -> float:
        if self._examples is None:
            return batches
        epoch = self.epoch
        in_epoch = min(self._examples, epoch * self._size)
        (whole, rest), (whole_before, rest_before) = divmod(place + batches, epoch), divmod(place, epoch)
        return (whole - whole_before) * in_epoch + (rest - rest_before) * self._size
