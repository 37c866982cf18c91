"""Which recipes are fitted together.

The callback names a recipe like `adamw-cosine-wd0.1-dropout0.2`. Weight decay and dropout are axes of a
fit, so recipes whose names differ only by the values that their runs' `config` holds are one family.
"""

from collections.abc import Mapping
from typing import Any

# Stands for any weight decay and dropout in a family's name: `adamw-cosine*`.
ANY = "*"
# Each with its short form in a name.
REGULARISERS = {"weight_decay": "wd", "dropout": "dropout"}


def regularisation_part(config: Mapping[str, Any]) -> str:
    """What a default recipe says of these settings, such as `-wd0.1-dropout0.2`."""
    return "".join(_parts(config))


def family(recipe: str | None, config: Mapping[str, Any]) -> str | None:
    """The recipe without the weight decay and dropout that the run's `config` states."""
    for part in _parts(config):
        recipe = recipe and f"{recipe}-".replace(f"{part}-", "-", 1)[:-1]
    return recipe


def _parts(config: Mapping[str, Any]) -> list[str]:
    amounts = {short: config.get(name) for name, short in REGULARISERS.items()}
    return [f"-{short}{x:.3g}" for short, x in amounts.items() if isinstance(x, int | float) and x > 0]
