"""Logs that real Trainers and loggers write during the test."""

import hashlib
import json
import pickle
import shutil
import sqlite3
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from advisor import AdvisorError
from advisor.importers.tables import read_table

pytestmark = pytest.mark.filterwarnings("ignore")
SIZES = {"params": "1M", "unique": 40}


def fit(logger, epochs, lr=0.01, resume=None, save=None):
    import lightning as L
    import torch

    class Model(L.LightningModule):
        def __init__(self, lr, n_params):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch):
            self.log("train_loss", loss := self.layer(batch).square().mean())
            return loss

        def validation_step(self, batch):
            done = self.global_step / 10
            self.log_dict({"val_loss": 8 - done - self.hparams.lr, "val_acc": done / 8}, batch_size=1)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), self.hparams.lr)

    model, loader = Model(lr, 5000), torch.utils.data.DataLoader(torch.ones(40, 1), 4)
    quiet = {"enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = L.Trainer(logger=logger, max_epochs=epochs, log_every_n_steps=3, limit_val_batches=1, **quiet)
    if not resume:
        trainer.validate(model, loader, verbose=False)
    trainer.fit(model, loader, loader, ckpt_path=resume)
    if save:
        trainer.save_checkpoint(save)
    trainer.validate(model, loader, verbose=False)


def assert_is_the_run(rows, epochs, lr):
    done = range(1, epochs + 1)
    assert rows["seen"].tolist() == [40 * epoch for epoch in done]
    assert rows["loss"].tolist() == pytest.approx([8 - epoch - lr for epoch in done])
    assert rows["score"].tolist() == pytest.approx([epoch / 8 for epoch in done])
    assert rows["train_loss"].notna().all()
    assert rows.iloc[0][["params", "config.lr", "score_name", "mode"]].tolist() == [
        5000,
        lr,
        "val_acc",
        "max",
    ]


def fingerprint(folder):
    return {path: path.is_file() and hashlib.sha1(path.read_bytes()).digest() for path in folder.rglob("*")}


def test_lightnings_event_files_with_a_resume_and_a_second_logger(tmp_path):
    from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

    home = tmp_path / "sweep"
    fit(TensorBoardLogger(home), 2, save=tmp_path / "last.ckpt")
    fit(TensorBoardLogger(home), 4, resume=tmp_path / "last.ckpt")
    fit([TensorBoardLogger(home), CSVLogger(home, "csv")], 3, lr=0.5)
    runs = dict(list(read_table(home, values={"unique": 40}).groupby("run")))
    assert list(runs) == ["csv/version_0", "sweep/version_0"]
    assert_is_the_run(runs["sweep/version_0"], 4, 0.01)
    assert_is_the_run(runs["csv/version_0"], 3, 0.5)


def test_a_loop_of_ones_own_with_hyperparameters_and_a_torn_end(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path / "tags") as tags, SummaryWriter(tmp_path / "groups") as groups:
        for epoch, loss in enumerate([3.0, 2.0, float("nan")]):
            tags.add_scalar("Loss/train", 9, epoch)
            tags.add_scalar("Loss/val", loss, epoch, new_style=True)
            groups.add_scalars("loss", {"train": 9, "val": 5 - epoch}, epoch + 1)
        tags.add_hparams({"lr": 0.5, "optimizer": "adam"}, {"hparam/best": 2})
    with next((tmp_path / "tags").glob("events*")).open("ab") as file:
        file.write(b"\x20\0\0")
    row = read_table(tmp_path / "tags", values=SIZES).iloc[1]
    assert row[["run", "seen", "loss", "train_loss", "config.lr"]].tolist() == ["tags", 80, 2, 9, 0.5]
    assert read_table(tmp_path / "tags", values=SIZES)["loss"].isna().tolist() == [False, False, True]
    table = read_table(tmp_path / "groups", values=SIZES)
    assert table[["run", "seen", "loss"]].to_numpy().tolist() == [
        ["groups", 40 * n, 6 - n] for n in (1, 2, 3)
    ]


@pytest.mark.parametrize(("first_epoch", "first_step"), [(0, 0), (0, 1), (1, 1)])
def test_a_loop_of_ones_own_may_count_from_zero_or_one(tmp_path, first_epoch, first_step):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path) as writer:
        for epoch in range(30):
            step = 391 * (epoch + 1) - 1 + first_step
            writer.add_scalar("train/loss", 9, step - 7)
            writer.add_scalar("val/loss", 2, step)
            writer.add_scalar("epoch", epoch + first_epoch, step)
    assert read_table(tmp_path, values=SIZES)["seen"].tolist() == [40 * n for n in range(1, 31)]


def test_a_folder_for_each_split_as_keras_lays_them_out(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path / "a/train") as train, SummaryWriter(tmp_path / "a/validation") as validation:
        for epoch in (1, 3):
            train.add_scalar("epoch_loss", 9, epoch, new_style=True)
            validation.add_scalar("evaluation_loss_vs_iterations", 5 - epoch, 100 * epoch, new_style=True)
            validation.add_scalar("epoch_loss", 5 - epoch, epoch, new_style=True)
    rows = read_table(tmp_path, values=SIZES)[["run", "seen", "loss", "train_loss"]]
    assert rows.to_numpy().tolist() == [["a", 80, 4, 9], ["a", 160, 2, 9]]


@pytest.mark.parametrize(
    ("chart", "lines"),
    [
        ("Training vs. Validation Loss", ("Training", "Validation")),
        ("Losses", ("train_loss", "val_loss")),
        ("epoch/loss", ("train", "valid")),
    ],
)
def test_the_lines_of_one_chart_stay_apart(tmp_path, chart, lines):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path) as writer:
        for epoch in range(3):
            writer.add_scalars(chart, dict(zip(lines, (9, 5 - epoch), strict=True)), epoch)
    rows = read_table(tmp_path, values=SIZES)[["seen", "loss", "train_loss"]]
    assert rows.to_numpy().tolist() == [[40, 5, 9], [80, 4, 9], [120, 3, 9]]


@pytest.mark.parametrize("place", [".", "final", None])
def test_the_final_figures_beside_hyperparameters_are_no_evaluation(tmp_path, place):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path) as writer:
        for epoch in range(2):
            writer.add_scalar("val_loss", 3 - epoch, epoch)
        writer.add_hparams({"lr": 0.5}, {"val_loss": 1}, run_name=place)
    assert read_table(tmp_path, values=SIZES)[["loss", "config.lr"]].to_numpy().tolist() == [
        [3, 0.5],
        [2, 0.5],
    ]


def test_an_event_file_that_git_did_not_fetch_says_so(tmp_path):
    (tmp_path / "events.out.tfevents.1.host").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(AdvisorError, match="git lfs pull"):
        read_table(tmp_path)


def test_only_the_folders_of_one_run_are_joined(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    tags = {"a_train": "loss", "a_val": "loss", "b_train": "loss", "b_val": "loss", "first_test": "val_loss"}
    for number, (folder, tag) in enumerate(tags.items()):
        with SummaryWriter(tmp_path / folder) as writer:
            for epoch in range(2):
                writer.add_scalar(tag, number, epoch)
    table = read_table(tmp_path, values=SIZES)
    assert table[["run", "loss"]].to_numpy()[::2].tolist() == [["a", 1], ["b", 3], ["first_test", 4]]


def test_no_damage_to_an_event_file_goes_unnoticed(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(tmp_path) as writer:
        for epoch in range(4):
            writer.add_scalar("val_loss", 9 - epoch, epoch + 1)
    whole = (file := next(tmp_path.iterdir())).read_bytes()
    size = whole.rindex(b"val_loss") - whole.rindex(b"val_loss", 0, -30)
    options = {"values": SIZES | {"per_step": 1}}
    start = len(whole) - 2 * size
    for place in (*range(start, start + 8), *range(start + 12, start + size)):  # its length, and its event
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(AdvisorError, match=r"is damaged.*--skip-bad-rows"):
            read_table(tmp_path, **options)
    assert read_table(tmp_path, skip_bad_rows=True, **options)["loss"].tolist() == [9, 8, 6]
    for end, losses in ((whole + bytes(100), [9, 8, 7, 6]), (whole[:-5], [9, 8, 7])):
        file.write_bytes(end)
        assert read_table(tmp_path, **options)["loss"].tolist() == losses


@pytest.mark.parametrize("store", ["mlruns", "mlflow.db"])
def test_an_mlflow_store_is_read_and_left_as_it_was(tmp_path, monkeypatch, cli, store):
    from lightning.pytorch.loggers import MLFlowLogger

    monkeypatch.chdir(tmp_path)
    uri = f"sqlite:///{tmp_path / store}" if store.endswith(".db") else (tmp_path / store).as_uri()
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
        fit(logger := MLFlowLogger("digits", "fox", uri), 3)
        client = logger.experiment
        own = client.create_run(other := client.create_experiment("other"), run_name="elk").info.run_id
        for epoch in range(2):
            client.log_metric(own, "val_loss", 2 - epoch, step=epoch)
        client.log_metric(client.create_run(other, run_name="scored once").info.run_id, "val_loss", 1)
        client.create_logged_model(other, "saved", own)
        client.delete_run(client.create_run(other, run_name="gone").info.run_id)
    shutil.rmtree(tmp_path / "mlruns/.trash", ignore_errors=True)
    before = fingerprint(tmp_path)
    runs = dict(list(read_table(store, values=SIZES).groupby("run")))
    assert fingerprint(tmp_path) == before
    assert list(runs) == ["elk", "fox"]
    assert_is_the_run(runs["fox"], 3, 0.01)
    assert runs["elk"][["seen", "loss", "status"]].to_numpy().tolist() == [
        [40, 2, "running"],
        [80, 1, "running"],
    ]
    source = uri if store.endswith(".db") else store
    outcome = cli("import", source, "--set", "unique=40", "--experiment", "digits", "--dry-run")
    assert "Read 3 evaluations of 1 run." in outcome.out


def test_mlflows_files_with_a_diverged_run_and_then_a_damaged_one(tmp_path):
    files = {
        "meta.yaml": "name: digits",
        "ab/meta.yaml": "status: 4",
        "ab/tags/mlflow.runName": "fox",
        "ab/metrics/val/loss": "1 2.0 0\n2 nan 1\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    table = read_table(tmp_path, values=SIZES)
    assert table[["run", "seen", "status"]].to_numpy().tolist() == [
        ["fox", 40, "failed"],
        ["fox", 80, "failed"],
    ]
    assert table["loss"].isna().tolist() == [False, True]
    (tmp_path / "ab/metrics/val/loss").write_text("1 x 0\n")
    with pytest.raises(AdvisorError, match="MLflow's records are damaged"):
        read_table(tmp_path, values=SIZES)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    (tmp_path / "events.out.tfevents.1.host").touch()
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    with pytest.raises(AdvisorError, match=r"pip install 'scaling-advisor\[tensorboard\]'"):
        read_table(tmp_path)


def test_a_database_of_another_kind_is_not_taken_for_mlflows(tmp_path):
    with closing(sqlite3.connect(tmp_path / "runs.db")) as database:
        database.execute("CREATE TABLE runs (name)")
    with pytest.raises(AdvisorError, match="if it is a store, name it as sqlite:///"):
        read_table(tmp_path / "runs.db")


@pytest.fixture(scope="module")
def trainer(tmp_path_factory):
    import torch
    from transformers import Trainer, TrainingArguments

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(8, 1)

        def forward(self, input_ids, labels):
            output = self.layer(input_ids.float())[:, 0]
            return {"loss": (output - labels).square().mean(), "logits": output}

    torch.manual_seed(0)
    data, scores = [{"input_ids": torch.ones(8, dtype=int), "labels": 1.0}] * 40, iter([5, 1, 3, 2, 1])
    arguments = TrainingArguments(
        str(tmp_path_factory.mktemp("trainer") / "out"),
        **{"num_train_epochs": 3, "per_device_train_batch_size": 4, "learning_rate": 0.01, "use_cpu": True},
        **{"eval_strategy": "epoch", "save_strategy": "epoch", "logging_steps": 5, "eval_on_start": True},
        **{"metric_for_best_model": "slips", "greater_is_better": False, "load_best_model_at_end": True},
        **{"include_num_input_tokens_seen": True, "report_to": "tensorboard", "disable_tqdm": True},
    )
    metrics = lambda _: {"accuracy": 0.5, "slips": next(scores)}  # noqa: E731
    trainer = Trainer(Model(), arguments, train_dataset=data, eval_dataset=data[:4], compute_metrics=metrics)
    trainer.train()
    trainer.evaluate()
    trainer.save_state()
    trainer.save_model()
    return trainer


@pytest.mark.parametrize("place", [".", "runs", "checkpoint-30", "copy"])
def test_a_hugging_face_run_from_each_of_its_records(trainer, tmp_path, place):
    home = Path(trainer.args.output_dir)
    source = shutil.copy(home / "trainer_state.json", tmp_path) if place == "copy" else home / place
    table = read_table(source, values={"params": "1M"})
    history = trainer.state.log_history
    assert table["run"].nunique() == 1
    assert table[["unique", "seen", "planned"]].to_numpy().tolist() == [
        [320, 320 * n, 960] for n in (1, 2, 3)
    ]
    assert table["loss"].tolist() == pytest.approx([e["eval_loss"] for e in history if "eval_loss" in e][1:4])
    for column, key in (("train_loss", "loss"), ("lr", "learning_rate")):
        assert table[column].tolist() == pytest.approx([e[key] for e in history if key in e][1::2])
    assert (table["score"].tolist(), table["mode"][0], table["unit"][0]) == ([1, 3, 2], "min", "tokens")
    assert table.filter(like="metric.").to_numpy().tolist() == [[0.5]] * 3
    if place != "copy":
        assert table.iloc[0][["schedule", "config.lr"]].tolist() == ["linear", 0.01]


def test_a_trainer_that_counts_tokens_can_be_read_in_examples(trainer):
    with pytest.raises(AdvisorError, match=r"320 tokens an epoch.*add --unit examples"):
        read_table(trainer.args.output_dir, values=SIZES)
    assert read_table(trainer.args.output_dir, values=SIZES, unit="examples")["seen"].tolist() == [
        40,
        80,
        120,
    ]


def test_saved_arguments_run_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    with zipfile.ZipFile(tmp_path / "training_args.bin", "w") as archive:
        archive.writestr("training_args/data.pkl", pickle.dumps(Touch()))
    state = {"epoch": 1, "global_step": 5, "log_history": [{"step": 5, "eval_loss": 2}]}
    (tmp_path / "trainer_state.json").write_text(json.dumps(state))
    assert read_table(tmp_path, values=SIZES)["loss"].tolist() == [2]
    assert not (tmp_path / "touched").exists()


def test_an_evaluate_after_training_is_no_mlflow_run(trainer, tmp_path, monkeypatch):
    import mlflow
    from transformers import Trainer, TrainingArguments

    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    mlflow.set_tracking_uri((tmp_path / "mlruns").as_uri())
    options = {"eval_strategy": "epoch", "save_strategy": "no", "logging_steps": 5, "report_to": "mlflow"}
    data = {"train_dataset": trainer.train_dataset, "eval_dataset": trainer.eval_dataset}
    try:
        for epochs in (2, 3):  # the second logs to the run that the first one's evaluate() opened
            arguments = TrainingArguments(str(tmp_path), num_train_epochs=epochs, use_cpu=True, **options)
            (own := Trainer(type(trainer.model)(), arguments, **data)).train()
            own.evaluate()
            mlflow.flush_async_logging()
            table = read_table(tmp_path / "mlruns", values=SIZES)
            lengths = table.groupby("run", sort=False)["seen"].agg(list).tolist()
            assert lengths == [[40, 80], [40, 80, 120]][: epochs - 1]
    finally:
        mlflow.end_run()
        mlflow.set_tracking_uri(None)
