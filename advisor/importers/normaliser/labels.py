"""Columns of words: names as they are, and statuses, schedules, units and modes in our terms."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from ...data.numbers import TEXT
from ...data.safe_text import unquote_formula
from ...data.terms import TERMS, cell_text, term_for

LABELS = ("run", "recipe", "trunk", "loss_name", "score_name", *TERMS)


def read_labels(cells: pd.Series[Any]) -> pd.Series[Any]:
    """Text without padding, indexed by position."""

    def clean(value: object) -> str | None:
        text = unicodedata.normalize("NFC", cell_text(value)).replace("\xa0", " ").strip()
        return unquote_formula(text) or None

    return _each_distinct(cells, clean)


def in_our_terms(field: str, labels: pd.Series[Any]) -> pd.Series[Any]:
    """Missing for a word that the field cannot take."""
    return _each_distinct(labels, partial(term_for, field)) if field in TERMS else labels


def _each_distinct(cells: pd.Series[Any], change: Callable[[Any], str | None]) -> pd.Series[Any]:
    codes, distinct = cells.factorize()
    changed = pd.array([change(value) for value in distinct.tolist()], dtype=TEXT)
    return pd.Series(changed.take(codes, allow_fill=True))
