"""A study's runs as arrays, which is how fits take them."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np

from ..data.arrays import Floats
from ..data.curves import SERIES, Curves
from ..data.settings import ParamsConvention
from .history import StoredRun
from .observations import Rows


def curves_of(runs: list[StoredRun], convention: ParamsConvention | None) -> Curves:
    """Without the excluded runs, and those that have yet to validate."""
    runs = [run for run in runs if len(run.rows) and not run.excluded]
    records, lengths = [run.record for run in runs], np.array([len(run.rows) for run in runs], np.int64)
    rows = Rows.join([run.rows for run in runs])

    def known(columns: Iterable[tuple[str, Floats]]) -> dict[str, Floats]:
        return {name: values for name, values in columns if not np.isnan(values).all()}

    def each(name: str, owners: list[Any], kind: type) -> Any:
        return np.array(list(map(attrgetter(name), owners)), kind)

    config = dict.fromkeys(name for record in records for name, x in record.config.items() if x is not None)
    return Curves(
        names=[run.name for run in runs],
        params=np.array([record.count_params(convention) for record in records], float),
        first=lengths.cumsum() - lengths,
        last=lengths.cumsum() - 1,
        seen=rows["seen"],
        loss=rows["loss"],
        branched_at=each("branched_at", runs, float),
        config={name: np.array([record.config.get(name) for record in records], object) for name in config},
        series=known((name, rows[name]) for name in SERIES),
        metrics=known(rows.by_metric.items()),
        **{name: each(name, records, float) for name in ("unique", "planned", "devices")},
        **{name: each(name, records, object) for name in ("schedule", "loss_name", "score_name", "mode")},
        **{name: each(name, runs, object) for name in ("status", "recipe", "trunk")},
    )
