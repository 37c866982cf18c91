"""What a user can tell the importers about a source."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..data.settings import Unit
from ..errors import AdvisorError


@dataclass(frozen=True)
class ReadOptions:
    """Each field but `growing` is one option of the command line.

    columns: `--column loss=val/ce`, the source's name for one of our fields.
    values: `--set params=124M`, a value for every run that lacks one.
    runs_file: `--runs-file sizes.csv`, a table with a row of such values for each run.
    growing: the file is still being written, so a last line with no line end is not yet a row.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, str | float] = field(default_factory=dict)
    runs_file: str | Path | None = None
    unit: Unit | None = None
    one_epoch: bool = False
    perplexity: bool = False
    decimal: str | None = None
    sheet: str | None = None
    skip_bad_rows: bool = False
    experiment: str | None = None
    growing: bool = False

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise AdvisorError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        if self.unit not in (None, "tokens", "examples"):
            raise AdvisorError(f"--unit must be tokens or examples, not {self.unit!r}")
