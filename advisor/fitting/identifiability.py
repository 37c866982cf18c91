"""Which constants a design leaves open. A bootstrap cannot tell, since every resample shares the design."""

from __future__ import annotations

import numpy as np

from ..data.arrays import Floats, Mask, Points
from .coordinates import Coordinates
from .solver import Problem

# The design is judged as if runs were no noisier than this in log loss; more noise is for the bootstrap.
NOISE = (1e-7, 0.003)
# A constant is open if its standard error is over this many times the range of its usual values.
OPEN = 2.0
# Counts within this many e-folds are one value, rounded differently.
ONE_VALUE = 0.1
# Stands for an infinite standard error, in the same unit.
_UNBOUNDED = 1e3


@np.errstate(all="ignore")
def open_values(space: Coordinates, problem: Problem, points: Points, fitted: Floats) -> Mask:
    """Of the fitted values, those that could be quite different and fit the runs as well."""
    movable = np.broadcast_to(problem.movable, fitted.shape)
    usual = np.where(movable, space.starts()[0], fitted)
    misses, jacobian = problem.residuals(np.array([fitted, usual]))
    noise = np.clip(np.sqrt(np.mean(misses[0] ** 2)), *NOISE)
    ranges = np.abs(space.limits[1] - space.limits[0]) * movable
    slopes = np.nan_to_num(jacobian.transpose(1, 0, 2) * (ranges / noise)[:, None], posinf=0, neginf=0)
    # A log that has run off to a limit says that its term is absent, which is an answer.
    logs = np.array([space.law.constants[name].log for name in space.free])
    absent = logs & (np.abs(slopes[0]).max(axis=1) < 1)
    slopes[0, absent] = 0
    strengths, directions = np.linalg.eigh(slopes @ slopes.mT)
    variances = (directions**2 / (np.maximum(strengths, 0) + _UNBOUNDED**-2)[:, None]).sum(axis=2)
    # At the usual values equal exponents expose terms that could swap, as when data is a multiple of size.
    found: Mask = movable & (((variances[0] > OPEN**2) & ~absent) | (variances[1] > (_UNBOUNDED / 10) ** 2))
    for name, axis in space.law.exponents.items():
        if name in space.free and np.ptp(np.log(getattr(points, axis))) < ONE_VALUE:
            found[space.free.index(name)] = True
    return found


def open_constants(space: Coordinates, fitted: Floats, unknown: Mask) -> tuple[str, ...]:
    """The paper's constants that depend on an open value, as an amplitude does on its exponent."""
    if not unknown.any():
        return ()
    moved = space.raw(fitted + 0.01 * np.vstack([np.zeros(len(fitted)), np.eye(len(fitted))[unknown]]))
    return tuple(name for name, values in moved.items() if np.ptp(values) > 1e-9 * abs(values[0]))
