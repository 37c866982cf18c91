"""Tiny trunks with many cooldown branches, from which the cooldown's weights are learned.

The models of one group share their data and architecture, so they train side by side as the rows of one
tensor. Only the tuning tasks of benchmarks/sweeps are used; the held-out ones judge the result.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch.nn import functional

from advisor.advice.stopping.cooldown_timing import DECAY_SHARE
from advisor.demo.text import source_text

from ..sweeps import tasks
from ..sweeps.training import SCHEDULES

TRUNKS, VALIDATION = 6, 768
# Branches start after these numbers of validations.
STARTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 20, 24, 29, 35, 42, 50)
# They last these shares of their trunk so far.
SHARES = (0.1, DECAY_SHARE, 0.6)
# Groups from this seed on have more data and wider models.
FIRST_LARGE = 1000
# From this one on, they are wide character models with large batches, whose curves are smooth.
FIRST_SMOOTH = 2000
SEEDS = (*range(139), *range(FIRST_LARGE, FIRST_LARGE + 27), *range(FIRST_SMOOTH, FIRST_SMOOTH + 3))
PLANS = ("constant", "constant", "constant", "cosine", "cosine", "wsd", "wsd", "linear", "onecycle")


def digits(count):
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    order = torch.randperm(len(labels))[:count]
    return torch.tensor(images).float()[order] / 8 - 0.6, torch.tensor(labels)[order]


@cache
def _letters():
    return tasks.source_code(400_000)


def letters(count):
    chosen = torch.randperm(400_000)[:count]
    return tuple(part[chosen] for part in _letters())


def characters(count):
    windows = source_text().unfold(0, 9, 9)
    chosen = windows[torch.randperm(len(windows))[:count]]
    return chosen[:, :-1], chosen[:, -1]


TASKS = (
    *(letters, letters, letters, tasks.hidden_markov, tasks.topics, tasks.ratings, digits, tasks.blobs),
    *(tasks.mixture, tasks.rings, tasks.teacher, tasks.teacher, tasks.friedman, tasks.robot_arm),
)


class Network:
    """A perceptron, residual, convolutional or attention network, under many sets of weights at once."""

    def __init__(self, inputs, outputs, random, large):
        tokens, features = not inputs.is_floating_point(), inputs.shape[1]
        kinds = ["plain", "plain", "shallow", "residual"]
        kinds += ["attention"] * (tokens and features == 8) + ["convolutional"] * 2 * (features == 64)
        self.kind, width = (
            random.choice(kinds),
            int(random.choice([64, 96, 128] if large else [32, 48, 64, 96])),
        )
        self.dropout = random.choice([0, 0, 0, 0.1, 0.25])
        self.activation = [functional.relu, functional.relu, functional.gelu][random.integers(3)]
        if self.kind == "attention":
            width = self.embedding = 24
            layers = [(width, 3 * width), (width, 4 * width), (4 * width, width), (width, outputs)]
        else:
            self.embedding = 8
            features *= self.embedding if tokens else 1
            layers = {
                "shallow": [(features, 2 * width), (2 * width, outputs)],
                "convolutional": [(16, 12), (9 * 12, width), (width, outputs)],
            }.get(self.kind, [(features, width), (width, width), (width, outputs)])
        self.shapes = [shape for fan_in, out in layers for shape in ((fan_in, out), (1, out))]
        self.bounds = [fan_in**-0.5 for fan_in, _ in layers for _ in range(2)]
        if tokens:
            self.shapes += [(int(inputs.max()) + 1, self.embedding), (inputs.shape[1], self.embedding)]
            self.bounds += [random.choice([0.3, 1.7]), 0.3]
        self.sizes = [math.prod(shape) for shape in self.shapes]

    def initial(self, count):
        parts = zip(self.sizes, self.bounds, strict=True)
        return torch.cat([torch.empty(count, size).uniform_(-bound, bound) for size, bound in parts], 1)

    def __call__(self, weights, inputs, training):
        count, batch = len(weights), len(inputs)
        parts = [p.view(count, *s) for p, s in zip(weights.split(self.sizes, 1), self.shapes, strict=True)]

        def layer(index, x):
            return torch.baddbmm(parts[2 * index + 1], x, parts[2 * index])

        def hidden(index, x):
            x = self.activation(layer(index, x))
            if training and self.dropout:
                return x * ((torch.rand(x.shape[1:]) > self.dropout) / (1 - self.dropout))
            return x

        def normed(x):
            return functional.layer_norm(x, x.shape[-1:])

        if inputs.is_floating_point():
            x = inputs.expand(count, -1, -1)
        else:
            x = parts[-2].index_select(1, inputs.flatten()).view(count, batch, -1, self.embedding)
            x = (x + parts[-1][:, None]).flatten(2)
        if self.kind == "shallow":
            return layer(1, hidden(0, x))
        if self.kind == "plain":
            return layer(2, hidden(1, hidden(0, x)))
        if self.kind == "residual":
            x = layer(0, x)
            return layer(2, x + hidden(1, normed(x)))
        if self.kind == "convolutional":
            patches = functional.unfold(inputs.view(-1, 1, 8, 8), 4, stride=2).mT.flatten(0, 1)
            x = self.activation(layer(0, patches.expand(count, -1, -1)))
            return layer(2, hidden(1, x.view(count, batch, -1)))
        # Only the last position asks, since only it is scored; the keys are the embeddings themselves.
        context = x.view(count * batch, -1, self.embedding)
        x = x[..., -self.embedding :]
        queries = layer(0, normed(x)).view(count * batch, 3, self.embedding)
        read = (queries @ context.mT / self.embedding**0.5).softmax(-1) @ context
        x = x + read.mean(1).view(x.shape)
        return layer(3, normed(x + layer(2, hidden(1, normed(x)))))


@dataclass
class Group:
    network: Network
    training: tuple[torch.Tensor, torch.Tensor]
    validation: tuple[torch.Tensor, torch.Tensor]
    batch: int
    sgd: bool
    steps_per_validation: int

    def losses(self, weights, inputs, targets, training):
        said = self.network(weights, inputs, training)
        if targets.is_floating_point():
            return (said - targets).square().mean((1, 2)), said
        return -said.log_softmax(2).gather(2, targets.expand(len(said), -1)[..., None]).mean((1, 2)), said

    def batches(self):
        while True:
            yield from torch.randperm(len(self.training[1])).view(-1, self.batch)

    @torch.no_grad()
    def validate(self, weights):
        """Each model's loss and error rate."""
        inputs, targets = self.validation
        found = []
        for some in weights.split(2):
            loss, said = self.losses(some, inputs, targets, False)
            wrong = loss * math.nan if targets.is_floating_point() else (said.max(2)[1] != targets) * 1.0
            found.append(torch.stack([loss, wrong.view(len(some), -1).mean(1)], 1))
        return torch.cat(found).numpy()

    def step(self, state, rates, decays, chosen, steps):
        """One step of AdamW or SGD with momentum. `state` is (weights and two moments, model, parameter)."""
        weights = state[0].detach().requires_grad_()
        loss, _ = self.losses(weights, self.training[0][chosen], self.training[1][chosen], True)
        (gradient,) = torch.autograd.grad(loss.sum(), weights)
        state[0].mul_(1 - rates * decays)
        state[1].lerp_(gradient, 0.1)
        if self.sgd:
            state[0].addcmul_(state[1], rates, value=-10)
        else:
            state[2].mul_(0.999).addcmul_(gradient, gradient, value=0.001)
            size = rates * (1 - 0.999**steps) ** 0.5 / (1 - 0.9**steps)
            state[0].addcmul_(
                torch.add(state[2], 1e-18, out=gradient).rsqrt_().mul_(state[1]), size, value=-1
            )
        return loss.detach()


def draw_group(random, seed):
    task, batch = TASKS[random.integers(len(TASKS))], int(random.choice([16, 32, 32, 64]))
    steps = 2 * round(math.exp(random.uniform(math.log(6), math.log(50))))
    if large := seed >= FIRST_LARGE:
        steps, batch = steps + 40, 64
    if smooth := seed >= FIRST_SMOOTH:
        task, steps, batch = characters, steps // 2, 2 * batch * int(random.integers(1, 3))
    if task is digits:
        steps = min(steps, 1024 // batch)
    unique = steps * batch
    inputs, targets = task(unique + VALIDATION * (1 + 2 * smooth))
    outputs = targets.shape[1] if targets.is_floating_point() else int(targets.max()) + 1
    noisy = torch.rand(len(targets)) < random.choice([0, 0, 0.1, 0.2]) * (task not in (letters, characters))
    noisy[unique:] &= bool(random.integers(2))
    if targets.is_floating_point():
        targets = targets + random.choice([0, 0.2, 0.5]) * torch.randn(targets.shape)
    else:
        targets = torch.where(noisy, torch.randint(outputs, targets.shape), targets)
    held = slice(unique, unique + int(random.choice([384, VALIDATION, VALIDATION])) * (1 + 2 * smooth))
    group = Group(
        Network(inputs, outputs, random, large),
        (inputs[:unique], targets[:unique]),
        (inputs[held], targets[held]),
        batch,
        random.random() < 0.15,
        int(steps * random.choice([0.5, 1, 1, 1, 1, 1] if steps > 20 else [1, 1, 1, 1, 2])),
    )
    return task.__name__, steps, group


def train_group(seed):
    """Trunks, each with its curve and the curves of its branches, whose rates fall linearly to zero."""
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    task, steps_per_epoch, group = draw_group(random, seed)
    each = group.steps_per_validation
    planned = int(np.clip(random.uniform(700, 1600) / each, 16, 64))
    peaks = np.exp(random.uniform(math.log(1.5e-3), math.log(2e-2), TRUNKS)) * (6 if group.sgd else 1)
    plans = random.choice(PLANS, TRUNKS)
    at = np.arange(planned * each) / (planned * each)
    warm = np.minimum(1, (at[:, None] + at[1]) / random.choice([1e-9, 1e-9, 0.02, 0.05], TRUNKS))
    rates = torch.tensor(
        np.array([[SCHEDULES[plan](x) for plan in plans] for x in at]) * warm * peaks
    ).float()
    decays = torch.tensor(random.choice([0, 0.01, 0.01, 0.1, 0.3], TRUNKS) / (30 if group.sgd else 1)).float()

    weights = group.network.initial(TRUNKS)
    state, saved, curve = torch.stack([weights, 0 * weights, 0 * weights]), {}, []
    batches = group.batches()
    for validation in range(1, planned + 1):
        total = sum(
            group.step(state, rates[step, :, None], decays[:, None], next(batches), step + 1)
            for step in range((validation - 1) * each, validation * each)
        )
        curve.append(np.c_[group.validate(state[0]), total / each, rates[validation * each - 1]])
        if validation in STARTS:
            saved[validation] = state.clone()
        if validation > 2 * np.argmin(curve, 0)[:, 0].max() + 12:
            break
    curves = np.stack(curve, 1)

    wanted = []
    for trunk in np.flatnonzero(np.isfinite(curves[:, :, 0]).all(1)):
        turn, score_turn = curves[trunk, :, :2].argmin(0) + 1
        starts = [s for s in saved if turn / 4 <= s <= 1.4 * max(turn, min(score_turn, 2 * turn)) + 3]
        for start in starts[:: 2 if turn > 0.75 * planned else 1]:
            spans = {min(max(1, round(share * start)), planned - start) for share in SHARES}
            wanted += [(span, start, trunk) for span in spans if span > 0]
    branches = [[] for _ in range(TRUNKS)]
    wanted.sort(reverse=True)
    # A dozen models at a time stay in the processor's cache.
    for first in range(0, len(wanted), 12):
        some = wanted[first : first + 12]
        spans, starts, trunks = torch.tensor(some).T
        state = torch.stack([saved[start][:, trunk] for _, start, trunk in some], 1)
        shares = (torch.arange(spans[0] * each)[:, None] / (spans * each)).clamp(max=1)
        cooling = rates[starts * each - 1, trunks] * (1 - shares)
        batches, found = group.batches(), [[] for _ in some]
        for validation in range(spans[0]):
            live = int((spans > validation).sum())
            own, before = decays[trunks[:live], None], starts[:live, None] * each
            for step in range(validation * each, (validation + 1) * each):
                group.step(state[:, :live], cooling[step, :live, None], own, next(batches), before + step + 1)
            for rows, row in zip(found, group.validate(state[0, :live]), strict=False):
                rows.append(row)
        for (_, start, trunk), rows in zip(some, found, strict=True):
            branches[trunk].append((start, np.array(rows)))
    return [
        {
            "seed": seed,
            "task": task,
            "model": str(group.network.kind),
            "plan": str(plans[trunk]),
            "rates": rates[each - 1 :: each, trunk].numpy(),
            "epochs_per_validation": each / steps_per_epoch,
            "steps_per_validation": each,
            # Columns: validation loss, error rate, training loss, learning rate.
            "curve": curves[trunk],
            "branches": branches[trunk],
        }
        for trunk in range(TRUNKS)
        if branches[trunk]
    ]
