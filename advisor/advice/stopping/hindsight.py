"""What stopping a run saved and cost, judged against its whole curve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats
from ...data.curves import Curve, usable

# Training on is waste once a run has come within this share of its best loss.
NEAR_BEST = 0.005
# A stop that gives up more than this share of the loss was wrong.
WRONG_STOP = 0.02


@dataclass(frozen=True)
class Outcome:
    """`regret` is a share of the run's best loss; `saved` and `waste` are shares of the run."""

    epoch: float
    saved: float
    regret: float
    waste: float
    work: float  # params x seen of the whole run

    @classmethod
    def of(cls, curve: Curve, stop: int) -> Outcome:
        """Had the run ended at its row `stop`."""
        seen, loss = curve.seen, np.where(usable(curve), curve.loss, np.inf)
        near = np.argmax(loss <= loss.min() * (1 + NEAR_BEST))
        return cls(
            epoch=float(seen[stop] / curve.unique),
            saved=float(1 - seen[stop] / seen[-1]),
            regret=float(loss[: stop + 1].min() / loss.min() - 1),
            waste=float(max(seen[stop] - seen[near], 0) / seen[-1]),
            work=float(curve.params * seen[-1]),
        )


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
            name, compute_saved, float(regret.mean()), float(waste.mean()), int((regret > WRONG_STOP).sum())
        )


def patience_stop(loss: Floats, patience: int) -> int:
    """The row at which Lightning's EarlyStopping ends a run, or else the last."""
    rows = np.arange(len(loss))
    improved = loss < np.minimum.accumulate(np.r_[np.inf, loss[:-1]])
    waited = rows - np.maximum.accumulate(np.where(improved, rows, 0))
    stops = np.flatnonzero((waited >= patience) | ~np.isfinite(loss))
    return int(stops[0]) if len(stops) else len(loss) - 1
