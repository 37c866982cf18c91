"""advisor compare: recipes side by side."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from ...data.quantities import format_quantity
from ...errors import AdvisorError
from ..options import Compute, LawName, Metric, Mode, Unique
from ..output import Json, note, print_json, print_table, say
from ..sources import UNIT_ASSUMED, Source, reads_runs

if TYPE_CHECKING:
    from ...advice.allocation.comparison import Comparison

# Up to this many recipes, every crossover and every finding is printed.
_FEW = 3


@reads_runs
def compare(
    source: Source,
    others: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="More files; each file is then a recipe.")
    ] = None,
    unique: Unique = None,
    compute: Compute = None,
    params: Annotated[str | None, typer.Option(help="The model whose loss at one epoch is shown.")] = None,
    law: LawName = "auto",
    metric: Metric = None,
    mode: Mode = None,
    as_json: Json = False,
) -> None:
    """Compare recipes: how each stands repeated data, and the compute at which one overtakes another."""
    from ...api import compare as comparing
    from ...data.progress import working

    sources = [source, *(replace(source, location=other) for other in others or ())]
    if len({each.name for each in sources}) < len(sources):
        raise AdvisorError("each file's name stands for its recipe, so the names must differ; rename one")
    if len({(each.settings.effective_unit, each.settings.classes) for each in sources}) > 1:
        raise AdvisorError("these files differ in unit or classes, so their losses are not comparable")
    recipes = {each.name: each.runs for each in sources} if others else source.runs
    with working("Comparing"):
        found = comparing.compare(
            recipes,
            unique,
            compute,
            params=params,
            law=law,
            settings=source.settings,
            metric=metric,
            mode=mode,
        )
    if source.settings.unit is None:
        note(UNIT_ASSUMED)
    if as_json:
        print_json(found)
    else:
        _print(found)


def _print(found: "Comparison") -> None:
    from ...advice.allocation.costs import cost_number, cost_text, unit_text
    from ...advice.findings import FindingCode

    once = f"1 epoch of {format_quantity(found.params)}"
    print_table(
        (
            "recipe",
            "runs",
            "overfitting P",
            once,
            "best params",
            "epochs",
            unit_text(found.cost_unit),
            found.recipes[0].best.metric,
        ),
        [
            (
                each.recipe,
                each.runs,
                each.overfitting.text("{:.3g}".format) if each.overfitting else None,
                each.one_epoch.text(),
                *map(format_quantity, (each.best.params, each.best.epochs)),
                cost_number(each.best.cost, found.cost_unit),
                each.best.forecast.text(),
            )
            for each in found.recipes
        ],
        f"On {format_quantity(found.unique)} unique {found.recipes[0].best.unit}",
    )
    # Among many recipes, only a change at the top bears on what to train.
    changes = [x for x in found.crossovers if x.takes_lead or len(found.recipes) <= _FEW]
    low, high = cost_number(found.scanned[0], found.cost_unit), cost_text(found.scanned[1], found.cost_unit)
    steady = f"The best recipe stays the same from {low} to {high}."
    say("", *([change.text(found.cost_unit) for change in changes] or [steady]))
    for text in found.notes:
        say(f"Note: {text}")
    leaders = sorted(found.recipes, key=lambda each: each.rank)[:_FEW]
    for each in leaders:
        for finding in each.best.findings:
            if finding.code != FindingCode.UNIT_ASSUMED:
                say(f"Note on {each.recipe}: {finding}")
