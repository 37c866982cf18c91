"""A sheet's cells read as numbers and labels, with what is wrong with those that cannot be."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...data.arrays import Floats, Mask
from ...data.curves import CONFIG, METRIC
from ...data.numbers import TEXT, Numbers, decimal_mark, read_numbers
from ...data.safe_text import unquote_formula
from ...data.terms import TERMS, cell_text, term_for
from ...errors import AdvisorError
from ..fields import scale_word
from ..options import ReadOptions
from ..sheet import Sheet, listed
from .columns import Columns

LABELS = ("run", "recipe", "trunk", "loss_name", "score_name", *TERMS)
SIZES = ("unique", "seen", "tokens", "per_step", "planned")
COUNTS = (*SIZES, "params", "classes", "step", "step_index", "planned_steps", "branched_at")
MAY_BE_ZERO = (
    "seen",
    "tokens",
    "epochs",
    "epoch_index",
    "step",
    "step_index",
    "lr",
    "seconds",
    "branched_at",
)
# Advice can do without these and the further metrics, so a cell that cannot be read costs only itself.
DISPENSABLE = (
    *("score", "train_loss", "lr", "seconds", "devices", "classes"),
    *("planned", "planned_epochs", "planned_steps", "branched_at"),
)
# A size with a fraction below this was written in millions or billions.
SMALLEST_ROUNDED_COUNT = 1000
JOINER = " / "


@dataclass(frozen=True)
class Flaw:
    """Rows that cannot be used, and the complaint about the one at a position."""

    rows: Mask
    complaint: Callable[[int], str]


@dataclass(frozen=True)
class Parsed:
    """`frame` has a column for each field, and a row for each of the sheet's, indexed by position."""

    frame: pd.DataFrame
    has_loss: Mask  # a NaN loss is one too
    flaws: tuple[Flaw, ...]
    notes: tuple[str, ...]
    mark: str | None


def parse_cells(sheet: Sheet, columns: Columns, options: ReadOptions) -> Parsed:
    cells = {
        field: sheet.column(name) for field, name in columns.names.items() if not field.startswith(CONFIG)
    }
    numeric = [field for field in cells if field not in LABELS]
    told = options.decimal is not None
    mark = options.decimal or decimal_mark([cells[field] for field in numeric], sheet.semicolons)
    has_loss = np.zeros(len(sheet.cells), dtype=bool)
    fields: dict[str, Any] = {}
    ignored: dict[str, Mask] = {}
    flaws: list[Flaw] = []
    for field in numeric:
        name = columns.names[field]
        scale = scale_word(name) if field in COUNTS else ""
        numbers = read_numbers(cells[field], mark, told=told, whole=field in COUNTS, scale=scale)
        fields[field] = numbers.values
        if field in DISPENSABLE or field.startswith(METRIC):
            unread = numbers.bad | numbers.doubtful | _out_of_range(field, numbers)
            fields[field] = np.where(unread, np.nan, numbers.values)
            ignored[field] = unread & (numbers.values != -1)  # Lightning's and Hugging Face's "no limit"
            continue
        faults = _faults(field, name, cells[field], numbers, options)
        flaws += [Flaw(rows, partial(_complaint, sheet, name, fault)) for fault, rows in faults.items()]
        if field == "loss":
            has_loss = ~numbers.blank
            if options.perplexity:
                fields[field] = np.log(np.where(numbers.values < 1, np.nan, numbers.values))
    for field in (field for field in LABELS if field in cells):
        labels = read_labels(cells[field])
        for name in columns.name_parts[1:] if field == "run" else ():
            labels = labels + JOINER + read_labels(sheet.column(name)).fillna("")
        fields[field] = in_our_terms(field, labels)
        ignored[field] = (fields[field].isna() & labels.notna()).to_numpy()
    notes = [
        f"Ignored what is no {field} in column {columns.names[field]}: {places(sheet, rows)}."
        for field, rows in ignored.items()
        if rows.any() and columns.names[field] in sheet.cells and not pd.isna(fields[field]).all()
    ]
    notes += [
        f"Ignored column {columns.names[field]}, which holds no {field.partition('.')[0]} that can be read."
        for field, rows in ignored.items()
        if rows.any() and pd.isna(fields[field]).all() and not columns.names[field].startswith(CONFIG)
    ]
    frame = pd.DataFrame(fields, index=pd.RangeIndex(len(sheet.cells)))
    return Parsed(frame, has_loss, tuple(flaws), tuple(notes), mark)


def optional(frame: pd.DataFrame, field: str) -> pd.Series[float]:
    """A field's numbers, all missing if the source lacks it."""
    return frame[field].astype(float) if field in frame else pd.Series(np.nan, frame.index)


def highest(values: pd.Series[float], runs: pd.Series[Any]) -> pd.Series[float]:
    """On each row, the highest value of its run."""
    return values.groupby(runs).transform("max")


def anywhere(holds: pd.Series[bool] | Mask, runs: pd.Series[Any]) -> Mask:
    """On each row, whether this holds on any row of its run."""
    numbers, _ = runs.factorize()
    return np.isin(numbers, numbers[np.asarray(holds, dtype=bool)])


def read_labels(cells: pd.Series[Any]) -> pd.Series[Any]:
    """Text without padding, indexed by position."""

    def clean(value: object) -> str | None:
        text = unicodedata.normalize("NFC", cell_text(value)).replace("\xa0", " ").strip()
        return unquote_formula(text) or None

    return relabelled(cells, clean).reset_index(drop=True)


def in_our_terms(field: str, labels: pd.Series[Any]) -> pd.Series[Any]:
    """Missing for a word that the field cannot take."""
    return relabelled(labels, partial(term_for, field)) if field in TERMS else labels


def relabelled(cells: pd.Series[Any], change: Callable[[Any], str | None]) -> pd.Series[Any]:
    rows, distinct = cells.factorize()
    labels = pd.array([change(value) for value in distinct.tolist()], TEXT)
    return pd.Series(labels.take(rows, allow_fill=True), cells.index)


def read_config(
    sheet: Sheet, names: Mapping[str, str], rows: pd.Index[int], mark: str | None
) -> dict[str, Any]:
    """Hyperparameters at these positions: numbers where a whole column is, otherwise text."""
    found = {}
    for field, name in names.items():
        if field.startswith(CONFIG):
            by_run = name not in sheet.cells
            cells = sheet.facts[name] if by_run else sheet.cells[name].iloc[rows]
            values = numbers_or_text(cells, mark)
            found[field] = values[sheet.run_rows[rows]] if by_run else values
    return found


def numbers_or_text(cells: pd.Series[Any], mark: str | None) -> Any:
    numbers = read_numbers(cells, mark)
    return read_labels(cells).array if (numbers.bad | numbers.doubtful).any() else numbers.values


def sound_rows(rows: Mask, flaws: Iterable[Flaw], sheet: Sheet, skip: bool) -> tuple[Mask, list[str]]:
    """These rows without the flawed ones, which are an error unless the user lets them go."""
    bad = np.zeros_like(rows)
    for flaw in flaws:
        hit = np.flatnonzero(flaw.rows & rows)
        if len(hit) and not skip:
            raise _refusal(flaw.complaint(int(hit[0])), len(hit))
        bad[hit] = True
    return rows & ~bad, left_out(sheet, bad, "that could not be read")


def unreadable_rows(sheet: Sheet, skip: bool) -> list[str]:
    """The same for rows that the format's reader could not even split into cells."""
    if not sheet.bad_rows:
        return []
    if not skip:
        raise _refusal(" ".join(next(iter(sheet.bad_rows.items()))), len(sheet.bad_rows))
    return [
        f"Left out {len(sheet.bad_rows):,} of the rows, that could not be read: {listed(sheet.bad_rows)}."
    ]


def left_out(sheet: Sheet, rows: Mask, which: str) -> list[str]:
    count = int(rows.sum())
    return [f"Left out {count:,} of the rows, {which}: {places(sheet, rows)}."] if count else []


def places(sheet: Sheet, rows: Mask) -> str:
    return listed(np.flatnonzero(rows), sheet.place)


def quote_cell(sheet: Sheet, name: str, position: int) -> str:
    return f"{sheet.place(position)}, column {name}: {str(sheet.column(name).iloc[position])[:40]!r}"


def _complaint(sheet: Sheet, name: str, fault: str, position: int) -> str:
    return f"{quote_cell(sheet, name, position)} {fault}"


def _refusal(complaint: str, count: int) -> AdvisorError:
    others = f" and {count - 1:,} more like it" if count > 1 else ""
    return AdvisorError(f"{complaint} (or leave out this row{others} with --skip-bad-rows)")


def _faults(
    field: str, name: str, cells: pd.Series[Any], numbers: Numbers, options: ReadOptions
) -> dict[str, Mask]:
    values: Floats = numbers.values
    doubtful = numbers.doubtful
    if field == "loss" and options.decimal is None and (large := values >= 1000).any():
        # Among losses such as 2.41, a 2,345 is likelier a slip than a loss in the thousands.
        doubtful = doubtful | large & cells.astype(str).str.fullmatch(r"\s*\d+,\d{3}\s*").to_numpy(dtype=bool)
    faults = {
        "could have a decimal mark or a thousands mark; say which with --decimal , or --decimal .": doubtful,
        "is not a number; write it like 124M, 1.5e9 or 2.95": numbers.bad,
        "is not a positive, finite number; correct it": _out_of_range(field, numbers),
    }
    if field in ("params", "unique", "tokens"):
        with np.errstate(invalid="ignore"):
            scaled = (values < SMALLEST_ROUNDED_COUNT) & (values % 1 > 0)
        faults[f"is not a whole count; add M or B to it, or head the column '{name} (M)'"] = scaled
    if field == "loss" and options.perplexity:
        faults["is below 1, so it is no perplexity; leave out --perplexity"] = values < 1
    return {fault: rows for fault, rows in faults.items() if rows.any()}


def _out_of_range(field: str, numbers: Numbers) -> Mask:
    """A loss, like any metric, may be zero, negative or not finite."""
    values = numbers.values
    if field in ("loss", "train_loss", "score") or field.startswith(METRIC):
        return np.zeros(len(values), dtype=bool)
    large_enough = values >= 0 if field in MAY_BE_ZERO else values > 0
    return ~(large_enough & np.isfinite(values)) & ~numbers.blank
