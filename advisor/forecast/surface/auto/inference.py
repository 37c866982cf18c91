"""Fitting `auto`: a robust first fit, then rounds that settle constants, variances and outliers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ....data.arrays import Floats, Ints, Points
from ....fitting.gaussian import JITTER, inverse_root, outlier_variance, variance_step, with_priors
from ....fitting.solver import Problem, solve, spread_evenly
from ....threads import one_thread
from ..evidence import Evidence
from .calibration import CALIBRATION, Calibration
from .condensing import MOST_ROWS, Observed, condense
from .form import Form
from .posterior import AutoSurface
from .process import Process, SurfaceFeatures

# The first fit: its starts and steps, the log-loss error it expects, and how many independent rows
# it takes the study to be worth, since the form's errors are correlated.
STARTS, FIRST_STEPS, FIRST_ERROR, FIRST_ROWS = 12, 15, 0.03, 30
# Held-out error stops improving after about this many rounds.
ROUNDS = 6
# In a study that is condensed, the first fit and the first half of the rounds take a sample of this many
# rows. That halves the time, and held-out error stays within 2% of what it is with all of them.
SAMPLE = 150
# A round moves the constants by this many steps.
ROUND_STEPS = 3
# A refit keeps the earlier constants until this share of the rows is new, or one is this many standard
# deviations off, or they ask a constant to move by this many prior standard deviations.
MOST_UNSETTLED, MOST_SURPRISING, LONGEST_MOVE = 0.1, 4.0, 0.75
# This share of the noise's variance is the run's seed, which all of its rows have in common.
SEED_SHARE = 0.6


def belief(evidence: Evidence, around: Points, ceiling: float | None = None) -> AutoSurface:
    """The surface from any number of runs; with none, the priors alone, centred on `around`."""
    if len(evidence):
        return fit_auto(evidence, ceiling)
    form = Form.around(around, evidence.loss, ceiling, CALIBRATION)
    values, nothing = np.zeros(len(form.mean)), np.zeros(0)
    observed = condense(evidence, form, values)
    features = SurfaceFeatures.of(form, values, observed.inputs)
    conditioned = nothing, np.zeros((0, 0)), nothing
    process, widths = _process(CALIBRATION), _widths(CALIBRATION, form, 0)
    return AutoSurface(form, values, process, features, observed, *conditioned, *widths)


@one_thread()
def fit_auto(
    evidence: Evidence, ceiling: float | None, calibration: Calibration = CALIBRATION
) -> AutoSurface:
    form = Form.around(evidence.points, evidence.loss, ceiling, calibration)
    values = _first_fit(form, evidence)
    observed = condense(evidence, form, values)
    base, log_factors = _process(calibration), np.zeros(len(calibration.amplitudes) + 1)
    outliers = _first_outliers(form, values, base, observed, 2 * calibration.outlier)
    every = np.arange(len(outliers))
    early = _sample(len(every), SAMPLE) if len(evidence) > MOST_ROWS else every
    for turn in range(ROUNDS):
        if turn in (0, ROUNDS // 2):
            rows = every if turn else early
            some = observed[rows]
            correlation, fixed = noise_correlation(some), some.shared @ some.shared.T
            parts = np.empty((len(log_factors), *fixed.shape))
        features = SurfaceFeatures.of(form, values, some.inputs)
        _fill(parts, base.scaled(log_factors), features, correlation)
        covariance = _weighted(parts, np.ones(len(parts)), fixed)
        covariance += features.slopes.T @ features.slopes
        whitener = inverse_root(covariance, outliers[rows] + some.doubt)
        precision = whitener.T @ whitener
        pull = precision @ (some.log_loss - features.prior_mean)
        step = variance_step(
            parts, precision, pull, log_factors, calibration.shared_spread, calibration.own_spread
        )
        log_factors += step
        if turn:  # until the variances have moved once, every row of a noisy study looks like an outlier
            outliers[rows] = outlier_variance(precision, pull, outliers[rows], calibration.outlier)
        whitener = inverse_root(_weighted(parts, np.exp(step), fixed), outliers[rows] + some.doubt)
        problem = _problem(form, some.inputs, some.log_loss, whitener.T.__rmatmul__)
        values = solve(problem, values[None], steps=ROUND_STEPS, tolerance=1e-3).values[0]
    return _condition(form, values, base.scaled(log_factors), observed, outliers, calibration)


@one_thread()
def refit_auto(evidence: Evidence, ceiling: float | None, previous: AutoSurface) -> AutoSurface:
    """Conditions on every run afresh, and re-estimates the rest only when the new runs call for it."""
    observed = condense(evidence, previous.form, previous.observed.pooled_by)
    known = dict(zip(previous.observed.names, previous.outlier_variance, strict=True))
    outliers = np.array([known.get(name, np.nan) for name in observed.names])
    new = int(np.isnan(outliers).sum())
    unsettled = previous.unsettled + max(new, len(known) - len(outliers) + new)
    if ceiling == previous.form.ceiling and unsettled <= MOST_UNSETTLED * len(outliers):
        surface = _condition(
            previous.form, previous.values, previous.process, observed, np.nan_to_num(outliers), CALIBRATION
        )
        surprises = surface.pull / np.linalg.norm(surface.whitener, axis=0)
        moves = surface.features.slopes @ surface.pull - previous.features.slopes @ previous.pull
        if np.abs(surprises).max() <= MOST_SURPRISING and np.abs(moves).max() <= LONGEST_MOVE:
            return replace(surface, unsettled=unsettled)
    return fit_auto(evidence, ceiling)


def _process(calibration: Calibration) -> Process:
    return Process(calibration.amplitudes, calibration.inverse_lengths, calibration.noise[0])


def study_traits(form: Form, rows: int) -> Floats:
    """The columns of `Calibration.log_factors`. Params per unique has no bound, so it is squashed."""
    large, ratio, *others = form.traits[1:]
    return np.array([1.0, large, np.tanh(ratio / 3), *others, np.log(max(rows, 5) / 40)])


def _widths(calibration: Calibration, form: Form, rows: int) -> tuple[Floats, Floats]:
    """The surface's `drift` and `widening`."""
    logs = calibration.log_factors @ study_traits(form, rows)
    return calibration.drift * np.exp(logs[3]), logs[:3]


def noise_correlation(observed: Observed) -> Floats:
    run = np.unique(observed.runs, return_inverse=True)[1]
    correlation = SEED_SHARE * (run[:, None] == run) + (1 - SEED_SHARE) * np.eye(len(run))
    return np.asarray(correlation / np.sqrt(np.outer(observed.pooled, observed.pooled)))


def _fill(parts: Floats, process: Process, features: SurfaceFeatures, correlation: Floats) -> None:
    """With the rows' covariance under each part of the residual, and last under the noise."""
    process.fill(parts[:-1], features)
    spread = np.sqrt(process.noise(features))
    np.multiply(correlation, np.outer(spread, spread), out=parts[-1])


def _weighted(parts: Floats, factors: Floats, fixed: Floats) -> Floats:
    total = np.tensordot(factors, parts, 1)
    total += fixed
    return total


def _sample(count: int, most: int) -> Ints:
    return np.random.default_rng(0).permutation(count)[:most]


def _first_fit(form: Form, evidence: Evidence) -> Floats:
    rows = _sample(len(evidence), SAMPLE if len(evidence) > MOST_ROWS else MOST_ROWS)
    error = np.hypot(FIRST_ERROR * np.sqrt(max(len(rows) / FIRST_ROWS, 1)), evidence.doubt[rows])
    inputs, log_loss = form.inputs(evidence.points[rows]), np.log(evidence.loss[rows])
    problem = _problem(form, inputs, log_loss, lambda misses: misses / error)
    problem = replace(problem, delta=np.r_[np.ones(len(rows)), np.full(len(form.mean), np.inf)])
    starts = 2 * spread_evenly(STARTS, len(form.mean)) - 1
    values: Floats = solve(problem, starts, steps=FIRST_STEPS, tolerance=1e-3).best()[0]
    return values


def _first_outliers(form: Form, values: Floats, process: Process, observed: Observed, limit: float) -> Floats:
    """Runs far above the first fit start out doubted, or together they would pass for a noisy study."""
    misses = observed.log_loss - form.log_loss(values, observed.inputs)
    expected = (
        np.linalg.norm(process.amplitudes @ SurfaceFeatures.of(form, values, observed.inputs).shares, axis=0)
        + JITTER
    )
    spread = expected * 1.5 * np.median(np.abs(misses) / expected)
    return np.where(misses > limit * spread, misses**2, 0.0)


def _problem(form: Form, inputs: Floats, log_loss: Floats, whiten: Callable[[Floats], Floats]) -> Problem:
    return with_priors(lambda values: form.evaluate(values, inputs)[:2], form.spread, log_loss, whiten)


def _condition(
    form: Form,
    values: Floats,
    process: Process,
    observed: Observed,
    outliers: Floats,
    calibration: Calibration,
) -> AutoSurface:
    features = SurfaceFeatures.of(form, values, observed.inputs)
    spread = np.sqrt(process.noise(features))
    covariance = process.covariance(features, features) + observed.shared @ observed.shared.T
    covariance += noise_correlation(observed) * np.outer(spread, spread)
    whitener = inverse_root(covariance, outliers + observed.doubt)
    surprise = whitener @ (observed.log_loss - features.prior_mean)
    widths = _widths(calibration, form, len(outliers))
    return AutoSurface(form, values, process, features, observed, outliers, whitener, surprise, *widths)
