"""A sheet while it is normalised: which column holds each field, and what the user is told of it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.arrays import Mask
from ...data.curves import METRIC
from ...data.metrics import is_score
from ...errors import AdvisorError
from ..fields import squash
from ..options import ReadOptions
from ..sheet import Sheet, listed


class Flaw(NamedTuple):
    """Rows that cannot be used, what is wrong with them, and the column to quote."""

    rows: Mask
    fault: str
    column: str | None = None


@dataclass(frozen=True)
class Source:
    """Its rows are known by their position in the sheet. Each step of the normaliser adds to `notes`."""

    sheet: Sheet
    options: ReadOptions
    names: Mapping[str, str]  # of the columns, by field
    stated: frozenset[str]  # the fields that the user or the format named, which are not second-guessed
    name_parts: tuple[str, ...]  # `--column run=Model+Data` names a run by several columns
    mark: str | None  # the decimal mark
    notes: list[str]

    def spelling(self, field: str) -> str:
        return squash(self.names.get(field, ""))

    @property
    def metrics(self) -> list[str]:
        return [field for field in self.names if field.startswith(METRIC)]

    @property
    def scores(self) -> list[str]:
        """The fields that could be a run's score."""
        return ["score"] if "score" in self.names else [field for field in self.metrics if is_score(field)]

    def leave_out(self, rows: Mask, which: str) -> None:
        if rows.any():
            self.notes.append(f"Left out {rows.sum():,} of the rows, {which}: {self.sheet.places(rows)}.")

    def sound_rows(self, rows: Mask, flaws: Iterable[Flaw]) -> Mask:
        """These rows without the flawed ones, which are an error unless the user lets them go."""
        bad = np.zeros_like(rows)
        for flaw in flaws:
            hit = np.flatnonzero(flaw.rows & rows)
            if len(hit) and not self.options.skip_bad_rows:
                raise _refusal(f"{self.sheet.place(hit[0], flaw.column)} {flaw.fault}", len(hit))
            bad[hit] = True
        self.leave_out(bad, "that could not be read")
        return rows & ~bad


def unsplit_rows(sheet: Sheet, skip: bool) -> list[str]:
    """The error, or else the note, for rows that the format's reader could not even split into cells."""
    bad = sheet.bad_rows
    if bad and not skip:
        raise _refusal(" ".join(next(iter(bad.items()))), len(bad))
    return [f"Left out {len(bad):,} of the rows, that could not be read: {listed(bad)}."] if bad else []


def _refusal(complaint: str, count: int) -> AdvisorError:
    others = f" and {count - 1:,} more like it" if count > 1 else ""
    return AdvisorError(f"{complaint} (or leave out this row{others} with --skip-bad-rows)")
