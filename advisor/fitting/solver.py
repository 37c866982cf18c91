"""Bounded Huber regression for many starts or resamples at once, by damped Gauss-Newton steps."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..data.arrays import Floats, Mask
from ..laws.law import Model

# No value moves further in one step. Values are logs or exponents, so this is a long way.
LONGEST_STEP = 3.0
# Damping this high means that no step helps any more.
STALLED = 1e7


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the sum of Huber losses of `residuals`; `delta` is one number, or one a row.

    The solver overwrites the arrays that `residuals` returns.
    """

    residuals: Model
    lower: Floats
    upper: Floats
    delta: float | Floats = np.inf
    movable: Mask | bool = True


@dataclass(frozen=True, eq=False)
class Solution:
    values: Floats  # (batch, constants)
    cost: Floats  # (batch,)

    def best(self, count: int = 1) -> Floats:
        return self.values[np.argsort(self.cost)[:count]]


def huber(residuals: Floats, delta: float | Floats) -> Floats:
    pull = np.clip(residuals, -delta, delta)
    loss: Floats = pull * (residuals - pull / 2)
    return loss


@cache
def spread_evenly(count: int, dimensions: int) -> Floats:
    """Low-discrepancy points in the unit cube, the first at its centre.

    An additive recurrence; importing SciPy's Sobol generator takes as long as a hundred fits.
    """
    root = 2.0
    for _ in range(20):
        root = (1 + root) ** (1 / (dimensions + 1))
    strides: Floats = root ** -np.arange(1.0, dimensions + 1)
    return np.asarray((0.5 + np.outer(np.arange(count), strides)) % 1, dtype=float)


@np.errstate(all="ignore")
def solve(
    problem: Problem,
    starts: Floats,
    weights: Floats | None = None,
    *,
    steps: int = 200,
    tolerance: float = 1e-9,
    first_damping: float = 1.0,
) -> Solution:
    """Descend from every start. `weights` is (batch, rows); `tolerance` is a share of the cost."""
    values = starts.clip(problem.lower, problem.upper)
    damping = np.full(len(values), first_damping)
    cost, system = _expand(problem, values, weights, damping)
    solution = Solution(values.copy(), cost.copy())
    moving = np.arange(len(values))
    for _ in range(steps):
        step = _step(problem, values, system, damping)
        # Heavy damping shortens a step, so a short one proves nothing until the damping has fallen.
        promising = np.vecdot(step, system[:, :, -1]) > tolerance * cost + 1e-24
        going = (promising | (damping > 0.1)) & (damping < STALLED)
        if not going.all():
            solution.values[moving], solution.cost[moving] = values, cost
            if not going.any():
                return solution
            state = (moving, values, cost, system, damping, step)
            moving, values, cost, system, damping, step = (x[going] for x in state)
            weights = None if weights is None else weights[going]
        trial, eased = (values - step).clip(problem.lower, problem.upper), damping / 4 + 1e-8
        trial_cost, trial_system = _expand(problem, trial, weights, eased)
        worse = trial_cost >= cost
        trial[worse], trial_cost[worse], trial_system[worse] = values[worse], cost[worse], system[worse]
        eased[worse] *= 32
        values, cost, system, damping = trial, trial_cost, trial_system, eased
    solution.values[moving], solution.cost[moving] = values, cost
    return solution


def _expand(
    problem: Problem, values: Floats, weights: Floats | None, damping: Floats
) -> tuple[Floats, Floats]:
    """The cost, and its curvature with the gradient as one more column.

    Rows on the Huber loss's straight part have no curvature. They are lent their reweighted-least-squares
    curvature in proportion to the damping: safe far from the optimum, and Newton's method near it.
    """
    residuals, jacobian = problem.residuals(values)
    pull = residuals.clip(-problem.delta, problem.delta)
    bend = np.abs(residuals)
    curved = bend <= problem.delta
    np.divide(np.minimum(damping, 1.0, dtype=bend.dtype)[:, None] * problem.delta, bend, out=bend)
    np.maximum(bend.clip(0, 1, out=bend), curved.astype(bend.dtype), out=bend)
    residuals -= 0.5 * pull
    if weights is not None:
        pull *= weights
        bend *= weights
    cost = np.vecdot(pull, residuals).astype(float, copy=False)
    system = np.empty((len(values), len(jacobian), len(jacobian) + 1))
    system[:, :, -1] = np.vecdot(jacobian, pull).T
    jacobian *= np.sqrt(bend, out=bend)
    system[:, :, :-1] = jacobian.transpose(1, 0, 2) @ jacobian.transpose(1, 2, 0)
    if not math.isfinite(cost @ cost + np.vdot(system, system)):
        broken = ~np.isfinite(cost + system.sum(axis=(1, 2)))
        cost[broken], system[broken] = np.inf, 0.0
    return cost, system


def _step(problem: Problem, values: Floats, system: Floats, damping: Floats) -> Floats:
    """The damped Newton step, to be subtracted. Values pressed against a bound stay where they are."""
    free = problem.movable & (values != np.where(system[:, :, -1] > 0, problem.lower, problem.upper))
    system = system * free[:, :, None]  # zero rows make those steps zero
    diagonal = system.reshape(len(system), -1)[:, :: system.shape[2] + 1]
    diagonal += ((damping * damping * 1e-3 + 1e-14) * diagonal.sum(axis=1) + 1e-100)[:, None]
    step: Floats = np.linalg.solve(system[:, :, :-1], system[:, :, -1:])[:, :, 0] * free
    step *= LONGEST_STEP / np.abs(step).max(axis=1, keepdims=True, initial=LONGEST_STEP)
    return step
