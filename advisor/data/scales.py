"""Any recorded metric as the positive, falling loss that is forecast and fitted, and back."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ..errors import AdvisorError, NotComparable, NotEnoughData
from .arrays import Floats
from .curves import METRIC, Curves, Labels
from .metrics import (
    Mode,
    find_metric,
    is_bounded,
    is_incidental,
    is_perplexity,
    is_score,
    mode_of,
    parse_mode,
)
from .quantities import parse_quantity
from .settings import Settings

# A perfect score stands for this much error, since a law works in logs. It is one example in a thousand.
LEAST_ERROR = 1e-3
# A loss is signed by nature, rather than mistyped, once this share of runs end below zero.
SIGNED_SHARE = 0.1
# An unbounded metric is stretched until its runs spread by this much in log loss, as a typical sweep's do.
TYPICAL_SPREAD = 0.25
# A metric with no natural unit is measured by its first values until it is this many times larger or smaller.
FAR_BEHIND = 8.0


@dataclass(frozen=True)
class MetricScale:
    """The loss is `link` of the metric's distance from `origin`, towards worse, in multiples of `unit`."""

    name: str = "loss"
    mode: Mode = "min"
    link: Literal["linear", "log", "exp"] = "linear"
    origin: float = 0.0
    unit: float = 1.0
    # False where the metric was fitted in place of the loss that runs are judged by.
    is_run_loss: bool = True
    # Whether `origin` is a perfect score, and `unit` the score's full range.
    is_bounded: bool = False

    @property
    def is_identity(self) -> bool:
        return (self.link, self.origin, self._step) == ("linear", 0.0, 1.0)

    @property
    def loss_noun(self) -> str:
        """What messages call the fitted loss."""
        return "loss" if self.is_run_loss else "error"

    def to_loss(self, value: ArrayLike) -> Floats:
        distance = (np.asarray(value, dtype=float) - self.origin) / self._step
        if self.link == "linear":
            return np.asarray(distance)
        with np.errstate(all="ignore"):
            return np.asarray(np.log(distance) if self.link == "log" else np.exp(distance))

    def from_loss(self, loss: ArrayLike) -> Floats:
        loss = np.asarray(loss, dtype=float)
        if self.is_identity:
            return loss.copy()
        if self.link == "linear":
            loss = np.clip(loss, LEAST_ERROR, math.inf if self.mode == "min" else 1 + LEAST_ERROR)
        with np.errstate(all="ignore"):
            distance = np.exp(loss) if self.link == "log" else np.log(loss) if self.link == "exp" else loss
        return np.asarray(self.origin + self._step * distance)

    def interval(self, loss: ArrayLike, low: ArrayLike, high: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """A loss and its bounds as the metric's value, lower bound and upper bound."""
        bounds = (low, high) if self.mode == "min" else (high, low)
        return self.from_loss(loss), self.from_loss(bounds[0]), self.from_loss(bounds[1])

    def target(self, value: float | str) -> float:
        """The loss that stands for a wanted value of the metric."""
        if self.is_identity:
            return parse_quantity(value, f"the target {self.name}")
        try:
            loss = float(self.to_loss(float(value)))
        except (TypeError, ValueError):
            loss = math.nan
        if not 0 < loss < (1 + LEAST_ERROR if self.link == "linear" and self.mode == "max" else math.inf):
            raise AdvisorError(f"no run can have {value} as its {self.name}; give it as the runs logged it")
        return loss

    @property
    def _step(self) -> float:
        return self.unit if self.mode == "min" else -self.unit


def scale_of(values: Floats, name: str | None, mode: Mode) -> MetricScale:
    """The scale on which 0.01 in log loss is 1% of a loss, or one point of a score.

    `name` is None for a score that has none.
    """
    plain, lowest, highest = (
        MetricScale(name or "score", mode),
        np.fmin.reduce(values),
        np.fmax.reduce(values),
    )
    if mode == "max":
        top = 1.0 if highest <= 1 else 100.0
        # An R-squared starts anywhere below zero.
        in_range = _first_size(values) <= top or (name and is_bounded(name) and highest > -top)
        if highest <= top and in_range and (top == 1 or not name or is_bounded(name)):
            return replace(plain, link="exp", origin=top, unit=top, is_bounded=True)
        return replace(plain, link="exp", unit=max(_size(values), 1.0))
    if not name or is_score(name):
        # A word error rate can pass 100% early on, but not by this much.
        return replace(plain, link="exp", unit=100.0 if _first_size(values) > 5 else 1.0, is_bounded=True)
    if is_perplexity(name) and lowest > 1:
        return replace(plain, link="log")
    return replace(plain, link="exp", unit=_size(values)) if lowest <= 0 else plain


def default_metric(curves: Curves, *, prefers_loss: bool = False) -> str:
    """What every answer about these runs follows: their score, if most have the same one, else the loss."""
    if "score" not in curves.series or not len(curves):
        return "loss"
    if np.isnan(curves.loss).all():
        return "score"
    if prefers_loss:
        return "loss"
    ends = np.fmax.reduceat(curves.series["score"], curves.first)
    scored = ~np.isnan(ends)
    names = set(filter(None, curves.score_name[scored].tolist()))
    is_shared = scored.mean() > 0.5 and len(names) <= 1 and not any(map(is_incidental, names))
    # A score that is the same in every run, as when all are perfect, tells none from another.
    return "score" if is_shared and (len(curves) == 1 or np.ptp(ends[scored]) > 0) else "loss"


def as_losses(
    curves: Curves, settings: Settings, metric: str, mode: str | None = None
) -> tuple[Curves, Settings, MetricScale]:
    """The runs with `metric` in place of their loss, the settings that hold for it, and the way back."""
    metric = str(metric).removeprefix(METRIC)
    if metric not in ("loss", "score"):
        metric = find_metric(metric, _names(curves))
    is_run_loss = metric == "loss" or set(curves.loss_name.tolist()) == {metric}
    if is_run_loss:
        name = _only_name(curves.loss_name, "loss") or "loss"
        stated: Mode | None = mode_of(name) or "min"
    else:
        name, stated, values = _recorded(curves, metric)
        status = np.where(curves.diverged(settings.uninformed_loss), "diverged", curves.status)
        series = {key: curves.series[key] for key in curves.series.keys() & {"lr", "seconds"}}
        evidence = {"loss": curves.loss} if is_score(name) or name in (*curves.score_name, "score") else {}
        curves = replace(curves, loss=values, status=status, series=series, metrics=evidence)
        curves = curves.with_rows(~np.isnan(values))
    chosen = parse_mode(mode) if mode else stated or mode_of(name)
    if chosen is None:
        raise AdvisorError(f"is a higher or a lower {name} better? Give `mode=` as max or min")
    scale = replace(_scale_for(name, chosen, curves), is_run_loss=is_run_loss)
    if is_run_loss and scale.is_identity:
        return curves, settings, replace(scale, name="loss")
    series = {key: values for key, values in curves.series.items() if key != "train_loss"}
    curves = replace(curves, loss=scale.to_loss(curves.loss), series=series)
    return curves, _settings_for(scale, settings), scale


def _recorded(curves: Curves, metric: str) -> tuple[str, Mode | None, Floats]:
    """The metric's name, its stated mode and its value in each row, wherever each run keeps it."""
    name = metric
    if name == "score" and name in curves.series:
        name = _only_name(curves.score_name, "score") or name
    values = (curves.series | curves.metrics).get(name, np.full(len(curves.seen), np.nan))
    lengths = curves.last - curves.first + 1
    values = np.where(np.repeat(curves.loss_name == name, lengths), curves.loss, values)
    scored = (curves.score_name == name) | (metric == "score")
    if "score" in curves.series:
        values = np.where(np.repeat(scored, lengths), curves.series["score"], values)
    if np.isnan(values).all():
        known = dict.fromkeys(["loss", *curves.series.keys() & {"score"}, *_names(curves)])
        raise AdvisorError(f"no run has recorded {metric!r}; they have {', '.join(known)}")
    return name, next(filter(None, curves.mode[scored].tolist()), None), values


def _names(curves: Curves) -> list[str]:
    return list(filter(None, [*curves.loss_name.tolist(), *curves.score_name.tolist(), *curves.metrics]))


def _only_name(names: Labels, column: str) -> str | None:
    distinct = list(dict.fromkeys(filter(None, names.tolist())))
    if len(distinct) > 1 and column == "score":
        raise NotComparable(f"the runs' scores differ ({', '.join(distinct)}); name one with `metric=`")
    return distinct[0] if len(distinct) == 1 else None


def _scale_for(name: str, mode: Mode, curves: Curves) -> MetricScale:
    """`scale_of`, as a law needs it: a loss that falls towards zero, and runs that spread as losses do."""
    values, ends = (x[np.isfinite(x)] for x in (curves.loss, curves.loss[curves.last]))
    if not len(ends):
        return MetricScale(name, mode)
    scale = scale_of(values, name, mode)
    if scale.link != "exp":
        return scale
    # A correlation or R2 ends at 1 too, though a few runs fall below zero.
    if scale.is_bounded and (np.median(ends) if is_bounded(name) else ends.min()) >= 0:
        beyond = LEAST_ERROR * (scale.unit if mode == "max" else -scale.unit)
        return replace(scale, link="linear", origin=scale.origin + beyond)
    if mode == "min" and np.mean(ends < 0) < SIGNED_SHARE:
        return MetricScale(name, mode)
    low, middle, high = np.quantile(ends, [0.16, 0.5, 0.84]).tolist()
    if low == high:
        raise NotEnoughData(f"{name} is {middle:g} in most runs; a law needs it to vary, or a positive loss")
    return MetricScale(name, mode, "exp", middle, (high - low) / (2 * TYPICAL_SPREAD))


def _settings_for(scale: MetricScale, settings: Settings) -> Settings:
    """The study's uninformed loss is that of its own loss; a score has its own, and others have none."""
    if scale.link == "log" or (scale.is_identity and "loss" in scale.name.lower()):
        return settings if scale.is_run_loss else replace(settings, ceiling=None)
    if scale.link == "linear" and scale.mode == "max":
        chance = 1 / settings.classes if settings.classes and "acc" in scale.name.lower() else 0.0
        return replace(settings, classes=None, ceiling=1 + LEAST_ERROR - chance)
    return replace(settings, classes=None, ceiling=None)


def _size(values: Floats) -> float:
    """That of the first values, unless the run has left them far behind. It changes only as a run doubles."""
    first, count = _first_size(values), 1 << (len(values).bit_length() - 1)
    later = np.abs(values[count // 2 : count : max(1, count // 64)])
    later = later[np.isfinite(later)]
    typical = float(later.sum()) / max(len(later), 1)
    return typical if typical and not first / FAR_BEHIND < typical < first * FAR_BEHIND else first


def _first_size(values: Floats) -> float:
    first = values[np.isfinite(values).argmax() :][:3].tolist()
    return float(max((abs(x) for x in first if math.isfinite(x)), default=0)) or 1.0
