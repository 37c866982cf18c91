import json
import math
import sys

import pytest

from advisor import AdvisorError
from advisor.importers.tables import read_table

SIZES = {"params": "1M", "unique": "1000"}


def train(folder, width, **limits):
    import lightning as L
    import torch

    class Model(L.LightningModule):
        def __init__(self, n_params, train_size, max_epochs, kind):
            super().__init__()
            self.save_hyperparameters()
            self.layer, self.seen, self.truth = torch.nn.Linear(1, 1), 0, []

        def training_step(self, batch):
            self.seen += len(batch)
            self.log("train_loss", loss := self.layer(batch).square().mean(), on_step=True, on_epoch=True)
            return loss

        def validation_step(self, batch):
            self.log("val_loss", loss := 2 + 1 / (1 + self.seen), on_step=True, on_epoch=True, batch_size=1)
            self.truth.append((self.seen, loss))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    model, loader = (
        Model(width, 40, 3, kind=(1, torch.float32)),
        torch.utils.data.DataLoader(torch.ones(40, 1), 2),
    )
    trainer = L.Trainer(
        logger=L.pytorch.loggers.CSVLogger(folder),
        callbacks=[L.pytorch.callbacks.LearningRateMonitor("step")],
        max_epochs=3,
        log_every_n_steps=1,
        limit_val_batches=1,
        num_sanity_val_steps=0,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **limits,
    )
    trainer.fit(model, loader, loader)
    truth = list(model.truth)
    trainer.validate(model, loader, verbose=False)
    return truth


@pytest.mark.filterwarnings("ignore")
def test_a_real_lightning_folder_needs_no_options(tmp_path):
    home = tmp_path / "sweep"
    truths = [train(home, 5000), train(home, 9000, val_check_interval=0.5, accumulate_grad_batches=2)]
    table = read_table(home / "lightning_logs")
    for number, (params, truth) in enumerate(zip((5000, 9000), truths, strict=True)):
        run = table[table["run"] == f"sweep/version_{number}"]
        assert run["seen"].tolist() == [seen for seen, _ in truth]
        assert run["loss"].tolist() == pytest.approx([loss for _, loss in truth])
        assert run[["params", "unique", "planned", "lr"]].drop_duplicates().to_numpy().tolist() == [
            [params, 40, 120, 0.01]
        ]
    assert read_table(home / "lightning_logs/version_0/metrics.csv")["run"][0] == "sweep/version_0"


def test_validation_inside_a_first_epoch_needs_the_step_size(read):
    text = "epoch,step,val_loss\n0,99,4\n0,199,3\n"
    with pytest.raises(AdvisorError, match="--set per_step=COUNT"):
        read(text, "metrics.csv", values=SIZES)
    assert read(text, "metrics.csv", values=SIZES | {"per_step": 2}).table["seen"].tolist() == [200, 400]


def test_hyperparameters_that_only_sound_like_sizes_are_not_taken_for_them(read, tmp_path):
    settings = "model_size: small\ntrain_size: 0.8\nn_tokens: 50000\nmax_tokens: 64\nscheduler: null\n"
    (tmp_path / "hparams.yaml").write_text(settings)
    table = read("epoch,step,val_loss\n0,9,4\n1,19,3\n", "metrics.csv", values=SIZES).table
    assert table[["params", "unique", "seen"]].to_numpy().tolist() == [[1e6, 1e3, 1e3], [1e6, 1e3, 2e3]]
    assert not {"planned", "schedule", "unit"} & set(table)


TWO_LABELS = "id2label: {0: LABEL_0, 1: LABEL_1}"
LOG = "epoch,step,val_loss\n0,9,4\n1,19,3\n"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("model_size: 512\ntrain_size: 224", {"params": 1e6, "unique": 1000, "config.model_size": 512}),
        ("model/params/total: 151370\nmodel/params/trainable: 9", {"params": 151_370}),
        ("warmup: {epochs: 1}\nfit: {epochs: 30}", {"planned": 30_000}),
        ("val: {batch_size: 512}\ndata: {batch_size: 32}", {"config.batch_size": 32}),
        ("model: &m !!python/object:a.B {owner: *m, lr: 0.5}", {"config.lr": 0.5}),
    ],
)
def test_a_hyperparameter_is_taken_only_for_what_it_means(read, tmp_path, settings, expected):
    (tmp_path / "hparams.yaml").write_text(settings)
    row = read(LOG, "metrics.csv", values=SIZES).table.iloc[0]
    assert row[list(expected)].to_dict() == expected


@pytest.mark.parametrize(
    ("settings", "log", "unit", "classes"),
    [
        ("vocab_size: 30522", LOG, "tokens", 30522),
        ("vocab_size: 50257\narchitectures: [GPT2LMHeadModel]\nproblem_type: null", LOG, "examples", 50257),
        ("vocab_size: 30522", LOG, "examples", None),
        ("vocab_size: 30522", LOG.replace("val_loss", "val_loss,val_acc").replace("4", "4,1"), None, None),
        ("vocab_size: 30522\narchitectures: [BertForQuestionAnswering]", LOG, "tokens", None),
        ("vocab_size: 30522\narchitectures: [BertForMaskedLM]", LOG, "tokens", None),
        ("vocab_size: 50257\narchitectures: [GPT2LMHeadModel]\nid2label: {0: a, 2: c}", LOG, None, None),
        ("vocab_size: 50257\narchitectures: [GPT2LMHeadModel]", "epoch,step,val_loss\n0,9,.6", None, None),
        (f"vocab_size: 100\narchitectures: None\n{TWO_LABELS}", LOG, None, None),
        (f"vocab_size: 30522\narchitectures: None\n{TWO_LABELS}", LOG, None, None),
        ("vocab_size: 100\nid2label: \"{0: 'LABEL_0'}\"", LOG, None, None),
        ("vocab_size: 30522\nnum_labels: 100", LOG, "tokens", 100),
        ("vocab_size: 30522\nnum_classes: 1", LOG, "tokens", None),
        ("num_labels: 100\nproblem_type: multi_label_classification", LOG, None, None),
        ("num_classes: 100\ncriterion: mse", LOG, None, None),
        ("num_classes: 3", LOG, None, None),
    ],
)
def test_classes_are_what_the_loss_is_a_cross_entropy_over(read, tmp_path, settings, log, unit, classes):
    (tmp_path / "hparams.yaml").write_text(settings)
    row = read(log, "metrics.csv", values=SIZES, unit=unit).table.iloc[0]
    assert row.get("classes") == classes
    assert f"config.{settings.partition(':')[0]}" in row


def state(steps, **changes):
    history = [
        entry
        for step in range(10, steps + 1, 10)
        for entry in (
            {"step": step, "loss": 5.0, "learning_rate": 0.1},
            {"step": step, "eval_loss": 100 / step},
        )
    ]
    fields = {"epoch": steps / 20, "global_step": steps, "max_steps": 60, "log_history": history}
    return fields | changes


def test_checkpoints_of_one_trainer_are_one_run(tmp_path):
    last = state(40)
    last["log_history"] += [{"step": 40, "train_runtime": 9, "train_loss": 7}, {"step": 40, "eval_loss": 0.1}]
    for folder, content in {
        "big/checkpoint-20": state(20),
        "big": last,
        "small/checkpoint-10": state(10),
    }.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "trainer_state.json").write_text(json.dumps(content))
    table = read_table(tmp_path, values=SIZES)
    assert table["run"].tolist() == ["big"] * 4 + ["small"]
    assert table["seen"].tolist() == [500, 1000, 1500, 2000, 500]
    assert table.iloc[3][["loss", "train_loss", "lr", "planned"]].tolist() == [2.5, 5, 0.1, 3000]


def test_one_of_several_validation_sets_must_be_chosen(read):
    text = json.dumps(state(10, log_history=[{"step": 10, "eval_a_loss": 2, "eval_b_loss": 3}]))
    with pytest.raises(AdvisorError, match="eval_a_loss, eval_b_loss; choose with --column loss="):
        read(text, "trainer_state.json", values=SIZES)


def test_the_epochs_of_a_stream_are_not_believed(read):
    text = json.dumps(state(20, num_train_epochs=sys.maxsize))
    with pytest.raises(AdvisorError, match="--set per_step=COUNT"):
        read(text, "trainer_state.json", values=SIZES)
    table = read(text, "trainer_state.json", values={"params": "1M", "per_step": 8}, one_epoch=True).table
    assert table[["unique", "seen", "planned"]].to_numpy().tolist() == [[480, 80, 480], [480, 160, 480]]


def test_a_chart_export_has_a_run_for_each_line(read):
    lines = [f"{run} - val_loss{end}" for run in ("a - 1", "b") for end in ("", "__MIN", "__MAX")]
    text = f"trainer/global_step,{','.join(lines)}\n9,4,4,4,,,\n19,3,3,3,2,2,2\n"
    table = read(text, values=SIZES | {"per_step": 100}).table
    assert table[["run", "seen", "loss"]].to_numpy().tolist() == [
        ["a - 1", 1e3, 4],
        ["a - 1", 2e3, 3],
        ["b", 2e3, 2],
    ]


@pytest.mark.parametrize("first", [0, 1])
def test_the_last_epochs_of_a_runs_table_show_what_they_count_from(read, first):
    text = "Name,State,Created,epochs,epoch,val_loss\n"
    text += f"a,finished,2025-01-01,10,{9 + first},4\nb,killed,2025-01-02,10,{2 + first},3\n"
    assert read(text, values=SIZES).table["seen"].tolist() == [10_000, 3000]


def test_namesakes_in_a_runs_table_stay_apart(read):
    text = "Name,State,Created,epochs,epoch,trainer/global_step,val_loss\n"
    text += "a,killed,2025-02-01,10,1,19,4\na,finished,2025-01-01,10,9,99,3\n"
    table = read(text, values=SIZES).table
    assert table[["run", "seen", "planned", "status"]].to_numpy().tolist() == [
        ["a / 2025-02-01", 2e3, 1e4, "stopped"],
        ["a", 1e4, 1e4, "finished"],
    ]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lightning_metrics_mnist.csv", ["--set params=", "--set unique="]),
        ("hf_trainer_state.json", ["--set params=", "--set unique="]),
        ("wandb_runs_table.csv", ["--set params=", "--set unique=", "--runs-file"]),
        ("wandb_chart_wikitext.csv", ["--set params=", "--one-epoch", "--set per_step=", "--runs-file"]),
        ("handmade_tokens_seen.csv", ["--perplexity --column loss='wikitext ppl'"]),
    ],
)
def test_real_exports_name_what_they_lack(data, name, options):
    with pytest.raises(AdvisorError) as caught:
        read_table(data / "exports" / name)
    assert [option for option in options if option not in str(caught.value)] == []


CHART = {"values": {"params": "1M"}, "columns": {"seen": "Step"}, "one_epoch": True}
TYPED = {"columns": {"loss": "wikitext ppl"}, "perplexity": True, "one_epoch": True, "skip_bad_rows": True}


@pytest.mark.parametrize(
    ("name", "options", "runs", "rows", "first"),
    [
        ("lightning_metrics_mnist.csv", {"values": SIZES}, 1, 20, [1e6, 1000, 0.268294]),
        ("hf_trainer_state.json", {"values": SIZES}, 1, 70, [1e6, 1000 * 100 / 3137.1, 3.398406]),
        ("wandb_runs_table.csv", {"values": SIZES}, 46, 46, [1e6, 59_000, 0.297427]),
        ("wandb_chart_wikitext.csv", CHART, 10, 100, [1e6, 204_800, 7.953187]),
        ("handmade_tokens_seen.csv", TYPED, 7, 61, [4e9, 64e9, math.log(18.6648)]),
    ],
)
def test_real_exports_import(data, name, options, runs, rows, first):
    table = read_table(data / "exports" / name, **options)
    assert (table["run"].nunique(), len(table)) == (runs, rows)
    assert table.iloc[0][["params", "seen", "loss"]].tolist() == pytest.approx(first, rel=1e-5)
