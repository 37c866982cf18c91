"""Each run's score, chosen among its validation metrics, and the names of its loss and score."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...data.curves import CONFIG, METRIC
from ...data.metrics import is_loss, is_perplexity, mode_of
from ...errors import AdvisorError
from ..fields import is_held_out, metric_name, squash
from ..options import ReadOptions
from ..sheet import listed
from .columns import Columns
from .labels import each_distinct

# These tell only half of the story, so any other score comes first.
_PARTIAL = re.compile(r"precision|recall|sensitivity|specificity|top.?([2-9]|\d\d)|test", re.IGNORECASE)


def name_metrics(
    frame: pd.DataFrame, columns: Columns, options: ReadOptions
) -> tuple[pd.DataFrame, list[str]]:
    """`frame` with `loss_name`, `score`, `score_name` and `mode`, as far as the source gives them."""
    blank = pd.Series(pd.NA, frame.index, dtype="string[pyarrow]")
    stated, mode = (frame.get(field, blank).astype(blank.dtype) for field in ("score_name", "mode"))
    notes = []
    if "score" in frame:
        name = metric_name(columns.names["score"])
        names = stated if squash(name) == "score" or "score_name" in options.values else blank.fillna(name)
        # What a hyperparameter says of the monitored metric does not hold for a column that the user chose.
        is_inherited = columns.names.get("mode", "").startswith(CONFIG) and "mode" not in options.values
        mode = blank if is_inherited else mode
    else:
        frame, names, is_stated = _choose_scores(frame, stated, columns)
        mode = mode.where(is_stated | ("mode" in options.values))
        if (wanted := options.values.get("score_name")) and not is_stated.any():
            known = [field.removeprefix(METRIC) for field in columns.metrics]
            raise AdvisorError(
                f"--set score_name names no metric ({wanted!r}); the metrics are {listed(known) or 'none'}"
            )
        if len(chosen := names.dropna().unique()) and len(columns.scores) > 1 and not is_stated.any():
            notes.append(f"The score is {listed(chosen)}; --column score=NAME picks another.")
    has_score = frame["score"].notna().groupby(frame["group"]).transform("any")
    mode = mode.fillna(each_distinct(names, mode_of).set_axis(frame.index))
    if (open_ended := has_score & mode.isna()).any():
        name = names[open_ended].fillna("score").iloc[0]
        problem = (
            f"it is not known whether a higher {name} is better; say so with --set mode=max or --set mode=min"
        )
        if "score" in options.columns or "score_name" in options.values or "loss" not in frame:
            raise AdvisorError(problem)
        notes.append(f"Kept {name} as a plain metric, since {problem}.")
        frame = frame.assign(
            **{METRIC + name: frame["score"].where(open_ended)}, score=frame["score"].mask(open_ended)
        )
        has_score &= ~open_ended
    frame = frame.assign(score_name=names.where(has_score), mode=mode.where(has_score))
    if (loss_name := _loss_name(columns.names.get("loss", ""))) and not options.perplexity:
        frame["loss_name"] = frame.get("loss_name", blank).fillna(loss_name)
    return frame, notes


def _loss_name(column: str) -> str | None:
    """A key that a script logged names the loss. A heading such as `Final loss` or `L` only describes it."""
    return None if " " in column or squash(column) in ("", "loss", "l", "finalloss") else metric_name(column)


def _choose_scores(
    frame: pd.DataFrame, stated: pd.Series[str], columns: Columns
) -> tuple[pd.DataFrame, pd.Series[str], pd.Series[bool]]:
    """The metric that a run says it is judged by, or else its first well-known score."""
    logged = frame[columns.metrics].notna().groupby(frame["group"]).transform("any")
    chosen = each_distinct(stated, lambda name: _field_named(name, columns.metrics)).set_axis(frame.index)
    for field in chosen.dropna().unique():
        chosen = chosen.mask((chosen == field).fillna(False) & ~logged[field])
    is_stated = chosen.notna()
    # Among several benchmarks in a table, none is the validation score.
    candidates = [
        field for field in columns.scores if len(columns.scores) == 1 or is_held_out(columns.names[field])
    ]
    for field in sorted(candidates, key=lambda field: bool(_PARTIAL.search(field))):
        chosen = chosen.mask(chosen.isna() & logged[field], field)
    frame = frame.assign(score=np.nan)
    for field in chosen.dropna().unique():
        rows = (chosen == field).fillna(False)
        frame["score"], frame[field] = frame["score"].mask(rows, frame[field]), frame[field].mask(rows)
    return frame, each_distinct(chosen, metric_name).set_axis(frame.index), is_stated


def _field_named(name: str, fields: Sequence[str]) -> str | None:
    """Hugging Face lets `metric_for_best_model` leave out the `eval_`."""
    spellings = (squash(name), f"eval{squash(name)}")
    named = (field for field in fields if squash(metric_name(field)) in spellings)
    return None if is_loss(name) or is_perplexity(name) else next(named, None)
