"""A study of synthetic curves for live runs to join."""

import numpy as np
import pandas as pd

from advisor import Study
from advisor.data.arrays import Floats

EPOCHS = 20


def curve(params: float, unique: float, seen: Floats, noise: np.random.Generator) -> Floats:
    """Chinchilla's law with a penalty for repeats."""
    penalty = 0.01 * np.maximum(seen / unique - 1, 0) * (params / unique) ** 0.8
    loss = 1.8 + 480 / params**0.34 + 2100 / seen**0.37 + penalty
    return loss * np.exp(noise.normal(0, 0.002, np.shape(seen)))


def random_size(noise: np.random.Generator) -> tuple[float, float]:
    return round(10 ** noise.uniform(7, 9)), round(10 ** noise.uniform(8, 10))


def fill_study(store: str, name: str, runs: int) -> Study:
    noise, tables = np.random.default_rng(0), []
    for number in range(runs):
        params, unique = random_size(noise)
        seen = unique * np.arange(1.0, EPOCHS + 1)
        columns = {
            "params": params,
            "unique": unique,
            "seen": seen,
            "loss": curve(params, unique, seen, noise),
        }
        tables.append(pd.DataFrame({"run": f"earlier{number}", "planned": seen[-1], **columns}))
    study = Study(store, name)
    study.add(pd.concat(tables).assign(schedule="constant", unit="tokens"))
    return study
