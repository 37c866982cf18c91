"""advisor recommend: what to train."""

from dataclasses import replace
from typing import Annotated

import typer

from ...data.display import Summary, as_sentence
from ...data.quantities import format_quantity
from ...errors import AdvisorError
from .. import options
from ..output import Json, print_json, show
from ..sources import Source, reads_runs


@reads_runs
def recommend(
    source: Source,
    unique: options.Unique = None,
    compute: options.Compute = None,
    gpu_hours: options.GpuHours = None,
    work: Annotated[float | None, typer.Option(help="The budget in parameters times data seen.")] = None,
    params: Annotated[str | None, typer.Option(help="Fix the model, and ask for its best epochs.")] = None,
    base_model: options.BaseModel = None,
    seen: Annotated[str | None, typer.Option(help="Fix the run's length, in tokens or examples.")] = None,
    mixed: options.SourceList = None,
    target: Annotated[
        float | None,
        typer.Option(
            help="Find the least data that reaches this score or loss; on given data, the least compute."
        ),
    ] = None,
    loss: Annotated[float | None, typer.Option(help="A target for the loss, or for the --metric.")] = None,
    size: options.SizeList = None,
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
    law: options.LawName = "auto",
    recipe: options.Recipe = None,
    metric: options.Metric = None,
    mode: options.Mode = None,
    level: options.Level = 0.9,
    as_json: Json = False,
) -> None:
    """Recommend a model, epochs and weights for your data and compute; by default for the study's target."""
    from ...advice.allocation.recommendation import amount_text
    from ...advice.allocation.targets import OutOfReach, ReachUnknown
    from ...api.fit import stored_target

    prices = (data_price, flop_price, hour_price)
    if money is None and any(price is not None for price in prices):
        raise AdvisorError("prices need a sum to spend; give --money")
    if money is not None and data_price is None:
        raise AdvisorError("--money needs prices; give --data-price, and --flop-price or --hour-price")
    if money is not None and any(
        (unique, compute, gpu_hours, work, params, base_model, seen, mixed, target, loss)
    ):
        raise AdvisorError("--money chooses the data, size and length itself; give it only prices and sizes")
    fitted = source.fit(law, recipe, metric, mode)
    fitted = fitted if loss is None else fitted.meant_by_loss
    sizes, sources = options.read_size_options(size), options.read_sources(mixed)
    asked = (unique, compute, gpu_hours, work, seen, sources, target, loss, money)
    if all(given is None for given in asked):
        unique, compute = stored_target(fitted)  # type: ignore[assignment]
    if unique is None and (frontier or more_data) and not fitted.is_mixture:
        raise AdvisorError("--frontier and --more-data are for a fixed amount of data; give --unique")

    out_of_reach, unknown = None, False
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
                unique,
                compute,
                params=params,
                target=target,
                loss=loss,
                gpu_hours=gpu_hours,
                work=work,
                sizes=sizes,
                seen=seen,
                sources=sources,
                base_model=base_model,
                level=level,
            )
        summary = best.summary()
    except OutOfReach as error:
        best, out_of_reach, unknown = error.best, str(error), isinstance(error, ReachUnknown)
        summary = replace(best.summary(), text=as_sentence(error))
    if base_model:  # which may be one that no run tried
        sizes = [{"name": base_model, "params": best.params}]
    steps = (
        fitted.frontier(best.unique, sizes=sizes, base_model=base_model, level=level) if frontier else None
    )
    worths = [
        fitted.data_worth(
            best.unique,
            compute,
            factor,
            gpu_hours=gpu_hours,
            work=work,
            sizes=sizes,
            base_model=base_model,
            level=level,
        )
        for factor in more_data or ()
    ]
    summaries = [summary, *(each.summary() for each in (steps, *worths) if each)]
    needed, exponents = None, {}
    if overfit_share is not None:
        choice = None if fitted.evidence.points.choice is None else best.choice
        needed = fitted.data_needed(best.params, overfit_share, base_model=choice, level=level)
        aim = f"To keep overfitting under {100 * overfit_share:.3g}% of the loss"
        amount = amount_text(needed, f"unique {best.unit}")
        summaries.append(Summary(f"{aim}, {format_quantity(best.params)} parameters need {amount}."))
    if trends:
        exponents = {f"{best.unit} per parameter against compute": fitted.ratio_exponent(level)} | {
            f"{trend.name} against {axis}": exponent
            for trend in fitted.logged.trends
            for axis, exponent in trend.exponents(level).items()
        }
        rows = [{"best value of": name, "exponent": x or "not identified"} for name, x in exponents.items()]
        summaries.append(Summary("", rows))
    if as_json:
        print_json(
            vars(best)
            | {"message": str(best), "law": fitted.law, "out_of_reach": out_of_reach, "frontier": steps}
            | {"more_data": worths, "overfit_share": overfit_share, "data_needed": needed}
            | {
                "reach_unknown": unknown,
                "exponents": exponents,
                "base_model": best.base_model,
                "tuning": best.tuning,
            }
        )
    else:
        show(*summaries)
