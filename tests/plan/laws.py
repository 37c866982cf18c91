"""Laws with known constants, and a brute-force search to check the optimisers against."""

import numpy as np

from advisor.api.fit import published
from tests.synthetic import CONSTANTS

# Lovelace et al., arXiv 2605.01640, by weight decay.
LOVELACE = {
    0.1: {"E": 1.83826, "A": 216.580, "alpha": 0.299931, "B": 4964.42, "beta": 0.427434}
    | {"P": 3.27083e-7, "delta": 1.67454, "kappa": 1.34477, "gamma": 0.635514},
    1.0: {"E": 2.04571, "A": 232.719, "alpha": 0.297325, "B": 25509.95, "beta": 0.525425}
    | {"P": 3.79365e-3, "delta": 1.57051, "kappa": 1.37117, "gamma": 1.03940},
}


def known(law, settings=None, **changes):
    return published(law, CONSTANTS[law] | changes, settings)


def lovelace(weight_decay=0.1, settings=None):
    return published("penalty4", LOVELACE[weight_decay], settings)


def brute_force(fit, unique, compute, params=None):
    """Params, seen and loss of a fine grid of runs within the budget, the budget's own line among them."""
    params = np.geomspace(1e6, 1e11, 160) if params is None else np.asarray(params, dtype=float)
    seen = compute / 6 / params[:, None] * np.geomspace(1e-4, 1, 160)
    params = np.broadcast_to(params[:, None], seen.shape)
    return params.ravel(), seen.ravel(), fit.predict(params, unique, seen).loss.ravel()
