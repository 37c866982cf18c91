"""A Trainer's checkpoint and store as version 0.1.0 left them, when it was preempted in its fourth epoch."""

import shutil

import pytest

from tests.live.models import FALLING, train
from tests.store.examples import FIRST_RELEASE


def test_its_run_is_resumed(store, said):
    shutil.copytree(FIRST_RELEASE / "lightning" / "store", store)
    done = train(store, max_epochs=5, ckpt_path=FIRST_RELEASE / "lightning" / "epoch_2.ckpt")
    assert done.study.runs()[["run", "status", "attempts"]].to_numpy().tolist() == [
        ["run-c7db81", "finished", 2]
    ]
    assert done.table.seen.tolist() == [20, 40, 60, 80, 100]
    assert done.table.loss.tolist() == pytest.approx(FALLING[:5])
    assert "resumed after 2 epochs" in said()[0]
