"""Real offline W&B runs, read back from their files."""

import json
import subprocess
import sys
import threading

import pytest
import pytorch_lightning
import wandb
from advisor.callbacks import ScalingAdvisor
from lightning.pytorch.loggers import WandbLogger

from advisor import Study
from tests.live.models import OVERFITTING, QUIET, Behaviour, Model, earlier_runs, loader, train, validation
from tests.versions import skip_below


@pytest.fixture(autouse=True)
def finished(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_CONSOLE", "off")
    yield
    wandb.finish()


@pytest.fixture(scope="module", autouse=True)
def no_service_left():
    yield
    wandb.teardown()


def overviews(folder):
    for thread in threading.enumerate():
        if thread.name == "advisor-overview":
            thread.join()
    return list(folder.glob("wandb/offline-*-advisor-*/files/media/html/advisor/answer*"))


class Logged:
    def __init__(self, folder):
        wandb.finish()
        skip_below("wandb", "0.32", "it has no command that prints a run's records")
        (file,) = (folder / "wandb/latest-run").glob("*.wandb")
        command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", file]
        records = [json.loads(line) for line in subprocess.check_output(command, text=True).splitlines()]
        self.rows, self.alerts, self.metrics, updates = (
            [record[kind] for record in records if record["type"] == kind]
            for kind in ("history", "alert", "metric", "summary")
        )
        self.rows = [row["item"] for row in self.rows]
        self.summary = {key: value for update in updates for key, value in update.get("update", {}).items()}
        self.media = file.parent / "files" / "media"

    def series(self, key):
        return [row[key] for row in self.rows if key in row]


def test_scalars_summary_alerts_and_figures(store, tmp_path, said):
    Study(store, "s").add(earlier_runs())
    target = {"target_unique": 80, "target_compute": 1e5, "flops_factor": 6}
    Study(store, "s").configure(**target)
    done = train(
        store, Model(OVERFITTING), advisor=target, max_epochs=16, logger=WandbLogger("mine", tmp_path)
    )
    logged, advice = Logged(tmp_path), done.callback.advice

    assert done.run.run == "mine"
    assert logged.series("advisor/T") == list(range(20, 321, 20))
    assert logged.series("advisor/final_loss")[-1] == advice.final.loss
    low, loss, high = (logged.series(f"advisor/final_loss{end}")[5] for end in ("_low", "", "_high"))
    assert low < loss < high
    for key in (
        "best_checkpoint_epoch",
        "epochs_to_plan",
        "recommended_params",
        "recommended_epochs",
        "target_params",
    ):
        assert len(logged.series(f"advisor/{key}")) == 16
        assert any(
            m["name"] == f"advisor/{key}" and m["step_metric"] == "advisor/T"
            for m in logged.metrics
            if "name" in m
        )

    assert logged.summary["advisor/verdict"] == "counterproductive"
    assert logged.summary["advisor/advice"].startswith(advice.reason)
    assert "80 unique examples" in logged.summary["advisor/target_advice"]
    assert [f"advisor: {alert['text']}" for alert in logged.alerts] == said()[1:]
    titles = [alert["title"] for alert in logged.alerts]
    assert (titles[0], titles.count("Run is counterproductive")) == ("Run is planned too long", 1)
    assert {alert["level"] for alert in logged.alerts} == {"WARN"}
    assert {"curve", "map"} <= {path.name.split("_")[0] for path in logged.media.rglob("*.json")}
    assert set(logged.series("advisor/choices._type")) == {"table-file"}
    choices = json.loads((logged.media.parent / logged.series("advisor/choices.path")[-1]).read_text())
    assert choices["data"][0][0] == "as planned"
    assert [key for key, text in logged.summary.items() if str(text).startswith("Train")] == []
    assert len(overviews(tmp_path)) == 1


def test_a_fault_is_one_alert_stops_nothing_and_shows_beside_the_foreseen_band(store, tmp_path, said):
    def sound(epochs):
        return 1 + 4 * epochs**-0.5

    earlier = earlier_runs().eval("epoch = seen / unique")
    earlier["loss"] = sound(earlier.epoch) * (earlier.params / 4) ** -0.02 * (earlier.unique / 20) ** -0.1
    Study(store, "s").add(earlier.drop(columns="epoch"))
    losses = [sound(epoch) * (1.08 if epoch > 3 else 1) for epoch in range(1, 17)]
    options = {"advisor": {"stop": True, "overview": False}, "logger": WandbLogger(save_dir=tmp_path)}
    done = train(store, Model(losses), max_epochs=16, **options)
    logged = Logged(tmp_path)

    assert (done.run.status, done.run.points) == ("finished", 16)
    assert sum("off track" in line for line in said()) == 1
    assert [x["level"] for x in logged.alerts if x["title"] == "Run is off track"] == ["WARN"]
    assert logged.series("advisor/off_track")[:3] == [0] * 3 and all(logged.series("advisor/off_track")[8:])
    assert (logged.summary["advisor/verdict"], logged.series("advisor/should_stop")[-1]) == ("finished", 0)
    figure = json.loads((logged.media.parent / logged.series("advisor/curve.path")[-1]).read_text())
    assert {"foreseen by the study", "off track since"} <= {trace.get("name") for trace in figure["data"]}


def test_the_overview_can_be_turned_off(store, tmp_path):
    Study(store, "s").add(earlier_runs())
    train(store, advisor={"overview": False}, logger=WandbLogger(save_dir=tmp_path))
    assert overviews(tmp_path) == []


def test_the_users_own_steps_are_untouched_in_the_other_namespace_too(store, tmp_path):
    class Stepping(Behaviour, pytorch_lightning.LightningModule):
        def on_train_epoch_end(self):
            self.logger.experiment.log(
                {"mine": self.current_epoch}, step=2 * self.current_epoch + 1, commit=True
            )

    logger = pytorch_lightning.loggers.WandbLogger(save_dir=tmp_path)
    trainer = pytorch_lightning.Trainer(
        **QUIET | {"logger": logger}, max_epochs=4, callbacks=ScalingAdvisor(store)
    )
    trainer.fit(Stepping(), loader(), validation())
    logged = Logged(tmp_path)
    assert [row["_step"] for row in logged.rows if "mine" in row] == [1, 3, 5, 7]
    assert [row["trainer/global_step"] for row in logged.rows if "val_loss" in row] == [4, 9, 14, 19]
    assert logged.series("advisor/T") == [20, 40, 60, 80]


def test_wandb_raising_ends_no_run(store, tmp_path, said):
    class Finishing(Model):
        """Logging to a finished run raises."""

        def validation_step(self, *_):
            self.log("val_loss", self.losses[self.current_epoch], batch_size=1, logger=False)

        def on_train_epoch_end(self):
            wandb.finish()

    done = train(store, Finishing(OVERFITTING), max_epochs=12, logger=WandbLogger(save_dir=tmp_path))
    assert (done.run.points, done.run.status) == (12, "finished")
    lines = said()
    assert sum("could not log to W&B" in line for line in lines) == 1
    assert len(lines) > 2


def test_two_callbacks_have_keys_of_their_own(store, tmp_path):
    second = ScalingAdvisor(store, "t", monitor="val_loss/dataloader_idx_1", count=lambda _: 1, unique=5)
    options = {"val": [validation(), validation()], "logger": WandbLogger(save_dir=tmp_path)}
    train(store, advisor={"monitor": "val_loss/dataloader_idx_0"}, callbacks=[second], **options)
    logged, other = Logged(tmp_path), "advisor/val_loss_dataloader_idx_1"
    assert (logged.series("advisor/T"), logged.series(f"{other}/T")) == ([20, 40, 60], [5, 10, 15])
    assert (logged.summary["advisor/study"], logged.summary[f"{other}/study"]) == ("s", "t")
