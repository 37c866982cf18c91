"""The callback, as the list of the hooks that it uses."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from lightning.pytorch import LightningModule, Trainer

from advisor.advice.stopping.verdict import Advice
from advisor.data.quantities import Quantity, parse_quantity
from advisor.data.settings import Unit
from advisor.forecast.schedule import Schedule
from advisor.store import Store, open_store

from . import metrics
from .attempt import Attempt
from .options import Options, study_settings
from .trainers.ddp_spawn import Handback
from .trainers.lightning import Callback, drop_idle_hooks


class ScalingAdvisor(Callback):
    """Records a run into a study, and warns when more epochs have become counterproductive.

    Args:
        store: A folder or a SQL URL. By default `ADVISOR_STORE`, else `advisor_runs`.
        study: Runs with comparable losses. By default named after the module, metric and validation set.
        monitor: The validation loss that the module logs.
        stop: End the run when the advice is to stop.
        count: What data is counted in: "examples" (the default), "tokens", or a function of the batch.
        unique: The distinct training data in that unit, where the loader cannot tell.
        params: The model's size, in place of a count of its parameters.
        recipe: Runs that one law describes. By default from the optimizer, schedule and regularisation.
        schedule: The rate still to come, in place of what the Trainer's scheduler says.
        name: The run's name. By default its name in W&B, else a random one.
        **settings: What holds for the whole study, such as `classes` or `tolerance`; see `Settings`.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | Store | None = None,
        study: str | None = None,
        *,
        monitor: str = "val_loss",
        stop: bool = False,
        count: Unit | Callable[[Any], Any] | None = None,
        unique: Quantity | None = None,
        params: Quantity | None = None,
        recipe: str | None = None,
        schedule: str | Schedule | None = None,
        name: str | None = None,
        **settings: Any,
    ) -> None:
        self._options = Options(
            open_store(store).address,
            study,
            monitor,
            stop,
            count,
            None if unique is None else parse_quantity(unique, "unique"),
            None if params is None else parse_quantity(params, "params"),
            recipe,
            None if schedule is None else Schedule.of(schedule),
            name,
            study_settings(**settings),
        )
        self._state_key = f"ScalingAdvisor[{monitor}]"
        self._attempt: Attempt | None = None
        self._state: dict[str, Any] = {}
        self._advice: Advice | None = None
        self._handback = Handback()
        drop_idle_hooks(self)

    @property
    def advice(self) -> Advice | None:
        """The latest advice, on rank 0; it is still there after `fit` returns."""
        if self._attempt is not None:
            return self._attempt.advice
        self._advice = self._handback.collect() or self._advice
        return self._advice

    @property
    def state_key(self) -> str:
        return self._state_key

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.fast_dev_run:  # type: ignore[attr-defined]
            self._attempt = Attempt(trainer, self._options, self._state)

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        if self._attempt is not None:
            self._attempt.rates.note()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if self._attempt is not None:
            self._attempt.after_batch(batch)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        monitor = self._options.monitor
        if trainer.sanity_checking:
            # A module that logs nothing here may be skipping the sanity check on purpose.
            if (logged := metrics.logged_names(trainer)) and monitor not in logged:
                raise metrics.missing_metric(monitor, logged)
        elif self._attempt is not None and trainer.state.fn == "fit":
            self._attempt.validated()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._end(trainer, None)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._end(trainer, exception)

    def state_dict(self) -> dict[str, Any]:
        return (self._attempt and self._attempt.state()) or self._state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._state = state_dict

    def __getstate__(self) -> dict[str, Any]:
        """Threads and processes stay behind."""
        return vars(self) | {"_attempt": None, "_state": self.state_dict()}

    def _end(self, trainer: Trainer, error: BaseException | None) -> None:
        attempt, self._attempt = self._attempt, None
        if attempt is None:
            return
        attempt.end(error)
        self._state, self._advice = attempt.state() or self._state, attempt.advice
        if self._advice and getattr(trainer.strategy.launcher, "_start_method", None):
            with attempt.notices.surviving("hand the advice back"):
                self._handback.leave(self._advice)
