"""Columns of words: names as they are, and statuses, schedules and units in our terms."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import pandas as pd

from ..data.safe_text import unquote_formula
from .numbers import BLANKS

_STATUSES = {
    "running": "running|pending|queued",
    "finished": "finished|completed?|done|success|succeeded|ok",
    "stopped": "stopped|killed|cancell?ed|pruned|early.?stopped",
    "diverged": "diverged|nan",
    "failed": "failed|crashed|error",
    "preempted": "preempt(ed|ing)",
}
_SCHEDULES = {
    "constant": "constant(.?lr|.with.warmup)?",
    "cosine": "cos|cosine(.?(annealing|decay)(lr)?|.with.(warmup|min.lr))?",
    "linear": "linear(.?(decay|lr)|.with.warmup)?",
    "wsd": "wsd|warmup.stable.decay|trapezoid(al)?",
    "plateau": "plateau|reduce.?(lr)?.?on.?plateau",
}
_UNITS = {"tokens": "tokens?", "examples": "(example|sample|image)s?"}


def read_labels(cells: pd.Series[Any]) -> pd.Series[Any]:
    """Text without padding, indexed by position; 7 stays 7 where blanks made its column floats."""

    def clean(value: object) -> str | None:
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return unquote_formula(unicodedata.normalize("NFC", str(value)).strip()) or None

    return _each_distinct(cells, clean)


def _each_distinct(cells: pd.Series[Any], change: Callable[[Any], str | None]) -> pd.Series[Any]:
    codes, distinct = cells.factorize()
    changed = pd.array([change(value) for value in distinct.tolist()], dtype="string[pyarrow]")
    return pd.Series(changed.take(codes, allow_fill=True))


def _translate(
    terms: dict[str, str], keep_others: bool = False
) -> Callable[[pd.Series[Any]], pd.Series[Any]]:
    def term_for(word: str) -> str | None:
        matches = (term for term, pattern in terms.items() if re.fullmatch(pattern, word, re.IGNORECASE))
        return next(matches, word.lower() if keep_others and word.lower() not in BLANKS else None)

    return lambda labels: _each_distinct(labels, term_for)


# Each gives a missing value for a word that its field cannot take.
LABELS: dict[str, Callable[[pd.Series[Any]], pd.Series[Any]]] = {
    "run": lambda labels: labels,
    "recipe": lambda labels: labels,
    "status": _translate(_STATUSES),
    "schedule": _translate(_SCHEDULES, keep_others=True),
    "unit": _translate(_UNITS),
}
