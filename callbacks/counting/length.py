"""A run's progress and planned length, as data seen. Streams, masks and time limits reveal it gradually."""

import time
from collections.abc import Iterator
from typing import Any

from advisor.advice.stopping.sentences import too_short
from advisor.data.curves import FINISHED_SHARE

from ..trainers.loop import Loop
from .horizon import Horizon


class Length:
    """Made at the end of the first batch. `counted` is what all ranks saw since the Trainer started."""

    def __init__(self, loop: Loop, horizon: Horizon, counted: int) -> None:
        self._loop, self._horizon, self._began = loop, horizon, time.monotonic()
        # Before the Trainer started: the data seen, and the examples that it was in, where they are known.
        self._before = self._examples_before = 0.0
        # `seen` when this epoch began, unless that was in an earlier job.
        self._epoch_began: float | None = 0.0 if horizon.place == 1 else None
        #: The count of the latest epoch, if it was seen whole.
        self.last_pass: float | None = None
        self.update(counted)

    def update(self, counted: int) -> None:
        self._counted, self._weight = counted, self._horizon.weight_done()

    def resume(self, saved: dict[str, Any]) -> None:
        self._before = saved.get("seen", 0.0)
        self._examples_before = saved.get("fed", 0.0) if self._horizon.weighs_examples else 0.0
        if self._epoch_began is not None:
            self._epoch_began = self._before

    def state(self) -> dict[str, Any]:
        known = self._horizon.weighs_examples and (self._examples_before or not self._before)
        return {"seen": float(self.seen), "fed": float(self._examples) if known else 0.0}

    def estimate_before(self) -> float:
        """For a checkpoint that has steps but no count."""
        return round(self._rate * self._horizon.weight_before())

    @property
    def seen(self) -> float:
        return self._before + self._counted

    @property
    def per_example(self) -> float | None:
        """The mean so far, if the loader tells how many examples it has handed out."""
        return self._rate / self._loop.replicas if self._horizon.weighs_examples else None

    @property
    def per_step(self) -> float | None:
        steps = self._horizon.steps_per_batch
        return self._rate * self._horizon.mean_weight / steps if self._rate and steps else None

    @property
    def per_epoch(self) -> float | None:
        """In one of the Trainer's epochs, which need not be one pass over the distinct data."""
        horizon = self._horizon
        return self._rate * horizon.mean_weight * horizon.epoch if self._rate and horizon.has_epochs else None

    @property
    def per_option(self) -> float | None:
        """For each one of the option that ends this run, in whose terms a shorter run is advised."""
        return self.per_step if self._loop.ends_by_steps else self.per_epoch

    @property
    def examples_in_pass(self) -> float | None:
        """That the loader hands out to all ranks, with any repeats."""
        horizon = self._horizon
        return horizon.mean_weight * horizon.epoch * self._loop.replicas if horizon.weighs_examples else None

    def seen_at(self, step: int) -> float:
        return round(self.seen + (step - self._loop.position.step) * (self.per_step or 0))

    def step_at(self, seen: float) -> int:
        return self._loop.position.step + round((seen - self.seen) / (self.per_step or 1))

    def plan(self) -> float | None:
        if (left := self._horizon.left()) is not None:
            return round(self.seen + self._rate * self._horizon.weight_of_next(left)) or None
        seconds = self._loop.seconds_left
        if seconds is None or self._horizon.done_here == 1:
            return None
        return round(self.seen + self._counted * max(seconds, 0) / (time.monotonic() - self._began))

    def reached(self, planned: float | None) -> bool:
        """Whether the run has come to its planned end, which is its time limit if it has no other."""
        seconds = self._loop.seconds_left
        if seconds is not None and self._horizon.left() is None:
            return seconds <= 0
        return planned is not None and self.seen >= FINISHED_SHARE * planned

    def epoch_ended(self) -> str | None:
        """Returns what to tell the user if the data ended before its length had promised."""
        loop, horizon = self._loop, self._horizon
        ran_out = not (loop.at_last_batch or loop.told_to_stop or horizon.left() == 0 or not horizon.place)
        began, self._epoch_began = self._epoch_began, self.seen
        self.last_pass = self.seen - began if began is not None and (ran_out or loop.at_last_batch) else None
        if not ran_out:
            return None
        promised = horizon.has_epochs and horizon.epoch == loop.epoch_batches
        horizon.epoch_ended()
        if not promised:
            return None
        validations = loop.validations(None, horizon.epoch)
        outcome = ", so the run never validates" if validations and not validations.number else ""
        return (
            f"the training data ended after {horizon.place:,} of the {loop.epoch_batches:,.0f} batches "
            f"that its length promised{outcome}. Correct the dataset's __len__, or remove it."
        )

    @property
    def _examples(self) -> float:
        return self._examples_before + self._weight * self._loop.replicas

    @property
    def _rate(self) -> float:
        """Data seen by all ranks, for each unit of the horizon's weight."""
        counted = self.seen if self._examples_before else self._counted
        return counted * self._loop.replicas / self._examples


def plan_cautions(loop: Loop, horizon: Horizon) -> Iterator[str]:
    """What in the Trainer's options will keep the run from being recorded or judged well."""
    if loop.replays:
        yield (
            "this resume inside an epoch starts the loader again, so the epoch repeats some examples and "
            "skips others, and less unique data is seen than is recorded. Resume from the end of an "
            "epoch, or with a loader that keeps its place."
        )
    total = None if (left := horizon.left()) is None else horizon.done + left
    if not (validations := loop.validations(total, horizon.epoch)):
        return
    if not validations.number:
        but = "only what on_train_epoch_end logs" if loop.logs_at_epoch_end else "nothing"
        yield f"this run never validates, so there will be {but} to record."
    elif total and validations.last < FINISHED_SHARE * total:
        yield (
            f"the last validation comes after batch {validations.last:,} of {total:,}, so the final "
            "weights are never validated; make the run's length a multiple of the validation interval."
        )
    elif advice := too_short(validations.number):
        yield f"{advice} The option for that is {loop.validation_option}."
