"""The whole job: start with no runs, train what `ask` names, then train what `recommend` names.

Regret is the log of that run's loss over the best of 32 runs on the big run's data and within its compute.
Optuna's TPE and a scaled-down grid get the same compute and the same number of runs.
"""

import itertools
import math
import tempfile

import numpy as np
import pandas as pd
from scipy.stats import qmc

import advisor

from .options import parser, show
from .sweeps import tunable

TUNE = {"lr": [3e-4, 3e-2], "weight_decay": [0.01, 3.0]}
# The 32 runs leave out the ends of those ranges, which makes their best harder to match.
PLAUSIBLE = (2e-3, 2e-2), (0.03, 1.5)
# The sweep's budget in big runs, and the most runs.
BUDGETS = {0.25: 16, 1.0: 24}
MOST_EPOCHS = 64


class Target:
    def __init__(self, name: str):
        self.name, self.task = name, tunable.TASKS[name]
        self.unique = self.task.rows * self.task.per_row
        self.compute = self.cost(*self.task.affords)

    def cost(self, width: int, epochs: float, share: float = 1.0) -> float:
        return 6.0 * tunable.params_at(self.name, width) * share * self.unique * epochs

    def longest(self, width: int, compute: float) -> float:
        return min(MOST_EPOCHS, compute / self.cost(width, 1))

    def loss(self, width: int, epochs: float, lr: float, weight_decay: float, share: float = 1.0) -> float:
        """Infinite for a run that diverged."""
        curve = tunable.train(self.name, width, share * self.unique, epochs, lr, weight_decay)
        return float(np.nan_to_num(curve.loss.iloc[-1], nan=np.inf))


def reference(target: Target) -> pd.DataFrame:
    """Spread over three sizes that the compute suits, the last fourfold of their lengths, rate and decay."""
    rows, middle = [], target.task.widths.index(target.task.affords[0])
    for size, length, *shares in qmc.Sobol(4, seed=0).random(32):
        width = target.task.widths[middle - 1 + int(3 * size)]
        epochs = max(1, math.floor(target.longest(width, target.compute) / 4**length))
        values = [float(f"{a * (b / a) ** x:.2g}") for x, (a, b) in zip(shares, PLAUSIBLE, strict=True)]
        rows.append((width, epochs, *values, target.loss(width, epochs, *values)))
    return pd.DataFrame(rows, columns=["width", "epochs", *TUNE, "loss"])


def advised(target: Target, budget: float, most: int) -> tuple[advisor.Recommendation, pd.DataFrame]:
    name, task = target.name, target.task
    with tempfile.TemporaryDirectory() as store:
        study = advisor.Study(store, name)
        study.configure(
            unit="tokens" if task.per_row > 1 else "examples",
            flops_factor=6,
            classes=tunable.classes_of(name),
            target_unique=target.unique,
            target_compute=target.compute,
            sizes={f"w{x}": {"params": tunable.params_at(name, x), "width": x} for x in task.widths},
        )
        while run := study.ask(budget, max_runs=most, tune=TUNE, batch_size=task.batch * task.per_row):
            with run:
                study.add(tunable.train(name, unique=run.unique, epochs=run.epochs, **run.config))
        return study.recommend(), study.table()


def tpe(target: Target, budget: float, most: int, seed: int) -> float:
    """On all the data. A trial may cost a quarter of the budget; the best trial is the answer."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=5, seed=seed))
    widths, cap = [x for x in target.task.widths if target.cost(x, 1) <= budget / 4], budget / 4
    for _ in range(most):
        trial = study.ask()
        width = widths[trial.suggest_int("size", 0, len(widths) - 1)]
        epochs = trial.suggest_int("epochs", 1, MOST_EPOCHS, log=True)
        epochs = min(epochs, math.floor(target.longest(width, min(cap, budget))))
        if not epochs:
            break
        values = [float(f"{trial.suggest_float(x, *ends, log=True):.2g}") for x, ends in TUNE.items()]
        study.tell(trial, target.loss(width, epochs, *values))
        budget -= target.cost(width, epochs)
    return study.best_value


def scaled_down_grid(target: Target, budget: float, most: int) -> float:
    """Two sizes by two lengths by rates by two decays, on the share of the data that the budget buys.

    The winner is then trained on all of it.
    """
    width, _ = target.task.affords
    widths = [max(x for x in target.task.widths if x <= width / 2), width]
    cells = [(x, math.floor(target.longest(x, target.compute) / part)) for x in widths for part in (2, 6)]
    rates = np.geomspace(*TUNE["lr"], most // 8 + 2)[1:-1].round(4)
    runs = [(*cell, lr, decay) for cell, lr, decay in itertools.product(cells, rates, (0.05, 0.5))]
    share = budget / sum(target.cost(*run[:2]) for run in runs)
    return target.loss(*min(runs, key=lambda run: target.loss(*run, share)))


def score(name: str, share: float, seeds: int) -> dict[str, float]:
    target, most = Target(name), BUDGETS[share]
    grid, budget = reference(target).loss, share * target.compute
    best, _ = advised(target, budget, most)
    loss = target.loss(epochs=best.epochs, **best.config)
    losses = {
        "advisor": loss,
        "TPE": np.exp(np.mean([np.log(tpe(target, budget, most, seed)) for seed in range(seeds)])),
        "scaled-down grid": scaled_down_grid(target, budget, most),
        "median of the 32": grid.median(),
    }
    regrets = {method: 100 * math.log(x / grid.min()) for method, x in losses.items()}
    return regrets | {"interval holds": float(best.forecast.low <= loss <= best.forecast.high)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tuning", action="store_true", help="score the tasks that shaped the method")
    arguments.add_argument("--seeds", type=int, default=2, help="TPE searches to average")
    options = arguments.parse_args()
    cases = itertools.product(tunable.TUNING if options.tuning else tunable.HELD_OUT, BUDGETS)
    table = pd.DataFrame({f"{name}, {x:g}": score(name, x, options.seeds) for name, x in cases}).T
    show("Regret in percent", pd.concat([table, table.agg(["mean", "max"])]))


if __name__ == "__main__":
    main()
