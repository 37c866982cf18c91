"""Fine-tunes of pretrained models, which are choices by name and no points on a line of sizes."""

from __future__ import annotations

import numpy as np

from ...advice.allocation.fitted import Fitted
from ...advice.allocation.recommendation import Recommendation
from ...data.arrays import Points, rough_logs
from ...data.quantities import epochs_text
from ..content import Chart, Section
from ..plotting import Spec, band, dots, escaped, evenly, figure, line, log_axis, metric_axis, star
from ..results import Results
from .epochs import BEYOND, MOST_SIZES, model_looks


class BaseModels:
    def __init__(self, fit: Fitted, results: Results) -> None:
        self._fit, self._results = fit, results

    def section(self, best: Recommendation, cap: float | None) -> Section:
        hover = f"<b>recommended</b><br>{escaped(best.model)}<br>{best.forecast.text()}"
        chart = self.chart(best.point, star(best.unique, best.forecast.loss, "recommended", [hover]))
        text = (
            "Each line is a model's forecast at the recommended epochs, whatever that costs, and the band is "
            "the recommended model's 90% range. A dot is the best run of a model on that much data."
        )
        return Section("models", "Models", "Base models against data", text, (chart,), "wide")

    def chart(self, run: Points, mark: Spec) -> Chart:
        """Every model, trained for the epochs of this `run`."""
        fit, results, scale, unit = (
            self._fit,
            self._results,
            self._fit.scale,
            self._fit.settings.effective_unit,
        )
        tried, (epochs,) = Points.join(results.points, fit.evidence.points), run.epochs
        number, looks = model_looks(tried)
        amounts = np.append(tried.unique, run.unique)
        x = np.geomspace(amounts.min() / BEYOND**0.5, amounts.max() * BEYOND, 32)
        said = fit.predict_at(run.at(unique=x, seen=epochs * x))
        traces, levels = [band(x, said.low, said.high)], [*mark["y"], *said.loss]
        own = {*number[tried.choices == run.choices[0]].tolist()}
        for model in sorted(own.union(evenly(len(looks), MOST_SIZES))):
            (name, colour, symbol), members = looks[model], np.flatnonzero(number == model)
            asked = tried[members[:1]].at(unique=x, seen=epochs * x)
            fitted = scale.from_loss(np.exp(fit.surface.log_loss(asked)))
            hover = f"{name}<br>forecast {escaped(scale.name)} %{{y:.4~g}}"
            rows = members[members < len(results.loss)]
            rows = rows[np.argsort(results.loss[rows])]
            rows = rows[np.unique(rough_logs(tried.unique[rows]), return_index=True)[1]]
            values, texts = scale.from_loss(results.loss[rows]), list(map(results.hover, rows.tolist()))
            traces += [
                line(x, fitted, colour, "", hover, width=2.5 if model in own else 1.4),
                dots(tried.unique[rows], values, colour, name, texts, symbol=symbol, size=8),
            ]
            levels += values.tolist()
        title = f"Forecast {scale.name} after {epochs_text(epochs)}"
        axis = log_axis(f"unique {unit}", x, pad=0)
        return Chart("models", title, figure([*traces, mark], axis, metric_axis(scale, levels)))
