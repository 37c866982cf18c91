"""L = E + C / N^b + B N^d / D'^a + g h,  D' = (1 - h) T + t D (1 + r1 (1 - exp(-(r - 1) / r1)))

A scarce source of size D has the weight h among fresh data, and so r = h T / D epochs. No repeat ever hurts.
Sedova et al., arXiv 2605.12715, from others' accounts.
"""

import numpy as np

from .law import AMPLITUDE, EXPONENT, FLOOR, Constant, Law, Symbols, Term


def formula(c: Symbols, N: Term, D: Term, T: Term, h: Term) -> Term:
    repeats = h * T / (D + (D == 0)) - 1
    effective = (1 - h) * T + c.t * D * (1 - c.r1 * np.expm1(-np.maximum(repeats, 0) / c.r1))
    return c.E + c.C * N**-c.b + c.B * N**c.d * effective**-c.a + c.g * h


def rescale(c: Symbols, n: float, d: float, s: float) -> dict[str, Term]:
    return {"E": c.E * s, "C": c.C * s * n**c.b, "B": c.B * s * d**c.a * n**-c.d, "g": c.g * s}


SEDOVA = Law(
    "sedova",
    formula,
    {
        "E": FLOOR,
        "C": AMPLITUDE,
        "b": EXPONENT,
        "B": AMPLITUDE,
        "d": Constant((-0.1, 0.2), (-2.0, 2.0)),
        "a": EXPONENT,
        "g": Constant((-0.02, 0.1), (-5.0, 5.0)),
        "t": Constant((2.0, 100.0), (1e-4, 1e6), log=True),
        "r1": Constant((2.0, 30.0), (1e-2, 1e4), log=True),
    },
    rescale,
    of_mixtures=True,
    exponents={"b": "params", "d": "params"},
)
