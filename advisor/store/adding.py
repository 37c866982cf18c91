"""Adding a table of runs to a study: only what is new, and all of it or nothing."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from ..data.arrays import Floats
from ..data.curves import SERIES, Curve, only_value, split_curves
from ..data.progress import tracked
from ..data.quantities import format_quantity
from ..data.records import Observation, Record, Run, checked, digest
from ..data.secrets import mask_label, safe_config
from ..data.settings import Settings
from ..errors import AdvisorError
from .contract import logger
from .history import StoredRun, StudyHistory, require_loss, study_loss
from .legacy import same_name
from .observations import Rows
from .study_settings import require_unit, settings_change
from .tables import run_table

# Enough to tell two runs apart, and few enough to know a row again after a trip through a text file.
_ROW = "{:.12g} {:.9g}".format
# What a later table may add to a stored run.
_COMPLETED = ("planned", "schedule", "recipe", "devices", "unit", "status", "loss_name", "score_name", "mode")


@dataclass(frozen=True)
class Added:
    """What was new to the study."""

    runs: int
    observations: int


@dataclass(frozen=True, eq=False)
class _Incoming:
    record: Run
    curve: Curve
    named: bool


def add_table(history: StudyHistory, table: pd.DataFrame) -> Added:
    """A run that the study already has gains its new rows. One that only shares its name is kept apart."""
    if not isinstance(table, pd.DataFrame):
        raise AdvisorError(f"expected a DataFrame or the path of a table, not {type(table).__name__}")
    settings, stored = history.settings, history.runs()
    stated = _stated_settings(history.study, table, settings)
    change = settings_change(history.study, history.changes, stated)
    incoming = _runs_of(table, stated.get("unit"), settings.keep_text)
    loss_names = list(filter(None, [study_loss(stored), *{run.record.loss_name: 0 for run in incoming}]))
    for name in loss_names:
        require_loss(history.study, loss_names[0], name)

    matches = _match(incoming, stored, settings)
    ids = {run.name: run.id for run in stored}
    ids |= {run.curve.run: same.id if same else run.record.run for run, same in matches.items()}
    records: list[Record] = [change] if change else []
    rows: list[tuple[str, Curve, list[int]]] = []
    for run, same in tracked(matches.items(), "Comparing runs"):
        record, curve = run.record, run.curve
        new = _rows(curve.seen, _results(curve))
        if same is None:
            if curve.trunk in ids and curve.branched_at:
                record = replace(record, trunk=ids[curve.trunk], resumed_at=curve.branched_at)
            records.append(record)
        else:
            records += _completed(history.as_written(same), record, grew=_goes_further(curve, same))
            if not _brings_metrics(curve, same.rows):
                known = _stored_rows(same)
                new = {row: index for row, index in new.items() if row not in known}
        rows.append(((same.record if same else record).attempt, curve, list(new.values())))

    observations = chain.from_iterable(_observations(*new) for new in tracked(rows, "Storing runs"))
    history.store.append(history.study, chain(records, observations), atomic=True)
    _report_withheld([run for run, same in matches.items() if same is None])
    return Added(list(matches.values()).count(None), sum(len(new) for _, _, new in rows))


def preview_runs(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """The table's runs, listed as a study would list them."""
    runs = []
    for run in _runs_of(table, settings.unit, settings.keep_text):
        record, curve = run.record, run.curve
        rows = Rows.of(list(_observations(record.attempt, curve, list(range(len(curve.seen))))))
        listed = StoredRun(record.run, record.name or "", record, rows, record.started, record.recipe)
        listed.attempts, listed.trunk, listed.branched_at = (record.attempt,), curve.trunk, curve.branched_at
        runs.append(listed)
    return run_table(runs, settings)


def _stated_settings(study: str, table: pd.DataFrame, settings: Settings) -> dict[str, Any]:
    stated = {name: value for name in ("unit", "classes") if (value := only_value(table, name))}
    require_unit(study, settings.unit, stated.get("unit", settings.unit))
    if settings.classes not in (None, stated.get("classes", settings.classes)):
        raise AdvisorError(
            f"study {study!r} has {settings.classes} classes, not {stated['classes']}; use another study"
        )
    return stated


def _runs_of(table: pd.DataFrame, unit: Any, keep_text: tuple[str, ...]) -> list[_Incoming]:
    """As in a fit, a row with no name is a run of its own."""
    names = table["run"].astype(object).to_numpy(copy=True) if "run" in table else np.full(len(table), None)
    blank = np.flatnonzero(pd.isna(names) | (names == ""))
    names[blank] = [f"\1{row}" for row in blank]  # not NUL, at which pandas 2 cuts text that it compares
    warm = set(map(str, names[table["warm_start"].isin([True, "True"])])) if "warm_start" in table else set()
    now = time.time()
    runs: dict[str, _Incoming] = {}
    for index, curve in enumerate(split_curves(table.assign(run=names))):
        name = None if curve.run.startswith("\1") else curve.run
        started = now + index * 1e-6  # keeps the order
        record = _record(curve, name, keep_text, unit=unit, warm_start=curve.run in warm, started=started)
        runs.setdefault(record.run, _Incoming(record, curve, name is not None))
    return list(runs.values())


def _record(curve: Curve, name: str | None, keep_text: tuple[str, ...], **facts: Any) -> Run:
    fields: dict[str, Any] = {
        "params": curve.params,
        "unique": curve.unique,
        "planned": curve.planned,
        "recipe": curve.recipe,
        "config": safe_config(dict(sorted(curve.config.items())), keep_text),
    }
    # From the content, so that two imports at once, or into two stores, write the same run.
    key = digest(repr((name, fields)).encode() + curve.seen.tobytes() + _results(curve).tobytes()).hex()[:15]
    name = name or f"{format_quantity(curve.params)} on {format_quantity(curve.unique)} {key[:6]}"
    fields |= {fact: getattr(curve, fact) for fact in ("schedule", "status", "devices", "loss_name")}
    if curve.score is not None:
        fields |= {"score_name": curve.score_name, "mode": curve.mode}
    return checked(Run(run=key, attempt=key, name=name, **fields, **facts), keep_text)


def _match(
    incoming: list[_Incoming], stored: list[StoredRun], settings: Settings
) -> dict[_Incoming, StoredRun | None]:
    """Runs are known again by their name, and rows without one by their result."""
    known: dict[tuple[str | None, float, float], list[StoredRun]] = {}
    for run in stored:
        for name in {run.name, run.record.name, *(_stored_rows(run) if len(run.rows) == 1 else ())}:
            for params in {run.record.params, run.record.count_params(settings.params_convention)}:
                known.setdefault((name, params, run.record.unique), []).append(run)
    matches: dict[_Incoming, StoredRun | None] = {}
    taken = set()
    for new in incoming:
        record, curve = new.record, new.curve
        name = record.name if new.named else next(iter(_rows(curve.seen, _results(curve))))
        candidates = (run for run in known.get((name, record.params, record.unique), []) if run not in taken)
        matches[new] = next((run for run in candidates if _is_same(run, new)), None)
        taken.add(matches[new])
    given = {new.record.name for new in incoming}
    free: dict[tuple[object, ...], list[StoredRun]] = {}
    for run in stored:
        if run not in taken and run.record.name not in given and len(run.rows):
            start = next(iter(_stored_rows(run)))
            free.setdefault((run.record.params, run.record.unique, start), []).append(run)
    for new in incoming if free else ():
        if matches[new] is None and new.named:
            first = _rows(new.curve.seen[:1], _results(new.curve)[:1])
            alike = free.get((new.record.params, new.record.unique, *first), [])
            if same := next((run for run in alike if _moved(run, new) and _is_same(run, new)), None):
                matches[new] = same
                alike.remove(same)
    return matches


def _moved(stored: StoredRun, new: _Incoming) -> bool:
    """A log is named by as much of its path as tells it from those read with it, and that may change."""
    old, now = (set((run.record.name or "").split("/")) for run in (stored, new))
    return old <= now or now <= old or same_name(stored.record.name, new.record.name)


def _results(curve: Curve) -> Floats:
    return curve.loss if curve.has_loss or curve.score is None else curve.score


def _rows(seen: Floats, results: Floats) -> dict[str, int]:
    """Each distinct row as text, with its index."""
    texts = map(_ROW, seen.tolist(), np.where(np.isfinite(results), results, np.nan).tolist())
    return {text: index for index, text in enumerate(texts)}


def _stored_rows(run: StoredRun) -> dict[str, int]:
    rows = run.rows
    return _rows(rows["seen"], np.where(np.isnan(rows["loss"]).all(), rows["score"], rows["loss"]))


def _is_same(stored: StoredRun, new: _Incoming) -> bool:
    """No fact and no result contradicts the stored run."""
    old, record, curve = stored.record, new.record, new.curve
    if (
        record.recipe
        and old.recipe
        and not any(same_name(record.recipe, x) for x in (old.recipe, stored.recipe))
    ):
        return False
    known = _stored_rows(stored)
    points = {row.partition(" ")[0] for row in known}
    shared = [row for row in _rows(curve.seen, _results(curve)) if row.partition(" ")[0] in points]
    if shared and new.named:
        return all(row in known for row in shared)
    if stored.status == "finished" and _goes_further(curve, stored):
        return False
    same_config = all(old.config.get(name, value) == value for name, value in record.config.items())
    return same_config and (None in (record.planned, old.planned) or record.planned == old.planned)


def _goes_further(curve: Curve, stored: StoredRun) -> bool:
    return bool(curve.seen[-1] > stored.rows["seen"].max(initial=0))


def _brings_metrics(curve: Curve, rows: Rows) -> bool:
    """Whether it has a metric that the stored rows lack."""
    new_score = curve.score is not None and np.isnan(rows["score"]).all()
    new = (np.isfinite(values).any() for name, values in curve.metrics.items() if name not in rows.metrics)
    return bool(new_score or any(new))


def _completed(stored: Run, run: Run, *, grew: bool) -> list[Run]:
    """A revision with what the table adds. An old export must not undo what was learned since."""
    changes = {
        name: getattr(run, name)
        for name in _COMPLETED
        if getattr(run, name) not in (None, getattr(stored, name))
        and (getattr(stored, name) is None or (grew and name in ("planned", "schedule", "devices", "status")))
    }
    if stored.status == "running" and run.status not in (None, "running"):
        changes["status"] = run.status
    if run.config.keys() - stored.config.keys():
        changes["config"] = run.config | stored.config
    return [stored.revised(**changes)] if changes else []


def _observations(attempt: str, curve: Curve, rows: list[int]) -> Iterator[Observation]:
    columns = {name: getattr(curve, name) for name in ("seen", "loss", *SERIES)}
    columns = {name: column[rows].tolist() for name, column in columns.items() if column is not None}
    metrics = {name: column[rows].tolist() for name, column in curve.metrics.items()}
    has_loss = curve.has_loss
    for index, values in enumerate(zip(*columns.values(), strict=True)):
        yield Observation(
            attempt=attempt,
            has_loss=has_loss,
            metrics={name: x[index] for name, x in metrics.items() if x[index] == x[index]},  # not NaN
            recorded=None,
            **dict(zip(columns, values, strict=True)),
        )


def _report_withheld(runs: list[_Incoming]) -> None:
    given = ((mask_label(name), run.record.config) for run in runs for name in run.curve.config)
    if names := sorted({name for name, kept in given if name not in kept}):
        logger.warning(
            "advisor: left out the settings %s, since text might be secret. To store one, name it in the "
            "study's `keep_text` (advisor study --keep-text NAME) and add the runs again.",
            ascii(names),
        )
