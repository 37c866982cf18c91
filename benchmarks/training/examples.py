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
VARIANTS |= {"large": 16}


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


def with_changed_objective(curve: Curve, dice: Dice) -> Curve:
    """The training loss steps when augmentation ends, as mosaic does in Ultralytics, or a term is added."""
    if curve.train_loss is None:
        return curve
    after = curve.seen > dice.random.uniform(0.3, 0.95) * curve.planned
    return replace(curve, train_loss=curve.train_loss * np.exp(dice.random.normal(-0.15, 0.2) * after))


def with_gaps(curve: Curve, dice: Dice) -> Curve:
    """The dearer of the two metrics is measured less often."""
    name, every = dice.one_of("score", "score", "score", "loss"), dice.one_of(2, 2, 3, 5)
    if curve.score is None or not curve.has_loss or len(curve.seen) < 4 * every:
        return curve
    measured = np.arange(len(curve.seen))[::-1] % every == 0
    return replace(curve, **{name: np.where(measured, getattr(curve, name), np.nan)})


def with_coarse_score(curve: Curve, dice: Dice) -> Curve:
    """On a small or easy validation set, a score moves in steps and may stay at its top."""
    if curve.score is None or curve.mode != "max" or np.nanmax(curve.score) > 1:
        return curve
    examples, lift = round(dice.spread(30, 400)), dice.sometimes(0.6, 0.7, 1.4) * (1 - np.nanmax(curve.score))
    return replace(curve, score=np.minimum(np.round((curve.score + lift) * examples) / examples, 1))


def with_unbounded_score(curve: Curve, dice: Dice) -> Curve:
    """Every score in the corpus ends at 1, unlike a reward, a PSNR or an error in the data's own unit."""
    if curve.score is None or curve.mode != "max" or np.nanmax(curve.score) > 1:
        return curve
    error, start = 1.01 - curve.score, curve.score[np.isfinite(curve.score).argmax()]
    score, name, mode = dice.one_of(
        (1000 * (curve.score - start * dice.random.uniform(0.5, 1.2)), "reward", "max"),
        (20 - 10 * np.log10(error), "psnr", "max"),
        (error ** dice.spread(0.4, 1.2), "mae", "min"),
    )
    return replace(curve, score=score, score_name=name, mode=mode)


def within_an_epoch(curve: Curve, dice: Dice) -> Curve:
    """Duplicates, or a validation set of another kind, can turn a loss upward in its first epoch."""
    return replace(curve, unique=curve.planned * dice.spread(1, 3))


# The share of varied studies that gets each.
QUIRKS = {
    with_changed_objective: 0.15,
    with_gaps: 0.15,
    with_coarse_score: 0.12,
    with_unbounded_score: 0.15,
    within_an_epoch: 0.03,
}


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
    offset, noise = dice.random.normal(0.05, 0.25) * dice.chance(0.3), dice.sometimes(0.25, 0.01, 0.3)
    quirks, seed = [x for x, chance in QUIRKS.items() if dice.chance(chance)], dice.random.integers(2**32)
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
        curve, same_draws = replace(curve, **changes), Dice(seed)
        for quirk in quirks:
            curve = quirk(curve, same_draws)
        result.append((curve, schedule))
    return result
