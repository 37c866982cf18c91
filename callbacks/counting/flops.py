"""The work that a model does on one batch, from the shapes that pass through its layers.

`6 * params * seen` holds only where each weight is used once for each unit seen. A transformer uses it once
a token and a convolution once a pixel. Like that formula, this leaves out attention scores.
"""

import math
from collections import defaultdict
from collections.abc import Container
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd
from torch.nn.utils.rnn import PackedSequence

from advisor.data.settings import FLOPS_PER_PARAM_TOKEN

from .params import EMBEDDINGS, whole_shape

# Layers that use all the weights beneath them once a position, without calling their children.
_SEQUENCE_LAYERS = (nn.MultiheadAttention, nn.RNNBase)


class FlopMeter:
    """An observer of the layers' calls."""

    def __init__(self) -> None:
        self.complete = True
        self._uses: dict[nn.Module, float] = defaultdict(float)

    def note(self, layer: nn.Module, inputs: tuple[Any, ...], output: Any, *, outermost: bool) -> None:
        if _multiplies(layer):
            self._uses[layer] += _weight_uses(layer, inputs, output)

    def flops(self, layers: Container[nn.Module]) -> float | None:
        """Forward and backward, of these layers."""
        uses = sum(count for layer, count in self._uses.items() if layer in layers)
        return FLOPS_PER_PARAM_TOKEN * uses if uses and self.complete else None


def _multiplies(layer: nn.Module) -> bool:
    if isinstance(layer, (*_SEQUENCE_LAYERS, nn.Linear, _ConvNd)):
        return True
    return not isinstance(layer, EMBEDDINGS) and getattr(layer._parameters.get("weight"), "ndim", 0) == 2


def _weight_uses(layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> float:
    while not isinstance(output, Tensor):
        output = output.data if isinstance(output, PackedSequence) else output[0]
    if isinstance(layer, _ConvNd):
        positions = (
            inputs[0].numel() / layer.in_channels if layer.transposed else output.numel() / layer.out_channels
        )
        return float(
            positions * layer.in_channels * layer.out_channels * math.prod(layer.kernel_size) / layer.groups
        )
    positions = output.numel() / output.shape[-1]
    if isinstance(layer, nn.Linear):
        return positions * layer.in_features * layer.out_features
    weights = layer.parameters(recurse=isinstance(layer, _SEQUENCE_LAYERS))
    return positions * sum(math.prod(whole_shape(weight)) for weight in weights)
