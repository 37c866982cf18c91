"""Mid-run points of runs whose rate decays, corrected to stand for finished shorter runs.

A finished run ends about where a longer one stands once both have summed the same rate, less the loss
that the longer one has still to shed by cooling down.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats
from ...data.curves import Curve, usable
from ..curve.neighbours import FEWEST_POINTS
from ..curve.smoothing import Trace, trace
from ..rates import GRID, rates_at, summed
from ..schedule import OPEN_ENDED

# The shorter runs, as shares of the summed rate; before the first, warm-up and sparse validation dominate.
SHARES = np.array([0.25, 0.35, 0.5, 0.7])
# Log loss shed by cooling from the peak rate, and its spread, until finished runs show their own.
USUAL_COOLING = (0.02, 0.04)
# Against real shorter runs, the correction misses by about this much log loss plus this share of the slope.
LEAST_SPREAD, SPREAD_PER_SLOPE = 0.015, 0.4
# A study with more runs than this has end points enough, and only its unfinished runs are corrected.
MOST_RUNS = 100


@dataclass(frozen=True, eq=False)
class Annealed:
    """`spread` is the standard deviation of log loss that the correction adds."""

    index: int
    seen: Floats
    loss: Floats
    spread: Floats


@dataclass(frozen=True, eq=False)
class _Clocked:
    run: Trace
    rate: Floats
    clock: Floats  # the share of the whole plan's summed rate


def as_if_finished(curves: Sequence[Curve]) -> list[Annealed]:
    chosen = [
        index
        for index, curve in enumerate(curves)
        if len(curve.seen) >= FEWEST_POINTS
        and curve.schedule not in OPEN_ENDED
        and (len(curves) <= MOST_RUNS or not curve.finished)
    ]
    clocked = {index: found for index in chosen[-MOST_RUNS:] if (found := _clocked(curves[index]))}
    cooling, doubt = _cooling([found for index, found in clocked.items() if curves[index].finished])
    corrected = []
    for index, found in clocked.items():
        shares = SHARES if curves[index].finished else np.unique(np.r_[SHARES, found.clock[-1]])
        shares = shares[(shares >= max(found.clock[0], SHARES[0])) & (shares <= found.clock[-1])]
        before, at, after = np.interp(np.outer([0.75, 1, 1.3], shares), found.clock, found.run.log_loss)
        rate = np.interp(shares, found.clock, found.rate)
        spread = np.sqrt(LEAST_SPREAD**2 + (SPREAD_PER_SLOPE * (after - before)) ** 2 + (doubt * rate) ** 2)
        seen = shares * (curves[index].planned or curves[index].seen[-1])
        corrected.append(Annealed(index, seen, np.exp(at - cooling * rate), spread))
    return corrected


def _clocked(curve: Curve) -> _Clocked | None:
    """None unless the rate is known to decay."""
    if usable(curve).sum() < FEWEST_POINTS or not (curve.planned or curve.finished):
        return None
    run = trace(curve, curve.planned or curve.seen[-1])
    rates = rates_at(GRID, run)
    if rates[-1] > 0.5:
        return None
    clock = summed(rates)
    return _Clocked(
        run, np.interp(run.progress, GRID, rates), np.interp(run.progress, GRID, clock / clock[-1])
    )


def _cooling(finished: Sequence[_Clocked]) -> tuple[float, float]:
    """The part of log loss that goes with the rate rather than the clock: its median over runs, and doubt."""
    found = []
    for each in finished:
        late = each.run.progress >= 0.15
        if late.sum() >= 6:
            clock = each.clock[late]
            terms = np.c_[each.rate[late], np.ones_like(clock), clock**-0.5, clock]
            found.append(np.linalg.lstsq(terms, each.run.log_loss[late])[0][0])
    if len(found) < 3:
        return USUAL_COOLING
    cooling = max(float(np.median(found)), 0.0)
    return cooling, 0.25 * cooling
