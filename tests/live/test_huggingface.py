"""A real Hugging Face Trainer: what is recorded equals what the model says it was fed."""

import json
import multiprocessing
import os
import socket
from pathlib import Path
from types import SimpleNamespace

import mlflow
import optuna
import pytest
import torch
from accelerate.state import AcceleratorState
from advisor.callbacks.huggingface import ScalingAdvisorCallback
from peft import LoraConfig, get_peft_model
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.nn.utils.rnn import pad_sequence
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from advisor import Study
from tests.live.models import OVERFITTING, TURNING, Stream
from tests.live.test_wandb import Logged, finished, no_service_left  # noqa: F401

TEXT = torch.randint(1, 30, (60, 12), generator=torch.Generator().manual_seed(0))
EXAMPLES = [{"input_ids": row[: 3 + index * 7 % 10]} for index, row in enumerate(TEXT)]
TRAINING, EVALUATION = EXAMPLES[:22], EXAMPLES[50:52]


def padded(examples):
    ids = pad_sequence([example["input_ids"] for example in examples], batch_first=True)
    return {"input_ids": ids, "attention_mask": (ids > 0).long(), "labels": ids.masked_fill(ids == 0, -100)}


def gpt():
    torch.manual_seed(0)
    sizes = {"vocab_size": 30, "n_positions": 12, "n_embd": 8, "n_layer": 1, "n_head": 1}
    return GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))


class Counting(Trainer):
    """Keeps its own count at each evaluation, and may report scripted metrics."""

    examples = tokens = 0
    scripted = None

    def compute_loss(self, model, inputs, *arguments, **options):
        if model.training:
            self.examples += len(inputs["input_ids"])
            self.tokens += int((inputs["input_ids"] > 0).sum())
            self.rate = self.optimizer.param_groups[0]["lr"]
        return super().compute_loss(model, inputs, *arguments, **options)

    def evaluation_loop(self, *arguments, **options):
        output = super().evaluation_loop(*arguments, **options)
        output.metrics.update(self.scripted(round(self.state.epoch) - 1) if self.scripted else {})
        self.evaluated.append({"examples": self.examples, "tokens": self.tokens, "lr": self.rate})
        return output


def train(
    store,
    advisor=None,
    *,
    model=None,
    data=TRAINING,
    evaluation=EVALUATION,
    scripted=None,
    resume=None,
    **arguments,
):
    usual = {
        "num_train_epochs": 3,
        "per_device_train_batch_size": 4,
        "eval_strategy": "epoch",
        "save_strategy": "no",
    }
    quiet = {"use_cpu": True, "disable_tqdm": True, "report_to": "none", "learning_rate": 0.01}
    callbacks = [ScalingAdvisorCallback(store, **advisor or {})] if store else []
    trainer = Counting(
        model or gpt(),
        TrainingArguments("out", **usual | quiet | arguments),
        padded,
        data,
        evaluation,
        callbacks=callbacks,
    )
    trainer.evaluated, trainer.scripted = [], scripted
    trainer.train(resume)
    own = {key: [row[key] for row in trainer.evaluated] for key in ("examples", "tokens", "lr")}
    return SimpleNamespace(trainer=trainer, callback=callbacks and callbacks[0], **own)


def logged(trainer, key):
    return [row[key] for row in trainer.state.log_history if key in row]


def test_one_line_attaches_it_and_changes_nothing(store, said):
    options = {"logging_strategy": "epoch", "gradient_accumulation_steps": 4, "num_train_epochs": 5}
    done, alone = train(store, **options), train(None, **options)
    study = Study(store)
    table, run = study.table(), study.runs().iloc[0]
    assert study.name.startswith("GPT2LMHeadModel-eval_loss-examples-")
    assert (table.seen.tolist(), table.lr.tolist()) == (done.examples, done.lr)
    assert table.loss.tolist() == logged(done.trainer, "eval_loss")
    assert table.train_loss.tolist() == pytest.approx(logged(done.trainer, "loss"), abs=1e-4)
    assert (run["unique"], run.planned, run.status, run.recipe) == (
        22,
        110,
        "finished",
        "adamw-linear-dropout0.1",
    )
    assert (table["config.lr"][0], table["config.batch_size"][0], table.schedule[0]) == (0.01, 16, "linear")
    assert not [name for name in table if name.startswith("metric.")]
    assert "5 epochs planned" in said()[0]
    assert all(map(torch.equal, done.trainer.model.parameters(), alone.trainer.model.parameters()))
    assert "training_step" not in vars(done.trainer)


@pytest.mark.parametrize(
    "arguments",
    [
        {"gradient_accumulation_steps": 4, "label_smoothing_factor": 0.1},
        {
            "max_steps": 8,
            "eval_strategy": "steps",
            "eval_steps": 3,
            "train_sampling_strategy": "group_by_length",
        },
    ],
)
def test_tokens_are_counted_without_padding(store, arguments):
    if not all(name in TrainingArguments.__dataclass_fields__ for name in arguments):
        pytest.skip("this release of transformers has no train_sampling_strategy")
    done = train(store, {"count": "tokens"}, **arguments)
    table = Study(store).table()
    assert table.seen.tolist() == done.tokens
    assert (table["unique"][0], table.planned[0]) == (
        sum(len(e["input_ids"]) for e in TRAINING),
        done.tokens[-1],
    )


def test_a_stream_is_asked_for_its_size(store, said):
    options = {"data": Stream(TRAINING), "max_steps": 7, "gradient_accumulation_steps": 4}
    assert train(store / "unknown", **options).trainer.state.global_step == 7
    assert sum("is a stream; pass `unique=`" in line for line in said()) == 1
    done = train(store, {"unique": 22, "count": "examples"}, **options)
    assert Study(store).table().seen.tolist() == done.examples


def test_peft_joins_the_base_models_study_under_a_recipe_of_its_own(store):
    train(store, num_train_epochs=1)
    model = get_peft_model(
        gpt(), LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True, task_type="CAUSAL_LM")
    )
    done = train(store, model=model, lr_scheduler_type="cosine", warmup_steps=2)
    run = Study(store).runs().iloc[1]
    assert (run.trainable_params, run.total_params) == model.get_nb_trainable_parameters()
    assert (run.recipe, run.schedule, run.seen) == (
        "adamw-cosine-dropout0.1-lora",
        "cosine",
        done.examples[-1],
    )


def test_the_metric_for_the_best_model_is_the_score_and_each_set_is_recorded(store):
    sets = {"near": EVALUATION, "far": EXAMPLES[55:57]}
    best = {"metric_for_best_model": "far_gap", "greater_is_better": False}
    done = train(store, evaluation=sets, scripted=lambda epoch: {"eval_far_gap": -epoch}, **best)
    table = Study(store).table()
    assert (table.score.tolist(), table.score_name[0], table["mode"][0]) == (
        [0, -1, -2],
        "eval_far_gap",
        "min",
    )
    assert table.loss.tolist() == logged(done.trainer, "eval_near_loss")
    assert table["metric.eval_far_loss"].tolist() == logged(done.trainer, "eval_far_loss")


@pytest.mark.parametrize("restore", [False, True])
def test_a_resume_inside_an_epoch_is_the_same_run(store, restore):
    options = {"gradient_accumulation_steps": 2, "save_strategy": "steps", "save_steps": 4}
    whole = train(store, {"count": "tokens"}, **options)
    train(
        store,
        {"count": "tokens"},
        resume="out/checkpoint-4",
        restore_callback_states_from_checkpoint=restore,
        **options,
    )
    study = Study(store)
    assert study.table().seen.tolist() == whole.tokens
    assert study.runs()[["attempts", "status", "schedule"]].to_numpy().tolist() == [[2, "finished", "linear"]]


@pytest.mark.parametrize("batch_size", [2, 8])
def test_a_resume_with_another_batch_size_goes_on_counting(store, batch_size):
    train(store, data=TRAINING[:16], save_strategy="epoch")
    options = {"per_device_train_batch_size": batch_size, "num_train_epochs": 4}
    resumed = train(store, {"name": "resumed"}, data=TRAINING[:16], resume="out/checkpoint-4", **options)
    table = Study(store).table().query("run == 'resumed'")
    assert table.seen.tolist() == [16, *(16 + seen for seen in resumed.examples)]
    assert table["config.batch_size"].iloc[0] == resumed.trainer._train_batch_size  # 4.57 keeps the old


def test_only_loaded_weights_make_a_recipe_warm(store):
    gpt().save_pretrained("saved")
    for model in (
        GPT2LMHeadModel(GPT2Config.from_pretrained("saved")),
        GPT2LMHeadModel.from_pretrained("saved"),
    ):
        model.name_or_path = "saved"  # as `AutoConfig` has it
        train(store, {"study": "s"}, model=model, num_train_epochs=1)
    assert Study(store).runs().recipe.str.endswith("-warm").tolist() == [False, True]


def test_a_trial_that_optuna_prunes_is_stopped_with_its_plan_and_last_point(store):
    options = {"use_cpu": True, "disable_tqdm": True, "report_to": "none", "save_strategy": "no"}
    arguments = TrainingArguments("out", num_train_epochs=5, eval_strategy="epoch", **options)
    callbacks = [ScalingAdvisorCallback(store)]
    trainer = Trainer(None, arguments, padded, TRAINING, EVALUATION, model_init=gpt, callbacks=callbacks)
    with pytest.raises(ValueError, match="No trials are completed"):
        trainer.hyperparameter_search(
            lambda _: {}, n_trials=2, pruner=optuna.pruners.ThresholdPruner(upper=0)
        )
    assert (
        Study(store).runs()[["status", "planned", "seen"]].to_numpy().tolist() == [["stopped", 110, 22]] * 2
    )


def overfitting(epoch):
    return {"eval_loss": OVERFITTING[epoch]}


def turning(epoch):
    return {"eval_loss": TURNING[epoch]}


def test_mlflow_and_tensorboard_get_the_advice(store, tmp_path, monkeypatch, said):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    os.environ.update(MLFLOW_ALLOW_FILE_STORE="true", MLFLOW_TRACKING_URI=(tmp_path / "mlruns").as_uri())
    options = {
        "num_train_epochs": 10,
        "lr_scheduler_type": "constant",
        "report_to": ["mlflow", "tensorboard"],
    }
    done = train(store, data=TRAINING[:4], scripted=overfitting, **options)
    mlflow.flush_async_logging()
    client = mlflow.MlflowClient()
    (run,) = client.search_runs("0")
    mlflow.set_tracking_uri(None)
    board = EventAccumulator(str(next(tmp_path.rglob("*tfevents*")))).Reload()
    assert (
        sorted(row.value for row in client.get_metric_history(run.info.run_id, "advisor/T")) == done.examples
    )
    assert [row.value for row in board.Scalars("advisor/T")] == done.examples
    assert (run.data.tags["advisor/verdict"], run.info.status) == ("counterproductive", "FINISHED")
    assert not [line for line in said() if "could not" in line]


def test_it_stops_on_request_and_logs_to_wandb(store, tmp_path):
    options = {
        "num_train_epochs": 16,
        "lr_scheduler_type": "constant",
        "report_to": "wandb",
        "run_name": "mine",
    }
    done = train(store, {"stop": True}, data=TRAINING[:8], scripted=overfitting, **options)
    run, records = Study(store).runs().iloc[0], Logged(tmp_path)
    assert (run.run, run.status, run.points) == ("mine", "stopped", len(done.examples))
    assert done.callback.advice.should_stop and run.points < 12
    assert records.series("advisor/T") == done.examples
    assert records.summary["advisor/verdict"] == done.callback.advice.verdict


def test_a_crash_in_a_step_ends_the_record(store):
    model = gpt()
    calls = iter(range(9))
    model.register_forward_pre_hook(lambda *_: [None][next(calls) // 8])
    with pytest.raises(IndexError):
        train(store, model=model)
    assert Study(store).runs()[["status", "points"]].to_numpy().tolist() == [["failed", 1]]


def one_rank(rank, port):
    AcceleratorState._reset_state(reset_partial_state=True)
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "MASTER_PORT": port}
    os.environ.update({k: str(v) for k, v in place.items()}, MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME="lo")
    options = {"ddp_backend": "gloo", "gradient_accumulation_steps": 2}
    tokens = train("store", {"study": "tokens", "count": "tokens"}, **options).tokens
    options |= {"scripted": overfitting, "num_train_epochs": 16, "lr_scheduler_type": "constant"}
    examples = train("store", {"study": "examples", "stop": True}, data=TRAINING[:10], **options).examples
    options |= {"scripted": turning, "num_train_epochs": 40}
    cooled = train("store", {"study": "cooled", "stop": "cooldown"}, data=TRAINING[:16], **options)
    stream = {
        "data": Stream(TRAINING[:16]),
        "max_steps": 4,
        "accelerator_config": {"dispatch_batches": False},
    }
    stated = {"study": "stream", "unique": 16, "count": "examples"}
    streamed = train("store", stated, ddp_backend="gloo", **stream).examples
    weights = [param.flatten()[0].item() for param in cooled.trainer.model.parameters()]
    facts = {
        "tokens": tokens,
        "examples": examples,
        "stream": streamed,
        "rates": cooled.lr,
        "weights": weights,
    }
    Path(f"{rank}.json").write_text(json.dumps(facts))


def test_two_ranks_are_summed_and_stop_or_cool_down_together():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ranks = [
        multiprocessing.get_context("fork").Process(target=one_rank, args=(n, port), daemon=True)
        for n in (0, 1)
    ]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(300)
    assert [rank.exitcode for rank in ranks] == [0, 0]
    a, b = (json.loads(Path(f"{rank}.json").read_text()) for rank in (0, 1))
    for unit in ("tokens", "examples", "stream"):
        assert Study("store", unit).table().seen.tolist() == [
            x + y for x, y in zip(a[unit], b[unit], strict=True)
        ]
    run = Study("store", "examples").runs().iloc[0]
    assert (run["unique"], run.planned, run.status, run.devices) == (
        10,
        16 * a["examples"][0] * 2,
        "stopped",
        2,
    )
    cooled = Study("store", "cooled").table()
    assert (a["rates"], a["weights"]) == (b["rates"], b["weights"])
    assert cooled.lr.tolist() == a["rates"] and a["rates"][-1] < a["rates"][0] == 0.01
    assert len(cooled) < 25 and (cooled.status[0], cooled.schedule[0]) == ("finished", "cooldown")


@pytest.mark.parametrize("strategy", ["epoch", "steps"])
def test_it_cools_down_saves_the_end_and_resumes_in_mid_decay(store, strategy):
    options = {"eval_strategy": strategy, "save_strategy": strategy, "eval_steps": 2, "save_steps": 2}
    options |= {"num_train_epochs": 40, "logging_steps": 1, "gradient_accumulation_steps": 2}
    options |= {"data": TRAINING[:16], "scripted": turning}
    done = train(store, {"stop": "cooldown"}, **options)
    cooldown, rates = done.callback.advice.cooldown, logged(done.trainer, "learning_rate")
    start, end = cooldown.start_step, cooldown.end_step
    assert len(rates) == done.trainer.state.global_step == end < 50
    assert rates[start:] == pytest.approx(
        [rates[start] * (end - step) / (end - start) for step in range(start, end)]
    )
    assert done.lr[-1] == rates[-1] and Path(f"out/checkpoint-{end}").is_dir()

    resumed = train(store, {"stop": "cooldown"}, resume=f"out/checkpoint-{end - 2}", **options)
    assert resumed.lr == done.lr[-1:] and resumed.trainer.state.global_step == end
    (group, _) = torch.load(f"out/checkpoint-{end}/optimizer.pt")["param_groups"]
    assert group["lr"] == rates[start]
    train(store, {"stop": "cooldown"}, resume=f"out/checkpoint-{end}", **options)
    assert Study(store).runs().status.tolist() == ["finished"]
