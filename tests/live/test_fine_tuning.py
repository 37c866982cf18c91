"""Base models, the names of runs, and a tuner's settings."""

from pathlib import Path

import optuna
import pytest
import torch
import wandb
import yaml
from advisor.callbacks import ScalingAdvisor
from advisor.callbacks.huggingface import ScalingAdvisorCallback
from lightning.pytorch.loggers import CSVLogger, WandbLogger
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSequenceClassification,
    BertConfig,
    DistilBertConfig,
    Trainer,
    TrainingArguments,
)

from advisor import AdvisorError, Recorder, Study
from advisor.store import open_store
from tests.live import test_huggingface as huggingface
from tests.live.models import Model, train
from tests.live.test_wandb import no_service_left  # noqa: F401

CONFIGS = {
    "bert": BertConfig(
        vocab_size=30, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    ),
    "distil": DistilBertConfig(vocab_size=50, dim=8, n_layers=1, n_heads=1, hidden_dim=8),
}
ROWS = [{"input_ids": ids, "labels": index % 2} for index, ids in enumerate(huggingface.TEXT[:12])]
QUIET = {"use_cpu": True, "disable_tqdm": True, "report_to": "none", "save_strategy": "no"}


def published(kind):
    """A folder in the layout of the Hub's cache, which names the model."""
    folder = Path(f"hub/models--lab--{kind}/snapshots/abc123").absolute()
    AutoModel.from_config(CONFIGS[kind]).save_pretrained(folder)
    return folder


def classifier(folder):
    return AutoModelForSequenceClassification.from_pretrained(folder)


def fine_tuner(store, model, advisor=None, model_init=None, **arguments):
    usual = QUIET | {"num_train_epochs": 1, "eval_strategy": "epoch"}
    callbacks = [ScalingAdvisorCallback(store, **advisor or {})]
    options = {"model_init": model_init, "callbacks": callbacks}
    return Trainer(model, TrainingArguments("out", **usual | arguments), None, ROWS[:8], ROWS[8:], **options)


def stored_text(store):
    return "".join(path.read_text(errors="ignore") for path in store.rglob("*") if path.is_file())


def test_base_models_and_lora_are_choices_in_one_study_and_one_family(store, said):
    adapter = LoraConfig(r=2, target_modules=["query"], task_type="SEQ_CLS")
    bert, distil = published("bert"), published("distil")
    for model in (classifier(bert), classifier(distil).train(), get_peft_model(classifier(bert), adapter)):
        fine_tuner(store, model).train()
    study = Study(store)
    curves = study.curves()
    assert study.name.startswith("SequenceClassification-eval_loss-examples-")
    assert curves.choice.tolist() == ["lab/bert", "lab/distil", "lab/bert + lora"]
    assert set(curves.family) == {"adamw-linear-warm"} and set(curves.validation_size) == {4}
    assert [name.rpartition("-")[0] for name in curves.names] == ["bert", "distil", "bert+lora"]
    assert [line for line in said() if "lab/bert + lora with" in line]


@pytest.mark.parametrize("own_class", [False, True])
def test_language_models_with_other_vocabularies_have_losses_that_cannot_be_compared(store, own_class):
    class Mine(type(huggingface.gpt())):
        """Its name does not say what it predicts."""

    for size in (3000, 3008, 5000):
        model = Mine(huggingface.gpt().config) if own_class else huggingface.gpt()
        model.resize_token_embeddings(size, mean_resizing=False)
        model.save_pretrained(f"gpt{size}")
        huggingface.train(store, model=model.from_pretrained(f"gpt{size}"), num_train_epochs=1)
    assert sorted(len(Study(store, name).runs()) for name in open_store(store).studies()) == [1, 2]


def test_a_folders_path_is_never_stored_but_tells_models_apart(store, tmp_path):
    folders = [tmp_path / "acme/final", "rival/final", "acme/final"]
    for folder in folders:
        AutoModel.from_config(CONFIGS["bert"]).save_pretrained(folder)
        fine_tuner(store, classifier(folder)).train()
    first, second, third = Study(store).runs().base_model
    assert first == third != second and first.startswith("local-model-")
    assert not any(word in stored_text(store) for word in ("acme", "rival", "final"))


def test_a_resume_that_loads_its_model_from_the_checkpoint_keeps_its_base_model(store):
    options = {"save_strategy": "epoch", "lr_scheduler_type": "constant"}
    fine_tuner(store, classifier(published("bert")), **options).train()
    fine_tuner(store, classifier("out/checkpoint-1"), num_train_epochs=2, **options).train("out/checkpoint-1")
    assert Study(store).runs()[["base_model", "points"]].to_numpy().tolist() == [["lab/bert", 2]]


def test_under_lightning_only_loaded_weights_are_a_base_model_and_the_option_corrects_it(store):
    folder = published("bert")
    loaded, built = AutoModel.from_pretrained, AutoModel.from_config(AutoConfig.from_pretrained(folder))
    for body, given in [
        (loaded(folder), None),
        (loaded(folder).train(), None),
        (built, None),
        (loaded(folder), False),
        (None, "resnet18"),
    ]:
        model = Model()
        model.body = body
        runs = train(store, model, advisor={"base_model": given}, max_epochs=1).study.runs()
    assert runs.base_model.fillna("").tolist() == ["lab/bert", "lab/bert", "", "", "resnet18"]
    assert runs.recipe.str.endswith("-warm").tolist() == [True, True, False, False, True]
    with pytest.raises(AdvisorError, match="`base_model=` is the pretrained model's name"):
        ScalingAdvisor(store, base_model=torch.nn.Linear(1, 1))


def test_runs_are_named_as_their_trainer_names_them(store):
    fine_tuner(store, classifier(published("bert")), {"study": "hf"}, run_name="sst2-small").train()
    assert Study(store, "hf").runs().run[0] == "sst2-small"
    for logger in (CSVLogger("logs"), CSVLogger("logs"), CSVLogger("logs", "wide", "seed1")):
        train(store, logger=logger, max_epochs=1)
    assert Study(store, "s").runs().run.tolist() == ["version_0", "version_1", "wide/seed1"]


def test_a_hyperparameter_search_names_its_trials_and_records_what_it_sampled(store):
    folder = published("bert")
    trainer = fine_tuner(store, None, model_init=lambda: classifier(folder), run_name="sst2")
    best = trainer.hyperparameter_search(
        lambda trial: {"adam_epsilon": trial.suggest_float("adam_epsilon", 1e-9, 1e-6)}, n_trials=2
    )
    runs = Study(store).runs().set_index("run")
    assert runs.index.tolist() == ["sst2-trial-0", "sst2-trial-1"] and set(runs.base_model) == {"lab/bert"}
    assert runs["config.adam_epsilon"][f"sst2-trial-{best.run_id}"] == best.hyperparameters["adam_epsilon"]


@pytest.mark.parametrize("keep_text", [None, ["pooling"]])
def test_optunas_settings_are_stored_under_the_rule_for_secrets(store, said, keep_text):
    def objective(t):
        t.suggest_categorical("pooling", ["hunter2"])
        t.suggest_categorical("activation", ["gelu"])
        t.suggest_int("depth", 1, 100)
        model = Model(lr=t.suggest_float("lr", 0.01, 0.1) / 2)
        train(store, model, advisor={"keep_text": keep_text}, logger=CSVLogger("logs"), max_epochs=1)
        return 0.0

    search = optuna.create_study()
    search.optimize(objective, n_trials=2)
    runs, sampled = Study(store).runs(), search.trials_dataframe()
    assert runs.run.tolist() == ["trial-0", "trial-1"] and set(runs["config.activation"]) == {"gelu"}
    assert runs["config.depth"].tolist() == sampled.params_depth.tolist()
    assert runs["config.lr"].tolist() == (sampled.params_lr / 2).tolist()
    assert ("hunter2" in stored_text(store)) == bool(keep_text)
    assert any("`keep_text=['pooling']`" in line for line in said()) != bool(keep_text)


def test_a_recorder_in_an_objective_takes_the_trial_too(store):
    def objective(trial):
        trial.suggest_int("depth", 3, 3)
        Recorder(store, "s", params=5, unique=10, unit="examples").close()

    objective(optuna.create_study().ask())
    assert Study(store).runs()[["run", "config.depth"]].to_numpy().tolist() == [["trial-0", 3]]


def test_a_wandb_sweeps_settings_are_stored(store, tmp_path, monkeypatch):
    """As its agent hands them to a trial."""
    sampled = {"mixup": 0.3, "head": {"layers": 2}, "api_key": "hunter2"}
    (tmp_path / "sampled.yaml").write_text(yaml.dump({name: {"value": x} for name, x in sampled.items()}))
    wandb.teardown()
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep1")
    monkeypatch.setenv("WANDB_SWEEP_PARAM_PATH", str(tmp_path / "sampled.yaml"))
    run = (
        train(store, logger=WandbLogger(offline=True, config={"port": 80}), max_epochs=1).study.runs().iloc[0]
    )
    wandb.finish()
    wandb.teardown()
    assert (run["config.mixup"], run["config.head.layers"]) == (0.3, 2)
    assert "config.port" not in run and "hunter2" not in stored_text(store)
