"""The best size and length under a budget, and how firm that choice is."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from ...data.arrays import Floats, Mask, Points
from ...data.intervals import Forecast, Interval
from ...data.quantities import epochs_text, format_quantity
from ...data.scales import MetricScale
from ...data.settings import Settings
from ...fitting.holdout import repeats_data
from ...forecast.distances import AXES, Reach
from ...forecast.surface.base import Surface, departures, forecast
from ...forecast.surface.evidence import Checkpoints
from ..findings import Finding, FindingCode, run_text
from .costs import Budget
from .expansion import Expansion
from .recommendation import BestSoFar, Choice, Recommendation, Spans, plain_epochs
from .risk import Objective
from .search import EXACT, FINE, ROUGH, Effort, Optimum, Region, around, lowest, scatter

# Stands in for the sweep when a law comes as bare constants: the span of published language-model grids.
NOMINAL_RUNS = Points.of([1e6, 1e10], [1e8, 1e12], [1e8, 1e14])
# Runs whose sizes or epochs all lie within this ratio have not varied them.
VARIED = 1.3
# Runs on up to this many times the data count as runs on it: batches round the amount.
SAME_DATA = 1.05
# Less of a budget than this left over is the search's rounding, not advice.
_LEFT_OVER = 0.01
# A rival of the optimum is forecast within this log loss of it, and at most this many times as uncertain,
# unless its standard deviation is under this much anyway.
_RIVALS, _RIVAL_GAP, _RIVAL_SPREAD, _SMALL_SPREAD = 160, 0.1, 2.5, 0.02
# No run of this many times the epochs tried is worth its risk.
_PAST_TRIED = 5.0
# A near-equal run is offered when it costs at most this share as much.
_THRIFTY = 0.6


@dataclass(frozen=True, eq=False)
class Optimiser:
    """What to train, under any budget. `runs` are those fitted; without `unique`, data is always fresh."""

    surface: Surface
    runs: Points
    settings: Settings
    unique: float | None = None
    params: float | None = None
    level: float = 0.9
    cautious: bool = True
    """Whether to put a price on doubt, and to hold what the runs never varied."""
    metric: MetricScale = field(default_factory=MetricScale)
    checkpoints: Checkpoints | None = None
    epochs: float | None = None
    """Fixes the length, where there is `unique` data and the budget allows it."""

    @property
    def scale(self) -> Points:
        """The runs that the search is laid around."""
        return self.runs if len(self.runs) else NOMINAL_RUNS

    @cached_property
    def objective(self) -> Objective:
        if not self.cautious:
            return Objective(self.surface)
        return Objective.cautious(self.surface, self.scale, self.unique, self.settings.effective_tolerance)

    @property
    def holds_size(self) -> bool:
        return self.cautious and self.params is None and _never_varied(self.scale.params)

    @property
    def holds_epochs(self) -> bool:
        runs = self.scale
        return self.cautious and _never_varied(runs.epochs) and bool(repeats_data(runs).all())

    @property
    def cheapest(self) -> Points:
        """The least run that any budget must buy."""
        return self.region(None, hold_epochs=False).cheapest

    @property
    def sizes(self) -> Floats:
        """The only models that may be chosen, unless there are none."""
        return np.array([self.params] if self.params else [x.params for x in self.settings.sizes], float)

    def allows(self, params: Floats) -> Mask:
        near = np.isclose(params[:, None], self.sizes, rtol=0.05)
        return np.asarray(near.any(axis=1) | (not len(self.sizes)))

    def region(self, budget: Budget | None, hold_epochs: bool = True) -> Region:
        sizes = self.sizes
        if self.holds_size:
            tried = np.median(self.scale.params, keepdims=True)
            sizes = sizes[[np.abs(np.log(sizes / tried)).argmin()]] if len(sizes) else tried
        epochs = self.epochs or (_as_planned(np.median(self.scale.epochs)) if self.holds_epochs else None)
        seen = epochs * self.unique if epochs and self.unique and hold_epochs else None
        least = sizes.min() if len(sizes) else self.scale.params.min()
        if seen and budget and budget.cost(Points.of(least, seen, seen))[0] > budget.amount:
            seen = None
        region = Region.around(self.scale, unique=self.unique, sizes=sizes, budget=budget, seen=seen)
        # More fresh data never hurts, however unsure its gain.
        spends_all = self.cautious and self.unique is None and budget is not None
        return replace(region, spends_all=spends_all, rounded=self.cautious and seen is None)

    def search(self, budget: Budget | None, effort: Effort | None = None) -> Optimum:
        best = self._lowest(self.region(budget), effort)
        if not (best.region.rounded and self.unique and best.run.epochs[0] < 1):
            return best
        # Only the budget, or far more data than any run has had, is a reason to leave some of it unread.
        one_pass = replace(best.run, seen=best.run.unique)
        familiar = self.unique <= 2 * max(best.run.seen[0], self.scale.used.max())
        affordable = budget is None or budget.cost(one_pass)[0] <= budget.amount
        return Optimum.of(best.region, one_pass) if familiar and affordable else best

    def _lowest(self, region: Region, effort: Effort | None) -> Optimum:
        budget = region.budget
        if self._expands and region.free[1]:
            meter, amount = (budget, budget.amount) if budget else (Budget.work(1.0), np.inf)
            run = self._expansion.rounded_run(meter, amount)
            reach = np.array([region.params[0], max(region.params[1], run.params[0])])
            return Optimum.of(replace(region, params=reach), run)
        spot = lowest(self.objective, region, effort or self._effort)[0]
        return Optimum(region, spot, region.place(spot))

    def optimum(self, budget: Budget | None, effort: Effort | None = None) -> Points:
        """The best run alone, which is quicker than `recommend`."""
        return self.search(budget, effort).run

    def optima(self, meter: Budget, amounts: Floats) -> Points:
        """The best run under each of these ascending budgets, at about the cost of a few."""
        if self.epochs or self.holds_epochs:  # whether the length can be held differs between them
            return Points.join(*(self.optimum(replace(meter, amount=x), ROUGH) for x in amounts.tolist()))
        if self._expands:
            return self._expansion.runs(meter, amounts)
        region = self.region(replace(meter, amount=float(amounts[-1])))
        effort = ROUGH if self.cautious else EXACT
        return region.place(lowest(self.objective, region, effort, amounts), amounts)

    def recommend(self, budget: Budget | None) -> Recommendation:
        return self.describe(self.search(budget))

    def describe(self, optimum: Optimum) -> Recommendation:
        (region, _, best), settings = optimum, self.settings
        near, winners, regret = self._rivals(optimum)
        meter = region.budget or Budget.compute(float(best.work[0]), settings)
        cost = float(meter.cost(best)[0])
        factor = settings.known_flops_factor
        size = next((size for size in settings.sizes if size.params == best.params[0]), None)
        lean = near[[int(meter.cost(near).argmin())]]
        cheaper = Choice(
            float(lean.params[0]),
            plain_epochs(lean.epochs[0]),
            float(lean.unique[0]),
            float(meter.cost(lean)[0]),
        )
        held = {"params": self.holds_size, "epochs": region.min_seen == region.max_seen}
        return Recommendation(
            params=float(best.params[0]),
            epochs=plain_epochs(best.epochs[0]),
            forecast=self.forecasts(best)[0],
            unique=float(best.unique[0]),
            seen=float(best.seen[0]),
            unit=settings.effective_unit,
            compute=factor * float(best.work[0]) if factor else None,
            cost=cost,
            unspent=meter.amount - cost if cost < (1 - _LEFT_OVER) * meter.amount else 0.0,
            cost_unit=meter.unit,
            near_equal=_spans(near, best, 1.0),
            cheaper=cheaper if cheaper.cost <= _THRIFTY * cost else None,
            interval=_spans(winners, best, self.level),
            regret=regret,
            extrapolation=_extrapolation(best, self.runs),
            edges=optimum.edges,
            findings=(*_edge_findings(optimum.edges, region), *self._restraints(best, held)),
            metric=self.metric.name,
            size=size.name if size and size.name else None,
            config=dict(size.config) if size else {},
            held=tuple(axis for axis, is_held in held.items() if is_held),
            best_so_far=self._best_so_far(best),
        )

    def forecasts(self, points: Points) -> list[Forecast[float]]:
        """In the fitted metric's own terms."""
        said = forecast(self.surface, points, self.level, self.settings.uninformed_loss)
        return [
            Forecast(*row)
            for row in np.transpose(self.metric.interval(said.loss, said.low, said.high)).tolist()
        ]

    @property
    def _effort(self) -> Effort:
        return FINE if self.cautious else EXACT

    @property
    def _expands(self) -> bool:
        """Whether a fitted surface is asked for any size on given data."""
        return self.cautious and bool(self.unique) and not (len(self.sizes) or self.holds_size)

    @cached_property
    def _expansion(self) -> Expansion:
        region = self.region(None, hold_epochs=False)
        return Expansion.of(self.objective, region, self.scale, _PAST_TRIED * self.objective.epochs_tried)

    def _rivals(self, best: Optimum) -> tuple[Points, Points, float]:
        """The near-equal runs, the best under each draw of the surface, and the share that those save."""
        region, spots = best.region, scatter(best.region, best.spot, _RIVALS)
        rivals = Points.join(best.run, region.place(spots[1:]))
        _, distinct = np.unique(np.c_[rivals.params, rivals.seen, rivals.unique], axis=0, return_index=True)
        spots, rivals = spots[np.sort(distinct)], rivals[np.sort(distinct)]
        objective, margin = self.objective, math.log1p(self.settings.effective_tolerance)
        assess = self._expansion.assess if self._expands and region.free[1] else objective.assess
        expected, spread = assess(rivals)
        limits = expected[0] + margin, objective.score(rivals, expected, spread)[0] + margin

        def near_equal(points: Points, expected: Floats, spread: Floats) -> Mask:
            return np.asarray(
                (expected <= limits[0]) & (objective.score(points, expected, spread) <= limits[1])
            )

        kept = near_equal(rivals, expected, spread)
        spots, near = spots[kept], rivals[kept]
        for _ in range(1 if self.cautious else 3):
            more = around(region, spots, self._effort)
            placed = region.place(more)
            kept = near_equal(placed, *assess(placed))
            spots, near = np.vstack([spots, more[kept]]), Points.join(near, placed[kept])

        spread = spread if self.cautious else np.sqrt(self.surface.moments(rivals)[1])
        # Far-off runs are uncertain mostly in how bad they are, which symmetric draws would turn into wins.
        close = (expected - expected[0] <= _RIVAL_GAP) & (
            spread <= max(_RIVAL_SPREAD * spread[0], _SMALL_SPREAD)
        )
        draws = expected[close] + departures(self.surface, rivals[close])
        regret = -math.expm1(np.mean(draws.min(axis=1) - draws[:, 0]))
        return near, rivals[close][draws.argmin(axis=1)], abs(regret)

    def _best_so_far(self, best: Points) -> BestSoFar | None:
        """Among the runs on no more data, where the data is given."""
        found, most = self.checkpoints, SAME_DATA * (self.unique or np.inf)
        if found is None or not len(rows := np.flatnonzero(found.points.used <= most)):
            return None
        at, loss = found.points[rows[-1:]], found.loss[rows[-1]]
        (centre,), (variance,) = self.surface.moments(best, noise=True)
        chance = NormalDist(centre, math.sqrt(variance) + 1e-12).cdf(math.log(loss))
        run = float(at.params[0]), float(at.epochs[0]), float(at.unique[0]), bool(self.allows(at.params)[0])
        return BestSoFar(found.runs[rows[-1]], float(self.metric.from_loss(loss)), chance, *run)

    def _restraints(self, best: Points, held: dict[str, bool]) -> list[Finding]:
        params, epochs = float(np.median(self.scale.params)), float(best.epochs[0])
        unique = min(float(self.scale.used.max()), float(best.unique[0]))
        unit, found = self.settings.unit, []
        if held["params"]:
            message = f"The size is held, because every run has about {format_quantity(params)} parameters."
            run = run_text(2 * params, unique, epochs, unit)
            found.append(
                Finding(FindingCode.SIZE_HELD, message, f"To get advice on size, add a run of {run}.")
            )
        if held["epochs"]:
            message = f"The length is held, because every result is for {epochs_text(epochs)}."
            run = run_text(params, unique, epochs / 3 if epochs > 3 else 3 * epochs, unit)
            found.append(
                Finding(FindingCode.EPOCHS_HELD, message, f"To get advice on epochs, add a run of {run}.")
            )
        elif epochs >= 0.98 * self.objective.epochs_tried:
            tried = epochs_text(round(self.objective.epochs_tried))
            message = (
                f"The runs say little about more than {tried} on this much data, so the answer stays "
                "near that, and more epochs may do better."
            )
            run = run_text(min(params, best.params[0]), unique, 2 * epochs, unit)
            found.append(Finding(FindingCode.EPOCHS_HELD_BACK, message, f"To find out, add a run of {run}."))
        return found


def _never_varied(values: Floats) -> bool:
    return bool(values.max() < VARIED * values.min())


def _as_planned(epochs: float) -> float:
    """A last short batch, or a validation before the end, leaves a run a little off its whole epochs."""
    return round(epochs) if abs(round(epochs) / epochs - 1) < 0.03 else float(epochs)


def _spans(points: Points, best: Points, level: float) -> Spans:
    axes = ("params", "epochs", "unique")
    return Spans(*(Interval.around(float(getattr(best, x)[0]), getattr(points, x), level) for x in axes))


def _extrapolation(best: Points, runs: Points) -> dict[str, float]:
    if not len(runs):
        return {}
    return dict(zip(AXES, np.exp(Reach.of(runs).beyond(best))[:, 0].tolist(), strict=True))


def _edge_findings(edges: tuple[str, ...], region: Region) -> tuple[Finding, ...]:
    if not edges:
        return ()
    if region.snapped and all("model" in edge for edge in edges):
        message = f"This is the {edges[0]} among the sizes that you named."
        remedy = f"A {'larger' if 'largest' in edges[0] else 'smaller'} one may do better."
    else:
        message = f"This is the {' and '.join(edges)} that was searched, so it is not a true optimum."
        remedy = (
            "Runs nearer to it would show what lies beyond."
            if region.budget
            else "Give a compute budget, or add runs nearer to it."
        )
    return (Finding(FindingCode.EDGE_OF_SEARCH, message, remedy),)
