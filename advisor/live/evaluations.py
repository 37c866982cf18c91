"""A running run's evaluations, kept in its own process so that a verdict never waits for the store."""

import math
from array import array
from collections.abc import Mapping

import numpy as np

from ..data.curves import Curve
from ..data.records import Observation, Run
from ..data.settings import ParamsConvention

COLUMNS = ("seen", "loss", "lr", "train_loss", "seconds")


class Evaluations:
    def __init__(self, saved: Mapping[str, list[float]] | None = None) -> None:
        self._columns = {name: array("d", (saved or {}).get(name, ())) for name in COLUMNS}

    def __len__(self) -> int:
        return len(self._columns["seen"])

    def add(self, observation: Observation) -> None:
        for name, column in self._columns.items():
            value = getattr(observation, name)
            column.append(math.nan if value is None else value)

    def last(self, name: str) -> float | None:
        return self._columns[name][-1] if len(self) else None

    def curve(self, run: Run, name: str, convention: ParamsConvention | None) -> Curve:
        seen, loss, *optional = (np.array(column) for column in self._columns.values())
        lr, train_loss, seconds = (None if np.isnan(values).all() else values for values in optional)
        params = run.count_params(convention)
        return Curve(
            name,
            params,
            run.unique,
            seen,
            loss,
            run.planned,
            run.schedule,
            run.status,
            lr,
            train_loss,
            seconds,
        )

    def saved(self) -> dict[str, list[float]]:
        # A signal handler may ask between two appends; the last column is then the shortest.
        rows = len(self._columns[COLUMNS[-1]])
        return {name: column[:rows].tolist() for name, column in self._columns.items()}
