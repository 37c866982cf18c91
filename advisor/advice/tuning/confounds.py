"""Logged settings that differ inside a recipe and explain what its fit misses."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Ints, Points
from ..findings import Finding, FindingCode, times_text

# Dozens of settings may be tested at once, so one must be this unlikely to be chance.
SIGNIFICANCE = 1e-4
# A smaller effect on the loss would not change any advice.
LEAST_EFFECT = 0.01
# With fewer runs to a value, the best of the values is mostly the luckiest.
FEWEST_RUNS = 3


@dataclass(frozen=True)
class Confound:
    name: str
    # The log loss by which each value trails the best one, in ascending order.
    trails: dict[str, float]
    # Whether each value was tried among the runs of the best one, so that its effect is not that of scale.
    separable: bool

    @property
    def contrast(self) -> str:
        best, *_, worst = self.trails
        ratio = float(np.exp(self.trails[worst]))
        gap = f"{ratio - 1:.1%} higher than" if ratio < 2 else f"{times_text(ratio)} as high as"
        return f"with {self.name}={worst} end {gap} those with {best}"

    def finding(self, *, corrected: bool = False) -> Finding:
        best = f"{self.name}={next(iter(self.trails))}"
        fitted = f"so the answers are for {best}" if corrected else "and one law is fitted to both"
        return Finding(
            FindingCode.SETTING_EXPLAINS_MISSES,
            f"Runs {self.contrast}, {fitted}.",
            f"Give each a recipe of its own, or repeat the former with {best}.",
        )


def find_confounds(settings: Mapping[str, Sequence[str]], runs: Points, misses: Floats) -> Iterator[Confound]:
    """Each argument has an entry for each run; `misses` are its log loss less the fit's forecast."""
    from scipy.special import fdtrc  # the F test's tail

    for name, given in settings.items():
        values, group, counts = np.unique(given, return_inverse=True, return_counts=True)
        spare = len(misses) - len(values)
        if not 1 < len(values) <= spare or _set_by_the_sweep(group, runs):
            continue
        means = np.bincount(group, misses) / counts
        explained = np.sum((means[group] - misses.mean()) ** 2) / (len(values) - 1)
        left = np.sum((misses - means[group]) ** 2) / spare + 1e-12
        if np.ptp(means) > LEAST_EFFECT and fdtrc(len(values) - 1, spare, explained / left) < SIGNIFICANCE:
            order = np.argsort(means)
            trails = dict(zip(values[order].tolist(), (means[order] - means.min()).tolist(), strict=True))
            separable = counts.min() >= FEWEST_RUNS and _interleaved(group, int(order[0]), runs)
            yield Confound(name, trails, bool(separable))


def _set_by_the_sweep(group: Ints, runs: Points) -> bool:
    """Whether size, data or length fixes the setting, as they fix a width or a step count."""
    return any(
        len(np.unique(axis + 1j * group)) == len(np.unique(axis)) < len(group)
        for axis in (runs.params, runs.unique, runs.seen, runs.epochs.round(2))
    )


def _interleaved(group: Ints, best: int, runs: Points) -> bool:
    axes = np.array([runs.params, runs.unique, runs.seen, runs.epochs])
    low, high = (
        np.array([end(axes[:, group == x], axis=1) for x in range(group.max() + 1)])
        for end in (np.min, np.max)
    )
    return bool(((low <= high[best]) & (high >= low[best])).all())
