"""A study's runs as DataFrames."""

from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from ..data.curves import CONFIG, METRIC
from ..data.settings import Settings
from .curves import curves_of
from .history import StoredRun

_ALWAYS = ["run", "params", "unique", "seen", "loss"]


def observation_table(runs: list[StoredRun], settings: Settings) -> pd.DataFrame:
    """One row per evaluation. Optional columns appear where anything is known."""
    runs = [run for run in runs if len(run.rows) and not run.excluded]
    if not runs:
        return pd.DataFrame({name: pd.Series(dtype=str if name == "run" else float) for name in _ALWAYS})
    described = pd.DataFrame(
        {name: x for name, x in _described(runs, settings).items() if x.count(None) < len(x)}
    )
    curves = curves_of(runs, settings.params_convention)
    owners = np.repeat(np.arange(len(runs)), curves.last - curves.first + 1)
    columns: dict[str, Any] = dict.fromkeys(_ALWAYS) | {"seen": curves.seen, "loss": curves.loss}
    columns |= curves.series | {METRIC + name: values for name, values in curves.metrics.items()}
    columns |= {name: described[name].array.take(owners) for name in described.columns}
    return pd.DataFrame(columns, copy=False)


def run_table(runs: list[StoredRun], settings: Settings) -> pd.DataFrame:
    """One row per run, with the excluded ones and those that have no observation yet."""
    first = [*_ALWAYS, "epochs", "best_loss", "planned", "recipe", "status", "excluded"]
    if not runs:
        return pd.DataFrame(columns=first)
    table = pd.DataFrame(map(_summarise, runs)).join(pd.DataFrame(_described(runs, settings)))
    return table[[*first, *(name for name in table if name not in first)]]


def _described(runs: list[StoredRun], settings: Settings) -> dict[str, list[Any]]:
    records = [run.record for run in runs]

    def each(owners: list[Any], *names: str) -> dict[str, list[Any]]:
        return {name: list(map(attrgetter(name), owners)) for name in names}

    config = dict.fromkeys(name for record in records for name in record.config)
    return {
        "run": [run.name for run in runs],
        "params": [record.count_params(settings.params_convention) for record in records],
        **each(records, "unique", "planned", "schedule"),
        **each(runs, "status", "recipe"),
        "unit": [record.unit or settings.unit for record in records],
        "classes": [settings.classes] * len(runs),
        **each(records, "devices", "loss_name", "score_name", "mode"),
        **each(runs, "trunk", "branched_at"),
        "warm_start": [run.warm_start or None for run in runs],
        **{CONFIG + name: [record.config.get(name) for record in records] for name in config},
    }


def _summarise(run: StoredRun) -> dict[str, Any]:
    record, rows = run.record, run.rows
    seen, loss = (rows["seen"][-1], rows["loss"][-1]) if len(rows) else (0.0, np.nan)
    summary = {
        "seen": seen,
        "loss": loss,
        "epochs": seen / record.unique,
        "best_loss": np.fmin.reduce(rows["loss"], initial=np.nan),
        "points": len(rows),
        "attempts": len(run.attempts),
        "reason": run.reason,
        "excluded": run.excluded,
        "id": run.id,
        "total_params": record.params,
        "trainable_params": record.trainable_params,
        "embedding_params": record.embedding_params,
        "unique_source": record.unique_source,
    }
    if record.mode and len(scores := rows["score"][~np.isnan(rows["score"])]):
        summary |= {"score": scores[-1], "best_score": scores.max() if record.mode == "max" else scores.min()}
    return summary
