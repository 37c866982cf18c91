"""What the report reads of a fit."""

from __future__ import annotations

from typing import Protocol

from ..advice.allocation.recommendation import Uncertain
from ..advice.stopping import study_forecast


class Fitted(study_forecast.Fitted, Protocol):
    def tuned(self, params: float, unique: float, seen: float) -> dict[str, Uncertain]: ...
