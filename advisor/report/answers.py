"""What a report opens with: the answer for each amount of data and compute that its controls offer."""

from __future__ import annotations

import math
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from ..advice.allocation.costs import Budget
from ..advice.allocation.fitted import Fitted
from ..advice.allocation.recommendation import Recommendation
from ..data.display import as_sentence, option_name
from ..data.progress import tracked
from ..data.quantities import format_quantity, parse_quantity
from ..errors import AdvisorError
from .content import Answer, ComputeScale, Controls, Section, Tile, data_text
from .plotting import round_values
from .results import Results
from .run_summary import RunSummary
from .sections.frontier import frontier_sections
from .sections.loss_map import LossMap
from .tables import settings_text

NO_RUNS = Answer(
    "This study has no evaluations yet",
    ("Train with the ScalingAdvisor callback, or bring runs with `advisor import`.",),
)
# Each pair of options costs a recommendation when the page is written.
MOST_BUDGETS = 5
# Options closer than this ratio would give much the same answer.
_DISTINCT = 1.6
# Fewer epochs than this say little about repeating that data.
_REPEATED = 1.5

Amount = float | None
"""Unique data, or a cap on params x seen. None is fresh data, or no cap."""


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
    fit: Fitted, results: Results, unique: Amount, cap: Amount, arguments: Mapping[str, str | None]
) -> Controls:
    """Around the question `unique` and `cap`. `arguments` are those that the fit was made with."""
    scale, unit = ComputeScale.of(fit.evidence.points, fit.settings), fit.settings.effective_unit
    amounts = _data_options(fit, unique)
    caps = _compute_options(scale, cap, fit.recommend(unique, work=None) if unique else None)
    recipe = f", with the recipe {arguments['recipe']}" if arguments["recipe"] else ""
    answers: dict[tuple[int, int], Answer] = {}
    for row, amount in enumerate(tracked(amounts, "Answering other budgets")):
        steps = {}
        for column, limit in enumerate(caps):
            try:
                if not (amount or limit):
                    raise AdvisorError("with no limit on either, a larger run is always better; choose one")
                steps[limit] = fit.recommend(amount, work=limit)
            except AdvisorError as error:
                answers[row, column] = Answer("There is no run to recommend here", (as_sentence(error),))
        if not steps:
            continue
        loss_map = LossMap(fit, results, amount, list(steps.values()))
        frontiers = frontier_sections(steps, amount, scale, fit.scale)
        for limit, best in steps.items():
            within = f"within {scale.text(limit)}" if limit else "at any compute"
            question = f"This is the run to choose on {data_text(amount, unit)} {within}{recipe}."
            sections = filter(None, (loss_map.section(best, limit), frontiers.get(limit)))
            command = _command(scale, amount, limit, arguments)
            answers[row, caps.index(limit)] = _answer(best, question, scale, command, tuple(sections))
    largest = float(fit.evidence.points.unique.max())
    return Controls(
        tuple(_data_label(amount, largest, unit) for amount in amounts),
        tuple(_compute_label(limit, scale) for limit in caps),
        answers,
        (amounts.index(unique), caps.index(cap)),
    )


def _answer(
    best: Recommendation, question: str, scale: ComputeScale, command: str, sections: tuple[Section, ...]
) -> Answer:
    tiles = [Tile.of(row) for row in best.summary().rows]
    cost, unit = scale.write(scale.shown(best.params * best.seen)), "FLOPs"
    if not scale.flops_factor:
        cost, unit = f"{cost}\N{MULTIPLICATION SIGN}", "your costliest run"
    tiles.insert(len(tiles) - len(best.tuned), Tile("Cost", cost, (unit,)))
    figures = {"params": best.params, "epochs": best.epochs, "unique": best.unique}
    figures |= {"loss": best.forecast.loss} | {name: value.value for name, value in best.tuned.items()}
    figures = {f"recommended_{name}": value for name, value in figures.items()}
    sentences = (question, *best.remarks)
    return Answer(best.headline, sentences, tuple(tiles), best.findings, figures, command, sections)


def without_fit(runs: Sequence[RunSummary], lack: AdvisorError, *, ranked: bool) -> Answer:
    """What the runs show by themselves: how the only one stands, or which is the best."""
    reason = f"No size can be recommended. {as_sentence(lack)}"
    if len(runs) == 1:
        (run,) = runs
        # A run to act on has its advice in a box of its own.
        sentences = (reason,) if run.needs_action else (run.sentence, reason)
        return Answer(run.headline, sentences, tuple(map(Tile.of, run.rows)))
    sound = [run for run in runs if not run.diverged and run.epochs > 0]
    if not (ranked and sound):
        return Answer("No size or length can be recommended", (as_sentence(lack),))
    best = min(sound, key=lambda run: run.judged.rank)
    own = {
        name: x for name, x in best.curve.config.items() if any(y.curve.config.get(name) != x for y in runs)
    }
    described = (
        f"It has {format_quantity(best.curve.params)} parameters{f', with {settings_text(own)}' * bool(own)}."
    )
    sentence = best.outcome if best.needs_action else best.sentence
    headline = f"{best.name} has the best {best.judged.name} so far"
    return Answer(headline, (described, sentence, reason), tuple(map(Tile.of, best.rows)))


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


def _command(scale: ComputeScale, unique: Amount, cap: Amount, arguments: Mapping[str, str | None]) -> str:
    if cap and not scale.flops_factor:
        return f"fit.recommend({f'{unique:.15g}, ' if unique else ''}work={cap:.15g})"
    asked = {"unique": unique and _typed(unique), "compute": cap and _typed(scale.shown(cap), scale.write)}
    options = (f"{option_name(name)} {shlex.quote(x)}" for name, x in {**asked, **arguments}.items() if x)
    return f"advisor recommend {' '.join(options)}"


def _data_label(unique: Amount, largest: float, unit: str) -> str:
    if unique is None:
        return "fresh data, never repeated"
    return f"{format_quantity(unique)} {unit}" + (" (your largest)" if unique == largest else "")


def _compute_label(cap: Amount, scale: ComputeScale) -> str:
    if cap is None:
        return "no limit"
    own = scale.flops_factor and math.isclose(cap, scale.costliest, rel_tol=0.01)
    return scale.text(cap) + (" (your costliest)" if own else "")
