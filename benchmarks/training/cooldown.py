"""Rebuilds the weights that forecast a decay's end: python -m benchmarks.training.cooldown

It then scores the advice offline, on the same branches: the best checkpoint and the length of each trunk, had
it been cooled when advised, against those under EarlyStopping. The advice's thresholds were chosen on these
figures, so they are no test of it; benchmarks/cooldown.py is.
"""

import argparse
import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from advisor.advice.stopping.cooldown import CooldownOptions
from advisor.advice.stopping.cooldown_timing import DECAY_SHARE
from advisor.advice.stopping.judge import judge
from advisor.advice.stopping.options import Options
from advisor.data.curves import Curve, rows_of
from advisor.forecast.cooldown import network
from advisor.forecast.cooldown.features import decay_inputs, state_at
from advisor.forecast.cooldown.network import FEWEST_POINTS, apply
from advisor.forecast.curve.history import LOSS, SCORE, history_of
from advisor.forecast.curve.outlook import TARGETS

from ..options import OUTPUT, show
from .cooldown_branches import FIRST_LARGE, SEEDS, train_group

MEMBERS, HIDDEN, STEPS, BATCH = 4, 24, 2000, 384
QUANTILES = torch.tensor([0.05, 0.5, 0.95])
# Each trunk is learned from as it ran, and in this many variants: more of the larger and the smooth
# ones, which are few but more like real runs.
VARIANTS = (1, 4, 10)
PATIENCE = 3


@dataclass(frozen=True)
class Trunk:
    """Lengths are in validations. `branches` are (start, the value at each validation) of `series`."""

    curve: Curve
    series: int
    branches: list


def as_trunk(run, series, random=None):
    """With `random`, a variant: another floor under the loss, validation interval or training loss."""
    loss, error, train, rate = run["curve"].T.astype(float)
    branches = [
        (start, rows.astype(float)) for start, rows in run["branches"] if np.isfinite(rows[:, 0]).all()
    ]
    floor, every, has_loss = 0.0, 1, True
    if random:
        floor = min([loss.min(), *(rows[:, 0].min() for _, rows in branches)]) * random.choice(
            [-0.4, 0, 0, 0.5, 2]
        )
        train = (train + max(floor, -0.7 * train.min())) * np.exp(random.normal(0, 0.05))
        noisy = train * np.exp(random.normal(0, 0.04, len(train)))
        train = [train, noisy, None][random.choice(3, p=[0.75, 0.1, 0.15])]
        every = 2 if loss.argmin() > 8 and random.random() < 0.4 else 1
        has_loss = series == LOSS or random.random() < 0.85
    kept = np.arange(every - 1, len(loss), every)
    curve = Curve(
        run="",
        params=1,
        unique=1 / run["epochs_per_validation"],
        seen=kept + 1.0,
        loss=(loss[kept] + floor) * (1 if has_loss else np.nan),
        planned=len(run["rates"]),
        schedule=run["plan"],
        lr=rate[kept],
        train_loss=train[kept] if train is not None and has_loss else None,
        **({"score": 1 - error[kept], "mode": "max"} if series == SCORE else {}),
    )
    return Trunk(
        curve, series, [(s, np.log(x[:, 0] + floor) if series == LOSS else x[:, 1]) for s, x in branches]
    )


def examples(trunk, random):
    """Each branch as seen from its start, and from a moment before or after it: inputs, then the outcome."""
    history = history_of(trunk.curve)
    seen = history.seen
    rows = [
        (s, s + len(values), values[-1]) for s, values in trunk.branches if s in seen[FEWEST_POINTS - 1 :]
    ]
    start, end, value = np.tile(np.reshape(rows, (-1, 3)), (2, 1)).T
    shift = np.r_[np.zeros(len(rows)), random.uniform(-0.5, 0.9, len(rows))]
    now = np.clip(np.searchsorted(seen, start * np.exp(shift)), FEWEST_POINTS - 1, len(seen) - 1)
    state = state_at(history, trunk.series, np.minimum(now, np.searchsorted(seen, start)))
    inputs, level, scale = decay_inputs(history, trunk.series, state, start, end, seen[now])
    return np.column_stack([*inputs.values(), (value - level) / scale])


def train(runs, series):
    """Quantile regression, in scales from the level at a decay's start."""
    random = np.random.default_rng(0)
    torch.manual_seed(0)
    trunks = (
        as_trunk(run, series, each)
        for run in runs
        for each in [None] + [random] * VARIANTS[run["seed"] // FIRST_LARGE]
    )
    table = torch.tensor(np.vstack([examples(trunk, random) for trunk in trunks]), dtype=torch.float32)
    shapes = {"first": (table.shape[1] - 1, HIDDEN), "second": (HIDDEN, HIDDEN), "output": (HIDDEN, 3)}
    weights = {name: torch.randn(MEMBERS, *shape) * 0.5 / shape[0] ** 0.5 for name, shape in shapes.items()}
    weights |= {f"{name}.bias": torch.zeros(MEMBERS, 1, shape[1]) for name, shape in shapes.items()}
    optimizer = torch.optim.AdamW(
        [x.requires_grad_() for x in weights.values()], weight_decay=0.1, fused=True
    )
    for step in range(STEPS):
        rows = table[torch.randint(len(table), (BATCH,))]
        missed = rows[:, -1:] - apply(
            rows[:, :-1] + 0.05 * torch.randn(BATCH, rows.shape[1] - 1), weights, torch
        )
        optimizer.param_groups[0]["lr"] = 0.012 * min(1, 2 - 2 * step / STEPS)
        optimizer.zero_grad()
        (
            torch.maximum(QUANTILES * missed, (QUANTILES - 1) * missed) * torch.tensor([2, 1, 2])
        ).mean().backward()
        optimizer.step()
    return {name: values.detach().numpy() for name, values in weights.items()}


def early_stopping(values):
    """The best value, and the number of validations, when patience runs out."""
    best = 0
    for index, value in enumerate(values):
        best = index if value < values[best] else best
        if index - best == PATIENCE:
            break
    return values[best], index + 1


def outcome(trunk):
    """Between the starts of real branches, the best value of a cooled run is interpolated."""
    series, planned = trunk.series, trunk.curve.planned
    values, options = (
        history_of(trunk.curve).values[series],
        Options(cooldown=CooldownOptions(automatic=True)),
    )
    best, length = values.min(), planned
    for start in range(FEWEST_POINTS, len(values) + 1):
        cooldown = judge(rows_of(trunk.curve, slice(start)), None, options).cooldown
        if cooldown and cooldown.moment == "now":
            end = round(cooldown.end)
            real = sorted((s, x.min()) for s, x in trunk.branches if len(x) == max(1, round(DECAY_SHARE * s)))
            inside = real and real[0][0] <= start <= real[-1][0]
            reached = np.interp(start, *np.transpose(real)) if inside else values[: (start + end) // 2].min()
            best, length = min(reached, values[:start].min()), end
            break
    patient, patient_length = early_stopping(values)
    smooth = np.convolve(np.log(trunk.curve.loss), np.ones(3) / 3, "valid")
    return {
        "loss rises by": pd.cut(
            [smooth[-1] - smooth.min()], [-1, 0.01, 0.06, 99], labels=["under 1%", "1-6%", "over 6%"]
        )[0],
        "excess %": 100 * (best - patient),
        "over +1%": best - patient > 0.01,
        "cooled": length < planned,
        "length": length,
        "patient length": patient_length,
    }


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--cache", type=Path, default=OUTPUT / "cooldown", help="folder for the branches")
    arguments.add_argument("--score-only", action="store_true", help="keep the weights as they are")
    options = arguments.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    options.cache.mkdir(parents=True, exist_ok=True)
    runs = []
    for seed in SEEDS:
        if not (path := options.cache / f"{seed}.pkl").exists():
            path.write_bytes(pickle.dumps(train_group(seed)))
        runs += pickle.loads(path.read_bytes())
    of_series = {LOSS: runs, SCORE: [run for run in runs if np.isfinite(run["curve"][0, 1])]}
    if not options.score_only:
        weights = {
            f"{TARGETS[x]}.{name}": w for x, own in of_series.items() for name, w in train(own, x).items()
        }
        np.savez_compressed(Path(network.__file__).with_name("weights.npz"), **weights)
        print(f"Trained on {len(runs)} trunks with {sum(len(run['branches']) for run in runs)} branches.")
    for series, own in of_series.items():
        trunks = [as_trunk(run, series) for run in own]
        table = pd.DataFrame([outcome(trunk) for trunk in trunks])
        show(f"Following the {TARGETS[series]}", table.groupby("loss rises by").mean())


if __name__ == "__main__":
    main()
