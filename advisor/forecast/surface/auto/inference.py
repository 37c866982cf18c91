"""Fitting `auto` to a study's evidence."""

from __future__ import annotations

import numpy as np

from ....data.arrays import Points
from ....fitting.regression import first_fit, regress, updated
from ....threads import one_thread
from ..evidence import Evidence
from .calibration import CALIBRATION, Calibration
from .condensing import condense
from .form import AutoForm, cast_of
from .posterior import AutoSurface


def belief(evidence: Evidence, around: Points, ceiling: float | None = None) -> AutoSurface:
    """The surface from any number of runs; with none, the priors alone, centred on `around`."""
    anchor = evidence.points if len(evidence) else around
    return _fit(AutoForm.around(anchor, evidence.loss, ceiling, CALIBRATION), evidence)


def fit_auto(
    evidence: Evidence, ceiling: float | None, calibration: Calibration = CALIBRATION
) -> AutoSurface:
    return _fit(AutoForm.around(evidence.points, evidence.loss, ceiling, calibration), evidence)


@one_thread()
def refit_auto(
    evidence: Evidence, ceiling: float | None, previous: AutoSurface, calibration: Calibration = CALIBRATION
) -> AutoSurface:
    """Conditions on every run afresh, and estimates the rest again only when the new runs call for it."""
    form, earlier = previous.form, previous.regression
    alike = ceiling == form.ceiling and cast_of(evidence.points) == (tuple(form.sources), form.choices)
    kept = alike and updated(form, earlier, condense(evidence, form, earlier.start))
    return AutoSurface(form, kept) if kept else fit_auto(evidence, ceiling, calibration)


@one_thread()
def _fit(form: AutoForm, evidence: Evidence) -> AutoSurface:
    start = first_fit(form, form.inputs(evidence.points), np.log(evidence.loss), evidence.doubt)
    return AutoSurface(form, regress(form, start, condense(evidence, form, start)))
