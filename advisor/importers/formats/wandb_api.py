"""A W&B project or sweep, with every logged point of the metrics that we read."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import wandb

from ...data.curves import CONFIG
from ...data.metrics import is_held_out
from ...data.progress import tracked, working
from ...errors import AdvisorError
from ...store.files import file_name, replacing
from ..fields import PROGRESS, find_column, match_columns, match_metrics
from ..limits import check_size
from ..locations import WANDB_SCHEME
from ..options import ReadOptions
from ..sheet import Log, NothingToImport, Sheet, distinct_names, flatten, join_logs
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
    # A study's overview and its reports are W&B runs too.
    runs = [run for run in runs if not str(run.job_type).startswith("advisor-")]
    if not runs:
        raise AdvisorError("it has no runs; check the project's name and the sweep's id")
    names = distinct_names((run.name, run.id) for run in runs)
    configs = [flatten(one_limit(run.config), CONFIG) for run in runs]
    summaries, counts = [flatten(run.summary_metrics) for run in runs], list(map(_row_counts, runs))
    keys = sorted({STEP}.union(*counts, *summaries))
    known = [*keys, *dict.fromkeys(name for config in configs for name in config)]
    chosen = {
        field: name and find_column(name, known) for field, name in options.columns.items() if field != "run"
    }
    logs, rows, is_evaluated = [], 0, False
    for at, run in enumerate(tracked(runs, "Runs")):
        logged, summary = counts[at], summaries[at]
        evaluated, changing, fixed = _wanted(logged, summary, chosen, options.perplexity)
        is_evaluated |= bool(evaluated)
        if evaluated & logged.keys():
            cells = _history(run, {key: logged[key] for key in changing if key in logged}, server)
        else:
            cells = pd.DataFrame({key: summary.get(key) for key in changing}, index=[0])
        check_size(rows=(rows := rows + len(cells)), columns=len(cells.columns))
        facts = configs[at] | {key: summary.get(key) for key in fixed} | {"status": run.state}
        logs.append(Log(names[at], Sheet(cells, columns={"status": "status"}, row_word="step"), facts))
    if not is_evaluated:  # the normaliser says which option names the loss, from among all the keys
        return Sheet(pd.DataFrame([dict.fromkeys(keys, 0)]).assign(run=names[0]), is_log=True)
    return join_logs(logs)


def _wanted(
    logged: Collection[str], summary: Collection[str], chosen: Mapping[str, str], perplexity: bool
) -> tuple[set[str], list[str], list[str]]:
    """Of a run's keys: those that evaluate it, all that are read along it, and those that hold for it."""
    keys = sorted({STEP, *logged, *summary})
    columns = {field: name for field, name in chosen.items() if name in keys or not name}
    with suppress(NothingToImport):  # what is in doubt here may be clear among all the runs
        columns = match_columns(keys, columns | {"run": ""}, perplexity=perplexity, is_log=True)
    metrics = match_metrics([key for key in keys if key in logged], is_log=True).values()
    evaluated = {*metrics, *(columns[field] for field in ("loss", "score") if field in columns)}
    changing = evaluated.union(columns[field] for field in (*PROGRESS, "tokens") if field in columns)
    fixed = [key for key in keys if key in columns.values() and key not in changing]
    return evaluated, [key for key in keys if key in changing], fixed


def _row_counts(run: Any) -> dict[str, int]:
    """The keys of a run's history, without its images and tables, and how many rows have each (or 0)."""
    keys = (run.history_keys or {}).get("keys") or {}
    kinds = {
        key: {x.get("type"): x.get("count", 0) for x in info.get("typeCounts", ())}
        for key, info in keys.items()
    }
    return {
        key: sum(own.values()) for key, own in kinds.items() if not own or own.keys() & {"number", "string"}
    }


def _history(run: Any, counts: Mapping[str, int], server: str) -> pd.DataFrame:
    """These keys by step. Each is fetched once for as long as the run stays the same."""
    path = _cache_folder() / file_name("/".join([run.entity, run.project, run.id, server]))
    version = [run.created_at, run.history_line_count, run.summary_metrics.get("_timestamp")]
    try:
        saved_version, saved = json.loads(path.read_bytes())
    except (OSError, ValueError):
        saved_version, saved = None, {}
    series = saved if saved_version == version else {}
    keys = [key for key in counts if key != STEP]
    if missing := {key: counts[key] for key in keys if key not in series}:
        series |= _fetch(run, missing)
        with replacing(path) as file:
            file.write(json.dumps([version, series]).encode())
    history = pd.DataFrame({key: pd.Series(series[key][1], series[key][0]) for key in keys}).sort_index()
    return history.assign(**{STEP: history.index})


def _fetch(run: Any, counts: Mapping[str, int]) -> dict[str, tuple[list[int], list[Any]]]:
    """Each key's steps and values.

    A scan yields only the rows that hold all its keys. So keys with equally many rows share a scan, and if
    that yields fewer, they were not logged together after all.
    """
    # A page is a range of steps, and some runs count their steps in tokens.
    page = ROWS_A_PAGE * max(1, run.lastHistoryStep // max(1, run.history_line_count or 1))
    alike: dict[object, list[str]] = {}
    for key, count in counts.items():
        alike.setdefault((count, is_held_out(key)) if count else key, []).append(key)
    series: dict[str, tuple[list[int], list[Any]]] = {}
    scans = list(alike.values())
    while scans:
        keys = scans.pop()
        scan = run.scan_history(keys=[STEP, *keys], page_size=page)
        found = [row for row in scan if all(key in row for key in keys)]
        if len(keys) > 1 and len(found) < counts[keys[0]]:
            scans += [keys[: len(keys) // 2], keys[len(keys) // 2 :]]
            continue
        rows = {row[STEP]: flatten(row) for row in found}
        series |= {key: (list(rows), [row.get(key) for row in rows.values()]) for key in keys}
    return series


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "scaling-advisor" / "wandb"
