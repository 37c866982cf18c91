"""What a published law's fit minimises."""

from dataclasses import dataclass, field

import numpy as np

from ..data.arrays import Floats, Ints, Points
from ..errors import AdvisorError
from .coordinates import Coordinates
from .solver import Problem

# Pairs grow with the square of the runs; a seeded sample of this many fixes the shape as well.
MOST_PAIRS = 4000
# E at 1/e of its prior floor costs as much as every run missing by this much in log loss.
FLOOR_PRIOR_STRENGTH = 0.05


@dataclass(frozen=True)
class Protocol:
    """How a named law is fitted. The defaults are its paper's."""

    huber_delta: float | None = None
    # Fit a two-stage law's constants all at once.
    joint: bool = False
    # Fit the shape on loss differences of dominated pairs, where E cancels.
    pairs: bool = False
    # A one-sided prior: E under this share of the lowest loss is penalised in log space.
    floor_prior: float | None = None
    # Constants to keep at given values, in raw units.
    hold: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.huber_delta is not None and not self.huber_delta > 0:
            raise AdvisorError(f"the Huber delta must be positive, such as 0.001, not {self.huber_delta}")
        if self.floor_prior is not None and not 0 < self.floor_prior <= 1:
            raise AdvisorError(
                f"the prior on E is a share of the lowest loss, such as 0.5, not {self.floor_prior}"
            )


def log_residuals(
    space: Coordinates, points: Points, loss: Floats, delta: float, single: bool = False
) -> Problem:
    model, observed = space.model(points, single), np.log(loss / space.units[2])

    def residuals(values: Floats) -> tuple[Floats, Floats]:
        fitted, jacobian = model(values)
        fitted -= observed.astype(fitted.dtype, copy=False)
        return fitted, jacobian

    return Problem(residuals, space.limits[2], space.limits[3], delta)


def with_floor_prior(problem: Problem, space: Coordinates, floor: float, rows: int) -> Problem:
    """Adds one residual, which is zero while E is at least `floor`."""
    column, limit = space.free.index("E"), np.log(floor / space.units[2])
    weight = np.sqrt(2 * rows * FLOOR_PRIOR_STRENGTH * min(FLOOR_PRIOR_STRENGTH, float(problem.delta)))

    def residuals(values: Floats) -> tuple[Floats, Floats]:
        misses, jacobian = problem.residuals(values)
        shortfall = np.minimum(values[:, [column]] - limit, 0.0)
        slope = np.zeros((len(jacobian), len(values), 1))
        slope[column] = weight * (shortfall < 0)
        return np.hstack([misses, weight * shortfall]), np.concatenate([jacobian, slope], axis=2)

    return Problem(residuals, problem.lower, problem.upper, np.r_[np.full(rows, problem.delta), np.inf])


def dominated_pairs(points: Points) -> tuple[Ints, Ints]:
    """Pairs in which the first run has at least the size and the data of the second."""
    count = len(points)
    if count**2 <= 100 * MOST_PAIRS:
        first, second = np.indices((count, count)).reshape(2, -1)
    else:
        first, second = np.random.default_rng(0).integers(count, size=(2, 100 * MOST_PAIRS))
    lead = np.array([axis[first] - axis[second] for axis in (points.params, points.used, points.seen)])
    dominated = np.flatnonzero((lead >= 0).all(axis=0) & lead.any(axis=0))
    chosen = np.random.default_rng(0).permutation(dominated)[:MOST_PAIRS]
    return first[chosen], second[chosen]


def pair_differences(
    space: Coordinates, points: Points, loss: Floats, delta: float, pairs: tuple[Ints, Ints]
) -> Problem:
    model, observed = space.model(points), loss / space.units[2]
    first, second = pairs

    def residuals(values: Floats) -> tuple[Floats, Floats]:
        log_loss, jacobian = model(values)
        fitted = np.exp(log_loss)
        miss, slope = fitted - observed, jacobian * fitted
        return miss[:, first] - miss[:, second], slope[:, :, first] - slope[:, :, second]

    return Problem(residuals, space.limits[2], space.limits[3], delta, np.array(space.free) != "E")
