"""One damaged byte costs at most its own record, and is never taken for data."""

import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from advisor import Study
from advisor.data.records import Configure, Label, Observation, from_lines, to_line
from advisor.store import open_store
from tests.store.examples import FIRST_RELEASE, points, run


def flipped(data, position, bit):
    return data[:position] + bytes([data[position] ^ 1 << bit]) + data[position + 1 :]


def test_no_flipped_bit_changes_a_record_or_costs_another():
    records = [
        run(name="x", config={"kind": 1}),
        Observation(attempt="a", seen=10, loss=2.5, metrics={"f1": 0.5}),
        Configure(changes={"classes": 10}),
        Label(run="a", excluded=True),
    ]
    data = b"".join(map(to_line, records))
    for position in range(len(data) - 1):
        for bit in range(8):
            found, _ = from_lines(flipped(data, position, bit), "here")
            assert len(found) >= len(records) - 1 and all(record in records for record in found)


@pytest.mark.parametrize("pattern", ["store.json", "*/name", "*/settings/*", "*/runs/*cdb*"])
def test_no_damaged_byte_disables_or_hides_a_study_of_format_1(tmp_path, pattern):
    root = shutil.copytree(FIRST_RELEASE / "folder", tmp_path / "store")
    (path,) = root.glob(pattern)
    data, chance = path.read_bytes(), random.Random(0)
    numbers = [at + len(b'"format":') for at in range(len(data)) if data.startswith(b'"format":', at)]
    damages = [(at, 3) for at in numbers] + [
        (at, chance.randrange(8)) for at in range(0, min(len(data), 450), 3)
    ]
    for damage in damages:
        path.write_bytes(flipped(data, *damage))
        study = Study(root)
        assert study.name == "study" and "second" in {run.name for run in study._current().runs()}


def test_a_setting_of_format_1_that_is_damaged_costs_only_itself(tmp_path, caplog):
    root = shutil.copytree(FIRST_RELEASE / "folder", tmp_path / "store")
    (path,) = root.glob("*/settings/*")
    path.write_bytes(path.read_bytes().replace(b"non_embedding", b"non_embeddinf"))
    settings = Study(root).settings
    assert (settings.params_convention, settings.classes) == (None, 10)
    assert "damaged setting (params_convention" in caplog.text


@pytest.mark.parametrize("name", [b"GPT_val\xffloss", b"", None], ids=["one byte", "emptied", "deleted"])
def test_a_study_whose_name_is_damaged_is_listed_and_mended(tmp_path, name):
    store = open_store(tmp_path)
    store.append("GPT_val/loss", [run(), *points("a", [1])])
    (path,) = tmp_path.glob("*/name")
    path.unlink() if name is None else path.write_bytes(name)
    assert store.studies() == [path.parent.name]
    assert len(Study(store).table()) == 1
    open_store(tmp_path).append("GPT_val/loss", points("a", [2]))
    assert store.studies() == ["GPT_val/loss"]


def test_a_damaged_fit_or_lease_counts_as_missing(tmp_path):
    store, data = open_store(tmp_path), random.Random(0).randbytes(40)
    store.publish("s", "fit", data)
    store.acquire("s", "key", "holder", 60)
    (fit,), (lease,) = tmp_path.glob("*/fits/*"), tmp_path.glob("*/leases/*/*")
    content = fit.read_bytes()
    for position in range(len(content)):
        fit.write_bytes(flipped(content, position, position % 8))
        assert (found := store.fetch("s", "fit")) is None or found.data == data
    lease.write_bytes(lease.read_bytes().replace(b'"expires":1', b'"expires":9'))
    assert store.leases("s") == []


@pytest.mark.parametrize("revision", ["1", "9", "q"])
def test_damage_in_a_database(new_address, revision):
    store = open_store(new_address("sqlite"))
    store.append("s", [run(), *points("a", [1, 2])])
    store.publish("s", "fit", b"abc")
    with closing(sqlite3.connect(store.address.removeprefix("sqlite:///"))) as connection, connection:
        connection.execute("UPDATE advisor_version SET version_num = ?", [revision])
        connection.execute("UPDATE advisor_fits SET data = ?", [b"abd"])
        connection.execute("UPDATE advisor_records SET line = replace(line, '\"seen\":2', '\"seen\":3')")
    assert Study(store.address).table().seen.tolist() == [1]
    assert store.fetch("s", "fit") is None
