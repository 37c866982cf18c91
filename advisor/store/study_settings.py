"""A study's settings, as the sum of the changes that were made to them."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import cache
from typing import Any

import msgspec

from ..data.records import Configure, checked, in_order, new_id, next_clock
from ..data.secrets import HIDDEN
from ..data.settings import Settings, parse_setting, parse_settings
from ..errors import AdvisorError
from .contract import Store, logger

NAMES = tuple(field.name for field in fields(Settings))
# These say what the study's losses mean, so a run that gives others belongs in another study.
FIXED_FOR_RUNS = ("classes", "ceiling")


def read_settings(store: Store, study: str) -> Settings:
    """Cheap, however many runs the study has."""
    return fold_settings(read_events(store, study))


def configure(store: Store, study: str, changes: Mapping[str, Any]) -> Settings:
    """Store those of `changes` that change something, and return the settings. None clears a setting."""
    events = read_events(store, study)
    change = settings_change(study, events, changes)
    if change is not None:
        store.append(study, [change], atomic=True)
        events.append(change)
    return fold_settings(events)


def settings_change(
    study: str, events: list[Configure], changes: Mapping[str, Any], *, attempt: str | None = None
) -> Configure | None:
    """The checked record that makes `changes` after `events`; None if they change nothing.

    `attempt` is that of the run that gives them, if one does.
    """
    unknown = [name for name in changes if name not in NAMES]
    if unknown:
        raise AdvisorError(f"{unknown[0]!r} is not a setting; a study has {', '.join(NAMES)}")
    given = {name: parse_setting(name, value) for name, value in changes.items()}
    typed = checked(Configure(changes=given))
    for size in typed.changes.get("sizes") or ():
        if HIDDEN in str(size.get("config")):
            raise AdvisorError(
                f"size {size['name']!r} seems to hold a password or a token, which all who use the store "
                "could read; give it to the training script in an environment variable"
            )
    for name, value in typed.changes.items():
        if value is None and changes[name] is not None:
            raise AdvisorError(f"{name} must be a finite number, not {changes[name]}")
    before = fold_settings(events)
    after = parse_settings(msgspec.to_builtins(before) | typed.changes)
    require_unit(study, before.unit, after.unit)
    changed = {
        name: getattr(after, name) for name in changes if getattr(after, name) != getattr(before, name)
    }
    if attempt:
        require_same_meaning(study, before, after)
    if not changed:
        return None
    key, clock = attempt or new_id(), next_clock(events)
    return Configure(changes=msgspec.to_builtins(changed), by_run=bool(attempt), id=key, clock=clock)


def fold_settings(events: Iterable[Configure]) -> Settings:
    return _fold(events)[0]


def overruled_attempts(events: Iterable[Configure]) -> dict[str, str]:
    """By attempt, why the losses of a run that could not be refused do not mean what the study's do."""
    settings, overruled = _fold(events)
    return {
        event.id: f"it has {name}={given:g}, but the study has {getattr(settings, name):g}"
        for event in overruled
        for name in FIXED_FOR_RUNS
        if (given := event.changes.get(name)) and getattr(settings, name) not in (None, given)
    }


def _fold(events: Iterable[Configure]) -> tuple[Settings, list[Configure]]:
    values: dict[str, Any] = {}
    overruled = []
    for event in sorted(events, key=in_order):
        changes = {name: value for name, value in event.changes.items() if _is_valid(name, value)}
        # A run that began while the store was out of reach could not be refused. What came first stands.
        fixed = [name for name in ("unit", *FIXED_FOR_RUNS * event.by_run) if values.get(name) is not None]
        if all(changes.get(name, values[name]) == values[name] for name in fixed):
            values |= changes
        elif event.by_run:
            overruled.append(event)
    return parse_settings(values), overruled


def require_unit(study: str, stored: str | None, given: str | None) -> None:
    if stored is not None and given != stored:
        raise AdvisorError(
            f"study {study!r} counts data in {stored}, not {given}; count in {stored}, or use another study"
        )


def require_same_meaning(study: str, stored: Settings, given: Settings) -> None:
    """What either does not state is no difference."""
    require_unit(study, stored.unit, given.unit or stored.unit)
    for name in FIXED_FOR_RUNS:
        old, new = getattr(stored, name), getattr(given, name)
        if None not in (old, new) and old != new:
            raise AdvisorError(
                f"study {study!r} has {name}={old:g}, not {new:g}; use another study, or correct this one "
                f"with `advisor study --{name}`"
            )


def read_events(store: Store, study: str) -> list[Configure]:
    batches = store.read(study, {}, "settings")
    return [record for batch in batches for record in batch if isinstance(record, Configure)]


def _is_valid(name: str, value: Any) -> bool:
    """Format 1 had no checksums, so damage shows only here."""
    try:
        parse_settings({name: value})
    except AdvisorError as error:
        _report_damage(f"{name}: {error}")
        return False
    return True


@cache  # settings are folded at every refresh
def _report_damage(cause: str) -> None:
    logger.warning("advisor: skipped a damaged setting (%s); set it again with `advisor study`", cause)
