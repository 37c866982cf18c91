"""What a run is told to do, and what it is not told for want of evidence."""

import re

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor import Verdict, advise
from advisor.advice.stopping.cooldown import CooldownOptions
from advisor.advice.stopping.hindsight import overfitted
from advisor.advice.stopping.judge import judge
from advisor.advice.stopping.options import Options
from advisor.api.replay import replay
from advisor.data.curves import split_curves
from advisor.live.alerts import Said, next_alert
from tests.curves.runs import falling, history, noisy, overfitting, table

EPOCHS = np.arange(1, 41)


def alerts_of(rows):
    said, alerts = Said(), []
    for count, advice in enumerate(history(rows), 1):
        said, alert = next_alert(said, advice, split_curves(rows[:count])[0])
        alerts += [alert] if alert else []
    return alerts


def test_a_run_that_ends_while_learning_fast_is_told_what_more_would_buy():
    rows = table([1.9, 1.7, 1.58], score=[0.25, 0.33, 0.38], score_name="accuracy")
    advice = advise(rows)
    assert (advice.verdict, advice.should_stop, advice.warns) == (Verdict.FINISHED, False, False)
    gain = re.search(r"\(max_epochs=6\) should raise accuracy by roughly ([\d.]+) points", advice.message)
    assert 2 < float(gain[1]) < 15 and "higher learning rate" in advice.action
    assert [(x.title, x.is_warning) for x in alerts_of(rows)] == [("Run could train longer", False)]


@pytest.mark.parametrize("short", [1, 0.99])
def test_a_run_that_ends_level_is_merely_finished(short):
    rows = table(2 + 2 * np.exp(-EPOCHS / 4))
    advice = advise(rows.assign(seen=rows.seen * short))
    assert (advice.verdict, advice.action) == (Verdict.FINISHED, None)


def test_a_run_with_validations_to_come_is_not_finished():
    assert advise(table(falling(200))[:198]).verdict != Verdict.FINISHED


def test_two_examples_of_150_are_no_harm():
    right = np.r_[120, 132, 138, 141, 143, 144, 144, 143, 143, [142] * 11]
    rows = table(np.full(20, np.nan), score=right / 150, score_name="accuracy").drop(columns="loss")
    few, many = rows.assign(validation_size=150), rows.assign(validation_size=150_000)
    assert not any(x.verdict == Verdict.COUNTERPRODUCTIVE or x.early_word or x.cooldown for x in history(few))
    assert [overfitted(split_curves(x)[0]) for x in (few, many)] == [False, True]


def test_a_large_fall_on_150_examples_is_harm():
    score = 0.9 - 0.3 * np.exp(-EPOCHS / 2) - 0.006 * EPOCHS
    rows = table(overfitting(harm=0.06), score=score, score_name="accuracy", validation_size=150)
    assert advise(rows[:25]).verdict == Verdict.COUNTERPRODUCTIVE


@pytest.mark.parametrize(
    ("saved", "action"),
    [
        (None, "Stop now, and use the weights of epoch 14 if you saved them."),
        ({14.01e6: "best.ckpt", 23e6: "last.ckpt"}, "Stop now and keep that checkpoint, best.ckpt."),
        (
            {14.5e6: "a.ckpt", 23e6: "b.ckpt"},
            "Stop now. Those weights were not saved; the best on disk is a.ckpt.",
        ),
        ({}, "Stop now. Those weights were not saved. Have the Trainer keep the best"),
    ],
)
def test_only_a_checkpoint_that_exists_is_kept_or_branched_from(saved, action):
    (curve,) = split_curves(table(overfitting())[:24])
    advice = judge(curve, None, Options(saved=saved, cooldown=CooldownOptions(checkpoints={})))
    assert advice.action.startswith(action) and advice.cooldown is None


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_run_hears_of_weight_averaging_once(seed):
    rows = table(noisy(falling(), 0.03, seed))
    assert sum("AveragedModel" in alert.message for alert in alerts_of(rows)) == 1
    (curve,) = split_curves(rows[: next(n for n, x in enumerate(history(rows), 1) if x.averaging)])
    assert judge(curve, None, Options(averaging=None)).averaging is None
    line = Options(averaging="pass EMA(decay={decay})", seen_per_step=1000)
    assert judge(curve, None, line).averaging.endswith("To add it, pass EMA(decay=0.999).")
    assert not any(advice.averaging for advice in history(table(noisy(overfitting(), 0.002, seed))))


def test_a_replay_counts_what_cooldowns_cost(cli, tmp_path):
    rows = table(overfitting(harm=0.05))
    result = replay(rows)
    assert result.cooldowns.compute_saved == pytest.approx(1 - result.runs[0].cooldown.end_epoch / 40)
    assert result.cooldowns.regret < 0.005
    rows.to_csv(tmp_path / "runs.csv", index=False)
    assert "cooldown, 1 of the runs" in cli("replay", tmp_path / "runs.csv").out


def mixture(weight, params=1e7, run="run"):
    """100M tokens, in which 1M of code overfit from about 14 repeats."""
    seen = EPOCHS * 2.5e6
    repeats = weight * seen / 1e6
    loss = 2 + 30 * params**-0.3 + 2 * (repeats + 1) ** -0.4 + 3e-4 * repeats**2
    columns = {"weight.code": weight, "unique.code": 1e6}
    return table(loss, 1, run=run, params=params, unique=1e8, **columns).drop(columns="unique")


def test_a_mixture_that_could_train_longer_is_not_told_to_repeat_its_fresh_data():
    rows = mixture(0.02).assign(loss=1 + 4 * EPOCHS**-0.4)
    action = judge(split_curves(rows)[0], None, Options(seen_per_length=1e8)).action
    assert "twice as long should" in action and "max_epochs" not in action


def test_a_mixture_counts_its_scarce_source_and_is_cured_by_its_weight():
    rows = mixture(0.5)
    advice, best = advise(rows[:30], seen_per_step=1000), 1.25 * (rows.loss.argmin() + 1)
    assert advice.reason.startswith("Epoch 37.5 of 50 of code: more epochs will")
    assert advice.early_word.weights == {"code": pytest.approx(best / 100, rel=0.05)}
    assert f"give code a weight of {advice.early_word.weights['code']:g} instead of 0.5" in advice.message
    assert advice.max_steps is None and "max_" not in advice.message


def test_a_study_gives_the_weight_before_the_curve_turns():
    cells = [(weight, params) for weight in (0.03, 0.08, 0.16, 0.3, 0.5) for params in (3e6, 1e7, 3e7)]
    fit = advisor.fit(pd.concat(mixture(*cell, run=str(cell)) for cell in cells))
    word = advise(mixture(0.45, 2e7)[:2], fit).early_word
    assert 0.08 < word.weights["code"] < 0.25 and "a lower weight" in word.message
    assert advise(mixture(0.15, 2e7)[:2], fit).early_word is None
