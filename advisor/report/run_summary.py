"""How each run stands: its state in a word, and a sentence about it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import numpy as np

from ..advice.stopping.verdict import Advice, Verdict
from ..data.arrays import Floats
from ..data.curves import Curve
from ..data.metrics import Mode
from .content import metric_text

# An ended run overfitted if it finished this far from its best.
OVERFIT_SHARE = 0.02
# It must also clear this many median second differences, or 4 standard deviations, unless it is too short
# to show its noise.
_NOISE_MARGIN, _SHORT_RUN = 2.4, 5


@dataclass(frozen=True, eq=False)
class Series:
    """A run's loss or its score, at the validations that logged it."""

    name: str
    mode: Mode
    epochs: Floats
    values: Floats

    @cached_property
    def _costs(self) -> Floats:
        return np.where(np.isfinite(self.values), self.values * (1 if self.mode == "min" else -1), np.inf)

    @cached_property
    def best_row(self) -> int:
        return int(self._costs.argmin())

    @property
    def best(self) -> float:
        return float(self.values[self.best_row])

    @property
    def best_epoch(self) -> float:
        return float(self.epochs[self.best_row])

    @property
    def rank(self) -> float:
        """Lower for a better run."""
        return float(self._costs[self.best_row])

    @property
    def last(self) -> float:
        return float(self.values[-1])

    @cached_property
    def given_back(self) -> float:
        """The share of its best that it lost by the end; 0 where a long run's noise can explain that."""
        costs = self._costs[np.isfinite(self._costs)]
        if len(costs) < 2 or not self.rank:
            return 0.0
        end, noise = float(costs[-1]), 0.0
        if len(costs) > _SHORT_RUN:
            end = min(end, median(costs[-3:].tolist()))
            noise = median(np.abs(np.diff(costs[len(costs) // 2 :], 2)).tolist())
        return (end - self.rank) / abs(self.rank) if end - self.rank > _NOISE_MARGIN * noise else 0.0

    @property
    def ending(self) -> str:
        last, end = metric_text(self.last), _epoch(self.epochs[-1])
        if self.best_row == len(self.values) - 1 or not math.isfinite(self.best):
            return f"The last {self.name} was {last}, after epoch {end}."
        best = f"{metric_text(self.best)} at epoch {_epoch(self.best_epoch)}"
        return f"The best {self.name} was {best}; the last was {last}, after epoch {end}."


def _epoch(epoch: float) -> str:
    return f"{epoch:.3g}" if epoch < 100 else f"{epoch:,.0f}"


def series_of(curve: Curve) -> tuple[Series | None, Series | None]:
    """Its loss and its score, where it has them."""
    epochs, loss, score = curve.seen / curve.unique, None, None
    if curve.has_loss:
        loss = Series(curve.loss_name or "loss", "min", epochs, curve.loss)
    if curve.score is not None and (logged := ~np.isnan(curve.score)).any():
        score = Series(curve.score_name or "score", curve.mode or "max", epochs[logged], curve.score[logged])
    return loss, score


def under_way(curve: Curve) -> bool:
    return curve.status in (None, "running") and not curve.finished


@dataclass(frozen=True, eq=False)
class RunSummary:
    curve: Curve
    loss: Series | None
    score: Series | None
    advice: Advice | None
    under_way: bool
    diverged: bool

    @classmethod
    def of(cls, curve: Curve, advice: Advice | None, ceiling: float | None) -> RunSummary:
        return cls(curve, *series_of(curve), advice, under_way(curve), curve.diverged(ceiling))

    @property
    def judged(self) -> Series:
        """As in a verdict, the score comes before the loss."""
        series = self.score or self.loss
        assert series is not None
        return series

    @property
    def overfitted(self) -> bool:
        repeated = bool(self.curve.seen[-1] > self.curve.unique)
        return repeated and not (self.under_way or self.diverged) and self.judged.given_back > OVERFIT_SHARE

    @property
    def needs_action(self) -> bool:
        """Whether its advice has anything for the user to do, beside the verdict's reason."""
        advice = self.advice
        return bool(self.under_way and advice and (advice.warns or advice.message != advice.reason))

    @property
    def state(self) -> str:
        if self.diverged:
            return "diverged"
        if self.under_way:
            return (
                str(self.advice.verdict)
                if self.advice and self.advice.verdict != Verdict.UNKNOWN
                else "running"
            )
        if self.curve.status in (None, "finished", "running"):
            return "overfitted" if self.overfitted else "finished"
        return str(self.curve.status)

    @property
    def sentence(self) -> str:
        if self.advice and self.under_way:
            return self.advice.message
        endings = [series.ending for series in (self.score, self.loss) if series]
        return " ".join(["It diverged."] * self.diverged + endings)
