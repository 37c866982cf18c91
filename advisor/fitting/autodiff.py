"""Exact derivatives of an elementwise numpy formula, so that a law is written once.

Each output element depends on its own element of each input, so one reverse sweep gives a whole Jacobian.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..data.arrays import Floats
from ..errors import AdvisorError

# For each input of a function: its adjoint from the output's adjoint g, the output y and the inputs.
_RULES: dict[np.ufunc, tuple[Callable[..., Any], ...]] = {
    np.add: (lambda g, y, a, b: g, lambda g, y, a, b: g),
    np.subtract: (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    np.multiply: (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    np.divide: (lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b),
    np.power: (lambda g, y, a, b: g * y * b / _off_zero(a), lambda g, y, a, b: g * y * np.log(_off_zero(a))),
    np.minimum: (lambda g, y, a, b: g * (a <= b), lambda g, y, a, b: g * (a > b)),
    np.maximum: (lambda g, y, a, b: g * (a >= b), lambda g, y, a, b: g * (a < b)),
    np.logaddexp: (lambda g, y, a, b: g * np.exp(a - y), lambda g, y, a, b: g * np.exp(b - y)),
    np.negative: (lambda g, y, a: -g,),
    np.exp: (lambda g, y, a: g * y,),
    np.expm1: (lambda g, y, a: g * (y + 1),),
    np.log: (lambda g, y, a: g / a,),
    np.log1p: (lambda g, y, a: g / (1 + a),),
    np.sqrt: (lambda g, y, a: g / (2 * y),),
    np.tanh: (lambda g, y, a: g * (1 - y * y),),
}


def _off_zero(base: Any) -> Any:
    """0^b stays 0 as b moves, as with no repeats; any finite stand-in gives that derivative."""
    return base + (base == 0)


class _Traced(NDArrayOperatorsMixin):
    __slots__ = ("adjoint", "tape", "value")

    def __init__(self, value: Floats, tape: list[Any]) -> None:
        self.value, self.tape = value, tape
        self.adjoint: Any = None

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any) -> _Traced:
        if function not in _RULES:
            known = ", ".join(known.__name__ for known in _RULES)
            raise AdvisorError(f"a law's formula cannot use numpy.{function.__name__}; write it with {known}")
        values = [x.value if type(x) is _Traced else x for x in inputs]
        output = _Traced(function(*values), self.tape)
        self.tape.append((_RULES[function], output, inputs, values))
        return output


def differentiate(
    function: Callable[[Sequence[Any]], Any], inputs: Sequence[Floats]
) -> tuple[Floats, Floats]:
    """The function's value, and its derivative by each input stacked on a new first axis."""
    tape: list[Any] = []
    leaves = [_Traced(x, tape) for x in inputs]
    result = function(leaves)
    result.adjoint = 1.0
    while tape:
        rules, output, operands, values = tape.pop()
        if output.adjoint is None:
            continue
        for rule, operand in zip(rules, operands, strict=True):
            if type(operand) is _Traced:
                part = rule(output.adjoint, output.value, *values)
                operand.adjoint = part if operand.adjoint is None else operand.adjoint + part
    jacobian = np.empty((len(leaves), *result.value.shape))
    for row, leaf in zip(jacobian, leaves, strict=True):
        row[...] = 0.0 if leaf.adjoint is None else leaf.adjoint
    return result.value, jacobian
