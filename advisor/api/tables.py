"""A user's table or file, narrowed to the runs that one law describes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..data.arrays import Floats
from ..data.curves import METRIC, Curves, among, only_value, split_curves
from ..data.recipes import ANY
from ..data.scales import MetricScale, as_losses, default_metric
from ..data.settings import Settings
from ..data.shrinkage import shrunk
from ..errors import AdvisorError
from ..forecast.hyperparameters.space import logged
from ..forecast.schedule import OPEN_ENDED

if TYPE_CHECKING:
    import pandas as pd

Table: TypeAlias = "pd.DataFrame | str | PathLike[str]"

# So few optimizer steps show no schedule, and the recipe that is read from them is an accident.
TOO_FEW_STEPS = 16
LEAST_TOKEN_BATCH = 8192


@dataclass(frozen=True, eq=False)
class Runs:
    """Curves with their study's settings. Every verb takes this in place of a table."""

    curves: Curves
    settings: Settings
    recipe: str | None = None
    scale: MetricScale | None = None  # set once the curves hold the metric to be fitted
    as_logged: Runs | None = None  # and these are the runs from before
    is_default_metric: bool = False

    @property
    def recipes(self) -> list[str]:
        return [name for name in dict.fromkeys(self.curves.recipe.tolist()) if name is not None]

    @cached_property
    def config(self) -> dict[str, Floats]:
        """The hyperparameters that can be axes of a fit, for each run; NaN where unknown."""
        return logged(self.curves)

    @cached_property
    def tried(self) -> dict[str, Floats]:
        """`config`, with NaN for each run that has yet to show where it ends."""
        curves = self.curves
        shown = (
            curves.finished
            | among(curves.schedule, OPEN_ENDED)
            | curves.diverged(self.settings.uninformed_loss)
        )
        return {name: np.where(shown, values, np.nan) for name, values in self.config.items()}

    @property
    def tuning(self) -> dict[str, int]:
        """A label that runs share when their hyperparameters are the same."""
        columns = [np.nan_to_num(x, nan=-1).tolist() for x in self.config.values() if np.isfinite(x).any()]
        labels: dict[tuple[Any, ...], int] = {}
        values = zip(self.curves.names, zip(*columns, strict=True), strict=False)
        return {run: labels.setdefault(value, len(labels)) for run, value in values}

    def of_metric(self, metric: str | None = None, mode: str | None = None, law: object = "auto") -> Runs:
        """With this metric, as a positive loss, in place of the runs' own."""
        if self.scale is not None:
            return self
        # A published law is a law of the loss, and a mode by itself is that of the loss column.
        chosen = metric or default_metric(self.curves, prefers_loss=law != "auto" or bool(mode))
        curves, settings, scale = as_losses(self.curves, self.settings, chosen, mode)
        return Runs(curves, settings, self.recipe, scale, self, metric is None)

    @cached_property
    def steadied(self) -> tuple[Curves, float]:
        """The curves to fit, and the noise in log loss that they lack; see `shrinkage`."""
        return shrunk(self.curves) if self.scale and not self.scale.is_run_loss else (self.curves, 0.0)

    @property
    def families(self) -> list[str]:
        """The recipes, with those that differ only in weight decay and dropout under one name."""
        return [names[0] if len(names) == 1 else f"{shared}{ANY}" for shared, names in self._members.items()]

    @cached_property
    def _members(self) -> dict[str, list[str]]:
        members: dict[str, list[str]] = {}
        for shared, name in dict.fromkeys(zip(self.curves.family, self.curves.recipe, strict=True)):
            if name is not None:
                members.setdefault(shared, []).append(name)
        return members

    @property
    def seen_per_step(self) -> Floats:
        """Of each run; NaN where unknown. A small batch in a study of tokens counts sequences."""
        batch, stated = (self.curves.numeric_config(name) for name in ("batch_size", "seen_per_step"))
        usable = (batch > 0) & ((self.settings.unit == "examples") | (batch >= LEAST_TOKEN_BATCH))
        return np.where(stated > 0, stated, np.where(usable, batch, np.nan))

    def of_recipe(self, recipe: str | None) -> Runs:
        """The runs of a recipe or of a family of them. None stands for the only family that the runs have."""
        recipes, families = self.recipes, self.families
        if recipe is None and len(families) > 1:
            brief = self.curves.planned <= TOO_FEW_STEPS * self.seen_per_step
            if brief.any() and not brief.all():
                return replace(self, curves=self.curves.select(~brief)).of_recipe(None)
            raise AdvisorError(
                f"one law describes one recipe, and these runs have {len(families)}; "
                f"choose among {families} with `recipe=`"
            )
        if recipe is None:
            return replace(self, recipe=self.recipe or next(iter(families), None))
        recipe = str(recipe)
        members = [recipe] if recipe in recipes else self._members.get(recipe.removesuffix(ANY), [])
        if not members:
            fix = f"the recipes are {recipes}" if recipes else "these runs name none, so leave out `recipe=`"
            raise AdvisorError(f"no run has the recipe {recipe!r}; {fix}")
        # Imported runs name no recipe. Someone put them in this study, so they inform every recipe of it.
        kept = among(self.curves.recipe, (*members, None))
        return replace(self, curves=self.curves.select(kept), recipe=recipe)


def load_table(table: Table) -> pd.DataFrame:
    """A table in which every row names its run; a row with no name is a run of its own."""
    import pandas as pd

    if isinstance(table, str | PathLike):
        from ..importers.tables import read_table

        table = read_table(fspath(table))
    if not isinstance(table, pd.DataFrame):
        raise AdvisorError(f"expected a DataFrame or the path of a table, not {type(table).__name__}")
    if not table.columns.is_unique:
        doubled = table.columns[table.columns.duplicated()][0]
        raise AdvisorError(f"the table has several columns named {doubled}; keep one")
    if "run" in table and not table["run"].array.isna().any():
        return table
    numbered = [f"row {row + 1}" for row in range(len(table))]
    return table.assign(
        run=table["run"].astype(object).where(table["run"].notna(), numbered) if "run" in table else numbered
    )


def load_runs(table: Table | Runs, settings: Settings | None = None, **given: Any) -> Runs:
    """The runs of every recipe. Settings come from `given`, then `settings`, then the table's own columns."""
    given = {name: value for name, value in given.items() if value is not None}
    if isinstance(table, Runs):
        return replace(table, settings=replace(settings or table.settings, **given))
    frame, settings = load_table(table), replace(settings or Settings(), **given)
    stated = {name: only_value(frame, name) for name in ("unit", "classes")}
    settings = replace(
        settings, **{name: value for name, value in stated.items() if getattr(settings, name) is None}
    )
    return Runs(split_curves(frame) if len(frame) else Curves.of([]), settings)


def select_runs(
    table: Table | Runs,
    recipe: str | None = None,
    settings: Settings | None = None,
    *,
    metric: str | None = None,
    mode: str | None = None,
    law: object = "auto",
    **given: Any,
) -> Runs:
    """The runs of one recipe, with one metric as their loss."""
    if not isinstance(table, Runs):
        table = load_table(table)
        if metric in table and metric not in ("loss", "score") and not str(metric).startswith(METRIC):
            table = table.assign(**{f"{METRIC}{metric}": table[metric]})
    return load_runs(table, settings, **given).of_recipe(recipe).of_metric(metric, mode, law)
