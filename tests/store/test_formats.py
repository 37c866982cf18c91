"""Stores of the first release must always open, and those of later ones are refused by name.

first_release/ holds one study, written by version 0.1.0 to each kind of store. Never regenerate it.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from advisor import Study
from advisor.data.records import FORMAT, NewerFormat
from advisor.data.settings import Settings, Size
from advisor.store import open_store, schema
from tests.store.examples import points, read, run

FIRST_RELEASE = Path(__file__).parent / "first_release"


def execute(store, script):
    if store.address.startswith("sqlite"):
        with closing(sqlite3.connect(store.address.removeprefix("sqlite:///"))) as connection:
            connection.executescript(script)
    else:
        with psycopg.connect(store.address) as connection:
            connection.execute(script)


def test_a_store_of_the_first_release_opens_and_takes_new_records(store, kind):
    if kind == "folder":
        shutil.copytree(FIRST_RELEASE / "folder", store.root)
    else:
        execute(store, (FIRST_RELEASE / f"{kind}.sql").read_text())
    study = Study(store)
    assert study.settings == Settings(
        unit="tokens",
        classes=10,
        ceiling=3.0,
        flops_factor=6.0,
        tolerance=0.01,
        target_unique=1e9,
        target_compute=1e20,
        sizes=(Size("small", 1000, {"width": 8}),),
        params_convention="non_embedding",
    )
    table = study.table()
    np.testing.assert_array_equal(table.loss, [3, 2.5, 2.3, 2.2, np.nan])
    assert table.iloc[3].to_dict() == {
        "run": "first",
        "params": 800,
        "unique": 100,
        "seen": 400,
        "loss": 2.2,
        "planned": 400,
        "lr": 0.001,
        "train_loss": 1.5,
        "seconds": 40,
        "schedule": "cosine",
        "status": "finished",
        "recipe": "adamw",
        "unit": "tokens",
        "classes": 10,
        "devices": 2,
        "loss_name": "val_loss",
        "config.lr": 0.001,
        "config.width": 8,
        "config.tied": True,
        "config.act": "gelu",
    }
    assert table.iloc[4][["run", "recipe", "status"]].tolist() == ["second", "sgd", "diverged"]
    assert study.runs().excluded[2] == "bad node"
    assert store.fetch("study", "fit").data == b"opaque"
    assert not store.acquire("study", "claim", "another", 60)
    store.append("study", points("a2", [500]))
    assert len(study.table()) == 6


def test_a_newer_store_is_refused_by_name(store, kind):
    store.append("s", [run()])
    if kind == "folder":
        (store.root / "store.json").write_text('{"format": 99, "more": true}')
    else:
        execute(store, "UPDATE advisor_version SET version_num = '99'")
    for use in (lambda s: s.studies(), read, lambda s: s.append("s", [run("b")])):
        with pytest.raises(NewerFormat, match=r"format 99, which is newer.*pip install --upgrade") as refusal:
            use(open_store(store.address))
        assert store.location in str(refusal.value)


def test_a_newer_record_is_refused_and_not_skipped_as_damage(study):
    study.store.append("s", [run()])
    (path,) = study.store.root.rglob("*.jsonl")
    with path.open("a") as file:
        file.write(f'{{"kind":"unheard of","format":{FORMAT + 1}}}\n')
    with pytest.raises(NewerFormat, match=path.name):
        study.table()


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_migrations_build_todays_schema_beside_the_users_own(store):
    execute(
        store,
        "CREATE TABLE alembic_version (version_num TEXT); INSERT INTO alembic_version VALUES ('theirs')",
    )
    store.append("s", [run()])
    with store._database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert context.get_current_revision() == str(schema.REVISION)
        differences = compare_metadata(context, schema.metadata)
    assert [(change, table.name) for change, table in differences] == [("remove_table", "alembic_version")]
