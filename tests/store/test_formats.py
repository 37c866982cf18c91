"""Stores of the first release must always open, and those of later ones are refused by name.

first_release/ holds what version 0.1.0 wrote: one study in each kind of store, a store of resumed runs, and
states from its checkpoints. format_2/ holds a study with every field of that format. format_2_resumes/ holds
what version 0.2.0 wrote to each kind of store, with the tables that it read back. default_recipes/ holds five
Lightning runs of each release under an optimizer called Ranger. format_3/ holds mixtures and fine-tunes, with
resumes and a checkpoint's state. Never regenerate them.
"""

import io
import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import psycopg
import pytest

from advisor import Recorder, Study
from advisor.api.tables import select_runs
from advisor.data.records import FORMAT, NewerFormat
from advisor.data.settings import Settings, Size
from advisor.store import open_store
from advisor.store.adding import Added
from advisor.store.copying import Copied
from tests.store.examples import FIRST_RELEASE, points, read, run

RESUMES = FIRST_RELEASE.with_name("format_2_resumes")


def execute(store, script):
    if store.address.startswith("sqlite"):
        with closing(sqlite3.connect(store.address.removeprefix("sqlite:///"))) as connection:
            connection.executescript(script)
    else:
        with psycopg.connect(store.address) as connection:
            connection.execute(script)


def restore(store, kind, frozen):
    if kind == "folder":
        shutil.copytree(frozen / "folder", store.root)
    else:
        execute(store, (frozen / f"{kind}.sql").read_text())


def test_a_store_of_the_first_release_opens_and_takes_new_records(store, kind):
    restore(store, kind, FIRST_RELEASE)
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


@pytest.fixture
def resumes(tmp_path):
    return shutil.copytree(FIRST_RELEASE / "resumes", tmp_path / "resumes")


def resume(store, study, **options):
    state = json.loads((FIRST_RELEASE / "states.json").read_text())[study]
    options = {"params": 1000, "unique": 100, "unit": "examples", "planned": 400} | options
    return Recorder(store, study, state=state, **options)


def test_the_runs_that_the_first_release_hid_come_back(resumes):
    runs = Study(resumes, "cooldowns").runs().set_index("run")
    assert runs.points.to_dict() == {
        "trunk": 10,
        "cool2": 3,
        "cool5": 6,
        "cool8": 9,
        "done": 4,
        "done (2)": 1,
    }
    assert set(runs.status) == {"finished"}
    assert runs.branched_at.dropna().tolist() == [200, 500, 800]
    assert runs.params[["done", "done (2)"]].tolist() == [1000, 2000]


def test_a_checkpoint_of_the_first_release_resumes_its_run(resumes):
    with resume(resumes, "requeued") as run:
        run.record(300, 2.0)
    table = Study(resumes, "requeued").table()
    assert table.loss.tolist() == run.curve.loss.tolist() == [2.8, 2.6, 2.0] and set(table.run) == {"job"}


def test_a_checkpoint_of_the_first_release_gives_another_model_none_of_its_points(resumes):
    with resume(resumes, "requeued", params=2000) as run:
        run.record(300, 2.0)
    table = Study(resumes, "requeued").table().query("params == 2000")
    assert table.loss.tolist() == run.curve.loss.tolist() == [2.0] and table.warm_start.all()


def test_a_score_that_the_first_release_kept_as_a_loss(resumes):
    study = Study(resumes, "scored")
    assert study.table()[["loss", "score", "mode"]].to_numpy().tolist() == [
        [0.3, 0.3, "max"],
        [0.6, 0.6, "max"],
    ]
    with resume(resumes, "scored", monitor="val_acc") as run:
        run.record(300, metrics={"val_acc": 0.7, "val_loss": 1.0})
    assert study.table().score.tolist() == run.curve.score.tolist() == [0.3, 0.6, 0.7]
    np.testing.assert_array_equal(study.table().loss, [np.nan, np.nan, 1.0])


def test_a_run_of_the_first_release_that_is_still_writing(resumes):
    study = Study(resumes, "requeued")
    (log,) = resumes.glob("requeued-*/runs/*")
    lines = log.read_text().splitlines(keepends=True)
    log.write_text("".join(lines[:2]))
    Recorder(resumes, "requeued", params=5, unique=100, unit="examples", classes=10).close()
    assert study.runs().points.tolist() == [1, 0]
    log.write_text("".join(lines))
    assert study.runs().points.tolist() == [3, 0]


def test_a_store_of_format_2_opens_whole(store, caplog):
    frozen = Study(FIRST_RELEASE.with_name("format_2"))
    assert frozen.copy_to(store) == Copied("study", 11, 1, 1)
    study = Study(store)
    table = study.table()
    np.testing.assert_array_equal(table.loss, [np.nan, 2.5, 2.4, np.nan, 2.5, 2.2, 2.5, 2.3])
    assert (table.score == table.seen / 1000).all() and (table["metric.val_f1"] == table.seen / 2000).all()
    facts = ["run", "recipe", "trunk", "branched_at", "warm_start", "score_name", "mode", "classes"]
    assert study.runs()[facts].iloc[1].tolist() == [
        "resumed",
        "cooled",
        "trunk",
        200,
        True,
        "val_acc",
        "max",
        10,
    ]
    assert study.runs().trunk[2] == "trunk"
    assert study.history.runs()[0].record.claim == "claim//1000.0,100.0,300.0,0"
    assert store.fetch("study", "fit").data == b"opaque" and not caplog.text


def test_resumes_of_format_2_read_and_copy_as_their_release_read_them(store, kind, tmp_path, caplog):
    restore(store, kind, RESUMES)
    Study(store).copy_to(tmp_path / "copy")
    for study in (Study(store), Study(tmp_path / "copy")):
        for name, read_now in (("table", study.table()), ("runs", study.runs())):
            then, now = pd.read_csv(RESUMES / f"{name}.csv"), pd.read_csv(io.StringIO(read_now.to_csv()))
            pd.testing.assert_frame_equal(now[then.columns], then)
        assert study.settings.sizes == (Size("small", 1000, {"width": 8}),)
        assert study.store.fetch("study", "fit").data == b"opaque"
        assert not study.store.acquire("study", "claim", "another", 60)
    assert not caplog.text


def test_a_run_whose_name_format_2_masked_is_known_again(store, kind):
    restore(store, kind, RESUMES)
    study, state = Study(store), json.loads((RESUMES / "states.json").read_text())[kind]
    options = {"params": 1000, "unique": 10, "unit": "examples", "planned": 40}
    with Recorder(store, "study", name="attn_key=shared,lr=0.1", state=state, **options) as resumed:
        resumed.record(40, 3.0)
    runs = study.runs().query("run.str.startswith('attn_key')")
    assert runs[["run", "attempts", "status"]].to_numpy().tolist() == [[resumed.run.name, 3, "finished"]]
    imported = {"run": "route_key=sum", "recipe": "route_key=sum", "params": 500, "unique": 10, "seen": 10}
    assert study.add(pd.DataFrame([imported | {"loss": 3}])) == Added(0, 0)


@pytest.mark.parametrize("release", ["format_1", "format_2"])
def test_runs_under_default_recipes_are_pooled_with_their_values(release):
    table = Study(FIRST_RELEASE.with_name("default_recipes") / release).table()
    runs = select_runs(table)
    assert runs.recipe == "ranger-constant*" and len(runs.curves) == 5
    np.testing.assert_allclose(runs.config["weight_decay"], [0, 0.1, 0.012345, 0.3, 0.1], rtol=0.005)
    np.testing.assert_allclose(runs.config["dropout"], [0, 0, 0.2, 0, 0.25])
    assert set(table["config.hparams.weight_decay"].dropna()) == {3.0}


def test_a_store_of_format_3_opens_whole_and_its_checkpoint_resumes(store, caplog):
    frozen = FIRST_RELEASE.with_name("format_3")
    Study(frozen / "folder").copy_to(store)
    study = Study(store)
    for name, read_now in (("table", study.table()), ("runs", study.runs())):
        then, now = pd.read_csv(frozen / f"{name}.csv"), pd.read_csv(io.StringIO(read_now.to_csv()))
        pd.testing.assert_frame_equal(now[then.columns], then)
    assert study.runs().epochs.tolist() == [10, 7.5, 2, 20]
    assert study.curves().choice.tolist() == [None, None, "lab/bert + lora", None] and not caplog.text
    state = json.loads((frozen / "state.json").read_text())
    with Recorder(
        store, "study", params=1000, unit="tokens", sources=state["sources"], state=state
    ) as resumed:
        resumed.record(500, 2.0)
    assert study.runs()[["run", "points", "unique"]].iloc[0].tolist() == ["mixture", 5, 385]


@pytest.mark.parametrize(("written_in", "decay"), [(1, 0.1), (2, 0.1), (3, None)])
def test_only_earlier_formats_have_their_settings_read_from_a_recipes_name(study, written_in, decay):
    study.store.append("s", [run(recipe="adamw-cosine-wd0.1", format=written_in), *points("a", [100])])
    assert study.curves()[0].config.get("weight_decay") == decay
    study.add(study.table().filter(regex="^(?!config)").assign(base_model="bert"))
    (curve,) = study.curves()
    assert (curve.config.get("weight_decay"), curve.base_model) == (decay, "bert")
    assert study.history.runs()[0].record.format == FORMAT


def test_a_name_that_the_user_chose_says_nothing_of_regularisation(study):
    study.store.append("s", [run(recipe="base-cosine"), run("b", recipe="base-wd0.1", trainable_params=1)])
    assert study.runs().filter(like="config.").columns.empty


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
