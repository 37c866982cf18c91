"""The work that a model does on one batch, from the shapes that pass through its layers.

`6 * params * seen` holds only where each weight is used once for each unit seen. A transformer uses it once
a token and a convolution once a pixel. Like that formula, this leaves out attention scores.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd
from torch.nn.utils.rnn import PackedSequence

from advisor.data.settings import FLOPS_PER_PARAM_TOKEN

from .params import EMBEDDINGS, whole_size

# Layers that use all the weights beneath them once a position, without calling their children.
_SEQUENCE_LAYERS = (nn.MultiheadAttention, nn.RNNBase)


class FlopMeter:
    """Watches forward passes until `stop`. A compiled model is left alone, or it would compile twice."""

    def __init__(self, model: nn.Module) -> None:
        self._uses = 0.0
        self._complete = True
        compiled = any(map(_is_compiled, model.modules()))
        layers = [] if compiled else list(filter(_multiplies, model.modules()))
        self._hooks = [layer.register_forward_hook(self._note) for layer in layers]

    def stop(self) -> None:
        while self._hooks:
            self._hooks.pop().remove()

    @property
    def flops(self) -> float | None:
        """Forward and backward."""
        return FLOPS_PER_PARAM_TOKEN * self._uses if self._uses and self._complete else None

    def _note(self, layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        if torch.compiler.is_compiling():
            self._complete = False
            return
        if torch._C._current_graph_task_id() != -1:  # recomputed during backward, to save memory
            return
        try:
            self._uses += _weight_uses(layer, inputs, output)
        except Exception:  # a layer of an unusual kind must not end the user's forward pass
            self._complete = False


def _is_compiled(layer: nn.Module) -> bool:
    marks = ("_compiler_ctx", "_compiled_call_impl", "dynamo_ctx")
    return isinstance(layer, torch.jit.ScriptModule) or any(vars(layer).get(mark) for mark in marks)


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
    return positions * sum(map(whole_size, layer.parameters(recurse=isinstance(layer, _SEQUENCE_LAYERS))))
