"""What every store promises.

- Any number of threads, processes and machines may use a store at once, and any may die at any moment.
- A record is durable once `append` returns. Sending it again is harmless.
- A reader that keeps its cursor misses no record and pays only for new ones. It may be handed one that
  was sent twice a second time; `StudyHistory` counts it once.
- Reading creates nothing. A study that does not exist is empty.
- A failure that may pass raises `StoreUnavailable`. A call may also hang, so training goes through `Outbox`.
"""

from __future__ import annotations

import logging
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, Self

from ..data.records import Configure, Record, from_lines, new_id
from ..data.secrets import hide_password, holds_a_credential, mask_credentials
from ..errors import AdvisorError

# A reader's place. Start with {}; the store advances it.
Cursor = dict[str, int]
# Settings have a log of their own, so that a starting run can read them without the whole study.
Log = Literal["runs", "settings"]
LOGS: tuple[Log, ...] = ("runs", "settings")

logger = logging.getLogger("advisor")


class StoreUnavailable(AdvisorError):
    """The store cannot be reached or written for now."""


@dataclass(frozen=True)
class Published:
    version: str  # ends in the data's checksum, from format 2 on
    data: bytes

    @classmethod
    def of(cls, data: bytes) -> Published:
        return cls(f"{new_id()}-{zlib.crc32(data):08x}", data)

    @property
    def intact(self) -> bool:
        return self.version.partition("-")[2] in ("", f"{zlib.crc32(self.data):08x}")


@dataclass(frozen=True)
class Lease:
    key: str
    holder: str
    expires: float
    note: str = ""

    @property
    def seconds_left(self) -> float:
        return self.expires - time.time()


class Store(ABC):
    def __init__(self, address: str) -> None:
        #: With the password. Hand it to another process over a pipe, and never show or save it.
        self.address = address
        #: Without the password.
        self.location = hide_password(address)

    @abstractmethod
    def check_writable(self) -> None:
        """Raise `AdvisorError` if this place can never serve as a store."""

    @abstractmethod
    def studies(self) -> list[str]:
        """The studies' names, sorted."""

    @abstractmethod
    def append(self, study: str, records: Iterable[Record], *, atomic: bool = False) -> None:
        """With `atomic`, readers get all of a log's new records or none, whatever happens."""

    @abstractmethod
    def read(self, study: str, cursor: Cursor, log: Log = "runs") -> Iterator[list[Record]]:
        """The records that are new to `cursor`, in batches; it moves past each batch that was taken."""

    @abstractmethod
    def publish(self, study: str, name: str, data: bytes) -> str:
        """Replace the fit of this name in one step, and return its version."""

    @abstractmethod
    def fetch(self, study: str, name: str, *, unless: str | None = None) -> Published | None:
        """The fit of this name; None if it is missing or damaged, or its version is still `unless`."""

    @abstractmethod
    def published(self, study: str) -> list[str]:
        """The names of the study's fits, sorted."""

    @abstractmethod
    def acquire(self, study: str, key: str, holder: str, seconds: float, note: str = "") -> bool:
        """Take or renew the lease on `key`, unless another holder's is still running."""

    @abstractmethod
    def release(self, study: str, key: str, holder: str) -> None:
        """End the lease, if it is this holder's."""

    @abstractmethod
    def leases(self, study: str) -> list[Lease]:
        """The leases that are still running, sorted by key."""

    @abstractmethod
    def close(self) -> None:
        """Let go of files and connections. The store can still be used afterwards."""

    def _decode(self, lines: bytes, place: object) -> list[Record]:
        records, unreadable = from_lines(lines, place)
        if unreadable:
            logger.warning("advisor: skipped %d damaged line(s) in %s", unreadable, place)
        return records

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.location!r})"


def log_of(record: Record) -> Log:
    return "settings" if isinstance(record, Configure) else "runs"


def check_study_name(study: str) -> str:
    # PostgreSQL cannot index a much longer name.
    if not (isinstance(study, str) and study.strip() and study.isprintable() and len(study) <= 400):
        raise AdvisorError(f"a study's name is 1 to 400 printable characters, not {study!r:.80}")
    return study


def check_name_to_write(study: str) -> str:
    """Masking would merge studies, so this refuses. An older study of such a name can still be read."""
    if holds_a_credential(check_study_name(study)):
        raise AdvisorError(
            f"the study's name {mask_credentials(study)!r} seems to hold a password or a token, which all "
            "who use the store could read; choose another name"
        )
    return study
