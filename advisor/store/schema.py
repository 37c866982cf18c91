"""The tables. All are prefixed, so that they can share a database with others."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    Text,
    UniqueConstraint,
)

# Later revisions are written with two digits, so that one damaged character never passes for one.
REVISION = 1

metadata = MetaData()

version = Table(
    "advisor_version",
    metadata,
    Column("version_num", String(32), nullable=False),
    PrimaryKeyConstraint("version_num", name="advisor_version_pkc"),
)
logs = Table(
    "advisor_logs",
    metadata,
    Column("id", LargeBinary, primary_key=True),
    Column("study", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("length", BigInteger, nullable=False),  # the last position that was given out
)
records = Table(
    "advisor_records",
    metadata,
    Column("log", LargeBinary, primary_key=True),
    Column("position", BigInteger, primary_key=True),
    Column("digest", LargeBinary, nullable=False),
    Column("line", Text, nullable=False),  # the same JSON as in a folder
    UniqueConstraint("digest", "log", name="advisor_records_once"),
)
# Keyed by a digest of the name, since PostgreSQL cannot index long text.
fits = Table(
    "advisor_fits",
    metadata,
    Column("study", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)
leases = Table(
    "advisor_leases",
    metadata,
    Column("study", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("key", Text, nullable=False),
    Column("holder", Text, nullable=False),
    Column("expires", Double, nullable=False),
    Column("note", Text, nullable=False),
)
