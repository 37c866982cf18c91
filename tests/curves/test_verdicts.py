import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor import AdvisorError, Verdict, advise
from tests.curves.runs import falling, history, noisy, overfitting, table

EPOCHS = np.arange(1, 41)


@pytest.mark.parametrize(
    ("loss", "shown", "verdict"),
    [
        (falling(), 2, "unknown"),
        (falling(), 3, "improving"),
        (falling(), 25, "improving"),
        (overfitting(), 6, "improving"),
        (overfitting(), 24, "counterproductive"),
        (overfitting(), 40, "counterproductive"),
        (2 + 2 * np.exp(-EPOCHS / 2), 25, "plateaued"),
        (np.full(40, 2.0), 25, "plateaued"),
        (np.r_[falling(20), np.nan], 21, "diverged"),
        (np.r_[np.inf, 1.0], 1, "diverged"),
        (np.r_[falling()[:20], 90, 90], 21, "diverged"),
        (np.r_[falling()[:20], 15, 16, 17], 22, "diverged"),
        (np.r_[falling()[:10], np.nan, falling()[11:]], 15, "improving"),
        (falling() - 3, 20, "improving"),
    ],
)
def test_verdicts_from_a_run_alone(loss, shown, verdict):
    advice = advise(table(loss)[:shown])
    assert advice.verdict == verdict
    assert advice.should_stop == (verdict not in ("improving", "unknown"))


@pytest.mark.parametrize("points", [10, 40, 400, 10_000])
def test_sparse_and_frequent_validation_agree(points):
    rows = table(noisy(overfitting(points), 0.002), epochs=40)
    assert not advise(rows[: points // 5]).should_stop
    late = advise(rows[: points * 7 // 10])
    assert late.verdict == Verdict.COUNTERPRODUCTIVE
    assert late.best_checkpoint_epoch == pytest.approx(14, abs=4)
    assert late.final.loss == pytest.approx(overfitting()[-1], rel=0.03)
    assert late.best.loss == rows.loss[: points * 7 // 10].min()


@pytest.mark.parametrize("spike", [[1.1], [1.2], [3.0], [1.5, 1.1], [1.5, 1.4]])
@pytest.mark.parametrize("at", [2, 3, 6, 15])
def test_a_spike_stops_nothing(spike, at):
    loss = noisy(falling(), 0.002)
    loss[at : at + len(spike)] *= spike
    assert not any(advice.should_stop for advice in history(table(loss)[:25]))


def test_a_slow_start_is_not_a_plateau():
    loss = noisy(2 + 2 / (1 + (np.arange(1, 201) / 30) ** 6), 0.0005)
    assert not any(advice.should_stop for advice in history(table(loss)[:40]))


def test_a_second_descent_lifts_the_warning():
    loss = 2 + 2 / EPOCHS + 0.5 * np.exp(-(((EPOCHS - 14) / 5) ** 2)) - 0.004 * EPOCHS
    assert advise(table(loss)[:22]).verdict == Verdict.IMPROVING


@pytest.mark.parametrize("seed", range(4))
def test_a_warning_is_steady(seed):
    stops = [advice.should_stop for advice in history(table(noisy(overfitting(), 0.004, seed)))]
    assert stops == sorted(stops)
    assert 9 <= stops.index(True) <= 22


def test_a_larger_tolerance_stops_sooner():
    rows = table(falling())
    stops = [sum(x.should_stop for x in history(rows, tolerance=share)) for share in (0.004, 0.015, 0.04)]
    assert stops[0] < stops[1] < stops[2]


def test_the_train_loss_shows_overfitting_before_validation_does():
    rows = table(overfitting())[:9]
    memorising = advise(rows.assign(train_loss=rows.loss * np.exp(-0.04 * EPOCHS[:9])))
    learning = advise(rows.assign(train_loss=rows.loss))
    assert memorising.final.loss > 1.03 * learning.final.loss


def test_a_run_with_no_plan_is_warned_but_has_no_final_loss():
    rows = table(overfitting()).drop(columns=["planned", "schedule", "run"])
    assert advise(rows[:5]).verdict == Verdict.IMPROVING
    advice = advise(rows[:30])
    assert (advice.verdict, advice.final, advice.early_word) == (Verdict.COUNTERPRODUCTIVE, None, None)
    assert advice.epochs_to_plan == pytest.approx(14)


def test_the_sentence_can_be_acted_on():
    rows = table(overfitting(), seconds=EPOCHS * 1800.0)[:24]
    advice = advise(rows, metric="val_loss", seen_per_step=1000)
    assert advice.reason.startswith(
        "Epoch 24 of 40: more epochs will raise val_loss. Best was 2.976 at epoch 14;"
    )
    assert advice.reason.endswith("take another 8 hours.")
    assert advice.max_steps == 14_000


@given(
    st.lists(st.floats(1e-3, 1e3), min_size=1, max_size=30),
    st.sampled_from(["constant", "cosine", "wsd", "plateau", "exotic"]),
    st.floats(0.5, 1000),
    st.sampled_from([2.0**-20, 2.0**12]),
)
def test_any_curve_gets_ordered_forecasts_that_scale_with_its_loss(loss, schedule, length, scale):
    rows = table(np.array(loss), schedule=schedule, train_loss=loss[::-1], lr=loss)
    rows["planned"] *= length
    advice, scaled = (
        advise(rows),
        advise(rows.assign(loss=rows.loss * scale, train_loss=rows.train_loss * scale)),
    )
    assert scaled.verdict == advice.verdict
    for ours, theirs in ((advice.final, scaled.final), (advice.best, scaled.best)):
        if ours:
            assert 0 < ours.low <= ours.loss <= ours.high < np.inf
            assert theirs.loss == pytest.approx(scale * ours.loss)


def test_order_repeats_and_a_validation_before_training_change_nothing():
    rows = table(overfitting())[:20]
    untidy = pd.concat([rows[::-1], rows[-1:], rows[:1].assign(seen=0, loss=9.0)])
    assert advise(untidy).final.loss == pytest.approx(advise(rows).final.loss)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"curve": pd.concat([table(falling()), table(falling(), run="other")])}, "2 runs"),
        ({"curve": [3.0, 2.0]}, "DataFrame"),
        ({"curve": table(falling()).drop(columns="seen")}, "lacks seen"),
        ({"schedule": "cosign"}, "cosine"),
        ({"tolerance": -0.1}, "tolerance"),
        ({"tolerance": float("nan")}, "tolerance"),
        ({"seen_per_step": 0}, "seen_per_step"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(AdvisorError, match=message):
        advise(**{"curve": table(falling())} | options)


def test_an_empty_table_is_unknown():
    assert advise(table(falling())[:0]).verdict == Verdict.UNKNOWN


def test_advice_on_a_curve_needs_no_pandas():
    script = (
        "import sys, numpy as np, advisor; from advisor.data.curves import Curve;"
        "advisor.advise(Curve('a', 1, 1, np.arange(1., 5), np.array([4., 3, 2.5, 2.3]), 9));"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
