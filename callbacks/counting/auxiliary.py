"""Networks that a module holds beside its model: an averaged copy, a teacher, a learned loss or a metric.

They are no part of the model's size, and do not make its recipe frozen or warm. A frozen part that feeds the
trained layers, or that turns their output into the prediction, is part of the model. So is any doubtful one.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from ..loop import Loop
from .batches import arrays_in
from .params import Weight, weights_of

# Words in the name of an attribute, a class or its base, such as `AveragedModel` and torchmetrics' `Metric`.
_ROLES = re.compile(
    r"\b(ema|swa|averaged|shadow|momentum|teacher|perceptual|lpips|loss|criterion|metric)s?\b"
    r"|\b(target|ref|reference) (model|net|network|policy)\b"
)
_WORDS = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_STACKS = (nn.Sequential, nn.ModuleList)


@dataclass
class _Use:
    """What the first batch did with one of the module's networks."""

    optimized: bool
    layers: int  # that have weights
    # Whether it was called to be trained, and whether it was called otherwise, as under `no_grad`.
    trained: bool = False
    applied: bool = False
    # Of those other calls.
    may_feed_trained: bool = False
    reads_trained: bool = False
    # A learned loss is given the prediction and the target alike, or returns one number.
    is_loss: bool = False
    gradients: dict[nn.Module, bool] = field(default_factory=dict)


class Flow:
    """Follows the first batch between the module's networks, by what their tensors descend from."""

    def __init__(self, loop: Loop, batch: Any) -> None:
        self._loop, weights = loop, weights_of(loop.model, loop.optimizers)
        self._owners = {weight.owner for weight in weights}
        optimized = {weight.owner for weight in weights if weight.trained}
        self.uses = {
            network: _Use(not optimized.isdisjoint(network.modules()), layers)
            for network in _networks(loop.model)
            if (layers := len(self._owners.intersection(network.modules())))
        }
        self._use_of = {layer: use for network, use in self.uses.items() for layer in network.modules()}
        # The module's own matrices are used in no layer's call.
        self.complete = not any(w.owner is loop.model and w.trained and len(w.shape) > 1 for w in weights)
        # What owes nothing to an untrained network: tensors, and nodes of the autograd graph.
        self._given, self._nodes = arrays_in(batch), set[Any]()
        self._untrained_shapes: set[tuple[int, ...]] = set()

    def note(self, layer: nn.Module, inputs: tuple[Any, ...], output: Any, *, outermost: bool) -> None:
        use = self._use_of.get(layer)
        if use and not use.optimized and layer in self._owners:
            gradient = _carry_gradient(arrays_in(inputs))
            use.is_loss |= use.gradients.setdefault(layer, gradient) != gradient
        if not outermost:
            return
        tensors, results = arrays_in(inputs), arrays_in([output])
        applied = [each for each in self.uses.values() if each.applied]
        if use and not (use.optimized and (_carry_gradient(results) or not results)):
            self._given += [] if applied or _carry_gradient(tensors) else tensors
            self._untrained_shapes |= {result.shape for result in results}
            use.applied = True
            use.reads_trained |= _carry_gradient(tensors)
            use.is_loss |= isinstance(output, Tensor) and not output.ndim
            return
        independent = not applied or all(map(self._is_independent, tensors))
        if use:
            use.trained = True
            for each in applied:
                each.may_feed_trained |= not independent
        if use or independent:
            self._nodes |= {result.grad_fn for result in results if result.grad_fn}

    def is_frozen(self, network: nn.Module) -> bool:
        """Whether it was used without being trained. Under manual optimization, its turn may come."""
        use = self.uses[network]
        return (
            self._telling and use.applied and not use.trained and (self._loop.automatic or not use.optimized)
        )

    def is_apart(self, network: nn.Module) -> bool:
        """Whether the model's output was seen not to depend on it."""
        if not (use := self.uses.get(network)):
            return False
        if use.applied:
            return (
                self.is_frozen(network)
                and not use.may_feed_trained
                and (use.is_loss or not use.reads_trained)
            )
        # A lone layer's weights may be read without a call.
        return self._telling and not use.optimized and use.layers > 1 and not self._loop.prepares_batches

    @property
    def _telling(self) -> bool:
        return self.complete and any(use.trained for use in self.uses.values())

    def _is_independent(self, tensor: Tensor) -> bool:
        """Whether this is the batch, an augmented view of it, or the output of trained layers alone."""
        if tensor.grad_fn is None:
            # A table of features may have the batch's shape by chance; an image or a sound hardly will.
            shapes = {each.shape for each in self._given if each.ndim > 2} - self._untrained_shapes
            return tensor.shape in shapes or any(_base(tensor) is _base(each) for each in self._given)
        waiting, visited = [tensor.grad_fn], set(self._nodes)
        while waiting:
            if (node := waiting.pop()) not in visited:
                visited.add(node)
                sources = [source for source, _ in node.next_functions if source]
                if len(sources) < max(len(node.next_functions), 1):  # a tensor from outside the graph
                    return False
                waiting += sources
        return True


def find_model(
    loop: Loop, marks: Mapping[object, bytes], flow: Flow | None
) -> tuple[set[nn.Module], list[Weight]]:
    """The layers and weights that are not an auxiliary network's alone. Call it after the first batch.

    `marks` stand for the parameters' values before that batch, by the keys of their weights.
    """
    model, weights = loop.model, weights_of(loop.model, loop.optimizers)
    # An averaged copy may be left in the optimizer, and merely get no gradient.
    with_gradient = {id(param) for param in model.parameters() if param.grad is not None}
    learning = [weight for weight in weights if weight.trained and weight.key in with_gradient]
    learning = learning or [weight for weight in weights if weight.trained]
    learners, learned = {weight.owner for weight in learning}, {marks.get(w.key) for w in learning} - {None}
    own: dict[nn.Module, list[Weight]] = defaultdict(list)
    for weight in weights:
        own[weight.owner].append(weight)

    def is_copy(network: nn.Module) -> bool:
        held = [weight for layer in network.modules() for weight in own[layer]]
        values = {marks.get(weight.key) for weight in held} - {None}
        # A trainable copy of a part may be a second head, whose turn has not come.
        return bool(values) and (values == learned if any(w.trained for w in held) else values <= learned)

    def kept(parent: nn.Module, stacked: bool) -> Iterator[nn.Module]:
        yield parent
        stacked |= isinstance(parent, _STACKS)  # the blocks of a stack are often made as copies of one
        for name, child in parent.named_children():
            auxiliary = learners.isdisjoint(child.modules()) and (
                _has_role(name, child) or (flow and flow.is_apart(child)) or (not stacked and is_copy(child))
            )
            if not auxiliary:
                yield from kept(child, stacked)

    layers = set(kept(model, stacked=False) if learning else model.modules())
    frozen = (
        {layer for each in filter(flow.is_frozen, flow.uses) for layer in each.modules()} if flow else set()
    )
    weights = [
        w._replace(trained=False) if w.owner in frozen and w.owner not in learners else w for w in weights
    ]
    return layers, [weight for weight in weights if weight.owner in layers]


def _has_role(name: str, network: nn.Module) -> bool:
    names = [name, *(kind.__name__ for kind in type(network).__mro__)]
    return any(_ROLES.search(" ".join(_WORDS.findall(each)).lower()) for each in names)


def _networks(parent: nn.Module) -> Iterator[nn.Module]:
    """Those that the module calls itself. A container without a `forward` only holds them."""
    for child in parent.children():
        yield from _networks(child) if type(child).forward is nn.Module.forward else [child]


def _carry_gradient(tensors: list[Tensor]) -> bool:
    return any(tensor.requires_grad for tensor in tensors)


def _base(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base
