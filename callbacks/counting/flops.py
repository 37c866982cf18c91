"""The work that a model does on its first batch, from the shapes that pass through its layers.

`6 * params * seen` holds only where each weight is used once for each unit seen. A transformer uses it once
a token and a convolution once a pixel. Like that formula, this leaves out attention scores.
"""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import nn
from torch.nn.modules.conv import _ConvNd
from torch.nn.modules.module import register_module_forward_hook
from torch.utils.hooks import RemovableHandle

from advisor.data.settings import FLOPS_PER_PARAM_TOKEN

from ..trainers.loop import Loop
from .params import EMBEDDINGS, Model, count_weights, whole_shape

# The work is unknown if more than this share of the weights is used in a way that no layer shows, as that
# of a mixture's experts is. Position tables and the like stay below it.
UNSEEN_SHARE = 0.1
# Layers that use all the weights beneath them once a position, without calling their children.
_SEQUENCE_LAYERS = (nn.MultiheadAttention, nn.RNNBase)
_KNOWN_LAYERS = (*_SEQUENCE_LAYERS, nn.Linear, _ConvNd)


class FlopMeter:
    """Its hook is PyTorch's global one, since a layer's own would be copied and saved with the layer."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._hook: RemovableHandle | None = None
        self._uses: dict[nn.Module, float] = defaultdict(float)

    def start(self) -> None:
        """Compiled code is left alone, since a hook that comes and goes would compile it twice."""
        if self._hook is None and not self._loop.is_compiled:
            self._hook = register_module_forward_hook(self._note)

    def stop(self) -> None:
        if self._hook is not None:
            self._hook.remove()
            self._hook = None

    def factor(self, model: Model, params: float, count: int) -> float | None:
        """FLOPs, forward and backward, for each of `params` and each of the `count` units in the batch."""
        uses = {layer: self._uses[layer] for layer in model.layers if layer in self._uses}
        seen = {*uses, *(x for layer in uses if isinstance(layer, _KNOWN_LAYERS) for x in layer.modules())}
        shown = {
            each.key for each in model.weights if each.owner in seen or isinstance(each.owner, EMBEDDINGS)
        }
        unseen = count_weights(
            each for each in model.weights if len(each.shape) > 1 and each.key not in shown
        )
        total = sum(uses.values())
        if not (count and 0 < total < math.inf) or unseen > UNSEEN_SHARE * model.total:
            return None
        return FLOPS_PER_PARAM_TOKEN * total / params / count

    def _note(self, layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        # Gradient checkpointing calls layers again in the backward pass.
        if torch.compiler.is_compiling() or torch._C._current_graph_task_id() != -1:
            return
        try:
            if _multiplies(layer):
                self._uses[layer] += _weight_uses(layer, inputs, output)
        except Exception:  # a layer of the user's may return anything
            self._uses[layer] = math.inf


def _multiplies(layer: nn.Module) -> bool:
    if isinstance(layer, _KNOWN_LAYERS):
        return True
    weight = layer._parameters.get("weight")
    return weight is not None and len(whole_shape(weight)) == 2 and not isinstance(layer, EMBEDDINGS)


def _weight_uses(layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> float:
    while isinstance(output, tuple):  # the first of a packed sequence is its data
        output = output[0]
    if isinstance(layer, _ConvNd):
        positions = (
            inputs[0].numel() / layer.in_channels if layer.transposed else output.numel() / layer.out_channels
        )
        return float(
            positions * layer.in_channels * layer.out_channels * math.prod(layer.kernel_size) / layer.groups
        )
    positions = float(output.numel() / output.shape[-1])
    if isinstance(layer, nn.Linear):
        return positions * layer.in_features * layer.out_features
    weights = layer.parameters(recurse=isinstance(layer, _SEQUENCE_LAYERS))
    return positions * sum(math.prod(whole_shape(weight)) for weight in weights)
