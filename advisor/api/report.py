"""Work out a study's report from its runs, and write it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import pandas as pd

from ..advice.allocation.costs import Budget
from ..advice.allocation.recommendation import Recommendation
from ..advice.planning.next_runs import Plan
from ..data.quantities import Quantity, counted, format_quantity
from ..data.settings import Settings
from ..errors import AdvisorError, NotEnoughData
from ..fitting.holdout import repeats_data
from ..report.content import Report, Section
from ..report.headline import advice_headline, waiting_headline
from ..report.page import render_page
from ..report.sections.epochs import epochs_section
from ..report.sections.frontier import frontier_section
from ..report.sections.laws import holdout_section
from ..report.sections.loss_map import map_section
from ..report.sections.next_runs import plan_section
from ..report.sections.runs import RunSummary, curves_section, ends_of, runs_section
from ..store.files import replacing
from .advise import advise
from .arguments import optional
from .fit import Fit, evidence_for, fit
from .plan import plan
from .score_laws import compute_holdout
from .tables import Runs, Table, load_table, select_runs

# Unfinished runs that get a verdict, latest first: as many as a large sweep has live at once.
MOST_ADVISED = 256
DEFAULT_PATH = "advisor-report.html"
NO_RECIPE = "(none)"


@dataclass(frozen=True, eq=False)
class _Recipe:
    """`fit` is None, and `lack` says why, while the runs are too few."""

    runs: Runs
    fit: Fit | None
    lack: str = ""


def write_report(
    table: Table,
    path: str | PathLike[str] | None = None,
    *,
    settings: Settings | None = None,
    name: str = "runs",
    unique: Quantity | None = None,
    compute: Quantity | None = None,
    law: str = "auto",
    recipe: str | None = None,
) -> Path:
    """Write one HTML file that works offline."""
    return write_page(
        build_report(
            load_table(table), settings, name, unique=unique, compute=compute, law=law, recipe=recipe
        ),
        page_path(path),
    )


def page_path(path: str | PathLike[str] | None) -> Path:
    target = Path(path or DEFAULT_PATH).expanduser().absolute()
    # Above all, a slip such as `-o runs.csv` must not replace the runs.
    if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
        raise AdvisorError(f"the report is one HTML file, so name one such as {DEFAULT_PATH}, not {path}")
    return target


def write_page(overview: Report, path: Path, refresh: float | None = None) -> Path:
    with replacing(path) as file:  # a browser that is watching never meets half a page
        file.write(render_page(overview, refresh).encode())
    return path


def build_report(
    table: pd.DataFrame,
    settings: Settings | None = None,
    name: str = "runs",
    *,
    unique: Quantity | None = None,
    compute: Quantity | None = None,
    law: str = "auto",
    recipe: str | None = None,
) -> Report:
    """The study's figures are for `recipe`, by default the one with the most runs; verdicts are for all."""
    table = load_table(table)
    recipes = _by_recipe(table, settings, recipe)
    main = _fitted(recipes[0], law)
    summaries = _summaries(main, recipes[1:], law)
    settings, unit = main.runs.settings, main.runs.settings.unit or "tokens"
    asked = optional(unique, "unique"), optional(compute, "compute")
    if any(asked):
        settings = replace(settings, target_unique=asked[0], target_compute=asked[1])

    if (fitted := main.fit) is None:
        lead = waiting_headline(main.lack, summaries)
        sections = [
            curves_section(summaries),
            epochs_section(evidence_for(main.runs, "auto"), None, unit),
            _next_runs(main.runs, "auto", settings, None),
        ]
    else:
        best, question = _recommendation(fitted, settings)
        lead = advice_headline(best, question, summaries)
        sections = [
            map_section(fitted.surface, ends_of(main.runs.curves), best, settings),
            curves_section(summaries),
            epochs_section(fitted.evidence, fitted.surface, unit),
            frontier_section(fitted.frontier(best.unique), best),
            holdout_section(compute_holdout(main.runs), law),
            _next_runs(main.runs, law, settings, best),
        ]
    sections.append(runs_section(summaries) if summaries else None)
    return Report(name, _scope(len(table), summaries, recipes), lead, tuple(filter(None, sections)))


def _by_recipe(table: pd.DataFrame, settings: Settings | None, first: str | None) -> list[Runs]:
    if "recipe" not in table or table["recipe"].nunique() < 2:
        return [select_runs(table, first, settings)]
    table = table.assign(recipe=table["recipe"].fillna(NO_RECIPE))
    names = table.drop_duplicates(["run", "recipe"])["recipe"].value_counts().index.tolist()
    main = select_runs(table, first or names[0], settings)
    others = [
        select_runs(rows, None, settings) for name, rows in table.groupby("recipe") if name != main.recipe
    ]
    return [main, *others]


def _fitted(runs: Runs, law: str) -> _Recipe:
    if not runs.curves:
        return _Recipe(
            runs, None, "Train with the ScalingAdvisor callback, or bring runs with `advisor import`."
        )
    try:
        return _Recipe(runs, fit(runs, law, settings=runs.settings))
    except NotEnoughData as lack:
        return _Recipe(runs, None, _sentence(lack))


def _summaries(main: _Recipe, others: list[Runs], law: str) -> list[RunSummary]:
    summaries = []
    for runs in (main.runs, *others):
        unfinished = [curve for curve in runs.curves if not curve.finished]
        unfinished.sort(key=lambda curve: curve.status in (None, "running"))
        fitted = main.fit if runs is main.runs else _fitted(runs, law).fit if unfinished else None
        advice = {
            curve: advise(curve, fitted, tolerance=runs.settings.tolerance)
            for curve in unfinished[-MOST_ADVISED:]
        }
        summaries += [RunSummary(curve, runs.recipe, advice.get(curve)) for curve in runs.curves]
    return summaries


def _recommendation(fitted: Fit, settings: Settings) -> tuple[Recommendation, str]:
    """For the target; without one, for a question that the runs can answer without extrapolating."""
    unique, compute = settings.target_unique, settings.target_compute
    if unique or compute:
        data = "on this data" if unique else "with fresh data throughout"
        limit = f"within {format_quantity(compute)} FLOPs" if compute else "at any compute"
        return fitted.recommend(unique, compute), f"This is the best run {data} {limit}."
    points = fitted.evidence.points
    repeated = points.unique[repeats_data(points)]
    unique = float(repeated.max()) if len(repeated) else None
    budget = Budget.compute(work := float(points.work.max()), settings)
    data = (
        "your largest data set" if unique == points.unique.max() else "the largest data set that you repeated"
    )
    best = (
        fitted.recommend(unique, budget.amount)
        if budget.unit == "FLOPs"
        else fitted.recommend(unique, work=work)
    )
    return best, (
        f"This is the best run for {data if unique else 'fresh data'}, "
        "within the compute of your dearest run; `--unique` and `--compute` ask about another."
    )


def _next_runs(runs: Runs, law: str, settings: Settings, best: Recommendation | None) -> Section | None:
    targets = budget = None
    if not (settings.target_unique or settings.target_compute):
        if best is None:
            return None
        targets = pd.DataFrame([{"params": best.params, "unique": best.unique, "seen": best.seen}])
        # A tenth of a run this small, the usual budget, would buy nothing worth knowing.
        budget = best.compute and best.compute + best.unspent
    try:
        return plan_section(plan(runs, targets=targets, budget=budget, law=law, settings=settings))
    except AdvisorError as error:
        return plan_section(Plan([], message=_sentence(error)))


def _scope(evaluations: int, summaries: list[RunSummary], recipes: list[Runs]) -> str:
    parts = [
        counted(len(summaries), "run"),
        counted(evaluations, "evaluation"),
    ]
    if live := sum(run.under_way for run in summaries):
        parts.append(f"{live:,} under way")
    if len(recipes) > 1:
        parts.append(
            f"advice for the recipe {recipes[0].recipe}, one of {len(recipes)} (--recipe picks another)"
        )
    return " \N{MIDDLE DOT} ".join(parts)


def _sentence(error: AdvisorError) -> str:
    return f"{str(error)[:1].upper()}{str(error)[1:]}."
