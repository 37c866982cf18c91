"""Held-out accuracy of `auto` beside the published laws, on whole and small sweeps, with an ablation.

The public grids shaped `auto`. --curves scores other sweeps' end points in their place.
"""

import itertools
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import gmean

import advisor
from advisor.api.evidence import evidence_for
from advisor.api.tables import select_runs
from advisor.data.arrays import Points
from advisor.fitting import regression
from advisor.fitting.holdout import extrapolation_holdouts, repeats_data
from advisor.forecast.surface.auto.calibration import CALIBRATION, CONSTANTS, PARTS, TRAITS
from advisor.forecast.surface.auto.inference import fit_auto
from advisor.forecast.surface.base import forecast
from advisor.laws.catalog import LAWS

from .options import grid_files, parser, show
from .sweeps.tables import end_points

SEEDS = 8
PROTOCOLS = {
    f"huber {delta}{', joint' * joint}": advisor.Protocol(delta, joint)
    for delta, joint in itertools.product((1e-3, 0.05), (False, True))
}
# The ablations that are no part of a calibration.
SWITCHED_OFF = {
    "variances fitted per study": {"SHARED_SPREAD": 1e-3, "OWN_SPREAD": 1e-3},
    "outlier handling": {"OUTLIER": 1e9},
}


def points_of(table):
    return Points.of(table.params, table.unique, table.seen)


def kind_of(table):
    return "multi-epoch" if repeats_data(points_of(table)).any() else "single-epoch"


def by_law(law, **options):
    def forecaster(fitted, held):
        fit = advisor.fit(fitted, law, metric="loss", **options)
        return fit.predict(held.params, held.unique, held.seen)

    return forecaster


def by_calibration(calibration):
    def forecaster(fitted, held):
        runs = select_runs(fitted)
        return forecast(
            fit_auto(evidence_for(runs, "auto"), runs.settings.uninformed_loss, calibration), points_of(held)
        )

    return forecaster


def score(forecaster, fitted, held):
    try:
        said = forecaster(fitted, held)
    except advisor.NotEnoughData:
        return {"error": np.nan}
    error = np.sqrt(np.mean(np.log(said.loss / held.loss) ** 2))
    return {
        "error": error,
        "coverage": np.mean((said.low < held.loss) & (held.loss < said.high)),
        "width": np.mean(np.log(said.high / said.low) / 2) / error,
        "run-length regret": regret(held, said.loss, ["params", "unique"], 3),
    }


def regret(table, forecasts, cell, fewest):
    """The real loss of each cell's lowest forecast, over the cell's best."""
    cells = [rows for _, rows in table.assign(forecast=forecasts).groupby(cell) if len(rows) >= fewest]
    regrets = [rows.loss[rows.forecast.idxmin()] / rows.loss.min() - 1 for rows in cells]
    return np.mean(regrets) if regrets else np.nan


def extrapolate(grids, forecaster):
    scores = pd.DataFrame(
        {"kind": kind_of(table), "grid": name, "holdout": axis} | score(forecaster, table[~held], table[held])
        for name, table in grids.items()
        for axis, held in extrapolation_holdouts(points_of(table)).items()
    )
    scores.loc[(scores.holdout != "params") | (scores.kind != "multi-epoch"), "run-length regret"] = np.nan
    return scores


def summarise(scores, by="kind"):
    rules = {"error": gmean, "coverage": "mean", "width": "median", "run-length regret": "mean"}
    return scores.groupby(by).agg({name: rule for name, rule in rules.items() if name in scores})


def published_laws(grids, baselines=None):
    """Each law's error by its paper's protocol, by its best one, and from the independent fitter."""
    table = {}
    for name, law in LAWS.items():
        protocols = [protocol for protocol in PROTOCOLS.values() if law.base or not protocol.joint]
        errors = [
            summarise(extrapolate(grids, by_law(name, draws=0, protocol=p))).error for p in (None, *protocols)
        ]
        table[name] = pd.concat({"paper's": errors[0], "best": pd.concat(errors, axis=1).min(axis=1)})
    table = pd.DataFrame(table)
    if baselines and baselines.exists():
        independent = pd.read_csv(baselines).pivot_table("rmse_log", "kind", "law", gmean)
        table = pd.concat([table, pd.concat({"independent": independent})])
    return table.swaplevel().sort_index().T


def few_runs(table, count, seed):
    """Random rows from outside the compute holdout, and that holdout."""
    held = extrapolation_holdouts(points_of(table))["compute"]
    return table[~held].sample(min(count, (~held).sum()), random_state=seed), table[held]


def small_sweeps(grids):
    rows = []
    for (name, table), count, seed in itertools.product(grids.items(), (6, 8, 12, 24), range(SEEDS)):
        sweeps = {kind_of(table): table}
        if kind_of(table) == "multi-epoch":
            sizes = table.unique.value_counts()
            if len(rich := sizes.index[sizes >= 1.2 * count]):
                sweeps["a single unique"] = table[table.unique == rich[seed % len(rich)]]
        for kind, sweep in sweeps.items():
            rows.append(
                {"kind": kind, "grid": name, "runs": count}
                | score(by_law("auto"), *few_runs(sweep, count, seed))
            )
    return summarise(pd.DataFrame(rows).drop(columns="run-length regret").dropna(), ["kind", "runs"])


def choice_from_twelve(grids):
    regrets = {}
    for law, (name, table) in itertools.product(("auto", "penalty1"), grids.items()):
        if kind_of(table) == "multi-epoch":
            picks = [by_law(law, draws=0)(few_runs(table, 12, seed)[0], table).loss for seed in range(SEEDS)]
            regrets[name, law] = np.mean([regret(table, forecasts, "unique", 8) for forecasts in picks])
    table = pd.Series(regrets).unstack()
    return pd.concat([table, table.mean().to_frame("mean").T])


def regression_sweep(file):
    """Whole curves in; the end points of the largest runs out."""
    curves = pd.read_csv(file)
    ends = curves.sort_values("seen").groupby("run").tail(1)
    rows = []
    for (axis, held), law in itertools.product(
        extrapolation_holdouts(points_of(ends)).items(), ("auto", "penalty4")
    ):
        rest = ends.run[~held]
        for count, seed in [(len(rest), 0), *((count, seed) for count in (6, 8) for seed in range(SEEDS))]:
            fitted = curves[curves.run.isin(rest.sample(count, random_state=seed))]
            label = {"law": law, "runs": "all" if count == len(rest) else str(count), "holdout": axis}
            rows.append(label | score(by_law(law), fitted, ends[held]))
    return summarise(pd.DataFrame(rows).drop(columns="run-length regret"), ["law", "runs"])


def ablations():
    def fixing(**means):
        priors = CALIBRATION.priors.copy()
        for name, mean in means.items():
            priors[CONSTANTS.index(name)] = mean, *[0] * (len(TRAITS) - 1), 1e-6
        return replace(CALIBRATION, priors=priors)

    def dropping(*parts):
        return replace(CALIBRATION, amplitudes=CALIBRATION.amplitudes * ~np.isin(list(PARTS), parts)[:, None])

    return {
        "nothing removed": CALIBRATION,
        "overfitting term": fixing(exposure=-40),
        "capacity limit": fixing(capacity=40),
        "steps term": fixing(steps=-40),
        "falling worth of repeats": fixing(reuse=20),
        "coupling k": fixing(k=0),
        "priors (5x wider)": replace(CALIBRATION, priors=CALIBRATION.priors * [*[1] * len(TRAITS), 5]),
        "whole residual process": dropping(*PARTS),
        **{f"residual part: {part}": dropping(part) for part in PARTS},
    }


def spoiled(fitted, held):
    """`auto` when one run in twelve is 8% to 120% too high."""
    rng = np.random.default_rng(0)
    factor = np.where(rng.random(len(fitted)) < 1 / 12, np.exp(rng.uniform(0.08, 0.8, len(fitted))), 1)
    return by_law("auto")(fitted.assign(loss=fitted.loss * factor), held)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--brief", action="store_true", help="leave out small sweeps and the ablation")
    arguments.add_argument(
        "--curves", type=Path, nargs="+", default=[], help="score these sweeps' end points"
    )
    options = arguments.parse_args()
    grids = {file.stem: pd.read_csv(file) for file in grid_files(options.data)}
    if options.curves:
        grids = {file.stem: end_points(pd.read_csv(file)) for file in options.curves}
    scores, laws = (
        extrapolate(grids, by_law("auto")),
        published_laws(grids, None if options.curves else options.data / "baselines.csv"),
    )
    show("auto: error by holdout", scores.pivot_table("error", ["kind", "grid"], "holdout"))
    show("Published laws: error", laws)
    best = laws.min().groupby(level=0).min()
    show(
        "auto", summarise(scores).assign(**{"best published": best, "times better": lambda x: best / x.error})
    )
    show("Size and length from 12 runs: regret", choice_from_twelve(grids))
    if options.brief:
        return
    show("auto with spoiled runs", summarise(extrapolate(grids, spoiled)))
    show("auto on small sweeps, scored on the compute holdout", small_sweeps(grids))
    if (file := options.data / "curves" / "inpaint_mse.csv").exists():
        show("The regression sweep", regression_sweep(file))
    errors = {name: summarise(extrapolate(grids, by_calibration(x))).error for name, x in ablations().items()}
    for name, constants in SWITCHED_OFF.items():
        with patch.multiple(regression, **constants):
            errors[name] = summarise(extrapolate(grids, by_law("auto"))).error
    show("Ablation: error without each part", pd.DataFrame(errors).T)


if __name__ == "__main__":
    main()
