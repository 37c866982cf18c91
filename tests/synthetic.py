"""Sweeps drawn from a known law."""

import itertools
from types import SimpleNamespace

import numpy as np
import pandas as pd

from advisor.laws.catalog import LAWS

BASE = {"E": 1.8, "A": 480.0, "alpha": 0.34, "B": 2100.0, "beta": 0.37}
CONSTANTS = {
    "chinchilla": BASE,
    "kaplan": {"N_c": 6.4e13, "alpha_N": 0.076, "D_c": 1.8e13, "alpha_D": 0.103},
    "skaling": {"E": 1.2, "A": 3e4, "alpha": 0.55, "B": 4e5, "beta": 0.6, "k": 0.45},
    "farseer": {
        **{"a1": -0.124, "alpha": 0.123, "b1": 0.424, "a2": 88.01, "beta": -0.1, "b2": -6.287},
        **{"a3": -0.021, "gamma": 0.169, "b3": -0.091},
    },
    "muennighoff": BASE | {"R_D_star": 15.0, "R_N_star": 5.0},
    "muennighoff-data": BASE | {"R_D_star": 15.0},
    "penalty1": BASE | {"P": 0.02},
    "penalty2": BASE | {"P": 0.01, "kappa": 0.8},
    "penalty4": BASE | {"P": 1e-4, "delta": 1.2, "kappa": 0.9, "gamma": 0.7},
    "saturating": {
        **{"E": 1.7, "a": 40.0, "alpha": 0.33, "b": 300.0, "beta": 0.38},
        **{"c": 30.0, "gamma": 0.4, "delta": 0.75, "L0": 10.0},
    },
}


def true_loss(law, params, unique, seen, constants=None):
    symbols = SimpleNamespace(**(constants or CONSTANTS[law]))
    params, unique, seen = (np.asarray(x, dtype=float) for x in (params, unique, seen))
    return LAWS[law].formula(symbols, params, np.minimum(unique, seen), seen)


def sweep(
    law="penalty2",
    params=(1e7, 3e7, 1e8, 3e8, 1e9),
    unique=(1e8, 4e8, 2e9, 1e10),
    epochs=(1, 2, 4, 8, 16, 32),
    noise=0.003,
    seed=0,
    constants=None,
):
    """One row a finished run."""
    table = pd.DataFrame(itertools.product(params, unique, epochs), columns=["params", "unique", "seen"])
    table["seen"] *= table.unique
    loss = true_loss(law, table.params, table.unique, table.seen, constants)
    table["loss"] = loss * np.exp(np.random.default_rng(seed).normal(0, noise, len(table)))
    return table.assign(run=[f"run{index}" for index in table.index])


def random_sweep(rng):
    """A published law with random constants, at a random scale."""
    law = rng.choice(["penalty4", "penalty4", "muennighoff", "chinchilla", "skaling"])
    params = 10 ** rng.uniform(4, 8)
    unique = params * np.exp(rng.uniform(-1, 3))
    alpha, beta, kappa, delta, gamma = rng.uniform([0.2, 0.2, 0.5, 0.8, 0.6], [0.7, 0.7, 1.3, 1.6, 1.1])
    constants = {
        **{"alpha": alpha, "beta": beta, "kappa": kappa, "delta": delta, "gamma": gamma},
        **{"E": rng.uniform(0.1, 1), "k": rng.uniform(0.4, 1)},
        **{"A": rng.uniform(0.2, 1) * params**alpha, "B": rng.uniform(0.2, 1) * unique**beta},
        **{"R_D_star": rng.uniform(5, 30), "R_N_star": rng.uniform(3, 20)},
        "P": np.exp(rng.uniform(-2.5, 1)) / 31**delta / (30 * params / unique**gamma) ** kappa,
    }
    axes = params * 2.4 ** np.arange(5), unique * 2.8 ** np.arange(5)
    epochs = 2 ** np.arange(6 if LAWS[law].needs_repeats else 1)
    return sweep(law, *axes, epochs, np.exp(rng.uniform(-6, -4.3)), rng.integers(10**6), constants)


def fine_tunes(amounts, params=(1e8,), floor=0.2, half=1e3, beta=0.5, epochs=1, noise=0.003, seed=0):
    """Lin et al.'s law, half-way down at `half`. Several models each get a name and a level of their own."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(itertools.product(range(len(params)), amounts), columns=["model", "unique"])
    model = table.pop("model").to_numpy()
    level, later = np.exp(rng.normal(0, [[0.12], [0.4]], (2, len(params))) * (len(params) > 1))[:, model]
    loss = level * (floor + (1 - floor) / (1 + (table.unique / half / later) ** beta))
    loss *= np.exp(rng.normal(0, noise, len(table)))
    table = table.assign(params=np.array(params)[model], seen=table.unique * epochs, loss=loss)
    return table.assign(base_model=[f"model{index}" for index in model]) if len(params) > 1 else table


def mixture_loss(params, seen, sources, worth=10.0, reuse=12.0, harm=0.03, alpha=0.34, beta=0.3):
    """Sedova et al.'s effective data with a penalty on repeats. A source is a size and a weight."""
    data, penalty = seen * (1 - sum(weight for _, weight in sources)), 0.0
    for (size, weight), value in zip(sources, np.broadcast_to(worth, len(sources)), strict=True):
        repeats = np.maximum(weight * seen / size - 1, 0)
        data = data + value * (np.minimum(weight * seen, size) - size * reuse * np.expm1(-repeats / reuse))
        penalty = penalty + harm * (repeats / 10) ** 1.6 * (weight * params / size) ** 0.7
    return 1.6 + (1e8 / params) ** alpha * 0.5 + (1e10 / data) ** beta * 0.5 + np.log1p(penalty)


def mixtures(sizes=(4e7,), params=(2e7, 6e7, 2e8), count=60, noise=0.003, seed=0, **constants):
    """Runs at random lengths and weights, with a scarce source s0, s1, ... of each size."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"params": rng.choice(params, count), "seen": rng.choice([4e8, 1e9, 2.5e9], count)})
    weights = np.exp(rng.uniform(-3.5, 0, (len(sizes), count))) / len(sizes)
    loss = mixture_loss(table.params, table.seen, list(zip(sizes, weights, strict=True)), **constants)
    for index, size in enumerate(sizes):
        table[f"weight.s{index}"], table[f"unique.s{index}"] = weights[index], size
    return table.assign(loss=loss * np.exp(rng.normal(0, noise, count)))
