"""The pretrained models that an answer may name. They are choices, not points on a line of sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Points, rough_logs
from ...data.quantities import format_quantity
from ...data.recipes import choice, parts_of
from ...data.settings import Size
from ...errors import AdvisorError

# A count of parameters that was typed, such as 66M, stands for a model within this share of it.
TYPED = 0.05


class Model(NamedTuple):
    """`choice` is a base model and how it is tuned, or "" for a pretrained model that has no name."""

    params: float
    choice: str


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
    found = [x for x in tried if any(_is_called(parts_of(x.choice)[0], name) for name in names)]
    found = [x for x in tried if " + " in size.name and _is_called(x.choice, size.name)] or found
    # A name such as "small" or "66M" is a label, and only one with its publisher is a base model's own.
    if new := next((name for name in names if "/" in name), ""):
        return found or [Model(size.params, new)]
    found = found or _of_size(size.params, tried)
    return found or [Model(size.params, "" if size.name[:1].isdigit() else size.name)]


def model_called(name: str, params: float | None, tried: Sequence[Model]) -> Model:
    """One that was tried, or a new one of this size."""
    if not any(x.choice for x in tried):
        raise AdvisorError(
            "no run names its base model; record it as `base_model=`, or in a column of that name"
        )
    name = name.removesuffix(" + full")
    base, tuning = parts_of(name)
    same_base = [x for x in tried if _is_called(parts_of(x.choice)[0], base)]
    called = [x for x in tried if _is_called(x.choice, name)]
    found = [x for x in called if x.choice == name] or called or same_base
    if tuning:  # which may be new to a base model that was tried
        found = [Model(x.params, choice(parts_of(x.choice)[0], tuning.lower()) or "") for x in found]
    if len({x.choice for x in found}) > 1:
        raise AdvisorError(f"{name!r} could be {_listed(found)}; give `base_model=` in full")
    if not (params or found):
        raise AdvisorError(f"the runs tried {_listed(tried)}; to ask about {name!r}, give its `params=` too")
    if params and found and not _of_size(params, same_base):
        raise AdvisorError(
            f"{found[0].choice} has {format_quantity(found[-1].params)} parameters in these runs, "
            f"not {format_quantity(params)}; leave out `params=`"
        )
    return Model(params or found[-1].params, found[0].choice if found else name)


def choices_at(params: Floats, tried: Sequence[Model]) -> list[str]:
    """The tried model that each count stands for, or "" where it is none of them."""

    def only(count: float) -> str:
        near = _of_size(count, tried)
        near = [x for x in near if x.params == count] or near
        if len({x.choice for x in near}) > 1:
            raise AdvisorError(f"this size could be {_listed(near)}; say which with `base_model=`")
        return near[0].choice if near else ""

    found = {count: only(count) for count in np.unique(params).tolist()}
    return [found[count] for count in params.tolist()]


def _of_size(params: float, models: Sequence[Model]) -> list[Model]:
    return [x for x in models if abs(x.params / params - 1) < TYPED]


def _is_called(full: str | None, name: str | None) -> bool:
    """A publisher's name or a folder may be left out."""
    return bool(name and full) and f"/{full}".lower().endswith(f"/{name}".lower())


def _listed(models: Sequence[Model]) -> str:
    return " or ".join(dict.fromkeys(repr(x.choice) for x in models if x.choice))
