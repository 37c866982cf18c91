"""A running run's validations, kept in its own process so that a verdict never waits for the store."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..data.curves import SERIES, Curve
from ..data.records import Observation, Run
from ..data.settings import ParamsConvention

COLUMNS = ("seen", "loss", "has_loss", *SERIES)


class LiveCurve:
    """Adding a row and taking the curve cost the same at any length: curves are views of growing arrays."""

    def __init__(self, saved: Mapping[str, Sequence[float]]) -> None:
        self._rows = rows = len(saved.get("seen", ()))
        self._values = {name: np.empty(rows + 64) for name in COLUMNS}
        for name, values in self._values.items():
            values[:rows] = saved.get(name, 1.0 if name == "has_loss" else np.nan)
        self._known = {name for name in SERIES if not np.isnan(self._values[name][:rows]).all()}
        # The rows up to the last that has a loss.
        self._with_loss = int(np.flatnonzero(self._values["has_loss"][:rows]).max(initial=-1)) + 1

    def __len__(self) -> int:
        return self._with_loss or self._rows

    def add(self, observation: Observation) -> None:
        """One with the last row's `seen` takes its place."""
        if not observation.has_loss and observation.score is None:
            return
        row, seen = self._rows, self._values["seen"]
        if row and seen[row - 1] == observation.seen:
            row -= 1
        elif row == len(seen):
            self._values = {name: np.resize(values, 2 * row) for name, values in self._values.items()}
        for name, values in self._values.items():
            values[row] = math.nan if (value := getattr(observation, name)) is None else value
        self._known |= {name for name in SERIES if getattr(observation, name) is not None}
        self._rows = row + 1  # last, since a signal handler may ask for `saved` at any moment
        if observation.has_loss:
            self._with_loss = self._rows

    def curve(self, run: Run, convention: ParamsConvention | None) -> Curve:
        """It ends at the last loss, since a last loss of NaN means that the run has diverged."""
        rows = len(self)
        series: dict[str, Any] = {name: self._values[name][:rows] for name in ("seen", "loss", *self._known)}
        return Curve(
            run.name or run.run,
            run.count_params(convention),
            run.unique,
            planned=run.planned,
            schedule=run.schedule,
            status=run.status,
            score_name=run.score_name,
            mode=run.mode,
            loss_name=None if "score" in self._known and not self._with_loss else run.loss_name,
            recipe=run.recipe,
            devices=run.devices,
            config=run.config,
            sources=run.sources,
            validation_size=run.validation_size,
            base_model=run.base_model,
            tuning=run.tuning,
            **series,
        )

    def saved(self) -> dict[str, list[float]]:
        rows = self._rows
        return {name: values[:rows].tolist() for name, values in self._values.items()}
