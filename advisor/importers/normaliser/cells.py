"""A sheet's cells read as numbers and labels, with what is wrong with those that cannot be."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...data.arrays import Mask
from ...data.curves import CONFIG, METRIC
from ...data.numbers import TEXT, Numbers, read_numbers
from ...data.safe_text import unquote_formula
from ...data.secrets import public_model_name
from ...data.sources import UNIQUE, WEIGHT
from ...data.terms import BLANKS, TERMS, cell_text, term_for
from ..fields import scale_word
from .source import Flaw, Source

LABELS = ("run", "recipe", "trunk", "base_model", "tuning", "loss_name", "score_name", *TERMS)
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
    *("score", "train_loss", "lr", "seconds", "devices", "classes", "validation_size"),
    *("planned", "planned_epochs", "planned_steps", "branched_at"),
)
# A size with a fraction below this was written in millions or billions.
SMALLEST_ROUNDED_COUNT = 1000
JOINER = " / "


def is_numeric(field: str) -> bool:
    return field not in LABELS and not field.startswith(CONFIG)


def is_count(field: str) -> bool:
    return field in (*COUNTS, "validation_size") or field.startswith(UNIQUE)


def parse_cells(source: Source) -> tuple[pd.DataFrame, list[Flaw]]:
    """A column for each field and a row for each of the sheet's. `has_loss` holds for a NaN loss too."""
    fields: dict[str, Any] = {"has_loss": False}
    flaws: list[Flaw] = []
    for field in filter(is_numeric, source.names):
        name, whole, told = source.names[field], is_count(field), source.options.decimal is not None
        scale = scale_word(name) if whole else ""
        numbers = read_numbers(source.sheet.column(name), source.mark, told=told, whole=whole, scale=scale)
        fields[field] = numbers.values
        if field in DISPENSABLE or field.startswith(METRIC):
            unread = numbers.bad | numbers.doubtful | _out_of_range(field, numbers)
            fields[field] = np.where(unread, np.nan, numbers.values)
            # -1 is Lightning's and Hugging Face's "no limit".
            _ignore(source, field, unread & (numbers.values != -1), fields[field])
        else:
            flaws += [Flaw(rows, fault, name) for fault, rows in _faults(source, field, numbers).items()]
        if field == "loss":
            fields["has_loss"] = ~numbers.blank
            if source.options.perplexity:
                fields[field] = np.log(np.where(numbers.values < 1, np.nan, numbers.values))
    for field in (field for field in LABELS if field in source.names):
        labels = read_labels(source.sheet.column(source.names[field]))
        for name in source.name_parts[1:] if field == "run" else ():
            labels = labels + JOINER + read_labels(source.sheet.column(name)).fillna("")
        if field == "base_model" and source.spelling(field) != "basemodel":  # a logged one may be a path
            labels = relabelled(labels, lambda x: x if x.lower() in BLANKS else public_model_name(x))
        fields[field] = in_our_terms(field, labels)
        if field in TERMS:
            _ignore(source, field, (fields[field].isna() & labels.notna()).to_numpy(), fields[field])
    return pd.DataFrame(fields, index=pd.RangeIndex(len(source.sheet.cells))), flaws


def _ignore(source: Source, field: str, unread: Mask, values: Any) -> None:
    name = source.names[field]
    if not unread.any() or name.startswith(CONFIG):
        return
    if pd.isna(values).all():
        source.notes.append(
            f"Ignored column {name}, which holds no {field.partition('.')[0]} that can be read."
        )
    elif name in source.sheet.cells:
        source.notes.append(f"Ignored what is no {field} in column {name}: {source.sheet.places(unread)}.")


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
    if field in ("base_model", "tuning"):
        labels = labels.mask(labels.str.lower().isin([*BLANKS, "full", "false"]))
    if field == "tuning":  # as the callback spells PEFT's `PeftType.PREFIX_TUNING`
        return labels.str.normalize("NFKC").str.lower().str.replace(r"^pefttype\.|_|\.$", "", regex=True)
    return relabelled(labels, partial(term_for, field)) if field in TERMS else labels


def relabelled(cells: pd.Series[Any], change: Callable[[Any], str | None]) -> pd.Series[Any]:
    rows, distinct = cells.factorize()
    labels = pd.array([change(value) for value in distinct.tolist()], TEXT)
    return pd.Series(labels.take(rows, allow_fill=True), cells.index)


def read_config(source: Source, rows: pd.Index[int]) -> dict[str, Any]:
    """Hyperparameters at these positions: numbers where a whole column is, otherwise text."""
    sheet, found = source.sheet, {}
    for field, name in source.names.items():
        if field.startswith(CONFIG) and name in sheet.cells:
            found[field] = numbers_or_text(sheet.cells[name].iloc[rows], source.mark)
        elif field.startswith(CONFIG):
            found[field] = numbers_or_text(sheet.facts[name], source.mark)[sheet.run_rows[rows]]
    return found


def numbers_or_text(cells: pd.Series[Any], mark: str | None) -> Any:
    numbers = read_numbers(cells, mark)
    return read_labels(cells).array if (numbers.bad | numbers.doubtful).any() else numbers.values


def _faults(source: Source, field: str, numbers: Numbers) -> dict[str, Mask]:
    name, values, doubtful = source.names[field], numbers.values, numbers.doubtful
    if field == "loss" and source.options.decimal is None and (large := values >= 1000).any():
        # Among losses such as 2.41, a 2,345 is likelier a slip than a loss in the thousands.
        cells = source.sheet.column(name).astype(str)
        doubtful = doubtful | large & cells.str.fullmatch(r"\s*\d+,\d{3}\s*").to_numpy(dtype=bool)
    faults = {
        "could have a decimal mark or a thousands mark; say which with --decimal , or --decimal .": doubtful,
        "is not a number; write it like 124M, 1.5e9 or 2.95": numbers.bad,
        "is not a positive, finite number; correct it": _out_of_range(field, numbers),
    }
    if field.startswith(WEIGHT):
        faults["is over 1; write a source's share of the data seen like 0.2 or 20%"] = values > 1
    if field in ("params", "unique", "tokens") or field.startswith(UNIQUE):
        with np.errstate(invalid="ignore"):
            scaled = (values < SMALLEST_ROUNDED_COUNT) & (values % 1 > 0)
        faults[f"is not a whole count; add M or B to it, or head the column '{name} (M)'"] = scaled
    if field == "loss" and source.options.perplexity:
        faults["is below 1, so it is no perplexity; leave out --perplexity"] = values < 1
    return faults


def _out_of_range(field: str, numbers: Numbers) -> Mask:
    """A loss, like any metric, may be zero, negative or not finite."""
    values = numbers.values
    if field in ("loss", "train_loss", "score") or field.startswith(METRIC):
        return np.zeros(len(values), dtype=bool)
    large_enough = values >= 0 if field in MAY_BE_ZERO or field.startswith(WEIGHT) else values > 0
    return ~(large_enough & np.isfinite(values)) & ~numbers.blank
