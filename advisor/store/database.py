"""Connecting to PostgreSQL or SQLite: the URL, transactions, the schema's revision and errors."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, Table, create_engine, func, inspect, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from ..data.records import NewerFormat
from ..data.secrets import HIDDEN, has_ambiguous_password, hide_password
from ..errors import AdvisorError
from .contract import StoreUnavailable
from .files import create as create_file
from .schema import REVISION, metadata, version

# A URL can override these. Without them a host that has vanished is waited for, for a quarter of an hour.
POSTGRES_OPTIONS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "tcp_user_timeout": "60000",
    "client_encoding": "utf8",
}
# Long enough to queue behind a large import.
SQLITE_OPTIONS = {"timeout": "60"}
# The server ends the transaction of a writer that froze, such as a suspended job, to let the others on.
FROZEN_WRITER_SECONDS = 10
CREATION_LOCK = int.from_bytes(b"advisor")


def parse_url(address: str, launched_in: Path) -> URL:
    if has_ambiguous_password(address):
        raise AdvisorError("the store's URL has an @ too many; write the one in the password as %40")
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise AdvisorError(
            "cannot read the URL of the store; write it like postgresql://user@host:5432/database"
        ) from None
    kind = url.drivername.partition("+")[0].lower()
    if kind == "sqlite":
        if url.host or url.database in (None, "", ":memory:"):
            raise AdvisorError(
                "a SQLite store needs a file: sqlite:///runs.db, or sqlite:////absolute/runs.db"
            )
        return url.set(drivername=kind, database=str(launched_in / Path(url.database or "").expanduser()))
    if kind not in ("postgresql", "postgres"):
        raise AdvisorError(f"a store cannot be kept in {kind}; use a folder, postgresql:// or sqlite://")
    if find_spec("psycopg") is None:
        raise AdvisorError("PostgreSQL needs a driver; run `pip install 'psycopg[binary]'`")
    # Without a password, libpq looks in PGPASSWORD and ~/.pgpass.
    password = None if url.password == HIDDEN else url.password
    return url._replace(drivername="postgresql+psycopg", password=password)


class Database:
    def __init__(self, url: URL, location: str) -> None:
        self._location = location
        self._file = Path(url.database or "") if url.drivername == "sqlite" else None
        self._has_tables = False
        defaults = SQLITE_OPTIONS if self._file else POSTGRES_OPTIONS
        # No pool: hundreds of runs would hold more idle connections than a server allows, and a fresh
        # connection is right after a fork or a restart.
        self._engine = create_engine(
            url.set(query={**defaults, **url.query}),
            poolclass=NullPool,
            # Behind PgBouncer a prepared statement outlives its client, and blocks the next one's.
            connect_args={} if self._file else {"prepare_threshold": None},
        )

    def insert(self, table: Table) -> postgresql.Insert | sqlite.Insert:
        """An insert that has the `on_conflict` methods."""
        return sqlite.insert(table) if self._file else postgresql.insert(table)

    @contextmanager
    def reading(self) -> Iterator[Connection | None]:
        """A connection that holds no lock between statements; None if nothing was ever written."""
        with self._explained():
            if self._file and not self._file.exists():
                yield None
            else:
                with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                    yield connection if self._has_tables or self._find_tables(connection) else None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction. The first creates the tables."""
        with self._explained():
            if self._file and not self._file.exists():
                _create_file(self._file)
                self._has_tables = False
            if not self._has_tables:
                self._create_tables()
            with self._transaction() as connection:
                yield connection

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql(
                "BEGIN IMMEDIATE"
                if self._file
                else "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; "
                f"SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_WRITER_SECONDS}s'"
            )
            yield connection

    def _create_tables(self) -> None:
        with self._transaction() as connection:
            if not self._file:
                connection.execute(select(func.pg_advisory_xact_lock(CREATION_LOCK)))
            if not self._find_tables(connection):
                metadata.create_all(connection)
                connection.execute(version.insert().values(version_num=str(REVISION)))
        self._has_tables = True

    def _find_tables(self, connection: Connection) -> bool:
        if inspect(connection).has_table(version.name):
            found = connection.scalar(select(version.c.version_num)) or ""
            if len(found) > 1:
                raise NewerFormat.at(f"the store {self._location}", found, REVISION)
            self._has_tables = True
        return self._has_tables

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, OSError) as error:
            self._has_tables = False  # it may come back as another database
            cause = hide_password(str(getattr(error, "orig", error)).partition("\n")[0])
            raise StoreUnavailable(f"cannot use the store {self._location}: {cause}") from None


def _create_file(path: Path) -> None:
    """In a folder that a group shares, the group may write it whatever our umask is. Journals follow it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    shared = path.parent.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH) == stat.S_IWGRP
    with suppress(FileExistsError):
        create_file(path, path.parent if shared else None).close()
