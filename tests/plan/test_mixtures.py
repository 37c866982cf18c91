"""Asking a fit of mixtures."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor.data.sources import parse_sources
from tests.synthetic import mixture_loss, mixtures, sweep
from tests.test_docs import ROOT, blocks

ONE = {"s0": {"unique": "40M"}}


@cache
def table(sizes=(4e7,)):
    runs = mixtures(sizes)
    fresh = 2 + (1e10 / (runs.seen * (1 - 0.9 * runs["weight.s0"]))) ** 0.3 + (1e8 / runs.params) ** 0.3
    return runs.assign(**{"metric.web_loss": fresh, "unit": "tokens"})


@cache
def fitted(sizes=(4e7,)):
    return advisor.fit(table(sizes))


def truth(best):
    return mixture_loss(best.params, best.seen, [(x.unique, x.weight) for x in best.sources.values()])


def test_arrays_broadcast_inside_sources():
    weights, sizes = np.array([0.05, 0.2, 0.6]), np.array([["30M"], ["50M"]])
    said = fitted().predict(params="60M", seen=1e9, sources={"s0": {"unique": sizes, "weight": weights}})
    one = fitted().predict(params=6e7, seen="1B", sources={"s0": {"unique": 5e7, "weight": 0.2}})
    assert said.loss.shape == said.high.shape == (2, 3)
    assert said.loss[1, 1] == pytest.approx(one.loss)
    assert said.loss == pytest.approx(mixture_loss(6e7, 1e9, [(np.array([[3e7], [5e7]]), weights)]), rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_the_weight_for_a_fixed_run_is_near_the_true_best(seed):
    params, seen = np.array([2e8, 2.5e9]) * np.exp(np.random.default_rng(seed).uniform(-1, 0.7, 2))
    best = fitted().recommend(params=params, seen=seen, sources=ONE)
    source = best.sources["s0"]
    assert (best.params, best.seen) == (params, seen)
    assert source.epochs == pytest.approx(source.weight * seen / 4e7) == best.epochs
    assert source.interval.low <= source.weight <= source.interval.high
    assert truth(best) < 1.003 * mixture_loss(params, seen, [(4e7, np.geomspace(0.005, 1, 200))]).min()
    assert fitted().predict(params=params, seen=seen, sources=best.sources) == best.forecast
    assert parse_sources(best.sources)["s0"].weight == source.weight


def test_size_length_and_weight_are_chosen_together():
    best = fitted().recommend(compute=3e18, sources=ONE)
    params, weights = np.geomspace(1e7, 1e10, 100)[:, None], np.geomspace(0.005, 1, 100)
    assert best.compute == pytest.approx(3e18) and best.compute <= 3e18
    assert truth(best) < 1.01 * mixture_loss(params, 3e18 / 6 / params, [(4e7, weights)]).min()
    assert fitted().recommend(compute=3e18).headline == best.headline
    assert fitted().recommend(compute=3e18, params="100M", sources=ONE).seen == pytest.approx(5e9)
    fixed = fitted().recommend(compute=3e18, seen="4B", sources=ONE)
    assert fixed.seen == 4e9 and fixed.compute <= 3e18


def test_several_scarce_sources_each_get_a_weight():
    sources = {"s0": {"unique": 2e7}, "s1": {"unique": 1e8}}
    best = fitted((2e7, 1e8)).recommend(params=2e8, seen=2.5e9, sources=sources)
    first, second = np.geomspace(0.005, 0.4, 60)[:, None], np.geomspace(0.005, 0.6, 60)
    assert best.sources["s0"].weight < best.sources["s1"].weight <= 1 - best.sources["s0"].weight
    assert truth(best) < 1.005 * mixture_loss(2e8, 2.5e9, [(2e7, first), (1e8, second)]).min()


def test_a_weight_that_is_given_is_held_and_the_run_ends_before_it_hurts():
    best = fitted().recommend(compute=1e21, params=2e8, sources={"s0": {"unique": 4e7, "weight": 0.5}})
    assert best.sources["s0"].weight == 0.5 and best.unspent > 0
    assert truth(best) < 1.01 * mixture_loss(2e8, np.geomspace(1e8, 1e11, 200), [(4e7, 0.5)]).min()


def test_sources_that_always_took_all_the_weight_still_do():
    runs = mixtures((2e7, 1e8), count=30)
    runs["weight.s1"] = 1 - runs["weight.s0"]
    runs["loss"] = mixture_loss(runs.params, runs.seen, [(2e7, runs["weight.s0"]), (1e8, runs["weight.s1"])])
    best = advisor.fit(runs).recommend(compute=1e18)
    assert sum(x.weight for x in best.sources.values()) == pytest.approx(1)


def test_the_other_losses_are_priced():
    best = fitted().recommend(params=2e8, seen=1e9, sources=ONE)
    web = best.other_losses["web_loss"]
    assert web.weights["s0"] < best.sources["s0"].weight and web.cost > 0.005
    assert web.forecast == fitted().of_metric("web_loss").predict(2e8, seen=1e9, sources=best.sources)
    assert f"web_loss at {web.forecast}" in best.message


def test_a_target_gives_the_cheapest_mixture():
    ample = fitted().recommend(compute=3e18, sources=ONE)
    lean = fitted().recommend(target=1.03 * ample.forecast.loss, sources=ONE)
    assert lean.compute < ample.compute and lean.forecast.loss <= 1.03 * ample.forecast.loss


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ({"unique": 4e7}, "give `sources=` instead"),
        ({"sources": ONE}, "give a budget"),
        ({"compute": 1e18, "sources": {"code": {"unique": 1e7}}}, "they have s0"),
        ({"compute": 1e18, "sources": {"s0": {}}}, "size of a scarce source"),
        ({"compute": 1e18, "sources": {"s0": {"unique": [1e7, 2e7]}}}, "one size"),
        ({"compute": 1e15, "params": 1e8, "seen": 1e9}, "raise the budget"),
    ],
)
def test_a_question_that_has_no_answer_names_its_fix(question, words):
    with pytest.raises(advisor.AdvisorError, match=words):
        fitted().recommend(**question)


def test_what_is_left_out_is_refused():
    with pytest.raises(advisor.AdvisorError, match="choosing among such sources is left out"):
        fitted((2e7, 1e8)).recommend(compute=1e18, sources={"s0": {}, "s1": {}})
    with pytest.raises(advisor.AdvisorError, match="needs the weight of s0"):
        fitted().predict(params=1e8, seen=1e9, sources=ONE)
    with pytest.raises(advisor.AdvisorError, match="record them as mixtures"):
        advisor.fit(sweep()).recommend(compute=1e18, sources=ONE)


def test_the_command_line_gives_the_same_answers(cli, tmp_path):
    table().to_csv(path := tmp_path / "runs.csv", index=False)
    best = fitted().recommend(params=2e8, seen=1e9, sources=ONE)
    run = (path, "--params", "200M", "--seen", "1B")
    answer = json.loads(cli("recommend", *run, "--source", "s0=40M", "--json").out)
    assert answer["sources"]["s0"]["weight"] == best.sources["s0"].weight
    assert answer["other_losses"]["web_loss"]["cost"] > 0
    said = json.loads(cli("predict", *run, "--source", f"s0=40M:{best.sources['s0'].weight}", "--json").out)
    assert said["loss"] == pytest.approx(best.forecast.loss, rel=1e-3)
    assert "give --source instead" in cli("predict", *run, "--unique", "40M").err
    assert "on 800M tokens" in cli("predict", *run[:3], "--source", "s0=40M:0.2", "--epochs", 4).out


def test_the_manuals_samples_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().rename(columns=lambda name: name.replace("s0", "code")).to_csv("mixtures.csv", index=False)
    page, names = ROOT / "docs/mixtures.md", {}
    exec("".join(blocks(page, "py")), names)
    assert names["forecast"].loss.shape == (3,)
    for line in blocks(page, "sh"):
        assert cli(*line.split()[1:]).status == 0


def test_the_best_so_far_had_no_more_of_the_scarce_source():
    runs = pd.concat([mixtures((1e7,)), mixtures((2e8,))], ignore_index=True)
    fit = advisor.fit(runs)
    best = fit.recommend(compute=1e18, sources={"s0": {"unique": 1e7}})
    drawn = np.minimum(runs["unique.s0"], runs["weight.s0"] * runs.seen)
    assert best.best_so_far.value == pytest.approx(runs.loss[drawn <= 1e7].min())
    assert best.best_so_far.value > runs.loss.min()
    assert "epochs of s0); the chance" in best.message
    assert fit.recommend(compute=1e18, sources={"s0": {"unique": 1000}}).best_so_far is None


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ("predict --params 1B --epochs 4 --source s0=40M:0", "give its length with --seen"),
        ("predict --params 1B --seen 1B", "size and weight of s0 with --source"),
        ("recommend --compute 1e18 --source s0", "such as code=2B:0.2"),
        ("recommend --compute 1e18 --source s0=40M:20%", "such as code=2B:0.2"),
        ("recommend --compute 1e18 --frontier", "for runs of one source"),
    ],
)
def test_the_command_line_names_the_fix(cli, tmp_path, question, words):
    table().to_csv(path := tmp_path / "runs.csv", index=False)
    command, *options = question.split()
    assert words in cli(command, path, *options).err


def test_a_source_whose_size_was_forgotten_is_named(cli, tmp_path):
    mixtures(params=(2e7,)).drop(columns="unique.s0").to_csv(path := tmp_path / "runs.csv", index=False)
    said = cli("recommend", path, "--compute", 1e18).err
    assert "No size is given for s0" in said and "give a scarce source its size" in said
