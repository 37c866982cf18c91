"""The table of all runs, and what each of its rows opens."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from ...data.quantities import epochs_text, format_quantity
from ..content import Cell, Listing, RunDetail, Section, count_cell, metric_cell, setting_cell
from ..run_summary import RunSummary
from .curves import curve_charts

# Settings that get a column; a run's details have them all.
MOST_SETTINGS = 6
_BLANK = Cell("")


def in_table_order(runs: Iterable[RunSummary]) -> list[RunSummary]:
    """Those to act on, by the compute left to save; the rest of those under way; then the best first."""
    runs = list(runs)
    by_score = len({run.score and run.score.name for run in runs}) == 1

    def place(run: RunSummary) -> tuple[bool, bool, float]:
        curve, series = run.curve, run.judged if by_score else run.loss
        if run.needs_action:
            return False, False, -curve.params * ((curve.planned or 0) - curve.seen[-1])
        return True, not run.under_way, series.rank if series else float("inf")

    return sorted(runs, key=place)


def runs_section(runs: Sequence[RunSummary]) -> Section:
    columns: dict[str, list[Cell]] = {
        "run": [Cell(run.curve.run) for run in runs],
        "state": [Cell(run.state) for run in runs],
        "params": [count_cell(run.curve.params) for run in runs],
        "unique": [count_cell(run.curve.unique) for run in runs],
        "epochs": [count_cell(run.curve.seen[-1] / run.curve.unique) for run in runs],
    }
    has_history = any(len(run.curve.seen) > 1 for run in runs)
    for kind in ("score", "loss"):
        series = [getattr(run, kind) for run in runs]
        if not (names := {each.name for each in series if each}):
            continue
        name = names.pop() if len(names) == 1 else kind
        columns[f"last {name}" if has_history else name] = [
            metric_cell(each.last) if each else _BLANK for each in series
        ]
        if has_history:
            columns[f"best {name}"] = [metric_cell(each.best) if each else _BLANK for each in series]
    if has_history:
        columns["best epoch"] = [count_cell(run.judged.best_epoch) for run in runs]
    if len({run.curve.recipe for run in runs}) > 1:
        columns["recipe"] = [Cell(run.curve.recipe or "") for run in runs]
    for name in _differing_settings(runs)[:MOST_SETTINGS]:
        cells = [setting_cell(run.curve.config.get(name)) for run in runs]
        columns[f"config.{name}" if name in columns else name] = cells
    order = "Runs under way come first, then the best. " if runs[0].under_way else "The best run is first. "
    text = f"{order}Click a row for the run's details, or a heading to sort."
    listing = Listing(tuple(columns), list(zip(*columns.values(), strict=True)))
    return Section("runs", "Runs", "Runs", text, listing=listing)


def run_detail(run: RunSummary, unit: str) -> RunDetail:
    curve = run.curve
    facts = {
        "parameters": format_quantity(curve.params),
        f"unique {unit}": format_quantity(curve.unique),
        "trained": epochs_text(curve.seen[-1] / curve.unique),
        "planned": curve.planned and epochs_text(curve.planned / curve.unique),
        "schedule": curve.schedule,
        "recipe": curve.recipe,
        "branched from": curve.trunk
        and f"{curve.trunk}, after {epochs_text((curve.branched_at or 0) / curve.unique)}",
    }
    stated = {name: text for name, text in facts.items() if text}
    for name, value in curve.config.items():
        text = setting_cell(value).text
        stated[name if stated.get(name, text) == text else f"config.{name}"] = text
    if len(curve.seen) < 2:
        return RunDetail(curve.run, run.state, f"{run.sentence} One evaluation makes no curve.", stated, None)
    return RunDetail(
        curve.run, run.state, run.sentence, stated, partial(curve_charts, curve, run.advice, run.state)
    )


def _differing_settings(runs: Sequence[RunSummary]) -> list[str]:
    names = dict.fromkeys(name for run in runs for name in run.curve.config)
    return [name for name in names if len({str(run.curve.config.get(name)) for run in runs}) > 1]
