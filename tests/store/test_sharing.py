"""Stores as teams have them: shared by a group, behind PgBouncer, or on a mount that cannot serve."""

import errno
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from advisor import AdvisorError, Recorder, Study
from advisor.store import StoreUnavailable, open_store
from advisor.store.spool import spools_of
from tests.store.examples import points, read, run
from tests.store.postgres import pgbouncer

GROUP = 54321


def use(root, name):
    """Makes every kind of file."""
    store = open_store(root)
    store.append("s", [run(name), *points(name, [1])])
    Study(store, "s").configure(classes=len(name) + 1)
    store.publish("s", "fit", name.encode())
    assert store.acquire("s", "key", name, 60)
    store.release("s", "key", name)
    store.close()


@contextmanager
def member(user=None):
    mask = os.umask(0o077)
    try:
        if user:
            os.setegid(GROUP)
            os.seteuid(user)
        yield
    finally:
        if user:
            os.seteuid(0)
            os.setegid(0)
        os.umask(mask)


@pytest.mark.parametrize("mode", [0o2770, 0o755, 0o700])
def test_files_take_the_stores_permissions(tmp_path, mode):
    (root := tmp_path / "store").mkdir()
    root.chmod(mode)
    with member():
        use(root, "a")
    modes = {(path.is_dir(), path.stat().st_mode & 0o7777) for path in root.rglob("*")}
    assert modes == {(True, mode), (False, mode & 0o666)}


@pytest.mark.parametrize(("folder", "file"), [(0o2770, 0o660), (0o755, 0o600), (0o1777, 0o600)])
def test_a_sqlite_file_is_shared_with_a_group_that_shares_its_folder(tmp_path, folder, file):
    (root := tmp_path / "team").mkdir()
    root.chmod(folder)
    with member():
        use(f"sqlite:///{root}/runs.db", "a")
    assert (root / "runs.db").stat().st_mode & 0o777 == file


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
def test_two_members_with_strict_umasks(caplog):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 0, GROUP)
        Path(folder).chmod(0o770)
        for user, name in ((1001, "a"), (1002, "bb")):
            with member(user):
                use(folder, name)
        assert Study(folder).table().run.tolist() == ["a", "bb"]

        # As the first release left them.
        (log,) = (path for path in Path(folder).glob("*/runs/*") if path.stat().st_uid == 1001)
        log.chmod(0o600)
        with member(1002):
            assert [getattr(record, "run", None) for record in read(open_store(folder))] == ["bb", None]
        assert str(log) in caplog.text
        log.parent.chmod(0o700)
        with member(1002), pytest.raises(StoreUnavailable, match=f"{log.parent}; its owner can run chmod"):
            read(open_store(folder))


@pytest.mark.parametrize("lacks", ["append", "rename"])
def test_a_mount_of_an_object_store_is_refused_at_the_start(study, monkeypatch, lacks):
    def refuse(path, mode="r", *_, opened=Path.open, **options):
        if lacks == "rename" or mode == "ab":
            raise OSError(errno.ENOSYS if lacks == "rename" else errno.EPERM, "not on this mount")
        return opened(path, mode, **options)

    monkeypatch.setattr(Path, "replace" if lacks == "rename" else "open", refuse)
    for start in (
        lambda: Recorder(study.store.location, "s", params=1, unique=1, unit="tokens"),
        lambda: study.configure(classes=2),
    ):
        with pytest.raises(AdvisorError, match=r"cannot append to a file or rename one.*PostgreSQL"):
            start()
    assert list(study.store.root.iterdir()) == []


def test_pgbouncer_in_transaction_mode(postgres, new_address):
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        give_up = pytest.fail if os.environ.get("REQUIRE_POSTGRES") == "1" else pytest.skip
        give_up("PgBouncer is not installed; on Debian, `apt-get install pgbouncer`")
    with pgbouncer(program, postgres, new_address("postgres")) as address:
        for name in "abc":
            open_store(address).append("s", [run(name), *points(name, range(2, 30))])
            use(address, name * 2)
        assert len(Study(address).table()) == 3 * 29


def test_a_spool_of_many_files_is_delivered_in_one_write(study, monkeypatch):
    (spool,) = spools_of(study.store)
    for record in [run(), *points("a", range(30))]:
        spool.keep("s", [record])
    writes, append = [], study.store.append
    monkeypatch.setattr(study.store, "append", lambda *given: writes.append(append(*given)))
    assert (len(study.table()), len(writes), list(spool.root.rglob("*.jsonl"))) == (30, 1, [])
