"""Work out a study's report from its runs, and give it as a file or as figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..advice.allocation.recommendation import Recommendation
from ..advice.planning.next_runs import Plan
from ..data.display import as_sentence, option_name
from ..data.quantities import Quantity, counted
from ..data.settings import Settings
from ..errors import AdvisorError, NotComparable, NotEnoughData
from ..forecast.hyperparameters.space import Trials
from ..forecast.surface.branches import Decays
from ..laws.catalog import find_law
from ..report.answers import NO_RUNS, Answers, without_fit
from ..report.content import Amount, Answer, Controls, Report, Section
from ..report.notebook import Figures
from ..report.page import render_page
from ..report.questions import Questions, anywhere
from ..report.results import Results
from ..report.run_summary import RunSummary
from ..report.sections.curves import curves_section
from ..report.sections.epochs import epochs_section
from ..report.sections.hyperparameters import trends_section
from ..report.sections.laws import holdout_section
from ..report.tables import plan_section, runs_section
from ..store.files import replacing
from ..store.history import StudyHistory
from .arguments import with_target
from .ask import pending_in
from .evidence import evidence_for
from .fit import Fit, fit
from .plan import plan
from .remedies import with_planned_remedies
from .report_runs import summarise
from .score_laws import compute_holdout
from .tables import Runs, Table, load_runs, load_table, select_runs

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

DEFAULT_PATH = "advisor-report.html"
_NO_TARGET = "To ask about your big run, give the callback `target_unique=` and `target_compute=`."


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
    source: Sequence[str] | None = None,
    history: StudyHistory | None = None,
    earlier: Controls | None = None,
    brief: bool = False,
) -> Report:
    """The fit is of `recipe`, by default the one with the most runs. Runs of every recipe get a verdict.

    `source` is how the command line names these runs, and `history` has the claims on a stored study's next
    ones. `earlier` are the controls of the page that this one replaces. A `brief` report has one answer, and
    of the runs only their results.
    """
    if law != "auto":
        find_law(law)
    named = source or _named(table, settings)
    table = table if isinstance(table, Runs) else load_table(table)
    study = load_runs(table, settings)
    study = replace(study, settings=with_target(study.settings, unique, compute))
    if recipe is None and len(study.families) > 1:
        recipe = max(study.families, key=lambda name: len(study.of_recipe(name).curves))

    pending = pending_in(history, recipe) if history else None
    if not study.curves:
        return Report(name, _scope(study, [], None), NO_RUNS, None, _present(_first_runs(study, pending)))

    runs, fitted, unit = study.of_recipe(recipe), None, study.settings.effective_unit
    try:
        runs = (
            select_runs(table, recipe, study.settings, metric=metric, mode=mode)
            if metric
            else runs.of_metric(None, mode, law)
        )
        fitted = fit(runs, law)
        given = {"law": law if law != "auto" else None, "recipe": recipe, "metric": metric, "mode": mode}
        questions = Questions(fitted, named, given)
        data, cap = questions.opening(earlier, asked_data=unique is not None)
        best = questions.recommend(data, cap)
    except AdvisorError as lack:
        # What is wrong with the request is for the caller to mend. What the runs lack is for the page to say.
        if not isinstance(lack, NotEnoughData) and any((unique, compute, metric, mode)):
            raise
        summaries = summarise(study, runs, fitted)
        answer, sections = _without_recommendation(runs, pending, summaries, lack)
        return Report(name, _scope(study, summaries, recipe), answer, None, sections, tuple(summaries))

    results, scale = Results.of(runs.curves, runs.config, fitted), fitted.scale
    next_runs = partial(_next_runs, runs, pending, fitted, questions, (data, cap))
    answers = Answers(questions, results, next_runs, cooled=bool(Decays.of(runs.curves)))
    evidence, tuned = fitted.evidence, bool(fitted.response)
    tried = (
        answers.weights.tried_section()
        if answers.weights
        else epochs_section(evidence, fitted.surface, scale, unit, best.point, tuned=tuned, alone=brief)
    )
    if brief:
        answer = answers.on(data, [cap, cap / 4, 4 * cap] if cap else [cap])[0]
        if not study.settings.has_target:
            answer = replace(answer, sentences=(*answer.sentences, _NO_TARGET))
        return Report(name, _scope(study, [], recipe), answer, None, _present(tried))

    controls, summaries = answers.controls(data, cap, earlier), summarise(study, runs, fitted)
    sections = _present(
        curves_section(summaries, unit, ranked=True),
        tried,
        trends_section(fitted, unit),
        holdout_section(compute_holdout(runs), law, scale),
        runs_section(summaries, ranked=True),
    )
    scope, answer = _scope(study, summaries, recipe), controls.answers[controls.chosen]
    return Report(name, scope, answer, controls, sections, tuple(summaries))


def _named(table: Table | Runs, settings: Settings | None) -> Sequence[str] | str:
    """A file as the command line names it. Anything else takes Python, which names it as the caller might."""
    place = anywhere(fspath(table)) if isinstance(table, str | PathLike) else None
    if place and settings is None:
        return [place]
    return (repr(place) if place else "table") + ", settings=settings" * (settings is not None)


def _without_recommendation(
    runs: Runs, pending: Trials | None, summaries: list[RunSummary], lack: AdvisorError
) -> tuple[Answer, tuple[Section, ...]]:
    one_task, unit = not isinstance(lack, NotComparable), runs.settings.effective_unit
    # Runs on one data set that end far apart, as in a random search, still have a best.
    one_data = len({run.curve.unique for run in summaries}) == 1
    ranked = (one_task or one_data) and len({run.judged.name for run in summaries}) == 1
    sections = [curves_section(summaries, unit, ranked=ranked)]
    if one_task and runs.scale:
        if not runs.curves.sources:  # a mixture's runs share no one amount of data
            sections.append(epochs_section(evidence_for(runs, "auto"), None, runs.scale, unit))
        sections.append(_first_runs(runs, pending))
    sections.append(runs_section(summaries, ranked=ranked))
    return without_fit(summaries, lack, ranked=ranked), _present(*sections)


def _present(*sections: Section | None) -> tuple[Section, ...]:
    return tuple(filter(None, sections))


def _first_runs(runs: Runs, pending: Trials | None) -> Section | None:
    """Without a fit, only a target says what to plan for."""
    if not runs.settings.has_target:
        return None
    return plan_section(_planned(runs, pending=pending), "", in_flops=bool(runs.settings.known_flops_factor))


def _next_runs(
    runs: Runs,
    pending: Trials | None,
    fitted: Fit,
    questions: Questions,
    opening: tuple[Amount, Amount],
    data: Amount,
    cap: Amount,
    best: Recommendation,
) -> tuple[Section, Recommendation]:
    """Planning takes too long to be done for every answer, so all but the `opening` one get its command."""
    # A tenth of a run as small as the sweep's, the usual budget, would buy nothing worth knowing.
    budget = None if runs.settings.target_compute else opening[1]
    command = questions.plan_command(data, cap, budget)
    if (data, cap) != opening:
        text = "`advisor plan` names the runs that would make this answer surer."
        return Section("next", "Next runs", "Next runs", text, command=command), best
    known = runs.settings.known_flops_factor
    settings = replace(runs.settings, flops_factor=(factor := known or 1.0))  # any gives the same plan
    planned = _planned(
        runs,
        **questions.about(data),
        compute=cap and cap * factor,
        budget=budget and budget * factor,
        settings=settings,
        law=fitted.law,
        pending=pending,
        fit=fitted if known else replace(fitted, settings=settings),
    )
    share = "the compute of your costliest run" if budget else "about a tenth of the big run's cost"
    section = plan_section(planned, f"The budget is {share}.", in_flops=bool(known))
    return replace(section, command=command), with_planned_remedies(best, lambda: planned, settings.unit)


def _planned(runs: Runs, **arguments: Any) -> Plan:
    try:
        return plan(runs, **arguments)
    except AdvisorError as error:
        return Plan([], message=as_sentence(error))


def _scope(study: Runs, summaries: list[RunSummary], recipe: str | None) -> str:
    parts = [counted(len(study.curves), "run"), counted(len(study.curves.seen), "evaluation")]
    if live := sum(run.under_way for run in summaries):
        parts.append(f"{live:,} under way")
    if len(study.families) > 1:
        hint = f"{option_name('recipe')} picks another"
        parts.append(f"advice for the recipe {recipe}, one of {len(study.families)} ({hint})")
    return " \N{MIDDLE DOT} ".join(parts)
