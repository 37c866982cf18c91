"""Which rows of a study a law describes: each stands for a finished, well-tuned run of that length."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ...data.arrays import Floats, Ints, Mask, Points
from ...data.curves import Curve, Curves, among, rows_of, usable
from ..schedule import OPEN_ENDED
from .annealing import SHARED_ERRORS, as_if_finished
from .branches import Decays, borrowed_lengths, is_open_ended

# Checkpoints are kept at these shares of a run. Closer ones repeat each other; earlier ones are warm-up.
LADDER = 2.0 ** np.array([-6, -5, -4, -3.25, -2.5, -2, -1.5, -1, -0.5, 0])
# A checkpoint's loss is the median of the evaluations within this share of it, on both sides.
SMOOTHING = 0.1
# A finished run is up to this many times as long as a prefix that has summed the same rate.
LONGEST_STRETCH = 2.0
# A replicate is badly tuned when it trails the best by more than four seed spreads, kept within these shares.
TUNING_MARGIN = (0.015, 0.1)

NOT_A_LOSS = "not a positive loss"


@dataclass(frozen=True, eq=False)
class Checkpoints:
    """The lowest losses reached so far: by rising data, each validation that beats all on less."""

    points: Points
    loss: Floats
    runs: tuple[str, ...]

    @classmethod
    def of(cls, curves: Curves) -> Checkpoints:
        loss = np.where((curves.loss > 0) & (curves.seen > 0), curves.loss, np.inf)
        run = np.repeat(np.arange(len(curves)), curves.last - curves.first + 1)
        rows = np.lexsort((loss, np.minimum(curves.unique[run], curves.seen)))
        rows = rows[loss[rows] < np.minimum.accumulate(np.append(np.inf, loss[rows]))[:-1]]
        points = Points(curves.params[run[rows]], curves.unique[run[rows]], curves.seen[rows])
        return cls(points, loss[rows], tuple([curves.names[index] for index in run[rows].tolist()]))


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
    # Further errors, which those estimates have in common; (rows, SHARED_ERRORS). None if there are none.
    shared: Floats | None = None
    # Of every run, fitted or not.
    checkpoints: Checkpoints | None = None
    # The usual gap in log loss between like runs, where it is too wide for one law to describe them.
    disagreement: float = 0.0

    def __len__(self) -> int:
        return len(self.loss)

    def __getitem__(self, rows: Mask | Ints) -> Evidence:
        kept, run = np.unique(self.run[rows], return_inverse=True)
        names = tuple([self.names[index] for index in kept.tolist()])
        shared = None if self.shared is None else self.shared[rows]
        columns = self.points[rows], self.loss[rows], run, names, self.doubt[rows]
        return Evidence(*columns, self.left_out, shared, self.checkpoints, self.disagreement)

    @property
    def runs(self) -> list[str]:
        """The run of each row."""
        return [self.names[index] for index in self.run.tolist()]

    def positions_in(self, curves: Curves) -> Ints:
        """The index of each row's run. Runs may share a name, if their size or data differ."""
        keys = zip(curves.names, curves.params.tolist(), curves.unique.tolist(), strict=True)
        index = {key: position for position, key in enumerate(keys)}
        rows = zip(self.runs, self.points.params.tolist(), self.points.unique.tolist(), strict=True)
        return np.array([index[key] for key in rows], dtype=int)


def gather_evidence(
    curves: Curves,
    *,
    ceiling: float | None = None,
    early_stopped: bool = False,
    estimates: bool = True,
) -> Evidence:
    """Of runs at any settings. `estimates` admits corrected mid-run points."""
    seen, loss = curves.seen[curves.last], curves.loss[curves.last]
    diverged = curves.diverged(ceiling)
    unsigned = ~diverged & ~(loss > 0)
    sound = ~diverged & ~unsigned & (seen > 0)

    lone = (curves.first == curves.last) & np.isnan(curves.branched_at)
    ends = np.flatnonzero(sound & lone & (curves.finished | among(curves.schedule, OPEN_ENDED)))
    longer = np.flatnonzero(sound & ~lone)
    within = _from_curves([curves[index] for index in longer], early_stopped, estimates)
    run = np.append(ends, longer[within[0].astype(int)])
    seen, loss, doubt = np.hstack([[seen[ends], loss[ends], np.zeros(len(ends))], within[1:4]])
    shared = np.vstack([np.zeros((len(ends), SHARED_ERRORS)), within[4:].T]) if doubt.any() else None
    left_out = {"diverged": np.count_nonzero(diverged), NOT_A_LOSS: np.count_nonzero(unsigned)}
    left_out["unfinished"] = len(curves) - sum(left_out.values()) - np.count_nonzero(np.bincount(run))
    counts = {reason: int(count) for reason, count in left_out.items() if count}
    points = Points(curves.params[run], curves.unique[run], seen)
    found = Evidence(points, loss, run, tuple(curves.names), doubt, counts, shared, Checkpoints.of(curves))
    return found[np.arange(len(run))] if counts else found


def well_tuned(evidence: Evidence, tuning: Mapping[str, int]) -> Evidence:
    """Without the badly tuned runs. `tuning` labels runs that share a rate and batch size."""
    kept = _well_tuned(evidence, tuning)
    if kept.all():
        return evidence
    # A run that ends badly says as little about shorter ones.
    estimated = evidence.doubt > 0
    tuned = evidence[kept & ~(estimated & np.isin(evidence.run, evidence.run[~kept & ~estimated]))]
    count = len(evidence.names) - len(tuned.names)
    return replace(tuned, left_out=evidence.left_out | ({"badly tuned": count} if count else {}))


def _from_curves(curves: list[Curve], early_stopped: bool, estimates: bool) -> Floats:
    """Rows of the curve's index, seen, loss, doubt and shared errors."""
    curves = [curve if (kept := usable(curve)).all() else rows_of(curve, kept) for curve in curves]
    borrowed, decays = borrowed_lengths(curves), None if early_stopped else Decays.of(curves)
    rows, parts = [], []
    for index, curve in enumerate(curves):
        own = [x for x in (_best(curve) if early_stopped else _observed(curve)) if x[0] > borrowed[index]]
        if decays and own and curve.schedule != "plateau" and is_open_ended(curve):
            seen, loss, doubt, shared = decays.correct(curve.run, *np.array(own).T)
            errors = np.c_[doubt, np.outer(shared, np.eye(SHARED_ERRORS)[0])]
            parts.append(np.c_[np.full(len(seen), index), seen, loss, errors * estimates])
        else:
            rows += [(index, seen, loss, 0.0, *[0.0] * SHARED_ERRORS) for seen, loss in own]
    for part in as_if_finished(curves) if estimates and curves else ():
        estimated = np.c_[np.full(len(part.seen), part.index), part.seen, part.loss, part.own, part.shared]
        parts.append(estimated[part.seen > borrowed[part.index] * LONGEST_STRETCH])
    return np.vstack([np.array(rows, dtype=float).reshape(-1, 4 + SHARED_ERRORS), *parts]).T


def _best(curve: Curve) -> list[tuple[float, float]]:
    best = int(curve.loss.argmin())
    past_its_best = best < len(curve.loss) - 1
    return [(curve.seen[best], curve.loss[best])] if curve.finished or past_its_best else []


def _observed(curve: Curve) -> list[tuple[float, float]]:
    if is_open_ended(curve):
        return _checkpoints(curve)
    return [(curve.seen[-1], curve.loss[-1])] if curve.finished else []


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
        kept = (mean <= _lowest(cell, mean, exact)) | ~exact
    trail = log_loss - _lowest(cell, log_loss, exact & kept)
    runner_up = _lowest(cell, trail, exact & kept & (trail > 0))
    gaps = runner_up[np.isfinite(runner_up)]
    margin = np.clip(4 * np.median(gaps), *TUNING_MARGIN) if len(gaps) else TUNING_MARGIN[0]
    return np.asarray(kept & ((trail <= margin) | ~exact))


def _lowest(cell: Ints, values: Floats, among: Mask) -> Floats:
    lowest = np.full(len(cell), np.inf)
    np.minimum.at(lowest, cell[among], values[among])
    return lowest[cell]
