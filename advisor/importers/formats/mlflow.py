"""MLflow's two local stores: an mlruns folder and a SQLite file."""

from __future__ import annotations

import logging
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from ...data.progress import tracked
from ...errors import AdvisorError
from ..sheet import Log, NothingToImport, distinct_names, listed
from .scalars import new_scalars, scalar_log

# MLflow opens an mlruns folder only on request, and would report its use to its makers.
_ENVIRONMENT = {"MLFLOW_ALLOW_FILE_STORE": "true", "MLFLOW_DISABLE_TELEMETRY": "true"}


def read_mlflow(places: Sequence[Path], experiment: str | None) -> list[Log]:
    """A log for each run. `places` are SQLite files, or the folders of runs in a file store."""
    stores: dict[Path, list[Path]] = {}
    for place in map(Path.resolve, places):
        stores.setdefault(place if place.is_file() else place.parent.parent, []).append(place)
    with ExitStack() as stack:
        found = [
            (client, group, run)
            for store in stores.values()
            for client in [stack.enter_context(_client(store))]
            for group, run in _runs(client)
        ]
        groups = sorted({group for _, group, _ in found})
        if experiment is not None and experiment not in groups:
            raise AdvisorError(
                f"it has no experiment {experiment!r}; choose with --experiment from {listed(groups)}"
            )
        found.sort(key=lambda item: (item[2].info.start_time or 0, item[2].info.run_id))
        # A folder that was migrated to a database holds the same runs.
        runs = {run.info.run_id: (client, run) for client, group, run in found if experiment in (None, group)}
        names = distinct_names((run.info.run_name, key[:8]) for key, (_, run) in runs.items())
        pairs = tracked(list(zip(runs.values(), names, strict=True)), "Reading runs")
        logs = [_read_run(client, run, name) for (client, run), name in pairs]
    if logs and experiment is None and len(groups) > 1:
        note = (
            f"It holds the experiments {listed(groups)}; if their tasks differ, pick one with --experiment."
        )
        logs[0] = replace(logs[0], sheet=logs[0].sheet.noting(note))
    return logs


@contextmanager
def _client(places: Sequence[Path]) -> Iterator[Any]:
    """A client on a copy of one store, since MLflow writes to what it opens and upgrades its tables."""
    with patch.dict(os.environ, _ENVIRONMENT), tempfile.TemporaryDirectory() as scratch:
        try:
            from mlflow import MlflowClient
            from mlflow.exceptions import MlflowException
        except ImportError:
            raise NothingToImport(
                "reading MLflow runs needs its library; run pip install 'scaling-advisor[mlflow]'"
            ) from None
        logger = logging.getLogger("mlflow")
        level = logger.level
        logger.setLevel(logging.ERROR)  # or it tells of upgrading the copy
        try:
            first, home = places[0], Path(scratch)
            yield MlflowClient(_copy_database(first, home) if first.is_file() else _copy_runs(places, home))
        except (MlflowException, sqlite3.Error) as error:
            cause = " ".join(str(error).split())
            raise AdvisorError(f"MLflow cannot read it ({cause}); check that `mlflow ui` opens it") from None
        finally:
            logger.setLevel(level)


def _copy_database(database: Path, scratch: Path) -> str:
    from mlflow.db import upgrade

    with (
        closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as source,
        closing(sqlite3.connect(scratch / "copy.db")) as copy,
    ):
        source.backup(copy)
    uri = f"sqlite:///{scratch / 'copy.db'}"
    try:
        upgrade([uri], standalone_mode=False)
    except Exception as error:  # Alembic's and SQLAlchemy's errors share no base
        raise AdvisorError(
            f"this version of MLflow cannot read it ({' '.join(str(error).split())}); "
            "install the version that wrote it, or a later one"
        ) from None
    return uri


def _copy_runs(runs: Sequence[Path], scratch: Path) -> str:
    """Without their artifacts. Git keeps no empty folder, and MLflow passes over a run that lacks one."""
    for run in runs:
        copy = scratch / run.parent.name / run.name
        for part in ("metrics", "params", "tags", "artifacts"):
            (copy / part).mkdir(parents=True)
            if part != "artifacts" and (run / part).is_dir():
                shutil.copytree(run / part, copy / part, copy_function=shutil.copyfile, dirs_exist_ok=True)
        shutil.copyfile(run / "meta.yaml", copy / "meta.yaml")
        if not (run.parent / "meta.yaml").is_file():
            raise AdvisorError(
                f"the MLflow run {run.name} is apart from its experiment; give the mlruns folder"
            )
        shutil.copyfile(run.parent / "meta.yaml", copy.parent / "meta.yaml")
    return scratch.as_uri()


def _runs(client: Any) -> Iterator[tuple[str, Any]]:
    """Each run that was not deleted, with its experiment's name."""
    for experiment in _pages(client.search_experiments):
        for run in _pages(client.search_runs, [experiment.experiment_id]):
            yield experiment.name, run


def _pages(search: Any, *arguments: Any) -> Iterator[Any]:
    page = search(*arguments)
    yield from page
    while page.token:
        yield from (page := search(*arguments, page_token=page.token))


def _read_run(client: Any, run: Any, name: str) -> Log:
    scalars = new_scalars()
    for key in run.data.metrics:
        if not key.startswith("system/"):
            for metric in client.get_metric_history(run.info.run_id, key):
                scalars[key].extend((metric.timestamp, metric.step, metric.value))
    log = scalar_log(scalars, name, run.data.params)
    return replace(log, facts={**log.facts, "status": run.info.status})
