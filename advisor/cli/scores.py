"""The laws' scores and the model-free slopes, described as tables."""

from collections.abc import Sequence

import numpy as np

from ..api.score_laws import LawScore
from ..data.display import Summary, grouped
from ..forecast.surface.slopes import Slopes

# A sign is stated once both smoothers find it at this share of the runs.
_MOST_RUNS = 0.8


def describe_scores(scores: Sequence[LawScore], level: float) -> list[Summary]:
    fitted = {score.law: score for score in scores if not score.problem}
    constants = [
        {"law": law, "constant": name, "value": "not identified"}
        if np.isnan(value)
        else {"law": law, "constant": name, "value": f"{value:.4g}"}
        | {end: f"{x:.4g}" for end, x in zip(("low", "high"), score.intervals.get(name, ()), strict=False)}
        for law, score in fitted.items()
        for name, value in score.constants.items()
    ]
    notes = grouped({law: score.findings for law, score in fitted.items()})
    notes += [f"Not fitted: {score.problem}." for score in scores if score.problem]
    return [
        _errors(
            "Error on the top tenth of each axis, held out (RMSE of log loss)",
            {law: {name: f"{x.error:.4f}" for name, x in s.holdouts.items()} for law, s in fitted.items()},
        ),
        _errors(
            "Error on Skaling's splits (MAPE)",
            {law: {name: f"{x.mape:.2%}" for name, x in s.splits.items()} for law, s in fitted.items()},
        ),
        Summary(f"Constants, with {level:.0%} intervals" if constants else "", constants, notes),
    ]


def _errors(title: str, errors: dict[str, dict[str, str]]) -> Summary:
    if not any(errors.values()):
        return Summary(f"{title}: too few runs to hold any out.")
    return Summary(title, [{"law": law, **row} for law, row in errors.items()])


def describe_slopes(methods: Sequence[Slopes]) -> list[Summary]:
    if not methods:
        return []
    negative = [np.mean(x.mixed < 0) for x in methods]
    sign = "The runs do not settle the sign of the mixed derivative."
    if min(negative) >= _MOST_RUNS:
        sign = "The mixed derivative is negative: a larger model gains more from more data."
    elif max(negative) <= 1 - _MOST_RUNS:
        sign = "The mixed derivative is positive: a larger model gains less from more data."
    slopes = [
        {
            "method": x.method,
            "dlnL/dlnN": np.median(x.by_params),
            "dlnL/dlnT": np.median(x.by_seen),
            "mixed": np.median(x.mixed),
            "mixed < 0": f"{share:.0%}",
            "exponent of best T/N": x.ratio_exponent,
        }
        for x, share in zip(methods, negative, strict=True)
    ]
    frontier = [
        {"method": x.method, "params": params, "seen": seen, "seen per parameter": seen / params}
        for x in methods
        for params, seen in zip(x.frontier_params, x.frontier_seen, strict=True)
    ]
    return [
        Summary(f"Model-free slopes (medians over the single-epoch runs). {sign}", slopes),
        Summary("Compute-optimal frontier, where the two slopes are equal", frontier),
    ]
