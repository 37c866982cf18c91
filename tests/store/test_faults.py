"""No acknowledged observation is lost or doubled, whatever happens to a writer or a store."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest

from advisor import Study
from advisor.data.records import to_line
from advisor.store import StoreUnavailable, database, open_store
from advisor.store.history import StudyHistory
from advisor.store.outbox import Outbox
from tests.store.examples import eventually, points, read, run
from tests.store.postgres import PASSWORD
from tests.store.writers import POINTS, WRITERS


@contextmanager
def writer(scenario, store):
    command = [sys.executable, "-m", "tests.store.writers", scenario]
    environment = os.environ | {"ADVISOR_STORE": store.address}
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def stored(store):
    """What the store itself holds, without any spool."""
    history = StudyHistory(store, "s")
    history.refresh()
    return [seen for state in history.runs() for seen in state.rows["seen"]]


@contextmanager
def hanging(store, kind):
    """Every call to the store blocks inside the system or the database."""
    if kind == "folder":
        marker = store.root / "store.json"
        content = marker.read_bytes()
        marker.unlink()
        os.mkfifo(marker)
        with marker.open("r+b", buffering=0):
            yield
            marker.unlink()
            marker.write_bytes(content)
    elif kind == "sqlite":
        with closing(sqlite3.connect(store.address.removeprefix("sqlite:///"))) as connection:
            connection.execute("BEGIN EXCLUSIVE")
            yield
    else:
        with psycopg.connect(store.address) as connection:
            connection.execute("LOCK TABLE advisor_logs")
            yield


def test_32_writers_at_once_while_a_reader_follows(store):
    history, count = StudyHistory(store, "s"), 0
    with writer("crowd", store) as process:
        while process.poll() is None:
            count += history.refresh()
    assert process.returncode == 0
    assert count + history.refresh() == WRITERS * (POINTS + 1)
    assert [state.rows["seen"].tolist() for state in history.runs()] == [list(range(POINTS))] * WRITERS


def test_kill_9_during_writes(store):
    with writer("endless", store) as process:
        printed = [process.stdout.readline() for _ in range(3)]
        process.kill()
        acknowledged = int([*printed, *process.stdout][-1])
    seen = stored(store)
    assert seen == list(range(len(seen))) and len(seen) >= acknowledged
    store.append("s", points("a", [1e9]))
    assert stored(store)[-1] == 1e9


def test_kill_9_during_an_import_leaves_none_of_it(store):
    store.append("s", [run()])
    with writer("killed_in_an_import", store) as process:
        assert process.wait() == -signal.SIGKILL
    assert [record.run for record in read(store)] == ["a"]
    assert read(store, log="settings") == []


def test_a_reader_waits_for_the_rest_of_a_line(study):
    study.store.append("s", [run()])
    (path,) = study.store.root.rglob("*.jsonl")
    line = to_line(*points("a", [1]))
    with path.open("ab", buffering=0) as file:
        for byte in line:
            study.refresh()
            assert not len(study.history.runs()[0].rows)
            file.write(bytes([byte]))
    assert study.table().seen.tolist() == [1]


@pytest.mark.parametrize(
    "damage",
    [
        b'{"kind":"observation","format":1,"attempt":"a","se',
        b'{"kind":"observation","format":1,"attempt":"a","seen":"many","loss":1}\n',
        b'{"kind":"run","format":1,"run":"\xff\xfe"}\n',
        b'{"kind":"configure","format":1,"changes":{"a":' + b"[" * 100_000 + b"\n",
        b"\x00" * 4096,
        b"[1, 2]\n42\nnot json\n",
    ],
    ids=["torn", "mistyped", "bytes", "nested", "zeros", "text"],
)
def test_a_damaged_line_costs_only_itself(study, damage, caplog):
    study.store.append("s", [run(), *points("a", [1])])
    (path,) = study.store.root.rglob("*.jsonl")
    with path.open("ab") as file:
        file.write(damage)
    assert study.table().seen.tolist() == [1]
    study.store.append("s", points("a", [2]))
    assert study.table().seen.tolist() == [1, 2]
    assert caplog.text.count("damaged line") == 1 and path.name in caplog.text
    assert stored(study.store) == [1, 2]


def test_a_damaged_row_costs_only_itself(new_address):
    store = open_store(new_address("sqlite"))
    store.append("s", [run(), *points("a", [1, 2, 3])])
    with closing(sqlite3.connect(store.address.removeprefix("sqlite:///"))) as connection, connection:
        connection.execute("UPDATE advisor_records SET line = '{\"kind\":' WHERE position = 3")
    assert stored(store) == [1, 3]


def test_the_database_is_down_at_the_start(postgres, new_address, spool):
    store, warnings = open_store(new_address("postgres")), []
    postgres.stop()
    try:
        outbox = Outbox(store, "s", warnings.append)
        for record in [run(), *points("a", range(5))]:
            outbox.put(record)
            assert outbox.flush(30)
    finally:
        postgres.start()
    eventually(lambda: not list(spool.rglob("*.jsonl")))
    assert outbox.close() and stored(store) == list(range(5))
    (warning,) = warnings
    assert str(spool) in warning and PASSWORD not in warning
    assert not any(PASSWORD.lower() in str(path).lower() for path in spool.rglob("*"))


def test_the_database_crashes_mid_run_and_comes_back(postgres, new_address, spool):
    store = open_store(new_address("postgres"))
    outbox = Outbox(store, "s")
    outbox.put(run())
    for seen in range(30):
        outbox.put(*points("a", [seen]))
        if seen == 10:
            postgres.stop()
        if seen == 20:
            postgres.start()
        assert outbox.flush(30)
    eventually(lambda: not list(spool.rglob("*.jsonl")))
    assert outbox.close() and stored(store) == list(range(30))


@pytest.mark.parametrize("kind", ["folder", "sqlite"])
def test_a_full_disk(store):
    with writer("disk_fills", store) as process:
        output = process.stdout.read()
        assert process.wait() == 0
    assert output.count("until it is back") == 1
    assert Study(store, "s").table().seen.tolist() == list(range(41))


def test_a_database_that_refuses_writes_as_a_full_one_does(postgres, new_address):
    store = open_store(new_address("postgres"))
    store.append("s", [run(), *points("a", [0])])
    name = store.address.rpartition("/")[2]
    postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    outbox = Outbox(store, "s")
    outbox.put(*points("a", [1]))
    assert outbox.close(30)
    assert Study(store, "s").table().seen.tolist() == [0]
    postgres.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    assert Study(store, "s").table().seen.tolist() == [0, 1]


def test_a_store_that_hangs_for_a_while(store, kind, spool):
    store.append("s", [run()])
    with hanging(store, kind):
        outbox = Outbox(open_store(store.address), "s")
        for point in points("a", range(3)):
            outbox.put(point)
            assert outbox.flush(30)
    eventually(lambda: not list(spool.rglob("*.jsonl")))
    assert outbox.close() and stored(store) == [0, 1, 2]


def test_a_run_ends_while_its_store_hangs_and_the_next_one_delivers(store, kind):
    store.append("s", [run()])
    with hanging(store, kind), writer("ends_while_hung", store) as process:
        assert "does not answer" in process.stdout.read()
        assert process.wait() == 0
    outbox = Outbox(store, "s")
    eventually(lambda: stored(store) == [0, 1, 2])
    outbox.close()


def test_a_server_that_accepts_and_never_speaks(spool):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        outbox = Outbox(open_store(f"postgresql://u@127.0.0.1:{silent.getsockname()[1]}/db"), "s")
        outbox.put(run())
        assert outbox.flush(30) and outbox.close(0.1)
    assert len(list(spool.rglob("*.jsonl"))) == 1


def test_a_frozen_writer_does_not_block_the_others(new_address, monkeypatch):
    store = open_store(new_address("postgres"))
    store.append("s", [run()])
    monkeypatch.setattr(database, "FROZEN_WRITER_SECONDS", 1)
    with pytest.raises(StoreUnavailable), store._database.writing() as frozen:
        frozen.exec_driver_sql("UPDATE advisor_logs SET length = length + 1")
        monkeypatch.setattr(database, "FROZEN_WRITER_SECONDS", 60)
        store.append("s", points("a", [1]))
    assert stored(store) == [1]
