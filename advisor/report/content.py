"""What a report is made of, as plain data that the page, W&B and notebooks all show."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from ..advice.allocation.costs import cost_number
from ..advice.findings import Finding
from ..data.arrays import Points
from ..data.display import Row
from ..data.quantities import format_quantity
from ..data.settings import Settings
from .run_summary import RunSummary

# More warnings than this would push the advice off the first screen; the table of runs has the rest.
MOST_WARNINGS = 3

Amount = float | None
"""Unique data, or a cap on params x seen. None is fresh data, or no cap."""


@dataclass(frozen=True)
class Column:
    """A column of numbers also has `values`, by which it sorts and which W&B's tables hold."""

    texts: list[str]
    values: list[float | None] | None = None

    @classmethod
    def of(cls, values: Iterable[float | None], write: Callable[[float], str] = format_quantity) -> Column:
        """None leaves a blank."""
        numbers, write = [None if x is None else float(x) for x in values], cache(write)
        texts = ["" if x is None else write(x) for x in numbers]
        return cls(texts, [x if x is not None and math.isfinite(x) else None for x in numbers])


@dataclass(frozen=True)
class Listing:
    """The `details` are further columns, which a search reads and which a row shows when it is opened."""

    columns: dict[str, Column]
    details: dict[str, Column] = field(default_factory=dict)


@dataclass(frozen=True)
class Chart:
    """`figure` is in Plotly's JSON schema. `run` is the row of the table of runs that the chart is about."""

    key: str
    title: str
    figure: dict[str, Any]
    caption: str = ""
    badge: str = ""
    run: int | None = None


@dataclass(frozen=True)
class Section:
    """`link` names it in the page's menu."""

    key: str
    link: str
    title: str
    text: str
    charts: tuple[Chart, ...] = ()
    size: Literal["wide", "half", "medium", "small"] = "medium"
    listing: Listing | None = None
    command: str = ""


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, row: Row) -> Tile:
        """From a row of a result's summary, which starts with a label and a value."""
        (_, label), (_, value), *rest = row.items()
        return cls(label, value, tuple(x if name == "note" else f"{name}: {x}" for name, x in rest if x))


@dataclass(frozen=True)
class Answer:
    """What to train for one amount of data and compute. `figures` become columns of W&B's runs table."""

    headline: str
    sentences: tuple[str, ...]
    tiles: tuple[Tile, ...] = ()
    findings: tuple[Finding, ...] = ()
    figures: dict[str, float | str] = field(default_factory=dict)
    command: str = ""
    sections: tuple[Section, ...] = ()

    @property
    def text(self) -> str:
        return " ".join([f"{self.headline}.", *self.sentences])


@dataclass(frozen=True)
class Controls:
    """Each control's amounts with their labels, and the answer for every pair of places among them."""

    data: dict[Amount, str]
    compute: dict[Amount, str]
    answers: dict[tuple[int, int], Answer]
    chosen: tuple[int, int]


@dataclass(frozen=True)
class Report:
    """`runs` are in the order of the table of runs."""

    study: str
    scope: str
    answer: Answer
    controls: Controls | None = None
    study_sections: tuple[Section, ...] = ()
    runs: tuple[RunSummary, ...] = ()

    @property
    def warnings(self) -> dict[int, str]:
        """The advice of the runs to act on, by their rows."""
        return {row: run.sentence for row, run in enumerate(self.runs) if run.needs_action}

    @property
    def sections(self) -> tuple[Section, ...]:
        return self.answer.sections + self.study_sections

    @property
    def charts(self) -> Iterator[Chart]:
        return (chart for section in self.sections for chart in section.charts)

    @property
    def listings(self) -> dict[str, Listing]:
        return {section.key: section.listing for section in self.sections if section.listing}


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
        return "FLOPs" if self.flops_factor else "multiples of your costliest run"

    def shown(self, work: float) -> float:
        return work * self.per_work

    def write(self, amount: float) -> str:
        """An amount that is already as `shown`."""
        return cost_number(amount, "FLOPs") if self.flops_factor else format_quantity(amount)

    def text(self, work: float) -> str:
        amount = self.write(self.shown(work))
        if self.flops_factor:
            return f"{amount} FLOPs"
        return "your costliest run's compute" if amount == "1" else f"{amount} times your costliest run"


def data_text(unique: float | None, unit: str) -> str:
    return f"{format_quantity(unique)} unique {unit}" if unique else "fresh data"
