"""What the step and epoch counters of a training log say about where each evaluation stands."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...data.arrays import Floats, Mask
from ..sheet import Sheet, listed
from .cells import JOINER, left_out
from .columns import Columns

# How far apart the bounds on an epoch's length in steps may lie, for it to count as known.
EPOCH_LENGTH_SLACK = 1.05


def count_steps(frame: pd.DataFrame, rows: Mask, sheet: Sheet) -> tuple[pd.DataFrame, list[str]]:
    """Make `step` the steps completed, and `logged_at` a key that the rows of one moment share.

    A script may log its evaluations with the epoch for a step. Those rows get an epoch and lose their step.
    """
    if "step" not in frame and "step_index" not in frame:
        return frame, []
    logged = frame["step_index" if "step_index" in frame else "step"]
    frame = frame.assign(step=logged + ("step_index" in frame), logged_at=logged)
    if not sheet.steps_may_be_epochs or {"seen", "tokens"} & set(frame):
        return frame, []
    steps, epochs = logged.to_numpy(), _column(frame, "epoch_index")
    has_epoch = ~np.isnan(epochs) | ~np.isnan(_column(frame, "epochs"))
    own, names = np.full(len(frame), np.nan), []
    for name, at in frame.groupby("run", sort=False).indices.items():
        evaluated = rows[at] & ~np.isnan(steps[at])
        if evaluated.any() and not has_epoch[at][evaluated].any():
            first = _first_epoch(steps[at], epochs[at], evaluated, "per_step" in frame)
            if first is not None:
                same = ~has_epoch[at] & np.isin(steps[at], steps[at][evaluated])
                own[np.asarray(at)[same]] = steps[at][same] - first
                names.append(name)
    if not names:
        return frame, []
    is_own = ~np.isnan(own)
    frame = frame.assign(
        epoch_index=np.where(is_own, own, epochs),
        step=frame["step"].mask(is_own),
        logged_at=logged.mask(is_own, -1 - logged),
    )
    return frame, [f"The step of each evaluation is taken for its epoch in {listed(names)}."]


def _first_epoch(steps: Floats, epochs: Floats, evaluated: Mask, has_step_size: bool) -> int | None:
    """The step that stands for the first epoch, if the evaluations' steps are epochs at all."""
    own = np.unique(steps[evaluated])
    one_by_one = own[0] in (0, 1) and bool((np.diff(own) == 1).all())
    if np.isnan(epochs).all():
        return int(own[0]) if one_by_one and len(own) > 1 and not has_step_size else None
    # The training rows on either side of an evaluation bound its epoch.
    around = pd.Series(epochs)
    before, after = around.ffill().fillna(0)[evaluated], around.bfill()[evaluated]
    for first in (1, 0):
        epoch = steps[evaluated] - first
        if (epoch >= before).all() and not (epoch > after).any() and (one_by_one or after.notna().any()):
            return first
    return None


def outside_training(frame: pd.DataFrame, rows: Mask, columns: Columns) -> tuple[pd.DataFrame, Mask, Mask]:
    """The evaluations that Lightning's `validate()` or `test()` logged before training, and those after it.

    They follow the last step by one step and one epoch, and may be of an earlier checkpoint. The frame comes
    back without their counters, or with true ones where such an evaluation is all that a run has.
    """
    none = np.zeros_like(rows)
    if "step_index" not in frame:
        return frame, none, none
    run, step = frame["run"], frame["step"] - 1
    evaluated = step.where(rows)
    # In a run that validates after every step, step 0 is a true evaluation.
    steps = evaluated.groupby(run)
    every_step = (steps.transform("nunique") > 0.75 * (steps.transform("max") + 1)) & (
        steps.transform("max") > 0
    )
    before = rows & ((step == 0) & ~every_step).to_numpy()
    if "epoch_index" not in frame:
        return frame, before, none
    epoch = frame["epoch_index"]
    step = step.where(epoch.notna())
    is_last = (epoch == epoch.groupby(run).transform("max")) & (step == step.groupby(run).transform("max"))
    earlier = pd.DataFrame({"epoch": epoch, "length": (step + 1) / (epoch + 1)}).mask(is_last | before)
    earlier = earlier.groupby(run).transform("max")
    gaps = evaluated.mask(before).dropna().groupby(run).diff()
    # An evaluation that keeps the run's rhythm is part of it, even if its epochs grow shorter.
    in_rhythm = (gaps == gaps.groupby(run).shift()).reindex(frame.index, fill_value=False)
    in_rhythm = (in_rhythm & is_last).groupby(run).transform("any")
    too_soon = (step <= epoch * earlier["length"] + 0.5) & ~in_rhythm
    closing = is_last & (epoch == earlier["epoch"] + 1) & (step > epoch)
    closing &= too_soon | ("test" in columns.spelling("loss"))
    between = (
        (gaps == 1) & (gaps.groupby(run).transform("max") > 1) & (epoch[gaps.index].groupby(run).diff() == 1)
    )
    after = closing | between.reindex(frame.index, fill_value=False)
    alone = closing & ~(~after & rows & ~before).groupby(run).transform("any")
    counters = frame[["epoch_index", "step"]]
    counters = counters.mask(after | before).mask(alone, counters - 1)
    return frame.assign(**counters), before, rows & (after & ~alone).to_numpy()


def at_start(frame: pd.DataFrame, sheet: Sheet) -> Mask:
    """Rows at step 0 that show no other progress, such as a Hugging Face Trainer's `eval_on_start`."""
    epochs, seen = _column(frame, "epochs"), _column(frame, "seen")
    # W&B's own step 0 is merely its first row.
    no_epoch = np.isnan(epochs) & np.isnan(_column(frame, "epoch_index")) & sheet.steps_may_be_epochs
    return np.asarray((_column(frame, "step") == 0) & ((epochs == 0) | no_epoch) & ~(seen > 0))


def split_restarts(frame: pd.DataFrame, rows: Mask, sheet: Sheet) -> tuple[pd.DataFrame, Mask, list[str]]:
    """Where a log's counter goes back, the run was resumed from a checkpoint, or another run began."""
    counter = _column(frame, "step")
    for field in ("epoch_index", "epochs"):
        counter = np.where(np.isnan(counter), _column(frame, field), counter)
    counted = pd.DataFrame({"run": frame["run"], "at": counter})[rows & ~np.isnan(counter)]
    # Rows that are merely out of order repeat no point.
    repeats = counted["run"][counted.duplicated()].unique()
    rewound = counted["run"][counted.groupby("run")["at"].diff() < 0].unique()
    names, abandoned, notes = frame["run"].copy(), np.zeros_like(rows), []
    for name in (name for name in rewound if name in set(repeats)):
        positions = np.flatnonzero((frame["run"] == name).fillna(False))
        evaluations = counted.index[counted["run"] == name].to_numpy()
        start, count = 0, 1
        for turn in np.flatnonzero(np.diff(counter[evaluations]) < 0) + 1:
            so_far, point = evaluations[start:turn], counter[evaluations[turn]]
            if point > counter[so_far[0]]:
                abandoned[so_far[counter[so_far] >= point]] = True
                continue
            later = positions[positions > so_far[-1]]
            first = later[np.argmax(counter[later] < counter[so_far[-1]])]
            start, count = int(turn), count + 1
            names.iloc[later[later >= first]] = f"{name}{JOINER}{count}"
        if count > 1:
            notes.append(f"{name} starts again from the beginning, so it is read as {count} runs.")
    notes += left_out(sheet, abandoned, "that a resume from an earlier checkpoint replaces")
    return frame.assign(run=names), rows & ~abandoned, notes


def count_epochs(frame: pd.DataFrame, rows: Mask) -> pd.DataFrame:
    """From epochs that count from 0; unknown for a run that validates mid-epoch and shows no epoch's end."""
    if "epoch_index" not in frame:
        return frame
    run, index = frame["group"], frame["epoch_index"]
    points = [field for field in ("step", "loss") if field in frame][:1]
    repeats = (
        frame[rows].drop_duplicates(["group", "epoch_index", *points]).duplicated(["group", "epoch_index"])
    )
    epochs = (index + 1).mask(run.isin(run[repeats.index[repeats]]))
    if "step" in frame:
        shortest = (frame["step"] / (index + 1)).groupby(run).transform("max")
        longest = (frame["step"] / index.where(index > 0)).groupby(run).transform("min")
        known = longest.between(shortest, EPOCH_LENGTH_SLACK * shortest) & frame["step"].notna()
        epochs = (frame["step"] / shortest).where(known, epochs)
    return frame.assign(epochs=epochs.fillna(frame.get("epochs", np.nan)))


def _column(frame: pd.DataFrame, field: str) -> Floats:
    return frame[field].to_numpy(dtype=float) if field in frame else np.full(len(frame), np.nan)
