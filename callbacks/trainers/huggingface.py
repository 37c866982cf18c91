"""Hugging Face's Trainer as a `Loop`."""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
from accelerate.utils import broadcast_object_list
from lightning.pytorch.utilities.types import LRSchedulerConfig
from transformers.integrations.integration_utils import MLflowCallback, TensorBoardCallback, WandbCallback
from transformers.trainer_utils import has_length

from advisor.live.tuners import trial_name

from ..loggers import Logger, Loggers
from ..monitor import Followed
from .loop import Checkpoint, Loop, Position, Validations

T = TypeVar("T")

# The schedules that Hugging Face names otherwise than we do. The rest keep its name.
_FAMILIES = {"constant_with_warmup": "constant", "cosine_with_min_lr": "cosine", "warmup_stable_decay": "wsd"}
# Of the hundred training arguments, those that change what is learned and are not measured anyway.
_HYPERPARAMETERS = ("adam_beta1", "adam_beta2", "max_grad_norm", "label_smoothing_factor", "seed")


class HuggingFaceLoop(Loop):
    """The Trainer counts optimizer steps only, so the callback reports each batch and epoch."""

    usual_loss = "eval_loss"
    epochs_option = "num_train_epochs"
    validation_option = "eval_steps"
    validates_datasets = True

    def __init__(self, trainer: Any, loader: Any, *, is_first_advisor: bool, built_afresh: bool) -> None:
        self.trainer, self.built_afresh = trainer, built_afresh
        self._loader, self.is_first_advisor = loader, is_first_advisor
        self._args = args = self.trainer.args
        self.model, self.optimizers = self.trainer.model, [self.trainer.optimizer]
        self.world_size, self.is_main = args.world_size, trainer.is_world_process_zero()
        # After a resume, the batch size in the Trainer's state is the checkpoint's.
        per_replica = trainer._train_batch_size * self.accumulation
        self.replicas = self.trainer.get_total_train_batch_size(args) // per_replica

        # The losses of TRL's trainers share one name.
        kinds = (
            kind for kind in type(trainer).__mro__ if kind.__module__.startswith(("trl.", "transformers."))
        )
        self.objective = next(kinds).__name__

        scheduler: Any = getattr(trainer.lr_scheduler, "scheduler", trainer.lr_scheduler)
        on_plateau = hasattr(scheduler, "patience")
        self.schedulers = [LRSchedulerConfig(scheduler, interval="step", reduce_on_plateau=on_plateau)]
        if self.trainer._created_lr_scheduler:
            self.schedule_family = _FAMILIES.get(args.lr_scheduler_type.value, args.lr_scheduler_type.value)

        #: The evaluation sets by name. The Trainer reports each one's metrics apart.
        sets = trainer.eval_dataset
        self.evaluation_sets: list[Any] = list(sets) if isinstance(sets, dict) else [None]
        if isinstance(sets, dict) and sets:
            self.usual_loss = f"eval_{next(iter(sets))}_loss"
        best = args.metric_for_best_model
        name = f"eval_{str(best).removeprefix('eval_')}"
        self.followed = [Followed(name, "max" if args.greater_is_better else "min")] if best else []

        step, each = self.trainer.state.global_step, self.accumulation
        self._epoch, steps = divmod(step, self._steps_in_epoch)
        self._batches = steps * each + (self._epoch and self._epoch * int(self.epoch_batches))
        self._place = 0 if args.ignore_data_skip else steps * each
        self.replays = bool(steps and args.ignore_data_skip)

        #: Those at which this run has saved. An earlier run may have left checkpoints in the same folder.
        self.saved_steps: set[int] = set()
        self._first_step = step
        # Older releases name a run after its folder.
        named = args.run_name if args.run_name != args.output_dir else None
        self.run_name = "-".join(filter(None, [named, trainer.state.trial_name or trial_name()])) or None
        if any(type(each).__name__ == "BEMACallback" for each in trainer.callback_handler.callbacks):
            self.averaging = None

    def batch_ended(self) -> None:
        self._batches += 1
        self._place += 1

    def next_epoch(self) -> None:
        self._epoch, self._place = self._epoch + 1, 0

    @property
    def position(self) -> Position:
        return Position(self.trainer.state.global_step, self._epoch, self._batches, self._place)

    @property
    def accumulation(self) -> int:
        return int(self._args.gradient_accumulation_steps)

    @property
    def epoch_batches(self) -> float:
        return len(self._loader) if has_length(self._loader) else math.inf

    @property
    def max_steps(self) -> int:
        return int(self.trainer.state.max_steps)

    @property
    def ends_by_steps(self) -> bool:
        return bool(self._args.max_steps > 0)

    @property
    def told_to_stop(self) -> bool:
        return bool(self.trainer.control.should_training_stop) and self.position.step < self.max_steps

    @property
    def ended_early(self) -> bool:
        """A search ends a trial that it prunes without telling the Trainer to stop."""
        return self.position.step < self.max_steps

    @property
    def is_compiled(self) -> bool:
        return bool(self._args.torch_compile) or super().is_compiled

    def stop(self) -> None:
        self.trainer.control.should_training_stop = True

    def validate_and_stop(self) -> None:
        """What the Trainer does by the epoch, it also does for an epoch that is cut short."""
        control = self.trainer.control
        control.should_evaluate |= self._args.eval_strategy == "steps"
        control.should_save |= self._args.save_strategy == "steps"
        self.stop()

    def overrule_schedulers(self) -> None:
        """The Trainer logs its scheduler's rates."""
        self.schedulers[0].scheduler._last_lr = [group["lr"] for group in self.optimizers[0].param_groups]

    def checkpoints(self) -> list[Checkpoint]:
        trainer, args, state = self.trainer, self._args, self.trainer.state
        folder = Path(trainer._get_output_dir(getattr(trainer, "_trial", None)))
        found = (
            int(x) for path in folder.glob("checkpoint-*") if (x := path.name.partition("-")[2]).isdecimal()
        )
        steps = sorted(step for step in found if step in self.saved_steps or step <= self._first_step)
        if trainer.control.should_save and args.save_strategy != "best":  # it saves after this evaluation
            steps.append(state.global_step)
            if limit := args.save_total_limit:
                best = [step for step in steps[:-1] if step == state.best_global_step]
                steps = best + [step for step in steps if step not in best][-max(limit - len(best), 1) :]
        return [Checkpoint(x, str(folder / f"checkpoint-{x}"), not args.save_only_model) for x in steps]

    def how_to_keep_best(self, metric: str, mode: str) -> str | None:
        args, state = self._args, self.trainer.state
        in_step = args.save_strategy == "epoch" or 0 < state.save_steps <= state.eval_steps
        keeps_all = args.save_strategy == args.eval_strategy and in_step and not args.save_total_limit
        if keeps_all or args.load_best_model_at_end or args.save_strategy == "best":
            return None
        by = f"metric_for_best_model={metric!r}, greater_is_better={mode == 'max'}"
        return f"give TrainingArguments save_strategy='best', {by}"

    def validations(self, batches: int | None, epoch_batches: float) -> Validations | None:
        strategy = self._args.eval_strategy
        if strategy == "no":
            return Validations(0, 0)
        if batches is None or (strategy == "epoch" and math.isinf(epoch_batches)):
            return None
        if strategy == "epoch":
            return Validations(math.ceil(batches / epoch_batches), batches)
        return Validations(math.ceil(self.max_steps / self.trainer.state.eval_steps), batches)

    def training_loaders(self) -> list[Any]:
        return [self._loader]

    def validation_sets(self) -> list[Any]:
        sets = self.trainer.eval_dataset
        return list(sets.values()) if isinstance(sets, dict) else [] if sets is None else [sets]

    def hyperparameters(self) -> dict[str, Any]:
        found = {name: getattr(self._args, name) for name in _HYPERPARAMETERS}
        found |= self.trainer.state.trial_params or {}
        for adapter in getattr(self.model, "peft_config", {}).values():
            found["lora_rank"] = getattr(adapter, "r", None)
        return {name: value for name, value in found.items() if value is not None}

    def loggers(self) -> Loggers:
        runs, others = [], []
        for each in self.trainer.callback_handler.callbacks:
            if isinstance(each, WandbCallback):
                runs.append(partial(getattr, each._wandb, "run"))
            elif isinstance(each, TensorBoardCallback):
                others.append(self._tensorboard(each))
            elif isinstance(each, MLflowCallback):
                others.append(self._mlflow(each._ml_flow))
        return Loggers(runs, others)

    def sum(self, values: list[Any]) -> list[Any]:
        exact = torch.int64 if isinstance(values[0], int) else torch.float32
        own = torch.tensor(values, dtype=exact, device=self._args.device)
        return cast(list[Any], self.trainer.accelerator.reduce(own, "sum").tolist())

    def broadcast(self, value: T) -> T:
        return cast(T, broadcast_object_list([value])[0])

    @property
    def _steps_in_epoch(self) -> int:
        batches = self.epoch_batches
        return math.ceil(batches / self.accumulation) if math.isfinite(batches) else self.max_steps + 1

    def _tensorboard(self, callback: Any) -> Logger:
        """Its writer is closed before we hear that training has ended."""

        def scalars(row: dict[str, float]) -> None:
            for key, value in row.items() if callback.tb_writer else ():
                callback.tb_writer.add_scalar(key, value, self.position.step)

        def text(key: str, words: str) -> None:
            if callback.tb_writer:
                callback.tb_writer.add_text(key, words, self.position.step)

        return Logger("TensorBoard", scalars, text)

    def _mlflow(self, mlflow: Any) -> Logger:
        """Logging after its run has ended would start another."""

        def scalars(row: dict[str, float]) -> None:
            if mlflow.active_run():
                mlflow.log_metrics(row, step=self.position.step, synchronous=False)

        def text(key: str, words: str) -> None:
            if mlflow.active_run():
                mlflow.set_tag(key, words)

        return Logger("MLflow", scalars, text)
