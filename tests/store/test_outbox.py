"""Where records go when the store and the spools fail in turn."""

import os
import tempfile
import threading

import pytest

from advisor import AdvisorError, Study
from advisor.store import list_studies, open_store
from advisor.store.outbox import Outbox
from advisor.store.spool import spools_of
from tests.store.examples import eventually, points, read, run


@pytest.fixture
def obstacle(tmp_path):
    """A file where a folder is needed."""
    path = tmp_path / "obstacle"
    path.touch()
    return path


@pytest.fixture
def default_spools(monkeypatch, tmp_path, obstacle):
    """A home that cannot be written, and a temporary folder that is open to all."""
    monkeypatch.delenv("ADVISOR_SPOOL")
    monkeypatch.setenv("XDG_STATE_HOME", str(obstacle))
    (tmp_path / "tmp").mkdir()
    (tmp_path / "tmp").chmod(0o1777)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))


def test_a_healthy_store_gets_everything_without_a_word(store, spool):
    warnings = []
    outbox = Outbox(store, "s", warnings.append)
    for record in [run(), *points("a", range(200))]:
        outbox.put(record)
    with pytest.raises(AdvisorError, match="seen"):
        outbox.put(*points("a", [-1]))
    assert outbox.close(30)
    assert len({(type(record), getattr(record, "seen", 0)) for record in read(store)}) == 201
    assert warnings == []


def test_the_temporary_folder_stands_in_for_home(obstacle, default_spools):
    store = open_store(obstacle / "store")
    outbox = Outbox(store, "s")
    outbox.put(run(), *points("a", [1]))
    assert outbox.close(30)
    assert spools_of(store)[1].root.stat().st_mode & 0o077 == 0
    obstacle.unlink()
    assert list_studies(store) == ["s"]
    assert Study(store).table().seen.tolist() == [1]


def test_a_spool_that_hangs_with_the_store_is_passed_over(tmp_path, default_spools, monkeypatch):
    store, back = open_store(tmp_path / "store"), threading.Event()
    home, temporary = spools_of(store)
    monkeypatch.setattr("advisor.store.outbox.spools_of", lambda _: [home, temporary])
    for hung, call in ((store, "append"), (home, "keep")):
        monkeypatch.setattr(hung, call, lambda *_: back.wait())
    outbox = Outbox(store, "s")
    outbox.put(run(), *points("a", [1]))
    try:
        assert outbox.flush(30)
        assert Study(tmp_path / "store", "s").table().seen.tolist() == [1]
    finally:
        back.set()
    assert outbox.close(30)


def test_another_users_spool_is_left_alone(study, default_spools, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: os.geteuid() + 1)
    planted = spools_of(study.store)[1]
    planted.append("s", [run()], atomic=True)
    assert study.runs().empty
    with pytest.raises(AdvisorError, match="another user"):
        planted.keep("s", [run()])


def test_with_no_spool_either_records_wait_in_memory(obstacle, monkeypatch):
    monkeypatch.setenv("ADVISOR_SPOOL", str(obstacle))
    store, warnings = open_store(obstacle / "store"), []
    outbox = Outbox(store, "s", warnings.append)
    outbox.put(run(), *points("a", [1]))
    eventually(lambda: warnings)
    assert not outbox.flush(0) and "memory" in warnings[0]
    obstacle.unlink()
    assert outbox.close(30)
    assert Study(store, "s").table().seen.tolist() == [1]


def test_records_that_could_be_saved_nowhere_are_reported(obstacle, monkeypatch):
    monkeypatch.setenv("ADVISOR_SPOOL", str(obstacle))
    warnings = []
    outbox = Outbox(open_store(obstacle / "store"), "s", warnings.append)
    outbox.put(run())
    assert not outbox.close(0.1)
    assert any("1 record(s) could be saved neither" in warning for warning in warnings)
