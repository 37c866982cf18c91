import json

import numpy as np
import pytest

import advisor
from advisor.laws.catalog import LAWS
from tests.synthetic import BASE, sweep, true_loss

DENSE = {
    "params": np.geomspace(1e7, 1e10, 12),
    "unique": np.geomspace(1e8, 1e12, 12),
    "epochs": [1],
    "noise": 0,
}


@pytest.fixture
def runs_file(tmp_path):
    sweep().to_csv(tmp_path / "runs.csv", index=False)
    return tmp_path / "runs.csv"


def test_slopes_and_frontier_match_chinchillas_closed_form():
    A, alpha, B, beta = (BASE[name] for name in ("A", "alpha", "B", "beta"))
    for found in advisor.slopes(sweep("chinchilla", **DENSE)):
        loss = true_loss("chinchilla", found.params, found.seen, found.seen)
        assert np.median(np.abs(found.by_params * loss / (-alpha * A * found.params**-alpha) - 1)) < 0.06
        assert abs(np.median(found.mixed)) < 0.002
        best = (alpha * A / (beta * B) * found.frontier_seen**beta) ** (1 / alpha)
        assert len(best) >= 8 and np.median(np.abs(np.log(found.frontier_params / best))) < 0.05


def test_coupling_shows_as_a_negative_mixed_derivative():
    assert all(np.mean(found.mixed < 0) > 0.9 for found in advisor.slopes(sweep("skaling", **DENSE)))


def test_fit_command_scores_every_law(cli, runs_file):
    scores = {
        score["law"]: score
        for score in json.loads(cli("fit", runs_file, "--draws", 40, "--json").out)["laws"]
    }
    assert list(scores) == ["auto", *LAWS]
    true, blind = scores["penalty2"], scores["chinchilla"]
    assert list(true["holdouts"]) == ["compute", "unique", "params", "epochs"] and len(true["splits"]) == 4
    assert true["holdouts"]["epochs"]["error"] < blind["holdouts"]["epochs"]["error"] / 3
    assert 0.7 < true["intervals"]["kappa"][0] < 0.8 < true["intervals"]["kappa"][1] < 1


def test_fit_command_prints_tables_and_findings(cli, runs_file):
    out = cli("fit", runs_file, "--law", "chinchilla", "--hold", "alpha=0.3", "--slopes").out
    assert all(words in out for words in ("beyond both", "can never say", "Gaussian process", "0.3"))


def test_predict_command(cli, runs_file):
    said = json.loads(
        cli("predict", runs_file, "--params", "200M", "--unique", "1B", "--epochs", 3, "--json").out
    )
    assert said["low"] < true_loss("penalty2", 2e8, 1e9, 3e9) < said["high"] < 1.05 * said["low"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("predict", "--params", "big", "--unique", "1B", "--epochs", 1), "write it like 124M"),
        (("predict", "--params", "1B", "--unique", "1B"), "--epochs or --seen"),
        (("predict", "--params", "1B", "--unique", "1B", "--epochs", 1, "--level", 90), "between 0 and 1"),
        (("predict", "--unique", "1B", "--epochs", 1), "--params"),
        (("fit", "--law", "hoffmann"), "there is no law 'hoffmann'"),
        (("fit", "--law", "kaplan", "--pairs"), "need a fitted E"),
        (("fit", "--law", "chinchilla", "--hold", "E=-1"), "E cannot be held"),
        (("fit", "--draws", "many"), "--draws"),
    ],
)
def test_bad_requests_end_in_one_line(cli, runs_file, arguments, words):
    outcome = cli(arguments[0], runs_file, *arguments[1:])
    assert outcome.status == 2 and words in outcome.err and outcome.err.count("\n") == 1
