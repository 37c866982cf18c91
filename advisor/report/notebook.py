"""The report's figures as Plotly objects, for notebooks and scripts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING

from .content import Chart, Report
from .plotting import standalone
from .run_summary import RunSummary, Series
from .sections.curves import curve_figure, drawn_series

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# Keys that a listing shows. The runs' curves come last.
_MOST_LISTED = 40


class Figures(Mapping[str, "Figure"]):
    """A figure is made when it is asked for, since a study may have thousands of curves."""

    def __init__(self, report: Report) -> None:
        self._charts: dict[str, Chart | tuple[RunSummary, Series]] = {
            chart.key: chart for chart in report.charts if chart.run is None
        }
        for run in report.runs:
            for kind, series in drawn_series(run).items() if run.has_curve else ():
                key, copies = f"{kind}/{run.name}", 1
                while key in self._charts:
                    copies += 1
                    key = f"{kind}/{run.name} ({copies})"
                self._charts[key] = run, series

    def __getitem__(self, key: str) -> Figure:
        from plotly.graph_objects import Figure

        if key not in self._charts:
            raise KeyError(f"there is no figure {key!r} among {self!r}")
        if not isinstance(chart := self._charts[key], Chart):
            run, series = chart
            chart = Chart(key, run.name, curve_figure(run, series), badge=run.state)
        return Figure(standalone(chart))

    def __contains__(self, key: object) -> bool:
        return key in self._charts

    def __iter__(self) -> Iterator[str]:
        return iter(self._charts)

    def __len__(self) -> int:
        return len(self._charts)

    def __repr__(self) -> str:
        keys = [repr(key) for key in islice(self, _MOST_LISTED)]
        more = [f"and {len(self) - len(keys):,} more"] if len(self) > len(keys) else []
        return f"Figures({', '.join(keys + more)})"
