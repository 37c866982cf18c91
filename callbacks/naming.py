"""Default names. Runs that can be compared must get the same ones, whatever their size or strategy."""

import re
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from itertools import zip_longest
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from torch import nn
from torch.nn.modules.dropout import _DropoutNd
from torch.utils.data import IterableDataset, Subset

from advisor.data.background import in_background
from advisor.data.records import digest
from advisor.live.console import Notices
from advisor.live.study_client import JOINING_SECONDS
from advisor.store import Store, StoreUnavailable, open_store
from advisor.store.outbox import within

from .counting.datasets import first_example, leading_examples, spread_examples
from .counting.loaders import chosen_parts
from .isolation import IsolationFailed, isolated
from .loop import Loop

# Optimizers that only shard another one, or change its precision, and the attributes that hold that one.
_WRAPPERS = re.compile("ZeroRedundancy|PostLocalSGD|DeepSpeedZero|FP16_|BF16_|Accelerated|Lightning|^OSS$")
_WRAPPED = ("optim", "optimizer", "_optimizer")
# Prefixes of the implementations that strategies ask for.
_IMPLEMENTATION = re.compile("^(deepspeedcpu|fused)")
_FOREVER_SECONDS = 1e10


class _Validation(NamedTuple):
    """One validation loader."""

    pool: tuple[object, ...]  # all that the first release told validation sets apart by
    detail: bytes  # the split, the text or the augmented example
    shuffled: bool  # whether it is a random split
    examples: list[bytes]  # marks that tell ever more of its content


def study_name(loop: Loop, metric: str, unit: str, address: str, notices: Notices) -> Future[str]:
    """Validation sets that differ only in a detail get the same name, each with an ending of its own."""
    start = f"{_model_class(loop.model)}-{metric}-{unit}"
    reading = isolated(lambda: _validation_sets(loop, read=True))

    def name() -> str:
        try:
            sets = reading.result()
        except IsolationFailed:
            sets = _validation_sets(loop, read=False)
        common = f"{start}-{_mark(([each.pool for each in sets], loop.validation_limit))}"
        details = [each.detail for each in sets]
        own, store = f"{common}-{_mark(details)}" if any(details) else common, open_store(address)
        if own == common and not any(each.examples for each in sets):
            return common
        try:
            return within(JOINING_SECONDS, store, lambda: _choose(store, common, own, sets, notices))
        except StoreUnavailable:
            return own

    return in_background(name)


def _choose(store: Store, common: str, own: str, sets: list[_Validation], notices: Notices) -> str:
    """A lease that never ends notes which of several validation sets a study's name belongs to."""
    studies, name, shuffled = store.studies(), own, any(each.shuffled for each in sets)
    if own != common and own not in studies:
        # The first release's study goes on, with random splits as before or else with the first set to come.
        holder = "random splits" if shuffled else own
        if common in studies and store.acquire(common, "validation", holder, _FOREVER_SECONDS):
            return common
        if shuffled and (other := next((each for each in studies if each.startswith(common)), None)):
            notices.once(
                "split",
                f"the validation split differs from that of study {other}, so this run starts another. "
                "To compare runs, give random_split the same seeded generator in each, or pass study=.",
            )
    # Of sets that differ only in later examples, the first to come keeps the shorter name.
    for depth, examples in enumerate(zip_longest(*(each.examples for each in sets))):
        longer = f"{name}-{_mark(examples)}"
        if longer in studies or not store.acquire(name, f"examples{depth}", longer, _FOREVER_SECONDS):
            name = longer
    return name


def recipe_name(loop: Loop, shape: str, amounts: dict[str, float], *endings: str | None) -> str:
    """The rate and the batch size are left out: a sweep sets them by model size."""
    optimizers = "+".join(sorted(set(map(_optimizer_name, loop.optimizers)))) or "none"
    named = zip(("wd", "dropout"), amounts.values(), strict=True)
    parts = [optimizers, shape, *(f"{name}{value:.3g}" for name, value in named if value), *endings]
    return "-".join(filter(None, parts))


def regularisation(loop: Loop, layers: Iterable[nn.Module]) -> dict[str, float]:
    decays = (group.get("weight_decay") or 0 for group in loop.param_groups)
    return {"weight_decay": float(max(decays, default=0)), "dropout": float(max(map(_dropout, layers)))}


def _model_class(model: Any) -> str:
    """Without PEFT's wrapper, or the subclass that sharding makes."""
    if hasattr(type(model), "get_base_model"):
        model = model.get_base_model()
    for kind in type(model).__mro__:
        if not any(each.__module__.startswith("torch.distributed") for each in (kind, *kind.__bases__)):
            break
    return kind.__name__


def _optimizer_name(optimizer: Any) -> str:
    name = type(optimizer).__name__
    if _WRAPPERS.search(name):
        for inner in filter(None, (getattr(optimizer, attribute, None) for attribute in _WRAPPED)):
            return _optimizer_name(inner)
    name = _IMPLEMENTATION.sub("", name.lower())
    return "adamw" if name == "adam" and getattr(optimizer, "adam_w_mode", False) else name


def _mark(value: object) -> str:
    return digest(repr(value).encode()).hex()[:6]


def _validation_sets(loop: Loop, *, read: bool) -> list[_Validation]:
    return [_describe(loader, read, loop.world_size) for loader in loop.validation_loaders(build=read)]


def _describe(loader: Any, read: bool, ranks: int) -> _Validation:
    dataset = getattr(loader, "dataset", loader)
    is_stream = dataset is loader or isinstance(dataset, IterableDataset)
    length, content, detail, parts, part, shuffled = None, b"", b"", [], None, False
    with suppress(Exception):  # a stream has none of these, and a dataset may refuse to be read in any way
        length = len(dataset)
        parts = [] if is_stream else chosen_parts(loader)
        if any(len(picked) != len(source) for source, picked in parts):
            part = [sorted(map(int, picked)) for _, picked in parts]
        while type(dataset) is Subset:
            shuffled |= bool((np.diff(dataset.indices) < 0).any())
            dataset = dataset.dataset
        if read:
            content, detail = first_example(dataset, loader.collate_fn)
    detail += digest(repr(part).encode()) if part else b""

    examples: list[bytes] = []
    with suppress(Exception):
        collate = loader.collate_fn if getattr(loader, "batch_sampler", None) is not None else itemgetter(0)
        if read and is_stream:
            # Rank 0's share of a stream starts with the same example however many ranks there are.
            marks = leading_examples(dataset, collate)
            examples = [marks[0], b"".join(marks)][: 1 if ranks > 1 else 2]
        elif read:
            examples = [b"".join(marks)] if (marks := spread_examples(parts, collate)) else []
    return _Validation((type(dataset).__name__, length, content), detail, shuffled, examples)


def _dropout(layer: nn.Module) -> float:
    if isinstance(layer, _DropoutNd):
        return layer.p
    return float(layer.dropout) if isinstance(layer, nn.MultiheadAttention | nn.RNNBase) else 0.0
