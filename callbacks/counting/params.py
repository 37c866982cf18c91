"""A model's parameters, each counted once and whole, however they are tied or sharded."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from torch import nn
from torch.nn.modules.loss import _Loss
from torch.nn.parameter import is_lazy
from torch.optim.swa_utils import AveragedModel
from torchmetrics import Metric

EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)
# What a module may hold beside its model.
_BESIDE = (AveragedModel, Metric, _Loss)


class Weight(NamedTuple):
    key: object
    shape: tuple[int, ...]
    trained: bool
    owner: nn.Module


class Model(NamedTuple):
    layers: list[nn.Module]
    weights: list[Weight]
    total: int
    trainable: int
    embedding: int
    held: int  # with the weights beside the model
    tuning: str | None  # how it is trained in part, such as "frozen" or "lora"

    @classmethod
    def of(cls, model: nn.Module, param_groups: Sequence[dict[str, Any]] = ()) -> Model:
        """Lazy modules have no size before the first batch. This needs no other rank."""
        modules, held = list(model.modules()), _weights(model, param_groups)
        beside = {inner for each in modules if isinstance(each, _BESIDE) for inner in each.modules()}
        layers = [each for each in modules if each not in beside]
        weights = [each for each in held if each.owner not in beside]
        adapters = [config for each in layers for config in getattr(each, "peft_config", {}).values()]
        methods = [config.peft_type.value.lower().replace("_", "") for config in adapters]
        frozen = any(len(each.shape) > 1 and not each.trained for each in weights)
        return cls(
            layers,
            weights,
            total=count_weights(weights),
            trainable=count_weights(each for each in weights if each.trained),
            embedding=count_weights(each for each in weights if isinstance(each.owner, EMBEDDINGS)),
            held=count_weights(held),
            tuning=min(methods, default="frozen" if frozen else None),
        )


def count_weights(weights: Iterable[Weight]) -> int:
    return sum({each.key: math.prod(each.shape) for each in weights}.values())


def whole_shape(parameter: Any) -> tuple[int, ...]:
    """A DTensor reports its whole shape. DeepSpeed and 4-bit weights note theirs beside what they keep."""
    if size := getattr(parameter, "ds_numel", None):
        return tuple(getattr(parameter, "ds_shape", [size]))
    return tuple(getattr(getattr(parameter, "quant_state", None), "shape", parameter.shape))


def _weights(model: nn.Module, param_groups: Sequence[dict[str, Any]]) -> list[Weight]:
    optimized = {id(param) for group in param_groups for param in group["params"]}
    # An optimizer that works on flattened copies, as DeepSpeed's does, says nothing of the originals.
    telling = optimized and optimized <= set(map(id, model.parameters()))
    weights: list[Weight] = []
    for module in model.modules():
        if (flat := getattr(vars(module).get("_handle"), "flat_param", None)) is not None:
            weights += _flattened(flat)
        for param in module.parameters(recurse=False):
            if not (is_lazy(param) or getattr(param, "_fsdp_flattened", False)):
                trained = param.requires_grad and (not telling or id(param) in optimized)
                weights.append(Weight(id(param), whole_shape(param), trained, module))
    return weights


def _flattened(flat: nn.Parameter) -> Iterator[Weight]:
    """FSDP1 keeps one shard of many parameters in `flat`, with a list of what they were."""
    notes = vars(flat)
    originals = notes["_params"] or [flat] * len(notes["_shapes"])
    found = {}
    for info, shape, original in zip(notes["_param_infos"], notes["_shapes"], originals, strict=True):
        key = id(info.module), info.param_name
        found[key] = Weight(key, tuple(shape), original.requires_grad, info.module)
        yield found[key]
    for tied in notes["_shared_param_infos"]:
        yield found[id(tied.prim_module), tied.prim_param_name]._replace(owner=tied.module)
