"""A study's runs as DataFrames."""

from typing import Any

import numpy as np
import pandas as pd

from ..data.curves import CONFIG, METRIC, SERIES
from ..data.settings import Settings
from .history import StoredRun
from .observations import Rows

_ALWAYS = ["run", "params", "unique", "seen", "loss"]


def observation_table(runs: list[StoredRun], settings: Settings) -> pd.DataFrame:
    """One row per evaluation. Optional columns appear where anything is known."""
    runs = [run for run in runs if len(run.rows) and not run.excluded]
    if not runs:
        return pd.DataFrame({name: pd.Series(dtype=str if name == "run" else float) for name in _ALWAYS})
    described = pd.DataFrame([_describe(run, settings) for run in runs]).dropna(axis=1, how="all")
    rows = Rows.join([run.rows for run in runs])
    optional = {name: rows[name] for name in SERIES} | {METRIC + k: x for k, x in rows.by_metric.items()}
    owners = np.repeat(np.arange(len(runs)), [len(run.rows) for run in runs])
    columns: dict[str, Any] = dict.fromkeys(_ALWAYS) | {"seen": rows["seen"], "loss": rows["loss"]}
    columns |= {name: values for name, values in optional.items() if not np.isnan(values).all()}
    columns |= {name: described[name].array.take(owners) for name in described.columns}
    return pd.DataFrame(columns, copy=False)


def run_table(runs: list[StoredRun], settings: Settings) -> pd.DataFrame:
    """One row per run, with the excluded ones and those that have no observation yet."""
    rows = [_summarise(run) | _describe(run, settings) for run in runs]
    first = [*_ALWAYS, "epochs", "best_loss", "planned", "recipe", "status", "excluded"]
    table = pd.DataFrame(rows, columns=None if rows else first)
    return table[[*first, *(name for name in table if name not in first)]]


def _describe(run: StoredRun, settings: Settings) -> dict[str, Any]:
    record = run.record
    return {
        "run": run.name,
        "params": record.count_params(settings.params_convention),
        "unique": record.unique,
        "planned": record.planned,
        "schedule": record.schedule,
        "status": run.status,
        "recipe": run.recipe,
        "unit": record.unit or settings.unit,
        "classes": settings.classes,
        "devices": record.devices,
        "loss_name": record.loss_name,
        "score_name": record.score_name,
        "mode": record.mode,
        "trunk": run.trunk,
        "branched_at": run.branched_at,
        "warm_start": run.warm_start or None,
        **{CONFIG + name: value for name, value in record.config.items()},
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
