"""Simulated sweeps, for what small real runs lack: large gains from cooling, spikes, double descent, long
single passes, and runs that stall, are flat or are free of noise."""

import itertools

import numpy as np
import pandas as pd

from .practice_runs import SCHEDULES, Dice, rate_shape


def descent(dice: Dice):
    """Loss above the floor against work: a power law or an exponential, perhaps after a stall, or flat."""
    height = dice.sometimes(0.95, 0.01, 2.5) * dice.one_of(*[1] * 7, 30)
    exponent, delay = dice.spread(0.25, 1.3), dice.sometimes(0.6, 0.05, 3)
    stall, takeoff, time = dice.sometimes(0.12, 0.1, 1), dice.spread(0.3, 3), dice.spread(0.5, 8)
    if dice.chance(0.2):
        # In stages, the last of which may have barely begun by the end.
        heights = [dice.spread(0.03, 1) for _ in range(3)]
        times = [dice.spread(0.1, 1), dice.spread(1, 15), dice.spread(8, 80)]
        powers = [1, dice.one_of(1, 1, 2), dice.one_of(1, 2, 3)]
        stages = list(zip(heights, times, powers, strict=True))
        return lambda work: sum(part * np.exp(-((work / time) ** power)) for part, time, power in stages)
    if dice.chance(0.15):
        return lambda work: height * np.exp(-work / time)
    return lambda work: height * (work + delay) ** -exponent + stall / (1 + (work / takeoff) ** 4)


def overfitting(dice: Dice):
    """The share of the data memorised and the rise in log loss, against repeats in units of their onset."""
    sharpness, harm, relief = dice.spread(1.2, 3), dice.spread(0.03, 1.2), dice.sometimes(0.15, 0.3, 1.1)
    endless, power, delay = dice.chance(0.45), dice.one_of(1, 1, 1.5, 2), dice.one_of(0, 0, 0.5)

    def at(repeats):
        memorised = repeats**sharpness / (1 + repeats**sharpness)
        if endless:
            return memorised, 0.7 * np.log1p(harm * np.maximum(repeats / 2 - delay, 0) ** power)
        return memorised, harm * memorised**1.5 * (1 - relief * repeats**2 / (9 + repeats**2))

    return at


def simulated(seed: int, late_decay: bool = False, hot: bool = False) -> pd.DataFrame:
    """With `late_decay` the rate is held for long, and its fall gains what it does in large models.

    A `hot` run starts from good weights, which a high rate makes worse and noisy until it falls.
    """
    dice = Dice(seed)
    random, schedule = dice.random, dice.one_of(*SCHEDULES, "constant", "wsd")
    if late_decay:
        schedule = dice.one_of("wsd", "wsd", "plateau", "plateau", "step")
    if hot:
        schedule = dice.one_of("linear", "linear", "linear", "cosine", "cosine", "onecycle", "constant")
    count = int(dice.spread(150, 3000) if dice.chance(0.08) else dice.spread(8, 128))
    progress = np.arange(1, count + 1) / count
    first_cut, between_cuts = dice.spread(0.15, 0.5), dice.spread(0.08, 0.25)
    rate = rate_shape(schedule, dice)(progress - 0.5 / count)
    if hot:
        count = int(dice.spread(25, 150))
        progress = np.arange(1, count + 1) / count
        warmup = dice.one_of(1e-9, 3 / count, 3 / count, dice.spread(0.05, 0.6))
        rate = rate_shape(schedule, dice)(progress - 0.5 / count) * np.minimum(progress / warmup, 1)
        rate /= rate.max()
    if schedule == "plateau":
        rate *= 0.5 ** np.ceil(np.maximum(progress - first_cut, 0) / between_cuts)
    falling, rising, pace = descent(dice), overfitting(dice), dice.one_of(20, 20, 20, 80, 200)
    # The loss that a high rate adds builds up over a few validations, and takes as long to go.
    heat = pd.Series(rate ** dice.spread(0.25, 1)).ewm(span=1 + dice.sometimes(0.5, 0.02, 0.1) * count).mean()
    cooling = (dice.spread(0.015, 0.18) if late_decay else dice.sometimes(0.9, 0.005, 0.15)) * heat.to_numpy()
    onset, noise, spikes = (
        dice.spread(4, 150) * dice.one_of(1, 1, 1, 1, 30),
        dice.sometimes(0.85, 5e-4, 0.05),
        dice.sometimes(0.35, 0.01, 0.08),
    )
    longest, unit = dice.spread(1, 100) * dice.one_of(*[1] * 6, 10), dice.spread(1e3, 1e10)
    by_size, by_data, scatter = random.uniform(0.1, 0.7), random.uniform(0, 0.6), dice.spread(0.01, 0.2)
    error, steepness, felt = dice.spread(0.05, 2), dice.spread(0.7, 3), dice.sometimes(0.6, 0.03, 0.5)
    score_noise, memory = dice.spread(0.002, 0.06), dice.one_of(0, 0.3, 0.6, 0.8)
    height, unfelt, fitting = 1.0, 0.0, 0.0
    if hot:
        height, onset, noise = dice.spread(0.03, 1), onset * dice.one_of(1, 5, 30), dice.spread(0.008, 0.12)
        # The harm is either undone as the rate falls, or slowly learned away.
        cooling = dice.spread(0.04, 0.7) * heat.to_numpy() * np.exp(-dice.sometimes(0.6, 0.3, 3) * progress)
        # Under augmentation the training loss feels less of that harm, and falls faster without overfitting.
        memory, unfelt, fitting = (
            dice.one_of(0, 0, 0.3, 0.5),
            random.uniform(0, 0.9),
            dice.sometimes(0.6, 0.05, 0.8),
        )
    runs = []
    for size, data, length in itertools.product((0.3, 1, 2, 5), (0.4, 1, 3), dice.one_of([1], [1], [0.3, 1])):
        luck = np.exp(scatter * random.standard_normal(3))
        clock = np.cumsum(rate) / count * length
        learning = falling(pace * clock * data * size**0.3 + hot) * height
        base = 1 + 0.2 * size**-0.3 + 0.1 * data**-0.3 + luck[0] * learning
        base *= 1 + luck[1] * cooling
        repeats = np.maximum(clock * longest - 1, 0)
        memorised, rise = rising(repeats / (luck[2] * onset * size**-by_size * data**by_data))
        shocks = noise * np.sqrt(rate) * random.standard_t(6, count)
        shocks += (random.random(count) < spikes * rate) * random.exponential(
            dice.one_of(0.1, 0.2, 0.5), count
        )
        shocks = np.convolve(shocks, memory ** np.arange(10))[:count]
        odds = error * (base / 1.3) ** steepness * np.exp(felt * rise + shocks)
        odds *= np.exp(score_noise * np.sqrt(rate + 0.1) * random.standard_normal(count))
        planned = longest * length * data * unit
        runs.append(
            {
                "run": np.full(count, f"{seed}-{len(runs)}"),
                "params": np.full(count, size),
                "unique": np.full(count, data * unit),
                "planned": np.full(count, planned),
                "seen": progress * planned,
                "loss": base * np.exp(rise + shocks),
                "train_loss": base
                * ((1 + cooling) ** -unfelt * np.exp(-fitting * np.sqrt(progress)))
                * (1 - 0.95 * memorised)
                * np.exp(0.3 * noise * random.standard_normal(count)),
                "score": 1 / (1 + odds),
                "lr": rate,
            }
        )
    columns = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
    return pd.DataFrame(columns).assign(group=str(seed), schedule=schedule, score_name="accuracy")
