"""A forecast of a run's loss or score, brought back into the metric's own unit."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats
from ...data.curves import Curve
from ...data.intervals import Forecast
from ...data.metrics import CLEAR, is_bounded
from ...data.quantities import counted
from ...data.scales import MetricScale
from ...forecast.curve.course import Ending
from ...forecast.curve.history import BETTER, LOSS, OPEN_HORIZON, SCORE, History, filled
from ...forecast.curve.outlook import Outlook
from .rules import sampling_noise
from .verdict import SPREAD, Band, Verdict

# Two forecasts disagree once the square of their distance is this many times their variances.
UNLIKE = 4.0
# Beside a study, the networks are trusted no more finely than this, for each e-fold of the run to come.
UNSEEN = 0.012
# A band has a point for each coming validation, up to this many.
MOST_BAND_POINTS = 128


@dataclass(frozen=True, eq=False)
class MetricState:
    """Where a run's loss or score stands and is heading, in the metric's own unit."""

    name: str
    mode: str
    is_score: bool
    # What a gain of 1 amounts to, or None where gains are shares of the best so far.
    points: float | None
    verdict: Verdict
    validations: int
    latest: float
    best_so_far: float
    best_so_far_epoch: float
    best: Forecast[float]
    best_epoch: float
    final: Forecast[float] | None
    band: Band
    gain: float
    # The chances of a clear gain on the best so far, and of ending clearly worse than the best.
    recovery: float
    harm: float
    stuck: bool
    # The least difference that counts, as a share like `gain`.
    margin: float

    def amount(self, share: float) -> str:
        if self.points is None:
            return f"{100 * share:.{1 if share >= 0.001 else 2}f}%".replace(".0%", "%")
        if self.is_score and self.points in (1, 100):
            return counted(round(100 * share, 1 if share >= 0.001 else 2), "point")
        return f"{float(f'{share * self.points:.2g}'):g}"

    @property
    def has_slipped(self) -> bool:
        """Whether the latest value is clearly worse than the best."""
        return abs(self.latest - self.best_so_far) > self.margin * (self.points or self.best_so_far)


def metric_state(
    outlook: Outlook, verdict: Verdict, curve: Curve, ending: Ending | None, ceiling: float | None
) -> MetricState:
    """`curve` holds the run's validations, of which the latest may have yet to fill a point.

    `ending` is the study's word on the final loss, and `ceiling` the uninformed loss.
    """
    history, target = outlook.history, outlook.target
    scale, raw = history.scales[target], logged(curve, target)
    at_best = int((raw == BETTER[scale.mode].reduce(raw)).argmax())
    best_so_far = float(raw[at_best])
    if verdict == Verdict.COUNTERPRODUCTIVE and at_best >= history.count[-1]:
        verdict = Verdict.PLATEAUED
    now = float(curve.seen[-1])
    horizon = curve.planned or OPEN_HORIZON * now
    coming = _coming_validations(curve.seen, horizon)
    band = outlook.band(coming)
    if target == LOSS and scale.link != "exp" and ending:
        band = _combined(band, ending, history.progress[-1])
    gains = outlook.gain_quantiles((0.5, 0.95, 0.05))
    lowest = history.lowest[target, -1] - gains[:, None]
    values = in_units(np.concatenate([band, lowest], axis=1), scale, raw, curve.score_name)
    (centre, low, high), better = values[:, :-1], BETTER[scale.mode]
    gains = gains[[0, 2, 1]] if scale.mode == "max" else gains
    best = np.where(gains > 0, better(values[:, -1], best_so_far), best_so_far)
    if now < horizon:  # the best checkpoint is no worse than the last
        best = better(best, values[:, -2])
    turn = None
    if best[0] != best_so_far:
        turn = outlook.turn_quantile(0.5) or float(coming[band[0].argmin()])
    return MetricState(
        name=metric_name(curve, scored=target == SCORE),
        mode=scale.mode,
        points=None if scale.link != "exp" else scale.unit,
        verdict=verdict,
        validations=int(history.measured[target, -1]),
        latest=float(raw[-1 - np.isnan(raw[::-1]).argmin()]),
        best_so_far=best_so_far,
        best_so_far_epoch=float(curve.seen[at_best] / curve.epoch_size),
        best=Forecast(*best.tolist()),
        best_epoch=float((max(turn * horizon, now) if turn else curve.seen[at_best]) / curve.epoch_size),
        final=Forecast(float(centre[-1]), float(low[-1]), float(high[-1])) if curve.planned else None,
        band=Band(centre, low, high, coming * horizon / curve.epoch_size),
        gain=float(outlook.expected_gain[-1]),
        recovery=float(outlook.chance_of_gain(CLEAR)[-1]),
        harm=float(outlook.chance_of_rise(CLEAR)[-1]),
        stuck=verdict not in (Verdict.IMPROVING, Verdict.UNKNOWN) and _is_stuck(history, ceiling),
        margin=max(CLEAR, float(sampling_noise(history, target)[-1])),
        is_score=target == SCORE,
    )


def in_units(values: Floats, scale: MetricScale, raw: Floats, name: str | None) -> Floats:
    """A median and its bounds, from the forecaster's scale to the metric's own and within its range."""
    if scale.link == "log":
        values = np.minimum(values, 6)  # keeps a perplexity finite
    result = np.array(scale.interval(*np.exp(values.clip(-700, 700))))
    if scale.link != "exp":
        return result
    if scale.mode == "max" and (is_bounded(name) if name else scale.origin == scale.unit):
        highest = np.fmax.reduce(raw)
        result = np.minimum(result, 1 if highest <= 1 else 100 if highest <= 100 else np.inf)
    return np.maximum(result, 0) if np.fmin.reduce(raw) >= 0 else result


def _is_stuck(history: History, ceiling: float | None) -> bool:
    """Whether nothing has been learned: the loss is at chance, or no metric has moved since the start."""
    if ceiling and history.has(LOSS) and history.scales[LOSS].link != "exp":
        at_chance = history.lowest[LOSS, -1] > math.log(ceiling) - 2 * CLEAR
        return bool(at_chance and np.fmax.reduce(history.values[LOSS]) < math.log(ceiling) + 0.2)
    values = filled(history.values)
    half = max(1, values.shape[1] // 2)
    # A score on a small validation set wanders by chance, so it gets more room.
    moved = np.abs(values[:, 0] - values[:, -half:].mean(axis=1)) > np.array([1, 3, 2]) * CLEAR
    return not (moved.any() or values[LOSS, 0] - history.lowest[LOSS, -1] > 3 * CLEAR)


def metric_name(curve: Curve, *, scored: bool) -> str:
    return (curve.score_name or "the score") if scored else (curve.loss_name or "the loss")


def logged(curve: Curve, target: int) -> Floats:
    return curve.score if target == SCORE and curve.score is not None else curve.loss


def _combined(band: Floats, ending: Ending, progress: float) -> Floats:
    """Weigh a band's end against the study's, and move earlier points by their share of its width."""
    width = band[2] - band[1]
    if not width[-1] > 0:
        return band
    apart, own, other = ending.centre - band[0, -1], (width[-1] / 2 / SPREAD) ** 2, ending.doubt**2
    stated, own = own, own + (UNSEEN * math.log(progress)) ** 2
    # Further apart than both allow, this run is unlike the study's, and its own points win.
    other += UNLIKE * max(apart**2 - UNLIKE * (own + other), 0)
    weight, share = own / (own + other), np.minimum(width / width[-1], 1)
    # Both have learned from the same runs, so their doubts are averaged, not pooled.
    narrowing = min(math.sqrt(2 * weight * other / stated), 1)
    return np.asarray(band[0] + weight * apart * share + (band - band[0]) * (1 - (1 - narrowing) * share))


def _coming_validations(seen: Floats, horizon: float) -> Floats:
    """As shares of the run: as far apart as the latest ones were, and one at the end."""
    before, latest = float(seen[-2]) if len(seen) > 1 else 0.0, float(seen[-1])
    left = max(1 - latest / horizon, 0)
    count = min(max(round(left * horizon / (latest - before)), 1), MOST_BAND_POINTS)
    return 1 - left / count * np.arange(count - 1.0, -1, -1)
