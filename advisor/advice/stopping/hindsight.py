"""An ended run, judged by its whole curve: whether it overfitted, and what a stop saved and cost."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data.arrays import Floats
from ...data.curves import Curve
from ...data.metrics import CLEAR
from ...forecast.curve.history import LOSS, SCORE, scales_of, with_score
from .rules import share_noise

# Training on is waste once a run has come within this share of its best loss, or half a point of its score.
NEAR_BEST = 0.005
# A stop was wrong if it gave up more than this share of the loss, or this much of the score's range.
WRONG_STOP, WRONG_SCORE_STOP = 0.02, 0.01
# A rise must clear this many median second differences, which is 4 standard deviations of the noise. Up to
# so many validations show no noise.
NOISE_MARGIN, SHORT_RUN = 2.4, 5


def overfitted(curve: Curve) -> bool:
    """Whether its score, or else its loss, ended clearly worse than its best, and by more than its noise."""
    judged = Judged.of(curve)
    values = judged.values[~np.isnan(judged.values)]
    if not len(values) or curve.seen[-1] <= curve.epoch_size:  # only data that repeats is overfitted
        return False
    last, noise = values[-1], 0.0
    if len(values) > SHORT_RUN:
        last = min(last, np.median(values[-3:]))  # a spike at the very end is no trend
        noise = np.median(np.abs(np.diff(values[len(values) // 2 :], 2)))
    size = curve.validation_size if judged.score_name and scales_of(judged.curve)[SCORE].is_bounded else None
    return bool(
        last - values.min() > max(CLEAR, NOISE_MARGIN * noise, share_noise(values.min(), size) if size else 0)
    )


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
        return self._ending_at(float(self.curve.seen[stop]), self._best_so_far[0][stop])

    def cooled(self, start: float, end: float, value: float) -> Outcome:
        """Had a decay between these amounts of data ended it, with the metric at `value`."""
        last = math.log(scales_of(self.curve)[SCORE if self.score_name else LOSS].to_loss(value))
        return self._ending_at(end, min(last, self._best_so_far[0][self.curve.seen.searchsorted(start)]))

    def _ending_at(self, seen: float, best: float) -> Outcome:
        curve, (reached, near) = self.curve, self._best_so_far
        end, behind = float(curve.seen[-1]), float(best - reached[-1])
        regret = behind if self.score_name else math.expm1(behind)
        return Outcome(
            epoch=seen / curve.epoch_size,
            saved=1 - seen / end,
            regret=regret,
            waste=max(seen - near, 0) / end,
            work=curve.params * end,
            wrong=regret > (WRONG_SCORE_STOP if self.score_name else WRONG_STOP),
        )

    def by_patience(self, patience: int) -> Outcome:
        (rows,) = (~np.isnan(self.values) if self.score_name else self.curve.seen > 0).nonzero()
        stop = patience_stop(self.values[rows], patience)
        return self.outcome(rows[stop] if stop < len(rows) - 1 else len(self.values) - 1)

    @cached_property
    def _best_so_far(self) -> tuple[Floats, float]:
        """At each row, and the data seen when it first came near the best of all."""
        best = np.fmin(np.fmin.accumulate(self.values), np.fmax.reduce(self.values))
        return best, float(self.curve.seen[(self.values <= best[-1] + math.log1p(NEAR_BEST)).argmax()])


@dataclass(frozen=True, slots=True)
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
    best, waited = math.inf, 0
    for row, value in enumerate(loss.tolist()):
        best, waited = (value, 0) if value < best else (best, waited + 1)
        if waited >= patience or not math.isfinite(value):
            return row
    return len(loss) - 1
