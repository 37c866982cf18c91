"""Base models as choices, one metric for every answer, and the labels that a target needs."""

import itertools
import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import advisor
from advisor.api.tables import select_runs
from advisor.data.scales import LEAST_ERROR
from tests.synthetic import fine_tunes
from tests.test_docs import ROOT, blocks

FEW_LABELS = Path(__file__).with_name("few_labels.csv")
# Base model, tuning, parameters, the level of its loss, and its rate. The largest is not the best.
MODELS = [
    ("lab/tiny", None, 4e6, 1.3, 3e-4),
    ("lab/mini", None, 2.2e7, 1.0, 1e-4),
    ("lab/mini", "lora", 2.21e7, 0.85, 1e-3),
    ("lab/large", None, 1.1e8, 1.1, 3e-5),
]


@cache
def table(noise=0.003):
    rng, rows = np.random.default_rng(0), []
    for (base, tuning, params, level, rate), labels in itertools.product(MODELS, (100, 200, 400, 800)):
        for epoch in range(1, 9):
            loss = level * (0.3 + 6 / labels**0.4 + 0.5 / epoch**2)
            right = 1 - 0.3 * loss
            rows.append(
                {"run": f"{base}{tuning}{labels}", "base_model": base, "tuning": tuning, "params": params}
                | {"unique": labels, "seen": epoch * labels, "loss": loss * np.exp(rng.normal(0, 0.003))}
                | {"score": right + rng.normal(0, noise), "right": right, "config.lr": rate}
            )
    facts = {
        "score_name": "eval_accuracy",
        "unit": "examples",
        "schedule": "constant",
        "config.batch_size": 16,
    }
    return pd.DataFrame(rows).assign(**facts)


@cache
def fitted():
    return advisor.fit(table())


def test_the_best_choice_is_named_with_its_own_arguments():
    best = fitted().recommend(2000)
    assert (best.base_model, best.tuning, best.params) == ("lab/mini", "lora", 2.21e7)
    assert best.headline.startswith("Train lab/mini + lora (22.1M parameters)")
    assert best.training_arguments == {
        "num_train_epochs": best.epochs,
        "learning_rate": pytest.approx(1e-3, rel=0.2),
        "per_device_train_batch_size": 16,
        "lr_scheduler_type": "constant",
    }
    assert best.trainer_arguments == {"max_epochs": best.epochs}
    assert f"TrainingArguments(num_train_epochs={best.epochs:g}, " in best.message


@pytest.mark.parametrize("seed", range(4))
def test_no_answer_has_a_size_that_nobody_can_download(seed):
    unique, work = np.exp(np.random.default_rng(seed).uniform([4, 21], [10, 28]))
    best = fitted().recommend(unique, work=work)
    assert (best.base_model, best.tuning, best.params) in [model[:3] for model in MODELS]
    assert best.cost <= work


def test_pretrained_runs_without_a_name_keep_to_their_sizes():
    runs = table().query("tuning != 'lora'").drop(columns=["base_model", "tuning"])
    assert advisor.fit(runs.assign(recipe="adamw-constant-warm")).recommend(5000).params in set(runs.params)


def test_models_can_be_named():
    assert fitted().recommend(2000, base_model="tiny").choice == "lab/tiny"
    assert fitted().recommend(2000, base_model="lab/mini").tuning is None
    assert fitted().recommend(2000, sizes={"lab/tiny": "4M", "lab/mini": "22M"}).choice == "lab/mini + lora"
    new = fitted().recommend(2000, sizes={"other/mini": "22M"})
    known = fitted().recommend(2000, base_model="lab/mini")
    assert new.choice == "other/mini"
    assert new.forecast.high - new.forecast.low > known.forecast.high - known.forecast.low


def test_each_choice_is_forecast_at_its_own_level():
    for base, tuning, _, level, _ in MODELS:
        said = fitted().predict(unique=800, seen=6400, base_model=f"{base} + {tuning}" if tuning else base)
        assert said.loss == pytest.approx(level * (0.3 + 6 / 800**0.4 + 0.5 / 64), rel=0.03)
    with pytest.raises(advisor.AdvisorError, match="say which with `base_model=`"):
        fitted().predict("22.3M", 800, 6400)
    with pytest.raises(advisor.AdvisorError, match="give its `params=` too"):
        fitted().predict(unique=800, seen=6400, base_model="lab/huge")


def test_answers_follow_the_score_and_the_word_loss_still_means_the_loss():
    fit, by_loss = fitted(), advisor.fit(table(), metric="loss")
    best = fit.recommend(target=0.8)
    assert best.metric == "eval_accuracy" and best.forecast.value >= 0.8
    said = fit.predict(unique=best.unique, seen=best.seen, base_model=best.choice)
    assert said.score == best.forecast
    assert said.loss == by_loss.predict(unique=best.unique, seen=best.seen, base_model=best.choice).loss
    assert fit.recommend(loss=0.7).message == by_loss.recommend(target=0.7).message
    assert advisor.fit(table(), metric="accuracy").recommend(loss=0.8).message == best.message
    assert advisor.fit(table(), "chinchilla", draws=0).scale.name == "loss"
    assert advisor.Fit.from_bytes(fit.to_bytes()).of_loss.scale.name == "loss"


@pytest.mark.parametrize(
    "change",
    [
        lambda runs: runs.assign(score_name="eval_mean_token_accuracy"),
        lambda runs: runs.assign(score=1.0),
        lambda runs: runs.assign(score=runs.score.where(runs.unique == 100)),
    ],
)
def test_a_score_that_cannot_rank_the_runs_is_not_followed(change):
    assert select_runs(change(table())).scale.name == "loss"


def test_a_short_name_that_fits_two_metrics_is_refused():
    with pytest.raises(advisor.AdvisorError, match="eval_accuracy or val_acc"):
        select_runs(table().assign(**{"metric.val_acc": 0.5}), metric="accuracy")


def test_the_loss_steadies_a_noisy_score_but_keeps_a_real_difference():
    def miss(runs):
        selected, truth = select_runs(runs), 1 + LEAST_ERROR - runs.right.to_numpy()
        return [np.std(x.loss - truth) for x in (selected.curves, selected.steadied[0])]

    measured, steadied = miss(table(0.02))
    assert steadied < 0.4 * measured
    bonus = 0.05 * (table().base_model == "lab/large")
    assert miss(table().assign(score=table().score + bonus, right=table().right + bonus))[1] < 0.005


def test_few_labels_rule_nothing_out(cli):
    question = ("recommend", FEW_LABELS, "--params", 5222790, "--json")
    answer = json.loads(cli(*question, "--metric", "accuracy", "--target", 0.7).out)
    assert answer["out_of_reach"] is None and answer["metric"] == "eval_accuracy"
    far = json.loads(cli(*question, "--target", 0.995).out)
    assert far["reach_unknown"] and "on 576 unique examples" in far["out_of_reach"]


def test_labels_needed_are_steady_or_say_that_they_are_not():
    runs = pd.read_csv(FEW_LABELS)
    best, *others = (
        advisor.fit(runs[runs.run != left_out]).recommend(target=0.7, params=5222790)
        for left_out in ("", "r3", "r6")
    )
    amounts = [x.least_data.value for x in others]
    assert best.least_data.low <= 1.1 * min(amounts) and max(amounts) <= 1.1 * best.least_data.high
    assert max(amounts) < 2 * min(amounts) or "not steady" in best.message
    assert "not steady" not in fitted().recommend(target=0.8).message


def test_a_floor_puts_a_target_out_of_reach():
    with pytest.raises(advisor.OutOfReach, match="no run") as raised:
        advisor.fit(fine_tunes(np.geomspace(1e3, 1e8, 12))).recommend(target=0.1)
    assert not isinstance(raised.value, advisor.ReachUnknown)


def test_the_guides_questions_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    advisor.Study(name="topics").add(table().drop(columns="right"))
    page, names = ROOT / "docs/fine-tuning.md", {}
    exec("".join(blocks(page, "py")), names)
    assert names["needed"].choice == "lab/mini + lora"
    assert names["needed"].headline in cli(*blocks(page, "sh")[0].split()[1:]).out


def test_each_choice_has_a_best_rate_of_its_own():
    def mistuned(factor):
        runs = table()[table().unique < 800]
        loss = runs.loss * np.exp(0.05 * np.log(factor) ** 2)
        rates = {"config.lr": factor * runs["config.lr"]}
        return runs.assign(run=runs.run + f"x{factor}", loss=loss, score=1 - 0.3 * loss, **rates)

    fit = advisor.fit(pd.concat(map(mistuned, (0.5, 1.5, 4.5))))
    for base, tuning, _, _, rate in MODELS:
        best = fit.recommend(400, base_model=f"{base} + {tuning}" if tuning else base)
        assert abs(np.log(best.training_arguments["learning_rate"] / rate)) < np.log(1.6)
    assert fit.recommend(400, sizes={"other/mini": "22M"}).config["lr"] < 3e-4
    assert advisor.Fit.from_bytes(fit.to_bytes()).recommend(400).config == fit.recommend(400).config


def test_a_new_tuning_of_a_tried_model_has_its_full_name_and_an_adapters_rate():
    best = fitted().recommend(2000, base_model="tiny + LoRA")
    assert (best.base_model, best.tuning, best.params) == ("lab/tiny", "lora", 4e6)
    assert best.training_arguments["learning_rate"] == pytest.approx(1e-3, rel=0.2)
    assert "learning_rate" not in fitted().recommend(2000, base_model="tiny + ia3").training_arguments


def test_full_tuning_may_be_named():
    assert fitted().recommend(2000, base_model="mini + full").choice == "lab/mini"


def test_a_tried_model_cannot_be_given_another_size():
    with pytest.raises(advisor.AdvisorError, match="lab/mini has 22M parameters"):
        fitted().recommend(2000, base_model="mini", params="500M")


def test_recipes_are_compared_at_one_epoch_of_a_model_that_exists():
    compared = advisor.compare({"a": fitted(), "b": fitted()}, 800)
    expected = fitted().predict(base_model="large", unique=800, seen=800).score
    assert compared.recipes[0].one_epoch.loss == pytest.approx(expected.loss)


def test_further_questions_keep_the_model_and_the_budget(cli, tmp_path):
    table().to_csv(path := tmp_path / "runs.csv", index=False)
    asked = ("--unique", 2000, "--base-model", "tiny", "--work", 2e10, "--more-data", 2, "--frontier")
    answer = json.loads(cli("recommend", path, *asked, "--json").out)
    richer = answer["more_data"][0]["best"]
    assert {x["choice"] for x in (richer, *answer["frontier"]["steps"])} == {"lab/tiny"}
    assert richer["params"] * richer["seen"] <= 2e10
    untried = ("--unique", 2000, "--base-model", "lab/new", "--params", "60M", "--more-data", 2, "--json")
    assert json.loads(cli("recommend", path, *untried).out)["more_data"][0]["best"]["choice"] == "lab/new"


def test_what_rounding_to_a_tenth_of_an_epoch_leaves_is_not_called_useless():
    best = fitted().recommend(2000, work=5e10, base_model="mini + lora")
    assert best.epochs == 1.1 and best.unspent > 0
    assert "Spending the other" not in best.message


def test_a_remedy_names_the_base_model_to_run():
    remedy = next(x.remedy for x in fitted().findings if x.code == "no-overfitting-seen")
    assert remedy.startswith("Add a run of lab/large on 100 unique examples")
