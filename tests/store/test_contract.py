"""What every kind of store promises."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

from advisor import AdvisorError, Study
from advisor.data.records import Configure, Label, Observation
from advisor.store import folder, open_store, sql
from tests.store.examples import points, read, run


def test_reading_an_empty_store_finds_nothing_and_creates_nothing(store, tmp_path):
    assert store.studies() == read(store) == store.published("s") == store.leases("s") == []
    assert store.fetch("s", "fit") is None
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("atomic", [False, True])
def test_records_come_back_as_they_were_written(store, atomic):
    records = [
        run(name="ü\n\"'; DROP TABLE--\x00", config={"lr": 1e-3, "layers": 2, "tied": True, "act": None}),
        Observation(attempt="a", seen=2**53, loss=0.1 + 0.2, lr=1e-300, train_loss=-1.0, seconds=0.0),
        Label(run="a", excluded=False),
    ]
    setting = Configure(changes={"classes": 10})
    store.append("s", [*records, setting], atomic=atomic)
    other = open_store(store.address)
    assert sorted(read(other), key=repr) == sorted(records, key=repr)
    assert read(other, log="settings") == [setting]


def test_a_cursor_gets_only_what_is_new(store, monkeypatch):
    monkeypatch.setattr(folder, "BATCH_BYTES", 500)
    monkeypatch.setattr(sql, "BATCH_RECORDS", 7)
    cursor, other = {}, open_store(store.address)
    for writer, seen in [(store, range(50)), (other, [50]), (store, []), (store, range(51, 65))]:
        writer.append("s", points("a", seen))
        assert sorted(record.seen for record in read(store, cursor=cursor)) == list(seen)
        other.close()


def test_a_reader_that_is_interrupted_misses_nothing(store):
    store.append("s", points("a", [1]))
    cursor = {}
    batches = store.read("s", cursor)
    next(batches)
    batches.close()
    assert len(read(store, cursor=cursor)) == 1


def test_records_sent_twice_count_once(store):
    records = [run(), *points("a", [1, 2]), *points("a", [3], loss=float("nan"))]
    store.append("s", records + records)
    open_store(store.address).append("s", records)
    assert Study(store, "s").table().seen.tolist() == [1, 2, 3]


@pytest.mark.parametrize("atomic", [False, True])
def test_one_bad_record_stores_none(store, atomic):
    with pytest.raises(AdvisorError, match="params"):
        store.append("s", [*points("a", [1]), Configure(changes={}), run(params=0)], atomic=atomic)
    assert store.studies() == read(store) == read(store, log="settings") == []


def test_any_printable_name_is_a_study_of_its_own(store, tmp_path):
    names = ["s", "S", "../../up", "..", "a/b", "a-b", "模型" * 200, "x'; DROP TABLE advisor_logs; --", "%s"]
    for seen, name in enumerate(names):
        store.append(name, points("a", [seen]))
    assert store.studies() == sorted(names)
    assert [[record.seen for record in read(store, name)] for name in names] == [
        [i] for i in range(len(names))
    ]
    assert len(list(tmp_path.iterdir())) <= 1
    for name in ("", " ", "a\nb", "x" * 401):
        with pytest.raises(AdvisorError, match="study's name"):
            store.append(name, points("a", [1]))


def test_a_fit_is_fetched_only_when_it_changed(store):
    data = np.random.default_rng(0).bytes(300_000)
    first = store.publish("s", "adamw/cosine", data)
    store.publish("s", "", b"")
    assert store.fetch("s", "adamw/cosine").data == data
    assert store.fetch("s", "adamw/cosine", unless=first) is None
    second = store.publish("s", "adamw/cosine", b"new\n")
    fetched = store.fetch("s", "adamw/cosine", unless=first)
    assert (fetched.version, fetched.data) == (second, b"new\n")
    assert store.published("s") == ["", "adamw/cosine"]
    assert store.fetch("other", "adamw/cosine") is None


def test_a_fit_is_never_seen_half_written(store):
    def publish_and_fetch(value):
        for _ in range(4):
            store.publish("s", "fit", bytes([value]) * 200_000)
            data = store.fetch("s", "fit").data
            assert data == data[:1] * 200_000

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish_and_fetch, range(4)))


def test_a_lease_has_one_holder_until_it_is_released(store):
    assert store.acquire("s", "refit", "one", 60, note="first")
    assert not store.acquire("s", "refit", "two", 60)
    assert store.acquire("s", "refit", "one", 600, note="renewed")
    assert store.acquire("other", "refit", "two", 60)
    store.release("s", "refit", "two")
    (lease,) = store.leases("s")
    assert (lease.key, lease.holder, lease.note) == ("refit", "one", "renewed")
    assert 60 < lease.seconds_left <= 600
    store.release("s", "refit", "one")
    assert store.leases("s") == []
    assert store.acquire("s", "refit", "two", 60)


def test_a_lease_expires_and_its_old_holder_has_no_say(store):
    assert store.acquire("s", "claim", "dead", 0.05)
    time.sleep(0.06)
    assert store.leases("s") == []
    assert store.acquire("s", "claim", "next", 60)
    store.release("s", "claim", "dead")
    assert not store.acquire("s", "claim", "dead", 60)


@pytest.mark.parametrize("expired", [False, True])
def test_of_many_who_race_for_a_lease_one_wins(store, expired):
    start = Barrier(8)

    def race(key, holder):
        start.wait()
        return store.acquire("s", key, str(holder), 60)

    with ThreadPoolExecutor(8) as pool:
        for key in "abc":
            if expired:
                store.acquire("s", key, "dead", 0)
            assert sum(pool.map(race, key * 8, range(8))) == 1
