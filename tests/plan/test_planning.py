import itertools
import json
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import advisor
from advisor import AdvisorError
from advisor.advice.launching import to_hydra, to_jsonl, to_wandb
from advisor.advice.planning.selection import Limits, Uncertainty, best_sweep
from benchmarks import planning
from tests.synthetic import sweep

SIZES = ["params", "unique", "seen"]
TARGET = pd.DataFrame({"params": [1e9], "unique": [2e9], "seen": [1.6e10]})
NAMED = {"s": {"params": "10M", "width": 128}, "m": {"params": "80M", "width": 512}, "l": "640M"}


def shapes(runs):
    return [(run.params, run.unique, run.seen) for run in runs]


def uncertainty(seed, count):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(count + 3, 4))
    joint, noise = loadings @ loadings.T, np.diag(rng.uniform(0.2, 2, count))
    own, cross = joint[:count, :count] + noise, joint[:count, count:]
    known = Uncertainty(own, cross, own.diagonal(), own[:0], joint.diagonal()[count:].sum())
    return known, np.exp(rng.uniform(0, 3, count))


@given(st.integers(0, 10_000))
def test_updates_equal_conditioning_at_once(seed):
    known, _ = uncertainty(seed, 8)
    rows = [5, 0, 3]
    explained = known.cross[rows].T @ np.linalg.solve(known.joint[np.ix_(rows, rows)], known.cross[rows])
    assert known.after(*rows).left == pytest.approx(known.left - explained.trace())


def test_baskets_come_close_to_the_best_subset():
    shares = []
    for seed in range(12):
        known, costs = uncertainty(seed, 9)
        subsets = itertools.chain(*(itertools.combinations(range(9), size) for size in range(1, 7)))
        least = min(known.after(*rows).left for rows in subsets if costs[list(rows)].sum() <= 18)
        basket = best_sweep(known, costs, Limits(18, 1, 6))
        assert costs[basket].sum() <= 18
        shares.append((known.left - known.after(*basket).left) / (known.left - least))
    assert min(shares) > 0.8 and np.mean(shares) > 0.95


@given(st.floats(17, 21), st.integers(1, 6), st.integers(0, 8), st.sampled_from(["informative", "l-shape"]))
def test_plans_are_distinct_new_candidates_within_the_budget(table, digits, count, done, design):
    had = table.sample(done, random_state=done)
    plan = advisor.plan(had, table[SIZES], TARGET, 10**digits, count, design=design)
    runs = shapes([*plan, *plan.later])
    assert 1 <= len(plan) <= count and len(set(runs)) == len(runs)
    assert set(runs) <= set(table.drop(had.index)[SIZES].itertuples(index=False, name=None))
    assert sum(6 * params * seen for params, _, seen in runs) <= 10**digits
    assert all(run.reason and run.cost == 6 * run.params * run.seen for run in plan)


def test_an_empty_study_gets_a_starting_design_and_no_made_up_loss():
    plan = advisor.plan(pd.DataFrame(), unique="1B", compute=1e20, budget=1e19, sizes=NAMED, count=32)
    assert all(len({getattr(run, axis) for run in plan}) > 1 for axis in ("params", "unique", "epochs"))
    assert all(run.forecast is None and run.unique <= 1e9 for run in plan)
    assert {run.config["width"] for run in plan if run.size == "s"} == {128}
    assert "priors alone" in plan.message and not plan.settled


def test_a_named_law_can_start_a_sweep_too():
    assert advisor.plan(None, compute=1e20, law="chinchilla", subsets=np.array([1e8, 1e9]))


def test_a_plan_buys_enough_runs_to_fit(table):
    plan = advisor.plan(None, table[SIZES], TARGET, 5e17, count=32)
    assert len(plan) >= 5


def test_the_l_shape(table):
    once = table[table.seen == table.unique]
    arms = once[(once.params == 1e7) | (once.seen == 1e8)]
    plan = advisor.plan(None, once[SIZES], TARGET, planning.flops(arms).sum(), 99, design="l-shape")
    assert set(shapes(plan)) == set(arms[SIZES].itertuples(index=False, name=None))


def test_runs_in_progress_count_as_bought(table):
    had = table.sample(10, random_state=0)
    first = advisor.plan(had, table[SIZES], TARGET, 1e20, count=32)
    dear = max(first, key=lambda run: run.gain)
    started = {"run": "new", "params": dear.params, "unique": dear.unique, "planned": dear.seen}
    running = pd.DataFrame([started | {"seen": 0, "loss": 10.0, "status": "running"}])
    second = advisor.plan(pd.concat([had, running]), table[SIZES], TARGET, 1e20, count=32)
    assert shapes([dear])[0] not in shapes(second)
    assert float(second.message.split("±")[1].split("%")[0]) < float(
        first.message.split("±")[1].split("%")[0]
    )
    crashed = advisor.plan(pd.concat([had, running.assign(status="failed")]), table[SIZES], TARGET, 1e20, 32)
    assert shapes(crashed) == shapes(first)


def test_the_number_of_runs_can_be_capped(table):
    plan = advisor.plan(table.head(8), unique="2B", compute=1e20, budget=1e20, max_runs=3)
    assert len(plan) + len(plan.later) == 3


def test_says_when_more_runs_would_change_nothing():
    dense = sweep(noise=0.0005)
    assert advisor.plan(dense, unique="400M", compute=1e18, budget=1e18).settled
    sparse = advisor.plan(dense.sample(7, random_state=1), unique="100B", compute=1e23, budget=1e22)
    assert not sparse.settled


def test_a_finished_pool_leaves_an_empty_plan(table):
    plan = advisor.plan(table, table[SIZES], TARGET, 1e22)
    assert plan == [] and "has been run" in plan.message


def test_any_law_and_gpu_hours(table):
    timed = table.assign(seconds=table.params * table.seen / 1e13)
    plan = advisor.plan(timed, unique="4B", compute=1e21, gpu_hours=50, law="penalty2", count=32)
    assert {run.cost_unit for run in plan} == {"GPU-hours"}
    assert sum(run.params * run.seen for run in plan) / 1e13 / 3600 <= 50


def test_planned_runs_forecast_the_target_better_than_every_baseline(data):
    grids = planning.read_grids(data)
    scores = [
        planning.score(grids[name], 0.1, seeds=4)
        for name in ("fashion_constant", "muennighoff_c4", "qin_wd0.1")
    ]
    errors = np.exp(np.log(pd.DataFrame(scores)).mean())
    assert errors["plan"] < errors[["cheapest", "random", "l-shape"]].min()


def test_exports_carry_sizes_and_config():
    config = {"model": {"heads": [4, 8]}, "note": 'a "b", $(c) ${d}', "bias": False}
    sizes = [{"name": "wide net", "params": "10M", "config": config}]
    plan = advisor.plan(None, unique="1B", compute=1e19, sizes=sizes, subsets=["100M"], epochs=[2])
    wanted = {"size": "wide net", "params": 10**7, "unique": 10**8, "seen": 2 * 10**8, "epochs": 2} | config
    assert [json.loads(line) for line in to_jsonl(plan).splitlines()] == [wanted]
    assert to_wandb(plan)["parameters"] == {"run": {"values": [wanted]}}
    assert shlex.split(to_hydra(plan)) == [
        *('++size="wide net"', "++params=10000000", "++unique=100000000", "++seen=200000000", "++epochs=2"),
        *("++model.heads=[4,8]", r'++note="a \"b\", $(c) \${d}"', "++bias=false"),
    ]


def test_a_candidates_own_columns_pass_through(tmp_path):
    (tmp_path / "runs.csv").write_text("size,params,unique,epochs,depth,config.lr\ntiny,10M,100M,2,6,0.003\n")
    (run,) = advisor.plan(None, tmp_path / "runs.csv", TARGET, 1e18)
    assert (run.size, run.seen, run.config) == ("tiny", 2e8, {"depth": 6, "lr": 0.003})
    assert '"depth": 6,' in to_jsonl([run])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"budget": -1e18}, "positive"),
        ({"budget": 1e6}, "no candidate fits"),
        ({"count": 0}, "at least 1"),
        ({"max_runs": -2}, "at least 1"),
        ({"design": "star"}, "no design"),
        ({"targets": None}, "say which run"),
        ({"targets": TARGET.head(0)}, "no targets"),
        ({"candidates": TARGET.drop(columns="unique")}, "candidates lack unique"),
        ({"candidates": TARGET.assign(seen=np.nan)}, "seen in candidates"),
    ],
)
def test_impossible_requests(table, arguments, message):
    with pytest.raises(AdvisorError, match=message):
        advisor.plan(
            table.head(6), **{"candidates": table[SIZES], "targets": TARGET, "budget": 1e19} | arguments
        )


def test_a_run_shorter_than_any_tried_is_not_said_to_fill_a_gap(table):
    once = pd.DataFrame({"params": [3e7], "unique": 4e8, "seen": 4e8})
    (run,) = advisor.plan(table[table.seen > table.unique].iloc[::5], once, TARGET, 1e20)
    assert run.reason.startswith("Fewest epochs so far")


def test_nor_is_one_that_only_another_planned_run_comes_near(table):
    larger = pd.DataFrame({"params": 1e9, "unique": 1e8, "seen": [1e8, 4e8]})
    reasons = [run.reason for run in advisor.plan(table, larger, TARGET, 1e20, design="l-shape")]
    assert reasons[0].startswith("Largest model") and reasons[1].startswith("Also lies beyond")
