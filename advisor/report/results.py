"""The runs' real final losses, which figures draw as dots."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..advice.allocation.fitted import Fitted
from ..data.arrays import Floats, Points
from ..data.curves import Curves, among
from ..data.quantities import epochs_text, format_quantity, metric_text
from ..data.scales import MetricScale
from ..forecast.surface.branches import are_open_ended
from ..forecast.surface.evidence import curves_points
from .plotting import escaped, hover_name
from .tables import settings_text


@dataclass(frozen=True, eq=False)
class Results:
    """`loss` is as fitted, and `scale` leads back to the metric. A name is empty where it is unknown."""

    names: list[str]
    points: Points
    loss: Floats
    config: Mapping[str, Floats]
    scale: MetricScale

    @classmethod
    def of(cls, curves: Curves, config: Mapping[str, Floats], fit: Fitted) -> Results:
        """Every result that has a place on a log axis, whether or not the fit used it."""
        seen, loss = curves.seen[curves.last], curves.loss[curves.last]
        # Under an open-ended schedule, a run that was cut short is a finished shorter one.
        cut_short = ~among(curves.status, (None, "running", "diverged"))
        whole = curves.finished | (cut_short & are_open_ended(curves))
        rows = np.flatnonzero(whole & np.isfinite(loss) & (loss > 0) & (seen > 0))
        varied = {name: config[name][rows] for name in fit.varied}
        points = curves_points(curves, rows, seen[rows])
        return cls([curves.names[row] for row in rows.tolist()], points, loss[rows], varied, fit.scale)

    @classmethod
    def within(cls, fit: Fitted) -> Results:
        """Those that a fit holds, for where the runs themselves are not at hand."""
        if response := fit.response:  # its evidence is corrected for tuning, so is not what the runs reached
            trials, loss = response.trials[kept := np.isfinite(response.loss)], response.loss[kept]
            return cls([""] * len(loss), trials.points, loss, trials.config, fit.scale)
        observed = fit.evidence[fit.evidence.doubt == 0]
        order = np.argsort(-observed.points.seen)
        ends = observed[order[np.unique(observed.run[order], return_index=True)[1]]]
        return cls(ends.runs, ends.points, ends.loss, {}, fit.scale)

    def hover(self, row: int) -> str:
        run = self.points[[row]]
        model = escaped(str(run.choices[0])) or f"{format_quantity(run.params[0])} parameters"
        weights = {
            f"weight.{name}": float(x.weight[0]) for name, x in run.sources.items() if x.weight[0] >= 0
        }
        data = f"{format_quantity(run.seen[0])} seen" if weights else format_quantity(run.unique[0])
        lines = (
            self.names[row] and hover_name(self.names[row]),
            f"{model}, {epochs_text(run.epochs[0])} {'in' if weights else 'on'} {data}",
            escaped(settings_text(weights)),
            settings_text({name: float(values[row]) for name, values in self.config.items()}),
            f"{escaped(self.scale.name)} {metric_text(float(self.scale.from_loss(self.loss[row])))}",
        )
        return "<br>".join(filter(None, lines))
