"""What the step and epoch counters of a training log say about where each evaluation stands."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...data.arrays import Floats, Mask
from ...data.numbers import TEXT
from ..sheet import Sheet, listed
from .cells import JOINER, left_out
from .columns import Columns
from .groups import Groups, filled, numbers, where

# How far apart the bounds on an epoch's length in steps may lie, for it to count as known.
EPOCH_LENGTH_SLACK = 1.05


def find_epochs_from_zero(frame: pd.DataFrame, sheet: Sheet, columns: Columns) -> pd.DataFrame:
    """Epochs count from 0 if a log trains in epoch 0, or if finished runs end one short of their plan."""
    epochs = numbers(frame, "epochs")
    if columns.spelling("epochs") != "epoch" or "epochs" in columns.stated or "epoch_index" in frame:
        return frame
    from_zero = np.zeros(len(frame), dtype=bool)
    if sheet.is_log:
        runs = Groups(frame["run"])
        trained = (epochs == 0) & ~np.isnan(numbers(frame, "train_loss"))
        from_zero = runs.any(trained) & ~runs.any(epochs % 1 > 0)
    elif "status" in frame:
        left = (numbers(frame, "planned_epochs") - epochs)[frame["status"].isin(["finished"])]
        from_zero[:] = (left == 1).sum() > len(left) / 2 and not (left < 1).any()
    if not from_zero.any():
        return frame
    return frame.assign(epoch_index=where(from_zero, epochs), epochs=where(~from_zero, epochs))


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
    steps, epochs = logged.to_numpy(), numbers(frame, "epoch_index")
    has_epoch = ~np.isnan(epochs) | ~np.isnan(numbers(frame, "epochs"))
    if has_epoch[rows].all():
        return frame, []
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
    runs, step = Groups(frame["run"]), numbers(frame, "step") - 1
    evaluated = rows & ~np.isnan(step)
    # In a run that validates after every step, step 0 is a true evaluation.
    last = runs.max(where(evaluated, step))
    every_step = (runs.sum(evaluated & ~runs.repeats(evaluated, step)) > 0.75 * (last + 1)) & (last > 0)
    before = evaluated & (step == 0) & ~every_step
    if "epoch_index" not in frame:
        return frame, before, none
    evaluated &= ~before
    gap = step - runs.previous(step, evaluated)
    epoch = numbers(frame, "epoch_index")
    step = where(~np.isnan(epoch), step)
    is_last = (epoch == runs.max(epoch)) & (step == runs.max(step))
    earlier = where(~is_last & ~before, epoch)
    # An evaluation that keeps the run's rhythm is part of it, even if its epochs grow shorter.
    in_rhythm = runs.any(is_last & (gap == runs.previous(gap, evaluated)))
    too_soon = (step <= epoch * runs.max((step + 1) / (earlier + 1)) + 0.5) & ~in_rhythm
    closing = is_last & (epoch == runs.max(earlier) + 1) & (step > epoch)
    closing &= too_soon | ("test" in columns.spelling("loss"))
    between = (gap == 1) & (runs.max(gap) > 1) & (epoch - runs.previous(epoch, evaluated) == 1)
    after = closing | between
    alone = closing & ~runs.any(rows & ~after & ~before)
    counters = {
        field: where(alone | ~(after | before), numbers(frame, field) - alone)
        for field in ("epoch_index", "step")
    }
    return frame.assign(**counters), before, rows & after & ~alone


def at_start(frame: pd.DataFrame, sheet: Sheet) -> Mask:
    """Rows at step 0 that show no other progress, such as a Hugging Face Trainer's `eval_on_start`."""
    epochs, seen = numbers(frame, "epochs"), numbers(frame, "seen")
    # W&B's own step 0 is merely its first row.
    no_epoch = np.isnan(epochs) & np.isnan(numbers(frame, "epoch_index")) & sheet.steps_may_be_epochs
    return np.asarray((numbers(frame, "step") == 0) & ((epochs == 0) | no_epoch) & ~(seen > 0))


def split_restarts(frame: pd.DataFrame, rows: Mask, sheet: Sheet) -> tuple[pd.DataFrame, Mask, list[str]]:
    """Where a log's counter goes back, the run was resumed from a checkpoint, or another run began."""
    counter = filled(filled(numbers(frame, "step"), numbers(frame, "epoch_index")), numbers(frame, "epochs"))
    runs, counted = Groups(frame["run"]), rows & ~np.isnan(counter)
    change = counter - runs.previous(counter, counted)
    # Keras has a row an epoch, so the same epoch again is a resume too.
    turns = change <= 0 if "epoch_index" in sheet.columns else change < 0
    # Rows that are merely out of order repeat no point.
    turns &= runs.any(runs.repeats(counted, counter))
    if not turns.any():
        return frame, rows, []
    names, abandoned, notes = frame["run"].to_numpy(dtype=object, copy=True), np.zeros_like(rows), []
    for name, at in frame.groupby("run", sort=False).indices.items():
        positions = np.asarray(at)
        evaluations = positions[counted[positions]]
        start, firsts = 0, []
        for turn in np.flatnonzero(turns[evaluations]):
            so_far, point = evaluations[start:turn], counter[evaluations[turn]]
            if point > counter[so_far[0]]:
                abandoned[so_far[counter[so_far] >= point]] = True
                continue
            # The new run's first rows may come before its first evaluation.
            since = positions[slice(*np.searchsorted(positions, [so_far[-1] + 1, evaluations[turn]]))]
            firsts.append(next(iter(since[counter[since] < counter[so_far[-1]]]), evaluations[turn]))
            start = int(turn)
        if firsts:
            parts = np.array(
                [name, *(f"{name}{JOINER}{number + 2}" for number in range(len(firsts)))], object
            )
            names[positions] = parts[np.searchsorted(firsts, positions, side="right")]
            notes.append(f"{name} starts again from the beginning, so it is read as {len(parts)} runs.")
    notes += left_out(sheet, abandoned, "that a resume from an earlier checkpoint replaces")
    return frame.assign(run=pd.array(names, TEXT)), rows & ~abandoned, notes


def count_epochs(frame: pd.DataFrame, rows: Mask) -> pd.DataFrame:
    """From epochs that count from 0; unknown for a run that validates mid-epoch and shows no epoch's end."""
    if "epoch_index" not in frame:
        return frame
    runs, index, step = Groups(frame["group"]), numbers(frame, "epoch_index"), numbers(frame, "step")
    points = rows & ~runs.repeats(rows, index, step if "step" in frame else numbers(frame, "loss"))
    mid_epoch = runs.any(runs.repeats(points, index))
    shortest, longest = runs.max(step / (index + 1)), runs.min(step / where(index > 0, index))
    known = (shortest > 0) & (shortest <= longest) & (longest <= EPOCH_LENGTH_SLACK * shortest)
    known &= mid_epoch | ("step_index" in frame)  # any other counter may tick at each log call
    epochs = filled(step / where(known, shortest), where(~mid_epoch, index + 1))
    return frame.assign(epochs=filled(epochs, numbers(frame, "epochs")))
