"""What more data would buy, and how much of it a model needs."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass, replace

import numpy as np

from ...data.arrays import Points
from ...data.display import Displayed, Summary
from ...data.intervals import Interval
from ...forecast.surface.base import departures
from ..findings import times_text
from .costs import Budget
from .recommendation import Recommendation
from .recommender import recommend
from .search import REACH, Search
from .targets import crossings, least_budget

# Times the largest run's data that stands in for unlimited: even an exponent of 0.1 leaves 1% of its term.
_UNLIMITED = 1e20


@dataclass(frozen=True, repr=False)
class DataWorth(Displayed):
    factor: float
    best: Recommendation
    """With `factor` times the data and the same budget."""
    gain: Interval[float]
    """The fall in loss, or the gain in the fitted metric."""
    compute_multiple: Interval[float]
    """How many times the compute would buy as much with today's data; infinite if none would."""

    def summary(self) -> Summary:
        value, low, high = astuple(self.compute_multiple)
        if value == math.inf:
            compute = "No amount of compute" if low == math.inf else "Probably no amount of compute"
        else:
            span = f"{times_text(low)} to {times_text(high)}" if high < math.inf else "or perhaps no amount"
            compute = f"{times_text(value)} the compute{f' ({span})' if low < high else ''}"
        gain = f"{self.factor:g}x the data would improve {self.best.metric} by {self.gain.text()}."
        return Summary(f"{gain} {compute} would gain as much on the data that you have.", [self.best.row])


def data_worth(search: Search, budget: Budget | None, factor: float) -> DataWorth:
    assert search.unique is not None
    now = search.best(budget)
    richer = recommend(replace(search, unique=factor * search.unique), budget)
    both = Points.join(now, richer.point)
    loss, then = np.exp(search.surface.log_loss(both)).tolist()
    draws = np.log([loss, then]) + departures(search.surface, both)
    fall = Interval.around(loss - then, -loss * np.expm1(draws[:, 1] - draws[:, 0]), search.level)
    falls, metric = np.array([0.0, fall.value, fall.low, fall.high]), search.fit.scale
    values = metric.from_loss(loss - falls) * (1 if metric.mode == "max" else -1)

    meter = budget or Budget.work(1.0)
    spent = float(meter.cost(now)[0])

    def multiple(fall: float) -> float:
        if abs(fall) < 1e-5 * loss:
            return 1.0
        needed = least_budget(search, math.log(loss - fall), None, meter)
        return needed.amount / spent if needed else math.inf

    gain = Interval(*(values[1:] - values[0]).tolist())
    return DataWorth(factor, richer, gain, Interval(*map(multiple, falls[1:].tolist())))


def data_needed(search: Search, share: float) -> Interval[float]:
    """The least data at which this model's best loss is within `share` of its loss on unlimited data.

    Kaplan's measure of overfitting. Infinite where no amount within reach will do.
    """
    surface, runs = search.surface, search.runs
    assert search.params is not None
    choice = search.models[0].choice if search.models else None
    unique = np.geomspace(max(1.0, runs.used.min() / REACH), runs.used.max() * REACH**3, 160)
    epochs = np.geomspace(1, max(runs.epochs.max(), 1.0), 48)
    grid = Points.of(search.params, unique[:, None], unique[:, None] * epochs, choice=choice)
    stopped = surface.log_loss(grid).reshape(len(unique), -1).argmin(axis=1)
    unlimited = _UNLIMITED * runs.used.max()
    points = Points.join(
        Points.of(search.params, unique, unique * epochs[stopped], choice=choice),
        Points.of(search.params, unlimited, unlimited, choice=choice),
    )
    centre, errors = surface.log_loss(points), departures(surface, points)
    # Once data hardly matters, the doubt about yet more of it is doubt about the floor, which cancels.
    ample = int(np.append(centre[:-1] - centre[-1] < share / 4, True).argmax())
    errors[:, ample:] = errors[:, [min(ample, len(unique) - 1)]]
    log_loss = np.vstack([centre, centre + errors])
    excess = np.expm1(log_loss[:, :-1] - log_loss[:, -1:])
    needed = crossings(np.log(np.maximum(excess, share / 100)), unique, math.log(share))
    return Interval.around(float(needed[0]), needed[1:], search.level)
