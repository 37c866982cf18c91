"""A study's runs by column, which is how fits and tables take them."""

from operator import attrgetter
from typing import Any

import numpy as np

from ..data.curves import CONFIG, Curves
from ..data.settings import ParamsConvention, Settings
from ..data.sources import source_columns
from .lineage import StoredRun
from .observations import Rows


def curves_of(runs: list[StoredRun], convention: ParamsConvention | None) -> Curves:
    lengths, facts, rows = observed(runs, Settings(params_convention=convention))
    return Curves.of(lengths, facts | rows)


def observed(runs: list[StoredRun], settings: Settings) -> tuple[list[int], dict[str, Any], dict[str, Any]]:
    """Of the runs that have validated and are not excluded: their lengths, their facts and their rows.

    A column in which nothing is known is left out.
    """
    runs = [run for run in runs if len(run.rows) and not run.excluded]
    facts = {name: x for name, x in facts_of(runs, settings).items() if x.count(None) < len(x)}
    columns = Rows.join([run.rows for run in runs]).columns
    rows = {name: x for name, x in columns.items() if name == "loss" or not np.isnan(x).all()}
    return [len(run.rows) for run in runs], facts, rows


def facts_of(runs: list[StoredRun], settings: Settings) -> dict[str, list[Any]]:
    """The columns that have one value for each run."""
    records = [run.record for run in runs]

    def each(owners: list[Any], *names: str) -> dict[str, list[Any]]:
        return {name: list(map(attrgetter(name), owners)) for name in names}

    config = dict.fromkeys(name for record in records for name in record.config)
    return {
        "run": [run.name for run in runs],
        "params": [record.count_params(settings.params_convention) for record in records],
        **each(records, "unique", "planned", "schedule"),
        **each(runs, "status", "recipe"),
        **source_columns([record.sources for record in records]),
        **each(records, "base_model", "tuning", "validation_size"),
        "unit": [record.unit or settings.unit for record in records],
        "classes": [settings.classes] * len(runs),
        **each(records, "devices", "loss_name", "score_name", "mode"),
        **each(runs, "trunk", "branched_at"),
        "warm_start": [run.warm_start or None for run in runs],
        **{CONFIG + name: [record.config.get(name) for record in records] for name in config},
    }
