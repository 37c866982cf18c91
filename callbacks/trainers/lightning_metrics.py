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

from advisor.data.metrics import is_loss, is_training, metric_key
from advisor.live.console import Notices

from ..monitor import Monitor, is_training_metric
from .lightning import LightningLoop

_EPOCH_END = "on_train_epoch_end"
_READ = "read the logged metrics"


class Logged:
    def __init__(self, loop: LightningLoop, monitor: Monitor, notices: Notices) -> None:
        self._loop, self._trainer, self._monitor, self._notices = loop, loop.trainer, monitor, notices
        self._epoch_loop = loop.trainer.fit_loop.epoch_loop
        self._training, self._validation = self._epoch_loop._results, self._epoch_loop.val_loop._results
        self._assigned = dict(self._trainer._logger_connector._callback_metrics)
        # The training loss as the module logs it, and its latest value.
        self._train_loss: Any = None
        self._last_loss: Tensor | None = None
        self._first_batch, self._validated_at = True, 0
        self._last_late: dict[str, float] = {}

    def batch_loss(self, outputs: Any) -> Tensor | None:
        """The logged loss comes first, since the returned one may hold penalties."""
        if self._first_batch:
            self._first_batch, self._train_loss = False, self._find_train_loss()
        if self._train_loss is not None and isinstance(loss := self._train_loss._forward_cache, Tensor):
            last, self._last_loss = self._last_loss, loss
            return None if loss is last else loss
        if not isinstance(loss := outputs.get("loss"), Tensor):
            return None
        accumulation = self._loop.accumulation  # Lightning has divided it by this
        return loss if accumulation == 1 else loss * accumulation

    def epoch_loss(self) -> float | None:
        """The mean over this epoch so far, if the module logs its training loss by epoch only."""
        loss = self._train_loss
        if loss is None or loss.meta.on_step or not (loss.is_tensor and loss.meta.is_mean_reduction):
            return None
        return None if loss.has_reset else float(loss.value / loss.cumulated_batch_size)

    def validation(self) -> dict[str, float]:
        """The monitored metric may also be one that the last training step logged."""
        loop, monitor, found = self._loop, self._monitor, {}
        loop.logged_step, self._validated_at = self._epoch_loop._batches_that_stepped, loop.position.batches
        with self._notices.surviving(_READ):
            for name, metric in _fresh(self._validation):
                if metric.meta.on_epoch:
                    forked = self._validation._forked_name(metric, False)[1]
                    found[forked if forked in monitor.named else name] = metric._computed
            for name, metric in _fresh(self._training):
                if name == monitor.name and metric.meta.on_step:
                    found.setdefault(name, metric._forward_cache)
            return _scalars(found | self._newly_assigned())
        return {}

    def at_epoch_end(self) -> dict[str, float]:
        """Reading `callback_metrics` may sync them, so every rank must call this."""
        values, monitor, late = self._trainer.callback_metrics, self._monitor, {}
        self._loop.logged_step = self._epoch_loop._batches_that_stepped - 1
        with self._notices.surviving(_READ):
            found = self._newly_assigned()
            for name, metric in _fresh(self._training):
                by_epoch = self._training._forked_name(metric, False)[1]
                if metric.meta.on_epoch and by_epoch == monitor.name:
                    found[by_epoch] = values.get(by_epoch)
                elif metric.meta.fx == _EPOCH_END and not is_training_metric(name):
                    found[name] = values.get(name)
            late = _scalars(found)

        position = self._loop.position
        last, self._last_late = self._last_late, self._last_late | late
        if self._trainer.enable_validation and self._validated_at <= position.batches - position.place:
            # Code that sums up validation also runs after epochs with none, and then logs NaN, 0 or a repeat.
            late = {name: x for name, x in late.items() if x and x != last.get(name) and not math.isnan(x)}
        makes_point = self._validated_at == position.batches or any(map(monitor.is_validation_metric, late))
        return late if makes_point else {}

    def _find_train_loss(self) -> Any:
        """`train_nll` for `val_nll`, or else `train_loss`, however they are spelt."""
        losses = {
            frozenset(metric_key(name).split()) - {"train", "training"}: metric
            for name, metric in _fresh(self._training)
            if is_training(name) and is_loss(name)
        }
        wanted = (frozenset(metric_key(self._monitor.label).split()), frozenset(["loss"]))
        return next((losses[words] for words in wanted if words in losses), None)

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


class AfterEpochEnd:
    """Stands in for the module's `on_train_epoch_end` once, since Lightning calls callbacks before it."""

    def __init__(self, module: Any, action: Callable[[], None]) -> None:
        self._module, self._action, self._replaced = module, action, vars(module).get(_EPOCH_END)
        vars(module)[_EPOCH_END] = self

    def __call__(self) -> None:
        self._remove()
        self._module.on_train_epoch_end()
        self._action()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the module that is made meanwhile gets its own hook."""
        return partial, (type(self._module).on_train_epoch_end, self._module)

    @classmethod
    def remove_all(cls, module: Any) -> None:
        while isinstance(hook := vars(module).get(_EPOCH_END), cls):
            hook._remove()

    def _remove(self) -> None:
        del vars(self._module)[_EPOCH_END]
        vars(self._module).update({_EPOCH_END: self._replaced} if self._replaced else {})


def sanity_checked_names(trainer: Trainer) -> list[str]:
    results = trainer.fit_loop.epoch_loop.val_loop._results
    by_epoch = (metric for _, metric in _fresh(results) if metric.meta.on_epoch)
    names = [name for metric in by_epoch for name in results._forked_name(metric, False)]
    return list(dict.fromkeys([*names, *trainer._logger_connector._callback_metrics]))


def logs_late(trainer: Trainer, monitor: Monitor) -> bool:
    """Whether metrics may come at the end of a training epoch: from the user's code, or as the monitor."""
    hooks = (getattr(each, _EPOCH_END) for each in (trainer.lightning_module, *trainer.callbacks))  # type: ignore[attr-defined]
    packages = {getattr(hook, "__module__", "").partition(".")[0] for hook in hooks if hook}
    return is_training_metric(monitor.label) or not packages <= {"advisor", "lightning", "pytorch_lightning"}


def _fresh(results: Any) -> Iterator[tuple[str, Any]]:
    return ((results._forked_name(x, False)[0], x) for x in results.values() if not x.has_reset)


def _scalars(values: dict[str, Any]) -> dict[str, float]:
    def is_scalar(value: Any) -> bool:
        return isinstance(value, int | float) or (isinstance(value, Tensor) and value.numel() == 1)

    return {name: float(value) for name, value in values.items() if is_scalar(value)}
