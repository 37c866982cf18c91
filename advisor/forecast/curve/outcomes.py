"""What a run went on to do after each of its points: the quantities that the networks forecast."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats
from .features import HORIZONS


class Outcomes(NamedTuple):
    change: Floats  # (point, HORIZONS)
    # On the best so far; the end over the best of all; and where that best comes, as `HORIZONS` measures it.
    gain: Floats
    rise: Floats
    turn: Floats


def horizons_after(progress: Floats, shares: Floats = HORIZONS) -> Floats:
    return np.asarray(progress[..., None] ** (1 - shares))


def outcomes_of(progress: Floats, values: Floats, lowest: Floats, last: Floats) -> Outcomes:
    """`values` may have gaps, and `last` is the latest value at each point."""
    known = ~np.isnan(values)
    at, seen = np.log(progress[known]), values[known]
    best = seen.argmin()
    return Outcomes(
        np.interp(np.log(horizons_after(progress)), at, seen) - last[:, None],
        np.nan_to_num(lowest - lowest[-1]),
        np.full(len(progress), seen[-1] - seen[best]),
        (1 - at[best] / np.minimum(np.log(progress), -1e-9)).clip(0, 1),
    )
