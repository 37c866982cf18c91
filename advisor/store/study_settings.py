"""A study's settings, as the sum of the changes that were made to them."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

import msgspec

from ..data.records import Configure, checked, in_order, next_clock
from ..data.settings import Settings, parse_setting, parse_settings
from ..errors import AdvisorError
from .contract import Store

NAMES = tuple(field.name for field in fields(Settings))


def read_settings(store: Store, study: str) -> Settings:
    """Cheap, however many runs the study has."""
    return fold_settings(_read_events(store, study))


def configure(store: Store, study: str, changes: Mapping[str, Any]) -> Settings:
    """Store those of `changes` that change something, and return the settings. None clears a setting."""
    events = _read_events(store, study)
    change = settings_change(study, events, changes)
    if change is not None:
        store.append(study, [change], atomic=True)
        events.append(change)
    return fold_settings(events)


def settings_change(study: str, events: list[Configure], changes: Mapping[str, Any]) -> Configure | None:
    """The checked record that makes `changes` after `events`; None if they change nothing."""
    unknown = [name for name in changes if name not in NAMES]
    if unknown:
        raise AdvisorError(f"{unknown[0]!r} is not a setting; a study has {', '.join(NAMES)}")
    typed = checked(Configure(changes={name: parse_setting(name, value) for name, value in changes.items()}))
    for name, value in typed.changes.items():
        if value is None and changes[name] is not None:
            raise AdvisorError(f"{name} must be a finite number, not {changes[name]}")
    before = fold_settings(events)
    after = parse_settings(msgspec.to_builtins(before) | typed.changes)
    require_unit(study, before.unit, after.unit)
    changed = {
        name: getattr(after, name) for name in changes if getattr(after, name) != getattr(before, name)
    }
    return Configure(changes=msgspec.to_builtins(changed), clock=next_clock(events)) if changed else None


def fold_settings(events: Iterable[Configure]) -> Settings:
    values: dict[str, Any] = {}
    for event in sorted(events, key=in_order):
        # A run that began while the store was out of reach could not be refused its unit. The first stands.
        if values.get("unit") is None or event.changes.get("unit", values["unit"]) == values["unit"]:
            values |= event.changes
    return parse_settings(values)


def require_unit(study: str, stored: str | None, given: str | None) -> None:
    if stored is not None and given != stored:
        raise AdvisorError(
            f"study {study!r} counts data in {stored}, not {given}; count in {stored}, or use another study"
        )


def _read_events(store: Store, study: str) -> list[Configure]:
    batches = store.read(study, {}, "settings")
    return [record for batch in batches for record in batch if isinstance(record, Configure)]
