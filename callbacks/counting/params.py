"""A model's parameters, each counted once and whole, however they are tied or sharded."""

from collections.abc import Iterator
from typing import NamedTuple

from torch import nn
from torch.nn.parameter import is_lazy

EMBEDDINGS = (nn.Embedding, nn.EmbeddingBag)


class ParamCount(NamedTuple):
    total: int
    trainable: int
    embedding: int


def count_params(model: nn.Module) -> ParamCount:
    """Call it after the first batch, when lazy modules have their sizes. It needs no other rank."""
    sizes: dict[object, tuple[int, bool]] = {}
    embeddings = set()
    for key, size, trainable, owner in _parameters(model):
        sizes[key] = size, trainable
        if isinstance(owner, EMBEDDINGS):
            embeddings.add(key)
    return ParamCount(
        sum(size for size, _ in sizes.values()),
        sum(size for size, trainable in sizes.values() if trainable),
        sum(sizes[key][0] for key in embeddings),
    )


def whole_size(parameter: nn.Parameter) -> int:
    """DeepSpeed empties a partitioned parameter and notes its size; a DTensor reports the whole."""
    return int(getattr(parameter, "ds_numel", None) or parameter.numel())


def _parameters(model: nn.Module) -> Iterator[tuple[object, int, bool, nn.Module]]:
    for module in model.modules():
        if (flat := getattr(vars(module).get("_handle"), "flat_param", None)) is not None:
            yield from _flattened(flat)
        for parameter in module.parameters(recurse=False):
            if not (is_lazy(parameter) or getattr(parameter, "_fsdp_flattened", False)):
                yield id(parameter), whole_size(parameter), parameter.requires_grad, module


def _flattened(flat: nn.Parameter) -> Iterator[tuple[object, int, bool, nn.Module]]:
    """FSDP1 keeps one shard of many parameters in `flat`, with a list of what they were."""
    notes = vars(flat)
    originals = notes["_params"] or [flat] * len(notes["_numels"])
    found = {}
    for info, size, original in zip(notes["_param_infos"], notes["_numels"], originals, strict=True):
        key = id(info.module), info.param_name
        found[key] = key, size, original.requires_grad
        yield *found[key], info.module
    for tied in notes["_shared_param_infos"]:
        yield *found[id(tied.prim_module), tied.prim_param_name], tied.module
