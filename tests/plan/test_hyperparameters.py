import itertools
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor.advice.launching import to_hydra, to_jsonl
from advisor.data.arrays import Points
from advisor.data.curves import split_curves
from advisor.forecast.hyperparameters.space import varied
from advisor.live.alerts import Said, next_alert
from benchmarks import hyperparameters as benchmark

SIZES = ["params", "unique", "seen"]
CELLS = list(itertools.product((1e7, 4e7, 1.6e8), (1e8, 4e8), (1, 4, 16, 48)))
TUNE = {"lr": [2e-4, 2e-2], "weight_decay": [0.0, 3.0]}


def best_rate(params):
    return 0.003 * (params / 4e7) ** -0.3


def truth(params, unique, seen, lr=None, weight_decay=0.1):
    """Not the advisor's form: a bowl in the rate, and a penalty for repeats that decay divides."""
    miss = 0 if lr is None else np.log(lr / best_rate(params))
    overfitting = 0.012 * (seen / unique - 1) * (params / unique) ** 0.7 / (1 + 4 * weight_decay)
    base = 1.8 + 400 / params**0.34 + 900 / np.minimum(seen, 12 * unique) ** 0.34
    return (base + overfitting + 0.03 * weight_decay) * (1 + 0.015 * miss**2)


def trained(rows, seed=0):
    runs = pd.DataFrame(rows, columns=[*SIZES, "config.lr", "config.weight_decay"])
    noise = np.exp(0.002 * np.random.default_rng(seed).standard_normal(len(runs)))
    return runs.assign(loss=truth(*runs.to_numpy().T) * noise)


def grid(rates=(3e-4, 1e-3, 3e-3, 1e-2), decays=(0.0, 0.1, 0.5, 2.5), cells=CELLS):
    return trained([(n, d, d * e, lr, wd) for n, d, e in cells for lr in rates for wd in decays])


def scattered(count, seed):
    low, high = np.log([[1e7, 1e8, 1, 3e-4, 0.02], [1.6e8, 4e8, 48, 1e-2, 2.5]])
    rows = np.exp(np.random.default_rng(seed).uniform(low, high, (count, 5)))
    rows[:, 2] *= rows[:, 1]
    return trained(rows, seed)


def codes(answer):
    return {finding.code for finding in answer.findings}


@pytest.fixture(scope="module")
def tuned():
    return advisor.fit(grid())


@pytest.mark.parametrize("runs", [grid(), scattered(80, 0)], ids=["grid", "scattered"])
def test_given_hyperparameters_are_forecast_within_the_interval(runs):
    new = scattered(60, 1)
    found = advisor.fit(runs).predict(*new[SIZES].to_numpy().T, config=benchmark.config_of(new))
    assert np.abs(np.log(found.loss / new.loss)).mean() < 0.012
    assert new.loss.between(found.low, found.high).mean() > 0.7
    assert np.median(found.high / found.low) < 1.1


def test_the_best_values_move_with_size_and_epochs(tuned):
    small, large = (tuned.tuned(params, 4e8, 4e8)["lr"] for params in (1e7, 1.6e8))
    assert small.value == pytest.approx(best_rate(1e7), rel=0.25)
    assert large.value == pytest.approx(best_rate(1.6e8), rel=0.25)
    once, often = (tuned.tuned(1.6e8, 1e8, 1e8 * epochs)["weight_decay"] for epochs in (1, 48))
    assert once.high < 0.5 < often.low


def test_without_a_config_a_forecast_is_of_the_best_one(tuned):
    run = (4e7, 1e8, 2e9)
    best = {name: x.value for name, x in tuned.tuned(*run).items()}
    assert tuned.predict(*run).loss == pytest.approx(tuned.predict(*run, config=best).loss, rel=1e-3)
    config = {"lr": np.geomspace(3e-4, 1e-2, 9)[:, None], "weight_decay": np.linspace(0, 2.5, 7)}
    every = tuned.predict(*run, config=config).loss
    assert every.shape == (9, 7) and every.min() > 0.999 * tuned.predict(*run).loss
    assert tuned.predict(*run, config={"lr": config["lr"]}).loss[:, 0] == pytest.approx(
        every.min(1), rel=0.005
    )


def test_the_recommended_recipe_is_near_the_true_best(tuned):
    best = advisor.Fit.from_bytes(tuned.to_bytes()).recommend(2e8, 6 * 1.6e8 * 4e9)
    options = itertools.product(np.geomspace(2e7, 6e8, 30), np.geomspace(1, 100, 30), np.linspace(0, 2.5, 11))
    lowest = min(truth(n, 2e8, 2e8 * e, None, wd) for n, e, wd in options if n * e <= 1.6e8 * 20)
    assert truth(best.params, 2e8, best.seen, **best.config) < 1.02 * lowest
    assert all(x.low <= best.config[name] == x.value <= x.high for name, x in best.tuned.items())
    assert f"lr={best.config['lr']:.3g} (" in best.message


def test_a_best_value_at_the_edge_is_said_with_its_side():
    best = advisor.fit(grid((1e-4, 3e-4), (0.1,))).recommend(2e8, params=4e7)
    (finding,) = [finding for finding in best.findings if finding.code == "tuning-at-edge"]
    assert "highest value tried, 0.0003" in finding.message and "Try lr=0.0006" in finding.remedy


def test_a_sweep_at_one_size_and_length_is_tuned_there():
    runs = grid(cells=[(4e7, 1e8, 16)])
    best = advisor.fit(runs).recommend(1e8)
    assert (best.params, best.epochs) == pytest.approx((4e7, 16))
    assert truth(4e7, 1e8, 1.6e9, **best.config) < 1.005 * runs.loss.min()


@pytest.mark.parametrize("ending", [np.nan, 9.0])
def test_runs_that_blew_up_mark_a_cliff_and_leave_the_optimum_alone(ending):
    runs = grid((3e-4, 1e-3, 3e-3, 1e-2, 3e-2), (0.1,))
    fit = advisor.fit(runs.assign(loss=runs.loss.where(runs["config.lr"] < 0.02, ending)))
    assert fit.tuned(4e7, 1e8, 4e8)["lr"].value == pytest.approx(0.003, rel=0.25)
    safe, past = fit.predict(4e7, 1e8, 4e8, config={"lr": [3e-3, 3e-2]}).high
    assert safe < 1.05 * truth(4e7, 1e8, 4e8) and past > 9


def test_runs_stored_under_derived_recipes_are_fitted_together():
    runs = grid((3e-3,)).drop(columns="config.lr")
    decay = runs.pop("config.weight_decay")
    runs["config.weight_decay"] = decay.where(decay > 0)
    runs["recipe"] = [f"adamw-cosine-wd{x:.3g}" if x else "adamw-cosine" for x in decay]
    assert advisor.fit(runs).tuned(1.6e8, 1e8, 48e8)["weight_decay"].value > 0.5
    assert advisor.fit(runs, recipe="adamw-cosine-wd0.1").response is None
    assert len(advisor.compare(runs[decay < 0.2]).recipes) == 2


def test_a_value_that_follows_the_scale_is_no_axis():
    points = Points.of(*grid((1,), (0,))[SIZES].to_numpy().T)
    by_table = np.select([points.params < 2e7, points.params < 1e8], [6e-3, 1e-3], 9e-4)
    by_rule = 2 ** np.round(np.log2(points.seen**0.5 * points.params**0.2))
    assert varied(points, {"lr": by_table, "batch_size": by_rule, "dropout": np.full(len(points), 0.1)}) == []
    assert varied(points, {"lr": np.where(np.arange(len(points)) == 5, 0.03, by_table)}) == ["lr"]


def test_a_value_that_the_study_never_varied_widens_the_interval():
    fit, run = advisor.fit(grid((3e-3,), (0.1,))), (4e7, 1e8, 2e9)
    assert fit.predict(*run, config={"weight_decay": 0.1}) == fit.predict(*run)
    assert fit.predict(*run, config={"weight_decay": 2}).low < 0.9 * fit.predict(*run).low


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"lr": 0}, "lr must be above 0"),
        ({"lr": "fast"}, "must be a number"),
        ({"weight_decay": np.nan}, "0 or more"),
        ({"momentum": 0.9}, "not 'momentum'"),
        ({"dropout": 0.1}, "no run states its dropout"),
        ({"lr": [1e-3, 2e-3], "weight_decay": [0, 1, 2]}, "differ in shape"),
    ],
)
def test_a_bad_config_is_named(tuned, config, words):
    with pytest.raises(advisor.AdvisorError, match=words):
        tuned.predict(4e7, 1e8, 1e8, config=config)


def test_a_planned_sweep_tunes_the_target_for_the_cost_of_one_run():
    target = pd.DataFrame({"params": [1.6e8], "unique": [1e8], "seen": [32e8]})
    runs, left = trained([]), 6 * 1.6e8 * 32e8
    for _ in range(4):
        plan = advisor.plan(runs, targets=target, budget=left, count=8, tune=TUNE, max_runs=32 - len(runs))
        rows = [(x.params, x.unique, x.seen, x.config["lr"], x.config["weight_decay"]) for x in plan]
        runs, left = pd.concat([runs, trained(rows)], ignore_index=True), left - sum(x.cost for x in plan)
        if left < 1e16:
            break
    assert left >= 0 and not runs.duplicated([*SIZES, "config.lr", "config.weight_decay"]).any()
    assert runs["config.lr"].between(*TUNE["lr"]).all()
    best = {name: x.value for name, x in advisor.fit(runs).tuned(1.6e8, 1e8, 32e8).items()}
    assert truth(1.6e8, 1e8, 32e8, **best) < 1.02 * truth(1.6e8, 1e8, 32e8, None, np.linspace(0, 3, 31)).min()


def test_a_plan_goes_on_with_what_the_study_varies_and_exports_it():
    plan = advisor.plan(scattered(12, 0), unique=4e8, compute=1e19)
    assert len({run.config["lr"] for run in plan}) > 1 and all(run.forecast for run in plan)
    assert json.loads(to_jsonl(plan).splitlines()[0])["weight_decay"] == plan[0].config["weight_decay"]
    assert f"++lr={plan[0].config['lr']}" in to_hydra(plan)


@pytest.mark.parametrize("options", [{"batch_size": 512}, {"tune": {"batch_size": [64, 2048]}}])
def test_no_planned_run_is_a_few_steps(options):
    settings = advisor.Settings(unit="examples", flops_factor=6)
    plan = advisor.plan(
        None, unique=50_000, compute=1e13, sizes=[1e4, 1e5, 1e6], settings=settings, **options
    )
    assert min(run.seen / run.config.get("batch_size", 512) for run in [*plan, *plan.later]) >= 64


def test_a_plan_says_when_no_affordable_run_would_help():
    short = advisor.plan(None, unique=1e9, compute=1e20, budget=1e14, batch_size="4M", sizes=[1e6, 1e9])
    known = advisor.plan(grid((3e-3,), (0.1,)), unique=1e11, compute=1e22, budget=4e15, subsets=[5e7])
    assert short == known == [] and all("No affordable run would help" in x.message for x in (short, known))


def test_workers_are_given_one_cell_at_different_hyperparameters(tmp_path):
    study = advisor.Study(tmp_path, "tuning")
    study.configure(unit="tokens", target_unique=1e8, target_compute=1e18, sizes={"m": 4e7})
    options = {"max_runs": 3, "subsets": [1e8], "epochs": [2], "tune": {"lr": [1e-3, 3e-3, 1e-2, 3e-2]}}
    claims = [study.ask(1e18, **options) for _ in range(4)]
    assert len({claim.config["lr"] for claim in claims[:3]}) == 3 and claims[3] is None


def test_the_commands(cli, tmp_path):
    scattered(30, 0).to_csv(tmp_path / "runs.csv", index=False)
    run = ("predict", tmp_path / "runs.csv", "--params", "40M", "--unique", "100M", "--epochs", 4)
    assert "with lr=0.0003" in cli(*run, "--config", "lr=3e-4").out
    assert "takes FIELD=VALUE" in cli(*run, "--config", "lr").err
    planned = cli("plan", "--new", "--unique", "1B", "--compute", "1e20", "--tune", "dropout=0,0.1,0.2").out
    assert "config.dropout" in planned


@pytest.mark.parametrize("name", ["qin", "steplaw"])
def test_public_sweeps_give_up_half_of_what_copying_does(data, name):
    scores = benchmark.held_out(benchmark.read_sweeps(data)[name], 3)
    assert all(scores[f"ours, {x}"] < scores[f"copying, {x}"] / 2 for x in ("all", "40"))
    assert scores["covered, 40"] > 80


def test_overfitting_counts_as_seen_though_decay_cures_it():
    cured = grid((3e-3,), (0.0, 0.5, 2.5), [(n, d, e) for n, d, e in CELLS if e < 48] + [(1.6e8, 1e8, 32)])
    assert "no-overfitting-seen" not in codes(advisor.fit(cured))
    assert "no-overfitting-seen" in codes(advisor.fit(cured[cured.seen <= 4 * cured["unique"]]))


def begun(epochs, lr, weight_decay, params=1.6e8):
    """A run before its first validation."""
    row = {"run": "live", "params": params, "unique": 1e8, "planned": epochs * 1e8, "seen": 0, "loss": 11.0}
    return pd.DataFrame([row | {"config.lr": lr, "config.weight_decay": weight_decay}])


def test_a_live_run_is_forecast_for_its_own_values_and_told_which_to_change(tuned):
    slow, good = (advisor.advise(begun(2, lr, 0.1), tuned) for lr in (3e-4, 2e-3))
    assert slow.final.loss == pytest.approx(truth(1.6e8, 1e8, 2e8, 3e-4), rel=0.015)
    assert good.final.loss == pytest.approx(truth(1.6e8, 1e8, 2e8, 2e-3), rel=0.015)
    assert "lr=0.0003 is too low" in slow.message and slow.retuning.config.keys() == {"lr"}
    assert good.retuning is None


def test_an_overfitting_run_is_told_when_more_decay_beats_fewer_epochs(tuned):
    bare, decayed = (advisor.advise(begun(40, 2e-3, decay), tuned) for decay in (0.0, 2.0))
    assert bare.retuning.beats_fewer_epochs and bare.retuning.config["weight_decay"] > 0.5
    assert "weight_decay=0 is too low" in bare.message and "fewer epochs would give" in bare.message
    assert decayed.retuning is None and decayed.epochs_to_plan > 1.5 * bare.epochs_to_plan


def test_the_first_run_with_more_decay_is_not_told_the_length_of_the_others():
    fit = advisor.fit(pd.concat([grid((3e-3,), (0.1,)), begun(64, 3e-3, 2.0).assign(seen=1e8, loss=4.0)]))
    assert not fit.recommend(1e8).tuned
    usual, first = (advisor.advise(begun(64, 3e-3, decay), fit) for decay in (0.1, 2.0))
    assert usual.early_word and not first.early_word
    assert first.final.low < truth(1.6e8, 1e8, 64e8, 3e-3, 2.0)


def test_a_badly_tuned_run_hears_so_once(tuned):
    rows = begun(2, 3e-4, 0.1)
    advice, curve = advisor.advise(rows, tuned), split_curves(rows)[0]
    said, alert = next_alert(Said(), advice, curve)
    assert alert.message == advice.retuning.message
    assert next_alert(said, advice, curve)[1] is None


def test_a_real_sweep_that_shaped_nothing():
    """The final losses of `test_shapes_scattered`, from benchmarks.sweeps.hyperparameters."""
    scores = benchmark.held_out(benchmark.read_curves(Path(__file__).with_name("scattered_sweep.csv.gz")), 6)
    assert all(scores[f"ours, {x}"] < scores[f"copying, {x}"] / 2 for x in ("all", "40"))
    assert min(scores["covered, all"], scores["covered, 40"]) > 80


def test_the_example_tunes_a_sweep_and_trains_its_recommendation(tmp_path):
    command = [sys.executable, Path(__file__).parents[2] / "examples/tune_sweep.py", "store", "5e9", "6"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    table = advisor.Study(tmp_path / "store").table().drop_duplicates("run")
    assert len(table) == 7 and table["config.weight_decay"].nunique() > 3
    assert re.search(r"Use width=\d+, lr=", done.stdout)


def test_a_live_runs_own_checkpoints_do_not_inform_its_forecast():
    seen = 1e8 * np.arange(1, 9)
    row = begun(8, 3e-4, 0.1).drop(columns=["seen", "loss"]).assign(schedule="constant")
    live = row.merge(pd.DataFrame({"seen": seen, "loss": 1.04 * truth(1.6e8, 1e8, seen, 3e-4)}), how="cross")
    runs, run = scattered(40, 0), Points.of(1.6e8, 1e8, 8e8)
    config = {"lr": np.array(3e-4), "weight_decay": np.array(0.1)}
    seen_it, never = (advisor.fit(x).surface_for(config) for x in (pd.concat([runs, live]), runs))
    pulled = seen_it.log_loss(run) - never.log_loss(run)
    assert pulled > 0.02 and seen_it.without("live").log_loss(run) - never.log_loss(run) < pulled / 2


def test_a_refit_goes_on_from_the_last_response_until_a_tenth_is_new():
    runs = grid().sample(frac=1, random_state=0)
    cold, run = advisor.fit(runs), (4e7, 1e8, 2e9)
    warm, stale = (advisor.fit(runs, previous=advisor.fit(runs.head(count))) for count in (370, 300))
    assert (warm.response.regression.unsettled, stale.response.regression.unsettled) == (len(runs) - 370, 0)
    assert warm.tuned(*run)["lr"].value == pytest.approx(cold.tuned(*run)["lr"].value, rel=0.1)
    assert warm.predict(*run).loss == pytest.approx(cold.predict(*run).loss, rel=0.003)


@pytest.mark.parametrize("law", ["auto", "penalty2"])
def test_a_scattered_sweep_has_a_trend_under_any_law(law):
    (trend,) = advisor.fit(scattered(80, 0), law, draws=0).logged.trends
    exponents = trend.exponents()
    assert exponents["params"].low < -0.3 < exponents["params"].high < 0
    assert exponents["seen"].low < 0 < exponents["seen"].high


def test_an_l_shape_is_planned_at_the_best_values_known():
    plan = advisor.plan(grid(), unique=2e9, compute=1e20, design="l-shape")
    assert all(run.config["lr"] == pytest.approx(best_rate(run.params), rel=0.5) for run in plan) and plan
