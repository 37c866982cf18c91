"""What the report reads of a fit."""

from __future__ import annotations

from typing import Protocol

from ..advice.allocation.recommendation import Uncertain
from ..data.scales import MetricScale
from ..data.settings import Settings
from ..forecast.hyperparameters.response import Response
from ..forecast.surface.base import Surface
from ..forecast.surface.evidence import Evidence


class Fitted(Protocol):
    @property
    def surface(self) -> Surface: ...
    @property
    def evidence(self) -> Evidence: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def scale(self) -> MetricScale: ...
    @property
    def response(self) -> Response | None: ...
    def tuned(self, params: float, unique: float, seen: float) -> dict[str, Uncertain]: ...
