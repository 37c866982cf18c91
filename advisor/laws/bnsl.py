"""L = a + b x^-c0 (1 + (x / d1)^(1 / f1))^(-c1 f1)

A power law along one axis x whose exponent changes by c1 around d1, the more sharply the smaller f1 is.
The paper allows any number of such breaks; this has one.
Caballero et al. 2022, Broken Neural Scaling Laws, arXiv 2210.14891.
"""

import numpy as np

from .law import FLOOR, Constant, OneAxisLaw, Symbols, Term


def formula(c: Symbols, x: Term) -> Term:
    bend = np.logaddexp(0, np.log(x / c.d1) / c.f1)
    return c.a + c.b * np.exp(-c.c0 * np.log(x) - c.c1 * c.f1 * bend)


def rescale(c: Symbols, x: float, s: float) -> dict[str, Term]:
    return {"a": c.a * s, "b": c.b * s * x**c.c0, "d1": c.d1 * x}


BNSL = OneAxisLaw(
    "bnsl",
    formula,
    {
        "a": FLOOR,
        "b": Constant((0.1, 2.0), (1e-12, 1e9), log=True),
        "c0": Constant((0.0, 0.8), (-4.0, 4.0)),
        "c1": Constant((-0.5, 1.0), (-4.0, 4.0)),
        "d1": Constant((0.1, 3.0), (1e-4, 1e4), log=True),
        "f1": Constant((0.1, 1.0), (0.02, 10.0), log=True),
    },
    rescale,
)
