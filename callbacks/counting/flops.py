"""The work that a model does on one batch, from the shapes that pass through its layers.

`6 * params * seen` holds only where each weight is used once for each unit seen. A transformer uses it once
a token and a convolution once a pixel. Like that formula, this leaves out attention scores.
"""

import math
import sys
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd
from torch.nn.utils.rnn import PackedSequence

from advisor.data.settings import FLOPS_PER_PARAM_TOKEN

from .params import EMBEDDINGS, whole_shape

# Layers that use all the weights beneath them once a position, without calling their children.
_SEQUENCE_LAYERS = (nn.MultiheadAttention, nn.RNNBase)
_LAYER_CALL = nn.Module._call_impl.__code__


class FlopMeter:
    """Watches the layers' calls between `start` and `stop`, as a profiler of Python does.

    A forward hook would be part of the model: it is copied with it, turns off PyTorch's fused paths, and
    makes `torch.compile` compile again when it goes.
    """

    def __init__(self, model: nn.Module) -> None:
        self._layers = {id(layer) for layer in model.modules() if _multiplies(layer)}
        self._complete = not any(isinstance(layer, torch.jit.ScriptModule) for layer in model.modules())
        self._uses = 0.0

    @staticmethod
    def start(model: nn.Module) -> "FlopMeter":
        """Two callbacks share one meter. The user's own profiler is left in place."""
        running = sys.getprofile()
        if isinstance(meter := getattr(running, "__self__", None), FlopMeter):
            return meter
        meter = FlopMeter(model)
        if running is None and meter._complete:
            sys.setprofile(meter._watch)
        return meter

    def stop(self) -> None:
        if sys.getprofile() == self._watch:
            sys.setprofile(None)

    @property
    def flops(self) -> float | None:
        """Forward and backward."""
        return FLOPS_PER_PARAM_TOKEN * self._uses if self._uses and self._complete else None

    def _watch(self, frame: FrameType, event: str, output: Any) -> None:
        code = frame.f_code
        if code is _LAYER_CALL:
            # A call during backward recomputes what was dropped to save memory.
            if event == "return" and torch._C._current_graph_task_id() == -1:
                self._note(frame.f_locals["self"], frame.f_locals["args"], output)
        elif "callback" in code.co_freevars and code.co_filename.endswith("eval_frame.py"):
            # The entry to compiled code, whose layers make no calls.
            self._complete = False
            sys.setprofile(None)

    def _note(self, layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        if id(layer) in self._layers:
            try:
                self._uses += _weight_uses(layer, inputs, output)
            except Exception:  # a layer of an unusual kind must not end the user's forward pass
                self._complete = False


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
