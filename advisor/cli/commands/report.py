"""advisor report: the advice and its figures, as one HTML file or a W&B run."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...data.display import Summary, as_sentence, option_name
from ...data.progress import working
from ...data.quantities import parse_quantity
from ...errors import AdvisorError
from .. import options
from ..output import Json, note, print_json, say, show
from ..sources import Source, reads_runs

if TYPE_CHECKING:
    from ...report.content import Controls, Report

# An open page looks at its file this often at least, and is stalled once so many of our looks are missing.
SLOWEST_POLL, MISSED_LOOKS = 5.0, 3


@reads_runs
def report(
    source: Source,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: advisor-report.html.")
    ] = None,
    unique: options.Unique = None,
    compute: options.Compute = None,
    law: options.LawName = "auto",
    recipe: options.Recipe = None,
    metric: options.Metric = None,
    mode: options.Mode = None,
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
    from ...report.content import MOST_WARNINGS

    path = page_path(output)
    every = parse_quantity(every, "--every")
    entity, _, project = (project or "").rpartition("/")
    if project and not (to_wandb or workspace):
        raise AdvisorError("--project says where to publish; add --wandb or --workspace")
    if workspace and not (entity and project):
        raise AdvisorError("--workspace needs --project ENTITY/PROJECT")

    def build(current: Source, earlier: "Controls | None" = None) -> "Report":
        runs, settings = current.runs, current.settings
        with working("Working out the report"):
            return build_report(
                runs,
                settings,
                current.name,
                unique=unique,
                compute=compute,
                law=law,
                recipe=recipe,
                metric=metric,
                mode=mode,
                source=_words(current),
                history=current.study.history if current.study else None,
                earlier=earlier,
            )

    built = _watch(source, build, path, every) if watch else build(source)
    with working("Writing the page"):
        written: dict[str, object] = {"report": write_page(built, path)}
    answer = built.answer
    warnings = [f"{built.runs[row].name}: {sentence}" for row, sentence in built.warnings.items()]
    if not as_json:
        show(Summary(answer.text, notes=answer.findings))
        if (more := len(warnings) - MOST_WARNINGS) > 1:
            warnings[MOST_WARNINGS:] = [f"The report lists {more:,} more runs to act on."]
        say(*warnings, f"Wrote {path}")
    if to_wandb or workspace:
        from ...report.wandb_report import publish_report, save_workspace

        if to_wandb:
            written["wandb_run"] = publish_report(built, entity or None, project or None)
        if workspace:
            written["workspace"] = save_workspace(entity, project)
    if as_json:
        parts = ("headline", "sentences", "tiles", "findings", "figures")
        print_json(written | {name: getattr(answer, name) for name in parts} | {"warnings": warnings})
    elif to_wandb or workspace:
        say(*(f"Published {place}" for key, place in written.items() if key != "report"))


def _words(source: Source) -> list[str]:
    """The argument and the options that read the same runs again, from any folder."""
    from ...report.questions import anywhere

    study = source.study
    words = (
        [anywhere(study.store.location), "--study", study.name] if study else [anywhere(str(source.location))]
    )
    given = {each.name: getattr(source.options, each.name) for each in fields(source.options)}
    given |= {"growing": None, "runs_file": given["runs_file"] and anywhere(str(given["runs_file"]))}
    for name, value in (given | source.overrides).items():
        option = {"columns": "--column", "values": "--set"}.get(name, option_name(name))
        if isinstance(value, Mapping):
            words += [word for field, x in value.items() for word in (option, f"{field}={x}")]
        elif value:
            words += (
                [option]
                if value is True
                else [option, f"{value:.15g}" if isinstance(value, float) else str(value)]
            )
    return words


def _watch(source: Source, build: Callable[..., "Report"], path: Path, every: float) -> "Report":
    """Write the page again whenever the runs change, and return the last report once interrupted."""
    from ...api.report import write_page
    from ...report.answers import NO_RUNS
    from ...report.content import Report

    source, shown, trouble = replace(source, options=replace(source.options, growing=True)), None, None
    built, offered = Report("Waiting for runs", "", NO_RUNS), None
    note(f"Keeping {path} current; Ctrl-C ends it.")
    with suppress(KeyboardInterrupt):
        while True:
            began, before, readable = time.monotonic(), built, False
            try:
                table, settings = source.table, source.settings
                readable = True
                if not (shown and settings == shown.settings and table.equals(shown.table)):
                    built, shown = build(source, offered), source
                    offered = built.controls or offered
                    note(f"{time.strftime('%H:%M:%S')} {built.answer.headline}.")
                trouble = None
            except (AdvisorError, OSError) as error:  # a store that is down, or a file that is yet to come
                if readable and not shown:
                    raise  # the options are at fault, and waiting would not mend them
                if (cause := as_sentence(error)) != trouble:
                    note(
                        f"{'The page keeps its last state for now' if shown else 'Waiting for runs'}. {cause}"
                    )
                    if not shown:
                        built = replace(built, answer=replace(NO_RUNS, sentences=(cause,)))
                trouble = cause
            if built is not before or not path.exists():
                patience = MISSED_LOOKS * (every + time.monotonic() - began + 1)
                write_page(built, path, (min(max(every, 1), SLOWEST_POLL), patience))
            elif not (trouble and shown):
                path.touch()  # an open page takes this as a sign of life
            time.sleep(every)
            source = source.again()
    return built
