"""A run's validations as the forecaster reads them: on one scale, and averaged down to a few hundred points.

A point depends on no later row, so the history of a run's first rows is the start of its whole history.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...data.arrays import Floats, Ints
from ...data.curves import FINISHED_SHARE, Curve, rows_of
from ...data.metrics import is_score, mode_of
from ...data.scales import MetricScale, scale_of

# The rows of `History.values`. The first two are forecast.
LOSS, SCORE, TRAIN = 0, 1, 2
# Points for each doubling of the count of validations. The first two such stretches are kept as they are.
PER_DOUBLING = 32
# A point averages at most this many of its validations, which keeps the cost flat in a run's length.
MOST_AVERAGED = 16
# A run with no planned end is judged as if it were to go on to this many times its length so far.
OPEN_HORIZON = 4.0
# A step is sudden if it is this many times the mean of so many before it, and the validation loss's.
SUDDEN, CALM_STEPS = 4.0, 4
# The better of two values, by a metric's mode. NaN loses.
BETTER = {"min": np.fmin, "max": np.fmax}
# A training loss further than this below the validation loss, in logs, is as good as zero.
WIDEST_GAP = 7.0
# Up to so many epochs, no data has repeated.
ONE_PASS = 1.05

# The count of validations at which each point is full.
_ENDS = np.cumsum(np.repeat(2 ** np.r_[0, :32], PER_DOUBLING))
_STARTS = np.append(0, _ENDS[:-1])


@dataclass(frozen=True, eq=False)
class History:
    """`values` are logs of the losses that `scales` give: lower is better, and 0.01 is 1% or one point."""

    run: str
    params: float
    epoch_size: float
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
    validation_size: float | None = None

    def has(self, series: int) -> bool:
        return bool(self.measured[series, -1])

    def has_floor(self, series: int) -> bool:
        """Whether a value of 0 is the best possible: a perfect score, or a loss that has reached zero."""
        scale, lowest = self.scales[series], self.lowest[series, -1]
        if series == LOSS:
            return bool(scale.link == "exp" and lowest == 0)
        return bool(scale.is_bounded and lowest >= 0)

    @cached_property
    def measured(self) -> Ints:
        """How many points each series has had by each point."""
        return np.asarray((~np.isnan(self.values)).cumsum(axis=1))

    @cached_property
    def wobble(self) -> Floats:
        """The noise of each series by each point: rises that the next point took back. A bend has none."""
        steps = np.diff(filled(self.values), prepend=np.nan)
        undone = np.fmax(np.minimum(np.roll(steps, 1, axis=1), -steps), 0)
        undone[:, 0] = 0
        # Scaled to the standard deviation of independent noise.
        return np.asarray(np.sqrt((self.count * undone**2).cumsum(axis=1) / self.count.cumsum()) / 0.75)

    @cached_property
    def progress(self) -> Floats:
        """The share of the run done at each point."""
        if self.planned is None:
            return np.full(len(self.seen), 1 / OPEN_HORIZON)
        return np.minimum(self.seen / self.planned, 1)


def filled(values: Floats) -> Floats:
    """In each row, a gap takes the value before it, or else the first to come. An empty row is all zeros."""
    known = ~np.isnan(values)
    if known.all():
        return values
    latest = np.where(known, np.arange(values.shape[1]), known.argmax(axis=1)[:, None])
    return np.where(known, values, 0)[np.arange(len(values))[:, None], np.maximum.accumulate(latest, axis=1)]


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
        scored = np.isfinite(curve.score)
        if not (keep.all() and scored.all()):  # an infinity is a gap, as when one image has a perfect PSNR
            loss, score = np.where(keep, curve.loss, np.nan), np.where(scored, curve.score, np.nan)
            curve, keep = replace(curve, loss=loss, score=score), keep | scored
    keep &= curve.seen > 0
    if not keep.all():
        curve = rows_of(replace(curve, metrics={}), keep)
    repeated = curve.seen[1:] == curve.seen[:-1]
    return rows_of(curve, np.append(~repeated, True)) if repeated.any() else curve


def history_of(curve: Curve) -> History:
    """Takes `validations`, one at least. The latest count only once they fill a point."""
    points = _ENDS.searchsorted(len(curve.seen), "right")
    starts, ends = _STARTS[:points], _ENDS[:points]
    scales = scales_of(curve)
    width = min(ends[-1] - starts[-1], MOST_AVERAGED)
    rows = starts[:, None] + np.arange(width) * (ends - starts)[:, None] // width
    columns, lowest = np.full((5, *rows.shape), np.nan), np.full((2, points), np.nan)
    with np.errstate(all="ignore"):
        for series, raw in ((LOSS, curve.loss), (SCORE, curve.score)):
            if raw is not None:
                scale = scales[series]
                columns[series] = np.log(scale.to_loss(raw[rows]))
                lowest[series] = np.log(scale.to_loss(BETTER[scale.mode].reduceat(raw[: ends[-1]], starts)))
        # On data that never repeats, the training loss is only a noisier copy of the validation loss.
        if curve.train_loss is not None and (curve.planned or np.inf) > ONE_PASS * curve.epoch_size:
            train = _as_validation_loss(curve.train_loss[rows], columns[LOSS], scales[LOSS])
            columns[TRAIN] = np.maximum(np.log(np.maximum(train, 0)), columns[LOSS] - WIDEST_GAP)
        columns[-2], columns[-1] = np.nan if curve.lr is None else curve.lr[rows], curve.seen[rows]
        known = np.isfinite(columns)
        means = np.where(known, columns, 0).sum(axis=2) / known.sum(axis=2)
    values, rates, seen = means[:-2], means[-2], means[-1]
    lowest[~np.isfinite(lowest)] = np.nan
    if curve.train_loss is not None and points > CALM_STEPS + 1:
        values[TRAIN, CALM_STEPS + 1 :] -= _changes_of_objective(
            values, rates, seen / curve.epoch_size
        ).cumsum()
    return History(
        curve.run,
        curve.params,
        curve.epoch_size,
        standing_plan(curve),
        None if curve.schedule is None else str(curve.schedule).lower(),
        scales,
        ends,
        seen,
        values,
        np.fmin.accumulate(lowest, axis=1),
        rates if (rates > 0).any() else None,
        curve.validation_size,
    )


def _changes_of_objective(values: Floats, rates: Floats, epochs: Floats) -> Floats:
    """Sudden steps in the training loss alone, from point `CALM_STEPS + 1` on. They are not overfitting.

    Ultralytics makes one when it turns mosaic off. Those at an epoch's start or a cut of the rate are real.
    """
    steps, later = values[:, 1:] - values[:, :-1], slice(CALM_STEPS + 1, None)
    usual = np.convolve(abs(steps[TRAIN, :-1]), np.ones(CALM_STEPS) / CALM_STEPS, "valid")
    step = steps[TRAIN, CALM_STEPS:]
    sudden = abs(step) > SUDDEN * np.maximum(usual + 0.005, abs(steps[LOSS, CALM_STEPS:]))
    sudden &= (epochs[later] - epochs[CALM_STEPS:-1] > 0.9) & ~(
        rates[later] < 0.6 * rates[CALM_STEPS - 1 : -2]
    )
    return np.where(sudden, step, 0)


def scales_of(curve: Curve) -> tuple[MetricScale, MetricScale]:
    """For the loss and the score."""
    loss = scale_of(curve.loss, curve.loss_name or "loss", "min")
    if curve.score is None:
        return loss, MetricScale()
    return loss, scale_of(curve.score, curve.score_name, curve.mode or "max")


def _as_validation_loss(train: Floats, logs: Floats, scale: MetricScale) -> Floats:
    """Beside a perplexity, people log the training loss as either a perplexity or its log."""
    losses = scale.to_loss(train)
    if scale.link != "log":
        return losses
    row = np.isfinite(train + logs).argmax()
    apart = [abs(np.log(x.flat[row]) - logs.flat[row]) for x in (losses, train)]
    return losses if apart[0] < apart[1] else train
