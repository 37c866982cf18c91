"""Trunks and their cooldown branches: a shared prefix counts once, and branches show what a decay buys."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Mask
from ...data.curves import Curve, Curves, among
from ..schedule import COOLDOWN, OPEN_ENDED

# A logged rate above this share of its peak has not begun to decay.
AT_PEAK = 0.99
# A trunk's level is that of a parabola through the points within about this many e-folds of length.
REACH = 0.2
# What a decay buys varies by this much in log loss and by this share, until several decays show otherwise.
LEAST_SPREAD, USUAL_VARIATION = 0.005, 0.5
# A branch's end speaks for the lengths within this factor of its own.
COVERED = 1.2


def are_open_ended(curves: Curves) -> Mask:
    """Whether each run's rate ignores its planned length, so that each checkpoint is a shorter run."""
    found = among(curves.schedule, OPEN_ENDED)
    if "lr" in curves.series and len(curves):
        low, high = (end.reduceat(curves.series["lr"], curves.first) for end in (np.fmin, np.fmax))
        found |= among(curves.schedule, (None,)) & (curves.last > curves.first) & (low > AT_PEAK * high)
    return found


def stable_until(curve: Curve) -> float:
    """The length up to which the rate has not decayed, and so from which a cooldown can branch."""
    if curve.lr is not None and (curve.lr > 0).any():
        last = float(curve.seen[curve.lr >= AT_PEAK * np.nanmax(curve.lr)][-1])
        return last if last > curve.seen[0] else 0.0
    return float(curve.seen[-1]) if curve.schedule == "constant" else 0.0


def borrowed_lengths(curves: Curves) -> Floats:
    """For each run, the length up to which its rows are counted in another of these."""
    names, orphans, lengths = set(curves.names), defaultdict(list), np.zeros(len(curves))
    for index in np.flatnonzero(curves.trunk).tolist():
        lengths[index] = np.nan_to_num(curves.branched_at[index])
        if curves.trunk[index] not in names:
            orphans[curves.trunk[index]].append(index)
    # Without the trunk, the branch that left it last stands in for it.
    for siblings in orphans.values():
        lengths[max(siblings, key=lengths.__getitem__)] = 0.0
    return lengths


@dataclass(frozen=True, eq=False)
class Decays:
    """A study's finished cooldowns, each beside its trunk where that had summed the same rate."""

    trunks: tuple[str, ...]
    ends: Floats
    # The log loss that each has shed, and its length as a multiple of the trunk's.
    gains: Floats
    stretches: Floats

    @classmethod
    def of(cls, curves: Curves) -> Decays | None:
        cooled = (curves.trunk.astype(bool) | (curves.schedule == COOLDOWN)) & curves.finished
        if not cooled.any():
            return None
        by_name, found = {name: index for index, name in enumerate(curves.names)}, []
        for index in np.flatnonzero(cooled & ~are_open_ended(curves)).tolist():
            curve, trunk = curves[index], curves[by_name.get(curves.trunk[index], index)]
            stable, end = stable_until(trunk), curve.seen[-1]
            start = max(curve.branched_at or 0.0, stable_until(curve))
            if 0 < start <= stable and start < end and (hot := trunk.seen <= stable).sum() > 1:
                middle = (start + end) / 2
                level = _level(trunk.seen[hot], np.log(trunk.loss[hot]), middle)
                found.append((trunk.run, end, level - np.log(curve.loss[-1]), end / middle))
        if not found:
            return None
        trunks, *columns = zip(*found, strict=True)
        return cls(trunks, *map(np.array, columns))

    def correct(self, run: str, seen: Floats, loss: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """A constant-rate run's checkpoints as cooled runs: seen, loss, and own and shared errors in log."""
        seen, usual = seen * np.median(self.stretches), float(np.median(self.gains))
        scatter = np.sum((self.gains - usual) ** 2) + (USUAL_VARIATION * usual) ** 2
        spread = np.hypot(np.sqrt(scatter / len(self.gains)), LEAST_SPREAD)
        own = np.array(self.trunks) == run
        apart = np.abs(np.log(seen[:, None] / self.ends[own]))
        # The run's own branches count for more the nearer they end; the study's median counts as a far one.
        weights = 2 * np.exp(-apart)
        gain = (usual + weights @ self.gains[own]) / (1 + weights.sum(axis=1))
        kept, doubt = (apart > np.log(COVERED)).all(axis=1), np.full(len(seen), spread)
        return seen[kept], (loss * np.exp(-gain))[kept], doubt[kept], doubt[kept] / np.sqrt(len(self.gains))


def _level(seen: Floats, log_loss: Floats, at: float) -> float:
    """Past the last point, a line goes on in place of the parabola."""
    apart = np.log(seen / at)
    weights = np.exp(-np.abs(apart) / (2 * max(REACH, np.sort(np.abs(apart))[1] / 2)))
    degree = 2 if len(seen) > 3 and at <= seen[-1] else 1
    return float(np.polyfit(apart, log_loss, degree, w=weights**degree)[-1])
