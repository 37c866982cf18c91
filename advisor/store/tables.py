"""A study's runs as tables."""

from typing import Any

import numpy as np
import pandas as pd

from ..data.settings import Settings
from .history import RunState
from .observations import VALUES

CONFIG = "config."
_ALWAYS = ["run", "params", "unique", "seen", "loss"]


def observation_table(runs: list[RunState], settings: Settings) -> pd.DataFrame:
    """One row per evaluation. Optional columns appear where anything is known."""
    runs = [run for run in runs if run.values.size and not run.excluded]
    described = pd.DataFrame([_describe(run, settings) for run in runs]).dropna(axis=1, how="all")
    if not runs:
        return pd.DataFrame({name: pd.Series(dtype=str if name == "run" else float) for name in _ALWAYS})
    rows = np.repeat(np.arange(len(runs)), [run.values.shape[1] for run in runs])
    columns: dict[str, Any] = dict.fromkeys(_ALWAYS)
    for name, values in zip(VALUES, np.hstack([run.values for run in runs]), strict=True):
        if name in _ALWAYS or (name != "recorded" and not np.isnan(values).all()):
            columns[name] = values
    columns |= {name: described[name].array.take(rows) for name in described.columns}
    return pd.DataFrame(columns, copy=False)


def run_table(runs: list[RunState], settings: Settings) -> pd.DataFrame:
    """One row per run, with the excluded ones and those that have no observation yet."""
    rows = [_summarise(run) | _describe(run, settings) for run in runs]
    first = [*_ALWAYS, "epochs", "best_loss", "planned", "recipe", "status", "excluded"]
    table = pd.DataFrame(rows, columns=None if rows else first)
    return table[[*first, *(name for name in table if name not in first)]]


def _describe(run: RunState, settings: Settings) -> dict[str, Any]:
    latest = run.latest
    return {
        "run": run.name,
        "params": latest.count_params(settings.params_convention),
        "unique": latest.unique,
        "planned": latest.planned,
        "schedule": latest.schedule,
        "status": run.status,
        "recipe": run.recipe,
        "unit": latest.unit or settings.unit,
        "classes": settings.classes,
        "devices": latest.devices,
        **{CONFIG + name: value for name, value in latest.config.items()},
    }


def _summarise(run: RunState) -> dict[str, Any]:
    seen, loss = run.values[:2] if run.values.size else (np.zeros(1), np.full(1, np.nan))
    return {
        "seen": seen[-1],
        "loss": loss[-1],
        "epochs": seen[-1] / run.latest.unique,
        "best_loss": np.fmin.reduce(loss),
        "points": run.values.shape[1],
        "attempts": run.attempts,
        "reason": run.reason,
        "excluded": run.excluded,
        "id": run.latest.run,
        "total_params": run.latest.params,
        "trainable_params": run.latest.trainable_params,
        "embedding_params": run.latest.embedding_params,
        "unique_source": run.latest.unique_source,
    }
