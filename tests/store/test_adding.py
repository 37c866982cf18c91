"""Study.add: only what is new, all or nothing."""

import tempfile
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor import AdvisorError, Study
from advisor.data.records import Observation
from advisor.store.adding import Added, add_table
from tests.store.examples import lines, points, run


def table(**columns):
    rows = {
        "run": ["b", "b", "b", "a", "a"],
        "params": [2e6] * 3 + [1e6] * 2,
        "unique": 100.0,
        "seen": [100.0, 200, 300, 100, 200],
        "loss": [3.0, 2.5, 2.6, 3.2, np.nan],
    }
    return pd.DataFrame(rows | columns)


def test_every_column_survives_and_adding_twice_adds_nothing(store):
    full = table(
        lr=0.1,
        train_loss=[1, np.nan, 2, 3, 4],
        seconds=np.arange(5.0),
        planned=300.0,
        schedule="cosine",
        status=["finished"] * 3 + ["diverged"] * 2,
        recipe="wd",
        **{"unit": "examples", "classes": 10, "devices": 8.0, "config.lr": 0.5, "config.act": "gelu"},
    )
    study = Study(store, "s")
    assert study.add(full) == Added(2, 5)
    pd.testing.assert_frame_equal(study.table(), full, check_like=True)
    assert (study.settings.unit, study.settings.classes) == ("examples", 10)
    before = lines(store)
    assert Study(store, "s").add(full.sample(frac=1, random_state=0)) == Added(0, 0)
    assert lines(store) == before


@given(st.lists(st.lists(st.integers(0, 4), min_size=1), min_size=1, max_size=4), st.booleans())
def test_overlapping_parts_add_up_to_their_union(parts, named):
    rows = table() if named else table().drop(columns="run")
    union = rows.iloc[sorted({row for part in parts for row in part})]
    with tempfile.TemporaryDirectory() as folder:
        study = Study(folder, "s")
        added = [study.add(rows.iloc[part]) for part in parts]
        stored = study.table()
    assert sum(each.observations for each in added) == len(stored) == len(union)
    assert sum(each.runs for each in added) == stored.run.nunique()
    assert stored.run.nunique() == (union.run.nunique() if named else len(union))
    np.testing.assert_array_equal(np.sort(stored.loss), np.sort(union.loss))


def test_a_run_that_went_on_gains_its_rows_and_an_old_export_undoes_nothing(study):
    early = table(status="running", planned=250)[:2]
    study.add(early)
    assert study.add(table(status="finished", planned=300, schedule="wsd")[:3]) == Added(0, 1)
    assert study.add(early) == Added(0, 0)
    assert study.runs()[["status", "planned", "schedule"]].to_numpy().tolist() == [["finished", 300, "wsd"]]


@pytest.mark.parametrize(
    "other",
    [{"loss": 9.0}, {"params": 5e6}, {"recipe": "other"}, {"seen": [400, 500, 600, 400, 500]}],
    ids=lambda other: next(iter(other)),
)
def test_another_run_of_the_same_name_is_kept_apart(study, other):
    first = {"recipe": "first", "status": "finished"}
    study.add(table(**first))
    assert study.add(table(**first | other)) == Added(2, 5)
    assert study.add(table(**first | other)) == Added(0, 0)
    assert study.runs().run.tolist() == ["b", "a", "b (2)", "a (2)"]


def test_a_run_that_fell_silent_takes_the_end_that_a_later_table_gives(study, monkeypatch):
    study.add(table(status="running")[:3])
    monkeypatch.setattr(time, "time", lambda: 1e10)
    assert study.runs().status.tolist() == ["failed"]
    study.add(table(status="finished")[:3])
    assert study.runs()[["status", "reason"]].to_numpy().tolist() == [["finished", None]]


def test_labels_survive_a_second_import(study):
    study.add(table(recipe="old"))
    study.exclude("a")
    study.relabel("b", name="best", recipe="new")
    assert study.add(table(recipe="old")) == study.add(study.table()) == Added(0, 0)
    assert set(study.table().run) == {"best"}


def test_two_imports_at_once_store_each_run_once(study):
    other = Study(study.store.address, "s")
    study.add(table())
    add_table(other.history, table())  # it has not seen the first
    assert len(study.table()) == 5


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (table(unit="examples"), "counts data in tokens"),
        (table(unit=["tokens"] * 4 + ["examples"]), "different unit"),
        (table(classes=7), "has classes=10, not 7"),
        (table(status=["finished"] * 3 + ["great"] * 2), "status is one of .* not 'great'"),
        (table(unique=[1, 1, 1, 1, -1]), "unique must be a positive number"),
        (table(planned=[1, 1, 1, 0, 0]), "planned"),
        (table(loss="high"), "loss must hold numbers"),
        (table().drop(columns="seen"), "lacks seen"),
        (pd.DataFrame(), "lacks params"),
        ([1, 2], "expected a DataFrame"),
    ],
)
def test_a_table_that_is_refused_changes_nothing(study, bad, message):
    study.configure(unit="tokens", classes=10)
    before = lines(study.store)
    with pytest.raises(AdvisorError, match=message):
        study.add(bad)
    assert lines(study.store) == before


def test_a_public_sweep_comes_back_unchanged(study, data):
    sweep = pd.read_csv(data / "curves" / "datablations_c4.csv")
    study.add(sweep)
    columns = ["run", "params", "unique", "seen", "loss", "planned", "schedule"]
    stored, given = (t[columns].sort_values(columns, ignore_index=True) for t in (study.table(), sweep))
    pd.testing.assert_frame_equal(stored, given, check_dtype=False, check_exact=True)


def test_a_log_is_known_again_under_more_or_less_of_its_path(study):
    log = table()[:3]
    study.add(log[:2].assign(run="logs/version_0"))
    assert study.add(log.assign(run="exp1/logs/version_0")) == Added(0, 1)
    assert study.add(log.assign(run="version_0")) == Added(0, 0)
    assert study.add(log.assign(run="exp2/logs/version_0", loss=log.loss + 1)) == Added(1, 3)
    assert study.add(log.assign(run="a twin")) == Added(1, 3)


@pytest.mark.parametrize("loss", [1 / 3, 0.333333333333], ids=["exact", "rounded"])
def test_a_log_that_brings_a_metric_to_a_live_run_doubles_no_row(study, loss):
    record = run().revised(name="x")
    study.store.append("s", [record, *points("a", [1, 2], 1 / 3)])
    log = {"run": "x", "params": record.params, "unique": record.unique, "seen": [1, 2], "loss": loss}
    f1, recall = (pd.DataFrame(log | {name: 0.5}) for name in ("metric.f1", "metric.recall"))
    assert [study.add(each) for each in (f1, recall, f1)] == [Added(0, 2), Added(0, 2), Added(0, 0)]
    rows = study.table()[["seen", "loss", "metric.f1", "metric.recall"]].to_numpy().tolist()
    assert rows == [[1, 1 / 3, 0.5, 0.5], [2, 1 / 3, 0.5, 0.5]]


def test_a_stored_import_of_a_live_runs_result_counts_once(study):
    imported = Observation(attempt="a", seen=1, loss=3.0, metrics={"f1": 0.5, "recall": 0.6}, recorded=None)
    study.store.append("s", [run(), *points("a", [1]), imported])
    assert study.table()["metric.f1"].tolist() == [0.5]


def test_a_run_with_a_score_and_no_finite_loss_is_known_again(study):
    log = table(loss=np.nan, loss_name="val_loss", score=0.5, score_name="val_acc")
    assert [study.add(log), study.add(log)] == [Added(2, 5), Added(0, 0)]
