"""MLflow's two local stores, an mlruns folder and a SQLite file. Its own client would write to both."""

from __future__ import annotations

import math
import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...data.arrays import Floats
from ...data.metrics import is_held_out
from ...data.progress import tracked
from ...errors import AdvisorError
from ..sheet import Guard, Log, blaming, distinct_names, listed
from .scalars import Scalars, new_scalars, scalar_log
from .text import read_text, read_yaml

# A folder gives a status as its number.
_STATUSES = {"1": "running", "2": "scheduled", "3": "finished", "4": "failed", "5": "killed"}
_NAME_TAG = "mlflow.runName"
_RUNS = """
    SELECT run_uuid, coalesce(nullif(runs.name, ''), tags.value), experiments.name, start_time, status
    FROM runs JOIN experiments USING (experiment_id)
    LEFT JOIN (SELECT run_uuid, value FROM tags WHERE key = ?) AS tags USING (run_uuid)
    WHERE runs.lifecycle_stage = 'active' AND experiments.lifecycle_stage = 'active'
"""
_METRICS = "SELECT key, timestamp, step, value, is_nan FROM metrics WHERE run_uuid = ? ORDER BY 1, 2, 3"


@dataclass(frozen=True)
class _Run:
    id: str
    name: str | None
    experiment: str
    start: int | None
    status: str | None
    params: dict[str, str]
    scalars: Scalars


def read_mlflow(places: Sequence[Path], experiment: str | None, each: Guard) -> list[Log]:
    """A log for each run that was not deleted. `places` are SQLite files, or the folders of runs."""
    found: list[_Run] = []
    for place in tracked([place.resolve() for place in places], "Reading runs"):
        with each(), blaming(place.name):
            try:
                found += _from_database(place) if place.is_file() else _from_folder(place)
            except AdvisorError:
                raise
            except (sqlite3.Error, ValueError) as error:
                raise AdvisorError(
                    f"MLflow's records are damaged ({error}); check that `mlflow ui` opens it"
                ) from None
    groups = sorted({run.experiment for run in found})
    if experiment is not None and experiment not in groups:
        raise AdvisorError(
            f"it has no experiment {experiment!r}; choose with --experiment from {listed(groups)}"
        )
    found.sort(key=lambda run: (run.start or 0, run.id))
    # A folder that was migrated to a database holds the same runs.
    runs = {run.id: run for run in found if experiment in (None, run.experiment)}.values()
    logs = []
    for run, name in zip(runs, distinct_names((run.name, run.id[:8]) for run in runs), strict=True):
        log = scalar_log(_along_training(run.scalars), name, run.params)
        logs.append(replace(log, facts={**log.facts, "status": run.status}))
    if logs and experiment is None and len(groups) > 1:
        note = (
            f"It holds the experiments {listed(groups)}; if their tasks differ, pick one with --experiment."
        )
        logs[0] = replace(logs[0], sheet=logs[0].sheet.noting(note))
    return logs


def _along_training(scalars: Scalars) -> Scalars:
    """Each value at the step that it was measured at, which is not always the one that MLflow gives it."""
    events = {name: np.reshape(logged, (-1, 3)) for name, logged in scalars.items()}
    if "restored_epoch" in events and "stopped_epoch" in events:
        # Keras's autologging repeats the best epoch's metrics after the last epoch.
        last = events["stopped_epoch"][-1, 2]
        events = {name: own[own[:, 1] != last + 1] for name, own in events.items()}
    times: Floats = max(
        (own[:, 0] for name, own in events.items() if is_held_out(name)), key=len, default=np.empty(0)
    )
    has_steps = any(own[:, 1].any() for name, own in events.items() if not name.startswith("system/"))
    if len(times) > 1 and not has_steps and "eval_runtime" not in events:  # a Trainer always gives its step
        # With no step, a value gets 0. So evaluations are counted, each with what came last before it.
        for name, own in events.items():
            latest = np.searchsorted(own[:, 0], times, "right") - 1
            at = np.arange(len(times)) if len(own) == len(times) else latest
            steps = np.flatnonzero(np.diff(at, prepend=-1))
            events[name] = np.c_[np.take(times, steps), steps + 1, own[at[steps], 2]]
    return defaultdict(None, {name: array("d", own.tobytes()) for name, own in events.items() if len(own)})


def _from_database(file: Path) -> Iterator[_Run]:
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as database:
        for key, name, experiment, start, status in database.execute(_RUNS, [_NAME_TAG]):
            params = dict(database.execute("SELECT key, value FROM params WHERE run_uuid = ?", [key]))
            scalars = new_scalars()
            for metric, time, step, value, is_nan in database.execute(_METRICS, [key]):
                scalars[metric].extend((time, step, math.nan if is_nan else value))
            yield _Run(key, name, experiment, start, status, params, scalars)


def _from_folder(folder: Path) -> Iterator[_Run]:
    run, experiment = read_yaml(folder / "meta.yaml"), read_yaml(folder.parent / "meta.yaml")
    if "model_id" in run:  # a logged model's folder is laid out like a run's
        return
    if "name" not in experiment:
        raise AdvisorError(
            f"the MLflow run {folder.name} is apart from its experiment; give the mlruns folder"
        )
    if "deleted" in (run.get("lifecycle_stage"), experiment.get("lifecycle_stage")):
        return
    scalars = new_scalars()
    for metric, text in _files(folder / "metrics").items():
        for line in filter(None, text.splitlines()):
            time, value, step, *_ = *line.split(), "0"  # the oldest files have no step
            scalars[metric].extend((int(time), int(step), float(value)))
    name = run.get("run_name") or _files(folder / "tags").get(_NAME_TAG)
    start, status = int(run.get("start_time", "0").replace("null", "0")), _STATUSES.get(run.get("status", ""))
    yield _Run(folder.name, name, experiment["name"], start, status, _files(folder / "params"), scalars)


def _files(folder: Path) -> dict[str, str]:
    """A file holds what was logged under its path."""
    paths = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): read_text(path) for path in paths}
