"""Train the weights of advisor/forecast/prior.py on practice sweeps, and on the curves under --data.

The practice sweeps are trained once and kept under --practice, which takes some seven minutes of one core.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import huber_loss

from advisor.data.curves import Curve, rows_of, split_curves
from advisor.forecast.curve import network as prior
from advisor.forecast.curve.features import Signs, read_signs
from advisor.forecast.curve.neighbours import MOST_NEIGHBOURS, Memory, remember
from advisor.forecast.curve.paths import choose_horizons, coming_validations
from advisor.forecast.curve.smoothing import trace

from . import options, practice

TRAINED_SWEEPS, SIMULATED_SWEEPS = 35, 1000
# Questions drawn from one sweep of each kind. Public sweeps are few, and the only ones at scale.
FROM_PUBLIC, FROM_TRAINED, FROM_SIMULATED = 2400, 480, 24
HIDDEN, STEPS, BATCH = 40, 12000, 64


def in_order(table: pd.DataFrame) -> list[Curve]:
    return sorted(split_curves(table), key=lambda curve: curve.params * curve.planned)


def varied(curves: list[Curve], random: np.random.Generator) -> list[Curve]:
    """The sweep as another team might have run and logged it."""
    points = min(len(curve.seen) for curve in curves)
    if random.random() < 0.35:
        curves = [replace(curve, train_loss=None) for curve in curves]
    if curves[0].schedule in ("constant", "plateau") and points > 20 and random.random() < 0.4:
        points = random.integers(points // 3, points)
        curves = [replace(rows_of(curve, slice(points)), planned=curve.seen[points - 1]) for curve in curves]
    if points >= 16 and random.random() < 0.35:
        stride = random.integers(2, min(points // 8, 5) + 1)
        curves = [rows_of(curve, slice((len(curve.seen) - 1) % stride, None, stride)) for curve in curves]
    if random.random() < 0.2:
        curves = [curves[index] for index in random.permutation(len(curves))]
    if random.random() < 0.3:
        curves = [curve for curve in curves if random.random() < 0.5] or curves
    return curves


def question(curve: Curve, memory: Memory, random: np.random.Generator) -> list[np.ndarray]:
    """Signs at a random moment, padded to one size, and what followed at a near, any and the last horizon."""
    share = random.uniform(0.15, 0.35) if random.random() < 0.3 else random.random() ** 1.4
    shown = np.clip(round(share * len(curve.seen)), 1 + (random.random() < 0.8), len(curve.seen) - 1)
    run = trace(rows_of(curve, slice(shown)), curve.planned)
    horizons = choose_horizons(run.progress[-1], coming_validations(run.progress))
    horizons = horizons[[random.integers(min(3, len(horizons))), random.integers(len(horizons)), -1]]
    others = memory.neighbours(run)
    signs, level = read_signs(run, others, horizons)
    padded = [
        np.concatenate([np.zeros((3, MOST_NEIGHBOURS - len(others), *x.shape[2:])), x], 1) for x in signs
    ]
    answer = np.interp(horizons, curve.seen / curve.planned, np.log(curve.loss)) - level
    return [x.astype(np.float32) for x in (*padded, answer)]


def questions(table: pd.DataFrame, count: int, random: np.random.Generator) -> list[list[np.ndarray]]:
    sweep, drawn = in_order(table), []
    for _ in range(count // 12):
        curves = varied(sweep, random)
        whole = remember(curves)
        for index in random.integers(len(curves), size=12):
            # A memory holds the latest run first.
            earlier = slice(len(curves) - index * (random.random() > 0.2), None)
            drawn.append(
                question(curves[index], Memory(whole.traces[earlier], whole.places[earlier]), random)
            )
    return drawn


def first_weights(signs: Signs) -> dict[str, torch.Tensor]:
    states, trends, places = (x.shape[-1] for x in signs[:3])
    weights = {
        "first": torch.randn(states, HIDDEN) * 0.2,
        "second": torch.randn(HIDDEN, HIDDEN) * 0.15,
        "output": torch.randn(HIDDEN, 5 + trends) * 0.02,
        "first_bias": torch.zeros(HIDDEN),
        "second_bias": torch.zeros(HIDDEN),
        "output_bias": torch.zeros(5 + trends),
        "trend_mix": torch.eye(trends) * 0.15,
        "place_scales": torch.full((places,), -1.0),
        "state_scales": torch.full((states,), -1.0),
        "drift_scales": torch.full((places,), -2.5),
        "amplitudes": torch.full((3,), -1.0),
        "trust": torch.tensor(2.0),
    }
    return {name: values.requires_grad_() for name, values in weights.items()}


def surprise(said: prior.Prediction, answers: torch.Tensor) -> torch.Tensor:
    """The negative log density of the answers, up to a constant; it undoes `prior.skewed`."""
    leant = (answers - said.change) / said.variance.sqrt() + prior.MEAN_HYPOT * said.skew.sinh()
    t = (leant.arcsinh() - said.skew).sinh()
    stretch = said.variance.log() + (leant**2).log1p() - (t**2).log1p()
    return (stretch + (prior.FREEDOM + 1) * (t**2 / prior.FREEDOM).log1p()) / 2


def train(drawn: list[list[np.ndarray]]) -> dict[str, list]:
    torch.manual_seed(0)
    *columns, answers = (torch.from_numpy(np.stack(column)) for column in zip(*drawn, strict=True))
    weights = first_weights(Signs(*columns))
    layers, rest = list(weights.values())[:3], list(weights.values())[3:]
    groups = [{"params": layers, "weight_decay": 0.04}, {"params": rest, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    rate = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, STEPS, pct_start=0.1, cycle_momentum=False)
    for rows in torch.randint(len(answers), (STEPS, BATCH)):
        said = prior.predict(Signs(*(column[rows] for column in columns)), weights, torch)
        # Plain likelihood would spend the network on easy near horizons, and neglect the large misses.
        emphasis = said.variance.detach().sqrt() + 0.005
        # The final loss is judged by its squared error, which a heavy-tailed likelihood alone would not mind.
        miss = huber_loss(said.change / emphasis, answers[rows] / emphasis, reduction="none", delta=3.0)
        optimizer.zero_grad()
        ((emphasis * (surprise(said, answers[rows]) + miss / 2)).sum() / emphasis.sum()).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimizer.step()
        rate.step()
    return {name: values.detach().double().numpy().round(4).tolist() for name, values in weights.items()}


def practice_questions(folder: Path, random: np.random.Generator) -> list[list[np.ndarray]]:
    folder.mkdir(parents=True, exist_ok=True)
    drawn = []
    for seed in range(TRAINED_SWEEPS):
        path = folder / f"{seed:02}.csv"
        if not path.exists():
            practice.trained(seed).to_csv(path, index=False)
        drawn += questions(pd.read_csv(path), FROM_TRAINED, random)
    for seed in range(SIMULATED_SWEEPS):
        drawn += questions(practice.simulated(seed), FROM_SIMULATED, random)
    return drawn


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("--practice", type=Path, default=options.OUTPUT / "practice")
    parser.add_argument("--without", nargs="*", default=[], help="public sweeps to leave out, by name")
    parser.add_argument("--out", type=Path, default=Path(prior.__file__).with_suffix(".json"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    drawn = practice_questions(arguments.practice, random)
    for path in sorted(arguments.data.glob("curves/*.csv")):
        if path.stem not in arguments.without:
            drawn += questions(pd.read_csv(path), FROM_PUBLIC, random)
    arguments.out.write_text(json.dumps(train(drawn)) + "\n", "utf-8")


if __name__ == "__main__":
    main()
