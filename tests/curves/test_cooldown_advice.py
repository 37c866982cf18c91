"""The advice on a cooldown, from a run's rows."""

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor.advice.stopping.cooldown import LATEST_END, CooldownOptions
from advisor.advice.stopping.judge import judge
from advisor.advice.stopping.options import Options
from advisor.data.curves import rows_of, split_curves
from advisor.forecast.cooldown.network import endings
from advisor.forecast.curve.history import LOSS, SCORE, history_of
from benchmarks.training.cooldown import as_trunk
from benchmarks.training.cooldown_branches import train_group

# A character model at a constant rate, which is at its best after three epochs.
LOSSES = [2.237, 2.093, 2.069, 2.088, 2.144, 2.23, 2.32, 2.42]
TRAINING = [2.53, 2.04, 1.85, 1.71, 1.59, 1.48, 1.38, 1.29]


def rows(loss, planned=16, **columns):
    seen = 1000.0 * np.arange(1, len(loss) + 1)
    table = pd.DataFrame({"seen": seen, "loss": loss, **columns})
    return table.assign(params=1e4, unique=1000, planned=1000 * planned, schedule="constant")


def test_the_decay_is_called_by_the_turn_and_a_branch_is_named_after_it():
    table = rows(LOSSES, train_loss=TRAINING)
    assert advisor.advise(table.head(2)).cooldown is None
    advice = advisor.advise(table.head(3), seen_per_step=10)
    cooldown = advice.cooldown
    assert (cooldown.moment, cooldown.start_step, cooldown.end_step) == ("now", 300, 400)
    assert cooldown.forecast.low < cooldown.forecast.loss < LOSSES[2] < cooldown.forecast.high
    assert "at step 300, and end at zero at step 400" in cooldown.message

    advice = advisor.advise(table)
    assert advice.cooldown.moment == "passed" and advice.cooldown.start_epoch in (2, 3)
    assert f"resume from the checkpoint of epoch {advice.cooldown.start_epoch:g}" in advice.message


def test_it_waits_for_a_score_that_is_still_rising_and_then_forecasts_that():
    epochs = np.arange(1, 25)
    loss, training = 0.5 + 0.6 / epochs + 0.03 * epochs, 1.1 * 0.8**epochs
    score = 0.8 - 0.3 * np.exp(-epochs / 3) - 0.001 * epochs
    scored = rows(loss, 40, train_loss=training, score=100 * score, score_name="val_acc", mode="max")
    cooldowns = [advisor.advise(scored.head(count)).cooldown for count in epochs]
    by_loss = [
        advisor.advise(
            scored[["seen", "loss", "train_loss", "params", "unique", "planned"]].head(count)
        ).cooldown
        for count in epochs[:8]
    ]
    assert any(x and x.moment != "ahead" for x in by_loss)
    assert not any(x and x.moment != "ahead" for x in cooldowns[:6])
    first = next(x for x in cooldowns if x and x.moment != "ahead")
    assert first.metric == "val_acc" and 74 < first.forecast.low < first.forecast.high < 84


def test_a_branch_is_forecast_from_what_its_trunk_went_on_to_do():
    """The leap before its start is over, though a trend through its first two validations would go on."""
    score = np.array([0, 0.634, 0.639, 0.538, 0.645, 0.608, 0.62, 0.61])
    (curve,) = split_curves(rows(1 - score / 2, score=score, score_name="f1"))
    error, *_ = endings(history_of(curve), SCORE, np.array([2000.0]), np.array([3000.0]))
    assert 1 - error == pytest.approx(0.645, abs=0.04)


def test_any_advised_cooldown_fits_the_run():
    assert sum(map(has_fitting_cooldowns, range(12))) >= 4


def has_fitting_cooldowns(seed):
    random = np.random.default_rng(seed)
    count = int(random.choice([8, 30, 400]))
    share = np.arange(1, count + 1) / count
    loss = np.exp(0.1 / share**0.5 + random.uniform(0.3, 1) * share + random.normal(0, 0.01, count))
    loss = [loss, loss - 2, 20**loss][seed % 3]
    gaps = np.where(random.random(count) < 0.3, np.nan, 1)
    table, advised = rows(loss, count, train_loss=gaps / (1 + share), lr=gaps), 0
    for length in np.unique(np.geomspace(1, count, 24).round().astype(int)):
        (curve,) = split_curves(table.head(length).assign(run="r"))
        options = (Options(cooldown=CooldownOptions(automatic)) for automatic in (False, True))
        for cooldown in filter(None, (judge(curve, None, each).cooldown for each in options)):
            advised += 1
            assert 0 < cooldown.start < cooldown.end <= LATEST_END * 1000 * count
            assert (cooldown.moment == "ahead") == (cooldown.start > 1000 * length)
            assert (
                -np.inf < cooldown.forecast.low <= cooldown.forecast.loss <= cooldown.forecast.high < np.inf
            )
    return advised > 0


def test_the_forecast_beats_carrying_the_loss_forward_on_branches_that_it_never_saw():
    found = []
    for run in (run for seed in (500, 501) for run in train_group(seed)):
        trunk = as_trunk(run, LOSS)
        for start, values in trunk.branches:
            history = history_of(rows_of(trunk.curve, slice(start)))
            forecast = endings(history, LOSS, np.array([start]), np.array([start + len(values)]))[:, 0]
            found.append([*forecast, history.values[LOSS, -1]] - values[-1])
    missed, low, high, carried = np.transpose(found)
    assert np.abs(missed).mean() < 0.85 * np.abs(carried).mean()
    assert np.mean((low < 0) & (high > 0)) > 0.75
