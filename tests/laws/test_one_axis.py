import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import advisor
from tests.synthetic import sweep

X = np.geomspace(1e4, 1e8, 24)
M4 = {"E": 0.2, "L0": 0.95, "alpha": 0.8, "beta": 150.0, "c": -0.45}
BNSL = {"a": 0.2, "b": 2.0, "c0": 0.1, "c1": 0.4, "d1": 5e5, "f1": 0.4}


def m4(x, E, L0, alpha, beta, c):
    return [brentq(lambda L, at=at: L - E - beta * at**c * (L0 - L) ** alpha, E, L0, xtol=1e-14) for at in x]


def bnsl(x, a, b, c0, c1, d1, f1):
    return a + b * x**-c0 * (1 + (x / d1) ** (1 / f1)) ** (-c1 * f1)


DESIGNS = {
    "data": {"params": 1e6, "unique": X, "seen": X},
    "data at fixed epochs": {"params": 1e6, "unique": X, "seen": 30 * X},
    "length": {"params": 1e6, "unique": 1e3, "seen": X},
    "size": {"params": X, "unique": 1e9, "seen": 1e9},
    "compute": {"params": np.sqrt(X / 20), "unique": np.sqrt(20 * X), "seen": np.sqrt(20 * X)},
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(("law", "constants"), [(m4, M4), (bnsl, BNSL)])
def test_constants_are_recovered_along_any_one_axis(law, constants, design):
    runs = pd.DataFrame(DESIGNS[design] | {"loss": law(X, **constants)})
    assert advisor.fit(runs, law.__name__, draws=0).constants == pytest.approx(constants, rel=1e-3)


@pytest.mark.parametrize("alpha", [0.01, 0.3, 1, 8])
def test_m4_solves_its_equation(alpha):
    x, constants = np.geomspace(1, 1e12, 60), M4 | {"alpha": alpha}
    np.testing.assert_allclose(
        advisor.published("m4", constants).predict(1, x, x).loss, m4(x, **constants), rtol=1e-8
    )


def test_they_join_the_tables_only_where_they_apply():
    line = pd.DataFrame(DESIGNS["data"] | {"loss": m4(X, **M4)})
    scores = {score.law: score for score in advisor.score_laws(line, draws=0)}
    assert scores["m4"].holdouts["unique"].error < 1e-4 < scores["chinchilla"].holdouts["unique"].error
    assert "bnsl" in scores
    with pytest.raises(advisor.NotEnoughData, match="describes one axis"):
        advisor.fit(sweep(), "bnsl")
