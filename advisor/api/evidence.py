"""From a user's runs to the results that a law is fitted to."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..forecast.hyperparameters.response import Response
from ..forecast.surface.consistency import disagreement
from ..forecast.surface.evidence import Checkpoints, Evidence, gather_evidence, well_tuned
from ..laws.catalog import find_law
from ..laws.law import Law
from .hyperparameters import corrected_for_tuning
from .logged import require_one_task
from .tables import Runs

# Near a perfect score, the ratio of two error rates is a matter of a few examples.
SCORE_NOISE = 0.03
# Runs do not disagree by this many standard deviations of their correction for hyperparameters.
_WITHIN_DOUBT = 4.0


def checked_evidence(
    runs: Runs, law: str | Law, previous: Response | None = None
) -> tuple[Evidence, Response | None]:
    """With the response to hyperparameters. The evidence says whether the runs agree."""
    every = _every_result(runs, law)
    require_one_task(runs, every)
    corrected, response = corrected_for_tuning(runs, every, previous)
    evidence = corrected if law == "auto" else well_tuned(every, runs.tuning)
    is_score = runs.scale is not None and runs.scale.link == "linear" and not runs.scale.is_identity
    # What logged hyperparameters account for is no disagreement.
    compared = (corrected, corrected) if response else (every, evidence)
    gap = disagreement(*compared, SCORE_NOISE * is_score)
    if response and gap < _WITHIN_DOUBT * float(np.median(corrected.doubt)):
        gap = 0.0
    return replace(evidence, disagreement=gap), response


def is_early_stopped(law: str | Law) -> bool:
    """Whether it describes a run's best loss, not its last."""
    return law != "auto" and find_law(law).early_stopped


def evidence_for(runs: Runs, law: str | Law) -> Evidence:
    """A named law gets the best run at each point. `auto` also corrects it by how hyperparameters act."""
    every = _every_result(runs, law)
    return corrected_for_tuning(runs, every)[0] if law == "auto" else well_tuned(every, runs.tuning)


def _every_result(runs: Runs, law: str | Law) -> Evidence:
    ceiling, curves = runs.settings.uninformed_loss, runs.steadied[0] if law == "auto" else runs.curves
    every = gather_evidence(
        curves, ceiling=ceiling, early_stopped=is_early_stopped(law), estimates=law == "auto"
    )
    return every if curves is runs.curves else replace(every, checkpoints=Checkpoints.of(runs.curves))
