"""A run's figures and tables, and how any of ours become W&B's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..advice.allocation.fitted import Fitted
from ..advice.allocation.recommendation import Recommendation
from ..advice.stopping.verdict import Advice, Verdict
from ..data.curves import Curve
from ..data.quantities import metric_text
from .content import Chart, Column, Listing
from .plotting import standalone
from .results import Results
from .run_summary import RunSummary
from .sections.curves import curve_figure, drawn_series
from .sections.epochs import epochs_figure
from .sections.hyperparameters import sensitivity_charts
from .sections.loss_map import LossMap

PREFIX = "advisor/"
# W&B's limit for a table that is kept with its run. Tables are ordered so that the first rows matter most.
MOST_ROWS = 10_000

Drawings = Mapping[str, Chart | Listing]


def draw(curve: Curve, advice: Advice, fit: Fitted | None, best: Recommendation | None) -> Drawings:
    """The curve and the choices always; the study's figures at this run's data once there is a fit."""
    diverged = advice.verdict == Verdict.DIVERGED
    run = RunSummary.of(curve, finished=curve.finished, diverged=diverged, advice=advice)
    charts = [
        Chart(key, "This run", curve_figure(run, series), badge=run.state)
        for key, series in drawn_series(run).items()
    ]
    if fit and not fit.evidence.disagreement:
        charts += _study_charts(curve, fit, best)
    return {**{chart.key: chart for chart in charts}, "choices": _choices(curve, advice, best)}


def _study_charts(curve: Curve, fit: Fitted, best: Recommendation | None) -> list[Chart]:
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


def media(drawings: Drawings, prefix: str = PREFIX) -> dict[str, Any]:
    """For `wandb.Run.log`."""
    import wandb
    from plotly.graph_objects import Figure

    panels: dict[str, Any] = {}
    for name, drawing in drawings.items():
        # W&B groups by slashes and nests by dots, and cannot sort or filter by a name with other marks.
        key = prefix + re.sub(r"[^A-Za-z0-9_/]", "_", name)
        if isinstance(drawing, Chart):
            panels[key] = wandb.Plotly(Figure(standalone(drawing), _validate=False))
        else:
            columns = [(x.values or x.texts)[:MOST_ROWS] for x in drawing.columns.values()]
            panels[key] = wandb.Table(list(drawing.columns), [*map(list, zip(*columns, strict=True))])
    return panels


def log_panels(run: Any, drawings: Drawings, prefix: str = PREFIX) -> None:
    """Add them to a training run's next row, without waiting for W&B's server."""
    panels, table = media(drawings, prefix), f"{prefix}choices"
    # Left unbound, a table also becomes an artifact, for which W&B asks its server in this thread.
    panels[table].bind_to_run(run, table, "live")
    run.log(panels, commit=False)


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
