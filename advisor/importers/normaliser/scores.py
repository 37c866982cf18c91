"""Each run's score, chosen among its validation metrics, and the names of its loss and score."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...data.arrays import Floats, Mask
from ...data.curves import CONFIG, METRIC, Labels
from ...data.metrics import is_loss, is_perplexity, mode_of
from ...data.numbers import TEXT
from ...errors import AdvisorError
from ..fields import is_held_out, metric_name, squash
from ..options import ReadOptions
from ..sheet import listed
from .columns import Columns
from .groups import Groups, numbers, where

# These tell only half of the story, so any other score comes first.
_PARTIAL = re.compile(r"precision|recall|sensitivity|specificity|top.?([2-9]|\d\d)|test|best", re.IGNORECASE)


def name_metrics(
    frame: pd.DataFrame, columns: Columns, options: ReadOptions
) -> tuple[pd.DataFrame, list[str]]:
    """`frame` with `loss_name`, `score`, `score_name` and `mode`, as far as the source gives them."""
    if (loss_name := _loss_name(columns.names.get("loss", ""))) and not options.perplexity:
        frame = frame.assign(
            loss_name=frame["loss_name"].fillna(loss_name) if "loss_name" in frame else loss_name
        )
    if "score" not in frame and not columns.metrics and "score_name" not in options.values:
        return frame.drop(columns=["score_name", "mode"], errors="ignore"), []
    runs, notes = Groups(frame["group"]), []
    stated, mode = (_texts(frame, field) for field in ("score_name", "mode"))
    if "score" in frame:
        name = metric_name(columns.names["score"])
        is_named = squash(name) == "score" or "score_name" in options.values
        names = stated if is_named else np.full_like(stated, name)
        # What a hyperparameter says of the monitored metric does not hold for a column that the user chose.
        if columns.names.get("mode", "").startswith(CONFIG) and "mode" not in options.values:
            mode[:] = None
    else:
        frame, names, is_stated = _choose_scores(frame, runs, stated, columns)
        mode[~is_stated & ("mode" not in options.values)] = None
        if (wanted := options.values.get("score_name")) and not is_stated.any():
            known = [field.removeprefix(METRIC) for field in columns.metrics]
            raise AdvisorError(
                f"--set score_name names no metric ({wanted!r}); the metrics are {listed(known) or 'none'}"
            )
        if (chosen := _distinct(names)) and len(columns.scores) > 1 and not is_stated.any():
            notes.append(f"The score is {listed(chosen)}; --column score=NAME picks another.")
    score = numbers(frame, "score")
    has_score = runs.any(~np.isnan(score))
    for name in _distinct(names):
        mode[(names == name) & pd.isna(mode)] = mode_of(name)
    if (open_ended := has_score & pd.isna(mode)).any():
        name = names[open_ended][0] or "score"
        problem = (
            f"it is not known whether a higher {name} is better; say so with --set mode=max or --set mode=min"
        )
        if "score" in options.columns or "score_name" in options.values or "loss" not in frame:
            raise AdvisorError(problem)
        notes.append(f"Kept {name} as a plain metric, since {problem}.")
        frame = frame.assign(**{METRIC + name: where(open_ended, score)}, score=where(~open_ended, score))
        has_score &= ~open_ended
    names[~has_score] = mode[~has_score] = None
    return frame.assign(score_name=pd.array(names, TEXT), mode=pd.array(mode, TEXT)), notes


def _texts(frame: pd.DataFrame, field: str) -> Labels:
    if field not in frame:
        return np.full(len(frame), None)
    codes, words = frame[field].factorize()
    return np.array([*words, None], dtype=object).take(codes)


def _distinct(names: Labels) -> list[str]:
    return [name for name in pd.unique(names) if name is not None]


def _loss_name(column: str) -> str | None:
    """A key that a script logged names the loss. A heading such as `Final loss` or `L` only describes it."""
    return None if " " in column or squash(column) in ("", "loss", "l", "finalloss") else metric_name(column)


def _choose_scores(
    frame: pd.DataFrame, runs: Groups, stated: Labels, columns: Columns
) -> tuple[pd.DataFrame, Labels, Mask]:
    """The metric that a run says it is judged by, or else its first well-known score."""
    names, score = np.full_like(stated, None), np.full(len(frame), np.nan)
    undecided = np.ones(len(frame), dtype=bool)
    rest: dict[str, Floats] = {}

    def choose(field: str, rows: Mask) -> None:
        values = numbers(frame, field)
        rows = rows & undecided & runs.any(~np.isnan(values))
        names[rows], score[rows], undecided[rows] = metric_name(field), values[rows], False
        rest[field] = where(~rows, rest.get(field, values))

    for name in _distinct(stated):
        if field := _field_named(name, columns.metrics):
            choose(field, stated == name)
    is_stated, scores = ~undecided, columns.scores
    # Among several benchmarks in a table, none is the validation score.
    candidates = [field for field in scores if len(scores) == 1 or is_held_out(columns.names[field])]
    for field in sorted(candidates, key=lambda field: bool(_PARTIAL.search(field))):
        if undecided.any():
            choose(field, undecided)
    return frame.assign(score=score, **rest), names, is_stated


def _field_named(name: str, fields: Sequence[str]) -> str | None:
    """Hugging Face lets `metric_for_best_model` leave out the `eval_`."""
    if is_loss(name) or is_perplexity(name):
        return None
    spellings = (squash(name), f"eval{squash(name)}")
    named = (field for field in fields if squash(metric_name(field)) in spellings)
    return METRIC + name if METRIC + name in fields else next(named, None)
