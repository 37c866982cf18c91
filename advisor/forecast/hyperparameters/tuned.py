"""Between the response and a study's surface, which describes well-tuned runs.

The loss of any run is the surface's, plus the excess of its hyperparameters over the best ones.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats, Points
from ...data.curves import Curves
from ...fitting.regression import MOST_ROWS
from ..surface.auto.calibration import CALIBRATION, CONSTANTS, Calibration
from ..surface.base import Surface
from ..surface.evidence import Evidence, curves_points, lowest_in_cell, same_point
from .divergence import BLOWN_UP
from .response import Response
from .space import REGULARISERS, Results, Trials

# A correction this sure, in log loss, is within what the surface takes for noise.
NEGLIGIBLE_DOUBT = 0.01
# The spread of log loss for each e-fold of a hyperparameter that the study never varied.
UNTRIED_SPREAD = 0.06
# A forecast excess errs by this share of itself for each e-fold from the runs, beyond what the fit expects.
REMOTE_SHARE = 0.27
# With its decay or dropout tuned, a run is under this many e-folds less pressure to overfit.
RELIEF = 2.0


def calibration_for(response: Response | None) -> Calibration:
    """The surface's priors were learned from sweeps that hold their regularisation fixed."""
    if response is None or not REGULARISERS.keys() & response.space.names:
        return CALIBRATION
    priors = CALIBRATION.priors.copy()
    priors[[CONSTANTS.index("exposure"), CONSTANTS.index("capacity")], 0] -= RELIEF
    return replace(CALIBRATION, priors=priors)


def planned_points(curves: Curves) -> Points:
    """Where each run was meant to end."""
    ends = np.fmax(np.fmax(curves.planned, curves.seen[curves.last]), 1.0)
    return curves_points(curves, np.arange(len(curves)), ends)


def results(
    evidence: Evidence, curves: Curves, config: Mapping[str, Floats], ceiling: float | None
) -> Results:
    """The observed losses of runs whose hyperparameters are known, and infinity for those that diverged."""
    observed, lost = evidence.doubt == 0, np.flatnonzero(curves.diverged(ceiling))
    planned = Trials(planned_points(curves), dict(config))
    trials = Trials.join(_trials(evidence, curves, config)[observed], planned[lost])
    loss = np.append(evidence.loss[observed], np.full(len(lost), np.inf))
    runs = np.array(curves.names, object)[np.append(evidence.positions_in(curves)[observed], lost)]
    return Results(trials[trials.known], loss[trials.known], runs[trials.known].tolist())


def as_if_tuned(
    evidence: Evidence, curves: Curves, config: Mapping[str, Floats], response: Response
) -> Evidence:
    """The best-tuned run of each size, data and length, with its loss lowered by its excess.

    A run whose hyperparameters are unknown is taken to be well tuned.
    """
    trials = _trials(evidence, curves, config)
    rows = np.flatnonzero(trials.known)
    points, coordinates = evidence.points[rows], response.space.coordinates(trials[rows].config)
    expected = response.mean(response.at(points, coordinates))
    # A run that blew up against the forecast says nothing of its well-tuned twin.
    risk = response.divergence.risk(response.form.inputs(points, coordinates)) if response.divergence else 0.0
    exact = evidence.doubt[rows] == 0
    expected[(exact & (np.log(evidence.loss[rows]) - expected > BLOWN_UP)) | (risk > 0.5)] = np.inf
    cell = same_point(points) * 2 + exact
    kept = np.isfinite(expected) & (expected <= lowest_in_cell(cell, expected) + 1e-9)
    # Mid-run estimates count only where the run's end does, or is still to come.
    run = evidence.run[rows]
    kept &= exact | np.isin(run, run[kept & exact]) | ~np.isin(run, run[exact])
    chosen = np.flatnonzero(kept)
    if len(chosen) > MOST_ROWS:  # the best values are searched for at each
        at = response.at(points[chosen], coordinates[chosen])
        chosen = chosen[response.form.most_telling(at, MOST_ROWS, np.where(exact[chosen], 0.0, 1.0))]

    points, rows = points[chosen], rows[chosen]
    at, best = response.at(points, coordinates[chosen]), response.at(points, response.search(points))
    excess, variance = response.excess(at, best)
    variance += np.maximum(response.noise(at) - response.noise(best), 0)
    loss, doubt = evidence.loss.copy(), evidence.doubt.copy()
    loss[rows] *= np.exp(-excess)
    doubt[rows] = np.sqrt(doubt[rows] ** 2 + np.maximum(variance - NEGLIGIBLE_DOUBT**2, 0))
    return replace(evidence, loss=loss, doubt=doubt)[np.union1d(rows, np.flatnonzero(~trials.known))]


def _trials(evidence: Evidence, curves: Curves, config: Mapping[str, Floats]) -> Trials:
    rows = evidence.positions_in(curves)
    return Trials(evidence.points, {name: values[rows] for name, values in config.items()})


@dataclass(frozen=True, eq=False)
class ConfiguredSurface:
    """Of runs with these hyperparameters: one value of each, or one for each point asked about."""

    tuned: Surface
    response: Response | None
    config: Mapping[str, Floats]
    # The distance, in e-folds, from what the study holds fixed. No run shows what that costs or gains.
    untried: Floats

    def log_loss(self, points: Points) -> Floats:
        return self.tuned.log_loss(points) + self._excess(points)[0]

    def moments(self, points: Points, *, noise: bool = False) -> tuple[Floats, Floats]:
        (centre, variance), (excess, doubt, own_noise) = self.tuned.moments(points), self._excess(points)
        return centre + excess, variance + doubt + noise * np.maximum(self.tuned.noise(points), own_noise)

    def covariance(self, a: Points, b: Points) -> Floats:
        """An error in the excess is taken to be shared by all lengths and sizes."""
        first = self._excess(a)[1]
        return self.tuned.covariance(a, b) + np.sqrt(np.outer(first, first if a is b else self._excess(b)[1]))

    def noise(self, points: Points) -> Floats:
        return np.maximum(self.tuned.noise(points), self._excess(points)[2])

    def without(self, run: str) -> ConfiguredSurface:
        return replace(
            self, tuned=self.tuned.without(run), response=self.response and self.response.without(run)
        )

    def _excess(self, points: Points) -> tuple[Floats, Floats, Floats]:
        """Its mean and variance, and the noise of runs that have it."""
        response, unknown = self.response, np.broadcast_to((UNTRIED_SPREAD * self.untried) ** 2, len(points))
        if response is None:
            return np.zeros(len(points)), unknown, np.zeros(len(points))
        config = {name: np.broadcast_to(values, len(points)) for name, values in self.config.items()}
        at = response.at(points, response.complete(points, config))
        excess, variance = response.excess(at, response.at(points, response.search(points)))
        variance += (REMOTE_SHARE * excess * response.remoteness(at)) ** 2
        return excess, variance + unknown, response.noise(at)
