"""advisor plan: which runs to train next."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...data.display import in_options
from ...data.progress import working
from ...data.settings import Settings
from ...errors import AdvisorError
from .. import options
from ..output import Json, note, print_json, show
from ..sources import Source, reads_runs

if TYPE_CHECKING:
    from ...advice.planning.next_runs import Plan


class Export(StrEnum):
    JSONL = "jsonl"
    HYDRA = "hydra"
    WANDB = "wandb"


@reads_runs
def plan(
    source: Source,
    unique: options.Unique = None,
    compute: options.Compute = None,
    budget: Annotated[
        str | None, typer.Option(help="FLOPs for new runs. Default: a tenth of the target.")
    ] = None,
    gpu_hours: options.GpuHours = None,
    count: Annotated[int, typer.Option(help="Runs to launch now.")] = 4,
    max_runs: Annotated[int | None, typer.Option(help="The most new runs, now and later.")] = None,
    max_run_cost: Annotated[
        str | None, typer.Option(help="The most that one run may cost, in the budget's unit.")
    ] = None,
    size: options.SizeList = None,
    mixed: options.SourceList = None,
    subset: Annotated[
        list[str] | None, typer.Option(help="An amount of unique data you can train on.")
    ] = None,
    epochs: Annotated[list[float] | None, typer.Option(help="A number of epochs to consider.")] = None,
    tune: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=LOW,HIGH",
            help="Also vary lr, weight_decay, batch_size or dropout. Three or more values are the choices.",
        ),
    ] = None,
    batch_size: Annotated[
        str | None, typer.Option(help="Tokens or examples in one step, to keep out runs of too few steps.")
    ] = None,
    branches: Annotated[
        bool | None,
        typer.Option(help="Allow cooldowns from earlier runs' checkpoints. Default: if there are any."),
    ] = None,
    candidates: Annotated[
        Path | None, typer.Option(help="A CSV of params, unique and seen to choose from.")
    ] = None,
    targets: Annotated[Path | None, typer.Option(help="A CSV of the runs to learn about.")] = None,
    design: Annotated[str, typer.Option(help="informative or l-shape.")] = "informative",
    new: Annotated[bool, typer.Option("--new", help="Plan a sweep that has no store or runs yet.")] = False,
    export: Annotated[Export | None, typer.Option(help="Print the runs for a launcher.")] = None,
    groups: Annotated[
        str | None,
        typer.Option(
            metavar="NAME,+NAME",
            help="For Hydra: the keys that are config groups, with + for those outside the defaults list.",
        ),
    ] = None,
    program: Annotated[str, typer.Option(help="The script that a W&B sweep runs.")] = "train.py",
    law: options.LawName = "auto",
    recipe: options.Recipe = None,
    metric: options.Metric = None,
    mode: options.Mode = None,
    as_json: Json = False,
) -> None:
    """Name the next runs: those that should do most to get the big run right."""
    from ...advice.findings import UNIT_ASSUMED
    from ...api import plan as planning
    from ...api.ask import pending_in

    if new and source.location:
        raise AdvisorError("--new plans without any runs; leave it out, or leave out the source")
    if export and as_json:
        raise AdvisorError("give --export or --json, not both")
    settings = Settings(unit=source.options.unit, **source.overrides) if new else source.settings
    runs = None if new else source.runs
    with working("Planning"):
        planned = planning.plan(
            runs,
            candidates,
            targets,
            budget,
            count,
            gpu_hours=gpu_hours,
            unique=unique,
            compute=compute,
            sizes=options.read_size_options(size),
            sources=options.read_sources(mixed),
            subsets=subset,
            epochs=epochs,
            tune=options.read_lists(tune, "--tune"),
            batch_size=batch_size,
            branches=branches,
            max_runs=max_runs,
            max_run_cost=max_run_cost,
            design=design,  # type: ignore[arg-type]  # plan checks it
            law=law,
            recipe=recipe,
            metric=metric,
            mode=mode,
            settings=settings,
            pending=pending_in(source.study.history, recipe) if not new and source.study else None,
        )
    if settings.unit is None and not new:
        note(in_options(UNIT_ASSUMED))
    if as_json:
        print_json({"runs": planned, **vars(planned)})
    elif export:
        note(planned.message)
        print(_exported(planned, export, program, groups), end="")
    else:
        show(planned.summary())


def _exported(planned: "Plan", export: Export, program: str, groups: str | None) -> str:
    import yaml

    from ...advice.launching import to_hydra, to_jsonl, to_wandb

    if export is Export.WANDB:
        return str(yaml.safe_dump(to_wandb(planned, program), sort_keys=False))
    if export is Export.HYDRA:
        return to_hydra(planned, None if groups is None else groups.replace(",", " ").split())
    return to_jsonl(planned)
