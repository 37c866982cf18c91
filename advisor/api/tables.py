"""A user's table or file, narrowed to the runs that one law describes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike, fspath
from typing import Any

import pandas as pd

from ..data.curves import Curves, split_curves
from ..data.settings import Settings
from ..errors import AdvisorError

Table = pd.DataFrame | str | PathLike[str]

_TUNING_COLUMNS = ["config.lr", "config.batch_size"]


@dataclass(frozen=True, eq=False)
class Runs:
    table: pd.DataFrame
    curves: Curves
    settings: Settings
    recipe: str | None

    @property
    def tuning(self) -> dict[str, int]:
        """A label that runs share when their rate and batch size are the same."""
        columns = [name for name in _TUNING_COLUMNS if name in self.table]
        if not columns:
            return {}
        runs = self.table[["run", *columns]].drop_duplicates("run")
        return dict(zip(runs["run"].astype(str), runs.groupby(columns, dropna=False).ngroup(), strict=True))


def load_table(table: Table) -> pd.DataFrame:
    """A table in which every row names its run; a row with no name is a run of its own."""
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


def select_runs(
    table: Table, recipe: str | None = None, settings: Settings | None = None, **given: Any
) -> Runs:
    """Settings come from `given`, then `settings`, then the table's own columns."""
    frame = load_table(table)
    stated = {name: _only(frame, name) for name in ("unit", "classes")}
    settings = replace(
        settings or Settings(), **{name: value for name, value in given.items() if value is not None}
    )
    settings = replace(
        settings, **{name: value for name, value in stated.items() if getattr(settings, name) is None}
    )
    recipes = _distinct(frame, "recipe")
    if recipe is None and len(recipes) > 1:
        raise AdvisorError(
            f"one law describes one recipe, and these runs have {len(recipes)}; choose among {recipes}"
        )
    if recipe is not None:
        if recipe not in recipes:
            raise AdvisorError(f"no run has the recipe {recipe!r}; the recipes are {recipes}")
        # Imported runs name no recipe. Someone put them in this study, so they inform every recipe of it.
        frame = frame[frame["recipe"].isna() | (frame["recipe"] == recipe)]
    curves = split_curves(frame) if len(frame) else Curves.empty()
    return Runs(frame, curves, settings, recipe or next(iter(recipes), None))


def _distinct(table: pd.DataFrame, name: str) -> list[Any]:
    return (
        [value for value in table[name].array.unique().tolist() if pd.notna(value)] if name in table else []
    )


def _only(table: pd.DataFrame, name: str) -> Any:
    values = _distinct(table, name)
    if len(values) > 1:
        raise AdvisorError(f"losses are not comparable across different {name} ({values}); fit each apart")
    return next(iter(values), None)
