"""Adding a table of runs to a study: only what is new, and all of it or nothing."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, product
from math import isclose, isfinite
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from ..data.curves import METRIC, Curve, only_value, split_curves
from ..data.progress import tracked
from ..data.quantities import format_quantity
from ..data.records import Record, Run, checked, digest
from ..data.secrets import mask_label, safe_config
from ..data.settings import Settings
from ..data.sources import FROM_SOURCES
from ..errors import AdvisorError
from .contract import logger
from .history import StudyHistory, require_loss, study_loss
from .legacy import in_todays_format, same_name
from .lineage import StoredRun
from .observations import NO_ROWS, Rows
from .study_settings import require_same_meaning, settings_change
from .tables import run_table

# What a later table may add to a stored run.
_COMPLETED = ("planned", "schedule", "recipe", "devices", "unit", "status", "loss_name", "score_name", "mode")
_SINCE_FORMAT_3 = ("sources", "base_model", "tuning", "validation_size")


@dataclass(frozen=True)
class Added:
    """What was new to the study."""

    runs: int
    observations: int


def add_table(history: StudyHistory, table: pd.DataFrame) -> Added:
    """A run that the study already has gains its new rows. One that only shares its name is kept apart."""
    if not isinstance(table, pd.DataFrame):
        raise AdvisorError(f"expected a DataFrame or the path of a table, not {type(table).__name__}")
    settings, stored = history.settings, history.runs()
    stated = {name: value for name in ("unit", "classes") if (value := only_value(table, name))}
    require_same_meaning(history.study, settings, Settings(**stated))
    change = settings_change(history.study, history.changes, stated)
    incoming, withheld = _runs_of(table, stated.get("unit"), settings.keep_text)
    loss_names = list(filter(None, [study_loss(stored), *{run.record.loss_name: 0 for run in incoming}]))
    for name in loss_names:
        require_loss(history.study, loss_names[0], name)

    matches = _match(incoming, stored, settings)
    ids = {run.name: run.id for run in stored} | {run.name: matches.get(run, run).id for run in incoming}
    records: list[Record] = [change] if change else []
    rows: list[tuple[str, Rows]] = []  # with their attempt
    for run in tracked(incoming, "Comparing runs"):
        if same := matches.get(run):
            records += _completed(history.as_written(same), run.record, grew=_goes_further(run, same))
        elif run.trunk in ids and run.branched_at:
            records.append(replace(run.record, trunk=ids[run.trunk], resumed_at=run.branched_at))
        else:
            records.append(run.record)
        rows.append(((same or run).record.attempt, _new_rows(run.rows, same.rows if same else NO_ROWS)))

    observations = (new.observations(attempt) for attempt, new in tracked(rows, "Storing runs"))
    history.store.append(history.study, chain(records, chain.from_iterable(observations)), atomic=True)
    if withheld and len(matches) < len(incoming):
        logger.warning(
            "advisor: left out the settings %s, since text might be secret. To store one, name it in the "
            "study's `keep_text` (advisor study --keep-text NAME) and add the runs again.",
            ascii(sorted(withheld)),
        )
    return Added(len(incoming) - len(matches), sum(len(new) for _, new in rows))


def preview_runs(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """The table's runs, listed as a study would list them."""
    runs, _ = _runs_of(table, settings.unit, settings.keep_text)
    return run_table(runs, settings).assign(run=[str(run.record.name) for run in runs])


def _runs_of(table: pd.DataFrame, unit: Any, keep_text: tuple[str, ...]) -> tuple[list[StoredRun], set[str]]:
    """With the settings that may not be stored. As in a fit, a row with no name is a run of its own."""
    names = table["run"].astype(object).to_numpy(copy=True) if "run" in table else np.full(len(table), None)
    blank = np.flatnonzero(pd.isna(names) | (names == ""))
    names[blank] = [f"\1{row}" for row in blank]  # not NUL, at which pandas 2 cuts text that it compares
    warm = set(map(str, names[table["warm_start"].isin([True, "True"])])) if "warm_start" in table else set()
    now = time.time()
    runs: dict[str, StoredRun] = {}
    withheld = set()
    for index, curve in enumerate(split_curves(table.assign(run=names))):
        name = None if curve.run.startswith("\1") else curve.run
        started = now + index * 1e-6  # keeps the order
        record = _record(curve, name, keep_text, unit=unit, warm_start=curve.run in warm, started=started)
        run = StoredRun(record.run, name or "", record, Rows.of_curve(curve), started, record.recipe)
        run.attempts, run.trunk, run.branched_at = (record.attempt,), curve.trunk, curve.branched_at
        runs.setdefault(run.id, run)
        withheld |= set(map(mask_label, curve.config)) - record.config.keys()
    return list(runs.values()), withheld


def _record(curve: Curve, name: str | None, keep_text: tuple[str, ...], **facts: Any) -> Run:
    fields: dict[str, Any] = {
        "params": curve.params,
        "unique": curve.unique,
        "planned": curve.planned,
        "recipe": curve.recipe,
        "config": safe_config(dict(sorted(curve.config.items())), keep_text),
    }
    # Only where stated, so that a plain run has the same id in every format.
    fields |= {fact: x for fact in ("sources", "base_model", "tuning") if (x := getattr(curve, fact))}
    # From the content, so that two imports at once, or into two stores, write the same run.
    results = curve.loss if curve.has_loss or curve.score is None else curve.score
    key = digest(repr((name, fields)).encode() + curve.seen.tobytes() + results.tobytes()).hex()[:15]
    name = name or f"{format_quantity(curve.params)} on {format_quantity(curve.unique)} {key[:6]}"
    stated = ("schedule", "status", "devices", "loss_name", "validation_size")
    fields |= {fact: getattr(curve, fact) for fact in stated}
    if curve.score is not None:
        fields |= {"score_name": curve.score_name, "mode": curve.mode}
    run = Run(run=key, attempt=key, name=name, **fields, **facts)
    implied = replace(run, unique_source=FROM_SOURCES)
    if run.sources and isclose(implied.after(curve.seen[-1]).unique, run.unique):
        run = implied
    return checked(run, keep_text)


def _match(
    incoming: list[StoredRun], stored: list[StoredRun], settings: Settings
) -> dict[StoredRun, StoredRun]:
    """The stored run of each that has one. It is known by its name, or else by its first row."""
    known: dict[tuple[object, float, object], list[StoredRun]] = {}
    for run in stored:
        for mark in {run.name, run.record.name, next(_points(run.rows), None)}:
            counts = {run.record.params, run.record.count_params(settings.params_convention)}
            for params, data in product(counts, _data(run.record)):
                known.setdefault((mark, params, data), []).append(run)
    given = {new.record.name for new in incoming}
    matches: dict[StoredRun, StoredRun] = {}
    taken = set()
    for by_name, new in product((True, False), incoming):
        if by_name and not new.name:
            continue
        mark = new.record.name if by_name else next(_points(new.rows))
        for run in chain(*(known.get((mark, new.record.params, data), ()) for data in _data(new.record))):
            free = new not in matches and run not in taken
            if free and (by_name or _may_be_renamed(run, new, given)) and _is_same(run, new):
                matches[new] = run
                taken.add(run)
    return matches


def _data(record: Run) -> list[object]:
    """A mixture is also known by its sources, since its `unique` may have grown."""
    return [record.unique, *([frozenset(record.sources.items())] if record.sources else [])]


def _may_be_renamed(stored: StoredRun, new: StoredRun, given: set[str | None]) -> bool:
    """A log is named by as much of its path as tells it from those read with it, and that may change."""
    if not new.name:
        return len(stored.rows) == 1
    old, now = (set((run.record.name or "").split("/")) for run in (stored, new))
    alike = old <= now or now <= old or same_name(stored.record.name, new.record.name)
    return alike and stored.record.name not in given


def _is_same(stored: StoredRun, new: StoredRun) -> bool:
    """No fact and no result contradicts the stored run."""
    old, record = stored.record, new.record
    if new.recipe and old.recipe and not any(same_name(new.recipe, x) for x in (old.recipe, stored.recipe)):
        return False
    if any(a and b and a != b for a, b in ((old.sources, record.sources), (old.choice, record.choice))):
        return False
    known = set(_points(stored.rows))
    validated = {seen for seen, _ in known}
    shared = {point for point in _points(new.rows) if point[0] in validated}
    if shared and new.name:
        return shared <= known
    if stored.status == "finished" and _goes_further(new, stored):
        return False
    same_config = all(old.config.get(name, value) == value for name, value in record.config.items())
    return same_config and (None in (record.planned, old.planned) or record.planned == old.planned)


def _goes_further(new: StoredRun, stored: StoredRun) -> bool:
    return bool(new.rows["seen"][-1] > stored.rows["seen"].max(initial=0))


def _result(rows: Rows) -> str:
    return "loss" if np.isfinite(rows["loss"]).any() else "score"


def _points(rows: Rows) -> Iterator[tuple[str, str]]:
    """Each row's `seen` and result: in enough digits to tell runs apart, and few enough to survive a CSV."""
    for seen, result in zip(rows["seen"].tolist(), rows[_result(rows)].tolist(), strict=True):
        yield f"{seen:.12g}", f"{result:.9g}" if isfinite(result) else ""


def _new_rows(rows: Rows, stored: Rows) -> Rows:
    """Each point that is not stored, once; and the stored ones too, if they gain a metric."""
    given, known = ({point: row for row, point in enumerate(_points(each))} for each in (rows, stored))
    if _metrics(rows) <= _metrics(stored):
        return rows.where([row for point, row in given.items() if point not in known])
    # A reader keeps the fullest row of a point, so the new one takes over all that the stored one holds.
    both = Rows.join([rows, stored])
    new = both.where(list(given.values()))
    old = both.where([len(rows) + known[point] if point in known else row for point, row in given.items()])
    return Rows(np.where(np.isnan(old.values), new.values, old.values), both.metrics)


def _metrics(rows: Rows) -> set[str]:
    logged = (name for name, values in rows.columns.items() if np.isfinite(values).any())
    return {name for name in logged if name == "score" or name.startswith(METRIC)}


def _completed(stored: Run, run: Run, *, grew: bool) -> list[Run]:
    """A revision with what the table adds. An old export must not undo what was learned since."""
    later = {name: x for name in _SINCE_FORMAT_3 if (x := getattr(run, name)) and not getattr(stored, name)}
    stored = in_todays_format(stored) if later else stored
    changes = later | {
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
