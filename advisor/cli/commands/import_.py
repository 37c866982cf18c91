"""advisor import: bring runs that you already have into a store."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from ...data.display import in_options
from ...data.progress import working
from ...data.quantities import counted
from ...data.safe_text import printable
from ...errors import AdvisorError
from ...importers.locations import NO_LOGS, is_importable, is_other_folder
from ..output import Json, print_json, say
from ..sources import Source, reads_runs

if TYPE_CHECKING:
    import pandas as pd


@reads_runs
def import_(
    source: Source,
    store: Annotated[
        str | None, typer.Option(help="The store to add to. Default: the default store.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be read; store nothing.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Add runs from a table, training logs, TensorBoard, MLflow or W&B to a study.

    The study takes the source's name unless --study gives one. Importing twice adds nothing.
    """
    from ...data.secrets import hide_password

    wanted = "name a table, a folder of logs or wandb://ENTITY/PROJECT to import"
    if source.location is None:
        raise AdvisorError(wanted)
    if not is_importable(source.location):
        shown = hide_password(source.location)
        if is_other_folder(source.location):
            raise AdvisorError(f"the folder {shown} {NO_LOGS}")
        raise AdvisorError(f"there is no file or log at {shown}; {wanted}, or copy a store with advisor copy")
    settings, table = source.settings, source.table
    runs = len(table.drop_duplicates(["run", "params", "unique"]))
    read: dict[str, object] = {
        "runs": runs,
        "observations": len(table),
        "unit": settings.unit,
        "notes": source.imported.notes,
    }
    lines = [f"Read {counted(len(table), 'evaluation')} of {counted(runs, 'run')}."]
    if dry_run:
        read["table"] = table
        lines += _preview(table)
    else:
        from ...api.study import Study

        study = Study(store, source.name)
        with working(f"Storing {counted(len(table), 'evaluation')}"):
            added = study.add(table.assign(classes=settings.classes) if settings.classes else table)
        if source.overrides:
            study.configure(**source.overrides)
        read |= {"store": study.store.location, "study": study.name, "added": added}
        lines.append(
            f"Added {counted(added.observations, 'new evaluation')} and {counted(added.runs, 'new run')} "
            f"to the study {study.name} in {study.store.location}."
        )
        if study.settings.unit is None:
            from ...advice.findings import UNIT_ASSUMED

            lines.append(in_options(UNIT_ASSUMED))
        lines.append(f"Next: advisor report {shlex.join([study.store.location, '--study', study.name])}")
    if as_json:
        print_json(read)
    else:
        say(*lines)


def _preview(table: "pd.DataFrame") -> list[str]:
    """The first and last rows of the columns that advice rests on, and the names of the others."""
    from ...importers.sheet import listed

    counts = ("params", "unique", "seen", "planned")
    shown = table.filter(["run", *counts, "loss", "score"])
    formats = {"run": printable, **dict.fromkeys(counts, "{:,.0f}".format)}
    lines = shown.to_string(max_rows=20, index=False, formatters=formats, na_rep="-").splitlines()
    others = [name for name in table if name not in shown]
    return [*lines, f"It also gives {listed(others)}; --json shows every value."] if others else lines
