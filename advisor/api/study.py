"""A study in a store: its runs, its settings, and the advice that they give."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.display import Displayed, Summary
from ..data.quantities import Quantity, counted
from ..data.settings import Settings
from ..errors import AdvisorError
from ..store import Location, StoreUnavailable, list_studies, open_store
from ..store.copying import Copied, copy_study
from ..store.curves import curves_of
from ..store.history import StudyHistory
from ..store.spool import deliver_spooled
from ..store.study_settings import configure

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

    from ..advice.allocation.recommendation import Recommendation
    from ..advice.planning.next_runs import Design, Plan
    from ..data.curves import Curves
    from ..fitting.objectives import Protocol
    from ..laws.law import Law
    from ..store.adding import Added
    from .arguments import Sizes, Sources
    from .claims import Claim
    from .fit import Fit
    from .tables import Runs, Table

# A claim outlasts a weekend in a cluster's queue.
QUEUE_SECONDS = 72 * 3600.0
# A worker that holds its claim in a `with` block counts as dead after this long without renewing it.
HEARTBEAT_SECONDS = 120.0


class Study(Displayed):
    """Runs whose losses are comparable. Every call sees the store as it is now, and reads only what is new.

    `store` is a folder or a SQL URL; None is the default store. `name` may be left out where the store
    holds one study.
    """

    def __init__(self, store: Location = None, name: str | None = None) -> None:
        self.store = open_store(store)
        self.name = self._only_study() if name is None else name
        self.history = StudyHistory(self.store, self.name)

    def refresh(self) -> int:
        """Read what is new, and return the number of records."""
        with suppress(StoreUnavailable):  # whoever may only read can still read
            deliver_spooled(self.store, self.name)
        return self.history.refresh()

    def table(self) -> pd.DataFrame:
        """One row per evaluation, without excluded runs and the rows that a resume superseded."""
        from ..store.tables import observation_table

        return observation_table(self._current().runs(), self.history.settings)

    def curves(self) -> Curves:
        """The rows of `table` as arrays by run, which takes less time and memory, and no pandas."""
        return curves_of(self._current().runs(), self.history.settings.params_convention)

    def runs(self) -> pd.DataFrame:
        """One row per run, with the excluded ones and those that have not validated yet."""
        from ..store.tables import run_table

        return run_table(self._current().runs(), self.history.settings)

    @property
    def settings(self) -> Settings:
        return self._current().settings

    def configure(self, **settings: Any) -> Settings:
        """Store some fields of `Settings` for every user of the study. None clears one."""
        configure(self.store, self.name, settings)
        return self.settings

    def add(self, table: pd.DataFrame | str | os.PathLike[str]) -> Added:
        """Add the runs of a table or a file. Adding twice adds nothing, and a failure changes nothing."""
        from ..importers.tables import read_table
        from ..store.adding import add_table

        frame = read_table(os.fspath(table)) if isinstance(table, str | os.PathLike) else table
        return add_table(self._current(), frame)

    def exclude(self, *runs: str, reason: str | None = None) -> None:
        """Keep these runs, given by name or id, out of tables and fits."""
        self._current().label(runs, excluded=True, reason=reason)

    def include(self, *runs: str) -> None:
        self._current().label(runs, excluded=False)

    def relabel(self, *runs: str, recipe: str | None = None, name: str | None = None) -> None:
        """Move runs to another recipe, or rename one."""
        if not (recipe or name):
            raise AdvisorError("give the new `recipe=` or `name=`")
        self._current().label(runs, recipe=recipe, name=name)

    def copy_to(self, store: Location, name: str | None = None) -> Copied:
        """Copy everything that the study holds into another store, or under another name."""
        return copy_study(self.store, open_store(store), self.name, name)

    def fit(
        self,
        law: str | Law = "auto",
        *,
        classes: int | None = None,
        recipe: str | None = None,
        draws: int = 200,
        previous: Fit | None = None,
        metric: str | None = None,
        mode: str | None = None,
        ceiling: float | None = None,
        protocol: Protocol | None = None,
    ) -> Fit:
        """`advisor.fit` on the study's table and settings."""
        options = _arguments(locals())
        from .fit import fit

        return fit(self._to_fit(), **options)

    def recommend(
        self,
        unique: Quantity | None = None,
        compute: Quantity | None = None,
        *,
        params: Quantity | None = None,
        target: float | None = None,
        loss: float | None = None,
        gpu_hours: Quantity | None = None,
        work: float | None = None,
        sizes: Sizes | None = None,
        seen: Quantity | None = None,
        sources: Sources | None = None,
        base_model: str | None = None,
        level: float = 0.9,
        law: str | Law = "auto",
        recipe: str | None = None,
        metric: str | None = None,
        mode: str | None = None,
    ) -> Recommendation:
        """`Fit.recommend` on a fresh fit; with no arguments, for the study's target."""
        options = _arguments(locals())
        fitted = self.fit(**{name: options.pop(name) for name in ("law", "recipe", "metric", "mode")})
        return fitted.recommend(**options)

    def plan(
        self,
        *,
        candidates: Table | None = None,
        targets: Table | None = None,
        budget: Quantity | None = None,
        count: int = 4,
        classes: int | None = None,
        gpu_hours: Quantity | None = None,
        unique: Quantity | None = None,
        compute: Quantity | None = None,
        sizes: Sizes | None = None,
        sources: Sources | None = None,
        subsets: Sequence[Quantity] | None = None,
        epochs: Sequence[float] | None = None,
        tune: Mapping[str, Sequence[float]] | None = None,
        batch_size: Quantity | None = None,
        branches: bool | None = None,
        max_runs: int | None = None,
        max_run_cost: Quantity | None = None,
        design: Design = "informative",
        law: str | Law = "auto",
        recipe: str | None = None,
        metric: str | None = None,
        mode: str | None = None,
        ceiling: float | None = None,
    ) -> Plan:
        """`advisor.plan` on the study's table and settings, with claimed runs counted as bought."""
        options = _arguments(locals())
        from .ask import pending_in
        from .plan import plan

        pending = pending_in(self._current(), recipe)
        return plan(self._to_fit(), pending=pending, **options)

    def ask(
        self,
        budget: Quantity | None = None,
        *,
        gpu_hours: Quantity | None = None,
        max_runs: int | None = None,
        max_run_cost: Quantity | None = None,
        wait: float = QUEUE_SECONDS,
        heartbeat: float = HEARTBEAT_SECONDS,
        candidates: Table | None = None,
        targets: Table | None = None,
        classes: int | None = None,
        unique: Quantity | None = None,
        compute: Quantity | None = None,
        sizes: Sizes | None = None,
        sources: Sources | None = None,
        subsets: Sequence[Quantity] | None = None,
        epochs: Sequence[float] | None = None,
        tune: Mapping[str, Sequence[float]] | None = None,
        batch_size: Quantity | None = None,
        design: Design = "informative",
        law: str | Law = "auto",
        recipe: str | None = None,
        metric: str | None = None,
        mode: str | None = None,
        ceiling: float | None = None,
    ) -> Claim | None:
        """The next run to train, claimed so that parallel workers get distinct ones; None when done.

        `budget`, `gpu_hours` and `max_runs` cap the whole sweep, runs so far included, so every worker can
        pass the same ones. With none of them, the sweep is complete once more runs would change nothing.
        A claim lasts `wait` seconds before `with`, and `heartbeat` inside it. The rest are `plan`'s options.
        """
        options = _arguments(locals())
        from .ask import ask

        return ask(self._current(), **options)

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        unique: Quantity | None = None,
        compute: Quantity | None = None,
        law: str = "auto",
        recipe: str | None = None,
        metric: str | None = None,
        mode: str | None = None,
    ) -> Path:
        """`advisor.write_report` on the study's table and settings."""
        options = _arguments(locals())
        from .report import build_report, page_path, write_page

        target, source = page_path(options.pop("path")), [self.store.location, "--study", self.name]
        built = build_report(self._to_fit(), name=self.name, source=source, history=self.history, **options)
        return write_page(built, target)

    def figures(
        self,
        *,
        unique: Quantity | None = None,
        compute: Quantity | None = None,
        law: str = "auto",
        recipe: str | None = None,
        metric: str | None = None,
        mode: str | None = None,
    ) -> Mapping[str, Figure]:
        """`advisor.figures` on the study's table and settings."""
        options = _arguments(locals())
        from .report import figures

        return figures(self._to_fit(), **options)

    def summary(self) -> Summary:
        try:
            runs = self.runs()
        except StoreUnavailable as error:
            return Summary(f"The study {self.name} cannot be read now: {error}")
        shown = runs.filter(["run", "status", "params", "unique", "epochs", "best_loss", "score", "recipe"])
        sentence = f"The study {self.name} in {self.store.location} has {counted(len(runs), 'run')}."
        return Summary(sentence, shown.sort_values("best_loss").to_dict("records"))  # type: ignore[arg-type]

    def _to_fit(self) -> Runs:
        from .tables import Runs

        return Runs(self.curves(), self.history.settings)

    def _current(self) -> StudyHistory:
        self.refresh()
        return self.history

    def _only_study(self) -> str:
        names = list_studies(self.store)
        if len(names) != 1:
            raise AdvisorError(
                f"name the study; {self.store.location} holds {', '.join(names) or 'none yet'}"
            )
        return names[0]

    def __repr__(self) -> str:
        return f"Study({self.store.location!r}, {self.name!r})"

    def __reduce__(self) -> tuple[type[Study], tuple[Location, str]]:
        return Study, (self.store, self.name)


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    """A verb's `locals()` at its start, to be passed on."""
    return {name: value for name, value in given.items() if name != "self"}
