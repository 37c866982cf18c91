import numpy as np
import pandas as pd
import pytest

import advisor
from advisor import AdvisorError, Verdict, advise
from advisor.data.curves import split_curves
from advisor.forecast.curve.history import history_of
from advisor.forecast.curve.rates import AHEAD, rates_of
from advisor.forecast.schedule import Schedule
from advisor.forecast.surface.annealing import as_if_finished
from tests.curves.runs import cooled, history, noisy, table

LEVEL = table(noisy(2 + 2 * np.exp(-np.arange(1, 41) / 2), 0.002))[:28]


@pytest.mark.parametrize("schedule", ["wsd", "plateau", Schedule.sampled([0, 0.7, 1], [3e-4, 3e-4, 0])])
def test_a_decay_to_come_is_gain_to_come(schedule):
    constant, decaying = advise(LEVEL), advise(LEVEL, schedule=schedule)
    assert constant.verdict == Verdict.PLATEAUED
    assert decaying.final.loss < constant.final.loss
    assert decaying.expected_gain > 2 * constant.expected_gain


def test_a_rise_before_the_decay_is_no_alarm():
    rows = cooled("wsd", cooling=0.1, harm=0.02)
    assert rows.loss[15] > 1.01 * rows.loss[:16].min() > 1.05 * rows.loss.iloc[-1]
    assert Verdict.COUNTERPRODUCTIVE not in [advice.verdict for advice in history(rows)]


def test_earlier_runs_show_what_the_decay_buys():
    sizes = enumerate([1e7, 2e7, 4e7, 8e7])
    fit = advisor.fit(pd.concat([cooled("wsd", 0.15, run=f"r{n}", params=size) for n, size in sizes]))
    rows = cooled("wsd", 0.15, params=1e8)
    assert advise(rows[:10], fit).final.loss == pytest.approx(rows.loss.iloc[-1], rel=0.02)


def test_a_plateau_schedule_is_judged_by_its_earlier_cuts():
    epochs = np.arange(1, 61)
    cuts = (epochs > 15) * 1 + (epochs > 27)
    level = 2 + 2 * np.exp(-epochs / 2)
    paying, idle = (
        advise(table(noisy(level * share**cuts, 0.001), schedule="plateau", lr=0.5**cuts)[:38])
        for share in (0.96, 1.0)
    )
    assert (paying.verdict, idle.verdict) == (Verdict.IMPROVING, Verdict.PLATEAUED)


def test_a_logged_decay_is_followed_to_the_end():
    rate = np.minimum(1, (1 - np.arange(1, 21) / 20) / 0.5)
    (curve,) = split_curves(table(np.ones(20), schedule="wsd", lr=rate)[:12])
    rates = rates_of(history_of(curve))
    assert rates.now[[4, -1]] == pytest.approx([1, 0.8])
    assert rates.ahead[-1] == pytest.approx(0.8 * (1 - AHEAD))


@pytest.mark.parametrize(
    ("progress", "rates"),
    [([0, 1], [1]), ([1, 0], [1, 1]), ([0, 1], [0, 0]), ([0, 1], [1, np.nan]), ([], [])],
)
def test_bad_samples_are_refused(progress, rates):
    with pytest.raises(AdvisorError, match="sampled schedule"):
        Schedule.sampled(progress, rates)


@pytest.mark.parametrize("schedule", ["cosine", "linear", "wsd"])
def test_corrected_points_match_real_shorter_runs(schedule):
    curves = split_curves(pd.concat([cooled(schedule, 0.1, points=40, run=name) for name in "abc"]))
    corrected = as_if_finished(curves)[0]
    truth = [cooled(schedule, 0.1, points=40, epochs=seen / 1e6).loss.iloc[-1] for seen in corrected.seen]
    assert len(truth) >= 4
    assert corrected.loss == pytest.approx(truth, rel=0.02)
    assert np.all(np.abs(np.log(corrected.loss / truth)) < corrected.spread)


def test_only_decaying_runs_are_corrected_and_only_as_far_as_they_got():
    runs = [cooled("constant", 0, run="flat"), cooled("wsd", 0.02, run="stopped")[:8]]
    (corrected,) = as_if_finished(split_curves(pd.concat(runs)))
    assert corrected.index == 1
    assert corrected.seen[-1] / 1e6 == pytest.approx(8 / 0.9, rel=0.02)
