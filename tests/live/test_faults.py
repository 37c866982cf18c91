"""Faults as a real Trainer meets them: training is unharmed, and no point is lost or doubled."""

import errno
import json
import threading

import pytest
from advisor.callbacks import naming
from lightning.pytorch.loggers import CSVLogger

from advisor import Study
from advisor.live import recorder
from advisor.store import folder
from tests.live.models import OVERFITTING, AtEpoch, Model, train
from tests.store.postgres import PASSWORD

EVERY_POINT = list(range(20, 241, 20))


def assert_unharmed(done):
    assert done.callback.advice.verdict == "counterproductive"
    assert (done.table.seen.tolist(), done.run.status) == (EVERY_POINT, "finished")


def overfit(store, actions=None, **options):
    return train(store, Model(OVERFITTING), max_epochs=12, callbacks=[AtEpoch(actions or {})], **options)


def test_sqlite(new_address):
    assert_unharmed(overfit(new_address("sqlite")))


def test_a_database_that_is_down_at_the_start(postgres, new_address, said):
    address = new_address("postgres")
    postgres.stop()
    try:
        done = overfit(address, advisor={"classes": 10})
    finally:
        postgres.start()
    assert sum("Records are kept in" in line for line in said()) == 1
    assert Study(address, "s").settings.classes == 10
    assert_unharmed(done)


def test_a_database_that_restarts_and_a_password_that_shows_nowhere(
    postgres, new_address, capsys, caplog, tmp_path
):
    def crash(running):
        running.flush()
        postgres.stop()

    def recover(running):
        try:
            running.flush()
        finally:
            postgres.start()

    options = {"enable_checkpointing": True, "logger": CSVLogger(tmp_path)}
    assert_unharmed(overfit(new_address("postgres"), {2: crash, 6: recover}, **options))
    assert PASSWORD not in "".join(capsys.readouterr()) + caplog.text
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert any(path.suffix == ".ckpt" for path in files)
    assert not [path for path in files if PASSWORD.encode() in path.read_bytes()]


def test_a_full_disk(store, monkeypatch, said):
    append = folder._append_lines

    def half_written(path, size, lines):
        append(path, size, lines[: len(lines) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill(_):
        monkeypatch.setattr(folder, "_append_lines", half_written)

    def free(running):
        running.flush()
        monkeypatch.setattr(folder, "_append_lines", append)

    assert_unharmed(overfit(store, {2: fill, 6: free}))
    assert sum("No space left on device" in line for line in said()) == 1


def test_a_store_that_hangs_from_the_start(store, monkeypatch):
    released, check = threading.Event(), folder.FolderStore._check_format

    def hang(self):
        if self.root == store:
            released.wait()
        check(self)

    monkeypatch.setattr(folder.FolderStore, "_check_format", hang)
    try:
        done = overfit(store)
        assert not store.exists()
    finally:
        released.set()
    assert_unharmed(done)


def test_torn_and_garbage_lines_of_other_writers(store):
    def litter(running):
        running.flush()
        (log,) = store.glob("*/runs/*.jsonl")
        log.with_name("garbage.jsonl").write_bytes(b'\x00\xff\n{"kind": "run"}\n')
        log.with_name("torn.jsonl").write_bytes(log.read_bytes()[:-25])

    assert_unharmed(overfit(store, {3: litter}))


def test_a_store_of_a_newer_format_is_named_and_ends_no_run(store, said):
    store.mkdir()
    (store / "store.json").write_text(json.dumps({"format": 99}))
    assert train(store).trainer.current_epoch == 3
    assert any("has format 99" in line for line in said())


def test_a_bug_of_ours_ends_no_run_and_loses_no_point(store, monkeypatch, said):
    monkeypatch.setattr(recorder, "judge", lambda *_, **__: 1 / 0)
    assert overfit(store, advisor={"stop": True}).table.seen.tolist() == EVERY_POINT
    assert ["ZeroDivisionError" in line for line in said() if "nothing saves" not in line] == [False, True]


def test_a_trainer_that_we_cannot_describe_still_trains(store, monkeypatch, said):
    monkeypatch.setattr(naming, "regularisation", lambda *_: 1 / 0)
    assert train(store, advisor={"stop": True}, enable_checkpointing=True).trainer.current_epoch == 3
    assert ["is not recorded" in line for line in said()] == [True]


@pytest.mark.parametrize("kind", ["folder", "sqlite", "postgres"])
def test_32_runs_at_once(new_address, kind):
    address = new_address(kind)

    def run(number):
        with recorder.Recorder(address, "s", params=number + 1, unique=20, unit="examples") as running:
            for epoch, loss in enumerate(OVERFITTING[:3], start=1):
                running.record(20 * epoch, loss)

    threads = [threading.Thread(target=run, args=(number,)) for number in range(32)]
    for thread in threads:
        thread.start()
    done = train(address, Model(OVERFITTING), max_epochs=12, advisor={"name": "trainer"})
    for thread in threads:
        thread.join()
    runs = done.study.runs().set_index("run")
    assert (runs.points["trainer"], runs.points.sum(), set(runs.status)) == (12, 12 + 32 * 3, {"finished"})
