"""Watching the calls of a model's layers during one batch, as a profiler of Python does.

A forward hook would be part of the model: it is copied with it, turns off PyTorch's fused paths, and makes
`torch.compile` compile again when it goes.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, Protocol

import torch
from torch import nn

_LAYER_CALL, _DROPOUT_CALL = nn.Module._call_impl.__code__, nn.functional.dropout.__code__


class Observer(Protocol):
    #: Whether it saw and understood every call.
    complete: bool

    def note(self, layer: nn.Module, inputs: tuple[Any, ...], output: Any, *, outermost: bool) -> None:
        """A layer has returned. It is `outermost` if the model itself called it, and no other layer."""


class CallWatcher:
    """Two callbacks share one. The user's own profiler is left in place."""

    def __init__(self, model: nn.Module, observers: list[Observer]) -> None:
        self._layers = {id(layer) for layer in model.modules() if layer is not model}
        self._observers, self._depth = observers, 0
        running = sys.getprofile()
        if isinstance(first := getattr(running, "__self__", None), CallWatcher):
            first._observers += observers
        elif running or any(isinstance(layer, torch.jit.ScriptModule) for layer in model.modules()):
            self._give_up()
        elif observers:
            sys.setprofile(self._watch)

    def stop(self) -> None:
        if sys.getprofile() == self._watch:
            sys.setprofile(None)

    def _give_up(self) -> None:
        self.stop()
        for observer in self._observers:
            observer.complete = False

    def _watch(self, frame: FrameType, event: str, output: Any) -> None:
        code = frame.f_code
        if code is _LAYER_CALL and event in ("call", "return"):
            call = frame.f_locals
            # A call during backward recomputes what was dropped to save memory.
            if id(call["self"]) in self._layers and torch._C._current_graph_task_id() == -1:
                self._depth += 1 if event == "call" else -1
                if event == "return":
                    self._note(call["self"], (*call["args"], *call["kwargs"].values()), output)
        elif code is _DROPOUT_CALL and event == "return" and not self._depth:
            self._note(nn.Dropout(), (frame.f_locals["input"],), output)  # its mask would pass for an input
        elif "callback" in code.co_freevars and code.co_filename.endswith("eval_frame.py"):
            self._give_up()  # the entry to compiled code, whose layers make no calls

    def _note(self, layer: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        for observer in self._observers:
            try:
                observer.note(layer, inputs, output, outermost=not self._depth)
            except Exception:  # a layer of an unusual kind must not end the user's forward pass
                observer.complete = False
