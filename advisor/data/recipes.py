"""Which recipes are fitted together.

The callback names a recipe like `adamw-cosine-wd0.1-dropout0.2`. Weight decay and dropout are axes of a
fit, so recipes whose names differ only by the values that their runs' `config` holds are one family.
So are those that differ in how a base model is tuned, which is part of a run's choice of model.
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


def choice(base_model: str | None, tuning: str | None) -> str | None:
    """Such as "distilbert-base-uncased + lora". None for a model that is trained from scratch."""
    return f"{base_model} + {tuning}" if base_model and tuning else base_model


def parts_of(choice: str | None) -> tuple[str | None, str | None]:
    """A choice's base model and tuning."""
    base_model, _, tuning = (choice or "").partition(" + ")
    return base_model or None, tuning or None


def family(
    recipe: str | None, config: Mapping[str, Any], base_model: str | None = None, tuning: str | None = None
) -> str | None:
    """The recipe without the weight decay and dropout that `config` states, and without the run's choice."""
    for part in _parts(config) + ([f"-{tuning}"] if base_model and tuning else []):
        recipe = recipe and f"{recipe}-".replace(f"{part}-", "-", 1)[:-1]
    return recipe


def _parts(config: Mapping[str, Any]) -> list[str]:
    amounts = {short: config.get(name) for name, short in REGULARISERS.items()}
    return [f"-{short}{x:.3g}" for short, x in amounts.items() if isinstance(x, int | float) and x > 0]
