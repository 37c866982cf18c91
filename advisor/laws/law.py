"""What a law declares: its formula, its constants, and how its paper fits them."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..data.arrays import Floats, Points

# An array, or one that is being traced for its derivatives.
Term = Any
# Constants by the paper's symbols, as in `c.alpha`; `c.L0` is the uninformed loss.
Symbols = SimpleNamespace
Formula = Callable[..., Term]
# Fitted values (batch, constants) -> log loss (batch, rows) and its Jacobian (constants, batch, rows).
Model = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Constant:
    """Starts are spread over `starts`, and the fit stays inside `bounds`. With `log`, its log is fitted."""

    starts: tuple[float, float]
    bounds: tuple[float, float] = (-math.inf, math.inf)
    log: bool = False

    @cached_property
    def fitted_limits(self) -> list[float]:
        """`starts` then `bounds`, on the scale that is fitted."""
        limits = [*self.starts, *self.bounds]
        return [math.log(x) if x > 0 else -math.inf for x in limits] if self.log else limits


# These ranges are for centred runs, on which typical N, D and loss are all 1.
FLOOR = Constant((0.2, 0.9), (1e-4, 10), log=True)
AMPLITUDE = Constant((0.03, 0.5), (1e-12, 1e9), log=True)
EXPONENT = Constant((0.15, 0.8), (0.0, 4.0))


@dataclass(frozen=True)
class Law:
    """A scaling law: `formula(c, N, D, T)` gives the loss, written with numpy's elementwise functions."""

    name: str
    formula: Formula
    constants: Mapping[str, Constant]
    # The constants that change when N, the data and the loss are multiplied by (n, d, s).
    # With it the law is fitted on centred runs; without it, in raw units.
    rescale: Callable[[Symbols, float, float, float], dict[str, Term]] | None = None
    # False where a change of the data's unit cannot be absorbed by the constants.
    centres_data: bool = True
    # From N, D and T, the law's Model written out by hand, where tracing the formula is too slow.
    derivatives: Callable[[Floats, Floats, Floats], Model] | None = None
    huber_delta: float = 1e-3
    starts: int = 48
    # The paper's constants from better-conditioned stand-ins of the same names, which are what is fitted.
    expand: Callable[[Symbols], dict[str, Term]] | None = None
    # Fitted first on the single-epoch runs; its constants are then frozen, except those in `refitted`.
    base: Law | None = None
    refitted: tuple[str, ...] = ()
    needs_repeats: bool = False
    turns_upward: bool = False
    # The law describes a run's best loss, not its last.
    early_stopped: bool = False
    # The largest params and epochs in the paper's evidence.
    tested_up_to: Mapping[str, float] = field(default_factory=dict)
    # Exponents of "params" or "used" data that the formula's bend could feign from one value on that axis.
    exponents: Mapping[str, str] = field(default_factory=dict)
    # The formula takes the scarce sources' weight as a fifth argument, and D is what was met of them alone.
    of_mixtures: bool = False

    def arguments(self, points: Points, n: float = 1.0, d: float = 1.0) -> tuple[Floats, ...]:
        """The formula's, with params in units of `n` and data in units of `d`."""
        if not self.of_mixtures:
            return points.params / n, points.used / d, points.seen / d
        sizes, weights = points.scarce
        met = np.minimum(sizes, weights * points.seen).sum(axis=0)
        return points.params / n, met / d, points.seen / d, np.minimum(weights.sum(axis=0), 1)


@dataclass(frozen=True)
class OneAxisLaw:
    """A law of one variable x, for runs that lie along a line in size, data and length."""

    name: str
    formula: Callable[[Symbols, Floats], Term]
    constants: Mapping[str, Constant]
    # The constants that change when x and the loss are multiplied by these factors.
    rescale: Callable[[Symbols, float, float], dict[str, Term]]
    huber_delta: float = 1.0  # which is to minimise squared errors of logs

    def along(self, axis: str) -> Law:
        """With x as one of "params", "unique", "seen" and "compute", which is params x seen."""
        x = _AXES[axis]
        return Law(
            self.name,
            lambda c, N, D, T: self.formula(c, x(N, D, T)),
            self.constants,
            lambda c, n, d, s: self.rescale(c, x(n, d, d), s),
            huber_delta=self.huber_delta,
        )


_AXES: dict[str, Callable[[Term, Term, Term], Term]] = {
    "params": lambda N, D, T: N,
    "unique": lambda N, D, T: D,
    "seen": lambda N, D, T: T,
    "compute": lambda N, D, T: N * T,
}
