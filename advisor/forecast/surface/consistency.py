"""Whether runs agree well enough for one law to describe them. Runs of unrelated tasks do not."""

from __future__ import annotations

import numpy as np

from ...data.arrays import Floats
from ...fitting.gaussian_process import squared_distances
from .evidence import Evidence, lowest_in_cell, same_point

# Fewer runs cannot tell scatter from a steep surface, and a sample of this many rows measures it well.
FEWEST_RUNS, MOST_ROWS = 8, 300
NEIGHBOURS = 3
# Runs disagree when a third of their neighbours are this far from them in log loss, and also by this share
# of the whole study's spread. The bar is lower for twins, whose gap cannot be due to a steep surface.
# The tuning sweeps of benchmarks/sweeps and the public grids stay under both.
NEIGHBOUR_GAP, TWIN_GAP = (0.25, 0.7), (0.2, 0.35)
TWIN_DISTANCE = 0.15  # in e-folds
# Badly tuned runs trail the best one by a quarter or so; most runs of a study do not trail it by this factor.
HOPELESS = 3.0


def disagreement(every: Evidence, tuned: Evidence, slack: float = 0.0) -> float:
    """The usual gap in log loss between like runs, if it is too wide for one law; otherwise 0.

    `tuned` is what is left of `every` result for a fit. `slack` is a loss too small to measure well.
    """
    gap = _scatter(tuned, slack) if len(tuned.names) >= FEWEST_RUNS else 0.0
    return gap or (_trail(every, slack) if len(every.names) >= FEWEST_RUNS else 0.0)


def departures_from_trend(evidence: Evidence, slack: float = 0.0) -> Floats:
    """Log loss less a quadratic in the logs of size, data and epochs."""
    logs, log_loss, (first, second) = _place(evidence), np.log(evidence.loss + slack), np.triu_indices(3)
    design = np.column_stack([np.ones(len(logs)), logs, logs[:, first] * logs[:, second]])
    return np.asarray(log_loss - design @ np.linalg.lstsq(design, log_loss)[0])


def _place(evidence: Evidence) -> Floats:
    points = evidence.points
    logs = np.log([points.params, points.used, np.maximum(points.epochs, 1)]).T
    return np.asarray(logs - logs.mean(axis=0))


def _scatter(evidence: Evidence, slack: float) -> float:
    """The gap in log loss between neighbouring runs, if it is too wide; otherwise 0."""
    sample = evidence[np.random.default_rng(0).permutation(len(evidence))[:MOST_ROWS]]
    logs, misses = _place(sample), departures_from_trend(sample, slack)
    apart = np.where(sample.run[:, None] == sample.run, np.inf, squared_distances(logs, logs))
    # Runs of another mixture or base model may differ by any amount.
    kind = same_point(sample.points.at(np.ones(len(sample)), 1.0, 1.0))
    apart[kind[:, None] != kind] = np.inf
    nearest = np.argpartition(apart, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
    gaps, apart = np.abs(misses[:, None] - misses[nearest]), np.take_along_axis(apart, nearest, axis=1)
    gaps, twins = gaps[np.isfinite(apart)], gaps[apart < TWIN_DISTANCE**2]
    spread = np.log(sample.loss + slack).std()
    for pairs, (least, share) in ((gaps, NEIGHBOUR_GAP), (twins, TWIN_GAP)):
        if pairs.size >= NEIGHBOURS * FEWEST_RUNS:
            gap = float(np.sort(pairs, axis=None)[2 * pairs.size // 3])
            if gap > max(least, share * spread):
                return gap
    return 0.0


def _trail(evidence: Evidence, slack: float) -> float:
    """How far, in log loss, half of the results trail the best at their point, if hopelessly; otherwise 0."""
    cell, log_loss = same_point(evidence.points), np.log(evidence.loss + slack)
    trail = float(np.sort(log_loss - lowest_in_cell(cell, log_loss))[len(cell) // 2])
    return trail if trail > np.log(HOPELESS) else 0.0
