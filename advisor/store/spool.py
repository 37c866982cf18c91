"""Local folder stores that hold records while their own store is out of reach."""

import os
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..data.records import Record
from .contract import LOGS, Store, StoreUnavailable
from .files import file_name
from .folder import FolderStore

DELIVERED_AT_ONCE = 20_000


class Spool(FolderStore):
    """Its files are written whole and never change, so any process may deliver and delete them."""

    def keep(self, study: str, records: Iterable[Record]) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.usable():
            raise StoreUnavailable(f"{self.root} belongs to another user")
        self.append(study, records, atomic=True)

    def check_writable(self) -> None:
        """It never appends, and a run may be waiting for its first write."""

    def deliver(self, store: Store, study: str) -> None:
        """Many files go in one write, since each write to a database costs a connection and a commit."""
        waiting = [path for log in LOGS for path in self.log_files(study, log, {})]
        paths: list[Path] = []
        records: list[Record] = []
        for path in waiting:
            with suppress(FileNotFoundError):
                records += [record for batch in self.read_file(path, {}) for record in batch]
                paths.append(path)
            if len(records) >= DELIVERED_AT_ONCE or path is waiting[-1]:
                store.append(study, records)
                for delivered in paths:
                    delivered.unlink(missing_ok=True)
                paths, records = [], []

    def usable(self) -> bool:
        """Whether it exists, and is not one that another user put in a folder that is open to all."""
        try:
            return self.root.lstat().st_uid == _user() or not self.root.parent.stat().st_mode & stat.S_ISVTX
        except OSError:
            return False


def spools_of(store: Store) -> list[Spool]:
    """In order of preference. Home outlives a job; the temporary folder is rarely on the same disk."""
    name = f"{_user()}-{file_name(store.location)}"
    if chosen := os.environ.get("ADVISOR_SPOOL"):
        return [Spool(Path(chosen, name).absolute())]
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    roots = [Path(state, "scaling-advisor", name)]
    with suppress(FileNotFoundError):  # raised when every temporary folder is full
        roots.append(Path(tempfile.gettempdir(), f"scaling-advisor-{name}"))
    return [Spool(root) for root in roots]


def deliver_spooled(store: Store, study: str | None = None) -> None:
    """Move this user's spooled records into the store: those of one study, or of all."""
    for spool in filter(Spool.usable, spools_of(store)):
        with suppress(OSError):  # a spool that cannot be read must not hold up the store
            for name in [study] if study else spool.studies():
                spool.deliver(store, name)


def list_studies(store: Store) -> list[str]:
    """The store's studies, with any that so far had reached only a spool."""
    with suppress(StoreUnavailable):  # whoever may only read can still read
        deliver_spooled(store)
    return store.studies()


def _user() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0
