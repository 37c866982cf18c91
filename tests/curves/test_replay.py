import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import advisor
from advisor import Verdict
from advisor.advice.stopping.cooldown import CooldownOptions
from advisor.advice.stopping.hindsight import Judged, overfitted, patience_stop
from advisor.advice.stopping.judge import judge
from advisor.advice.stopping.options import Options
from advisor.api import replay as replaying
from advisor.api.replay import in_turn, replay
from advisor.api.tables import load_runs
from advisor.data.curves import rows_of, split_curves
from benchmarks.sweeps.tables import TUNING, files_in
from benchmarks.training.simulated_runs import simulated
from tests.curves.runs import falling, noisy, overfitting, study, table


def small_study():
    runs = study()
    return runs[runs.run.isin(["r0", "r3", "r6", "r9"])]


def verdicts(curve, study):
    counts = range(len(curve.seen) + 1)
    return [(count, judge(rows_of(curve, slice(count)), study)) for count in counts]


def said(rows, run):
    curve, fit = next(turn for turn in in_turn(load_runs(rows)) if turn[0].run == run)
    return [(x.verdict, x.reason, x.final, x.best, x.early_word) for _, x in verdicts(curve, fit)]


@pytest.mark.parametrize("factor", [0.5, 20, np.nan])
def test_later_rows_cannot_change_an_earlier_verdict(factor):
    rows = small_study()
    later = (rows.run == "r9") | ((rows.run == "r6") & (rows.seen > 12 * rows["unique"]))
    before, after = said(rows, "r6"), said(rows.assign(loss=rows.loss.mask(later, rows.loss * factor)), "r6")
    assert before[:13] == after[:13]
    assert before[13] != after[13]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=20), st.integers(1, 5))
def test_patience_counts_validations_since_the_best(loss, patience):
    waits = [row - int(np.argmin(loss[: row + 1])) for row in range(len(loss))]
    expected = waits.index(patience) if patience in waits else len(loss) - 1
    assert patience_stop(np.array(loss, dtype=float), patience) == expected


@pytest.mark.parametrize(("stop", "expected"), [(0, (0.8, 0.5, 0)), (3, (0.2, 0, 0.4))])
def test_outcomes(stop, expected):
    outcome = Judged.of(split_curves(table([3, 2.005, 2, 2.2, 2.4]))[0]).outcome(stop)
    assert (outcome.saved, outcome.regret, outcome.waste) == pytest.approx(expected)


def test_recipes_are_replayed_apart_and_a_diverged_run_is_shown():
    broken = table(np.r_[falling(8), [np.nan] * 4], run="b", recipe="y")
    runs = replay(pd.concat([table(overfitting(), run="a", recipe="x"), broken])).runs
    assert [(run.run, run.advisor.saved > 0) for run in runs] == [("a", True), ("b", True)]
    assert (runs[1].verdict, runs[1].advisor.epoch) == (Verdict.DIVERGED, 9)


def test_the_command(cli, tmp_path):
    small_study().to_csv(tmp_path / "runs.csv", index=False)
    text = cli("replay", tmp_path / "runs.csv")
    assert text.status == 0
    assert all(word in text.out for word in ("r9", "patience 5", "compute saved"))
    result = json.loads(cli("replay", tmp_path / "runs.csv", "--json", "--patience", 4).out)
    ours, patient = result["rules"]
    assert [run["run"] for run in result["runs"]] == ["r0", "r3", "r6", "r9"]
    assert ours["regret"] < 0.005 and ours["compute_saved"] > patient["compute_saved"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [((), "needs curves"), (("--patience", 0), "patience"), (("--tolerance", 2), "share")],
)
def test_the_command_names_bad_input(cli, tmp_path, options, message):
    study().groupby("run").tail(1).to_csv(tmp_path / "ends.csv", index=False)
    outcome = cli("replay", tmp_path / "ends.csv", *options)
    assert outcome.status == 2 and message in outcome.err


def test_no_alarm_on_real_runs_that_recover_as_the_rate_decays(data):
    turns = in_turn(load_runs(pd.read_csv(data / "curves" / "slowrun.csv")))
    assert Verdict.COUNTERPRODUCTIVE not in {
        advice.verdict for turn in turns for _, advice in verdicts(*turn)
    }


def test_less_waste_than_patience_on_real_runs(data):
    ours, patient = replay(
        pd.read_csv(data / "curves" / "kjv_cosine.csv").query("params < 1e4"), patiences=[1]
    ).rules
    assert ours.regret < 0.005 and ours.waste < patient.waste / 2


def test_stops_save_most_of_a_tuning_sweep_and_give_up_little():
    runs = pd.read_csv(files_in(TUNING)["teacher_constant"]).drop(columns="recipe", errors="ignore")
    ours = replay(runs).rules[0]
    assert ours.compute_saved > 0.7 and ours.regret < 0.002 and ours.wrong_stops <= 1


@pytest.mark.parametrize("seed", range(4))
def test_a_replay_gives_what_advise_says_of_each_prefix(seed):
    rows = simulated(seed).drop(columns=["score"] if seed % 2 else [])
    rows = rows[rows.run.isin(rows.run.unique()[-3:])].groupby("run").head(70)
    rows["loss"] -= (seed == 3) * rows.loss.median()
    replayed = replay(rows).runs
    for run, (curve, known) in zip(replayed, in_turn(load_runs(rows)), strict=True):
        said = [advice for _, advice in verdicts(curve, known)][1:]
        stop = next((row for row, advice in enumerate(said) if advice.should_stop), len(said) - 1)
        assert (run.verdict, run.reason) == (said[stop].verdict, said[stop].reason)
        told = [advice for _, advice in verdicts(curve, known)[: stop + 2] if advice.early_word]
        assert run.epochs_to_plan == (told[0].epochs_to_plan if told else None)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (table([3, 2, 2.03]), True),
        (table([3, 2, 2.01]), False),
        (table(noisy(overfitting(), 0.002)), True),
        (table([3, 2, 2.5], epochs=1), False),
        (table(np.r_[falling(20), 4]), False),
        (table([3, 2, 2.5], score=[0.6, 0.7, 0.8], score_name="val_acc"), False),
        (table([3, 2, 1.9], score=[60, 80, 78.5], score_name="val_acc"), True),
        (table([np.nan] * 3), False),
    ],
)
def test_a_run_has_overfitted_if_it_ends_clearly_worse_than_its_best(rows, expected):
    assert overfitted(split_curves(rows)[0]) is expected


def test_noise_seldom_passes_for_overfitting():
    flat = (table(noisy(np.full(40, 2.0), 0.03, seed)) for seed in range(100))
    assert sum(overfitted(split_curves(rows)[0]) for rows in flat) < 10


def test_it_shows_the_cooldown_that_a_live_run_would_have_begun(cli, tmp_path):
    rows = pd.concat(
        [table(overfitting(harm=0.05), run="a", recipe="x"), table(falling(), run="b", recipe="y")]
    )
    overfits, healthy = replay(rows).runs
    live, curve = Options(cooldown=CooldownOptions(automatic=True)), split_curves(rows)[0]
    said = (judge(rows_of(curve, slice(count)), None, live).cooldown for count in range(1, 41))
    assert overfits.cooldown == next(x for x in said if x and x.moment == "now")
    assert healthy.cooldown is None
    rows.to_csv(tmp_path / "runs.csv", index=False)
    assert f"epochs {overfits.cooldown.start_epoch:g}-" in cli("replay", tmp_path / "runs.csv").out


def test_a_large_sweep_is_refitted_seldom_and_judged_as_well(monkeypatch):
    exact, fits = replay(study()), []
    monkeypatch.setattr(replaying, "REFIT_EVERY_RUN_UP_TO", 5)
    monkeypatch.setattr(replaying, "fit", lambda *x, **more: fits.append(1) or advisor.fit(*x, **more))
    sparse = replay(study())
    assert len(fits) <= 5
    assert [run.advisor for run in sparse.runs] == [run.advisor for run in exact.runs]
    assert any(run.early_word_epoch == 0 for run in sparse.runs)
