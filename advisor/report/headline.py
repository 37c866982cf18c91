"""The advice in plain sentences, with which an overview opens."""

from __future__ import annotations

from collections.abc import Sequence

from ..advice.allocation.recommendation import Recommendation, Span
from ..data.quantities import epochs_text, format_quantity
from .content import Headline, Tile
from .sections.runs import OVERFIT_RISE, RunSummary

# More warnings than this would push the advice off the first screen; the table of runs has the rest.
MOST_WARNINGS = 4
# Any other finding makes the headline a guess.
_HARMLESS = ("unit-assumed", "runs-left-out", "tuning-at-edge")


def advice_headline(best: Recommendation, question: str, summaries: Sequence[RunSummary]) -> Headline:
    tiles = [
        _choice("Model size", best.params, best.near_equal.params),
        _choice("Epochs", best.epochs, best.near_equal.epochs),
        Tile(
            "Loss to expect",
            f"{best.forecast.loss:#.4g}",
            "90% interval:",
            f"{best.forecast.low:#.4g}-{best.forecast.high:#.4g}",
        ),
        Tile("Cost", format_quantity(best.cost), best.cost_unit),
    ]
    sentences = [question, *best.savings]
    sentences += [
        f"The best {name} for it is near {value.text('{:.2g}'.format)}." for name, value in best.tuned.items()
    ]
    figures = {
        "params": best.params,
        "epochs": best.epochs,
        "unique": best.unique,
        "loss": best.forecast.loss,
    }
    verb = "Train" if all(finding.code in _HARMLESS for finding in best.findings) else "Best guess so far:"
    return Headline(
        f"{verb} {best.model} for {epochs_text(best.epochs)} on {format_quantity(best.unique)} {best.unit}",
        (*sentences, *_hindsight(summaries)),
        tuple(tiles),
        _warnings(summaries),
        best.findings,
        {f"recommended_{name}": value for name, value in figures.items()},
    )


def waiting_headline(reason: str, summaries: Sequence[RunSummary]) -> Headline:
    headline = (
        "No size or length can be recommended yet" if summaries else "This study has no evaluations yet"
    )
    return Headline(headline, (reason, *_hindsight(summaries)), warnings=_warnings(summaries))


def _choice(label: str, value: float, near_equal: Span) -> Tile:
    text = format_quantity(value)
    return (
        Tile(label, text) if str(near_equal) == text else Tile(label, text, "about as good:", str(near_equal))
    )


def _hindsight(summaries: Sequence[RunSummary]) -> list[str]:
    ended = [run for run in summaries if not run.under_way]
    overfitted = [run for run in ended if run.rise > OVERFIT_RISE]
    if not overfitted:
        return []
    spent = sum(run.curve.params * run.curve.seen[-1] for run in ended)
    wasted = sum(run.curve.params * (run.curve.seen[-1] - run.curve.seen[run.best_row]) for run in overfitted)
    return [
        f"{len(overfitted):,} of the {len(ended):,} ended runs finished over {OVERFIT_RISE:.0%} "
        f"above their best loss; the epochs after their best took {wasted / spent:.0%} of the compute."
    ]


def _warnings(summaries: Sequence[RunSummary]) -> tuple[str, ...]:
    told = [
        run
        for run in summaries
        if run.under_way and run.advice and (run.advice.should_stop or run.advice.early_word)
    ]
    told.sort(key=lambda run: -run.curve.params * ((run.curve.planned or 0) - run.curve.seen[-1]))
    lines = [f"{run.curve.run}: {run.sentence}" for run in told[:MOST_WARNINGS]]
    if len(told) > MOST_WARNINGS:
        lines.append(f"{len(told) - MOST_WARNINGS:,} more runs under way should be stopped or shortened.")
    return tuple(lines)
