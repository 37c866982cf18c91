"""Ways to hide runs from a fit, each as a mask of the hidden rows, and the fit's score on them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..data.arrays import Floats, Ints, Mask, Points, rough_logs

HELD_SHARE = 0.1
# Digitised or rounded counts put a single pass a little over one epoch.
ONE_EPOCH = 1.05


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A law's forecasts for runs that its fit did not see."""

    loss: Floats
    forecast: Floats
    error: float  # root mean square, of log loss
    mape: float  # mean absolute share

    @classmethod
    def of(cls, loss: Floats, forecast: Floats) -> HeldOut:
        ratio = forecast / loss
        return cls(
            loss, forecast, float(np.sqrt(np.mean(np.log(ratio) ** 2))), float(np.abs(ratio - 1).mean())
        )


def repeats_data(points: Points) -> Mask:
    return points.epochs > ONE_EPOCH


def largest(values: Floats, share: float = HELD_SHARE) -> Mask:
    """The largest groups of near-equal values that together hold at least `share` of the rows."""
    groups = rough_logs(values)
    if not len(groups):
        return np.zeros(0, dtype=bool)
    held: Mask = groups >= np.sort(groups)[-int(np.ceil(share * len(groups) - 1e-9))]
    return held


def extrapolation_holdouts(points: Points, share: float = HELD_SHARE) -> dict[str, Mask]:
    """The top of each axis on which the runs differ."""
    axes = {"compute": 6 * points.work, "unique": points.unique, "params": points.params}
    if repeats_data(points).any():
        axes["epochs"] = points.epochs
    return _proper({name: largest(values, share) for name, values in axes.items()})


def skaling_splits(points: Points, run: Ints) -> tuple[Mask, dict[str, Mask]]:
    """The rows to fit, and Videau et al.'s four validation sets."""
    big, long = largest(points.params), largest(points.seen)
    inner = np.random.default_rng(0).permutation(np.unique(run[~big & ~long]))
    between = np.isin(run, inner[: round(HELD_SHARE * len(inner))]) & ~big & ~long
    splits = {
        "interpolation": between,
        "larger N": big & ~long,
        "larger D": long & ~big,
        "beyond both": big & long,
    }
    return ~(big | long | between), _proper(splits)


def _proper(masks: dict[str, Mask]) -> dict[str, Mask]:
    return {name: held for name, held in masks.items() if held.any() and not held.all()}
