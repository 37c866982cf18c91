"""What the step and epoch counters of a training log say about where each evaluation stands."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...data.arrays import Floats, Mask
from ...data.curves import CONFIG
from ...data.numbers import TEXT
from ..sheet import NothingToImport, listed
from .cells import JOINER, anywhere, highest, optional
from .source import Source

# How far apart the bounds on an epoch's length in steps may lie, for it to count as known.
EPOCH_LENGTH_SLACK = 1.05


def find_epochs_from_zero(frame: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Epochs count from 0 if a log trains in epoch 0, or if finished runs end one short of their plan."""
    if source.spelling("epochs") != "epoch" or "epochs" in source.stated or "epoch_index" in frame:
        return frame
    epochs, from_zero = frame["epochs"], np.zeros(len(frame), dtype=bool)
    if source.sheet.is_log:
        trained = (epochs == 0) & optional(frame, "train_loss").notna()
        from_zero = anywhere(trained, frame["run"]) & ~anywhere(epochs % 1 > 0, frame["run"])
    elif "status" in frame:
        left = (optional(frame, "planned_epochs") - epochs)[frame["status"].isin(["finished"])]
        from_zero[:] = (left == 1).sum() > len(left) / 2 and not (left < 1).any()
    if not from_zero.any():
        return frame
    return frame.assign(epoch_index=epochs.where(from_zero), epochs=epochs.mask(from_zero))


def place_results(frame: pd.DataFrame, rows: Mask, source: Source) -> pd.DataFrame:
    """A log's number of epochs places a run's one result, and is merely the plan of a run with a curve."""
    runs, epochs, planned = frame["run"], optional(frame, "epochs"), optional(frame, "planned_epochs")
    is_curve = pd.Series(rows).groupby(runs).transform("sum") > 1
    if source.names.get("epochs", "").startswith(CONFIG):
        return frame.assign(epochs=epochs.mask(is_curve), planned_epochs=planned.fillna(epochs))
    if "step" not in frame or not source.sheet.steps_may_be_epochs:
        return frame
    # What is logged with no step gets 0, as does an evaluation that training follows.
    is_last = frame["step"][::-1].groupby(runs).cummax().sort_index() == 0
    has_ended = "status" in frame and frame["status"].isin(["finished"])
    is_result = is_last & rows & ~is_curve & (has_ended | ("epochs" in source.options.values))
    is_result &= planned.notna() & epochs.isna() & optional(frame, "epoch_index").isna()
    if not is_result.any():
        return frame
    source.notes.append(f"A result with no step is taken for the last epoch's in {listed(runs[is_result])}.")
    return frame.assign(epochs=epochs.mask(is_result, planned), step=frame["step"].mask(is_result))


def count_steps(frame: pd.DataFrame, rows: Mask, source: Source) -> pd.DataFrame:
    """Make `step` the steps completed, and `logged_at` a key that the rows of one moment share.

    A script may log its evaluations with the epoch for a step. Those rows get an epoch and lose their step.
    """
    if "step" not in frame and "step_index" not in frame:
        return frame
    logged = frame["step_index" if "step_index" in frame else "step"]
    frame = frame.assign(step=logged + ("step_index" in frame), logged_at=logged)
    if not source.sheet.steps_may_be_epochs or {"seen", "tokens"} & set(frame):
        return frame
    steps, epochs = logged.to_numpy(), np.asarray(optional(frame, "epoch_index"))
    has_epoch = ~np.isnan(epochs) | optional(frame, "epochs").notna().to_numpy()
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
        return frame
    source.notes.append(f"The step of each evaluation is taken for its epoch in {listed(names)}.")
    is_own = ~np.isnan(own)
    return frame.assign(
        epoch_index=np.where(is_own, own, epochs),
        step=frame["step"].mask(is_own),
        logged_at=logged.mask(is_own, -1 - logged),
    )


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


def within_training(frame: pd.DataFrame, rows: Mask, source: Source) -> tuple[pd.DataFrame, Mask]:
    """A log's evaluations without those from before its first step, and those after its last."""
    frame, before, after = _outside_fit(frame, rows, source)
    step, epochs, seen = (optional(frame, field) for field in ("step", "epochs", "seen"))
    # Step 0 with no other progress, as from `eval_on_start`. W&B's own step 0 is merely its first row.
    no_epoch = epochs.isna() & optional(frame, "epoch_index").isna() & source.sheet.steps_may_be_epochs
    before = before | rows & ((step == 0) & ((epochs == 0) | no_epoch) & ~(seen > 0)).to_numpy()
    if not (rows := rows & ~before & ~after).any():
        raise NothingToImport(
            "nothing was trained: its only evaluations come before the first step; "
            "if they are final results that were logged with no step, add --set epochs=COUNT"
        )
    source.leave_out(before, "evaluated before anything was trained")
    source.leave_out(after, "logged by validate() or test() after training")
    return frame, rows


def _outside_fit(frame: pd.DataFrame, rows: Mask, source: Source) -> tuple[pd.DataFrame, Mask, Mask]:
    """The evaluations that Lightning's `validate()` or `test()` logged before training, and those after it.

    They follow the last step by one step and one epoch, and may be of an earlier checkpoint. The frame comes
    back without their counters, or with true ones where such an evaluation is all that a run has.
    """
    if "step_index" not in frame:
        return frame, np.zeros_like(rows), np.zeros_like(rows)
    runs, step, epoch = frame["run"], frame["step"] - 1, optional(frame, "epoch_index")
    evaluated = step.notna() & rows
    # In a run that validates after every step, step 0 is a true evaluation.
    before = evaluated & (step == 0) & ~anywhere(evaluated & (step == 1), runs)
    evaluated &= ~before
    gap, epoch_gap = (_change(counter, runs, evaluated) for counter in (step, epoch))
    # Training itself goes on by one step and one epoch where it validates every step, or an epoch is a step.
    follows = (gap == 1) & (epoch_gap == 1) & (highest(gap, runs) > 1) & (step > epoch)
    # Where training ended without a validation, what follows it is in an epoch that has taken no step.
    step = step.where(epoch.notna())
    is_last = (epoch == highest(epoch, runs)) & (step == highest(step, runs))
    earlier = epoch.mask(is_last & optional(frame, "train_loss").isna() | before)
    is_empty = step <= epoch * highest((step + 1) / (earlier + 1), runs) + 0.5
    is_empty &= _change(gap, runs, evaluated) != 0  # one that is on schedule is training's own
    closing = is_last & (epoch == highest(earlier, runs) + 1) & (step > epoch)
    closing &= is_empty | ("test" in source.spelling("loss"))
    after = closing | follows
    alone = closing & ~anywhere(~after & ~before & rows, runs)
    counters = {
        field: (frame[field] - alone).mask((after | before) & ~alone)
        for field in ("epoch_index", "step")
        if "epoch_index" in frame
    }
    return frame.assign(**counters), before.to_numpy(), rows & (after & ~alone).to_numpy()


def _change(counter: pd.Series[float], runs: pd.Series[Any], rows: pd.Series[bool]) -> pd.Series[float]:
    """On each of these rows, how far the counter has moved since the one before it in its run."""
    return counter[rows].groupby(runs[rows]).diff().reindex(counter.index)


def split_restarts(frame: pd.DataFrame, rows: Mask, source: Source) -> tuple[pd.DataFrame, Mask]:
    """Where a log's counter goes back, the run was resumed from a checkpoint, or another run began."""
    place = optional(frame, "step").fillna(optional(frame, "epoch_index")).fillna(optional(frame, "epochs"))
    runs, is_placed = frame["run"], place.notna() & rows
    change = _change(place, runs, is_placed)
    # Keras has a row an epoch, so the same epoch again is a resume too.
    goes_back = change <= 0 if "epoch_index" in source.sheet.columns else change < 0
    # Rows that are merely out of order repeat no point.
    points = pd.DataFrame({"run": runs, "place": place})[is_placed]
    turns = (goes_back & runs.isin(points["run"][points.duplicated()])).to_numpy()
    counter, counted = place.to_numpy(), is_placed.to_numpy()
    if not turns.any():
        return frame, rows
    names, abandoned = frame["run"].to_numpy(dtype=object, copy=True), np.zeros_like(rows)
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
            source.notes.append(
                f"{name} starts again from the beginning, so it is read as {len(parts)} runs."
            )
    source.leave_out(abandoned, "that a resume from an earlier checkpoint replaces")
    return frame.assign(run=pd.array(names, TEXT)), rows & ~abandoned


def count_epochs(frame: pd.DataFrame, rows: Mask) -> pd.DataFrame:
    """From epochs that count from 0; unknown for a run that validates mid-epoch and shows no epoch's end."""
    if "epoch_index" not in frame:
        return frame
    runs, index, step = frame["group"], frame["epoch_index"], optional(frame, "step")
    points = (
        frame[rows].filter(["group", "epoch_index", "step" if "step" in frame else "loss"]).drop_duplicates()
    )
    mid_epoch = runs.isin(points["group"][points.duplicated(["group", "epoch_index"])])
    shortest = highest(step / (index + 1), runs)
    longest = (step / index.where(index > 0)).groupby(runs).transform("min")
    known = (shortest > 0) & (shortest <= longest) & (longest <= EPOCH_LENGTH_SLACK * shortest)
    known &= mid_epoch | ("step_index" in frame)  # any other counter may tick at each log call
    epochs = (step / shortest.where(known)).fillna((index + 1).mask(mid_epoch))
    return frame.assign(epochs=epochs.fillna(optional(frame, "epochs")))
