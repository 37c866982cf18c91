"""Whether a run starts from weights that were trained before.

Nothing records where weights came from, so they are recognised. Weights that the callback saw trained in this
process are known by their values. Others are known by their statistics, since an initialiser draws every
entry independently, and by how often they were written to. All these tests miss rather than guess: a fresh
run that was taken for a warm one would split a sweep.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.conv import _ConvNd
from torch.nn.parameter import is_lazy

from advisor.data.arrays import Floats

from .counting.params import EMBEDDINGS

# Of so many parameters, spread over the model, a corner of this side is copied.
COPIED, CORNER = 128, 96
# So many of them vote, or stand for the trained model.
SAMPLED = 16
# In a narrower matrix, chance hides what training does.
NARROWEST = 8
# Normal weights that are cut off at 0 (which is uniform), 1, 1.5, 2, 2.5 and 3 standard deviations have these
# kurtoses, and reach so many standard deviations of their own.
TRUNCATED_KURTOSES = (1.8, 1.94, 2.12, 2.37, 2.62, 2.83)
TRUNCATED_REACHES = (1.73, 1.85, 2.02, 2.27, 2.62, 3.04)
# Initialising and loading write to a parameter less often than this.
OPTIMIZER_WRITES = 10
_NORMS = (_NormBase, nn.LayerNorm, nn.GroupNorm)

# A callback serves one Trainer, so what a later Trainer needs to know has to outlive it.
_TRAINED: set[bytes] = set()
_HISTORY: WeakKeyDictionary[nn.Module, tuple[set[bytes], object, float]] = WeakKeyDictionary()


class _Sample(NamedTuple):
    layer: nn.Module
    frozen: bool
    size: int
    corner: Floats
    bias: Floats | None
    # That of PyTorch's default initialiser, which draws weights and biases evenly within it.
    bound: float
    # Whether the weights and the bias were both written to as often as only an optimizer does.
    stepped: bool


class Weights:
    """A model's weights as a run finds them."""

    def __init__(self, model: nn.Module) -> None:
        params = [param for param in model.parameters() if _readable(param)]
        self._model, self._watched = (
            model,
            _spread([param for param in params if param.requires_grad], SAMPLED),
        )
        self.marks = _marks(params)
        self._known = {key for key, mark in self.marks.items() if mark in _TRAINED}
        # Embeddings are left out, since many are made by formula.
        named = [
            (layer, weight)
            for layer in model.modules()
            for name, weight in layer.named_parameters(recurse=False)
            if "weight" in name and _readable(weight) and not isinstance(layer, EMBEDDINGS)
            if weight.ndim > 1 or isinstance(layer, _NORMS)
        ]
        self._samples = [_sample(*pair) for pair in _spread(named, COPIED)]

    def were_trained(self, layers: Container[nn.Module]) -> bool:
        """Whether the model that these layers make up had been trained."""
        own = (layer for layer in self._model.modules() if layer in layers)
        if any(id(param) in self._known for layer in own for param in layer.parameters(recurse=False)):
            return True
        samples = [sample for sample in self._samples if sample.layer in layers]
        # Frozen matrices vote apart, or a backbone would outvote only the small heads of a sweep.
        return (
            any(map(_is_trained_norm, samples))
            or _outgrew_default(samples)
            or any(
                _look_trained(sample for sample in samples if sample.frozen == frozen)
                for frozen in (False, True)
            )
        )

    def seen_before(self, data: object) -> float:
        """How much of this data the very same model was given by earlier Trainers."""
        marks, earlier_data, seen = _HISTORY.get(self._model, (set(), None, 0.0))
        return seen if marks and marks <= set(self.marks.values()) and earlier_data == data else 0.0

    def remember(self, data: object, seen: float) -> None:
        """Call it whenever the weights may be saved or handed on."""
        changed = set(_marks(self._watched).values()) - set(self.marks.values())
        _TRAINED.update(changed)
        _HISTORY[self._model] = changed, data, seen


def first_look(model: nn.Module) -> Weights | None:
    """A failure is reported when the run starts and looks again."""
    try:
        return Weights(model)
    except Exception:
        return None


def _marks(params: list[Any]) -> dict[object, bytes]:
    """The first values of each parameter, unless they are as alike as an initialiser may leave them."""
    heads = {id(param): _values(_local(param).flatten()[:8]) for param in params}
    return {key: head.tobytes() for key, head in heads.items() if np.isfinite(head).all() and _varies(head)}


def _sample(layer: nn.Module, weight: Tensor) -> _Sample:
    matrix = _local(weight).flatten(1) if weight.ndim > 1 else _local(weight)[None]
    bias = layer._parameters.get("bias")
    return _Sample(
        layer,
        not weight.requires_grad,
        weight.numel(),
        _values(matrix[:CORNER, :CORNER]).astype(float),
        _values(_local(bias)).astype(float) if bias is not None and _readable(bias) else None,
        1.01 / math.sqrt(math.prod(weight.shape[1:])),  # with room for rounding to 16 bits
        bias is not None and min(weight._version, bias._version) >= OPTIMIZER_WRITES,
    )


def _is_trained_norm(sample: _Sample) -> bool:
    """A normalisation starts as ones and zeros."""
    scales, bias = sample.corner, sample.bias
    moved = isinstance(sample.layer, _NORMS) and bias is not None and _varies(bias) and _varies(scales)
    return bool(moved and np.abs(scales - 1).mean() < 0.5)


def _outgrew_default(samples: list[_Sample]) -> bool:
    """For layers too small for statistics. Many writes prove nothing alone, since the last may be a reset."""
    outgrown = False
    for each in samples:
        if each.stepped and each.bias is not None and isinstance(each.layer, nn.Linear | _ConvNd):
            # Training takes weights and biases past the default's bound, and by about as much.
            weights, biases = (np.abs(values).max() / each.bound for values in (each.corner, each.bias))
            if not biases < 1.2 * max(weights, 1):
                return False
            near_default = np.median(np.abs(each.corner)) < 1.5 * each.bound
            if near_default and min(weights, biases) > 1:
                outgrown |= each.bias.size == 1 or _varies(each.bias)
    return outgrown


def _look_trained(samples: Iterable[_Sample]) -> bool:
    """By a vote of the larger matrices, so that neither a new head nor one unusual initialiser decides."""
    matrices = sorted((each for each in samples if min(each.corner.shape) >= NARROWEST), key=lambda x: x.size)
    voters = _spread(matrices[len(matrices) // 2 :], SAMPLED)
    return bool(
        sum(each.size for each in voters if _trained(each.corner)) > sum(each.size for each in voters) / 3
    )


def _trained(corner: Floats) -> bool:
    varied = len(np.unique(corner)) >= min(corner.size / 4, 100) and (corner == 0).mean() < 0.1
    if not (varied and np.isfinite(corner).all()):  # zeros, an identity, or a sparse or fixed filter
        return False
    corner = (corner - corner.mean()) / corner.std()
    rows, columns = map(math.sqrt, corner.shape)
    # Independent entries keep the largest singular value at the Marchenko-Pastur edge, to within the
    # Tracy-Widom scale. Training adds a few strong directions.
    if np.linalg.norm(corner, 2) > rows + columns + 7 * (1 / rows + 1 / columns) ** (1 / 3) / 2:
        return True

    # A little training first blurs the edges of uniform weights. They are then flatter than normal ones, and
    # reach further than truncated ones that are as flat. The margins are several standard errors wide.
    error, kurtosis = 1 / math.sqrt(corner.size), (corner**4).mean()
    edge = np.interp(kurtosis + 5 * error, TRUNCATED_KURTOSES, TRUNCATED_REACHES) * (1 + error)
    return bool(kurtosis < TRUNCATED_KURTOSES[-1] - 15 * error and np.ptp(corner) / 2 > edge)


def _varies(values: Floats) -> bool:
    return bool((values != values.flat[0]).any()) if values.size else False


def _values(tensor: Tensor) -> Floats:
    return tensor.float().numpy(force=True)


def _readable(param: Tensor) -> bool:
    return not (is_lazy(param) or param.is_meta) and param.is_floating_point() and param.numel() > 0


def _local(param: Any) -> Tensor:
    """This rank's shard: reading more would need the other ranks."""
    with torch.no_grad():
        local: Tensor = param.to_local() if hasattr(param, "to_local") else param
    return local.detach()


def _spread(items: list[Any], most: int) -> list[Any]:
    return items[:: math.ceil(len(items) / most) or 1]
