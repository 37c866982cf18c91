"""Two real ranks: what is recorded equals what the ranks say they were fed."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from advisor import Study
from tests.live.models import FALLING, OVERFITTING

ROOT = Path(__file__).parents[2]


def python(*arguments, cwd):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    python("-m", "tests.live.ranks", cwd=folder)

    def case(name, study=None):
        ranks = [json.loads((folder / f"{name}.{rank}.json").read_text()) for rank in (0, 1)]
        return Study(folder / "store", study or name), *(SimpleNamespace(**facts) for facts in ranks)

    case.folder = folder
    return case


def total(a, b):
    return [x + y for x, y in zip(a.at_validation, b.at_validation, strict=True)]


@pytest.mark.parametrize(
    "case",
    [
        "padded sampler",
        "accumulation",
        "replaced sampler",
        "wrapped sampler",
        "own sampler",
        "stream",
        "fully sharded",
    ],
)
def test_counts_are_summed_over_ranks(launch, case):
    study, a, b = launch(case)
    assert study.table().seen.tolist() == total(a, b)
    expected = [len({*a.fed, *b.fed}), len(a.fed) + len(b.fed), 2, "finished"]
    assert study.runs()[["unique", "planned", "devices", "status"]].to_numpy().tolist() == [expected]


def test_losses_are_averaged_over_ranks(launch):
    table = launch("padded sampler")[0].table()
    assert table.loss.tolist() == pytest.approx([loss + 0.5 for loss in FALLING[:4]])
    assert (table.seen[0], table["unique"][0], table.train_loss[0]) == (22, 21, 1.5)


def test_ranks_with_unequal_masks(launch):
    study, a, b = launch("masked")
    assert a.at_validation != b.at_validation
    assert study.table().seen.tolist() == total(a, b)


@pytest.mark.parametrize("case", ["limited", "unsharded"])
def test_what_cannot_be_known_keeps_the_run_out_and_ends_no_rank(launch, case):
    study, a, b = launch(case)
    assert "pass `unique=`" in study.runs().excluded.item()
    assert len(a.at_validation) == len(b.at_validation) == 4


@pytest.mark.parametrize("case", ["another unit", "one rank's mistake"])
def test_what_goes_wrong_on_one_rank_strands_no_other(launch, case):
    _, a, b = launch(case, "stream")
    assert len(a.at_validation) == len(b.at_validation) == 4


def test_metrics_that_come_late_or_on_one_rank(launch):
    study, a, b = launch("late")
    table = study.table()
    assert len(table) == len(a.at_validation) == len(b.at_validation) < 14
    assert table.loss.tolist() == pytest.approx([loss + 0.5 for loss in OVERFITTING[: len(table)]])
    assert set(table["metric.val_entropy"]) == {7}


def test_names_do_not_depend_on_the_strategy(launch):
    study = Study(launch.folder / "unnamed")
    assert study.name.startswith("Named-val_loss-examples-")
    assert study.runs().recipe.tolist() == ["sgd-constant"] * 2


def test_tensor_parallel_ranks_share_their_batch(launch):
    study, a, b = launch("tensor parallel")
    assert a.fed == b.fed
    assert study.table().seen.tolist() == a.at_validation


@pytest.mark.parametrize("case", ["tensor parallel", "fully sharded"])
def test_distributed_tensors_count_whole(launch, case):
    assert launch(case)[0].runs().params.tolist() == [32]


def test_lightnings_fsdp_strategy_gives_the_same_study_recipe_and_size(launch):
    runs = Study(launch.folder / "flat").runs()
    facts = runs[["total_params", "trainable_params", "embedding_params", "recipe", "points"]]
    assert facts.to_numpy().tolist() == [[42, 42, 30, "sgd-constant", 4]] * 4


def test_all_ranks_stop_together(launch):
    study, a, b = launch("stop")
    assert len(a.at_validation) == len(b.at_validation) == len(study.table()) < 12
    assert study.runs().status.tolist() == ["stopped"]


def test_a_resume_inside_an_epoch_goes_on_counting(launch):
    study, a, b = launch("second", "resumed")
    branch = study.table().dropna(subset="trunk")  # the first run had finished
    assert branch.seen.tolist() == [22, *(22 + 8 + seen for seen in total(a, b))]


SPAWNING = """
import lightning.pytorch as pl
from advisor.callbacks import ScalingAdvisor
from tests.live.models import *

if __name__ == "__main__":
    for strategy in ("ddp_notebook", "ddp_spawn"):
        callback = ScalingAdvisor("store", strategy)
        trainer = pl.Trainer(**QUIET, strategy=strategy, devices=2, max_epochs=12, callbacks=[callback])
        trainer.fit(Model(OVERFITTING), loader(), validation())
        print(callback.advice.verdict, callback.advice.verdict)  # it stays
"""


def test_spawned_and_forked_ranks_hand_their_advice_back(tmp_path):
    (tmp_path / "train.py").write_text(SPAWNING)
    done = python("train.py", cwd=tmp_path)
    assert done.stdout.split().count("counterproductive") == 4
    assert "could not" not in done.stderr
    for strategy in ("ddp_notebook", "ddp_spawn"):
        study = Study(tmp_path / "store", strategy)
        assert study.table().seen.tolist() == list(range(20, 241, 20))
        assert study.runs().status.tolist() == ["finished"]


def test_all_ranks_cool_down_alike_and_resume_in_mid_decay(launch):
    study, first, second = launch("cooldown")
    assert first.rates == second.rates
    assert first.rates[0] == 0.1 and first.rates[-1] < 0.02 and len(first.at_validation) < 25
    for resumed in launch("cooldown resumed", "cooldown")[1:]:
        assert resumed.rates == first.rates[-3:]
    assert study.runs().status.tolist() == ["finished"]
