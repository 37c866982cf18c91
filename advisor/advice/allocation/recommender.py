"""The best run as a recommendation: its rivals, how firm the choice is, and what holds it back."""

from __future__ import annotations

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from ...data.arrays import Mask, Points
from ...data.curves import Curves
from ...data.intervals import Forecast, Interval
from ...data.quantities import epochs_text, format_quantity
from ...data.run_text import model_text
from ...fitting.holdout import repeats_data
from ...forecast.distances import AXES, Reach
from ...forecast.surface.base import departures
from ...forecast.surface.evidence import Checkpoints, curves_points, same_point
from ..findings import UNIT_ASSUMED, Finding, FindingCode, run_text
from .base_models import TYPED, models_of, tried_models
from .costs import Budget
from .fitted import Fitted
from .mixture import scarce_names
from .recommendation import BestSoFar, Choice, Portion, Recommendation, Spans, plain_epochs
from .search import Search, nearest
from .trainer_arguments import most_alike, trainer_arguments

# Runs on up to this many times the data count as runs on it: batches round the amount.
SAME_DATA = 1.05
# Less of a budget than this left over is the search's rounding, not advice.
_LEFT_OVER = 0.01
# Other choices are looked for within this many e-folds of the best size and epochs.
_NEIGHBOURHOOD = 3.0
# A rival of the optimum is forecast within this log loss of it, and at most this many times as uncertain,
# unless its standard deviation is under this much anyway.
_RIVAL_GAP, _RIVAL_SPREAD, _SMALL_SPREAD = 0.1, 2.5, 0.03
# It may have this many times the epochs that count as tried.
_MAY_WIN_PAST_TRIED = 16.0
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
    binding = budget
    if (
        budget
        and search.cautious
        and search.unique
        and budget.cost(free := search.best(None))[0] <= budget.amount
    ):
        best, binding = free, None  # so that a budget which does not bind moves nothing
    params, unique, seen = float(best.params[0]), float(best.unique[0]), float(best.seen[0])
    near, (winners, regret) = _near_equal(search, best, binding), _winners(search, best, binding)
    if budget and not binding:
        near, winners = (x[budget.cost(x) <= budget.amount] or best for x in (near, winners))
    meter = budget or Budget.compute(float(best.work[0]), settings)
    cost, factor = float(meter.cost(best)[0]), settings.known_flops_factor
    choice, tried = str(best.choices[0]), tried_models(search.runs) if search.models else []
    named = (
        x
        for x in settings.sizes
        if ((params, choice) in models_of(x, tried) if tried else x.params == params)
    )
    size = next(named, None)
    lean = near[[int(meter.cost(near).argmin())]]
    cheaper = Choice(
        float(lean.params[0]),
        plain_epochs(lean.epochs[0]),
        float(lean.unique[0]),
        float(meter.cost(lean)[0]),
        str(lean.choices[0]) or None,
    )
    held = ("params",) * search.holds_size + ("epochs",) * bool(
        search.held_epochs(budget) and not search.seen
    )
    tuned = fit.tuned_at(best, search.level)
    like = most_alike(fit.curves, best) if isinstance(fit.curves, Curves) else None
    training, trainer = trainer_arguments(best, {name: x.value for name, x in tuned.items()}, like, settings)
    answer = Recommendation(
        params=params,
        epochs=plain_epochs(best.epochs[0]),
        forecast=forecast_of(fit, best, search.level),
        unique=unique,
        seen=seen,
        unit=settings.effective_unit,
        compute=factor * float(best.work[0]) if factor else None,
        cost=cost,
        unspent=meter.amount - cost if cost < (1 - _LEFT_OVER) * meter.amount else 0.0,
        cost_unit=meter.unit,
        near_equal=_spans(near, best, 1.0),
        cheaper=cheaper if cheaper.cost <= _THRIFTY * cost and not search.mixture else None,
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
        choice=choice or None,
        sources=_portions(search, best),
        training_arguments=training,
        trainer_arguments=trainer,
    )
    findings = (
        *_edge_findings(search, answer.edges, budget),
        *_restraints(search, best, held),
        *_least_weights(search, best),
        *_doubts(search.fit, answer),
    )
    return replace(answer, findings=findings)


def forecast_of(fit: Fitted, run: Points, level: float) -> Forecast[float]:
    flat = fit.predict_at(run, level)
    return Forecast(flat.loss.item(), flat.low.item(), flat.high.item())


def _portions(search: Search, best: Points) -> dict[str, Portion]:
    if not search.mixture:
        return {}
    fixed = replace(
        search, params=float(best.params[0]), seen=float(best.seen[0]), choice=str(best.choices[0])
    )
    winners = _winners(fixed, best, None, 81)[0]
    return {
        name: Portion(
            float(size[0]) if size[0] < np.inf else None,
            float(weight[0]),
            float(best.source_epochs[name][0]) if size[0] < np.inf else 1.0,
            Interval.around(float(weight[0]), winners.sources[name].weight, search.level),
        )
        for name, (size, weight) in best.sources.items()
    }


def _neighbours(search: Search, best: Points, budget: Budget | None, steps: int) -> Points:
    """The best run, then a grid of allowed runs that is densest around it."""
    if (variants := search.variants(budget)) != [search]:
        around = (_neighbours(x, x.best(budget), budget, steps) for x in variants)
        return _distinct(Points.join(best, *around))
    offsets = np.linspace(-1, 1, steps)
    factors, sizes = np.exp(_NEIGHBOURHOOD * offsets * np.abs(offsets)), search.sizes(budget)
    params = (best.params * factors).clip(sizes[0], sizes[-1])
    params = nearest(params, sizes) if search.named_sizes.size else params
    runs = _distinct(search.candidates(params[:, None], best.epochs * factors, budget))
    if mixture := search.mixture:
        rows = np.repeat(np.arange(len(runs)), steps)
        grid = runs[rows]
        if mixture.length_matters:  # a run that was cut short is compared with others as short
            grid = replace(grid, seen=np.minimum(grid.seen, best.seen * (best.params / grid.params).clip(1)))
        grid = mixture.runs_with(grid, mixture.weights(best[0 * rows]))
        moved = {x: grid.sources[x].weight * np.tile(factors, len(runs)) for x in mixture.free}
        grids = [mixture.moved(grid, x, moved[x].clip(*search.weight_range(x, grid.seen))) for x in moved]
        runs = Points.join(*grids or [grid])
    return _distinct(Points.join(best, runs[search.long_enough(runs, budget)]))


def _distinct(runs: Points) -> Points:
    labels = same_point(
        runs.at(params=np.log(runs.params).round(6), seen=np.log(runs.seen).round(6), unique=1.0)
    )
    return runs[np.sort(np.unique(labels, return_index=True)[1])]


def is_allowed(search: Search, runs: Points) -> Mask:
    """Whether each run's model is among those asked about."""
    named, params = search.named_sizes, runs.params
    sized = np.isclose(params, nearest(params, named), rtol=TYPED) if named.size else np.isfinite(params)
    return sized & np.isin(runs.choices, [x.choice for x in search.models] or [""])


def _near_equal(search: Search, best: Points, budget: Budget | None) -> Points:
    """Within the tolerance of the best run, both as forecast and with the price of doubt."""
    runs = _neighbours(search, best, budget, 31 if search.cautious else 201)
    expected, spread = search.objective.assess(runs)
    scores = search.objective.score(runs, expected, spread)
    margin = math.log1p(search.settings.effective_tolerance)
    return runs[(expected <= expected[0] + margin) & (scores <= scores[0] + margin)]


def _winners(search: Search, best: Points, budget: Budget | None, steps: int = 21) -> tuple[Points, float]:
    """The best run under each draw of the surface, and the share of the loss that those save."""
    # Caution keeps the choice near what was tried, but says nothing of where the optimum lies.
    runs = _neighbours(replace(search, past_tried=_MAY_WIN_PAST_TRIED), best, budget, steps)
    expected, variance = search.surface.moments(runs)
    spread = np.sqrt(variance)
    # Far-off runs are uncertain mostly in how bad they are, which symmetric draws would turn into wins.
    close = (expected - expected[0] <= _RIVAL_GAP) & (spread <= max(_RIVAL_SPREAD * spread[0], _SMALL_SPREAD))
    close |= expected <= expected[0]
    draws = expected[close] + departures(search.surface, runs[close])
    return runs[close][draws.argmin(axis=1)], abs(math.expm1(np.mean(draws.min(axis=1) - draws[:, 0])))


def _best_so_far(search: Search, best: Points) -> BestSoFar | None:
    """Among the runs on no more data, where the data is given."""
    found, curves = search.fit.evidence.checkpoints, search.fit.curves
    if search.mixture and isinstance(curves, Curves):  # the study's are ranked by all their data
        ends = curves_points(curves, np.arange(len(curves)), curves.seen[curves.last])
        found = Checkpoints.of(curves.select(_on_no_more_data(search, ends)))
    if found is None or not len(rows := np.flatnonzero(_on_no_more_data(search, found.points))):
        return None
    at, loss = found.points[rows[-1:]], found.loss[rows[-1]]
    (centre,), (variance,) = search.surface.moments(best, noise=True)
    chance = NormalDist(centre, math.hypot(math.sqrt(variance), search.fit.scatter) + 1e-12).cdf(
        math.log(loss)
    )
    repeated = {name: x[0] for name, x in at.source_epochs.items() if x[0] > 0}
    run = (
        float(at.params[0]),
        float(at.epochs[0]),
        float(at.unique[0]),
        bool(is_allowed(search, at)[0]),
        str(at.choices[0]) or None,
        max(repeated, key=repeated.__getitem__, default=None),
    )
    return BestSoFar(found.runs[rows[-1]], float(search.fit.scale.from_loss(loss)), chance, *run)


def _on_no_more_data(search: Search, runs: Points) -> Mask:
    """Of a mixture, only the scarce sources count, and there is none of one that was not asked about."""
    within = runs.used <= SAME_DATA * (search.unique or np.inf)
    if search.mixture:
        for name in scarce_names(search.runs):
            size, weight = runs.share(name)
            within &= ~(np.minimum(size, weight * runs.seen) > SAME_DATA * search.mixture.sizes.get(name, 0))
    return within


def _restraints(search: Search, best: Points, held: tuple[str, ...]) -> list[Finding]:
    params, epochs = (
        float(np.median(best.params if search.models else search.runs.params)),
        float(best.epochs[0]),
    )
    unique = min(float(search.runs.used.max()), float(best.unique[0]))
    found = []

    def described(params: float, epochs: float) -> str:
        choice = str(best.choices[0])
        if best.sources:
            length = epochs_text(max(1, round(epochs)))
            return f"{model_text(params, choice)} that gives its scarcest source {length}"
        return run_text(params, unique, epochs, search.settings.unit, choice)

    if "params" in held:
        message = f"The size is held, because every run has about {format_quantity(params)} parameters."
        run = described(2 * params, epochs)
        found.append(Finding(FindingCode.SIZE_HELD, message, f"To get advice on size, add a run of {run}."))
    if "epochs" in held:
        message = f"The length is held, because every result is for {epochs_text(epochs)}."
        run = described(params, epochs / 3 if epochs > 3 else 3 * epochs)
        remedy = f"To get advice on epochs, add a run of {run}."
        found.append(Finding(FindingCode.EPOCHS_HELD, message, remedy))
    elif not (search.seen and search.unique) and epochs >= 0.98 * search.objective.epochs_tried:
        tried = epochs_text(round(search.objective.epochs_tried))
        message = (
            f"The runs say little about more than {tried} on this much data, so the answer stays "
            "near that, and more epochs may do better."
        )
        run = described(min(params, best.params[0]), 2 * epochs)
        found.append(Finding(FindingCode.EPOCHS_HELD_BACK, message, f"To find out, add a run of {run}."))
    return found


def _least_weights(search: Search, best: Points) -> list[Finding]:
    return [
        Finding(
            FindingCode.EDGE_OF_SEARCH,
            f"This is the least weight of {name} that was searched.",
            "A run without it may do as well.",
        )
        for name in (search.mixture.free if search.mixture else ())
        if best.sources[name].weight < 1.1 * search.weight_range(name, best.seen)[0]
    ]


def _doubts(fit: Fitted, best: Recommendation) -> list[Finding]:
    """The fit's findings that bear on this answer."""
    epochs_matter = repeats_data(best.point)[0] or best.unspent
    size_matters = (
        best.interval.params.low < best.interval.params.high or best.extrapolation.get("params") != 1
    )
    moot = [*(() if epochs_matter else _ABOUT_EPOCHS)]
    moot += [FindingCode.NARROW_SIZES] * ("params" in best.held or not size_matters)
    # Their remedy is a size, which a pretrained model cannot be given.
    moot += [FindingCode.NARROW_SIZES, FindingCode.SIZE_AND_DATA_IN_LOCKSTEP] * fit.is_pretrained
    found = [*fit.findings_at(best.point), *(x for x in fit.findings if x.code not in moot)]
    if not len(fit.evidence):
        return [*found, _CONSTANTS_ALONE]
    if best.regret > 2 * fit.settings.effective_tolerance:
        lower = f"about {best.regret:.1%} lower in {fit.scale.loss_noun}"
        message = f"The runs do not settle this choice; another may end {lower}."
        found.append(
            Finding(FindingCode.UNSETTLED, message, "`advisor plan` says what further runs would do.")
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
        among = "those tried or named" if search.models else "the sizes that you named"
        message = f"This is the {edges[0]} among {among}."
        remedy = f"A {'larger' if 'largest' in edges[0] else 'smaller'} one may do better."
    else:
        message = f"This is the {' and '.join(edges)} that was searched, so it is not a true optimum."
        remedy = (
            "Runs nearer to it would show what lies beyond."
            if budget
            else "Give a compute budget, or add runs nearer to it."
        )
    return (Finding(FindingCode.EDGE_OF_SEARCH, message, remedy),)
