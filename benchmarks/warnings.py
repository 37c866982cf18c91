"""Score the warnings on real curves beside EarlyStopping, by the method in docs/measurements.md."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import advisor
from advisor import Verdict
from advisor.advice.stopping.hindsight import Outcome
from advisor.api.replay import in_turn
from advisor.api.tables import load_runs
from advisor.data.curves import Curve
from advisor.data.settings import TOLERANCE
from advisor.forecast.curve.outlook import shipped_weights

from . import options
from .advised_runs import AdvisedRun, using
from .sweeps.tables import HELD_OUT, TUNING, files_in
from .training.simulated_runs import simulated

PATIENCES = (1, 2, 3, 5, 7, 10, 15, 10**9)
TOLERANCES = (0.001, 0.002, 0.003, TOLERANCE, 0.006, 0.008, 0.012)


def advised(path: Path) -> list[AdvisedRun]:
    runs = load_runs(pd.read_csv(path).drop(columns=["recipe", "score"], errors="ignore"))
    return [AdvisedRun.of(curve, study) for curve, study in in_turn(runs)]


def stopping(run: AdvisedRun) -> dict[str, float]:
    loss, outcome = run.curve.loss, run.outcome(lambda advice: advice.should_stop)
    alarm = run.first(lambda advice: advice.verdict == Verdict.COUNTERPRODUCTIVE)
    told = run.first(lambda advice: advice.early_word)
    overfits = np.median(loss[-3:]) > 1.05 * loss.min()
    leaves_band = np.flatnonzero(loss <= 1.05 * loss.min())[-1] + 1
    return {
        "regret": outcome.regret,
        "waste": outcome.waste,
        "wrong stops": outcome.wrong,
        "false alarms": alarm is not None and loss.min() < 0.99 * loss[: alarm + 1].min(),
        "caught": (alarm is not None and alarm <= leaves_band) if overfits else np.nan,
        "lifted": run.lifted,
        "told in time": (told is not None and told <= loss.argmin()) if overfits else np.nan,
        "told wrongly": told is not None and loss[-1] <= 1.005 * loss.min(),
    }


def power_law(curve: Curve, rows: int) -> float:
    """The final loss by floor + amplitude * seen^-exponent, fitted to the run's own rows."""
    progress, loss = curve.seen[:rows] / curve.planned, curve.loss[:rows]
    fits = []
    for exponent in np.geomspace(0.05, 3, 40) if rows > 2 else [0.5]:
        terms = np.c_[np.ones(rows), progress**-exponent] / loss[:, None]
        constants = np.linalg.lstsq(terms, np.ones(rows))[0]
        fits.append((np.square(terms @ constants - 1).sum(), constants.sum()))
    final = min(fits)[1]
    return final if final > 0 else loss[-1]


def final_loss(runs: list[AdvisedRun]) -> dict[str, float]:
    rows = []
    for run in runs:
        curve = run.curve
        shown = max(1, int(np.searchsorted(curve.seen, curve.planned / 4, "right")))
        last, truth, final = curve.loss[shown - 1], curve.loss[-1], run.advice[shown - 1].final
        errors = np.log(np.array([final.loss if final else last, last, power_law(curve, shown)]) / truth)
        interval = (
            (final.low <= truth <= final.high, np.log(final.high / final.low) / 2) if final else (0, np.nan)
        )
        rows.append((*errors, *interval))
    table = np.array(rows)
    ours, carried, fitted = np.sqrt(np.mean(table[:, :3] ** 2, axis=0))
    return {
        "error": ours,
        "below last loss": carried / ours,
        "below power law": fitted / ours,
        "coverage": table[:, 3].mean(),
        "width": np.nanmean(table[:, 4]) / ours,
    }


def trade_off(files: dict[str, list[AdvisedRun]], outcome, settings) -> pd.DataFrame:
    """Regret and waste in percent, for each setting of a rule."""

    def mean(runs, setting):
        return np.mean([(x.regret, x.waste) for x in (outcome(run, setting) for run in runs)], axis=0)

    rows = [np.mean([mean(runs, setting) for runs in files.values()], axis=0) for setting in settings]
    return 100 * pd.DataFrame(rows, settings, ["regret", "waste"])


def by_patience(run: AdvisedRun, patience: int) -> Outcome:
    return run.judged.by_patience(patience)


def by_tolerance(run: AdvisedRun, tolerance: float) -> Outcome:
    return run.with_tolerance(tolerance)


def score(title: str, files: dict[str, list[AdvisedRun]]) -> pd.Series:
    stops = {
        name: 100 * pd.DataFrame(map(stopping, runs), dtype=float).mean() for name, runs in files.items()
    }
    stops = pd.DataFrame(stops).T
    stops.loc["mean"] = stops.mean()
    options.show(f"{title}: stopping, in percent", stops.round(2))
    finals = pd.DataFrame({name: final_loss(runs) for name, runs in files.items()}).T
    summary = np.exp(np.log(finals.iloc[:, :3]).mean())
    finals.loc["mean"] = [*summary, finals["coverage"].mean(), finals["width"].median()]
    options.show(f"{title}: final loss, forecast a quarter of the way through", finals.round(3))
    return stops.loc["mean"]


def draw(baseline: pd.DataFrame, ours: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    baseline = baseline.loc[3:15]
    axes.plot(baseline.regret, baseline.waste, "o-", color="#777777", label="EarlyStopping, by patience")
    axes.plot(ours.regret, ours.waste, "o-", color="#0b62a4", label="advisor, by tolerance")
    for table, label in ((baseline, str), (ours, lambda x: f"{x:.1%}" + " (default)" * (x == TOLERANCE))):
        for setting, row in table.iterrows():
            axes.annotate(label(setting), row, xytext=(6, 4), textcoords="offset points", fontsize=9)
    axes.set(xlabel="Regret: loss given up (%)", ylabel="Waste: share of the run (%)", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


def timings() -> pd.DataFrame:
    """Milliseconds for `advise` on a DataFrame. The first call with a fit also asks the surface."""
    study = pd.concat(
        [simulated(1).drop(columns="score").assign(run=lambda x, n=n: x.run + f"-{n}") for n in range(4)]
    )
    rows = {}
    for points in (200, 10_000, 100_000):
        fit, seen = advisor.fit(study), np.linspace(0, study.planned.iloc[-1] / 2, points + 1)[1:]
        loss = (1 + (seen / seen[-1] + 0.1) ** -0.3) * np.random.default_rng(0).lognormal(0, 0.003, points)
        run = study.iloc[[-1] * points].assign(run="new", seen=seen, loss=loss, train_loss=0.9 * loss)
        spent = []
        for _ in range(21):
            start = time.perf_counter()
            advisor.advise(run, fit)
            spent.append(1e3 * (time.perf_counter() - start))
        rows[f"{points} points"] = {"first call": spent[0], "median": np.median(spent)}
    return pd.DataFrame(rows).T


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("--plot", type=Path, help="where to draw regret against waste on held-out sweeps")
    parser.add_argument("--tuning", action="store_true", help="score the tuning sweeps, not those held out")
    parser.add_argument(
        "--weights", type=Path, help="weights from training.forecaster, in place of those shipped"
    )
    arguments = parser.parse_args()
    weights = dict(np.load(arguments.weights)) if arguments.weights else shipped_weights()
    threadpool_limits(1)
    with using(weights):
        report(arguments)


def report(arguments) -> None:
    folder, name = (TUNING, "tuning sweeps") if arguments.tuning else (HELD_OUT, "held-out sweeps")
    sweeps = [path for stem, path in files_in(folder).items() if not stem.endswith("_once")]
    for title, paths in {
        "curves, which the networks were trained on": sorted(arguments.data.glob("curves/*.csv")),
        name: sweeps,
        "more_curves": sorted(arguments.data.glob("more_curves/*.csv")),
    }.items():
        if not (files := {path.name.partition(".")[0]: advised(path) for path in paths}):
            continue
        mean = score(title, files)
        baseline, ours = trade_off(files, by_patience, PATIENCES), trade_off(files, by_tolerance, TOLERANCES)
        options.show(
            "EarlyStopping by patience, in percent", baseline.rename({PATIENCES[-1]: "never"}).T.round(2)
        )
        options.show("The advisor by tolerance, in percent", ours.T.round(2))
        theirs = np.interp(mean.regret, baseline.regret[::-1], baseline.waste[::-1])
        print(
            f"\nAt our regret EarlyStopping wastes {theirs:.1f}%, which is {theirs / mean.waste:.2f}x ours."
        )
        if arguments.plot and paths == sweeps:
            draw(baseline, ours, arguments.plot)
    options.show("advise, in ms", timings())


if __name__ == "__main__":
    main()
