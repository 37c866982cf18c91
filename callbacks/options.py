"""What the user gave a callback, checked before any training time is spent."""

from __future__ import annotations

import os
from multiprocessing.context import get_spawning_popen
from typing import Any, Literal, get_args

from advisor.data.metrics import parse_mode
from advisor.data.quantities import Quantity, parse_quantity
from advisor.data.secrets import hide_password
from advisor.data.settings import ParamsConvention, Unit
from advisor.data.sources import parse_sources
from advisor.errors import AdvisorError
from advisor.forecast.schedule import Schedule
from advisor.live.cooling import parse_span
from advisor.store import Store, open_store
from advisor.store.contract import check_study_name
from advisor.store.study_settings import settings_change

from .counting.batches import CountOption

StoreOption = str | os.PathLike[str] | Store | None
StopOption = bool | Literal["cooldown"]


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
    keep_text: list[str] | None = None,
    **unknown: Any,
) -> dict[str, Any]:
    """Those that were given. They are spelled out because LightningCLI learns from this signature."""
    given = {name: value for name, value in locals().items() if name != "unknown" and value is not None}
    settings_change("", [], given | unknown)
    return given


class Options:
    """Those of `ScalingAdvisor`."""

    def __init__(
        self,
        store: StoreOption,
        study: str | None,
        monitor: str | None,
        mode: str | None,
        stop: StopOption,
        cooldown: tuple[int, int] | None,
        count: CountOption,
        unique: Quantity | None,
        sources: dict[str, dict[str, Any]] | None,
        params: Quantity | None,
        base_model: str | Literal[False] | None,
        recipe: str | None,
        schedule: str | Schedule | None,
        name: str | None,
        overview: bool,
        settings: dict[str, Any],
    ) -> None:
        if study is not None:
            check_study_name(study)
        if stop not in (False, True, None, "cooldown"):
            raise AdvisorError(f"stop is {stop!r}; give False, True or 'cooldown'")
        start, end = (0, 0) if cooldown is None else map(round, parse_span(cooldown))
        if mode is not None and monitor is None:
            raise AdvisorError(f"mode is {mode!r}, but of which metric? Pass `monitor=` too")
        if not (count is None or callable(count) or count in get_args(Unit)):
            raise AdvisorError(f"count is {count!r}; give 'examples', 'tokens' or a function")
        if isinstance(count, str) and settings.get("unit", count) != count:
            raise AdvisorError(f"count is {count!r}, but unit is {settings['unit']!r}; drop unit")
        if not (base_model is None or base_model is False or (base_model and isinstance(base_model, str))):
            raise AdvisorError(
                "`base_model=` is the pretrained model's name, such as 'resnet18', or False if there is none"
            )
        self.sources, self.base_model, self.overview = parse_sources(sources), base_model, overview
        self.address, self.study, self.recipe, self.name = open_store(store).address, study, recipe, name
        self.monitor, self.mode = monitor, None if mode is None else parse_mode(mode)
        self.stop, self.cooldown = stop, (start, end) if end else None
        self.count, self.settings = count, settings
        self.unique = None if unique is None else parse_quantity(unique, "unique")
        self.params = None if params is None else parse_quantity(params, "params")
        self.schedule = None if schedule is None else Schedule.of(schedule)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle may end up in a checkpoint. Only the one that starts a rank keeps the password."""
        return vars(self) | ({} if get_spawning_popen() else {"address": hide_password(self.address)})
