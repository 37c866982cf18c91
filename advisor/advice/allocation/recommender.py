"""The best run as a recommendation: its rivals, how firm the choice is, and what holds it back."""

from __future__ import annotations

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from ...data.arrays import Floats, Mask, Points
from ...data.intervals import Interval
from ...data.quantities import epochs_text, format_quantity
from ...fitting.holdout import repeats_data
from ...forecast.distances import AXES, Reach
from ...forecast.surface.base import departures
from ..findings import UNIT_ASSUMED, Finding, FindingCode, run_text
from .costs import Budget
from .fitted import Fitted
from .recommendation import BestSoFar, Choice, Recommendation, Spans, plain_epochs
from .search import Search, nearest

# Runs on up to this many times the data count as runs on it: batches round the amount.
SAME_DATA = 1.05
# Less of a budget than this left over is the search's rounding, not advice.
_LEFT_OVER = 0.01
# Other choices are looked for within this many e-folds of the best size and epochs.
_NEIGHBOURHOOD = 3.0
# A rival of the optimum is forecast within this log loss of it, and at most this many times as uncertain,
# unless its standard deviation is under this much anyway.
_RIVAL_GAP, _RIVAL_SPREAD, _SMALL_SPREAD = 0.1, 2.5, 0.03
# A near-equal run is offered when it costs at most this share as much.
_THRIFTY = 0.6
_CONSTANTS_ALONE = Finding(
    FindingCode.FORM_ALONE,
    "This rests on the law's form and given constants alone.",
    "Fit your own runs to test it.",
)
_ABOUT_EPOCHS = (FindingCode.NO_OVERFITTING_SEEN, FindingCode.LAW_CANNOT_TURN)


def recommend(search: Search, budget: Budget | None) -> Recommendation:
    best, fit, settings = search.best(budget), search.fit, search.settings
    params, unique, seen = float(best.params[0]), float(best.unique[0]), float(best.seen[0])
    near, (winners, regret) = _near_equal(search, best, budget), _winners(search, best, budget)
    meter = budget or Budget.compute(float(best.work[0]), settings)
    cost, factor = float(meter.cost(best)[0]), settings.known_flops_factor
    size = next((size for size in settings.sizes if size.params == params), None)
    lean = near[[int(meter.cost(near).argmin())]]
    cheaper = Choice(
        float(lean.params[0]), plain_epochs(lean.epochs[0]), float(lean.unique[0]), float(meter.cost(lean)[0])
    )
    held = ("params",) * search.holds_size + ("epochs",) * bool(search.held_epochs(budget))
    tuned = fit.tuned(params, unique, seen, search.level)
    answer = Recommendation(
        params=params,
        epochs=plain_epochs(best.epochs[0]),
        forecast=fit.predict(params, unique, seen, search.level),
        unique=unique,
        seen=seen,
        unit=settings.effective_unit,
        compute=factor * float(best.work[0]) if factor else None,
        cost=cost,
        unspent=meter.amount - cost if cost < (1 - _LEFT_OVER) * meter.amount else 0.0,
        cost_unit=meter.unit,
        near_equal=_spans(near, best, 1.0),
        cheaper=cheaper if cheaper.cost <= _THRIFTY * cost else None,
        interval=_spans(winners, best, search.level),
        regret=regret,
        extrapolation=_extrapolation(best, search.fit.evidence.points),
        edges=search.edges(best, budget),
        findings=(),
        metric=search.fit.scale.name,
        size=size.name if size and size.name else None,
        config=(size.config if size else {}) | {name: x.value for name, x in tuned.items()},
        tuned=tuned,
        held=held,
        best_so_far=_best_so_far(search, best),
        level=search.level,
    )
    findings = (
        *_edge_findings(search, answer.edges, budget),
        *_restraints(search, best, held),
        *_doubts(search.fit, answer),
    )
    return replace(answer, findings=findings)


def _neighbours(search: Search, best: Points, budget: Budget | None, steps: int) -> Points:
    """The best run, then a grid of allowed runs that is densest around it."""
    offsets = np.linspace(-1, 1, steps)
    factors, sizes = np.exp(_NEIGHBOURHOOD * offsets * np.abs(offsets)), search.sizes(budget)
    params = (best.params * factors).clip(sizes[0], sizes[-1])
    params = nearest(params, sizes) if search.named_sizes.size else params
    runs = search.candidates(params[:, None], best.epochs * factors, budget)
    runs = Points.join(best, runs[search.long_enough(runs, budget)])
    distinct = np.unique(np.log([runs.params, runs.seen]).round(6), axis=1, return_index=True)[1]
    return runs[np.sort(distinct)]


def is_allowed(search: Search, params: Floats) -> Mask:
    """Whether each size is among those asked about."""
    named = search.named_sizes
    return np.isclose(params, nearest(params, named), rtol=0.05) if named.size else np.isfinite(params)


def _near_equal(search: Search, best: Points, budget: Budget | None) -> Points:
    """Within the tolerance of the best run, both as forecast and with the price of doubt."""
    runs = _neighbours(search, best, budget, 31 if search.cautious else 201)
    expected, spread = search.objective.assess(runs)
    scores = search.objective.score(runs, expected, spread)
    margin = math.log1p(search.settings.effective_tolerance)
    return runs[(expected <= expected[0] + margin) & (scores <= scores[0] + margin)]


def _winners(search: Search, best: Points, budget: Budget | None) -> tuple[Points, float]:
    """The best run under each draw of the surface, and the share of the loss that those save."""
    runs = _neighbours(search, best, budget, 21)
    expected, spread = search.objective.assess(runs)[0], np.sqrt(search.surface.moments(runs)[1])
    # Far-off runs are uncertain mostly in how bad they are, which symmetric draws would turn into wins.
    close = (expected - expected[0] <= _RIVAL_GAP) & (spread <= max(_RIVAL_SPREAD * spread[0], _SMALL_SPREAD))
    draws = expected[close] + departures(search.surface, runs[close])
    return runs[close][draws.argmin(axis=1)], abs(math.expm1(np.mean(draws.min(axis=1) - draws[:, 0])))


def _best_so_far(search: Search, best: Points) -> BestSoFar | None:
    """Among the runs on no more data, where the data is given."""
    found, most = search.fit.evidence.checkpoints, SAME_DATA * (search.unique or np.inf)
    if found is None or not len(rows := np.flatnonzero(found.points.used <= most)):
        return None
    at, loss = found.points[rows[-1:]], found.loss[rows[-1]]
    (centre,), (variance,) = search.surface.moments(best, noise=True)
    chance = NormalDist(centre, math.sqrt(variance) + 1e-12).cdf(math.log(loss))
    run = (
        float(at.params[0]),
        float(at.epochs[0]),
        float(at.unique[0]),
        bool(is_allowed(search, at.params)[0]),
    )
    return BestSoFar(found.runs[rows[-1]], float(search.fit.scale.from_loss(loss)), chance, *run)


def _restraints(search: Search, best: Points, held: tuple[str, ...]) -> list[Finding]:
    params, epochs = float(np.median(search.runs.params)), float(best.epochs[0])
    unique = min(float(search.runs.used.max()), float(best.unique[0]))
    unit, found = search.settings.unit, []
    if "params" in held:
        message = f"The size is held, because every run has about {format_quantity(params)} parameters."
        run = run_text(2 * params, unique, epochs, unit)
        found.append(Finding(FindingCode.SIZE_HELD, message, f"To get advice on size, add a run of {run}."))
    if "epochs" in held:
        message = f"The length is held, because every result is for {epochs_text(epochs)}."
        run = run_text(params, unique, epochs / 3 if epochs > 3 else 3 * epochs, unit)
        remedy = f"To get advice on epochs, add a run of {run}."
        found.append(Finding(FindingCode.EPOCHS_HELD, message, remedy))
    elif epochs >= 0.98 * search.objective.epochs_tried:
        tried = epochs_text(round(search.objective.epochs_tried))
        message = (
            f"The runs say little about more than {tried} on this much data, so the answer stays "
            "near that, and more epochs may do better."
        )
        run = run_text(min(params, best.params[0]), unique, 2 * epochs, unit)
        found.append(Finding(FindingCode.EPOCHS_HELD_BACK, message, f"To find out, add a run of {run}."))
    return found


def _doubts(fit: Fitted, best: Recommendation) -> list[Finding]:
    """The fit's findings that bear on this answer."""
    epochs_matter = repeats_data(best.point)[0] or best.unspent
    size_matters = (
        best.interval.params.low < best.interval.params.high or best.extrapolation.get("params") != 1
    )
    moot = [*(() if epochs_matter else _ABOUT_EPOCHS)]
    moot += [FindingCode.NARROW_SIZES] * ("params" in best.held or not size_matters)
    found = [*fit.findings_at(best.point), *(x for x in fit.findings if x.code not in moot)]
    if not len(fit.evidence):
        return [*found, _CONSTANTS_ALONE]
    if best.regret > 2 * fit.settings.effective_tolerance:
        lower = f"about {best.regret:.1%} lower in {fit.scale.loss_noun}"
        message = f"The runs do not settle this choice; another may end {lower}."
        found.append(
            Finding(FindingCode.UNSETTLED, message, "`advisor plan` names the runs that would settle it.")
        )
    if fit.settings.unit is None:
        found.append(UNIT_ASSUMED)
    return found + fit.tuning_findings(best.tuned)


def _spans(points: Points, best: Points, level: float) -> Spans:
    axes = ("params", "epochs", "unique")
    return Spans(*(Interval.around(float(getattr(best, x)[0]), getattr(points, x), level) for x in axes))


def _extrapolation(best: Points, runs: Points) -> dict[str, float]:
    if not len(runs):
        return {}
    return dict(zip(AXES, np.exp(Reach.of(runs).beyond(best))[:, 0].tolist(), strict=True))


def _edge_findings(search: Search, edges: tuple[str, ...], budget: Budget | None) -> tuple[Finding, ...]:
    if not edges:
        return ()
    if search.named_sizes.size and all("model" in edge for edge in edges):
        message = f"This is the {edges[0]} among the sizes that you named."
        remedy = f"A {'larger' if 'largest' in edges[0] else 'smaller'} one may do better."
    else:
        message = f"This is the {' and '.join(edges)} that was searched, so it is not a true optimum."
        remedy = (
            "Runs nearer to it would show what lies beyond."
            if budget
            else "Give a compute budget, or add runs nearer to it."
        )
    return (Finding(FindingCode.EDGE_OF_SEARCH, message, remedy),)
