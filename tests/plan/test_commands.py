import json

import pandas as pd
import pytest
import yaml

from advisor import Study
from tests.synthetic import BASE, sweep

TARGET = ("--unique", "1B", "--compute", "1e20")


def test_recommend_on_muennighoffs_runs(cli, data):
    arguments = ("recommend", data / "grids/muennighoff_c4.csv", "--unique", "1.5B", "--compute", "1e21")
    said = cli(*arguments).out
    assert "epochs on 1.5B unique tokens: loss 2." in said and "taken to be in tokens" in said
    best = json.loads(cli(*arguments, "--json").out)
    assert best["forecast"]["low"] < best["forecast"]["loss"] < best["forecast"]["high"]
    assert 6 * best["params"] * best["epochs"] * 1.5e9 <= 1e21


def test_everything_beside_a_recommendation(cli, csv):
    extras = ("--frontier", "--more-data", 2, "--overfit-share", 0.05, "--trends", "--law", "penalty2")
    said = cli("recommend", csv, *TARGET, *extras).out
    assert all(
        part in said for part in ("about as good", "a larger model is worse", "2x", "under 5%", "exponent")
    )
    answer = json.loads(cli("recommend", csv, *TARGET, *extras, "--json").out)
    assert answer["more_data"][0]["gain"]["value"] > 0 and len(answer["frontier"]["steps"]) > 10


def test_a_range_is_headed_by_the_level_that_was_asked_for(cli, csv):
    said = cli("recommend", csv, *TARGET, "--level", 0.5).out
    assert "50% range" in said and "90%" not in said


def test_a_loss_out_of_reach_is_an_answer(cli, csv):
    outcome = cli("recommend", csv, "--unique", "100M", "--loss", 1.9, "--law", "penalty2")
    assert outcome.status == 0 and outcome.out.startswith("No run")


def test_money(cli, csv):
    prices = ("--money", "10K", "--data-price", 1e-6, "--flop-price", 1e-17)
    best = json.loads(cli("recommend", csv, *prices, "--json").out)
    assert 1e-6 * best["unique"] + 1e-17 * best["compute"] == pytest.approx(best["cost"])


def test_a_studys_target_and_sizes_are_the_defaults(cli, table, tmp_path):
    study = Study(tmp_path / "store", "sweep")
    study.add(table)
    study.configure(target_unique="1B", target_compute=1e19, sizes={"s": "20M", "m": "200M", "l": "2B"})
    assert cli("recommend", tmp_path / "store").out.startswith("Train m (200M parameters)")
    planned = json.loads(cli("plan", tmp_path / "store", "--budget", 1e20, "--count", 2, "--json").out)
    assert len(planned["runs"]) == 2 and {run["size"] for run in planned["runs"]} <= {"s", "m", "l"}


def test_a_new_sweep_exports(cli):
    arguments = ("plan", "--new", *TARGET, "--size", "s=10M:width=128:act=gelu", "--count", 3)
    lines = [json.loads(line) for line in cli(*arguments, "--export", "jsonl").out.splitlines()]
    assert [(line["width"], line["act"]) for line in lines] == [(128, "gelu")] * 3
    assert yaml.safe_load(cli(*arguments, "--export", "wandb").out)["parameters"]["run"]["values"] == lines
    assert cli(*arguments, "--export", "hydra").out.count("++width=128") == 3
    assert "narrows the doubt" in cli(*arguments).out


def test_compare_takes_files_or_a_recipe_column(cli, tmp_path):
    tables = {
        name: sweep("penalty1", constants=BASE | c)
        for name, c in (("a", {"P": 0.02}), ("b", {"E": 1.9, "P": 0.002}))
    }
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    pd.concat(t.assign(recipe=name, run=name + t.run) for name, t in tables.items()).to_csv(
        tmp_path / "all.csv", index=False
    )
    options = ("--unique", "100M", "--law", "penalty1")
    said = cli("compare", tmp_path / "a.csv", tmp_path / "b.csv", *options).out
    assert "b overtakes a at" in said
    assert cli("compare", tmp_path / "all.csv", *options).out == said


@pytest.mark.parametrize(
    "arguments",
    [
        ("recommend",),
        ("recommend", "--unique", "1B", "--compute=-1e20"),
        ("recommend", "--compute", "1e20", "--frontier"),
        ("recommend", "--data-price", "1"),
        ("recommend", "--money", "5", "--data-price", "1"),
        ("recommend", *TARGET, "--size", "s=10M:width"),
        ("recommend", *TARGET, "--overfit-share", "5"),
        ("recommend", *TARGET, "--unit", "examples"),
        ("plan", "--budget", "1e18"),
        ("plan", *TARGET, "--budget", "5"),
        ("plan", *TARGET, "--candidates", "missing.csv"),
        ("compare",),
    ],
)
def test_bad_requests_end_in_one_line(cli, csv, arguments):
    outcome = cli(arguments[0], csv, *arguments[1:])
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
