"""A sheet's columns read as our fields, with a note of all that was assumed or left out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ..data.arrays import Floats, Mask
from ..errors import AdvisorError
from .fields import CONFIG, find_column, is_perplexity, match_columns, scale_word
from .labels import LABELS, read_labels
from .numbers import ROWS_SAMPLED, decimal_mark, read_numbers
from .options import ReadOptions
from .sheet import Sheet, listed

SIZES = ("unique", "seen", "tokens", "per_step", "planned")
COUNTS = (*SIZES, "params", "classes", "step", "step_index", "planned_steps")
MAY_BE_ZERO = ("seen", "tokens", "epochs", "epoch_index", "step", "step_index")
# Advice can do without these, so a cell that cannot be read costs only itself.
DISPENSABLE = (
    "train_loss",
    "lr",
    "seconds",
    "devices",
    "classes",
    "planned",
    "planned_epochs",
    "planned_steps",
)
# A size with a fraction below this was written in millions or billions.
SMALLEST_ROUNDED_COUNT = 1000
JOINER = " / "


class Reading:
    """`frame` has a column for each field found and a row for each of the sheet's, indexed by position."""

    def __init__(self, sheet: Sheet, options: ReadOptions) -> None:
        if sheet.cells.empty:
            raise AdvisorError("it has no rows; it needs a header and a row for each evaluation")
        self.sheet, self.options = sheet, options
        self.notes = list(sheet.notes)
        self._flaws: list[tuple[Mask, Callable[[int], str]]] = []
        self._name_parts = self._split_run_option()
        self.columns = self._match()
        self.used = {*self.columns.values(), *self._name_parts}
        self.unit_hints = [self.columns[field] for field in SIZES if field in self.columns]
        numeric = [field for field in self.columns if field not in LABELS and not field.startswith(CONFIG)]
        cells = {field: sheet.column(self.columns[field]) for field in numeric}
        self._mark = options.decimal or decimal_mark(cells.values(), sheet.semicolons)
        self.has_loss = np.zeros(len(sheet.cells), dtype=bool)
        self.frame = pd.DataFrame(
            {field: self._numbers(field, cells[field]) for field in numeric}
            | {field: self._labels(field) for field in LABELS if field in self.columns},
            index=pd.RangeIndex(len(sheet.cells)),
        )

    def config(self, rows: pd.Index[int]) -> dict[str, Any]:
        """Hyperparameters at these positions: numbers where a whole column is, otherwise text."""
        found = {}
        for field, name in self.columns.items():
            if field.startswith(CONFIG):
                cells = self.sheet.column(name).iloc[rows]
                numbers = read_numbers(cells, self._mark)
                is_text = (numbers.bad | numbers.doubtful).any()
                found[field] = read_labels(cells).array if is_text else numbers.values
        return found

    def flag(self, rows: Mask, complaint: Callable[[int], str]) -> None:
        """Mark rows as unreadable; that matters only for those that `sound` is later asked about."""
        if rows.any():
            self._flaws.append((rows, complaint))

    def sound(self, rows: Mask) -> Mask:
        """These rows without the flagged ones, which are an error unless the user lets them go."""
        bad = np.zeros_like(rows)
        for flagged, complaint in self._flaws:
            hit = np.flatnonzero(flagged & rows)
            if len(hit) and not self.options.skip_bad_rows:
                others = f" and {len(hit) - 1:,} more like it" if len(hit) > 1 else ""
                raise AdvisorError(
                    f"{complaint(int(hit[0]))} (or leave out this row{others} with --skip-bad-rows)"
                )
            bad[hit] = True
        self._flaws.clear()
        self.note_left_out(bad, "that could not be read")
        return rows & ~bad

    def note_left_out(self, rows: Mask, which: str) -> None:
        if count := int(rows.sum()):
            self.notes.append(f"Left out {count:,} of the rows, {which}: {self.places(rows)}.")

    def places(self, rows: Mask) -> str:
        return listed(np.flatnonzero(rows), self.sheet.place)

    def cell(self, field: str, position: int) -> str:
        name = self.columns[field]
        value = str(self.sheet.column(name).iloc[position])
        return f"{self.sheet.place(position)}, column {name}: {value[:40]!r}"

    def _match(self) -> dict[str, str]:
        """A usual name is not enough for a size: `model_size` may say "small", and `train_size` 0.8."""
        sheet, chosen = self.sheet, dict(self.options.columns)
        if self._name_parts:
            chosen["run"] = self._name_parts[0]
        names = sheet.names
        while True:
            settled = {
                f: name for f, name in sheet.columns.items() if name in names and name not in chosen.values()
            }
            found = match_columns(names, settled | chosen, self.options.perplexity)
            guessed = [
                found[field] for field in ("params", "unique") if field in found and field not in chosen
            ]
            misnamed = [name for name in guessed if not _holds_counts(sheet.column(name), name)]
            if not misnamed:
                return found
            names = [name for name in names if name not in misnamed]

    def _split_run_option(self) -> list[str]:
        """`--column run=Model+Data` names a run by several columns."""
        wanted = self.options.columns.get("run", "")
        parts = [wanted] if wanted in self.sheet.names else wanted.split("+")
        return [find_column(part, self.sheet.names) for part in parts] if wanted else []

    def _labels(self, field: str) -> pd.Series[Any]:
        labels = read_labels(self.sheet.column(self.columns[field]))
        if field == "run":
            for name in self._name_parts[1:]:
                labels = labels + JOINER + read_labels(self.sheet.column(name)).fillna("")
        known = LABELS[field](labels)
        self._note_ignored(field, (known.isna() & labels.notna()).to_numpy())
        return known

    def _numbers(self, field: str, cells: pd.Series[Any]) -> Floats:
        name, told = self.columns[field], self.options.decimal is not None
        scale = scale_word(name) if field in COUNTS else ""
        numbers = read_numbers(cells, self._mark, told=told, whole=field in COUNTS, scale=scale)
        doubtful = numbers.doubtful
        if field == "loss" and not told and (large := numbers.values >= 1000).any():
            # Among losses such as 2.41, a 2,345 is likelier a slip than a loss in the thousands.
            doubtful = doubtful | large & cells.astype(str).str.fullmatch(r"\s*\d+,\d{3}\s*").to_numpy(
                dtype=bool
            )
        values, wrong = numbers.values, _out_of_range(field, numbers.values) & ~numbers.blank
        if field in DISPENSABLE:
            unread = numbers.bad | numbers.doubtful | wrong
            self._note_ignored(field, unread & (values != -1))  # Lightning's and Hugging Face's "no limit"
            return np.where(unread, np.nan, values)

        def flag(rows: Mask, fault: str) -> None:
            self.flag(rows, lambda position: f"{self.cell(field, position)} {fault}")

        flag(
            doubtful,
            "could have a decimal mark or a thousands mark; say which with --decimal , or --decimal .",
        )
        flag(numbers.bad, "is not a number; write it like 124M, 1.5e9 or 2.95")
        flag(wrong, "is not a positive, finite number; correct it")
        if field in ("params", "unique", "tokens"):
            with np.errstate(invalid="ignore"):
                scaled = (values < SMALLEST_ROUNDED_COUNT) & (values % 1 > 0)
            flag(scaled, f"is not a whole count; add M or B to it, or head the column '{name} (M)'")
        if field == "loss":
            self.has_loss = ~numbers.blank
            if self.options.perplexity:
                flag(values < 1, "is below 1, so it is no perplexity; drop --perplexity")
                return np.log(np.where(values < 1, np.nan, values))
            if is_perplexity(name):
                raise AdvisorError(f"column {name} holds perplexities; convert them with --perplexity")
        return values

    def _note_ignored(self, field: str, rows: Mask) -> None:
        if rows.any():
            self.notes.append(
                f"Ignored what is no {field} in column {self.columns[field]}: {self.places(rows)}."
            )


def _holds_counts(cells: pd.Series[Any], name: str) -> bool:
    sample = cells.dropna().head(ROWS_SAMPLED)
    numbers = read_numbers(sample, whole=True, scale=scale_word(name))
    return bool((numbers.doubtful | (numbers.values >= 1)).any())


def _out_of_range(field: str, values: Floats) -> Mask:
    if field in ("loss", "train_loss"):
        return np.zeros(len(values), dtype=bool)
    large_enough = values >= 0 if field in (*MAY_BE_ZERO, "lr", "seconds") else values > 0
    return ~(large_enough & np.isfinite(values))
