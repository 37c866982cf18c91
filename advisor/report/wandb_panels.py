"""Figures and tables for W&B. A run's own are drawn in the refit process, and only wrapped in training."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..advice.allocation.recommendation import Recommendation
    from ..advice.fitted import Fitted
    from ..advice.stopping.verdict import Advice
    from ..data.curves import Curve
    from .content import Chart, Listing

PREFIX = "advisor/"
# W&B's limit for a table that is kept with its run. Tables are ordered so that the first rows matter most.
MOST_ROWS = 10_000

Drawings = dict[str, dict[str, str]]
"""Under "plotly" and "table", each panel's key and its JSON."""


def draw(curve: Curve, advice: Advice, fit: Fitted | None, best: Recommendation | None) -> Drawings:
    """The curve and the choices always; the study's figures at this run's data once there is a fit."""
    from .content import Chart
    from .results import Results
    from .sections.curves import curve_charts
    from .sections.epochs import epochs_figure
    from .sections.hyperparameters import sensitivity_charts
    from .sections.loss_map import LossMap

    charts = [replace(chart, title="This run") for chart in curve_charts(curve, advice, advice.verdict)]
    if fit and (same_data := abs(fit.evidence.points.unique / curve.unique - 1) < 0.1).any():
        figure = epochs_figure(
            fit.evidence, fit.surface, fit.scale, same_data, curve.params, tuned=bool(fit.response)
        )
        charts.append(Chart("loss_by_epochs", "Each size on this run's data", figure))
    if fit and best:
        cap = curve.planned and curve.params * curve.planned
        results = Results.within(fit)
        charts += LossMap(fit, results, curve.unique, [best]).section(best, cap).charts
        charts += sensitivity_charts(fit, results, best)
    return as_drawings(charts, {"choices": _choices(curve, advice, best)})


def as_drawings(charts: Iterable[Chart], tables: Mapping[str, Listing]) -> Drawings:
    from .plotting import standalone

    return {
        "plotly": {_key(chart.key): json.dumps(standalone(chart), allow_nan=False) for chart in charts},
        "table": {_key(key): json.dumps(_columns(table), allow_nan=False) for key, table in tables.items()},
    }


def media(drawings: Drawings, prefix: str = PREFIX) -> dict[str, Any]:
    """For `wandb.Run.log`."""
    import wandb
    from plotly.graph_objects import Figure

    figures = {key: Figure(json.loads(text), _validate=False) for key, text in drawings["plotly"].items()}
    return {prefix + key: wandb.Plotly(figure) for key, figure in figures.items()} | {
        prefix + key: wandb.Table(**json.loads(text)) for key, text in drawings["table"].items()
    }


def log_panels(run: Any, drawings: Drawings, prefix: str = PREFIX) -> None:
    """Add them to a training run's next row, without waiting for W&B's server."""
    panels = media(drawings, prefix)
    for key in drawings["table"]:
        # Left unbound, a table also becomes an artifact, for which W&B asks its server in this thread.
        panels[prefix + key].bind_to_run(run, prefix + key, "live")
    run.log(panels, commit=False)


def _key(name: str) -> str:
    """W&B groups by slashes and nests by dots, and cannot sort or filter by a name with other marks."""
    return re.sub(r"[^A-Za-z0-9_/]", "_", name)


def _columns(listing: Listing) -> dict[str, Any]:
    """A column of a W&B table has one type."""
    numeric = listing.numeric
    rows = [
        [cell.value if is_number else cell.text for cell, is_number in zip(row, numeric, strict=True)]
        for row in listing.rows[:MOST_ROWS]
    ]
    return {"columns": listing.header, "data": rows}


def _choices(curve: Curve, advice: Advice, best: Recommendation | None) -> Listing:
    from .content import Cell, Listing, count_cell, metric_cell

    outlook = advice.score or advice
    name = advice.score.name if advice.score else curve.loss_name or "loss"
    choices = [
        ("as planned", curve.params, curve.planned and curve.planned / curve.unique, name, outlook.final),
        ("its best checkpoint", curve.params, advice.best_checkpoint_epoch, name, outlook.best),
        ("planned afresh", curve.params, advice.epochs_to_plan, name, None),
    ]
    if cooldown := advice.cooldown:
        choices.append(("with a cooldown", curve.params, cooldown.end_epoch, name, cooldown.forecast))
    if best:
        choices.append(
            ("best for this data and compute", best.params, best.epochs, best.metric, best.forecast)
        )
    rows = [
        (
            *(Cell(choice), count_cell(params), count_cell(epochs), Cell(metric if ahead else "")),
            *(map(metric_cell, (ahead.loss, ahead.low, ahead.high)) if ahead else [Cell("", None)] * 3),
        )
        for choice, params, epochs, metric, ahead in choices
        if epochs
    ]
    return Listing(("run", "params", "epochs", "metric", "forecast", "low", "high"), rows)
