"""What holds for a whole study, given once and stored with it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

import msgspec

from ..errors import AdvisorError
from .quantities import format_quantity, parse_quantity
from .terms import read_label

Unit = Literal["tokens", "examples"]
ParamsConvention = Literal["total", "trainable", "non_embedding"]

# Two FLOPs per parameter and token forward, four backward.
FLOPS_PER_PARAM_TOKEN = 6.0
# The share of the loss that is not worth training for; about the spread between seeds.
TOLERANCE = 0.004

_QUANTITIES = ("classes", "ceiling", "flops_factor", "target_unique", "target_compute")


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
    keep_text: tuple[str, ...] = ()  # further hyperparameters whose text is stored

    def __post_init__(self) -> None:
        for name in ("unit", *_QUANTITIES):
            object.__setattr__(self, name, parse_setting(name, getattr(self, name)))
        for name in ("ceiling", "flops_factor", "target_unique", "target_compute"):
            if (value := getattr(self, name)) is not None:
                parse_quantity(value, name)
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
    def has_target(self) -> bool:
        return bool(self.target_unique or self.target_compute)

    @property
    def effective_unit(self) -> Unit:
        return self.unit or "tokens"

    @property
    def effective_tolerance(self) -> float:
        return TOLERANCE if self.tolerance is None else self.tolerance

    @property
    def known_flops_factor(self) -> float | None:
        """FLOPs per parameter and unit seen; unknown for examples unless it was given or measured."""
        return self.flops_factor or (None if self.unit == "examples" else FLOPS_PER_PARAM_TOKEN)


def parse_sizes(sizes: Any) -> tuple[Size, ...]:
    """Sizes in any of the forms that `parse_setting` takes."""
    return parse_settings({"sizes": parse_setting("sizes", sizes)}).sizes


def parse_setting(name: str, value: Any) -> Any:
    """Read quantities such as 124M, and sizes given as [params], {name: params} or {name: {params, ...}}."""
    if name == "sizes" and isinstance(value, Mapping):
        value = [
            {"name": str(key), **(size if isinstance(size, Mapping) else {"params": size})}
            for key, size in value.items()
        ]
    if name == "sizes" and isinstance(value, Iterable) and not isinstance(value, str):
        return [_size(size) for size in value]
    if name in ("sizes", "keep_text") and value is None:
        return []
    if name == "keep_text" and isinstance(value, Iterable):
        return [value] if isinstance(value, str) else list(value)
    if name == "unit" and value is not None:
        return read_label(name, value)
    return parse_quantity(value, name) if name in _QUANTITIES and isinstance(value, str) else value


def _size(size: Any) -> dict[str, Any]:
    if isinstance(size, str | Real):
        params = parse_quantity(size if isinstance(size, str) else float(size), "a size")
        return {"name": format_quantity(params), "params": params}
    given = dict(size if isinstance(size, Mapping) else getattr(size, "__dict__", {}))
    try:
        name, params, config = str(given.pop("name")), given.pop("params"), given.pop("config", {})
        return {"name": name, "params": parse_quantity(params, f"size {name!r}"), "config": config | given}
    except (KeyError, TypeError):
        raise AdvisorError(
            f"a size needs a name and params, as in {{'small': '124M'}}, not {size!r}"
        ) from None


def parse_settings(values: dict[str, Any]) -> Settings:
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise AdvisorError(f"bad setting: {error}") from None
