"""advisor predict: the loss of one run."""

from typing import Annotated

import typer

from ...data.display import Summary
from ...data.quantities import epochs_text, format_quantity, metric_text, parse_quantity
from ...errors import AdvisorError
from .. import options
from ..output import Json, print_json, show
from ..sources import Source, reads_runs


@reads_runs
def predict(
    source: Source,
    params: Annotated[str, typer.Option(help="Model parameters, like 124M.")],
    unique: Annotated[str, typer.Option(help="Unique tokens or examples, like 1.5B.")],
    epochs: Annotated[float | None, typer.Option(help="The run's length in epochs.")] = None,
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
    """Forecast the final loss of a run planned for this size, data and length."""
    from ...advice.tuning.best_values import config_text
    from ...data.arrays import Points

    size, data = parse_quantity(params, "--params"), parse_quantity(unique, "--unique")
    if seen is not None and epochs is None:
        length = parse_quantity(seen, "--seen")
    elif epochs is not None and seen is None:
        length = data * parse_quantity(epochs, "--epochs")
    else:
        raise AdvisorError("give the run's length once, with --epochs or --seen")
    given = options.read_values(config, "--config")
    fitted = source.fit(law, recipe, metric, mode)
    forecast = fitted.predict(size, data, length, level, config=given)
    findings = (*fitted.findings_at(Points.of(size, data, length), given), *fitted.findings)
    if as_json:
        asked = {
            "law": fitted.law,
            "metric": fitted.scale.name,
            "params": size,
            "unique": data,
            "seen": length,
            "config": given,
            "level": level,
        }
        print_json(asked | vars(forecast) | {"findings": findings})
    else:
        run = f"{format_quantity(size)} parameters on {format_quantity(data)} unique "
        run += f"{fitted.settings.effective_unit} for {epochs_text(length / data)}"
        run += f" with {config_text(given)}" if given else ""
        bounds = f"{level:.0%} interval {metric_text(forecast.low)} to {metric_text(forecast.high)}"
        text = f"{run}: {fitted.scale.name} {metric_text(forecast.loss)} ({bounds})."
        show(Summary(text, notes=findings))
