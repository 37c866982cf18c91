"""The store-or-file argument and the options that every reading command shares."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..data.display import in_options
from ..data.progress import working
from ..data.settings import Settings, parse_setting
from ..errors import AdvisorError
from ..importers.locations import NO_LOGS, file_stem, is_importable, is_other_folder
from ..importers.options import ReadOptions
from .options import split_pairs
from .output import note

if TYPE_CHECKING:
    import pandas as pd

    from ..api.fit import Fit
    from ..api.study import Study
    from ..api.tables import Runs
    from ..importers.tables import Imported


@dataclass(frozen=True)
class Source:
    """The runs that a command was pointed at, read on first use."""

    location: str | None
    study_name: str | None
    options: ReadOptions
    overrides: dict[str, Any]
    is_first_look: bool = True

    def again(self) -> Source:
        """The same source as it is now. A study is kept, so that only what is new is read."""
        latest = replace(self, is_first_look=False)
        if study := vars(self).get("study"):  # asking for one that was not found would raise
            vars(latest)["study"] = study
        return latest

    @cached_property
    def study(self) -> Study | None:
        """None for a file, a folder of logs or a W&B project."""
        if self.location is not None and is_importable(self.location):
            return None
        if self.location is not None and is_other_folder(self.location):
            raise AdvisorError(f"the folder {self.location} {NO_LOGS}")
        study = find_study(self.location, self.study_name)
        if replace(self.options, unit=None, growing=False) != ReadOptions():
            raise AdvisorError("the options marked Files in --help do not apply to a store; leave them out")
        return study

    @cached_property
    def imported(self) -> Imported:
        from ..importers.tables import read_source

        assert self.location is not None
        imported = read_source(self.location, self.options)
        for message in imported.notes if self.is_first_look else ():
            note(in_options(message))
        return imported

    @cached_property
    def table(self) -> pd.DataFrame:
        if not self.study:
            return self.imported.table
        with working("Reading the study"):
            return self.study.table()

    @cached_property
    def runs(self) -> pd.DataFrame | Runs:
        """What the verbs take. A store's runs come as arrays, which need no table and no pandas."""
        from ..api.tables import Runs

        if not self.study:
            return self.table
        with working("Reading the study"):
            return Runs(self.study.curves(), self.settings)

    @cached_property
    def settings(self) -> Settings:
        """The study's settings, or what the table states, under those given as options."""
        if self.study:
            with working("Reading the study"):
                stated = self.study.settings
        else:
            stated = _stated_by(self.table)
        if stated.unit and self.options.unit not in (None, stated.unit):
            raise AdvisorError(f"these runs are counted in {stated.unit}; leave out --unit")
        return replace(stated, unit=stated.unit or self.options.unit, **self.overrides)

    def fit(self, law: str, recipe: str | None, metric: str | None, mode: str | None) -> Fit:
        from ..api.fit import fit

        runs, settings = self.runs, self.settings
        with working("Fitting"):
            return fit(runs, law, recipe=recipe, metric=metric, mode=mode, settings=settings)

    @property
    def name(self) -> str:
        if self.study:
            return self.study.name
        return self.study_name or file_stem(Path(str(self.location)).resolve())


def find_study(location: str | None, name: str | None) -> Study:
    """The named study of a store, or its only one."""
    from ..api.study import Study
    from ..data.secrets import hide_password
    from ..store import open_store
    from ..store.spool import list_studies

    if location is not None and "://" not in location and not Path(location).expanduser().exists():
        raise AdvisorError(f"there is no file or store at {hide_password(location)}; check the path")
    if location is not None and is_other_folder(location):
        raise AdvisorError(
            f"the folder {location} is not a store; name a store, or start one with advisor import"
        )
    store = open_store(location)
    names = list_studies(store)
    if not names:
        raise AdvisorError(f"the store {store.location} holds no study yet; add runs with advisor import")
    if name is None and len(names) == 1:
        name = names[0]
    if name is None or name not in names:
        cause = "the store holds several studies" if name is None else f"the store has no study {name!r}"
        raise AdvisorError(f"{cause}; choose one with --study: {', '.join(names)}")
    return Study(store, name)


def _stated_by(table: pd.DataFrame) -> Settings:
    """Runs that disagree can still be listed; a fit or an import refuses them."""
    stated = {name: table[name].dropna().unique() for name in ("unit", "classes") if name in table}
    return Settings(**{name: values[0] for name, values in stated.items() if len(values) == 1})


def _source(
    location: Annotated[
        str | None,
        typer.Argument(
            metavar="[SOURCE]",
            help="A store, a file, a folder of logs or wandb://ENTITY/PROJECT. Default: the default store.",
        ),
    ] = None,
    study: Annotated[str | None, typer.Option(help="The study, where a store holds several.")] = None,
    unit: Annotated[str | None, typer.Option(help="What the data sizes count: tokens or examples.")] = None,
    classes: Annotated[str | None, typer.Option(help="Vocabulary size or number of classes.")] = None,
    ceiling: Annotated[
        float | None, typer.Option(help="The loss of a model that has learned nothing.")
    ] = None,
    flops_factor: Annotated[str | None, typer.Option(help="FLOPs per parameter and unit seen.")] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=NAME", help="Files: the column that holds a field.")
    ] = None,
    set_: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Files: a value for every run that lacks one."),
    ] = None,
    runs_file: Annotated[
        Path | None, typer.Option(help="Files: a table of such values, a row a run.")
    ] = None,
    one_epoch: Annotated[bool, typer.Option("--one-epoch", help="Files: no run repeated its data.")] = False,
    perplexity: Annotated[
        bool, typer.Option("--perplexity", help="Files: the loss is a perplexity.")
    ] = False,
    decimal: Annotated[str | None, typer.Option(help="Files: the decimal mark, if in doubt.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Files: the sheet of a workbook.")] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Files: list and leave out rows that cannot be read.")
    ] = False,
    experiment: Annotated[str | None, typer.Option(help="Files: the experiment of an MLflow store.")] = None,
) -> Source:
    options = ReadOptions(
        columns=split_pairs("--column", column),
        values=split_pairs("--set", set_),
        runs_file=runs_file,
        unit=unit,  # type: ignore[arg-type]  # ReadOptions checks it
        one_epoch=one_epoch,
        perplexity=perplexity,
        decimal=decimal,
        sheet=sheet,
        skip_bad_rows=skip_bad_rows,
        experiment=experiment,
    )
    given = {"classes": classes, "ceiling": ceiling, "flops_factor": flops_factor}
    overrides = {name: parse_setting(name, value) for name, value in given.items() if value is not None}
    return Source(location, study, options, overrides)


def reads_runs(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, a `Source`, with the argument and options that describe one."""
    location, *shared = inspect.signature(_source, eval_str=True).parameters.values()
    _, *own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (location, *own, *shared)]

    @wraps(command)
    def run(**arguments: Any) -> None:
        source = _source(**{p.name: arguments.pop(p.name) for p in (location, *shared)})
        command(source, **arguments)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run
