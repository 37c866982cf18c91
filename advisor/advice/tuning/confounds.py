"""Logged hyperparameters that differ inside a recipe and explain what its fit misses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ...data.arrays import Floats, Ints, Points
from ..findings import Finding, FindingCode, times_text

# Dozens of settings may be tested at once, so one must be this unlikely to be chance.
SIGNIFICANCE = 1e-4
# A smaller effect on the loss would not change any advice.
LEAST_EFFECT = 0.01


def find_confounds(
    settings: Mapping[str, Sequence[str]], runs: Points, misses: Floats
) -> tuple[Finding, ...]:
    """Each argument has an entry for each run; `misses` are its log loss less the fit's forecast."""
    found = []
    for name, given in settings.items():
        values, group = np.unique(given, return_inverse=True)
        spare = len(misses) - len(values)
        if not 1 < len(values) <= spare or _set_by_the_sweep(group, runs):
            continue
        means = np.bincount(group, misses) / np.bincount(group)
        explained = np.sum((means[group] - misses.mean()) ** 2) / (len(values) - 1)
        left = np.sum((misses - means[group]) ** 2) / spare + 1e-12
        if np.ptp(means) > LEAST_EFFECT and _significant(explained / left, len(values) - 1, spare):
            worst, best = values[means.argmax()], values[means.argmin()]
            ratio = float(np.exp(np.ptp(means)))
            gap = f"{ratio - 1:.1%} higher than" if ratio < 2 else f"{times_text(ratio)} as high as"
            found.append(
                Finding(
                    FindingCode.SETTING_EXPLAINS_MISSES,
                    f"Runs with {name}={worst} end {gap} those with {best}, and one law is fitted to both.",
                    f"Give each a recipe of its own, or repeat the former with {name}={best}.",
                )
            )
    return tuple(found)


def _significant(ratio: float, between: int, within: int) -> bool:
    """The F test, for a ratio of variances with these degrees of freedom."""
    if ratio <= 1:  # never significant, and SciPy takes longer to load than a fit takes
        return False
    from scipy.special import fdtrc

    return bool(fdtrc(between, within, ratio) < SIGNIFICANCE)


def _set_by_the_sweep(group: Ints, runs: Points) -> bool:
    """Whether size, data or length fixes the setting, as they fix a width or a step count."""
    return any(
        len(np.unique(axis + 1j * group)) == len(np.unique(axis)) < len(group)
        for axis in (runs.params, runs.unique, runs.seen, runs.epochs.round(2))
    )
