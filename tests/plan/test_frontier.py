import itertools
import math

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor import AdvisorError
from advisor.api.compare import compare
from tests.plan.laws import known, lovelace
from tests.synthetic import BASE, CONSTANTS, sweep, true_loss


def test_the_penalty_laws_frontier_turns_back():
    frontier = lovelace().frontier("250M")
    epochs = [step.epochs for step in frontier.steps]
    assert epochs[0] < 1 and max(epochs) > 1.03 * epochs[-1]
    budgets = np.geomspace(1e18, 4e18, 40)
    peak = budgets[np.argmax([lovelace().recommend("250M", budget).epochs for budget in budgets])]
    assert frontier.threshold.value == pytest.approx(peak, rel=0.06)
    assert frontier.largest_params.value == pytest.approx(411e6, rel=0.01)
    assert (np.diff([step.forecast.loss for step in frontier.steps]) < 1e-5).all()


def test_a_law_that_cannot_turn_has_no_threshold_or_largest_size():
    frontier = known("chinchilla").frontier("250M", ["1e18", 1e19, 1e20])
    assert frontier.budgets == pytest.approx((1e18, 1e19, 1e20))
    assert frontier.threshold is None and frontier.largest_params is None


def test_the_saturating_law_has_a_size_past_which_larger_is_worse():
    c, unique = CONSTANTS["saturating"], 1e8
    exact = (c["alpha"] * c["a"] * unique ** c["delta"] / (c["gamma"] * c["c"])) ** (
        1 / (c["alpha"] + c["gamma"])
    )
    assert known("saturating").frontier(unique).largest_params.value == pytest.approx(exact, rel=0.01)


def test_more_data_in_loss_and_in_compute():
    worth = lovelace().data_worth("250M", 1e18, 4)
    now = lovelace().recommend("250M", 1e18).forecast.loss
    assert worth.gain.value == pytest.approx(now - lovelace().recommend("1B", 1e18).forecast.loss)
    matched = lovelace().recommend("250M", 1e18 * worth.compute_multiple.value)
    assert matched.forecast.loss == pytest.approx(worth.best.forecast.loss, rel=2e-4)
    assert lovelace().data_worth("250M", 1e20).compute_multiple.value == math.inf
    unread = lovelace().data_worth("1T", 1e18)
    assert (unread.gain.value, unread.compute_multiple.value) == (pytest.approx(0, abs=1e-6), 1)


@pytest.mark.parametrize("share", [0.01, 0.05])
def test_data_needed_matches_kaplans_closed_form(share):
    c = CONSTANTS["kaplan"]
    exact = (
        c["D_c"] / (c["N_c"] / 1e9) ** (c["alpha_N"] / c["alpha_D"]) / ((1 + share) ** (1 / c["alpha_D"]) - 1)
    )
    assert known("kaplan").data_needed("1B", share).value == pytest.approx(exact, rel=0.01)


def test_the_exponent_of_tokens_per_parameter():
    exact = (BASE["alpha"] - BASE["beta"]) / (BASE["alpha"] + BASE["beta"])
    assert known("chinchilla").ratio_exponent().value == pytest.approx(exact, abs=1e-3)
    fitted = advisor.fit(sweep("chinchilla", epochs=(1,), noise=0.001), "chinchilla").ratio_exponent()
    assert fitted.low < exact < fitted.high


def tuned_sweep(rates):
    rows = []
    for params, unique, rate in itertools.product((1e7, 4e7, 1.6e8, 6.4e8), (1e9, 4e9, 1.6e10), rates):
        miss = math.log(rate / (0.003 * (params / 1e8) ** -0.3))
        loss = true_loss("chinchilla", params, unique, unique) * (1 + 0.02 * miss**2)
        rows.append({"params": params, "unique": unique, "seen": unique, "loss": loss, "config.lr": rate})
    return pd.DataFrame(rows).assign(**{"config.batch_size": 256})


def test_the_recommended_size_comes_with_its_learning_rate():
    fit = advisor.fit(tuned_sweep([5e-4, 1.5e-3, 4e-3, 1.2e-2]))
    (trend,) = fit.logged.trends
    assert trend.exponents()["params"].value == pytest.approx(-0.3, abs=0.01)
    best = advisor.Fit.from_bytes(fit.to_bytes()).recommend(compute=1e21)
    assert best.tuned.keys() == {"lr"}
    rate, true_rate = best.tuned["lr"], 0.003 * (best.params / 1e8) ** -0.3
    assert rate.value == pytest.approx(true_rate, rel=0.08) and rate.low < true_rate < rate.high
    assert "tuning-at-edge" not in {finding.code for finding in best.findings}


def test_a_best_rate_on_the_edge_of_those_tried_is_flagged():
    best = advisor.fit(tuned_sweep([1e-4, 3e-4])).recommend(compute=1e21)
    assert "tuning-at-edge" in {finding.code for finding in best.findings}


def test_the_papers_constants_give_its_weight_decay_crossover():
    (crossover,) = compare({"0.1": lovelace(0.1), "1.0": lovelace(1.0)}, "250M").crossovers
    assert (crossover.before, crossover.after) == ("0.1", "1.0")
    assert crossover.compute.value == pytest.approx(3.2e18, rel=0.1)


def test_recipes_of_one_table_recover_their_overfitting_coefficients():
    recipes = {"plain": BASE | {"P": 0.02}, "decayed": BASE | {"E": 1.9, "P": 0.002}}
    tables = [sweep("penalty1", constants=c, noise=0.001).assign(recipe=name) for name, c in recipes.items()]
    stub = tables[0].head(1).assign(recipe="stub")
    found = compare(pd.concat([*tables, stub]), "100M", law="penalty1")
    plain, decayed = found.recipes
    assert [plain.overfitting.value, decayed.overfitting.value] == pytest.approx([0.02, 0.002], rel=0.05)
    assert decayed.one_epoch.loss - plain.one_epoch.loss == pytest.approx(0.1, abs=0.02)
    first = found.crossovers[0]
    assert (first.before, first.after) == ("plain", "decayed")
    assert first.compute.low < first.compute.value < first.compute.high
    assert found.notes[0].startswith("stub is left out")


def test_one_recipe_is_no_comparison(table):
    with pytest.raises(AdvisorError, match="name no recipe"):
        compare(table)
    with pytest.raises(AdvisorError, match="needs two recipes"):
        compare(table.assign(recipe="only"))


def test_weight_decay_stands_repetition_better_on_qins_grids(data):
    found = compare({name: data / f"grids/qin_wd{name}.csv" for name in ("0.1", "1.6")}, "100M")
    light, heavy = found.recipes
    assert heavy.overfitting.value < light.overfitting.value / 2
    assert heavy.best.forecast.loss < light.best.forecast.loss
