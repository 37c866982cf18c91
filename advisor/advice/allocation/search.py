"""The best run under a budget: every allowed model, length and mix is scored, and the lowest wins.

It needs no derivatives, so it serves any law.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from ...data.arrays import Floats, Mask, Points
from ...data.recipes import REGULARISERS
from ...data.settings import Settings, Size
from ...data.sources import SourceArrays
from ...errors import AdvisorError
from ...fitting.holdout import repeats_data
from ...forecast.surface.base import Surface
from ..findings import require_comparable
from .base_models import TYPED, Model, models_of, tried_models
from .costs import Budget, cost_text
from .fitted import Fitted
from .mixture import Mixture, scarce_names
from .objective import Objective
from .recommendation import plain_epochs

# Stands in for the sweep when a law comes as bare constants: the span of published language-model grids.
NOMINAL_RUNS = Points.of([1e6, 1e10], [1e8, 1e12], [1e8, 1e14])
# The search reaches this factor beyond the runs seen; further out, an answer would be about the formula.
REACH = 100.0
# No run of this many times the epochs or the size that count as tried is worth its risk.
PAST_TRIED = 5.0
# Runs whose sizes or epochs all lie within this ratio have not varied them.
VARIED = 1.45
# Under this many epochs, one is over a quarter of the run, which is too coarse a step.
FEW_EPOCHS = 4
# Round sizes are a tenth apart. One within this many e-folds of a size that was tried gives way to it.
SIZES_PER_DECADE, FAMILIAR = 24, 0.12
# Sizes are chosen for budgets this ratio apart, and grow by at most this much from each to the next: under
# threefold when the budget doubles.
RUNG, GROWTH = math.sqrt(2), 1.68
# Scores within about this much are one flat valley; an e-fold from its middle counts as this much worse.
NEAR_EQUAL, PULL = 0.004, 0.02
# The e-folds around a size within which its own runs sway the score.
DIP = 0.04
# Scores are capped this far above the best, where they would make an interpolation ring.
HOPELESS = 5.0
# Values scored along an axis at a time.
STEPS = 32
# Several weights are improved one at a time, each this many times.
ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Search:
    """Without `unique`, data is fresh or a mixture, and a run spends its whole budget unless that hurts."""

    fit: Fitted
    surface: Surface
    settings: Settings
    cautious: bool
    """Whether to put a price on doubt, hold what the runs never varied, and answer in round numbers."""
    unique: float | None
    params: float | None = None
    epochs: float | None = None
    """Fixes the length, where there is `unique` data and the budget allows it."""
    level: float = 0.9
    seen: float | None = None
    """Fixes the length, whatever the budget."""
    sources: Mapping[str, SourceArrays] = field(default_factory=dict)
    """Those without a weight are free. In a study of mixtures they are by default its own."""
    choice: str | None = None
    """Fixes the base model, whose size is `params`."""
    past_tried: float = PAST_TRIED

    @classmethod
    def of(cls, fit: Fitted, unique: float | None) -> Search:
        """A named law is asked for its own optimum, however far away; `auto` is cautious."""
        require_comparable(fit.evidence)
        return cls(fit, fit.surface, fit.settings, fit.law == "auto", unique)

    @property
    def runs(self) -> Points:
        """The runs that the search is laid around."""
        return self.fit.evidence.points or NOMINAL_RUNS

    @cached_property
    def objective(self) -> Objective:
        if not self.cautious:
            return Objective(self.surface)
        return Objective.cautious(
            self.surface,
            self.runs,
            self.unique,
            self.settings.effective_tolerance,
            regularised=any(x in REGULARISERS for x in self.fit.varied),
        )

    @cached_property
    def mixture(self) -> Mixture | None:
        is_mixed = self.sources or (self.unique is None and scarce_names(self.runs))
        return Mixture.of(self.sources, self.runs) if is_mixed else None

    @cached_property
    def models(self) -> list[Model]:
        """In a study of pretrained models, those named, or else those tried. Otherwise none."""
        if self.choice is not None:
            return [Model(self.params or 0.0, self.choice)]
        if not self.fit.is_pretrained:
            return []
        tried, named = (
            tried_models(self.runs),
            [Size("", self.params)] if self.params else self.settings.sizes,
        )
        return sorted({model for size in named for model in models_of(size, tried)}) or tried

    def variants(self, budget: Budget | None) -> list[Search]:
        """A search for each base model that the budget allows, or else this one."""
        return [x for x in self._variants if not budget or budget.cost(x.cheapest)[0] <= budget.amount] or [
            self
        ]

    @cached_property
    def _variants(self) -> list[Search]:
        return [replace(self, params=x.params, choice=x.choice) for x in self.models if self.choice is None]

    def best(self, budget: Budget | None) -> Points:
        sizes = self.sizes(budget)
        if budget and (least := budget.cost(self.cheapest)[0]) > budget.amount * (1 + 1e-9):
            raise AdvisorError(
                f"a budget of {budget} buys no run that this study can speak for; even the smallest "
                f"costs {cost_text(least, budget.unit)}, so raise the budget"
            )
        if (variants := self.variants(budget)) != [self]:
            runs = Points.join(*(x.best(budget) for x in variants))
            return runs[[int(self._score(runs, budget).argmin())]]

        def score(params: Floats) -> Floats:
            return self._score(self._best_lengths(params.ravel(), budget), budget).reshape(params.shape)

        if not (self.cautious or self.named_sizes.size):
            sizes = self._minimise(score, sizes[:1], sizes[-1:])
        elif self.unique and not (self.named_sizes.size or self.held_epochs(budget)):
            sizes = self._steady_size(budget or Budget.work(math.inf))
        runs = self._best_lengths(sizes, budget)
        return runs[[int(self._score(runs, budget).argmin())]] if len(runs) > 1 else runs

    def _best_lengths(self, params: Floats, budget: Budget | None) -> Points:
        """The best run of each size."""

        def score(epochs: Floats) -> Floats:
            return self._score(self.candidates(params[:, None], epochs, budget), budget).reshape(epochs.shape)

        low, high = self.epoch_range(budget)
        most = np.full(len(params), high)
        if budget and self.unique:
            most = np.minimum(most, budget.amount / budget.rate(params) / self.unique)
        runs = self.candidates(params, self._minimise(score, np.minimum(low, most), most), budget)
        return self._best_weights(runs, self.mixture) if self.mixture else runs

    def _best_weights(self, runs: Points, mixture: Mixture) -> Points:
        """Each of these runs with its best weights, and cut short where that is better."""

        def along(axis: str | None, values: Floats) -> Points:
            grid = runs[np.repeat(np.arange(len(runs)), values.size // len(runs))]
            if axis is None:
                return mixture.runs_with(replace(grid, seen=values.ravel()), mixture.weights(grid))
            return mixture.moved(grid, axis, values.ravel())

        def score(axis: str | None, values: Floats) -> Floats:
            return np.nan_to_num(self.objective(along(axis, values)), nan=np.inf).reshape(values.shape)

        longest, axes = runs.seen, [*mixture.free, *[None] * (mixture.length_matters and not self.seen)]
        for axis in axes * (ROUNDS if len(axes) > 1 else 1):
            ends = (
                self.weight_range(axis, runs.seen)
                if axis
                else (np.minimum(self.least_seen, longest), longest)
            )
            runs = along(axis, self._minimise(partial(score, axis), *ends))
        return mixture.runs_with(runs, mixture.weights(runs), rounded=self.cautious)

    def weight_range(self, source: str, seen: Floats) -> tuple[Floats, Floats]:
        assert self.mixture is not None
        most = PAST_TRIED * self.objective.epochs_tried if self.cautious else math.inf
        return self.mixture.bounds(source, seen, most)

    def candidates(self, params: Floats, epochs: Floats, budget: Budget | None) -> Points:
        """These sizes and epochs, which broadcast, as runs that are allowed: cut to the budget, and round."""
        epochs = epochs.clip(*self.epoch_range(budget))
        rounds = self.cautious and not self.held_epochs(budget)
        amount = budget.amount * (1 - 1e-12) if budget else math.inf  # rounding must not cross the cap
        choice = self.choice or None
        if self.unique is None:
            epochs = round_epochs(epochs) if rounds else epochs
            seen = amount / (budget.rate(params) + budget.data_price / epochs) if budget else np.inf * epochs
            seen = np.where(seen * (1 + 1e-9) >= self.seen, self.seen, seen) if self.seen else seen
            runs = Points.of(params, seen / epochs, seen, choice=choice)
            if not self.mixture:
                return runs
            middles = {x: np.sqrt(np.multiply(*self.weight_range(x, runs.seen))) for x in self.mixture.free}
            return self.mixture.runs_with(runs, middles)
        if rounds:  # most of a pass is no saving on all of it
            epochs = np.where(epochs > 0.5, np.maximum(epochs, 1), epochs)
        if budget:
            epochs = np.minimum(epochs, amount / budget.rate(params) / self.unique)
        seen = self.unique * (round_epochs(epochs) if rounds else epochs)
        return Points.of(params, self.unique, seen, choice=choice)

    def long_enough(self, runs: Points, budget: Budget | None) -> Mask:
        """False for a candidate that the budget has cut too short."""
        least = np.maximum((self.held_epochs(budget) or 0.0) * runs.unique, self.least_seen)
        return np.asarray(runs.seen * (1 + 1e-9) >= least)

    def _score(self, runs: Points, budget: Budget | None) -> Floats:
        scores = self.objective(runs)
        return np.where(np.isfinite(scores) & self.long_enough(runs, budget), scores, np.inf)

    @cached_property
    def holds_size(self) -> bool:
        return self.cautious and self.params is None and not self.models and never_varied(self.runs.params)

    @cached_property
    def named_sizes(self) -> Floats:
        """The only models that may be chosen, unless there are none."""
        if self.models:
            return np.unique([x.params for x in self.models])
        sizes = np.unique([self.params] if self.params else [float(x.params) for x in self.settings.sizes])
        if not self.holds_size:
            return sizes
        tried = np.median(self.runs.params, keepdims=True)
        return nearest(tried, sizes) if sizes.size else tried

    def sizes(self, budget: Budget | None) -> Floats:
        """Those named, or else round ones over the whole range of the search."""
        if self.named_sizes.size:
            return self.named_sizes
        tried, largest = np.unique(self.runs.params), REACH * self.runs.params.max()
        if self.cautious and self.unique:
            largest = PAST_TRIED * self.objective.params_tried[1]
        elif budget:
            # A budget far beyond the sweep may need a model far beyond it: up to 0.01 seen a parameter.
            largest = max(largest, math.sqrt(REACH * budget.work_at(largest)))
        rungs = np.arange(*np.round(SIZES_PER_DECADE * np.log10([self.cheapest.params[0], largest])))
        sizes = np.array([float(f"{x:.2g}") for x in 10 ** (rungs / SIZES_PER_DECADE)]).round()
        familiar = nearest(sizes, tried)
        sizes = np.where(np.abs(np.log(sizes / familiar)) < FAMILIAR, familiar, sizes)
        return np.union1d(self.cheapest.params, sizes[1:])

    @cached_property
    def least_seen(self) -> float:
        return self.seen or max(1.0, min(float(self.runs.seen.min()), self.unique or math.inf) / REACH)

    @cached_property
    def cheapest(self) -> Points:
        """The least run that any budget must buy."""
        smallest = self.named_sizes[0] if self.named_sizes.size else math.ceil(self.runs.params.min() / REACH)
        return Points.of(smallest, self.unique or self.least_seen, self.least_seen)

    def held_epochs(self, budget: Budget | None) -> float | None:
        """The one length that is allowed, if there is one and the budget can buy it."""
        if self.unique and self.seen:
            return self.seen / self.unique
        if not (self.unique and (epochs := self.epochs or self._only_epochs)):
            return None
        sizes = self.named_sizes if self.named_sizes.size else self.runs.params
        least = Points.of(sizes.min(), self.unique, epochs * self.unique)
        return epochs if budget is None or budget.cost(least)[0] <= budget.amount else None

    def epoch_range(self, budget: Budget | None) -> tuple[float, float]:
        if held := self.held_epochs(budget):
            return held, held
        most = REACH * max(1.0, float(self.runs.epochs.max()))
        most = self.past_tried * self.objective.epochs_tried if self.cautious else most
        if self.unique is None:
            return 1.0, most if budget and budget.data_price else 1.0
        if self.cautious and self.unique <= 2 * self.runs.used.max():
            # Only the budget, or far more data than any run has had, is a reason to leave some of it unread.
            return 1.0, most
        return self.least_seen / self.unique, math.inf if budget and not self.cautious else most

    def edges(self, run: Points, budget: Budget | None) -> tuple[str, ...]:
        """The limits of the search that this run touches. The budget and one epoch are not such limits."""
        sizes, (low, high) = self.sizes(budget), self.epoch_range(budget)
        near = 1 + TYPED if self.models else 1.001  # an adapter makes no other size
        several = sizes[-1] > near * sizes[0]
        touched = {
            "smallest model": several and run.params[0] < near * sizes[0],
            "largest model": several and run.params[0] * near > sizes[-1],
            "shortest run": low < high and run.seen[0] < 1.02 * self.least_seen,
            "longest run" if self.unique else "most epochs": low < high < 1.001 * run.epochs[0],
        }
        return tuple(name for name, touches in touched.items() if touches)

    @cached_property
    def _only_epochs(self) -> float | None:
        """Where every run repeats its data about as often."""
        if not (self.cautious and never_varied(self.runs.epochs) and repeats_data(self.runs).all()):
            return None
        # A last short batch, or a validation before the end, leaves a run a little off its whole epochs.
        epochs = float(np.median(self.runs.epochs))
        return round(epochs) if abs(round(epochs) / epochs - 1) < 0.03 else epochs

    def _minimise(self, score: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
        """For each row, the best of a grid in logs, then of finer grids around that.

        That places it to a few percent, which is finer than any fit knows it, and for a named law to 0.01%.
        """
        if (low == high).all():
            return low
        start, stop, rows = low, high, np.arange(len(low))
        for _ in range(2 if self.cautious else 4):
            # Laws have a kink at one epoch, which a grid would step over.
            grid = np.c_[np.geomspace(start, stop, STEPS, axis=1), np.clip(1.0, low, high)]
            best, step = grid[rows, score(grid).argmin(axis=1)], grid[:, 1] / grid[:, 0]
            start, stop = np.maximum(best / step, low), np.minimum(best * step, high)
        return np.asarray(best)

    @cached_property
    def _table(self) -> tuple[Floats, Floats, Floats]:
        """Sizes, lengths in epochs, and the lowest score of each size within each length."""
        assert self.unique is not None
        sizes, most = self.sizes(None), PAST_TRIED * self.objective.epochs_tried
        epochs = np.r_[
            np.geomspace(self.least_seen / self.unique, 1, STEPS)[:-1], np.geomspace(1, most, STEPS)
        ]
        from scipy.interpolate import CubicSpline

        # A size that was trained has a narrow dip of its own, which the grid would hit only by chance.
        scored = np.geomspace(sizes[0], sizes[-1], STEPS)
        tried = nearest(scored, np.unique(self.runs.params))
        scored = np.where(np.abs(np.log(scored / tried)) < DIP, tried * np.exp(DIP), scored)
        scores = self.objective(Points.of(scored[:, None], self.unique, self.unique * epochs))
        scores = np.fmin(scores, np.nanmin(scores) + HOPELESS).reshape(STEPS, -1)
        return (
            sizes,
            epochs,
            np.minimum.accumulate(CubicSpline(np.log(scored), scores)(np.log(sizes)), axis=1),
        )

    def _steady_size(self, budget: Budget) -> Floats:
        """A fitted surface has flat valleys with shallow dips, between which each budget alone would hop.

        So the sizes for a ladder of budgets through this one are chosen together.
        """
        sizes, epochs, scores = self._table
        per_epoch = budget.rate(sizes) * (self.unique or 0.0)
        low, high = per_epoch[0] * epochs[0], 2 * per_epoch[-1] * epochs[-1]
        amount = min(budget.amount, high)
        first = min(math.ceil(math.log(low / amount, RUNG)), 0)
        ladder = amount * RUNG ** np.arange(first, math.log(high / amount, RUNG) + 1e-9)
        bought = np.log(round_epochs(ladder / per_epoch[:, None]) * (1 + 1e-9))
        within = [
            np.interp(x, np.log(epochs), row, left=np.inf) for x, row in zip(bought, scores, strict=True)
        ]
        return sizes[[steady_path(_centred(np.transpose(within), sizes), sizes)[-first]]]


def best_epochs(
    fit: Fitted, params: float, unique: float, surface: Surface | None = None, choice: str | None = None
) -> float | None:
    """The epochs that `recommend` gives this model; None where it finds no best length."""
    search = replace(Search.of(fit, unique), params=params, surface=surface or fit.surface, choice=choice)
    epochs = plain_epochs(search.best(None).epochs[0])
    return epochs if 1.001 * epochs < search.epoch_range(None)[1] else None


def _centred(scores: Floats, sizes: Floats) -> Floats:
    """Each row, pulled slightly to the middle of its near-equal sizes, which moves smoothly with the data."""
    lowest = scores.min(axis=1, keepdims=True)
    weights = np.exp((np.where(np.isfinite(lowest), lowest, 0) - scores) / NEAR_EQUAL) + 1e-300
    middle = weights @ np.log(sizes) / weights.sum(axis=1)
    return np.asarray(scores + PULL * (np.log(sizes) - middle[:, None]) ** 2)


def steady_path(scores: Floats, sizes: Floats) -> list[int]:
    """A size for each row, from the one before it to `GROWTH` times that, with the lowest sum of scores."""
    growth = sizes[:, None] / sizes
    is_next = np.eye(len(sizes), k=-1, dtype=bool)  # whole numbers as small as 1 and 2 are further apart
    barred = np.where((growth >= 1) & (growth <= GROWTH) | is_next, 0, np.inf)  # (size, size before)
    totals = [scores[0]]
    for row in scores[1:]:
        totals.append(row + (totals[-1] + barred).min(axis=1))
    path = [int(totals.pop().argmin())]
    for total in reversed(totals):
        path.append(int((total + barred[path[-1]]).argmin()))
    return path[::-1]


def round_epochs(epochs: Floats) -> Floats:
    """Down to the end of an epoch, or in a short run to a tenth of one, once past the first."""
    nudged = epochs * (1 + 1e-11)  # a budget for exactly that many must not round down
    rounded = np.where(nudged < FEW_EPOCHS, np.floor(10 * nudged) / 10, np.floor(nudged))
    return np.where(nudged >= 1, rounded, epochs)


def nearest(values: ArrayLike, choices: Floats) -> Floats:
    """For each value, the choice that is nearest by ratio."""
    return np.asarray(choices[np.abs(np.log(np.divide.outer(values, choices))).argmin(axis=-1)])


def never_varied(values: Floats) -> bool:
    return bool(values.max() < VARIED * values.min())
