"""The pretrained models that an answer may name. They are choices, not points on a line of sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Points, rough_logs
from ...data.settings import Size
from ...errors import AdvisorError

# A count of parameters that was typed, such as 66M, stands for a model within this share of it.
TYPED = 0.05


class Model(NamedTuple):
    """`choice` is a base model and how it is tuned, or "" for a pretrained model that has no name."""

    params: float
    choice: str


def base_of(choice: str) -> str:
    return choice.partition(" + ")[0]


def tried_models(runs: Points) -> list[Model]:
    """Smallest first."""
    kinds = zip(runs.choices.tolist(), rough_logs(runs.params).tolist(), strict=True)
    return sorted(
        Model(params, choice)
        for (choice, _), params in dict(zip(kinds, runs.params.tolist(), strict=True)).items()
    )


def models_of(size: Size, tried: Sequence[Model]) -> list[Model]:
    """What a named size stands for: a base model in each way that it was tuned, or else a new one."""
    names = [size.name, *(x for x in size.config.values() if isinstance(x, str))]
    found = [x for x in tried if any(_is_called(base_of(x.choice), name) for name in names)]
    found = [x for x in tried if " + " in size.name and _is_called(x.choice, size.name)] or found
    # A name such as "small" or "66M" is a label, and only one with its publisher is a base model's own.
    if new := next((name for name in names if "/" in name), ""):
        return found or [Model(size.params, new)]
    found = found or [x for x in tried if abs(x.params / size.params - 1) < TYPED]
    return found or [Model(size.params, "" if size.name[:1].isdigit() else size.name)]


def model_called(name: str, params: float | None, tried: Sequence[Model]) -> Model:
    """One that was tried, or a new one of this size."""
    if not any(x.choice for x in tried):
        raise AdvisorError(
            "no run names its base model; record it as `base_model=`, or in a column of that name"
        )
    same_base = [x for x in tried if _is_called(base_of(x.choice), base_of(name))]
    found = [x for x in tried if _is_called(x.choice, name)] or ([] if " + " in name else same_base)
    if len({x.choice for x in found}) > 1:
        raise AdvisorError(f"{name!r} could be {_listed(found)}; give `base_model=` in full")
    if not (params or found or same_base):
        raise AdvisorError(f"the runs tried {_listed(tried)}; to ask about {name!r}, give its `params=` too")
    return Model(params or (found or same_base)[-1].params, found[0].choice if found else name)


def choices_at(params: Floats, tried: Sequence[Model]) -> list[str]:
    """The tried model that each count stands for, or "" where it is none of them."""

    def choice(count: float) -> str:
        near = [x for x in tried if abs(x.params / count - 1) < TYPED]
        near = [x for x in near if x.params == count] or near
        if len({x.choice for x in near}) > 1:
            raise AdvisorError(f"this size could be {_listed(near)}; say which with `base_model=`")
        return near[0].choice if near else ""

    found = {count: choice(count) for count in np.unique(params).tolist()}
    return [found[count] for count in params.tolist()]


def _is_called(choice: str, name: str) -> bool:
    """A publisher's name or a folder may be left out."""
    return bool(name) and f"/{choice}".lower().endswith(f"/{name}".lower())


def _listed(models: Sequence[Model]) -> str:
    return " or ".join(dict.fromkeys(repr(x.choice) for x in models if x.choice))
