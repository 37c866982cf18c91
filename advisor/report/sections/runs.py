"""The table of all runs."""

from __future__ import annotations

from collections.abc import Sequence

from ...data.quantities import epochs_text, metric_text
from ..content import Section
from ..listing import Column, Listing, filled, setting_columns
from ..run_summary import RunSummary

# Settings that get a column; a run's details have them all.
MOST_SETTINGS = 6


def runs_section(runs: Sequence[RunSummary], *, ranked: bool) -> Section:
    """`ranked` is False where the runs' results cannot be compared."""
    curves = [run.curve for run in runs]
    columns = {
        "run": Column([run.name for run in runs]),
        "state": Column([run.state for run in runs]),
        "params": Column.of(curve.params for curve in curves),
        "unique": Column.of(curve.unique for curve in curves),
        "epochs": Column.of(run.epochs for run in runs),
        **_results(runs),
    }
    facts = {
        "planned": Column.of((x.planned and x.planned / x.unique for x in curves), epochs_text),
        "schedule": Column([curve.schedule or "" for curve in curves]),
        "branched from": Column(
            [
                f"{x.trunk}, after {epochs_text((x.branched_at or 0) / x.unique)}" if x.trunk else ""
                for x in curves
            ]
        ),
    }
    settings = filled({"recipe": Column([curve.recipe or "" for curve in curves])})
    facts = filled(facts)
    settings |= setting_columns([curve.config for curve in curves], [*columns, *facts, *settings])
    for name in [name for name, column in settings.items() if len(set(column.texts)) > 1][:MOST_SETTINGS]:
        columns[name] = settings.pop(name)

    text = "Click the row for the run's details."
    if len(runs) > 1:
        text = "Click a row for the run's details, or a heading to sort."
        if runs[0].under_way:
            text = f"Runs under way come first{', then the best' * ranked}. {text}"
        elif ranked:
            text = f"The best run is first. {text}"
    return Section("runs", "Runs", "Runs", text, listing=Listing(columns, facts | settings))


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
    return filled(columns)
