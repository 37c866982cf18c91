"""How the best run changes with compute."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats, Points
from ...data.display import Displayed, Summary
from ...data.intervals import Interval
from ...fitting.holdout import ONE_EPOCH
from ...forecast.surface.base import departures
from ..findings import FindingCode
from .costs import Budget, cost_number, cost_text, unit_text
from .recommendation import Recommendation
from .recommender import recommend
from .search import REACH, Search

# Budgets along a frontier: enough for a smooth line over its three to six decades.
STEPS = 16
# Epochs must fall to this share of their peak to count as turning back: in a bare law, and in a fit to runs,
# whose surface wobbles.
_TURN, _FITTED_TURN = 0.98, 0.8
# "Larger is worse" is checked at this many times the best size, with this many standard deviations to spare.
_LARGER, _SURE = 3.0, 1.28


@dataclass(frozen=True, repr=False)
class Frontier(Displayed):
    """`budgets` and `threshold` are in the steps' `cost_unit`."""

    budgets: tuple[float, ...]
    steps: tuple[Recommendation, ...]
    best: Recommendation
    """The best that the data allows, at any compute."""
    threshold: Interval[float] | None
    """The compute past which epochs should fall; None unless the runs show that."""
    largest_params: Interval[float] | None
    """The size past which a larger model is worse; None unless the runs show that."""

    overfitting_seen: bool = False

    @property
    def message(self) -> str:
        best, sentences = self.best, []
        if self.threshold:
            amount = cost_text(self.threshold.value, best.cost_unit)
            sentences.append(f"Past {amount}, put further compute into size and train for fewer epochs.")
        if self.largest_params:
            sentences.append(f"Past {self.largest_params} parameters, a larger model is worse on this data.")
        elif self.overfitting_seen:
            sentences.append("The runs do not show a size past which a larger model is worse on this data.")
        if best.edges:
            sentences.append("More compute helps over this whole range.")
        else:
            sentences.append(f"There is no known gain from more than {cost_text(best.cost, best.cost_unit)}.")
        return " ".join(sentences)

    def summary(self) -> Summary:
        unit, doubts = self.best.cost_unit, (FindingCode.EDGE_OF_SEARCH, FindingCode.FAR_OUTSIDE_DATA)
        rows = [
            {f"budget, {unit_text(unit)}": cost_number(budget, unit), "spent": cost_number(step.cost, unit)}
            | {**step.row, "notes": ", ".join(x.code for x in step.findings if x.code in doubts)}
            for budget, step in zip(self.budgets, self.steps, strict=True)
        ]
        return Summary(self.message, rows)


def frontier(search: Search, works: Floats | None) -> Frontier:
    """The best run at each ascending cap on params x seen; by default up to past the last useful one."""
    best = recommend(search, None)
    works = default_works(search, best.point) if works is None else works
    budgets = [Budget.compute(float(work), search.settings) for work in works]
    steps = [recommend(search, budget) for budget in budgets]
    supported = not search.fit.overfitting_unseen  # bare constants have no such finding
    return Frontier(
        budgets=tuple(budget.amount for budget in budgets),
        steps=tuple(steps),
        best=best,
        threshold=_threshold(search, works, steps, best) if supported else None,
        largest_params=_largest_params(search, steps, best) if supported else None,
        overfitting_seen=supported and bool(len(search.fit.evidence)),
    )


def default_works(search: Search, best: Points) -> Floats:
    """`best` is the run to choose with no budget."""
    runs, top = search.runs, float(best.work[0])
    last = min(3 * top, REACH * float(runs.params.max() * max(runs.seen.max(), search.unique or 0)))
    first = min(float(runs.params.min()) * (search.unique or float(runs.seen.min())), last / 1000)
    least = 2 * float(search.cheapest.work[0])
    return np.geomspace(max(first, least), max(last, 2 * least), STEPS)


def ratio_exponent(search: Search) -> Interval[float] | None:
    """With fresh data, the best seen per parameter grows as compute to this power.

    Taken from a tenth to ten times the largest run. None where size never varied, or there is no optimum.
    """
    works = float(search.runs.work.max()) * np.array([0.1, 10.0])
    # The exponent describes the fit, so doubt must not tilt it.
    plain, budgets = replace(search, cautious=False), [Budget.work(work) for work in works]
    optima = Points.join(*map(plain.best, budgets))
    if search.holds_size or any(plain.edges(optima[[row]], budgets[row]) for row in (0, 1)):
        return None
    decades = math.log(works[1] / works[0])
    exponent = float(np.diff(np.log(optima.seen / optima.params))[0]) / decades

    # An error that tilts an equal-compute line moves its lowest point by the tilt over the curvature.
    steps = np.linspace(-1, 1, 7)
    seen = optima.seen[:, None] * np.exp(-steps)
    lines = Points.of(optima.params[:, None] * np.exp(steps), seen, seen)
    centre = search.surface.log_loss(lines)
    curvature = 2 * np.polyfit(steps, centre.reshape(2, -1).T, 2)[0]
    tilts = departures(search.surface, lines).reshape(-1, 2, len(steps)) @ steps / (steps @ steps)
    shifts = 2 * tilts / np.maximum(curvature, 1e-12)
    return Interval.around(exponent, exponent + (shifts[:, 1] - shifts[:, 0]) / decades, search.level)


def _threshold(
    search: Search, works: Floats, steps: list[Recommendation], best: Recommendation
) -> Interval[float] | None:
    epochs, runs = np.array([step.epochs for step in steps]), search.fit.evidence.points
    peak = int(np.argmax(epochs > epochs.max() * (1 - 1e-3)))
    # Rounding alone can make two neighbours one epoch apart.
    last = max(epochs[-1], best.epochs)
    fallen = last < (_FITTED_TURN if len(runs) else _TURN) * epochs[peak] and (
        not search.cautious or last < epochs[peak] - 1
    )
    if not fallen or peak == 0 or epochs[peak] <= ONE_EPOCH or (len(runs) and works[peak] > runs.work.max()):
        return None
    finer = np.geomspace(float(works[peak - 1]), float(works[peak + 1]), 33)
    lengths = Points.join(*(search.best(Budget.work(work)) for work in finer)).epochs
    amount = Budget.compute(float(finer[lengths.argmax()]), search.settings).amount
    # The peak may be at any budget whose own best epochs could be as many.
    rivals = [step.cost for step in steps if step.interval.epochs.high >= lengths.max() * (1 + 1e-3)]
    return Interval(amount, min([amount, *rivals]), max([amount, *rivals])) if amount < best.cost else None


def _largest_params(
    search: Search, steps: list[Recommendation], best: Recommendation
) -> Interval[float] | None:
    if any("model" in edge for edge in best.edges) or search.holds_size:
        return None
    params, runs, surface = (
        max(step.params for step in (best, *steps)),
        search.fit.evidence.points,
        search.surface,
    )
    if len(runs):
        pair = Points.join(best.point, replace(search, params=_LARGER * params).best(None))
        contrast = np.array([-1.0, 1.0])
        doubt = math.sqrt(max(contrast @ surface.covariance(pair, pair) @ contrast, 0))
        if 2 * params > runs.params.max() or contrast @ surface.log_loss(pair) <= _SURE * doubt:
            return None
    return Interval(params, best.interval.params.low, max(params, best.interval.params.high))
