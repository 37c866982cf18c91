"""Fitting the response: set aside the runs that blew up, and regress on the others."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...data.arrays import Floats, Mask, Points
from ...fitting.regression import MOST_ROWS, Rows, first_fit, regress, updated
from ...threads import one_thread
from .divergence import BLOWN_UP, Divergence
from .form import Priors, ResponseForm
from .priors import PRIORS
from .response import Response
from .space import Results, Space, Trials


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
    sound = np.isfinite(results.loss)
    trials, loss = results.trials[sound], results.loss[sound]
    choices = _usual_rates(space, results.trials)
    is_alike = previous and (previous.form.ceiling, previous.form.choices) == (ceiling, choices)
    if previous and is_alike and _same_coordinates(previous.space, space):
        form, earlier = replace(previous.form, space=space), previous.regression
        rows, divergence = _rows(form, earlier.start, results)
        if kept := updated(form, earlier, rows):
            return Response(form, kept, divergence, trials, loss)
    anchor = trials.points if around is None or len(trials) else around
    form = ResponseForm.around(space, anchor, loss, ceiling, priors, choices)
    inputs = form.inputs(trials.points, space.coordinates(trials.config))
    usual = ~_far_above_a_plane(inputs, np.log(loss))
    start = first_fit(form, inputs[usual], np.log(loss[usual]))
    rows, divergence = _rows(form, start, results)
    return Response(form, regress(form, start, rows), divergence, trials, loss)


def _usual_rates(space: Space, trials: Trials) -> dict[str, float]:
    """See `ResponseForm.choices`. Adapters are trained at many times the rate of whole models."""
    choices = trials.points.choices
    if len(names := np.unique(choices).tolist()) < 2:
        return {}
    rates = space.coordinates(trials.config) @ (np.array(space.names) == "lr")
    return {name: float(rates[choices == name].mean()) for name in names}


def _same_coordinates(before: Space, space: Space) -> bool:
    return (
        before.names == space.names
        and [axis.middle for axis in before.axes] == [axis.middle for axis in space.axes]
        and np.array_equal(before.ends, space.ends)
    )


def _rows(form: ResponseForm, values: Floats, results: Results) -> tuple[Rows, Divergence | None]:
    """The most telling of the results that did not blow up, and the risk that the others show."""
    trials, loss, runs = results
    inputs, log_loss = form.inputs(trials.points, form.space.coordinates(trials.config)), np.log(loss)
    above, sound = log_loss - form.log_loss(values, inputs), np.isfinite(loss)
    blown = ~sound
    blown[sound] = _far_above_a_plane(inputs[sound], log_loss[sound]) & (above[sound] > BLOWN_UP)
    divergence = (
        Divergence.fitted(inputs, (*form.space.names, *form.choices), blown, above[blown])
        if blown.any()
        else None
    )
    rows = np.flatnonzero(~blown)
    if len(rows) > MOST_ROWS:
        rows = rows[
            form.most_telling(form.prior(values, inputs[rows]), MOST_ROWS, np.maximum(above[rows], 0))
        ]
    return Rows.exact(inputs[rows], log_loss[rows], (runs[row] for row in rows)), divergence


def _far_above_a_plane(inputs: Floats, log_loss: Floats) -> Mask:
    """The form could bend to follow a cliff, and so lose the optimum beside it. A plane cannot."""
    if not len(inputs):
        return np.zeros(0, dtype=bool)
    design, weights = np.column_stack([np.ones(len(inputs)), inputs]), np.ones(len(inputs))
    for _ in range(8):
        misses = log_loss - design @ np.linalg.lstsq(design * weights[:, None], log_loss * weights)[0]
        weights = np.sqrt(np.where(misses > 0, 0.25, 0.75) / (np.abs(misses) + 0.01))  # the lower quartile
    return np.asarray(misses > max(BLOWN_UP, 5 * float(np.median(np.abs(misses)))))
