"""Hugging Face's trainer_state.json, with the training_args.bin beside it."""

from __future__ import annotations

import json
import pickle
import re
import sys
import zipfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...data.curves import as_numbers
from ...data.metrics import is_score
from ...errors import AdvisorError
from ..locations import run_folder, run_name
from ..sheet import Log, Sheet, as_log, from_records
from .text import read_text

# Of some 120 training arguments, those that shape the loss or say how it is judged.
ARGUMENTS = (
    *("learning_rate", "weight_decay", "lr_scheduler_type", "optim", "seed", "warmup_steps", "warmup_ratio"),
    *("per_device_train_batch_size", "gradient_accumulation_steps"),
    *("metric_for_best_model", "greater_is_better"),
)
LIMITS = ("num_train_epochs", "max_steps")
_OUR_NAMES = {"loss": "train_loss", "learning_rate": "lr"}
_NAMES_THE_BASE = {"adapter_config.json": "base_model_name_or_path", "config.json": "_name_or_path"}
_CARD = re.compile(r"---\n(?:(?!---).*\n)*?base_model:\s+(?:- )?['\"]?([\w./-]+)")


def read_trainer_state(state: dict[str, Any], path: Path) -> Log:
    history = state["log_history"]
    if not isinstance(history, list) or not all(
        isinstance(entry, dict) and isinstance(entry.get("step"), int | float) for entry in history
    ):
        raise AdvisorError(
            "its log_history is not a list of entries with a step; give the Trainer's own file"
        )
    kept = _curve_entries(state)
    totals = ("epoch", "global_step", "max_steps", "num_train_epochs")
    epoch, steps, max_steps, epoch_limit = as_numbers([state.get(name) for name in totals])
    # For a stream, the Trainer sets no limit on epochs and calls the whole run one epoch.
    has_epochs = epoch > 0 and steps > 0 and epoch_limit != float(sys.maxsize)
    # An entry's own epoch is rounded to two decimals.
    entries = (
        {_OUR_NAMES.get(key, key): value for key, value in entry.items() if key != "epoch"}
        | ({"epochs": entry["step"] * epoch / steps} if has_epochs else {})
        for entry in kept.values()
    )
    plan = {"planned_epochs": max_steps * epoch / steps} if has_epochs else {"planned_steps": max_steps}
    arguments = _best_metric(state, kept.values()) | _saved_arguments(path.with_name("training_args.bin"))
    sheet = Sheet(from_records(entries, list(kept)), row_word="entry")
    return as_log(sheet, run_name(path), arguments, {}, **plan, **_base_model(path))


def _base_model(log: Path) -> dict[str, Any]:
    """From an adapter's config, the model's own, or the header of its card; beside the log or above it."""
    for folder in (log.parent, run_folder(log)):
        for name, key in _NAMES_THE_BASE.items():
            with suppress(OSError, ValueError, AttributeError, RecursionError):  # the log is enough
                if (config := json.loads(read_text(folder / name))).get(key):
                    return {"name_or_path": config[key], "peft_type": config.get("peft_type")}
        with suppress(OSError, ValueError):
            if found := _CARD.match(read_text(folder / "README.md")):
                return {"name_or_path": found[1]}
    return {}


def one_limit(config: Mapping[str, Any]) -> dict[str, Any]:
    """A logged config in which, as in the Trainer, `max_steps` overrules `num_train_epochs`."""
    overruled = str(config.get("max_steps")).isdigit() and int(config["max_steps"]) > 0
    return {name: value for name, value in config.items() if name != "num_train_epochs" or not overruled}


def _curve_entries(state: dict[str, Any]) -> dict[int, dict[str, Any]]:
    """Entries by number, without the closing summary and without a second evaluation of one step.

    The summary's train_loss averages the whole run, and an evaluation after it may score the best checkpoint.
    """
    kept = {}
    evaluated: set[tuple[float, str]] = set()
    for number, entry in enumerate(state["log_history"], 1):
        metrics = {(entry["step"], key) for key in entry if key.startswith("eval_")}
        # When tokens are counted, every training entry has a train_runtime too.
        is_summary = "train_runtime" in entry and "loss" not in entry and not metrics
        if not is_summary and not metrics & evaluated:
            kept[number] = entry
            evaluated |= metrics
    return kept


def _best_metric(state: dict[str, Any], entries: Collection[dict[str, Any]]) -> dict[str, Any]:
    """The state keeps the best value of `metric_for_best_model`, which gives away its name and direction."""
    best = state.get("best_metric")
    names = [key for entry in entries for key, x in entry.items() if x == best and key.startswith("eval_")]
    if not names or not isinstance(best, int | float):
        return {}
    name = sorted(dict.fromkeys(names), key=is_score)[-1]
    values = as_numbers([entry[name] for entry in entries if name in entry])
    is_top, is_bottom = bool(best == np.nanmax(values)), bool(best == np.nanmin(values))
    return {"metric_for_best_model": name} | ({"greater_is_better": is_top} if is_top != is_bottom else {})


class _Inert:
    """Stands in for every class and function that a pickle names."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    """Imports nothing and runs none of the file's code, which `torch.load` would."""

    def find_class(self, module: str, name: str) -> type:
        return _Inert


def _saved_arguments(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            saved = dict(_InertUnpickler(archive.open(name)).load().state)
        # An enum is rebuilt from its value or its name.
        values = {
            k: str(v.arguments[-1]).lower() if isinstance(v, _Inert) else v
            for k in ARGUMENTS
            for v in [saved.get(k)]
        }
    except Exception:  # absent, a Git LFS pointer, or a pickle that needs its classes: the log is enough
        return {}
    return {name: value for name, value in values.items() if isinstance(value, str | int | float)}
