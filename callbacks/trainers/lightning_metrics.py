"""Reading what a LightningModule has just logged.

`Trainer.callback_metrics` cannot tell that: it keeps every name at its last value, however old. The loops'
own results are marked when they are reset, and reading them needs no other rank.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from lightning.pytorch import Trainer
from torch import Tensor

from ..attempt import Attempt
from ..counting.loaders import is_library_code
from ..monitor import Monitor, is_training_metric, training_twins
from .lightning import LightningLoop

_EPOCH_END = "on_train_epoch_end"


class Validating:
    """Hands each validation to the attempt: at once, or after `on_train_epoch_end` if metrics come then."""

    def __init__(self, trainer: Trainer, loop: LightningLoop, attempt: Attempt) -> None:
        self._trainer, self._loop, self._attempt = trainer, loop, attempt
        self._epoch_loop = trainer.fit_loop.epoch_loop
        self._training, self._validation = self._epoch_loop._results, self._epoch_loop.val_loop._results
        self._assigned = dict(trainer._logger_connector._callback_metrics)
        # The training loss as the module logs it, and its latest value.
        self._twin: Any = None
        self._last_loss: Tensor | None = None
        self._waiting: tuple[dict[str, float], float | None] | None = None
        self._first_batch, self._validated_at = True, 0
        self._last_late: dict[str, float] = {}
        loop.logs_at_epoch_end = _has_own_epoch_end(trainer)

    def batch_ended(self, batch: Any, outputs: Any) -> None:
        """The logged loss comes first, since the returned one may hold penalties."""
        if self._first_batch:
            logged, monitor = dict(_fresh(self._training)), self._attempt.monitor
            names = training_twins(monitor.choose(self._attempt.logged).loss or monitor.usual)
            self._twin, self._first_batch = next((logged[x] for x in names if x in logged), None), False
        if self._twin is not None and (loss := self._twin._forward_cache) is not None:
            last, self._last_loss = self._last_loss, loss
            self._attempt.after_batch(batch, None if loss is last else _detached(loss))
        elif self._loop.automatic:  # Lightning has detached and divided it
            self._attempt.after_batch(batch, outputs.get("loss"), self._trainer.accumulate_grad_batches)
        else:
            self._attempt.after_batch(batch, _detached(outputs.get("loss")))

    def validation_starting(self) -> None:
        """What was assigned since our last look came too late for it, and is stale by now."""
        self._loop.logs_at_epoch_end |= bool(self._newly_assigned())

    def validation_ended(self) -> None:
        attempt, loop = self._attempt, self._loop
        if not attempt.begun:  # Lightning is finishing a validation that a checkpoint interrupted
            return
        loop.logged_step, self._validated_at = self._epoch_loop._batches_that_stepped, loop.position.batches
        self._waiting = {}, None
        with attempt.notices.surviving("read the logged metrics"):
            self._waiting = self._validation_metrics(), self._mean_training_loss()
        if not self._ends_epoch:
            self._hand_on(whole=not (loop.logs_at_epoch_end or self._averages_monitor))
        elif not loop.broadcast(self._expects_more(self._waiting[0])):
            self._hand_on()

    def epoch_ending(self) -> None:
        """The module's own `on_train_epoch_end` is still to come. It may log with no validation."""
        loop = self._loop
        unvalidated = self._attempt.begun and self._validated_at != loop.position.batches
        if self._waiting or (
            unvalidated and loop.broadcast(loop.logs_at_epoch_end or self._averages_monitor)
        ):
            _AfterEpochEnd(loop.model, self._epoch_ended)

    def close(self) -> None:
        """After an exception, keep a validation that was waiting, if that needs no other rank."""
        while isinstance(hook := vars(self._loop.model).get(_EPOCH_END), _AfterEpochEnd):
            hook.remove()
        if self._loop.world_size == 1:
            self._hand_on()

    @property
    def _ends_epoch(self) -> bool:
        return self._loop.at_last_batch or self._epoch_loop.done

    @property
    def _averages_monitor(self) -> bool:
        """Whether the training loop holds a validation metric until the end of its epoch."""
        return any(_is_late(name, metric, self._attempt.monitor) for name, metric in _named(self._training))

    def _expects_more(self, metrics: dict[str, float]) -> bool:
        monitor, known = self._attempt.monitor, [*self._attempt.logged, *metrics]
        unseen = monitor.missing(known) is not None or any(name not in known for name in monitor.named)
        return self._loop.logs_at_epoch_end or unseen or self._averages_monitor

    def _epoch_ended(self) -> None:
        """Reading `callback_metrics` may sync them, so every rank does."""
        attempt, loop, late = self._attempt, self._loop, {}
        values, monitor = self._trainer.callback_metrics, attempt.monitor
        with attempt.notices.surviving("read the logged metrics"):
            found = self._newly_assigned()
            for name, metric in _fresh(self._training):
                if _is_late(name, metric, monitor):
                    name = monitor.name if monitor.name == f"{name}_epoch" else name
                    found[name] = values.get(name)
            late = self._without_leftovers(_scalars(found))
        if self._waiting:
            self._waiting = late | self._waiting[0], self._waiting[1]
        elif loop.broadcast(any(map(monitor.is_validation_metric, late))):
            loop.logged_step = self._epoch_loop._batches_that_stepped - 1
            self._waiting = late, None
        elif attempt.logged:
            attempt.check_metrics()
        self._hand_on()

    def _without_leftovers(self, late: dict[str, float]) -> dict[str, float]:
        """Code that sums up validation also runs after epochs with none, and then logs NaN, 0 or a repeat."""
        last, self._last_late = self._last_late, self._last_late | late
        position = self._loop.position
        if self._validated_at > position.batches - position.place or not self._trainer.enable_validation:
            return late
        return {name: x for name, x in late.items() if x and x != last.get(name) and not math.isnan(x)}

    def _hand_on(self, *, whole: bool = True) -> None:
        waiting, self._waiting = self._waiting, None
        if waiting is not None:
            self._attempt.validated(*waiting)
            if whole:
                self._attempt.check_metrics()

    def _validation_metrics(self) -> dict[str, float]:
        """The monitored metric may also be one that the last training step logged."""
        monitored, found = self._attempt.monitor.name, {}
        for name, metric in _fresh(self._validation):
            if metric.meta.on_epoch:
                forked = self._validation._forked_name(metric, False)[1]
                found[forked if forked in self._attempt.monitor.named else name] = metric._computed
        for name, metric in _fresh(self._training):
            if name == monitored and metric.meta.on_step:
                found.setdefault(name, metric._forward_cache)
        return _scalars(found | self._newly_assigned())

    def _mean_training_loss(self) -> float | None:
        """Over this epoch so far, if the module logs its training loss by epoch only."""
        twin = self._twin
        if twin is None or twin.meta.on_step or not (twin.is_tensor and twin.meta.is_mean_reduction):
            return None
        return None if twin.has_reset else float(twin.value / twin.cumulated_batch_size)

    def _newly_assigned(self) -> dict[str, Any]:
        """What was written straight into `callback_metrics`, and not through `self.log`."""
        now, before = dict(self._trainer._logger_connector._callback_metrics), self._assigned
        self._assigned = now
        logged = {
            name
            for results in (self._training, self._validation)
            for metric in results.values()
            for on_step in (True, False)
            for name in results._forked_name(metric, on_step)
        }
        fresh = (name for name in now if name not in logged and now[name] is not before.get(name))
        return {name: now[name] for name in fresh if not is_training_metric(name)}


class _AfterEpochEnd:
    """Stands in for the module's `on_train_epoch_end` once, since Lightning calls callbacks before it."""

    def __init__(self, module: Any, action: Callable[[], None]) -> None:
        self._module, self._action, self._replaced = module, action, vars(module).get(_EPOCH_END)
        vars(module)[_EPOCH_END] = self

    def __call__(self) -> None:
        self.remove()
        self._module.on_train_epoch_end()
        self._action()

    def remove(self) -> None:
        if vars(self._module).get(_EPOCH_END) is self:
            del vars(self._module)[_EPOCH_END]
            vars(self._module).update({_EPOCH_END: self._replaced} if self._replaced else {})

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the module that is made meanwhile gets its own hook."""
        return partial, (type(self._module).on_train_epoch_end, self._module)


def sanity_checked_names(trainer: Trainer) -> list[str]:
    results = trainer.fit_loop.epoch_loop.val_loop._results
    by_epoch = (metric for _, metric in _fresh(results) if metric.meta.on_epoch)
    names = [name for metric in by_epoch for name in results._forked_name(metric, False)]
    return list(dict.fromkeys([*names, *trainer._logger_connector._callback_metrics]))


def may_log_later(trainer: Trainer, monitor: Monitor) -> bool:
    """Whether the monitored metric may come from training, which a sanity check does not run."""
    return _has_own_epoch_end(trainer) or is_training_metric(monitor.label)


def _has_own_epoch_end(trainer: Trainer) -> bool:
    hooks = (getattr(each, _EPOCH_END) for each in (trainer.lightning_module, *trainer.callbacks))  # type: ignore[attr-defined]
    theirs = (hook for hook in hooks if hook and not getattr(hook, "__module__", "").startswith("advisor."))
    return not all(map(is_library_code, theirs))


def _is_late(name: str, metric: Any, monitor: Monitor) -> bool:
    """Whether this result of the training loop is a validation metric that comes at the end of an epoch."""
    if metric.meta.fx == _EPOCH_END and not is_training_metric(name):
        return True
    return bool(metric.meta.on_epoch and monitor.name == (f"{name}_epoch" if metric.meta.on_step else name))


def _named(results: Any) -> Iterator[tuple[str, Any]]:
    return ((results._forked_name(metric, False)[0], metric) for metric in results.values())


def _fresh(results: Any) -> Iterator[tuple[str, Any]]:
    return ((name, metric) for name, metric in _named(results) if not metric.has_reset)


def _scalars(values: dict[str, Any]) -> dict[str, float]:
    def is_scalar(value: Any) -> bool:
        return isinstance(value, int | float) or (isinstance(value, Tensor) and value.numel() == 1)

    return {name: float(value) for name, value in values.items() if is_scalar(value)}


def _detached(loss: object) -> Tensor | None:
    return (loss.detach() if loss.requires_grad else loss) if isinstance(loss, Tensor) else None
