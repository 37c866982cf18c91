"""Slopes of the loss with no law assumed, and the compute-optimal frontier read off them.

Two smoothers of ln L over (ln N, ln T), after Videau et al., arXiv 2608.07222.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats
from ...errors import NotEnoughData
from ...fitting.holdout import repeats_data
from .evidence import Evidence

# where (points, 2) -> ln L and its derivatives by ln N, ln T and both; (4, points)
Smoother = Callable[[Floats], Floats]

# A local quadratic has six coefficients; this leaves as many again to spare.
FEWEST_RUNS = 12
# Both smoothers cost more than linear time, and a sample of this size fixes the slopes well.
MOST_RUNS = 400
# Moving least squares leans on this share of the runs around each point.
NEIGHBOURS = 0.15
# The Gaussian process takes the likeliest of these lengths, in e-folds, and shares of noise.
LENGTHS, NOISES = (1.0, 2.0, 4.0, 8.0), np.geomspace(1e-8, 1e-1, 15)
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


def model_free_slopes(evidence: Evidence) -> list[Slopes]:
    """From the single-epoch runs, by moving least squares and by a Gaussian process."""
    rows = np.flatnonzero(~repeats_data(evidence.points))
    once = evidence[np.sort(np.random.default_rng(0).permutation(rows)[:MOST_RUNS])]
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


def _gaussian_process(where: Floats, log_loss: Floats) -> Smoother:
    squared, centred = ((where - where[:, None]) ** 2).sum(axis=2), log_loss - log_loss.mean()
    options = []
    for length in LENGTHS:
        strengths, directions = np.linalg.eigh(np.exp(-squared / (2 * length**2)))
        projected = centred @ directions
        for spectrum in strengths + NOISES[:, None]:
            deviance = len(where) * np.log((projected**2 / spectrum).sum() + 1e-300) + np.log(spectrum).sum()
            options.append((deviance, length, directions @ (projected / spectrum)))
    _, length, weights = min(options, key=lambda option: option[0])

    def smooth(at: Floats) -> Floats:
        offsets = (where - at[:, None]) / length
        terms = np.exp(-np.vecdot(offsets, offsets) / 2) * weights
        smoothed: Floats = np.einsum("ijk,ij->ki", _quadratic(offsets / length)[..., :4], terms)
        smoothed[0] += log_loss.mean()
        return smoothed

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
