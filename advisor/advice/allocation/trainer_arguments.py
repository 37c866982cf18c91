"""A run as the arguments of Hugging Face's `TrainingArguments` and of Lightning's `Trainer`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...data.arrays import Points
from ...data.curves import Curve, Curves
from ...data.recipes import parts_of
from ...data.settings import Settings
from ...forecast.hyperparameters.space import stated

# Schedules that Hugging Face knows by the same name.
_SCHEDULERS = ("linear", "cosine", "constant")


def most_alike(curves: Curves, run: Points) -> Curve:
    """The run whose settings carry over: of the same choice or else tuning, then the nearest, then best."""
    other = np.array([x or "" for x in curves.choice]) != run.choices[0]
    retuned = curves.tuning != parts_of(run.choices[0])[1]
    apart = np.abs(np.log([curves.params / run.params, curves.unique / run.unique])).sum(axis=0).round(1)
    return curves[int(np.lexsort((curves.loss[curves.last], apart, retuned, other))[0])]  # type: ignore[no-any-return]


def trainer_arguments(
    run: Points, tuned: Mapping[str, float], like: Curve | None, settings: Settings
) -> tuple[dict[str, Any], dict[str, Any]]:
    """For Hugging Face and for Lightning. What the study did not tune is as in the run `like`."""
    logged = like.config if like else {}
    config = stated(logged)
    if like and parts_of(like.choice)[1] != parts_of(run.choices[0])[1]:
        config.pop("lr", None)  # an adapter's is about ten times that of full tuning
    config |= tuned
    batch, per_step = config.get("batch_size"), None
    if batch and settings.unit == "examples":
        per_step = batch
    elif batch and logged.get("seen_per_step") and logged.get("batch_size"):
        per_step = float(logged["seen_per_step"]) * batch / float(logged["batch_size"])

    epochs = round(float(run.epochs[0]), 4)
    steps = {"max_steps": max(1, round(float(run.seen[0]) / per_step))} if per_step else {}
    if run.sources:  # a mixture's loader has no epochs of its own
        training: dict[str, Any] = steps.copy()
        lightning = steps
    else:
        training = {"num_train_epochs": int(epochs) if epochs.is_integer() else epochs}
        lightning = {"max_epochs": int(epochs)} if epochs.is_integer() else steps
    training |= {
        name: config[key]
        for key, name in (("lr", "learning_rate"), ("weight_decay", "weight_decay"))
        if key in config
    }
    if like and batch:
        training["per_device_train_batch_size"] = math.ceil(batch / (like.devices or 1))
    if like and like.schedule in _SCHEDULERS:
        training["lr_scheduler_type"] = like.schedule
    return training, lightning


def call_text(name: str, arguments: Mapping[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"
