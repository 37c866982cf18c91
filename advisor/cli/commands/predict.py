"""advisor predict: the loss of one run."""

from typing import Annotated

import typer

from ...data.display import Summary
from ...data.intervals import ScoredForecast
from ...data.quantities import metric_text, parse_quantity
from ...errors import AdvisorError
from .. import options
from ..output import Json, print_json, show
from ..sources import Source, reads_runs


@reads_runs
def predict(
    source: Source,
    params: Annotated[str | None, typer.Option(help="Model parameters, like 124M.")] = None,
    base_model: options.BaseModel = None,
    unique: Annotated[str | None, typer.Option(help="Unique tokens or examples, like 1.5B.")] = None,
    mixed: options.SourceList = None,
    epochs: Annotated[
        float | None, typer.Option(help="The run's length in epochs, of its scarcest source.")
    ] = None,
    seen: Annotated[str | None, typer.Option(help="Or its length in tokens or examples.")] = None,
    config: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="Its lr, weight_decay, batch_size or dropout. Default: well tuned."
        ),
    ] = None,
    law: options.LawName = "auto",
    recipe: options.Recipe = None,
    metric: options.Metric = None,
    mode: options.Mode = None,
    level: options.Level = 0.9,
    as_json: Json = False,
) -> None:
    """Forecast the final score or loss of a run planned for this model, data and length."""
    from ...advice.tuning.best_values import config_text
    from ...api.arguments import read_points
    from ...data.run_text import point_text

    if (seen is None) == (epochs is None):
        raise AdvisorError("give the run's length once, with --epochs or --seen")
    given, sources = options.read_values(config, "--config"), options.read_sources(mixed)
    fitted = source.fit(law, recipe, metric, mode)
    run = read_points(fitted.evidence.points, params, unique, seen or 1, sources, base_model)[0]
    if epochs is not None and run.sources and not run.scarce[1].any():
        raise AdvisorError("no source of this run repeats, so it has no epochs; give its length with --seen")
    length = float(run.seen[0] if epochs is None else run.epoch_size[0] * parse_quantity(epochs, "--epochs"))
    run = read_points(fitted.evidence.points, params, unique, length, sources, base_model)[0]
    forecast = fitted.predict(
        params, unique, length, level, config=given, sources=sources, base_model=base_model
    )
    findings = (*fitted.findings_at(run, given), *fitted.findings)
    if as_json:
        weights = {
            name: {"unique": x.unique[0], "weight": x.weight[0], "epochs": run.source_epochs[name][0]}
            for name, x in run.sources.items()
        }
        asked = {"law": fitted.law, "metric": fitted.meant_by_loss.scale.name, "params": float(run.params[0])}
        asked |= {"unique": float(run.unique[0]), "seen": length, "choice": str(run.choices[0]) or None}
        asked |= {"sources": weights, "config": given, "level": level}
        print_json(asked | vars(forecast) | {"findings": findings})
        return
    text = point_text(run, fitted.settings.effective_unit) + (f" with {config_text(given)}" if given else "")
    figures = {fitted.scale.name: forecast}
    if isinstance(forecast, ScoredForecast):
        figures = {forecast.score_name: forecast.score, fitted.meant_by_loss.scale.name: forecast}
    said = ", ".join(
        f"{name} {metric_text(x.loss)} ({level:.0%} interval {metric_text(x.low)} to {metric_text(x.high)})"
        for name, x in figures.items()
    )
    show(Summary(f"{text}: {said}.", notes=findings))
