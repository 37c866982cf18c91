"""Which rows of a study a law describes: each stands for a finished, well-tuned run of that length."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ...data.arrays import Floats, Ints, Mask, Points, Share
from ...data.curves import Curves
from .annealing import SHARED_ERRORS, as_if_finished
from .branches import Decays, are_open_ended, borrowed_lengths

# Checkpoints are kept at these shares of a run. Closer ones repeat each other; earlier ones are warm-up.
LADDER = 2.0 ** np.array([-6, -5, -4, -3.25, -2.5, -2, -1.5, -1, -0.5, 0])
# A checkpoint's loss is the median of the evaluations within this share of it, on both sides.
SMOOTHING = 0.1
# A finished run is up to this many times as long as a prefix that has summed the same rate.
LONGEST_STRETCH = 2.0
# A replicate is badly tuned when it trails the best by more than four seed spreads, kept within these shares.
TUNING_MARGIN = (0.015, 0.1)

NOT_A_LOSS = "not a positive loss"


def curves_points(curves: Curves, runs: Ints, seen: Floats) -> Points:
    """These runs, with their sources and choices, ending at `seen`."""
    sources = {
        name: Share(np.nan_to_num(x.unique[runs], nan=np.inf), x.weight[runs])
        for name, x in curves.sources.items()
    }
    choice = np.array([x or "" for x in curves.choice], str)[runs] if curves.base_model.any() else None
    return Points(curves.params[runs], curves.unique[runs], seen, sources, choice)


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
        points = curves_points(curves, run[rows], curves.seen[rows])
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
        """The index of each row's run. Runs may share a name, if their model or data differ."""
        every = curves_points(curves, np.arange(len(curves)), curves.unique)
        kinds = same_point(Points.join(every, self.points).at(seen=1.0)).tolist()
        index = {key: position for position, key in enumerate(zip(curves.names, kinds, strict=False))}
        return np.array([index[key] for key in zip(self.runs, kinds[len(curves) :], strict=True)], dtype=int)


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
    is_sound = np.repeat(~diverged & ~unsigned & (seen > 0), curves.last - curves.first + 1)
    rows = is_sound & np.isfinite(curves.loss) & (curves.loss > 0) & (curves.seen > 0)
    sound = curves if rows.all() else curves.with_rows(rows)

    run, seen, loss, doubt, *errors = _results(sound, early_stopped, estimates)
    run = run.astype(int)
    left_out = {"diverged": np.count_nonzero(diverged), NOT_A_LOSS: np.count_nonzero(unsigned)}
    left_out["unfinished"] = len(curves) - sum(left_out.values()) - np.count_nonzero(np.bincount(run))
    counts = {reason: int(count) for reason, count in left_out.items() if count}
    points, shared = (
        curves_points(sound, run, seen),
        np.transpose(errors) if doubt.any() else None,
    )
    found = Evidence(points, loss, run, tuple(sound.names), doubt, counts, shared, Checkpoints.of(curves))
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


def _results(curves: Curves, early_stopped: bool, estimates: bool) -> Floats:
    """Rows of the curve's index, seen, loss, doubt and shared errors. Every row of `curves` is usable."""
    owner, open_ended = (
        np.repeat(np.arange(len(curves)), curves.last - curves.first + 1),
        are_open_ended(curves),
    )
    rows, loss = _bests(curves, owner, open_ended) if early_stopped else _observed(curves, owner, open_ended)
    borrowed, decays = borrowed_lengths(curves), None if early_stopped else Decays.of(curves)
    own = curves.seen[rows] > borrowed[owner[rows]]
    run, seen, loss = owner[rows[own]], curves.seen[rows[own]], loss[own]

    parts = []
    if decays:
        uncooled = (open_ended & (curves.schedule != "plateau") & (curves.last > curves.first))[run]
        for index in np.unique(run[uncooled]).tolist():
            its = run == index
            length, cooled, doubt, shared = decays.correct(curves.names[index], seen[its], loss[its])
            errors = np.c_[doubt, np.outer(shared, np.eye(SHARED_ERRORS)[0])]
            parts.append(_rows(index, length, cooled, errors * estimates))
        run, seen, loss = run[~uncooled], seen[~uncooled], loss[~uncooled]
    for part in as_if_finished(curves) if estimates else ():
        estimated = _rows(part.index, part.seen, part.loss, np.c_[part.own, part.shared])
        parts.append(estimated[:, part.seen > borrowed[part.index] * LONGEST_STRETCH])
    return np.hstack([_rows(run, seen, loss, np.zeros((len(run), 1 + SHARED_ERRORS))), *parts])


def _rows(run: Ints | int, seen: Floats, loss: Floats, errors: Floats) -> Floats:
    return np.vstack([np.broadcast_to(run, len(seen)), seen, loss, errors.T])


def _bests(curves: Curves, owner: Ints, open_ended: Mask) -> tuple[Ints, Floats]:
    """The row and loss of each run's best point, unless a better may be still to come."""
    best = np.lexsort((curves.loss, owner))[curves.first]
    best = best[curves.finished | (best < curves.last) | (open_ended & (curves.first == curves.last))]
    return best, curves.loss[best]


def _observed(curves: Curves, owner: Ints, open_ended: Mask) -> tuple[Ints, Floats]:
    """The row and loss of each finished run's end, and of a ladder of checkpoints where the rate allows."""
    # Complex numbers sort by their real part first, so one search serves every run.
    keys, last = owner + 1j * curves.seen, curves.last[open_ended, None]
    rungs = np.searchsorted(keys, owner[last] + 1j * LADDER * curves.seen[last])
    rows = np.union1d(rungs, curves.last[curves.finished])
    before = rows - np.searchsorted(keys, owner[rows] + 1j * (1 - SMOOTHING) * curves.seen[rows])
    reach, loss = np.minimum(before, curves.last[owner[rows]] - rows), curves.loss[rows]
    for near in np.unique(reach[reach > 0]).tolist():
        loss[reach == near] = np.sort(curves.loss[rows[reach == near, None] + np.arange(-near, near + 1)])[
            :, near
        ]
    return rows, loss


def same_point(points: Points) -> Ints:
    """A label that rows share exactly when they are equal in size, data, length, sources and choice."""
    columns = np.array([points.seen, points.unique, points.params])
    if points.sources:  # which describe the data, whatever `unique` says
        sizes, weights = points.scarce
        columns = np.vstack([points.seen, weights, 1 / sizes, points.params])
    if points.choice is not None:
        columns = np.vstack([columns, np.unique(points.choice, return_inverse=True)[1]])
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
        kept = (mean <= lowest_in_cell(cell, mean, exact)) | ~exact
    trail = log_loss - lowest_in_cell(cell, log_loss, exact & kept)
    runner_up = lowest_in_cell(cell, trail, exact & kept & (trail > 0))
    gaps = runner_up[np.isfinite(runner_up)]
    margin = np.clip(4 * np.median(gaps), *TUNING_MARGIN) if len(gaps) else TUNING_MARGIN[0]
    return np.asarray(kept & ((trail <= margin) | ~exact))


def lowest_in_cell(cell: Ints, values: Floats, among: Mask | bool = True) -> Floats:
    """For each row, the lowest of the values that share its label."""
    lowest = np.full(cell.max(initial=0) + 1, np.inf)
    np.minimum.at(lowest, cell, np.where(among, values, np.inf))
    return lowest[cell]
