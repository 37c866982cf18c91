"""advisor copy: copy studies from one store to another."""

from typing import Annotated

import typer

from ...data.progress import tracked, working
from ...data.quantities import counted
from ...errors import AdvisorError
from ..output import Json, print_json, say


def copy(
    source: Annotated[str, typer.Argument(help="The store to copy from: a folder or a SQL URL.")],
    target: Annotated[str, typer.Argument(help="The store to copy to. What it holds stays.")],
    study: Annotated[str | None, typer.Option(help="Only this study. Default: all of them.")] = None,
    name: Annotated[str | None, typer.Option(help="With --study: its name in the target.")] = None,
    as_json: Json = False,
) -> None:
    """Copy studies between stores, losing nothing. Copying again adds only what is new."""
    from ...store import list_studies, open_store
    from ...store.copying import copy_study

    if name and not study:
        raise AdvisorError("--name renames one study; choose it with --study")
    origin, destination = open_store(source), open_store(target)
    studies = [study] if study else list_studies(origin)
    if not studies:
        raise AdvisorError(f"{origin.location} holds no study; check the path")
    with working(f"Copying to {destination.location}"):
        results = [copy_study(origin, destination, each, name) for each in tracked(studies, "Studies")]
    if as_json:
        print_json(results)
        return
    for copied in results:
        counts = f"{counted(copied.records, 'record')}, {counted(copied.fits, 'fit')}"
        counts += f" and {counted(copied.leases, 'lease')}"
        say(f"{copied.study}: added {counts} to {destination.location}")
