"""Train the network that forecasts a run alone."""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from advisor.forecast.curve import network
from advisor.forecast.curve.features import FEATURES, HORIZONS
from advisor.forecast.curve.history import LOSS, SCORE
from advisor.forecast.curve.network import GAINS, RISES, TURNS, Prediction

from .corpus import Group
from .examples import Example

HIDDEN, STEPS, BATCH = 128, 8000, 512
RATE, DECAY, INPUT_NOISE = 6e-3, 0.2, 0.1
# Each source's share of a batch.
SHARES = {
    "finetunes": 0.21,
    "tabular": 0.06,
    "everyday": 0.04,
    "small_mlps": 0.03,
    "detectors": 0.04,
    "curves": 0.15,
    "practice": 0.32,
    "simulated": 0.21,
    "large": 0.05,
    "pretraining": 0.1,
}
# In these sources one person's runs are much alike, so a large group counts for less than its size.
UNEVEN = ("finetunes", "detectors", "curves", "large")
MOST_POINTS = 32

_KINDS = [len(GAINS), len(RISES), len(TURNS)]
_THRESHOLDS = torch.tensor(np.r_[GAINS, RISES, TURNS]).float()
_ANSWERS = torch.tensor(np.repeat(len(HORIZONS) + np.arange(3), _KINDS))
_CHANCE_WEIGHTS = torch.tensor(np.repeat([1, 1.5, 0.3], _KINDS)).float()
_HORIZON_WEIGHTS = torch.tensor([0.6, 0.6, 0.6, 0.7, 1, 2.5]) / 6


class Rows(NamedTuple):
    inputs: torch.Tensor
    trends: torch.Tensor
    answers: torch.Tensor
    weight: torch.Tensor
    source: torch.Tensor
    fold: torch.Tensor


def rows_of(studies: list[tuple[Group, list[Example]]]) -> Rows:
    """Each run counts once however often it validated, and its early points count for more."""
    random, parts = np.random.default_rng(0), []
    for group, examples in studies:
        size = len(examples) ** -0.4 if group.source in UNEVEN else 1.0
        for example in (x for x in examples if len(x.answers) > 1):
            weight = np.diff(np.sqrt(example.history.progress)) + 1e-9
            weight[0] *= 0.4  # no verdict rests on a first point
            points, weight = np.arange(len(weight)), weight / weight.sum()
            if len(points) > MOST_POINTS:
                points, draws = np.unique(random.choice(points, MOST_POINTS, p=weight), return_counts=True)
                weight = draws / MOST_POINTS
            labels = list(SHARES).index(group.source), -1 if group.fold is None else group.fold
            arrays = example.features.inputs, example.features.trends, example.answers
            parts.append(
                (*(x[points] for x in arrays), size * weight, *(np.full(len(points), x) for x in labels))
            )
    return Rows(*(torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True)))


def cost(said: Prediction, answers: torch.Tensor, power: float = 0.7) -> torch.Tensor:
    """The pinball loss of the median and the interval, and the log loss of the chances."""
    known, answers = ~answers[:, 0].isnan(), answers.nan_to_num()
    miss, below, above = answers[:, : len(HORIZONS)] - said.change, said.log_below.exp(), said.log_above.exp()
    # Unscaled, the steepest curves would be all that mattered; fully scaled, the flattest.
    scale = ((below + above).detach() / 2 + 0.004) ** power * 0.1 ** (1 - power)
    outside = (-miss.detach() - below).relu() + (miss.detach() - above).relu()
    interval = (0.1 * (below + above) + 2 * outside) / scale
    passed = (answers[:, _ANSWERS] > _THRESHOLDS).float()
    chances = binary_cross_entropy_with_logits(said.odds, passed, reduction="none") @ _CHANCE_WEIGHTS
    median = torch.log1p((miss.abs() / scale) @ _HORIZON_WEIGHTS / 3)
    return (3 * median + interval @ _HORIZON_WEIGHTS + 3 * chances / _CHANCE_WEIGHTS.sum()) * known


def layers(**shapes: tuple[int, int, float]) -> dict[str, torch.Tensor]:
    """Each layer's inputs, outputs and initial gain."""
    weights = {}
    for name, (inputs, outputs, gain) in shapes.items():
        weights |= {
            name: torch.randn(inputs, outputs) * gain / inputs**0.5,
            f"{name}.bias": torch.zeros(outputs),
        }
    return weights


def descend(weights: dict[str, torch.Tensor], decayed: list[str], batches, loss, rate: float, decay: float):
    groups = [
        {
            "params": [x.requires_grad_() for name, x in weights.items() if (name in decayed) == decays],
            "weight_decay": decay * decays,
        }
        for decays in (True, False)
    ]
    optimizer = torch.optim.AdamW(groups, rate, betas=(0.9, 0.98), fused=True)
    for step, batch in enumerate(batches):
        for group in optimizer.param_groups:
            group["lr"] = rate * min(1, (step + 1) / 100) * (1 - step / len(batches))
        optimizer.zero_grad()
        loss(batch).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimizer.step()
    return {name: values.detach().numpy() for name, values in weights.items()}


def train(rows: Rows, left_out: torch.Tensor | None = None, seed: int = 0) -> dict[str, np.ndarray]:
    torch.manual_seed(seed)
    chance = rows.weight.clone() if left_out is None else rows.weight * ~left_out
    for index, share in enumerate(SHARES.values()):
        source = rows.source == index
        chance[source] *= share / chance[source].sum().clamp(min=1e-9)
    draws = torch.rand(STEPS, BATCH, dtype=torch.float64)
    batches = torch.searchsorted(chance.cumsum(0) / chance.sum(), draws).clamp(max=len(chance) - 1)
    head = (HIDDEN, network.OUTPUTS, 0.1)
    weights = layers(first=(len(FEATURES), HIDDEN, 1), second=(HIDDEN, HIDDEN, 1), loss=head, score=head)
    noise = torch.randn(8 * BATCH, len(FEATURES)) * INPUT_NOISE

    def loss(batch: torch.Tensor) -> torch.Tensor:
        inputs, trends, answers = (column.index_select(0, batch) for column in rows[:3])
        first = int(batch[0]) % (7 * BATCH)
        hidden = network.encode(inputs + noise[first : first + BATCH] * (inputs != 0), weights, torch)
        scored = (~answers[:, SCORE, 0].isnan()).nonzero()[:, 0]
        of_loss = network.predict(hidden, trends[:, LOSS], weights, "loss", torch)
        of_score = network.predict(hidden[scored], trends[scored, SCORE], weights, "score", torch)
        return (cost(of_loss, answers[:, LOSS]).sum() + cost(of_score, answers[scored, SCORE]).sum()) / BATCH

    return descend(weights, ["first", "second", "loss", "score"], batches, loss, RATE, DECAY)
