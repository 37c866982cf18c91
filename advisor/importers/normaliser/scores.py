"""Each run's score, chosen among its validation metrics, and the names of its loss and score."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ...data.curves import CONFIG, METRIC
from ...data.metrics import is_loss, is_perplexity, mode_of, pick_score
from ...data.numbers import TEXT
from ...errors import AdvisorError
from ..fields import is_evaluated, metric_name, squash
from ..sheet import listed
from .cells import anywhere, relabelled
from .source import Source


def name_metrics(frame: pd.DataFrame, source: Source) -> pd.DataFrame:
    """`frame` with `loss_name`, `score`, `score_name` and `mode`, as far as the source gives them."""
    told = source.options.values
    if (loss_name := _loss_name(source.names.get("loss", ""))) and not source.options.perplexity:
        frame = frame.assign(
            loss_name=frame["loss_name"].fillna(loss_name) if "loss_name" in frame else loss_name
        )
    if "score" not in frame and not source.metrics and "score_name" not in told:
        return frame.drop(columns=["score_name", "mode"], errors="ignore")
    runs, blank = frame["group"], pd.Series(pd.NA, frame.index, dtype=TEXT)
    stated, mode = (frame.get(field, blank).astype(TEXT) for field in ("score_name", "mode"))
    if "score" in frame:
        name = metric_name(source.names["score"])
        names = stated if squash(name) == "score" or "score_name" in told else blank.fillna(name)
        # What a hyperparameter says of the monitored metric does not hold for a column that the user chose.
        if source.names.get("mode", "").startswith(CONFIG) and "mode" not in told:
            mode = blank
    else:
        named = relabelled(stated, lambda name: _field_named(name, source.metrics))
        fields = _choose_scores(frame, named, source)
        frame, names = _with_score(frame, fields), relabelled(fields, metric_name)
        is_stated = (fields == named).fillna(False).astype(bool)
        mode = mode.where(is_stated | ("mode" in told))
        if (wanted := told.get("score_name")) and not is_stated.any():
            known = [field.removeprefix(METRIC) for field in source.metrics]
            raise AdvisorError(
                f"--set score_name names no metric ({wanted!r}); the metrics are {listed(known) or 'none'}"
            )
        if names.notna().any() and len(source.scores) > 1 and not is_stated.any():
            source.notes.append(
                f"The score is {listed(names.dropna().unique())}; --column score=NAME picks another."
            )
    score = frame["score"]
    has_score = anywhere(score.notna(), runs)
    mode = mode.fillna(relabelled(names, mode_of))
    if (open_ended := has_score & mode.isna()).any():
        name = names[open_ended].fillna("score").iloc[0]
        problem = (
            f"it is not known whether a higher {name} is better; say so with --set mode=max or --set mode=min"
        )
        if "score" in source.options.columns or "score_name" in told or "loss" not in frame:
            raise AdvisorError(problem)
        source.notes.append(f"Kept {name} as a plain metric, since {problem}.")
        frame = frame.assign(**{METRIC + name: score.where(open_ended)}, score=score.mask(open_ended))
        has_score &= ~open_ended
    return frame.assign(score_name=names.where(has_score), mode=mode.where(has_score))


def _loss_name(column: str) -> str | None:
    """A key that a script logged names the loss. A heading such as `Final loss` or `L` only describes it."""
    return None if " " in column or squash(column) in ("", "loss", "l", "finalloss") else metric_name(column)


def _choose_scores(frame: pd.DataFrame, named: pd.Series[Any], source: Source) -> pd.Series[Any]:
    """For each row, the field of its run's score: the one that the run names, or else a well-known one."""
    # Among several benchmarks in a table, none is the validation score.
    scores = [x for x in source.scores if len(source.scores) == 1 or is_evaluated(source.names[x])]
    fields, runs = source.metrics, frame["group"]

    @cache
    def choose(wanted: object, *has: bool) -> object:
        logged = list(compress(fields, has))
        return wanted if wanted in logged else pick_score(field for field in logged if field in scores)

    logged = frame[fields].notna().groupby(runs).any()
    wanted = named.dropna().groupby(runs).first().reindex(logged.index, fill_value="").tolist()
    chosen = [choose(name, *has) for name, has in zip(wanted, logged.to_numpy().tolist(), strict=True)]
    return pd.Series(chosen, logged.index, dtype=TEXT).reindex(runs).set_axis(frame.index)


def _with_score(frame: pd.DataFrame, fields: pd.Series[Any]) -> pd.DataFrame:
    """Each row's value of its field is moved to `score`."""
    frame = frame.assign(score=np.nan)
    for field in fields.dropna().unique():
        rows = fields.isin([field])
        frame = frame.assign(
            score=frame["score"].mask(rows, frame[field]), **{field: frame[field].mask(rows)}
        )
    return frame


def _field_named(name: str, fields: Sequence[str]) -> str | None:
    """Hugging Face lets `metric_for_best_model` leave out the `eval_`."""
    if is_loss(name) or is_perplexity(name):
        return None
    spellings = (squash(name), f"eval{squash(name)}")
    named = (field for field in fields if squash(metric_name(field)) in spellings)
    return METRIC + name if METRIC + name in fields else next(named, None)
