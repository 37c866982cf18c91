"""The runs that the planner would launch next."""

from __future__ import annotations

from ...advice.allocation.recommendation import Recommendation, loss_text
from ...advice.planning.next_runs import Plan
from ...data.quantities import epochs_text, format_quantity
from ..content import Cell, Listing, Section, count_cell, setting_cell

_TITLE = "Next runs"


def plan_section(plan: Plan, aim: Recommendation | None, budget: float | None = None) -> Section:
    """Lists every run that the plan's message counts. Without `aim` there is no fit, and so no forecast.

    `budget` is in FLOPs, and None for the planner's default.
    """
    runs = [*plan, *plan.later]
    text = [plan.message]
    if aim:
        target = f"{aim.model} for {epochs_text(aim.epochs)} on {format_quantity(aim.unique)} {aim.unit}"
        spent = f"{format_quantity(budget)} FLOPs" if budget else "about a tenth of its cost"
        text.insert(0, f"The target is the run that this page opened with, {target}. The budget is {spent}.")
    if not runs:
        return Section("next", _TITLE, _TITLE, " ".join([*text, "`advisor plan` takes another budget."]))
    columns = {
        "when": [Cell("now" if place < len(plan) else "later") for place in range(len(runs))],
        "branch from": [
            Cell(
                f"{run.trunk} at epoch {format_quantity((run.branched_at or 0) / run.unique)}"
                if run.trunk
                else ""
            )
            for run in runs
        ],
        "size": [Cell(run.size or "") for run in runs],
        "params": [count_cell(run.params) for run in runs],
        "unique": [count_cell(run.unique) for run in runs],
        "epochs": [count_cell(run.epochs) for run in runs],
        **{f"config.{name}": [setting_cell(run.config.get(name)) for run in runs] for name in runs[0].config},
        "FLOPs": [count_cell(run.cost) for run in runs if run.cost_unit == "FLOPs"],
        "forecast": [
            Cell(loss_text(run.forecast), run.forecast.loss) if aim and run.forecast else Cell("")
            for run in runs
        ],
        "why": [Cell(run.reason) for run in runs],
    }
    columns = {
        name.removeprefix("config."): cells
        for name, cells in columns.items()
        if any(cell.text for cell in cells)
    }
    if plan.later:
        text.append(f"Launch the first {len(plan)} now; their results may change the rest.")
    text.append("`advisor plan` takes a budget, and exports the runs for a launcher.")
    listing = Listing(tuple(columns), list(zip(*columns.values(), strict=True)))
    return Section("next", _TITLE, _TITLE, " ".join(text), listing=listing)
