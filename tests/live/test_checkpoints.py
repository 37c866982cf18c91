"""What the advice is told of the Trainer's checkpoints, weight averaging and validation set."""

from pathlib import Path

import pytest
from lightning.pytorch import callbacks
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import DataLoader

from advisor import Recorder
from tests.live import test_huggingface as huggingface
from tests.live.models import OVERFITTING, Model, Numbered, Stream, train


@pytest.fixture
def told(monkeypatch):
    """The recorder as it was at the last validation."""
    seen, record = {}, Recorder.record

    def watched(self, *arguments, **options):
        names = {at: Path(path).stem for at, path in self.saved.items()}
        seen.update(saved=names, branches=set(self.cooling.options.checkpoints), averaging=self.averaging)
        return record(self, *arguments, **options)

    monkeypatch.setattr(Recorder, "record", watched)
    return seen


@pytest.mark.parametrize(
    ("options", "saved"),
    [
        ({}, {}),
        ({"monitor": "val_loss"}, {80: "epoch=3"}),
        ({"monitor": "val_loss", "save_last": True}, {80: "epoch=3"}),
        ({"monitor": "val_loss", "save_weights_only": True}, {80: "epoch=3"}),
        ({"save_top_k": -1, "every_n_epochs": 2}, {40: "epoch=1", 80: "epoch=3", 120: "epoch=5"}),
    ],
    ids=str,
)
def test_lightnings_checkpoints_that_will_stay(store, told, options, saved):
    saving = ModelCheckpoint("saved", "{epoch}", **options)
    train(store, Model(OVERFITTING), callbacks=[saving], enable_checkpointing=True, max_epochs=7)
    assert told["saved"] == saved
    assert told["branches"] == (set() if options.get("save_weights_only") else set(saved))


@pytest.mark.parametrize("epochs", [4, 6])
def test_a_resume_knows_the_best_checkpoint_from_before(store, told, epochs):
    def run(**options):
        saving = [ModelCheckpoint("saved", "{epoch}", "val_loss"), ModelCheckpoint("latest", "latest")]
        train(store, Model(OVERFITTING), callbacks=saving, enable_checkpointing=True, **options)

    run(max_epochs=epochs)
    run(max_epochs=8, ckpt_path="latest/latest.ckpt")
    assert told["saved"] == {80: "epoch=3"}


@pytest.mark.parametrize(
    "options",
    [
        {"save_strategy": "no"},
        {"save_strategy": "epoch"},
        {"save_strategy": "epoch", "save_only_model": True},
        {"save_strategy": "epoch", "save_total_limit": 2},
        {"save_strategy": "epoch", "save_total_limit": 2, "load_best_model_at_end": True},
    ],
    ids=str,
)
def test_hugging_faces_checkpoints_are_those_on_disk_once_it_has_saved(store, told, options):
    huggingface.train(store, scripted=huggingface.overfitting, num_train_epochs=7, **options)
    assert set(told["saved"].values()) == {path.name for path in Path("out").glob("checkpoint-*")}
    assert told["branches"] == (set() if options.get("save_only_model") else set(told["saved"]))


def test_an_earlier_runs_checkpoints_are_not_this_runs(store, told):
    Path("out/checkpoint-6").mkdir(parents=True)
    huggingface.train(store)
    assert told["saved"] == {}


def test_a_stop_with_nothing_saved_is_pointed_out_at_the_start(store, said):
    def cautions(run, *arguments, **options):
        run(store, *arguments, **options)
        return [line for line in said()[:3] if "nothing saves" in line]

    stop, saving = {"stop": True}, {"enable_checkpointing": True}
    assert "ModelCheckpoint(monitor='val_loss', mode='min')" in cautions(train, advisor=stop)[0]
    assert cautions(train, advisor=stop, **saving) and not cautions(train)
    assert not cautions(train, advisor=stop, callbacks=[ModelCheckpoint(monitor="val_loss")], **saving)
    stop["study"] = "hf"
    (line,) = cautions(huggingface.train, stop, save_strategy="steps")
    advised = eval(f"dict({line.partition('TrainingArguments ')[2].rstrip('.')})")
    assert not cautions(huggingface.train, stop, **advised) and list(Path("out").glob("checkpoint-*"))
    assert not cautions(huggingface.train, stop, save_strategy="epoch")


@pytest.mark.skipif(not hasattr(callbacks, "EMAWeightAveraging"), reason="it came with Lightning 2.6")
def test_weight_averaging_is_offered_only_to_a_run_that_has_none(store, told):
    train(store, max_epochs=1)
    assert "EMAWeightAveraging(decay=0.99)" in told["averaging"].format(decay=0.99)
    train(store, callbacks=[callbacks.EMAWeightAveraging(decay=0.99)], max_epochs=1)
    assert told["averaging"] is None
    model = Model()
    model.average = AveragedModel(model.network)
    train(store, model, max_epochs=1)
    assert told["averaging"] is None


@pytest.mark.parametrize(
    ("dataset", "limit", "size"),
    [
        (Numbered(30), 1.0, 30),
        (Numbered(30), 2, 8),
        (Numbered(30), 0.5, 16),
        (Stream(Numbered(30)), 1.0, None),
    ],
)
def test_the_validation_sets_size_is_what_is_validated(store, dataset, limit, size):
    done = train(store, val=DataLoader(dataset, 4), limit_val_batches=limit, max_epochs=1)
    assert done.study.curves()[0].validation_size == size
