"""Lightning's Trainer as a `Loop`.

`lightning.pytorch` and `pytorch_lightning` are two copies of every class, and users have either.
"""

from __future__ import annotations

import math
import sys
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar, cast

import lightning.pytorch as unified
import pytorch_lightning as standalone
import torch
from lightning.pytorch import Trainer

from advisor.live.tuners import trial_name

from ..loggers import Logger, Loggers
from ..monitor import Followed
from .loop import Checkpoint, Loop, Position, Validations

T = TypeVar("T")

# What Lightning sets when it is given no limit.
UNSET_EPOCHS = 1000


def both(path: str) -> tuple[Any, ...]:
    """A class such as "callbacks.Timer", from each namespace."""
    return attrgetter(path)(unified), attrgetter(path)(standalone)


def overrides(module: Any, hook: str) -> bool:
    return all(getattr(type(module), hook) is not getattr(base, hook) for base in both("LightningModule"))


def followed_metrics(trainer: Trainer) -> list[Followed]:
    """The checkpoint's metric comes first, since it picks the model that the user keeps."""
    watchers: list[Any] = [*trainer.checkpoint_callbacks, *trainer.early_stopping_callbacks]
    return [Followed(each.monitor, each.mode) for each in watchers if getattr(each, "monitor", None)]


class LightningLoop(Loop):
    trainer: Trainer
    usual_loss = "val_loss"
    epochs_option = "max_epochs"
    validation_option = "val_check_interval"

    def __init__(self, trainer: Trainer, *, is_first_advisor: bool, built_afresh: bool) -> None:
        self.trainer, self._loop = trainer, trainer.fit_loop.epoch_loop
        self._loaders = cast(Any, trainer.fit_loop._combined_loader)
        self.is_first_advisor, self.built_afresh = is_first_advisor, built_afresh
        self.module = module = trainer.lightning_module
        self.model = cast(torch.nn.Module, trainer.strategy.model)
        self.optimizers, self.schedulers = trainer.optimizers, trainer.lr_scheduler_configs
        self.world_size, self.is_main = trainer.world_size, trainer.is_global_zero
        self.replicas = int((trainer.distributed_sampler_kwargs or {}).get("num_replicas", self.world_size))
        self.followed = followed_metrics(trainer)
        self.automatic = module.automatic_optimization
        self.plain_scheduling = not overrides(module, "lr_scheduler_step")
        self.steps_at_epoch_end = not trainer.strategy.handles_gradient_accumulation
        self.reloads = bool(trainer.reload_dataloaders_every_n_epochs)  # type: ignore[attr-defined]
        self.draws_freely = hasattr(trainer.fit_loop._data_fetcher, "_batch")
        self.cycles = self._loaders._mode == "max_size_cycle" and len(self._loaders.flattened) > 1
        self.objective = trainer.limit_val_batches
        self.limits_epochs = isinstance(limit := trainer.limit_train_batches, int) or limit < 1
        progress: Any = self._loop.batch_progress
        inside = 0 < progress.current.processed < self.epoch_batches and not progress.is_last_batch
        keeps_place = all(hasattr(loader, "load_state_dict") for loader in self._loaders.flattened)
        self.replays = inside and self._loop.restarting and not keeps_place
        if self._callbacks("StochasticWeightAveraging"):
            self.rate_owner, self.averaging = "StochasticWeightAveraging", None
        elif hasattr(unified.callbacks, "EMAWeightAveraging"):  # from Lightning 2.6
            line = "give the Trainer EMAWeightAveraging(decay={decay}) from lightning.pytorch.callbacks"
            self.averaging = None if self._callbacks("WeightAveraging") else line
        if self.is_main and isinstance(
            trainer.logger, both("loggers.TensorBoardLogger") + both("loggers.CSVLogger")
        ):
            folder = Path(trainer.logger.log_dir).name
            logs = f"{trainer.logger.name}/{folder}".removeprefix("lightning_logs/").lstrip("/")
            self.run_name = trial_name() or logs
        self._epochs_between_validations = trainer.check_val_every_n_epoch
        self._frequencies = [config.frequency for config in self.schedulers]
        self._saved: dict[str, Checkpoint] = {}
        #: The step at which loggers got the latest validation.
        self.logged_step = self._loop._batches_that_stepped

    @property
    def position(self) -> Position:
        trainer, loop = self.trainer, self._loop
        return Position(
            trainer.global_step, trainer.current_epoch, loop.total_batch_idx + 1, loop.batch_idx + 1
        )

    @property
    def accumulation(self) -> int:
        return self.trainer.accumulate_grad_batches

    @property
    def epoch_batches(self) -> float:
        return math.inf if self.draws_freely else self.trainer.num_training_batches

    @property
    def max_steps(self) -> int | None:
        return None if self.trainer.max_steps < 0 else self.trainer.max_steps

    @property
    def max_epochs(self) -> int | None:
        limit = self.trainer.max_epochs
        # Someone who schedules the rate in advance has chosen the run's length too.
        chosen = limit != UNSET_EPOCHS or any(not config.reduce_on_plateau for config in self.schedulers)
        return limit if limit is not None and limit >= 0 and chosen else None

    @property
    def min_steps(self) -> int:
        return self.trainer.min_steps or 0

    @property
    def min_epochs(self) -> int:
        return self.trainer.min_epochs or 0

    @property
    def ends_by_steps(self) -> bool:
        return self.max_steps is not None

    @property
    def seconds_left(self) -> float | None:
        return next((timer.time_remaining() for timer in self._callbacks("Timer")), None)

    @property
    def at_last_batch(self) -> bool:
        return self.trainer.is_last_batch or super().at_last_batch

    @property
    def told_to_stop(self) -> bool:
        return self.trainer.should_stop

    def stop(self) -> None:
        self.trainer.should_stop = True

    def validate_and_stop(self) -> None:
        """Lightning validates before it stops, but only in an epoch that validates anyway."""
        if not self._loop._should_check_val_epoch():
            self.trainer.check_val_every_n_epoch = 1
        self.stop()

    def overrule_schedulers(self) -> None:
        for config in self.schedulers:
            config.frequency = sys.maxsize

    def checkpoints(self) -> list[Checkpoint]:
        """A `ModelCheckpoint` knows the step of its latest file only."""
        kept: set[str] = set()
        for saver in filter(_keeps_earlier_files, self._callbacks("ModelCheckpoint")):
            if step := saver._last_global_step_saved:
                latest, best = saver._last_checkpoint_saved, saver.best_model_path
                self._saved[latest] = Checkpoint(step, latest, not saver.save_weights_only)
                self._saved.setdefault(best, Checkpoint(step, best, not saver.save_weights_only))
            kept |= {saver.best_model_path, *saver.best_k_models}
            kept |= {x for x in self._saved if saver.save_top_k == -1 and x.startswith(saver.dirpath)}
            kept -= {saver.last_model_path, ""}  # the next validation writes over it
        self._saved = {path: each for path, each in self._saved.items() if path in kept}
        return list(self._saved.values())

    def recall(self, checkpoints: list[Checkpoint]) -> None:
        """A best file that is not among them was saved with the checkpoint that the run resumes from."""
        for saver in self._callbacks("ModelCheckpoint"):
            best = saver.best_model_path
            self._saved[best] = Checkpoint(self.position.step, best, not saver.save_weights_only)
        self._saved |= {each.path: each for each in checkpoints}

    def how_to_keep_best(self, metric: str, mode: str) -> str | None:
        savers = self._callbacks("ModelCheckpoint")
        if any(map(_keeps_earlier_files, savers)) or len(savers) < len(self.trainer.checkpoint_callbacks):
            return None
        return f"give the Trainer ModelCheckpoint(monitor={metric!r}, mode={mode!r})"

    def release(self) -> None:
        self.trainer.check_val_every_n_epoch = self._epochs_between_validations
        for config, frequency in zip(self.schedulers, self._frequencies, strict=False):
            config.frequency = frequency

    def validations(self, batches: int | None, epoch_batches: float) -> Validations | None:
        trainer = self.trainer
        every, epochs = trainer.val_check_batch, trainer.check_val_every_n_epoch
        if not trainer.enable_validation:
            return Validations(0, 0)
        if every is None or not math.isfinite(every) or self.draws_freely:
            return None
        if epochs is not None and epoch_batches < every:
            return Validations(0, 0)
        if batches is None:
            return None
        every = int(every)
        if epochs is None or not math.isfinite(epoch_batches):
            return Validations(batches // every, batches - batches % every) if epochs in (None, 1) else None
        epoch = int(epoch_batches)
        whole, rest = divmod(batches, epoch)
        number = whole // epochs * (epoch // every)
        if (whole + 1) % epochs == 0 and rest >= every:
            return Validations(number + rest // every, batches - rest % every)
        return Validations(number, (whole - whole % epochs) * epoch - epoch % every if number else 0)

    def training_loaders(self) -> list[Any]:
        return list(map(_unwrapped, self._loaders.flattened))

    def split(self, batch: Any) -> list[Any]:
        return cast(list[Any], self._loaders._spec.flatten_up_to(batch))

    def batches_taken(self, loader: Any) -> int:
        limit = self.trainer.limit_train_batches
        allowed = limit if isinstance(limit, int) else int(limit * len(loader))
        return int(min(len(loader), allowed, self.trainer.num_training_batches))

    def validation_sets(self) -> list[Any] | None:
        loop = self._loop.val_loop
        loaders: Any = loop._combined_loader
        if not self.trainer.enable_validation:
            return []
        if loaders is None:  # without a sanity check, Lightning makes them for the first epoch that validates
            if loop._data_source.is_module():
                return None
            loaders = loop._data_source.instance
        combined = loaders if hasattr(loaders, "flattened") else unified.utilities.CombinedLoader(loaders)
        return list(map(_unwrapped, combined.flattened))

    def validation_batches(self, loader: Any) -> int:
        limit = self.trainer.limit_val_batches
        return limit if isinstance(limit, int) else int(limit * len(loader))

    def hyperparameters(self) -> dict[str, Any]:
        data = getattr(self.trainer, "datamodule", None)
        logged = {**getattr(data, "hparams", {}), **self.module.hparams}
        return {str(name): value for name, value in logged.items() if type(value) in (bool, int, float, str)}

    def loggers(self) -> Loggers:
        loggers = self.trainer.loggers
        wandb = [logger for logger in loggers if isinstance(logger, both("loggers.WandbLogger"))]
        runs = [partial(getattr, logger, "experiment") for logger in wandb]
        return Loggers(runs, [self._logger(logger) for logger in loggers if logger not in wandb])

    def sum(self, values: list[Any]) -> list[Any]:
        strategy = self.trainer.strategy
        exact = torch.int64 if isinstance(values[0], int) else torch.float32
        own = torch.tensor(values, dtype=exact, device=strategy.root_device)
        return cast(list[Any], strategy.reduce(own, reduce_op="sum").tolist())

    def broadcast(self, value: T) -> T:
        return self.trainer.strategy.broadcast(value)

    def _callbacks(self, name: str) -> list[Any]:
        return [x for x in self.trainer.callbacks if isinstance(x, both(f"callbacks.{name}"))]  # type: ignore[attr-defined]

    def _logger(self, logger: Any) -> Logger:
        def scalars(row: dict[str, float]) -> None:
            logger.log_metrics(row, step=self.logged_step)

        def text(key: str, words: str) -> None:
            if isinstance(logger, both("loggers.TensorBoardLogger")):
                logger.experiment.add_text(key, words, self.logged_step)
            elif isinstance(logger, both("loggers.MLFlowLogger")):
                logger.experiment.set_tag(logger.run_id, key, words)

        return Logger(type(logger).__name__, scalars, text)


class Drawn:
    """The batches that a `training_step(dataloader_iter)` draws, of which Lightning shows only the last."""

    def __init__(self, trainer: Any) -> None:
        self._fetcher = trainer.fit_loop._data_fetcher
        source = self._fetcher.iterator
        self._source: Any = source._source if isinstance(source, Drawn) else source
        self._fetcher.iterator = self
        self._batches: list[Any] = []

    def __next__(self) -> Any:
        drawn = next(self._source)
        self._batches.append(drawn[0])
        return drawn

    def finish(self) -> list[Any]:
        self._fetcher.iterator = self._source
        return self._batches


def _keeps_earlier_files(saver: Any) -> bool:
    """By default a `ModelCheckpoint` replaces its one file each time."""
    return bool(saver.save_top_k == -1 or (saver.monitor and saver.save_top_k))


def _unwrapped(loader: Any) -> Any:
    """XLA wraps each loader in one that moves its batches to the device."""
    return getattr(loader, "_loader", loader)
