"""advisor compare: recipes side by side."""

from dataclasses import replace
from typing import Annotated

import typer

from ...data.progress import working
from ...errors import AdvisorError
from .. import options
from ..output import Json, print_json, show
from ..sources import Source, reads_runs


@reads_runs
def compare(
    source: Source,
    others: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="More files; each file is then a recipe.")
    ] = None,
    unique: options.Unique = None,
    compute: options.Compute = None,
    params: Annotated[str | None, typer.Option(help="The model whose loss at one epoch is shown.")] = None,
    law: options.LawName = "auto",
    metric: options.Metric = None,
    mode: options.Mode = None,
    as_json: Json = False,
) -> None:
    """Compare recipes: how each stands repeated data, and the compute at which one overtakes another."""
    from ...api import compare as comparing
    from ...api.tables import load_runs

    sources = [source, *(replace(source, location=other) for other in others or ())]
    if len({each.name for each in sources}) < len(sources):
        raise AdvisorError("each file's name stands for its recipe, so the names must differ; rename one")
    # Each file keeps its own settings, so that files in different units are refused.
    runs = {each.name: load_runs(each.runs, each.settings) for each in sources}
    recipes = runs if others else runs[source.name]
    with working("Comparing"):
        found = comparing.compare(recipes, unique, compute, params=params, law=law, metric=metric, mode=mode)
    if as_json:
        print_json(found)
    else:
        show(found.summary())
