"""How well a small share of a sweep's compute, spent as `advisor.plan` says, forecasts its largest runs.

The largest tenth of each grid by compute is the target, and the rest is the pool to buy from. Errors are the
RMSE of log loss at the target, averaged over grids by geometric mean.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import advisor
from advisor.data.arrays import Points
from advisor.data.curves import split_curves
from advisor.fitting.holdout import largest, repeats_data
from advisor.forecast.surface.auto.inference import belief
from advisor.forecast.surface.evidence import gather_evidence

from .options import parser, show
from .sweeps import tables

SIZES = ["params", "unique", "seen"]
SHARES = {"tenth": 0.1, "twentieth": 0.05}
BEST_PUBLISHED = {"multi-epoch": "penalty4", "single-epoch": "saturating"}


def flops(table: pd.DataFrame) -> pd.Series:
    return 6.0 * table.params * table.seen


def classes_of(grid: pd.DataFrame) -> int | None:
    return int(grid.classes.iloc[0]) if "classes" in grid else None


def planned(
    pool: pd.DataFrame, target: pd.DataFrame, budget: float, design: str = "informative"
) -> list[int]:
    """Ask for up to four runs, reveal their losses, and repeat until the budget is gone."""
    rows = {sizes: row for row, *values in pool[SIZES].itertuples() if (sizes := tuple(values))}
    bought: list[int] = []
    while (left := budget - flops(pool.loc[bought]).sum()) >= flops(pool.drop(bought)).min():
        runs = advisor.plan(
            pool.loc[bought], pool[SIZES], target[SIZES], left, 4, classes_of(pool), design=design
        )
        if not runs:
            break
        bought += [rows[run.params, run.unique, run.seen] for run in runs]
    return bought


def in_order(costs: pd.Series, budget: float) -> list[int]:
    """Every run that still fits when its turn comes."""
    bought = []
    for row, cost in costs.items():
        if cost <= budget:
            bought.append(row)
            budget -= cost
    return bought


def error(runs: pd.DataFrame, target: pd.DataFrame, law: str = "auto") -> float:
    points = Points.of(*target[SIZES].to_numpy().T)
    try:
        surface = advisor.fit(runs, law, draws=0).surface
    except advisor.NotEnoughData:  # a baseline that bought too few runs is scored on what they do say
        surface = belief(gather_evidence(split_curves(runs)), points)
    return float(np.sqrt(np.mean((surface.log_loss(points) - np.log(target.loss)) ** 2)))


def split(grid: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    held = largest(flops(grid).to_numpy())
    return grid[~held], grid[held]


def score(grid: pd.DataFrame, share: float, seeds: int, thinning: int = 0) -> dict[str, float]:
    """`thinning` seeds the removal of a few runs from the pool; 0 removes none."""
    pool, target = split(grid)
    if thinning:
        pool = pool.sample(frac=0.85, random_state=thinning).sort_index()
    costs = flops(pool)
    budget = share * costs.sum()
    shuffled = [in_order(costs.sample(frac=1, random_state=seed), budget) for seed in range(seeds)]
    ours = planned(pool, target, budget)
    return {
        "runs": len(ours),
        "plan": error(pool.loc[ours], target),
        "random": float(np.exp(np.mean([np.log(error(pool.loc[rows], target)) for rows in shuffled]))),
        "cheapest": error(pool.loc[in_order(costs.sort_values(kind="stable"), budget)], target),
        "l-shape": error(pool.loc[planned(pool, target, budget, "l-shape")], target),
    }


def whole_pool(name: str, grid: pd.DataFrame, data: Path) -> dict[str, float | str]:
    """The published law's error is an independent fitter's, where the data comes with one."""
    pool, target = split(grid)
    kind = "multi-epoch" if repeats_data(Points.of(*grid[SIZES].to_numpy().T)).any() else "single-epoch"
    law = BEST_PUBLISHED[kind]
    if (data / "baselines.csv").exists():
        errors = pd.read_csv(data / "baselines.csv", index_col=["grid", "holdout", "law"]).rmse_log
        published = errors[name, "compute", law]
    else:
        published = error(pool, target, law)
    return {"kind": kind, "published, all": published, "auto, all": error(pool, target)}


def read_grids(data: Path) -> dict[str, pd.DataFrame]:
    files = [path for path in sorted((data / "grids").glob("*.csv")) if "_fit" not in path.stem]
    return {path.stem: pd.read_csv(path).astype(dict.fromkeys(SIZES, float)) for path in files}


def small_sweeps(seeds: int, pools: int) -> None:
    """The project's own sweeps: those in auto's calibration, and those left out of it."""
    for label, folder in (("in the calibration", tables.TUNING), ("left out of it", tables.HELD_OUT)):
        rows = {}
        for name, curves in tables.read_sweeps(folder).items():
            grid = tables.end_points(curves).astype(dict.fromkeys(SIZES, float)).dropna(subset="loss")
            draws = pd.DataFrame([score(grid, SHARES["tenth"], seeds, pool) for pool in range(pools)])
            rows[name] = np.exp(np.log(draws).mean()).to_dict() | {"auto, all": error(*split(grid))}
        table = pd.DataFrame(rows).T
        means = np.exp(np.log(table).mean())
        table.loc["all"], table.loc["over the plan's"] = means, (means / means.plan).drop("runs")
        show(f"Planning with a tenth of the pool's compute, on small sweeps {label}", table)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=8, help="random orders to average")
    arguments.add_argument(
        "--pools", type=int, default=1, help="also average thinned pools, since one is noisy"
    )
    options = arguments.parse_args()
    grids = read_grids(options.data)
    whole = pd.DataFrame({name: whole_pool(name, grid, options.data) for name, grid in grids.items()}).T
    for label, share in SHARES.items():
        draws = [
            pd.DataFrame({name: score(grid, share, options.seeds, pool) for name, grid in grids.items()}).T
            for pool in range(options.pools)
        ]
        table = np.exp(sum(map(np.log, draws)) / len(draws))
        table = table.join(whole.drop(columns="kind").astype(float))
        logs = np.log(table)
        means = np.exp(pd.concat([logs.groupby(whole.kind).mean(), logs.mean().to_frame("all grids").T]))
        show(f"Error at the target with a {label} of the pool's compute", pd.concat([table, means]))
        show("Each error over the plan's", means.drop(columns=["runs", "plan"]).div(means.plan, axis=0))
    small_sweeps(options.seeds, options.pools)


if __name__ == "__main__":
    main()
