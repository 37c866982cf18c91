"""A W&B project or sweep, with every logged point of the metrics that we read."""

from __future__ import annotations

import inspect
import json
import os
from pathlib import Path
from typing import Any

import pandas as pd
import wandb

from ...data.curves import CONFIG
from ...data.progress import tracked, working
from ...errors import AdvisorError
from ...store.files import file_name, replacing
from ..fields import PROGRESS, match_columns, match_metrics
from ..limits import check_rows
from ..locations import WANDB_SCHEME
from ..options import ReadOptions
from ..sheet import Sheet, distinct_names, flatten, from_records
from .huggingface import one_limit

ROWS_A_PAGE = 2000
STEP = "_step"


def read_project(location: str, options: ReadOptions) -> Sheet:
    parts = [part for part in location.removeprefix(WANDB_SCHEME).split("/") if part]
    if len(parts) == 4 and parts[2] == "sweeps":  # as in the address of a sweep's page
        del parts[2]
    if len(parts) not in (2, 3):
        raise AdvisorError(
            f"write it as {WANDB_SCHEME}ENTITY/PROJECT, or ENTITY/PROJECT/SWEEP_ID for one sweep"
        )
    try:
        api = wandb.Api()
        # Later clients fetch each run's config and summary on its own, unless told not to.
        eager: dict[str, Any] = {"lazy": False} if "lazy" in inspect.signature(api.runs).parameters else {}
        filters = {"sweep": parts[2]} if parts[2:] else None
        found = api.runs("/".join(parts[:2]), filters=filters, include_sweeps=False, **eager)
        with working(f"Reading {location}"):  # only now, since the client may have asked for a key
            return _read_runs(list(tracked(found, "Listing runs")), options, api.settings["base_url"])
    except AdvisorError:
        raise
    except Exception as error:  # the client's errors share no base, and differ from release to release
        cause = " ".join(str(error).split())
        raise AdvisorError(
            f"W&B could not be read ({cause}); check the name and `wandb login`, then repeat the command, "
            "which resumes where it stopped"
        ) from None


def _read_runs(runs: list[Any], options: ReadOptions, server: str) -> Sheet:
    if not runs:
        raise AdvisorError("it has no runs; check the project's name and the sweep's id")
    names = distinct_names((run.name, run.id) for run in runs)
    summaries = [flatten(run.summary_metrics) for run in runs]
    configs = from_records([one_limit(run.config) for run in runs], names).add_prefix(CONFIG)
    logged = [_numeric_keys(run) for run in runs]
    keys_found = sorted({STEP}.union(*logged, *summaries))
    columns = match_columns([*keys_found, *configs], {"run": "", **options.columns}, options.perplexity)
    others = [
        key for key in keys_found if key not in columns.values() and any(key in keys for keys in logged)
    ]
    metrics = list(match_metrics(others, is_log=True).values())
    changing = [
        columns[field] for field in (*PROGRESS, "tokens") if columns.get(field) in keys_found
    ] + metrics
    evaluated = {columns[field] for field in ("loss", "score") if field in columns}.union(metrics)
    if not evaluated:  # the normaliser says which option names the loss
        return Sheet(pd.DataFrame([dict.fromkeys(keys_found, 0)]).assign(run=names[0]), is_log=True)
    histories, rows = [], 0
    for run, name, keys, summary in tracked(
        list(zip(runs, names, logged, summaries, strict=True)), "Reading runs"
    ):
        if evaluated & keys:
            history = pd.DataFrame(
                {key: _series(run, key, server) for key in changing if key in keys - {STEP}}
            )
            history = history.sort_index().assign(**{STEP: lambda frame: frame.index})
        else:
            history = pd.DataFrame([{key: summary.get(key) for key in changing}])
        histories.append(history.assign(run=name))
        check_rows(rows := rows + len(history))
    fixed = [name for name in columns.values() if name in keys_found and name not in changing]
    facts = pd.concat([configs, pd.DataFrame(summaries, index=names).reindex(columns=fixed)], axis=1)
    cells = pd.concat(histories)
    return Sheet(
        cells.reindex(columns=[*changing, "run"]),
        facts.assign(status=[run.state for run in runs]),
        columns=columns | {"status": "status"},
        row_word="step",
        is_log=True,
    )


def _numeric_keys(run: Any) -> set[str]:
    """The keys of a run's history, without its images and tables."""
    keys = (run.history_keys or {}).get("keys") or {}
    kinds = {key: {count.get("type") for count in info.get("typeCounts", ())} for key, info in keys.items()}
    return {key for key, types in kinds.items() if not types or types & {"number", "string"}}


def _series(run: Any, key: str, server: str) -> pd.Series[Any]:
    """One metric by step. A scan yields only rows that hold all its keys, so each key has its own."""
    path = _cache_folder() / file_name("/".join([run.entity, run.project, run.id, key, server]))
    version = [run.created_at, run.history_line_count, run.summary_metrics.get("_timestamp")]
    try:
        saved_version, values = json.loads(path.read_bytes())
    except (OSError, ValueError):
        saved_version = values = None
    if saved_version != version:
        # A page is a range of steps, and some runs count their steps in tokens.
        spacing = max(1, run.lastHistoryStep // max(1, run.history_line_count or 1))
        rows = run.scan_history(keys=[STEP, key], page_size=ROWS_A_PAGE * spacing)
        values = [[row[STEP], flatten({key: row[key]}).get(key)] for row in rows if key in row]
        with replacing(path) as file:
            file.write(json.dumps([version, values]).encode())
    return pd.Series(dict(values))


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "scaling-advisor" / "wandb"
