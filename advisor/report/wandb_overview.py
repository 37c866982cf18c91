"""What a study's overview shows in W&B: the big run, how sure that is, the next runs and a few figures."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import wandb

from .content import Chart, Column, Listing, Report
from .page import render_card
from .wandb_panels import PREFIX, key_of, log_panels

MOST_FIGURES = 4


def summary(report: Report) -> dict[str, Any]:
    """Columns of W&B's table of runs."""
    answer = report.answer
    texts = {"study": report.study, "advice": answer.text, "cautions": " ".join(map(str, answer.findings))}
    return {key_of(name): value for name, value in (texts | answer.figures).items()}


def figures(report: Report) -> dict[str, Chart]:
    """The answer's own, one of the runs so far, and in any room that is left what more compute buys."""
    sections = {section.key: section for section in report.sections if section.key != "curves"}
    frontier, charts = sections.pop("frontier", None), {}
    for key, section in sections.items():
        if key == "epochs" and section.charts:
            # A key names no size or amount of data, or a panel would outlive the figure that it shows.
            chart = section.charts[0]
            charts["loss_by_epochs"] = replace(chart, title=f"{section.title}: {chart.title}")
        elif key == "mixtures":
            charts["largest_model"] = section.charts[-1]
        else:
            charts |= {chart.key: chart for chart in section.charts}
    charts |= {chart.key: chart for chart in reversed(frontier.charts if frontier else ())}
    return dict(list(charts.items())[:MOST_FIGURES])


def log_overview(run: Any, report: Report) -> None:
    # With no runs to launch the table is empty, or W&B would go on showing the last that had some.
    planned = report.listings.get("next", Listing({"when": Column([])}))
    log_panels(run, {**figures(report), "next": planned})
    # W&B sorts panels by their keys, and this one comes first.
    run.log({f"{PREFIX}answer": wandb.Html(render_card(report), inject=False)})
    run.summary.update(summary(report) | {f"{PREFIX}advice": f"{report.answer.headline}."})
