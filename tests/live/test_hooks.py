"""What the callback records and says, in each way that a Trainer is used."""

import math
import pickle
import subprocess
import sys
from inspect import signature

import lightning.pytorch as pl
import optuna
import pandas as pd
import pytest
import pytorch_lightning
import torch
from advisor.callbacks import ScalingAdvisor
from advisor.callbacks.options import study_settings
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner
from torch import nn

from advisor import AdvisorError, Study
from advisor.store.study_settings import NAMES
from tests.live.models import OVERFITTING, QUIET, Behaviour, Model, loader, train, validation


class WithData(Model):
    def __init__(self, batch_size: int = 4, lr: float = 0.1):
        super().__init__()
        self.batch_size, self.lr = batch_size, lr

    def train_dataloader(self):
        return loader(batch_size=self.batch_size)

    def val_dataloader(self):
        return validation()


def test_no_arguments_are_needed(tmp_path, said):
    callback = ScalingAdvisor()
    pl.Trainer(**QUIET, max_epochs=3, callbacks=callback).fit(WithData())
    study = Study(tmp_path / "advisor_runs")
    assert study.table().seen.tolist() == [20, 40, 60]
    facts = f"in study {study.name}, recipe sgd-constant: 4 params, 20 unique examples, 3 epochs planned."
    assert facts in said()[0]
    assert study.name.startswith("WithData-val_loss-examples-")


def test_the_first_run_of_a_study_is_warned_once_a_verdict_from_its_own_curve(store, said):
    done = train(store, Model(OVERFITTING), max_epochs=16)
    assert (done.callback.advice.verdict, done.run.status, done.run.points) == (
        "counterproductive",
        "finished",
        16,
    )
    *_, warning = lines = said()
    assert len(lines) <= 3 and "raise val_loss" in warning and "max_epochs=4," in warning


def test_stop_ends_the_run_and_its_checkpoint_is_still_saved(store, tmp_path):
    saving = ModelCheckpoint(tmp_path)
    done = train(
        store,
        Model(OVERFITTING),
        advisor={"stop": True},
        max_epochs=16,
        callbacks=[saving],
        enable_checkpointing=True,
    )
    assert 4 <= done.run.points == done.trainer.current_epoch < 12
    assert (done.run.status, done.run.planned, done.run.reason) == (
        "stopped",
        320,
        done.callback.advice.message,
    )
    assert torch.load(saving.best_model_path)["global_step"] == done.trainer.global_step


def test_a_stop_with_too_little_left_for_a_warning_is_explained(store, said):
    losses = [2 + 2 * 0.6**epoch for epoch in range(16)]
    done = train(store, Model(losses), advisor={"stop": True}, max_epochs=16)
    assert done.run.status == "stopped" and not done.callback.advice.warns
    assert "The run was stopped." in (last := said()[-1]) and "little left to gain" in last


def test_a_stop_is_explained_though_an_earlier_attempt_had_the_warning(store, said, tmp_path):
    saving = {
        "callbacks": [ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)],
        "enable_checkpointing": True,
    }
    train(store, Model(OVERFITTING), max_epochs=16, **saving)
    said()
    resumed = {"advisor": {"stop": True}, "max_epochs": 16, "ckpt_path": tmp_path / "epoch=8.ckpt"}
    assert train(store, Model(OVERFITTING), **resumed).trainer.current_epoch == 10
    assert "The run was stopped." in (last := said()[-1]) and "raise val_loss" in last


def test_min_epochs_defers_the_stop(store):
    assert (
        train(store, Model(OVERFITTING), advisor={"stop": True}, max_epochs=16, min_epochs=13).run.points
        == 13
    )


def test_another_callbacks_stop_is_kept(store):
    early = EarlyStopping("val_loss", stopping_threshold=2.5, check_on_train_epoch_end=False)
    trainer = pl.Trainer(**QUIET, max_epochs=9, callbacks=[early, ScalingAdvisor(store, "s", stop=True)])
    trainer.fit(WithData())
    assert Study(store).runs()[["points", "status"]].to_numpy().tolist() == [[2, "stopped"]]


@pytest.mark.parametrize(("epoch", "status"), [(1, "stopped"), (2, "finished")])
def test_a_stop_near_the_end_keeps_the_plan(store, epoch, status):
    class Stopping(Model):
        def on_validation_end(self):
            self.trainer.should_stop = self.current_epoch == epoch

    run = train(store, Stopping()).run
    assert (run.status, run.planned) == (status, 60)


def test_a_healthy_run_is_neither_warned_nor_stopped(store, said):
    losses = [4 * (epoch + 1) ** -0.3 for epoch in range(12)]
    done = train(store, Model(losses), advisor={"stop": True}, max_epochs=12)
    lines = [line for line in said() if "nothing saves" not in line]
    assert (done.run.status, done.trainer.should_stop, len(lines)) == ("finished", False, 2)
    assert "still learning fast" in lines[1]


def test_a_stop_from_a_batch_hook_records_its_extra_validation(store):
    class Stopping(Model):
        def on_train_batch_end(self, *_):
            self.trainer.should_stop = self.global_step == 7

    assert train(store, Stopping()).table.seen.tolist() == [20, 28]


def test_a_nan_loss_is_diverged(store, said):
    done = train(store, Model([3.0, 2.0, math.nan, math.nan]), max_epochs=4)
    assert (done.callback.advice.verdict, done.run.status, done.run.points) == ("diverged", "diverged", 4)
    assert len(said()) == 2


@pytest.mark.parametrize(
    ("monitor", "values"), [("val_loss", [0.5, -0.5, -1, -1, 0]), ("val_acc", OVERFITTING[3:])]
)
def test_a_metric_that_is_no_positive_loss_is_recorded(store, monitor, values):
    class Scoring(Model):
        def validation_step(self, *_):
            self.log(monitor, float(values[self.current_epoch]), batch_size=1)

    done = train(store, Scoring(), advisor={"monitor": monitor}, max_epochs=5)
    assert done.table["loss" if monitor == "val_loss" else "score"].tolist() == pytest.approx(values[:5])


def test_losses_logged_at_epoch_end_are_this_validations(store):
    class Late(Model):
        def training_loss(self, batch):
            self.log("train_loss", 10.0 * self.global_step)
            return super().training_loss(batch)

        def validation_step(self, *_):
            pass

        def on_validation_epoch_end(self):
            self.log("val_loss", 9.0 - self.current_epoch)

    table = train(store, Late()).table
    assert (table.loss.tolist(), table.train_loss.tolist()) == ([9, 8, 7], [20, 70, 120])


def test_a_loss_that_a_validation_did_not_log_is_not_recorded_again(store):
    class Occasional(Model):
        def validation_step(self, *_):
            if self.current_epoch % 3 == 0:
                self.log("val_loss", 2.0, batch_size=1)

    assert train(store, Occasional(), max_epochs=5).table.seen.tolist() == [20, 80]


def test_a_missing_metric_fails_at_the_sanity_check_and_lists_those_that_exist(store):
    model = Model()
    with pytest.raises(AdvisorError, match="logged val_loss/dataloader_idx_0, val_loss/dataloader_idx_1"):
        train(store, model, val=[validation()] * 2, advisor={"monitor": "val_lost"}, num_sanity_val_steps=1)
    assert not model.fed
    monitor = {"monitor": "val_loss/dataloader_idx_1"}
    assert (
        train(store, val=[validation(), validation()], advisor=monitor, num_sanity_val_steps=1).run.points
        == 3
    )


def test_a_metric_found_missing_later_ends_no_run(store, said):
    class StepOnly(Model):
        def validation_step(self, *_):
            self.log("val_loss", 1.0, on_step=True, on_epoch=False)
            self.log("error", 1.0, on_step=True, on_epoch=True, batch_size=1)

    done = train(store, StepOnly(), max_epochs=5)
    assert (done.trainer.current_epoch, done.run.points) == (5, 0)
    assert ["it logged error." in line for line in said()] == [False, True]


def test_sanity_checks_the_tuner_validate_and_fast_dev_run_record_nothing(store):
    def trainer(**options):
        return pl.Trainer(**QUIET | options, max_epochs=2, callbacks=[ScalingAdvisor(store, "s")])

    trainer(fast_dev_run=True).fit(WithData())
    tuned, model = trainer(num_sanity_val_steps=2), WithData()
    tuned.validate(model, verbose=False)
    Tuner(tuned).lr_find(model, num_training=20, update_attr=False)
    Tuner(tuned).scale_batch_size(model, max_trials=2, steps_per_trial=1)
    assert not store.exists()
    model.fed.clear()
    tuned.fit(model)
    tuned.validate(model, verbose=False)
    assert Study(store).table().seen.tolist() == [20, 40]


def test_the_other_namespace_works_with_the_callback_passed_bare(store):
    class Standalone(Behaviour, pytorch_lightning.LightningModule):
        pass

    model = Standalone(scheduler=lambda optimizer: torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 15))
    pytorch_lightning.Trainer(**QUIET, max_epochs=3, callbacks=ScalingAdvisor(store, "s")).fit(
        model, loader(), validation()
    )
    assert Study(store).table()[["seen", "schedule"]].to_numpy().tolist() == [
        [n, "cosine"] for n in (20, 40, 60)
    ]


def test_lightning_cli_yaml(store, tmp_path, monkeypatch):
    (tmp_path / "run.yaml").write_text(f"""
trainer:
  max_epochs: 2
  callbacks:
    - class_path: advisor.callbacks.ScalingAdvisor
      init_args:
        store: {store}
        study: s
        count: examples
        unique: 2e1
        params: 124M
        classes: 100
        target_compute: 1e21
""")
    monkeypatch.setattr(sys, "argv", ["train.py"])
    LightningCLI(
        WithData, args=["fit", "-c", "run.yaml"], trainer_defaults=QUIET, seed_everything_default=False
    )
    study = Study(store)
    assert study.runs()[["params", "unique", "seen"]].to_numpy().tolist() == [[124e6, 20, 40]]
    assert (study.settings.classes, study.settings.target_compute) == (100, 1e21)


def test_two_callbacks_may_watch_two_metrics(store, tmp_path):
    second = ScalingAdvisor(store, "t", monitor="val_loss/dataloader_idx_1")
    options = {"val": [validation(), validation()], "enable_checkpointing": True}
    train(store, advisor={"monitor": "val_loss/dataloader_idx_0"}, callbacks=[second], **options)
    assert [len(Study(store, name).table()) for name in "st"] == [3, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": "words"}, "count is 'words'"),
        ({"count": "tokens", "unit": "examples"}, "drop unit"),
        ({"unique": "lots"}, "unique is 'lots'"),
        ({"params": -1}, "params must be a positive"),
        ({"schedule": "wavy"}, "give one of constant"),
        ({"patience": 3}, "'patience' is not a setting"),
        ({"tolerance": 5}, "share of the loss"),
        ({"study": ""}, "a study's name"),
    ],
)
def test_bad_options_fail_in_the_constructor(options, message):
    with pytest.raises(AdvisorError, match=message):
        ScalingAdvisor(**options)


def test_every_setting_of_a_study_can_be_given():
    assert list(signature(study_settings).parameters) == [*NAMES, "unknown"]


def test_default_recipes_follow_regularisation_and_not_the_rate_or_batch_size(store):
    train(store, Model(lr=0.5), loader(batch_size=2), accumulate_grad_batches=3)
    train(store, Model(weight_decay=0.1))
    done = train(store, Model(network=nn.Sequential(nn.Dropout(0.2), nn.Linear(3, 1))))
    runs = done.study.runs()
    assert runs.recipe.tolist() == ["sgd-constant", "sgd-constant-wd0.1", "sgd-constant-dropout0.2"]
    assert runs[["config.lr", "config.batch_size"]].iloc[0].tolist() == [0.5, 6]


def test_hyperparameters_are_stored_without_secrets(store):
    model = Model()
    model.hparams.update(
        depth=2, act="gelu", api_key="abc", data="s3://user:abc@host", shape=[1], limit=math.inf
    )
    stored = [name for name in train(store, model).table if name.startswith("config.")]
    measured = {"config.batch_size", "config.lr", "config.weight_decay", "config.dropout"}
    assert set(stored) - {"config.act"} == {"config.depth", *measured}


def test_any_logger_gets_the_scalars_at_the_validations_step(store, tmp_path):
    logger = CSVLogger(tmp_path)
    train(store, Model(OVERFITTING), max_epochs=8, logger=logger)
    rows = pd.read_csv(f"{logger.log_dir}/metrics.csv").groupby("step").first()
    assert rows.dropna(subset="val_loss")["advisor/T"].tolist() == list(range(20, 161, 20))
    assert rows["advisor/final_loss_low"].iloc[-2] < rows["advisor/final_loss_high"].iloc[-2]


def test_a_warning_gets_a_line_of_its_own_under_a_progress_bar(store, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdout", sys.stderr)
    train(store, Model(OVERFITTING), max_epochs=16, callbacks=[TQDMProgressBar()], enable_progress_bar=True)
    before, after = capsys.readouterr().err.rsplit("advisor: ", 1)
    assert before.replace("\x1b[A", "").endswith("\r")
    assert "Epoch 15" in after.partition("\n")[2]


def test_a_pickled_callback_holds_no_password():
    assert b"Hunter2" not in pickle.dumps(ScalingAdvisor("postgresql://me:Hunter2@127.0.0.1/runs"))


def test_the_recorder_imports_no_torch():
    modules = "advisor.live.recorder, advisor.api.fit"
    code = f"import sys, {modules}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("hook", ["on_validation_end", "on_train_epoch_end"])
@pytest.mark.parametrize("pruner_first", [True, False])
def test_a_trial_that_optuna_prunes_is_stopped_with_its_plan_and_last_point(store, hook, pruner_first):
    def objective(trial):
        def prune(trainer, _):
            trial.report(float(trainer.callback_metrics["val_loss"]), trainer.current_epoch)
            if trial.should_prune():
                raise optuna.TrialPruned

        callbacks = [pl.callbacks.LambdaCallback(**{hook: prune}), ScalingAdvisor(store, "s")]
        pl.Trainer(**QUIET, max_epochs=9, callbacks=callbacks[:: 1 if pruner_first else -1]).fit(WithData())

    search = optuna.create_study(pruner=optuna.pruners.ThresholdPruner(lower=1.9))
    search.optimize(objective, n_trials=1)
    assert search.trials[0].state == optuna.trial.TrialState.PRUNED
    assert Study(store).runs()[["status", "planned", "seen"]].to_numpy().tolist() == [["stopped", 180, 60]]
