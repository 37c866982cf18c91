"""The amounts of data and compute that the page's controls offer, and the answer for each pair."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from ..advice.allocation.costs import Budget
from ..advice.allocation.recommendation import Recommendation
from ..advice.fitted import Fitted
from ..data.progress import tracked
from ..data.quantities import format_quantity, parse_quantity
from ..errors import AdvisorError
from .content import Answer, ComputeScale, Controls
from .headline import recommended, sentence_of
from .plotting import round_values
from .results import Results
from .sections.frontier import FrontierCharts
from .sections.loss_map import LossMap, data_text

# Each pair of options costs a recommendation when the page is written.
MOST_BUDGETS = 5
# Options closer than this ratio would give much the same answer.
_DISTINCT = 1.6
# Fewer epochs than this say little about repeating that data.
_REPEATED = 1.5

Amount = float | None
"""Unique data, or a cap on params x seen. None is fresh data, or no cap."""
Recommend = Callable[[Amount, Amount], Recommendation]


def default_question(fit: Fitted) -> tuple[Amount, Amount]:
    """The study's target; without one, a question that the runs answer without extrapolating."""
    settings, runs = fit.settings, fit.evidence.points
    factor = settings.known_flops_factor
    if settings.has_target:
        flops = settings.target_compute
        return settings.target_unique, flops and Budget.flops(flops, settings).work_at(1.0)
    repeated, work = runs.unique[runs.epochs >= _REPEATED], float(runs.work.max())
    unique = float(repeated.max()) if len(repeated) else None
    return unique, float(f"{factor * work:.3g}") / factor if factor else work


def build_controls(
    fit: Fitted, results: Results, recommend: Recommend, unique: Amount, cap: Amount, options: str
) -> Controls:
    """Around the question `unique` and `cap`. `options` are the command line's for this fit."""
    scale = ComputeScale.of(fit.evidence.points, fit.settings)
    amounts = _data_options(fit, unique)
    caps = _compute_options(scale, cap, recommend(unique, None) if unique else None)
    answers: dict[tuple[int, int], Answer] = {}
    for row, amount in enumerate(tracked(amounts, "Answering other budgets")):
        steps, refusals = {}, {}
        for limit in caps:
            try:
                if not (amount or limit):
                    raise AdvisorError("with no limit on either, a larger run is always better; choose one")
                steps[limit] = recommend(amount, limit)
            except AdvisorError as error:
                refusals[limit] = Answer("There is no run to recommend here", (sentence_of(error),))
        found = refusals | _answers(fit, results, scale, amount, steps, options)
        answers |= {(row, column): found[limit] for column, limit in enumerate(caps)}
    largest = float(fit.evidence.points.unique.max())
    return Controls(
        tuple(_data_label(amount, largest, fit.settings.effective_unit) for amount in amounts),
        tuple(_compute_label(limit, scale) for limit in caps),
        answers,
        (amounts.index(unique), caps.index(cap)),
    )


def _answers(
    fit: Fitted,
    results: Results,
    scale: ComputeScale,
    unique: Amount,
    steps: dict[Amount, Recommendation],
    options: str,
) -> dict[Amount, Answer]:
    if not steps:
        return {}
    loss_map = LossMap(fit, results, unique, list(steps.values()))
    data = data_text(unique, fit.settings.effective_unit)
    frontier = FrontierCharts(steps, scale, fit.scale, data, fresh=not unique)
    answers = {}
    for cap, best in steps.items():
        question = (
            f"This is the run to choose on {data} {f'within {scale.text(cap)}' if cap else 'at any compute'}."
        )
        answers[cap] = replace(
            recommended(best, question, scale, fresh=not unique),
            command=_command(scale, unique, cap, options),
            sections=tuple(filter(None, (loss_map.section(best, cap), frontier.section(cap)))),
        )
    return answers


def _data_options(fit: Fitted, unique: Amount) -> list[Amount]:
    tried = np.unique(fit.evidence.points.unique)
    largest = float(tried[-1])
    if unique is None:
        return [*_spaced([_round(largest / 10), _round(largest), _round(10 * largest)]), None]
    smaller = tried[tried < unique / _DISTINCT].tolist()
    less = min(smaller, key=lambda amount: abs(math.log(3 * amount / unique)), default=_round(unique / 3))
    return list(_spaced([unique, largest, less, _round(3 * unique), _round(10 * unique)]))


def _compute_options(scale: ComputeScale, cap: Amount, unlimited: Recommendation | None) -> list[Amount]:
    """From well under the cap to past what the data can use."""
    usable = unlimited.params * unlimited.seen if unlimited else math.inf
    centre = cap or min(usable, 10 * scale.costliest)
    low, high = min(centre, usable) / 200, float(np.clip(3 * usable, 15 * centre, 150 * centre))
    ladder = round_values(scale.shown(low), scale.shown(high), MOST_BUDGETS)
    return [*_spaced([*([cap] if cap else []), *(amount / scale.per_work for amount in ladder)]), None]


def _spaced(values: Iterable[float]) -> list[float]:
    """In ascending order, without those too near an earlier one."""
    kept: list[float] = []
    for value in values:
        if all(max(value / other, other / value) >= _DISTINCT for other in kept):
            kept.append(value)
    return sorted(kept)


def _round(value: float) -> float:
    return float(f"{value:.1g}")


def _typed(value: float, write: Callable[[float], str] = format_quantity) -> str:
    """In short, if that reads back as the same amount."""
    short = write(value)
    return short if math.isclose(parse_quantity(short), value, rel_tol=1e-12) else f"{value:.15g}"


def _command(scale: ComputeScale, unique: Amount, cap: Amount, options: str) -> str:
    if cap and not scale.flops_factor:
        return f"fit.recommend({f'{unique:.15g}, ' if unique else ''}work={cap:.15g})"
    data = f" --unique {_typed(unique)}" if unique else ""
    compute = f" --compute {_typed(scale.shown(cap), scale.write)}" if cap else ""
    return f"advisor recommend{data}{compute}{options}"


def _data_label(unique: Amount, largest: float, unit: str) -> str:
    if unique is None:
        return "fresh data, never repeated"
    return f"{format_quantity(unique)} {unit}" + (" (your largest)" if unique == largest else "")


def _compute_label(cap: Amount, scale: ComputeScale) -> str:
    if cap is None:
        return "no limit"
    own = scale.flops_factor and math.isclose(cap, scale.costliest, rel_tol=0.01)
    return scale.text(cap) + (" (your costliest)" if own else "")
