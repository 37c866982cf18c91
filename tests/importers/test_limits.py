"""Small files that unpack to more than the limit."""

import gzip
import json
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from advisor import AdvisorError
from advisor.importers.tables import read_table

SIZES = {"params": "1M", "unique": "1000"}


def aliases(folder, brackets):
    lines = ["l0: &l0 x"]
    for level in range(1, 10):
        items = [f"{key}: *l{level - 1}" if brackets == "{}" else f"*l{level - 1}" for key in "abcdefghi"]
        lines.append(f"l{level}: &l{level} {brackets[0]}{', '.join(items)}{brackets[1]}")
    (folder / "hparams.yaml").write_text("\n".join(lines))
    (folder / "metrics.csv").write_text("epoch,step,val_loss\n0,9,2")
    return folder


def text(folder, name, content):
    (folder / name).write_text(content)
    return folder / name


def parquet(folder, column, copies=1, **options):
    table = pa.table({f"c{number}": column for number in range(copies)})
    pq.write_table(table, folder / "runs.parquet", compression="zstd", store_schema=False, **options)
    return folder / "runs.parquet"


def long_text():
    return pa.DictionaryArray.from_arrays([0] * 80_000, ["x" * 100_000])


def gzipped(folder):
    (folder / "runs.csv.gz").write_bytes(gzip.compress(b"1,1,1,1\n" * 2**17) * 3000)
    return folder / "runs.csv.gz"


KEYS = [{f"key{number}": 1} for number in range(20_000)]
INPUTS = {
    "aliased lists": lambda folder: aliases(folder, "[]"),
    "aliased mappings": lambda folder: aliases(folder, "{}"),
    "keys in JSON": lambda folder: text(folder, "runs.json", json.dumps(KEYS)),
    "keys in JSON lines": lambda folder: text(folder, "runs.jsonl", "\n".join(map(json.dumps, KEYS))),
    "one wide row": lambda folder: text(folder, "runs.csv", "a,b" + "," * 20_000 + "\n1,2" * 20_000),
    "repeated text": lambda folder: parquet(folder, long_text()),
    "text in a list": lambda folder: parquet(folder, pa.ListArray.from_arrays([0, 80_000], long_text())),
    "blank columns": lambda folder: parquet(folder, pa.nulls(1_000_000, pa.int8()), copies=101),
    "gzip": gzipped,
}


@pytest.mark.parametrize("name", INPUTS)
def test_it_is_refused_before_it_is_unpacked(tmp_path, name):
    path = INPUTS[name](tmp_path)
    arrow = pa.default_memory_pool().max_memory()
    tracemalloc.start()
    try:
        with pytest.raises(AdvisorError, match="over the limit of 2 GB"):
            read_table(path, values=SIZES)
        assert tracemalloc.get_traced_memory()[1] + pa.default_memory_pool().max_memory() - arrow < 50e6
    finally:
        tracemalloc.stop()


def test_a_few_aliases_are_written_out(read, tmp_path):
    (tmp_path / "hparams.yaml").write_text("a: &shared {width: 8}\nb: *shared")
    table = read("epoch,step,val_loss\n0,9,2", "metrics.csv", values=SIZES).table
    assert table[["config.a.width", "config.b.width"]].iloc[0].tolist() == [8, 8]


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_text_is_read_in_any_encoding(tmp_path, encoding):
    table = pa.table(
        {"run": ["a", None, "b"], "epochs": [1, 2, 3], "loss": [3, 2, 1], "about": [{"x": "y"}] * 3}
    )
    options = {"use_dictionary": False, "column_encoding": {"run": encoding}, "row_group_size": 2}
    pq.write_table(table, tmp_path / "runs.parquet", **options)
    assert read_table(tmp_path / "runs.parquet", values=SIZES)["run"].tolist()[::2] == ["a", "b"]
