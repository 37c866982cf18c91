"""What a Trainer's training loaders will hand out, read from their samplers without drawing from them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from lightning.pytorch import Trainer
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
)

from advisor.data.arrays import Ints

# A range stands for a whole dataset, which may be too long to list.
Indices = range | Ints


class Unknowable(Exception):
    """Why the distinct training data cannot be counted."""


@dataclass(frozen=True)
class Share:
    """The distinct examples that training takes from one dataset."""

    dataset: Any
    indices: Indices
    collate: Callable[[list[Any]], Any]


def training_loaders(trainer: Trainer) -> list[Any]:
    combined = trainer.fit_loop._combined_loader
    assert combined is not None
    return combined.flattened


def batch_splitter(trainer: Trainer) -> Callable[[Any], list[Any]]:
    """From a batch of combined loaders to one batch for each of `training_loaders`."""
    combined = trainer.fit_loop._combined_loader
    assert combined is not None
    return combined._spec.flatten_up_to


def replicas(trainer: Trainer) -> int:
    """The number of different batches in a step. Tensor-parallel ranks share theirs."""
    return int((trainer.distributed_sampler_kwargs or {}).get("num_replicas", trainer.world_size))


def batching(loader: Any) -> tuple[int, int | None] | None:
    """The batch size and one rank's examples in a pass (None for a stream), if batches are the usual kind."""
    batches = getattr(loader, "batch_sampler", None)
    if type(batches) is not BatchSampler:
        return None
    if isinstance(loader.dataset, IterableDataset) or not isinstance(batches.sampler, Sized):
        return batches.batch_size, None
    return batches.batch_size, min(len(batches.sampler), len(batches) * batches.batch_size)


def global_batch_size(trainer: Trainer) -> int | None:
    """Examples in one optimizer step."""
    sizes = [(batching(loader) or (0, None))[0] for loader in training_loaders(trainer)]
    return sum(sizes) * replicas(trainer) * trainer.accumulate_grad_batches if all(sizes) else None


def reloads(trainer: Trainer) -> bool:
    return bool(trainer.reload_dataloaders_every_n_epochs)  # type: ignore[attr-defined]


def distinct_data(trainer: Trainer) -> list[Share]:
    if reloads(trainer):
        raise Unknowable("the loaders are reloaded and may bring new data")
    shares: dict[int, Share] = {}
    for loader in training_loaders(trainer):
        for dataset, indices in _sources(*_drawn(loader, trainer)):
            if earlier := shares.get(id(dataset)):
                indices = _union(earlier.indices, indices)
            shares[id(dataset)] = Share(dataset, indices, loader.collate_fn)
    return list(shares.values())


def _drawn(loader: Any, trainer: Trainer) -> tuple[Any, Indices]:
    """A loader's dataset, and the positions in it that training reaches."""
    if not isinstance(loader, DataLoader) or isinstance(loader.dataset, IterableDataset):
        raise Unknowable("the training data is a stream")
    batches = loader.batch_sampler
    if type(batches) is not BatchSampler:
        raise Unknowable("the loader makes its batches in a way of its own")
    sampler = batches.sampler
    ranks = sampler.num_replicas if isinstance(sampler, DistributedSampler) else 1
    if ranks != replicas(trainer):
        raise Unknowable("the ranks may or may not be given the same data")
    indices, shuffled = _order(sampler)

    limit = trainer.limit_train_batches
    allowed = limit if isinstance(limit, int) else int(limit * len(loader))
    taken = min(len(loader), allowed, trainer.num_training_batches)
    if shuffled and taken < len(loader):
        raise Unknowable("each epoch takes another random part of the data")
    if shuffled:
        return loader.dataset, indices
    reached = min(int(taken) * batches.batch_size, len(sampler))  # type: ignore[arg-type]
    return loader.dataset, indices[: reached * ranks]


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
    if type(sampler) is SubsetRandomSampler:
        return _as_indices(sampler.indices), True
    if isinstance(sampler, Sequence | np.ndarray):
        return _as_indices(sampler), False
    raise Unknowable(f"its {type(sampler).__name__} may repeat or skip examples")


def _sources(dataset: Any, indices: Indices) -> Iterator[tuple[Any, Indices]]:
    """Look through subsets and concatenations, which may hold one example several times."""
    if type(dataset) is Subset:
        inner = _as_indices(dataset.indices)
        chosen = (
            inner[indices.start : indices.stop : indices.step]
            if isinstance(indices, range) and indices.step > 0
            else np.asarray(inner)[indices]
        )
        yield from _sources(dataset.dataset, chosen)
    elif type(dataset) is ConcatDataset:
        ends = dataset.cumulative_sizes
        for part, start, end in zip(dataset.datasets, [0, *ends], ends, strict=False):
            if isinstance(indices, range) and indices.step == 1:
                yield from _sources(
                    part, range(max(indices.start - start, 0), min(indices.stop, end) - start)
                )
            else:
                listed = np.asarray(indices)
                yield from _sources(part, listed[(start <= listed) & (listed < end)] - start)
    elif len(indices):
        yield dataset, indices if isinstance(indices, range) else np.unique(indices % len(dataset))


def _as_indices(indices: Any) -> Indices:
    return indices if isinstance(indices, range) else np.asarray(indices, dtype=np.int64)


def _union(a: Indices, b: Indices) -> Indices:
    return a if isinstance(a, range) and isinstance(b, range) and a == b else np.union1d(a, b)
