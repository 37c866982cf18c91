"""One run's figures for W&B: drawn in the refit process, and only wrapped in the training one."""

from __future__ import annotations

import html
import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ..advice.allocation.recommendation import Recommendation
    from ..advice.stopping.study_forecast import Fitted
    from ..advice.stopping.verdict import Advice
    from ..data.curves import Curve
    from .content import Chart, Listing

PREFIX = "advisor/"
Drawings = dict[str, dict[str, str]]
"""Under "plotly" and "html", each panel's key and its text."""


def draw(curve: Curve, advice: Advice, fit: Fitted | None, best: Recommendation | None) -> Drawings:
    """The curve and the advice always; the study's figures at this run's data once there is a fit."""
    from .content import Chart
    from .page import render_card
    from .sections.curves import curve_figure
    from .sections.epochs import epochs_figure
    from .sections.loss_map import map_section

    charts = [Chart("curve", f"This run: {advice.verdict}", curve_figure(curve, advice))]
    if fit and (same_data := abs(fit.evidence.points.unique / curve.unique - 1) < 0.1).any():
        figure = epochs_figure(fit.evidence, fit.surface, same_data)
        charts.append(Chart("loss_by_epochs", "Each size on this run's data", figure))
    if fit and best:
        results = fit.evidence[fit.evidence.doubt == 0]
        order = np.argsort(-results.points.seen)
        ends = results.points[order[np.unique(results.run[order], return_index=True)[1]]]
        charts += map_section(fit.surface, ends, best, fit.settings).charts
    card = render_card(advice.reason, _choices(curve, advice, best))
    return {"plotly": as_panels(charts), "html": {f"{PREFIX}choices": card}}


def as_panels(charts: Iterable[Chart]) -> dict[str, str]:
    """A panel has no page around it, so each figure carries its own title."""
    panels = {}
    for chart in charts:
        text = html.escape(" \N{MIDDLE DOT} ".join(filter(None, (chart.title, chart.badge))), quote=False)
        title = {
            "text": text,
            "x": 0.01,
            "y": 1,
            "pad": {"t": 8},
            "yanchor": "top",
            "font": {"size": 13},
            "automargin": True,
            "yref": "container",
        }
        layout = chart.figure["layout"] | {"title": title}
        panels[PREFIX + chart.key] = json.dumps(chart.figure | {"layout": layout}, allow_nan=False)
    return panels


def media(drawings: Drawings) -> dict[str, Any]:
    """For `wandb.Run.log`. Tables are HTML, since a wandb.Table is an artifact and waits for the server."""
    import wandb
    from plotly.graph_objects import Figure

    figures = {key: Figure(json.loads(text), _validate=False) for key, text in drawings["plotly"].items()}
    return {key: wandb.Plotly(figure) for key, figure in figures.items()} | {
        key: wandb.Html(text, inject=False) for key, text in drawings["html"].items()
    }


def _choices(curve: Curve, advice: Advice, best: Recommendation | None) -> Listing:
    from ..advice.allocation.recommendation import loss_text
    from .content import Cell, Listing, count_cell

    choices = [
        ("as planned", curve.params, curve.planned and curve.planned / curve.unique, advice.final),
        ("its best checkpoint", curve.params, advice.best_checkpoint_epoch, advice.best),
        ("planned afresh", curve.params, advice.epochs_to_plan, None),
        *([("best for this data and compute", best.params, best.epochs, best.forecast)] if best else []),
    ]
    rows = [
        (
            Cell(name),
            count_cell(params),
            count_cell(epochs),
            Cell(loss_text(loss), loss.loss) if loss else Cell(""),
        )
        for name, params, epochs, loss in choices
        if epochs
    ]
    return Listing(("run", "params", "epochs", "loss (90%)"), list(rows))
