"""What advice on one run, and the report, read of a `Fit`, which is built on top of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from ..data.arrays import Floats
from ..data.curves import Curves
from ..data.intervals import Interval
from ..data.scales import MetricScale
from ..data.settings import Settings
from ..forecast.curve.neighbours import Memory
from ..forecast.hyperparameters.response import Response
from ..forecast.surface.base import Surface
from ..forecast.surface.evidence import Evidence
from .allocation.recommendation import Recommendation


class Fitted(Protocol):
    @property
    def surface(self) -> Surface: ...
    @property
    def evidence(self) -> Evidence: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def curves(self) -> Curves | Memory | None: ...
    @property
    def scale(self) -> MetricScale: ...
    @property
    def overfitting_unseen(self) -> bool: ...
    @property
    def response(self) -> Response | None: ...
    @property
    def varied(self) -> tuple[str, ...]: ...
    def tuned(self, params: float, unique: float, seen: float) -> dict[str, Interval[float]]: ...
    def surface_for(self, config: Mapping[str, Floats]) -> Surface: ...
    def untried(self, config: Mapping[str, Floats]) -> Floats: ...
    def recommend(self, unique: float, *, work: float | None) -> Recommendation: ...
