import re

import numpy as np
import pytest

import advisor
from advisor.data.arrays import Points
from tests.synthetic import sweep

LOCKSTEP = sweep("chinchilla", unique=[1], epochs=[1], params=np.geomspace(1e7, 1e9, 8))


@pytest.mark.parametrize(
    ("runs", "law", "codes"),
    [
        (sweep(), "auto", set()),
        (sweep(epochs=[1, 2]), "auto", {"no-overfitting-seen"}),
        (sweep("muennighoff"), "auto", {"no-overfitting-seen"}),
        (sweep(params=[5e8, 1e9]), "auto", {"narrow-sizes"}),
        (sweep(unique=[1e8]), "auto", {"narrow-data"}),
        (sweep(), "muennighoff-data", {"law-cannot-turn"}),
        (sweep().assign(loss=lambda x: x.loss.where(x.index != 3)), "auto", {"runs-left-out"}),
        (
            LOCKSTEP.assign(unique=20 * LOCKSTEP.params, seen=20 * LOCKSTEP.params),
            "auto",
            {"size-and-data-in-lockstep", "no-overfitting-seen"},
        ),
    ],
)
def test_findings_about_a_fit(runs, law, codes):
    assert {finding.code for finding in advisor.fit(runs, law, draws=0).findings} == codes


def test_a_constant_at_its_bound_names_a_run_that_would_help():
    fit = advisor.fit(sweep().assign(loss=lambda x: 2 + (1e7 / x.params) ** 9), "chinchilla", draws=0)
    finding = next(x for x in fit.findings if x.code == "constant-at-bound" and "alpha" in x.message)
    assert "4B parameters" in finding.remedy


def test_findings_about_a_question():
    fit = advisor.fit(sweep(), "penalty2", draws=0)
    assert not fit.findings_at(Points.of(5e8, 1e9, 4e9))
    far, untested = fit.findings_at(Points.of(1e11, 1e9, 4e9))
    assert (far.code, untested.code) == ("far-outside-data", "outside-paper-range")
    assert "100 times the parameters of any run" in far.message and "10B parameters" in far.remedy


@pytest.mark.parametrize("law", ["auto", "penalty2"])
def test_a_setting_that_explains_the_misses_is_named(law):
    runs, rng = sweep(), np.random.default_rng(0)
    smoothed = rng.random(len(runs)) < 0.4
    logged = {"smoothing": 0.1 * smoothed, "seed": rng.integers(3, size=len(runs)), "width": runs.params**0.5}
    runs = runs.assign(
        loss=runs.loss * (1 + 0.04 * smoothed), **{f"config.{k}": x for k, x in logged.items()}
    )
    (finding,) = advisor.fit(runs, law, draws=0).findings
    assert finding.code == "setting-explains-misses"
    assert re.search(r"smoothing=0.1 end (3.[5-9]|4.[0-4])% higher than those with 0.0", finding.message)


def test_a_fit_that_misses_its_own_runs_says_so():
    runs = sweep(epochs=[1, 4])
    runs.loc[[3, 10, 17, 24, 31], "loss"] *= [1.25, 1.3, 1.6, 1.25, 1.3]
    (finding,) = (x for x in advisor.fit(runs).findings if x.code == "misfit")
    assert re.search(r"far from 5 of 40 of its own runs: run17 ended [56]\d% worse", finding.message)
