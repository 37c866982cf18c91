"""Reading the user's datasets. Each function here fetches examples, so call it through `isolated`."""

import random
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from advisor.data.records import digest

from .batches import Counter, arrays_in, texts_in
from .loaders import Indices, Share, Unknowable

Fetch = Callable[[Any], Any]
Collate = Callable[[list[Any]], Any]

# Examples that must agree in length before all are taken to have it.
SAMPLED_EXAMPLES = 64
# Examples that tell one validation set from another, and that are checked before all are counted.
MARKED_EXAMPLES = 16
# Counting more examples than this might not end before the first validation.
MOST_SCANNED = 20_000
# An overlap with fewer different tokens than this may be padding or chance.
OVERLAP_VARIETY = 4
# A shared run of fewer tokens than this may be chance.
SHORTEST_OVERLAP = 6
# An example with no more numbers than this has only its label in them.
LABEL_BYTES = 8


def count_tokens(share: Share, counter_for: Callable[[Any], Counter]) -> int:
    """The tokens in one pass, counted as those of training batches are."""
    indices, fetch = share.indices, partial(_fetch, share.dataset, share.collate)
    scanned = len(indices) <= MOST_SCANNED
    sampled = [indices[at] for at in _spread(len(indices), MARKED_EXAMPLES if scanned else SAMPLED_EXAMPLES)]
    together = fetch(sampled)
    count = counter_for(together)
    lengths = [int(count(fetch([index]))) for index in sampled]
    if sum(lengths) != int(count(together)):
        raise Unknowable("an example's tokens depend on its batch, as they do with padding but no mask")
    if not _repeatable(fetch, sampled[0]):
        raise Unknowable("the dataset makes up its examples at random")
    if len(indices) > 1 and all(_overlap(fetch(indices[at : at + 2])) for at in _spread(len(indices) - 1, 4)):
        raise Unknowable("the examples are overlapping windows of one text")
    if scanned:
        starts = range(0, len(indices), SAMPLED_EXAMPLES)
        return sum(int(count(fetch(indices[start : start + SAMPLED_EXAMPLES]))) for start in starts)
    if len(set(lengths)) > 1:
        raise Unknowable(f"counting the tokens of {len(indices):,} uneven examples would take too long")
    return lengths[0] * len(indices)


def first_example(dataset: Any, collate: Collate) -> tuple[bytes, bytes]:
    """What tells this dataset from another: the example's fixed numbers, and what else it takes, if any."""

    def seeded(indices: Any) -> Any:
        _seed()
        return _fetch(dataset, collate, indices)

    example = seeded([0])
    content = _content(example)
    if not _repeatable(partial(_fetch, dataset, collate), 0):
        return b"", content if _repeatable(seeded, 0) else b""
    return content, _text(example, content)


def spread_examples(parts: list[tuple[Any, Indices]], collate: Collate) -> list[bytes]:
    """Marks of examples from all over these parts of datasets; none if they differ from pass to pass."""
    ends = np.cumsum([len(indices) for _, indices in parts])

    def batches() -> Iterator[Any]:
        for place in _spread(ends[-1], MARKED_EXAMPLES):
            dataset, indices = parts[part := int(np.searchsorted(ends, place, side="right"))]
            yield _fetch(dataset, collate, [indices[place - ends[part]]])

    return _marks(batches)


def leading_examples(stream: Iterable[Any], collate: Collate) -> list[bytes]:
    """Marks of a stream's first examples; none if they differ from pass to pass."""
    return _marks(lambda: (collate([example]) for example in islice(stream, MARKED_EXAMPLES)))


def _marks(batches: Callable[[], Iterable[Any]]) -> list[bytes]:
    def mark(batch: Any) -> bytes:
        # One rounded sum for each array of floats: of many roundings, one would differ on another machine.
        arrays = (_weighted_sum(each) if each.is_floating_point() else each for each in arrays_in(batch))
        return digest(_content(list(arrays)) + _text(batch, _content(batch)))

    def one_pass() -> list[bytes]:
        _seed()
        return list(map(mark, batches()))

    return marks if (marks := one_pass()) == one_pass() else []


def _weighted_sum(array: Tensor) -> Tensor:
    return array.flatten().double().nan_to_num() @ torch.arange(1, array.numel() + 1).double().sin()


def _seed() -> None:
    """An example that is augmented at random then comes out alike in every run."""
    for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seed(0)


def _text(example: Any, content: bytes) -> bytes:
    """Beside other data, a text may be a path that differs from job to job."""
    return "".join(texts_in(example)).encode(errors="replace") if len(content) <= LABEL_BYTES else b""


def _fetch(dataset: Any, collate: Collate, indices: Any) -> Any:
    listed = [int(index) for index in indices]
    many = getattr(dataset, "__getitems__", None)
    return collate(many(listed) if many else [dataset[index] for index in listed])


def _repeatable(fetch: Fetch, index: int) -> bool:
    # Enough draws that a coin flip, such as a mirrored image, is all but sure to show.
    return len({_content(fetch([index])) for _ in range(16)}) == 1


def _content(batch: Any) -> bytes:
    # Rounded, because preprocessing differs in its last bits from one machine to another.
    rounded = (array.bfloat16().float() if array.is_floating_point() else array for array in arrays_in(batch))
    return b"".join(array.numpy(force=True).tobytes() for array in rounded)


def _spread(length: int, count: int) -> list[int]:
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
