"""How well the advisor chooses learning rate, weight decay, batch size and dropout for a large run.

Scores the public sweeps in --data, which shaped the priors, and the test sweeps of
`benchmarks.sweeps.hyperparameters`, which shaped nothing; those are trained first if they are missing.
Regret is the log of a choice's loss over the best that was trained, capped at 0.25, in percent.
"""

import time
from pathlib import Path

import numpy as np
import pandas as pd

import advisor

from . import planning
from .options import OUTPUT, parser, show

TRAINED = OUTPUT / "hyperparameters"
SIZES = ["params", "unique", "seen"]
MOST_REGRET, TUNED_CELL, FEW_RUNS = 0.25, 8, 40
# In runs of the target: the advisor's budgets, and the tuners'.
BUDGETS, TUNER_BUDGETS = (0.5, 1, 2, 4), (1, 2, 2.5, 5, 10, 20)
MOST_RUNS, AT_A_TIME = 48, 8
# The targets on qin: its largest tuned model, once each with fresh, repeated and over-repeated data.
QIN_TARGETS = [(474022912, 1850e6, 4), (474022912, 740e6, 16), (474022912, 370e6, 32)]


def read_curves(path: Path) -> pd.DataFrame:
    return pd.read_csv(path).astype(dict.fromkeys(SIZES, float))


def ends(curves: pd.DataFrame) -> pd.DataFrame:
    finished = curves[curves.seen == curves.planned] if "planned" in curves else curves
    return finished.reset_index(drop=True)


def read_sweeps(folder: Path) -> dict[str, pd.DataFrame]:
    files = sorted((folder / "settings").glob("*.csv.gz"))
    return {file.name.removesuffix(".csv.gz"): ends(read_curves(file)) for file in files}


def config_of(runs: pd.DataFrame) -> dict[str, np.ndarray]:
    return {x.removeprefix("config."): runs[x].to_numpy(float) for x in runs if x.startswith("config.")}


def places(runs: pd.DataFrame) -> np.ndarray:
    """Hyperparameters on the scales that a tuner would search."""
    scaled = [
        x / 0.15 if name == "dropout" else np.log(x + 1e-9 + 0.003 * (x == 0))
        for name, x in config_of(runs).items()
    ]
    return np.transpose(scaled)


def work(runs: pd.DataFrame) -> pd.Series:
    return runs.params * runs.seen


def regrets(runs: pd.DataFrame) -> pd.Series:
    above = np.log(runs.loss / runs.groupby(SIZES).loss.transform("min"))
    return 100 * above.fillna(MOST_REGRET).clip(upper=MOST_REGRET)


def regret_of(runs: pd.DataFrame, scores: np.ndarray) -> float:
    """Of the run with the lowest score in each cell, on average."""
    return float(regrets(runs)[runs.assign(score=scores).groupby(SIZES).score.idxmin()].mean())


def forecast(known: pd.DataFrame, runs: pd.DataFrame):
    return advisor.fit(known).predict(*runs[SIZES].to_numpy().T, config=config_of(runs))


def copying(known: pd.DataFrame, runs: pd.DataFrame) -> np.ndarray:
    """Each run's distance from the best hyperparameters of the nearest cell among the most fully tuned."""
    count = known.groupby(SIZES).loss.transform("size")
    tuned = known[count >= min(TUNED_CELL, count.max())].dropna(subset="loss")
    best = tuned.loc[tuned.groupby(SIZES).loss.idxmin()]
    apart = np.log(runs[SIZES].to_numpy())[:, None] - np.log(best[SIZES].to_numpy())
    return ((places(runs) - places(best)[(apart**2).sum(axis=2).argmin(axis=1)]) ** 2).sum(axis=1)


def split(sweep: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The cheaper runs, and the costliest quarter of the tuned cells."""
    tuned = sweep[sweep.groupby(SIZES).loss.transform("size") >= TUNED_CELL]
    held = tuned[work(tuned) >= work(tuned.drop_duplicates(SIZES)).quantile(0.75)]
    return sweep[work(sweep) < work(held).min()], held


def held_out(sweep: pd.DataFrame, seeds: int) -> dict[str, float]:
    cheaper, held = split(sweep)
    few = [cheaper.sample(FEW_RUNS, random_state=seed) for seed in range(seeds)]
    scores = {}
    for label, samples in (("all", [cheaper]), (str(FEW_RUNS), few)):
        found = [(known, forecast(known, held)) for known in samples]
        scores |= {
            f"ours, {label}": np.mean([regret_of(held, x.loss) for _, x in found]),
            f"copying, {label}": np.mean([regret_of(held, copying(known, held)) for known, _ in found]),
            f"covered, {label}": 100 * np.mean([held.loss.between(x.low, x.high) for _, x in found]),
        }
    return scores


def advised(pool: pd.DataFrame, target: pd.DataFrame, budget: float) -> float:
    """From no runs: plan, reveal the losses, and repeat until the budget is gone; then choose."""
    columns = SIZES + [name for name in pool if name.startswith("config.")]
    rows = {tuple(values): row for row, *values in pool[columns].itertuples()}
    settings = advisor.Settings(flops_factor=1.0)
    bought: list[int] = []
    while len(bought) < MOST_RUNS:
        left = budget * work(target).iloc[0] - work(pool.loc[bought]).sum()
        if left < work(pool.drop(bought)).min():
            break
        options = {"max_runs": MOST_RUNS - len(bought), "settings": settings}
        runs = advisor.plan(pool.loc[bought], pool[columns], target[SIZES][:1], left, AT_A_TIME, **options)
        if not runs:
            break
        bought += [rows[run.params, run.unique, run.seen, *run.config.values()] for run in runs]
    return regret_of(target, forecast(pool.loc[bought], target).loss)


def tuner(curves: pd.DataFrame, method: str, seed: int) -> dict[float, float]:
    """The best run's regret at each budget. A proposal trains the nearest run, and repeats are free."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    target = ends(curves)
    where, regret = places(target), regrets(target)
    history = {run: rows.sort_values("seen") for run, rows in curves.groupby("run")}
    sampler = (optuna.samplers.RandomSampler if method == "random" else optuna.samplers.TPESampler)(seed=seed)
    longest = max(map(len, history.values()))
    pruner = (
        optuna.pruners.HyperbandPruner(1, longest) if "Hyperband" in method else optuna.pruners.NopPruner()
    )
    study = optuna.create_study(sampler=sampler, pruner=pruner, study_name=f"seed {seed}")
    paid, best, found = np.zeros(len(target)), 100 * MOST_REGRET, {}
    for _ in range(3 * max(TUNER_BUDGETS) * (2 if "Hyperband" in method else 1)):
        trial = study.ask()
        asked = [trial.suggest_float(str(axis), x.min(), x.max()) for axis, x in enumerate(where.T)]
        row = int(((where - asked) ** 2).sum(axis=1).argmin())
        rows, pruned = history[target.run[row]], False
        for step, (seen, loss) in enumerate(zip(rows.seen, rows.loss.fillna(np.inf), strict=True), 1):
            paid[row] = max(paid[row], seen / target.seen[row])
            trial.report(loss, step)
            if pruned := step < len(rows) and trial.should_prune():
                break
        found |= {x: best for x in TUNER_BUDGETS if x not in found and paid.sum() > x + 1e-9}
        if len(found) == len(TUNER_BUDGETS):
            break
        study.tell(trial, *((None, optuna.trial.TrialState.PRUNED) if pruned else (loss,)))
        best = best if pruned else min(best, regret[row])
    return dict.fromkeys(TUNER_BUDGETS, best) | found


def end_to_end(sweep: pd.DataFrame, curves: pd.DataFrame, seeds: int) -> dict[tuple[str, float], float]:
    """`curves` are the target's. The advisor may buy only cheaper runs, of which each seed hides a few."""
    target = ends(curves)
    cheaper = sweep[work(sweep) < work(target).iloc[0]]
    pools = [cheaper.sample(frac=0.85, random_state=seed).sort_index() for seed in range(seeds)]
    scores = {("advisor", x): np.mean([advised(pool, target, x) for pool in pools]) for x in BUDGETS}
    for method in ("TPE", *(["TPE + Hyperband"] if len(curves) > len(target) else []), "random"):
        found = pd.DataFrame([tuner(curves, method, seed) for seed in range(5 * seeds)]).mean()
        scores |= {(method, budget): value for budget, value in found.items()}
    return scores


def targets(sweeps: dict[str, pd.DataFrame], trained: Path):
    for name, sweep in sweeps.items():
        if name == "qin":
            for params, unique, epochs in QIN_TARGETS:
                rows = sweep[(sweep[SIZES] == [params, unique, unique * epochs]).all(axis=1)]
                yield f"qin, {epochs} epochs", sweep, rows
        elif (path := trained / "targets" / f"{name}.csv.gz").exists():
            yield name, sweep, read_curves(path)


def speed(sweep: pd.DataFrame) -> pd.DataFrame:
    def seconds(call):
        started = time.process_time()
        call()
        return time.process_time() - started

    fit, unique = advisor.fit(sweep), sweep["unique"].median()
    calls = {
        "fit": lambda: advisor.fit(sweep),
        "recommend": lambda: fit.recommend(unique, work=work(sweep).max()),
    }
    return pd.DataFrame(
        {"CPU seconds": {name: min(seconds(call) for _ in range(3)) for name, call in calls.items()}}
    )


def plot(table: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    groups = {
        "OLMo on Dolma (shaped the priors)": table.filter(like="qin"),
        "Small sweeps that shaped nothing": table.filter(like="test_"),
    }
    colours = {"advisor": "#0072b2", "TPE": "#d55e00", "TPE + Hyperband": "#e69f00", "random": "#222222"}
    for axes, (title, columns) in zip(figure.subplots(1, 2), groups.items(), strict=True):
        for method, line in columns.mean(axis=1).dropna().groupby(level=0, sort=False):
            style = ":" if method == "random" else "o-"  # TPE's first ten trials are random ones
            axes.plot(line.droplevel(0), style, label=method, color=colours[method], markersize=4)
        axes.set(
            xscale="log",
            title=title,
            xlabel="compute spent, in runs of the target",
            ylabel="loss given up, %",
        )
        axes.set_xticks((0.5, 1, 2, 5, 10, 20), ("0.5", "1", "2", "5", "10", "20"))
        axes.set_ylim(bottom=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    from .sweeps.hyperparameters import SWEEPS, train_missing

    arguments = parser(__doc__)
    arguments.add_argument("--trained", type=Path, default=TRAINED, help="where trained sweeps are kept")
    arguments.add_argument(
        "--seeds", type=int, default=3, help="of the advisor; tuners get five times as many"
    )
    arguments.add_argument("--plot", type=Path, default=OUTPUT / "hyperparameters.png")
    options = arguments.parse_args()
    tests = [name for name in SWEEPS if name.startswith("test_")]
    train_missing(tests, options.trained)
    sweeps = read_sweeps(options.data) | {
        x: runs for x, runs in read_sweeps(options.trained).items() if x in tests
    }
    scores = pd.DataFrame({name: held_out(sweep, 6) for name, sweep in sweeps.items()}).T
    scores.loc["mean of the tests"] = scores.loc[tests].mean()
    show("Held-out cells: regret, and the share of losses inside 90% intervals", scores)
    found = {name: end_to_end(*tables, options.seeds) for name, *tables in targets(sweeps, options.trained)}
    table = pd.DataFrame(found)
    means = {f"mean, {kind}": table.filter(like=kind).mean(axis=1) for kind in ("qin", "test")}
    show("End to end: regret by method and compute, in runs of the target", table.assign(**means))
    options.plot.parent.mkdir(parents=True, exist_ok=True)
    plot(table, options.plot)
    planning.small_sweeps(options.seeds, options.seeds)
    largest = max(sweeps.values(), key=len)
    show(f"Speed on {len(largest)} runs", speed(largest))


if __name__ == "__main__":
    main()
