"""Real training runs of many kinds for the curve forecaster to learn from.

The networks are tiny and are trained 32 at a time, as batched matrix products: a seed gives eight sweeps,
each with a task and settings of its own, in a few seconds.
"""

import itertools
import sysconfig
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn import functional

SWEEPS, WIDTHS = 8, np.array([6, 12, 24, 48])
INPUTS, OUTPUTS, BATCH, VALIDATION = 24, 16, 32, 512
SCHEDULES = (
    *["constant"] * 4,
    *["cosine"] * 3,
    *["linear"] * 2,
    "wsd",
    "plateau",
    "step",
    "onecycle",
    "restarts",
)


class Dice:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)

    def spread(self, low: float, high: float) -> float:
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def sometimes(self, share: float, low: float, high: float) -> float:
        return self.spread(low, high) * self.chance(share)

    def one_of(self, *choices):
        return choices[self.random.integers(len(choices))]


def rate_shape(name: str, dice: Dice):
    """The share of the peak rate against the share of the run. The trainer makes the cuts on a plateau."""
    warmup, floor = dice.sometimes(0.4, 0.02, 0.2) + 1e-9, dice.one_of(0, 0, 0.01, 0.1)
    decay, cycles, cut = dice.spread(0.1, 0.4), dice.one_of(2, 3, 4), dice.one_of(0.1, 0.2, 0.5)
    steps = dice.one_of((0.5, 0.75), (1 / 3, 2 / 3), (0.3, 0.6, 0.9), (0.8,), (0.2, 0.4, 0.6, 0.8))

    def cosine(share):
        return (1 + np.cos(np.pi * share)) / 2

    def shape(share):
        if name == "onecycle":
            return np.where(share < 0.3, 1 - 0.96 * cosine(share / 0.3), cosine((share - 0.3) / 0.7))
        decayed = {
            "cosine": cosine(share),
            "linear": 1 - share,
            "wsd": np.minimum(1, (1 - share) / decay),
            "step": cut ** np.searchsorted(steps, share),
            "restarts": cosine(share * cycles % 1),
        }.get(name, np.ones_like(share))
        return np.minimum(1, share / warmup) * (floor + (1 - floor) * decayed)

    return shape


def _teacher(dice: Dice, count: int):
    useful = dice.one_of(3, 6, 12, 24)
    inputs = torch.randn(count, INPUTS) * torch.arange(1, INPUTS + 1) ** -dice.one_of(0, 0.5)
    inputs[:, dice.one_of(useful, INPUTS) :] = 0
    signal = inputs[:, :useful] / inputs[:, :useful].square().sum(1).mean().sqrt()
    hidden = dice.one_of(4, 16, 64)
    bent = torch.tanh(signal @ torch.randn(useful, hidden) * dice.spread(0.3, 3) + torch.randn(hidden))
    targets = bent @ torch.randn(hidden, OUTPUTS)
    return inputs, (targets - targets.mean(0)) / targets.std(0)


def regression(dice: Dice, count: int):
    """Some targets are far from zero and nearly free of noise, so the loss falls by orders of magnitude."""
    inputs, targets = _teacher(dice, count)
    targets = targets + dice.spread(0.01, 1.2) * torch.randn_like(targets) + dice.sometimes(0.4, 0.5, 4)
    return inputs, targets * dice.one_of(1, 1, 0.2, 5), dice.one_of(1, 1, 1, 4, OUTPUTS)


def classification(dice: Dice, count: int):
    classes = dice.one_of(2, 2, 3, 5, 10, OUTPUTS)
    if dice.chance(0.5):
        inputs, logits = _teacher(dice, count)
        labels = torch.multinomial((dice.spread(1.5, 30) * logits[:, :classes]).softmax(1), 1)[:, 0]
    else:
        clusters = classes * dice.one_of(1, 2, 6)
        cluster = torch.randint(clusters, (count,))
        inputs = torch.randn(clusters, INPUTS)[cluster] * dice.spread(0.3, 1.5) + torch.randn(count, INPUTS)
        inputs, labels = inputs / inputs.std(), cluster % classes
    wrong = torch.rand(count) < dice.sometimes(0.4, 0.01, 0.2)
    return inputs, torch.where(wrong, torch.randint(classes, (count,)), labels), classes


@cache
def _letters() -> torch.Tensor:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:60]
    text = " ".join(" ".join(file.read_text("utf-8").lower().split()) for file in files)
    return torch.tensor(list(text.encode("ascii", "ignore")))


def language(dice: Dice, count: int):
    """The next letter of Python's own source, from a fixed embedding of the last few."""
    context = dice.one_of(2, 3, 4)
    windows = _letters().unfold(0, context + 1, 1)
    chosen = windows[torch.randint(len(windows), (count,))]
    inputs = torch.randn(128, INPUTS // context)[chosen[:, :-1]].flatten(1)
    return inputs, chosen[:, -1] % OUTPUTS, OUTPUTS


@dataclass(frozen=True)
class Design:
    """What the runs of one seed share, so that they can step together."""

    steps_per_epoch: tuple[int, ...]
    epochs: tuple[int, ...]
    validations: int | None  # None for one an epoch

    @classmethod
    def drawn(cls, seed: int, dice: Dice) -> "Design":
        epochs = int(dice.spread(12, 90))
        steps = max(1, int(dice.spread(80, 250) / epochs))
        return [
            cls((steps, 3 * steps, 8 * steps), (epochs,), None),
            cls((4, 12, 32), (2, 8, int(dice.spread(20, 40))), dice.one_of(8, 12, 20)),
            cls((15, 45, 120), (dice.one_of(3, 4, 5), dice.one_of(8, 10)), dice.one_of(None, None, 10, 30)),
            cls((1, 2, 4), (dice.one_of(200, 400, 600),), 50),
            cls((steps, 2 * steps, 5 * steps, 10 * steps), (epochs,), None),
            cls((8, 30), (dice.one_of(12, 20, 40),), dice.one_of(100, 200, 1200)),
            cls((100, 400, 1200), (1,), dice.one_of(10, 20, 60)),
        ][seed % 7]


class Networks:
    """Perceptrons of two hidden layers, one a row. The narrow ones have units masked out."""

    def __init__(self, widths: np.ndarray, dropout: torch.Tensor, normed: bool, activation) -> None:
        wide = WIDTHS[-1]
        self.shapes = [(INPUTS, wide), (1, wide), (wide, wide), (1, wide), (wide, OUTPUTS), (1, OUTPUTS)]
        self.widths = torch.tensor(widths).float()[:, None, None]
        self.mask = (torch.arange(wide) < self.widths).float()
        self.dropout, self.normed, self.activation = dropout[..., None], normed, activation
        fans = [INPUTS, INPUTS, *[self.widths[:, 0]] * 4]
        parts = [
            (2 * torch.rand(len(widths), a * b) - 1) / fan**0.5
            for (a, b), fan in zip(self.shapes, fans, strict=True)
        ]
        self.weights = torch.cat(parts, 1).requires_grad_()

    def __call__(self, weights: torch.Tensor, inputs: torch.Tensor, training: bool) -> torch.Tensor:
        parts = weights.split([a * b for a, b in self.shapes], 1)
        layers = [part.unflatten(1, shape) for part, shape in zip(parts, self.shapes, strict=True)]
        hidden = self.activation(torch.baddbmm(layers[1], inputs, layers[0])) * self.mask
        if self.normed:
            hidden = hidden * (hidden.square().sum(2, keepdim=True) / self.widths + 1e-5).rsqrt()
        if training:
            hidden = hidden * ((torch.rand(BATCH, WIDTHS[-1]) >= self.dropout) / (1 - self.dropout))
        hidden = self.activation(torch.baddbmm(layers[3], hidden, layers[2])) * self.mask
        return torch.baddbmm(layers[5], hidden, layers[4])


class Sweeps:
    """Tensors have a row for each sweep and width."""

    def __init__(self, seed: int, slow: bool) -> None:
        torch.manual_seed(seed)
        self.seed, dice = seed, Dice(seed)
        self.design = Design.drawn(seed, dice)
        self.task = (classification, regression, classification, language, regression)[seed % 5]
        count = max(self.design.steps_per_epoch) * BATCH + VALIDATION
        inputs, targets, outputs = zip(*(self.task(dice, count) for _ in range(SWEEPS)), strict=True)
        self.inputs, self.targets = (
            torch.stack(x).repeat_interleave(len(WIDTHS), 0) for x in (inputs, targets)
        )
        self.outputs = (torch.arange(OUTPUTS) < self._each(outputs)[..., None]).float()

        def drawn(draw, within=False):
            return self._each([draw() for _ in range(SWEEPS)]) * (scatter() if within else 1)

        def scatter():
            return (scattered * torch.randn(SWEEPS * len(WIDTHS), 1)).exp()

        # In a random search, runs of one study say little about each other.
        scattered = drawn(lambda: dice.sometimes(0.25, 0.5, 1.5))
        self.sgd, self.normed = dice.chance(0.25), dice.chance(0.3)
        self.activation = dice.one_of(torch.relu, torch.relu, functional.gelu, functional.gelu, torch.tanh)
        self.rate = drawn(lambda: dice.spread(*(3e-3, 0.1) if self.sgd else (7e-4, 3e-2)), within=True)
        self.decay = drawn(lambda: dice.sometimes(0.6, 0.01, 1) * (0.01 if self.sgd else 1), within=True)
        self.dropout = drawn(lambda: dice.sometimes(0.25, 0.05, 0.4))
        self.averaging = drawn(lambda: 1 / max(1, dice.sometimes(0.15, 10, 100)))
        self.held_out = (torch.arange(VALIDATION) < drawn(lambda: dice.one_of(64, 160, 512, 512))).float()
        names = [dice.one_of(*SCHEDULES) for _ in range(SWEEPS)]
        self.schedules, self.shapes = (
            np.repeat(names, len(WIDTHS)),
            [rate_shape(name, dice) for name in names],
        )
        self.patience, self.cut = (
            drawn(lambda: dice.one_of(2, 3, 5)),
            drawn(lambda: dice.one_of(0.1, 0.3, 0.5)),
        )
        if slow:
            # Plain SGD on correlated columns learns one direction after another, with plateaus between.
            self.design = Design((1, 2), (dice.one_of(300, 500, 800),), dice.one_of(30, 50, 100))
            self.sgd, self.normed, self.activation = True, False, dice.one_of(torch.tanh, torch.relu)
            self.rate = drawn(lambda: dice.spread(4e-4, 1e-2), within=True)
            self.schedules, self.shapes = np.full(len(self.rate), "constant"), [np.ones_like] * SWEEPS
            self.inputs = self.inputs * drawn(lambda: dice.spread(0.15, 1))[..., None] + 0.5

    @staticmethod
    def _each(values) -> torch.Tensor:
        return torch.tensor(values).float().repeat_interleave(len(WIDTHS))[:, None]

    def _losses(self, outputs: torch.Tensor, targets: torch.Tensor):
        """For each example: its loss, and for a classifier whether it was right."""
        if self.task is regression:
            return ((outputs - targets).square() * self.outputs).sum(2) / self.outputs.sum(2), None
        logits = outputs - 60 * (1 - self.outputs)
        chosen = logits.gather(2, targets[..., None])[..., 0]
        return logits.logsumexp(2) - chosen, chosen >= logits.amax(2)

    def _validate(self, networks: Networks, weights: torch.Tensor):
        outputs, targets = (
            networks(weights, self.inputs[:, -VALIDATION:], False),
            self.targets[:, -VALIDATION:],
        )
        losses, right = self._losses(outputs, targets)
        shares = self.held_out / self.held_out.sum(1, keepdim=True)
        if right is None:
            centred = [x[..., 0] - x[..., 0].mean(1, keepdim=True) for x in (outputs, targets)]
            return (losses * shares).sum(1), functional.cosine_similarity(*centred)
        return (losses * shares).sum(1), (right * shares).sum(1)

    def train(self, steps_per_epoch: int, epochs: int) -> pd.DataFrame:
        widths, unique, steps = np.tile(WIDTHS, SWEEPS), steps_per_epoch * BATCH, steps_per_epoch * epochs
        networks = Networks(widths, self.dropout, self.normed, self.activation)
        weights = networks.weights
        mean, square, average = torch.zeros_like(weights), torch.zeros_like(weights), weights.detach().clone()
        shares = np.array([shape((np.arange(steps) + 0.5) / steps) for shape in self.shapes])
        shares = torch.tensor(shares).float().repeat_interleave(len(WIDTHS), 0)
        batches = torch.cat([torch.randperm(unique) for _ in range(epochs)]).view(-1, BATCH)
        peak, best, waited = self.rate, torch.full_like(self.rate, np.inf), torch.zeros_like(self.rate)
        on_plateau, step, rows = torch.tensor(self.schedules == "plateau")[:, None], 0, []
        for stretch in batches.tensor_split(min(steps, self.design.validations or epochs)):
            total = 0
            for batch in stretch:
                rate = peak * shares[:, step, None]
                step += 1
                losses = self._losses(networks(weights, self.inputs[:, batch], True), self.targets[:, batch])[
                    0
                ].mean(1)
                (gradient,) = torch.autograd.grad(losses.sum(), weights)
                with torch.no_grad():
                    total = total + losses
                    if self.sgd:
                        update = mean.mul_(0.9).add_(gradient.clamp_(-5, 5))
                    else:
                        square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
                        scale = (square / (1 - 0.999**step)).add_(1e-16).rsqrt_()
                        update = scale.mul_(mean.lerp_(gradient, 0.1)).div_(1 - 0.9**step)
                    weights.mul_(1 - rate * self.decay).addcmul_(update, -rate)
                    average.lerp_(weights, self.averaging.clamp(min=min(1, 4 / step)))
            with torch.no_grad():
                loss, score = self._validate(networks, average)
            rows.append(
                torch.stack(
                    [torch.full_like(loss, step * BATCH), loss, score, total / len(stretch), rate[:, 0]], 1
                )
            )
            waited, best = (waited + 1) * (loss[:, None] >= best), torch.minimum(best, loss[:, None])
            cutting = on_plateau & (waited > self.patience)
            peak, waited = torch.where(cutting, peak * self.cut, peak), waited * ~cutting
        table = pd.DataFrame(
            torch.stack(rows, 1).flatten(0, 1).numpy(), columns=["seen", "loss", "score", "train_loss", "lr"]
        )
        groups = [f"{self.seed}-{sweep}" for sweep in np.repeat(range(SWEEPS), len(WIDTHS))]
        runs = {
            "group": groups,
            "run": [
                f"{group}-w{width}-d{unique}-e{epochs}" for group, width in zip(groups, widths, strict=True)
            ],
            "params": widths * (INPUTS + widths + OUTPUTS),
            "schedule": self.schedules,
        }
        return table.assign(
            **{name: np.repeat(values, len(rows)) for name, values in runs.items()},
            unique=unique,
            planned=steps * BATCH,
            score_name="pearson" if self.task is regression else "accuracy",
        )


def trained(seed: int, slow: bool = False) -> pd.DataFrame:
    """`group` names the sweep."""
    torch.set_flush_denormal(True)
    sweeps = Sweeps(seed, slow)
    cells = itertools.product(sweeps.design.steps_per_epoch, sweeps.design.epochs)
    return pd.concat([sweeps.train(*cell) for cell in cells], ignore_index=True)
