"""The schedule read at a run's start, against the rates that the run then really used."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from advisor.callbacks.schedule import lookahead
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.optim import lr_scheduler as lrs

from tests.live.models import Model, loader, train

STEPS = 100


class Reading(Callback):
    def on_train_batch_end(self, trainer, *_):
        if not hasattr(self, "first"):
            self.first = trainer.callbacks[0]._tracker.recorder.schedule


def warm(decay):
    return lambda optimizer: lrs.LambdaLR(
        optimizer, lambda t: (t + 1) / 5 if t < 5 else decay((t - 4) / (STEPS - 4))
    )


def sequential(optimizer):
    phases = [lrs.LinearLR(optimizer, 0.1, total_iters=10), lrs.CosineAnnealingLR(optimizer, STEPS - 10)]
    return lrs.SequentialLR(optimizer, phases, [10])


def chained(optimizer):
    return lrs.ChainedScheduler([lrs.ConstantLR(optimizer, 0.5, 7), lrs.ExponentialLR(optimizer, 0.97)])


def warm_restarts(optimizer):
    phases = [lrs.LinearLR(optimizer, 0.1, total_iters=10), lrs.CosineAnnealingWarmRestarts(optimizer, 30)]
    return lrs.SequentialLR(optimizer, phases, [10])


class Triangle(lrs.LRScheduler):
    def get_lr(self):
        return [rate * min((self.last_epoch + 1) / 3, 1 - self.last_epoch / 20) for rate in self.base_lrs]


# The scheduler, its interval, the shape's name and the recipe's.
CASES = {
    "none": (None, "step", "constant", "constant"),
    "warm-up only": (warm(lambda _: 1), "step", "constant", "constant"),
    "cosine": (lambda o: lrs.CosineAnnealingLR(o, STEPS), "step", "cosine", "cosine"),
    "cosine by epoch": (lambda o: lrs.CosineAnnealingLR(o, 10), "epoch", "cosine", "cosine"),
    "cosine cut short": (lambda o: lrs.CosineAnnealingLR(o, 2 * STEPS), "step", "custom", "cosine"),
    "cosine to a floor": (warm(lambda u: 0.55 + 0.45 * math.cos(math.pi * u)), "step", "cosine", "cosine"),
    "linear": (warm(lambda u: 1 - u), "step", "linear", "linear"),
    "wsd": (warm(lambda u: min(1, (1 - u) / 0.2)), "step", "wsd", "wsd"),
    "sequential": (sequential, "step", "cosine", "cosine"),
    "one cycle": (lambda o: lrs.OneCycleLR(o, 0.5, STEPS), "step", "custom", "onecycle"),
    "cuts": (lambda o: lrs.MultiStepLR(o, [5, 8]), "epoch", "custom", "multistep"),
    "cuts never reached": (lambda o: lrs.MultiStepLR(o, [50]), "epoch", "constant", "multistep"),
    "restarts": (
        lambda o: lrs.CosineAnnealingWarmRestarts(o, 30),
        "step",
        "custom",
        "cosineannealingwarmrestarts",
    ),
    "chained": (chained, "step", "custom", "exponential"),
    "chained by epoch": (chained, "epoch", "constant", "exponential"),
    "warm-up and restarts": (warm_restarts, "step", "custom", "cosineannealingwarmrestarts"),
    "the user's own by epoch": (Triangle, "epoch", "linear", "triangle"),
}


def assert_foretold(schedule, rates):
    read = np.interp(np.arange(len(rates)) / len(rates), schedule.progress, schedule.rates)
    assert read == pytest.approx(np.array(rates) / max(rates), abs=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_the_coming_rates_are_read_and_left_undisturbed(store, case):
    scheduler, interval, shape, family = CASES[case]
    reading = Reading()
    done = train(
        store, Model(scheduler=scheduler, interval=interval), loader(40), callbacks=[reading], max_epochs=10
    )
    assert (done.run.schedule, done.run.recipe) == (shape, f"sgd-{family}")
    assert done.table.lr.tolist() == done.model.rates_at_validation
    assert done.table["config.lr"].iloc[0] == pytest.approx(max(done.model.rates))
    if scheduler:
        assert_foretold(reading.first, done.model.rates)
        optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1)
        alone, expected = scheduler(optimizer), []
        for step in range(1, STEPS + 1):
            expected.append(optimizer.param_groups[0]["lr"])
            if interval == "step" or step % 10 == 0:
                alone.step()
        assert done.model.rates == expected


@pytest.mark.parametrize(("accumulate", "frequency"), [(3, 1), (1, 4), (2, 3), (4, 5)])
def test_accumulation_and_frequency_are_followed(store, accumulate, frequency):
    class Sparse(Model):
        def configure_optimizers(self):
            config = super().configure_optimizers()
            config["lr_scheduler"]["frequency"] = frequency
            return config

    reading, model = Reading(), Sparse(scheduler=lambda optimizer: lrs.ExponentialLR(optimizer, 0.9))
    train(store, model, loader(40), callbacks=[reading], max_epochs=4, accumulate_grad_batches=accumulate)
    assert_foretold(reading.first, model.rates)


@pytest.mark.parametrize("scheduler", [Triangle, chained, warm_restarts])
def test_a_scheduler_that_accumulation_has_not_stepped_yet_is_read(store, scheduler):
    reading = Reading()
    done = train(
        store, Model(scheduler=scheduler), loader(40), callbacks=[reading], accumulate_grad_batches=2
    )
    assert_foretold(reading.first, done.model.rates)


def test_a_tensor_rate_is_recorded_as_the_batch_used_it(store):
    class Tensored(Model):
        def training_step(self, batch, batch_idx):
            loss = super().training_step(batch, batch_idx)
            self.rates[-1] = float(self.rates[-1])
            return loss

    done = train(store, Tensored(scheduler=lambda o: lrs.ExponentialLR(o, 0.8), lr=torch.tensor(0.1)))
    assert done.table.lr.tolist() == done.model.rates_at_validation


def test_a_schedule_that_cannot_be_read_is_stored_at_its_peak_and_not_its_warm_up(store):
    class Stepping(Model):
        def lr_scheduler_step(self, scheduler, metric):
            scheduler.step()

    done = train(store, Stepping(scheduler=Triangle))
    assert done.table["config.lr"].iloc[0] == max(done.model.rates) > done.model.rates[0]


@pytest.mark.parametrize("limits", [{"max_epochs": 3}, {"max_steps": 4}, {"max_steps": 5}], ids=str)
def test_a_strategy_that_takes_no_step_on_a_partial_accumulation(store, limits):
    class LikeDeepSpeed(SingleDeviceStrategy):
        handles_gradient_accumulation = True

    reading, model = Reading(), Model(scheduler=lambda optimizer: lrs.ExponentialLR(optimizer, 0.9))
    options = {"strategy": LikeDeepSpeed(), "accumulate_grad_batches": 2, "max_epochs": -1} | limits
    train(store, model, callbacks=[reading], **options)
    assert_foretold(reading.first, model.rates)


def test_a_resumed_run_reads_the_rest_of_its_schedule(store, tmp_path):
    def run(**options):
        return train(store, Model(scheduler=sequential), loader(40), max_epochs=10, **options)

    saving = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    whole = run(callbacks=[saving], enable_checkpointing=True).model.rates
    reading = Reading()
    done = run(callbacks=[reading], ckpt_path=tmp_path / "epoch=3.ckpt")
    assert_foretold(reading.first, whole)
    assert (done.run.schedule, done.table["config.lr"].iloc[0]) == ("cosine", pytest.approx(0.1))


def test_a_long_schedule_is_read_without_stepping_or_copying_the_model(store, monkeypatch):
    class Long(Model):
        def rate(self, step):
            return 1 - step / 1e9

        def __deepcopy__(self, memo):
            raise AssertionError("the model was copied")

        def on_validation_end(self):
            self.trainer.should_stop = True

    model = Long()
    model.scheduler = lambda optimizer: lrs.LambdaLR(optimizer, model.rate)
    monkeypatch.setattr(lookahead, "MOST_STEPS", 0)
    assert train(store, model, max_epochs=-1, max_steps=10**9).run.schedule == "linear"


def test_a_plateau_scheduler_is_named_and_its_cuts_are_recorded(store):
    model = Model(
        [2.0] * 9, scheduler=lambda o: lrs.ReduceLROnPlateau(o, patience=0, factor=0.5), interval="epoch"
    )
    done = train(store, model, max_epochs=4)
    assert (done.run.schedule, done.table.lr.tolist()) == ("plateau", [0.1, 0.1, 0.05, 0.025])


class ByHand(Model):
    """Sets the rate in one place, and keeps the rates that its steps really took."""

    def __init__(self, place, rate=lambda step: min(step + 1, 18 - step) / 100, **options):
        super().__init__(**options)
        self.place, self.rate = place, rate

    def set_rate(self, place):
        if place == self.place:
            self.trainer.optimizers[0].param_groups[0]["lr"] = self.rate(self.global_step)

    def on_train_epoch_start(self):
        self.set_rate("epoch")

    def on_train_batch_start(self, *_):
        self.set_rate("batch")

    def training_loss(self, batch):
        self.set_rate("training_step")
        return super().training_loss(batch)

    def optimizer_step(self, *arguments):
        self.set_rate("before the step")
        super().optimizer_step(*arguments)
        self.rates[-1] = self.trainer.optimizers[0].param_groups[0]["lr"]
        self.set_rate("after the step")


@pytest.mark.parametrize("place", ["epoch", "batch", "training_step", "before the step", "after the step"])
def test_a_rate_set_by_hand_is_recorded_as_it_was_used_and_is_not_constant(store, place):
    done = train(store, ByHand(place))
    assert done.table.lr.tolist() == done.model.rates_at_validation
    assert (done.run.recipe, done.table["config.lr"][0]) == ("sgd-custom", max(done.model.rates))
    assert "schedule" not in done.table


def test_a_rate_that_is_set_by_hand_to_one_value_is_constant(store):
    done = train(store, ByHand("batch", lambda _: 0.03))
    assert (done.run.recipe, done.run.schedule, done.table["config.lr"][0]) == (
        "sgd-constant",
        "constant",
        0.03,
    )


def test_a_rate_set_by_hand_over_a_scheduler_is_recorded_as_it_was_used(store):
    done = train(store, ByHand("before the step", scheduler=lambda o: lrs.ExponentialLR(o, 0.9)))
    assert done.table.lr.tolist() == done.model.rates_at_validation
    assert "schedule" not in done.table


def test_a_run_whose_rate_is_set_by_hand_resumes(store):
    train(store, ByHand("batch"), max_epochs=2).trainer.save_checkpoint("last.ckpt")
    done = train(store, ByHand("batch"), ckpt_path="last.ckpt")
    assert done.study.runs()[["recipe", "points", "config.lr"]].to_numpy().tolist() == [
        ["sgd-custom", 3, 0.09]
    ]


def test_a_given_schedule_overrides(store):
    done = train(store, Model(scheduler=sequential), advisor={"schedule": "wsd"})
    assert (done.run.schedule, done.run.recipe) == ("wsd", "sgd-wsd")


@pytest.mark.parametrize(
    "limits",
    [
        {"max_steps": 14},
        {"max_steps": 15},
        {"max_steps": 3},
        {"max_steps": 14, "val_check_interval": 2},
        {"max_steps": 13, "val_check_interval": 2},
        {"max_steps": 14, "val_check_interval": 4, "check_val_every_n_epoch": None},
        {"max_epochs": 5, "check_val_every_n_epoch": 2},
        {"max_epochs": 4, "check_val_every_n_epoch": 2},
        {"max_epochs": 2, "val_check_interval": 3},
        {"limit_val_batches": 0},
    ],
    ids=str,
)
def test_an_end_without_validation_is_announced_at_the_start(store, said, limits):
    model = train(store, **limits).model
    last, total = ([0, *model.fed_at_validation][-1]) // 4, len(model.rates)
    notices = [line for line in said()[:2] if "validat" in line and "more often" not in line]
    expected = f"after batch {last} of {total}," if last else "never validates"
    assert [expected in line for line in notices] == ([True] if last < total else [])


@pytest.mark.parametrize(
    ("options", "told"),
    [({}, True), ({"max_epochs": 8}, False), ({"val_check_interval": 1}, False), ({"max_epochs": 1}, True)],
)
def test_a_run_too_short_for_a_verdict_is_told_at_its_start(store, said, options, told):
    train(store, **options)
    assert any("val_check_interval" in line for line in said()[:2]) == told


CALLS, LOG, CLOCK = 0, [], SimpleNamespace(steps=0)


def tick():
    CLOCK.steps += 1
    return 0.99**CLOCK.steps


def by_globals(step):
    global CALLS
    CALLS += 1
    LOG.append(step)
    return tick() / (CALLS + len(LOG))


def test_a_function_that_changes_globals_never_sees_the_look_ahead(store):
    done = train(store, Model(scheduler=lambda optimizer: lrs.LambdaLR(optimizer, by_globals)))
    assert (CALLS, CLOCK.steps, LOG) == (16, 16, list(range(16)))
    assert done.model.rates == pytest.approx([0.1 * 0.99**call / (2 * call) for call in range(1, 16)])
    assert done.table["config.lr"][0] == pytest.approx(done.model.rates[0])
