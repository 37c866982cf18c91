"""advisor recommend: what to train."""

from typing import Annotated

import typer

from ...errors import AdvisorError
from ..options import (
    Compute,
    GpuHours,
    LawName,
    Level,
    Metric,
    Mode,
    Recipe,
    SizeList,
    Unique,
    read_size_options,
)
from ..output import Json, print_json
from ..sources import Source, reads_runs


@reads_runs
def recommend(
    source: Source,
    unique: Unique = None,
    compute: Compute = None,
    gpu_hours: GpuHours = None,
    params: Annotated[str | None, typer.Option(help="Fix the model, and ask for its best epochs.")] = None,
    loss: Annotated[
        float | None,
        typer.Option(
            help="Find the least data that reaches this loss or metric; with --unique, the least compute."
        ),
    ] = None,
    size: SizeList = None,
    money: Annotated[str | None, typer.Option(help="Split this sum between data and compute.")] = None,
    data_price: Annotated[float | None, typer.Option(help="Price of one unique token or example.")] = None,
    flop_price: Annotated[float | None, typer.Option(help="Price of one FLOP.")] = None,
    hour_price: Annotated[float | None, typer.Option(help="Price of one GPU-hour.")] = None,
    frontier: Annotated[bool, typer.Option("--frontier", help="Add the best run at each compute.")] = False,
    more_data: Annotated[
        list[float] | None, typer.Option(metavar="FACTOR", help="Add what this many times the data is worth.")
    ] = None,
    overfit_share: Annotated[
        float | None, typer.Option(help="Add the data that keeps this model's overfitting under this share.")
    ] = None,
    trends: Annotated[
        bool, typer.Option("--trends", help="Add how tokens per parameter, rate and batch size move.")
    ] = False,
    law: LawName = "auto",
    recipe: Recipe = None,
    metric: Metric = None,
    mode: Mode = None,
    level: Level = 0.9,
    as_json: Json = False,
) -> None:
    """Recommend a size and epochs for your data and compute; by default for the study's target."""
    from ...advice.allocation.targets import OutOfReach
    from ..recommendations import Extras, print_recommendation

    prices = (data_price, flop_price, hour_price)
    if money is None and any(price is not None for price in prices):
        raise AdvisorError("prices need a sum to spend; give --money")
    if money is not None and data_price is None:
        raise AdvisorError("--money needs prices; give --data-price, and --flop-price or --hour-price")
    if money is not None and (unique or compute or gpu_hours or params or loss):
        raise AdvisorError("--money chooses the data, size and length itself; give it only prices and sizes")
    fitted = source.fit(law, recipe, metric, mode)
    sizes = read_size_options(size)
    if all(given is None for given in (unique, compute, gpu_hours, loss, money)):
        unique, compute = fitted.settings.target_unique, fitted.settings.target_compute  # type: ignore[assignment]
    if unique is None and (frontier or more_data):
        raise AdvisorError("--frontier and --more-data are for a fixed amount of data; give --unique")

    extras = Extras(law=fitted.law)
    try:
        if money is not None and data_price is not None:
            best = fitted.allocate(
                money,
                data_price=data_price,
                flop_price=flop_price,
                hour_price=hour_price,
                sizes=sizes,
                level=level,
            )
        else:
            best = fitted.recommend(
                unique, compute, params=params, loss=loss, gpu_hours=gpu_hours, sizes=sizes, level=level
            )
    except OutOfReach as error:
        best, extras.out_of_reach = error.best, str(error)
    if frontier:
        extras.frontier = fitted.frontier(best.unique, sizes=sizes, level=level)
    extras.more_data = [
        fitted.data_worth(best.unique, compute, factor, gpu_hours=gpu_hours, sizes=sizes, level=level)
        for factor in more_data or ()
    ]
    if overfit_share is not None:
        extras.overfit_share = overfit_share
        extras.data_needed = fitted.data_needed(best.params, overfit_share, level=level)
    if trends:
        extras.exponents = {f"{best.unit} per parameter against compute": fitted.ratio_exponent(level)} | {
            f"{trend.name} against {axis}": exponent
            for trend in fitted.logged.trends
            for axis, exponent in trend.exponents(level).items()
        }
    if as_json:
        print_json(vars(best) | {"message": str(best)} | vars(extras))
    else:
        print_recommendation(best, extras, level)
