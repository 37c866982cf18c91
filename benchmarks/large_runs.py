"""Score the forecasts, stops and off-track warnings on real pretraining runs; see docs/measurements.md.

The shipped weights were trained on these files. For a fair figure, give as --weights those that
`benchmarks.training.forecaster --without FILE --out PATH` makes.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from advisor import Advice
from advisor.advice.stopping.hindsight import Judged
from advisor.advice.stopping.judge import judge
from advisor.advice.stopping.study_forecast import StudyForecast
from advisor.api.replay import in_turn
from advisor.api.tables import load_runs
from advisor.data.curves import Curve, rows_of, split_curves
from advisor.forecast.curve.outlook import shipped_weights

from . import options
from .advised_runs import using

FILES = {
    "olmo_ladder": "large/olmo_ladder.csv.gz",
    "schedules_124m": "large/schedules_124m.csv.gz",
    "multipower_schedules": "more_curves/multipower_schedules.csv",
    "datablations_c4": "curves/datablations_c4.csv",
}
# A run is judged at this many of its validations.
CHECKS = 40
EARLIER_RUNS, FAULT = 4, 1.02


def at(curve: Curve, share: float, study: StudyForecast | None = None) -> Advice:
    rows = max(1, int(curve.seen.searchsorted(share * curve.planned, "right")))
    return judge(rows_of(curve, slice(rows)), study)


def along(curve: Curve, study: StudyForecast | None = None, until: float = 1.0):
    rows = np.unique(np.linspace(0, len(curve.seen) - 1, CHECKS).round().astype(int))
    for row in rows[curve.seen[rows] <= until * curve.planned]:
        yield row, judge(rows_of(curve, slice(row + 1)), study)


def is_healthy(curve: Curve) -> bool:
    return curve.finished and curve.loss[-1] < 1.01 * curve.loss.min()


def scored(final, curve: Curve, name: str) -> dict[str, float]:
    return {
        f"{name} error": abs(np.log(final.loss / curve.loss[-1])),
        f"{name} half-width": np.log(final.high / final.low) / 2,
        f"{name} covered": final.low <= curve.loss[-1] <= final.high,
    }


def given_up(curve: Curve, said) -> float:
    return Judged.of(curve).outcome(next((row for row, advice in said if advice.should_stop), -1)).regret


def first_runs(table: pd.DataFrame) -> pd.Series:
    rows = [
        scored(at(curve, 0.25).final, curve, "25%") | {"given up": given_up(curve, along(curve))}
        for curve in filter(is_healthy, split_curves(table))
    ]
    return 100 * pd.DataFrame(rows).mean()


def with_fault(curve: Curve) -> Curve:
    factor = FAULT ** ((curve.seen / curve.planned - 0.2) / 0.05).clip(0, 1)
    return replace(curve, loss=curve.loss * factor)


def in_a_study(table: pd.DataFrame) -> pd.Series:
    rows = []
    for curve, study in list(in_turn(load_runs(table)))[EARLIER_RUNS:]:
        if not (is_healthy(curve) and study and study.final):
            continue
        row = scored(study.final, curve, "before")
        for share in (0.1, 0.25, 0.5):
            row |= scored(at(curve, share, study).final, curve, f"{share:.0%}")
        sound, faulty = list(along(curve, study)), [x for _, x in along(with_fault(curve), study, 0.5)]
        row["given up"] = given_up(curve, sound)
        row["fault caught"] = any(advice.off_track for advice in faulty)
        row["fault stopped"] = any(advice.should_stop for advice in faulty)
        row["wrongly off track"] = any(advice.off_track for _, advice in sound)
        rows.append(row)
    return pd.concat([pd.Series({"runs": len(rows)}), 100 * pd.DataFrame(rows).mean()])


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("--weights", type=Path, help="in place of those shipped")
    parser.add_argument("--files", nargs="+", choices=FILES, default=FILES)
    arguments = parser.parse_args()
    threadpool_limits(1)
    tables = {
        name: pd.read_csv(arguments.data / FILES[name]).drop(columns="recipe", errors="ignore")
        for name in arguments.files
    }
    ladders = {
        f"{name} {schedule}": ladder
        for name, table in tables.items()
        for schedule, ladder in table.groupby("schedule")
        if ladder.run.nunique() > 2 * EARLIER_RUNS + 1
    }
    with using(dict(np.load(arguments.weights)) if arguments.weights else shipped_weights()):
        for title, score, parts in (("First run", first_runs, tables), ("In a study", in_a_study, ladders)):
            results = pd.DataFrame({name: score(table) for name, table in parts.items()})
            options.show(f"{title}, in percent", results.round(2))


if __name__ == "__main__":
    main()
