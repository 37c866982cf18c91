"""Default names. Runs that can be compared must get the same ones, whatever their size or strategy."""

import re
from contextlib import suppress
from typing import Any

from torch import nn
from torch.nn.modules.dropout import _DropoutNd
from torch.utils.data import IterableDataset, Subset

from advisor.data.records import digest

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


def study_name(loop: Loop, metric: str, unit: str) -> str:
    return f"{_model_class(loop.model)}-{metric}-{unit}-{_validation_mark(loop)}"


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


def _validation_mark(loop: Loop) -> str:
    """A few characters that tell one validation set from another."""

    def describe(apart: bool) -> list[tuple[object, ...]]:
        return [_describe(loader, read=apart) for loader in loop.validation_loaders(build=apart)]

    try:
        marks = isolated(lambda: describe(apart=True))
    except IsolationFailed:
        marks = describe(apart=False)
    return digest(repr((marks, loop.validation_limit)).encode()).hex()[:6]


def _describe(loader: Any, *, read: bool) -> tuple[object, ...]:
    dataset = getattr(loader, "dataset", loader)
    length, content, part = None, b"", None
    with suppress(Exception):  # a stream has none of these, and a dataset may refuse to be read in any way
        length = len(dataset)
        if not isinstance(dataset, IterableDataset):
            part = chosen_part(loader)
        while type(dataset) is Subset:
            dataset = dataset.dataset
        content = first_example(dataset, loader.collate_fn) if read else b""
    return type(dataset).__name__, length, content, *([digest(repr(part).encode())] if part else [])


def _dropout(layer: nn.Module) -> float:
    if isinstance(layer, _DropoutNd):
        return layer.p
    return float(layer.dropout) if isinstance(layer, nn.MultiheadAttention | nn.RNNBase) else 0.0
