"""The two CSV files that W&B's pages export: a chart, and the table of runs."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace

from ..fields import find_column, squash
from ..sheet import Log, Sheet, join_logs

_SEPARATOR = " - "


def is_chart(sheet: Sheet) -> bool:
    return any(_SEPARATOR in name and name.upper().endswith("__MIN") for name in sheet.names)


def read_chart(sheet: Sheet) -> Sheet:
    """A chart has a column for the x axis, then `RUN - METRIC` with its __MIN and __MAX for each line."""
    axes = [name for name in sheet.names if _SEPARATOR not in name]
    lines: dict[str, dict[str, str]] = defaultdict(dict)
    for name in sheet.names:
        if name not in axes and not name.upper().endswith(("__MIN", "__MAX")):
            run, metric = name.rsplit(_SEPARATOR, 1)
            if metric != "_step":
                lines[re.sub("(?i)^group: ", "", run)][name] = metric
    parts = []
    for run, metrics in lines.items():
        cells = sheet.cells[[*axes, *metrics]].dropna(subset=list(metrics), how="all")
        cells = cells.drop(columns=[name for name in axes if name in metrics.values()]).rename(
            columns=metrics
        )
        parts.append(Log(run, replace(sheet, cells=cells), {}))
    note = (
        "A W&B chart export may be sampled, smoothed or averaged; wandb://ENTITY/PROJECT reads every point."
    )
    return join_logs(parts).noting(note) if parts else sheet


def is_runs_table(sheet: Sheet) -> bool:
    return {"name", "state", "created"} <= {squash(name) for name in sheet.names}


def read_runs_table(sheet: Sheet) -> Sheet:
    """Every row is a run, but W&B lets runs share a name. The oldest keeps it."""
    name, created = (find_column(wanted, sheet.names) for wanted in ("Name", "Created"))
    oldest_first = sheet.cells[[name, created]].astype("string").sort_values(created, kind="stable")
    names = oldest_first[name]
    distinct = names.mask(names.duplicated(), names + " / " + oldest_first[created])
    training = {"train_loss": "loss"} if "loss" in sheet.cells else {}
    return replace(sheet, cells=sheet.cells.assign(**{name: distinct}), columns=training)
