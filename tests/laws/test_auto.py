import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import advisor
from advisor.data.arrays import Points
from advisor.fitting.regression import MOST_ROWS
from benchmarks import forecasts
from benchmarks.options import grid_files
from benchmarks.sweeps import tables
from tests.synthetic import random_sweep, sweep, true_loss

BEYOND = (np.array([2e9, 5e8, 3e7]), np.array([2e10, 1e9, 3e8]), np.array([4e10, 2e10, 3e8]))
TRUTH = true_loss("penalty2", *BEYOND)


@pytest.fixture(scope="module")
def fit():
    return advisor.fit(sweep())


def test_forecasts_unseen_runs_inside_their_intervals(fit):
    np.testing.assert_allclose(fit.predict(*BEYOND).loss, TRUTH, rtol=0.015)
    new = sweep(params=(2e7, 2e8, 6e8, 2e9), unique=(2e8, 1e9, 5e9, 2e10), epochs=(1, 3, 6, 12, 24), seed=1)
    said = fit.predict(new.params, new.unique, new.seen)
    assert 0.8 <= np.mean((said.low < new.loss) & (new.loss < said.high)) <= 0.97


def test_turns_upward_where_the_runs_do(fit):
    epochs = np.geomspace(1, 64, 50)
    best = true_loss("penalty2", 5e8, 2e8, 2e8 * epochs).argmin()
    assert epochs[fit.predict(5e8, 2e8, 2e8 * epochs).loss.argmin()] == pytest.approx(epochs[best], rel=0.25)


def test_a_first_pass_knows_only_the_data_it_has_met(fit):
    assert fit.predict(1e8, 1e12, 1e9) == fit.predict(1e8, 1e9, 1e9)


@pytest.mark.parametrize("factor", [1e-4, 300])
def test_forecasts_scale_with_the_loss(fit, factor):
    scaled = advisor.fit(sweep().assign(loss=lambda x: x.loss * factor)).predict(*BEYOND)
    np.testing.assert_allclose(scaled.high, factor * fit.predict(*BEYOND).high, rtol=1e-4)


def test_spoiled_runs_do_not_drag_it():
    runs = sweep()
    runs.loc[::11, "loss"] *= np.linspace(1.1, 2, 11)
    runs.loc[5, "loss"] = np.nan
    np.testing.assert_allclose(advisor.fit(runs).predict(*BEYOND).loss, TRUTH, rtol=0.02)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(5, 40), st.sampled_from([0, 0.05, 1]))
def test_any_sweep_gives_finite_ordered_forecasts(seed, count, noise):
    rng = np.random.default_rng(seed)
    whole = random_sweep(rng)
    runs = whole.sample(min(count, len(whole)), random_state=seed)
    fit = advisor.fit(runs.assign(loss=runs.loss * np.exp(rng.normal(0, noise, len(runs)))))
    for reach in (1e-3, 1, 1e3):
        said = fit.predict(whole.params * reach, whole.unique, whole.seen * reach)
        assert (
            (said.low > 0) & (said.low < said.loss) & (said.loss < said.high) & np.isfinite(said.high)
        ).all()


def test_a_flat_sweep_forecasts_its_level():
    assert advisor.fit(sweep().assign(loss=0.693), classes=2).predict(1e8, 1e9, 4e9).loss == pytest.approx(
        0.693, rel=0.01
    )


def test_forgetting_a_run_removes_its_evidence(fit):
    surface, at = fit.surface, fit.evidence.points[[119]]
    runs = sweep()
    runs.loc[119, "loss"] *= 1.005
    other = advisor.fit(runs, previous=fit).surface
    assert other.log_loss(at) > surface.log_loss(at) + 1e-4
    assert other.without("run119").log_loss(at) == pytest.approx(
        surface.without("run119").log_loss(at), abs=1e-7
    )
    assert surface.without("run119").moments(at)[1] > surface.moments(at)[1]


def test_variance_is_the_diagonal_of_covariance(fit):
    points = Points.of(*BEYOND)
    np.testing.assert_allclose(
        fit.surface.covariance(points, points).diagonal(), fit.surface.moments(points)[1], rtol=1e-5
    )


def test_a_refit_agrees_with_a_cold_fit(fit):
    refit = advisor.fit(sweep(), previous=advisor.fit(sweep().drop(index=70)))
    assert refit.surface.regression.unsettled == 1
    np.testing.assert_allclose(refit.predict(*BEYOND).loss, fit.predict(*BEYOND).loss, rtol=0.003)


@pytest.mark.parametrize(
    "earlier", [sweep().head(40), sweep("kaplan"), sweep().assign(loss=lambda x: 2 * x.loss)]
)
def test_a_stale_or_foreign_previous_fit_changes_nothing(fit, earlier):
    refit = advisor.fit(sweep(), previous=advisor.fit(earlier))
    np.testing.assert_array_equal(refit.predict(*BEYOND).loss, fit.predict(*BEYOND).loss)


def test_a_large_study_is_condensed_without_losing_accuracy():
    runs = sweep(params=np.geomspace(1e7, 1e9, 20), unique=np.geomspace(1e8, 1e10, 20), noise=0.01)
    fit = advisor.fit(runs)
    assert advisor.fit(runs[1:], previous=fit).surface.form is fit.surface.form
    assert len(fit.surface.regression.rows.runs) <= MOST_ROWS < len(fit.evidence)
    np.testing.assert_allclose(fit.predict(*BEYOND).loss, TRUTH, rtol=0.015)


def test_a_fit_crosses_processes_as_plain_data(fit):
    np.testing.assert_allclose(
        advisor.Fit.from_bytes(fit.to_bytes()).predict(*BEYOND).high, fit.predict(*BEYOND).high
    )


def test_meets_its_targets_on_the_public_grids(data):
    grids = {file.stem: pd.read_csv(file) for file in grid_files(data)}
    scores = forecasts.summarise(forecasts.extrapolate(grids, forecasts.by_law("auto")))
    assert scores.error["multi-epoch"] <= 0.0398 and scores.error["single-epoch"] <= 0.0076
    assert scores.coverage.between(0.85, 0.96).all() and (scores.width <= 3).all()
    assert scores["run-length regret"]["multi-epoch"] <= 0.01


def test_overfitting_beyond_the_runs_is_not_overstated():
    runs = tables.end_points(pd.read_csv(tables.files_in(tables.TUNING)["code_cosine"]))
    held = runs.params * runs.seen > (runs.params * runs.seen).quantile(0.85)
    said = advisor.fit(runs[~held]).predict(runs.params[held], runs["unique"][held], runs.seen[held])
    assert (runs.loss[held] < said.low).mean() < 0.1
