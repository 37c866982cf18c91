"""Scores and other metrics from a Recorder to the table, and what a study refuses to mix."""

import math
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from advisor import AdvisorError, Recorder, Study
from advisor.store import StoreUnavailable
from advisor.store.adding import Added
from tests.store.examples import points, run


def train(study, *validations, **options):
    with Recorder(study.store, study.name, params=1000, unique=10, unit="examples", **options) as recorder:
        for epoch, values in enumerate(validations, start=1):
            recorder.record(10 * epoch, **values)
    return recorder


@pytest.mark.parametrize(
    ("options", "values", "expected"),
    [
        ({}, {"loss": 2}, [2, "val_loss", None, None, None]),
        (
            {},
            {"metrics": {"val_loss": 2, "train_acc": 1, "val_f1": 0.5}},
            [2, "val_loss", 0.5, "val_f1", "max"],
        ),
        ({"monitor": "val_loss"}, {"loss": 2, "metrics": {"val_f1": 0.5}}, [2, "val_loss", None, None, None]),
        ({"score": "val_acc"}, {"loss": 2}, [2, "val_loss", None, "val_acc", "max"]),
        ({"monitor": "val_acc"}, {"loss": 0.5}, [None, None, 0.5, "val_acc", "max"]),
        ({"monitor": "wer"}, {"metrics": {"wer": 0.5, "val_nll": -2}}, [-2, "val_nll", 0.5, "wer", "min"]),
        ({"monitor": "mine", "mode": "max"}, {"loss": 2, "score": 0}, [2, "val_loss", 0, "mine", "max"]),
        (
            {"monitor": "bpb", "score": "mine", "mode": "min"},
            {"loss": 2, "score": 1},
            [2, "bpb", 1, "mine", "min"],
        ),
    ],
)
def test_the_loss_and_the_score_are_told_apart(study, options, values, expected):
    curve = train(study, values, **options).curve
    row = study.table().iloc[0].dropna()
    assert [row.get(name) for name in ("loss", "loss_name", "score", "score_name", "mode")] == expected
    assert [curve.loss_name, curve.score_name, curve.mode] == [expected[1], *expected[3:]]


def test_a_score_needs_a_known_direction(study):
    with pytest.raises(AdvisorError, match="mode='max' or mode='min'"):
        train(study, score="mine")


def test_every_metric_survives_a_resume_an_export_and_an_import(store, tmp_path):
    study = Study(store, "s")
    first = train(study, {"loss": 3, "metrics": {"val_acc": 0.1, "b": -1, "matrix": np.ones(2)}}, planned=30)
    with Recorder(
        store, "s", params=1000, unique=10, unit="examples", planned=30, state=first.state_dict()
    ) as on:
        on.record(20, 2, metrics={"a": 0, "val_acc": 0.2})
        on.record(30, 1, metrics={"a": math.inf, "b": 5})
    table = study.table()
    expected = [[0.1, np.nan, -1], [0.2, 0, np.nan], [np.nan, np.nan, 5]]
    np.testing.assert_array_equal(table[["score", "metric.a", "metric.b"]], expected)
    np.testing.assert_array_equal(on.curve.score, table.score)
    assert study.runs()[["score", "best_score"]].to_numpy().tolist() == [[0.2, 0.2]]

    copy = Study(tmp_path / "copy", "s")
    copy.add(table.drop(columns=["score", "score_name", "mode", "metric.a", "metric.b"]))
    assert (copy.add(table), copy.add(table)) == (Added(0, 3), Added(0, 0))
    pd.testing.assert_frame_equal(copy.table(), table, check_like=True)


def test_a_validation_without_the_loss_is_no_divergence(study):
    both, score_only = {"metrics": {"val_loss": 2, "val_acc": 0.5}}, {"metrics": {"val_acc": 0.6}}
    recorder = train(study, score_only, both, {"metrics": {"other": 1}}, both, score_only)
    assert recorder.curve.seen.tolist() == [10, 20, 40]
    assert study.table().set_index("seen")["metric.other"].fillna(0).to_dict() == {10: 0, 20: 0, 30: 1, 40: 0}
    assert study.runs().status.tolist() == ["finished"]


def test_a_study_refuses_a_second_loss_from_runs_and_tables(study):
    train(study, monitor="a typo")  # it recorded nothing, so it settles nothing
    train(study, {"loss": 2})
    train(study, {"loss": 2}, monitor="eval/loss")
    train(study, {"loss": 0.5}, monitor="val_acc")
    with pytest.raises(AdvisorError, match="is val_loss, which cannot be compared with val_bpb"):
        train(study, monitor="val_bpb")
    with pytest.raises(AdvisorError, match="cannot be compared with test_loss"):
        study.add(study.table()[:1].assign(loss_name="test_loss", run="other"))
    assert len(study.table()) == 3


def test_a_second_loss_that_could_not_be_refused_is_set_aside(study, capsys):
    train(study, {"loss": 2}, name="first")
    train(study, {"metrics": {"val_acc": 0.5, "val_nll": 1}}, monitor="val_acc", name="late")
    assert "kept out of the study's fits" in capsys.readouterr().err
    assert study.runs().excluded[1] == "its loss is val_nll, but the study's is val_loss"
    study.include("late")
    assert study.table().run.tolist() == ["first", "late"]


def test_runs_that_could_not_be_refused_do_not_outvote_the_study(study):
    train(study, {"loss": 2}, name="first")
    for _ in range(2):
        train(study, {"metrics": {"val_acc": 0.5, "val_nll": 1}}, monitor="val_acc")
    assert study.table().run.tolist() == ["first"]


def test_the_loss_of_most_runs_is_the_studys(study):
    for started, name in enumerate(["odd", "val_loss", "val_loss"]):
        study.store.append(
            "s", [run(str(started), loss_name=name, started=started), *points(str(started), [1])]
        )
    assert study.table().run.tolist() == ["1", "2"]


@pytest.mark.parametrize("setting", ["classes", "ceiling"])
def test_a_run_cannot_change_what_the_losses_mean(study, setting, monkeypatch):
    train(study, **{setting: 10})
    with pytest.raises(AdvisorError, match=f"has {setting}=10, not 100.*advisor study --{setting}"):
        train(study, **{setting: 100})
    with monkeypatch.context() as outage:
        outage.setattr("advisor.live.membership.read_events", Mock(side_effect=StoreUnavailable))
        train(study, {"loss": 2}, name="late", **{setting: 100})
    assert getattr(study.settings, setting) == 10
    assert study.runs().excluded[1] == f"it has {setting}=100, but the study has 10"
    assert getattr(study.configure(**{setting: 100}), setting) == 100
    assert study.runs().excluded.isna().all()
