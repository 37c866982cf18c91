"""Every law side by side on the user's own runs, and the slopes that need no law."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..advice.findings import Finding
from ..data.arrays import Mask
from ..data.display import Summary, grouped
from ..data.progress import tracked
from ..data.settings import Settings
from ..errors import AdvisorError, NotEnoughData
from ..fitting.holdout import HeldOut, extrapolation_holdouts, skaling_splits
from ..fitting.objectives import Protocol
from ..forecast.surface.evidence import Evidence
from ..forecast.surface.slopes import Slopes, model_free_slopes
from ..laws.catalog import applicable, find_law, is_mixed
from ..laws.law import Law
from .evidence import checked_evidence, evidence_for, is_early_stopped
from .fit import fit_evidence, fit_surface
from .tables import Runs, Table, select_runs

# Scores on a sample of this many rows are as telling as on all, and every law is fitted six times.
MOST_SCORED = 2000
# A sign is stated once both smoothers find it at this share of the runs.
_MOST_RUNS = 0.8


@dataclass(frozen=True, eq=False)
class LawScore:
    law: str
    constants: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    # The top tenth by compute, unique, params and epochs.
    holdouts: dict[str, HeldOut] = field(default_factory=dict)
    # Skaling's four: interpolation, larger N, larger D, beyond both.
    splits: dict[str, HeldOut] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    # Why the law could not be fitted.
    problem: str | None = None


def score_laws(
    table: Table | Runs,
    laws: Sequence[str | Law] | None = None,
    classes: int | None = None,
    recipe: str | None = None,
    draws: int = 200,
    *,
    level: float = 0.9,
    settings: Settings | None = None,
    protocol: Protocol | None = None,
    metric: str | None = None,
    mode: str | None = None,
) -> list[LawScore]:
    """Fit each law, by default all that apply, and score it on held-out runs."""
    runs = select_runs(table, recipe, settings, metric=metric, mode=mode, law=None, classes=classes)
    finished, response = checked_evidence(runs, "chinchilla")
    scores = []
    for law in tracked(laws or _applicable(finished), "Fitting laws"):
        name, method = ("auto", None) if law == "auto" else (find_law(law).name, protocol)
        own = checked_evidence(runs, law) if law == "auto" or is_early_stopped(law) else (finished, response)
        try:
            whole = fit_evidence(runs, *own, law, draws=draws, protocol=method)
        except AdvisorError as error:
            scores.append(LawScore(name, problem=str(error)))
            continue
        scorer = _Scorer(_sampled(finished), law, runs.settings, method)
        scores.append(
            LawScore(
                name,
                whole.constants,
                whole.constant_intervals(level),
                scorer.holdouts(),
                scorer.splits(),
                whole.findings,
            )
        )
    if all(score.problem for score in scores):
        raise NotEnoughData(scores[0].problem)
    return scores


def compute_holdout(runs: Runs) -> dict[str, HeldOut]:
    """Every law's forecasts for the dearest tenth of the runs."""
    evidence = _sampled(evidence_for(runs, "chinchilla"))
    found = {
        law: _Scorer(evidence, law, runs.settings).holdouts(["compute"]) for law in _applicable(evidence)
    }
    return {name: held["compute"] for name, held in found.items() if held}


def slopes(
    table: Table | Runs,
    recipe: str | None = None,
    *,
    settings: Settings | None = None,
    metric: str | None = None,
    mode: str | None = None,
) -> list[Slopes]:
    """Slopes, mixed derivative and compute-optimal frontier, with no law assumed. Mixtures have none."""
    evidence = evidence_for(
        select_runs(table, recipe, settings, metric=metric, mode=mode, law=None), "skaling"
    )
    return [] if is_mixed(evidence.points) else model_free_slopes(evidence)


def _applicable(evidence: Evidence) -> list[str]:
    return ["auto", *applicable(evidence.points)]


def _sampled(evidence: Evidence) -> Evidence:
    return evidence[np.sort(np.random.default_rng(0).permutation(len(evidence))[:MOST_SCORED])]


@dataclass(frozen=True, eq=False)
class _Scorer:
    """One law, fitted to some rows and scored on the others. What cannot be fitted is left out."""

    evidence: Evidence
    law: str | Law
    settings: Settings
    protocol: Protocol | None = None

    def holdouts(self, axes: Sequence[str] | None = None) -> dict[str, HeldOut]:
        scores: dict[str, HeldOut] = {}
        for axis, held in extrapolation_holdouts(self.evidence.points).items():
            if axes is None or axis in axes:
                scores |= self._score(~held, {axis: held})
        return scores

    def splits(self) -> dict[str, HeldOut]:
        return self._score(*skaling_splits(self.evidence.points, self.evidence.run))

    def _score(self, kept: Mask, held: dict[str, Mask]) -> dict[str, HeldOut]:
        rows = _rows_to_fit(self.evidence, kept, self.law)
        try:
            surface = fit_surface(rows, self.law, self.settings, protocol=self.protocol)
        except NotEnoughData:
            return {}
        return {
            name: HeldOut.of(self.evidence.loss[mask], np.exp(surface.log_loss(self.evidence.points[mask])))
            for name, mask in held.items()
        }


def _rows_to_fit(evidence: Evidence, kept: Mask, law: str | Law) -> Evidence:
    """Whole runs are hidden, unless that hides most of the study, as when every run is equally long."""
    untouched = ~np.isin(evidence.run, evidence.run[~kept])
    rows = evidence[untouched if 2 * untouched.sum() >= kept.sum() else kept]
    if is_early_stopped(law):
        order = np.argsort(rows.loss)
        return rows[order[np.unique(rows.run[order], return_index=True)[1]]]
    return rows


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
