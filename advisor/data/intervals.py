"""A figure with its interval."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .quantities import format_quantity, interval_text, metric_text

if TYPE_CHECKING:
    from .arrays import Floats

Value = TypeVar("Value", float, "Floats")


@dataclass(frozen=True)
class Interval(Generic[Value]):
    value: Value
    low: Value
    high: Value

    @staticmethod
    def around(value: float, draws: Floats, level: float) -> Interval[float]:
        import numpy as np  # which `advisor --help` does without

        low, high = np.quantile(draws, interval_tails(level), method="nearest")
        return Interval(value, float(min(low, value)), float(max(high, value)))

    @staticmethod
    def normal(mean: float, variance: float, level: float) -> Interval[float]:
        half = NormalDist().inv_cdf((1 + level) / 2) * math.sqrt(variance)
        return Interval(mean, mean - half, mean + half)

    def text(self: Interval[float], write: Callable[[float], str] = format_quantity) -> str:
        return interval_text(self.value, self.low, self.high, write)

    def __str__(self: Interval[Any]) -> str:
        return self.text() if isinstance(self.value, Real) else repr(self)


class Forecast(Interval[Value]):
    """A loss and its interval, as `loss`, `low` and `high`. In a forecast of a score, `loss` is the score."""

    @property
    def loss(self) -> Value:
        return self.value

    def text(self: Interval[float], write: Callable[[float], str] = metric_text) -> str:
        return Interval.text(self, write)

    def __repr__(self) -> str:
        return f"Forecast(loss={self.loss!r}, low={self.low!r}, high={self.high!r})"


def interval_tails(level: float) -> tuple[float, float]:
    return (1 - level) / 2, (1 + level) / 2
