"""L = ((N_c / N)^(alpha_N / alpha_D) + D_c / D)^alpha_D

N excludes embeddings and L is a run's best loss, so the law has no T.
Kaplan et al. 2020, Scaling Laws for Neural Language Models, arXiv 2001.08361, eq. 1.5.
"""

from .law import Constant, Law, Symbols, Term


def formula(c: Symbols, N: Term, D: Term, T: Term) -> Term:
    return ((c.N_c / N) ** (c.alpha_N / c.alpha_D) + c.D_c / D) ** c.alpha_D


def rescale(c: Symbols, n: float, d: float, s: float) -> dict[str, Term]:
    return {"N_c": c.N_c * n * s ** (1 / c.alpha_N), "D_c": c.D_c * d * s ** (1 / c.alpha_D)}


_SCALE = Constant((0.05, 2.0), (1e-12, 1e12), log=True)
# Below 0.01, N_c and D_c in raw units can pass the largest float.
_EXPONENT = Constant((0.03, 0.4), (0.01, 4.0), log=True)

KAPLAN = Law(
    "kaplan",
    formula,
    {"N_c": _SCALE, "alpha_N": _EXPONENT, "D_c": _SCALE, "alpha_D": _EXPONENT},
    rescale,
    starts=16,
    early_stopped=True,
    tested_up_to={"params": 1.5e9},
    exponents={"alpha_N": "params", "alpha_D": "used"},
)
