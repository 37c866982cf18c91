"""Reasons not to trust a fit, each with a stable code and the run that would help."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from ..data.arrays import Floats, Points, Share, rough_logs
from ..data.metrics import CLEAR
from ..data.quantities import counted, epochs_text, format_quantity, value_text
from ..data.run_text import point_text
from ..data.settings import Unit
from ..errors import NotComparable
from ..fitting.holdout import repeats_data
from ..forecast.distances import AXES, Reach
from ..forecast.hyperparameters.space import e_folds_outside
from ..forecast.surface.base import Surface
from ..forecast.surface.evidence import NOT_A_LOSS, Evidence, same_point
from ..forecast.surface.named import NamedSurface
from ..laws.catalog import is_mixed

# An exponent and a floor cannot be told apart over less than this ratio, or from under three values.
NARROW_SPAN = 4.0
# With size and length this correlated in logs, their effects cannot be separated.
LOCKSTEP = 0.98
# Held-out scores reach about this far past the runs; compute moves with both size and length.
FAR = {"params": 5.0, "unique": 5.0, "seen": 5.0, "epochs": 3.0, "compute": 25.0}
# A hyperparameter's effect is only guessed at this many times past the values tried.
FAR_SETTING = 3.0
# A run is missed by this much in log loss and by this share of the study's spread; so are this share of runs.
MISSED, MISSED_SPREAD, MISSED_RUNS = 0.08, 0.4, 0.08
# Misses are counted on about this many runs.
MOST_CHECKED = 200
_SEPARATE = (
    "If they are of different tasks, give each its own table or study; if they are trained differently, "
    "say how in a recipe column, or in columns such as config.lr."
)
_REASONS = {
    "badly tuned": "that ended well behind another run of the same size, data and length",
    NOT_A_LOSS: "with no positive loss",
}


class FindingCode(StrEnum):
    """Each equals its string."""

    CONSTANT_AT_BOUND = "constant-at-bound"
    CONSTANT_NOT_IDENTIFIED = "constant-not-identified"
    NARROW_SIZES = "narrow-sizes"
    NARROW_DATA = "narrow-data"
    NARROW_WEIGHTS = "narrow-weights"
    SIZE_AND_DATA_IN_LOCKSTEP = "size-and-data-in-lockstep"
    NO_OVERFITTING_SEEN = "no-overfitting-seen"
    LAW_CANNOT_TURN = "law-cannot-turn"
    SETTING_EXPLAINS_MISSES = "setting-explains-misses"
    MISFIT = "misfit"
    RUNS_DISAGREE = "runs-disagree"
    RUNS_LEFT_OUT = "runs-left-out"
    FAR_OUTSIDE_DATA = "far-outside-data"
    OUTSIDE_PAPER_RANGE = "outside-paper-range"
    EDGE_OF_SEARCH = "edge-of-search"
    SIZE_HELD = "size-held"
    EPOCHS_HELD = "epochs-held"
    EPOCHS_HELD_BACK = "epochs-held-back"
    UNSETTLED = "unsettled"
    UNSTEADY = "unsteady"
    TUNING_AT_EDGE = "tuning-at-edge"
    FORM_ALONE = "form-alone"
    UNIT_ASSUMED = "unit-assumed"


# With one of these, the runs themselves do not decide a recommended size or length.
GUESSWORK = (
    FindingCode.NARROW_SIZES,
    FindingCode.SIZE_AND_DATA_IN_LOCKSTEP,
    FindingCode.NO_OVERFITTING_SEEN,
    FindingCode.LAW_CANNOT_TURN,
    FindingCode.SETTING_EXPLAINS_MISSES,
    FindingCode.MISFIT,
    FindingCode.NARROW_WEIGHTS,
    FindingCode.FAR_OUTSIDE_DATA,
)


@dataclass(frozen=True)
class Finding:
    code: FindingCode
    message: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"


UNIT_ASSUMED = Finding(
    FindingCode.UNIT_ASSUMED,
    "The table states no unit, so it is taken to be in tokens.",
    "If it counts examples, say so in a column named unit, or set `unit=` to examples.",
)


def examine_fit(
    evidence: Evidence, surface: Surface, unit: Unit | None, overfitted: bool, recipe: str | None
) -> tuple[Finding, ...]:
    """`overfitted` says that the runs show overfitting in a way that their results alone may not."""
    if not len(evidence):
        return ()
    if evidence.disagreement:
        return (Finding(FindingCode.RUNS_DISAGREE, f"Runs {_disagreement(evidence)}.", _SEPARATE),)
    points = evidence.points
    found = _narrow(points, unit) + _narrow_weights(points) + _misfit(evidence, surface)
    if not (overfitted or _shows_overfitting(evidence, surface)):
        runs = "No run of this recipe" if recipe else "No fitted run"
        message = f"{runs} has shown overfitting yet, so the best number of epochs is largely a guess."
        found.append(
            Finding(FindingCode.NO_OVERFITTING_SEEN, message, f"Add a run of {_longer(points, unit)}.")
        )
    elif isinstance(surface, NamedSurface) and not surface.law.turns_upward:
        message = "Some runs overfit, but this law can never say that another epoch hurts."
        laws = "auto" if surface.law.of_mixtures else "auto or a penalty law"
        found.append(Finding(FindingCode.LAW_CANNOT_TURN, message, f"Use {laws} to choose epochs."))
    if evidence.left_out:
        message = f"The fit leaves out {left_out_text(evidence)}."
        found.append(Finding(FindingCode.RUNS_LEFT_OUT, message, "Repeat any that should have counted."))
    if isinstance(surface, NamedSurface):
        found += [
            Finding(
                FindingCode.CONSTANT_AT_BOUND,
                f"{name} is at the limit of its range, so these runs do not determine it.",
                f"It would help to add a run of {_beyond(points, name, unit)}.",
            )
            for name in surface.estimate.at_bound
        ]
        if names := surface.estimate.not_identified:
            message = (
                f"{', '.join(names)} {'is' if len(names) == 1 else 'are'} not identified: "
                "quite different values fit these runs equally well."
            )
            remedy = f"Add a run of {_beyond(points, names[-1], unit)}, or hold a constant fixed."
            found.append(Finding(FindingCode.CONSTANT_NOT_IDENTIFIED, message, remedy))
    return tuple(found)


def require_comparable(evidence: Evidence) -> None:
    """Any choice of size or length among runs that disagree would be made by their scatter."""
    if evidence.disagreement:
        raise NotComparable(f"runs {_disagreement(evidence)}. {_SEPARATE.removesuffix('.')}")


def _disagreement(evidence: Evidence) -> str:
    apart = f"a factor of {np.exp(evidence.disagreement):,.1f} apart"
    return f"of about the same size, data and length end {apart}, so one law cannot describe them"


def examine_points(
    evidence: Evidence, surface: Surface, asked: Points, unit: Unit | None = None
) -> tuple[Finding, ...]:
    found = []
    if len(evidence) and len(asked):
        excess = Reach.of(evidence.points).beyond(asked)
        alarm = np.abs(excess) / np.log([FAR[axis] for axis in AXES])[:, None]
        axis, row = np.unravel_index(alarm.argmax(), alarm.shape)
        if alarm[axis, row] > 1:
            message = f"This has {_outside_text(AXES[axis], float(np.exp(excess[axis, row])))}."
            found.append(
                Finding(
                    FindingCode.FAR_OUTSIDE_DATA, message, _halfway(evidence.points, asked[[int(row)]], unit)
                )
            )
    if isinstance(surface, NamedSurface) and len(asked):
        asks = {"params": asked.params.max(), "epochs": asked.epochs.max()}
        found += [
            Finding(
                FindingCode.OUTSIDE_PAPER_RANGE,
                f"{surface.law.name} was tested up to {_amount(limit, axis)}, "
                f"and this has {_amount(asks[axis], axis)}.",
                f"A run near {_amount(asks[axis], axis)} would show whether it still holds.",
            )
            for axis, limit in surface.law.tested_up_to.items()
            if asks[axis] > 1.05 * limit
        ]
    return tuple(found)


def examine_config(config: Mapping[str, Floats], tried: Mapping[str, tuple[float, float]]) -> list[Finding]:
    """Hyperparameters, one value each, that lie far from the range tried."""
    found = []
    for name, value in config.items():
        low, high = tried[name]
        if e_folds_outside(name, np.atleast_1d(value), low, high)[0] > np.log(FAR_SETTING):
            span = value_text(low) if low == high else f"{value_text(low)} to {value_text(high)}"
            message = f"{name}={value_text(value.item())} is far from what the runs tried, which is {span}."
            found.append(Finding(FindingCode.FAR_OUTSIDE_DATA, message, "Add a run with a value in between."))
    return found


def _misfit(evidence: Evidence, surface: Surface) -> list[Finding]:
    """Whether the fit is far from several of the results that it was given."""
    rows = np.flatnonzero(evidence.doubt < MISSED / 4)
    ends = evidence[rows[:: len(rows) // MOST_CHECKED + 1]]
    if len(ends) < 2:
        return []
    misses = np.log(ends.loss) - surface.log_loss(ends.points)
    missed = len(np.unique(ends.run[np.abs(misses) > max(MISSED, MISSED_SPREAD * np.log(ends.loss).std())]))
    if missed < MISSED_RUNS * len(ends.names):
        return []
    worst = int(np.abs(misses).argmax())
    message = (
        f"The fit is far from {missed} of {len(ends.names)} of its own runs: {ends.runs[worst]} ended "
        f"{abs(np.expm1(misses[worst])):.0%} {'worse' if misses[worst] > 0 else 'better'} than it says."
    )
    remedy = (
        "If the runs differ in a way that is not recorded, such as a setting, a base model or a source's "
        "weight, record it; otherwise repeat that run."
    )
    return [
        Finding(FindingCode.MISFIT, message, "Use auto." if isinstance(surface, NamedSurface) else remedy)
    ]


def _shows_overfitting(evidence: Evidence, surface: Surface) -> bool:
    """Whether a run ended worse than a shorter one of its size and data did, or by the fit would have."""
    points = evidence.points
    cell = same_point(points.at(seen=1.0))
    order = np.lexsort((points.seen, cell))
    # Each cell is shifted far below the one before it, so that one running minimum serves them all.
    shifted = np.log(evidence.loss[order]) - 1e3 * cell[order]
    rose = shifted - np.minimum.accumulate(shifted) > CLEAR + 2 * evidence.doubt[order]
    if (rose & repeats_data(points)[order]).any():
        return True
    longest = points[np.argsort(-points.epochs * points.params / points.epoch_size)[:50]]
    longest = longest[longest.epochs > 2]
    fewer, margin = longest.at(seen=longest.seen / 2), 5 * CLEAR
    if is_mixed(points):  # which repeats less by a lower weight, as its other runs show
        lighter = {name: Share(x.unique, 0.7 * x.weight) for name, x in longest.sources.items()}
        fewer, margin = replace(longest, sources=lighter), CLEAR
    return bool(len(longest) and (surface.log_loss(longest) - surface.log_loss(fewer)).max() > margin)


def run_text(params: float, unique: float, epochs: float, unit: Unit | None, choice: str = "") -> str:
    """A run to launch, so with whole epochs."""
    run = Points.of(params, unique, unique * max(1, round(epochs)), choice=choice)
    return point_text(run, unit or "tokens")


def times_text(ratio: float) -> str:
    rounded = float(f"{ratio:.2g}")
    return f"{rounded:,.10g} times" if rounded < 1e6 else "over a million times"


def _outside_text(axis: str, factor: float) -> str:
    """How a run compares with a study's on one of `AXES`, as in "5 times the epochs of any run so far"."""
    noun = {"params": "parameters", "unique": "unique data", "seen": "training length"}.get(axis, axis)
    if factor > 1:
        return f"{times_text(factor)} the {noun} of any run so far"
    return f"{times_text(1 / factor)} {'fewer' if noun.endswith('s') else 'less'} {noun} than any run so far"


def _amount(value: float, axis: str) -> str:
    return epochs_text(value) if axis == "epochs" else f"{format_quantity(value)} parameters"


def _beyond(points: Points, constant: str, unit: Unit | None) -> str:
    params, unique = points.params.max(), points.used.max()
    if constant in ("A", "a", "alpha", "alpha_N", "N_c", "R_N_star"):
        return run_text(4 * params, unique, 1, unit)
    if constant in ("E", "B", "b", "beta", "alpha_D", "D_c", "k"):
        return run_text(params, 4 * unique, 1, unit)
    return _longer(points, unit)


def _longer(points: Points, unit: Unit | None) -> str:
    """The run that is likeliest to overfit."""
    epochs = 4 * max(points.epochs.max(), 4)
    if is_mixed(points):
        name = max(points.sources, key=lambda x: np.nan_to_num(points.source_epochs[x]).max())
        return (
            f"{format_quantity(points.params.max())} parameters with {epochs_text(round(epochs))} of {name}"
        )
    return _run_like(points, points.params.max(), points.used.min(), epochs, unit)


def _run_like(points: Points, params: float, unique: float, epochs: float, unit: Unit | None) -> str:
    """As `run_text`. A mixture's data is set by its length, and a base model has a name."""
    if is_mixed(points):
        return f"{format_quantity(params)} parameters for {format_quantity(unique)} {unit or 'tokens'}"
    return run_text(params, unique, epochs, unit, points.choices[np.abs(points.params - params).argmin()])


def _halfway(points: Points, asked: Points, unit: Unit | None) -> str:
    have, want = (np.log([x.params, x.used, x.seen]) for x in (points, asked))
    nearest = have[:, np.abs(have - want).sum(axis=0).argmin()]
    params, unique, seen = np.exp((nearest + want[:, 0]) / 2)
    return f"A run halfway there would help: {_run_like(asked, params, unique, seen / unique, unit)}."


def _narrow(points: Points, unit: Unit | None) -> list[Finding]:
    found = []
    params, unique, epochs = (
        float(np.median(x)) for x in (points.params, points.used, points.seen / points.used)
    )
    for code, noun, values, run in (
        (
            FindingCode.NARROW_SIZES,
            "model size",
            points.params,
            _run_like(points, 4 * points.params.max(), unique, epochs, unit),
        ),
        (
            FindingCode.NARROW_DATA,
            "data size",
            points.used,
            _run_like(points, params, points.used.min() / 4, epochs, unit),
        ),
    ):
        distinct, span = len(np.unique(rough_logs(values))), values.max() / values.min()
        # Base models are chosen by name, so no trend with size is needed.
        if (distinct < 3 or span < NARROW_SPAN) and (points.choice is None or values is not points.params):
            spread = (
                f"span only a factor of {span:.2g} in {noun}"
                if distinct > 2
                else f"have only {counted(distinct, noun)}"
            )
            message = f"The runs {spread}, which is too little to show how the loss depends on it."
            found.append(Finding(code, message, f"Add a run of {run}."))
    if (
        not found
        and np.ptp(points.params)
        and np.ptp(points.seen)
        and np.corrcoef(np.log([points.params, points.seen]))[0, 1] > LOCKSTEP
    ):
        run = _run_like(points, points.params.min(), points.used.max(), epochs, unit)
        message = "Size and length grow together in every run, so their effects cannot be told apart."
        found.append(Finding(FindingCode.SIZE_AND_DATA_IN_LOCKSTEP, message, f"Add a run of {run}."))
    return found


def _narrow_weights(points: Points) -> list[Finding]:
    found = []
    for name, (size, weight) in points.sources.items():
        tried = np.unique(weight[np.isfinite(size + weight)])
        if 0 < len(tried) < 3:
            other = tried[-1] / 3 if tried[-1] > 1 / 3 else 3 * tried[-1] or 0.1
            message = f"The runs give {name} only {counted(len(tried), 'weight')}, too few to show the best."
            found.append(
                Finding(FindingCode.NARROW_WEIGHTS, message, f"Add a run with a weight of {other:.2g}.")
            )
    return found


def left_out_text(evidence: Evidence) -> str:
    return ", and ".join(
        f"{counted(count, 'run')} {_REASONS[reason]}"
        if reason in _REASONS
        else counted(count, f"{reason} run")
        for reason, count in evidence.left_out.items()
    )
