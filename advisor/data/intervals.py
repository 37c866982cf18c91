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


@dataclass(frozen=True)
class Forecast(Generic[Value]):
    """A loss and its interval. In a forecast of a score, `loss` is the score."""

    loss: Value
    low: Value
    high: Value

    @property
    def value(self) -> Value:
        return self.loss

    def text(self: Forecast[float], write: Callable[[float], str] = metric_text) -> str:
        return interval_text(self.loss, self.low, self.high, write)

    def __str__(self: Forecast[Any]) -> str:
        return self.text() if isinstance(self.loss, Real) else repr(self)


@dataclass(frozen=True)
class ScoredForecast(Forecast[Value]):
    """Of a run's loss, with that of its score beside it."""

    score: Forecast[Value]
    score_name: str

    def __str__(self: ScoredForecast[Any]) -> str:
        return (
            f"{self.score_name} {self.score}, loss {self.text()}"
            if isinstance(self.loss, Real)
            else repr(self)
        )


def interval_tails(level: float) -> tuple[float, float]:
    return (1 - level) / 2, (1 + level) / 2
