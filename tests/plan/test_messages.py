"""What the commands say of mistaken or unusual questions."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor.advice.tuning.confounds import find_confounds
from advisor.data.arrays import Points
from tests.synthetic import sweep


@pytest.fixture
def runs(tmp_path):
    sweep().to_csv(tmp_path / "runs.csv", index=False)
    return str(tmp_path / "runs.csv")


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        (["--money", "1000"], "give --data-price"),
        (["--unique", "1B", "--recipe", "x"], "leave out --recipe"),
        (["--unique", "1B", "--size", "small"], "--size NAME=PARAMS is 'small'"),
    ],
)
def test_an_error_names_the_option_that_fixes_it(cli, runs, options, fix):
    outcome = cli("recommend", runs, *options)
    assert outcome.status == 2 and fix in outcome.err


def test_the_best_so_far_states_its_data_where_that_is_less():
    table = sweep()
    fit, most = advisor.fit(table), table["unique"].max()
    assert fit.recommend(most).message.count("unique tokens") == 1
    assert fit.recommend(3 * most).message.count("unique tokens") == 2


def test_a_forecast_for_a_rate_far_from_those_tried_says_so(cli, tmp_path):
    table = sweep().filter(["params", "unique", "seen", "loss"])
    table = table.merge(pd.DataFrame({"config.lr": [3e-4, 1e-3, 3e-3]}), how="cross")
    table["loss"] *= 1 + 0.02 * np.log(table["config.lr"] / 1e-3) ** 2
    table.to_csv(tmp_path / "rates.csv", index=False)
    ask = ("predict", str(tmp_path / "rates.csv"), "--params", "100M", "--unique", "1B", "--epochs", "2")
    assert "lr=0.1 is far from what the runs tried" in cli(*ask, "--config", "lr=0.1").out
    assert "is far from" not in cli(*ask, "--config", "lr=0.004").out


def test_runs_that_are_left_out_are_counted_once():
    table = sweep()
    table.loc[:1, "loss"] = np.nan
    messages = [finding.message for finding in advisor.fit(table).findings]
    assert "The fit leaves out 2 diverged runs." in messages


def test_two_vocabularies_are_listed_as_plain_numbers():
    table = sweep()
    with pytest.raises(advisor.AdvisorError, match=r"different classes \(50257, 50432\)"):
        advisor.fit(table.assign(classes=np.where(table.index % 2, 50432.0, 50257.0)))


@pytest.mark.parametrize(
    ("ratio", "text"), [(1.2, "20.0% higher"), (30, "30 times"), (1e9, "a million times")]
)
def test_a_large_effect_of_a_setting_is_a_multiple(ratio, text):
    runs = Points.of(np.repeat([1e7, 1e8, 1e9], 4), 1e9, 1e9)
    (confound,) = find_confounds({"loss_kind": ["mean", "sum"] * 6}, runs, np.tile([0, np.log(ratio)], 6))
    assert text in confound.finding().message


def test_a_finished_run_is_told_what_happened_and_not_its_chance():
    epochs = np.arange(1, 41)
    rows = pd.DataFrame({"seen": epochs * 1e8, "loss": 2 + 2 * epochs**-0.4 + 0.03 * epochs})
    advice = advisor.advise(rows.assign(params=3e8, unique=1e8, planned=40e8, schedule="constant"))
    assert "ended clearly worse than its best" in advice.message


def test_a_study_names_other_classes_as_a_whole_number(tmp_path):
    study = advisor.Study(tmp_path, "lm")
    study.configure(classes=10)
    with pytest.raises(advisor.AdvisorError, match="classes=10, not 50432;"):
        study.add(sweep().assign(classes=50432.0))


def test_the_headline_says_when_the_runs_do_not_decide_it(fit):
    near, far = fit.recommend("400M", 1e18), fit.recommend("1T", 1e24)
    assert near.message.startswith(f"{near.headline}: loss") and "guess" not in near.headline
    assert far.headline.endswith("as a best guess")


@pytest.mark.parametrize(("command", "option"), [("recommend", "--compute"), ("plan", "--budget")])
def test_one_error_gives_the_whole_fix_for_hours_that_were_never_timed(cli, runs, command, option):
    error = cli(command, runs, "--unit", "examples", "--unique", "1B", "--gpu-hours", "2").err
    assert f"in FLOPs as {option}, together with --flops-factor" in error


def test_compute_is_written_with_a_power_of_ten():
    small = sweep(params=(1e3, 4e3, 2e4), unique=(1e4, 4e4, 2e5))
    assert "for 2.74e9 FLOPs" in advisor.fit(small).recommend(compute=2.74e9).message


def test_a_forecast_keeps_its_three_fields_and_prints_as_a_range():
    forecast = advisor.Forecast(loss=2.5, low=2.4, high=2.6)
    assert asdict(forecast) == {"loss": 2.5, "low": 2.4, "high": 2.6}
    assert str(forecast) == "2.500 (2.400-2.600)"
