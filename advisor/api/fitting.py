"""Fit a law to a table of runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..data.curves import Curves
from ..data.quantities import counted
from ..data.settings import Settings
from ..errors import AdvisorError, NotEnoughData
from ..fitting.estimation import Estimate, estimate, resample
from ..fitting.objectives import Protocol
from ..forecast.curve.neighbours import Memory, remember
from ..forecast.surface.auto.posterior import AutoSurface
from ..forecast.surface.base import Surface
from ..forecast.surface.evidence import NOT_A_LOSS, Evidence, gather_evidence, same_point
from ..forecast.surface.named import NamedSurface
from ..laws.catalog import find_law
from ..laws.law import Law
from .fit import Fit
from .logged import Logged
from .tables import Runs, Table, select_runs

# With fewer distinct runs than this, a forecast from `auto` would be mostly its priors.
FEWEST_POINTS = 5


def fit(
    table: Table,
    law: str | Law = "auto",
    classes: int | None = None,
    recipe: str | None = None,
    draws: int = 200,
    previous: Fit | None = None,
    *,
    ceiling: float | None = None,
    settings: Settings | None = None,
    protocol: Protocol | None = None,
) -> Fit:
    """Fit `law` to the runs of one recipe, or raise NotEnoughData.

    `draws` is the number of bootstrap resamples, and `protocol` departs from the paper's method; both are
    for named laws. `previous`, an earlier `auto` fit of the same study, makes a refit quicker.
    """
    runs = select_runs(table, recipe, settings, classes=classes, ceiling=ceiling)
    evidence = evidence_for(runs, law)
    surface = fit_surface(evidence, law, runs.settings, draws=draws, previous=previous, protocol=protocol)
    name = law if isinstance(law, str) else law.name
    return Fit(
        name,
        surface,
        evidence,
        runs.settings,
        remember(runs.curves.with_history()),
        runs.recipe,
        Logged.of(runs, evidence, surface),
    )


def published(law: str | Law, constants: Mapping[str, float], settings: Settings | None = None) -> Fit:
    """A law with given constants, such as its paper's. Its intervals say nothing of their uncertainty."""
    found = find_law(law)
    if constants.keys() != found.constants.keys():
        raise AdvisorError(f"{found.name} takes {', '.join(found.constants)}, not {', '.join(constants)}")
    given = Estimate({name: np.array([float(constants[name])]) for name in found.constants}, ())
    return Fit(
        found.name,
        NamedSurface(found, given),
        gather_evidence(Curves.empty()),
        settings or Settings(),
        Memory(),
    )


def evidence_for(runs: Runs, law: str | Law) -> Evidence:
    return gather_evidence(
        runs.curves,
        ceiling=runs.settings.uninformed_loss,
        tuning=runs.tuning,
        early_stopped=law != "auto" and find_law(law).early_stopped,
        estimates=law == "auto",
    )


def fit_surface(
    evidence: Evidence,
    law: str | Law,
    settings: Settings,
    *,
    draws: int = 0,
    previous: Fit | None = None,
    protocol: Protocol | None = None,
) -> Surface:
    if draws < 0:
        raise AdvisorError(f"draws must be 0 or more, not {draws}")
    _require_runs(evidence, law)
    if law == "auto":
        from ..forecast.surface.auto.inference import fit_auto, refit_auto

        if protocol not in (None, Protocol()):
            raise AdvisorError("auto has its own objective and priors; name a law to change how it is fitted")
        if previous is not None and isinstance(previous.surface, AutoSurface):
            return refit_auto(evidence, settings.uninformed_loss, previous.surface)
        return fit_auto(evidence, settings.uninformed_loss)
    found, protocol = find_law(law), protocol or Protocol()
    if "L0" in found.constants and settings.uninformed_loss:
        protocol = replace(protocol, hold={"L0": settings.uninformed_loss} | protocol.hold)
    sample = resample(evidence.points, evidence.loss, evidence.run, draws)
    return NamedSurface.fitted(found, estimate(found, sample, protocol), evidence)


def _require_runs(evidence: Evidence, law: str | Law) -> None:
    if evidence.left_out.get(NOT_A_LOSS, 0) > len(evidence.names):
        raise NotEnoughData("the metric is zero or negative in most runs; scaling laws need a positive loss")
    distinct = int(same_point(evidence.points).max(initial=-1)) + 1
    if not distinct or (law == "auto" and (distinct < FEWEST_POINTS or len(evidence.names) < 2)):
        left_out = ", ".join(f"{count} {reason}" for reason, count in evidence.left_out.items())
        raise NotEnoughData(
            f"a fit needs {FEWEST_POINTS} results that differ in size, data or length, from 2 runs or more; "
            f"there are {distinct}, from {counted(len(evidence.names), 'run')}"
            + (f" (left out: {left_out})" if left_out else "")
        )
