"""A law in the solver's coordinates: centred runs, and logs of the positive constants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..data.arrays import Floats, Points
from ..laws.law import Law, Model, Term
from .autodiff import differentiate
from .solver import spread_evenly


@dataclass(frozen=True, eq=False)
class Coordinates:
    law: Law
    units: tuple[float, float, float]  # of params, data and loss
    held: Mapping[str, float]  # constants that are not fitted, in raw units

    @classmethod
    def centred(cls, law: Law, points: Points, loss: Floats, held: Mapping[str, float]) -> Coordinates:
        if law.rescale is None:
            return cls(law, (1.0, 1.0, 1.0), held)
        n, d, s = np.exp(np.log([points.params, np.sqrt(points.used * points.seen), loss]).mean(axis=1))
        return cls(law, (n, d if law.centres_data else 1.0, s), held)

    @cached_property
    def free(self) -> list[str]:
        return [name for name in self.law.constants if name not in self.held]

    @cached_property
    def limits(self) -> Floats:
        """Rows: lowest start, highest start, lower bound, upper bound."""
        constants = [self.law.constants[name] for name in self.free]
        return np.array([c.fitted_limits for c in constants]).T

    def starts(self) -> Floats:
        low, high = self.limits[:2]
        starts: Floats = low + (high - low) * spread_evenly(self.law.starts, len(self.free))
        return starts

    def model(self, points: Points, single: bool = False) -> Model:
        """The centred log loss at these points. With `single`, hand-written derivatives use float32."""
        n, d, _ = self.units
        inputs = self.law.arguments(points, n, d)
        if self.law.derivatives and not self.held:
            dtype: Any = np.float32 if single else float
            return self.law.derivatives(*(x.astype(dtype, copy=False) for x in inputs))

        def log_loss(columns: Sequence[Term]) -> Term:
            return np.log(self.law.formula(SimpleNamespace(**self._symbols(columns)), *inputs))

        return lambda values: differentiate(log_loss, list(values.T[:, :, None]))

    def raw(self, values: Floats) -> dict[str, Floats]:
        """The paper's constants, each (batch,)."""
        constants = {**self._convert(self._symbols(list(values.T)), 1), **self.held}
        return {name: np.full(len(values), constants[name]) for name in self.law.constants}

    def _symbols(self, columns: Sequence[Term]) -> dict[str, Term]:
        fitted = {
            k: np.exp(x) if self.law.constants[k].log else x for k, x in zip(self.free, columns, strict=True)
        }
        if self.law.expand:
            fitted |= self.law.expand(SimpleNamespace(**self.held, **fitted))
        if not self.held:
            return fitted
        centred = self._convert({**fitted, **self.held}, -1)
        return fitted | {name: centred[name] for name in self.held}

    def _convert(self, constants: Mapping[str, Term], direction: int) -> dict[str, Term]:
        if self.law.rescale is None:
            return dict(constants)
        n, d, s = (unit**direction for unit in self.units)
        return {**constants, **self.law.rescale(SimpleNamespace(**constants), n, d, s)}
