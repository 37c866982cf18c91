"""What is in doubt about the big run, and what a plan should do about it, in the user's terms."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...data.arrays import Floats, Names, Points
from ...data.intervals import Interval
from ...data.quantities import counted, format_quantity
from ..allocation.recommendation import Recommendation
from .goals import Outlook

# A plan that narrows a range by less than this share is of no help.
LEAST_NARROWING = 0.02
# Runs span a size or a length if they come within this factor of it.
_SPANNED = 2.0


def doubt_text(runs: str, outlook: Outlook, best: Recommendation | None) -> str:
    """`runs` names the plan. The ranges of today are those of `best`, which `recommend` shows."""
    ranges = list(_ranges(outlook, best)) if best else []
    if not ranges:
        wide, narrow = (100 * Interval.normal(0, x, 0.9).high for x in outlook.variance)
        if best is None:
            return f"{runs} would narrow the forecast at the target from ±{wide:.3g}% to ±{narrow:.3g}%."
        return f"{runs} would narrow the big run's forecast by {1 - narrow / wide:.0%}."
    today, after = ", and the best ".join(x for x, _ in ranges), " and ".join(x for _, x in ranges if x)
    effect = f"should narrow that to {after}" if after else "would do little to narrow that"
    return f"The best {today}. {runs} {effect}."


def reach_text(winners: Points, runs: Points, best: Recommendation | None) -> str:
    """Where neither the sweep nor its plan comes near most of the runs that could win.

    A size that `best` holds has a finding of its own.
    """
    if not len(runs):
        return ""
    size, epochs = float(np.median(winners.params)), float(np.median(winners.epochs))
    larger = size > _SPANNED * runs.params.max() and not (best and "params" in best.held)
    short = [f"sizes (about {format_quantity(size)} parameters)"] * bool(larger)
    short += [f"lengths (about {epochs:.0f} epochs)"] * bool(epochs > _SPANNED * max(runs.epochs.max(), 1))
    if not short:
        return ""
    return f"This budget does not reach the {' or '.join(short)} that could win."


def _ranges(outlook: Outlook, best: Recommendation) -> Iterator[tuple[str, str]]:
    """Each as it is today, and after the plan if that narrows it."""
    axes: list[tuple[str, str, Interval[float], Callable[[Points], Floats]]] = [
        ("length", " epochs", best.interval.epochs, lambda x: x.epochs),
        ("size", " parameters", best.interval.params, lambda x: x.params),
    ]
    if best.sources:  # whose weights set the epochs
        axes[:1] = [
            (f"weight of {name}", "", x.interval, partial(_weight, name))
            for name, x in best.sources.items()
            if x.unique and x.weight
        ]
    if outlook.winners[0].choice is not None:
        models, left = (_contenders(x.choices) for x in outlook.winners)
        axes = axes[:-1]
        if len(models) > 1:
            yield f"model is {' or '.join(models)}", counted(len(left), "model") * (len(left) < len(models))
    for noun, unit, span, read in axes:
        today, after = (np.log(np.maximum(read(x), 1e-9)).std() for x in outlook.winners)
        ends = np.array([span.low, span.high])
        narrowed = span.value * (ends / span.value) ** min(after / (today + 1e-9), 1)
        (low, high), (least, most) = (
            list(map(format_quantity, x)) for x in (ends, _round(narrowed).clip(*ends))
        )
        if low != high:
            expected = f"about {least}" if least == most else f"{least}-{most}"
            yield (
                f"{noun} is between {low} and {high}{unit}",
                (expected + unit) * ((least, most) != (low, high)),
            )


def _weight(name: str, runs: Points) -> Floats:
    return runs.share(name).weight


def _contenders(winners: Names) -> list[str]:
    """The likeliest first, until they have nine chances in ten."""
    names, wins = np.unique(winners, return_counts=True)
    order = np.argsort(-wins, kind="stable")
    return [str(x) for x in names[order][: np.searchsorted(np.cumsum(wins[order]), 0.9 * len(winners)) + 1]]


def _round(values: Floats) -> Floats:
    return np.array([float(f"{x:.{1 if 1 <= x < 10 else 2}g}") for x in values])
