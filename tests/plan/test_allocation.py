import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import advisor
from advisor import AdvisorError
from advisor.advice.allocation.recommendation import Recommendation
from advisor.advice.allocation.search import best_epochs
from advisor.advice.allocation.targets import OutOfReach
from advisor.data import serialization
from advisor.data.settings import Settings
from tests.plan.laws import brute_force, known, lovelace
from tests.synthetic import BASE, sweep, true_loss


def codes(best):
    return {finding.code for finding in best.findings}


@given(st.floats(0.2, 0.6), st.floats(0.2, 0.6), st.floats(18, 25))
def test_compute_alone_matches_chinchillas_closed_form(alpha, beta, digits):
    # Amplitudes that keep the optimum near twenty tokens a parameter at 1e21 FLOPs.
    A, B, compute = 0.4 * 3e9**alpha, 0.4 * 6e10**beta, 10**digits
    best = known("chinchilla", A=A, alpha=alpha, B=B, beta=beta).recommend(compute=compute)
    exact = (alpha * A / (beta * B)) ** (1 / (alpha + beta)) * (compute / 6) ** (beta / (alpha + beta))
    assert best.params == pytest.approx(exact, rel=2e-3)
    assert best.epochs == 1
    assert 0.999 * compute < best.compute <= compute


@pytest.mark.parametrize("law", ["skaling", "muennighoff", "penalty1", "penalty2", "penalty4", "saturating"])
@pytest.mark.parametrize(("unique", "compute"), [(1e8, 1e18), (1e8, 1e21), (3e9, 1e20), (1e12, 1e20)])
def test_no_run_within_the_budget_beats_the_recommendation(law, unique, compute):
    fit = known(law)
    best = fit.recommend(unique, compute)
    assert best.compute <= compute
    assert best.forecast.loss <= brute_force(fit, unique, compute)[2].min() * (1 + 1e-4)
    assert best.forecast.loss == pytest.approx(true_loss(law, best.params, unique, best.seen))


@pytest.mark.parametrize("compute", [1e18, 1e20])
def test_auto_matches_brute_force_and_the_truth(fit, compute):
    best = fit.recommend("400M", compute)
    params, seen, loss = brute_force(fit, 4e8, compute, np.geomspace(1e6, 1e10, 60))
    assert best.forecast.loss <= loss.min() * 1.005  # what it may give up for a surer or cheaper run
    assert (
        true_loss("penalty2", best.params, 4e8, best.seen)
        < 1.01 * true_loss("penalty2", params, 4e8, seen).min()
    )
    assert best.forecast.low < best.forecast.loss < best.forecast.high
    assert best.interval.params.low < best.params < best.interval.params.high


def test_a_budget_is_a_cap():
    best = lovelace().recommend("250M", 1e19)
    assert best.compute == pytest.approx(3.74e18, rel=0.02)
    assert best.unspent == pytest.approx(1e19 - best.compute)
    assert "is not expected to help" in best.message
    assert best.params == pytest.approx(lovelace().recommend("250M").params, rel=0.01)


def test_best_epochs_for_a_given_model():
    epochs = np.geomspace(1, 100, 5000)
    loss = lovelace().predict(1e8, 2.5e8, 2.5e8 * epochs).loss
    best = lovelace().recommend("250M", params="100M")
    assert (best.params, best.edges) == (1e8, ())
    assert best.epochs == pytest.approx(epochs[loss.argmin()], rel=5e-3)


@pytest.mark.parametrize("unique", [1e8, 4e8, 5e9])
def test_a_live_run_is_given_the_epochs_that_its_model_is_recommended(fit, unique):
    for params in (5e6, 1e8, 1e9):
        for law in (fit, lovelace()):
            assert best_epochs(law, params, unique) == law.recommend(unique, params=params).epochs
        assert best_epochs(known("chinchilla"), params, unique) is None


def test_near_equal_range_is_that_of_brute_force():
    best = lovelace().recommend("250M", 1e18)
    params, seen, loss = brute_force(lovelace(), 2.5e8, 1e18, np.geomspace(3e7, 5e8, 300))
    near = loss <= 1.004 * best.forecast.loss
    assert best.near_equal.params.low == pytest.approx(params[near].min(), rel=0.07)
    assert best.near_equal.params.high == pytest.approx(params[near].max(), rel=0.07)
    assert best.near_equal.epochs.high == pytest.approx(seen[near].max() / 2.5e8, rel=0.07)


def test_a_flat_optimum_offers_a_cheaper_run():
    best = known("muennighoff").recommend("1B", 1e23)
    lean = known("muennighoff").predict(best.cheaper.params, 1e9, 1e9 * best.cheaper.epochs)
    assert lean.loss <= 1.004 * best.forecast.loss
    assert best.cheaper.cost < 0.6 * best.cost


@pytest.mark.parametrize("loss", [5.0, 3.5, 3.2, 3.125])
def test_the_cheapest_run_that_reaches_a_loss(loss):
    best = lovelace().recommend("250M", loss=loss)
    assert best.forecast.loss <= loss * (1 + 1e-6)
    assert lovelace().recommend("250M", 0.98 * best.compute).forecast.loss > loss


def test_a_loss_out_of_reach_is_said_to_be():
    with pytest.raises(OutOfReach, match="no run reaches a loss of 3") as caught:
        lovelace().recommend("250M", loss=3.0)
    assert caught.value.best.forecast.loss == pytest.approx(3.121, abs=1e-3)
    with pytest.raises(OutOfReach, match="within 1e17 FLOPs"):
        lovelace().recommend("250M", 1e17, loss=3.5)


def test_answers_snap_to_buildable_sizes():
    sizes = {"s": "30M", "m": {"params": "125M", "width": 768}, "l": "760M"}
    best = lovelace().recommend("250M", 1e18, sizes=sizes)
    assert (best.size, best.params, best.config, best.edges) == ("m", 125e6, {"width": 768}, ())
    assert best.forecast.loss <= brute_force(lovelace(), 2.5e8, 1e18, [3e7, 125e6, 76e7])[2].min() * (
        1 + 1e-5
    )
    assert lovelace().recommend("250M", 1e18, sizes=["1M", "10M"]).edges == ("largest model",)


def test_an_optimum_on_the_edge_is_called_that():
    best = known("chinchilla").recommend("1B")
    assert "largest model" in best.edges
    assert {"edge-of-search", "form-alone"} <= codes(best)


def test_extrapolation_is_measured_and_flagged(fit):
    inside, far = fit.recommend("400M", 1e18), fit.recommend("1T", 1e24)
    assert set(inside.extrapolation.values()) == {1}
    assert "far-outside-data" not in codes(inside)
    assert far.extrapolation["params"] == pytest.approx(far.params / 3e8)
    assert "far-outside-data" in codes(far)


def test_epochs_that_rest_on_the_form_alone_are_flagged():
    fit = advisor.fit(sweep("chinchilla", epochs=(1,)))
    assert "no-overfitting-seen" in codes(fit.recommend("1B", 1e20))
    assert "no-overfitting-seen" not in codes(fit.recommend(compute=1e20))


def test_dearer_data_means_less_data_a_smaller_model_and_more_epochs():
    fit = known("saturating")
    free, *priced = (fit.allocate(1e4, data_price=price, flop_price=1e-17) for price in (0, 1e-7, 1e-6, 1e-5))
    assert free.epochs == 1
    assert free.params == pytest.approx(fit.recommend(compute=1e21).params)
    for cheap, dear in zip([free, *priced], priced, strict=False):
        assert dear.unique < cheap.unique and dear.params < cheap.params and dear.epochs >= cheap.epochs
    assert priced[-1].epochs > priced[-2].epochs > 2


def test_cost_aware_allocation_matches_brute_force():
    fit = known("saturating")
    best = fit.allocate(1e4, data_price=1e-6, flop_price=1e-17)
    assert best.cost == pytest.approx(1e-6 * best.unique + 1e-17 * best.compute) and best.cost <= 1e4
    params, unique = np.meshgrid(np.geomspace(1e7, 1e10, 300), np.geomspace(1e8, 0.999e10, 300))
    seen = (1e4 - 1e-6 * unique) / (6e-17 * params)
    assert best.forecast.loss <= fit.predict(params, unique, seen).loss[seen >= unique].min() * (1 + 1e-4)


def test_gpu_hours_use_measured_speed_and_every_device(table):
    timed = table.assign(devices=4, seconds=6 * table.params * table.seen / 1e14 / 4, unit="examples")
    fit = advisor.fit(timed, "penalty2", draws=0)
    best = fit.recommend("400M", gpu_hours=3)
    assert (best.cost_unit, best.compute) == ("GPU-hours", None)
    assert 6 * best.params * best.seen / 1e14 / 3600 == pytest.approx(3, rel=1e-3)
    with pytest.raises(AdvisorError, match="flops_factor"):
        fit.recommend("400M", 1e18)
    assert fit.recommend("400M").cost_unit == "params x seen"


def test_the_stored_target_is_the_default_question():
    stored = lovelace(settings=Settings(target_unique=2.5e8, target_compute=1e18))
    assert stored.recommend() == lovelace().recommend("250M", 1e18)


def test_advice_survives_rescaling_the_loss(table, fit):
    best, scaled = (
        fit.recommend("1B", 1e19),
        advisor.fit(table.assign(loss=table.loss * 100)).recommend("1B", 1e19),
    )
    assert scaled.params == pytest.approx(best.params, rel=0.01)
    assert scaled.forecast.loss == pytest.approx(100 * best.forecast.loss, rel=1e-3)


def test_a_fit_that_has_answered_can_be_pickled(fit):
    best = fit.recommend("1B", 1e19)
    assert pickle.loads(pickle.dumps(fit)).recommend("1B", 1e19) == best


def test_a_budget_that_does_not_bind_changes_nothing(fit):
    free, capped = fit.recommend("100M"), fit.recommend("100M", 1e24)
    assert (capped.params, capped.epochs, capped.interval) == (free.params, free.epochs, free.interval)


def test_a_sweep_of_tiny_models_is_not_answered_with_the_smallest_possible():
    tiny = sweep(params=(30, 100, 300), unique=(1e3, 4e3, 16e3))
    assert advisor.fit(tiny).recommend(4e3).params > 30


def test_a_recommendation_is_plain_data(fit):
    best = fit.recommend("1B", 1e19)
    assert serialization.decode(serialization.encode(best), Recommendation) == best


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "say what to recommend for"),
        ({"unique": 1e9, "compute": -1}, "positive"),
        ({"unique": 1e9, "compute": math.nan}, "positive"),
        ({"unique": 0}, "positive"),
        ({"unique": "lots"}, "not a number"),
        ({"unique": 1e9, "compute": 1000}, "buys no run"),
        ({"unique": 1e9, "compute": 1e15, "sizes": ["7B"]}, "buys no run"),
        ({"unique": 1e9, "gpu_hours": 5}, "no run has recorded its time"),
        ({"unique": 1e9, "gpu_hours": 5, "compute": 1e20}, "given twice"),
        ({"unique": 1e9, "level": 90}, "level"),
    ],
)
def test_impossible_requests(arguments, message):
    with pytest.raises(AdvisorError, match=message):
        known("chinchilla", **BASE).recommend(**arguments)


@pytest.mark.parametrize(("slope", "least", "most"), [(0.003, 5.9, 6.5), (0.03, 8, 12), (0.5, 12, 24)])
def test_going_past_the_epochs_tried_needs_a_clear_gain(slope, least, most):
    falling = known("chinchilla", E=1e-9, A=1e-9, B=1.0, beta=slope).surface
    tried = advisor.fit(sweep(params=[1e6], unique=[1e6], epochs=[1, 2, 3, 4, 6]))
    best = replace(tried, surface=falling).recommend(1e6, params=1e6, work=1e14)
    assert least < best.epochs < most
    assert "epochs-held-back" in codes(best)


def test_more_compute_never_gives_a_worse_recommendation():
    fit = advisor.fit(sweep("chinchilla", epochs=(1,)))
    losses = [fit.recommend("1B", compute).forecast.loss for compute in np.geomspace(1e18, 1e23, 11)]
    assert (np.diff(np.log(losses)) < 1e-3).all()
