"""What the report says about each run: its state, its curve and its row in the table."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...advice.stopping.verdict import Advice
from ...data.arrays import Points
from ...data.curves import Curve
from ...data.quantities import format_quantity
from ..content import Cell, Chart, Listing, Section, count_cell, loss_cell
from .curves import curve_figure

# A run overfitted if it ended this far above its best; less may be the noise of one validation.
OVERFIT_RISE = 0.02
# What a reader will look through; `advisor runs` lists every run.
FEWEST_CHARTS, MOST_CHARTS, MOST_ROWS = 6, 12, 200


@dataclass(frozen=True, eq=False)
class RunSummary:
    """`advice` is given for runs that have not reached their planned end."""

    curve: Curve
    recipe: str | None
    advice: Advice | None = None

    @property
    def under_way(self) -> bool:
        return not self.curve.finished and self.curve.status in (None, "running")

    @cached_property
    def best_row(self) -> int:
        return int(np.where(np.isfinite(self.curve.loss), self.curve.loss, np.inf).argmin())

    @property
    def best_loss(self) -> float:
        loss = float(self.curve.loss[self.best_row])
        return loss if math.isfinite(loss) else math.inf

    @property
    def rise(self) -> float:
        """The share by which the last loss lies above the best; 0 where that means nothing."""
        last = float(self.curve.loss[-1])
        return last / self.best_loss - 1 if self.best_loss > 0 and math.isfinite(last) else 0.0

    @property
    def state(self) -> str:
        if not np.isfinite(self.curve.loss[-1]):
            return "diverged"
        if self.under_way:
            return str(self.advice.verdict) if self.advice else "running"
        if self.curve.status in (None, "finished", "running"):
            return "overfitted" if self.rise > OVERFIT_RISE else "finished"
        return str(self.curve.status)

    @property
    def sentence(self) -> str:
        curve, advice = self.curve, self.advice
        if advice and self.under_way:
            word = None if advice.should_stop else advice.early_word
            return f"{advice.reason} {word.message}" if word else advice.reason
        epochs = curve.seen / curve.unique
        if not np.isfinite(curve.loss[-1]):
            return f"The loss was not finite at epoch {format_quantity(epochs[-1])}."
        if self.rise <= OVERFIT_RISE:
            return f"Ended at {curve.loss[-1]:.4g} after epoch {format_quantity(epochs[-1])}."
        return (
            f"Best was {curve.loss[self.best_row]:.4g} at epoch {format_quantity(epochs[self.best_row])}; "
            f"by epoch {format_quantity(epochs[-1])} the loss was {self.rise:.0%} higher."
        )

    @property
    def caption(self) -> str:
        params, unique = map(format_quantity, (self.curve.params, self.curve.unique))
        return f"{params} parameters, {unique} unique. {self.sentence}"


def ends_of(curves: Sequence[Curve]) -> Points:
    rows = [(curve.params, curve.unique, curve.seen[-1]) for curve in curves if curve.seen[-1] > 0]
    return Points.of(*np.reshape(rows, (-1, 3)).T)


def curves_section(summaries: Sequence[RunSummary]) -> Section | None:
    """Runs under way, those told to stop first; then the most overfitted, and those with the best loss."""
    drawable = [run for run in summaries if len(run.curve.loss) > 1 and run.best_loss < math.inf]
    live = [run for run in drawable if run.under_way]
    live = sorted(live, key=lambda run: not (run.advice and run.advice.should_stop))[:MOST_CHARTS]
    room = max(FEWEST_CHARTS - len(live), 0)
    ended = sorted((run for run in drawable if not run.under_way), key=lambda run: run.best_loss)
    overfitted = sorted((run for run in ended if run.rise > OVERFIT_RISE), key=lambda run: -run.rise)
    chosen = live + list(dict.fromkeys(overfitted[: (room + 1) // 2] + ended))[:room]
    if not chosen:
        return None
    charts = [
        Chart(f"curves/{number}", run.curve.run, curve_figure(run.curve, run.advice), run.caption, run.state)
        for number, run in enumerate(chosen, 1)
    ]
    text = ["Runs under way show the forecast of the rest, with its 90% band."] if live else []
    if len(chosen) < len(drawable):
        which = ", with the most overfitted and the best of those that ended" if room else ""
        text.append(f"These are {len(chosen)} of {len(drawable):,} curves{which}.")
    return Section("curves", "Training curves", " ".join(text), tuple(charts))


def runs_section(summaries: Sequence[RunSummary]) -> Section:
    several_recipes = len({run.recipe for run in summaries}) > 1
    rows = [
        (
            Cell(run.curve.run),
            Cell(run.state, badge=True),
            *map(count_cell, (run.curve.params, run.curve.unique, run.curve.seen[-1] / run.curve.unique)),
            *map(loss_cell, run.curve.loss[[-1, run.best_row]]),
            count_cell(run.curve.seen[run.best_row] / run.curve.unique),
            *([Cell(run.recipe or "")] if several_recipes else []),
        )
        for run in sorted(summaries, key=lambda run: (not run.under_way, run.best_loss))[:MOST_ROWS]
    ]
    header = ("run", "state", "params", "unique", "epochs", "last loss", "best loss", "best epoch", "recipe")
    text = "Runs under way, then the others by their best loss."
    if len(rows) < len(summaries):
        text += f" These are the first {len(rows)} of {len(summaries):,}; `advisor runs` lists them all."
    return Section("runs", "Runs", text, listing=Listing(header[: 8 + several_recipes], rows))
