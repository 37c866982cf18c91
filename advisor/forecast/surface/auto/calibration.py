"""What `auto` believes before it sees a study, learned across sweeps by `python -m benchmarks.calibrate`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ....data.arrays import Floats

# For each constant of the form: its prior mean, how the mean moves with the two traits, and its spread.
PRIORS = {
    "floor": (-0.67, 0.11, 0, 0.32),
    "ceiling": (1.45, 0.01, 0, 0.72),
    "core": (-0.38, -0.02, 0, 0.87),
    "size": (-0.44, 0.04, 0, 1.22),
    "alpha": (-0.69, 0.06, 0, 0.29),
    "data": (0.04, -0.06, 0, 1.29),
    "beta": (-0.8, -0.02, 0, 0.34),
    "k": (-0.22, -0.04, 0, 0.28),
    "reuse": (2.59, -0.02, 0, 0.98),
    "steps": (-2.52, 0.04, 0, 2.03),
    "omega": (-0.09, 0.03, 0, 0.47),
    "eta": (0.2, -0.27, 0, 0.31),
    "exposure": (-3.2, -0.17, 0.42, 2.03),
    "delta": (0.83, -0.04, 0, 0.28),
    "kappa": (0.16, -0.04, 0, 0.35),
    "gamma": (0.63, 0.04, 0, 0.42),
    "capacity": (0.86, -0.16, 0.53, 1.99),
    "lambda_": (0.7, -0.01, 0, 0.35),
    "height": (-0.93, -0.07, 0, 0.72),
    "height_n": (-0.1, 0, 0, 0.15),
    "height_u": (-0.03, 0, 0, 0.15),
}
CONSTANTS = tuple(PRIORS)

# The form errs most where a term is large. So each part of the residual, and the noise, has an amplitude
# for the log loss as a whole, one for its sensitivity to each of these constants, and one for the first
# two times the e-folds of compute below the study's centre: tiny runs say less about large ones.
TERMS = ("core", "steps", "exposure", "height", "capacity")

# For each part: those amplitudes, then inverse lengths along n, u, t, ln epochs, ln steps and ln pressure.
PARTS = {
    "broad": ((0.0032, 0.054, 0.054, 0, 0, 0, 0.026), (0.47, 0.083, 0.32, 0.26, 0, 0)),
    "size": ((0.0011, 0.045, 0, 0.018, 0, 0, 0), (79.0, 0, 0.38, 0, 0, 0)),
    "steps": ((0, 0.0072, 0.28, 0, 0, 0, 0.005), (0.15, 0, 0.23, 0, 0.41, 0)),
    "onset": ((0, 0, 0, 0.36, 0.052, 0.31, 0), (0.4, 0.51, 0, 0.35, 0, 0.042)),
    "rise": ((0, 0, 0, 0.19, 0.1, 0.21, 0), (0.079, 0.083, 0, 0.079, 0, 0.31)),
}
NOISE = (0.0024, 0.024, 0.042, 0.053, 0.01, 0.03, 0.0079)


@dataclass(frozen=True, eq=False)
class Calibration:
    priors: Floats  # (constants, 4)
    amplitudes: Floats  # (parts, terms + 2)
    inverse_lengths: Floats  # (parts, 6)
    noise: Floats  # (terms + 2,)
    # Studies differ from these variances by a factor that all parts share, and one of each part's own;
    # the standard deviations of the factors' logs.
    shared_spread: float = 2.0
    own_spread: float = 1.8
    # A run this many standard deviations from what the others predict is given noise of its own.
    outlier: float = 3.0


CALIBRATION = Calibration(
    np.array(list(PRIORS.values()), dtype=float),
    np.array([amplitudes for amplitudes, _ in PARTS.values()], dtype=float),
    np.array([lengths for _, lengths in PARTS.values()], dtype=float),
    np.array(NOISE),
)
