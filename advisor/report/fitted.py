"""What the report reads of a fit."""

from __future__ import annotations

from typing import Protocol

from ..data.scales import MetricScale
from ..data.settings import Settings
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
