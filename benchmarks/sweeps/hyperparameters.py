"""Train small real sweeps over learning rate, weight decay, dropout and batch size.

The runs of one size, data and length train side by side as one batch of models. Writes settings/NAME.csv.gz
under --out, with every validation. Sweeps whose names begin with `test_` shaped nothing in the advisor.
"""

import argparse
import itertools
import math
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn import functional

from ..options import OUTPUT

VALIDATION, EVALUATIONS, LETTERS = 2048, 9, 32
TARGET_RUNS = 96
SHAPES = {
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "linear": lambda progress: 1 - progress,
    "wsd": lambda progress: min(1.0, (1 - progress) / 0.2),
}
UNVARIED = {"lr": 0.01, "weight_decay": 0.01, "dropout": 0.0, "batch_size": 64}


def characters(text: str, count: int):
    """Five characters in, by fixed random codes, and the next one out."""
    codes = torch.tensor(list(" ".join(text.lower().split()).encode("ascii", "ignore")))
    ranks = torch.bincount(codes).argsort(descending=True).argsort().clamp(max=LETTERS - 1)
    windows = ranks[codes].unfold(0, 6, 1)
    chosen = windows[torch.randperm(len(windows))[:count]]
    return torch.randn(LETTERS, 8)[chosen[:, :-1]].flatten(1), chosen[:, -1]


def source_code(count: int):
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:60]
    return characters(" ".join(file.read_text("utf-8") for file in files), count)


def prose(count: int):
    from pydoc_data.topics import topics

    return characters(" ".join(topics.values()), count)


def teacher(count: int, outputs: int):
    inputs = torch.randn(count, 24) * torch.arange(1, 25) ** -0.5
    hidden = torch.tanh(inputs @ torch.randn(24, 256) * 0.8 + torch.randn(256))
    targets = hidden @ torch.randn(256, outputs)
    return 2 * inputs, (targets - targets.mean(0)) / targets.std(0)


def noisy_classes(count: int):
    inputs, logits = teacher(count, 10)
    return inputs, torch.multinomial((4 * logits).softmax(1), 1)[:, 0]


def noisy_values(count: int):
    inputs, targets = teacher(count, 4)
    return inputs, targets + 0.3 * torch.randn_like(targets)


def shapes(count: int):
    """Ten smooth 7x7 patterns, shifted and noisy, with a tenth of the labels wrong."""
    patterns = functional.interpolate(torch.randn(10, 1, 4, 4), size=7, mode="bicubic")[:, 0]
    shifted = torch.stack([patterns.roll(by, (1, 2)) for by in itertools.product((-1, 0, 1), repeat=2)])
    labels = torch.randint(10, (count,))
    images = shifted[torch.randint(9, (count,)), labels].flatten(1)
    return images + torch.randn_like(images), torch.where(torch.rand(count) < 0.1, labels.roll(1), labels)


@dataclass(frozen=True)
class Sweep:
    data: Callable
    classes: int | None
    schedule: str
    space: dict[str, tuple]
    # Runs for each size, data and length, drawn between the ends of `space`; 0 trains its whole grid.
    scattered: int = 0
    unique: tuple[int, ...] = (256, 1024, 4096)
    epochs: tuple[int, ...] = (3, 12, 40)
    widths: tuple[int, ...] = (12, 28, 64)
    normed: bool = False
    sgd: bool = False


RATES, DECAYS = (1e-3, 3e-3, 1e-2, 3e-2, 1e-1), (0.01, 0.04, 0.16, 0.64, 2.56)
THREE = {"lr": (5e-4, 0.1), "weight_decay": (0.003, 3.0), "dropout": (0.0, 0.5)}
BATCHED = {"lr": (5e-4, 0.1), "weight_decay": (0.003, 3.0), "batch_size": (32, 128, 512)}
LONGER = {"unique": (512, 2048, 6144), "epochs": (2, 7, 24)}
SWEEPS = {
    "classes_decay": Sweep(noisy_classes, 10, "cosine", {"lr": RATES, "weight_decay": DECAYS}),
    "code_scattered": Sweep(source_code, LETTERS, "linear", THREE, 20, **LONGER),
    "values_dropout": Sweep(noisy_values, None, "wsd", {"lr": RATES, "dropout": (0.0, 0.05, 0.15, 0.35)}),
    "shapes_batch": Sweep(shapes, 10, "cosine", BATCHED, 21, **LONGER, normed=True),
    "code_sgd": Sweep(
        source_code,
        LETTERS,
        "cosine",
        {"lr": (0.01, 0.03, 0.1, 0.3, 1.0), "weight_decay": (0.0, 3e-4, 2e-3, 1e-2)},
        **LONGER,
        sgd=True,
    ),
    "code_once": Sweep(
        source_code,
        LETTERS,
        "linear",
        {"lr": RATES, "batch_size": (32, 128, 512)},
        unique=(4096, 8192, 16384, 32768, 65536),
        epochs=(1,),
        widths=(16, 32, 64, 112),
    ),
    "classes_wide": Sweep(
        noisy_classes,
        10,
        "wsd",
        {"lr": (3e-4, 1e-3, 3e-3, 1e-2), "weight_decay": (0.0, 0.1, 1.0, 4.0)},
        unique=(512, 1536, 4096),
        epochs=(4, 16, 64),
        widths=(24, 56, 128),
    ),
    "shapes_decay": Sweep(
        shapes,
        10,
        "cosine",
        {"weight_decay": (0.0, 0.1, 0.3, 1.0, 3.0), "dropout": (0.0, 0.1, 0.3)},
        widths=(16, 40, 96),
    ),
    "test_prose_decay": Sweep(
        prose, LETTERS, "wsd", {"lr": RATES, "weight_decay": (0.0, *DECAYS[1:])}, **LONGER, normed=True
    ),
    "test_shapes_scattered": Sweep(shapes, 10, "linear", THREE, 20),
    "test_values_batch": Sweep(noisy_values, None, "cosine", BATCHED, 21, **LONGER),
    "test_classes_dropout": Sweep(
        noisy_classes, 10, "linear", {"lr": RATES, "dropout": (0.0, 0.1, 0.2, 0.4)}, normed=True
    ),
}


def configs(sweep: Sweep, random: np.random.Generator) -> pd.DataFrame:
    if not sweep.scattered:
        return pd.DataFrame(itertools.product(*sweep.space.values()), columns=list(sweep.space))
    drawn = {}
    for name, values in sweep.space.items():
        if name == "batch_size":
            drawn[name] = random.choice(values, sweep.scattered)
        elif name == "dropout":
            drawn[name] = random.uniform(values[0], values[-1], sweep.scattered).round(3)
        else:
            logs = random.uniform(*np.log([values[0] or values[1] / 4, values[-1]]), sweep.scattered)
            drawn[name] = [float(f"{x:.3g}") for x in np.exp(logs)]
    return pd.DataFrame(drawn)


def train(sweep: Sweep, data, width: int, unique: int, epochs: int, runs: pd.DataFrame) -> pd.DataFrame:
    """Two-hidden-layer networks, one for each row of `runs`, which share a batch size."""
    inputs, targets = data
    given = runs.assign(**{name: value for name, value in UNVARIED.items() if name not in runs})
    lr, decay, dropout = (torch.tensor(given[x].tolist())[:, None] for x in ("lr", "weight_decay", "dropout"))
    batch = int(given.batch_size.iloc[0])
    fans = list(itertools.pairwise((inputs.shape[1], width, width, sweep.classes or targets.shape[1])))
    sizes = [size for rows, columns in fans for size in (rows * columns, columns)]
    bounds = torch.tensor([rows**-0.5 for rows, _ in fans for _ in range(2)])
    weights = (2 * torch.rand(len(runs), sum(sizes)) - 1) * bounds.repeat_interleave(torch.tensor(sizes))
    first, second = torch.zeros_like(weights), torch.zeros_like(weights)
    weights.requires_grad_()
    keep = 1 - dropout[:, :, None]
    masks = (torch.rand(4 * batch, width) < keep) / keep if dropout.any() else None

    def losses(rows, training: bool):
        x, parts = inputs[rows].expand(len(runs), -1, -1), weights.split(sizes, 1)
        for layer, fan in enumerate(fans):
            x = torch.baddbmm(parts[2 * layer + 1][:, None], x, parts[2 * layer].unflatten(1, fan))
            if layer < 2:
                x = (functional.layer_norm(x, (width,)) if sweep.normed else x).relu()
                if training and masks is not None:
                    x = x * masks.narrow(1, int(torch.randint(3 * batch, ())), x.shape[1])
        if sweep.classes:
            wanted = targets[rows].expand(len(runs), -1)
            return functional.cross_entropy(x.transpose(1, 2), wanted, reduction="none").mean(1)
        return (x - targets[rows]).square().mean((1, 2))

    steps = epochs * math.ceil(unique / batch)
    checks = {math.ceil(steps * (n + 1) / EVALUATIONS) for n in range(EVALUATIONS)}
    batches = (rows for _ in range(epochs) for rows in torch.randperm(unique).split(batch))
    points, seen = [], 0
    for step, rows in enumerate(batches, 1):
        (slope,) = torch.autograd.grad(losses(rows, True).sum(), weights)
        rate, seen = lr * SHAPES[sweep.schedule]((step - 1) / steps), seen + len(rows)
        with torch.no_grad():
            if sweep.sgd:
                weights.addcmul_(first.mul_(0.9).add_(slope.addcmul_(weights, decay)), -rate)
            else:
                first.lerp_(slope, 0.1)
                spread = second.lerp_(slope.square_(), 0.01).sqrt().add_(1e-8)
                size = rate * math.sqrt(1 - 0.99**step) / (1 - 0.9**step)
                weights.mul_(1 - rate * decay).addcmul_(first / spread, -size)
            if step in checks:
                parts = torch.arange(-VALIDATION, 0).split(256)
                loss = torch.stack([losses(part, False) for part in parts]).mean(0)
                loss = loss.double().round(decimals=5)
                points.append(runs.add_prefix("config.").assign(seen=seen, loss=loss))
    table = pd.concat(points)
    names = [f"w{width}-d{unique}-e{epochs}-{index}" for index in table.index]
    return table.assign(run=names, params=sum(sizes), unique=unique, planned=epochs * unique)


def train_sweep(sweep: Sweep, *, target: bool = False) -> pd.DataFrame:
    """With `target`, only the costliest size, data and length, at enough settings for a tuner to search."""
    torch.manual_seed(0)
    data, random = sweep.data(max(sweep.unique) + VALIDATION), np.random.default_rng(int(target))
    cells, tables = list(itertools.product(sweep.widths, sweep.unique, sweep.epochs)), []
    if target:
        cells, sweep = cells[-1:], replace(sweep, scattered=TARGET_RUNS)
    for cell in cells:
        runs = configs(sweep, random)
        for _, alike in runs.groupby(runs.get("batch_size", np.zeros(len(runs)))):
            tables.append(train(sweep, data, *cell, alike))
    return pd.concat(tables).assign(schedule=sweep.schedule, classes=sweep.classes, unit="examples")


def train_missing(names, out: Path) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # heavy decay leaves denormal weights, which are many times slower
    for name, kind in itertools.product(names, ("settings", "targets")):
        path = out / kind / f"{name}.csv.gz"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            table = train_sweep(SWEEPS[name], target=kind == "targets").dropna(axis=1, how="all")
            table.to_csv(path, index=False)
            print(path, flush=True)


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--out", type=Path, default=OUTPUT / "hyperparameters")
    arguments.add_argument("--only", nargs="+", choices=SWEEPS, default=SWEEPS)
    options = arguments.parse_args()
    train_missing(options.only, options.out)
