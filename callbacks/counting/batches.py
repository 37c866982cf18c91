"""How much data one batch holds.

The first batch shows where to look, so that each later one costs an index or two. Only the first count is
read from an accelerator, which means waiting for it.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from advisor.data.settings import Unit
from advisor.live.console import Notices, describe

from ..trainers.loop import Loop
from .loaders import batching

Count = int | Tensor
CountOption = Unit | Callable[[Any], Any] | None
_Counter = Callable[[Any], Count]
_Path = tuple[Callable[[Any], Any], ...]

# The label that PyTorch's losses ignore.
IGNORED_LABEL = -100
_ARRAYS = (Tensor, np.ndarray)


class BatchCounter:
    """`option` and `unit` are the user's."""

    def __init__(self, loop: Loop, option: CountOption, unit: Unit | None, notices: Notices) -> None:
        self._loop, self._option, self._notices = loop, option, notices
        self._place = loop.position.place
        self._counter: _Counter | None = None
        self._finds_unit = callable(option) and unit is None
        self.unit: Unit = option if isinstance(option, str) else unit or "examples"
        #: This rank's count of its first batch.
        self.first = 0
        #: Whether the unit was left to default, though the batches hold sequences of tokens.
        self.unit_in_doubt = option is None and unit is None
        #: Why the batches cannot be counted, if they cannot. Each then counts as one.
        self.problem: str | None = None

    def count(self, batch: Any) -> Count | None:
        """None for a batch that fails where the first did not."""
        try:
            return self._counter(batch) if self._counter else self._count_first(batch)
        except Exception as error:
            if self._counter:
                self._notices.failed("count a batch, so it counts as an average one", describe(error))
                return None
            self.problem = (
                f"cannot count the {self.unit} in a training batch ({describe(error)}); "
                "pass `count=`, a function of the batch that gives a number"
            )
            self._counter = lambda _: 1
            return 1

    def count_all(self, batches: list[Any]) -> Count:
        counts = [count for count in map(self.count, batches) if count is not None]
        return sum(counts)

    def _count_first(self, batch: Any) -> int:
        loop, loaders = self._loop, self._loop.training_loaders()
        if callable(self._option):
            counter = _users_counter(self._option)
        elif len(loaders) == 1:
            counter = self._counter_for(loaders[0], batch)
        else:
            counters = list(map(self._counter_for, loaders, loop.split(batch)))

            def counter(batch: Any) -> Count:
                parts = zip(counters, loop.split(batch), strict=True)
                return sum(count(part) for count, part in parts if part is not None)  # None has run out

        self.first, self._counter = int(counter(batch)), counter
        parts = [part for _, part in _parts(batch)]
        self.unit_in_doubt &= any(_is_token_ids(part) or getattr(part, "ndim", None) == 3 for part in parts)
        if self._finds_unit:
            sizes = [batching(loader).size or 0 for loader in loaders]
            lengths = [len(part) for part in parts if isinstance(part, _ARRAYS) and part.ndim]
            room = sum(sizes) if all(sizes) else max(lengths, default=math.inf)
            self.unit = "examples" if self.first <= room else "tokens"
        return self.first

    def _counter_for(self, loader: Any, batch: Any) -> _Counter:
        if self.unit == "tokens":
            return _token_counter(batch)
        size, examples = batching(loader)
        if counter := _example_counter(batch, size and min(size, examples or size)):
            return counter
        if size is None:
            raise ValueError("it holds no tensor")
        # No part is as long as the batch, as with pairs of rows or with no padding: take the loader's word.
        if examples is None:
            return lambda _: size
        places, epoch = itertools.count(self._place), int(min(-(-examples // size), self._loop.epoch_batches))
        return lambda _: min(size, examples - next(places) % epoch * size)


def _example_counter(batch: Any, size: int | None) -> _Counter | None:
    """`size` is the number of examples that the loader puts in this batch, where that is known."""
    if hasattr(batch, "num_graphs"):
        return attrgetter("num_graphs")
    parts = list(_parts(batch))
    arrays = [(path, part) for path, part in parts if isinstance(part, _ARRAYS) and part.ndim]
    if size is None:
        return _at(arrays[0][0], len) if arrays else None
    # The batch itself is left out: it is far more often a pair than a list of examples.
    lists = [(path, part) for path, part in parts if path and isinstance(part, list | tuple)]
    outermost_first = sorted(arrays + lists, key=lambda found: len(found[0]))
    return next((_at(path, len) for path, part in outermost_first if len(part) == size), None)


def _token_counter(batch: Any) -> _Counter:
    """Tokens that are not padding, by Hugging Face's conventions, or else every token of the input."""
    parts = list(_parts(batch))
    for path, part in parts:
        if isinstance(part, Mapping):
            if getattr(part.get("attention_mask"), "ndim", None) == 2:
                # Not a sum: the mask of a packed batch may number its documents.
                return _at((*path, itemgetter("attention_mask")), torch.count_nonzero)
            # A batch with positions and no mask has no padding, and its labels may leave out the prompts.
            if _is_token_ids(part.get("labels")) and "position_ids" not in part:
                return _at((*path, itemgetter("labels")), lambda labels: (labels != IGNORED_LABEL).sum())
            if isinstance(part.get("input_ids"), Tensor):
                return _at((*path, itemgetter("input_ids")), Tensor.numel)
    for path, part in parts:
        if _is_token_ids(part):
            return _at(path, Tensor.numel)
    raise ValueError("it holds no table of token ids")


def _users_counter(function: Callable[[Any], Any]) -> _Counter:
    """Whole numbers, since sums in float32 or int32 go wrong long before a run ends."""

    def count(batch: Any) -> Count:
        counted = function(batch)
        return counted.reshape(()).long() if isinstance(counted, Tensor) else int(counted)

    return count


def _parts(batch: Any) -> Iterator[tuple[_Path, Any]]:
    """The batch and all that is nested in it, outermost first."""
    waiting: deque[tuple[_Path, Any]] = deque([((), batch)])
    while waiting:
        path, part = waiting.popleft()
        yield path, part
        if isinstance(part, Mapping):
            waiting += [((*path, itemgetter(key)), item) for key, item in part.items()]
        elif isinstance(part, list | tuple):
            waiting += [((*path, itemgetter(index)), item) for index, item in enumerate(part)]
        elif is_dataclass(part) or (not path and hasattr(part, "__dict__") and not isinstance(part, Tensor)):
            names = getattr(part, "__dataclass_fields__", None) or vars(part)
            waiting += [((*path, attrgetter(name)), getattr(part, name, None)) for name in names]


def _at(path: _Path, measure: _Counter) -> _Counter:
    def count(batch: Any) -> Count:
        for step in path:
            batch = step(batch)
        return measure(batch)

    return count


def _is_token_ids(part: Any) -> bool:
    if not isinstance(part, Tensor) or part.dtype.is_floating_point or part.dtype == torch.bool:
        return False
    return part.ndim == 2
