"""The runs that the planner would launch next."""

from __future__ import annotations

from ...advice.allocation.recommendation import loss_text
from ...advice.planning.next_runs import Plan
from ...data.quantities import format_quantity
from ..content import Cell, Listing, Section, count_cell


def plan_section(plan: Plan) -> Section:
    rows: list[tuple[Cell, ...]] = [
        (
            Cell(f"{run.size} ({format_quantity(run.params)})", run.params)
            if run.size
            else count_cell(run.params),
            *map(count_cell, (run.unique, run.epochs, run.cost)),
            Cell(loss_text(run.forecast), run.forecast.loss) if run.forecast else Cell(""),
            Cell(run.reason),
        )
        for run in plan
    ]
    text = f"{plan.message} `advisor plan` takes a budget and exports these for a launcher."
    if not rows:
        return Section("next", "Next runs", plan.message)
    header: tuple[str, ...] = ("params", "unique", "epochs", plan[0].cost_unit, "forecast", "why")
    if plan[0].forecast is None:
        header, rows = (*header[:4], header[5]), [(*row[:4], row[5]) for row in rows]
    return Section("next", "Next runs", text, listing=Listing(header, rows))
