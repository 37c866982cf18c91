"""What holds for a whole study, given once and stored with it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from ..errors import AdvisorError

Unit = Literal["tokens", "examples"]
ParamsConvention = Literal["total", "trainable", "non_embedding"]

# Two FLOPs per parameter and token forward, four backward.
FLOPS_PER_PARAM_TOKEN = 6.0
# The share of the loss that is not worth training for; about the spread between seeds.
TOLERANCE = 0.004


@dataclass(frozen=True)
class Size:
    """A model that the user can build; `config` passes through to planned runs."""

    name: str
    params: float
    config: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Settings:
    """None means "not given"."""

    unit: Unit | None = None
    classes: int | None = None
    ceiling: float | None = None
    flops_factor: float | None = None
    tolerance: float | None = None
    target_unique: float | None = None
    target_compute: float | None = None
    sizes: tuple[Size, ...] = ()
    params_convention: ParamsConvention | None = None

    def __post_init__(self) -> None:
        for name in ("ceiling", "flops_factor", "target_unique", "target_compute"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise AdvisorError(f"{name} must be a positive, finite number, not {value}")
        if self.classes is not None and not self.classes >= 2:
            raise AdvisorError(f"classes must be at least 2, not {self.classes}")
        if self.classes is not None:  # tables and YAML give counts as floats
            object.__setattr__(self, "classes", round(self.classes))
        if self.tolerance is not None and not 0 <= self.tolerance < 1:
            raise AdvisorError(f"tolerance is a share of the loss, such as 0.005, not {self.tolerance}")

    @property
    def uninformed_loss(self) -> float | None:
        """The loss of a model that has learned nothing."""
        return self.ceiling or (math.log(self.classes) if self.classes else None)

    @property
    def effective_tolerance(self) -> float:
        return TOLERANCE if self.tolerance is None else self.tolerance

    @property
    def known_flops_factor(self) -> float | None:
        """FLOPs per parameter and unit seen; unknown for examples unless it was given or measured."""
        return self.flops_factor or (None if self.unit == "examples" else FLOPS_PER_PARAM_TOKEN)
