"""A user's table or file, narrowed to the runs that one law describes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, TypeAlias

from ..data.curves import METRIC, Curves, among, only_value, split_curves
from ..data.scales import MetricScale, as_losses
from ..data.settings import Settings
from ..errors import AdvisorError

if TYPE_CHECKING:
    import pandas as pd

Table: TypeAlias = "pd.DataFrame | str | PathLike[str]"


@dataclass(frozen=True, eq=False)
class Runs:
    """Curves with their study's settings. Every verb takes this in place of a table."""

    curves: Curves
    settings: Settings
    recipe: str | None = None
    scale: MetricScale | None = None  # set once the curves hold the metric to be fitted

    @property
    def recipes(self) -> list[str]:
        return [name for name in dict.fromkeys(self.curves.recipe.tolist()) if name is not None]

    @property
    def tuning(self) -> dict[str, int]:
        """A label that runs share when their rate and batch size are the same."""
        columns = [self.curves.config[name] for name in ("lr", "batch_size") if name in self.curves.config]
        labels: dict[tuple[Any, ...], int] = {}
        values = zip(self.curves.names, zip(*columns, strict=True), strict=False)
        return {run: labels.setdefault(value, len(labels)) for run, value in values}

    def of_metric(self, metric: str | None = None, mode: str | None = None) -> Runs:
        """With this metric, as a positive loss, in place of the runs' own."""
        if self.scale is not None:
            return self
        curves, settings, scale = as_losses(self.curves, self.settings, metric, mode)
        return replace(self, curves=curves, settings=settings, scale=scale)

    def of_recipe(self, recipe: str | None) -> Runs:
        """None stands for the only recipe that the runs have."""
        recipes = self.recipes
        if recipe is None:
            if len(recipes) > 1:
                raise AdvisorError(
                    f"one law describes one recipe, and these runs have {len(recipes)}; "
                    f"choose among {recipes} with recipe= (--recipe)"
                )
            return replace(self, recipe=self.recipe or next(iter(recipes), None))
        if recipe not in recipes:
            raise AdvisorError(f"no run has the recipe {recipe!r}; the recipes are {recipes}")
        # Imported runs name no recipe. Someone put them in this study, so they inform every recipe of it.
        return replace(
            self, curves=self.curves.select(among(self.curves.recipe, (recipe, None))), recipe=recipe
        )


def load_table(table: Table) -> pd.DataFrame:
    """A table in which every row names its run; a row with no name is a run of its own."""
    import pandas as pd

    if isinstance(table, str | PathLike):
        from ..importers.tables import read_table

        table = read_table(fspath(table))
    if not isinstance(table, pd.DataFrame):
        raise AdvisorError(f"expected a DataFrame or the path of a table, not {type(table).__name__}")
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
    **given: Any,
) -> Runs:
    """The runs of one recipe, with one metric as their loss."""
    if not isinstance(table, Runs):
        table = load_table(table)
        if metric in table and metric not in ("loss", "score") and not str(metric).startswith(METRIC):
            table = table.assign(**{f"{METRIC}{metric}": table[metric]})
    return load_runs(table, settings, **given).of_recipe(recipe).of_metric(metric, mode)
