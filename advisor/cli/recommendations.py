"""A recommendation and what was asked beside it, as the terminal shows them."""

import math
from dataclasses import dataclass, field

from ..advice.allocation.costs import cost_number, unit_text
from ..advice.allocation.data_worth import DataWorth
from ..advice.allocation.frontier import Frontier
from ..advice.allocation.recommendation import Recommendation, amount_text
from ..advice.findings import FindingCode, outside_text, times_text
from ..data.intervals import Interval
from ..data.quantities import format_quantity, range_text
from .output import print_table, say


@dataclass
class Extras:
    law: str
    out_of_reach: str | None = None
    frontier: Frontier | None = None
    more_data: list[DataWorth] = field(default_factory=list)
    overfit_share: float | None = None
    data_needed: Interval[float] | None = None
    exponents: dict[str, Interval[float] | None] = field(default_factory=dict)


def print_recommendation(best: Recommendation, extras: Extras, level: float) -> None:
    unreachable = extras.out_of_reach
    say(unreachable[0].upper() + unreachable[1:] if unreachable else best.message, "")
    print_table(("", "recommended", "near-equal", f"where the best lies ({level:.0%})"), _choices(best))
    say("", *_details(best), *(f"Note: {finding}" for finding in best.findings))
    if extras.frontier:
        _print_frontier(extras.frontier)
    if extras.more_data:
        say("")
        print_table(
            ("data", "params", "epochs", best.metric, "gain", "compute that would gain as much"),
            [
                (
                    f"{worth.factor:g}x",
                    *_run(worth.best),
                    worth.gain.text(_short),
                    _multiple(worth.compute_multiple),
                )
                for worth in extras.more_data
            ],
        )
    if extras.data_needed and extras.overfit_share:
        needed = amount_text(extras.data_needed, f"unique {best.unit}")
        say(
            "",
            f"To keep overfitting under {100 * extras.overfit_share:.3g}% of the loss, "
            f"{format_quantity(best.params)} parameters need {needed}.",
        )
    if extras.exponents:
        say("")
        rows = [(name, x.text(_short) if x else "not identified") for name, x in extras.exponents.items()]
        print_table(("best value of", "exponent"), rows)


def _choices(best: Recommendation) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for axis in ("params", "epochs", "unique"):
        near, interval = getattr(best.near_equal, axis), getattr(best.interval, axis)
        if axis == "epochs" and best.epochs < 1:
            spans = (range_text(x.low * best.unique, x.high * best.unique) for x in (near, interval))
            rows.append((f"{best.unit} seen", format_quantity(best.seen), *spans))
        elif axis != "unique" or near.low < near.high:
            ranges = (
                ("held", "not known")
                if axis in best.held
                else [range_text(x.low, x.high) for x in (near, interval)]
            )
            rows.append((axis, format_quantity(getattr(best, axis)), *ranges))
    return rows


def _details(best: Recommendation) -> list[str]:
    of_size = [f"{key}={value}" for key, value in best.config.items() if key not in best.tuned]
    lines = [f"Config: {', '.join(of_size)}."] if of_size else []
    outside = [
        outside_text(axis, factor)
        for axis, factor in best.extrapolation.items()
        if abs(math.log(factor)) > 0.1 and axis != "seen"
    ]
    if not best.extrapolation:
        return lines
    return [
        *lines,
        f"It has {'; '.join(outside)}." if outside else "It lies within the range of the runs so far.",
    ]


def _print_frontier(frontier: Frontier) -> None:
    say("")
    print_table(
        (
            f"budget, {unit_text(frontier.best.cost_unit)}",
            "spent",
            "params",
            "epochs",
            frontier.best.metric,
            "notes",
        ),
        [
            (
                *(cost_number(amount, step.cost_unit) for amount in (budget, step.cost)),
                *_run(step),
                ", ".join(
                    f.code
                    for f in step.findings
                    if f.code in (FindingCode.EDGE_OF_SEARCH, FindingCode.FAR_OUTSIDE_DATA)
                ),
            )
            for budget, step in zip(frontier.budgets, frontier.steps, strict=True)
        ],
    )
    say(frontier.message)


def _run(best: Recommendation) -> tuple[str, str, str]:
    return format_quantity(best.params), format_quantity(best.epochs), best.forecast.text()


def _short(value: float) -> str:
    return f"{value:.3g}"


def _multiple(multiple: Interval[float]) -> str:
    """Of today's compute."""
    if multiple.value == math.inf:
        return "none would" if multiple.low == math.inf else "probably none would"
    span = (
        f"{times_text(multiple.low)} to {times_text(multiple.high)}"
        if multiple.high < math.inf
        else "or perhaps none"
    )
    return times_text(multiple.value) + ("" if multiple.low == multiple.high else f" ({span})")
