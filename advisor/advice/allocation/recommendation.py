"""A recommended run, with all that is needed to judge it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np

from ...data.arrays import Floats, Points
from ...data.quantities import epochs_text, format_quantity
from ...forecast.surface.base import Forecast
from ..findings import Finding
from .costs import CostUnit


@dataclass(frozen=True)
class Span:
    low: float
    high: float

    def __str__(self) -> str:
        low, high = format_quantity(self.low), format_quantity(self.high)
        return low if low == high else f"{low}-{high}"


@dataclass(frozen=True)
class Uncertain:
    """A figure and its interval."""

    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, draws: Floats, level: float) -> Uncertain:
        low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], method="nearest")
        return cls(value, float(min(low, value)), float(max(high, value)))

    @classmethod
    def normal(cls, mean: float, variance: float, level: float) -> Uncertain:
        half = NormalDist().inv_cdf((1 + level) / 2) * math.sqrt(variance)
        return cls(mean, mean - half, mean + half)

    def text(self, write: Callable[[float], str] = format_quantity) -> str:
        value, low, high = map(write, (self.value, self.low, self.high))
        return value if low == high else f"{value} ({low} to {high})"

    __str__ = text


@dataclass(frozen=True)
class Spans:
    params: Span
    epochs: Span
    unique: Span


@dataclass(frozen=True)
class Choice:
    params: float
    epochs: float
    unique: float
    cost: float


@dataclass(frozen=True)
class Recommendation:
    """`compute` is in FLOPs, or None where they are unknown; `cost` and `unspent` are in `cost_unit`."""

    params: float
    epochs: float
    forecast: Forecast[float]
    unique: float
    seen: float
    unit: str
    compute: float | None
    cost: float
    unspent: float
    cost_unit: CostUnit
    near_equal: Spans
    """Choices that are forecast within the study's tolerance of this one."""
    cheaper: Choice | None
    """The cheapest of those, where it saves much."""
    interval: Spans
    """Where the true optimum may lie, given what the fit does not know."""
    regret: float
    """The share of loss that knowing the true surface would be expected to save."""
    extrapolation: dict[str, float]
    """Params, unique, seen, epochs and compute as multiples of the nearest the runs reach; 1 is inside."""
    edges: tuple[str, ...]
    """The limits of the search that the answer touches."""
    findings: tuple[Finding, ...]
    """Reasons to trust the answer less."""
    metric: str = "loss"
    """What `forecast` is of."""
    size: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    tuned: dict[str, Uncertain] = field(default_factory=dict)
    """The best `lr` and `batch_size` for this run, where the sweep tuned them."""

    @property
    def point(self) -> Points:
        return Points.of(self.params, self.unique, self.seen)

    @property
    def model(self) -> str:
        params = f"{format_quantity(self.params)} parameters"
        return f"{self.size} ({params})" if self.size else params

    @property
    def savings(self) -> list[str]:
        """What need not be spent, in sentences."""
        sentences = []
        if self.unspent:
            unspent = f"{format_quantity(self.unspent)} {self.cost_unit}"
            sentences.append(f"Spending the other {unspent} is not expected to help.")
        if self.cheaper:
            sentences.append(
                f"{format_quantity(self.cheaper.params)} parameters for {epochs_text(self.cheaper.epochs)} "
                f"is nearly as good, at {self.cheaper.cost / self.cost:.0%} of the cost."
            )
        return sentences

    @property
    def message(self) -> str:
        """The answer in a sentence or two, without its findings."""
        answer = (
            f"Train {self.model} for {epochs_text(self.epochs)} "
            f"on {format_quantity(self.unique)} unique {self.unit}: "
            f"{self.metric} {loss_text(self.forecast)}, for {format_quantity(self.cost)} {self.cost_unit}."
        )
        return " ".join([answer, *self.savings])

    def __str__(self) -> str:
        return " ".join([self.message, *(finding.message for finding in self.findings)])


def loss_text(forecast: Forecast[float]) -> str:
    low, high = f"{forecast.low:#.4g}", f"{forecast.high:#.4g}"
    return f"{forecast.loss:#.4g}" + ("" if low == high else f" ({low}-{high})")
