"""Whether a run starts from weights that were trained before.

Nothing records where weights came from, so they are recognised. Weights that this process trained are known
by their values. Others are known by their statistics, since an initialiser draws every entry independently.
Both tests miss rather than guess: a fresh run that was taken for a warm one would split a sweep.
"""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from advisor.data.arrays import Floats

from .counting.params import EMBEDDINGS

# So many parameters, spread over the model, are read; of each matrix, a corner of this side.
SAMPLED, CORNER = 16, 96
# In a narrower matrix, chance hides what training does.
NARROWEST = 8
# The kurtosis of normal weights, and of those that are cut off at two standard deviations. Uniform is 1.8.
NORMAL_KURTOSIS, TRUNCATED_KURTOSIS = 3.0, 2.36

# A callback serves one Trainer, so what a later Trainer needs to know has to outlive it.
_TRAINED: set[bytes] = set()
_HISTORY: WeakKeyDictionary[nn.Module, tuple[set[bytes], object, float]] = WeakKeyDictionary()


class Weights:
    """A model's weights as a run finds them."""

    def __init__(self, model: nn.Module) -> None:
        params = [param for param in model.parameters() if _readable(param)]
        self._model, self._watched = model, _spread([param for param in params if param.requires_grad])
        self._initial = _marks(params)
        self.trained_before = bool(self._initial & _TRAINED) or any(
            _look_trained(model, frozen=frozen) for frozen in (False, True)
        )

    def seen_before(self, data: object) -> float:
        """How much of this data the very same model was given by earlier Trainers."""
        marks, earlier_data, seen = _HISTORY.get(self._model, (set(), None, 0.0))
        return seen if marks and marks <= self._initial and earlier_data == data else 0.0

    def remember(self, data: object, seen: float) -> None:
        """Call it whenever the weights may be saved or handed on."""
        changed = _marks(self._watched) - self._initial
        _TRAINED.update(changed)
        _HISTORY[self._model] = changed, data, seen


def is_warm(model: nn.Module) -> bool:
    """A first look. A failure is reported when the run starts and looks again."""
    with suppress(Exception):
        return Weights(model).trained_before
    return False


def _marks(params: list[Any]) -> set[bytes]:
    """The first values of each parameter, unless they are as alike as an initialiser may leave them."""
    heads = (_values(_local(param).flatten()[:8]) for param in params)
    return {head.tobytes() for head in heads if np.isfinite(head).all() and (head != head[:1]).any()}


def _look_trained(model: nn.Module, *, frozen: bool) -> bool:
    """By a vote of the larger matrices, so that neither a new head nor one unusual initialiser decides.

    Frozen matrices vote apart, or a teacher would outvote only the small students of a sweep.
    """
    # Embeddings are left out, since many are made by formula.
    matrices = [
        (matrix, layer._parameters.get("bias"))
        for layer in model.modules()
        for name, weight in layer.named_parameters(recurse=False)
        if "weight" in name and _readable(weight) and weight.ndim > 1 and not isinstance(layer, EMBEDDINGS)
        if weight.requires_grad != frozen
        if min((matrix := _local(weight).flatten(1)).shape) >= NARROWEST
    ]
    voters = _spread(sorted(matrices, key=lambda pair: pair[0].numel())[len(matrices) // 2 :])
    trained = sum(matrix.numel() for matrix, bias in voters if _trained(matrix, bias))
    return bool(trained > sum(matrix.numel() for matrix, _ in voters) / 3)


def _trained(matrix: Tensor, bias: Tensor | None) -> bool:
    corner = _values(matrix[:CORNER, :CORNER]).astype(float)
    varied = len(np.unique(corner)) >= min(corner.size / 4, 100) and (corner == 0).mean() < 0.1
    if not (varied and np.isfinite(corner).all()):  # zeros, an identity, or a sparse or fixed filter
        return False
    corner = (corner - corner.mean()) / corner.std()
    rows, columns = map(math.sqrt, corner.shape)
    # Independent entries keep the largest singular value at the Marchenko-Pastur edge, to within the
    # Tracy-Widom scale. Training adds a few strong directions.
    if np.linalg.norm(corner, 2) > rows + columns + 7 * (1 / rows + 1 / columns) ** (1 / 3) / 2:
        return True

    # A little training first blurs the edges of uniform weights, and leaves them flatter than normal ones.
    # The margins are several standard errors wide.
    error = 1 / math.sqrt(corner.size)
    flatter_than = TRUNCATED_KURTOSIS - 10 * error
    if bias is not None and _readable(bias):
        values = _values(_local(bias))
        # Beyond the bound of PyTorch's default. Those who truncate their weights set biases to a constant.
        if np.ptp(values) and np.abs(values).max() > 1.01 / math.sqrt(matrix.shape[1]):
            flatter_than = NORMAL_KURTOSIS - 15 * error
    return bool(np.ptp(corner) / 2 > math.sqrt(3) * (1 + 3 * error) and (corner**4).mean() < flatter_than)


def _values(tensor: Tensor) -> Floats:
    return tensor.float().numpy(force=True)


def _readable(param: Tensor) -> bool:
    return not (is_lazy(param) or param.is_meta) and param.is_floating_point() and param.numel() > 0


def _local(param: Any) -> Tensor:
    """This rank's shard: reading more would need the other ranks."""
    with torch.no_grad():
        local: Tensor = param.to_local() if hasattr(param, "to_local") else param
    return local.detach()


def _spread(items: list[Any]) -> list[Any]:
    return items[:: math.ceil(len(items) / SAMPLED) or 1]
