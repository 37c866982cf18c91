"""What stopping a run saved and cost, judged against its whole curve."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats
from ...data.curves import Curve
from ...forecast.curve.history import LOSS, SCORE, scales_of, with_score

# Training on is waste once a run has come within this share of its best loss, or half a point of its score.
NEAR_BEST = 0.005
# A stop was wrong if it gave up more than this share of the loss, or this much of the score's range.
WRONG_STOP, WRONG_SCORE_STOP = 0.02, 0.01


@dataclass(frozen=True, eq=False)
class Judged:
    """The metric that a finished run is judged by: its score if it has one, and otherwise its loss."""

    curve: Curve
    # Lower is better, and 0.01 is 1% of a loss or one point of a score. NaN where it was not measured.
    values: Floats
    score_name: str | None

    @classmethod
    def of(cls, curve: Curve) -> Judged:
        curve = with_score(curve)
        score = curve.score if curve.score is not None and np.isfinite(curve.score).any() else None
        scale = scales_of(curve)[LOSS if score is None else SCORE]
        with np.errstate(all="ignore"):
            values = np.log(scale.to_loss(curve.loss if score is None else score))
        values[~np.isfinite(values) | (curve.seen <= 0)] = np.nan
        return cls(curve, values, None if score is None else curve.score_name or "score")

    def outcome(self, stop: int) -> Outcome:
        """Had the run ended at its row `stop`."""
        curve, seen, best = self.curve, self.curve.seen, np.fmin.reduce(self.values)
        reached = np.fmin.reduce(self.values[: stop + 1], initial=np.fmax.reduce(self.values))
        near = (self.values <= best + math.log1p(NEAR_BEST)).argmax()
        regret = reached - best if self.score_name else math.expm1(reached - best)
        return Outcome(
            epoch=float(seen[stop] / curve.unique),
            saved=float(1 - seen[stop] / seen[-1]),
            regret=float(regret),
            waste=float(max(seen[stop] - seen[near], 0) / seen[-1]),
            work=float(curve.params * seen[-1]),
            wrong=bool(regret > (WRONG_SCORE_STOP if self.score_name else WRONG_STOP)),
        )

    def by_patience(self, patience: int) -> Outcome:
        rows = (
            np.flatnonzero(~np.isnan(self.values)) if self.score_name else np.flatnonzero(self.curve.seen > 0)
        )
        stop = patience_stop(self.values[rows], patience)
        return self.outcome(rows[stop] if stop < len(rows) - 1 else len(self.values) - 1)


@dataclass(frozen=True)
class Outcome:
    """`regret` is a share of the best loss or of a score's range; `saved` and `waste`, of the run."""

    epoch: float
    saved: float
    regret: float
    waste: float
    work: float  # params x seen of the whole run
    wrong: bool


@dataclass(frozen=True)
class Rule:
    """One way of stopping, over a whole sweep. `regret` and `waste` are means over runs."""

    name: str
    compute_saved: float
    regret: float
    waste: float
    wrong_stops: int

    @classmethod
    def of(cls, name: str, outcomes: Sequence[Outcome]) -> Rule:
        saved, regret, waste, work = np.array([(x.saved, x.regret, x.waste, x.work) for x in outcomes]).T
        compute_saved = float(np.average(saved, weights=work))
        return cls(
            name, compute_saved, float(regret.mean()), float(waste.mean()), sum(x.wrong for x in outcomes)
        )


def patience_stop(loss: Floats, patience: int) -> int:
    """The row at which Lightning's EarlyStopping ends a run, or else the last."""
    rows = np.arange(len(loss))
    improved = loss < np.minimum.accumulate(np.r_[np.inf, loss[:-1]])
    waited = rows - np.maximum.accumulate(np.where(improved, rows, 0))
    stops = np.flatnonzero((waited >= patience) | ~np.isfinite(loss))
    return int(stops[0]) if len(stops) else len(loss) - 1
