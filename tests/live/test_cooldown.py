"""Cooldowns under real Trainers, and in a plain loop."""

import re
from functools import partial
from pathlib import Path

import lightning.pytorch as pl
import numpy as np
import pandas as pd
import pytest
import torch
from advisor.callbacks import ScalingAdvisor
from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch.optim import lr_scheduler

from advisor import AdvisorError, Recorder, Study
from tests.live.models import FALLING, OVERFITTING, QUIET, TURNING, Model, loader, train, validation

STEPS = 5  # in an epoch
cooled = partial(train, advisor={"stop": "cooldown"}, max_epochs=40)


def saving(**options):
    return {"callbacks": [ModelCheckpoint("saved", "{step}", **options)], "enable_checkpointing": True}


def assert_decays(rates, start, end):
    assert len(rates) == end
    assert rates[start:] == pytest.approx(rates[start] * np.linspace(1, 0, end - start, endpoint=False))


class TwoGroups(Model):
    """The second group has a tensor for its rate, and the module sets the first one's by hand."""

    def configure_optimizers(self):
        self.stepped = []
        groups = [{"params": self.network.weight}, {"params": self.network.bias, "lr": torch.tensor(0.01)}]
        optimizer = torch.optim.SGD(groups, lr=0.1)
        optimizer.register_step_post_hook(
            lambda *_: self.stepped.append([float(group["lr"]) for group in optimizer.param_groups])
        )
        return optimizer

    def training_loss(self, batch):
        self.trainer.optimizers[0].param_groups[0]["lr"] = 0.1
        return super().training_loss(batch)


class Manual(Model):
    def __init__(self, losses):
        super().__init__(losses)
        self.automatic_optimization = False

    def training_loss(self, batch):
        self.optimizers().step()


@pytest.mark.parametrize(
    ("scheduler", "interval"),
    [
        (None, "step"),
        (partial(lr_scheduler.CosineAnnealingLR, T_max=200), "step"),
        (partial(lr_scheduler.CosineAnnealingLR, T_max=40), "epoch"),
        (partial(lr_scheduler.LambdaLR, lr_lambda=lambda step: min(1, (200 - step) / 40)), "step"),
    ],
)
def test_it_decays_near_the_turn_validates_and_stops(store, said, scheduler, interval):
    done = cooled(store, Model(TURNING, scheduler=scheduler, interval=interval))
    cooldown, rates = done.callback.advice.cooldown, done.model.rates
    assert 6 <= cooldown.start_epoch <= 14
    assert_decays(rates, cooldown.start_step, cooldown.end_step)
    alone = train("other", Model(TURNING, scheduler=scheduler, interval=interval), max_epochs=40)
    assert rates[: cooldown.start_step + 1] == alone.model.rates[: cooldown.start_step + 1]

    table = done.table
    assert (done.run.status, table.schedule[0], done.run.planned) == (
        "finished",
        "cooldown",
        table.seen.max(),
    )
    assert table.seen.max() == len(done.model.fed) and table.lr.iloc[-1] == rates[-1]
    (line,) = (line for line in said() if "is decaying" in line)
    assert f"from step {cooldown.start_step} to zero at step {cooldown.end_step}" in line


def test_every_group_decays_whoever_else_sets_it_and_steps_may_accumulate(store):
    done = cooled(store, TwoGroups(TURNING), accumulate_grad_batches=2)
    cooldown = done.callback.advice.cooldown
    for rates, peak in zip(np.array(done.model.stepped).T, (0.1, 0.01), strict=True):
        assert rates[cooldown.start_step] == pytest.approx(peak)
        assert_decays(rates, cooldown.start_step, cooldown.end_step)


def test_a_logger_that_comes_before_us_sees_the_true_rate(store):
    model, logger = (
        Model(TURNING, scheduler=partial(lr_scheduler.LambdaLR, lr_lambda=lambda _: 1)),
        CSVLogger("."),
    )
    options = {"logger": logger, "log_every_n_steps": 1, "enable_checkpointing": False, "max_epochs": 9}
    callbacks = [LearningRateMonitor("step"), ScalingAdvisor(store, "s", cooldown=(10, 20))]
    pl.Trainer(**QUIET | options, callbacks=callbacks).fit(model, loader(), validation())
    assert pd.read_csv(Path(logger.log_dir, "metrics.csv"))["lr-SGD"].dropna().tolist() == pytest.approx(
        model.rates
    )
    assert_decays(model.rates, 10, 20)


def test_a_run_that_will_not_overfit_is_untouched(store, said):
    done = cooled(store, Model(FALLING))
    assert done.model.rates == [0.1] * 40 * STEPS
    assert done.callback.advice.cooldown is None and len(said()) == 1


@pytest.mark.parametrize("least", [{"min_epochs": 25}, {"min_steps": 125}])
def test_the_decay_lasts_until_the_least_length(store, least):
    done = cooled(store, Model(TURNING), **least)
    assert_decays(done.model.rates, done.callback.advice.cooldown.start_step, 125)


@pytest.mark.parametrize("sparse", [{}, {"check_val_every_n_epoch": 4}])
def test_an_end_between_validations_is_validated_and_kept(store, sparse):
    options = saving(monitor="val_loss") | sparse
    done = train(store, Model(FALLING), advisor={"cooldown": (20, 27)}, max_epochs=40, **options)
    assert_decays(done.model.rates, 20, 27)
    assert [path.name for path in Path("saved").iterdir()] == ["step=27.ckpt"]
    assert (done.run.status, done.table.seen.max()) == ("finished", 27 * 4)
    assert done.trainer.check_val_every_n_epoch == sparse.get("check_val_every_n_epoch", 1)


@pytest.mark.parametrize("scheduler", [None, partial(lr_scheduler.CosineAnnealingLR, T_max=200)])
def test_a_resume_goes_on_with_the_decay(store, scheduler):
    whole = cooled(store, Model(TURNING, scheduler=scheduler), **saving(save_top_k=-1))
    cooldown = whole.callback.advice.cooldown
    for step in (cooldown.start_step, cooldown.end_step - STEPS, cooldown.end_step):
        resumed = cooled(store, Model(TURNING, scheduler=scheduler), ckpt_path=f"saved/step={step}.ckpt")
        assert resumed.model.rates == whole.model.rates[step:]
    assert whole.study.runs().status.tolist() == ["finished"]


@pytest.mark.parametrize("rate", [0.1, torch.tensor(0.1)])
def test_checkpoints_of_a_cooldown_hold_the_undecayed_rate(store, rate):
    options = {"advisor": {"cooldown": (5, 15)}, "max_epochs": 9} | saving(save_top_k=-1)
    done = train(store, Model(lr=rate), **options)
    assert done.table.lr.iloc[-1] == pytest.approx(0.01)
    for step in (10, 15):
        (state,) = torch.load(f"saved/step={step}.ckpt")["optimizer_states"]
        assert float(state["param_groups"][0]["lr"]) == pytest.approx(0.1)
    assert float(done.trainer.optimizers[0].param_groups[0]["lr"]) == pytest.approx(0.1)


def test_a_run_goes_on_at_its_rate_from_a_checkpoint_that_holds_the_decayed_one(store):
    train(store, advisor={"cooldown": (5, 15)}, max_epochs=9, **saving())
    checkpoint = torch.load("saved/step=15.ckpt")
    checkpoint["optimizer_states"][0]["param_groups"][0]["lr"] = 0.0
    torch.save(checkpoint, "older.ckpt")
    assert train(store, max_epochs=4, ckpt_path="older.ckpt").model.rates == [0.1] * STEPS


def test_a_watched_run_is_told_and_its_branch_is_a_run_of_its_own(store, said):
    noisy = [
        loss * (1 + 0.01 * (-1) ** epoch) + max(epoch - 12, 0) / 20 for epoch, loss in enumerate(TURNING)
    ]
    trunk = train(store, Model(noisy), advisor={"name": "trunk"}, max_epochs=30, **saving(save_top_k=-1))
    cooldown = trunk.callback.advice.cooldown
    assert set(trunk.model.rates) == {0.1}
    assert cooldown.moment == "passed" and cooldown.checkpoint.endswith(f"step={cooldown.start_step}.ckpt")
    steps = tuple(map(int, re.search(r"cooldown=\((\d+), (\d+)\)", cooldown.message).groups()))

    options = {"name": "branch", "cooldown": steps}
    branch = train(store, Model(FALLING), advisor=options, max_epochs=30, ckpt_path=cooldown.checkpoint)
    assert_decays([0.1] * steps[0] + branch.model.rates, *steps)
    rows = branch.table.groupby("run").last().loc["branch"]
    assert (rows.trunk, rows.branched_at, rows.seen) == ("trunk", cooldown.start, cooldown.end)
    assert branch.study.runs().status.tolist() == ["finished"] * 2

    assert train("other", Model(noisy), max_epochs=30).callback.advice.cooldown is None  # nothing was saved


def test_where_it_cannot_own_the_rate_it_says_so_and_stops(store, said):
    done = cooled(store, Manual(OVERFITTING), max_epochs=16)
    assert "manual optimization" in said()[0]
    assert set(done.model.rates) == {0.1} and done.run.status == "stopped"
    with pytest.raises(AdvisorError, match="manual optimization"):
        train(store, Manual(TURNING), advisor={"cooldown": (2, 4)})


@pytest.mark.parametrize(
    "options", [{"stop": "cool"}, {"stop": "False"}, {"stop": ""}, {"cooldown": (5, 5)}, {"cooldown": 5}]
)
def test_other_values_are_refused(store, options):
    with pytest.raises(AdvisorError, match=f"{next(iter(options))} is "):
        ScalingAdvisor(store, **options)


def test_a_plain_loop_gets_the_rate_factor(store):
    options = {"params": 100, "unique": 100, "unit": "examples", "planned": 4000, "schedule": "constant"}
    factors = []
    with Recorder(store, "s", cooldown=True, **options) as run:
        for epoch in range(40):
            factors += [run.rate_factor(100 * epoch + seen) for seen in range(0, 100, 20)]
            advice = run.record(100 * (epoch + 1), TURNING[epoch], lr=factors[-1])
            if run.should_stop:
                break
    assert_decays(factors, round(advice.cooldown.start / 20), round(advice.cooldown.end / 20))
    assert run.scalars["advisor/cooldown_loss"] == advice.cooldown.forecast.loss
    assert run.summary["advisor/cooldown"] == advice.cooldown.message
    assert Study(store).runs().status.tolist() == ["finished"]


def test_a_resume_past_the_turn_starts_its_decay_at_a_validation_of_its_own(store):
    train(store, Model(TURNING), max_epochs=18, **saving())
    resumed = cooled(store, Model(TURNING), ckpt_path="saved/step=90.ckpt", min_epochs=30)
    assert resumed.callback.advice.cooldown.start_step == 95
    assert_decays([0.1] * 90 + resumed.model.rates, 95, 150)
