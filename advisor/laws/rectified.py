"""L = B / (D_l + x^beta) + E

A pretrained model's loss falls slowly until the data x outweighs what it had learned, D_l, then as a power.
Lin et al. 2024, Selecting Large Language Model to Fine-tune via Rectified Scaling Law, arXiv 2402.02314.
"""

from .law import EXPONENT, FLOOR, Constant, OneAxisLaw

RECTIFIED = OneAxisLaw(
    "rectified",
    lambda c, x: c.B / (c.D_l + x**c.beta) + c.E,
    {
        "E": FLOOR,
        "B": Constant((0.2, 10.0), (1e-12, 1e9), log=True),
        "D_l": Constant((0.05, 10.0), (1e-12, 1e9), log=True),
        "beta": EXPONENT,
    },
    lambda c, x, s: {"E": c.E * s, "B": c.B * s * x**c.beta, "D_l": c.D_l * x**c.beta},
    huber_delta=1e-3,
)
