"""What a Trainer's training loaders will hand out, read from their samplers without drawing from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import (
    BatchSampler,
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    Subset,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from advisor.data.arrays import Floats, Ints

from ..trainers.loop import Loop

# A range stands for a whole dataset, which may be too long to list.
Indices = range | Ints
# Hugging Face's samplers that give every example once, in an order that changes.
_PERMUTATIONS = ("SeedableRandomSampler", "LengthGroupedSampler")
_LIBRARIES = ("builtins", "numpy", "torch", "lightning", "pytorch_lightning", "accelerate", "transformers")
# Of a sampler's weights, so many are enough to see how they are spread.
MOST_WEIGHTS = 1_000_000


class Unknowable(Exception):
    """Why the distinct training data cannot be counted."""


class Batching(NamedTuple):
    size: int | None  # of one rank's full batch; None unless batches are of the usual kind
    examples: int | None  # that one rank takes in a pass; None for a stream


def batching(loader: Any) -> Batching:
    batches, shard = _batch_sampler(loader)
    if type(batches) is not BatchSampler:
        return Batching(None, None)
    size, sampler = batches.batch_size, batches.sampler
    if isinstance(loader.dataset, IterableDataset) or not isinstance(sampler, Sized):
        return Batching(size, None)
    if shard is not None:  # Accelerate fills up the last batches with the first examples
        size //= shard.num_processes if shard.split_batches else 1
        return Batching(size, len(shard) * size)
    own = getattr(getattr(sampler, "dataset", None), "_sampler", sampler)
    if not (isinstance(own, DistributedSampler | Sequence) or _is_a_librarys(own)):
        return Batching(size, None)  # asking for its length may deal its batches afresh
    return Batching(size, min(len(sampler), len(batches) * size))


def is_sized(loader: Any) -> bool:
    """Whether it makes the usual kind of batches from a dataset with a length."""
    dataset = getattr(loader, "dataset", None)
    is_map = isinstance(dataset, Sized) and not isinstance(dataset, IterableDataset)
    return is_map and batching(loader).size is not None


def global_batch_size(loop: Loop) -> int | None:
    """Examples in one optimizer step."""
    sizes = [batching(loader).size or 0 for loader in loop.training_loaders()]
    return sum(sizes) * loop.replicas * loop.accumulation if all(sizes) and not loop.draws_freely else None


def distinct_examples(loop: Loop) -> int:
    if loop.reloads:
        raise Unknowable("the loaders are reloaded and may bring new data")
    return _distinct(part for x in loop.training_loaders() for part in _parts(*_drawn(x, loop)))


def examples_held(loop: Loop) -> int | None:
    """The most that training can reach, in whatever way the loaders sample."""
    loaders = loop.training_loaders()
    if loop.reloads or not all(map(is_sized, loaders)):
        return None
    return _distinct(part for loader in loaders for part in _parts(*_picked(loader)))


def validation_size(loop: Loop) -> float | None:
    """The examples in the first validation set, which gives the run's loss."""
    source = next(iter(loop.validation_sets() or []), None)
    if is_sized(source):
        limit = loop.validation_batches(source) * (batching(source).size or 0) * loop.replicas
    elif loop.validates_datasets and isinstance(source, Sized) and not isinstance(source, IterableDataset):
        limit = len(source)
    else:
        return None
    return min(_distinct(_parts(*_picked(source))), limit) or None


def draws(loop: Loop) -> Floats:
    """Two rows, for groups of the training examples: how often an epoch draws each, and how many they are."""
    found = []
    for loader in loop.training_loaders():
        times, sizes = _relative_draws(loader)
        batches = loop.epoch_batches if loop.cycles else len(loader)
        found.append([times * batches * (batching(loader).size or 0) / (times @ sizes), sizes])
    return np.hstack(found)


def _relative_draws(loader: Any) -> Floats:
    sampler = _batch_sampler(loader)[0].sampler
    own = getattr(getattr(sampler, "dataset", None), "_sampler", sampler)
    if type(own) is WeightedRandomSampler and own.replacement:
        step = len(own.weights) // MOST_WEIGHTS + 1
        weights = own.weights[::step].cpu().numpy()
        return np.array([weights, np.full(len(weights), step)])
    whole: Counter[tuple[int, range]] = Counter()
    listed: dict[int, list[Ints]] = {}
    for dataset, indices in _parts(*_picked(loader)):
        if isinstance(indices, range):
            whole[id(dataset), indices] += 1
        else:
            listed.setdefault(id(dataset), []).append(indices)
    groups = [(times, len(indices)) for (_, indices), times in whole.items()]
    for each in listed.values():
        groups += enumerate(np.bincount(np.unique(np.concatenate(each), return_counts=True)[1]))
    return np.array(groups, float).T


def chosen_parts(source: Any) -> list[tuple[Any, Indices]]:
    """The examples that a loader's or a dataset's subsets and samplers pick from each dataset beneath."""
    return [(dataset, _each_once(indices)) for dataset, indices in _parts(*_picked(source))]


def _picked(source: Any) -> tuple[Any, Indices]:
    dataset: Any = source.dataset if isinstance(source, DataLoader) else source
    indices: Indices = range(len(dataset))
    with suppress(Unknowable, AttributeError):
        indices = _order(_batch_sampler(source)[0].sampler)[0]
    return dataset, indices


def _distinct(parts: Iterable[tuple[Any, Indices]]) -> int:
    taken: dict[int, Indices] = {}
    for dataset, indices in parts:
        taken[id(dataset)] = (
            _union(taken[id(dataset)], indices) if id(dataset) in taken else _each_once(indices)
        )
    return sum(map(len, taken.values()))


def _batch_sampler(loader: Any) -> tuple[Any, Any]:
    """A loader's batch sampler, and Accelerate's wrapper that deals its batches out to the ranks."""
    batches = getattr(loader, "batch_sampler", None)
    return (batches.batch_sampler, batches) if hasattr(batches, "num_processes") else (batches, None)  # type: ignore[union-attr]


def _drawn(loader: Any, loop: Loop) -> tuple[Any, Indices]:
    """A loader's dataset, and the positions in it that training reaches."""
    if not isinstance(loader, DataLoader) or isinstance(loader.dataset, IterableDataset):
        raise Unknowable("the training data is a stream")
    batches, shard = _batch_sampler(loader)
    if type(batches) is not BatchSampler:
        raise Unknowable("the loader makes its batches in a way of its own")
    sampler = batches.sampler
    ranks = sampler.num_replicas if isinstance(sampler, DistributedSampler) else 1
    if shard is None and ranks != loop.replicas:
        raise Unknowable("the ranks may or may not be given the same data")
    indices, shuffled = _order(sampler)

    taken = loop.batches_taken(loader)
    if shuffled and taken < len(loader):
        raise Unknowable("each epoch takes another random part of the data")
    if shuffled:
        return loader.dataset, indices
    size, examples = batching(loader)
    return loader.dataset, indices[: min(taken * (size or 0), examples or 0) * loop.replicas]


def _order(sampler: Any) -> tuple[Indices, bool]:
    """The indices of one pass over all ranks, and whether their order changes."""
    if isinstance(sampler, DistributedSampler):
        wrapped = getattr(sampler.dataset, "_sampler", None)  # Lightning's wrapper of a user's sampler
        indices, shuffled = (range(len(sampler.dataset)), False) if wrapped is None else _order(wrapped)  # type: ignore[arg-type]
        return indices, shuffled or sampler.shuffle
    if type(sampler) is SequentialSampler:
        return range(len(sampler)), False
    if type(sampler) is RandomSampler:
        if sampler.replacement or len(sampler) < len(sampler.data_source):
            raise Unknowable("the sampler draws a random part of the data")
        return range(len(sampler.data_source)), True
    if type(sampler).__name__ in _PERMUTATIONS and _is_a_librarys(sampler):
        return range(len(sampler)), True
    if type(sampler) is SubsetRandomSampler:
        return _as_indices(sampler.indices), True
    if isinstance(sampler, Sequence | np.ndarray):
        return _as_indices(sampler), False
    raise Unknowable(f"its {type(sampler).__name__} may repeat or skip examples")


def _parts(dataset: Any, indices: Indices) -> Iterator[tuple[Any, Indices]]:
    """Look through subsets and concatenations, which may hold one example several times."""
    if type(dataset) is Subset:
        inner = _as_indices(dataset.indices)
        chosen = (
            inner[indices.start : indices.stop : indices.step]
            if isinstance(indices, range) and indices.step > 0
            else np.asarray(inner)[indices]
        )
        yield from _parts(dataset.dataset, chosen)
    elif type(dataset) is ConcatDataset:
        ends = dataset.cumulative_sizes
        for part, start, end in zip(dataset.datasets, [0, *ends], ends, strict=False):
            if isinstance(indices, range) and indices.step == 1:
                yield from _parts(part, range(max(indices.start - start, 0), min(indices.stop, end) - start))
            else:
                listed = np.asarray(indices)
                yield from _parts(part, listed[(start <= listed) & (listed < end)] - start)
    elif len(indices):
        yield dataset, indices if isinstance(indices, range) else indices % len(dataset)


def _is_a_librarys(sampler: Any) -> bool:
    """These are known to have no side effects, as the user's own may."""
    return type(sampler).__module__.partition(".")[0] in _LIBRARIES


def _as_indices(indices: Any) -> Indices:
    return indices if isinstance(indices, range) else np.asarray(indices, dtype=np.int64)


def _each_once(indices: Indices) -> Indices:
    # Asked for counts, NumPy sorts. Its hashing takes 13 s for ten million indices, against 0.5 s.
    return indices if isinstance(indices, range) else np.unique(indices, return_counts=True)[0]


def _union(a: Indices, b: Indices) -> Indices:
    return a if isinstance(a, range) and isinstance(b, range) and a == b else _each_once(np.append(a, b))
