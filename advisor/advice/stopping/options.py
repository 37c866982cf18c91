"""How one run is to be judged, and the terms in which its user sets its length."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...data.settings import Settings
from ...errors import AdvisorError
from ...forecast.schedule import Schedule
from .cooldown import CooldownOptions

OWN_AVERAGING = (
    "validate an AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn({decay})) from torch.optim.swa_utils"
)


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
    # The paths of the weights that are on disk, by the data seen; None where nobody knows.
    saved: Mapping[float, str] | None = None
    # How to add weight averaging, ending the sentence "To add it, ..."; None where the run has it.
    averaging: str | None = OWN_AVERAGING

    def __post_init__(self) -> None:
        Settings(tolerance=self.tolerance)
        if self.seen_per_step is not None and not 0 < self.seen_per_step < math.inf:
            raise AdvisorError(f"`seen_per_step=` must be a positive number, not {self.seen_per_step}")

    @property
    def effective_tolerance(self) -> float:
        return Settings(tolerance=self.tolerance).effective_tolerance
