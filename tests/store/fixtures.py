"""Fixtures for any test that needs a store of each kind."""

import os
import uuid

import pytest

from advisor.store import open_store

from .postgres import Postgres, find_programs

KINDS = ("folder", "sqlite", "postgres")


@pytest.fixture(scope="session")
def postgres():
    programs = find_programs()
    if programs is None:
        give_up = pytest.fail if os.environ.get("REQUIRE_POSTGRES") == "1" else pytest.skip
        give_up("no PostgreSQL server is installed; on Debian, `apt-get install postgresql`")
    with Postgres(programs) as server:
        yield server


@pytest.fixture
def new_address(request, tmp_path):
    """Makes the address of an empty store of a kind."""
    databases = []

    def make(kind):
        if kind == "postgres":
            server = request.getfixturevalue("postgres")
            databases.append((server, server.new_database()))
            return databases[-1][1]
        path = tmp_path / uuid.uuid4().hex
        return str(path) if kind == "folder" else f"sqlite:///{path}.db"

    yield make
    for server, url in databases:
        server.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def store(new_address, kind):
    return open_store(new_address(kind))
