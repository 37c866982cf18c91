"""Looking at a few of the user's examples without leaving a trace."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.seed import isolate_rng

from .batches import Counter, arrays_in
from .loaders import Share, Unknowable

# Examples that must agree in length before all are taken to have it.
SAMPLED_EXAMPLES = 64
# Counting more examples than this would hold up the start for over a few seconds.
MOST_SCANNED = 20_000
# An overlap with fewer different tokens than this may be padding or chance.
OVERLAP_VARIETY = 4
# A shared run of fewer tokens than this may be chance.
SHORTEST_OVERLAP = 6


@contextmanager
def peeking(dataset: Any, collate: Callable[[list[Any]], Any]) -> Iterator[Callable[[Any], Any]]:
    """A function from indices to their batch. It reads a copy, so that no file is open when workers fork."""
    twin = copy.copy(dataset)

    def fetch(indices: Any) -> Any:
        listed = [int(index) for index in indices]
        many = getattr(twin, "__getitems__", None)
        return collate(many(listed) if many else [twin[index] for index in listed])

    with isolate_rng(include_cuda=False):
        yield fetch


def count_tokens(share: Share, counter_for: Callable[[Any], Counter]) -> int:
    """The tokens in one pass, counted as those of training batches are."""
    indices = share.indices
    sampled = [indices[place] for place in _spread(len(indices))]
    with peeking(share.dataset, share.collate) as fetch:
        together = fetch(sampled)
        count = counter_for(together)
        lengths = [int(count(fetch([index]))) for index in sampled]
        if sum(lengths) != int(count(together)):
            raise Unknowable("an example's tokens depend on its batch, as they do with padding but no mask")
        if not _repeatable(fetch, sampled[0]):
            raise Unknowable("the dataset makes up its examples at random")
        if len(indices) > 1 and all(
            _overlap(fetch(indices[at : at + 2])) for at in _spread(len(indices) - 1, 4)
        ):
            raise Unknowable("the examples are overlapping windows of one text")
        if len(indices) <= MOST_SCANNED:
            starts = range(0, len(indices), SAMPLED_EXAMPLES)
            return sum(int(count(fetch(indices[start : start + SAMPLED_EXAMPLES]))) for start in starts)
        if len(set(lengths)) > 1:
            raise Unknowable(
                f"counting the tokens of {len(indices):,} uneven examples would hold up the start"
            )
        return lengths[0] * len(indices)


def first_example(dataset: Any, collate: Callable[[list[Any]], Any]) -> bytes:
    """What tells this dataset from another of its kind; empty if it is augmented at random."""
    with peeking(dataset, collate) as fetch:
        return _content(fetch([0])) if _repeatable(fetch, 0) else b""


def _repeatable(fetch: Callable[[Any], Any], index: int) -> bool:
    # Enough draws that a coin flip, such as a mirrored image, is all but sure to show.
    return len({_content(fetch([index])) for _ in range(16)}) == 1


def _content(batch: Any) -> bytes:
    # Rounded, because preprocessing differs in its last bits from one machine to another.
    rounded = (array.bfloat16().float() if array.is_floating_point() else array for array in arrays_in(batch))
    return b"".join(array.numpy(force=True).tobytes() for array in rounded)


def _spread(length: int, count: int = SAMPLED_EXAMPLES) -> list[int]:
    return list(np.linspace(0, length - 1, min(count, length), dtype=int))


def _overlap(pair: Any) -> bool:
    """Whether the second example starts with the end of the first."""
    table = next((array for array in arrays_in(pair) if array.ndim == 2 and len(array) == 2), None)
    if table is None:
        return False
    first, second = table
    for shift in torch.nonzero(first[1 : len(first) - SHORTEST_OVERLAP + 1] == second[0]).flatten() + 1:
        shared = first[shift:]
        if torch.equal(shared, second[: len(shared)]) and len(shared.unique()) >= OVERLAP_VARIETY:
            return True
    return False
