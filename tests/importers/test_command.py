import json
import re

import pytest

from advisor import Study
from advisor.data.display import in_options

TEXT = "N,unique_tokens,epochs,val_loss\n124M,1B,1,3.2\n124M,1B,4,2.9\n"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "sweep.csv").write_text(TEXT)
    return path


def test_importing_twice_adds_nothing(cli, file):
    added = [json.loads(cli("import", file, "--classes", "50k", "--json").out)["added"] for _ in range(2)]
    assert added == [{"runs": 2, "observations": 2}, {"runs": 0, "observations": 0}]
    study = Study(None, "sweep")
    assert study.table()["seen"].tolist() == [1e9, 4e9]
    assert (study.settings.unit, study.settings.classes) == ("tokens", 50_000)


@pytest.mark.parametrize(
    "text", [TEXT + "1B,1B,1,2.8\nbig,1B,1,2.7\n", TEXT.replace("tokens", "examples") + "1B,1B,1,2.8\n"]
)
def test_a_failed_import_changes_nothing(cli, file, text):
    cli("import", file)
    file.write_text(text)
    outcome = cli("import", file, "--ceiling", 9)
    assert outcome.status == 2
    assert len(Study(None, "sweep").table()) == 2
    assert Study(None, "sweep").settings.ceiling is None


def test_a_dry_run_shows_the_rows_and_stores_nothing(cli, file):
    file.write_text("run,N,D,T,loss\n\x1b[2Jhello,1M,1M,1M,3.25\n")
    outcome = cli("import", file, "--dry-run")
    assert "\\x1b[2Jhello" in outcome.out
    assert "3.25" in outcome.out
    assert "Read params from N" in outcome.err
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["import"], "name a table"),
        (["import", "absent.csv"], "no file or log at absent.csv"),
        (["import", "sweep.csv", "--set", "params"], "--set takes FIELD=VALUE"),
        (["import", "sweep.csv", "--set", "unique=lots"], "--set unique is 'lots'"),
        (["import", "sweep.csv", "--unit", "examples"], "says tokens but --unit says examples"),
        (["import", "wandb://team"], "wandb://ENTITY/PROJECT"),
        (["runs", "postgresql:/me:secret@host"], "no file or store at postgresql:/me:***@host"),
    ],
)
def test_bad_requests(cli, file, arguments, message):
    outcome = cli(*arguments)
    assert outcome.status == 2
    assert message in outcome.err.splitlines()[-1]


def test_a_study_takes_sizes_as_other_commands_do(cli, file):
    cli("study", "store", "--study", "lm", "--size", "s=124M:width=768:model=small")
    (size,) = Study("store", "lm").settings.sizes
    assert (size.name, size.params, size.config) == ("s", 124e6, {"width": 768, "model": "small"})


@pytest.mark.parametrize(
    "text",
    [
        "params,unique,epochs,depth,lr,bias\n10M,100M,2.5,6,0.003,False\n",
        "\ufeffMy ideas\r\n\r\nParams (M);Unique tokens;Epochs;depth;lr;bias\r\n"
        "10;100.000.000;2,5;6;0,003;FALSE\r\n;;;;;\r\n",
    ],
)
def test_candidates_are_read_as_any_table_is(cli, file, text):
    file.write_text(text)
    options = ["--unique", "1B", "--compute", "1e20", "--export", "jsonl"]
    outcome = cli("plan", "--new", "--candidates", file, *options)
    sizes = '"params": 10000000, "unique": 100000000, "seen": 250000000, "epochs": 2.5'
    assert outcome.out == f'{{{sizes}, "depth": 6, "lr": 0.003, "bias": false}}\n'


RECIPES = "recipe,N,D,T,loss,score\na,1M,1M,1M,3,1\nb,1M,1M,1M,2,2\n"


@pytest.mark.parametrize(
    ("text", "command", "named"),
    [
        (RECIPES, ["fit"], ["--recipe"]),
        (RECIPES, ["predict", "--params", "1M", "--unique", "1M", "--epochs", 1], ["--recipe"]),
        (RECIPES, ["fit", "--recipe", "a", "--metric", "score"], ["--mode"]),
        (TEXT, ["plan"], ["--unique", "--compute"]),
    ],
)
def test_an_error_names_the_options_that_fix_it(cli, file, text, command, named):
    file.write_text(text)
    error = cli(command[0], file, *command[1:]).err.splitlines()[-1]
    assert re.findall(r"--[\w-]+|`\w+=`", error) == named


def test_an_error_names_no_option_that_the_command_lacks():
    message = "give `gpu_hours=`, `sizes=` or `target_loss=`"
    assert in_options(message, {"--gpu-hours", "--size"}) == "give --gpu-hours, --size or target loss"
