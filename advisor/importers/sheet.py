"""What every format's reader gives: cells as the source holds them, before they have any meaning."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..data.arrays import Floats, Ints, Mask
from ..data.curves import CONFIG, METRIC
from ..data.numbers import ROWS_SAMPLED
from ..data.safe_text import unquote_formula
from ..errors import AdvisorError
from .limits import check_size

# Enough names to recognise the source by, in a message that stays one line.
NAMES_SHOWN = 12
# The column that names a row's log, in a run that was resumed in another. No header starts with a space.
ORIGIN = " origin"
EMPTY = "it is empty; it needs a header and a row for each evaluation"
# `one_of_many`, with its arguments given.
Guard = Callable[[], AbstractContextManager[None]]


class NothingToImport(AdvisorError):
    """A source in which no evaluations can be found, which is no error if other logs beside it do."""


@dataclass(frozen=True)
class Sheet:
    """A column holds text or numbers, with blanks missing; the index holds the source's row numbers.

    A log has a `run` column and, in `facts`, one row of hyperparameters for each run.
    """

    cells: pd.DataFrame
    facts: pd.DataFrame = field(default_factory=pd.DataFrame)
    columns: Mapping[str, str] = field(default_factory=dict)  # fields whose column the format settles
    notes: tuple[str, ...] = ()
    bad_rows: Mapping[str, str] = field(default_factory=dict)  # rows that are not in `cells`, and why
    row_word: str = "row"
    is_log: bool = False
    steps_may_be_epochs: bool = False  # the logger lets a script choose its own step
    semicolons: bool = False

    @property
    def logged(self) -> list[str]:
        """The names of the columns that are not hyperparameters."""
        return [name for name in self.cells.columns if name != ORIGIN]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.logged, *self.facts.columns]))

    def column(self, name: str) -> pd.Series[Any]:
        return self.cells[name] if name in self.cells else self.facts[name].iloc[self.run_rows]

    def values(self, name: str) -> pd.Series[Any]:
        """The first cells that are not blank: enough to tell what kind of thing a column holds."""
        return (self.cells[name] if name in self.cells else self.facts[name]).dropna().head(ROWS_SAMPLED)

    @cached_property
    def run_rows(self) -> Ints:
        """For each row of a log, its run's row in `facts`."""
        return np.asarray(self.facts.index.get_indexer(pd.Index(self.cells["run"])))

    def noting(self, *notes: str) -> Sheet:
        return replace(self, notes=(*self.notes, *notes))

    def place(self, position: int, column: str | None = None) -> str:
        """Where the user finds a row; with a column, also what its cell says."""
        row = f"{self.row_word} {self.cells.index[position]}"
        if self.is_log:
            origin = self.cells[ORIGIN].iloc[position] if ORIGIN in self.cells else None
            row += f" of {origin if isinstance(origin, str) else self.cells['run'].iloc[position]}"
        return f"{row}, column {column}: {str(self.column(column).iloc[position])[:40]!r}" if column else row

    def places(self, rows: Mask) -> str:
        return listed(np.flatnonzero(rows), self.place)


@dataclass(frozen=True)
class Log:
    """One run's cells and hyperparameters. A run that was resumed has several, each with its `origin`."""

    run: str
    sheet: Sheet
    facts: Mapping[str, Any]
    origin: str | None = None


def as_log(
    sheet: Sheet, run: str, config: Mapping[str, Any], columns: Mapping[str, str], **facts: Any
) -> Log:
    return Log(run, replace(sheet, columns=columns), flatten(config, CONFIG) | facts)


def join_logs(logs: Sequence[Log]) -> Sheet:
    """Logs of one format as one sheet. Of several with one run's name, the last gives its hyperparameters."""
    sheets = [log.sheet for log in logs]
    names = set[str]().union(*(sheet.cells.columns for sheet in sheets))
    check_size(rows=sum(len(sheet.cells) for sheet in sheets), columns=len(names))
    cells = pd.concat([sheet.cells for sheet in sheets])
    labels = np.array([[log.run, log.origin] for log in logs], object).repeat(
        [len(sheet.cells) for sheet in sheets], axis=0
    )
    facts = {log.run: dict(log.facts) for log in logs}
    return replace(
        sheets[0],
        cells=cells.assign(run=labels[:, 0], **{ORIGIN: labels[:, 1]}),
        facts=from_records(facts.values(), list(facts)).dropna(axis=1, how="all"),
        notes=tuple(dict.fromkeys(note for sheet in sheets for note in sheet.notes)),
        bad_rows={place: fault for sheet in sheets for place, fault in sheet.bad_rows.items()},
        is_log=True,
    )


def distinct_names(runs: Iterable[tuple[str | None, str]]) -> list[str]:
    """For names and ids, oldest first. The oldest keeps a name, so a namesake changes nothing imported."""
    names: dict[str, None] = {}
    for name, key in runs:
        names[f"{name} / {key}" if name in names else name or key] = None
    return list(names)


def flatten(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys joined by dots. A number that is not finite becomes text, to stay apart from a blank."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        elif isinstance(value, list) or (isinstance(value, float) and not math.isfinite(value)):
            flat[f"{prefix}{key}"] = json.dumps(value, default=str)
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def from_records(records: Iterable[dict[str, Any]], rows: Sequence[Any]) -> pd.DataFrame:
    """Objects of JSON as rows."""
    flat = [each if {dict, list}.isdisjoint(map(type, each.values())) else flatten(each) for each in records]
    check_size(rows=len(flat), columns=len(set[str]().union(*flat)))
    return pd.DataFrame(flat, index=np.array(rows))


def named_columns(header: Iterable[object], columns: Iterable[Any]) -> dict[str, Any]:
    """Arrays of cells by their headings, without those that are blank or merely repeated."""
    named: dict[str, Any] = {}
    for number, (heading, cells) in enumerate(zip(header, columns, strict=True), 1):
        name = unquote_formula(str("" if heading is None else heading).strip()) or f"column {number}"
        name = next((x + name[len(x) :] for x in (CONFIG, METRIC) if name.lower().startswith(x)), name)
        # Primes vanish when names are matched, so twins are reported as such rather than one winning.
        while name in named and not pd.Series(named[name]).equals(pd.Series(cells)):
            name += "'"
        if pd.notna(cells).any():
            named[name] = cells
    return named


def with_gaps(values: Floats, rows: Ints | Mask, count: int) -> NDArray[Any]:
    """A column that is blank outside these rows. A NaN among the values becomes text, to stay apart."""
    is_nan = np.isnan(values)
    column = np.full(count, np.nan, dtype=object if is_nan.any() else float)
    column[rows] = np.where(is_nan, "nan", values.astype(object)) if is_nan.any() else values
    return column


def listed(items: Any, word: Callable[[Any], str] = str, limit: int = NAMES_SHOWN) -> str:
    """The first few of any sized collection."""
    rest = len(items) - limit
    return ", ".join(map(word, islice(items, limit))) + (f" and {rest:,} more" if rest > 0 else "")


@contextmanager
def one_of_many(problems: list[str], skip: bool) -> Iterator[None]:
    """Around the reading of one log in a folder. A damaged one is an error, unless the user lets it go."""
    try:
        yield
    except AdvisorError as error:
        if not (skip or isinstance(error, NothingToImport)):
            raise AdvisorError(f"{error} (or leave out this log with --skip-bad-rows)") from None
        problems.append(str(error))


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Start any error's message with the source that it is about."""
    try:
        yield
    except AdvisorError as error:
        raise type(error)(f"{source}: {error}") from None
