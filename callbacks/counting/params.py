"""A model's parameters, each counted once and whole, however they are tied or sharded."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from torch import nn
from torch.nn.parameter import is_lazy

EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)


class ParamCount(NamedTuple):
    total: int
    trainable: int
    embedding: int


class Weight(NamedTuple):
    key: object
    shape: tuple[int, ...]
    trained: bool
    owner: nn.Module


def weights_of(model: nn.Module, optimizers: Sequence[Any] = ()) -> list[Weight]:
    """Lazy modules have none before the first batch. This needs no other rank."""
    optimized = {id(param) for each in optimizers for group in each.param_groups for param in group["params"]}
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


def count_params(weights: list[Weight]) -> ParamCount:
    def size(chosen: Iterable[Weight]) -> int:
        return sum({weight.key: math.prod(weight.shape) for weight in chosen}.values())

    return ParamCount(
        size(weights),
        size(weight for weight in weights if weight.trained),
        size(weight for weight in weights if isinstance(weight.owner, EMBEDDINGS)),
    )


def tuning_method(layers: Iterable[nn.Module], weights: list[Weight]) -> str | None:
    """How a model is trained in part, such as "frozen" or "lora"; None if all its matrices are trained."""
    methods = (
        config.peft_type.value for each in layers for config in vars(each).get("peft_config", {}).values()
    )
    if method := min(methods, default=None):
        return str(method).lower().replace("_", "")
    matrices = [weight for weight in weights if len(weight.shape) > 1]
    frozen = {tuple(sorted(weight.shape[:2])) for weight in matrices if not weight.trained}
    if not frozen:
        return None
    # An adapter narrows from a frozen matrix's one side to its rank, and widens to the other side.
    for down, up in pairwise(sorted(weight.shape[:2]) for weight in matrices if weight.trained):
        if down[0] == up[0] < min(down[1], up[1]) and tuple(sorted((down[1], up[1]))) in frozen:
            return "lora"
    return "frozen"


def whole_shape(parameter: Any) -> tuple[int, ...]:
    """A DTensor reports its whole shape. DeepSpeed and 4-bit weights note theirs beside what they keep."""
    if size := getattr(parameter, "ds_numel", None):
        return tuple(getattr(parameter, "ds_shape", [size]))
    return tuple(getattr(getattr(parameter, "quant_state", None), "shape", parameter.shape))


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
