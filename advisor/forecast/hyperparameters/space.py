"""The hyperparameters that a study varies, and runs that have values for them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...data.arrays import Floats, Ints, Mask, Points
from ...data.curves import Curves, among, as_numbers
from ...data.recipes import REGULARISERS as REGULARISERS
from ..surface.evidence import same_point

NAMES = ("lr", "weight_decay", "batch_size", "dropout")
# Dropout moves the loss about as much over this step as the others do over an e-fold.
DROPOUT_STEP = 0.15
# A value this many e-folds from a study's own, or from its trend with scale, is more than a rounding of it.
OTHER_VALUE = 0.5


@dataclass(frozen=True, eq=False)
class Trials:
    """Runs with their hyperparameters, which are NaN where unknown."""

    points: Points
    config: dict[str, Floats]

    @classmethod
    def join(cls, *parts: Trials) -> Trials:
        config = {name: np.concatenate([part.config[name] for part in parts]) for name in parts[0].config}
        return cls(Points.join(*(part.points for part in parts)), config)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Ints | Mask | slice | list[int]) -> Trials:
        return Trials(self.points[rows], {name: values[rows] for name, values in self.config.items()})

    def only(self, names: Iterable[str]) -> Trials:
        return Trials(self.points, {name: self.config[name] for name in names})

    @property
    def known(self) -> Mask:
        return np.isfinite(sum(self.config.values(), np.zeros(len(self))))


class Results(NamedTuple):
    trials: Trials
    loss: Floats  # infinite for a run that diverged
    runs: list[str]


@dataclass(frozen=True, eq=False)
class Axis:
    """One hyperparameter. Its coordinate is in e-folds from the middle of the values tried."""

    name: str
    tried: Floats  # distinct and sorted
    middle: float

    @classmethod
    def of(cls, name: str, values: Floats) -> Axis:
        tried = np.unique(values[np.isfinite(values)])
        positive = tried[tried > 0]
        return cls(name, tried, float(np.sqrt(positive[0] * positive[-1])))

    @property
    def ends(self) -> Floats:
        return self.coordinate(self.tried[[0, -1]])

    def coordinate(self, values: Floats) -> Floats:
        if self.name == "dropout":
            return values / DROPOUT_STEP
        return np.log((values + self._offset) / self.middle)

    def value(self, coordinates: Floats) -> Floats:
        if self.name == "dropout":
            return np.clip(coordinates * DROPOUT_STEP, 0.0, 0.95)
        return np.maximum(np.exp(coordinates) * self.middle - self._offset, 0.0)

    @property
    def _offset(self) -> float:
        """Puts no weight decay a step below the least tried, and makes negligible ones alike."""
        if self.name != "weight_decay":
            return 0.0
        return float(max(self.tried[self.tried > 0][0] / 4, self.tried[-1] / 1000))


@dataclass(frozen=True, eq=False)
class Space:
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, config: Mapping[str, Floats]) -> Space:
        return cls(tuple(Axis.of(name, config[name]) for name in NAMES if name in config))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def ends(self) -> Floats:
        """The lowest and highest coordinates tried; (2, axes)."""
        return np.array([axis.ends for axis in self.axes]).T

    def coordinates(self, config: Mapping[str, Floats]) -> Floats:
        """(runs, axes)."""
        return np.array([axis.coordinate(config[axis.name]) for axis in self.axes]).T


def allowed(name: str, values: Floats) -> Mask:
    in_range = values > 0 if name in ("lr", "batch_size") else values >= 0
    return in_range & (values < (1 if name == "dropout" else np.inf))


def logged(curves: Curves) -> dict[str, Floats]:
    """Each run's hyperparameters; NaN where unknown."""
    config = {name: curves.numeric_config(name) for name in NAMES}
    # Beside recipes that are named for an amount, one of their family that states none has none.
    for name, short in REGULARISERS.items():
        values, recipes = config[name], curves.recipe
        named = [x for x in np.flatnonzero(values > 0) if f"-{short}{values[x]:.3g}" in (recipes[x] or "")]
        values[np.isnan(values) & among(curves.family, tuple(set(curves.family[named])))] = 0.0
    return {name: np.where(allowed(name, values), values, np.nan) for name, values in config.items()}


def stated(config: Mapping[str, Any]) -> dict[str, float]:
    """Those of one run."""
    numbers = dict(zip(NAMES, as_numbers([config.get(name) for name in NAMES]), strict=True))
    return {name: float(value) for name, value in numbers.items() if allowed(name, value)}


def varied(points: Points, config: Mapping[str, Floats]) -> list[str]:
    """Those that these runs vary freely. One that is set by their scale is part of the recipe."""
    return [name for name in NAMES if name in config and _free(name, points, config[name])]


def e_folds_outside(name: str, values: Floats, low: float, high: float) -> Floats:
    """How far each value lies from the range between `low` and `high`; 0 for NaN."""
    if not max(high, np.nanmax(values, initial=0.0)):
        return np.zeros_like(values)
    axis = Axis.of(name, np.append(values, [low, high]))
    return np.nan_to_num(np.abs(axis.coordinate(values) - axis.coordinate(np.clip(values, low, high))))


def filled(config: Mapping[str, Floats]) -> dict[str, Floats]:
    """A run that states some of these is taken to have the usual value of the others."""
    some = np.isfinite(list(config.values())).any(axis=0)
    known = {name: np.sort(values[np.isfinite(values)]) for name, values in config.items()}
    usual = {name: values[len(values) // 2] if len(values) else np.nan for name, values in known.items()}
    return {name: np.where(np.isnan(values) & some, usual[name], values) for name, values in config.items()}


def _free(name: str, points: Points, values: Floats) -> bool:
    points, values = points[np.isfinite(values)], values[np.isfinite(values)]
    if not len(values) or np.ptp(values) <= 0.01 * values.max():
        return False
    places = Axis.of(name, values).coordinate(values)

    def differs_within(groups: Floats | Ints) -> bool:
        _, first, group = np.unique(groups, return_index=True, return_inverse=True)
        return bool(np.abs(places - places[first][group]).max() > 0.05)

    if differs_within(same_point(points)):
        return True
    if points.choice is not None and not differs_within(np.unique(points.choice, return_inverse=True)[1]):
        return False
    axes = points.params, points.unique, points.seen
    if any(len(np.unique(axis)) < len(axis) / 1.5 and not differs_within(axis) for axis in axes):
        return False
    design = np.column_stack([np.ones(len(values)), *np.log(axes)])
    return bool(np.abs(places - design @ np.linalg.lstsq(design, places)[0]).max() > OTHER_VALUE)
