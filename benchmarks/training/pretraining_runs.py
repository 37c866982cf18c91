"""Simulated ladders of large language models, whose curves are smooth and end on the decay of the rate.

As in the laws of Tissue et al. (arXiv 2408.11029) and Luo et al. (arXiv 2503.12811), the loss is a power of
the summed rate, plus an excess that follows the rate with a lag.
"""

import itertools

import numpy as np
import pandas as pd

from .practice_runs import Dice
from .simulated_runs import overfitting

STEPS = 1000


def rate_of(dice: Dice):
    """A schedule's name, and its rate against the share of the run after the warm-up."""
    name = dice.one_of(*["cosine"] * 4, *["wsd"] * 4, "linear", "constant", "step")
    floor = dice.one_of(0, 0.01, 0.1, 0.1) if name != "wsd" else dice.one_of(0, 0, 0, 0.1)
    decay, power = dice.one_of(0.1, 0.2, 0.2, dice.spread(0.05, 0.8)), dice.one_of(1, 1, 0.5)
    cuts = dice.one_of((0.8, 0.9), (0.5, 0.75))
    shape = {
        "cosine": lambda x: (1 + np.cos(np.pi * x)) / 2,
        "wsd": lambda x: 1 - (np.maximum(x - 1 + decay, 0) / decay).clip(0, 1) ** power,
        "linear": lambda x: 1 - x,
        "constant": np.ones_like,
        "step": lambda x: 0.316 ** np.searchsorted(cuts, x),
    }[name]
    return name, lambda x: floor + (1 - floor) * shape(x)


def pretraining(seed: int) -> pd.DataFrame:
    dice = Dice(10_000 + seed)
    random, (schedule, shape) = dice.random, rate_of(dice)
    height, exponent = dice.spread(0.03, 0.16), random.uniform(0.3, 0.7)
    # The steep start, as attention forms, is over by about this share of the middle run.
    start, steepness = dice.spread(0.003, 0.05), random.uniform(1.1, 2)
    heat, bend, lag = dice.spread(0.015, 0.075), random.uniform(0.65, 1.1), dice.spread(0.003, 0.04)
    warmup, growth, by_size = dice.spread(0.004, 0.06), random.uniform(-0.1, 0.15), random.uniform(0.1, 0.35)
    wobble, sampling = dice.spread(1e-4, 2e-3), dice.sometimes(0.4, 3e-4, 8e-3)
    spikes, scatter, batch_noise = (
        dice.sometimes(0.25, 0.002, 0.02),
        dice.spread(0.003, 0.05),
        dice.spread(2e-3, 0.05),
    )
    validations, fixed_interval = dice.spread(12, 250), dice.chance(0.6)
    epochs = dice.spread(1.5, 12) if dice.chance(0.3) else 1
    rising, onset, score_noise = overfitting(dice), dice.spread(12, 150), dice.spread(0.002, 0.03)
    progress, runs = np.arange(1, STEPS + 1) / STEPS, []
    for size, multiple in itertools.product((0.3, 0.6, 1.3, 3), dice.one_of((0.5, 1, 1.5), (0.4, 1, 3))):
        length, luck = multiple * size**0.5, np.exp(scatter * random.standard_normal(3))
        warm = min(warmup / length, 0.15)
        rate = np.minimum(progress / warm, 1) * shape(np.maximum(progress - warm, 0) / (1 - warm))
        clock = np.cumsum(rate + 0.03) / STEPS * length
        excess = pd.Series(rate**bend).ewm(span=1 + 2 * STEPS * lag / length**0.5).mean().to_numpy()
        reducible = luck[0] * height * (clock + start / 2) ** -exponent
        reducible += 0.6 * luck[1] / (1 + (clock / start) ** steepness)
        loss = 2.6 * (0.7 + 0.3 * size**-by_size) * (1 + reducible)
        loss *= 1 + luck[2] * heat * excess * (clock + 0.05) ** growth
        memorised, rise = rising(np.maximum(clock / length * epochs * multiple - 1, 0) / onset * size**0.3)
        count = int(np.clip(validations * (length if fixed_interval else 1), 8, 400))
        rows = np.round(np.arange(1, count + 1) * STEPS / count).astype(int) - 1
        shocks = wobble * np.sqrt(rate[rows]) * random.standard_t(5, count)
        shocks += (random.random(count) < spikes * rate[rows]) * random.exponential(0.04, count)
        shocks = np.convolve(shocks, 0.4 ** np.arange(6))[:count] + sampling * random.standard_normal(count)
        # A fault that lifts the loss for good, and leaves it falling as before.
        shocks += dice.sometimes(0.06, 0.005, 0.04) * (
            (progress[rows] - random.random()) / dice.spread(0.003, 0.1)
        ).clip(0, 1)
        planned, held_out = 2e9 * size * multiple, (loss * np.exp(rise * (epochs > 1)))[rows] * np.exp(shocks)
        train = (loss * (1 - 0.95 * memorised * (epochs > 1)))[rows]
        runs.append(
            pd.DataFrame(
                {
                    "run": f"{seed}-{len(runs)}",
                    "params": 1e8 * size,
                    "unique": planned / max(epochs * multiple, 1) if epochs > 1 else planned,
                    "planned": planned,
                    "seen": progress[rows] * planned,
                    "loss": held_out,
                    "train_loss": train * np.exp(batch_noise * random.standard_normal(count)),
                    "score": 1 / (1 + (held_out / 2.6) ** 2 * np.exp(random.normal(0, score_noise, count))),
                    "lr": rate[rows],
                }
            )
        )
    return pd.concat(runs).assign(group=str(seed), schedule=schedule, score_name="accuracy")
