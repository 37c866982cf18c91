"""Scores, perplexities, and losses that reach zero."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor import NotEnoughData, Verdict, advise
from advisor.api.replay import replay
from tests.curves.runs import falling, history, noisy, overfitting, study, table

EPOCHS = np.arange(1, 41)
RISING = 0.9 - 0.4 * EPOCHS**-0.5
PEAKED = 0.9 - 0.4 * np.exp(-EPOCHS / 3) - 0.003 * EPOCHS


def scored(score, loss=None, name="val_acc", mode="max"):
    loss = overfitting(harm=0.06) if loss is None else loss
    return table(loss, score=score, score_name=name, mode=mode, loss_name="val_loss")


def test_a_rising_score_outweighs_a_loss_past_its_best():
    said = history(scored(RISING)[:28])
    assert not any(advice.should_stop or advice.early_word for advice in said)
    last = said[-1]
    assert "val_loss is past its best; val_acc is still rising" in last.reason
    assert last.score.loss_verdict == Verdict.COUNTERPRODUCTIVE
    assert last.score.final.low < RISING[-1] < last.score.final.high <= 1
    assert last.score.best.loss >= last.score.final.loss
    assert last.final.loss == pytest.approx(overfitting(harm=0.06)[-1], rel=0.05)


@pytest.mark.parametrize(
    ("score", "name", "mode", "verb"),
    [
        (PEAKED, "val_acc", "max", "lower"),
        (100 * PEAKED, "val_acc", "max", "lower"),
        (1 - PEAKED, "wer", "min", "raise"),
        (100 * (1 - PEAKED), "wer", "min", "raise"),
    ],
)
def test_a_score_is_judged_alike_in_any_unit_and_direction(score, name, mode, verb):
    advice, plain = advise(scored(score, name=name, mode=mode)[:28]), advise(scored(PEAKED)[:28])
    assert advice.verdict == Verdict.COUNTERPRODUCTIVE
    assert f"{verb} {name}" in advice.reason
    assert advice.best_checkpoint_epoch == PEAKED.argmax() + 1
    assert advice.score.best.loss == score[PEAKED.argmax()]
    unit = 100 if score.max() > 1 else 1
    assert advice.score.expected_gain == pytest.approx(unit * plain.score.expected_gain, rel=1e-3)


@pytest.mark.parametrize(("score", "stops"), [(RISING, False), (PEAKED, True)])
def test_a_score_alone_is_enough_in_either_column(score, stops):
    alone = advise(scored(score).drop(columns=["loss", "loss_name"])[:24])
    as_loss = advise(table(score)[:24], metric="val_acc")
    assert alone.should_stop == stops and alone.final is None
    assert as_loss.reason == alone.reason


def test_a_score_logged_at_every_other_validation():
    rows = scored(np.where(EPOCHS % 2, np.nan, RISING))
    assert not any(advice.should_stop for advice in history(rows[:25]))


@pytest.mark.parametrize("every", [2, 5])
def test_a_loss_that_is_measured_less_often_than_the_score_has_not_diverged(every):
    rows = scored(RISING, loss=np.where(EPOCHS % every, np.nan, falling()))
    assert not any(advice.should_stop for advice in history(rows[:25])[every:])
    assert replay(rows).runs[0].advisor.regret < 0.005
    broken = scored(np.r_[RISING[:9], 0.1], loss=np.r_[falling()[:9], np.nan])
    assert advise(broken).verdict == Verdict.DIVERGED


def test_no_warning_starts_where_the_score_was_not_measured():
    stops = [
        advice.should_stop for advice in history(scored(np.where(EPOCHS % 5, np.nan, RISING)), tolerance=0.03)
    ]
    assert (stops.index(True) + 1) % 5 == 0 and stops.index(True) > 18


@pytest.mark.parametrize("first", [-2, -500])
def test_an_r_squared_that_starts_far_below_zero_is_followed_to_its_top(first):
    score = np.r_[first, 0.8 - 1.5 / EPOCHS[1:]]
    said = history(scored(score, loss=falling(), name="val_r2")[:20])
    assert not any(advice.should_stop for advice in said)
    assert all(advice.score.best.high <= 1 for advice in said)


@pytest.mark.parametrize(
    ("score", "name", "mode"),
    [(500 * np.tanh(EPOCHS / 25), "reward", "max"), (0.5 * EPOCHS**-0.5, "mae", "min")],
)
def test_a_score_with_no_top_is_never_taken_to_be_perfect(score, name, mode):
    said = history(
        scored(score, loss=np.full(40, np.nan), name=name, mode=mode).drop(columns="loss_name")[:30]
    )
    assert not any(advice.should_stop for advice in said)
    assert np.mean([x.score.final.low <= score[-1] <= x.score.final.high for x in said[18:]]) > 0.7


def test_a_wild_start_does_not_hide_a_signed_loss_s_later_gains():
    said = history(table(np.r_[400, 40, -1 + 4 * EPOCHS[2:] ** -0.7])[:30])
    assert not any(advice.should_stop for advice in said)


def test_an_infinite_score_is_a_gap():
    advice = advise(scored(np.where(EPOCHS == 6, np.inf, 30 - 10 / EPOCHS), name="psnr")[:12])
    assert "inf" not in advice.message and advice.score.best.high < 40


def test_an_unbounded_score_is_not_held_under_one_hundred():
    advice = advise(scored(150 * RISING - 20, name="reward")[:20])
    assert advice.verdict == Verdict.IMPROVING and advice.score.final.high > 100


def test_a_loss_that_triples_while_the_score_rises_has_not_diverged():
    rows = scored(RISING, loss=0.2 + 0.05 * EPOCHS)[:20]
    assert advise(rows).verdict == Verdict.IMPROVING
    assert advise(rows.assign(score=RISING[19::-1])).verdict == Verdict.DIVERGED


@pytest.mark.parametrize("shift", [2.9, 3.2, 5])
def test_a_loss_below_zero_gets_verdicts(shift):
    rows = table(overfitting(harm=0.04) - shift - 0.3)
    assert advise(rows[:4]).verdict == Verdict.IMPROVING
    advice = advise(rows[:28])
    assert advice.verdict == Verdict.COUNTERPRODUCTIVE
    assert advice.best.loss == rows.loss.min() < 0
    assert advice.final.low < rows.loss.iloc[-1] and rows.loss[27] < advice.final.loss


def test_a_likelihood_that_climbs_out_of_the_negative_is_stopped():
    assert advise(table(-0.24 + 3.17 * ((EPOCHS - 4) / 36) ** 2)[:20]).verdict == Verdict.COUNTERPRODUCTIVE


def test_an_error_of_zero_has_nothing_left_to_gain():
    for advice in history(table(np.maximum(0.5 - 0.1 * EPOCHS, 0))[:25])[5:]:
        assert (advice.should_stop, advice.best.low, advice.expected_gain) == (True, 0, 0)
        assert advice.final.low >= 0
    assert advice.verdict == Verdict.PLATEAUED


@pytest.mark.parametrize("train_as", [np.exp, np.asarray])
def test_a_perplexity_is_judged_by_its_log(train_as):
    rows = table(overfitting(), train_loss=falling())[:24]
    plain = advise(rows)
    advice = advise(
        rows.assign(loss=np.exp(rows.loss), train_loss=train_as(rows.train_loss)), metric="val_ppl"
    )
    assert advice.verdict == plain.verdict
    assert advice.final.loss == pytest.approx(np.exp(plain.final.loss), rel=1e-4)


def test_a_study_of_losses_does_not_shorten_a_run_whose_score_is_rising():
    runs = study()
    rows = runs[runs.run == "r9"].assign(run="new")
    fit = advisor.fit(runs)
    assert advise(rows[:6], fit).early_word
    assert advise(rows.assign(score=RISING, mode="max")[:6], fit).early_word is None


def test_earlier_scores_sharpen_the_forecast_of_a_score():
    runs = study()
    runs = runs.assign(score=1.2 - runs.loss / 8, score_name="val_acc")
    rows = runs[runs.run == "r6"]
    for metric in (None, "val_acc"):
        fit = advisor.fit(runs[runs.run != "r6"], metric=metric)
        alone, informed = advise(rows[:8]).score.final, advise(rows[:8], fit).score.final
        assert abs(informed.loss - rows.score.iloc[-1]) < abs(alone.loss - rows.score.iloc[-1])


def test_replay_judges_a_scored_run_by_its_score():
    rows = pd.concat([scored(RISING).assign(run="rising"), scored(noisy(PEAKED, 0.001)).assign(run="peaked")])
    rising, peaked = sorted(replay(rows).runs, key=lambda run: run.run, reverse=True)
    assert rising.score_name == "val_acc" and rising.advisor.epoch > 28 and rising.patience[3].saved == 0
    assert peaked.advisor.saved >= 0.5 and peaked.advisor.regret < 0.003


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(3))
def test_untidy_runs_get_ordered_forecasts_and_plain_sentences(seed):
    random = np.random.default_rng(seed)

    def column(count, gaps=0.3):
        values = [
            random.random(count),
            np.zeros(count),
            random.normal(0, 1, count).cumsum(),
            np.geomspace(1e4, 1e-9, count),
            random.integers(0, 100, count) * 1.0,
            np.full(count, np.nan),
        ][random.integers(6)]
        return np.where(random.random(count) < gaps * random.integers(2), np.nan, values)

    for _ in range(25):
        count = random.choice([1, 2, 3, 6, 20, 70, 300])
        rows = table(
            column(count, 0.05),
            schedule=random.choice(["cosine", "wsd", "plateau", "onecycle", None]),
            **{name: column(count) for name in ("score", "train_loss", "lr", "seconds")},
            mode=random.choice(["min", "max"]),
            score_name=random.choice(["acc", "mae", "wer", "reward", None]),
            loss_name=random.choice(["val_loss", "ppl", None]),
        )
        rows["seen"] -= rows.seen[0] * random.integers(2)
        rows["planned"] *= random.choice([0.5, 1, 1.5, 100, np.nan])
        advice = advise(rows)
        assert advice.verdict == Verdict.DIVERGED or not re.search(r"\b(nan|inf)\b", advice.message)
        for said in (advice, advice.score):
            for forecast in filter(None, (said.final, said.best) if said else ()):
                assert -np.inf < forecast.low <= forecast.loss <= forecast.high < np.inf
        with suppress(NotEnoughData):
            (run,) = replay(rows).runs
            assert 0 <= run.advisor.saved <= 1 and run.advisor.regret >= 0
