"""The best size and length under a budget, and how firm that choice is."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats, Points
from ...data.quantities import epochs_text
from ...data.settings import Settings
from ...forecast.distances import AXES, Reach
from ...forecast.surface.base import Forecast, Surface, forecast, sample
from ..findings import Finding, FindingCode
from .costs import Budget
from .recommendation import Choice, Recommendation, Span, Spans, Uncertain
from .search import Region, lowest, scatter, within

# Stands in for the sweep when a law comes as bare constants: the span of published language-model grids.
NOMINAL_RUNS = Points.of([1e6, 1e10], [1e8, 1e12], [1e8, 1e14])
# Less of a budget than this left over is the search's rounding, not advice.
_LEFT_OVER = 0.01
# A rival of the optimum is forecast within this log loss of it, and at most this many times as uncertain.
_RIVAL_GAP, _RIVAL_SPREAD = 0.1, 2.5
# Trusted even if no run repeats its data: Muennighoff et al. found four epochs nearly as good as fresh data.
_SAFE_EPOCHS = 4.0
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
    """Whether to go past the runs' epochs only for a clear gain."""

    @property
    def scale(self) -> Points:
        """The runs that the search is laid around."""
        return self.runs if len(self.runs) else NOMINAL_RUNS

    def region(self, budget: Budget | None) -> Region:
        sizes = np.array(
            [self.params] if self.params else [size.params for size in self.settings.sizes], float
        )
        region = Region.around(self.scale, unique=self.unique, sizes=sizes, budget=budget)
        trusted = max(_SAFE_EPOCHS, float(self.scale.epochs.max()))
        return replace(region, trusted_epochs=trusted) if self.cautious else region

    def search(self, budget: Budget | None) -> tuple[Region, Floats]:
        """The allowed runs, and the spot of the best."""
        region = self.region(budget)
        return region, lowest(self.surface, region)

    def optimum(self, budget: Budget | None) -> Points:
        """The best run alone, which is quicker than `recommend`."""
        region, spot = self.search(budget)
        return region.place(spot)

    def recommend(self, budget: Budget | None) -> Recommendation:
        surface, settings = self.surface, self.settings
        region, spot = self.search(budget)
        best = region.place(spot)
        near = region.place(within(surface, region, spot, math.log1p(settings.effective_tolerance)))
        winners, regret = _winners(surface, region, spot)

        meter = budget or Budget.compute(float(best.work[0]), settings)
        cost = float(meter.cost(best)[0])
        factor = settings.known_flops_factor
        size = next((size for size in settings.sizes if size.params == best.params[0]), None)
        edges = region.edges(spot)
        lean = near[[int(meter.cost(near).argmin())]]
        cheaper = Choice(*(float(x[0]) for x in (lean.params, lean.epochs, lean.unique, meter.cost(lean))))
        return Recommendation(
            params=float(best.params[0]),
            epochs=float(best.epochs[0]),
            forecast=forecasts(surface, best, self.level)[0],
            unique=float(best.unique[0]),
            seen=float(best.seen[0]),
            unit=settings.unit or "tokens",
            compute=factor * float(best.work[0]) if factor else None,
            cost=cost,
            unspent=meter.amount - cost if cost < (1 - _LEFT_OVER) * meter.amount else 0.0,
            cost_unit=meter.unit,
            near_equal=_spans(near, best, 1.0),
            cheaper=cheaper if cheaper.cost <= _THRIFTY * cost else None,
            interval=_spans(winners, best, self.level),
            regret=regret,
            extrapolation=_extrapolation(best, self.runs),
            edges=edges,
            findings=(*_edge_findings(edges, region), *_held_back(best, region)),
            size=size.name if size and size.name else None,
            config=dict(size.config) if size else {},
        )


def forecasts(surface: Surface, points: Points, level: float = 0.9) -> list[Forecast[float]]:
    """One forecast of plain numbers for each point."""
    joint = forecast(surface, points, level)
    return [Forecast(*row) for row in np.c_[joint.loss, joint.low, joint.high].tolist()]


def _winners(surface: Surface, region: Region, spot: Floats) -> tuple[Points, float]:
    """The best rival under each draw of the surface, and what choosing this spot gives up on average."""
    rivals = region.place(scatter(region, spot))
    _, distinct = np.unique(np.c_[rivals.params, rivals.seen, rivals.unique], axis=0, return_index=True)
    distinct = np.sort(distinct)
    rivals = rivals[distinct]
    centre, spread = surface.log_loss(rivals), np.sqrt(surface.variance(rivals))
    # Far-off runs are uncertain mostly in how bad they are, which symmetric draws would turn into wins.
    drawn = rivals[(centre - centre[0] <= _RIVAL_GAP) & (spread <= _RIVAL_SPREAD * spread[0])]
    draws = sample(surface, drawn) + region.handicap(drawn)
    return drawn[draws.argmin(axis=1)], float(np.expm1(np.mean(draws[:, 0] - draws.min(axis=1))))


def _spans(points: Points, best: Points, level: float) -> Spans:
    def span(values: Floats, chosen: Floats) -> Span:
        figure = Uncertain.around(float(chosen[0]), values, level)
        return Span(figure.low, figure.high)

    return Spans(
        *(span(getattr(points, axis), getattr(best, axis)) for axis in ("params", "epochs", "unique"))
    )


def _extrapolation(best: Points, runs: Points) -> dict[str, float]:
    if not len(runs):
        return {}
    return dict(zip(AXES, np.exp(Reach.of(runs).beyond(best))[:, 0].tolist(), strict=True))


def _edge_findings(edges: tuple[str, ...], region: Region) -> tuple[Finding, ...]:
    if not edges:
        return ()
    if region.snapped and all("model" in edge for edge in edges):
        remedy = "A size beyond those you named may do better."
    elif region.budget is None:
        remedy = "The fit finds no best run within reach; give a compute budget, or add runs nearer to this."
    else:
        remedy = "Runs nearer to it would show what lies beyond."
    message = f"This is the edge of the search ({', '.join(edges)}), not a true optimum."
    return (Finding(FindingCode.EDGE_OF_SEARCH, message, remedy),)


def _held_back(best: Points, region: Region) -> list[Finding]:
    if best.epochs[0] < 0.98 * region.trusted_epochs:
        return []
    message = (
        f"Past {epochs_text(region.trusted_epochs)}, beyond the runs, the fit is followed only where it "
        "promises a clear gain, so more epochs may do slightly better."
    )
    return [Finding(FindingCode.EPOCHS_HELD_BACK, message, "A longer run would show whether they do.")]
