"""A run's figures and tables, and how any of ours become W&B's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..advice.allocation.fitted import Fitted
from ..advice.allocation.recommendation import Recommendation
from ..advice.stopping.verdict import Advice, Verdict
from ..data.curves import Curve
from ..data.quantities import metric_text
from .content import Chart, Column, Listing
from .plotting import own_run, panel
from .results import Results
from .run_summary import RunSummary
from .sections.base_models import BaseModels
from .sections.curves import curve_figure, drawn_series
from .sections.epochs import epochs_figure
from .sections.hyperparameters import SettingCosts
from .sections.loss_map import LossMap
from .sections.mixtures import Weights

PREFIX = "advisor/"
# W&B's limit for a table that is kept with its run. Tables are ordered so that the first rows matter most.
MOST_ROWS = 10_000

Drawings = Mapping[str, Chart | Listing]


def draw(curve: Curve, advice: Advice, fit: Fitted | None, best: Recommendation | None) -> Drawings:
    """The curve and the choices always; once there is a fit, where this run lies in the study."""
    diverged = advice.verdict == Verdict.DIVERGED
    run = RunSummary.of(curve, finished=curve.finished, diverged=diverged, advice=advice)
    charts = [
        Chart(key, "This run", curve_figure(run, series), badge=run.state)
        for key, series in drawn_series(run).items()
    ]
    if fit and not fit.evidence.disagreement:
        charts += _among_the_study(run, fit, best)
    return {**{chart.key: chart for chart in charts}, "choices": _choices(curve, advice, best)}


def _among_the_study(run: RunSummary, fit: Fitted, best: Recommendation | None) -> list[Chart]:
    """They mark this run, at its planned end, and no other. The study's overview has the recommendation."""
    curve, charts, results = run.curve, [], Results.within(fit)
    point = run.point.at(seen=curve.planned or curve.seen[-1])
    series = run.loss if fit.scale.is_run_loss else run.score
    expected = fit.scale.from_loss(np.exp(fit.surface.log_loss(point))).item()
    ended = series and not (run.under_way or run.diverged)
    value, epochs = series.last if series and ended else expected, float(point.epochs[0])
    hover = [f"this run {'reached' if ended else 'should, if well tuned, reach'} {metric_text(value)}"]
    if point.sources:
        weights = Weights(fit, results)
        for name in (
            name for name, x in curve.sources.items() if x.unique and name in results.points.sources
        ):
            mark = own_run(curve.sources[name].weight, value, hover)
            charts.append(weights.chart(name, point, "this run's size and length", mark))
    elif (same_data := abs(fit.evidence.points.unique / curve.unique - 1) < 0.1).any():
        mark, tuned = own_run(epochs, value, hover), bool(fit.response)
        figure = epochs_figure(
            fit.evidence, fit.surface, fit.scale, same_data, curve.params, tuned=tuned, mark=mark
        )
        charts.append(Chart("loss_by_epochs", "Each model on this run's data", figure))
    if curve.choice and not point.sources:
        charts.append(BaseModels(fit, results).chart(point, own_run(curve.unique, value, hover)))
    elif not point.sources:
        mark = own_run(epochs, curve.params, hover)
        level = best.forecast.loss if best and best.metric == fit.scale.name else expected
        charts.append(LossMap(fit, results, curve.unique, point).chart(level, [], mark))
    if fit.response:
        own = {name: curve.config.get(name) for name in fit.varied}
        charts += SettingCosts(fit, results).charts(
            point,
            {name: x.value for name, x in fit.tuned_at(point).items()},
            {name: x for name, x in own.items() if isinstance(x, int | float)},
        )
    return charts


def key_of(name: str, prefix: str = PREFIX) -> str:
    """W&B groups by slashes and nests by dots, and cannot sort or filter by a name with other marks."""
    return prefix + re.sub(r"[^A-Za-z0-9_/]", "_", name)


def media(drawings: Drawings, prefix: str = PREFIX) -> dict[str, Any]:
    """For `wandb.Run.log`."""
    import wandb
    from plotly.graph_objects import Figure

    panels: dict[str, Any] = {}
    for name, drawing in drawings.items():
        key = key_of(name, prefix)
        if isinstance(drawing, Chart):
            panels[key] = wandb.Plotly(Figure(panel(drawing), _validate=False))
        else:
            columns = [(x.values or x.texts)[:MOST_ROWS] for x in drawing.columns.values()]
            panels[key] = wandb.Table(list(drawing.columns), [*map(list, zip(*columns, strict=True))])
    return panels


def log_panels(run: Any, drawings: Drawings, prefix: str = PREFIX) -> None:
    """Add them to a run's next row, without waiting for W&B's server."""
    panels = media(drawings, prefix)
    for key in (key_of(name, prefix) for name, x in drawings.items() if isinstance(x, Listing)):
        # Left unbound, a table also becomes an artifact, for which W&B asks its server in this thread.
        panels[key].bind_to_run(run, key, "live")
    run.log(panels, commit=False)


def _choices(curve: Curve, advice: Advice, best: Recommendation | None) -> Listing:
    outlook = advice.score or advice
    name = advice.score.name if advice.score else curve.loss_name or "loss"
    choices = [
        ("as planned", curve.params, curve.planned and curve.planned / curve.epoch_size, name, outlook.final),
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
