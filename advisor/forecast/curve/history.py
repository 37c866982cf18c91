"""A run's validations as the forecaster reads them: on one scale, and averaged down to a few hundred points.

A point depends on no later row, so the history of a run's first rows is the start of its whole history.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats, Ints
from ...data.curves import FINISHED_SHARE, Curve, rows_of
from ...data.metrics import is_bounded, is_perplexity, is_score, mode_of
from ...data.scales import MetricScale

# The rows of `History.values`. The first two are forecast.
LOSS, SCORE, TRAIN = 0, 1, 2
# Points for each doubling of the count of validations. The first two such stretches are kept as they are.
PER_DOUBLING = 32
# A point averages at most this many of its validations, which keeps the cost flat in a run's length.
MOST_AVERAGED = 16
# A run with no planned end is judged as if it were to go on to this many times its length so far.
OPEN_HORIZON = 4.0
# A training loss further than this below the validation loss, in logs, is as good as zero.
WIDEST_GAP = 7.0

_ENDS = np.cumsum(np.repeat(2 ** np.r_[0, :32], PER_DOUBLING))


@dataclass(frozen=True, eq=False)
class History:
    """`values` are logs of the losses that `scales` give: lower is better, and 0.01 is 1% or one point."""

    run: str
    params: float
    unique: float
    planned: float | None
    schedule: str | None
    scales: tuple[MetricScale, MetricScale]
    # At each point: how many validations there have been, and the mean of what they had seen.
    count: Ints
    seen: Floats
    # Shaped (series, point), with NaN for gaps; `lowest` is the best single validation up to a point.
    values: Floats
    lowest: Floats
    lr: Floats | None

    def has(self, series: int) -> bool:
        return not np.isnan(self.values[series]).all()

    @property
    def progress(self) -> Floats:
        """The share of the run done at each point."""
        if self.planned is None:
            return np.full(len(self.seen), 1 / OPEN_HORIZON)
        return np.minimum(self.seen / self.planned, 1)


def standing_plan(curve: Curve) -> float | None:
    """A run that is well past its plan evidently has none."""
    planned, seen = curve.planned, curve.seen[-1] if len(curve.seen) else 0
    return planned if planned and 0 < planned < np.inf and seen * FINISHED_SHARE <= planned else None


def with_score(curve: Curve) -> Curve:
    """A `loss` that is named as a score, such as `val_acc`, is one."""
    name = curve.loss_name
    if not (name and is_score(name)):
        return curve
    score = replace(curve, score=curve.loss, score_name=name, mode=mode_of(name))
    return replace(score, loss=np.full(len(curve.loss), np.nan), loss_name=None, train_loss=None)


def validations(curve: Curve) -> Curve:
    """One row for each step at which the loss or the score was measured."""
    curve = with_score(curve)
    keep = np.isfinite(curve.loss)
    if curve.score is not None:
        keep |= np.isfinite(curve.score)
    keep &= curve.seen > 0
    if not keep.all():
        curve = rows_of(replace(curve, metrics={}), keep)
    repeated = curve.seen[1:] == curve.seen[:-1]
    return rows_of(curve, np.append(~repeated, True)) if repeated.any() else curve


def history_of(curve: Curve) -> History:
    """Takes `validations`, one at least. The latest count only once they fill a point."""
    ends = _ENDS[: np.searchsorted(_ENDS, len(curve.seen), "right")]
    starts = np.append(0, ends[:-1])
    loss_scale, score_scale = scales = scales_of(curve)
    blank = np.full(ends[-1], np.nan)
    loss, score, train, lr = (
        blank if x is None else x[: ends[-1]] for x in (curve.loss, curve.score, curve.train_loss, curve.lr)
    )
    width = min(ends[-1] - starts[-1], MOST_AVERAGED)
    rows = starts[:, None] + np.arange(width) * (ends - starts)[:, None] // width
    best_score = (np.fmax if score_scale.mode == "max" else np.fmin).reduceat(score, starts)
    with np.errstate(all="ignore"):
        logs = np.log(loss_scale.to_loss(loss[rows]))
        train_logs = np.log(_as_validation_loss(train[rows], logs, loss_scale).clip(0))
        train_logs = np.maximum(train_logs, logs - WIDEST_GAP)
        columns = np.array(
            [logs, np.log(score_scale.to_loss(score[rows])), train_logs, lr[rows], curve.seen[rows]]
        )
        known = np.isfinite(columns)
        *values, rates, seen = np.where(known, columns, 0).sum(axis=2) / known.sum(axis=2)
        lowest = np.log([loss_scale.to_loss(np.fmin.reduceat(loss, starts)), score_scale.to_loss(best_score)])
    lowest[~np.isfinite(lowest)] = np.nan
    return History(
        curve.run,
        curve.params,
        curve.unique,
        standing_plan(curve),
        None if curve.schedule is None else str(curve.schedule).lower(),
        scales,
        ends,
        seen,
        np.array(values),
        np.fmin.accumulate(lowest, axis=1),
        rates if (rates > 0).any() else None,
    )


def scales_of(curve: Curve) -> tuple[MetricScale, MetricScale]:
    """For the loss and the score. Units come from the first values, so that they hold as a run goes on."""
    lowest = np.fmin.reduce(curve.loss)
    if is_perplexity(curve.loss_name or "") and lowest > 1:
        loss = MetricScale(link="log")
    else:
        loss = MetricScale(link="exp", unit=_size(curve.loss)) if lowest <= 0 else MetricScale()
    if curve.score is None:
        return loss, MetricScale()
    name, size, highest = curve.score_name, _size(curve.score), np.fmax.reduce(curve.score)
    if curve.mode == "min":
        if name and not is_score(name):  # an error in the data's own unit, whose changes count as shares
            return loss, MetricScale() if np.fmin.reduce(curve.score) > 0 else MetricScale(
                link="exp", unit=size
            )
        # A word error rate can pass 100% early on, but not by this much.
        return loss, MetricScale(link="exp", unit=100.0 if size > 5 else 1.0)
    top = 1.0 if highest <= 1 else 100.0
    if highest <= top and size <= top and (top == 1 or not name or is_bounded(name)):
        return loss, MetricScale(mode="max", link="exp", origin=top, unit=top)
    unit = max(size, 1.0)
    return loss, MetricScale(mode="max", link="exp", origin=2 * unit, unit=unit)


def _size(values: Floats) -> float:
    first = values[np.isfinite(values).argmax() :][:3]
    return float(np.abs(first[np.isfinite(first)]).max(initial=0)) or 1.0


def _as_validation_loss(train: Floats, logs: Floats, scale: MetricScale) -> Floats:
    """Beside a perplexity, people log the training loss as either a perplexity or its log."""
    losses, row = scale.to_loss(train), np.isfinite(train + logs).argmax()
    if scale.link != "log":
        return losses
    apart = [abs(np.log(x.flat[row]) - logs.flat[row]) for x in (losses, train)]
    return losses if apart[0] < apart[1] else train
