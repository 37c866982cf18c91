"""From records to runs: lineage, labels, counts and units."""

import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor import AdvisorError, Study
from advisor.data.records import Configure, Label, Observation
from advisor.store import open_store
from tests.store.examples import points, read, run


def curve(study):
    return study.table()[["seen", "loss"]].to_numpy().tolist()


def test_a_requeued_job_whose_old_copy_is_still_writing(store):
    old_copy, study = open_store(store.address), Study(store, "s")
    first = run(status="running", started=time.time() + 100)  # its clock runs ahead, too
    old_copy.append("s", [first, *points("a", [1, 2, 3], loss=1)])
    resumed = run(attempt="b", parent="a", resumed_at=2, status="running")
    store.append("s", [resumed, *points("b", [3], loss=2)])
    old_copy.append("s", [*points("a", [4, 5], loss=1), first.revised(status="preempted")])
    store.append("s", points("b", [4], loss=2))
    assert curve(study) == [[1, 1], [2, 1], [3, 2], [4, 2]]
    assert study.runs()[["status", "attempts"]].to_numpy().tolist() == [["running", 2]]
    assert sum(isinstance(record, Observation) for record in read(store)) == 7


def test_resuming_from_older_checkpoints(study):
    def resume(attempt, parent, at, seen, loss):
        study.store.append(
            "s", [run(attempt=attempt, parent=parent, resumed_at=at), *points(attempt, seen, loss)]
        )
        return curve(study)

    resume("a", None, 0, [1, 2, 3], 1)
    assert resume("b", "a", 3, [3, 4], 2) == [[1, 1], [2, 1], [3, 2], [4, 2]]
    assert resume("c", "a", 1.5, [2], 3) == [[1, 1], [2, 3]]
    assert resume("d", "b", 4, [], 4) == [[1, 1], [2, 1], [3, 2], [4, 2]]
    assert resume("e", "not in this store", 8, [9], 5) == [[1, 1], [2, 1], [3, 2], [4, 2], [9, 5]]
    assert study.runs().points.tolist() == [4, 1]


def sweep_records():
    first, second = (
        run(started=1.0, status="running"),
        run(attempt="b", parent="a", resumed_at=2, started=2.0),
    )
    return [
        *(first, second, second.revised(status="finished", planned=4), run("c", started=3.0)),
        *(*points("a", [1, 2, 3], 1), *points("b", [3, 4], 2), *points("c", [1, 2], float("nan"))),
        *(Label(run="c", excluded=True, clock=1), Label(run="c", excluded=False, clock=2)),
        *(Label(run="a", recipe="x", clock=3, id="1"), Label(run="a", recipe="y", clock=3, id="2")),
        *(Configure(changes={"classes": 5}, clock=1), Configure(changes={"classes": 6}, clock=2)),
    ]


@given(st.permutations(sweep_records() * 2), st.integers(1, 12))
def test_neither_order_nor_repeats_nor_refreshes_change_the_table(records, step):
    with tempfile.TemporaryDirectory() as folder:
        study = Study(folder, "s")
        for start in range(0, len(records), step):
            study.store.append("s", records[start : start + step])
            study.refresh()
            study.history.runs()
        table = study.table()
    assert table.seen.tolist() == [1, 2, 3, 4, 1, 2]
    np.testing.assert_array_equal(table.loss, [1, 1, 2, 2, np.nan, np.nan])
    assert table.iloc[0][["recipe", "status", "planned", "classes"]].tolist() == ["y", "finished", 4, 6]


@pytest.mark.parametrize("order", [1, -1])
def test_a_point_that_is_recorded_again_is_filled_in(study, order):
    first = Observation(attempt="a", seen=1, loss=None, has_loss=False, score=0.5, recorded=1)
    second = Observation(attempt="a", seen=1, loss=2, score=0.5, metrics={"f1": 0.4}, recorded=2)
    for record in [run(score_name="acc", mode="max"), first, second][::order]:
        study.store.append("s", [record])
        study.runs()
    assert study.table()[["seen", "loss", "score", "metric.f1"]].to_numpy().tolist() == [[1, 2, 0.5, 0.4]]


def test_a_requeue_may_correct_what_was_estimated(study):
    first = run(unique=90, unique_source="estimated", config={"seen_per_step": 9}, status="preempted")
    second = run(attempt="b", parent="a", resumed_at=1, unique_source="pass", config={"seen_per_step": 10})
    study.store.append("s", [first, *points("a", [1, 2], 1), second, *points("b", [2], 2)])
    assert curve(study) == [[1, 1], [2, 2]] and study.runs().unique.tolist() == [100]
    study.store.append("s", [Label(run="b", excluded=True)])
    assert study.table().empty


def test_a_refresh_opens_no_file_of_a_run_that_has_ended(study):
    with open_store(study.store.address) as ended:
        ended.append("s", [run(), *points("a", [1])])
    (path,) = study.store.root.rglob("*.jsonl")
    assert study.refresh() == 2
    path.unlink()
    path.mkdir()  # opening it would fail
    study.store.append("s", [run("b")])
    assert (study.refresh(), study.refresh()) == (1, 0)


def test_exclude_include_and_relabel(store):
    study, other = Study(store, "s"), Study(store.address, "s")
    store.append("s", [run(), run("b").revised(name="nice"), *points("a", [1]), *points("b", [1])])
    study.exclude("nice", reason="bad node")
    assert other.table().run.tolist() == ["a"]
    assert other.runs().excluded.dropna().tolist() == ["bad node"]
    other.include("b")
    other.relabel("a", "nice", recipe="dropout")
    other.relabel("a", name="first")
    assert study.table()[["run", "recipe"]].to_numpy().tolist() == [["first", "dropout"], ["nice", "dropout"]]


def test_a_label_overrides_one_from_a_clock_that_runs_ahead(study):
    study.store.append(
        "s", [run(), *points("a", [1]), Label(run="a", excluded=True, clock=2 * time.time_ns())]
    )
    study.include("a")
    assert len(study.table()) == 1


def test_a_bad_label_changes_nothing(study):
    study.store.append("s", [run("alpha"), run("beta")])
    for change, message in [
        (lambda: study.exclude("alpha", "betta"), "did you mean 'beta'"),
        (lambda: study.exclude(), "at least one"),
        (lambda: study.relabel("alpha"), "`recipe=` or `name=`"),
        (lambda: study.relabel("alpha", name="beta"), "another run"),
        (lambda: study.relabel("alpha", "beta", name="c"), "one at a time"),
    ]:
        with pytest.raises(AdvisorError, match=message):
            change()
    assert len(read(study.store)) == 2


def test_runs_of_one_name_stay_apart(study):
    names = ["x", "x", "x (2)", "x"]
    study.store.append("s", [run(str(i), started=i).revised(name=name) for i, name in enumerate(names)])
    assert study.runs().run.tolist() == ["x", "x (3)", "x (2)", "x (4)"]


@pytest.mark.parametrize(
    ("convention", "counts"), [(None, [100, 7]), ("trainable", [10, 7]), ("non_embedding", [70, 7])]
)
def test_the_params_convention_is_chosen_when_reading(study, convention, counts):
    counted = run(params=100, trainable_params=10, embedding_params=30)
    study.store.append("s", [counted, run("b", params=7), *points("a", [1]), *points("b", [1])])
    study.configure(params_convention=convention)
    assert study.table().params.tolist() == counts


def test_a_run_in_another_unit_that_arrives_late_is_set_aside(study):
    study.configure(unit="tokens", classes=100)
    late = [
        Configure(changes={"unit": "examples", "classes": 10}),
        run("b", unit="examples"),
        *points("b", [1]),
    ]
    study.store.append("s", [run(unit="tokens"), *points("a", [1]), *late])
    assert study.table().run.tolist() == ["a"]
    assert study.runs().excluded.dropna().tolist() == ["counted in examples, but the study is in tokens"]
    assert (study.settings.unit, study.settings.classes) == ("tokens", 100)


def test_measured_flops_factors_serve_until_one_is_set(study):
    study.store.append("s", [run(str(f), unit="examples", flops_factor=f) for f in (10, 20, 90)])
    assert study.settings.flops_factor == 20
    assert study.configure(flops_factor=50).flops_factor == 50


@pytest.mark.parametrize(
    ("hours_ago", "status"),
    [
        ([0.6, 0.59, 0.58], "running"),
        ([2.0, 1.99, 1.98], "failed"),
        ([20, 15, 10], "running"),
        ([10, 9.99], "running"),
        ([60], "failed"),
    ],
)
def test_a_killed_run_stops_counting_as_running(study, hours_ago, status):
    started, *heard = (time.time() - 3600 * hours for hours in hours_ago)
    rows = [Observation(attempt="a", seen=seen, loss=1, recorded=at) for seen, at in enumerate(heard)]
    study.store.append("s", [run(status="running", started=started), *rows])
    assert study.runs().status.tolist() == [status]


def test_an_empty_study_has_the_columns(study):
    assert list(study.table()) == ["run", "params", "unique", "seen", "loss"]
    assert study.runs().empty
    study.store.append("s", [run()])
    assert study.table().empty
    assert study.runs().points.tolist() == [0] and pd.isna(study.runs().loss[0])


def test_writing_loads_neither_pandas_nor_sqlalchemy(tmp_path):
    script = f"""
import sys
from advisor.data.records import Run
from advisor.store import open_store, outbox, study_settings
store = open_store({str(tmp_path)!r})
study_settings.configure(store, "s", {{"unit": "tokens"}})
box = outbox.Outbox(store, "s")
box.put(Run(params=1, unique=1))
assert box.close(30)
assert not {{"pandas", "sqlalchemy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(read(open_store(tmp_path))) == 1
