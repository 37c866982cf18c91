"""Figures and tables for W&B. They are drawn as JSON, which can cross processes, and wrapped when logged."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..advice.stopping.verdict import Verdict
from ..data.quantities import metric_text
from .content import Chart
from .listing import Column, Listing
from .plotting import standalone
from .run_summary import RunSummary
from .sections.curves import curve_figure, drawn_series

if TYPE_CHECKING:
    from ..advice.allocation.recommendation import Recommendation
    from ..advice.fitted import Fitted
    from ..advice.stopping.verdict import Advice
    from ..data.curves import Curve

PREFIX = "advisor/"
# W&B's limit for a table that is kept with its run. Tables are ordered so that the first rows matter most.
MOST_ROWS = 10_000

Drawings = dict[str, dict[str, str]]
"""Under "plotly" and "table", each panel's key and its JSON."""


def draw(curve: Curve, advice: Advice, fit: Fitted | None, best: Recommendation | None) -> Drawings:
    """The curve and the choices always; the study's figures at this run's data once there is a fit."""
    diverged = advice.verdict == Verdict.DIVERGED
    run = RunSummary.of(curve, finished=curve.finished, diverged=diverged, advice=advice)
    charts = [
        Chart(key, "This run", curve_figure(run, series), badge=run.state)
        for key, series in drawn_series(run).items()
    ]
    if fit:
        charts += study_charts(curve, fit, best)
    return as_drawings(charts, {"choices": _choices(curve, advice, best)})


def study_charts(curve: Curve, fit: Fitted, best: Recommendation | None) -> list[Chart]:
    """The study at this run's data. Its imports are left to whichever process has the fit."""
    from .results import Results
    from .sections.epochs import epochs_figure
    from .sections.hyperparameters import sensitivity_charts
    from .sections.loss_map import LossMap

    if fit.evidence.disagreement:
        return []
    charts = []
    if (same_data := abs(fit.evidence.points.unique / curve.unique - 1) < 0.1).any():
        figure = epochs_figure(
            fit.evidence, fit.surface, fit.scale, same_data, curve.params, tuned=bool(fit.response)
        )
        charts.append(Chart("loss_by_epochs", "Each size on this run's data", figure))
    if best:
        cap = curve.planned and curve.params * curve.planned
        results = Results.within(fit)
        charts += LossMap(fit, results, curve.unique, [best]).section(best, cap).charts
        charts += sensitivity_charts(fit, results, best)
    return charts


def as_drawings(charts: Iterable[Chart], tables: Mapping[str, Listing]) -> Drawings:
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
    columns = [(x.values or x.texts)[:MOST_ROWS] for x in listing.columns.values()]
    return {"columns": list(listing.columns), "data": list(zip(*columns, strict=True))}


def _choices(curve: Curve, advice: Advice, best: Recommendation | None) -> Listing:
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
    runs, params, epochs, metrics, forecasts = zip(
        *(x for x in choices if x[2] or x is choices[0]), strict=True
    )
    bounds = {
        name: Column.of((x and getattr(x, field) for x in forecasts), metric_text)
        for name, field in (("forecast", "loss"), ("low", "low"), ("high", "high"))
    }
    return Listing(
        {
            "run": Column(list(runs)),
            "params": Column.of(params),
            "epochs": Column.of(epochs),
            "metric": Column([metric if x else "" for metric, x in zip(metrics, forecasts, strict=True)]),
            **bounds,
        }
    )
