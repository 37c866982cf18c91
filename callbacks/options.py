"""What the user gave the callback, checked before any training time is spent."""

from __future__ import annotations

from dataclasses import dataclass, field
from multiprocessing.context import get_spawning_popen
from typing import Any, get_args

from advisor.data.quantities import Quantity
from advisor.data.settings import ParamsConvention, Unit
from advisor.errors import AdvisorError
from advisor.forecast.schedule import Schedule
from advisor.store import hide_password
from advisor.store.contract import check_study_name
from advisor.store.study_settings import settings_change

from .counting.data import CountOption


def study_settings(
    *,
    unit: Unit | None = None,
    classes: int | None = None,
    ceiling: float | None = None,
    flops_factor: Quantity | None = None,
    tolerance: float | None = None,
    target_unique: Quantity | None = None,
    target_compute: Quantity | None = None,
    sizes: dict[str, Any] | list[Any] | None = None,
    params_convention: ParamsConvention | None = None,
    **unknown: Any,
) -> dict[str, Any]:
    """Those that were given. They are spelled out because LightningCLI learns from this signature."""
    given = {name: value for name, value in locals().items() if name != "unknown" and value is not None}
    settings_change("", [], given | unknown)
    return given


@dataclass(frozen=True)
class Options:
    address: str = field(repr=False)
    study: str | None
    monitor: str
    stop: bool
    count: CountOption
    unique: float | None
    params: float | None
    recipe: str | None
    schedule: Schedule | None
    name: str | None
    settings: dict[str, Any]

    def __post_init__(self) -> None:
        if self.study is not None:
            check_study_name(self.study)
        if not (self.count is None or callable(self.count) or self.count in get_args(Unit)):
            raise AdvisorError(f"count is {self.count!r}; give 'examples', 'tokens' or a function")
        if isinstance(self.count, str) and self.settings.get("unit", self.count) != self.count:
            raise AdvisorError(f"count is {self.count!r}, but unit is {self.settings['unit']!r}; drop unit")

    def __getstate__(self) -> dict[str, Any]:
        """A pickle may end up in a checkpoint. Only the one that starts a rank keeps the password."""
        return vars(self) | ({} if get_spawning_popen() else {"address": hide_password(self.address)})
