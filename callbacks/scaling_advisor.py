"""The Lightning callback, as the list of the hooks that it uses."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import lightning.pytorch as unified
import pytorch_lightning as standalone
from lightning.pytorch import LightningModule, Trainer

from advisor.advice.stopping.verdict import Advice
from advisor.data.metrics import Mode
from advisor.data.quantities import Quantity
from advisor.data.settings import Unit
from advisor.errors import AdvisorError
from advisor.forecast.schedule import Schedule

from .attempt import Attempt
from .monitor import Monitor
from .options import Options, StopOption, StoreOption, study_settings
from .trainers.ddp_spawn import AdviceFile
from .trainers.lightning import Drawn, LightningLoop, followed_metrics
from .trainers.lightning_metrics import Validating, may_log_later, sanity_checked_names
from .warm_start import Weights, first_look

_IDLE_BATCH_HOOKS = (
    "on_before_zero_grad",
    "on_before_backward",
    "on_after_backward",
    "on_validation_batch_start",
    "on_validation_batch_end",
)

if TYPE_CHECKING:
    from lightning.pytorch import Callback
else:

    class Callback(unified.Callback, standalone.Callback):
        """One that the Trainers of both namespaces accept."""


class ScalingAdvisor(Callback):
    """Records a run into a study, and warns when more epochs have become counterproductive.

    Args:
        store: A folder or a SQL URL. By default `ADVISOR_STORE`, else `advisor_runs`.
        study: Runs with comparable losses. By default named after the module, metric and validation set.
        monitor: The logged metric to advise on. By default that of the Trainer's `ModelCheckpoint` or
            `EarlyStopping`, else `val_loss` together with any well-known score.
        mode: Whether `monitor` should be "min" or "max". Well-known names need none.
        stop: True ends the run when the advice is to stop. "cooldown" decays the learning rate to zero as the
            run is about to overfit, and ends it there.
        cooldown: The optimizer steps at which to start such a decay and to end, if you choose them yourself.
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
        store: StoreOption = None,
        study: str | None = None,
        *,
        monitor: str | None = None,
        mode: Mode | None = None,
        stop: StopOption = False,
        cooldown: tuple[int, int] | None = None,
        count: Unit | Callable[[Any], Any] | None = None,
        unique: Quantity | None = None,
        params: Quantity | None = None,
        recipe: str | None = None,
        schedule: str | Schedule | None = None,
        name: str | None = None,
        **settings: Any,
    ) -> None:
        given = study_settings(**settings)
        self._options = Options.parse(
            store, study, monitor, mode, stop, cooldown, count, unique, params, recipe, schedule, name, given
        )
        self._state: dict[str, Any] = {}
        self._advice: Advice | None = None
        self._advice_file = AdviceFile()
        # What is learned before training starts.
        self._unsharded: Weights | None = None
        self._logged: list[str] = []
        # While it runs.
        self._attempt: Attempt | None = None
        self._validating: Validating | None = None
        self._drawn: Drawn | None = None
        self._skip(*_IDLE_BATCH_HOOKS)

    @property
    def advice(self) -> Advice | None:
        """The latest advice, on rank 0; it is still there after `fit` returns."""
        if self._attempt is not None:
            return self._attempt.advice
        self._advice = self._advice_file.collect() or self._advice
        return self._advice

    @cached_property
    def state_key(self) -> str:
        return f"ScalingAdvisor[{self._options.monitor or LightningLoop.usual_loss}]"

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        """The last look at the weights before they are sharded, or replaced by a checkpoint's."""
        if self._attempt is None:
            self._unsharded, self._logged = None, []
        if stage == "fit" and trainer.is_global_zero:
            self._unsharded = first_look(pl_module)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        first = next(each for each in trainer.callbacks if isinstance(each, ScalingAdvisor))  # type: ignore[attr-defined]
        loop = LightningLoop(trainer, is_first_advisor=first is self)
        self._attempt = Attempt(loop, self._options, self._state, self._logged, self._unsharded)
        self._validating, self._unsharded = Validating(trainer, loop, self._attempt), None
        if not self._attempt.needs_steps:
            self._skip("on_before_optimizer_step")

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        if (attempt := self._attempt) is not None:
            attempt.before_batch(batch)
            if attempt.loop.draws_freely:
                self._drawn = Drawn(trainer)
            elif not attempt.needs_batch_starts:
                self._skip("on_train_batch_start")

    def on_before_optimizer_step(self, trainer: Trainer, pl_module: LightningModule, optimizer: Any) -> None:
        if self._attempt is not None:
            self._attempt.before_step()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if self._validating is not None and outputs is not None:  # Lightning skips a batch that is None
            self._validating.batch_ended(batch if self._drawn is None else self._drawn.finish(), outputs)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._validating is not None:
            self._validating.validation_starting()

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            self._check_sanity(trainer)
        elif self._validating is not None and trainer.state.fn == "fit":
            self._validating.validation_ended()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._attempt is not None and self._validating is not None:
            self._attempt.epoch_ended()
            self._validating.epoch_ending()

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
        live = dict.fromkeys(("_attempt", "_validating", "_drawn", "_unsharded"))
        kept = {name: value for name, value in vars(self).items() if not self._skips_for_now(name)}
        return kept | live | {"_state": self.state_dict()}

    def _skip(self, *hooks: str) -> None:
        """Lightning pays for its profiler around even an empty hook, but skips a hook that is None."""
        for hook in hooks:
            if getattr(type(self), hook) is getattr(ScalingAdvisor, hook):
                vars(self).setdefault(hook, None)

    def _skips_for_now(self, name: str) -> bool:
        return name in ("on_train_batch_start", "on_before_optimizer_step") and vars(self)[name] is None

    def _check_sanity(self, trainer: Trainer) -> None:
        """A misspelt metric is best found before any training time is spent."""
        options = self._options
        self._logged = trainer.strategy.broadcast(sanity_checked_names(trainer))
        monitor = Monitor(options.monitor, options.mode, followed_metrics(trainer), LightningLoop.usual_loss)
        # A module that logs nothing here may be skipping the sanity check on purpose.
        mistake = monitor.missing(self._logged) if self._logged else None
        if mistake and not may_log_later(trainer, monitor):
            raise AdvisorError(mistake)

    def _end(self, trainer: Trainer, error: BaseException | None) -> None:
        attempt, validating = self._attempt, self._validating
        self._attempt = self._validating = self._drawn = None
        for hook in list(filter(self._skips_for_now, vars(self))):
            delattr(self, hook)
        if attempt is None or validating is None:
            return
        validating.close()
        attempt.end(error)
        self._state, self._advice = attempt.state() or self._state, attempt.advice
        if self._advice and getattr(trainer.strategy.launcher, "_start_method", None):
            with attempt.notices.surviving("hand the advice back"):
                self._advice_file.leave(self._advice)
