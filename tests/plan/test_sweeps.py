"""A sweep from its first run to its last, on laws that are known."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor.data.quantities import format_quantity
from tests.synthetic import sweep, true_loss

SIZES = {f"{params}M": params * 1e6 for params in (10, 30, 100, 300, 1000, 3000)}
TUNE = {"lr": [1e-4, 1e-2], "weight_decay": [0.01, 2]}
CODE = {"code": {"unique": "100M"}}


@pytest.fixture
def study(tmp_path):
    study = advisor.Study(tmp_path, "sweep")
    study.configure(unit="tokens", target_unique="1B", target_compute=1e20, sizes=SIZES)
    return study


def finish(study, run, loss=None, **columns):
    loss = loss or float(true_loss("penalty2", run.params, run.unique, run.seen))
    row = {"run": run.key, "params": run.params, "unique": run.unique, "seen": run.seen, "loss": loss}
    with run:
        study.add(pd.DataFrame([row | columns | {f"config.{name}": x for name, x in run.config.items()}]))


def every(plan):
    return [*plan, *plan.later]


def shape(run):
    return run.params, run.unique, run.seen, run.config


def test_a_sweep_spends_its_budget_and_finds_the_best_run(study):
    costs = []
    while run := study.ask(2.5e19, max_runs=14):
        finish(study, run)
        costs.append(run.cost)
    best, params = study.recommend(), np.array(list(SIZES.values()))[:, None]
    seen = np.minimum(1e9 * np.arange(1, 65), 1e20 / 6 / params)
    lowest = true_loss("penalty2", params, 1e9, seen).min()
    assert 0.7 * 2.5e19 < sum(costs) <= 2.5e19
    assert true_loss("penalty2", best.params, best.unique, best.seen) < 1.01 * lowest


@pytest.mark.parametrize("tune", [None, TUNE])
def test_the_opening_plan_is_handed_out(study, tune):
    for planned in study.plan(budget=2.5e19, max_runs=16, tune=tune):
        run = study.ask(2.5e19, max_runs=16, tune=tune)
        assert shape(run) == shape(planned)
        finish(study, run)


def test_a_tuning_sweep_spans_sizes_and_lengths_with_its_dear_runs_last(study):
    runs = every(study.plan(budget=1e20, max_runs=24, tune=TUNE))
    assert len({x.params for x in runs}) >= 4 and max(x.epochs for x in runs) >= 8
    assert sum(x.epochs == 1 for x in runs) < len(runs) / 3
    assert sum(x.cost for x in runs[len(runs) // 2 :]) > 0.7 * 1e20


def test_a_plan_says_when_its_budget_cannot_reach_what_could_win(study):
    assert "does not reach the sizes" in study.plan(budget=1e17).message
    assert "does not reach" not in study.plan(budget=2e20).message


def test_one_runs_cost_can_be_capped(study, cli):
    assert max(x.cost for x in every(study.plan(budget=1e20))) > 2e18
    assert max(x.cost for x in every(study.plan(budget=1e20, max_run_cost=2e18))) <= 2e18
    assert study.ask(1e20, max_runs=1, max_run_cost=2e18).cost <= 2e18
    assert "--max-run-cost" in cli("plan", study.store.location, "--max-run-cost", 10).err


def test_steps_are_given_only_where_the_batch_is_known(study):
    assert all(x.max_steps == round(x.seen / 2**16) for x in study.plan(batch_size=2**16))
    assert all(x.max_steps is None for x in study.plan())


def test_doubt_and_remedies_are_those_of_the_recommendation():
    runs, question = sweep(epochs=[1]), {"unique": "400M", "compute": 1e20}
    best, plan = advisor.fit(runs).recommend(**question), advisor.plan(runs, **question)
    low, high, least, most = re.search(
        r"between (\S+) and (\S+) epochs.* to (\S+)-(\S+) ep", plan.message
    ).groups()
    assert (float(low), float(high)) == (best.interval.epochs.low, best.interval.epochs.high)
    assert float(low) <= float(least) < float(most) <= float(high)
    longest = max(every(plan), key=lambda run: run.epochs)
    remedy = next(x.remedy for x in best.findings if x.code == "no-overfitting-seen")
    assert longest.epochs >= 8
    assert f"on {format_quantity(longest.unique)} unique tokens for {longest.epochs:g} epochs" in remedy


def test_a_mixtures_sweep_varies_the_weight_and_finds_it(tmp_path):
    def loss(params, seen, size, weight):
        repeats = max(weight * seen / size - 1, 0)
        worth = min(size, weight * seen) * (1 + 8 * repeats / (8 + repeats)) + 0.02 * (1 - weight) * seen
        return 1.5 + 200 / params**0.33 + 300 / worth**0.33 + 2e-4 * repeats**1.5 * (params / size) ** 0.5

    study = advisor.Study(tmp_path, "mixture")
    study.configure(unit="tokens", target_compute=2e19, sizes=["30M", "100M", "300M"])
    queued = [study.ask(1e19, max_runs=12, sources=CODE) for _ in range(3)]
    assert len({run.key for run in queued}) == 3
    while run := queued.pop() if queued else study.ask(1e19, max_runs=12, sources=CODE):
        code = run.sources["code"]
        mix = {"weight.code": code.weight, "unique.code": code.unique}
        finish(study, run, loss(run.params, run.seen, code.unique, code.weight), **mix)
    assert len(study.table()) <= 12 and study.table()["weight.code"].nunique() > 3
    best = study.recommend(sources=CODE)
    lowest = min(loss(best.params, best.seen, 1e8, x) for x in np.geomspace(0.005, 1, 50))
    assert loss(best.params, best.seen, 1e8, best.sources["code"].weight) < 1.02 * lowest


def test_a_study_of_fine_tunes_is_planned_among_base_models(tmp_path):
    runs = sweep(params=[6.6e7], unique=[1e6, 4e6], epochs=[1, 3, 9]).drop(columns="run", errors="ignore")
    tuned = [
        runs.assign(base_model="org/small", tuning=x, loss=runs.loss * y)
        for x, y in ((None, 1), ("lora", 1.08))
    ]
    study = advisor.Study(tmp_path, "fine-tunes")
    study.add(pd.concat(tuned, ignore_index=True).assign(run=lambda x: x.index.astype(str), unit="tokens"))
    question = {"unique": "16M", "sizes": {"org/small": "66M", "org/large": "110M"}, "max_runs": 20}
    models = {(x.base_model, x.tuning, x.params) for x in every(study.plan(budget=1e17, **question))}
    assert ("org/large", None, 1.1e8) in models
    assert models <= {("org/large", None, 1.1e8), ("org/small", None, 6.6e7), ("org/small", "lora", 6.6e7)}
    claims = [study.ask(1e18, **question) for _ in range(3)]
    assert len({(x.base_model, x.tuning, x.unique, x.seen) for x in claims}) == 3


def test_a_sparse_sweep_that_seems_to_disagree_is_planned_on():
    runs = sweep().sample(24, random_state=0)
    runs = runs.assign(loss=runs.loss * np.resize([1, 0.7], len(runs)))
    fit = advisor.fit(runs)
    fit = replace(fit, evidence=replace(fit.evidence, disagreement=0.3))
    assert advisor.plan(runs, unique="1B", compute=1e20, budget=1e20, fit=fit)


@pytest.mark.parametrize("budget", [1e18, 4e18, 2e19])
def test_even_a_sweep_of_six_runs_advises_every_tuned_value(study, budget):
    while run := study.ask(budget, max_runs=6, tune=TUNE):
        finish(study, run)
    assert study.recommend().tuned.keys() == TUNE.keys()
