"""The demo and the examples, run as a user runs them but on less data."""

import logging
import os
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import torch
import wandb

from advisor import Study
from advisor.demo import sweep
from advisor.demo.model import CharModel
from advisor.demo.text import loaders

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_training_sets_nest_and_the_size_formula_holds():
    small, large = (loaders(unique)[0].dataset for unique in (100, 300))
    assert torch.equal(small.context, large.context[:100])
    assert CharModel.params_at(7) == sum(param.numel() for param in CharModel(7).parameters())


@pytest.fixture
def restored(monkeypatch):
    environment = os.environ.copy()
    yield
    wandb.teardown()
    logging.disable(logging.NOTSET)
    os.environ.clear()
    os.environ.update(environment)


def test_the_demo_trains_warns_recommends_and_reports(cli, tmp_path, monkeypatch, restored):
    monkeypatch.setattr(sweep, "WIDTHS", (16, 256))
    monkeypatch.setattr(sweep, "UNIQUES", (1024, 2048))
    outcome = cli("demo")
    assert outcome.status == 0
    assert re.search("(?i)more epochs will (raise|probably make) val_loss", outcome.err)
    assert "no longer holds" not in outcome.err.rpartition("-cooled in study")[2]
    assert "could not" not in outcome.err
    assert outcome.out.count("  Train ") == 2

    folder = tmp_path / "advisor_demo"
    runs = Study(folder / "runs").runs()
    assert (runs.loss > 1.1 * runs.best_loss).any()
    own = [path for path in folder.glob("wandb/offline-*") if "-advisor-" not in path.name]  # no overview
    assert len(own) == len(runs) == 5
    assert "The learning rate is decaying" in outcome.err and "The cooled run's best was" in outcome.out
    assert outcome.out.rstrip().endswith(str(folder / "report.html"))
    assert [path.name for path in tmp_path.iterdir()] == ["advisor_demo"]
    suggested = outcome.out.partition("question: advisor ")[2].partition("\n")[0]
    assert cli(*shlex.split(suggested)).status == 0


def test_the_attachment_is_stopped_early():
    torch.manual_seed(0)
    assert runpy.run_path(EXAMPLES / "attach.py")["advisor"].advice.should_stop
    assert Study("advisor_runs").runs().epochs.item() < 15


@pytest.mark.parametrize(("flags", "expected"), [([], "Train "), (["--overhead"], "with the callback")])
def test_the_gpt_sweep(monkeypatch, capsys, flags, expected):
    sizes = ["--widths", "16", "--unique", "1024", "2048", "--epochs", "1", "2", "3"]
    monkeypatch.setattr(sys, "argv", ["gpt_sweep.py", *sizes, *flags])
    runpy.run_path(EXAMPLES / "gpt_sweep.py", run_name="__main__")
    assert expected in capsys.readouterr().out
    if not flags:
        assert Study("advisor_runs").runs().seen.tolist() == [1024, 2048, 2048, 4096, 3072, 6144]


def test_the_cooldown_sweep(monkeypatch, capsys, restored):
    sizes = ["--widths", "8", "32", "--unique", "1024", "--starts", "2", "4", "6"]
    monkeypatch.setattr(sys, "argv", ["cooldown_sweep.py", *sizes])
    runpy.run_path(EXAMPLES / "cooldown_sweep.py", run_name="__main__")
    assert "6 finished runs for 40% less compute" in capsys.readouterr().out
    runs = Study("advisor_runs").runs()
    assert len(runs) == 8 and set(runs.status) == {"finished"}
