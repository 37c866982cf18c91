"""Statuses, schedules, units and modes, as people and other tools write them."""

import re
import unicodedata

from ..errors import AdvisorError

BLANKS = ("", "-", "--", "\u2013", "\u2014", "n/a", "na", "#n/a", "<na>", "null", "none")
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
    "unit": {"tokens": "tokens?", "examples": "(example|sample|image)s?"},
    "mode": {"max": "max(imi[sz]e|imum)?|true", "min": "min(imi[sz]e|imum)?|false"},
}


def term_for(field: str, word: str) -> str | None:
    """None for a blank, or a word that the field cannot take. A schedule may have any name."""
    word = unicodedata.normalize("NFKC", word).strip().rstrip(".").lower()
    terms = (term for term, pattern in TERMS[field].items() if re.fullmatch(pattern, word))
    return next(terms, word if field == "schedule" and word not in BLANKS else None)


def cell_text(value: object) -> str:
    """7 stays 7 where blanks have made its column floats."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def read_label(field: str, value: object) -> str | None:
    """A DataFrame's cell, or an argument, in our terms. A name may be a number, and is then its text."""
    word = cell_text(value)
    if field not in TERMS:
        return word or None
    term = term_for(field, word)
    if term is None and word.strip().lower() not in BLANKS:
        raise AdvisorError(f"{field} is one of {', '.join(TERMS[field])}, not {value!r}")
    return term
