"""(L - E) / (L0 - L)^alpha = beta x^c, with c < 0

A sigmoid from the uninformed loss L0 that ends as a power law, along one axis x.
Alabdulmohsin et al. 2022, Revisiting Neural Scaling Laws in Language and Vision, arXiv 2209.06640.
"""

import numpy as np

from .law import FLOOR, Constant, OneAxisLaw, Symbols, Term

# Enough for full precision at the least alpha, where the equation is furthest from linear.
NEWTON_STEPS = 9


def formula(c: Symbols, x: Term) -> Term:
    """Solved for z in L = E + (L0 - E) sigmoid(z), in which the equation's log is nearly linear."""
    target = np.log(c.beta) + c.c * np.log(x) - (1 - c.alpha) * np.log(c.L0 - c.E)
    z = np.minimum(target, 0) + np.maximum(target, 0) / c.alpha
    for _ in range(NEWTON_STEPS):
        below, above = np.logaddexp(0, -z), np.logaddexp(0, z)
        z = z - (c.alpha * above - below - target) / (np.exp(-above) + c.alpha * np.exp(-below))
    return c.E + (c.L0 - c.E) * np.exp(-np.logaddexp(0, -z))


def rescale(c: Symbols, x: float, s: float) -> dict[str, Term]:
    return {"E": c.E * s, "L0": c.L0 * s, "beta": c.beta * s ** (1 - c.alpha) * x**-c.c}


M4 = OneAxisLaw(
    "m4",
    formula,
    {
        "E": FLOOR,
        "L0": Constant((1.5, 5.0), (1.0, 1e3), log=True),
        "alpha": Constant((0.2, 1.5), (0.01, 10.0)),
        "beta": Constant((0.05, 1.0), (1e-12, 1e9), log=True),
        "c": Constant((-1.0, -0.15), (-6.0, 0.0)),
    },
    rescale,
)
