"""How much data one batch holds.

The first batch shows where to look, so that each later one costs an index or two. Nothing here reads from
an accelerator, which would wait for it.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from advisor.errors import AdvisorError

Count = int | Tensor
Counter = Callable[[Any], Count]
_Path = tuple[Callable[[Any], Any], ...]

# The label that PyTorch's losses ignore.
IGNORED_LABEL = -100
_ARRAYS = (Tensor, np.ndarray)
_PASS_FUNCTION = "pass count=, a function of the batch such as `lambda batch: len(batch[1])`"


def example_counter(batch: Any, size: int | None) -> Counter:
    """`size` is the number of examples that the loader puts in this batch, where that is known."""
    parts = list(_parts(batch))
    arrays = [(path, part) for path, part in parts if isinstance(part, _ARRAYS) and part.ndim]
    if hasattr(batch, "num_graphs"):
        return attrgetter("num_graphs")
    if size is not None:
        # Outermost first, but the batch itself last: it is far more often a pair than a list of examples.
        for path, part in [*sorted(parts[1:], key=_depth_then_arrays), parts[0]]:
            if (isinstance(part, list | tuple) and len(part) == size) or _length(part, 0) == size:
                return _at(path, _first_length if isinstance(part, _ARRAYS) else len)
        for path, part in arrays:
            if _length(part, 1) == size:
                return _at(path, lambda sequence_first: sequence_first.shape[1])
    if arrays and (size is None or len(arrays[0][1]) < size):
        return _at(arrays[0][0], _first_length)
    raise AdvisorError(f"cannot tell how many examples a training batch holds; {_PASS_FUNCTION}")


def token_counter(batch: Any) -> Counter:
    """Tokens that are not padding, by Hugging Face's conventions, or else every token of the input."""
    parts = list(_parts(batch))
    for path, part in parts:
        if isinstance(part, Mapping):
            if getattr(part.get("attention_mask"), "ndim", None) == 2:
                return _at((*path, itemgetter("attention_mask")), _unmasked)
            if _is_token_ids(part.get("labels")):
                return _at((*path, itemgetter("labels")), _labelled)
            if isinstance(part.get("input_ids"), Tensor):
                return _at((*path, itemgetter("input_ids")), Tensor.numel)
    for path, part in parts:
        if _is_token_ids(part):
            return _at(path, Tensor.numel)
    raise AdvisorError(f"count is 'tokens', but a training batch has no table of token ids; {_PASS_FUNCTION}")


def users_counter(function: Callable[[Any], Any]) -> Counter:
    """Whole numbers, since sums in float32 or int32 go wrong long before a run ends."""

    def count(batch: Any) -> Count:
        if type(counted := function(batch)) is int:
            return counted
        return counted.reshape(()).long() if on_device(counted) else int(counted)

    return count


def on_device(count: object) -> bool:
    """Whether reading this would wait for an accelerator."""
    return isinstance(count, Tensor) and not count.is_cpu


def holds_sequences(batch: Any) -> bool:
    """Whether a size given for this data might be in tokens as well as in examples."""
    return any(_is_token_ids(part) or getattr(part, "ndim", None) == 3 for _, part in _parts(batch))


def arrays_in(batch: Any) -> list[Tensor]:
    return [part for _, part in _parts(batch) if isinstance(part, Tensor)]


def texts_in(batch: Any) -> list[str]:
    return [part for _, part in _parts(batch) if isinstance(part, str)]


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


def _at(path: _Path, measure: Counter) -> Counter:
    def count(batch: Any) -> Count:
        for step in path:
            batch = step(batch)
        return measure(batch)

    return count


def _depth_then_arrays(found: tuple[_Path, Any]) -> tuple[int, bool]:
    return len(found[0]), not isinstance(found[1], _ARRAYS)


def _length(part: Any, axis: int) -> int | None:
    return part.shape[axis] if isinstance(part, _ARRAYS) and part.ndim > axis else None


def _first_length(array: Tensor) -> int:
    return array.shape[0]


def _is_token_ids(part: Any) -> bool:
    if not isinstance(part, Tensor) or part.dtype.is_floating_point or part.dtype == torch.bool:
        return False
    return part.ndim == 2


def _unmasked(mask: Tensor) -> Count:
    # Not a sum: the mask of a packed batch may number its documents. NumPy is five times quicker at this.
    if mask.is_cpu and not mask.is_floating_point():
        return int(np.count_nonzero(mask.numpy()))
    return torch.count_nonzero(mask)


def _labelled(labels: Tensor) -> Count:
    if labels.is_cpu:
        return int(np.count_nonzero(labels.numpy() != IGNORED_LABEL))
    return torch.count_nonzero(labels != IGNORED_LABEL)
