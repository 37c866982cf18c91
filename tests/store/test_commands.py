import json

import pandas as pd
import pytest

from advisor import Study
from advisor.data.settings import Size
from advisor.store.adding import Added

FORMULA, ESCAPE = "=1+1", "\x1b[2Jx"


@pytest.fixture
def filled(study):
    rows = {
        "run": ["a", "a", FORMULA, ESCAPE],
        "seen": [1e9, 2e9, 1e9, 1e9],
        "loss": [3, 3.5, 0.1 + 0.2, None],
    }
    study.add(pd.DataFrame(rows).assign(params=124e6, unique=1e9, unit="tokens"))
    return study.store.location


def test_runs_lists_a_store(cli, filled):
    lines = cli("runs", filled).out.splitlines()
    assert lines[0] == "s: 3 runs, data in tokens"
    assert lines[3].split() == ["a", "124M", "1B", "2", "2", "3.5", "3"]
    assert lines[5].startswith("\\x1b[2Jx")


def test_runs_shows_the_settings_that_differ(cli, study):
    config = {"config.act": ["gelu", "relu"], "config.depth": 2, "config.lr": [0.1, 0.2]}
    rows = pd.DataFrame({"run": ["a", "b"], "score": [0.5, 0.6], "score_name": "val_acc", **config})
    study.add(rows.assign(params=1, unique=1, seen=1, loss=2))
    _, _, header, first, _ = cli("runs", study.store.location).out.splitlines()
    assert header.split()[-3:] == ["best_val_acc", "lr", "act"] and first.split()[-3:] == [
        "0.5",
        "0.1",
        "gelu",
    ]


def test_runs_changes_labels(cli, filled):
    def listed(*options):
        first = json.loads(cli("runs", filled, *options, "--json").out)[0]
        return first["run"], first["recipe"], first["excluded"]

    assert listed("--exclude", "a", "--reason", "bad node") == ("a", None, "bad node")
    assert listed("--include", "a") == ("a", None, None)
    assert listed("--relabel", "a", "--recipe", "wd", "--name", "b") == ("b", "wd", None)


def test_an_export_is_safe_to_open_and_reads_back(cli, filled, study, tmp_path):
    path = tmp_path / "runs.csv"
    assert cli("runs", filled, "--csv", path).status == 0
    assert f"'{FORMULA}" in path.read_text()
    assert study.add(path) == Added(0, 0)
    assert [run["points"] for run in json.loads(cli("runs", path, "--json").out)] == [2, 1, 1]
    assert "exists" in cli("runs", filled, "--csv", path).err
    assert "advisor import" in cli("runs", path, "--exclude", "a").err


def test_study_sets_from_yaml_and_options(cli, study, tmp_path):
    path = tmp_path / "study.yaml"
    path.write_text(
        "classes: 10\ntarget_compute: 1e21\ntolerance: 5e-3\nsizes:\n  s: {params: 124M, width: 8}\n"
    )
    outcome = cli("study", study.store.location, "--study", "s", "--file", path, "--classes", "50257")
    assert "1e21" in outcome.out and "50257" in outcome.out
    assert (study.settings.tolerance, study.settings.sizes) == (0.005, (Size("s", 124e6, {"width": 8}),))
    shown = json.loads(
        cli("study", study.store.location, "--clear", "classes", "--size", "m=1B", "--json").out
    )
    assert (shown["classes"], shown["target_compute"], shown["sizes"][0]["params"]) == (None, 1e21, 1e9)


def test_copy_takes_every_study(cli, filled, new_address):
    Study(filled, "t").configure(classes=2)
    target = new_address("sqlite")
    assert "s: added 8 records" in cli("copy", filled, target).out
    assert [each["records"] for each in json.loads(cli("copy", filled, target, "--json").out)] == [0, 0]
    assert Study(target, "t").settings.classes == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("runs STORE --exclude nobody", "no run 'nobody'"),
        ("runs STORE --recipe x", "go with --relabel"),
        ("runs STORE --exclude a --include a", "one of"),
        ("study STORE --unit bytes", "unit"),
        ("study STORE --size small", "not a number"),
        ("study STORE --file BAD", "not valid YAML"),
        ("study STORE --study t", "no study 't'"),
        ("copy STORE STORE --study t", "no study 't'"),
        ("copy STORE/missing STORE", "holds no study"),
    ],
)
def test_bad_input_ends_in_one_line(cli, filled, tmp_path, arguments, message):
    (tmp_path / "bad").write_text("a: [1\nb")
    outcome = cli(*arguments.replace("STORE", filled).replace("BAD", str(tmp_path / "bad")).split())
    assert (outcome.status, outcome.err.count("\n")) == (2, 1) and message in outcome.err
