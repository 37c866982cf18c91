"""Recipe names, and which of them are fitted together.

The callback names a recipe like `adamw-cosine-wd0.1-dropout0.2`. Weight decay and dropout are axes of a
fit, so names that differ only in them are one family. A name that a user chose is a family of its own.
"""

from __future__ import annotations

import re

# Stands for any weight decay and dropout in a family's name: `adamw-cosine*`.
ANY = "*"
_NUMBER = r"\d+(?:\.\d+)?(?:e[+-]\d+)?"
# The first two parts are the lower-cased names of an optimizer's and a scheduler's class.
_OPTIMIZER = "ada|sgd|lion|muon|prop|lamb|lars|shampoo|soap|sophia|grad|prodigy|opt"
_SCHEDULE = (
    "constant|cos|linear|wsd|plateau|step|cycl|exponential|custom|unknown|warm|poly|multi|lambda|sched"
)
_DERIVED = re.compile(
    rf"(?P<head>[a-z0-9_+]*(?:{_OPTIMIZER})[a-z0-9_+]*-[a-z0-9_]*(?:{_SCHEDULE})[a-z0-9_]*)"
    rf"(?:-wd(?P<weight_decay>{_NUMBER}))?(?:-dropout(?P<dropout>{_NUMBER}))?"
    # Endings such as -lora and -warm.
    r"(?P<tail>(?:-[a-z][a-z0-9_]*)*)"
)


def family(recipe: str | None) -> str | None:
    found = _DERIVED.fullmatch(recipe) if isinstance(recipe, str) else None
    return f"{found['head']}{found['tail']}{ANY}" if found else recipe


def regularisation(recipe: str | None) -> dict[str, float]:
    """The weight decay and dropout that a name from the callback states; nothing for any other name."""
    found = _DERIVED.fullmatch(recipe) if isinstance(recipe, str) else None
    return {name: float(found[name] or 0) for name in ("weight_decay", "dropout")} if found else {}
