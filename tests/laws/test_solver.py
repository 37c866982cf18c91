import numpy as np
import pytest
from scipy.optimize import least_squares

from advisor.data.arrays import Points
from advisor.fitting.coordinates import Coordinates
from advisor.fitting.holdout import extrapolation_holdouts, largest, skaling_splits
from advisor.fitting.objectives import log_residuals
from advisor.fitting.solver import Problem, solve
from advisor.laws.catalog import LAWS
from tests.synthetic import sweep


def problem_for(name, delta):
    runs = sweep(name, noise=0.01)
    points, loss = Points.of(runs.params, runs.unique, runs.seen), runs.loss.to_numpy()
    space = Coordinates.centred(LAWS[name], points, loss, {})
    return log_residuals(space, points, loss, delta), space.starts()


@pytest.mark.parametrize("delta", [1e-3, 0.05])
@pytest.mark.parametrize("name", ["chinchilla", "kaplan", "skaling", "penalty4", "saturating"])
def test_scipy_cannot_improve_the_optimum(name, delta):
    problem, starts = problem_for(name, delta)
    ours = solve(problem, starts)
    for start in (starts[0], ours.best()[0]):
        theirs = least_squares(
            lambda values: problem.residuals(values[None])[0][0],
            start,
            bounds=(problem.lower, problem.upper),
            loss="huber",
            f_scale=delta,
        )
        assert ours.cost.min() <= theirs.cost * (1 + 1e-6)


def test_a_weight_of_two_is_a_row_given_twice():
    problem, starts = problem_for("chinchilla", 0.05)
    weights = np.random.default_rng(0).integers(0, 3, size=(1, 120))
    rows = np.repeat(np.arange(120), weights[0])
    repeated = Problem(
        lambda x: tuple(part[..., rows] for part in problem.residuals(x)), problem.lower, problem.upper, 0.05
    )
    np.testing.assert_allclose(
        solve(problem, starts[:1], weights).values, solve(repeated, starts[:1]).values, atol=1e-5
    )


def test_bounds_hold_and_a_broken_start_harms_no_other():
    def residuals(values):
        return np.log(values + 1) - 5, (1 / (values + 1))[None]

    solution = solve(Problem(residuals, np.array([-9.0]), np.array([2.0])), np.array([[0.0], [-5.0]]))
    assert solution.values[0] == 2 and solution.cost[1] == np.inf


def test_holdouts_take_whole_groups_from_the_top():
    assert largest(np.array([1.0] * 17 + [10, 10.1, 100])).sum() == 3
    assert largest(np.arange(1.0, 21) ** 3).sum() == 2
    runs = sweep(epochs=[1])
    assert list(extrapolation_holdouts(Points.of(runs.params, runs.unique, runs.seen))) == [
        "compute",
        "unique",
        "params",
    ]


def test_skaling_splits_share_out_every_row():
    runs = sweep()
    fitted, splits = skaling_splits(Points.of(runs.params, runs.unique, runs.seen), np.arange(len(runs)))
    assert len(splits) == 4 and (sum(splits.values()) + fitted == 1).all()
