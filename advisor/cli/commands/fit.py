"""advisor fit: the laws side by side."""

from typing import Annotated

import typer

from .. import options
from ..output import Json, print_json, show
from ..sources import Source, reads_runs


@reads_runs
def fit(
    source: Source,
    law: Annotated[
        list[str] | None, typer.Option(help="A law's name, or module:attribute; may repeat. Default: all.")
    ] = None,
    recipe: options.Recipe = None,
    metric: options.Metric = None,
    mode: options.Mode = None,
    draws: Annotated[int, typer.Option(min=0, help="Bootstrap resamples for the constants.")] = 200,
    level: options.Level = 0.9,
    huber_delta: Annotated[float | None, typer.Option(help="Replace the paper's Huber delta.")] = None,
    joint: Annotated[bool, typer.Option("--joint", help="Fit two-stage laws in one stage.")] = False,
    pairs: Annotated[bool, typer.Option("--pairs", help="Fit on differences of dominated pairs.")] = False,
    floor_prior: Annotated[
        float | None, typer.Option(help="Penalise E under this share of the lowest loss.")
    ] = None,
    hold: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="Fix a constant.")] = None,
    with_slopes: Annotated[
        bool, typer.Option("--slopes", help="Add the model-free slopes, mixed derivative and frontier.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Fit the scaling laws, and show their constants, held-out errors and reasons for doubt."""
    from ...api.score_laws import describe_scores, describe_slopes, score_laws, slopes
    from ...data.progress import working
    from ...fitting.objectives import Protocol

    protocol = Protocol(huber_delta, joint, pairs, floor_prior, options.read_values(hold, "--hold"))
    runs = source.runs
    with working("Scoring"):
        scores = score_laws(
            runs,
            law,
            recipe=recipe,
            draws=draws,
            level=level,
            settings=source.settings,
            protocol=protocol,
            metric=metric,
            mode=mode,
        )
    free = slopes(runs, recipe, settings=source.settings, metric=metric, mode=mode) if with_slopes else []
    if as_json:
        print_json({"laws": scores, "slopes": free})
    else:
        show(*describe_scores(scores, level), *describe_slopes(free))
