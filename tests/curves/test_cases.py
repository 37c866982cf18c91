"""Logs on which a stop or a cooldown would be plainly wrong, or is plainly due."""

import json
from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"
SIZES = ("--set", "params=3M", "--set", "unique=1000", "--unit", "examples")


@pytest.fixture
def replayed(cli):
    def replayed(path, *options):
        return {run["run"]: run for run in json.loads(cli("replay", path, *options, "--json").out)["runs"]}

    return replayed


def test_a_noisy_study_makes_no_stop_worse(replayed):
    runs, alone = replayed(CASES / "noisy_sweep/runs.csv"), replayed(CASES / "noisy_sweep/alone.csv")
    assert runs["r8"]["advisor"]["regret"] <= alone["r8"]["advisor"]["regret"] < 0.005
    assert not any(run["advisor"]["wrong"] or run["cooldown"] for run in runs.values())


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("cooldown_too_early/results.csv", SIZES),
        ("cooldown_too_early/spiky.csv", ()),
        ("stop_before_decay", SIZES),
    ],
)
def test_a_run_that_gains_from_its_decay_is_neither_stopped_nor_cooled(replayed, path, options):
    (run,) = replayed(CASES / path, *options).values()
    assert (run["advisor"]["saved"], run["cooldown"], run["early_word_epoch"]) == (0, None, None)


def test_a_run_at_chance_is_told_early(replayed, cli):
    (run,) = replayed(CASES / "at_chance", *SIZES).values()
    assert "not learning" in run["reason"] and run["advisor"]["epoch"] <= 6
    assert "not learning" in cli("replay", CASES / "at_chance", *SIZES).out


def test_a_run_that_diverges_at_once_is_shown(replayed, tmp_path):
    (tmp_path / "training.csv").write_text("epoch,loss,val_loss\n0,3.1,2.9\n1,nan,nan\n2,nan,nan\n")
    (run,) = replayed(tmp_path / "training.csv", *SIZES).values()
    assert (run["verdict"], run["advisor"]["epoch"]) == ("diverged", 2)
