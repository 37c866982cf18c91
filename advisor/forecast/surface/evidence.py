"""Which rows of a study a law describes: each stands for a finished, well-tuned run of that length."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ...data.arrays import Floats, Ints, Mask, Points
from ...data.curves import Curve, Curves, among, rows_of, usable
from ..schedule import OPEN_ENDED
from .annealing import as_if_finished

# Checkpoints are kept at these shares of a run. Closer ones repeat each other; earlier ones are warm-up.
LADDER = 2.0 ** np.array([-6, -5, -4, -3.25, -2.5, -2, -1.5, -1, -0.5, 0])
# A checkpoint's loss is the median of the evaluations within this share of it, on both sides.
SMOOTHING = 0.1
# A replicate is badly tuned when it trails the best by more than four seed spreads, kept within these shares.
TUNING_MARGIN = (0.015, 0.1)

NOT_A_LOSS = "not a positive loss"


@dataclass(frozen=True, eq=False)
class Evidence:
    points: Points
    loss: Floats
    run: Ints  # index into `names`
    names: tuple[str, ...]
    # The standard deviation of log loss that estimating an end point from mid-run adds; 0 where observed.
    doubt: Floats
    # How many runs were left out, by reason.
    left_out: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.loss)

    def __getitem__(self, rows: Mask | Ints) -> Evidence:
        kept, run = np.unique(self.run[rows], return_inverse=True)
        names = tuple([self.names[index] for index in kept.tolist()])
        return Evidence(self.points[rows], self.loss[rows], run, names, self.doubt[rows], self.left_out)

    @property
    def runs(self) -> list[str]:
        """The run of each row."""
        return [self.names[index] for index in self.run]


def gather_evidence(
    curves: Curves,
    *,
    ceiling: float | None = None,
    tuning: Mapping[str, int] | None = None,
    early_stopped: bool = False,
    estimates: bool = True,
) -> Evidence:
    """`tuning` labels runs that share a rate and batch size; `estimates` admits corrected mid-run points."""
    seen, loss = curves.seen[curves.last], curves.loss[curves.last]
    diverged = curves.diverged(ceiling)
    unsigned = ~diverged & ~(loss > 0)
    sound = ~diverged & ~unsigned & (seen > 0)

    lone = curves.first == curves.last
    ends = np.flatnonzero(sound & lone & (curves.finished | among(curves.schedule, OPEN_ENDED)))
    longer = np.flatnonzero(sound & ~lone)
    within = _from_curves([curves[index] for index in longer], early_stopped, estimates)
    run = np.append(ends, longer[within[0].astype(int)])
    seen, loss, doubt = np.hstack([[seen[ends], loss[ends], np.zeros(len(ends))], within[1:]])
    found = Evidence(
        Points(curves.params[run], curves.unique[run], seen), loss, run, tuple(curves.names), doubt
    )

    tuned, contributing = found[_well_tuned(found, tuning or {})], np.count_nonzero(np.bincount(run))
    left_out = {"diverged": np.count_nonzero(diverged), NOT_A_LOSS: np.count_nonzero(unsigned)}
    left_out["unfinished"] = len(curves) - sum(left_out.values()) - contributing
    left_out["badly tuned"] = contributing - len(tuned.names)
    return replace(tuned, left_out={reason: int(count) for reason, count in left_out.items() if count})


def _from_curves(curves: list[Curve], early_stopped: bool, estimates: bool) -> Floats:
    """Rows of the curve's index, seen, loss and doubt."""
    curves = [curve if (kept := usable(curve)).all() else rows_of(curve, kept) for curve in curves]
    rows = [
        (index, seen, loss, 0.0)
        for index, curve in enumerate(curves)
        for seen, loss in (_best(curve) if early_stopped else _observed(curve))
    ]
    if estimates and curves:
        rows += [
            (part.index, seen, loss, spread)
            for part in as_if_finished(curves)
            for seen, loss, spread in zip(part.seen, part.loss, part.spread, strict=True)
        ]
    return np.array(rows, dtype=float).reshape(-1, 4).T


def _best(curve: Curve) -> list[tuple[float, float]]:
    best = int(curve.loss.argmin())
    past_its_best = best < len(curve.loss) - 1
    return [(curve.seen[best], curve.loss[best])] if curve.finished or past_its_best else []


def _observed(curve: Curve) -> list[tuple[float, float]]:
    if _open_ended(curve):
        return _checkpoints(curve)
    return [(curve.seen[-1], curve.loss[-1])] if curve.finished else []


def _open_ended(curve: Curve) -> bool:
    if curve.schedule is not None or curve.lr is None:
        return curve.schedule in OPEN_ENDED
    return bool(np.nanmin(curve.lr) > 0.99 * np.nanmax(curve.lr))


def _checkpoints(curve: Curve) -> list[tuple[float, float]]:
    rungs = np.unique(np.searchsorted(curve.seen, LADDER * curve.seen[-1]))
    before = rungs - np.searchsorted(curve.seen, curve.seen[rungs] * (1 - SMOOTHING))
    reach = np.minimum(before, len(curve.seen) - 1 - rungs)
    return [
        (curve.seen[rung], np.sort(curve.loss[rung - near : rung + near + 1])[near])
        for rung, near in zip(rungs.tolist(), reach.tolist(), strict=True)
    ]


def same_point(points: Points) -> Ints:
    """A label that rows share exactly when their params, unique and seen are equal."""
    columns = np.array([points.seen, points.unique, points.params])
    order = np.lexsort(columns)
    labels = np.zeros(len(points), dtype=int)
    labels[order[1:]] = np.cumsum(np.diff(columns[:, order]).any(axis=0))
    return labels


def _well_tuned(evidence: Evidence, tuning: Mapping[str, int]) -> Mask:
    """Among runs of one size and length, keeps the best setting and, of that, what seeds can explain."""
    cell, log_loss = same_point(evidence.points), np.log(evidence.loss)
    kept = np.ones(len(evidence), dtype=bool)
    if not len(cell) or cell.max() + 1 == len(cell):
        return kept
    exact = evidence.doubt == 0
    if tuning:
        setting = np.array([tuning.get(name, -1) + 1 for name in evidence.names])[evidence.run]
        group = np.unique(cell * (setting.max() + 1) + setting, return_inverse=True)[1]
        mean = (np.bincount(group, log_loss) / np.bincount(group))[group]
        kept = mean <= _lowest(cell, mean, exact)
    trail = log_loss - _lowest(cell, log_loss, exact & kept)
    runner_up = _lowest(cell, trail, exact & kept & (trail > 0))
    gaps = runner_up[np.isfinite(runner_up)]
    margin = np.clip(4 * np.median(gaps), *TUNING_MARGIN) if len(gaps) else TUNING_MARGIN[0]
    return kept & (trail <= margin + 3 * evidence.doubt)


def _lowest(cell: Ints, values: Floats, among: Mask) -> Floats:
    lowest = np.full(len(cell), np.inf)
    np.minimum.at(lowest, cell[among], values[among])
    return lowest[cell]
