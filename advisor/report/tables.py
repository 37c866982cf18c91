"""The report's two tables: all the runs, and those that the planner would launch next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from ..advice.allocation.costs import cost_number, unit_text
from ..advice.planning.next_runs import Plan
from ..data.display import cell_text, headings
from ..data.quantities import epochs_text, format_quantity, metric_text
from ..data.sources import WEIGHT, source_columns
from .content import Column, Listing, Section
from .run_summary import RunSummary

# Settings that get a column; a run's details have them all.
MOST_SETTINGS = 6


def runs_section(runs: Sequence[RunSummary], *, ranked: bool) -> Section:
    """`ranked` is False where the runs' results cannot be compared."""
    curves = [run.curve for run in runs]
    columns = {
        "run": Column([run.name for run in runs]),
        "state": Column([run.state for run in runs]),
        **_filled({"base_model": _setting([curve.choice for curve in curves])}),
        "params": Column.of(curve.params for curve in curves),
        "unique": Column.of(curve.unique for curve in curves),
        **_filled(
            {
                name: Column.of(values, setting_text if name.startswith(WEIGHT) else format_quantity)
                for name, values in source_columns([curve.sources for curve in curves]).items()
            }
        ),
        "epochs": Column.of(run.epochs for run in runs),
        **_filled(_results(runs)),
    }
    trunks = [
        x.trunk and f"{x.trunk}, after {epochs_text((x.branched_at or 0) / x.epoch_size)}" for x in curves
    ]
    facts = {
        "planned": Column.of((x.planned and x.planned / x.epoch_size for x in curves), epochs_text),
        "schedule": _setting([curve.schedule for curve in curves]),
        "branched from": _setting(trunks),
    }
    settings = {"recipe": _setting([curve.recipe for curve in curves])}
    for name in dict.fromkeys(name for curve in curves for name in curve.config):
        taken = name in columns or name in facts or name in settings
        settings[f"config.{name}" if taken else name] = _setting([x.config.get(name) for x in curves])
    for name in [name for name, column in settings.items() if len(set(column.texts)) > 1][:MOST_SETTINGS]:
        columns[name] = settings.pop(name)

    text = "Click a row for the run's details, or a heading to sort."
    if ranked and len(runs) > 1:
        first = "Runs under way come first, then the best" if runs[0].under_way else "The best run is first"
        text = f"{first}. {text}"
    return Section("runs", "Runs", "Runs", text, listing=Listing(columns, _filled(facts | settings)))


def _results(runs: Sequence[RunSummary]) -> dict[str, Column]:
    has_history, columns = any(run.has_curve for run in runs), {}
    for kind, series in (("score", [run.score for run in runs]), ("loss", [run.loss for run in runs])):
        names = {each.name for each in series if each}
        name = next(iter(names)) if len(names) == 1 else kind
        if len(names) > 1:
            columns[f"{kind} name"] = Column([each.name if each else "" for each in series])
        last = Column.of((each.last if each else None for each in series), metric_text)
        columns[f"last {name}" if has_history else name] = last
        if has_history:
            columns[f"best {name}"] = Column.of((each.best if each else None for each in series), metric_text)
    if has_history:
        columns["best epoch"] = Column.of(run.judged.best_epoch for run in runs)
    return columns


def plan_section(plan: Plan, budget: str, *, in_flops: bool) -> Section:
    """Lists every run that the plan's message counts, unless they would change nothing."""
    if plan.settled:
        text = f"{budget} It would take a larger one to improve on the recommendation, or to be surer of it."
        return Section("next", "Next runs", "Next runs", text)
    runs = [*plan, *plan.later]
    rows = [{"when": "now" if place < len(plan) else "later", **run.row} for place, run in enumerate(runs)]
    columns = {name: _cells([row.get(name) for row in rows]) for name in headings(rows)}
    if in_flops and runs:  # as numbers, by which the table sorts
        columns["FLOPs"] = Column.of((run.cost for run in runs), lambda cost: cost_number(cost, "FLOPs"))
    elif runs:
        del columns[unit_text(runs[0].cost_unit)]
    text = f"{plan.message} {budget}".strip()
    return Section("next", "Next runs", "Next runs", text, listing=Listing(columns) if runs else None)


def _cells(values: list[Any]) -> Column:
    """A forecast sorts by its centre."""
    centres = [getattr(value, "loss", value) for value in values]
    return Column([cell_text(value) for value in values], _setting(centres).values)


def _setting(values: list[Any]) -> Column:
    if all(value is None or _is_number(value) for value in values):
        return Column.of(values, setting_text)
    return Column([setting_text(value) for value in values])


def _filled(columns: Mapping[str, Column]) -> dict[str, Column]:
    return {name: column for name, column in columns.items() if any(column.texts)}


def setting_text(value: Any) -> str:
    """With enough digits to tell a momentum of 0.9999 from 1."""
    if not _is_number(value):
        return "" if value is None else str(value)
    return f"{value:.0f}" if value % 1 == 0 and abs(value) < 1e15 else f"{value:.5g}"


def settings_text(config: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={setting_text(value)}" for name, value in config.items())


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
