"""The runs that the planner would launch next."""

from __future__ import annotations

from ...advice.allocation.costs import cost_number
from ...advice.planning.next_runs import Plan
from ...data.quantities import format_quantity
from ..content import Section
from ..listing import Column, Listing, filled, setting_columns

_TITLE = "Next runs"


def plan_section(plan: Plan, budget: str | None, *, in_flops: bool) -> Section:
    """Lists every run that the plan's message counts. `budget` is None without a fit to forecast by."""
    runs = [*plan, *plan.later]
    text = [plan.message]
    if budget:
        text.insert(0, f"The target is the run that this page opened with, and the budget is {budget}.")
    if not runs:
        return Section("next", _TITLE, _TITLE, " ".join([*text, "`advisor plan` takes another budget."]))
    forecasts = [run.forecast if budget else None for run in runs]
    what = filled(
        {
            "when": Column(["now" if place < len(plan) else "later" for place in range(len(runs))]),
            "branch from": Column(
                [
                    f"{x.trunk} at epoch {format_quantity((x.branched_at or 0) / x.unique)}"
                    if x.trunk
                    else ""
                    for x in runs
                ]
            ),
            "size": Column([run.size or "" for run in runs]),
            **{
                name: Column.of(getattr(run, name) for run in runs) for name in ("params", "unique", "epochs")
            },
        }
    )
    worth = filled(
        {
            "FLOPs": Column.of(
                (run.cost if in_flops else None for run in runs),
                lambda cost: cost_number(cost, "FLOPs"),
            ),
            "forecast": Column(
                [x.text() if x else "" for x in forecasts], [x.loss if x else None for x in forecasts]
            ),
            "why": Column([run.reason for run in runs]),
        }
    )
    listing = Listing(what | setting_columns([run.config for run in runs], [*what, *worth]) | worth)
    if plan.later:
        text.append(f"Launch the first {len(plan)} now; their results may change the rest.")
    text.append("`advisor plan` takes a budget, and exports the runs for a launcher.")
    return Section("next", _TITLE, _TITLE, " ".join(text), listing=listing)
