"""Default names, from what is in plain sight. One script gets the same ones at any size and strategy."""

from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np
from torch import nn
from torch.nn.modules.dropout import _DropoutNd
from torch.utils.data import DataLoader, IterableDataset

from advisor.data.recipes import regularisation_part
from advisor.data.records import digest

from . import base_models
from .counting.loaders import chosen_parts
from .trainers.loop import Loop

# Packages whose classes only wrap a model, to shard, compile or adapt it.
_MODEL_WRAPPERS = ("torch", "deepspeed", "peft", "abc")
# Those whose optimizers may only wrap another, and the attributes that hold that one.
_OPTIMIZER_WRAPPERS = ("accelerate", "deepspeed", "fairscale", "lightning", "pytorch_lightning", "torch")
_WRAPPED = ("optim", "optimizer", "_optimizer")


def study(loop: Loop, metric: str, unit: str, *, pretrained: bool) -> str | None:
    """None until the Trainer has its validation data. Base models for one task share a study."""
    if (sets := loop.validation_sets()) is None:
        return None
    facts, kind = [loop.objective, *map(_validation_set, sets)], _model_class(loop.model)
    if pretrained:
        facts += sorted(base_models.vocabularies(loop.model))
    name = base_models.task(kind) if pretrained and _package(kind) == "transformers" else kind.__name__
    return f"{name}-{metric}-{unit}-{digest(repr(facts).encode()).hex()[:6]}"


def recipe(loop: Loop, shape: str, config: Mapping[str, Any], tuning: str | None, *, warm: bool) -> str:
    """The rate and the batch size are left out: a sweep sets them by model size."""
    optimizers = "+".join(sorted(set(map(_optimizer_name, loop.optimizers)))) or "none"
    endings = (f"-{tuning}" if tuning else "") + ("-warm" if warm else "")
    return f"{optimizers}-{shape}{regularisation_part(config)}{endings}"


def regularisation(loop: Loop, layers: Iterable[nn.Module]) -> dict[str, float]:
    decays = (group.get("weight_decay") or 0 for group in loop.param_groups)
    return {"weight_decay": float(max(decays, default=0)), "dropout": float(max(map(_dropout, layers)))}


def _validation_set(source: Any) -> object:
    """The class and length of each dataset, and which of its examples are picked.

    A stream's length may be one rank's, and that of ready-made batches depends on their size.
    """
    dataset = source.dataset if isinstance(source, DataLoader) else source
    batched = isinstance(source, DataLoader) and source.batch_sampler is None
    if batched or isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized):
        return type(dataset).__name__
    return [
        (
            type(part).__name__,
            len(part),
            None if len(picked) == len(part) else digest(np.sort(picked).tobytes()),
        )
        for part, picked in chosen_parts(source)
    ]


def _model_class(model: nn.Module) -> type:
    kinds = (kind for layer in model.modules() for kind in type(layer).__mro__ if issubclass(kind, nn.Module))
    return next((kind for kind in kinds if _package(kind) not in _MODEL_WRAPPERS), type(model))


def _optimizer_name(optimizer: Any) -> str:
    if _package(type(optimizer)) in _OPTIMIZER_WRAPPERS:
        for inner in (getattr(optimizer, attribute, None) for attribute in _WRAPPED):
            if hasattr(inner, "param_groups"):
                return _optimizer_name(inner)
    # DeepSpeed's and Apex's implementations have prefixes, and make AdamW a mode of Adam.
    name = type(optimizer).__name__.lower().removeprefix("deepspeedcpu").removeprefix("fused")
    return "adamw" if name == "adam" and getattr(optimizer, "adam_w_mode", False) else name


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _dropout(layer: nn.Module) -> float:
    if isinstance(layer, _DropoutNd):
        return layer.p
    return float(layer.dropout) if isinstance(layer, nn.MultiheadAttention | nn.RNNBase) else 0.0
