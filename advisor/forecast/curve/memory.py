"""Which of a study's curves a fit keeps, and which of those a running curve is compared with."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ...data.curves import Curve, Curves
from .history import LOSS, history_of, validations
from .neighbours import place_of
from .outlook import PastRun
from .run_spec import RunSpec

# Bounds a fit's size and the time to make it.
MOST_REMEMBERED = 400
# A forecast is cubic in these.
MOST_NEIGHBOURS = 16
# Fewer points show no shape.
FEWEST_POINTS = 3


@dataclass(frozen=True, eq=False)
class Memory:
    """The curves that a fit keeps, the latest first."""

    runs: tuple[PastRun, ...] = ()

    def with_run(self, curve: Curve) -> Memory:
        run = _remembered(curve)
        return Memory((run, *self.runs[: MOST_REMEMBERED - 1])) if run else self

    def nearest(self, run: str, params: float, epoch_size: float, planned: float | None) -> list[PastRun]:
        """Other runs, by size, data and length; among equals, the latest."""
        histories = [x.history for x in self.runs]
        places = np.log([(x.params, x.epoch_size, x.planned or np.nan) for x in histories]).reshape(-1, 3)
        order = np.nansum((places - place_of(params, epoch_size, planned)) ** 2, axis=1).argsort(
            kind="stable"
        )
        own = [(x.run, x.params, x.epoch_size) == (run, params, epoch_size) for x in histories]
        return [self.runs[index] for index in order.tolist() if not own[index]][:MOST_NEIGHBOURS]


def remember(curves: Curves | Memory | None) -> Memory:
    if not isinstance(curves, Curves):
        return curves or Memory()
    kept = np.flatnonzero(curves.last > curves.first)[::-1].tolist()
    kept = kept[:: math.ceil(len(kept) / MOST_REMEMBERED) or 1]
    return Memory(tuple(filter(None, (_remembered(curves[index]) for index in kept))))


def _remembered(curve: Curve) -> PastRun | None:
    """A run with no plan counts as planned for the length that it ran."""
    if curve.diverged() or len((curve := validations(curve)).seen) < FEWEST_POINTS:
        return None
    history = history_of(curve)
    if not history.planned:
        history = replace(history, planned=float(curve.seen[-1]), schedule="constant")
    spec = replace(RunSpec.of(curve), planned=history.planned)
    ended = min(curve.seen[-1] / (history.planned or 1.0), 1.0)
    return PastRun(history, spec, float(ended), float(np.log(history.scales[LOSS].to_loss(curve.loss[-1]))))
