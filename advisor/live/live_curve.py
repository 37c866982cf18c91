"""A running run's validations, kept in its own process so that a verdict never waits for the store."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from ..data.curves import SERIES, Curve
from ..data.records import Observation, Run
from ..data.settings import ParamsConvention
from ..store.history import curve_of

COLUMNS = ("seen", "loss", "has_loss", *SERIES)


class LiveCurve:
    """Adding a row and taking the curve cost the same at any length: curves are views of growing arrays."""

    def __init__(self, saved: Mapping[str, Sequence[float]]) -> None:
        self._rows = rows = len(saved.get("seen", ()))
        self._values = np.full((len(COLUMNS), max(2 * rows, 64)), np.nan)
        for index, name in enumerate(COLUMNS):
            self._values[index, :rows] = saved.get(name, 1.0 if name == "has_loss" else np.nan)
        self._known = {name for name in SERIES if not np.isnan(self._column(name)).all()}
        # The rows up to the last that has a loss.
        self._with_loss = int(np.flatnonzero(self._column("has_loss")).max(initial=-1)) + 1

    def __len__(self) -> int:
        return self._with_loss or self._rows

    def add(self, observation: Observation) -> None:
        if not observation.has_loss and observation.score is None:
            return
        if self._rows == self._values.shape[1]:
            self._values = np.hstack([self._values, self._values])
        row = {name: getattr(observation, name) for name in COLUMNS}
        self._values[:, self._rows] = [math.nan if value is None else value for value in row.values()]
        self._known = self._known | {name for name in SERIES if row[name] is not None}
        self._rows += 1  # last, since a signal handler may ask for `saved` at any moment
        if observation.has_loss:
            self._with_loss = self._rows

    def curve(self, run: Run, convention: ParamsConvention | None) -> Curve:
        """It ends at the last loss, since a last loss of NaN means that the run has diverged."""
        rows = len(self)
        if "score" in self._known and not self._with_loss:
            run = replace(run, loss_name=None)
        series = {name: self._column(name)[:rows] for name in self._known}
        return curve_of(run, convention, self._column("seen")[:rows], self._column("loss")[:rows], series)

    def saved(self) -> dict[str, list[float]]:
        return dict(zip(COLUMNS, self._values[:, : self._rows].tolist(), strict=True))

    def _column(self, name: str) -> np.ndarray:
        return self._values[COLUMNS.index(name), : self._rows]
