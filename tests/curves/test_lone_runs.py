"""Ordinary runs with no study, on which advice must not be confidently wrong."""

import hashlib
import json
import re
from importlib.resources import files

import numpy as np
import pytest
import torch

from advisor import Verdict, advise
from advisor.advice.stopping.judge import judge
from advisor.advice.stopping.options import Options
from advisor.data.curves import split_curves
from advisor.forecast.curve.features import FEATURES, TRENDS
from advisor.forecast.curve.outlook import shipped_weights
from benchmarks.training import corpus
from tests.curves.runs import falling, history, noisy, overfitting, table

EPOCHS = np.arange(1, 41)
BUMP = [300, 290, 255, 250, 240, 285, 270, 262, 255, 220, 222, 245, 230, 228, 240, 220, 210, 212, 215, 208]
BUMP += [202, 198, 197, 193, 190]
SLOW = [620, 570, 550, 565, 500, 472, 468, 474, 470, 483, 455, 470, 440, 437, 430, 443, 425, 450, 436, 428]
SLOW += [430, 419, 424, 413, 408]


def trained(targets_of, measure, outputs, epochs, schedule, rate):
    """A real run of a small perceptron, one row an epoch."""
    torch.manual_seed(0)
    inputs = torch.randn(1024, 8)
    targets = targets_of(inputs)
    model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.GELU(), torch.nn.Linear(32, outputs))
    optimizer, rows = torch.optim.Adam(model.parameters(), rate), []
    scheduler = schedule(optimizer, 8 * epochs)
    for _ in range(epochs):
        total = 0.0
        for batch in torch.randperm(512).split(64):
            optimizer.zero_grad()
            (loss := measure(model(inputs[batch]), targets[batch])).backward()
            optimizer.step()
            total, lr = total + loss.item() / 8, optimizer.param_groups[0]["lr"]
            scheduler.step()
        with torch.no_grad():
            rows.append((measure(model(inputs[512:]), targets[512:]).item(), total, lr))
    loss, train_loss, lr = np.transpose(rows)
    return table(loss, train_loss=train_loss, lr=lr)


def test_a_clean_regression_is_left_to_finish():
    rows = trained(
        lambda x: (x[:, :1] * x[:, 1:2]).tanh() / 4 + x[:, 2:3].sin() + 2 * x[:, 3:4],
        torch.nn.functional.mse_loss,
        1,
        120,
        torch.optim.lr_scheduler.CosineAnnealingLR,
        3e-3,
    ).assign(schedule="cosine")
    said, final = history(rows[:70]), rows.loss.iloc[-1]
    assert final < rows.loss[6] / 10
    assert not any(advice.should_stop or advice.early_word for advice in said)
    assert np.mean([advice.final.low <= final <= advice.final.high for advice in said]) > 0.7


@pytest.mark.parametrize("schedule", ["onecycle", None])
def test_the_slow_start_of_one_cycle_is_not_its_best(schedule):
    rows = trained(
        lambda x: 2 * (x[:, 0] * x[:, 1] > 0).long() + (x[:, 2] * x[:, 3] > 0),
        torch.nn.functional.cross_entropy,
        4,
        40,
        lambda optimizer, steps: torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, steps + 1),
        0.02,
    ).assign(schedule=schedule)
    assert rows.loss.argmin() > 25
    assert not any(advice.should_stop or advice.early_word for advice in history(rows[:20]))


@pytest.mark.parametrize("noise", [0, 0.003])
@pytest.mark.parametrize("curve", [lambda x: 2 + 2 * (x + 0.05) ** -0.4, lambda x: 1 + 3 * np.exp(-x / 4)])
def test_very_frequent_validation_brings_no_early_warning(curve, noise):
    rows = table(noisy(curve(np.arange(1, 20_001) / 1000), noise), epochs=20)
    for count in np.unique(np.geomspace(3, 8000, 30).astype(int)):
        advice = advise(rows[:count])
        assert not (advice.should_stop or advice.early_word), count


@pytest.mark.parametrize("schedule", ["constant", None])
@pytest.mark.parametrize("loss", [BUMP, SLOW])
def test_a_noisy_descent_is_neither_stopped_nor_shortened(loss, schedule):
    said = history(table(np.array(loss) / 100, schedule=schedule)[:-1])
    assert not any(advice.should_stop or advice.early_word for advice in said)


def test_a_run_at_chance_is_told_that_it_is_not_learning():
    flat = noisy(np.full(40, np.log(10)), 0.001)
    advice = advise(table(flat, train_loss=flat[::-1])[:24])
    assert advice.should_stop and "not learning" in advice.reason and "learning rate" in advice.message
    assert "not learning" not in advise(table(2 + 2 * np.exp(-EPOCHS / 2))[:24]).reason


@pytest.mark.parametrize("drop", [0.15, 0.3])
def test_the_end_of_an_augmentation_is_not_taken_for_overfitting(drop):
    """Ultralytics turns mosaic off for the last ten epochs, and its training loss then drops at once."""
    epochs = EPOCHS[:25]
    rows = table(noisy(3 + 2 * epochs**-0.5, 0.004), schedule="linear", lr=1.01 - epochs / 25)
    steady, stepped = (
        [x.should_stop for x in history(rows.assign(train_loss=(2.7 + 2.6 * epochs**-0.5) * factor))]
        for factor in (1, np.where(epochs > 15, 1 - drop, 1))
    )
    assert [*stepped, True].index(True) >= [*steady, True].index(True) - 1


def test_a_finished_run_is_told_only_what_happened():
    advice = advise(table(np.r_[overfitting()[:36], 3.2, 3.18, 3.16, 3.14]), metric="val_loss")
    assert (
        advice.reason
        == "Epoch 40 of 40: the plan is complete, with val_loss at 3.140. Best was 2.976 at epoch 14."
    )
    assert not advice.warns


@pytest.mark.parametrize("seed", range(4))
def test_a_healthy_run_is_never_warned_and_a_best_is_never_an_alarm(seed):
    assert not any(
        advice.warns or advice.early_word for advice in history(table(noisy(falling(), 0.001, seed)))
    )
    loss = noisy(overfitting(), 0.02, seed)
    at_best = loss == np.minimum.accumulate(loss)
    assert not any(x.verdict == Verdict.COUNTERPRODUCTIVE for x in np.array(history(table(loss)))[at_best])


@pytest.mark.parametrize(
    ("options", "epochs", "setting"),
    [
        ({}, 40, "max_epochs=14,"),
        ({"length_option": "max_steps", "seen_per_length": 1000}, 40, "max_steps=14000,"),
        ({"seen_per_step": 1000}, 4, "max_steps=1400,"),
    ],
)
def test_a_shorter_plan_is_given_in_the_users_terms(options, epochs, setting):
    (curve,) = split_curves(table(overfitting(), epochs, seconds=EPOCHS / 100)[:28])
    message = judge(curve, None, Options(**options)).message
    assert f"Next time try {setting} which saves 65% of the run." in message
    assert re.search(r"chance .* is (under |over )?\d+%", message) and "seconds" not in message


def test_a_run_too_short_for_a_verdict_is_told_to_validate_more_often():
    assert "Validate more often" in advise(table(falling(3))[:1]).reason
    assert "Validate more often" not in advise(table(falling(10))[:1]).reason


def test_the_weights_are_those_on_record():
    folder = files("advisor.forecast.curve")
    record = json.loads((folder / "weights.json").read_text("utf-8"))
    assert record["sha256"] == hashlib.sha256((folder / "weights.npz").read_bytes()).hexdigest()
    assert (tuple(record["features"]), tuple(record["trends"])) == (FEATURES, TRENDS)
    assert len(shipped_weights()["first"]) == len(FEATURES)
    assert {source["name"] for source in record["trained_on"]} > set(corpus.PUBLIC)


def test_the_trainer_refuses_to_train_on_less(tmp_path):
    with pytest.raises(SystemExit, match=r"lacks lone/detectors.*--allow-partial"):
        corpus.read(tmp_path, tmp_path / "practice")
