"""The laws' scores and the model-free slopes, as terminal tables."""

from collections.abc import Sequence

import numpy as np

from ..advice.findings import Finding, FindingCode
from ..api.score_laws import LawScore
from ..data.quantities import format_quantity
from ..forecast.surface.slopes import Slopes
from .output import print_table, say

# One fit can have several findings with these codes.
_BY_MESSAGE = (
    FindingCode.CONSTANT_NOT_IDENTIFIED,
    FindingCode.CONSTANT_AT_BOUND,
    FindingCode.SETTING_EXPLAINS_MISSES,
)
# A sign is stated once both smoothers find it at this share of the runs.
_MOST_RUNS = 0.8


def print_scores(scores: Sequence[LawScore], level: float) -> None:
    fitted = [score for score in scores if not score.problem]
    _print_errors(
        "Error on the top tenth of each axis, held out (RMSE of log loss)",
        {score.law: {name: f"{x.error:.4f}" for name, x in score.holdouts.items()} for score in fitted},
    )
    _print_errors(
        "Error on Skaling's splits (MAPE)",
        {score.law: {name: f"{x.mape:.2%}" for name, x in score.splits.items()} for score in fitted},
    )
    constants = [
        (score.law, name, "not identified", None, None)
        if np.isnan(value)
        else (score.law, name, value, *score.intervals.get(name, (None, None)))
        for score in fitted
        for name, value in score.constants.items()
    ]
    if constants:
        print_table(
            ("law", "constant", "value", "low", "high"), constants, f"Constants, with {level:.0%} intervals"
        )
        say("")
    _print_findings(fitted)
    for score in scores:
        if score.problem:
            say(f"Not fitted: {score.problem}.")


def _print_findings(scores: Sequence[LawScore]) -> None:
    """Each kind once, in the first law's words, with the laws that it concerns."""
    first: dict[tuple[FindingCode, str], Finding] = {}
    laws: dict[tuple[FindingCode, str], list[str]] = {}
    for score in scores:
        for finding in score.findings:
            kind = finding.code, finding.message if finding.code in _BY_MESSAGE else ""
            first.setdefault(kind, finding)
            laws.setdefault(kind, []).append(score.law)
    for kind, names in laws.items():
        which = "" if len(names) == len(scores) else f" on {', '.join(names)}"
        say(f"Note{which}: {first[kind]}")


def _print_errors(title: str, errors: dict[str, dict[str, str]]) -> None:
    names = list(dict.fromkeys(name for row in errors.values() for name in row))
    if names:
        print_table(("law", *names), [(law, *map(row.get, names)) for law, row in errors.items()], title)
    else:
        say(f"{title}: too few runs to hold any out.")
    say("")


def print_slopes(methods: Sequence[Slopes]) -> None:
    if not methods:
        return
    say("")
    print_table(
        ("method", "dlnL/dlnN", "dlnL/dlnT", "mixed", "mixed < 0", "exponent of best T/N"),
        [
            (
                x.method,
                *np.median([x.by_params, x.by_seen, x.mixed], axis=1),
                f"{np.mean(x.mixed < 0):.0%}",
                x.ratio_exponent,
            )
            for x in methods
        ],
        "Model-free slopes (medians over the single-epoch runs)",
    )
    negative = [np.mean(x.mixed < 0) for x in methods]
    if min(negative) >= _MOST_RUNS:
        say("The mixed derivative is negative: a larger model gains more from more data.", "")
    elif max(negative) <= 1 - _MOST_RUNS:
        say("The mixed derivative is positive: a larger model gains less from more data.", "")
    else:
        say("The runs do not settle the sign of the mixed derivative.", "")
    print_table(
        ("method", "params", "seen", "seen per parameter"),
        [
            (x.method, format_quantity(params), format_quantity(seen), seen / params)
            for x in methods
            for params, seen in zip(x.frontier_params, x.frontier_seen, strict=True)
        ],
        "Compute-optimal frontier, where the two slopes are equal",
    )
