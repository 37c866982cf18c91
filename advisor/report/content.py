"""What an overview is made of, as plain data that the page and W&B both show."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from ..advice.findings import Finding
from ..data.quantities import format_quantity


@dataclass(frozen=True)
class Chart:
    """`figure` is in Plotly's JSON schema, and holds no text of the user's; `title` and `caption` may."""

    key: str
    title: str
    figure: dict[str, Any]
    caption: str = ""
    badge: str = ""


@dataclass(frozen=True)
class Cell:
    """`value` is what a cell sorts by, and what W&B's tables hold."""

    text: str
    value: float | None = None
    badge: bool = False


@dataclass(frozen=True)
class Listing:
    header: tuple[str, ...]
    rows: list[tuple[Cell, ...]]

    @property
    def numeric(self) -> list[bool]:
        return [any(row[column].value is not None for row in self.rows) for column in range(len(self.header))]


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    text: str
    charts: tuple[Chart, ...] = ()
    size: Literal["wide", "medium", "small"] = "medium"
    listing: Listing | None = None


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    detail: str = ""
    span: str = ""


@dataclass(frozen=True)
class Headline:
    """The advice in plain sentences. `figures` become columns of W&B's runs table."""

    title: str
    sentences: tuple[str, ...]
    tiles: tuple[Tile, ...] = ()
    warnings: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    figures: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    study: str
    scope: str
    lead: Headline
    sections: tuple[Section, ...]


def count_cell(value: float) -> Cell:
    return Cell(format_quantity(value), float(value))


def loss_cell(value: float) -> Cell:
    return Cell(f"{value:#.4g}", float(value)) if math.isfinite(value) else Cell("not finite")
