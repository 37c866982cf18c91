"""Runs that have not been trained: a plan's candidates and targets, and their hyperparameters."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from ..advice.allocation.fitted import Fitted
from ..advice.planning.candidates import Candidates
from ..advice.tuning.best_values import usable
from ..data.arrays import Floats, Points
from ..data.quantities import parse_quantity
from ..data.recipes import choice
from ..data.settings import Settings
from ..data.sources import UNIQUE, WEIGHT, parse_source_arrays
from ..errors import AdvisorError
from ..forecast.hyperparameters.response import Response
from ..forecast.hyperparameters.space import NAMES, Results, Space, filled, varied
from ..forecast.hyperparameters.tuned import planned_points, results
from ..forecast.surface.evidence import gather_evidence
from .hyperparameters import read_config
from .tables import Runs, Table

# Columns that describe a run or its results. Any other is config for the launcher.
_NOT_CONFIG = {
    *("run", "size", "params", "unique", "seen", "epochs", "planned", "compute", "cost"),
    *("loss", "train_loss", "seconds", "status", "classes", "unit", "base_model", "tuning"),
}
# A hyperparameter whose best value is the highest or lowest tried is also tried this many e-folds further.
PAST_THE_EDGE = 1.1


def read_points(table: Table, name: str) -> Points:
    frame = _frame(table, name)
    sources = {
        column.removeprefix(WEIGHT): {
            "weight": frame[column],
            "unique": frame.get(UNIQUE + column.removeprefix(WEIGHT)),
        }
        for column in map(str, frame)
        if column.startswith(WEIGHT)
    }
    if sources:
        frame = frame.assign(unique=frame.get("seen"))
    length = "seen" if sources or "seen" in frame or "epochs" not in frame else "epochs"
    if missing := [column for column in ("params", "unique", length) if column not in frame]:
        raise AdvisorError(f"{name} lack {', '.join(missing)}; they need params, unique, and seen or epochs")
    params, unique, seen = (_counts(frame[column], name) for column in ("params", "unique", length))
    shares = {
        x: (np.nan_to_num(size, nan=np.inf), weight)
        for x, (size, weight) in parse_source_arrays(sources).items()
    }
    labels = frame.reindex(columns=["base_model", "tuning"]).astype(object).fillna("").to_numpy().tolist()
    choices = [choice(*label) or "" for label in labels] if "base_model" in frame else None
    return Points.of(
        params, None if sources else unique, seen if length == "seen" else seen * unique, shares, choices
    )


def read_candidates(table: Table, settings: Settings) -> Candidates:
    """A candidate whose params are a named size's takes that size's name and config, under its own."""
    frame = _frame(table, "candidates")
    points = read_points(frame, "candidates")
    named = {size.params: size for size in settings.sizes}
    names, configs = [], []
    extra = [column for column in frame if column == "size" or column not in _NOT_CONFIG]
    extra = [column for column in extra if not str(column).startswith((WEIGHT, UNIQUE))]
    rows = frame[extra].to_dict("records") or [{}] * len(frame)
    for params, row in zip(points.params.tolist(), rows, strict=True):
        own = {str(key).removeprefix("config."): x for key, x in row.items() if pd.isna(x) is not True}
        size = named.get(params)
        names.append(str(own.pop("size", size.name if size else "")) or None)
        configs.append((size.config if size else {}) | own)
    return Candidates(points, names, configs)


def tuning_of(
    runs: Runs,
    fit: Fitted | None,
    choices: Candidates,
    offered: Candidates | None,
    wanted: dict[str, Floats],
    likely: Points,
    around: Points,
    *,
    alone: bool,
) -> tuple[dict[str, Floats], Response | None]:
    """The range of each hyperparameter that the plan sets, and the belief over all that are tuned.

    `wanted` comes first, then what the user `offered`, then the range that the runs so far explored. The
    belief may rest on priors `alone`, which are then centred `around` these runs.
    """
    listed = (offered or choices).trials()
    stated = {name: x for name, values in listed.config.items() if len(x := values[np.isfinite(values)])}
    # Runs in progress count, or parallel workers would stop varying what the first of them began to.
    own = {name: runs.config[name] for name in varied(planned_points(runs.curves), runs.config)}
    names = {*own, *(varied(listed.points, listed.config) if offered else ())}
    names |= {name for name, values in wanted.items() if len(values) > 1}
    read_config({name: stated[name] for name in names & stated.keys()})
    explored = {name: np.array([np.nanmin(x), np.nanmax(x)]) for name, x in own.items()}
    explored |= _around_best(fit.response, likely) if fit and fit.response else {}
    ranges = {name: x for name, x in explored.items() if not (offered and name in stated)} | wanted
    if not names:
        return ranges, None
    if lacking := [x for x in sorted(names - ranges.keys()) if np.isnan(choices.trials([x]).config[x]).any()]:
        raise AdvisorError(f"some candidates have no {lacking[0]}; give it for all of them, or for none")

    from ..forecast.hyperparameters.inference import fit_response

    config, ceiling = filled({x: runs.config[x] for x in NAMES if x in names}), runs.settings.uninformed_loss
    values = {x: np.concatenate([config[x], ranges[x] if x in ranges else stated[x]]) for x in config}
    evidence = gather_evidence(runs.curves, ceiling=ceiling, estimates=False)
    found = results(evidence, runs.curves, config, ceiling)
    found = Results(found.trials[:0], found.loss[:0], []) if alone else found
    return ranges, fit_response(Space.of(values), found, ceiling, around=around)


def well_tuned_candidates(choices: Candidates, response: Response) -> Candidates:
    """With the best values known for each, of the hyperparameters that it does not state."""
    space = response.space
    places = response.complete(choices.points, choices.trials(space.names).config)
    best = ({axis.name: usable(axis, x) for axis, x in zip(space.axes, row, strict=True)} for row in places)
    return replace(choices, configs=[x | own for x, own in zip(best, choices.configs, strict=True)])


def _around_best(response: Response, targets: Points) -> dict[str, Floats]:
    """The range tried of each hyperparameter, reaching further on a side where the best value lies."""
    ranges = {}
    for axis, best in zip(response.space.axes, response.search(targets[:1])[0], strict=True):
        low, high = axis.ends
        ends = low - PAST_THE_EDGE * (best < low + 0.15), high + PAST_THE_EDGE * (best > high - 0.15)
        ranges[axis.name] = np.array([usable(axis, end) for end in ends], dtype=float)
    return ranges


def _frame(table: Table, name: str) -> pd.DataFrame:
    if isinstance(table, str | PathLike):
        from ..importers.tables import read_planned_runs

        table = read_planned_runs(Path(table))
    try:
        frame = pd.DataFrame(table)
    except ValueError as error:
        raise AdvisorError(f"{name} must be a table or a file: {str(error).strip()}") from None
    if not len(frame):
        raise AdvisorError(f"there are no {name}; give at least one row of params, unique and seen")
    return frame


def _counts(column: pd.Series, name: str) -> Floats:
    values = column.astype(object).where(column.notna(), np.nan).tolist()
    return np.array([parse_quantity(value, f"{column.name} in {name}") for value in values])
