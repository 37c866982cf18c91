"""What `auto` believes before it sees a study. `python -m benchmarks.training.calibration` learns it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....data.arrays import Floats

FILE = Path(__file__).with_name("calibration.json")

# The constants of the form, term by term. Only a study of mixtures has these, and the last for each source.
OF_MIXTURES, OF_EACH_SOURCE = ("dilution", "gap", "crowding", "replay"), ("worth", "harm")
CONSTANTS = (
    *("floor", "ceiling", "m", "spent"),
    *("core", "size", "alpha", "data", "beta", "prior", "k", "reuse"),
    *("steps", "omega", "eta"),
    *("exposure", "delta", "kappa", "gamma", "capacity", "lambda_", "height", "height_n", "height_u"),
    *OF_MIXTURES,
    *OF_EACH_SOURCE,
)
# What a study's priors depend on; see `AutoForm.around`.
TRAITS = (
    "base",
    "large models",
    "params per unique",
    "repeats",
    "steepness",
    "one size",
    "pretrained",
    "pace",
    "mixture",
)
# The form errs most where a term is large. So each error has an amplitude for the log loss as a whole,
# one for its sensitivity to each of these constants, and two for the first two times the e-folds of
# compute, or of length, below the study's centre: tiny runs say less about large ones. The last is
# for the first two in a fine-tune, whose curve bends the more freely the faster it falls.
TERMS = ("core", "steps", "exposure", "height", "capacity")
SHARES = ("whole", *TERMS, "cheapness", "shortness", "transfer")
# The parts of the residual, and the logs along which they vary. A study of one size is a "lone curve",
# whose runs lie close enough in length to show its finer bends.
PARTS = ("broad", "size", "steps", "onset", "rise", "choice", "weight")
COORDINATES = ("params", "unique", "seen", "epochs", "steps", "pressure", "lone curve", "choice", "weight")
# Beyond the runs, the form drifts from the truth in proportion to the distance along each of these.
DIRECTIONS = {
    "params": (1, 0, 0, 0),
    "unique": (0, 1, 0, 0),
    "seen": (0, 0, 1, 0),
    "epochs": (0, -1, 1, 0),
    "params per unique": (1, -1, 0, 0),
    "compute": (1, 0, 1, 0),
    "weight": (0, 0, 0, 1),
}
DRIFTS = tuple(f"{side} {axis}" for side in ("more", "less") for axis in DIRECTIONS)
# What widens an interval: a factor on every variance, one more where data repeats, one on the doubt of
# nearby mid-run estimates, and one on the drift.
FACTORS = ("variance", "variance of repeats", "estimates", "drift")

# The names of each table's rows and columns.
TABLES = {
    "priors": (CONSTANTS, (*TRAITS, "spread")),
    "amplitudes": (PARTS, SHARES),
    "inverse_lengths": (PARTS, COORDINATES),
    "noise": (("noise",), SHARES),
    "drift": (DRIFTS, SHARES),
    "log_factors": (FACTORS, (*TRAITS, "rows")),
}


@dataclass(frozen=True, eq=False)
class Calibration:
    """`log_factors` widen the intervals, by the study's traits and the log of its number of rows."""

    priors: Floats
    amplitudes: Floats
    inverse_lengths: Floats
    noise: Floats
    drift: Floats
    log_factors: Floats

    @classmethod
    def read(cls, file: Path) -> Calibration:
        """Entries that the file leaves out are zero."""
        named: Mapping[str, Mapping[str, Mapping[str, float]]] = json.loads(file.read_text("utf-8"))
        tables = {
            table: np.array([[named[table][row].get(x, 0.0) for x in columns] for row in rows], float)
            for table, (rows, columns) in TABLES.items()
        }
        return cls(**tables)


CALIBRATION = Calibration.read(FILE)
