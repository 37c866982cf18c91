"""Default names. Runs that can be compared must get the same ones, whatever their size or strategy."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from torch import nn
from torch.nn.modules.dropout import _DropoutNd
from torch.utils.data import IterableDataset, Subset

from advisor.data.records import digest
from advisor.live.console import Notices
from advisor.live.study_client import JOINING_SECONDS
from advisor.store import StoreUnavailable, open_store
from advisor.store.outbox import within

from .counting.datasets import first_example
from .counting.loaders import chosen_part
from .counting.params import tuning_method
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


def study_name(loop: Loop, metric: str, unit: str, address: str, notices: Notices) -> str:
    """Validation sets that differ only in a detail get the same name, each with an ending of its own."""
    sets = _validation_sets(loop)
    pool = _mark(([each.pool for each in sets], loop.validation_limit))
    common = f"{_model_class(loop.model)}-{metric}-{unit}-{pool}"
    if not any(each.detail for each in sets):
        return common
    own, store = f"{common}-{_mark([each.detail for each in sets])}", open_store(address)
    shuffled = any(each.shuffled for each in sets)

    def choose() -> str:
        studies = store.studies()
        if own in studies:
            return own
        # The first release's study goes on, with random splits as before or else with the first set to come.
        holder = "random splits" if shuffled else own
        if common in studies and store.acquire(common, "validation", holder, _FOREVER_SECONDS):
            return common
        if shuffled and (other := next((name for name in studies if name.startswith(common)), None)):
            notices.once(
                "split",
                f"the validation split differs from that of study {other}, so this run starts another. "
                "To compare runs, give random_split the same seeded generator in each, or pass study=.",
            )
        return own

    try:
        return within(JOINING_SECONDS, store, choose)
    except StoreUnavailable:
        return own


def recipe_name(loop: Loop, shape: str, start: str | None) -> str:
    """The rate and the batch size are left out: a sweep sets them by model size."""
    optimizers = "+".join(sorted(set(map(_optimizer_name, loop.optimizers)))) or "none"
    amounts = zip(("wd", "dropout"), regularisation(loop).values(), strict=True)
    parts = [optimizers, shape, *(f"{name}{value:.3g}" for name, value in amounts if value)]
    return "-".join(filter(None, [*parts, tuning_method(loop.model, loop.optimizers), start]))


def regularisation(loop: Loop) -> dict[str, float]:
    decays = (group.get("weight_decay") or 0 for each in loop.optimizers for group in each.param_groups)
    return {
        "weight_decay": float(max(decays, default=0)),
        "dropout": float(max(map(_dropout, loop.model.modules()))),
    }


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


def _validation_sets(loop: Loop) -> list[_Validation]:
    def describe(apart: bool) -> list[_Validation]:
        return [_describe(loader, read=apart) for loader in loop.validation_loaders(build=apart)]

    try:
        return isolated(lambda: describe(apart=True))
    except IsolationFailed:
        return describe(apart=False)


def _describe(loader: Any, *, read: bool) -> _Validation:
    dataset = getattr(loader, "dataset", loader)
    length, content, detail, part, shuffled = None, b"", b"", None, False
    with suppress(Exception):  # a stream has none of these, and a dataset may refuse to be read in any way
        length = len(dataset)
        if not isinstance(dataset, IterableDataset):
            part = chosen_part(loader)
        while type(dataset) is Subset:
            shuffled |= bool((np.diff(dataset.indices) < 0).any())
            dataset = dataset.dataset
        if read:
            content, detail = first_example(dataset, loader.collate_fn)
    detail += digest(repr(part).encode()) if part else b""
    return _Validation((type(dataset).__name__, length, content), detail, shuffled)


def _dropout(layer: nn.Module) -> float:
    if isinstance(layer, _DropoutNd):
        return layer.p
    return float(layer.dropout) if isinstance(layer, nn.MultiheadAttention | nn.RNNBase) else 0.0
