"""How one run is to be judged, and the terms in which its user sets its length."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from ...data.settings import Settings
from ...errors import AdvisorError
from ...forecast.schedule import Schedule
from .cooldown import CooldownOptions


@dataclass(frozen=True)
class Options:
    # In place of the curve's own.
    schedule: Schedule | None = None
    tolerance: float | None = None
    seen_per_step: float | None = None
    # The option that sets the run's length, and how much is seen in one unit of it if not `unique`.
    length_option: str = "max_epochs"
    seen_per_length: float | None = None
    cooldown: CooldownOptions = field(default_factory=CooldownOptions)

    def __post_init__(self) -> None:
        Settings(tolerance=self.tolerance)
        if self.seen_per_step is not None and not 0 < self.seen_per_step < math.inf:
            raise AdvisorError(f"`seen_per_step=` must be a positive number, not {self.seen_per_step}")

    @property
    def effective_tolerance(self) -> float:
        return Settings(tolerance=self.tolerance).effective_tolerance
