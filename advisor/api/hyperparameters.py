"""Hyperparameters as users log and give them, on their way to the response."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import Floats
from ..data.curves import CONFIG
from ..errors import AdvisorError
from ..forecast.hyperparameters.response import Response
from ..forecast.hyperparameters.space import (
    NAMES,
    OTHER_VALUE,
    REGULARISERS,
    Space,
    allowed,
    e_folds_outside,
    filled,
    varied,
)
from ..forecast.hyperparameters.tuned import as_if_tuned, planned_points, results
from ..forecast.surface.evidence import Evidence, well_tuned
from .tables import Runs

_RULES = {
    "lr": "above 0",
    "batch_size": "above 0",
    "weight_decay": "0 or more",
    "dropout": "from 0 to under 1",
}


def varied_config(runs: Runs) -> dict[str, Floats]:
    """Each run's value of the hyperparameters that the study varies."""
    if all(np.isnan(values).all() for values in runs.config.values()):
        return {}
    names = varied(planned_points(runs.curves), runs.tried)
    return filled({name: runs.config[name] for name in names}) if names else {}


def corrected_for_tuning(
    runs: Runs, evidence: Evidence, previous: Response | None = None
) -> tuple[Evidence, Response | None]:
    """The evidence had every run been well tuned, and the response to any hyperparameters that runs vary."""
    config, ceiling = varied_config(runs), runs.settings.uninformed_loss
    evidence = _comparable(runs, evidence, config)
    if not config or not np.isfinite((found := results(evidence, runs.curves, config, ceiling)).loss).any():
        return well_tuned(evidence, runs.tuning), None
    from ..forecast.hyperparameters.inference import fit_response

    response = fit_response(Space.of({x: runs.tried[x] for x in config}), found, ceiling, previous=previous)
    return as_if_tuned(evidence, runs.curves, config, response), response


def _comparable(runs: Runs, evidence: Evidence, axes: Collection[str]) -> Evidence:
    """Until a run with regularisation that no other has ends, nothing could correct its curve for it."""
    for name in REGULARISERS:
        if len(tried := runs.tried[name][np.isfinite(runs.tried[name])]) and name not in axes:
            other = e_folds_outside(name, runs.config[name], tried.min(), tried.max()) > OTHER_VALUE
            if other.any():
                evidence = evidence[~other[evidence.positions_in(runs.curves)]]
    return evidence


def read_ranges(tune: Mapping[str, ArrayLike]) -> dict[str, Floats]:
    """For each hyperparameter, its distinct values in ascending order."""
    ranges = {name: np.unique(values) for name, values in read_config(tune).items()}
    if empty := [name for name, values in ranges.items() if not len(values)]:
        raise AdvisorError(f"give the lowest and highest {empty[0]} to try, or the values to choose from")
    return ranges


def read_config(config: Mapping[str, ArrayLike], known: Collection[str] = NAMES) -> dict[str, Floats]:
    """Checked numbers, under names with or without the `config.` of their column."""
    if not hasattr(config, "items"):
        raise AdvisorError(f'hyperparameters are given by name, as in {{"lr": 0.001}}, not as {config!r}')
    checked = {}
    for key, given in config.items():
        name = str(key).removeprefix(CONFIG)
        if name not in NAMES:
            raise AdvisorError(f"a fit knows the hyperparameters {', '.join(NAMES)}, and not {name!r}")
        if name not in known:
            raise AdvisorError(f"no run states its {name}; add a column {CONFIG}{name}, or leave it out")
        try:
            checked[name] = np.asarray(given, dtype=float)
        except (TypeError, ValueError):
            raise AdvisorError(f"{name} must be a number, not {given!r}") from None
        if len(wrong := checked[name][~allowed(name, checked[name])]):
            raise AdvisorError(f"{name} must be {_RULES[name]}, not {wrong[0]:g}")
    return checked
