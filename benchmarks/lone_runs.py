"""Score the advice on runs with no study, each by weights that never saw its person or task.

Beside it stand patience and gradient-boosted trees on plain features. The method is in docs/measurements.md.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from advisor import Verdict
from advisor.advice.stopping.hindsight import Judged, Outcome
from advisor.advice.stopping.verdict import FEWEST_VALIDATIONS
from advisor.data.curves import Curve

from . import options
from .advised_runs import AdvisedRun, using
from .training import corpus, examples, first_network, forecaster

PATIENCES = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 10**9)
# Regret is capped at these, in log loss and in a score's range.
LOSS_CAP, SCORE_CAP = 0.25, 0.1
# The trees stop a run once they expect less gain than this, which gives about the advisor's regret.
TREES_STOP = 0.004


def plain_features(judged: Judged) -> np.ndarray:
    curve, values = judged.curve, pd.Series(judged.values).ffill()
    gap = np.log(curve.loss / (np.nan if curve.train_loss is None else curve.train_loss.clip(1e-6)))
    rate = (
        np.full(len(values), np.nan) if curve.lr is None else curve.lr / np.fmax.accumulate(curve.lr + 1e-12)
    )
    rows, behind = np.arange(len(values)), values - values.cummin()
    columns = [
        curve.seen / curve.planned,
        rows,
        curve.seen / curve.unique,
        rate,
        behind,
        values - values[0],
        gap,
    ]
    columns += [
        rows - np.maximum.accumulate(np.where(behind == 0, rows, 0)),
        rows * 0 + (curve.schedule == "constant"),
    ]
    for series in (values.to_numpy(), np.log(curve.loss), gap):
        columns += [series - series[np.maximum(rows - lag, 0)] for lag in (1, 2, 4, 8)]
        columns += [
            series - series[rows // 2],
            np.abs(np.diff(series, prepend=series[0])).cumsum() / (rows + 1),
        ]
    return np.column_stack(columns)


class Trees:
    """The simple learned baseline: the gain still to come, and the final change."""

    def __init__(self, curves: list[Curve]) -> None:
        runs = [Judged.of(curve) for curve in curves]
        inputs = np.concatenate([plain_features(run) for run in runs])
        weight = np.concatenate([np.full(len(run.values), 1 / len(run.values)) for run in runs])
        best = [np.fmin.accumulate(run.values) for run in runs]
        gain = np.concatenate(
            [np.minimum(x - x[-1], cap_for(run)) for x, run in zip(best, runs, strict=True)]
        )
        change = np.concatenate([run.values[-1] - run.values for run in runs])
        known = np.isfinite(gain + change)
        self.gain, self.change = (
            HistGradientBoostingRegressor(loss, min_samples_leaf=60, random_state=0).fit(
                inputs[known], x[known], weight[known]
            )
            for loss, x in (("poisson", gain), ("absolute_error", change))
        )

    def predict(self, runs: list[Judged]) -> list[np.ndarray]:
        inputs = np.concatenate([plain_features(run) for run in runs])
        said = np.array([self.gain.predict(inputs), self.change.predict(inputs)])
        return np.split(said, np.cumsum([len(run.values) for run in runs])[:-1], axis=1)


def cap_for(run: Judged) -> float:
    return SCORE_CAP if run.score_name else LOSS_CAP


def figures(run: AdvisedRun, trees: np.ndarray) -> dict[str, float]:
    curve, judged, values = run.curve, run.judged, run.judged.values
    progress, best = curve.seen / curve.planned, np.fmin.accumulate(values)

    def stop(name: str, outcome: Outcome) -> dict[str, float]:
        regret = min(outcome.regret if judged.score_name else np.log1p(outcome.regret), cap_for(judged))
        return {f"{name} regret": regret, f"{name} saved": outcome.saved, f"{name} wrong": outcome.wrong}

    by_trees = (
        np.append(trees[0, FEWEST_VALIDATIONS - 1 : -1] < TREES_STOP, True).argmax() + FEWEST_VALIDATIONS - 1
    )
    row = stop("our", run.outcome(lambda advice: advice.should_stop)) | stop(
        "trees", judged.outcome(by_trees)
    )
    for patience in PATIENCES:
        row |= stop(str(patience), judged.by_patience(patience))
    told, rise = run.first(lambda advice: advice.early_word), values[-1] - best[-1]
    alarms = np.array([advice.verdict == Verdict.COUNTERPRODUCTIVE for advice in run.advice])
    row |= {"alarm at a best": (alarms & (values == best)).any()}
    if any(advice.should_stop for advice in run.advice[:-2]):
        row["lifted"] = run.lifted
    if told is not None:
        row["told wrongly"] = rise <= np.log(1.01)
    if progress[np.nanargmin(values)] <= 1 / 3 and rise > np.log(1.1):
        row["told in time"] = told is not None and progress[told] <= 0.6
    shown = max(1, int(np.searchsorted(progress, 0.25, "right")))
    if progress[-1] > 0.7 and shown < len(values) - 1 and np.isfinite(values[[shown, -1]]).all():
        advice, logged = run.advice[shown], curve.score if judged.score_name else curve.loss
        final = (advice.score and advice.score.final) if judged.score_name else advice.final
        scale = (lambda x: x) if judged.score_name else np.log
        row |= {
            "error": abs(scale(final.loss if final else logged[shown]) - scale(logged[-1])),
            "carried": abs(values[-1] - values[shown]),
            "trees error": abs(values[-1] - values[shown] - trees[1, shown]),
            "covered": bool(final and final.low <= logged[-1] <= final.high),
            "half-width": (scale(final.high) - scale(final.low)) / 2 if final else np.nan,
        }
    return row


def summary(runs: pd.DataFrame) -> pd.Series:
    mean = runs.drop(columns=["file", "fold"]).astype(float).mean()
    regrets, saved = ([mean[f"{patience} {x}"] for patience in PATIENCES[::-1]] for x in ("regret", "saved"))
    patience = {name: np.interp(mean[f"{name} regret"], regrets, saved) for name in ("our", "trees")}
    shares = [
        "our regret",
        "our wrong",
        "our saved",
        "lifted",
        "alarm at a best",
        "told wrongly",
        "told in time",
        "covered",
        "trees regret",
    ]
    percent = 100 * mean.reindex(shares).rename(lambda name: name.removeprefix("our "))
    with np.errstate(divide="ignore", invalid="ignore"):
        others = {
            "saved by patience": 100 * patience["our"],
            "saved, x patience": mean["our saved"] / patience["our"],
            "final, x below last": mean["carried"] / mean["error"],
            "half-width, x error": mean["half-width"] / mean["error"],
            "trees saved, x patience": mean["trees saved"] / patience["trees"],
            "trees final, x below last": mean["carried"] / mean["trees error"],
        }
    ordered = [pd.Series({"runs": len(runs)}), percent, pd.Series(others)]
    return pd.concat(ordered).sort_index(key=lambda names: names.str.startswith("trees"), kind="stable")


def show(title: str, runs: pd.DataFrame) -> None:
    table = pd.DataFrame({file: summary(part) for file, part in runs.groupby("file")})
    finals = table.index.str.contains("below last")
    table["all"] = summary(runs).mask(finals, np.exp(np.log(table[finals]).mean(axis=1)))
    options.show(f"{title}; shares are in percent", table.round(2))


def score_split(
    left_out: list[corpus.Group], others: list[corpus.Group], weights, scored: bool
) -> list[dict]:
    def curves(group: corpus.Group) -> list[Curve]:
        if scored:
            return [curve for curve in group.curves if curve.score is not None]
        return [replace(curve, score=None, score_name=None) for curve in group.curves]

    with using(weights):
        runs = [(group, AdvisedRun.of(curve)) for group in left_out for curve in curves(group)]
    if not runs:
        return []
    trees = Trees([curve for group in others for curve in curves(group)]).predict(
        [run.judged for _, run in runs]
    )
    return [
        {"file": group.source, "fold": group.fold} | figures(run, said)
        for (group, run), said in zip(runs, trees, strict=True)
    ]


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("--practice", type=Path, default=forecaster.PRACTICE)
    parser.add_argument(
        "--whole-files", action="store_true", help="leave out a file at a time, not a quarter of its groups"
    )
    arguments = parser.parse_args()
    threadpool_limits(1)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    groups, _ = corpus.read(arguments.data, arguments.practice)
    rows, lone = first_network.rows_of(examples.studies(groups)), [x for x in groups if x.fold is not None]
    key = "source" if arguments.whole_files else "fold"
    results = {False: [], True: []}
    for split in sorted({getattr(group, key) for group in lone}):
        code = list(first_network.SHARES).index(split) if arguments.whole_files else split
        weights = first_network.train(rows, getattr(rows, key) == code)
        left_out, others = ([x for x in lone if (getattr(x, key) == split) == side] for side in (True, False))
        for scored, found in results.items():
            found += score_split(left_out, others, weights, scored)
    for scored, found in results.items():
        title, runs = "By the score" if scored else "By the loss", pd.DataFrame(found)
        show(f"{title}, every group left out in turn", runs)
        show(f"{title}, the groups that shaped no choice", runs[runs.fold == 0])


if __name__ == "__main__":
    main()
