"""A store in PostgreSQL or SQLite."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Executable, Table, delete, func, select, union

from ..data.records import Record, digest, to_line
from ..data.secrets import hide_password
from .contract import (
    LOGS,
    Cursor,
    Lease,
    Log,
    Published,
    Store,
    check_name_to_write,
    check_study_name,
    log_of,
)
from .database import Database, parse_url
from .schema import fits, leases, logs
from .schema import records as stored

# Records a statement: bounds memory, and the pauses that the server would take for a frozen writer.
BATCH_RECORDS = 5_000
# Addresses by location. A copied or pickled store has only its location, and finds the password here.
_OPENED: dict[str, str] = {}


class SqlStore(Store):
    def __init__(self, address: str, launched_in: Path) -> None:
        default = os.environ.get("ADVISOR_STORE", "").strip()
        address = {**_OPENED, hide_password(default): default}.get(address, address)
        url = parse_url(address, launched_in)
        # A relative path is pinned, so that the address means the same in every process.
        super().__init__(url.render_as_string() if url.drivername == "sqlite" else address)
        self._database = Database(url, self.location)
        _OPENED[self.location] = self.address

    def __reduce__(self) -> tuple[type["SqlStore"], tuple[str, Path]]:
        """A pickle may end up in a checkpoint, so it leaves the password behind."""
        return SqlStore, (self.location, Path())

    def check_writable(self) -> None:
        """A database that refuses a write today may take it tomorrow."""

    def studies(self) -> list[str]:
        names = union(*(select(table.c.study) for table in (logs, fits, leases)))
        return sorted(name for (name,) in self._rows(names))

    def append(self, study: str, records: Iterable[Record], *, atomic: bool = False) -> None:
        check_name_to_write(study)
        lines: dict[Log, list[bytes]] = {log: [] for log in LOGS}
        for record in records:
            lines[log_of(record)].append(to_line(record))
        if any(lines.values()):
            with self._database.writing() as connection:
                for log in LOGS:
                    if lines[log]:
                        self._extend(connection, study, log, lines[log])

    def _extend(self, connection: Connection, study: str, log: Log, lines: list[bytes]) -> None:
        # The log's row stays locked until the commit, so positions become visible in order. With a sequence,
        # a slow writer could commit behind a reader's cursor.
        key = _log_id(study, log)
        length = connection.execute(
            self._database.insert(logs)
            .values(id=key, study=study, name=log, length=len(lines))
            .on_conflict_do_update(index_elements=["id"], set_={"length": logs.c.length + len(lines)})
            .returning(logs.c.length)
        ).scalar_one()
        insert = self._database.insert(stored).on_conflict_do_nothing(index_elements=["digest", "log"])
        for start in range(0, len(lines), BATCH_RECORDS):
            numbered = enumerate(lines[start : start + BATCH_RECORDS], length - len(lines) + start + 1)
            rows = [
                {"log": key, "position": position, "digest": digest(line), "line": line[:-1].decode()}
                for position, line in numbered
            ]
            connection.execute(insert, rows)

    def read(self, study: str, cursor: Cursor, log: Log = "runs") -> Iterator[list[Record]]:
        key = _log_id(study, log)
        with self._database.reading() as connection:
            if connection is None:
                return
            length = connection.scalar(select(logs.c.length).where(logs.c.id == key)) or 0
            while (start := cursor.get("position", 0)) < length:
                end = min(start + BATCH_RECORDS, length)
                # Joined by the database: a row object for each record would cost more than decoding it.
                lines = connection.scalar(
                    select(func.aggregate_strings(stored.c.line, "\n")).where(
                        stored.c.log == key, stored.c.position.between(start + 1, end)
                    )
                )
                if records := self._decode((lines or "").encode(), f"the store {self.location}"):
                    yield records
                cursor["position"] = end

    def publish(self, study: str, name: str, data: bytes) -> str:
        version = Published.of(data).version
        self._upsert(fits, study, name, {"name": name, "version": version, "data": data})
        return version

    def fetch(self, study: str, name: str, *, unless: str | None = None) -> Published | None:
        query = select(fits.c.version, fits.c.data).where(*_at(fits, study, name), fits.c.version != unless)
        found = (Published(*row) for row in self._rows(query))
        return next((fit for fit in found if fit.intact), None)

    def published(self, study: str) -> list[str]:
        query = select(fits.c.name).where(fits.c.study == check_study_name(study))
        return sorted(name for (name,) in self._rows(query))

    def acquire(self, study: str, key: str, holder: str, seconds: float, note: str = "") -> bool:
        now = time.time()
        values = {"key": key, "holder": holder, "expires": now + seconds, "note": note}
        return self._upsert(
            leases, study, key, values, (leases.c.holder == holder) | (leases.c.expires <= now)
        )

    def release(self, study: str, key: str, holder: str) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(leases).where(*_at(leases, study, key), leases.c.holder == holder))

    def leases(self, study: str) -> list[Lease]:
        query = select(*leases.c["key", "holder", "expires", "note"]).where(
            leases.c.study == check_study_name(study), leases.c.expires > time.time()
        )
        return sorted((Lease(*row) for row in self._rows(query)), key=lambda lease: lease.key)

    def close(self) -> None:
        """No connection outlasts a call."""

    def _rows(self, query: Executable) -> Sequence[Any]:
        with self._database.reading() as connection:
            return [] if connection is None else connection.execute(query).all()

    def _upsert(self, table: Table, study: str, name: str, values: dict[str, Any], when: Any = None) -> bool:
        insert = self._database.insert(table)
        statement = (
            insert.values(study=check_name_to_write(study), digest=digest(name.encode()), **values)
            .on_conflict_do_update(
                index_elements=["study", "digest"],
                set_={column: insert.excluded[column] for column in values},
                where=when,
            )
            .returning(table.c.study)
        )
        with self._database.writing() as connection:
            return bool(connection.execute(statement).all())


def _log_id(study: str, log: Log) -> bytes:
    return digest(f"{log}/{check_study_name(study)}".encode())


def _at(table: Table, study: str, name: str) -> tuple[Any, Any]:
    return table.c.study == check_study_name(study), table.c.digest == digest(name.encode())
