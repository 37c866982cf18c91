"""The learning rates still to come, read from a copy of the Trainer's schedulers."""

from __future__ import annotations

import copy
import math
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from lightning.pytorch import Trainer
from torch.nn.parameter import is_lazy
from torch.optim import lr_scheduler

from advisor.data.arrays import Floats

from ..counting.params import whole_size
from ..trainers.lightning import overrides
from .horizon import Horizon

# Enough to place the start of a decay within a third of a percent of the run.
SAMPLES = 300
# A scheduler that must be stepped one step at a time takes about a second for each 200,000.
MOST_STEPS = 1_000_000
_WITHOUT_MEMORY = (lr_scheduler.LambdaLR, lr_scheduler.OneCycleLR, lr_scheduler.CyclicLR)


def main_group(trainer: Trainer) -> tuple[Any, int]:
    """The optimizer and the index of the group that holds most parameters; its rate is the run's."""

    def size(place: tuple[Any, int]) -> int:
        group = place[0].param_groups[place[1]]["params"]
        return sum(whole_size(param) for param in group if not is_lazy(param))

    places = [(each, index) for each in trainer.optimizers for index in range(len(each.param_groups))]
    return max(places, key=size, default=(SimpleNamespace(param_groups=[{}]), 0))


def schedulers_of(trainer: Trainer, optimizer: Any) -> list[Any]:
    configs = trainer.lr_scheduler_configs
    if len(trainer.optimizers) == 1:  # strategies may have wrapped it since the scheduler was made
        return list(configs)
    return [config for config in configs if config.scheduler.optimizer is optimizer]


def coming_rates(trainer: Trainer, horizon: Horizon, configs: list[Any], group: int) -> Floats | None:
    """Rows of (batches done, rate from then on) up to the planned end; None where that cannot be known."""
    module, left = trainer.lightning_module, horizon.left()
    if not left or not module.automatic_optimization or overrides(module, "lr_scheduler_step"):
        return None
    marks = np.unique(np.linspace(0, left, SAMPLES).astype(int))
    steps = np.array([[_steps(trainer, horizon, config, mark) for mark in marks] for config in configs])
    with warnings.catch_warnings(action="ignore"):  # the copies are stepped with no optimizer step between
        twin, schedulers = _copies(trainer, configs)
        first = schedulers[0]
        if len(schedulers) == 1 and _can_jump(first):
            now = first.last_epoch
            rates = [_rate_at(first, now + step, group) for step in steps[0]]
        elif steps[:, -1].sum() <= MOST_STEPS:
            rates = list(_stepped(schedulers, steps, twin.param_groups[group]))
        else:
            return None
    return np.column_stack([horizon.done + marks, rates])


def _steps(trainer: Trainer, horizon: Horizon, config: Any, batches: int) -> int:
    """How often Lightning will have stepped this scheduler after so many more batches."""
    epoch, each, frequency = horizon.epoch, trainer.accumulate_grad_batches, config.frequency

    def since_this_epoch_began(done: int) -> int:
        whole, rest = divmod(done, int(epoch)) if math.isfinite(epoch) else (0, done)
        if config.interval == "epoch":
            return int((trainer.current_epoch + whole) // frequency)
        period = math.lcm(each, frequency)
        # An epoch's last batch takes an optimizer step however few were accumulated.
        in_epoch = int(epoch // period + bool(epoch % each and not epoch % frequency)) if whole else 0
        return whole * in_epoch + rest // period

    return since_this_epoch_began(horizon.place + batches) - since_this_epoch_began(horizon.place)


def _copies(trainer: Trainer, configs: list[Any]) -> tuple[Any, list[Any]]:
    """Schedulers that drive a stand-in. A method given to LambdaLR must not pull the model in after it."""
    optimizer = configs[0].scheduler.optimizer
    groups = [{**group, "params": [], "lr": float(group["lr"])} for group in optimizer.param_groups]
    twin = SimpleNamespace(param_groups=groups, defaults=dict(getattr(optimizer, "defaults", {})))
    module = trainer.lightning_module
    shared = [trainer, getattr(trainer, "datamodule", None), *module.modules(), *module.parameters()]
    memo: dict[int, Any] = {id(each): each for each in shared}
    memo |= {id(optimizer): twin, id(optimizer.param_groups): groups}
    memo |= dict(zip(map(id, optimizer.param_groups), groups, strict=True))
    return twin, copy.deepcopy([config.scheduler for config in configs], memo)


def _can_jump(scheduler: Any) -> bool:
    if type(scheduler) is lr_scheduler.SequentialLR:
        return all(map(_can_jump, scheduler._schedulers))
    return type(scheduler) in _WITHOUT_MEMORY or "_get_closed_form_lr" in vars(type(scheduler))


def _rate_at(scheduler: Any, step: int, group: int) -> float:
    if isinstance(scheduler, lr_scheduler.SequentialLR):
        phase = bisect_right(scheduler._milestones, step)
        return _rate_at(scheduler._schedulers[phase], step - [0, *scheduler._milestones][phase], group)
    scheduler.last_epoch = int(step)
    return float(getattr(scheduler, "_get_closed_form_lr", scheduler.get_lr)()[group])


def _stepped(schedulers: list[Any], steps: Any, group: dict[str, Any]) -> Iterator[float]:
    for more in np.diff(steps, prepend=0).T:
        for turn in range(more.max()):
            for scheduler, count in zip(schedulers, more, strict=True):
                if turn < count:
                    scheduler.step()
        yield float(group["lr"])
