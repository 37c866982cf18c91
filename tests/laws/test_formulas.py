from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from advisor.data.arrays import Points
from advisor.fitting.coordinates import Coordinates
from advisor.forecast.surface.auto.calibration import CALIBRATION
from advisor.forecast.surface.auto.form import AutoForm
from advisor.laws.catalog import LAWS
from tests.synthetic import CONSTANTS, sweep, true_loss

RUNS = sweep()
POINTS = Points.of(RUNS.params, RUNS.unique, RUNS.seen)
counts = st.floats(3, 13).map(lambda power: 10.0**power)


def assert_matches_finite_differences(evaluate, values):
    jacobian = evaluate(values)[1]
    for row, step in zip(jacobian, 1e-6 * np.eye(values.shape[1]), strict=True):
        expected = (evaluate(values + step)[0] - evaluate(values - step)[0]) / 2e-6
        np.testing.assert_allclose(row, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", LAWS)
def test_derivatives_match_finite_differences(name):
    space = Coordinates.centred(LAWS[name], POINTS, RUNS.loss.to_numpy(), {})
    assert_matches_finite_differences(space.model(POINTS), space.starts()[1:5])


def test_derivatives_of_auto_match_finite_differences():
    form = AutoForm.around(POINTS, RUNS.loss.to_numpy(), 10.0, CALIBRATION)
    evaluate = partial(form.evaluate, inputs=form.inputs(POINTS))
    assert_matches_finite_differences(evaluate, np.random.default_rng(0).normal(size=(3, len(form.mean))))


@pytest.mark.parametrize("name", LAWS)
def test_raw_constants_give_the_loss_that_was_fitted(name):
    space = Coordinates.centred(LAWS[name], POINTS, RUNS.loss.to_numpy(), {})
    values = space.starts()[1:2]
    raw = true_loss(name, RUNS.params, RUNS.unique, RUNS.seen, space.raw(values))
    np.testing.assert_allclose(raw, space.units[2] * np.exp(space.model(POINTS)(values)[0][0]))


def test_kaplan_worked_example():
    constants = {"N_c": 1e5, "D_c": 1e6, "alpha_N": 0.08, "alpha_D": 0.16}
    assert true_loss("kaplan", 1e7, 1e8, 1e8, constants) == pytest.approx(0.7025, abs=1e-4)


@given(counts, counts)
def test_laws_reduce_to_chinchilla(params, seen):
    expected = pytest.approx(true_loss("chinchilla", params, seen, seen))
    assert true_loss("skaling", params, seen, seen, CONSTANTS["chinchilla"] | {"k": 1}) == expected
    for name in ("penalty1", "penalty2", "penalty4", "muennighoff-data"):
        assert true_loss(name, params, seen, seen) == expected


@pytest.mark.parametrize("name", LAWS)
def test_only_laws_that_say_so_turn_upward(name):
    losses = true_loss(name, 1e9, 1e8, 1e8 * np.geomspace(1, 1000, 30))
    assert (np.diff(losses) > 1e-12).any() == LAWS[name].turns_upward


class TestSaturatingLimits:
    c = SimpleNamespace(**CONSTANTS["saturating"])

    def loss(self, params, unique, seen):
        return LAWS["saturating"].formula(self.c, params, unique, seen)

    @given(counts, counts, counts)
    def test_stays_between_floor_and_ceiling(self, params, unique, seen):
        assert self.c.E < self.loss(params, unique, seen) < self.c.L0

    @given(counts, counts, counts, st.integers(0, 2))
    def test_is_uninformed_when_anything_vanishes(self, params, unique, seen, which):
        run = [params, unique, seen]
        run[which] = 1e-30
        assert self.loss(*run) == pytest.approx(self.c.L0)

    @given(counts, counts)
    def test_is_uninformed_when_the_model_outgrows_its_data(self, unique, seen):
        assert self.loss(1e60, unique, seen) == pytest.approx(self.c.L0)

    @given(counts, counts)
    def test_reaches_the_floor_when_all_grow(self, params, unique):
        assert self.loss(params * 1e40, unique * 1e40, unique * 1e40) == pytest.approx(self.c.E)

    @given(st.floats(15, 18))
    def test_is_a_sum_of_power_laws_when_h_is_small(self, power):
        c, params, seen = self.c, 10**power, 10 ** (power + 3)
        h = c.a / params**c.alpha + c.b / seen**c.beta + c.c * params**c.gamma / seen**c.delta
        assert self.loss(params, seen, seen) - c.E == pytest.approx((c.L0 - c.E) * h, rel=0.01)

    @given(counts)
    def test_has_a_best_size_at_fixed_data(self, unique):
        assert 0 < self.loss(np.geomspace(1, 1e20, 100), unique, unique).argmin() < 99
