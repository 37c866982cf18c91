"""The Lightning callback, as the list of the hooks that it uses."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import lightning.pytorch as unified
import pytorch_lightning as standalone
from lightning.pytorch import LightningModule, Trainer
from torch import Tensor

from advisor.advice.stopping.verdict import Advice
from advisor.data.metrics import Mode
from advisor.data.quantities import Quantity
from advisor.data.settings import Unit
from advisor.errors import AdvisorError
from advisor.forecast.schedule import Schedule
from advisor.live.recorder import ending_of

from .base_models import built_afresh
from .monitor import Monitor
from .options import Options, StopOption, StoreOption, study_settings
from .tracker import Tracker
from .trainers.ddp_spawn import AdviceFile
from .trainers.lightning import Drawn, LightningLoop, followed_metrics
from .trainers.lightning_metrics import AfterEpochEnd, Logged, logs_late, sanity_checked_names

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
        sources: A mixture's scarce sources, as `{"code": {"unique": "2B", "weight": 0.2}}`. The rest of the
            weight is data that never repeats.
        params: The model's size, in place of a count of its parameters.
        base_model: The pretrained model's name, where `from_pretrained` gave none or the wrong one; or False.
        recipe: Runs that one law describes. By default from the optimizer, schedule and regularisation.
        schedule: The rate still to come, in place of what the Trainer's scheduler says.
        name: The run's name. By default its name in W&B, its trial's number, or the folder of its logs.
        overview: Keep one run in the W&B project up to date with the study's answer.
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
        sources: dict[str, dict[str, Any]] | None = None,
        params: Quantity | None = None,
        base_model: str | Literal[False] | None = None,
        recipe: str | None = None,
        schedule: str | Schedule | None = None,
        name: str | None = None,
        overview: bool = True,
        **settings: Any,
    ) -> None:
        given = study_settings(**settings)
        self._options = Options(
            store,
            study,
            monitor,
            mode,
            stop,
            cooldown,
            count,
            unique,
            sources,
            params,
            base_model,
            recipe,
            schedule,
            name,
            overview,
            given,
        )
        self._state: dict[str, Any] = {}
        self._advice: Advice | None = None
        self._advice_file = AdviceFile()
        self._sanity_checked: list[str] = []
        self._built_afresh = False
        # While it trains.
        self._tracker: Tracker | None = None
        self._logged: Logged | None = None
        self._drawn: Drawn | None = None

    @property
    def advice(self) -> Advice | None:
        """The latest advice, on rank 0; it is still there after `fit` returns."""
        if self._tracker:
            return self._tracker.advice
        self._advice = self._advice_file.collect() or self._advice
        return self._advice

    @cached_property
    def state_key(self) -> str:
        return f"ScalingAdvisor[{self._options.monitor or LightningLoop.usual_loss}]"

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._built_afresh = built_afresh(pl_module)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        names, self._sanity_checked = self._sanity_checked, []
        if trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        first = next(each for each in trainer.callbacks if isinstance(each, ScalingAdvisor))  # type: ignore[attr-defined]
        loop = LightningLoop(trainer, is_first_advisor=first is self, built_afresh=self._built_afresh)
        self._tracker = tracker = Tracker(loop, self._options, self._state, names)
        loop.logs_at_epoch_end = loop.broadcast(logs_late(trainer, tracker.monitor))
        self._logged = Logged(loop, tracker.monitor, tracker.notices)

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        if self._tracker:
            self._tracker.before_batch(batch)
            self._drawn = Drawn(trainer) if self._tracker.loop.draws_freely else None

    def on_before_optimizer_step(self, trainer: Trainer, pl_module: LightningModule, optimizer: Any) -> None:
        if self._tracker:
            self._tracker.before_step()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if self._tracker and self._logged and outputs is not None:  # Lightning skips a batch that is None
            drawn = self._drawn.finish() if self._drawn else None
            self._tracker.after_batch(self._logged.batch_loss(outputs), drawn)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            self._check_sanity(trainer)
        # Before the first batch, Lightning may finish a validation that a checkpoint interrupted.
        elif (tracker := self._tracker) and self._logged and tracker.begun and trainer.state.fn == "fit":
            tracker.validated(self._logged.validation(), self._logged.epoch_loss())
            if not tracker.loop.logs_at_epoch_end:
                tracker.check_metrics()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if (tracker := self._tracker) and self._logged and tracker.begun:
            tracker.epoch_ended()
            if tracker.loop.logs_at_epoch_end:
                AfterEpochEnd(pl_module, partial(_record_late_metrics, tracker, self._logged))

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._end(trainer, None)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        AfterEpochEnd.remove_all(pl_module)
        # A pruner raises on seeing a validation, perhaps before we have. Other ranks may not be here.
        pruned = ending_of(exception)[0] == "stopped"
        if pruned and self._tracker and self._logged and trainer.world_size == 1:
            if trainer.validating:
                self.on_validation_end(trainer, pl_module)
            elif self._tracker.loop.logs_at_epoch_end:
                _record_late_metrics(self._tracker, self._logged)
        self._end(trainer, exception)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: Any) -> None:
        """A run that goes on from a cooldown's checkpoint must not start at the decayed rate."""
        if self._tracker and (decay := self._tracker.decay):
            states = checkpoint.get("optimizer_states", [])
            groups = [group for state in states for group in state.get("param_groups", [])]
            for group, rate in zip(groups, decay.undecayed, strict=False):
                # A tensor here is the optimizer's own.
                group["lr"] = group["lr"].clone().fill_(rate) if isinstance(group["lr"], Tensor) else rate

    def state_dict(self) -> dict[str, Any]:
        return self._tracker.state() if self._tracker else self._state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._state = state_dict

    def __getstate__(self) -> dict[str, Any]:
        """The recorder and its thread stay behind."""
        return vars(self) | dict.fromkeys(("_tracker", "_logged", "_drawn")) | {"_state": self.state_dict()}

    def _check_sanity(self, trainer: Trainer) -> None:
        """A misspelt metric is best found before any training time is spent."""
        options = self._options
        self._sanity_checked = names = trainer.strategy.broadcast(sanity_checked_names(trainer))
        monitor = Monitor(options.monitor, options.mode, followed_metrics(trainer), LightningLoop.usual_loss)
        # A module that logs nothing here may be skipping the sanity check on purpose.
        if names and (mistake := monitor.missing(names)) and not logs_late(trainer, monitor):
            raise AdvisorError(mistake)

    def _end(self, trainer: Trainer, error: BaseException | None) -> None:
        tracker, self._tracker, self._logged, self._drawn = self._tracker, None, None, None
        if tracker is None:
            return
        tracker.end(error)
        self._state, self._advice = tracker.state(), tracker.advice
        if self._advice and getattr(trainer.strategy.launcher, "_start_method", None):
            with tracker.notices.surviving("hand the advice back"):
                self._advice_file.leave(self._advice)


def _record_late_metrics(tracker: Tracker, logged: Logged) -> None:
    """They fill in the point of a validation at the epoch's end, or make a point of their own."""
    late = logged.at_epoch_end()
    if tracker.loop.broadcast(bool(late)):
        tracker.validated(late)
    if tracker.logged:
        tracker.check_metrics()
