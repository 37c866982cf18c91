"""A sweep's sizes, counted on the models themselves."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import torch
from torch.nn.parameter import is_lazy

from advisor.data.settings import ParamsConvention, Size, parse_settings
from advisor.errors import AdvisorError

from .counting.params import Model


def sizes_of(
    build: Callable[..., torch.nn.Module],
    configs: Mapping[str, Mapping[str, Any]] | None = None,
    *,
    params_convention: ParamsConvention | None = None,
    device: str = "meta",
    **values: Sequence[Any],
) -> tuple[Size, ...]:
    """The `sizes=` of a plan or a study, with the `params` that the callback counts in `build(**config)`.

    Give the configs by name, or lists of `values` to take every combination of, as in `width=[256, 512]`.
    On the meta device a model takes no memory. `params_convention` is the study's, if it has one.
    """
    parse_settings({"params_convention": params_convention})
    if bool(configs) == bool(values) or not all(isinstance(x, list | tuple | range) for x in values.values()):
        raise AdvisorError(
            "give the sizes either as lists, like `width=[64, 128]`, or as {'s': {'width': 64}}"
        )
    if not configs:
        combinations = (dict(zip(values, each, strict=True)) for each in product(*values.values()))
        configs = {"-".join(f"{key}{x}" for key, x in each.items()): each for each in combinations}
    sizes = []
    for name, config in configs.items():
        try:
            with torch.device(device), torch.random.fork_rng(devices=[]):
                module = build(**config)
        except (RuntimeError, NotImplementedError) as error:
            if device != "meta":
                raise
            raise AdvisorError(
                f"size {name!r} cannot be built without memory for its weights ({error}); pass `device='cpu'`"
            ) from error
        if not isinstance(module, torch.nn.Module):
            raise AdvisorError(f"the function must return a torch module, not a {type(module).__name__}")
        if any(map(is_lazy, module.parameters())):
            raise AdvisorError(
                f"size {name!r} has lazy layers; call the model on a batch before returning it"
            )
        model = Model.of(module)
        counts = {"trainable": model.trainable, "non_embedding": model.total - model.embedding}
        sizes.append(Size(name, counts.get(params_convention or "") or model.total, dict(config)))
    return tuple(sizes)
