"""A study's runs as DataFrames."""

from typing import Any

import numpy as np
import pandas as pd

from ..data.settings import Settings
from .curves import facts_of, observed
from .lineage import StoredRun

_ALWAYS = ["run", "params", "unique", "seen", "loss"]


def observation_table(runs: list[StoredRun], settings: Settings) -> pd.DataFrame:
    """One row per evaluation. Optional columns appear where anything is known."""
    lengths, facts, rows = observed(runs, settings)
    if not lengths:
        return pd.DataFrame({name: pd.Series(dtype=str if name == "run" else float) for name in _ALWAYS})
    owners = np.repeat(np.arange(len(lengths)), lengths)
    repeated = {name: pd.Series(values).array.take(owners) for name, values in facts.items()}
    return pd.DataFrame(dict.fromkeys(_ALWAYS) | rows | repeated, copy=False)


def run_table(runs: list[StoredRun], settings: Settings) -> pd.DataFrame:
    """One row per run, with the excluded ones and those that have no observation yet."""
    first = [*_ALWAYS, "epochs", "best_loss", "planned", "recipe", "status", "excluded"]
    if not runs:
        return pd.DataFrame(columns=first)
    table = pd.DataFrame(map(_summarise, runs)).join(pd.DataFrame(facts_of(runs, settings)))
    return table[[*first, *(name for name in table if name not in first)]]


def _summarise(run: StoredRun) -> dict[str, Any]:
    record, rows = run.record, run.rows
    seen, loss = (rows["seen"][-1], rows["loss"][-1]) if len(rows) else (0.0, np.nan)
    summary = {
        "seen": seen,
        "loss": loss,
        "epochs": seen / record.epoch_size,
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
