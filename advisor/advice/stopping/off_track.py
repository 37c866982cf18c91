"""Word that a run is doing worse than its study foresaw, and the band that it was expected to stay in."""

from __future__ import annotations

import math

import numpy as np

from ...data.curves import Curve
from ...data.quantities import epoch_text
from ...forecast.curve.course import Course, Departure
from ...forecast.curve.history import LOSS, ONE_PASS, History
from .metric_state import metric_name
from .verdict import SPREAD, Band, OffTrack


def foreseen_band(course: Course, history: History) -> Band:
    half = SPREAD * np.hypot(course.doubt, course.ending.doubt)
    values = history.scales[LOSS].interval(*np.exp(course.centre + np.outer([0, -1, 1], half)))
    return Band(*values, course.shares * (history.planned or 0.0) / history.epoch_size)


def may_be_overfitting(departure: Departure, curve: Curve) -> bool:
    """That takes repeats, so it cannot set in during the first pass, and it raises no training loss."""
    began = departure.since * (curve.planned or 0.0)
    if curve.seen[-1] <= 2 * curve.epoch_size or 0 < began < curve.epoch_size:
        return False
    train = curve.train_loss
    return train is None or not train[-1] > np.interp(began, curve.seen, train)


def off_track(departure: Departure, curve: Curve, seen_per_step: float | None) -> OffTrack:
    seen, excess = departure.since * (curve.planned or 0.0), math.expm1(departure.excess)
    if seen:
        step = f"step {round(seen / seen_per_step):,}" if seen_per_step else None
        when = step or f"epoch {epoch_text(seen / curve.epoch_size)}"
        since = f"since about {when} ({departure.since:.0%} of the plan)"
        check = "what changed then: the data and its order, a resume, the learning rate or the precision"
    else:
        since, check = "from its start", "the data, the tokenizer, the learning rate and the validation set"
    if curve.seen[-1] > 2 * ONE_PASS * curve.epoch_size:
        check += ", and whether it overfits sooner than the others"
    message = (
        f"This run is off track: {since}, {metric_name(curve, scored=False)} has been {excess:.1%} above "
        f"what the study foresaw for its size, data and settings. Check {check}. If it belongs to another "
        "task, give it a study of its own."
    )
    return OffTrack(message, seen / curve.epoch_size, excess)
