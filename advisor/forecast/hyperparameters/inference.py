"""Fitting the response: set aside what blew up, fit the form robustly, then settle it with its residual."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from ...data.arrays import Floats, Mask, Points
from ...fitting.gaussian import inverse_root, outlier_variance, variance_step, with_priors
from ...fitting.solver import solve, spread_evenly
from ...threads import one_thread
from .divergence import BLOWN_UP, Divergence
from .form import Priors, ResponseForm
from .priors import PRIORS
from .residual import PARTS, ResponseFeatures, noises
from .response import Response
from .space import Results, Space

# The first fit: its starts, steps and rows, the log-loss error it expects, and how many independent rows
# it takes the study to be worth, since the form's errors are correlated.
STARTS, FIRST_STEPS, FIRST_ROWS, FIRST_ERROR, FIRST_WORTH = 6, 18, 250, 0.02, 40
# Conditioning is cubic in the rows, and held-out choices hardly improve past this many.
MOST_ROWS = 400
ROUNDS, ROUND_STEPS = 6, 4
# Studies differ from the residual's variances by a factor that all parts share, and one of each part's own.
SHARED_SPREAD, OWN_SPREAD = 1.2, 1.2
OUTLIER = 3.0
# A refit takes this many rounds from the last fit, until this share of the results is new.
REFIT_ROUNDS, MOST_NEW = 2, 0.1


@one_thread()
def fit_response(
    space: Space,
    results: Results,
    ceiling: float | None = None,
    *,
    around: Points | None = None,
    priors: Priors = PRIORS,
    previous: Response | None = None,
) -> Response:
    """With no results, the priors alone, centred on `around`. A refit goes on from `previous`."""
    trials, loss, runs = results
    sound = np.isfinite(loss)
    if previous and _goes_on(previous, space, int(sound.sum())):
        form = replace(previous.form, space=space)
    else:
        anchor = trials.points[sound] if around is None or sound.any() else around
        form, previous = ResponseForm.around(space, anchor, loss[sound], ceiling, priors), None
    inputs, log_loss = form.inputs(trials.points, space.coordinates(trials.config)), np.log(loss)
    values, blown = np.zeros(len(form.mean)), ~sound
    if sound.any():
        suspect = ~sound
        suspect[sound] = _far_above_a_plane(inputs[sound], log_loss[sound])
        values = previous.values if previous else _first_fit(form, inputs[~suspect], log_loss[~suspect])
        blown = suspect & (log_loss - form.log_loss(values, inputs) > BLOWN_UP)
    divergence = None
    if blown.any():
        rises = log_loss[blown] - form.log_loss(values, inputs[blown])
        divergence = Divergence.fitted(inputs, space.names, blown, rises)
    rows = np.flatnonzero(~blown)
    if len(rows) > MOST_ROWS:
        above = np.maximum(log_loss[rows] - form.log_loss(values, inputs[rows]), 0)
        rows = rows[ResponseFeatures.of(form, values, inputs[rows]).most_telling(MOST_ROWS, above)]
    settled = _settle(form, values, inputs[rows], log_loss[rows], previous.factors if previous else None)
    start = previous.started_from if previous else int(sound.sum())
    return Response(
        form, *settled, [runs[row] for row in rows], divergence, trials[sound], loss[sound], start
    )


def _goes_on(previous: Response, space: Space, count: int) -> bool:
    """Whether its coordinates still hold, and few enough results have come or gone."""
    before = previous.space
    return (
        before.names == space.names
        and [axis.middle for axis in before.axes] == [axis.middle for axis in space.axes]
        and np.array_equal(before.ends, space.ends)
        and abs(count - previous.started_from) <= MOST_NEW * count
    )


def _settle(
    form: ResponseForm, values: Floats, inputs: Floats, log_loss: Floats, factors: Floats | None
) -> tuple[Floats, Floats, ResponseFeatures, Floats, Floats]:
    """Rounds that move the variances, the outliers and the constants in turn. A refit has `factors`."""
    log_factors = np.zeros(len(PARTS) + 2) if factors is None else np.log(factors)
    misses = log_loss - form.log_loss(values, inputs)
    outliers = np.where(_far(misses, 0.1), misses**2, 0.0)
    rounds = 0 if not len(inputs) else ROUNDS if factors is None else REFIT_ROUNDS
    for turn in range(rounds + 1):
        at = ResponseFeatures.of(form, values, inputs)
        parts = np.array([*(part.covariance(at, at) for part in PARTS), *map(np.diag, noises(at))])
        parts *= np.exp(log_factors)[:, None, None]
        whitener = inverse_root(parts.sum(axis=0) + at.slopes.T @ at.slopes, outliers)
        if turn == rounds:
            break
        precision = whitener.T @ whitener
        pull = precision @ (log_loss - at.prior_mean)
        step = variance_step(parts, precision, pull, log_factors, SHARED_SPREAD, OWN_SPREAD)
        log_factors += step
        # Until the variances have moved once, every row of a noisy study looks like an outlier.
        if turn or factors is not None:
            outliers = outlier_variance(precision, pull, outliers, OUTLIER)
        whiten = inverse_root(np.tensordot(np.exp(step), parts, 1), outliers).T.__rmatmul__
        problem = with_priors(partial(form.evaluate, inputs=inputs), form.spread, log_loss, whiten)
        values = solve(problem, values[None], steps=ROUND_STEPS, tolerance=1e-3, first_damping=0.1).values[0]
    return values, np.exp(log_factors), at, whitener, log_loss - at.prior_mean


def _far(misses: Floats, least: float, typical_misses: float = 8) -> Mask:
    return misses > max(least, typical_misses * float(np.median(np.abs(misses))) if len(misses) else 0.0)


def _far_above_a_plane(inputs: Floats, log_loss: Floats) -> Mask:
    """The form could bend to follow a cliff, and so lose the optimum beside it. A plane cannot."""
    design, weights = np.column_stack([np.ones(len(inputs)), inputs]), np.ones(len(inputs))
    for _ in range(8):
        misses = log_loss - design @ np.linalg.lstsq(design * weights[:, None], log_loss * weights)[0]
        weights = np.sqrt(np.where(misses > 0, 0.25, 0.75) / (np.abs(misses) + 0.01))  # the lower quartile
    return _far(misses, BLOWN_UP, 5)


def _first_fit(form: ResponseForm, inputs: Floats, log_loss: Floats) -> Floats:
    rows = np.random.default_rng(0).permutation(len(inputs))[:FIRST_ROWS]
    inputs, log_loss, count = inputs[rows], log_loss[rows], len(form.mean)
    weights = np.full(len(rows), 1 / (FIRST_ERROR * np.sqrt(max(len(rows) / FIRST_WORTH, 1))))
    starts = 2 * spread_evenly(STARTS, count) - 1
    for _ in range(2):
        problem = with_priors(partial(form.evaluate, inputs=inputs), form.spread, log_loss, weights.__mul__)
        problem = replace(problem, delta=np.r_[np.full(len(rows), 0.7), np.full(count, np.inf)])
        starts = solve(problem, starts, steps=FIRST_STEPS, tolerance=1e-3).best(2)
        weights = weights * ~_far(log_loss - form.log_loss(starts[0], inputs), 0.1)
    return np.asarray(starts[0])
