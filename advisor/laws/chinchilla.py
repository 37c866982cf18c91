"""L = E + A / N^alpha + B / T^beta

Hoffmann et al. 2022, Training Compute-Optimal Large Language Models, arXiv 2203.15556.
"""

import numpy as np

from ..data.arrays import Floats
from .law import AMPLITUDE, EXPONENT, FLOOR, Law, Model, Symbols, Term


def formula(c: Symbols, N: Term, D: Term, T: Term) -> Term:
    return c.E + c.A * N**-c.alpha + c.B * T**-c.beta


def derivatives(N: Floats, D: Floats, T: Floats) -> Model:
    """By ln E, ln A, alpha, ln B and beta. Written out because bootstraps spend their time here."""
    # The logs of the size and data terms are linear in the values.
    basis = np.zeros((2, 5, len(N)), N.dtype)
    basis[0, 1], basis[0, 2], basis[1, 3], basis[1, 4] = 1, -np.log(N), 1, -np.log(T)
    by_exponent = basis[[0, 1], [2, 4], None]

    def model(values: Floats) -> tuple[Floats, Floats]:
        values, jacobian = values.astype(N.dtype), np.empty((5, len(values), len(N)), N.dtype)
        terms, E = jacobian[1::2], np.exp(values[:, :1])
        np.exp(np.matmul(values, basis, out=terms), out=terms)
        loss = terms[0] + terms[1]
        loss += E
        terms *= np.reciprocal(loss, out=jacobian[0])
        jacobian[0] *= E
        np.multiply(terms, by_exponent, out=jacobian[2::2])
        return np.log(loss, out=loss), jacobian

    return model


def rescale(c: Symbols, n: float, d: float, s: float) -> dict[str, Term]:
    return {"E": c.E * s, "A": c.A * s * n**c.alpha, "B": c.B * s * d**c.beta}


CHINCHILLA = Law(
    "chinchilla",
    formula,
    {"E": FLOOR, "A": AMPLITUDE, "alpha": EXPONENT, "B": AMPLITUDE, "beta": EXPONENT},
    rescale,
    derivatives=derivatives,
    starts=12,
    tested_up_to={"params": 16e9, "epochs": 1},
)
