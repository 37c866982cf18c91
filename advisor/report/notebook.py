"""The report's figures as Plotly objects, for notebooks and scripts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from ..data.safe_text import printable
from .content import Chart, Report
from .plotting import standalone
from .run_summary import RunSummary, Series
from .sections.curves import curve_figure, drawn_series

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# Keys that a listing shows of each kind, such as runs' curves.
_MOST_LISTED = 4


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
        kinds: dict[str, list[str]] = {}
        for key in self:
            kinds.setdefault(key.partition("/")[0], []).append(repr(key))
        listed = [
            keys if len(keys) <= _MOST_LISTED else [*keys[:2], f"and {len(keys) - 2:,} more"]
            for keys in kinds.values()
        ]
        return printable(f"Figures({'; '.join(', '.join(keys) for keys in listed)})")
