"""The sweeps, and the loop that trains one run of any of them."""

import itertools
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import pandas as pd
import torch
from torch import nn

from . import models, tasks

VALIDATION, BATCH, EMBEDDING = 3000, 64, 8
SCHEDULES = {
    "constant": lambda at: 1.0,
    "cosine": lambda at: (1 + math.cos(math.pi * at)) / 2,
    "warm cosine": lambda at: min(1, 0.01 + at / 0.05) * (0.55 + 0.45 * math.cos(math.pi * at)),
    "linear": lambda at: 1 - at,
    "wsd": lambda at: min(1.0, (1 - at) / 0.2),
    "step": lambda at: 0.2 ** ((at > 0.5) + (at > 0.75)),
    "onecycle": lambda at: (
        0.52 - 0.48 * math.cos(math.pi * at / 0.3)
        if at < 0.3
        else (1 + math.cos(math.pi * (at - 0.3) / 0.7)) / 2
    ),
}


@dataclass(frozen=True)
class Sweep:
    task: Callable
    model: Callable
    schedule: str
    rate: float
    weight_decay: float = 0.01
    sgd: bool = False
    widths: tuple[int, ...] = (8, 16, 32, 64, 128)
    unique: tuple[int, ...] = (384, 960, 2304, 5120)
    epochs: tuple[int, ...] = (2, 4, 8, 16, 32, 64)
    # Whether each run has a seed of its own, or all share one, as under `seed_everything`.
    own_seeds: bool = False


NOISY = {"unique": (256, 640, 1536, 3840), "own_seeds": True}
ONCE = {"unique": tuple(BATCH * steps for steps in (64, 128, 256, 512, 1024, 2048)), "epochs": (1,)}

# These may shape priors, thresholds and choices of form.
TUNING = {
    "code_cosine": Sweep(tasks.source_code, models.plain, "cosine", 5e-3, 0.1, **NOISY),
    "mixture_onecycle": Sweep(tasks.mixture, models.plain, "onecycle", 1e-2, **NOISY),
    "friedman_linear": Sweep(tasks.friedman, models.Residual, "linear", 5e-3, **NOISY),
    "blobs_sgd": Sweep(tasks.blobs, models.batch_normed, "cosine", 0.05, 5e-4, sgd=True, **NOISY),
    "markov_wsd": Sweep(tasks.hidden_markov, models.Residual, "wsd", 3e-3, 0.1, **NOISY),
    "rings_cosine": Sweep(tasks.rings, models.dropped, "warm cosine", 1e-2, 0.1, **NOISY),
    "code_once": Sweep(tasks.source_code, models.Residual, "cosine", 5e-3, 0.1, **ONCE),
    "teacher_once": Sweep(tasks.teacher, models.plain, "linear", 5e-3, **ONCE),
    "arm_once": Sweep(tasks.robot_arm, models.shallow, "wsd", 3e-3, **ONCE),
    "mixture_once": Sweep(tasks.mixture, models.dropped, "warm cosine", 3e-3, **ONCE),
    "blobs_once": Sweep(tasks.blobs, models.batch_normed, "onecycle", 0.05, 1e-4, sgd=True, **ONCE),
    "markov_once": Sweep(tasks.hidden_markov, models.shallow, "cosine", 1e-2, **ONCE),
    "topics_linear": Sweep(tasks.topics, models.shallow, "linear", 5e-3),
    "teacher_step": Sweep(tasks.teacher, models.shallow, "step", 1e-2),
    "arm_onecycle": Sweep(tasks.robot_arm, models.plain, "onecycle", 3e-3),
    "ratings_constant": Sweep(tasks.ratings, models.plain, "constant", 2e-3, epochs=(64,)),
    "teacher_constant": Sweep(tasks.teacher, models.Residual, "constant", 2e-3, epochs=(64,)),
}
# These share no generator with the others. They are only ever scored: nothing may be tuned on them.
HELD_OUT = {
    "waveforms_onecycle": Sweep(tasks.waveforms, models.convolutional, "onecycle", 1e-2),
    "feedback_cosine": Sweep(tasks.delayed_feedback, models.gated, "cosine", 1e-2, own_seeds=True),
    "forest_linear": Sweep(tasks.forest, models.gated, "linear", 8e-3, 0.1, own_seeds=True),
    "grams_cosine": Sweep(tasks.skip_grams, models.gated, "warm cosine", 6e-3, 0.1),
    "denoising_wsd": Sweep(tasks.denoising, models.Residual, "wsd", 5e-3),
    "counts_sgd": Sweep(tasks.counts, models.plain, "cosine", 0.03, 1e-4, sgd=True),
    "grams_once": Sweep(tasks.skip_grams, models.gated, "cosine", 6e-3, 0.1, **ONCE),
    "forest_once": Sweep(tasks.forest, models.plain, "wsd", 3e-3, **ONCE),
    "denoising_once": Sweep(tasks.denoising, models.gated, "linear", 5e-3, **ONCE),
    "waveforms_once": Sweep(tasks.waveforms, models.Residual, "onecycle", 1e-2, **ONCE),
}
SWEEPS = TUNING | HELD_OUT


@cache
def data_of(name: str):
    sweep = SWEEPS[name]
    torch.manual_seed(zlib.crc32(name.encode()))
    return sweep.task(max(sweep.unique) + VALIDATION)


def classes_of(name: str) -> int | None:
    targets = data_of(name)[1]
    return None if targets.is_floating_point() else int(targets.max()) + 1


def build(name: str, width: int) -> nn.Module:
    inputs, targets = data_of(name)
    outputs = classes_of(name) or targets.shape[1]
    if inputs.is_floating_point():
        return SWEEPS[name].model(inputs.shape[1], width, outputs)
    stem = nn.Embedding(int(inputs.max()) + 1, EMBEDDING), nn.Flatten()
    return nn.Sequential(*stem, SWEEPS[name].model(EMBEDDING * inputs.shape[1], width, outputs))


def params_at(name: str, width: int) -> int:
    return sum(weights.numel() for weights in build(name, width).parameters())


def train(name: str, width: int, unique: int, epochs: float, seed: int = 0) -> pd.DataFrame:
    """One run's curve, under a schedule that is planned for its own length."""
    sweep, (inputs, targets), classes = SWEEPS[name], data_of(name), classes_of(name)
    steps = max(1, round(epochs * unique / BATCH))
    torch.manual_seed(zlib.crc32(repr((width, unique, steps, seed)).encode()) if sweep.own_seeds else seed)
    model = build(name, width)
    measure = nn.functional.cross_entropy if classes else nn.functional.mse_loss
    options = {"weight_decay": sweep.weight_decay, "fused": True}
    optimizer = (
        torch.optim.SGD(model.parameters(), momentum=0.9, **options)
        if sweep.sgd
        else torch.optim.AdamW(model.parameters(), **options)
    )
    order = torch.cat([torch.randperm(unique) for _ in range(math.ceil(epochs) + 1)])
    batches = order[: steps * BATCH].view(steps, BATCH)
    rows, step = [], 0
    for stretch in batches.tensor_split(min(steps, max(8, min(round(epochs), 32)))):
        total = 0.0
        for x, y in zip(inputs[stretch], targets[stretch], strict=True):
            rate = optimizer.param_groups[0]["lr"] = sweep.rate * SCHEDULES[sweep.schedule](step / steps)
            loss = measure(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step, total = step + 1, total + loss.item()
        with torch.no_grad():
            said, truth = model.eval()(inputs[-VALIDATION:]), targets[-VALIDATION:]
        model.train()
        score = (said.argmax(1) == truth).float().mean().item() if classes else None
        rows.append((step * BATCH, measure(said, truth).item(), total / len(stretch), rate, score))
    curve = pd.DataFrame(rows, columns=["seen", "loss", "train_loss", "lr", "score"]).assign(
        run=f"w{width}-d{unique}-e{epochs:.3g}",
        params=sum(weights.numel() for weights in model.parameters()),
        unique=unique,
        planned=steps * BATCH,
        schedule={"warm cosine": "cosine", "step": None, "onecycle": None}.get(
            sweep.schedule, sweep.schedule
        ),
        classes=classes,
        unit="examples",
    )
    return curve.assign(score_name="accuracy", mode="max") if classes else curve


def train_sweep(name: str) -> pd.DataFrame:
    sweep = SWEEPS[name]
    runs = itertools.product(sweep.widths, sweep.unique, sweep.epochs)
    return pd.concat([train(name, *run) for run in runs], ignore_index=True).dropna(axis=1, how="all")
