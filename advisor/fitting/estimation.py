"""A published law's constants, by its paper's objective and stages, with a bootstrap over runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..data.arrays import Floats, Ints, Mask, Points
from ..errors import AdvisorError, NotEnoughData
from ..laws.law import Law
from .coordinates import Coordinates
from .holdout import repeats_data
from .identifiability import open_constants, open_values
from .objectives import Protocol, dominated_pairs, log_residuals, pair_differences, with_floor_prior
from .solver import Problem, solve, spread_evenly

# Each heat's rows, least Huber delta and steps. The first has a loss smooth enough to converge in a few.
HEATS = ((64, 0.02, 8), (512, 0.0, 80))
# A heat keeps one start in this many, and at least this many.
ONE_SURVIVOR_IN, FINALISTS = 6, 2
# Finalists are already close to an optimum, so they start less damped.
POLISH_DAMPING = 0.25
# Resampling moves the cost by about constants / rows of itself, so a draw can stop at a small part of that.
DRAW_TOLERANCE, DRAW_STEPS = 0.01, 60
# The more rows, the nearer a resample's optimum is to the fit's: its damping starts at this / rows.
NEAR_DAMPING = 20
# More rows than this add time to a bootstrap, and little to its shape.
MOST_RESAMPLED = 4000
# Residuals in one block of resamples; more, and the Jacobian falls out of the processor's cache.
BLOCK = 25_000
# Resamples use single precision, which is twice as fast, once rows miss by thousands of times its rounding.
SINGLE_PRECISION_COST = 1e-7


@dataclass(frozen=True, eq=False)
class Estimate:
    draws: dict[str, Floats]  # each (1 + draws,): the fit, then the resamples
    at_bound: tuple[str, ...]
    not_identified: tuple[str, ...] = ()

    @property
    def constants(self) -> dict[str, Floats]:
        """The draws, with NaN for a constant whose value is one of many that fit the runs equally well."""
        return {name: x * np.nan if name in self.not_identified else x for name, x in self.draws.items()}


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows to fit, and how often each resample draws each run."""

    points: Points
    loss: Floats
    run: Ints
    counts: Ints  # (draws, runs resampled), which are the first runs by number

    def __getitem__(self, rows: Mask | Ints) -> Sample:
        return Sample(self.points[rows], self.loss[rows], self.run[rows], self.counts)


def resample(points: Points, loss: Floats, run: Ints, draws: int) -> Sample:
    """One run's points are correlated, so whole runs are drawn."""
    runs, random = int(run.max()) + 1, np.random.default_rng(0)
    if draws and len(run) > MOST_RESAMPLED:
        run, runs = random.permutation(runs)[run], runs * MOST_RESAMPLED // len(run)
    picks = random.integers(runs, size=(draws, runs)) + runs * np.arange(draws)[:, None]
    return Sample(points, loss, run, np.bincount(picks.ravel(), minlength=draws * runs).reshape(draws, runs))


def estimate(law: Law, sample: Sample, protocol: Protocol) -> Estimate:
    _check(law, sample.points, protocol)
    space = Coordinates.centred(law, sample.points, sample.loss, protocol.hold)
    runs, resampled = int(sample.run.max()) + 1, sample.counts.shape[1]
    if resampled == runs:
        values, unknown = _fit(space, sample, protocol)
    else:
        # A large study is fitted whole but resampled in part; the spread shrinks by the root of that share.
        whole, unknown = _fit(space, replace(sample, counts=np.empty((0, runs), dtype=int)), protocol)
        part, _ = _fit(space, sample[sample.run < resampled], protocol)
        shrunk = np.clip(whole + (part - part[0]) * np.sqrt(resampled / runs), *space.limits[2:])
        values = np.vstack([whole, part[1:]]) if unknown.any() else shrunk
    pinned = ((values[0] <= space.limits[2]) | (values[0] >= space.limits[3])) & ~unknown
    at_bound = tuple(np.array(space.free)[pinned].tolist())
    return Estimate(space.raw(values), at_bound, open_constants(space, values[0], unknown))


def _first_stage(space: Coordinates, sample: Sample, protocol: Protocol) -> dict[str, tuple[Floats, bool]]:
    """The base law's values and whether each is open, where the paper fits it first and the runs allow it."""
    base = space.law.base
    if base is None or protocol.joint or protocol.pairs:
        return {}
    once = sample[~repeats_data(sample.points)]
    refitted = space.law.refitted
    space = Coordinates(base, space.units, {k: v for k, v in space.held.items() if k in base.constants})
    if set(space.free) <= set(refitted) or not _fixes_base(base, once.points):
        return {}
    values, unknown = _fit(space, once, protocol)
    return {name: (values[:, at], unknown[at]) for at, name in enumerate(space.free) if name not in refitted}


def _fit(space: Coordinates, sample: Sample, protocol: Protocol) -> tuple[Floats, Mask]:
    """Values for the fit and then each resample, and which of them the runs leave open."""
    frozen = _first_stage(space, sample, protocol)
    delta = protocol.huber_delta or space.law.huber_delta
    problem, runs = _objective(space, sample, protocol, delta)
    fixed = np.array([name in frozen for name in space.free])
    problem = replace(problem, movable=problem.movable & ~fixed)
    given = np.array([x for x, _ in frozen.values()]).reshape(len(frozen), 1 + len(sample.counts)).T
    starts = space.starts()
    starts[:, fixed] = given[0]
    fitted = solve(problem, _finalists(space, sample, starts, delta, ~fixed), first_damping=POLISH_DAMPING)
    if not np.isfinite(fitted.cost).any():
        raise AdvisorError(
            f"{space.law.name} gives no positive, finite loss at any start; check its constants' ranges"
        )
    values = np.repeat(fitted.best(), len(given), axis=0)
    values[:, fixed] = given
    unknown = open_values(space, problem, sample.points, values[0])
    damping, block = min(NEAR_DAMPING / runs.shape[1], POLISH_DAMPING), BLOCK
    plain = space.law.derivatives and not (space.held or protocol.pairs or protocol.floor_prior)
    if unknown.any():  # from one start, every resample would end at the same arbitrary value
        low, high = space.limits[:2, unknown]
        values[1:, unknown], damping = low + (high - low) * spread_evenly(len(given) - 1, len(low)), 1.0
    elif plain and len(sample.counts) and fitted.cost.min() > SINGLE_PRECISION_COST * runs.shape[1]:
        single = log_residuals(space, sample.points, sample.loss, delta, single=True)
        problem, block = replace(single, movable=problem.movable), 2 * BLOCK
    for rows, weights in _resample_blocks(sample.counts, runs, block, bool(protocol.floor_prior)):
        values[1:][rows] = solve(
            problem,
            values[1:][rows],
            weights,
            steps=DRAW_STEPS,
            tolerance=DRAW_TOLERANCE / runs.shape[1],
            first_damping=damping,
        ).values
    if protocol.pairs:
        _set_floor(space, sample, values)
        unknown[space.free.index("E")] = unknown.any()
    unknown[fixed] = [is_open for _, is_open in frozen.values()]
    return values, unknown


def _finalists(space: Coordinates, sample: Sample, starts: Floats, delta: float, movable: Mask) -> Floats:
    """The starts that survive heats on more and more of the rows."""
    order = np.random.default_rng(0).permutation(len(sample.loss))
    for rows, least_delta, steps in HEATS:
        if len(starts) > FINALISTS:
            few = sample[order[:rows]]
            problem = log_residuals(space, few.points, few.loss, max(delta, least_delta))
            heat = solve(replace(problem, movable=movable), starts, steps=steps)
            starts = heat.best(max(len(starts) // ONE_SURVIVOR_IN, FINALISTS))
    return starts


def _resample_blocks(
    counts: Ints, runs: Ints, residuals: int, has_prior: bool
) -> Iterator[tuple[slice, Floats]]:
    """Which resamples are in each block, and how often each of them draws each residual."""
    size = max(residuals // runs.shape[1], 1)
    for at in range(0, len(counts), size):
        weights = counts[at : at + size].astype(np.float32).take(runs, axis=1).prod(axis=1)
        yield slice(at, at + size), np.c_[weights, np.ones(len(weights))] if has_prior else weights


def _objective(space: Coordinates, sample: Sample, protocol: Protocol, delta: float) -> tuple[Problem, Ints]:
    """The problem, and the run or pair of runs behind each residual, (1 or 2, residuals)."""
    if protocol.pairs:
        pairs = dominated_pairs(sample.points)
        if len(pairs[0]) <= len(space.free):
            raise NotEnoughData("too few runs are both larger and longer than another; add some that are")
        return pair_differences(space, sample.points, sample.loss, delta, pairs), sample.run[np.array(pairs)]
    problem = log_residuals(space, sample.points, sample.loss, delta)
    if protocol.floor_prior:
        problem = with_floor_prior(problem, space, protocol.floor_prior * sample.loss.min(), len(sample.loss))
    return problem, sample.run[None]


def _set_floor(space: Coordinates, sample: Sample, values: Floats) -> None:
    """Pairs leave E open; it becomes the median remainder."""
    column, model = space.free.index("E"), space.model(sample.points)
    counts = np.vstack([np.ones(sample.counts.shape[1], dtype=int), sample.counts])
    for row, drawn in zip(values, counts, strict=True):
        remainder = sample.loss / space.units[2] - np.exp(model(row[None])[0][0])
        floor = np.exp(row[column]) + np.median(np.repeat(remainder, drawn[sample.run]))
        row[column] = max(np.log(max(floor, 1e-300)), space.limits[2, column])


def _check(law: Law, points: Points, protocol: Protocol) -> None:
    if unknown := protocol.hold.keys() - law.constants.keys():
        raise AdvisorError(f"{law.name} has no constant {min(unknown)}; it has {', '.join(law.constants)}")
    for name, value in protocol.hold.items():
        if not np.isfinite(value) or (law.constants[name].log and value <= 0):
            raise AdvisorError(f"{name} cannot be held at {value}; give a finite value in the law's range")
    needed = len(law.constants) - len(protocol.hold)
    if not needed:
        raise AdvisorError(f"every constant of {law.name} is held, so there is nothing to fit")
    if (protocol.pairs or protocol.floor_prior) and ("E" not in law.constants or "E" in protocol.hold):
        raise AdvisorError(f"dominated pairs and the prior on E need a fitted E, which {law.name} lacks")
    if protocol.pairs and (protocol.floor_prior or "L0" in law.constants):
        raise AdvisorError("dominated pairs need an E that cancels: no prior on it, and a law that adds it")
    distinct = _distinct(law, points, needed + 1)
    if distinct <= needed:
        raise NotEnoughData(
            f"{law.name} has {needed} constants and needs {needed + 1} runs "
            f"that differ in size, data or length; there {'is' if distinct == 1 else 'are'} {distinct}"
        )
    if law.needs_repeats and not repeats_data(points).any():
        raise NotEnoughData(
            f"{law.name} describes repeated data, and no run has passed one epoch; add one that does"
        )


def _distinct(law: Law, points: Points, enough: int) -> int:
    found = set()
    for point in zip(*law.arguments(points), strict=True):
        found.add(point)
        if len(found) == enough:
            break
    return len(found)


def _fixes_base(base: Law, points: Points) -> bool:
    """A power law with a floor needs three values on its axis."""
    enough = len(base.constants) + 1
    return _distinct(base, points, enough) == enough and all(
        len(np.unique(x)) >= 3 for x in (points.params, points.seen)
    )
