"""Tasks for scoring a whole sweep: any width, amount of data, length, rate and decay can be trained."""

import math
import sysconfig
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd
import torch
from torch import nn

from ..options import OUTPUT
from . import models, tasks
from .training import SCHEDULES

CONTEXT, VALIDATIONS = 16, 6


class Transformer(nn.Module):
    def __init__(self, symbols: int, width: int, layers: int):
        super().__init__()
        self.embed, self.place = nn.Embedding(symbols, width), nn.Parameter(torch.randn(CONTEXT, width) / 2)
        self.attend = nn.ModuleList(nn.Linear(width, 3 * width) for _ in range(layers))
        self.mix = nn.ModuleList(models.shallow(width, width, width) for _ in range(layers))
        self.head = nn.Linear(width, symbols)

    def forward(self, x):
        x = self.embed(x) + self.place[: x.shape[1]]
        for attend, mix in zip(self.attend, self.mix, strict=True):
            heads = attend(_normed(x)).unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)
            x = x + nn.functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(
                1, 2
            ).flatten(2)
            x = x + mix(_normed(x))
        return self.head(_normed(x))


def _normed(x):
    return nn.functional.layer_norm(x, x.shape[-1:])


def _sequences(codes, count: int):
    rows = codes[: len(codes) // (CONTEXT + 1) * (CONTEXT + 1)].view(-1, CONTEXT + 1)
    rows = rows[torch.randperm(len(rows))[:count]]
    return rows[:, :-1], rows[:, 1:]


def code_letters(count: int):
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:40]
    text = " ".join(" ".join(file.read_text("utf-8").lower().split()) for file in files)
    codes = torch.tensor(list(text.encode("ascii", "ignore"))) - 96
    return _sequences(torch.where((codes > 0) & (codes < 27), codes, 0), count)


def invented_words(count: int):
    """Four hundred words of Zipfian frequency, in an alphabet of twenty letters."""
    words = [[*torch.randint(1, 21, (2 + index % 5,)).tolist(), 0] for index in range(400)]
    drawn = torch.multinomial(1 / torch.arange(2.0, 402), 5 * count, replacement=True)
    return _sequences(torch.tensor([letter for word in drawn.tolist() for letter in words[word]]), count)


@dataclass(frozen=True)
class Task:
    data: Callable
    model: Callable
    widths: tuple[int, ...]
    # The big run may cost as much as this width for this many epochs.
    affords: tuple[int, int]
    schedule: str = "warm cosine"
    rows: int = 4096
    batch: int = 64
    per_row: int = 1  # tokens


def _language(data: Callable, layers: int, affords: tuple[int, int]) -> Task:
    def model(_, width, symbols):
        return Transformer(symbols, width, layers)

    return Task(data, model, (8, 16, 24, 32, 48, 64, 96), affords, rows=1024, batch=16, per_row=CONTEXT)


def _embedded(window: int, width: int, symbols: int):
    return nn.Sequential(nn.Embedding(symbols, 12), nn.Flatten(), models.plain(12 * window, width, symbols))


WIDTHS = (8, 16, 32, 64, 128, 256)
TUNING = {
    "code_transformer": _language(code_letters, 2, (48, 20)),
    "teacher_mlp": Task(tasks.teacher, models.plain, WIDTHS, (128, 32)),
    "friedman_residual": Task(tasks.friedman, models.Residual, WIDTHS, (64, 48), "linear"),
    "letters_mlp": Task(tasks.source_code, _embedded, WIDTHS[2:], (128, 12), "wsd", rows=16384, batch=128),
    "blobs_mlp": Task(tasks.blobs, models.plain, WIDTHS[1:], (64, 16), "cosine", rows=8192),
}
# Only ever scored: nothing may be tuned on them.
HELD_OUT = {
    "words_transformer": _language(invented_words, 1, (64, 24)),
    "waveforms_convolution": Task(tasks.waveforms, models.convolutional, WIDTHS, (128, 24), "onecycle"),
    "denoising_gated": Task(tasks.denoising, models.gated, WIDTHS, (128, 32), "cosine"),
    "grams_mlp": Task(tasks.skip_grams, _embedded, WIDTHS[2:], (128, 16), "linear", rows=16384, batch=128),
    "forest_gated": Task(tasks.forest, models.gated, WIDTHS[1:], (64, 24), rows=8192),
}
TASKS = TUNING | HELD_OUT


@cache
def data_of(name: str):
    """The training rows, then those to validate on."""
    torch.manual_seed(zlib.crc32(name.encode()))
    return TASKS[name].data(TASKS[name].rows + min(TASKS[name].rows // 2, 4096))


def classes_of(name: str) -> int | None:
    targets = data_of(name)[1]
    return None if targets.is_floating_point() else int(targets.max()) + 1


def build(name: str, width: int) -> nn.Module:
    inputs, targets = data_of(name)
    return TASKS[name].model(inputs.shape[1], width, classes_of(name) or targets.shape[1])


@cache
def params_at(name: str, width: int) -> int:
    return sum(weights.numel() for weights in build(name, width).parameters())


def train(
    name: str, width: int, unique: float, epochs: float, lr: float, weight_decay: float
) -> pd.DataFrame:
    """One run's curve. It is kept on disk, so that each run is trained once."""
    task = TASKS[name]
    rows = max(1, round(unique / task.per_row))
    steps = max(1, round(epochs * rows / task.batch))
    run = f"w{width}-d{rows}-s{steps}-lr{lr:.3g}-wd{weight_decay:.3g}"
    file = OUTPUT / "tunable" / name / f"{run}.csv"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        _curve(name, width, rows, steps, lr, weight_decay, zlib.crc32(run.encode())).to_csv(file, index=False)
    return pd.read_csv(file).assign(
        run=run,
        params=params_at(name, width),
        unique=rows * task.per_row,
        planned=steps * task.batch * task.per_row,
        **{"config.lr": lr, "config.weight_decay": weight_decay},
    )


def _curve(name: str, width: int, rows: int, steps: int, lr: float, decay: float, seed: int) -> pd.DataFrame:
    task, (inputs, targets), classes = TASKS[name], data_of(name), classes_of(name)
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    model = build(name, width)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=decay, fused=True)

    def loss_on(batch):
        said, truth = model(inputs[batch]), targets[batch]
        if classes:
            return nn.functional.cross_entropy(said.reshape(-1, classes), truth.flatten())
        return nn.functional.mse_loss(said, truth)

    order = torch.cat([torch.randperm(rows) for _ in range(math.ceil(steps * task.batch / rows))])
    curve, step = [], 0
    for stretch in order[: steps * task.batch].view(steps, -1).tensor_split(min(steps, VALIDATIONS)):
        for batch in stretch:
            rate = optimizer.param_groups[0]["lr"] = lr * SCHEDULES[task.schedule](step / steps)
            optimizer.zero_grad()
            loss_on(batch).backward()
            optimizer.step()
            step += 1
        with torch.no_grad():
            curve.append((step * task.batch * task.per_row, loss_on(slice(task.rows, None)).item(), rate))
    return pd.DataFrame(curve, columns=["seen", "loss", "lr"])
