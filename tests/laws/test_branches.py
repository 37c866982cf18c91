"""Trunks with cooldown branches, as evidence for a fit."""

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor.advice.launching import arguments

GAIN, STARTS = 0.04, (4, 8, 16)


def hot_loss(params, epochs):
    return 2 + 30 / params**0.4 + 0.8 / np.sqrt(epochs)


def cooled_loss(params, start):
    """A decay of a quarter of the trunk's length sums the rate of an eighth."""
    return hot_loss(params, 1.125 * start) * np.exp(-GAIN)


def trunk(params):
    epochs = np.arange(1.0, 41)
    columns = {"seen": 1e4 * epochs, "loss": hot_loss(params, epochs), "lr": 0.01}
    return pd.DataFrame(columns).assign(run=f"{params:g}", params=params, unique=1e4, schedule="constant")


def branch(params, start):
    rows = trunk(params).head(start + 1).copy()
    rows.loc[start, ["seen", "loss", "lr"]] = 1.25e4 * start, cooled_loss(params, start), 0.0
    labels = {"run": f"{params:g}-{start}", "trunk": f"{params:g}", "schedule": "cooldown"}
    return rows.assign(branched_at=1e4 * start, planned=1.25e4 * start, **labels)


@pytest.fixture(scope="module")
def fitted():
    branches = [branch(params, start) for params in (1e4, 1e6) for start in STARTS]
    return advisor.fit(pd.concat([*map(trunk, (1e4, 1e5, 1e6)), *branches]))


def test_a_branch_counts_once_as_a_finished_run(fitted):
    evidence = fitted.evidence
    for start in STARTS:
        own = evidence[np.array(evidence.runs) == f"10000-{start}"]
        assert own.points.seen.tolist() == [1.25e4 * start]
        assert own.loss == pytest.approx(cooled_loss(1e4, start))
        assert not own.doubt.any()


def test_a_trunk_without_branches_is_corrected_by_what_the_others_gained(fitted):
    own = fitted.evidence[np.array(fitted.evidence.runs) == "100000"]
    assert len(own) > 5 and own.doubt.all()
    assert own.loss == pytest.approx(cooled_loss(1e5, own.points.epochs / 1.25), rel=0.002)
    assert fitted.predict(1e5, 1e4, 1.25e4 * 24).loss == pytest.approx(cooled_loss(1e5, 24), rel=0.01)


def test_without_the_trunk_the_branch_that_left_it_last_stands_in_for_the_prefix():
    early, late = (trunk(1e4).assign(run=str(at), trunk="gone", branched_at=at * 1e4) for at in (10, 20))
    evidence = advisor.fit(pd.concat([early, late, trunk(1e5), trunk(1e6)])).evidence
    first = {run: evidence[np.array(evidence.runs) == run].points.epochs.min() for run in ("10", "20")}
    assert first["10"] > 10 and first["20"] == 1


def test_a_branch_at_a_constant_rate_adds_only_its_own_checkpoints():
    other = trunk(1e4).assign(run="other", trunk="10000", branched_at=2e5)
    evidence = advisor.fit(pd.concat([*map(trunk, (1e4, 1e5, 1e6)), other])).evidence
    assert evidence[np.array(evidence.runs) == "other"].points.seen.min() > 2e5
    assert not evidence.doubt.any()


TARGET = {"unique": 1e4, "compute": 6e12, "count": 8}


def test_a_plan_prices_a_branch_at_its_decay_alone():
    table = pd.concat([*map(trunk, (1e4, 1e5, 1e6)), branch(1e4, 8)]).assign(unit="tokens")
    proposed = [run for run in advisor.plan(table, budget=1e11, **TARGET) if run.trunk]
    assert proposed
    for run in proposed:
        assert run.trunk == f"{run.params:g}" and run.branched_at % 1e4 == 0
        assert 0.5 <= run.branched_at / run.seen <= 0.9
        assert run.cost == pytest.approx(6 * run.params * (run.seen - run.branched_at))
        assert f"branch from {run.trunk}" in run.reason
        assert arguments(run)["branched_at"] == run.branched_at
    assert not any(run.trunk for run in advisor.plan(table, budget=1e11, branches=False, **TARGET))


def test_a_study_without_branches_is_offered_them_only_on_request():
    table = pd.concat(map(trunk, (1e4, 1e5, 1e6))).assign(unit="tokens")
    assert not any(run.trunk for run in advisor.plan(table, budget=1e11, **TARGET))
    assert any(run.trunk for run in advisor.plan(table, budget=1e11, branches=True, **TARGET))
    with pytest.raises(advisor.AdvisorError, match="hyperparameters"):
        advisor.plan(table, branches=True, tune={"lr": (0.001, 0.1)}, **TARGET)
