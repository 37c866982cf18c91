"""Training examples for the curve forecaster: runs as other people might have planned and logged them."""

from dataclasses import dataclass, replace

import numpy as np

from advisor.data.curves import Curve, rows_of
from advisor.forecast.curve.features import Features, features_of
from advisor.forecast.curve.history import LOSS, SCORE, History, history_of, validations
from advisor.forecast.curve.network import outcomes_of
from advisor.forecast.curve.rates import rates_of
from advisor.forecast.schedule import OPEN_ENDED, Schedule

from .corpus import Group
from .practice_runs import Dice

# How many times each source's groups are varied. The few real runs need more forms than the many made here.
VARIANTS = {"detectors": 30, "everyday": 8, "finetunes": 8, "small_mlps": 6, "tabular": 3, "curves": 24}


@dataclass
class Example:
    history: History
    features: Features
    # For the loss and the score at each point, the changes and then gain, rise and turn; NaN if unknown.
    answers: np.ndarray


def example(curve: Curve, schedule: Schedule | None = None) -> Example:
    history = history_of(validations(curve))
    features = features_of(history, rates_of(history, schedule))
    answers = np.full((len(history.seen), 2, 9), np.nan, np.float32)
    for target in (LOSS, SCORE):
        if history.has(target):
            found = outcomes_of(
                history.progress, history.values[target], history.lowest[target], features.last[:, target]
            )
            answers[:-1, target] = np.column_stack(found)[:-1]
    answers[np.isnan(history.lowest.T)] = np.nan
    return Example(history, Features(*(x.astype(np.float32) for x in features)), answers)


def studies(groups: list[Group]) -> list[tuple[Group, list[Example]]]:
    dice = Dice(0)
    return [
        (group, [example(*run) for run in varied(group.curves, dice)])
        for group in groups
        for _ in range(VARIANTS.get(group.source, 1))
    ]


def varied(curves: list[Curve], dice: Dice) -> list[tuple[Curve, Schedule | None]]:
    """One study, varied as a whole."""
    keep_score, keep_loss, keep_train = dice.chance(0.55), dice.chance(0.85), dice.chance(0.72)
    logging = dice.one_of(
        "rate", "rate", "rate", "schedule", "schedule", "name", dice.one_of("name", "rate alone", "nothing")
    )
    share, points = (
        dice.spread(0.25, 1) if dice.chance(0.4) else 1,
        dice.spread(4, 40) if dice.chance(0.35) else np.inf,
    )
    # Dropout, augmentation and extra terms move the training loss, and one batch's is noisy.
    offset, noise = dice.random.normal(0.05, 0.25) * dice.chance(0.3), dice.sometimes(0.12, 0.02, 0.3)
    power, repeats = np.exp(dice.random.normal(0, 0.25)), np.exp(dice.random.normal(0, 0.25))
    if dice.chance(0.25):  # as it was
        return [(curve if keep_score else replace(curve, score=None), None) for curve in curves]
    result = []
    for curve in curves:
        count = len(curve.seen)
        known = curve.lr is not None and curve.schedule != "plateau" and curve.finished
        if curve.schedule in OPEN_ENDED and count * share >= 5:
            count = int(count * share)
            curve = replace(rows_of(curve, slice(count)), planned=curve.seen[count - 1])
        schedule = None
        if logging == "schedule" and known and (curve.lr >= 0).all() and curve.lr.any():
            schedule = Schedule("", curve.seen / curve.planned, curve.lr / curve.lr.max())
        stride = max(1, int(count / points))
        curve = rows_of(curve, slice((count - 1) % stride, None, stride))
        changes = {"loss": curve.loss**power, "train_loss": None}
        if curve.planned > 2 * curve.unique:
            changes["unique"] = curve.unique * repeats
        if keep_train and curve.train_loss is not None:
            changes["train_loss"] = curve.train_loss.clip(0) ** power * np.exp(
                dice.random.normal(offset, noise, len(curve.seen))
            )
        if not keep_score:
            changes["score"] = None
        elif curve.score is not None and not keep_loss:
            changes |= {"loss": np.full(len(curve.seen), np.nan), "train_loss": None}
        if logging in ("name", "nothing"):
            changes["lr"] = None
        if logging in ("rate alone", "nothing"):
            changes["schedule"] = None
        result.append((replace(curve, **changes), schedule))
    return result
