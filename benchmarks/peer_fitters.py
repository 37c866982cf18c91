"""Times the peers on one table, inside their own environment, and prints JSON. Run by benchmarks.peers."""

import itertools
import json
import sys
import tempfile
import time
from functools import partial

import chinchilla
import numpy as np
import polars as pl
import simple_scaling_laws
from chinchilla._metrics import log_huber
from scipy.optimize import minimize

DELTA = 1e-3
# Hoffmann et al.'s 4,500 starts.
PAPER_GRID = [np.linspace(*span) for span in ((-1, 1, 5), (0, 25, 6), (0, 25, 6), (0, 2, 5), (0, 2, 5))]
# The ranges in the package's own README, which takes five values on each.
PACKAGE_GRID = {"E": (1, 2), "a": (1, 10), "b": (1, 10), "alpha": (0.1, 0.7), "beta": (0.1, 0.7)}


def simple(table, draws):
    """Each fitter returns Chinchilla's constants in raw units."""
    names = {
        "run": "training_run_id",
        "params": "model_size__n",
        "seen": "dataset_size__t",
        "loss": "test_loss__ce",
    }
    model = simple_scaling_laws.fit(table.select(list(names)).rename(names), n_draws=draws)
    c, axes = model.params(names["loss"]), model.manifest["predictors"]
    n, t = (axes[names[column]]["reference"] for column in ("params", "seen"))
    return c | {"A": c["A"] * n ** c["alpha"], "B": c["B"] * t ** c["beta"]}


def package(table, values):
    with tempfile.TemporaryDirectory() as folder:
        runs = table.select(N="params", D="seen", loss="loss")
        runs.with_columns(C=6.0 * pl.col("N") * pl.col("D")).write_csv(f"{folder}/df.csv")
        grid = {name: np.linspace(*span, values) for name, span in PACKAGE_GRID.items()}
        # Its BFGS stops on an absolute gradient, which an unscaled Huber loss of this delta starts under.
        fitter = chinchilla.Chinchilla(
            folder, grid, loss_fn=lambda truth, fitted: log_huber(truth, fitted, DELTA) / DELTA, log_level=40
        )
        fitter.visualizer.optim = lambda *_, **__: None  # drawing is not fitting
        fitter.fit(parallel=False)
        return {name: float(value) for name, value in fitter.params.items()}


def lbfgs(table):
    n, t, observed = np.log(table.select("params", "seen", "loss").to_numpy().T)

    def cost(values):
        e, a, b, alpha, beta = values
        terms = np.array([np.full_like(n, e), a - alpha * n, b - beta * t])
        top = terms.max(axis=0)
        shares = np.exp(terms - top)
        total = shares.sum(axis=0)
        misses = top + np.log(total) - observed
        pull = misses.clip(-DELTA, DELTA)
        shares *= pull / total
        return pull @ (misses - pull / 2), np.r_[shares.sum(axis=1), -shares[1] @ n, -shares[2] @ t]

    ends = [minimize(cost, start, jac=True, method="L-BFGS-B") for start in itertools.product(*PAPER_GRID)]
    e, a, b, alpha, beta = min(ends, key=lambda end: end.fun).x
    return {"E": np.exp(e), "A": np.exp(a), "B": np.exp(b), "alpha": alpha, "beta": beta}


def main(file, package_values, quick_repeats):
    table, results = pl.read_csv(file), []
    simple(table, 1)  # imports and caches
    for peer, draws, fitter, repeats in (
        ("chinchilla", 0, partial(package, values=int(package_values)), 1),
        ("4,500 L-BFGS starts", 0, lbfgs, 1),
        # Last, so that they are timed nearest to ours.
        *(
            ("simple-scaling-laws", draws, partial(simple, draws=draws or 1), int(quick_repeats))
            for draws in (0, 200, 1000)
        ),
    ):
        if repeats == 1 and not int(package_values):
            continue
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            constants = fitter(table)
            times.append(time.perf_counter() - start)
        results.append({"peer": peer, "draws": draws, "seconds": min(times), "constants": constants})
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
