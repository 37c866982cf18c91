"""Recommendations stay near the evidence, and move smoothly."""

import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import advisor
from advisor.api.fit import search_for
from advisor.data.arrays import Points
from advisor.data.quantities import format_quantity
from benchmarks.sweeps import tables
from tests.synthetic import random_sweep, sweep, true_loss

REAL = ("code_cosine", "mixture_onecycle", "friedman_linear", "teacher_constant")


@cache
def curves(name):
    return pd.read_csv(tables.files_in(tables.TUNING)[name])


@cache
def study(source):
    """A real sweep by name, or one drawn from a law by seed."""
    table = (
        tables.end_points(curves(source)) if source in REAL else random_sweep(np.random.default_rng(source))
    )
    return table, advisor.fit(table, metric="loss")


def planned_for(name, epochs):
    return curves(name)[tables.planned_epochs(curves(name)) == epochs]


def codes(best):
    return {finding.code for finding in best.findings}


studies = st.sampled_from([*REAL, 0, 1, 2, 3]).map(study)


@given(studies, st.floats(0, 1), st.floats(-7, 1.4))
def test_doubling_the_budget_never_shrinks_the_model_or_triples_it(fitted, place, log_share):
    table, fit = fitted
    unique, work = table.unique.quantile(place), (table.params * table.seen).max() * math.exp(log_share)
    less, more = (fit.recommend(unique, work=work * factor) for factor in (1, 2))
    assert 0.999 <= more.params / less.params <= 3
    assert less.params * less.seen <= work
    assert more.forecast.loss <= 1.02 * less.forecast.loss


@given(studies, st.floats(0, 1))
def test_a_little_more_data_changes_the_answer_a_little(fitted, place):
    table, fit = fitted
    unique = table.unique.min() * (4 * table.unique.max() / table.unique.min()) ** place
    less, more = fit.recommend(unique), fit.recommend(1.05 * unique)
    assert abs(math.log(more.params / less.params)) < math.log(2)
    assert abs(math.log(more.epochs / less.epochs)) < math.log(2)
    assert more.forecast.loss == pytest.approx(less.forecast.loss, rel=0.04)


@settings(max_examples=15)
@given(studies, st.floats(0, 1))
def test_with_no_budget_the_length_stays_near_those_tried(fitted, place):
    table, fit = fitted
    unique = table.unique.quantile(place, interpolation="nearest")
    assert fit.recommend(unique).seen <= 4 * table.seen[table.unique == unique].max()


def test_runs_that_are_all_past_their_best_give_a_shorter_one():
    runs = planned_for("mixture_onecycle", 64).query("params > 1000 and unique < 3000")
    best = advisor.fit(runs, metric="loss").recommend(640)
    assert 3 < best.epochs < 16
    assert (
        best.forecast.low
        < curves("mixture_onecycle").query("unique == 640 and seen == planned").loss.min() * 1.02
    )


def test_curves_of_an_unknown_schedule_inform_shorter_runs_too():
    runs = planned_for("code_cosine", 64).drop(columns=["lr", "schedule"])
    assert advisor.fit(runs).recommend(640).epochs < 24


def test_a_size_that_never_varied_is_held():
    fit = advisor.fit(sweep(params=[1.7e7]))
    for best in (fit.recommend("1B"), fit.recommend("100B", 1e22), fit.recommend(compute=1e21)):
        assert (best.params, best.held) == (1.7e7, ("params",))
    plan = advisor.plan(sweep(params=[1.7e7]), compute=1e21)
    largest = max(run.params for run in [*plan, *plan.later])
    remedy = next(x.remedy for x in best.findings if x.code == "size-held")
    assert largest > 3e7 and f"{format_quantity(largest)} parameters" in remedy
    assert fit.recommend("1B", sizes=["20M", "1.75B"]).params == 2e7
    assert fit.recommend("1B", params="100M").held == ()
    assert fit.ratio_exponent() is None


def test_a_length_that_never_varied_is_held_while_the_budget_allows():
    fit = advisor.fit(sweep(epochs=[8]))
    best = fit.recommend("1B", 1e19)
    assert best.epochs == pytest.approx(8) and best.compute <= 1e19 and "epochs-held" in codes(best)
    short = fit.recommend("1B", 1e17)
    assert short.epochs < 8 and short.held == ()


def test_fresh_data_spends_the_whole_budget_near_the_true_optimum():
    best = advisor.fit(sweep("chinchilla", epochs=[1])).recommend(compute=1e23)
    params = np.geomspace(1e8, 1e12, 400)
    lowest = true_loss("chinchilla", params, 1e23 / 6 / params, 1e23 / 6 / params).min()
    assert best.unspent == 0
    assert true_loss("chinchilla", best.params, best.seen, best.seen) < 1.01 * lowest


def test_the_answer_stands_beside_the_best_checkpoint_on_no_more_data():
    runs = planned_for("code_cosine", 32)
    fit = advisor.fit(runs, metric="loss")
    best = fit.recommend(640)
    row = runs.loc[runs.query("unique <= 640").loss.idxmin()]
    assert (best.best_so_far.run, best.best_so_far.value) == (row.run, row.loss)
    assert (best.best_so_far.chance > 0.5) == (best.forecast.loss < row.loss)
    assert f"The best so far is {row.loss:#.4g}" in best.message
    assert fit.recommend(10_000).best_so_far.chance > fit.recommend(10_000, work=1e6).best_so_far.chance
    assert fit.recommend(100).best_so_far is None


def test_bounds_pass_the_uninformed_loss_only_by_overfitting():
    runs = planned_for("mixture_onecycle", 64)
    fit = advisor.fit(runs, metric="loss")
    assert fit.predict(1e3, 1e5, 1e3).high <= 1.051 * math.log(6)
    assert fit.predict(runs.params.max(), 256, 256 * 64).low > math.log(6)


@pytest.mark.parametrize("name", ["blobs_sgd", "code_once", "markov_wsd"])
def test_a_run_of_two_steps_is_not_promised_a_trained_models_loss(name):
    ends = tables.end_points(curves(name))
    fit = advisor.fit(ends.query("seen >= 8192").drop(columns="classes"))
    assert fit.predict(ends.params.median(), 128, 128).high > 0.95 * math.log(ends.classes.iloc[0])


def test_the_least_data_for_a_loss(fit):
    best = fit.recommend(loss=2.9)
    assert best.least_data.low < best.unique == best.least_data.value < best.least_data.high
    assert best.forecast.loss <= 2.9 * 1.001 < fit.recommend(0.9 * best.unique).forecast.loss
    assert true_loss("penalty2", best.params, best.unique, best.seen) == pytest.approx(2.9, rel=0.02)
    assert best.epochs > 2 and best.message.startswith("Reaching loss 2.9 takes about")
    with pytest.raises(advisor.OutOfReach, match="a loss of 1"):
        fit.recommend(loss=1.0)


def test_the_least_data_for_a_score_is_no_more_than_has_reached_it():
    runs = planned_for("teacher_step", 32)
    reached = runs.query("unique == 960").score.max()
    best = advisor.fit(runs, metric="score").recommend(loss=reached)
    assert 384 < best.least_data.value <= best.least_data.high <= 960 * (1 + 1e-9)
    assert best.metric == "accuracy" and best.best_so_far.value <= reached + 1e-9


def test_a_learning_curve_of_one_model_gives_the_labels_needed():
    labels = 500 * 2.0 ** np.arange(6)
    runs = pd.DataFrame({"params": 1e6, "unique": labels, "seen": labels, "loss": 0.2 + 8 * labels**-0.4})
    best = advisor.fit(runs).recommend(loss=0.2 + 8 * 50_000**-0.4)
    assert best.least_data.low < 50_000 < best.least_data.high
    assert (best.params, best.epochs) == (1e6, pytest.approx(1))


def test_one_amount_of_data_cannot_tell_how_much_is_needed():
    with pytest.raises(advisor.NotEnoughData, match="add a run on 333M"):
        advisor.fit(sweep(unique=[1e9])).recommend(loss=3.0)


def test_with_no_budget_the_size_stays_near_those_tried():
    assert advisor.fit(sweep("chinchilla", epochs=[1])).recommend("1B").params < 12e9
    flat = sweep().assign(loss=lambda x: true_loss("chinchilla", 1e8, x.unique, x.unique))
    assert advisor.fit(flat).recommend("1B").params > 5e6


def test_a_single_epoch_grid_says_nothing_of_turning_back():
    frontier = advisor.fit(sweep("chinchilla", epochs=[1])).frontier("1B")
    assert frontier.threshold is None and frontier.largest_params is None
    assert "fewer epochs" not in frontier.message and "larger" not in frontier.message


@pytest.mark.parametrize("source", [*REAL[:2], 1])
def test_the_frontiers_sentences_agree_with_its_runs(source):
    table, fit = study(source)
    frontier = fit.frontier(table.unique.min())
    if frontier.largest_params:
        assert (
            max(step.params for step in frontier.steps) <= frontier.largest_params.value < table.params.max()
        )
    if frontier.threshold:
        assert frontier.best.epochs < max(step.epochs for step in frontier.steps)
    assert max(step.cost for step in frontier.steps) <= 1.001 * frontier.best.cost


def is_round(epochs):
    return epochs < 1 or epochs == round(epochs, 1 if epochs < 4 else 0)


@given(studies, st.floats(0, 1), st.floats(-7, 1.4))
def test_the_forecast_is_for_the_epochs_and_the_size_that_are_printed(fitted, place, log_share):
    table, fit = fitted
    unique, work = table.unique.quantile(place), (table.params * table.seen).max() * math.exp(log_share)
    best = fit.recommend(unique, work=work)
    assert is_round(best.epochs)
    assert best.params in set(table.params) or best.params == float(f"{best.params:.3g}")
    assert best.forecast.loss == pytest.approx(fit.predict(best.params, unique, best.epochs * unique).loss)
    assert not best.cheaper or is_round(best.cheaper.epochs)


def test_every_kind_of_question_is_answered_in_round_epochs(fit):
    answers = [
        fit.recommend("400M", params="50M"),
        fit.recommend("400M", 1e18, sizes=["20M", "70M", "200M"]),
        fit.recommend(loss=2.9),
        fit.allocate(1e3, data_price=1e-6, flop_price=1e-17),
        reaching := fit.recommend("400M", loss=3.2),
    ]
    assert all(best.epochs > 1 and is_round(best.epochs) for best in answers)
    assert reaching.forecast.loss <= 3.2


def test_a_budget_for_nearly_two_epochs_is_not_rounded_away(fit):
    assert fit.recommend("400M", 6 * 1e8 * 4e8 * 1.9, params=1e8).epochs == pytest.approx(1.9)
    assert fit.recommend("400M", 6 * 1e8 * 4e8 * 2, params=1e8).epochs == 2
    assert "budget" not in fit.recommend("400M", 6 * 1e8 * 4e8 * 4.1, params=1e8).message


def test_part_of_one_pass_is_told_as_an_amount_of_data(fit):
    best = fit.recommend("1T", 1e17)
    assert "M of the 1T unique tokens, in one pass" in best.headline and "0.00" not in best.headline


def test_runs_on_one_amount_of_fresh_data_leave_the_best_size_open():
    runs = sweep("chinchilla", params=(5e7, 1e8, 2e8, 3e8, 5e8), unique=[4e9], epochs=[1], noise=0.001)
    best = advisor.fit(runs).recommend(compute=6 * 5e8 * 4e9)
    assert best.headline.endswith("as a best guess")
    assert best.interval.params.high > 1.5 * best.interval.params.low


def test_a_loss_that_seems_to_rise_with_size_and_data_is_not_followed_to_a_toy():
    runs = sweep(epochs=(1, 4)).assign(loss=lambda x: 2 * (x.params * x.seen / 1e15) ** 0.02)
    best = advisor.fit(runs).recommend("400M")
    assert best.epochs >= 1 and best.params > runs.params.min() / 12


def test_an_easy_target_is_not_left_to_a_run_cheaper_than_any_tried(table, fit):
    best = fit.recommend("400M", loss=50)
    assert best.params * best.seen > 0.9 * (table.params * table.seen).min()


def test_a_checkpoint_of_another_size_is_not_offered_for_the_model_asked_about(fit):
    assert "may be all you need" in fit.recommend("400M", 1e17).message
    assert "may be all you need" not in fit.recommend("400M", params="10M").message


def test_with_fresh_data_the_best_so_far_is_that_of_any_run(table, fit):
    assert fit.recommend(compute=1e18).best_so_far.value == table.loss.min()


@pytest.mark.parametrize("unique", [1536, 3840])
def test_no_named_size_at_any_whole_epochs_scores_better(unique):
    sizes = np.unique(curves("code_cosine").params)
    runs = planned_for("code_cosine", 32)
    runs = runs[runs.params.isin(sizes[::2]) & (runs.unique > 256)]
    asked = search_for(advisor.fit(runs), unique, sizes=list(sizes))
    every = Points.of(sizes[:, None], unique, unique * np.arange(1, 100))
    assert asked.objective(asked.best(None))[0] < asked.objective(every).min() + 1e-4


def test_a_flat_valley_of_sizes_is_not_hopped_across():
    fit = study("code_cosine")[1]
    sizes = [fit.recommend(unique, work=1e15).params for unique in 900 * 1.05 ** np.arange(16)]
    assert np.abs(np.diff(np.log(sizes))).max() < math.log(2)


@pytest.mark.parametrize("source", ["code_cosine", 1])
def test_a_budget_that_does_not_bind_moves_no_range(source):
    table, fit = study(source)
    free = fit.recommend(unique := table.unique.max())
    ample = 1.01 * free.interval.params.high * free.interval.epochs.high * unique
    for best in (fit.recommend(unique, work=times * ample) for times in (3, 10, 1000)):
        assert (best.params, best.epochs, best.near_equal) == (free.params, free.epochs, free.near_equal)
        assert best.interval.epochs.high == pytest.approx(free.interval.epochs.high, rel=0.2)
        assert best.interval.params.low == pytest.approx(free.interval.params.low, rel=0.2)


def test_single_epoch_runs_leave_the_best_length_wide_open():
    epochs = advisor.fit(sweep(epochs=[1])).recommend("400M").interval.epochs
    assert epochs.high > 4 * epochs.low


@pytest.mark.parametrize("case", ["flat_sweep", "one_pass_advice"])
def test_runs_that_show_no_gain_are_promised_none(data, case):
    best = advisor.fit(data / "cases" / case / "runs.csv").recommend("1.6M")
    assert best.unique == 1.6e6 and 22 <= best.epochs <= 30
    assert best.forecast.loss == pytest.approx(0.411, abs=0.003)
