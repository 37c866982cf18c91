"""Copying a study from any store to any other."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..data.progress import tracked
from ..data.records import Record, digest, to_line
from ..errors import AdvisorError
from .contract import LOGS, Store
from .legacy import without_secrets
from .spool import list_studies
from .study_settings import read_settings, require_same_meaning


@dataclass(frozen=True)
class Copied:
    """How much was new to the target."""

    study: str
    records: int
    fits: int
    leases: int


def copy_study(source: Store, target: Store, study: str, name: str | None = None) -> Copied:
    """Copy every record, superseded and excluded ones too, with the fits and the running leases.

    What the target already holds stays. So copying twice adds nothing, and copying later adds what is new.
    """
    name = name or study
    if study not in (studies := list_studies(source)):
        raise AdvisorError(f"{source.location} has no study {study!r}; it has {', '.join(studies) or 'none'}")
    given, stored = read_settings(source, study), read_settings(target, name)
    require_same_meaning(name, stored, given)
    keep_text = given.keep_text + stored.keep_text
    held = {digest(to_line(record)) for record in _records(target, name, keep_text)}
    before = len(held)

    def new_records() -> Iterator[Record]:
        for record in tracked(_records(source, study, keep_text), "Records"):
            if (key := digest(to_line(record))) not in held:
                held.add(key)
                yield record

    target.append(name, new_records(), atomic=True)
    missing = sorted(set(source.published(study)) - set(target.published(name)))
    fits = [target.publish(name, fit, found.data) for fit in missing if (found := source.fetch(study, fit))]
    taken = {lease.key for lease in target.leases(name)}
    leases = sum(
        target.acquire(name, lease.key, lease.holder, lease.seconds_left, lease.note)
        for lease in source.leases(study)
        if lease.key not in taken
    )
    return Copied(name, len(held) - before, len(fits), leases)


def _records(store: Store, study: str, keep_text: tuple[str, ...]) -> Iterator[Record]:
    batches = (batch for log in LOGS for batch in store.read(study, {}, log))
    return (without_secrets(record, keep_text) for batch in batches for record in batch)
