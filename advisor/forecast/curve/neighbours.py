"""What a running curve can learn from the study's other curves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ...data.arrays import Floats
from ...data.curves import Curve, usable
from .smoothing import Trace, trace

# Bounds a fit's size and the time to make it.
MOST_REMEMBERED = 400
# A forecast is cubic in these.
MOST_NEIGHBOURS = 24
# Fewer points show no shape.
FEWEST_POINTS = 4


@dataclass(frozen=True, eq=False)
class Memory:
    """The latest run comes first."""

    traces: tuple[Trace, ...] = ()
    places: Floats = field(default_factory=lambda: np.empty((0, 3)))

    def neighbours(self, own: Trace) -> list[Trace]:
        """The nearest other runs that got further than this one; among equals, the latest."""
        distance = np.square(self.places - own.place).sum(axis=1)
        found: list[Trace] = []
        for index in np.argsort(distance, kind="stable"):
            other = self.traces[index]
            itself = other.run == own.run and np.array_equal(other.place[:2], own.place[:2])
            if not itself and other.progress[-1] > own.progress[-1]:
                found.append(other)
            if len(found) == MOST_NEIGHBOURS:
                break
        return found


def remember(curves: Sequence[Curve]) -> Memory:
    sound = [
        curve
        for curve in reversed(curves)
        if len(curve.seen) >= FEWEST_POINTS
        and curve.status != "diverged"
        and np.isfinite(curve.loss[-1])
        and usable(curve).sum() >= FEWEST_POINTS
    ]
    if not sound:
        return Memory()
    spread_out = sound[:: -(-len(sound) // MOST_REMEMBERED)]
    traces = tuple(trace(curve, curve.planned or curve.seen[-1]) for curve in spread_out)
    return Memory(traces, np.array([each.place for each in traces]))
