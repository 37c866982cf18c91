"""What a study's overview shows in W&B: the big run, how sure that is, the next runs and a few figures."""

from __future__ import annotations

from typing import Any

import wandb

from .content import Report
from .page import render_card
from .wandb_panels import PREFIX, key_of, log_panels

MOST_FIGURES = 4


def summary(report: Report) -> dict[str, Any]:
    """Columns of W&B's table of runs."""
    answer = report.answer
    texts = {"study": report.study, "advice": answer.text, "cautions": " ".join(map(str, answer.findings))}
    return {key_of(name): value for name, value in (texts | answer.figures).items()}


def log_overview(run: Any, report: Report) -> None:
    # A key names no amount of data, or a panel would outlive the figure that it shows.
    charts = {
        "loss_by_epochs" if chart.key.startswith(("epochs/", "sizes")) else chart.key: chart
        for chart in report.charts
        if chart.run is None
    }
    log_panels(run, dict(list(charts.items())[:MOST_FIGURES]) | report.listings)
    # W&B sorts panels by their keys, and this one comes first.
    run.log({f"{PREFIX}answer": wandb.Html(render_card(report), inject=False)})
    run.summary.update(summary(report) | {f"{PREFIX}advice": f"{report.answer.headline}."})
