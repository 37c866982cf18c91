"""Which metrics are recorded, at which validation, and which one the advice is about."""

import copy
import math
import re

import lightning.pytorch as pl
import pytest
import torch
from advisor.callbacks import ScalingAdvisor
from advisor.callbacks.monitor import Followed, Monitor
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import MLFlowLogger, TensorBoardLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from advisor import AdvisorError, Study
from tests.live.models import FALLING, OVERFITTING, Model, train, validation

USUAL = ["val_precision", "val_acc", "val_loss", "val_mae", "val_gap"]


@pytest.mark.parametrize(
    ("monitor", "mode", "followed", "logged", "expected"),
    [
        (None, None, [], ["val_loss"], ("val_loss", None, None)),
        (None, None, [], USUAL, ("val_loss", "val_acc", "max")),
        (None, None, [], ["val/loss", "val/wer"], ("val/loss", "val/wer", "min")),
        (None, None, [], ["val_acc"], (None, "val_acc", "max")),
        (None, None, [("val_loss", "min")], USUAL, ("val_loss", "val_acc", "max")),
        (None, None, [("val_gap", "max")], USUAL, ("val_loss", "val_gap", "max")),
        (None, None, [("val_mae", "min")], USUAL, ("val_loss", "val_mae", "min")),
        (None, None, [("val_mae", "min")], ["val_mae"], ("val_mae", None, None)),
        (None, None, [("val_nll", "min")], ["val_nll", "val_loss"], ("val_nll", None, None)),
        (None, None, [("nll", "min")], ["nll"], ("nll", None, None)),
        (None, None, [("step", "max"), ("train_loss", "min")], ["val_loss"], ("val_loss", None, None)),
        (None, None, [("val_map", "max")], USUAL, ("val_loss", "val_map", "max")),
        ("val_loss", None, [("val_acc", "max")], USUAL, ("val_loss", None, None)),
        ("val_acc", None, [], USUAL, ("val_loss", "val_acc", "max")),
        ("val_mae", None, [], USUAL, ("val_mae", None, None)),
        ("val_gap", "max", [], USUAL, ("val_loss", "val_gap", "max")),
        ("val_gap", None, [("val_gap", "max")], USUAL, ("val_loss", "val_gap", "max")),
    ],
)
def test_the_loss_and_the_score(monitor, mode, followed, logged, expected):
    assert (
        Monitor(monitor, mode, [Followed(*each) for each in followed], "val_loss").choose(logged) == expected
    )


@pytest.mark.parametrize("options", [{"mode": "max"}, {"monitor": "val_acc", "mode": "up"}])
def test_a_mode_needs_a_metric_and_a_direction(options):
    with pytest.raises(AdvisorError, match="mode is"):
        ScalingAdvisor(**options)


class Scored(Model):
    def validation_step(self, *arguments):
        super().validation_step(*arguments)
        self.log_dict(
            {"val_acc": self.current_epoch / 16, "val_gap": -2.0 * self.current_epoch}, batch_size=1
        )


@pytest.mark.parametrize("sanity", [0, 1])
def test_under_defaults_every_scalar_is_recorded_and_a_score_beside_the_loss(store, sanity):
    table = train(store, Scored([3.0, 2.0, 1.0]), num_sanity_val_steps=sanity).table
    assert table[["loss", "score", "metric.val_gap"]].to_numpy().tolist() == [
        [3, 0, 0],
        [2, 1 / 16, -2],
        [1, 1 / 8, -4],
    ]
    assert table[["loss_name", "score_name", "mode"]].iloc[0].tolist() == ["val_loss", "val_acc", "max"]


@pytest.mark.parametrize("watcher", [ModelCheckpoint, EarlyStopping])
def test_the_trainers_own_metric_is_followed(store, watcher):
    following = [watcher(monitor="val_gap", mode="min")]
    table = train(store, Scored(), callbacks=following, enable_checkpointing=True).table
    assert (table.score.tolist(), table["mode"][0], table["metric.val_acc"][1]) == (
        [0, -2, -4],
        "min",
        1 / 16,
    )


def test_a_score_that_appears_later_does_not_take_over_anothers_column(store):
    class Growing(Model):
        def validation_step(self, *arguments):
            super().validation_step(*arguments)
            self.log_dict(
                {"val_recall": 0.25} | ({"val_acc": 0.5} if self.current_epoch else {}), batch_size=1
            )

    table = train(store, Growing()).table
    assert (table.score_name[0], table.score.tolist(), table["metric.val_acc"][2]) == (
        "val_recall",
        [0.25] * 3,
        0.5,
    )


@pytest.mark.parametrize("interval", [2, 5])
def test_a_metric_that_might_have_come_late_is_reported_missing_once(store, said, interval):
    options = {"num_sanity_val_steps": 1, "val_check_interval": interval}
    train(store, AtEpochEnd(), advisor={"monitor": "val_lost"}, **options)
    assert sum("did not log 'val_lost'; it logged val_early, val_loss" in line for line in said()) == 1


class Reader(pl.Callback):
    def on_validation_end(self, trainer, _):
        self.read = dict(trainer.callback_metrics)

    on_train_epoch_end = on_validation_start = on_validation_end


class Occasional(Model):
    def validation_step(self, *arguments):
        super().validation_step(*arguments)
        if self.current_epoch % 2 == 0:
            self.log("val_slow", 10.0 + self.current_epoch, batch_size=1)


def test_a_metric_is_not_stored_again_after_others_have_read_it(store):
    done = train(store, Occasional(), advisor={"monitor": "val_slow"}, callbacks=[Reader()], max_epochs=5)
    assert done.table.loss.fillna(0).tolist() == [10, 0, 12, 0, 14]
    assert done.table["metric.val_loss"].tolist() == pytest.approx(FALLING[:5])
    table = train(store / "other", Occasional(), callbacks=[Reader()], max_epochs=4).table
    assert table["metric.val_slow"].fillna(0).tolist() == [10, 0, 12, 0]


class AtEpochEnd(Model):
    def validation_step(self, *_):
        self.log("val_early", 5.0 + self.current_epoch, batch_size=1)

    def on_train_epoch_end(self):
        self.log("val_loss", self.losses[self.current_epoch])


class Assigning(AtEpochEnd):
    def on_train_epoch_end(self):
        self.trainer.callback_metrics["val_loss"] = torch.tensor(self.losses[self.current_epoch])


@pytest.mark.parametrize("kind", [AtEpochEnd, Assigning])
def test_a_metric_from_the_end_of_the_training_epoch_is_stored_with_that_epoch(store, kind):
    saving = ModelCheckpoint(store.parent)
    options = {"callbacks": [saving], "enable_checkpointing": True, "num_sanity_val_steps": 1}
    done = train(store, kind(OVERFITTING), advisor={"stop": True}, max_epochs=16, **options)
    epochs = done.trainer.current_epoch
    assert done.table.loss.tolist() == pytest.approx(OVERFITTING[:epochs])
    assert done.table["metric.val_early"].tolist() == list(range(5, 5 + epochs))
    assert (done.run.status, done.trainer.callbacks) == ("stopped", [done.callback, saving])


def test_a_copy_made_while_two_callbacks_wait_for_the_epochs_end_is_the_users_own(store):
    class Copying(pl.Callback):
        def on_train_epoch_end(self, trainer, module):
            self.copy = copy.deepcopy(module, {id(trainer): trainer})

    second, copying = ScalingAdvisor(store, "t", monitor="val_early"), Copying()
    done = train(store, AtEpochEnd([3.0, 2.0, 1.0]), callbacks=[second, copying])
    assert [Study(store, name).table()["loss"].tolist() for name in "st"] == [[3, 2, 1], [5, 6, 7]]
    assert "on_train_epoch_end" not in vars(done.model)
    assert copying.copy.on_train_epoch_end.func is AtEpochEnd.on_train_epoch_end


@pytest.mark.parametrize(
    "options",
    [
        {"val_check_interval": 1},
        {"val_check_interval": 2},
        {"check_val_every_n_epoch": 2},
        {"limit_val_batches": 0},
    ],
    ids=str,
)
def test_a_late_metric_is_stored_at_the_epochs_end_wherever_the_validations_fall(store, said, options):
    table = train(store, AtEpochEnd([3.0, 2.0, 1.0]), **options).table.dropna(subset="loss")
    assert table[["seen", "loss"]].to_numpy().tolist() == [[20, 3], [40, 2], [60, 1]]
    assert not [
        line for line in said() if re.search("did not log|will not be recorded|nothing to record", line)
    ]


@pytest.mark.parametrize("leftover", [0.0, math.nan, None])
def test_a_summary_of_validation_is_not_stored_for_an_epoch_that_had_none(store, leftover):
    class Summing(Model):
        value = math.nan

        def validation_step(self, *_):
            self.value = 5.0 - self.current_epoch

        def on_train_epoch_end(self):
            self.log("val_loss", self.value)
            self.value = self.value if leftover is None else leftover

    table = train(store, Summing(), check_val_every_n_epoch=2, max_epochs=4).table
    assert table[["seen", "loss"]].to_numpy().tolist() == [[40, 4], [80, 2]]


def test_a_second_validation_set_is_recorded_too(store):
    first = {"monitor": "val_loss/dataloader_idx_0"}
    table = train(store, advisor=first, val=[validation(), validation()]).table
    assert table["metric.val_loss/dataloader_idx_1"].tolist() == table.loss.tolist()


@pytest.mark.parametrize(
    "logging", [None, {}, {"on_epoch": True}, {"on_step": False, "on_epoch": True}], ids=str
)
def test_the_training_loss_is_a_mean_and_not_the_last_batch(store, logging):
    class Noisy(Model):
        def training_step(self, batch, batch_idx):
            loss = 0 * super().training_step(batch, batch_idx) + 10 * self.current_epoch + batch_idx**2
            if logging is None:
                return loss
            self.log("train_loss", loss, batch_size=4, **logging)
            return loss + 100  # a penalty

    assert train(store, Noisy(), accumulate_grad_batches=2).table.train_loss.tolist() == [6, 16, 26]


def test_a_loss_that_the_next_step_writes_over_is_kept(store):
    """CUDA graphs reuse their outputs' memory."""
    buffer = torch.zeros(())

    class Replaying(Model):
        automatic_optimization = False

        def training_step(self, batch, batch_idx):
            self.optimizers().step()
            return buffer.fill_(batch_idx)

    assert train(store, Replaying()).table.train_loss.tolist() == [2, 2, 2]


def test_tensorboard_and_mlflow_get_the_verdict_in_words(store, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    board, flow = TensorBoardLogger(tmp_path), MLFlowLogger(save_dir=str(tmp_path / "mlruns"))
    done = train(store, Model(OVERFITTING), max_epochs=12, logger=[board, flow])
    texts = EventAccumulator(board.log_dir, size_guidance={"tensors": 0}).Reload()
    tags = flow.experiment.get_run(flow.run_id).data.tags
    for key, expected in (("verdict", "counterproductive"), ("advice", tags["advisor/advice"])):
        assert texts.Tensors(f"advisor/{key}/text_summary")[-1].tensor_proto.string_val == [expected.encode()]
    assert tags["advisor/verdict"] == "counterproductive"
    assert tags["advisor/advice"].startswith(done.callback.advice.reason)


@pytest.mark.parametrize("by_callback", [False, True])
def test_the_first_value_logged_at_an_epochs_end_is_kept(store, by_callback):
    def log(module):
        if module.current_epoch % 2:
            module.log("val_acc", module.current_epoch / 4)

    class Late(Model):
        def on_train_epoch_end(self):
            log(self)

    class Scoring(pl.Callback):
        def on_train_epoch_end(self, trainer, module):
            log(module)

    done = train(store, Model() if by_callback else Late(), callbacks=[Scoring()] * by_callback, max_epochs=4)
    assert done.table.score.fillna(0).tolist() == [0, 0.25, 0, 0.75]
