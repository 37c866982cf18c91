"""Past some rate a run blows up. That cliff is no part of the smooth form, so it is modelled apart."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Mask

# The prior on the log odds of blowing up: their mean, and their spread, for a constant and for each input.
# They rise steeply with the rate, and somewhat with size.
_ODDS = {"constant": (-6.0, 4.0), "n": (0.5, 1.0), "lr": (3.0, 3.0), "other": (0.0, 0.7)}
# A run this far above the others' trend, in log loss, has blown up.
BLOWN_UP = 0.25
# A smaller risk lies outside an interval.
_NEGLIGIBLE = 0.05
# A run that ends with no finite loss counts as this much worse, in log loss, and no run as more.
LONGEST_FALL = 1.1


@dataclass(frozen=True, eq=False)
class Divergence:
    weights: Floats  # of a logistic regression on 1 and the form's inputs
    rise: float  # in log loss, of a run that blew up

    @classmethod
    def fitted(cls, inputs: Floats, names: tuple[str, ...], blown: Mask, rises: Floats) -> Divergence:
        columns = ("constant", "n", "u", "t", *names)
        mean, spread = np.array([_ODDS.get(name, _ODDS["other"]) for name in columns]).T
        design, weights = np.column_stack([np.ones(len(inputs)), inputs]), np.zeros(len(columns))
        for _ in range(25):
            risk = _logistic(design @ weights)
            slope = design.T @ (blown - risk) - (weights - mean) / spread**2
            weights += np.linalg.solve((design.T * risk * (1 - risk)) @ design + np.diag(spread**-2), slope)
        return cls(weights, float(np.median(np.minimum(rises, LONGEST_FALL))))

    def risk(self, inputs: Floats) -> Floats:
        risk = _logistic(self.weights[0] + inputs @ self.weights[1:])
        return np.maximum(risk - _NEGLIGIBLE, 0) / (1 - _NEGLIGIBLE)

    def mean(self, inputs: Floats) -> Floats:
        return self.rise * self.risk(inputs)

    def variance(self, inputs: Floats) -> Floats:
        risk = self.risk(inputs)
        return self.rise**2 * risk * (1 - risk / 2)


def _logistic(odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(odds / 2)) / 2)
