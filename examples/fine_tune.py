"""Choose a base model and a number of labels from small fine-tunes, then train what is advised.

python examples/fine_tune.py [STORE] [TARGET]

The task is to tell which package of Python's standard library a sentence of documentation comes from.
It downloads two small models from the Hugging Face Hub, and takes about five minutes on one CPU core.
"""

import ast
import random
import sys
import sysconfig
import tempfile
from pathlib import Path

from advisor.callbacks.huggingface import ScalingAdvisorCallback
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    set_seed,
)

import advisor

PACKAGES = ("asyncio", "email", "logging", "tkinter", "unittest")
# Each base model with how it is tuned, and the learning rate that suits that.
MODELS = (
    ("google/bert_uncased_L-2_H-128_A-2", None, 5e-4),
    ("sentence-transformers/all-MiniLM-L6-v2", None, 1e-4),
    ("sentence-transformers/all-MiniLM-L6-v2", "lora", 2e-3),
)
STUDY, LABELS, VALIDATION, EPOCHS, WORDS = "fine-tuning", (50, 100, 200), 250, 6, 16

Rows = list[tuple[str, int]]


def sentences() -> Rows:
    rows = {}
    for label, package in enumerate(PACKAGES):
        for path in sorted(Path(sysconfig.get_path("stdlib"), package).glob("*.py")):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.ClassDef) and (text := ast.get_docstring(node)):
                    rows[text.splitlines()[0]] = label
    return random.Random(0).sample(list(rows.items()), len(rows))


def train(store: str, rows: Rows, labels: int, base_model: str, tuning: str | None, **arguments) -> float:
    """The first rows are for validation. Returns the final accuracy."""
    set_seed(labels)
    classes = len({label for _, label in rows})
    model = AutoModelForSequenceClassification.from_pretrained(base_model, num_labels=classes)
    if tuning == "lora":
        model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", target_modules=["query", "value"]))
    tokenizer = AutoTokenizer.from_pretrained(base_model)
    data = [
        {**tokenizer(text, truncation=True, max_length=WORDS), "labels": label}
        for text, label in rows[: VALIDATION + labels]
    ]
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True}
        trainer = Trainer(
            model,
            TrainingArguments(
                folder, eval_strategy="epoch", per_device_eval_batch_size=128, **quiet, **arguments
            ),
            train_dataset=data[VALIDATION:],
            eval_dataset=data[:VALIDATION],
            processing_class=tokenizer,
            compute_metrics=lambda out: {"accuracy": (out.predictions.argmax(-1) == out.label_ids).mean()},
            callbacks=[ScalingAdvisorCallback(store, STUDY, classes=classes)],
        )
        trainer.train()
    return [row["eval_accuracy"] for row in trainer.state.log_history if "eval_accuracy" in row][-1]


def sweep(store: str, rows: Rows) -> None:
    for base_model, tuning, rate in MODELS:
        for labels in LABELS:
            arguments = {"num_train_epochs": EPOCHS, "learning_rate": rate, "per_device_train_batch_size": 16}
            train(store, rows, labels, base_model, tuning, **arguments)


def follow(store: str, rows: Rows, best: advisor.Recommendation) -> None:
    labels = min(int(best.unique), len(rows) - VALIDATION)
    accuracy = train(store, rows, labels, best.base_model, best.tuning, **best.training_arguments)
    print(f"{best}\nTrained on {labels} labels, it ends at {accuracy:.3f}.")


def main(store: str = "advisor_runs", target: str = "0.85") -> None:
    rows = sentences()
    sweep(store, rows)
    fit = advisor.Study(store, STUDY).fit()
    follow(store, rows, fit.recommend(unique=len(rows) - VALIDATION))
    try:
        follow(store, rows, fit.recommend(target=float(target)))
    except advisor.OutOfReach as error:
        print(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
