"""Runs that one law cannot describe get no advice."""

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor.api.report import build_report
from benchmarks.sweeps import tables
from tests.synthetic import sweep


def two_tasks(factor, shift=1.3):
    other = sweep(seed=1).assign(run=lambda x: x.run + "b", loss=lambda x: factor * x.loss)
    return pd.concat([sweep(), other.assign(params=shift * other.params)], ignore_index=True)


@pytest.mark.parametrize("runs", [two_tasks(0.5), two_tasks(0.7, 1.05), two_tasks(0.1, 1)])
def test_two_tasks_in_one_table_get_no_advice(runs):
    fit = advisor.fit(runs)
    for ask in (
        lambda: fit.recommend(1e9),
        lambda: fit.frontier(1e9),
        lambda: advisor.plan(runs, unique=1e9),
    ):
        with pytest.raises(advisor.NotEnoughData, match="give each its own table"):
            ask()
    said = fit.predict(runs.params, runs["unique"], runs.seen)
    assert runs.loss.between(said.low, said.high).mean() > 0.85
    assert [finding.code for finding in fit.findings] == ["runs-disagree"]


def test_a_live_run_is_not_told_the_length_that_suits_another_task():
    begun = pd.DataFrame(
        [{"run": "live", "params": 1e9, "unique": 1e8, "planned": 64e8, "seen": 0, "loss": 11}]
    )
    assert advisor.advise(begun, advisor.fit(sweep())).early_word
    assert not advisor.advise(begun, advisor.fit(two_tasks(0.5))).early_word


def test_the_report_of_two_tasks_shows_their_runs_and_says_why_it_advises_nothing():
    assert "give each its own table" in build_report(two_tasks(0.5)).answer.sentences[0]


def test_the_task_with_the_lower_loss_is_not_taken_for_the_better_setting():
    runs = two_tasks(0.85, 1).assign(**{"config.dataset_name": np.repeat(["books", "code"], 120)})
    with pytest.raises(advisor.NotEnoughData, match="give each dataset_name its own table"):
        advisor.fit(runs)


@pytest.mark.parametrize("name", ["everyday", "finetunes", "small_mlps"])
def test_other_peoples_unrelated_runs_are_refused(data, name):
    with pytest.raises(advisor.NotEnoughData, match="one law cannot describe them"):
        advisor.fit(pd.read_csv(data / f"lone/{name}.csv.gz")).recommend(1e4)


@pytest.mark.parametrize("name", ["arm_onecycle", "arm_once", "rings_cosine"])
def test_a_steep_or_noisy_sweep_is_not(name):
    assert not advisor.fit(pd.read_csv(tables.files_in(tables.TUNING)[name])).evidence.disagreement


@pytest.mark.parametrize("law", ["auto", "penalty2"])
def test_a_setting_that_shifts_some_runs_is_forecast_at_its_best_value(law):
    runs = sweep()
    plain = np.random.default_rng(0).random(len(runs)) < 0.6
    mixed = runs.assign(loss=runs.loss * (1 + 0.1 * plain), **{"config.augment": ~plain})
    fit = advisor.fit(mixed, law, draws=0)
    assert "the answers are for augment=True" in fit.findings[-1].message
    assert fit.predict(runs.params, runs["unique"], runs.seen).loss == pytest.approx(runs.loss, rel=0.025)
