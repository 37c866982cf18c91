"""Studies that invite a wrong forecast."""

from pathlib import Path

import numpy as np
import pytest

import advisor
from advisor.data.arrays import Points
from benchmarks.forecasts import by_law, score
from benchmarks.sweeps import tables

CASES = Path(__file__).with_name("cases")


def test_a_study_at_its_floor_is_promised_no_gain():
    said = advisor.fit(CASES / "flat_sweep.csv").predict([12e3, 139e3], 1.6e6, 26 * 1.6e6)
    assert said.loss == pytest.approx(0.410, abs=0.002)
    assert (said.low > 0.395).all()


def test_one_pass_is_doubted_where_every_run_made_many():
    surface = advisor.fit(CASES / "one_pass_advice.csv").surface
    once, many = np.sqrt(surface.moments(Points.of(90, 5e5, [5e5, 26 * 5e5]))[1])
    assert once > 5 * many


@pytest.mark.parametrize("sweep", ["code_cosine", "markov_wsd", "arm_onecycle"])
def test_short_runs_leave_the_long_ones_open(sweep):
    runs = tables.end_points(tables.read_sweeps(tables.TUNING)[sweep])
    epochs = runs.seen / runs.unique
    assert score(by_law("auto"), runs[epochs == epochs.min()], runs[epochs >= 8])["coverage"] > 0.7


def test_a_few_labels_do_not_rule_out_what_more_reached():
    fit = advisor.fit(CASES.parents[1] / "plan" / "few_labels.csv", metric="eval_accuracy")
    said, reached = fit.predict([5222790, 3448326], [576, 2304], [8 * 576, 8 * 2304]), [0.70, 0.83]
    assert ((said.low < reached) & (reached < said.high)).all() and said.loss[1] > 0.7
