"""Candidates that can branch from a run already trained, and so cost only their decay."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...data.arrays import Floats, Mask, Points
from ...data.curves import Curve
from ...data.settings import Size
from ...forecast.schedule import WSD_DECAY_SHARE
from ...forecast.surface.branches import stable_until
from .candidates import SAME_RUN, Branch, Candidates

# The shares of a branch's whole length that its decay may take.
SHORTEST_DECAY, LONGEST_DECAY = 0.1, 0.5


def trunks_among(curves: Sequence[Curve], ceiling: float | None) -> list[Curve]:
    """The plain runs that have checkpoints from before any decay."""
    return [
        x
        for x in curves
        if not (x.trunk or x.sources or x.choice) and stable_until(x) > 0 and not x.diverged(ceiling)
    ]


def with_trunks(
    candidates: Candidates, trunks: Sequence[Curve], epochs: Floats, sizes: Sequence[Size]
) -> Candidates:
    """Also each trunk's size and data at these lengths, where a branch can reach them."""
    for trunk in trunks:
        if not _of_trunk(candidates.points, trunk).any():
            named = next((x for x in sizes if abs(np.log(x.params / trunk.params)) <= SAME_RUN), Size("", 1))
            own = Candidates.grid([replace(named, params=trunk.params)], np.array([trunk.unique]), epochs)
            candidates = candidates + own[np.flatnonzero([_start(trunk, end) for end in own.points.seen])]
    return candidates


def as_branches(candidates: Candidates, trunks: Sequence[Curve]) -> Candidates:
    branches: list[Branch | None] = [None] * len(candidates.points)
    for trunk in trunks:
        for row in np.flatnonzero(_of_trunk(candidates.points, trunk)).tolist():
            if branches[row] is None and (start := _start(trunk, candidates.points.seen[row])):
                branches[row] = Branch(trunk.run, start)
    return replace(candidates, branches=branches)


def _of_trunk(points: Points, trunk: Curve) -> Mask:
    apart = np.abs(np.log([points.params / trunk.params, points.unique / trunk.unique]))
    return np.asarray((apart <= SAME_RUN).all(axis=0))


def _start(trunk: Curve, end: float) -> float:
    """The trunk's validation that leaves the most usual decay before `end`; 0 if none is suitable."""
    starts = trunk.seen[trunk.seen <= stable_until(trunk)]
    starts = starts[(starts >= end * (1 - LONGEST_DECAY)) & (starts <= end * (1 - SHORTEST_DECAY))]
    return float(starts[np.abs(1 - starts / end - WSD_DECAY_SHARE).argmin()]) if len(starts) else 0.0
