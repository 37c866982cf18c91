"""Work out a study's report from its runs, and give it as a file or as figures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..advice.allocation.recommendation import Recommendation
from ..advice.planning.next_runs import Plan
from ..data.display import as_sentence, option_name
from ..data.quantities import Quantity, counted
from ..data.settings import Settings
from ..errors import AdvisorError, NotComparable, NotEnoughData
from ..laws.catalog import find_law
from ..report.answers import NO_RUNS, build_controls, default_question, without_fit
from ..report.content import Answer, Report, Section
from ..report.notebook import Figures
from ..report.page import render_page
from ..report.results import Results
from ..report.run_summary import RunSummary
from ..report.sections.curves import curves_section
from ..report.sections.epochs import epochs_section
from ..report.sections.hyperparameters import sensitivity_section, trends_section
from ..report.sections.laws import holdout_section
from ..report.tables import plan_section, runs_section
from ..store.files import replacing
from .arguments import with_target
from .evidence import evidence_for
from .fit import Fit, fit
from .plan import plan
from .report_runs import summarise
from .score_laws import compute_holdout
from .tables import Runs, Table, load_runs, load_table, select_runs

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

DEFAULT_PATH = "advisor-report.html"


def write_report(
    table: Table | Runs,
    path: str | PathLike[str] | None = None,
    *,
    unique: Quantity | None = None,
    compute: Quantity | None = None,
    law: str = "auto",
    recipe: str | None = None,
    metric: str | None = None,
    mode: str | None = None,
    settings: Settings | None = None,
    name: str = "runs",
) -> Path:
    """Write the report as one HTML file that works offline, and return its path.

    The page opens on the best run for `unique` and `compute`, by default the study's target. `law`, `recipe`,
    `metric` and `mode` are as for `fit`. `name` titles the page.
    """
    target = page_path(path)
    report = build_report(
        table,
        settings,
        name,
        unique=unique,
        compute=compute,
        law=law,
        recipe=recipe,
        metric=metric,
        mode=mode,
    )
    return write_page(report, target)


def figures(
    table: Table | Runs,
    *,
    unique: Quantity | None = None,
    compute: Quantity | None = None,
    law: str = "auto",
    recipe: str | None = None,
    metric: str | None = None,
    mode: str | None = None,
    settings: Settings | None = None,
) -> Mapping[str, Figure]:
    """The report's figures as Plotly figures, under keys such as "map", "frontier/size" and "curve/RUN"."""
    return Figures(
        build_report(
            table, settings, unique=unique, compute=compute, law=law, recipe=recipe, metric=metric, mode=mode
        )
    )


def page_path(path: str | PathLike[str] | None) -> Path:
    target = Path(path or DEFAULT_PATH).expanduser().absolute()
    # Above all, a slip such as `-o runs.csv` must not replace the runs.
    if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
        raise AdvisorError(f"the report is one HTML file, so name one such as {DEFAULT_PATH}, not {path}")
    return target


def write_page(report: Report, path: Path, watching: tuple[float, float] | None = None) -> Path:
    with replacing(path) as file:  # a browser that is watching never meets half a page
        file.write(render_page(report, watching).encode())
    return path


def build_report(
    table: Table | Runs,
    settings: Settings | None = None,
    name: str = "runs",
    *,
    unique: Quantity | None = None,
    compute: Quantity | None = None,
    law: str = "auto",
    recipe: str | None = None,
    metric: str | None = None,
    mode: str | None = None,
) -> Report:
    """The fit is of `recipe`, by default the one with the most runs. Runs of every recipe get a verdict."""
    if law != "auto":
        find_law(law)
    table = table if isinstance(table, Runs) else load_table(table)
    study = load_runs(table, settings)
    study = replace(study, settings=with_target(study.settings, unique, compute))
    if recipe is None and len(study.families) > 1:
        recipe = max(study.families, key=lambda name: len(study.of_recipe(name).curves))

    if not study.curves:
        return Report(name, _scope(study, [], None), NO_RUNS, None, _present(_first_runs(study)))

    runs, fitted, unit = study.of_recipe(recipe), None, study.settings.effective_unit
    try:
        runs = (
            select_runs(table, recipe, study.settings, metric=metric, mode=mode)
            if metric
            else runs.of_metric(None, mode)
        )
        fitted = fit(runs, law)
        data, cap = default_question(fitted)
        best = fitted.recommend(data, work=cap)
    except AdvisorError as lack:
        # What is wrong with the request is for the caller to mend. What the runs lack is for the page to say.
        if not isinstance(lack, NotEnoughData) and any((unique, compute, metric, mode)):
            raise
        summaries = summarise(study, runs, fitted)
        answer, sections = _without_recommendation(runs, summaries, lack)
        return Report(name, _scope(study, summaries, recipe), answer, None, sections, tuple(summaries))

    given = {"law": law if law != "auto" else None, "recipe": recipe, "metric": metric, "mode": mode}
    results, scale = Results.of(runs.curves, runs.config, fitted), fitted.scale
    controls = build_controls(fitted, results, data, cap, given)
    summaries = summarise(study, runs, fitted)
    sections = _present(
        curves_section(summaries, unit, ranked=True),
        epochs_section(fitted.evidence, fitted.surface, scale, unit, best.point, tuned=bool(fitted.response)),
        sensitivity_section(fitted, results, best),
        trends_section(fitted, unit),
        holdout_section(compute_holdout(runs), law, scale),
        _next_runs(runs, fitted, best, cap),
        runs_section(summaries, ranked=True),
    )
    scope, answer = _scope(study, summaries, recipe), controls.answers[controls.chosen]
    return Report(name, scope, answer, controls, sections, tuple(summaries))


def _without_recommendation(
    runs: Runs, summaries: list[RunSummary], lack: AdvisorError
) -> tuple[Answer, tuple[Section, ...]]:
    one_task, unit = not isinstance(lack, NotComparable), runs.settings.effective_unit
    # Runs on one data set that end far apart, as in a random search, still have a best.
    one_data = len({run.curve.unique for run in summaries}) == 1
    ranked = (one_task or one_data) and len({run.judged.name for run in summaries}) == 1
    sections = [curves_section(summaries, unit, ranked=ranked)]
    if one_task and runs.scale:
        sections += [epochs_section(evidence_for(runs, "auto"), None, runs.scale, unit), _first_runs(runs)]
    sections.append(runs_section(summaries, ranked=ranked))
    return without_fit(summaries, lack, ranked=ranked), _present(*sections)


def _present(*sections: Section | None) -> tuple[Section, ...]:
    return tuple(filter(None, sections))


def _first_runs(runs: Runs) -> Section | None:
    """Without a fit, only a target says what to plan for."""
    return _planned(runs, "") if runs.settings.has_target else None


def _next_runs(runs: Runs, fitted: Fit, best: Recommendation, cap: float | None) -> Section:
    opening = "The target is the run that this page opened with, and the budget is"
    if runs.settings.has_target or not cap:
        return _planned(runs, f"{opening} about a tenth of its cost.", law=fitted.law, fit=fitted)
    # A tenth of a run this small, the usual budget, would buy nothing worth knowing. A budget is in
    # FLOPs, and where those are unknown any factor gives the same plan.
    factor = runs.settings.known_flops_factor or 1.0
    return _planned(
        runs,
        f"{opening} the compute of your costliest run.",
        targets=pd.DataFrame([{"params": best.params, "unique": best.unique, "seen": best.seen}]),
        budget=cap * factor,
        settings=replace(runs.settings, flops_factor=factor),
        law=fitted.law,
        fit=fitted,
    )


def _planned(runs: Runs, opening: str, **arguments: Any) -> Section:
    try:
        planned = plan(runs, **arguments)
    except AdvisorError as error:
        planned = Plan([], message=as_sentence(error))
    return plan_section(planned, opening, in_flops=bool(runs.settings.known_flops_factor))


def _scope(study: Runs, summaries: list[RunSummary], recipe: str | None) -> str:
    parts = [counted(len(summaries), "run"), counted(len(study.curves.seen), "evaluation")]
    if live := sum(run.under_way for run in summaries):
        parts.append(f"{live:,} under way")
    if len(study.families) > 1:
        hint = f"{option_name('recipe')} picks another"
        parts.append(f"advice for the recipe {recipe}, one of {len(study.families)} ({hint})")
    return " \N{MIDDLE DOT} ".join(parts)
