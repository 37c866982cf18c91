"""Slopes of the loss with no law assumed, and the compute-optimal frontier read off them.

Two smoothers of ln L over (ln N, ln T), after Videau et al., arXiv 2608.07222.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats
from ...errors import NotEnoughData
from ...fitting.gaussian_process import Part, Prior
from ...fitting.holdout import repeats_data
from ...fitting.regression import MOST_ROWS, Form, Rows, first_fit, regress
from ...laws.law import Symbols, Term
from ...threads import one_thread
from .evidence import Evidence

# where (points, 2) -> ln L and its derivatives by ln N, ln T and both; (4, points)
Smoother = Callable[[Floats], Floats]

# A local quadratic has six coefficients; this leaves as many again to spare.
FEWEST_RUNS = 12
# Moving least squares leans on this share of the runs around each point.
NEIGHBOURS = 0.15
# The Gaussian process bends a plane. The study rescales each bend's size in log loss, and the noise; lengths
# are in e-folds.
BENDS, NOISE = {"broad": (1.0, 30.0), "local": (0.003, 6.0)}, 0.005
# Its slopes are central differences over this many e-folds each way.
STEP = 0.05
FRONTIER_BUDGETS, FRONTIER_SIZES = 12, 40


@dataclass(frozen=True, eq=False)
class Slopes:
    """Arrays hold a value for each run, or for each budget with an optimum among the runs."""

    method: str
    params: Floats
    seen: Floats
    by_params: Floats  # d ln L / d ln N
    by_seen: Floats  # d ln L / d ln T
    mixed: Floats  # d2 L / d ln N d ln T, which is zero under Chinchilla's law
    frontier_params: Floats
    frontier_seen: Floats
    # Of the best seen per parameter against compute; None with under three budgets.
    ratio_exponent: float | None


@one_thread()
def model_free_slopes(evidence: Evidence) -> list[Slopes]:
    """From the single-epoch runs, by moving least squares and by a Gaussian process."""
    rows = np.flatnonzero(~repeats_data(evidence.points))
    once = evidence[np.sort(np.random.default_rng(0).permutation(rows)[:MOST_ROWS])]
    where, log_loss = np.log([once.points.params, once.points.seen]).T, np.log(once.loss)
    if len(once) < FEWEST_RUNS or np.linalg.matrix_rank(_quadratic(where - where.mean(axis=0)), 1e-3) < 6:
        raise NotEnoughData(
            f"slopes need {FEWEST_RUNS} single-epoch runs over three or more sizes and lengths; "
            f"this study has {len(once)}"
        )
    smoothers = {"moving least squares": _moving_least_squares, "Gaussian process": _gaussian_process}
    return [_read(method, make(where, log_loss), where) for method, make in smoothers.items()]


def _quadratic(offsets: Floats) -> Floats:
    n, t = np.moveaxis(offsets, -1, 0)
    return np.stack([np.ones_like(n), n, t, n * t, n * n, t * t], axis=-1)


def _moving_least_squares(where: Floats, log_loss: Floats) -> Smoother:
    nearest = max(FEWEST_RUNS, round(NEIGHBOURS * len(where))) - 1

    def smooth(at: Floats) -> Floats:
        offsets = where - at[:, None]
        squared = np.vecdot(offsets, offsets)
        # The floor keeps far sizes in view where near ones alone could not fix a curvature.
        weights = np.exp(-2 * squared / (np.sort(squared)[:, [nearest]] + 0.2)) + 1e-9
        basis = _quadratic(offsets)
        weighted = basis.mT * weights[:, None]
        coefficients: Floats = np.linalg.solve(weighted @ basis, (weighted @ log_loss)[..., None])[:, :4, 0].T
        return coefficients

    return smooth


class _Plane(Form):
    def formula(self, c: Symbols, inputs: Floats) -> Term:
        return c.level + c.by_params * inputs[:, 0] + c.by_seen * inputs[:, 1]

    def with_errors(self, linear: Prior, values: Floats) -> Prior:
        ones = np.ones((1, len(linear)))
        parts = {name: Part(linear.inputs / length, size * ones) for name, (size, length) in BENDS.items()}
        return replace(linear, parts=parts, noises=NOISE**2 * ones)


def _gaussian_process(where: Floats, log_loss: Floats) -> Smoother:
    centre = where.mean(axis=0)
    plane = _Plane(("level", "by_params", "by_seen"), np.array([log_loss.mean(), 0, 0]), np.ones(3))
    rows = Rows.exact(where - centre, log_loss, map(str, range(len(where))))
    fitted = regress(plane, first_fit(plane, rows.inputs, log_loss), rows)
    corners = STEP * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])

    def smooth(at: Floats) -> Floats:
        around = [fitted.posterior.mean(fitted.prior(plane, at - centre + corner)) for corner in corners]
        return np.asarray(np.linalg.solve(_quadratic(corners)[:, :4], around))

    return smooth


def _read(method: str, smooth: Smoother, where: Floats) -> Slopes:
    level, by_params, by_seen, both = smooth(where)
    n, t = _frontier(smooth, where)
    exponent = float(np.polyfit(n + t, t - n, 1)[0]) if len(n) >= 3 else None
    mixed = np.exp(level) * (both + by_params * by_seen)
    params, seen = np.exp(where.T)
    return Slopes(method, params, seen, by_params, by_seen, mixed, np.exp(n), np.exp(t), exponent)


def _frontier(smooth: Smoother, where: Floats) -> Floats:
    """Along each equal-compute line, inside the runs, the lowest point at which the two slopes are equal."""
    from scipy.spatial import Delaunay

    hull, work, optima = Delaunay(where), where.sum(axis=1), []
    sizes = np.linspace(where[:, 0].min(), where[:, 0].max(), FRONTIER_SIZES)
    for budget in np.linspace(work.min(), work.max(), FRONTIER_BUDGETS + 2)[1:-1]:
        line = np.c_[sizes, budget - sizes]
        line = line[hull.find_simplex(line) >= 0]
        level, by_params, by_seen, _ = smooth(line)
        gap = by_params - by_seen
        crossings = np.flatnonzero((gap[:-1] < 0) & (gap[1:] >= 0))
        if len(crossings):
            at = crossings[level[crossings].argmin()]
            optima.append(line[at] + (line[at + 1] - line[at]) * gap[at] / (gap[at] - gap[at + 1]))
    return np.reshape(optima, (-1, 2)).T
