"""The learning rates still to come, read from deep copies of the schedulers on a stand-in optimizer."""

import copy
import dis
import random
import sys
import warnings
from argparse import Namespace
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.types import LRSchedulerConfig
from torch.optim import Optimizer, lr_scheduler

from advisor.data.arrays import Floats, Ints

from ..counting.horizon import Horizon
from ..trainers.loop import Loop

# Enough to place the start of a decay within a third of a percent of the run.
SAMPLES = 300
# A scheduler that must be stepped one step at a time takes about a second for each 200,000.
MOST_STEPS = 400_000
_WITHOUT_MEMORY = (lr_scheduler.LambdaLR, lr_scheduler.OneCycleLR, lr_scheduler.CyclicLR)
# Their functions keep no count of their calls, and lead to much that cannot be copied.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "torch"}

_Memo = dict[int, Any]


class _StandIn(Optimizer):
    """An optimizer of no parameters."""

    def __init__(self, groups: list[dict[str, Any]], defaults: dict[str, Any]) -> None:
        self.param_groups, self.defaults = groups, defaults

    def step(self, closure: Any = None) -> Any:
        pass


def coming_rates(
    loop: Loop, horizon: Horizon, configs: Sequence[LRSchedulerConfig], group: int
) -> Floats | None:
    """Rows of (batches done, rate from then on) up to the planned end; None where that cannot be known."""
    left = horizon.left()
    if not (left and loop.automatic and loop.plain_scheduling):
        return None
    marks = np.unique(np.linspace(0, left, SAMPLES).astype(int))
    steps = np.array([[horizon.scheduler_steps(config, mark) for mark in marks] for config in configs])
    # The copies are stepped with no optimizer step between, which PyTorch warns of.
    with _same_random_numbers_after(), warnings.catch_warnings(action="ignore"):
        schedulers = _copies(loop, [config.scheduler for config in configs])
        if len(schedulers) == 1 and _can_jump(only := schedulers[0]):
            now = only.last_epoch
            rates = [_rate_at(only, now + step, group) for step in steps[0]]
        elif steps[:, -1].sum() <= MOST_STEPS:
            rates = list(_stepped(schedulers, steps, schedulers[0].optimizer.param_groups[group]))
        else:
            raise ValueError(f"it has over {MOST_STEPS:,} steps")
    return np.column_stack([horizon.done + marks, rates])


@contextmanager
def _same_random_numbers_after() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


def _copies(loop: Loop, schedulers: list[Any]) -> list[Any]:
    """A function of the user's may reach the model, the Trainer and the data, which are too large to copy."""
    trainer = loop.trainer
    large = [trainer, getattr(trainer, "datamodule", None), *loop.model.parameters()]
    large += [x for loader in loop.training_loaders() for x in (loader, getattr(loader, "dataset", None))]
    memo: _Memo = {id(each): each for each in large}
    for layer in loop.model.modules():  # what a method assigns to `self` lands on this twin
        memo[id(layer)] = twin = object.__new__(type(layer))
        vars(twin).update(vars(layer))

    optimizer = schedulers[0].optimizer
    groups = [copy.deepcopy(each | {"params": []}, memo) for each in optimizer.param_groups]
    stand_in = _StandIn(groups, copy.deepcopy(getattr(optimizer, "defaults", {}), memo))
    memo |= {id(optimizer): stand_in, id(optimizer.param_groups): groups}
    memo |= dict(zip(map(id, optimizer.param_groups), groups, strict=True))
    _copy_functions(schedulers, memo, set())
    return copy.deepcopy(schedulers, memo)


def _copy_functions(value: Any, memo: _Memo, visited: set[int]) -> None:
    """`deepcopy` shares functions, and with them the globals and captured variables that they use."""
    if id(value) in memo or id(value) in visited:
        return
    visited.add(id(value))
    inner: Sequence[Any] = []

    def copied(content: Any) -> Any:
        _copy_functions(content, memo, visited)
        return content if isinstance(content, ModuleType) else copy.deepcopy(content, memo)

    if (
        isinstance(value, FunctionType)
        and value.__globals__.get("__name__", "").partition(".")[0] not in _LIBRARIES
    ):
        cells = tuple(CellType() for _ in value.__closure__ or ())
        names = memo.setdefault(id(value.__globals__), dict(value.__globals__))
        memo[id(value)] = twin = FunctionType(value.__code__, names, None, None, cells)
        twin.__defaults__, twin.__kwdefaults__ = copied(value.__defaults__), value.__kwdefaults__
        for cell, original in zip(cells, value.__closure__ or (), strict=True):
            cell.cell_contents = copied(original.cell_contents)
        for name in _globals_read(value.__code__) & value.__globals__.keys():
            content = value.__globals__[name]
            if id(content) not in memo and _holds_state(content, value.__module__):
                memo[id(content)] = copy.copy(content)  # not deep: a global may hold all the data
            _copy_functions(content if callable(content) else None, memo, visited)
            names[name] = memo.get(id(content), content)
    elif isinstance(value, MethodType):
        memo[id(value)] = MethodType(copied(value.__func__), copy.deepcopy(value.__self__, memo))
    elif isinstance(value, partial):
        inner = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, list | tuple):
        inner = value
    elif hasattr(value, "step") and hasattr(value, "optimizer"):
        inner = list(vars(value).values())
    for each in inner:
        _copy_functions(each, memo, visited)


def _holds_state(content: Any, module: str) -> bool:
    """A plain container, or an object of one of the script's own classes."""
    plain = isinstance(content, list | dict | set | deque | SimpleNamespace | Namespace)
    return plain or type(content).__module__ == module


def _globals_read(code: CodeType) -> set[str]:
    names = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    return names.union(*(_globals_read(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _can_jump(scheduler: Any) -> bool:
    """Whether its rate at any step can be had without taking those before."""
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
