"""advisor report: the advice and its figures, as one HTML file or a W&B run."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...data.quantities import parse_quantity
from ...errors import AdvisorError
from ..options import Compute, LawName, Recipe, Unique
from ..output import Json, note, print_json, say
from ..sources import Source, reads_runs

if TYPE_CHECKING:
    from ...report.content import Report

# A page that reloads more often than this cannot be read.
SHORTEST_RELOAD = 10.0


@reads_runs
def report(
    source: Source,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: advisor-report.html.")
    ] = None,
    unique: Unique = None,
    compute: Compute = None,
    law: LawName = "auto",
    recipe: Recipe = None,
    watch: Annotated[bool, typer.Option("--watch", help="Keep the file current until Ctrl-C.")] = False,
    every: Annotated[float, typer.Option(help="Seconds between looks, with --watch.")] = 30.0,
    to_wandb: Annotated[bool, typer.Option("--wandb", help="Also publish it as a W&B run.")] = False,
    workspace: Annotated[
        bool, typer.Option("--workspace", help="Also save a W&B workspace for the advice.")
    ] = False,
    project: Annotated[str | None, typer.Option(metavar="[ENTITY/]PROJECT", help="The W&B project.")] = None,
    as_json: Json = False,
) -> None:
    """Write the advice and its figures as one HTML file that works offline."""
    from ...api.report import build_report, page_path, write_page

    path = page_path(output)
    every = parse_quantity(every, "--every")
    entity, _, project = (project or "").rpartition("/")
    if project and not (to_wandb or workspace):
        raise AdvisorError("--project says where to publish; add --wandb or --workspace")
    if workspace and not (entity and project):
        raise AdvisorError("--workspace needs --project ENTITY/PROJECT")

    def survey(current: Source) -> "Report":
        question = {"unique": unique, "compute": compute, "law": law, "recipe": recipe}
        return build_report(current.table, current.settings, current.name, **question)  # type: ignore[arg-type]

    overview = _watch(source, survey, path, every) if watch else survey(source)
    written: dict[str, object] = {"report": write_page(overview, path)}
    if not as_json:
        lead = overview.lead
        say(f"{lead.title}.", *lead.sentences, *lead.warnings, *lead.findings, f"Wrote {path}")
    if to_wandb or workspace:
        from ...report.wandb_report import publish_report, save_workspace

        if to_wandb:
            written["wandb_run"] = publish_report(overview, entity or None, project or None)
        if workspace:
            written["workspace"] = save_workspace(entity, project)
    if as_json:
        print_json(written | {"headline": overview.lead.title} | vars(overview.lead))
    elif to_wandb or workspace:
        say(*(f"Published {place}" for key, place in written.items() if key != "report"))


def _watch(source: Source, survey: Callable[[Source], "Report"], path: Path, every: float) -> "Report":
    """Write the page again whenever the runs change, and return the last overview once interrupted."""
    from ...api.report import write_page

    reload = max(every, SHORTEST_RELOAD)
    write_page(overview := survey(source), path, reload)
    trouble = None
    with suppress(KeyboardInterrupt):
        note(f"Keeping {path} current; Ctrl-C ends it.")
        while True:
            time.sleep(every)
            try:
                latest = source.again()
                if latest.settings != source.settings or not latest.table.equals(source.table):
                    write_page(overview := survey(latest), path, reload)
                    note(f"{time.strftime('%H:%M:%S')} {overview.lead.title}.")
                source, trouble = latest, None
            except (AdvisorError, OSError) as error:  # a store that is down, or a file half written
                if str(error) != trouble:
                    note(f"The page keeps its last state for now: {error}")
                trouble = str(error)
    return overview


def register(app: typer.Typer) -> None:
    app.command()(report)
