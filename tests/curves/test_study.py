import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor import Fit, Verdict, advise
from advisor.advice.stopping.judge import judge
from advisor.advice.stopping.options import Options
from advisor.advice.stopping.study_forecast import forecast_run
from advisor.api.fit import published
from advisor.data.curves import Curve, split_curves
from advisor.data.settings import Settings, Size
from advisor.forecast.curve.run_spec import RunSpec
from tests.curves.runs import history, noisy, study, study_loss, table
from tests.synthetic import CONSTANTS

EPOCHS = np.arange(1, 41)
TRUTH = study_loss(2e8, 2e8, EPOCHS)
BEST = EPOCHS[TRUTH.argmin()]
ROWS = table(noisy(TRUTH, 0.001, 99), params=2e8, unique=2e8, seconds=600.0 * EPOCHS)


@pytest.fixture(scope="module")
def fit():
    return advisor.fit(study())


def starting(epochs, params=2e8, unique=2e8):
    return Curve("new", params, unique, np.empty(0), np.empty(0), epochs * unique, "constant")


def test_the_study_sharpens_the_forecast(fit):
    alone, informed = advise(ROWS[:5]).final, advise(ROWS[:5], fit).final
    assert informed.low < TRUTH[-1] < informed.high
    assert informed.loss == pytest.approx(TRUTH[-1], rel=0.03)
    assert informed.high / informed.low < (alone.high / alone.low) ** 0.5


def test_a_plan_that_is_too_long_is_told_before_any_validation(fit):
    advice = advise(starting(40), fit)
    assert advice.verdict == Verdict.UNKNOWN
    assert advice.epochs_to_plan == pytest.approx(BEST, rel=0.3)
    word = advice.early_word
    assert word.share_saved == pytest.approx(1 - advice.epochs_to_plan / 40)
    assert word.params * word.epochs <= 2e8 * 40 * 1.001
    assert study_loss(word.params, 2e8, word.epochs) < 1.01 * TRUTH.min()
    assert "planned for 40 epochs" in word.message


def test_the_time_saved_follows_the_pace(fit):
    advice = advise(ROWS[:3], fit)
    assert advice.early_word.seconds_saved == pytest.approx(600 * (40 - advice.epochs_to_plan))


def test_the_early_word_is_not_taken_back(fit):
    assert all(advice.early_word for advice in history(ROWS, fit))


def test_a_fitting_plan_gets_no_early_word(fit):
    assert advise(starting(BEST), fit).early_word is None


def test_the_better_size_is_one_that_can_be_built(fit):
    sizes = Settings(sizes=(Size("small", 7e7), Size("large", 4e8)))
    assert advise(starting(40), replace(fit, settings=sizes)).early_word.params in (7e7, 4e8)


def test_a_turn_that_no_run_has_shown_is_called_that():
    law = published("penalty1", CONSTANTS["penalty1"])
    assert "form alone" in advise(starting(100), law).early_word.message
    assert advise(starting(100), published("chinchilla", CONSTANTS["chinchilla"])).early_word is None


def test_a_run_unlike_its_study_is_judged_by_its_own_points(fit):
    advice = advise(ROWS.assign(loss=3 + 2 * EPOCHS**-0.4)[:25], fit)
    assert (advice.verdict, advice.early_word) == (Verdict.IMPROVING, None)


def test_a_run_in_the_fit_does_not_count_twice(fit):
    live = advisor.fit(pd.concat([study(), ROWS]))
    within, outside = advise(ROWS[:8], live).final, advise(ROWS[:8], fit).final
    assert np.log(within.high / within.low) == pytest.approx(np.log(outside.high / outside.low), rel=0.3)
    renamed = advise(ROWS[:8].assign(run="its replicate"), live).final
    assert renamed.high / renamed.low < within.high / within.low


def test_runs_that_were_stopped_still_warn_the_next():
    runs = study()
    best = runs.loss == runs.groupby("run").loss.cummin()
    stopped = runs[best.groupby(runs.run).shift(4, fill_value=True)].assign(status="stopped")
    stops = [advice.should_stop for advice in history(ROWS[:20], advisor.fit(stopped))]
    assert abs(stops.index(True) + 1 - BEST) <= 3


def test_the_tolerance_of_the_study_is_the_default(fit):
    lax = replace(fit, settings=Settings(tolerance=0.3))
    assert advise(ROWS[:4], lax).should_stop
    assert not advise(ROWS[:4], lax, tolerance=0.004).should_stop


def test_a_shared_fit_and_a_rescaled_study_advise_alike(fit):
    expected = advise(ROWS[:6], fit)
    assert advise(ROWS[:6], Fit.from_bytes(fit.to_bytes())).final.loss == pytest.approx(expected.final.loss)
    rescaled = advisor.fit(study().assign(loss=lambda rows: rows.loss * 1000))
    advice = advise(ROWS[:6].assign(loss=ROWS.loss * 1000), rescaled)
    assert advice.final.loss == pytest.approx(1000 * expected.final.loss, rel=1e-3)
    assert advice.epochs_to_plan == pytest.approx(expected.epochs_to_plan)


def test_a_warning_never_sends_the_user_far_outside_the_runs(fit):
    (curve,) = split_curves(ROWS[:20].assign(params=3e9))
    known = forecast_run(fit, RunSpec.of(curve))
    near, far = (
        judge(curve, replace(known, recommend=lambda best=best: best)).message
        for best in (fit.recommend(unique=2e8, compute=1e18), fit.recommend(unique=1e14, compute=1e26))
    )
    assert re.search(r"the best choice .* a model of about \S+ parameters with max_epochs=\d+\.$", near)
    assert "parameters" not in far


@pytest.mark.parametrize(
    ("epochs", "option", "ending"),
    [
        (6.2, "max_epochs", "parameters with max_epochs=6."),
        (0.3, "max_epochs", "parameters, trained for 0.3 epochs."),
        (6.2, "max_steps", "parameters, trained for 6.2 epochs."),
    ],
)
def test_another_size_comes_with_a_length_that_can_be_set(fit, epochs, option, ending):
    (curve,) = split_curves(ROWS[:20].assign(params=3e9))
    best = replace(fit.recommend(2e8, 1e18), epochs=epochs, seen=epochs * 2e8)
    known = replace(forecast_run(fit, RunSpec.of(curve)), recommend=lambda best=best: best)
    assert judge(curve, known, Options(length_option=option)).message.endswith(ending)


def test_a_run_that_is_judged_by_its_score_is_not_sent_to_the_best_run_by_loss(fit):
    rows = ROWS[:30].assign(params=3e9)
    (curve,) = split_curves(rows.assign(score=1 - rows.loss / 10, score_name="val_acc"))
    known = replace(forecast_run(fit, RunSpec.of(curve)), recommend=lambda: fit.recommend(2e8, 1e18))
    by_loss, by_score = (judge(curve, replace(known, is_of_score=x)) for x in (False, True))
    assert by_loss.warns and "parameters" not in by_loss.message
    assert "parameters" in by_score.message


@pytest.mark.parametrize(("params", "unique"), [(3e7, 1e8), (2e8, 2e8), (3e8, 1e9)])
def test_the_length_to_plan_is_the_one_that_recommend_gives(fit, params, unique):
    advice = advise(starting(40, params, unique), fit)
    assert advice.epochs_to_plan == pytest.approx(fit.recommend(unique, params=params).epochs)


def test_the_size_in_a_warning_is_the_one_that_recommend_gives(fit):
    best, word = fit.recommend(2e8, work=2e8 * 40 * 2e8), advise(starting(40), fit).early_word
    assert (word.params, word.epochs) == (best.params, best.epochs)
