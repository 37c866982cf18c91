"""Adding a table of runs to a study: only what is new, and all of it or nothing."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, get_args

import numpy as np
import pandas as pd

from ..data.arrays import Floats
from ..data.curves import Curve, split_curves
from ..data.quantities import format_quantity
from ..data.records import Observation, Record, Run, Status, checked, digest
from ..data.settings import Settings
from ..errors import AdvisorError
from .history import History, RunState
from .passwords import hide_password
from .study_settings import require_unit, settings_change
from .tables import CONFIG, run_table

# Enough to tell two runs apart, and few enough to know a row again after a trip through a text file.
_ROW = "{:.12g} {:.9g}".format


@dataclass(frozen=True)
class Added:
    """What was new to the study."""

    runs: int
    observations: int


def add_table(history: History, table: pd.DataFrame) -> Added:
    """A run that the study already has gains its new rows. One that only shares its name is kept apart."""
    if not isinstance(table, pd.DataFrame):
        raise AdvisorError(f"expected a DataFrame or the path of a table, not {type(table).__name__}")
    settings = history.settings
    stated = _stated_settings(history.study, table, settings)
    change = settings_change(history.study, history.changes, stated)
    known: dict[tuple[str | None, float, float], list[RunState]] = {}
    for state in history.runs():
        for name in {state.name, state.latest.name}:
            for params in {state.latest.params, state.latest.count_params(settings.params_convention)}:
                known.setdefault((name, params, state.latest.unique), []).append(state)

    records: list[Record] = [change] if change else []
    rows: list[tuple[str, Curve, list[int]]] = []
    matched: set[str] = set()
    for run, curve in _runs_of(table, stated.get("unit")):
        incoming = _rows(curve.seen, curve.loss)
        candidates = known.get((run.name, run.params, run.unique), [])
        same = next((s for s in candidates if s.name not in matched and _is_same(s, run, curve)), None)
        if same is None:
            records.append(run)
        else:
            matched.add(same.name)
            records += _completed(same.latest, run, grew=_goes_further(curve, same))
            stored = _rows(*same.values[:2])
            incoming = {row: index for row, index in incoming.items() if row not in stored}
        rows.append(((same.latest if same else run).attempt, curve, list(incoming.values())))

    observations = chain.from_iterable(_observations(*new) for new in rows)
    history.store.append(history.study, chain(records, observations), atomic=True)
    return Added(len(rows) - len(matched), sum(len(new) for _, _, new in rows))


def preview_runs(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """The table's runs, listed as a study would list them."""
    runs = [
        RunState(
            run.name or "", run, run.recipe, run.status, None, None, 1, np.array([curve.seen, curve.loss])
        )
        for run, curve in _runs_of(table, settings.unit)
    ]
    return run_table(runs, settings)


def _stated_settings(study: str, table: pd.DataFrame, settings: Settings) -> dict[str, Any]:
    stated = {}
    for name in ("unit", "classes"):
        values = table[name].dropna().unique().tolist() if name in table else []
        if len(values) > 1:
            raise AdvisorError(f"a study has one value of {name}, not {values[:3]}; use a study for each")
        if values:
            stated[name] = values[0]
    require_unit(study, settings.unit, stated.get("unit", settings.unit))
    if settings.classes not in (None, stated.get("classes", settings.classes)):
        raise AdvisorError(
            f"study {study!r} has {settings.classes} classes, not {stated['classes']}; use another study"
        )
    return stated


def _runs_of(table: pd.DataFrame, unit: Any) -> Iterator[tuple[Run, Curve]]:
    """As in a fit, a row with no name is a run of its own."""
    named = table["run"].notna().to_numpy() if "run" in table else np.zeros(len(table), bool)
    keys = [table[name] for name in ("run", "params", "unique", "recipe") if name in table]
    alone = np.where(named, -1, np.arange(len(table)))
    groups = table.groupby([alone, *keys], dropna=False, sort=False).ngroup().to_numpy()
    curves = split_curves(table.assign(run=groups))
    facts = [name for name in table if name in ("run", "recipe", "devices") or str(name).startswith(CONFIG)]
    latest = table[facts].groupby(groups).last().to_dict("index")
    now, yielded = time.time(), set()
    for index, curve in enumerate(curves):
        given = {
            str(name): value for name, value in latest[int(curve.run)].items() if pd.isna(value) is not True
        }
        run = _run(curve, given, unit, started=now + index * 1e-6)  # keeps the table's order
        if run.run not in yielded:
            yielded.add(run.run)
            yield run, curve


def _run(curve: Curve, given: dict[str, Any], unit: Any, started: float) -> Run:
    fields: dict[str, Any] = {
        "params": curve.params,
        "unique": curve.unique,
        "planned": curve.planned,
        "recipe": str(given["recipe"]) if "recipe" in given else None,
        "config": {
            name.removeprefix(CONFIG): value if isinstance(value, int | float) else hide_password(str(value))
            for name, value in sorted(given.items())
            if name.startswith(CONFIG)
        },
    }
    # From the content, so that two imports at once, or into two stores, write the same run.
    content = repr((given.get("run"), fields)).encode() + curve.seen.tobytes() + curve.loss.tobytes()
    key = digest(content).hex()[:15]
    size = f"{format_quantity(curve.params)} on {format_quantity(curve.unique)}"
    name = str(given.get("run", "")) or f"{size} {key[:6]}"
    if curve.status not in (None, *get_args(Status)):
        raise AdvisorError(f"run {name!r} has status {curve.status!r}; use {', '.join(get_args(Status))}")
    fields |= {"schedule": curve.schedule, "status": curve.status, "devices": given.get("devices")}
    return checked(Run(run=key, attempt=key, name=name, unit=unit, started=started, **fields))


def _rows(seen: Floats, loss: Floats) -> dict[str, int]:
    """Each distinct row as text, with its index."""
    texts = map(_ROW, seen.tolist(), np.where(np.isfinite(loss), loss, np.nan).tolist())
    return {text: index for index, text in enumerate(texts)}


def _is_same(state: RunState, run: Run, curve: Curve) -> bool:
    """No fact and no loss contradicts the stored run."""
    latest = state.latest
    if None not in (run.recipe, latest.recipe) and run.recipe not in (latest.recipe, state.recipe):
        return False
    stored = _rows(*state.values[:2])
    points = {row.partition(" ")[0] for row in stored}
    shared = [row for row in _rows(curve.seen, curve.loss) if row.partition(" ")[0] in points]
    if shared:
        return all(row in stored for row in shared)
    if latest.status == "finished" and _goes_further(curve, state):
        return False
    same_config = all(latest.config.get(name, value) == value for name, value in run.config.items())
    return same_config and (None in (run.planned, latest.planned) or run.planned == latest.planned)


def _goes_further(curve: Curve, state: RunState) -> bool:
    return bool(curve.seen[-1] > state.values[0].max(initial=0))


def _completed(stored: Run, run: Run, *, grew: bool) -> list[Run]:
    """A revision with what the table adds. An old export must not undo what was learned since."""
    changes = {
        name: getattr(run, name)
        for name in ("planned", "schedule", "recipe", "devices", "unit", "status")
        if getattr(run, name) not in (None, getattr(stored, name))
        and (getattr(stored, name) is None or (grew and name != "recipe"))
    }
    if stored.status == "running" and run.status not in (None, "running"):
        changes["status"] = run.status
    if run.config.keys() - stored.config.keys():
        changes["config"] = run.config | stored.config
    return [stored.revised(**changes)] if changes else []


def _observations(attempt: str, curve: Curve, rows: list[int]) -> Iterator[Observation]:
    columns = (curve.seen, curve.loss, curve.lr, curve.train_loss, curve.seconds)
    values = ([None] * len(rows) if column is None else column[rows].tolist() for column in columns)
    for seen, loss, lr, train_loss, seconds in zip(*values, strict=True):
        yield Observation(
            attempt=attempt,
            seen=seen,
            loss=loss,
            lr=lr,
            train_loss=train_loss,
            seconds=seconds,
            recorded=None,
        )
