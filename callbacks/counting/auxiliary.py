"""Networks that a module holds beside its model: an averaged copy, a teacher, a learned loss or a metric.

They are no part of the model's size, and do not make its recipe frozen or warm. A frozen part that feeds the
trained layers, or that turns their output into the prediction, is part of the model. So is any doubtful one.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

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
    """What the first batch did with a network that is not trained."""

    called: bool = False
    may_feed_trained: bool = False
    reads_trained: bool = False
    # A learned loss is given the prediction and the target alike, or returns one number.
    is_loss: bool = False
    gradients: dict[nn.Module, bool] = field(default_factory=dict)


class Flow:
    """Follows the first batch between the module's networks, by what their tensors descend from."""

    def __init__(self, model: nn.Module, optimizers: Sequence[Any], batch: Any) -> None:
        weights = weights_of(model, optimizers)
        self._trained = {weight.owner for weight in weights if weight.trained}
        self._owners = owners = {weight.owner for weight in weights}
        self.uses = {
            network: _Use()
            for network in _networks(model)
            if self._trained.isdisjoint(network.modules()) and not owners.isdisjoint(network.modules())
        }
        self._use_of = {layer: use for network, use in self.uses.items() for layer in network.modules()}
        # The module's own matrices are used in no layer's call.
        self.complete = not any(w.owner is model and w.trained and len(w.shape) > 1 for w in weights)
        self._saw_trained = False
        # What owes nothing to an untrained network: tensors, and nodes of the autograd graph.
        self._given, self._nodes = arrays_in(batch), set[Any]()
        self._untrained_shapes: set[tuple[int, ...]] = set()

    def note(self, layer: nn.Module, inputs: tuple[Any, ...], output: Any, *, outermost: bool) -> None:
        use = self._use_of.get(layer)
        if not (use or outermost):
            return
        tensors, results = arrays_in(inputs), arrays_in([output])
        gradient = any(tensor.requires_grad for tensor in tensors)
        if use is None:
            independent, trained = all(map(self._is_independent, tensors)), self._is_trained(layer)
            self._saw_trained |= trained
            for each in self.uses.values() if trained and not independent else ():
                each.may_feed_trained |= each.called
            if independent or trained:
                self._nodes |= {result.grad_fn for result in results if result.grad_fn}
        elif outermost:
            if not (gradient or any(each.called for each in self.uses.values())):
                self._given += tensors
            use.called = True
            use.reads_trained |= gradient
            use.is_loss |= isinstance(output, Tensor) and not output.ndim
            self._untrained_shapes |= {result.shape for result in results}
        if use and layer in self._owners:
            use.is_loss |= use.gradients.setdefault(layer, gradient) != gradient

    def is_apart(self, network: nn.Module) -> bool:
        """Whether the model's output was seen not to depend on it."""
        if not (self.complete and self._saw_trained and (use := self.uses.get(network))):
            return False
        if not use.called:  # a lone layer's weights may be read without a call
            return len(self._owners.intersection(network.modules())) > 1
        return not use.may_feed_trained and (use.is_loss or not use.reads_trained)

    def _is_trained(self, layer: nn.Module) -> bool:
        return not self._trained.isdisjoint(layer.modules())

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


def model_layers(
    model: nn.Module, optimizers: Sequence[Any], marks: Mapping[object, bytes], flow: Flow | None
) -> set[nn.Module]:
    """All layers but those that only auxiliary networks hold. Call it after the first batch.

    `marks` stand for the parameters' values before that batch, by the keys of their weights.
    """
    weights = weights_of(model, optimizers)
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

    return set(kept(model, stacked=False) if learning else model.modules())


def _has_role(name: str, network: nn.Module) -> bool:
    names = [name, *(kind.__name__ for kind in type(network).__mro__)]
    return any(_ROLES.search(" ".join(_WORDS.findall(each)).lower()) for each in names)


def _networks(parent: nn.Module) -> Iterator[nn.Module]:
    """Those that the module calls itself. A container without a `forward` only holds them."""
    for child in parent.children():
        yield from _networks(child) if type(child).forward is nn.Module.forward else [child]


def _base(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base
