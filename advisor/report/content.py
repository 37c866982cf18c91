"""What a report is made of, as plain data that the page, W&B and notebooks all show."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..advice.findings import Finding
from ..data.arrays import Points
from ..data.quantities import format_quantity, value_text
from ..data.settings import Settings


@dataclass(frozen=True)
class Chart:
    """`figure` is in Plotly's JSON schema. `run` is the row of the table of runs that the chart is about."""

    key: str
    title: str
    figure: dict[str, Any]
    caption: str = ""
    badge: str = ""
    run: int | None = None


@dataclass(frozen=True, slots=True)
class Cell:
    """`value` is what a cell sorts by, and what W&B's tables hold."""

    text: str
    value: float | None = None


@dataclass(frozen=True)
class Listing:
    header: tuple[str, ...]
    rows: list[tuple[Cell, ...]]

    @property
    def numeric(self) -> list[bool]:
        return [any(row[column].value is not None for row in self.rows) for column in range(len(self.header))]


@dataclass(frozen=True)
class Section:
    """`link` names it in the page's menu."""

    key: str
    link: str
    title: str
    text: str
    charts: tuple[Chart, ...] = ()
    size: Literal["wide", "medium", "small"] = "medium"
    listing: Listing | None = None


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Answer:
    """What to train for one amount of data and compute. `figures` become columns of W&B's runs table."""

    headline: str
    sentences: tuple[str, ...]
    tiles: tuple[Tile, ...] = ()
    findings: tuple[Finding, ...] = ()
    figures: dict[str, float] = field(default_factory=dict)
    command: str = ""
    sections: tuple[Section, ...] = ()


@dataclass(frozen=True)
class Controls:
    """The labels of each control's options, and the answer for every pair of them."""

    data: tuple[str, ...]
    compute: tuple[str, ...]
    answers: dict[tuple[int, int], Answer]
    chosen: tuple[int, int]


@dataclass(frozen=True)
class RunDetail:
    """What opens when a run's row is clicked."""

    name: str
    state: str
    sentence: str
    facts: dict[str, str]
    # Called when needed, since the charts of thousands of runs would fill the memory. None without a curve.
    draw: Callable[[], tuple[Chart, ...]] | None

    @property
    def charts(self) -> tuple[Chart, ...]:
        return self.draw() if self.draw else ()


@dataclass(frozen=True)
class Report:
    """`runs` are in the order of the table of runs; `warnings` gives a sentence for some of those rows."""

    study: str
    scope: str
    answer: Answer
    controls: Controls | None = None
    warnings: dict[int, str] = field(default_factory=dict)
    study_sections: tuple[Section, ...] = ()
    runs: tuple[RunDetail, ...] = ()

    @property
    def sections(self) -> tuple[Section, ...]:
        return self.answer.sections + self.study_sections

    @property
    def charts(self) -> Iterator[Chart]:
        return (chart for section in self.sections for chart in section.charts)


@dataclass(frozen=True)
class ComputeScale:
    """In FLOPs where they are known, and else as a multiple of the costliest run. Work is params x seen."""

    flops_factor: float | None
    costliest: float

    @classmethod
    def of(cls, runs: Points, settings: Settings) -> ComputeScale:
        return cls(settings.known_flops_factor, float(runs.work.max(initial=1.0)))

    @property
    def per_work(self) -> float:
        return self.flops_factor or 1 / self.costliest

    @property
    def unit(self) -> str:
        return "FLOPs" if self.flops_factor else "times your costliest run"

    def shown(self, work: float) -> float:
        return work * self.per_work

    def text(self, work: float) -> str:
        amount = format_quantity(self.shown(work))
        if self.flops_factor:
            return f"{amount} FLOPs"
        return "your costliest run's compute" if amount == "1" else f"{amount} times your costliest run"


def count_cell(value: float) -> Cell:
    return Cell(format_quantity(value), float(value))


def metric_cell(value: float) -> Cell:
    return Cell(metric_text(value), float(value) if math.isfinite(value) else None)


def setting_cell(value: Any) -> Cell:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return Cell("" if value is None else str(value))
    return Cell(value_text(value), float(value) if math.isfinite(value) else None)


def settings_text(config: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={setting_cell(value).text}" for name, value in config.items())


def expected_label(metric: str) -> str:
    return f"{'Loss' if metric == 'loss' else metric} to expect"


def metric_text(value: float) -> str:
    if not math.isfinite(value):
        return "not finite"
    return f"{value:#.4g}" if abs(value) < 1000 else format_quantity(value)
