import re

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor.laws.catalog import LAWS
from advisor.laws.law import Constant, Law
from benchmarks import reproduction
from tests.synthetic import CONSTANTS, sweep, true_loss

BY_SIZE = Law(
    "by-size",
    lambda c, N, D, T: c.floor + c.scale * N**-c.power,
    {
        "floor": Constant((1, 3)),
        "scale": Constant((10, 1000), (1e-3, 1e9), log=True),
        "power": Constant((0.1, 0.6)),
    },
)


@pytest.mark.parametrize("name", LAWS)
def test_recovers_known_constants(name):
    assert advisor.fit(sweep(name, noise=0), name, draws=0).constants == pytest.approx(
        CONSTANTS[name], rel=1e-3
    )


@pytest.mark.parametrize("name", LAWS)
def test_forecasts_scale_with_the_loss(name):
    runs, ask = sweep(name), (2e9, 5e9, 2e10)
    plain, scaled = (
        advisor.fit(runs.assign(loss=runs.loss * x), name, draws=8).predict(*ask) for x in (1, 7)
    )
    assert 0 < plain.low < plain.loss < plain.high < np.inf
    assert scaled.loss == pytest.approx(7 * plain.loss, rel=2e-3)


def test_bootstrap_intervals_cover_the_truth():
    intervals = [
        advisor.fit(sweep("chinchilla", seed=seed), "chinchilla").constant_intervals() for seed in range(30)
    ]
    assert 0.75 <= np.mean([low < 0.34 < high for low, high in (x["alpha"] for x in intervals)]) <= 1
    assert max(high - low for low, high in (x["alpha"] for x in intervals)) < 0.05


@pytest.mark.parametrize("name", ["chinchilla", "skaling"])
def test_dominated_pairs_recover_the_shape_and_the_floor(name):
    fit = advisor.fit(sweep(name, noise=0, epochs=[1]), name, draws=5, protocol=advisor.Protocol(pairs=True))
    assert fit.constants == pytest.approx(CONSTANTS[name], rel=1e-3)


def test_the_prior_on_the_floor_is_one_sided():
    def floor(runs, share):
        return advisor.fit(
            runs, "chinchilla", draws=5, protocol=advisor.Protocol(floor_prior=share)
        ).constants["E"]

    assert floor(sweep("chinchilla"), 0.5) == pytest.approx(floor(sweep("chinchilla"), None), rel=1e-4)
    far = sweep("chinchilla", constants=CONSTANTS["chinchilla"] | {"E": 1e-3}, epochs=[1])
    assert floor(far, None) < 0.1 * far.loss.min() < 0.4 * far.loss.min() < floor(far, 0.5)


def test_a_penalty_is_fitted_on_a_frozen_base_unless_single_epoch_runs_are_few():
    runs = sweep("penalty2")
    base = advisor.fit(runs.query("seen == unique"), "chinchilla", draws=0).constants
    assert advisor.fit(runs, "penalty1", draws=0).constants["alpha"] == pytest.approx(base["alpha"], rel=1e-4)
    repeated = sweep("penalty1", noise=0, epochs=(2, 4, 8))
    assert advisor.fit(repeated, "penalty1", draws=0).constants == pytest.approx(
        CONSTANTS["penalty1"], rel=1e-3
    )


def test_classes_fix_the_uninformed_loss():
    assert advisor.fit(sweep("saturating"), "saturating", classes=1000, draws=0).constants["L0"] == np.log(
        1000
    )


def test_a_law_of_the_users_own(tmp_path, monkeypatch):
    (tmp_path / "my_laws.py").write_text("from tests.laws.test_named import BY_SIZE")
    monkeypatch.syspath_prepend(tmp_path)
    runs = sweep().assign(loss=lambda x: 2 + 300 * x.params**-0.3)
    assert advisor.fit(runs, "my_laws:BY_SIZE").constants == pytest.approx(
        {"floor": 2, "scale": 300, "power": 0.3}
    )


def test_too_few_runs_name_what_is_missing():
    with pytest.raises(advisor.NotEnoughData, match=r"needs 6 runs .* there are 4"):
        advisor.fit(pd.concat([sweep().head(4).drop(columns="run")] * 3), "chinchilla")
    with pytest.raises(advisor.NotEnoughData, match="no run has passed one epoch"):
        advisor.fit(sweep(epochs=[1]), "penalty1")


@pytest.mark.parametrize(
    ("paper", "figures", "tolerance"),
    [
        (reproduction.chinchilla, ("E", "A", "B", "alpha", "beta", "Huber sum"), 0.001),
        (reproduction.muennighoff, ("Huber sum, published constants", "R2, published constants"), 1e-4),
        (reproduction.muennighoff, ("R_D_star, published base", "R_N_star, published base"), 0.01),
        (reproduction.penalty, ("P",), 0.001),
    ],
)
def test_published_results_reproduce(data, paper, figures, tolerance):
    rows = {name.split(" ", 1)[1]: (theirs, ours) for name, theirs, ours in paper(data / "grids")}
    for theirs, ours in map(rows.get, figures):
        assert ours == pytest.approx(theirs, rel=tolerance)


def test_a_large_study_gets_the_intervals_of_a_whole_bootstrap(monkeypatch):
    runs = sweep(params=np.geomspace(1e7, 1e9, 50), unique=np.geomspace(1e8, 1e10, 50), noise=0.01)
    part = advisor.fit(runs, "penalty2")
    monkeypatch.setattr("advisor.fitting.estimation.MOST_RESAMPLED", len(runs))
    whole = advisor.fit(runs, "penalty2")
    assert part.constants == pytest.approx(whole.constants, rel=1e-3)
    for name in ("alpha", "kappa"):
        widths = [np.ptp(fit.constant_intervals()[name]) for fit in (part, whole)]
        assert widths[0] == pytest.approx(widths[1], rel=0.35)


SIZES = np.geomspace(1e7, 1e9, 12)


def once(unique, params=SIZES):
    return sweep("chinchilla", params=params, unique=unique, epochs=[1])


@pytest.mark.parametrize(
    ("runs", "law", "unknown", "known"),
    [
        (once([4e9]), "chinchilla", {"E", "B", "beta"}, {"A", "alpha"}),
        (once([1e9, 8e9]), "chinchilla", {"E", "B", "beta"}, {"A", "alpha"}),
        (once([1e9, 1.02e9, 1.05e9]), "chinchilla", {"E", "B", "beta"}, {"A", "alpha"}),
        (once(20 * SIZES, [1e8]), "chinchilla", {"E", "A", "alpha"}, {"B", "beta"}),
        (once(20 * SIZES).iloc[::13], "chinchilla", {"alpha", "beta"}, set()),
        (once([4e9]), "kaplan", {"D_c", "alpha_D"}, set()),
        (once([4e9]), "skaling", {"B", "beta"}, set()),
        (sweep("penalty4", epochs=[8]), "penalty4", {"P", "delta"}, {"alpha", "kappa"}),
        (sweep(params=[1e8]), "penalty2", {"E", "A", "alpha"}, {"beta", "kappa"}),
    ],
)
def test_a_constant_that_the_design_leaves_open_gets_no_value(runs, law, unknown, known):
    fit = advisor.fit(runs, law, draws=0)
    missing = {name for name, value in fit.constants.items() if np.isnan(value)}
    assert unknown <= missing and not known & missing
    assert "constant-not-identified" in {finding.code for finding in fit.findings}


def test_forecasts_span_the_values_that_an_open_constant_could_take():
    fit = advisor.fit(once([4e9]), "chinchilla")
    tried, untried = fit.predict(1e8, 4e9, 4e9), fit.predict(1e8, 4e10, 4e10)
    assert tried.high < 1.02 * tried.low
    assert untried.low < true_loss("chinchilla", 1e8, 4e10, 4e10) < untried.high


def test_the_command_says_which_constants_are_not_identified(cli, tmp_path):
    once([4e9]).to_csv(tmp_path / "runs.csv", index=False)
    said = cli("fit", tmp_path / "runs.csv", "--law", "chinchilla").out
    assert re.search(r"beta +not identified", said) and re.search(r"alpha +0\.3", said)
