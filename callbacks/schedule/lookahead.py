"""The learning rates still to come, read by stepping copies of the Trainer's schedulers."""

from __future__ import annotations

import copy
import warnings
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np
from lightning.pytorch.utilities.types import LRSchedulerConfig
from torch import Tensor
from torch.optim import Optimizer, lr_scheduler

from advisor.data.arrays import Floats, Ints
from advisor.data.background import at_hand

from ..counting.loaders import is_library_code
from ..isolation import isolated
from ..loop import Loop
from .horizon import Horizon

# Enough to place the start of a decay within a third of a percent of the run.
SAMPLES = 300
# A scheduler that must be stepped one step at a time takes about a second for each 200,000.
MOST_STEPS = 1_000_000
# More than these take longer than a fork does.
QUICK_STEPS = 4_000
_WITHOUT_MEMORY = (lr_scheduler.LambdaLR, lr_scheduler.OneCycleLR, lr_scheduler.CyclicLR)


class _StandIn(Optimizer):
    """An optimizer of no parameters."""

    def __init__(self, groups: list[dict[str, Any]], defaults: dict[str, Any]) -> None:
        self.param_groups, self.defaults = groups, defaults

    def step(self, closure: Any = None) -> Any:
        pass


def coming_rates(
    loop: Loop, horizon: Horizon, configs: Sequence[LRSchedulerConfig], group: int
) -> Future[Floats | None]:
    """Rows of (batches done, rate from then on) up to the planned end; None where that cannot be known."""
    left = horizon.left()
    if not (left and loop.automatic and loop.plain_scheduling):
        return at_hand(None)
    marks = np.unique(np.linspace(0, left, SAMPLES).astype(int))
    steps = np.array([[horizon.scheduler_steps(config, mark) for mark in marks] for config in configs])
    schedulers = [config.scheduler for config in configs]
    optimizer = schedulers[0].optimizer
    parts = list(_parts([schedulers, optimizer.param_groups, getattr(optimizer, "defaults", {})], set()))
    # What the copies share with the originals: a method given to LambdaLR must not pull the model in.
    trainer = vars(loop.model).get("_trainer")
    shared = [trainer, getattr(trainer, "datamodule", None), *loop.model.modules(), *loop.model.parameters()]
    memo: dict[int, Any] = {
        id(part): part.detach().cpu().clone() for part in parts if isinstance(part, Tensor)
    }
    memo |= {id(each): each for each in shared}
    batches = horizon.done + marks

    def read() -> Floats | None:
        rates = _read(schedulers, memo, steps, group)
        return None if rates is None else np.column_stack([batches, rates])

    # The user's own code may draw random numbers, count its calls or set the real rate.
    quick = _can_jump_all(schedulers) or steps[:, -1].sum() <= QUICK_STEPS
    return at_hand(read()) if quick and all(map(_is_harmless, parts)) else isolated(read)


def _parts(value: Any, visited: set[int]) -> Iterator[Any]:
    """All that schedulers and parameter groups hold, but for optimizers and parameters."""
    if isinstance(value, list | tuple):
        inner = list(value)
    elif isinstance(value, dict):
        inner = [item for key, item in value.items() if key not in ("params", "optimizer")]
    elif isinstance(value, partial):
        inner = [value.func, value.args, value.keywords]
    elif id(value) in visited:
        return
    else:
        visited.add(id(value))
        yield value
        inner = [vars(value)] if hasattr(value, "step") and hasattr(value, "optimizer") else []
    for item in inner:
        yield from _parts(item, visited)


def _is_harmless(part: Any) -> bool:
    return is_library_code(part if hasattr(part, "__code__") else type(part))


def _read(originals: list[Any], memo: dict[int, Any], steps: Ints, group: int) -> list[float] | None:
    optimizer = originals[0].optimizer
    groups = [copy.deepcopy(each | {"params": []}, memo) for each in optimizer.param_groups]
    twin = _StandIn(groups, copy.deepcopy(getattr(optimizer, "defaults", {}), memo))
    memo |= {id(optimizer): twin, id(optimizer.param_groups): groups}
    memo |= dict(zip(map(id, optimizer.param_groups), groups, strict=True))
    with warnings.catch_warnings(action="ignore"):  # the copies are stepped with no optimizer step between
        schedulers = copy.deepcopy(originals, memo)
        if _can_jump_all(schedulers):
            now = schedulers[0].last_epoch
            return [_rate_at(schedulers[0], now + step, group) for step in steps[0]]
        return list(_stepped(schedulers, steps, groups[group])) if steps[:, -1].sum() <= MOST_STEPS else None


def _can_jump_all(schedulers: list[Any]) -> bool:
    return len(schedulers) == 1 and _can_jump(schedulers[0])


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


def _stepped(schedulers: list[Any], steps: Ints, group: dict[str, Any]) -> Iterator[float]:
    for more in np.diff(steps, prepend=0).T:
        for turn in range(more.max()):
            for scheduler, count in zip(schedulers, more, strict=True):
                if turn < count:
                    scheduler.step()
        yield float(group["lr"])
