"""A resumed run is the same run, with no doubled point and no repeated warning."""

import os
import signal

import lightning.pytorch as pl
import pytest
import torch
from advisor.callbacks import ScalingAdvisor
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch.utils.data import DataLoader

from advisor import Study
from tests.live.models import (
    FALLING,
    OVERFITTING,
    QUIET,
    Model,
    Padded,
    loader,
    real_tokens,
    train,
    validation,
)
from tests.versions import skip_below


@pytest.fixture
def saving(tmp_path):
    def options(**how):
        keep_all = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **how)
        return {"callbacks": [keep_all], "enable_checkpointing": True}

    return options


def test_a_resume_from_the_latest_checkpoint_goes_on(store, saving):
    train(store, **saving())
    done = train(store, max_epochs=5, ckpt_path="step=15.ckpt")
    assert done.table.seen.tolist() == [20, 40, 60, 80, 100]
    assert done.table.seconds.is_monotonic_increasing
    assert (len(done.study.runs()), done.run.attempts, done.run.planned) == (1, 2, 100)


def test_an_older_checkpoint_of_a_finished_run_starts_a_branch(store, saving):
    train(store, max_epochs=5, **saving())
    done = train(store, Model([9.0] * 9), max_epochs=4, ckpt_path="step=10.ckpt")
    branch = done.table.dropna(subset="trunk")
    assert (branch.seen.tolist(), branch.loss.tolist()) == ([20, 40, 60, 80], [3, 2, 9, 9])
    assert done.study.runs().points.tolist() == [5, 4]


@pytest.mark.parametrize(
    ("step", "seen"), [(7, [20, 40, 60]), (10, [20, 40, 60])], ids=["inside", "at its end"]
)
def test_a_step_checkpoint_in_an_epoch(store, saving, step, seen):
    skip_below("lightning", "2.5", "it validates once more and repeats a batch on such a resume")
    train(store, **saving(every_n_train_steps=step))
    done = train(store, ckpt_path=f"step={step}.ckpt")
    assert done.table.seen.tolist() == seen
    assert done.run.planned == done.table.seen.iloc[-1] == 4 * step + len(done.model.fed)


def test_a_checkpoint_from_a_validation_inside_an_epoch(store, saving):
    train(store, data=loader(24), val_check_interval=2, **saving())
    done = train(store, data=loader(24), val_check_interval=2, ckpt_path="step=8.ckpt")
    assert done.table.seen.tolist() == list(range(8, 73, 8))


def test_a_resume_with_another_batch_size_keeps_the_count(store, saving):
    train(store, **saving())
    done = train(store, data=loader(batch_size=10), max_epochs=4, ckpt_path="step=10.ckpt")
    assert (done.table.seen.tolist(), done.run.planned) == ([20, 40, 60, 80], 80)


@pytest.mark.parametrize("step", [10, 60], ids=["before the warning", "after it"])
def test_a_warning_is_not_repeated(store, saving, said, step):
    train(store, Model(OVERFITTING), max_epochs=16, **saving())
    assert len(said()) > 1
    done = train(store, Model(OVERFITTING), max_epochs=16, ckpt_path=f"step={step}.ckpt")
    assert ["resumed after" in line for line in said()] == [True]
    assert done.callback.advice.verdict == "counterproductive"


def test_checkpoints_load_with_weights_only(store, saving):
    train(store, Model(OVERFITTING), max_epochs=12, **saving())
    state = torch.load("step=60.ckpt", weights_only=True)["callbacks"]["ScalingAdvisor[val_loss]"]
    assert state["seen"] == 240


def test_fine_tuning_from_weights_is_a_new_run(store, saving):
    train(store, **saving())
    done = train(store, Model.load_from_checkpoint("step=15.ckpt"))
    assert done.study.runs().seen.tolist() == [60, 60]


def test_a_checkpoint_that_goes_on_with_other_data_is_a_new_run(store, saving):
    train(store, **saving())
    done = train(store, data=loader(40), max_epochs=5, ckpt_path="step=15.ckpt")
    assert done.study.runs()[["unique", "seen"]].to_numpy().tolist() == [[20, 60], [40, 80]]


def test_a_resume_into_another_study_keeps_its_count(store, saving):
    train(store, **saving())
    train(store, advisor={"study": "t"}, max_epochs=4, ckpt_path="step=15.ckpt")
    assert Study(store, "t").table().seen.tolist() == [80]


def test_a_checkpoint_from_before_the_callback_was_added(store, saving, said):
    pl.Trainer(**QUIET | saving(), max_epochs=2).fit(Model(), loader(22), validation())
    done = train(store, data=loader(22), max_epochs=4, ckpt_path="step=12.ckpt")
    assert done.table.seen.tolist() == [66, 88]
    assert "no count of the data seen" in said()[0]


@pytest.mark.parametrize("step", [2, 5, 7])
def test_a_run_in_tokens_resumes_inside_or_after_its_first_pass(store, saving, step):
    options = {"advisor": {"count": "tokens"}, "data": DataLoader(Padded(20), 4)}
    crash = saving(every_n_train_steps=1)
    crash["callbacks"].append(Signalling(signal.SIGTERM, 8))
    with pytest.raises(SIGTERMException):
        train(store, Model(fed=real_tokens), **options, **crash)
    done = train(store, Model(fed=real_tokens), **options, ckpt_path=f"step={step}.ckpt")
    runs = done.study.runs()
    assert runs[["unique", "attempts", "status", "recipe"]].to_numpy().tolist() == [
        [150, 2, "finished", "sgd-constant"]
    ]


def test_a_resume_stays_in_the_study_that_an_earlier_release_named(store, saving):
    train(store, advisor={"study": "Model-val_loss-examples-2acb7f"}, **saving())
    checkpoint = torch.load("step=15.ckpt")
    for key in ("named", "fed", "examples", "unique_source"):
        del checkpoint["callbacks"]["ScalingAdvisor[val_loss]"][key]
    torch.save(checkpoint, "older.ckpt")
    done = train(store, advisor={"study": None}, max_epochs=4, ckpt_path="older.ckpt")
    assert (done.study.name, done.run.attempts, done.run.points) == ("Model-val_loss-examples-2acb7f", 2, 4)


@pytest.mark.parametrize(("step", "told"), [(7, 1), (10, 0)], ids=["inside", "at its end"])
def test_a_resume_that_starts_an_epochs_data_again_says_so_once(store, saving, said, step, told):
    train(store, **saving(every_n_train_steps=step))
    train(store, ckpt_path=f"step={step}.ckpt")
    assert sum("starts the loader again" in line for line in said()) == told


def test_state_loaded_by_validate_does_not_make_a_resume(store, saving):
    train(store, **saving())
    trainer = pl.Trainer(**QUIET, max_epochs=2, callbacks=[ScalingAdvisor(store, "s")])
    trainer.validate(Model(), validation(), ckpt_path="step=15.ckpt", verbose=False)
    trainer.fit(Model(), loader(), validation())
    assert Study(store).runs().seen.tolist() == [60, 40]


def test_one_callback_serves_a_sweep_and_a_second_fit_goes_on(store):
    callback = ScalingAdvisor(store, "s")
    train(store, advisor=callback)
    done = train(store, advisor=callback)
    done.trainer.fit_loop.max_epochs = 5
    done.trainer.fit(done.model, loader(), validation())
    assert done.study.runs()[["seen", "points"]].to_numpy().tolist() == [[60, 3], [100, 5]]


class Signalling(Callback):
    def __init__(self, number, step):
        self.number, self.step = number, step

    def on_before_backward(self, trainer, *_):
        if trainer.global_step == self.step:
            os.kill(os.getpid(), self.number)


def test_sigterm_and_a_restart(store, saving):
    options = saving()
    options["callbacks"].append(Signalling(signal.SIGTERM, 12))
    with pytest.raises(SIGTERMException):
        train(store, max_epochs=5, **options)
    assert Study(store).runs()[["status", "points"]].to_numpy().tolist() == [["preempted", 2]]
    done = train(store, max_epochs=5, ckpt_path="step=10.ckpt")
    assert (done.table.loss.tolist(), done.run.status) == (pytest.approx(FALLING[:5]), "finished")


def test_a_slurm_requeue_whose_old_copy_goes_on_writing(store, tmp_path, monkeypatch):
    """Lightning saves inside its signal handler, asks for a requeue, and trains on until it is killed."""
    (tmp_path / "scontrol").write_text("#!/bin/sh\n")
    (tmp_path / "scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for name, value in {
        "JOB_ID": "7",
        "NTASKS": "1",
        "JOB_NAME": "job",
        "PROCID": "0",
        "LOCALID": "0",
    }.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    job = {"max_epochs": 5, "default_root_dir": tmp_path}

    class Requeued(Callback):
        def on_train_epoch_end(self, trainer, _):
            if trainer.current_epoch == 2:
                self.done = train(store, Model([9.0] * 9), plugins=SLURMEnvironment(), **job)

    requeued = Requeued()
    train(store, callbacks=[Signalling(signal.SIGUSR1, 12), requeued], plugins=SLURMEnvironment(), **job)
    done = requeued.done
    assert done.table.loss.tolist() == [3, 2, 9, 9, 9]
    assert done.table.seen.iloc[-1] == 4 * 12 + len(done.model.fed)
    assert (len(done.study.runs()), done.run.attempts) == (1, 2)
