"""Semiparametric regression: a formula with priors on its constants, and a Gaussian process for its errors.

A robust first fit is followed by rounds that settle the variances, the outliers and the constants in turn.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

from ..data.arrays import Floats
from ..laws.law import Symbols, Term
from .autodiff import differentiate
from .gaussian_process import JITTER, Posterior, Prior, variance_step, whitener_of
from .solver import Problem, solve, spread_evenly

# Conditioning is cubic in the rows, and forecasts hardly improve past this many.
MOST_ROWS = 400
# The first fit: its starts and steps, the log-loss error it expects at most, and how many independent rows
# it takes the study to be worth, since the form's errors are correlated.
STARTS, FIRST_STEPS, FIRST_ERROR, FIRST_WORTH = 12, 15, 0.03, 30
# Held-out error stops improving after about this many rounds, each moving the constants by this many steps.
ROUNDS, ROUND_STEPS = 6, 3
# Constants stay within this many prior standard deviations.
FURTHEST = 8.0
# This share of the noise's variance is the run's seed, which all of its rows have in common.
SEED_SHARE = 0.6
# Studies differ from the prior's variances by a factor that all parts share, and one of each part's own;
# the standard deviations of the factors' logs.
SHARED_SPREAD, OWN_SPREAD = 2.0, 1.2
# A row this many standard deviations from what the others predict is given noise of its own.
OUTLIER = 3.0
# A refit keeps the earlier constants until this share of the rows is new, or one is this many standard
# deviations off, or they ask a constant to move by this many prior standard deviations.
MOST_UNSETTLED, MOST_SURPRISING, LONGEST_MOVE = 0.1, 4.0, 0.75


@dataclass(frozen=True, eq=False)
class Form(ABC):
    """A formula for the log loss. Its constants' `values` are in prior standard deviations from `mean`."""

    constants: tuple[str, ...]
    mean: Floats
    spread: Floats

    @abstractmethod
    def formula(self, c: Symbols, inputs: Floats) -> Term:
        """The log loss at each row of `inputs`."""

    @abstractmethod
    def with_errors(self, linear: Prior, values: Floats) -> Prior:
        """The linearised formula, with the parts and noises that describe what it gets wrong."""

    def starts(self) -> Floats:
        """The values from which the first fit descends; (starts, constants)."""
        return 2 * spread_evenly(STARTS, len(self.mean)) - 1

    def symbols(self, constants: Iterable[Term]) -> Symbols:
        return SimpleNamespace(**dict(zip(self.constants, constants, strict=True)))

    def log_loss(self, values: Floats, inputs: Floats) -> Floats:
        return np.asarray(self.formula(self.symbols(self.mean + self.spread * values), inputs))

    def evaluate(self, values: Floats, inputs: Floats) -> tuple[Floats, Floats]:
        """For a batch of values: the log loss, and its slope by each value; (constants, batch, rows)."""
        constants = list((self.mean + self.spread * values).T[:, :, None])
        fitted, slopes = differentiate(lambda traced: self.formula(self.symbols(traced), inputs), constants)
        slopes *= self.spread[:, None, None]
        return fitted, slopes

    def prior(self, values: Floats, inputs: Floats) -> Prior:
        """Linearised at `values`, which makes the doubt about the constants one more term of the process."""
        fitted, slopes = self.evaluate(values[None], inputs)
        linear = Prior(
            inputs, fitted[0] - values @ slopes[:, 0], slopes[:, 0], {}, np.zeros((0, len(inputs)))
        )
        return self.with_errors(linear, values)

    def sensitivity(self, at: Prior, names: Sequence[str]) -> Floats:
        """How much the log loss moves with each of these constants that the form has; (names, points)."""
        rows = [self.constants.index(name) for name in names if name in self.constants]
        return np.abs(at.slopes[rows]) / self.spread[rows, None]


@dataclass(frozen=True, eq=False)
class Rows:
    """What a form is fitted to."""

    inputs: Floats  # (rows, inputs)
    log_loss: Floats
    runs: tuple[str, ...]
    doubt: Floats  # added variance
    shared: Floats  # errors that rows have in common; (rows, errors)
    pooled: Floats  # divides the noise

    @classmethod
    def exact(cls, inputs: Floats, log_loss: Floats, runs: Iterable[str]) -> Rows:
        count = len(inputs)
        return cls(inputs, log_loss, tuple(runs), np.zeros(count), np.zeros((count, 0)), np.ones(count))

    @property
    def keys(self) -> list[tuple[str, bytes]]:
        """What tells a row from the others, in this fit and the next."""
        return [(run, inputs.tobytes()) for run, inputs in zip(self.runs, self.inputs, strict=True)]

    def noise_correlation(self) -> Floats:
        run = np.unique(self.runs, return_inverse=True)[1]
        correlation = SEED_SHARE * (run[:, None] == run) + (1 - SEED_SHARE) * np.eye(len(run))
        return np.asarray(correlation / np.sqrt(np.outer(self.pooled, self.pooled)))


@dataclass(frozen=True, eq=False)
class Regression:
    # The first fit's values. Callers choose rows by these, so that a refit chooses the same ones.
    start: Floats
    values: Floats
    log_factors: Floats  # on the variance of each part, then of each noise
    rows: Rows
    outliers: Floats  # each row's own further variance
    posterior: Posterior
    # Rows that came or went since the constants and variances were estimated.
    unsettled: int = 0

    def prior(self, form: Form, inputs: Floats) -> Prior:
        """What `posterior` is asked about these points."""
        return form.prior(self.values, inputs).scaled(self.log_factors)

    def without(self, run: str) -> Regression:
        rows = [row for row, name in enumerate(self.rows.runs) if name == run]
        return replace(self, posterior=self.posterior.without(rows)) if rows else self


def first_fit(form: Form, inputs: Floats, log_loss: Floats, doubt: Floats | float = 0.0) -> Floats:
    """The form alone, by a Huber loss from several starts. `doubt` is each row's own standard deviation."""
    count, rows = len(form.mean), np.random.default_rng(0).permutation(len(inputs))[:MOST_ROWS]
    if not len(rows):
        return np.zeros(count)
    usual = np.clip(log_loss.std() / 3, FIRST_ERROR / 10, FIRST_ERROR) * np.sqrt(
        max(len(rows) / FIRST_WORTH, 1)
    )
    error = np.hypot(usual, np.broadcast_to(doubt, len(inputs))[rows])
    problem = _problem(form, inputs[rows], log_loss[rows], lambda misses: misses / error)
    problem = replace(problem, delta=np.r_[np.ones(len(rows)), np.full(count, np.inf)])
    return np.asarray(solve(problem, form.starts(), steps=FIRST_STEPS, tolerance=1e-3).best()[0])


def regress(form: Form, start: Floats, rows: Rows) -> Regression:
    """From the first fit's values. With no rows, the priors alone."""
    values, prior = start, form.prior(start, rows.inputs)
    log_factors = np.zeros(len(prior.parts) + len(prior.noises))
    outliers = _first_outliers(rows.log_loss - form.log_loss(start, rows.inputs), prior)
    correlation, shared = rows.noise_correlation(), rows.shared @ rows.shared.T
    parts = np.empty((len(log_factors), *shared.shape))
    for turn in range(ROUNDS if len(prior) else 0):
        scaled = prior.scaled(log_factors)
        for covariance, part in zip(parts, scaled.parts.values(), strict=False):
            covariance[:] = part.covariance(part)
        for covariance, noise in zip(parts[len(scaled.parts) :], np.sqrt(scaled.noises), strict=True):
            covariance[:] = correlation * np.outer(noise, noise)
        total = parts.sum(axis=0) + shared + scaled.slopes.T @ scaled.slopes
        whitener = whitener_of(total, outliers + rows.doubt)
        precision = whitener.T @ whitener
        pull = precision @ (rows.log_loss - scaled.mean)
        step = variance_step(parts, precision, pull, log_factors, SHARED_SPREAD, OWN_SPREAD)
        log_factors += step
        if turn:  # until the variances have moved once, every row of a noisy study looks like an outlier
            outliers = _outliers(precision, pull, outliers)
        whitener = whitener_of(np.tensordot(np.exp(step), parts, 1) + shared, outliers + rows.doubt)
        problem = _problem(form, rows.inputs, rows.log_loss, whitener.T.__rmatmul__)
        values = solve(problem, values[None], steps=ROUND_STEPS, tolerance=1e-3).values[0]
        prior = form.prior(values, rows.inputs)
    posterior = _condition(prior.scaled(log_factors), rows, outliers)
    return Regression(start, values, log_factors, rows, outliers, posterior)


def updated(form: Form, previous: Regression, rows: Rows) -> Regression | None:
    """Conditioned on these rows with the earlier constants and variances; None if they call for new ones."""
    known = dict(zip(previous.rows.keys, previous.outliers, strict=True))
    outliers = np.array([known.get(key, np.nan) for key in rows.keys])
    new = int(np.isnan(outliers).sum())
    unsettled = previous.unsettled + max(new, len(known) - len(outliers) + new)
    if not len(outliers) or unsettled > MOST_UNSETTLED * len(outliers):
        return None
    outliers = np.nan_to_num(outliers)
    before, after = previous.posterior, _condition(previous.prior(form, rows.inputs), rows, outliers)
    moves = after.observed.slopes @ after.pull - before.observed.slopes @ before.pull
    if np.abs(after.surprises).max() > MOST_SURPRISING or np.abs(moves).max() > LONGEST_MOVE:
        return None
    return replace(previous, rows=rows, outliers=outliers, posterior=after, unsettled=unsettled)


def _condition(prior: Prior, rows: Rows, outliers: Floats) -> Posterior:
    noises = np.sqrt(prior.noises)
    covariance = prior.covariance(prior) + rows.shared @ rows.shared.T
    covariance += rows.noise_correlation() * (noises.T @ noises)
    return Posterior(prior, whitener_of(covariance, outliers + rows.doubt), rows.log_loss - prior.mean)


def _problem(form: Form, inputs: Floats, log_loss: Floats, whiten: Callable[[Floats], Floats]) -> Problem:
    """Whitened misses, followed by one residual for each constant's prior."""
    count = len(form.mean)

    def residuals(values: Floats) -> tuple[Floats, Floats]:
        fitted, slopes = form.evaluate(values, inputs)
        whitened = whiten(slopes.reshape(-1, len(log_loss))).reshape(slopes.shape)
        priors = np.broadcast_to(np.eye(count)[:, None], (count, len(values), count))
        return np.hstack([whiten(fitted - log_loss), values]), np.concatenate([whitened, priors], axis=2)

    return Problem(residuals, np.full(count, -FURTHEST), np.full(count, FURTHEST))


def _first_outliers(misses: Floats, prior: Prior) -> Floats:
    """Rows far above the first fit start out doubted, or together they would pass for a noisy study."""
    expected = np.sqrt(sum(part.paired(part) for part in prior.parts.values())) + JITTER
    spread = expected * 1.5 * np.median(np.abs(misses) / expected) if len(misses) else expected
    return np.where(misses > 2 * OUTLIER * spread, misses**2, 0.0)


def _outliers(precision: Floats, pull: Floats, present: Floats) -> Floats:
    """The variance that brings each row within `OUTLIER` of what the others predict."""
    variance = 1 / precision.diagonal()
    return np.asarray(np.maximum((pull * variance) ** 2 - OUTLIER**2 * (variance - present), 0))
