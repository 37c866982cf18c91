"""Columns of words: names as they are, and statuses, schedules, units and modes in our terms."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import pandas as pd

from ...data.numbers import BLANKS
from ...data.safe_text import unquote_formula
from ..fields import UNITS

# For each field with a vocabulary, the ways in which people write each of its words.
TERMS = {
    "status": {
        "running": "running|pending|queued|scheduled",
        "finished": "finished|completed?|done|success|succeeded|ok",
        "stopped": "stopped|killed|cancell?ed|pruned|early.?stopped",
        "diverged": "diverged|nan",
        "failed": "failed|crashed|error",
        "preempted": "preempt(ed|ing)",
    },
    "schedule": {
        "constant": "constant(.?lr|.with.warmup)?",
        "cosine": "cos|cosine(.?(annealing|decay)(lr)?|.with.(warmup|min.lr))?",
        "linear": "linear(.?(decay|lr)|.with.warmup)?",
        "wsd": "wsd|warmup.stable.decay|trapezoid(al)?",
        "plateau": "plateau|reduce.?(lr)?.?on.?plateau",
    },
    "unit": UNITS,
    "mode": {"max": "max(imi[sz]e|imum)?|true", "min": "min(imi[sz]e|imum)?|false"},
}
LABELS = ("run", "recipe", "trunk", "loss_name", "score_name", *TERMS)


def read_labels(cells: pd.Series[Any]) -> pd.Series[Any]:
    """Text without padding, indexed by position; 7 stays 7 where blanks made its column floats."""

    def clean(value: object) -> str | None:
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return unquote_formula(unicodedata.normalize("NFC", str(value)).replace("\xa0", " ").strip()) or None

    return each_distinct(cells, clean)


def in_our_terms(field: str, labels: pd.Series[Any]) -> pd.Series[Any]:
    """Missing for a word that the field cannot take. A schedule may have a name of the user's own."""

    def term_for(word: str) -> str | None:
        word = unicodedata.normalize("NFKC", word).rstrip(".")
        terms = (term for term, pattern in TERMS[field].items() if re.fullmatch(pattern, word, re.IGNORECASE))
        return next(terms, word.lower() if field == "schedule" and word.lower() not in BLANKS else None)

    return each_distinct(labels, term_for) if field in TERMS else labels


def each_distinct(cells: pd.Series[Any], change: Callable[[Any], str | None]) -> pd.Series[Any]:
    codes, distinct = cells.factorize()
    changed = pd.array([change(value) for value in distinct.tolist()], dtype="string[pyarrow]")
    return pd.Series(changed.take(codes, allow_fill=True))
