from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor.data.arrays import Points
from advisor.fitting.regression import MOST_ROWS
from advisor.forecast.surface.base import forecast
from advisor.laws.sedova import SEDOVA
from benchmarks.sweeps.tables import mixture_points
from tests.synthetic import mixture_loss, mixtures, sweep

WEIGHTS = np.geomspace(0.02, 1, 30)


def test_points_keep_their_sources_and_choice_when_joined_cut_and_moved():
    mixed = Points.of([1, 2], None, 100, {"code": (5, 0.2), "web": (np.inf, 0.5)}, "bert")
    both = Points.join(mixed, Points.of(1, 10, 30))
    assert (both.used.tolist(), both.epochs.tolist()) == ([85, 85, 10], [4, 4, 3])
    longer = both[1:].at(seen=200)
    assert (longer.epochs.tolist(), longer.choices.tolist()) == ([8, 20], ["bert", ""])


def test_the_best_weight_of_a_larger_run_is_found():
    truth, covered = mixture_loss(5e8, 2.5e9, [(4e7, WEIGHTS)]), []
    for seed in range(4):
        surface = advisor.fit(mixtures(seed=seed)).surface
        said = forecast(surface, Points.of(5e8, None, 2.5e9, {"s0": (4e7, WEIGHTS)}))
        assert 0 < said.loss.argmin() < len(WEIGHTS) - 1
        assert truth[said.loss.argmin()] < 1.003 * truth.min()
        covered.append((said.low < truth) & (truth < said.high))
    assert np.mean(covered) > 0.85


def test_the_loss_on_the_fresh_data_rises_with_the_scarce_weight():
    surface = advisor.fit(mixtures(worth=0.1)).surface
    points = Points.of(2e8, None, 1e9, {"s0": (4e7, [0.05, 0.2, 0.5, 0.8])})
    assert (np.diff(surface.log_loss(points)) > 0).all()


def test_each_source_has_a_worth_and_repeats_of_its_own():
    study = {"sizes": (2e7, 2e8), "worth": np.array([20, 1.0])}
    surface, fresh = advisor.fit(mixtures(count=80, **study)).surface, mixtures(noise=0, seed=1, **study)
    assert np.std(surface.log_loss(mixture_points(fresh)) - np.log(fresh.loss)) < 0.01


def test_a_source_with_all_the_weight_is_a_plain_run():
    for runs in (mixtures(), sweep()):
        surface = advisor.fit(runs).surface
        plain, whole = Points.of(1e8, 4e7, 4e8), Points.of(1e8, None, 4e8, {"s0": (4e7, 1)})
        np.testing.assert_allclose(surface.moments(plain), surface.moments(whole))


def test_a_study_of_plain_runs_doubts_a_mixture():
    surface = advisor.fit(sweep()).surface
    plain, mixed = Points.of(1e8, 2e9, 4e9), Points.of(1e8, None, 4e9, {"code": (2e8, 0.1)})
    assert surface.moments(mixed)[1] > 9 * surface.moments(plain)[1]


def test_a_large_study_keeps_its_weights_apart_and_is_shared_whole():
    runs = mixtures(count=1500)
    fit = advisor.Fit.from_bytes(advisor.fit(runs).to_bytes())
    assert len(fit.surface.regression.rows.runs) <= MOST_ROWS
    assert np.std(fit.surface.log_loss(mixture_points(runs)) - np.log(runs.loss)) < 0.005


def test_too_few_weights_are_a_finding():
    runs = mixtures().assign(**{"weight.s0": 0.1})
    (found,) = (x for x in advisor.fit(runs).findings if x.code == "narrow-weights")
    assert "s0 only 1 weight" in found.message and "0.3" in found.remedy


def test_sedova_recovers_its_constants():
    true = {"E": 1.5, "C": 90.0, "b": 0.3, "B": 150.0, "d": 0.05, "a": 0.28, "g": 0.1, "t": 12.0, "r1": 6.0}
    runs = mixtures(count=150)
    runs.loc[:3, "weight.s0"] = 0.0
    runs["loss"] = np.exp(advisor.published("sedova", true).surface.log_loss(mixture_points(runs)))
    # 8 epochs of 40M tokens in 1B: the repeats are worth 6 (1 - exp(-7/6)) passes.
    effective = 0.68e9 + 12 * 4e7 * (1 + 6 * (1 - np.exp(-7 / 6)))
    by_hand = 1.5 + 90 / 1e8**0.3 + 150 * 1e8**0.05 / effective**0.28 + 0.032
    fit = advisor.fit(runs, "sedova", draws=0)
    point = Points.of(1e8, None, 1e9, {"s0": (4e7, 0.32)})
    assert np.exp(fit.surface.log_loss(point)) == pytest.approx(by_hand, rel=1e-3)
    assert fit.constants["r1"] == pytest.approx(6, rel=0.05)


def test_a_mixture_is_scored_by_the_laws_that_know_weights():
    auto, sedova = advisor.score_laws(mixtures(), draws=0)
    assert (auto.law, sedova.law) == ("auto", "sedova")
    assert auto.holdouts["params"].error < sedova.holdouts["params"].error
    with pytest.raises(advisor.NotEnoughData, match="use auto or sedova"):
        advisor.fit(mixtures(), "chinchilla")
    with pytest.raises(advisor.NotEnoughData, match="describes mixtures"):
        advisor.fit(sweep(), replace(SEDOVA, name="mine"))


@pytest.mark.parametrize(
    "losses",
    [
        [2.14, 2.07, 2.03, 1.99, 1.97, 1.95, 1.97, 2.4],
        [2.02, 2.03, 2.04, 2.06, 2.085, 2.14, 2.23, 3.7],
    ],
    ids=["on the source", "on the fresh data"],
)
def test_the_cliff_where_fresh_data_ends_is_no_outlier(losses):
    weights = {"weight.s0": [0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1], "unique.s0": 1e7}
    runs = pd.DataFrame({"params": 1.7e7, "seen": 1.6e8, "loss": losses} | weights)
    fit = advisor.fit(runs)
    np.testing.assert_allclose(np.exp(fit.surface.log_loss(mixture_points(runs))), losses, rtol=0.02)
    assert [x.code for x in fit.findings] == ["narrow-sizes"]
