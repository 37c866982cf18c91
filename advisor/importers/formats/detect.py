"""Choosing the reader for a file."""

from __future__ import annotations

import re
from pathlib import Path

from ...errors import AdvisorError
from ..limits import check_size
from ..locations import is_sqlite
from ..options import ReadOptions
from ..sheet import EMPTY, Log, NothingToImport, Sheet
from . import huggingface, keras, lightning, records, spreadsheets, ultralytics, wandb_exports
from .text import read_text

_OBJECT_A_LINE = re.compile(r"\s*\{.*\}\s*\n\s*\{")
# Who names the column of one of these has a table of runs, and no Keras history.
_OF_A_TABLE = {"run", "params", "unique", "seen", "tokens", "epochs", "epoch_index"}


def read_file(path: Path, options: ReadOptions) -> Sheet | Log:
    """A file that a known tool wrote is read by that tool's conventions."""
    sheet = _read(path, options)
    if isinstance(sheet, Log) or sheet.cells.empty:
        return sheet
    if wandb_exports.is_chart(sheet):
        return wandb_exports.read_chart(sheet)
    if wandb_exports.is_runs_table(sheet):
        return wandb_exports.read_runs_table(sheet)
    if lightning.is_lightning_log(sheet, path):
        return lightning.read_lightning_log(sheet, path)
    if ultralytics.is_ultralytics_log(sheet):
        return ultralytics.read_ultralytics_log(sheet, path)
    if not options.columns.keys() & _OF_A_TABLE and keras.is_history(sheet):
        return keras.read_history(sheet, path)
    return sheet


def read_cells(path: str | Path) -> Sheet:
    """A table of the user's own, such as a runs file."""
    sheet = _read(Path(path).expanduser(), ReadOptions())
    if isinstance(sheet, Log):
        raise AdvisorError("it is a training log; give a table with a row for each run")
    return sheet


def _read(path: Path, options: ReadOptions) -> Sheet | Log:
    check_size(path.stat().st_size)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xlsm"):
        return spreadsheets.read_workbook(path, options.sheet)
    if suffix in (".parquet", ".pq"):
        return records.read_parquet(path)
    if suffix in (".xls", ".ods", ".numbers"):
        raise AdvisorError(f"{suffix} files cannot be read; save it as xlsx or CSV")
    if is_sqlite(path):
        raise AdvisorError(
            f"it is a SQLite file but not MLflow's; if it is a store, name it as sqlite:///{path}"
        )
    text = read_text(path)
    if not text.strip():
        raise NothingToImport(EMPTY)
    has_lines = _OBJECT_A_LINE.match(text) or (
        suffix in (".jsonl", ".ndjson") and not re.match(r"\s*\[", text)
    )
    if not has_lines and suffix in (".json", ".jsonl", ".ndjson"):
        return _read_json(text, path)
    text = text[: text.rfind("\n") + 1] if options.growing else text
    return records.read_json_lines(text) if has_lines else spreadsheets.read_csv(text)


def _read_json(text: str, path: Path) -> Sheet | Log:
    document = records.parse_json(text)
    if isinstance(document, dict) and "log_history" in document:
        return huggingface.read_trainer_state(document, path)
    return records.read_json_rows(keras.with_every_epoch(document))
